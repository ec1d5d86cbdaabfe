"""The sessions of a trace as a sample, from which traffic of any length is drawn."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

import numpy as np

from sim.errors import BadKey, KeyPath
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.request import Request, Segment, lineage
from sim.inputs.workload.sampling import Streams
from sim.inputs.workload.sources import BATCH_REQUESTS, SessionShape, SessionSource
from sim.inputs.workload.traces.formats import trace_files
from sim.inputs.workload.traces.replay import replay

# Fewer than these say too little about the traffic to draw from.
LEAST_SESSIONS = 8
LEAST_REQUESTS = 100
_MOST_PAST_SESSIONS = 1_000_000  # whose starts are drawn, to find those that are still open
_USUAL_PAUSE_PERCENTILE = 99.5
_LEAST_BLOCK_SESSIONS = 256
_BLOCKS_A_LONGEST_SESSION = 16


@dataclass(frozen=True)
class SessionSample:
    """Nothing in it is ever changed, since runs share it."""

    sessions: list[list[Request]]  # each is timed from its own start
    common_text: set[Segment]
    reuse_known: bool
    notes: tuple[str, ...]

    @property
    def usual_pause_s(self) -> float:
        """The longest time between two requests of a session, but for a few."""
        pauses_s = [
            later.arrival_s - earlier.arrival_s
            for session in self.sessions
            for earlier, later in pairwise(session)
        ]
        return float(np.percentile(pauses_s, _USUAL_PAUSE_PERCENTILE))

    def shape(self, lag_s: float) -> SessionShape:
        requests = [request for session in self.sessions for request in session]
        length_s = float(np.median([session[-1].arrival_s for session in self.sessions]))
        return SessionShape.of(requests, len(self.sessions), length_s, lag_s)


class TextCopies:
    """Copies of recorded requests, in which the text that no two sessions share is new."""

    def __init__(self, common_text: set[Segment]) -> None:
        self._common_text = common_text
        self._copies: dict[tuple[int, Segment], Segment] = {}

    def request(self, recorded: Request, start_s: float, copy: int, session: int) -> Request:
        """Requests with the same `copy` share their private text as the recorded ones do."""
        request = Request(
            start_s + recorded.arrival_s,
            recorded.prompt_tokens,
            recorded.output_tokens,
            self._content(recorded.content, copy),
            session,
        )
        request.think_s = recorded.think_s
        return request

    def _content(self, recorded: Segment | None, copy: int) -> Segment | None:
        uncopied = []
        while recorded and recorded not in self._common_text:
            if (copy, recorded) in self._copies:
                break
            uncopied.append(recorded)
            recorded = recorded.parent
        content = recorded and self._copies.get((copy, recorded), recorded)
        for segment in reversed(uncopied):
            content = self._copies[copy, segment] = Segment(content, segment.tokens)
        return content


def session_sample(spec: Trace, at: KeyPath) -> SessionSample | None:
    """Return None for a trace that has no sessions, or too few."""
    files = [file for file in trace_files(Path(spec.path)) if file.is_file()]
    versions = tuple((file.stat().st_mtime_ns, file.stat().st_size) for file in files)
    unpaced = {
        "rate": 1.0,
        "users": None,
        "concurrency": None,
        "profile": None,
        "burstiness": 1.0,
        "copies": 1.0,
        "sessions": None,
    }
    try:
        return _read_sample(spec.model_copy(update=unpaced), versions)
    except BadKey as error:
        raise BadKey((*at, *error.path), str(error)) from None


@lru_cache(maxsize=2)  # a search draws from one trace at many rates
def _read_sample(spec: Trace, file_versions: tuple[tuple[int, int], ...]) -> SessionSample | None:
    trace = replay(spec, Streams(0))
    sessions: dict[int, list[Request]] = defaultdict(list)
    for request in trace.requests:
        sessions[request.session].append(request)
    has_turns = len(sessions) < len(trace.requests)
    if not has_turns or len(sessions) < LEAST_SESSIONS or len(trace.requests) < LEAST_REQUESTS:
        return None
    for session in sessions.values():
        start_s = session[0].arrival_s
        for request in session:
            request.arrival_s -= start_s
    common_text = _common_text(list(sessions.values())) if trace.shares_across_sessions else set()
    return SessionSample(
        list(sessions.values()), common_text, trace.reuse_known, tuple(trace.notes)
    )


def _common_text(sessions: list[list[Request]]) -> set[Segment]:
    users: Counter[Segment] = Counter()
    for session in sessions:
        used: set[Segment] = set()
        for request in session:
            for segment in lineage(request.content):
                if segment in used:
                    break
                used.add(segment)
        users.update(used)
    return {segment for segment, count in users.items() if count > 1}


class DrawnSessions(SessionSource):
    """Sessions are drawn in laps.

    A lap has each of the sample's sessions once, with private text of its own.

    A session may pause for hours, so the past is made by slices of time and not by whole sessions.
    A slice has the requests that arrive in it, however long ago their sessions started.
    """

    def __init__(self, spec: Trace, sample: SessionSample, seed: int, part: int) -> None:
        assert spec.rate
        self.rate = spec.rate * spec.copies
        self.measured_sessions = max(
            1, round((spec.sessions or len(sample.sessions)) * spec.copies)
        )
        self.common_text = sample.common_text
        self.reuse_known = sample.reuse_known
        self.notes = sample.notes
        self._arrivals = spec.model_copy(update={"rate": self.rate})
        self._sample = sample.sessions
        self._seed = seed
        self._part = part
        self._copies = TextCopies(sample.common_text)
        self._orders: dict[int, np.ndarray] = {}  # by block

        self._lengths_s = np.array([session[-1].arrival_s for session in self._sample])
        longest_s = float(self._lengths_s.max())
        self._reach_s = min(longest_s, _MOST_PAST_SESSIONS / self.rate)
        block = max(_LEAST_BLOCK_SESSIONS, self._reach_s * self.rate / _BLOCKS_A_LONGEST_SESSION)
        self._block_laps = math.ceil(block / len(self._sample))
        # When the sessions of the past start and end. Session -1 comes first.
        self._starts_s = np.empty(0)
        self._ends_s = np.empty(0)

        self.pause_s = sample.usual_pause_s
        self.shape = sample.shape(lag_s=longest_s - self._reach_s)

    def sessions(self, first: int, count: int) -> list[Request]:
        starts_s = Streams(self._seed, self._part, first).arrivals(self._arrivals, count)
        return [
            request
            for number, start_s in enumerate(starts_s, first)
            for request in self._requests(number, start_s, -math.inf, math.inf)
        ]

    def earlier(self, timed_from_s: float, end_s: float) -> list[Request]:
        """The first slice is all of the timed part, within which requests wait for each other."""
        if self.start_s == 0:
            from_s, until_s = timed_from_s, end_s
        else:
            until_s = self.start_s
            from_s = until_s - BATCH_REQUESTS / (self.rate * self.shape.requests)
        self.start_s = from_s
        while len(self._starts_s) / self.rate < self._reach_s - from_s:
            self._draw_earlier_block()
        open_then = np.flatnonzero((self._starts_s < until_s) & (self._ends_s >= from_s)).tolist()
        return [
            request
            for i in open_then
            for request in self._requests(-1 - i, float(self._starts_s[i]), from_s, until_s)
        ]

    @property
    def _block_sessions(self) -> int:
        return self._block_laps * len(self._sample)

    def _order(self, block: int) -> np.ndarray:
        """Return which session of the sample each session of a block is."""
        if block not in self._orders:
            laps = np.tile(np.arange(len(self._sample)), (self._block_laps, 1))
            stream = Streams(self._seed, self._part, block).stream("laps")
            self._orders[block] = stream.permuted(laps, axis=1).ravel()
        return self._orders[block]

    def _draw_earlier_block(self) -> None:
        first = -len(self._starts_s) - self._block_sessions
        starts_s = np.array(
            Streams(self._seed, self._part, first).arrivals(self._arrivals, self._block_sessions)
        )
        ends_s = starts_s + self._lengths_s[self._order(first // self._block_sessions)]
        self._starts_s = np.append(self._starts_s, starts_s[::-1])
        self._ends_s = np.append(self._ends_s, ends_s[::-1])

    def _requests(
        self, number: int, start_s: float, from_s: float, until_s: float
    ) -> list[Request]:
        """Return those requests of a session that arrive between two times."""
        block, position = divmod(number, self._block_sessions)
        recorded = self._sample[self._order(block)[position]]
        first, stop = (
            bisect_left(recorded, s - start_s, key=attrgetter("arrival_s"))
            for s in (from_s, until_s)
        )
        lap = number // len(self._sample)
        requests: list[Request] = []
        for recorded_request in recorded[first:stop]:
            request = self._copies.request(recorded_request, start_s, lap, number)
            request.after = tuple(requests[-1:])
            requests.append(request)
        return requests
