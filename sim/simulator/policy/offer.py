"""What a restore policy is offered, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sim.simulator.cache.index import Extent


@dataclass(slots=True)
class Plan:
    """A request computes up to the first extent while the extents load, and then computes the
    rest.
    """

    extents: Sequence[Extent]
    overlap: bool  # whether to compute each layer as soon as its KV is in


@dataclass(slots=True)
class Offer:
    """What could be loaded for one request, and what its scheduler knows at that moment."""

    extents: list[Extent]  # they follow each other from `cached_tokens` on, each from one source
    cached_tokens: int  # already in HBM
    tokens: int  # that must have KV before the next token comes out
    block_tokens: int
    # The time to compute the positions from one to the other, alone.
    prefill_s: Callable[[int, int], float]
    may_overlap: bool  # the policy's `overlap` key
    queued: int  # other requests that wait for this replica
    running: int
    notice_s: float | None  # set for a prefetch: the time until the request reaches the engine
    decode_steps: float  # how many steps a request takes here on average
    # The rest is internal.
    delayed: int  # requests that a longer prefill would hurt, by the scenario's objective
    loads_due_s: list[float]  # until each load into this replica is expected to end
    usual_prefills: float  # how many requests have been queued or prefilling here lately
    load_blocks: bool  # whether a load holds up the replica's step, as a prefill does
    memory_share: float  # of KV memory that this request holds while it waits

    def recompute(self) -> Plan:
        """Load nothing."""
        return Plan((), False)

    def load(
        self, count: int | None = None, *, start: int = 0, overlap: bool | None = None
    ) -> Plan:
        """Load the first `count` extents, by default all.

        Tokens before `start` are computed meanwhile.
        """
        extents = self.extents[:count]
        if start > self.cached_tokens:
            start -= start % self.block_tokens
            extents = [extent.after(start) for extent in extents if extent.end > start]
        return Plan(extents, self.may_overlap if overlap is None else overlap)

    def load_s(self, plan: Plan) -> float:
        """Return how long a plan's loads would take if the links stayed as busy as they are now."""
        return max([extent.source.seconds(extent.bytes) for extent in plan.extents], default=0.0)
