"""Where the sessions of steady-state traffic come from: as many as a run needs, forwards and
backwards in time.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from sim.errors import KeyPath
from sim.inputs.spec.workload import Generated, requests_per_session
from sim.inputs.workload.content.common import CommonText
from sim.inputs.workload.generate import generate
from sim.inputs.workload.profile import LoadShape, move_sessions
from sim.inputs.workload.request import NOMINAL_TOKEN_S, Request, Segment, session_lengths_s
from sim.inputs.workload.sampling import Streams

BATCH_REQUESTS = 512
_SAMPLE_REQUESTS = 4000  # from which the shape of sessions with several turns is taken
_SAMPLE_SINGLES = 500  # and that of single requests


@dataclass(frozen=True)
class SessionShape:
    """What sessions are like, whatever their number.

    The figures are means, and the times are nominal.
    """

    requests: float
    prompt_tokens: float
    longest_prompt_tokens: int
    request_s: float
    length_s: float  # from its first request to its last
    # How far back sessions must be made for those that are open at some time to be all there.
    lag_s: float

    @classmethod
    def of(
        cls, requests: list[Request], sessions: int, length_s: float, lag_s: float
    ) -> "SessionShape":
        prompt_tokens = fmean([request.prompt_tokens for request in requests])
        request_s = NOMINAL_TOKEN_S * fmean([request.output_tokens for request in requests])
        longest = max(request.prompt_tokens for request in requests)
        return cls(len(requests) / sessions, prompt_tokens, longest, request_s, length_s, lag_s)


class SessionSource(ABC):
    """One kind of traffic. Its sessions are numbered from 0, and backwards from there."""

    rate: float  # sessions a second
    measured_sessions: int
    shape: SessionShape
    common_text: set[Segment]  # what several sessions begin with
    start_s: float = 0.0  # how far back the past has been made
    # How much further back than `lag_s` a session's own text may have been used last.
    pause_s: float = 0.0
    reuse_known: bool = True
    chains_clients: bool = False  # as in `Workload`
    notes: tuple[str, ...] = ()
    step_s: float | None = None  # of a load profile

    @property
    def measured_s(self) -> float:
        return self.measured_sessions / self.rate

    def sessions_until(self, time_s: float) -> int:
        return math.ceil(time_s * self.rate)

    @abstractmethod
    def sessions(self, first: int, count: int) -> list[Request]:
        """Return whole sessions, which start within their part of the time."""

    @abstractmethod
    def earlier(self, timed_from_s: float, end_s: float) -> list[Request]:
        """Return the next batch of the past, and move `start_s` back.

        Requests from `end_s` on may be left out.
        """


class GeneratedSessions(SessionSource):
    def __init__(self, spec: Generated, seed: int, part: int, at: KeyPath) -> None:
        assert spec.rate
        self.rate = spec.rate
        self.measured_sessions = spec.sessions
        self._spec = spec
        self._seed = seed
        self._part = part
        self._at = at
        self._common = CommonText(Streams(seed, part))
        self.common_text = self._common.segments
        self._earliest = 0
        self.shape = self._sampled_shape()

    def _sampled_shape(self) -> SessionShape:
        has_turns = self._spec.kind in ("chat", "agent")
        count = (
            math.ceil(_SAMPLE_REQUESTS / requests_per_session(self._spec))
            if has_turns
            else _SAMPLE_SINGLES
        )
        requests = self.sessions(0, count)
        lengths_s = session_lengths_s(requests)
        return SessionShape.of(
            requests, count, fmean(lengths_s), float(np.percentile(lengths_s, 99))
        )

    def sessions(self, first: int, count: int) -> list[Request]:
        streams = Streams(self._seed, self._part, first)
        requests = generate(
            self._spec.with_sessions(count), streams, self._common, self._at
        ).requests
        for request in requests:
            request.session += first
        return requests

    def earlier(self, timed_from_s: float, end_s: float) -> list[Request]:
        count = math.ceil(BATCH_REQUESTS / requests_per_session(self._spec))
        self._earliest -= count
        self.start_s = self._earliest / self.rate
        return self.sessions(self._earliest, count)


class ShapedSessions(SessionSource):
    """Sessions that start as a load profile says. Before time 0 they come at its first rate."""

    def __init__(self, at_first_rate: SessionSource, load: LoadShape) -> None:
        self._source, self._load = at_first_rate, load
        self.rate = at_first_rate.rate / load.first_factor
        self.step_s = load.step_s
        for name in (
            "measured_sessions",
            "shape",
            "common_text",
            "pause_s",
            "reuse_known",
            "notes",
        ):
            setattr(self, name, getattr(at_first_rate, name))

    @property
    def measured_s(self) -> float:
        """Sessions that fill a period but for rounding fill all of it, with any quiet steps at its
        end.
        """
        is_period = abs(self.measured_sessions - self.rate * self._load.period_s) <= 1
        return (
            self._load.period_s
            if is_period
            else self._load.time_at(self.measured_sessions / self.rate)
        )

    def sessions_until(self, time_s: float) -> int:
        return math.ceil(self._load.mean_time_at(time_s) * self.rate)

    def sessions(self, first: int, count: int) -> list[Request]:
        requests = self._source.sessions(first, count)
        move_sessions(
            requests, lambda start_s: self._load.time_at(start_s * self._load.first_factor)
        )
        return requests

    def earlier(self, timed_from_s: float, end_s: float) -> list[Request]:
        requests = self._source.earlier(timed_from_s, end_s)
        self.start_s = self._source.start_s
        return requests
