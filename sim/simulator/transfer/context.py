"""What the parts of one simulation share."""

from collections import defaultdict
from collections.abc import Callable, Sized
from dataclasses import dataclass, field, fields, replace
from typing import Any

from sim.inputs.spec.plugins import Plugins
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.serving import Serving
from sim.inputs.spec.tier import Cache
from sim.simulator.cache.index import BlockIndex
from sim.simulator.cache.prefix_cache import PrefixCache
from sim.simulator.physics.kv import KvLayout
from sim.simulator.physics.step import StepModel
from sim.simulator.physics.topology import Topology
from sim.simulator.transfer.clock import Clock
from sim.simulator.transfer.links import Fabric
from sim.simulator.transfer.load import Action, KvRequest


@dataclass(slots=True)
class TierCounters:
    """Bytes are counted as the tier stores them."""

    read_bytes: int = 0
    written_bytes: int = 0
    dropped_stores: int = 0
    dropped_bytes: int = 0
    bank_switches: int = 0


@dataclass
class Counters:
    """The KV that was moved while the run was being measured."""

    filling: bool = False  # the caches are being filled before the run, and transfers take no time
    measuring: bool = False
    always_loaded: bool = True  # whether the restore policy has chosen as `load` would, at any time
    tiers: dict[str, TierCounters] = field(default_factory=lambda: defaultdict(TierCounters))
    prefetched_bytes: int = 0
    wasted_prefetch_bytes: int = 0
    peer_bytes: int = 0
    handoff_bytes: int = 0


def counted_between(before: Counters, after: Counters) -> Counters:
    def less(mine: Any, theirs: Any) -> dict[str, int]:
        return {
            f.name: getattr(mine, f.name) - getattr(theirs, f.name)
            for f in fields(mine)
            if f.type is int
        }

    tiers = {
        name: TierCounters(**less(tier, before.tiers[name])) for name, tier in after.tiers.items()
    }
    return replace(after, tiers=tiers, **less(after, before))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Context:
    serving: Serving
    cache: Cache
    policy: Policy
    plugins: Plugins
    objective: str
    # A scheduler knows this of its traffic, but not the length of any one answer.
    mean_output_tokens: float
    env: Clock
    fabric: Fabric
    topology: Topology
    layout: KvLayout
    block_tokens: int
    chunk_tokens: int  # the connector's unit, in whole blocks
    trace_block_tokens: int  # the grain to which the workload tells how prompts begin alike
    step: StepModel
    index: BlockIndex
    counters: Counters


@dataclass(frozen=True)
class Host:
    """The replica that a connector serves, as far as the connector may know it.

    KV memory is out of date while a replica jumps over decode steps. So a connector pins and unpins
    blocks from outside a step only through `wake` or `report`.
    """

    number: int
    prefixes: PrefixCache
    waiting: Sized
    running: Sized
    wake: Callable[[Action | None], None]  # run this at the next step boundary, and plan again
    # The same for news from the worker, which an engine may hear a step late.
    report: Callable[[Action], None]
    # Return what puts a request that has to wait back into the queue.
    retry: Callable[[KvRequest], Action]
