"""Traffic as a stretch of a service that has been running for long, for `warmup: auto`.

The sessions that the scenario asks for start from time 0 on, and are measured. Others are made
before them, as far back as the caches and the sessions need, and a few after them. Each batch has
random streams of its own, so the measured requests are the same however far back the traffic goes.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from sim.errors import KeyPath
from sim.inputs.spec.workload import Generated, Mix, Trace, WorkloadSpec, is_benchmark, parts_of
from sim.inputs.workload.content.single_turn import check_size
from sim.inputs.workload.profile import at_level, load_shape
from sim.inputs.workload.request import MeasuringWindow, Request, Segment, Workload, lineage
from sim.inputs.workload.sources import GeneratedSessions, SessionSource, ShapedSessions
from sim.inputs.workload.traces.clients import DrawnClients
from sim.inputs.workload.traces.sample import DrawnSessions, session_sample
from sim.inputs.workload.users import at_nominal_rates

MAX_LEAD_IN_REQUESTS = 100_000
# A cache has settled once all but this share of the measured prompt tokens' common text has come by
# before.
_UNSEEN_SHARE = 0.01
# Queues near saturation build up slowly, so timing starts the longest of these ahead of the
# measured requests.
_TIMED_SHARE = 0.15  # of the measured time
_TIMED_REQUESTS = 4  # times the length of a request
_TIMED_SESSIONS = 3  # times the part of a session in which it is being answered
_MOST_TIMED_LEAD_IN_REQUESTS = MAX_LEAD_IN_REQUESTS / 4
_LEAST_ROUNDS = 4  # sessions that are measured for each client of a closed loop
# And those that follow, which keep the loop full until the slowest measured one has ended.
_LATER_ROUNDS = 3


@dataclass(frozen=True)
class TrafficShape:
    """What the sessions of all sources together are like. Times are nominal means."""

    rate: float  # sessions a second
    requests_per_s: float
    prompt_tokens: float
    request_s: float
    serving_s: float  # the part of a session in which it is being answered
    session_s: float

    @classmethod
    def of(cls, sources: list[SessionSource]) -> "TrafficShape":
        shapes = [source.shape for source in sources]
        request_rates = [source.rate * source.shape.requests for source in sources]

        def mean(values: list[float]) -> float:
            return float(np.average(values, weights=request_rates))

        return cls(
            rate=sum(source.rate for source in sources),
            requests_per_s=sum(request_rates),
            prompt_tokens=mean([shape.prompt_tokens for shape in shapes]),
            request_s=mean([shape.request_s for shape in shapes]),
            serving_s=mean([shape.request_s * shape.requests for shape in shapes]),
            session_s=mean([shape.length_s for shape in shapes]),
        )


def session_sources(spec: WorkloadSpec, seed: int) -> list[SessionSource]:
    """Return a source for each part of a workload if more of every part can be made, and otherwise
    none.
    """
    if is_benchmark(spec):
        return []
    spec = at_nominal_rates(spec)
    if shape := load_shape(spec):
        at_the_start = session_sources(at_level(spec, shape.first_factor), seed)
        return [ShapedSessions(source, shape) for source in at_the_start]
    sources: list[SessionSource] = []
    for number, part in enumerate(parts_of(spec)):
        at: KeyPath = ("workload", "parts", number) if isinstance(spec, Mix) else ("workload",)
        if isinstance(part, Generated):
            sources.append(
                GeneratedSessions(
                    part if part.rate else _at_nominal_rate(part, seed), seed, number, at
                )
            )
        elif isinstance(part, Trace) and (drawn := _drawn_from(part, seed, number, at)):
            sources.append(drawn)
        else:
            return []
    return sources


def _drawn_from(trace: Trace, seed: int, part: int, at: KeyPath) -> SessionSource | None:
    sample = session_sample(trace, at) if trace.rate or trace.concurrency else None
    if sample is None:
        return None
    if trace.concurrency:
        return DrawnClients(trace, sample, seed)
    return DrawnSessions(trace, sample, seed, part)


def _at_nominal_rate(closed_loop: Generated, seed: int) -> Generated:
    """Return the open loop that has as many sessions under way.

    Its times only put the requests in order.
    """
    assert closed_loop.concurrency
    opened = closed_loop.model_copy(update={"concurrency": None, "rate": 1.0})
    shape = GeneratedSessions(opened, seed, 0, ("workload",)).shape
    sessions = max(closed_loop.sessions, _LEAST_ROUNDS * closed_loop.concurrency)
    return opened.with_sessions(
        sessions, rate=closed_loop.concurrency / (shape.length_s + shape.request_s)
    )


class _Past(NamedTuple):
    """What the past holds, back to some batch."""

    has_all_sessions: bool  # that are open when timing starts
    spans_pauses: bool  # whether it has the last request of those sessions
    requests: int
    distinct_tokens: int
    unseen_tokens: int  # of the common text that the measured requests use


class SteadyStateTraffic:
    """Makes the past on demand, and keeps it for the next run of the same traffic."""

    def __init__(self, sources: list[SessionSource], concurrency: int | None) -> None:
        self._sources = sources
        self._concurrency = concurrency
        self._chains_clients = sources[0].chains_clients
        shape = TrafficShape.of(sources)
        self._measured_s = max(source.measured_s for source in sources)
        self._step_s = sources[0].step_s
        check_size(round(shape.requests_per_s * self._measured_s), "workload")

        affordable_s = _MOST_TIMED_LEAD_IN_REQUESTS / shape.requests_per_s
        self._timed_from_s = -min(self._lead_in_s(shape), affordable_s)
        later_s = self._later_s(shape)
        self._end_s = self._measured_s + min(later_s, affordable_s)

        present = [
            request
            for source in sources
            for request in self._sessions(source, 0, source.measured_sessions)
        ]
        later = [request for source in sources for request in self._later(source)]
        self._prompt_tokens = sum([request.prompt_tokens for request in present])
        self._common_tokens = self._common_text_of(present)
        self._seen: set[Segment] = set()
        self._batches = [self._trimmed(present + later)]
        self._pasts = [_Past(False, False, 0, 0, self._common_tokens.total())]

    def _lead_in_s(self, shape: TrafficShape) -> float:
        """Return how long before the measured requests timing starts."""
        lead_in_s = max(
            _TIMED_SHARE * min(self._measured_s, self._step_s or math.inf),
            _TIMED_REQUESTS * shape.request_s,
        )
        if self._chains_clients:  # their number is fixed, so nothing builds up slowly
            return lead_in_s
        return max(lead_in_s, _TIMED_SESSIONS * shape.serving_s)

    def _later_s(self, shape: TrafficShape) -> float:
        """Return how long traffic goes on, so that the last measured requests are not alone."""
        if self._chains_clients:  # busy clients fall behind their nominal times on a slow fleet
            return self._measured_s
        if self._concurrency:
            return _LATER_ROUNDS * self._concurrency / shape.rate
        return shape.request_s + shape.serving_s

    def _numbered(self, source: SessionSource, requests: list[Request]) -> list[Request]:
        """Give the sessions of one source numbers that no other has."""
        part = self._sources.index(source)
        for request in requests:
            request.session = request.session * len(self._sources) + part
        return requests

    def _sessions(self, source: SessionSource, first: int, count: int) -> list[Request]:
        return self._numbered(source, source.sessions(first, count)) if count > 0 else []

    def _later(self, source: SessionSource) -> list[Request]:
        wanted = source.sessions_until(self._end_s) - source.measured_sessions
        affordable = math.ceil(MAX_LEAD_IN_REQUESTS / source.shape.requests)
        return self._sessions(source, source.measured_sessions, min(wanted, affordable))

    def _common_text_of(self, requests: list[Request]) -> Counter[Segment]:
        tokens: Counter[Segment] = Counter()
        walked: set[Segment] = set()
        for request in requests:
            for segment in takewhile(lambda each: each not in walked, lineage(request.content)):
                walked.add(segment)
                if any(segment in source.common_text for source in self._sources):
                    tokens[segment] = segment.tokens
        return tokens

    def _trimmed(self, requests: list[Request]) -> list[Request]:
        """Drop what comes after the end.

        A session that is under way when timing starts is taken up there.
        """
        timed_from_s = self._timed_from_s
        for request in requests:
            if request.after and request.arrival_s >= timed_from_s:
                request.after = tuple(
                    earlier for earlier in request.after if earlier.arrival_s >= timed_from_s
                )
        return [request for request in requests if request.arrival_s < self._end_s]

    def _go_further_back(self) -> None:
        _, _, requests, distinct_tokens, unseen_tokens = self._pasts[-1]
        source = max(self._sources, key=lambda each: each.start_s)
        batch = self._trimmed(
            self._numbered(source, source.earlier(self._timed_from_s, self._end_s))
        )
        seen = self._seen
        for request in batch:
            if request.arrival_s >= 0:
                continue
            shared_tokens = request.content.end if request.content else 0
            distinct_tokens += request.prompt_tokens + request.output_tokens - shared_tokens
            segment = request.content
            while segment is not None and segment not in seen:
                seen.add(segment)
                distinct_tokens += segment.tokens
                unseen_tokens -= self._common_tokens[segment]
                segment = segment.parent
        self._batches.append(batch)
        spare_s = {
            each: self._timed_from_s - each.shape.lag_s - each.start_s for each in self._sources
        }
        has_all_sessions = min(spare_s.values()) >= 0
        spans_pauses = all(seconds >= each.pause_s for each, seconds in spare_s.items())
        self._pasts.append(
            _Past(
                has_all_sessions,
                spans_pauses,
                requests + len(batch),
                distinct_tokens,
                unseen_tokens,
            )
        )

    def history_for(
        self, cache_tokens: float, least_requests: int, most_requests: int
    ) -> tuple[int, MeasuringWindow]:
        """Return how many batches of the past it takes for the sessions, and a cache of this size,
        to settle.

        While the past lacks common text that the measured requests use, it goes back at least
        `least_requests`. It gives up on the cache after `most_requests`.
        """
        for batches in count():
            if batches == len(self._pasts):
                self._go_further_back()
            past = self._pasts[batches]
            has_all_text = (
                past.spans_pauses and past.unseen_tokens <= _UNSEEN_SHARE * self._prompt_tokens
            )
            fills_caches = has_all_text or past.distinct_tokens >= cache_tokens
            enough = has_all_text or (fills_caches and past.requests >= least_requests)
            if past.requests >= MAX_LEAD_IN_REQUESTS:
                break
            if past.has_all_sessions and (enough or past.requests >= most_requests):
                break
        return batches, MeasuringWindow(
            self._timed_from_s,
            self._measured_s,
            fills_caches,
            past.has_all_sessions,
            past.unseen_tokens / self._prompt_tokens,
        )

    def workload(self, batches: int, measuring: MeasuringWindow) -> Workload:
        return Workload(
            [request for batch in self._batches[: batches + 1] for request in batch],
            concurrency=self._concurrency,
            chains_clients=self._chains_clients,
            reuse_known=all(source.reuse_known for source in self._sources),
            notes=[note for source in self._sources for note in source.notes],
            measuring=measuring,
            step_s=self._step_s,
            until_s=self._measured_s if self._step_s else None,
        )

    def __len__(self) -> int:
        return sum(map(len, self._batches))
