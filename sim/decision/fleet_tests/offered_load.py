"""A scenario's traffic at other rates, in runs of a length that the search chooses."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from sim.decision.fleet_tests.busy_hours import Hour, Peak, peak_of
from sim.decision.fleet_tests.period import with_fixed_fleet
from sim.inputs.spec.profile import Profile
from sim.inputs.spec.scenario import AUTO, Scenario
from sim.inputs.spec.workload import Generated, SingleWorkload, Trace, WorkloadSpec, parts_of
from sim.inputs.workload.build import build_workload
from sim.inputs.workload.profile import LoadShape, at_level, load_shape, with_parts
from sim.inputs.workload.request import Workload
from sim.inputs.workload.steady_state import TrafficShape, session_sources
from sim.inputs.workload.window import is_open_loop, usual_session_s

# The requests that a run measures. A short one finds the neighbourhood of an answer, and a long one
# decides it.
SHORT = 1200
LONG = 5000
# The cheapest of many fleets is also the luckiest, so it is tested with this many times its
# traffic.
HEADROOM = 1.05
LEAST_TRACE_REQUESTS = 100
_MOST_TRACE_REQUESTS = 100_000
_MOST_TRACE_GROWTH = 8  # times a trace that is longer than that
_LOWEST_RATE = 1e-6  # as a scenario may write them
_HIGHEST_RATE = 1e9

# A run with sessions of more than this many requests grows, up to twice, so as to have enough of
# them.
_REQUESTS_PER_DRAW = 15
_MOST_GROWTH = 2
_LEAST_SHARE = 0.25  # of its length, where each request takes many steps to simulate
# A long run lasts at least this many times a request and a session, unless that makes it too many
# times as long.
_LASTING_REQUESTS = 8
_LASTING_SESSIONS = 1.5
_MOST_LENGTHENING = 5
# What a request costs to simulate, in prefill steps: a fixed part, and a part for each turn of its
# session's history.
_FIXED_STEPS = 8
_STEPS_PER_TURN = 0.25
_PLAIN_REQUEST_STEPS = 12

# Of a trace's time: with longer sessions, a replay is mostly their building up.
_REPLAYED_SESSION_SHARE = 0.25


@dataclass(frozen=True)
class OfferedLoad(ABC):
    scaled_by: ClassVar[Literal["sessions", "copies"]]

    workload: WorkloadSpec
    rate: float  # sessions a second, in the unit of the workload's `rate`
    requests_per_s: float
    longest_prompt_tokens: int
    over_time: LoadShape | None = field(default=None, kw_only=True)
    # With a profile, the rates above are those of its peak, which is this many times its mean.
    peak: float = field(default=1.0, kw_only=True)
    uneven_hours: tuple[Hour, ...] = field(default=(), kw_only=True)

    @property
    def burst_ratio(self) -> float:
        """The rate of the profile's highest step, over that of its peak."""
        return self.over_time.peak / self.peak if self.over_time else 1.0

    def held_for(self, scenario: Scenario, seconds: float) -> Scenario:
        """Return the scenario, with its changing fleet, under this traffic for so long if that can
        be chosen.
        """
        return scenario.tuned(workload=self.workload, warmup=AUTO)

    @property
    @abstractmethod
    def factors(self) -> tuple[float, float]:
        """The least and the most times its own rate that the traffic can be given."""

    @abstractmethod
    def at(self, scenario: Scenario, factor: float, requests: int) -> Scenario:
        """Return the scenario with `factor` times this traffic, in a run of about so many
        requests.
        """


@dataclass(frozen=True)
class DrawnLoad(OfferedLoad):
    """Sessions are generated or drawn from a sample, so the number that the scenario asks for plays
    no part.
    """

    scaled_by = "sessions"

    shape: TrafficShape

    @property
    def factors(self) -> tuple[float, float]:
        rates = [_rate_of(part) for part in parts_of(self.workload)]
        return _LOWEST_RATE / min(rates), _HIGHEST_RATE / max(rates)

    def effort(self, scenario: Scenario) -> float:
        """Return about how many plain requests one of these is to simulate."""
        prefill_steps = self.shape.prompt_tokens / scenario.serving.max_num_batched_tokens
        turns = self.requests_per_s / self.rate
        return max(
            1.0, (_FIXED_STEPS + prefill_steps + _STEPS_PER_TURN * turns) / _PLAIN_REQUEST_STEPS
        )

    def at(self, scenario: Scenario, factor: float, requests: int) -> Scenario:
        seconds = self._length(scenario, factor, requests) / (factor * self.requests_per_s)
        return with_fixed_fleet(scenario).tuned(workload=self._steady(factor, seconds), warmup=AUTO)

    def held_for(self, scenario: Scenario, seconds: float) -> Scenario:
        return scenario.tuned(workload=self._steady(1, seconds), warmup=AUTO)

    def in_steps(self, scenario: Scenario, shape: LoadShape, level: float = 1.0) -> Scenario:
        """Return the scenario with one period of this shape, around so many times the mean rate."""
        profile = Profile.model_validate({"step": shape.step_s, "factors": shape.factors})
        workload = self._steady(level / self.peak, shape.period_s).model_copy(
            update={"profile": profile}
        )
        return scenario.tuned(workload=workload, warmup=AUTO)

    def _steady(self, factor: float, seconds: float) -> WorkloadSpec:
        parts = [
            _scaled(part, factor, factor * _rate_of(part) * seconds)
            for part in parts_of(self.workload)
        ]
        return with_parts(self.workload, parts)

    def _length(self, scenario: Scenario, factor: float, requests: int) -> float:
        turns = self.requests_per_s / self.rate
        growth = min(max(turns / _REQUESTS_PER_DRAW, 1), _MOST_GROWTH)
        least = requests * growth * max(_LEAST_SHARE, 1 / self.effort(scenario))
        most = max(least, _MOST_LENGTHENING * min(least, LONG))
        lasting_s = max(
            _LASTING_REQUESTS * self.shape.request_s, _LASTING_SESSIONS * self.shape.session_s
        )
        lasting = factor * self.requests_per_s * lasting_s * requests / LONG
        return min(max(least, lasting), most)


