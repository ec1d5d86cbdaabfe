"""Steady-state traffic for `warmup: auto`: a slice of a service that has long been running.

The sessions that the scenario asks for start from time 0 on, and are measured. Warm-up sessions
are added before them, as far back as the caches and the open sessions need. A few more sessions
follow, so that the last measured requests do not run on an emptying fleet.

    untimed warm-up     | timed warm-up  | measured      | trailing traffic
    (only fills caches) |                |               |
    ------------- timed_from_s --------- 0 --------- measured_s ---------- end_s

Timed requests are simulated in full, with their queueing and latency. Untimed requests are not.
A "nominal" time is an estimate that assumes a fixed time per output token.

Each batch of sessions has its own random streams, so the measured requests stay the same however
far back the warm-up goes.
"""

import math
from dataclasses import dataclass

import numpy as np

from sim.errors import KeyPath
from sim.inputs.spec.workload import (
    Generated,
    SingleWorkload,
    Trace,
    WorkloadSpec,
    is_benchmark,
    parts_of,
)
from sim.inputs.workload.generate import part_key_path
from sim.inputs.workload.limits import check_request_count
from sim.inputs.workload.profile import at_constant_rate, load_shape
from sim.inputs.workload.request import MeasuringWindow, Request, Workload
from sim.inputs.workload.sources import GeneratedSessions, SessionSource, ShapedSessions
from sim.inputs.workload.traces.drawn_clients import DrawnClients
from sim.inputs.workload.traces.drawn_sessions import DrawnSessions
from sim.inputs.workload.traces.sample import session_sample
from sim.inputs.workload.users import replace_users_with_rates
from sim.inputs.workload.warmup import WarmupTally

MAX_WARMUP_REQUESTS = 100_000  # the limit on the whole warm-up
_MAX_TIMED_WARMUP_REQUESTS = MAX_WARMUP_REQUESTS / 4

# A cache counts as settled once the shared text that the warm-up lacks is at most this share of
# the measured prompt tokens.
_MAX_UNSEEN_SHARE = 0.01

# Queues near saturation build up slowly, so the timed warm-up lasts as long as the longest of the
# three times below.
_TIMED_SHARE_OF_MEASURED_TIME = 0.15
_TIMED_REQUEST_DURATIONS = 4  # multiples of `TrafficShape.request_s`
_TIMED_SERVING_TIMES = 3  # multiples of `TrafficShape.serving_s`

# A closed loop measures at least this many sessions per client.
_MIN_MEASURED_SESSIONS_PER_CLIENT = 4
# Trailing sessions keep a closed loop full until its slowest measured session has ended.
_TRAILING_SESSIONS_PER_CLIENT = 3


@dataclass(frozen=True)
class TrafficShape:
    """Statistics of the combined traffic of all sources. The times are nominal means."""

    rate: float  # sessions per second
    requests_per_s: float
    prompt_tokens: float
    request_s: float  # the time to answer one request
    serving_s: float  # the time to answer all requests of a session, without its pauses
    session_s: float  # the time from a session's first request to its last

    @classmethod
    def of(cls, sources: list[SessionSource]) -> "TrafficShape":
        shapes = [source.shape for source in sources]
        request_rates = [source.rate * source.shape.requests for source in sources]

        def weighted_mean(values: list[float]) -> float:
            return float(np.average(values, weights=request_rates))

        return cls(
            rate=sum(source.rate for source in sources),
            requests_per_s=sum(request_rates),
            prompt_tokens=weighted_mean([shape.prompt_tokens for shape in shapes]),
            request_s=weighted_mean([shape.request_s for shape in shapes]),
            serving_s=weighted_mean([shape.request_s * shape.requests for shape in shapes]),
            session_s=weighted_mean([shape.length_s for shape in shapes]),
        )


