"""Requests, and the content that they share."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

# The time of an output token before the engine has timed it. It orders requests and sizes a
# warm-up.
NOMINAL_TOKEN_S = 0.03


class Segment:
    """A run of tokens that follows its parent. A prompt is the chain that ends in one of these."""

    __slots__ = ("end", "parent")

    def __init__(self, parent: "Segment | None", tokens: int) -> None:
        self.parent = parent
        self.end: int = tokens + (parent.end if parent else 0)

    @property
    def tokens(self) -> int:
        return self.end - (self.parent.end if self.parent else 0)

    def __reduce__(self) -> tuple[type["Segment"], tuple["Segment | None", int]]:
        """A compiled class cannot be unpickled without its arguments."""
        return Segment, (self.parent, self.tokens)


def lineage(segment: Segment | None) -> Iterator[Segment]:
    """Yield a segment and then each one before it."""
    while segment is not None:
        yield segment
        segment = segment.parent


@dataclass(slots=True, eq=False)
class Request:
    # Exact where it starts an open-loop session; otherwise it only orders requests.
    arrival_s: float
    prompt_tokens: int
    output_tokens: int
    # How it begins, answer included where known; the rest is its own.
    content: Segment | None = None
    session: int = 0  # a conversation or task; a closed loop runs a fixed number of them at once
    after: tuple["Request", ...] = ()  # it is sent `think_s` after the last of these has finished
    think_s: float = 0.0


class Billed(NamedTuple):
    """What a provider's log says that its cache did with prompt tokens."""

    read_tokens: int
    written_tokens: int
    written_for_an_hour_tokens: int


class MeasuringWindow(NamedTuple):
    """Where a stretch of steady-state traffic is timed and measured.

    The measured part starts at time 0.
    """

    timed_from_s: float  # earlier requests only fill the caches
    measured_until_s: float
    fills_caches: bool  # whether it starts early enough for the caches to have settled
    fills_sessions: bool  # and for the sessions that are open at time 0 to be all there
    unseen_share: float  # of the measured prompt tokens: common text that the past never had


class Phase(NamedTuple):
    """A stage or a round: requests that start once all earlier ones have been answered."""

    first: int  # positions in the workload's requests
    stop: int
    start_s: float  # what their `arrival_s` counts from
    concurrency: int | None
    pause_s: float = 0.0
    limit_s: float = math.inf


@dataclass
class Workload:
    requests: list[Request]  # by `arrival_s`
    concurrency: int | None = None
    block_tokens: int | None = None  # the grain of a trace's prefix information
    reuse_known: bool = True
    recorded: bool = False  # whether it is a trace, or has one
    # False where a trace says that each session's text is its own.
    shares_across_sessions: bool = True
    notes: list[str] = field(default_factory=list)  # assumptions made and rows left out
    measuring: MeasuringWindow | None = None  # of steady-state traffic
    phases: list[Phase] = field(default_factory=list)
    max_in_flight: int | None = None
    # A closed loop whose clients are each one chain of requests, so that none waits for a place.
    chains_clients: bool = False
    billed: Billed | None = None  # over all requests
    step_s: float | None = None  # of its load profile
    until_s: float | None = None  # where that profile's measured time ends

    def __post_init__(self) -> None:
        self.requests.sort(key=lambda request: request.arrival_s)


def session_lengths_s(requests: Iterable[Request]) -> list[float]:
    """Return the nominal time from each session's first request to its last.

    They must be in order of arrival.
    """
    starts: dict[int, float] = {}
    ends: dict[int, float] = {}
    for request in requests:
        starts.setdefault(request.session, request.arrival_s)
        ends[request.session] = request.arrival_s
    return [ends[session] - start_s for session, start_s in starts.items()]