@dataclass(frozen=True)
class ReplayedLoad(OfferedLoad):
    """A trace at its own times cannot be lengthened.

    Copies of it are overlaid, or some conversations left out.
    """

    scaled_by = "copies"

    requests: int
    settles: bool  # whether its sessions are short beside its length

    @property
    def factors(self) -> tuple[float, float]:
        return LEAST_TRACE_REQUESTS / 2 / self.requests, max(
            _MOST_TRACE_REQUESTS / self.requests, _MOST_TRACE_GROWTH
        )

    def at(self, scenario: Scenario, factor: float, requests: int) -> Scenario:
        parts: list[SingleWorkload] = []
        for part in parts_of(self.workload):
            if isinstance(part, Trace):
                part = part.model_copy(update={"copies": _rounded(part.copies * factor)})
            elif isinstance(part, Generated):
                part = _scaled(part, factor, part.sessions * factor)
            parts.append(part)
        return with_fixed_fleet(scenario).tuned(
            workload=with_parts(self.workload, parts), warmup=AUTO
        )


def _rate_of(part: SingleWorkload) -> float:
    return float(getattr(part, "rate", 0) * getattr(part, "copies", 1))


def _rounded(value: float) -> float:
    """Searches that reach one rate by different sums then ask for the same run."""
    return float(f"{value:.9g}")


def _scaled(part: SingleWorkload, factor: float, sessions: float) -> SingleWorkload:
    rate = _rounded(_rate_of(part) * factor)
    count = max(1, round(sessions))
    if isinstance(part, Generated):
        return part.with_sessions(count, rate=rate)
    return part.model_copy(update={"rate": rate, "sessions": count, "copies": 1.0})


def offered_load(scenario: Scenario) -> OfferedLoad | None:
    """Return None for a closed loop, a batch or a benchmark, which have no one rate."""
    shape = load_shape(scenario.workload)
    mean_load = _steady_load(scenario.tuned(workload=at_level(scenario.workload, 1)))
    if mean_load is None or shape is None:
        return mean_load
    if isinstance(mean_load, DrawnLoad):
        peak = peak_of(shape, mean_load.requests_per_s, HEADROOM)
    else:
        peak = Peak(shape.peak, ())  # a replay cannot be cut down to one hour
    peak_load = _steady_load(scenario.tuned(workload=at_level(scenario.workload, peak.level)))
    assert peak_load
    return replace(peak_load, over_time=shape, peak=peak.level, uneven_hours=peak.uneven_hours)


def at_its_peak(scenario: Scenario) -> Scenario:
    """Return the scenario with a fixed fleet, at the steady rate that a fleet is sized for."""
    load = offered_load(scenario) if load_shape(scenario.workload) else None
    workload = at_level(scenario.workload, load.peak if load else 1)
    return with_fixed_fleet(scenario).tuned(workload=workload)


def _steady_load(scenario: Scenario) -> OfferedLoad | None:
    spec = scenario.workload
    if getattr(spec, "concurrency", None):
        return None
    if drawn := _drawn_load(spec, scenario.seed):
        return drawn
    workload = build_workload(spec, scenario.seed)
    if not is_open_loop(workload):
        return None
    starts_s = [request.arrival_s for request in workload.requests if not request.after]
    duration_s = starts_s[-1] - starts_s[0]
    rate = (
        _rate_of(spec)
        if isinstance(spec, Trace) and spec.rate
        else (len(starts_s) - 1) / duration_s
    )
    settles = usual_session_s(workload) <= _REPLAYED_SESSION_SHARE * duration_s
    if (
        isinstance(spec, Trace)
        and not settles
        and (drawn := _drawn_load(_at_own_rate(spec, workload), scenario.seed))
    ):
        return drawn
    requests = len(workload.requests)
    requests_per_s = rate * requests / len(starts_s)
    longest = max(request.prompt_tokens for request in workload.requests)
    return ReplayedLoad(spec, rate, requests_per_s, longest, requests, settles)


def _drawn_load(spec: WorkloadSpec, seed: int) -> DrawnLoad | None:
    if not (sources := session_sources(spec, seed)):
        return None
    shape = TrafficShape.of(sources)
    longest = max(source.shape.longest_prompt_tokens for source in sources)
    return DrawnLoad(spec, shape.rate, shape.requests_per_s, longest, shape)


def _at_own_rate(spec: Trace, workload: Workload) -> Trace:
    """Return the trace with its sessions starting as often as they did, and at least as
    unevenly.
    """
    gaps_s = np.diff([request.arrival_s for request in workload.requests if not request.after])
    burstiness = min(1.0, float(gaps_s.mean() ** 2 / gaps_s.var())) if gaps_s.var() else 1.0
    return spec.model_copy(
        update={"rate": 1 / float(gaps_s.mean()), "burstiness": burstiness, "copies": 1.0}
    )
