"""Running totals that tell when the warm-up traffic goes back far enough."""

from collections import Counter
from typing import NamedTuple

from sim.inputs.workload.request import Request, Segment, lineage
from sim.inputs.workload.sources import SessionSource


class WarmupTotals(NamedTuple):
    """What the warm-up contains when it goes back a certain number of batches."""

    requests: int
    distinct_tokens: int  # the tokens of KV that the warm-up produces, counting shared text once
    unseen_tokens: int  # shared text that the measured requests use and the warm-up lacks
    has_open_sessions: bool  # it has every session that is open when timing starts
    has_previous_turns: bool  # it also has the latest earlier request of those sessions


class WarmupTally:
    """Counts the warm-up's batches as they are generated, from time 0 backwards."""

    def __init__(
        self, sources: list[SessionSource], measured: list[Request], timed_from_s: float
    ) -> None:
        self._sources = sources
        self._timed_from_s = timed_from_s
        self._measured_shared_tokens = _shared_segment_tokens(measured, sources)
        self._seen_segments: set[Segment] = set()
        no_warmup = WarmupTotals(
            requests=0,
            distinct_tokens=0,
            unseen_tokens=self._measured_shared_tokens.total(),
            has_open_sessions=False,
            has_previous_turns=False,
        )
        self.totals = [no_warmup]  # `totals[n]` describes a warm-up of n batches

    def add_batch(self, batch: list[Request]) -> None:
        previous = self.totals[-1]
        distinct_tokens = previous.distinct_tokens
        unseen_tokens = previous.unseen_tokens
        for request in batch:
            if request.arrival_s >= 0:  # a later turn of a warm-up session warms nothing up
                continue
            content_tokens = request.content.end if request.content else 0
            unique_tokens = request.prompt_tokens + request.output_tokens - content_tokens
            distinct_tokens += unique_tokens

            # Count each segment once. If a segment has been seen, so have all its ancestors.
            segment = request.content
            while segment is not None and segment not in self._seen_segments:
                self._seen_segments.add(segment)
                distinct_tokens += segment.tokens
                unseen_tokens -= self._measured_shared_tokens[segment]
                segment = segment.parent

        self.totals.append(
            WarmupTotals(
                requests=previous.requests + len(batch),
                distinct_tokens=distinct_tokens,
                unseen_tokens=unseen_tokens,
                has_open_sessions=all(self._margin_s(source) >= 0 for source in self._sources),
                has_previous_turns=all(
                    self._margin_s(source) >= source.long_pause_s for source in self._sources
                ),
            )
        )

    def _margin_s(self, source: SessionSource) -> float:
        """Return how much further back a source's warm-up goes than its open sessions require."""
        required_start_s = self._timed_from_s - source.shape.lookback_s
        return required_start_s - source.warmup_start_s


def _shared_segment_tokens(
    requests: list[Request], sources: list[SessionSource]
) -> Counter[Segment]:
    """Return the length of each segment that the requests use and that sessions share."""
    tokens: Counter[Segment] = Counter()
    visited: set[Segment] = set()
    for request in requests:
        for segment in lineage(request.content):
            if segment in visited:
                break
            visited.add(segment)
            if any(segment in source.shared_segments for source in sources):
                tokens[segment] = segment.tokens
    return tokens
