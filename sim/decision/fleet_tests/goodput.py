"""Goodput: the highest rate at which a set-up meets the SLO for good."""

import math
from dataclasses import dataclass
from statistics import fmean, stdev

from sim.decision.fleet_tests.bracket import bracket
from sim.decision.fleet_tests.cliff import (
    CLIFF_HEADROOM,
    depends_on_cache,
    has_collapsed,
    recovery_rate,
)
from sim.decision.fleet_tests.machine import TYPICAL, Machine
from sim.decision.fleet_tests.offered_load import LONG, SHORT, DrawnLoad, OfferedLoad
from sim.decision.fleet_tests.slo_test import SEEDS
from sim.decision.fleet_tests.trial import meets_slo
from sim.decision.runner.study import Study, together
from sim.decision.runner.task import Outcome
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario

# Rates are tried on one scale, whatever the scenario's own, so that searches share their traffic
# and their runs.
_STEPS_PER_DOUBLING = 12
_COARSE_STEPS = 4  # how far short runs narrow the edge down
_LONGEST_STRIDE = 2 * _STEPS_PER_DOUBLING
_CLIFF_STEPS = round(_STEPS_PER_DOUBLING * math.log2(CLIFF_HEADROOM))
_CURVE_GAP_STEPS = 4  # a lighter run is added to the load curve where there is none this near
# In a replica at a time: at a lower rate than that, no request is served any sooner.
_IDLE_REQUESTS = 0.05
# From a fleet that is nearly idle, the search goes straight to where it would be this busy.
_BUSY_SHARE = 0.25
_FAR_ABOVE = math.log(4)  # times the SLO
_OVERLOAD_RATIO = 2  # to the SLO, which an overload misses however lax it is
# Slopes of latency by rate, on logarithmic scales. They only aim a run.
_SLOPE_BELOW_SLO = 1.5
_SLOPE_ABOVE_SLO = 3.0
# Errors, as shares of the rate.
_LEAST_ERROR = 0.02  # a third of a step
_BLURRED_ERROR = 0.04
_CLIFF_ERROR = 0.06  # a whole step, since it takes chance to set off a collapse
_MOST_ERROR = 0.2


@dataclass(frozen=True)
class LoadRun:
    rate: float
    outcome: Outcome

    @property
    def log_ratio(self) -> float:
        """It is above zero where the SLO is missed."""
        least = _OVERLOAD_RATIO if self.outcome.metrics["overloaded"] else 0
        return math.log(max(self.outcome.slo_margin["slo_ratio"], least))


@dataclass(frozen=True)
class Goodput:
    rate: float  # 0 if no rate meets the SLO
    requests_per_s: float
    error: float  # as a share of the rate
    # The runs on either side of the edge; None where the traffic cannot be scaled that far.
    below: LoadRun | None
    above: LoadRun | None
    runs: list[LoadRun]  # by rate; the longer run where one rate had two

    @property
    def nearest(self) -> Outcome:
        run = self.below or self.above
        assert run
        return run.outcome

    @property
    def curve(self) -> list[LoadRun]:
        """The runs that agree with the edge.

        Near a cliff, a shorter run can last where a longer one collapsed.
        """
        met_up_to = self.below.rate if self.below else 0.0
        return [run for run in self.runs if meets_slo(run.outcome) == (run.rate <= met_up_to)]

    @property
    def limited_by(self) -> str | None:
        return self.above.outcome.slo_margin["limited_by"] if self.above else None


Edge = tuple[int | None, int | None]  # the steps below it and above it


