"""How a connector reads and writes a tier below host memory, which is seldom at the rate of a
storage test.
"""

import math
from dataclasses import dataclass
from typing import Literal

from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.tier import Tier

# vLLM PR 49225 read files of 0.56 MiB from an NVMe array at 0.75 GiB/s with one thread, and at 7.25
# with sixteen.
_LOCAL_FILE_S = 0.65e-3
# The rest is from d-nyamkhuu/kv-tier-bench. A thread does not read ahead, so its own time for each
# byte adds to the store's. Lone loads got 1.03 to 1.3 GiB/s from a disk that tests at 1.94, and
# this is the slow end of that.
_THREAD_BYTE_S = 1 / (2.4 * 2**30)
# From a shared file system that tests at 8.17 GiB/s, a lone load in files of 10 MiB got 0.72.
_REMOTE_FILE_S = 8e-3


@dataclass(frozen=True)
class Access:
    """What the threads of one replica can do with a tier in one direction.

    Rates are of bytes as they are stored.
    """

    transfer_bytes_per_s: float = math.inf
    transfers: int = 0  # at once, while others wait their turn. 0 is any number

    @property
    def bytes_per_s(self) -> float:
        return self.transfer_bytes_per_s * self.transfers if self.transfers else math.inf


def stored_as(tier: Tier, connector: ConnectorSpec) -> Literal["files", "objects", "memory"]:
    if tier.stored_as:
        return tier.stored_as
    if tier.medium == "remote":
        return connector.remote_stored_as
    return "files" if tier.medium == "nvme" else "memory"


def file_s(tier: Tier, connector: ConnectorSpec) -> float:
    if tier.file_s is not None:
        return tier.file_s
    if not _has_file_defaults(tier, connector):
        return 0.0
    return _REMOTE_FILE_S if tier.medium == "remote" else _LOCAL_FILE_S


def _has_file_defaults(tier: Tier, connector: ConnectorSpec) -> bool:
    """A connector that names no threads is an ideal one.

    A stated `file_time` covers all that a file costs.
    """
    return (
        bool(connector.read_threads)
        and tier.file_s is None
        and stored_as(tier, connector) == "files"
    )


def _thread_bytes_per_s(tier: Tier, connector: ConnectorSpec, tested_bytes_per_s: float) -> float:
    if tier.thread_bytes_per_s is not None:
        return min(tier.thread_bytes_per_s, tested_bytes_per_s)
    if not _has_file_defaults(tier, connector):
        return tested_bytes_per_s
    return 1 / (1 / tested_bytes_per_s + _THREAD_BYTE_S)


def access(
    tier: Tier, connector: ConnectorSpec, tested_bytes_per_s: float, file_bytes: float, readers: int
) -> Access:
    """`readers` is the number of a replica's processes that have threads, and each move their part
    of a transfer.
    """
    byte_s = (
        1 / _thread_bytes_per_s(tier, connector, tested_bytes_per_s)
        + file_s(tier, connector) / file_bytes
    )
    bytes_per_s = readers / byte_s if byte_s else math.inf
    if not tier.is_below_host:
        return Access(
            bytes_per_s if tier.file_s or tier.thread_bytes_per_s else math.inf,
            tier.read_threads or 0,
        )
    if stored_as(tier, connector) != "files":
        # The store's own client spreads a transfer over all its connections, so transfers take
        # turns.
        return Access(bytes_per_s, tier.read_threads or min(connector.read_threads, 1))
    threads = tier.read_threads or connector.read_threads
    if connector.splits_loads and threads:
        return Access(bytes_per_s * threads, 1)
    return Access(bytes_per_s, threads)
