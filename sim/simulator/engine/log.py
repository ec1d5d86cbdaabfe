"""What a run leaves behind. It is plain data, with no reference to the cluster that made it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from sim.simulator.transfer.context import Counters


@dataclass(slots=True)
class RequestRecord:
    """What is reported about one request. Each group of fields has one writer."""

    measured: bool
    # The clients write these.
    arrival_s: float = math.nan
    overhead_s: float = 0.0
    # The cluster writes these.
    replica: int = 0
    # It timed out, found no replica, or was being answered by one that was lost.
    failed: bool = False
    retries: int = 0
    # The KV manager writes these. The token counts are those of the first admission.
    admitted_s: float = math.nan
    hbm_tokens: int = 0
    loaded_tokens: list[tuple[str, int]] | None = None  # by source
    declined_tokens: int = 0
    lossy_tokens: int = 0
    lacked_memory: bool = False  # whether it was ever kept waiting for KV memory
    # `Sequence.delayed_by_load` writes this.
    load_s: float = 0.0
    # The scheduler writes this.
    preemptions: int = 0
    # The replica writes these.
    compute_s: float = 0.0
    first_token_s: float = math.nan
    finished_s: float = math.nan

    def start_again(self) -> None:
        """Its replica was lost before its first token, so the time so far counts as queueing."""
        self.retries += 1
        self.admitted_s = math.nan
        self.loaded_tokens = None
        self.hbm_tokens = self.declined_tokens = self.lossy_tokens = 0
        self.load_s = self.compute_s = 0.0


class Steps(NamedTuple):
    """One step with prefill, or a run of decode steps.

    The batch figures are those of its first step.
    """

    replica: int
    start_s: float
    end_s: float
    steps: int
    tokens: int
    sequences: int
    prefills: int
    attention_flops: int
    kv_bytes: int
    kv_growth_bytes: int


@dataclass
class Timeline:
    steps: list[Steps] = field(default_factory=list)
    # Route, start, end, bytes.
    transfers: list[tuple[str, float, float, int]] = field(default_factory=list)


class Usage(NamedTuple):
    """Totals from the start of the run to one moment."""

    time_s: float
    link_s: dict[tuple[str, int], float]  # that each instance of each kind of link has been busy
    prefill_s: list[float]  # of each replica
    counters: Counters


@dataclass
class Life:
    """When one replica was asked for, served and ended.

    A number is used again once its replica has gone.
    """

    number: int
    asked_s: float
    ready_s: float = math.inf
    draining_s: float = math.inf
    gone_s: float = math.inf


@dataclass
class RunLog:
    records: list[RequestRecord]  # of the timed requests, in the order of the workload
    tier_peak_bytes: dict[str, list[float]]  # of each instance
    at_end: Usage
    at_opening: Usage | None
    at_closing: Usage | None  # None where the window runs to the end
    after_phases: list[Usage]
    last_transfer_s: float
    lives: list[Life] | None  # where the fleet may change