class GoodputSearch:
    """It assumes that a lower rate never breaks an SLO that a higher one met."""

    def __init__(
        self, scenario: Scenario, policy: Policy, load: OfferedLoad, machine: Machine = TYPICAL
    ) -> None:
        self._machine = machine
        self._scenario = scenario
        self._policy = policy
        self._load = load
        least, most = load.factors
        self._steps = range(_step_of(least * load.rate) + 1, _step_of(most * load.rate) + 1)
        self._runs: dict[int, LoadRun] = {}

    def run(self, *, with_curve: bool = False) -> Study[Goodput]:
        """`with_curve` adds up to two runs at lighter loads, for the plot."""
        below, above = yield from self._edge(_step_of(self._load.rate), SHORT)
        if below is not None:
            below, above = yield from self._edge(_step_of(self._crossing(below, above)), LONG)
        if below is None:
            return self._goodput(0.0, 0.0, below, above)
        rate, error = yield from self._lasting_rate(below, above)
        if with_curve:
            lighter = [below - _STEPS_PER_DOUBLING, below - 2 * _STEPS_PER_DOUBLING]
            wanted = [
                step for step in lighter if step in self._steps and self._is_far_from_all(step)
            ]
            yield from together(self._try(step, SHORT) for step in wanted)
        return self._goodput(rate, error, below, above)

    def _is_far_from_all(self, step: int) -> bool:
        return all(abs(step - tried) > _CURVE_GAP_STEPS for tried in self._runs)

    def _simulate(self, step: int, requests: int, seed: int) -> Study[LoadRun]:
        rate = 2 ** (step / _STEPS_PER_DOUBLING)
        scenario = self._load.at(self._scenario.tuned(seed=seed), rate / self._load.rate, requests)
        outcome = yield from self._machine.simulate(scenario, self._policy, in_search=True)
        return LoadRun(rate, outcome)

    def _try(self, step: int, requests: int) -> Study[bool]:
        self._runs[step] = yield from self._simulate(step, requests, self._scenario.seed)
        return meets_slo(self._runs[step].outcome)

    def _edge(self, start: int, requests: int) -> Study[Edge]:
        """Short runs stop at a coarse bracket, and long ones a step apart."""
        gap = _COARSE_STEPS if requests == SHORT else 1
        before: LoadRun | None = None

        def onward(step: int, met: bool) -> int | None:
            nonlocal before
            run = self._runs[step]
            if not met and self._is_idle(run.outcome):
                return None
            stride = (
                _coarse_stride(run, before) if requests == SHORT else _aimed_stride(run, before)
            )
            before = run
            following = self._within_scale(step + stride if met else step - stride)
            return None if following == step else following

        def between(low: int, high: int) -> int | None:
            if high - low <= gap:
                return None
            margin = max(1, (high - low) // 4)  # so that a bent curve cannot make it creep
            return min(max(_step_of(self._crossing(low, high)), low + margin), high - margin)

        return bracket(
            lambda step: self._try(step, requests), self._within_scale(start), onward, between
        )

    def _within_scale(self, step: int) -> int:
        return min(max(step, self._steps[0]), self._steps[-1])

    def _is_idle(self, outcome: Outcome) -> bool:
        metrics = outcome.metrics
        present = metrics["requests_per_s"] * metrics["e2e_s"]["mean"]
        return (
            not metrics["overloaded"]
            and present < _IDLE_REQUESTS * self._scenario.serving.fleet_replicas
        )

    def _crossing(self, below: int, above: int | None) -> float:
        """Return the rate at which a straight line between two runs, on logarithmic scales, meets
        the SLO.
        """
        low = self._runs[below]
        if above is None:
            return low.rate
        high = self._runs[above]
        return float(
            low.rate * (high.rate / low.rate) ** (low.log_ratio / (low.log_ratio - high.log_ratio))
        )

    def _lasting_rate(self, below: int, above: int | None) -> Study[tuple[float, float]]:
        """Return the rate that holds on other seeds and for months, and its error."""
        rate = self._crossing(below, above)
        if above is None:
            return rate, _MOST_ERROR
        if (collapse := (yield from self._collapse_near(below))) is not None:
            safe_rate = yield from self._safe_rate(collapse)
            if safe_rate < rate:
                return safe_rate, _CLIFF_ERROR
        low, high = self._runs[below], self._runs[above]
        slope = (high.log_ratio - low.log_ratio) / math.log(high.rate / low.rate)
        error = math.hypot(_LEAST_ERROR, low.outcome.slo_margin["slo_ratio_error"] / slope)
        if error < _BLURRED_ERROR or not isinstance(self._load, DrawnLoad):
            return rate, min(error, _MOST_ERROR)
        # The edge rests on rare events, so other seeds say where it lies on average.
        seeds = range(self._scenario.seed + 1, self._scenario.seed + SEEDS)
        others = yield from together(self._simulate(below, LONG, seed) for seed in seeds)
        shifts = [
            (low.log_ratio - run.log_ratio) / max(slope, _SLOPE_BELOW_SLO) for run in (low, *others)
        ]
        return rate * math.exp(fmean(shifts)), min(max(error, stdev(shifts)), _MOST_ERROR)

    def _safe_rate(self, collapse: int) -> Study[float]:
        """Return the highest rate that is well below a collapse, or that it would recover at."""

        def run_at(factor: float) -> Study[Outcome]:
            step = self._within_scale(collapse + round(_STEPS_PER_DOUBLING * math.log2(factor)))
            return (yield from self._simulate(step, LONG, self._scenario.seed)).outcome

        requests_per_s = yield from recovery_rate(run_at)
        recovers_at = requests_per_s * self._load.rate / self._load.requests_per_s
        well_below = 2 ** ((collapse - 1 - _CLIFF_STEPS) / _STEPS_PER_DOUBLING)
        return float(max(recovers_at, well_below))

    def _collapse_near(self, below: int) -> Study[int | None]:
        """Return the first step at which the cache collapses, if the edge is too near it."""
        base = self._runs[below].outcome
        beyond = [
            run.outcome for step, run in sorted(self._runs.items()) if step >= below + _CLIFF_STEPS
        ]
        if not depends_on_cache(base) or (beyond and not has_collapsed(beyond[0], base)):
            return None
        collapse = None
        for step in range(self._within_scale(below + _CLIFF_STEPS), below, -1):
            yield from self._try(step, LONG)
            if not has_collapsed(self._runs[step].outcome, base):
                break
            collapse = step
        return collapse

    def _goodput(self, rate: float, error: float, below: int | None, above: int | None) -> Goodput:
        low, high = (None if step is None else self._runs[step] for step in (below, above))
        requests_per_session = self._load.requests_per_s / self._load.rate
        if (
            low
            and "sessions" in low.outcome.summary["unsettled"]
            and isinstance(self._load, DrawnLoad)
        ):
            # The sessions are too long for the run to have them all open, so it proves only what it
            # served.
            rate = min(rate, low.outcome.metrics["requests_per_s"] / requests_per_session)
        runs = [self._runs[step] for step in sorted(self._runs)]
        return Goodput(rate, rate * requests_per_session, error, low, high, runs)


def _step_of(rate: float) -> int:
    return math.floor(math.log2(rate) * _STEPS_PER_DOUBLING + 1e-9)


def _coarse_stride(run: LoadRun, before: LoadRun | None) -> int:
    """Far below the edge, latency says little about where it is, and how busy the fleet is says
    more.
    """
    if run.log_ratio > _FAR_ABOVE:
        return _LONGEST_STRIDE if before else _STEPS_PER_DOUBLING
    aimed = max(_aimed_stride(run, before), _COARSE_STEPS)
    to_busy = (
        _step_of(_BUSY_SHARE / max(run.outcome.slo_margin["busy"], 1e-9))
        if run.log_ratio <= 0
        else 0
    )
    return max(aimed, min(to_busy, 2 * _LONGEST_STRIDE))


def _aimed_stride(run: LoadRun, before: LoadRun | None) -> int:
    """Return how far the SLO seems to be, by the slope of the load curve between two runs or else
    by a usual one.
    """
    slope = _SLOPE_ABOVE_SLO if run.log_ratio > 0 else _SLOPE_BELOW_SLO
    if before:
        slope = max(
            (run.log_ratio - before.log_ratio) / math.log(run.rate / before.rate), _SLOPE_BELOW_SLO
        )
    steps = abs(run.log_ratio) / slope / math.log(2) * _STEPS_PER_DOUBLING
    return min(max(1, math.ceil(steps)), _STEPS_PER_DOUBLING)
