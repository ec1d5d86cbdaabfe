"""The highest rate at which a set-up meets the SLO for good."""

import math
from dataclasses import dataclass

from sim.experiment.search import narrow
from sim.experiment.study import Study, simulate, together
from sim.experiment.task import Outcome
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.studies.offered import LONG, SHORT, VERY_LONG, GeneratedLoad, OfferedLoad

# Rates are tried on one scale, whatever the scenario's own, so that searches share their traffic and their runs.
_STEPS_PER_DOUBLING = 12
_COARSE_STEPS = 3  # how far short runs narrow the edge down
_LONGEST_STRIDE = 2 * _STEPS_PER_DOUBLING
_IDLE_REQUESTS = 0.05  # in a replica at a time: at a lower rate than that, no request is served any sooner
_LEAST_ERROR, _MOST_ERROR = 0.02, 0.2  # the first is a third of a step
_BLURRED = 0.04  # as an error
_CLIFF = 1.5  # times the latency, within one step
_USUAL_SLOPES = (1.5, 3.0)  # of latency by rate on logarithmic scales, below the SLO and above it; they only aim a run
RUNS_PER_SEARCH = 9  # about


def meets_slo(outcome: Outcome) -> bool:
    return outcome.strain["slo_ratio"] <= 1 and not outcome.metrics["overloaded"]


@dataclass(frozen=True)
class Probe:
    rate: float
    outcome: Outcome

    @property
    def log_ratio(self) -> float:
        """It is above zero where the SLO is missed. An overload misses it by far, however lax it is."""
        return math.log(max(self.outcome.strain["slo_ratio"], 2 if self.outcome.metrics["overloaded"] else 0))


@dataclass(frozen=True)
class Capacity:
    rate: float  # 0 if no rate meets the SLO
    requests_per_s: float
    error: float  # as a share of the rate
    below: Probe | None  # the runs on either side of the rate; None where the traffic cannot be scaled that far
    above: Probe | None
    probes: list[Probe]  # by rate; the longer run where one rate had two

    @property
    def nearest(self) -> Outcome:
        probe = self.below or self.above
        assert probe
        return probe.outcome

    @property
    def curve(self) -> list[Probe]:
        """The runs that agree with the edge. Near a cliff, a shorter run can last where a longer one collapsed."""
        met_up_to = self.below.rate if self.below else 0.0
        return [probe for probe in self.probes if meets_slo(probe.outcome) == (probe.rate <= met_up_to)]

    @property
    def limited_by(self) -> str | None:
        return self.above.outcome.strain["limited_by"] if self.above else None