def session_sources(spec: WorkloadSpec, seed: int) -> list[SessionSource]:
    """Return a source for each part of a workload, or [] if any part cannot run endlessly."""
    if is_benchmark(spec):
        return []
    spec = replace_users_with_rates(spec)

    profile = load_shape(spec)
    if profile is not None:
        constant_sources = session_sources(at_constant_rate(spec, profile.first_factor), seed)
        return [ShapedSessions(source, profile) for source in constant_sources]

    sources = []
    for index, part in enumerate(parts_of(spec)):
        source = _source_for_part(part, seed, index, part_key_path(spec, index))
        if source is None:
            return []
        sources.append(source)
    return sources


def _source_for_part(
    part: SingleWorkload, seed: int, index: int, key_path: KeyPath
) -> SessionSource | None:
    """Return the source of one part's sessions, or None if the part cannot run endlessly.

    A batch cannot, and nor can a trace that keeps its recorded times or has no `session_sample`.
    """
    if isinstance(part, Generated):
        if not part.rate:
            part = _equivalent_open_loop(part, seed)
        return GeneratedSessions(part, seed, index, key_path)

    if not isinstance(part, Trace) or not (part.rate or part.concurrency):
        return None
    sample = session_sample(part, key_path)
    if sample is None:
        return None
    if part.concurrency:
        return DrawnClients(part, sample, seed)
    return DrawnSessions(part, sample, seed, index)


def _equivalent_open_loop(closed_loop: Generated, seed: int) -> Generated:
    """Return an open loop that has as many sessions in progress as the closed loop has clients.

    The run is still a closed loop. The open loop's arrival times only put the requests in order.
    """
    clients = closed_loop.concurrency
    assert clients
    open_loop = closed_loop.model_copy(update={"concurrency": None, "rate": 1.0})
    shape = GeneratedSessions(open_loop, seed, part=0, key_path=("workload",)).shape
    rate = clients / (shape.length_s + shape.request_s)  # Little's law
    sessions = max(closed_loop.sessions, _MIN_MEASURED_SESSIONS_PER_CLIENT * clients)
    return open_loop.with_sessions(sessions, rate=rate)


