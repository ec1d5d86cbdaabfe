"""A trace's sessions as a statistical sample, from which traffic of any length can be drawn.

Text that several recorded sessions use, such as a system prompt, is "shared", and stays shared in
the drawn traffic. All other text is "private", and is copied when a session is replayed. Otherwise
a second replay of a session would hit the KV of the first.
"""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

import numpy as np

from sim.errors import BadKey, KeyPath
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.request import Request, Segment, group_by_session, lineage
from sim.inputs.workload.sampling import Streams
from sim.inputs.workload.sources import SessionShape
from sim.inputs.workload.traces.formats import trace_files
from sim.inputs.workload.traces.replay import replay

# A smaller trace says too little about the traffic to be used as a sample.
MIN_SESSIONS = 8
MIN_REQUESTS = 100
_LONG_PAUSE_PERCENTILE = 99.5

# These settings do not change the sample. They are reset before the trace is read, so that runs at
# different loads all hit the cache of `_read_sample`.
_NEUTRAL_LOAD = {
    "rate": 1.0,
    "users": None,
    "concurrency": None,
    "profile": None,
    "burstiness": 1.0,
    "copies": 1.0,
    "sessions": None,
}


@dataclass(frozen=True)
class SessionSample:
    """The recorded sessions. Runs share one sample, so nothing in it may be changed."""

    sessions: list[list[Request]]  # arrival times count from the start of each session
    shared_segments: set[Segment]
    reuse_known: bool
    notes: tuple[str, ...]

    @property
    def long_pause_s(self) -> float:
        """The longest time between two consecutive requests of a session, ignoring outliers."""
        pauses_s = []
        for session in self.sessions:
            pauses_s += [
                later.arrival_s - earlier.arrival_s for earlier, later in pairwise(session)
            ]
        return float(np.percentile(pauses_s, _LONG_PAUSE_PERCENTILE))

    def shape(self, lookback_s: float) -> SessionShape:
        requests = [request for session in self.sessions for request in session]
        median_length_s = float(np.median([session[-1].arrival_s for session in self.sessions]))
        return SessionShape.of(requests, len(self.sessions), median_length_s, lookback_s)


def session_sample(spec: Trace, key_path: KeyPath) -> SessionSample | None:
    """Read a trace as a sample. Return None if it has no multi-turn sessions, or is too small."""
    file_stats = [file.stat() for file in trace_files(Path(spec.path)) if file.is_file()]
    file_versions = tuple((stat.st_mtime_ns, stat.st_size) for stat in file_stats)
    try:
        return _read_sample(spec.model_copy(update=_NEUTRAL_LOAD), file_versions)
    except BadKey as error:
        raise BadKey((*key_path, *error.path), str(error)) from None


@lru_cache(maxsize=2)  # a search draws from one trace at many rates
def _read_sample(spec: Trace, file_versions: tuple[tuple[int, int], ...]) -> SessionSample | None:
    """Read the sample. `file_versions` is only a cache key, so that an edited file is reread."""
    trace = replay(spec, Streams(0))
    sessions = group_by_session(trace.requests)
    is_multi_turn = len(sessions) < len(trace.requests)
    is_large_enough = len(sessions) >= MIN_SESSIONS and len(trace.requests) >= MIN_REQUESTS
    if not is_multi_turn or not is_large_enough:
        return None

    for session in sessions:
        start_s = session[0].arrival_s
        for request in session:
            request.arrival_s -= start_s

    shared_segments: set[Segment] = set()
    if trace.shares_across_sessions:
        shared_segments = _segments_in_several_sessions(sessions)
    return SessionSample(sessions, shared_segments, trace.reuse_known, tuple(trace.notes))


def _segments_in_several_sessions(sessions: list[list[Request]]) -> set[Segment]:
    session_counts: Counter[Segment] = Counter()
    for session in sessions:
        used: set[Segment] = set()
        for request in session:
            for segment in lineage(request.content):
                if segment in used:
                    break
                used.add(segment)
        session_counts.update(used)
    return {segment for segment, count in session_counts.items() if count > 1}


def requests_between(
    session: list[Request], start_s: float, from_s: float, until_s: float
) -> list[Request]:
    """Return the requests that arrive in [from_s, until_s) if the session starts at `start_s`."""
    arrival_s = attrgetter("arrival_s")
    first = bisect_left(session, from_s - start_s, key=arrival_s)
    stop = bisect_left(session, until_s - start_s, key=arrival_s)
    return session[first:stop]


class RequestCopier:
    """Copies recorded requests. The copies keep the shared text and get new private text."""

    def __init__(self, shared_segments: set[Segment]) -> None:
        self._shared_segments = shared_segments
        self._copies: dict[tuple[int, Segment], Segment] = {}  # by copy id and recorded segment

    def copy(self, recorded: Request, start_s: float, copy_id: int, session: int) -> Request:
        """Return a copy of a request for a session that starts at `start_s`.

        Requests with the same `copy_id` share private text just as the recorded requests do.
        """
        return Request(
            start_s + recorded.arrival_s,
            recorded.prompt_tokens,
            recorded.output_tokens,
            self._copy_content(recorded.content, copy_id),
            session,
            think_s=recorded.think_s,
        )

    def _copy_content(self, segment: Segment | None, copy_id: int) -> Segment | None:
        # Walk towards the start of the prompt, until a segment is shared or already has a copy.
        to_copy = []
        content = None
        while segment is not None:
            if segment in self._shared_segments:
                content = segment
                break
            if (copy_id, segment) in self._copies:
                content = self._copies[copy_id, segment]
                break
            to_copy.append(segment)
            segment = segment.parent

        for segment in reversed(to_copy):
            content = Segment(content, segment.tokens)
            self._copies[copy_id, segment] = content
        return content