class CapacitySearch:
    """It assumes that a lower rate never breaks an SLO that a higher one met."""

    def __init__(self, scenario: Scenario, policy: Policy, load: OfferedLoad) -> None:
        self._scenario, self._policy, self._load = scenario, policy, load
        self._probes: dict[int, Probe] = {}

    def run(self, *, near: float | None = None, with_curve: bool = False) -> Study[Capacity]:
        """`near` is a guess that saves the short runs. `with_curve` adds two at lighter loads, for the plot."""
        if near:
            return self._capacity(*(yield from self._decided(_step_of(near))))
        below, above = yield from self._edge(_step_of(self._load.rate), _STEPS_PER_DOUBLING, _COARSE_STEPS, SHORT)
        if below:
            guess = _step_of(_crossing(below, above))
            below, above = yield from self._decided(guess)
            lighter = [guess - n * _STEPS_PER_DOUBLING for n in (1, 2)] if with_curve and below else []
            wanted = [step for step in lighter if all(abs(step - tried) > 4 for tried in self._probes)]
            yield from together(self._probe(step, SHORT) for step in wanted)
        return self._capacity(below, above)

    def _decided(self, step: int) -> Study[tuple[Probe | None, Probe | None]]:
        """An edge that is blurred, or a cliff, rests on rare events, so a very long run must confirm its lower side.

        A cache is such a cliff: a burst evicts it, the misses slow the fleet, and it never recovers.
        """
        below, above = yield from self._edge(step, 1, 1, LONG)
        if below is None or above is None or not isinstance(self._load, GeneratedLoad):
            return below, above
        if _error(below, above) < _BLURRED and above.log_ratio - below.log_ratio < math.log(_CLIFF):
            return below, above
        longer = yield from self._probe(_step_of(below.rate), VERY_LONG)
        if longer and meets_slo(longer.outcome):
            return longer, above
        return (yield from self._edge(_step_of(below.rate), 1, 1, VERY_LONG))

    def _probe(self, step: int, requests: int) -> Study[Probe | None]:
        rate = 2 ** (step / _STEPS_PER_DOUBLING)
        scenario = self._load.at(self._scenario, rate, requests)
        if scenario is None:
            return None
        self._probes[step] = Probe(rate, (yield from simulate(scenario, self._policy, probe=True)))
        return self._probes[step]

    def _edge(self, step: int, stride: int, gap: int, requests: int) -> Study[tuple[Probe | None, Probe | None]]:
        """Stride away from `step` until the outcome changes, and return the runs that are then `gap` steps apart."""
        last = yield from self._probe(step, requests)
        if last is None:  # the lowest rate that a scenario may have lies between two steps
            return (yield from self._edge(step + 1, stride, gap, requests))
        met, before, aims = meets_slo(last.outcome), None, stride == 1
        while True:
            if not met and self._is_idle(last.outcome):
                return None, last
            length = self._stride_up(last, stride) if met else stride
            there = step + (1 if met else -1) * (
                _steps_to_edge(last, before) if stride < _STEPS_PER_DOUBLING and aims else length
            )
            probe = yield from self._probe(there, requests)
            if probe is None and abs(there - step) == 1:
                return (last, None) if met else (None, last)
            if probe is None:
                stride, aims = max(1, stride // 4), False
            elif meets_slo(probe.outcome) == met:
                step, last, before, stride = there, probe, last, min(2 * stride, _LONGEST_STRIDE)
            else:
                break

        def holds(middle: int) -> Study[bool]:
            probe = yield from self._probe(middle, requests)
            return probe is not None and meets_slo(probe.outcome)

        def between(low: int, high: int) -> int | None:
            if high - low <= gap:
                return None
            aimed = _step_of(_crossing(self._probes[low], self._probes[high]))
            margin = max(1, (high - low) // 4)  # so that a bent curve cannot make it creep
            return min(max(aimed, low + margin), high - margin)

        low, high = yield from narrow(holds, min(step, there), max(step, there), between)
        return self._probes[low], self._probes[high]

    @staticmethod
    def _stride_up(probe: Probe, stride: int) -> int:
        """From a fleet that is nearly idle, go straight to where its busiest part would be a quarter busy."""
        if stride < _STEPS_PER_DOUBLING:
            return stride
        return max(stride, min(_step_of(0.25 / max(probe.outcome.strain["busy"], 1e-9)), 2 * _LONGEST_STRIDE))

    def _is_idle(self, outcome: Outcome) -> bool:
        metrics = outcome.metrics
        present = metrics["requests_per_s"] * metrics["e2e_s"]["mean"]
        return not metrics["overloaded"] and present < _IDLE_REQUESTS * self._scenario.serving.fleet_replicas

    def _capacity(self, below: Probe | None, above: Probe | None) -> Capacity:
        probes = [self._probes[step] for step in sorted(self._probes)]
        if below is None:
            return Capacity(0.0, 0.0, 0.0, None, above, probes)
        rate, error = _crossing(below, above), _error(below, above) if above else _MOST_ERROR
        requests_per_session = self._load.requests_per_s / self._load.rate
        if "sessions" in below.outcome.summary["unsettled"] and isinstance(self._load, GeneratedLoad):
            # Sessions too long for the run to have them all open: it proves only the requests that it served.
            rate = min(rate, below.outcome.metrics["requests_per_s"] / requests_per_session)
        return Capacity(rate, rate * requests_per_session, error, below, above, probes)


def _step_of(rate: float) -> int:
    return math.floor(math.log2(rate) * _STEPS_PER_DOUBLING + 1e-9)


def _steps_to_edge(last: Probe, before: Probe | None) -> int:
    """Return how far the SLO seems to be, by the slope of the load curve between two runs or else by a usual one."""
    slope = _USUAL_SLOPES[last.log_ratio > 0]
    if before:
        slope = max((last.log_ratio - before.log_ratio) / math.log(last.rate / before.rate), _USUAL_SLOPES[0])
    steps = abs(last.log_ratio) / slope / math.log(2) * _STEPS_PER_DOUBLING
    return min(max(1, math.ceil(steps)), _STEPS_PER_DOUBLING)


def _error(below: Probe, above: Probe) -> float:
    """Turn the scatter of the latency within a run into one of the rate, by the slope between the two runs."""
    slope = (above.log_ratio - below.log_ratio) / math.log(above.rate / below.rate)
    return min(math.hypot(_LEAST_ERROR, below.outcome.strain["slo_ratio_error"] / slope), _MOST_ERROR)


def _crossing(below: Probe, above: Probe | None) -> float:
    """Return the rate at which a straight line between two runs, on logarithmic scales, meets the SLO."""
    if above is None:
        return below.rate
    return float(below.rate * (above.rate / below.rate) ** (below.log_ratio / (below.log_ratio - above.log_ratio)))