class SteadyStateTraffic:
    """The measured requests, plus a warm-up that is generated on demand.

    Runs with different cache sizes share one instance. Each run asks `warmup_for` how many
    warm-up batches it needs, and passes the result to `workload`.
    """

    def __init__(self, sources: list[SessionSource], concurrency: int | None) -> None:
        self._sources = sources
        self._concurrency = concurrency
        # True for a closed loop from a trace, in which each client is one chain of requests.
        self._chains_clients = sources[0].chains_clients
        self._step_s = sources[0].step_s  # the length of a load profile's step, if there is one

        shape = TrafficShape.of(sources)
        self._measured_s = max(source.measured_s for source in sources)
        check_request_count(round(shape.requests_per_s * self._measured_s), "workload")
        # The timed warm-up and the trailing traffic are each limited to this length.
        max_extra_s = _MAX_TIMED_WARMUP_REQUESTS / shape.requests_per_s
        self._timed_from_s = -min(self._timed_warmup_s(shape), max_extra_s)
        self._end_s = self._measured_s + min(self._trailing_s(shape), max_extra_s)

        measured: list[Request] = []
        for source in sources:
            measured += self._sessions(source, first=0, count=source.measured_sessions)
        trailing: list[Request] = []
        for source in sources:
            trailing += self._trailing_sessions(source)

        self._measured_prompt_tokens = sum([request.prompt_tokens for request in measured])
        self._tally = WarmupTally(sources, measured, self._timed_from_s)
        # Batch 0 holds the measured and trailing requests. The others are warm-up, latest first.
        self._batches: list[list[Request]] = []
        self._store_batch(measured + trailing)

    def warmup_for(
        self, cache_tokens: float, least_requests: int, most_requests: int
    ) -> tuple[int, MeasuringWindow]:
        """Return how many warm-up batches a cache of this size needs, and the resulting window.

        Batches are generated as they are needed. The warm-up must have every open session, and is
        then long enough as soon as one of these holds:

        - It has all the text that the measured requests reuse.
        - It has filled the cache, and has at least `least_requests`.
        - It has `most_requests`, even though the cache has not settled.

        In any case, it stops at `MAX_WARMUP_REQUESTS`.
        """
        max_unseen_tokens = _MAX_UNSEEN_SHARE * self._measured_prompt_tokens
        batches = 0
        while True:
            warmup = self._tally.totals[batches]
            has_all_text = warmup.has_previous_turns and warmup.unseen_tokens <= max_unseen_tokens
            cache_is_full = warmup.distinct_tokens >= cache_tokens
            is_settled = has_all_text or (cache_is_full and warmup.requests >= least_requests)
            is_long_enough = is_settled or warmup.requests >= most_requests
            is_at_limit = warmup.requests >= MAX_WARMUP_REQUESTS
            if (warmup.has_open_sessions and is_long_enough) or is_at_limit:
                break
            batches += 1
            if batches == len(self._batches):
                self._add_warmup_batch()

        window = MeasuringWindow(
            timed_from_s=self._timed_from_s,
            measured_until_s=self._measured_s,
            fills_caches=has_all_text or cache_is_full,
            fills_sessions=warmup.has_open_sessions,
            unseen_share=warmup.unseen_tokens / self._measured_prompt_tokens,
        )
        return batches, window

    def workload(self, batches: int, measuring: MeasuringWindow) -> Workload:
        """Return the measured and trailing requests, with `batches` batches of warm-up."""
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
        """Return the number of requests that have been generated so far."""
        return sum(len(batch) for batch in self._batches)

    def _timed_warmup_s(self, shape: TrafficShape) -> float:
        # With a load profile, the rate is constant for only one step.
        constant_rate_s = min(self._measured_s, self._step_s or math.inf)
        warmup_s = max(
            _TIMED_SHARE_OF_MEASURED_TIME * constant_rate_s,
            _TIMED_REQUEST_DURATIONS * shape.request_s,
        )
        if self._chains_clients:  # the number of clients is fixed, so no queue builds up slowly
            return warmup_s
        return max(warmup_s, _TIMED_SERVING_TIMES * shape.serving_s)

    def _trailing_s(self, shape: TrafficShape) -> float:
        """Return how long traffic must keep arriving after the measured time has ended."""
        if self._chains_clients:  # on a slow fleet, busy clients fall behind their nominal times
            return self._measured_s
        if self._concurrency:
            return _TRAILING_SESSIONS_PER_CLIENT * self._concurrency / shape.rate
        return shape.request_s + shape.serving_s

    def _trailing_sessions(self, source: SessionSource) -> list[Request]:
        wanted_sessions = source.sessions_until(self._end_s) - source.measured_sessions
        max_sessions = math.ceil(MAX_WARMUP_REQUESTS / source.shape.requests)
        return self._sessions(source, source.measured_sessions, min(wanted_sessions, max_sessions))

    def _sessions(self, source: SessionSource, first: int, count: int) -> list[Request]:
        if count <= 0:
            return []
        requests = source.sessions(first, count)
        self._renumber_sessions(source, requests)
        return requests

    def _add_warmup_batch(self) -> None:
        """Extend the source whose warm-up is the shortest so far."""
        source = max(self._sources, key=lambda source: source.warmup_start_s)
        requests = source.extend_warmup(self._timed_from_s, self._end_s)
        self._renumber_sessions(source, requests)
        self._store_batch(requests)
        self._tally.add_batch(self._batches[-1])

    def _renumber_sessions(self, source: SessionSource, requests: list[Request]) -> None:
        """Interleave the session numbers, so that no two sources use the same number."""
        index = self._sources.index(source)
        for request in requests:
            request.session = request.session * len(self._sources) + index

    def _store_batch(self, requests: list[Request]) -> None:
        """Keep the requests that arrive before the run's end, as a new batch."""
        self._detach_from_untimed(requests)
        self._batches.append([request for request in requests if request.arrival_s < self._end_s])

    def _detach_from_untimed(self, requests: list[Request]) -> None:
        """Change the timed requests so that none waits for an untimed one.

        A session that is in progress when timing starts then continues at its nominal time.
        """
        timed_from_s = self._timed_from_s
        for request in requests:
            if request.after and request.arrival_s >= timed_from_s:
                request.after = tuple(
                    earlier for earlier in request.after if earlier.arrival_s >= timed_from_s
                )
