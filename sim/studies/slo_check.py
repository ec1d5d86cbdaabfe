"""Whether a set-up meets the SLO."""

from statistics import fmean, stdev

from scipy.special import stdtrit

from sim.errors import BadKey
from sim.experiment.search import by_ratio, narrow
from sim.experiment.study import Study, simulate
from sim.measure.types import Metrics
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.spec.workload import Arrivals, Mix, Trace, WorkloadSpec

MAX_FACTOR = 256
_CONFIDENCE = 0.975  # that the next seed meets the SLO too
_MOST_SEEDS_FACTOR = 4


class SloCheck:
    """A search for the cheapest set-up finds the one that was luckiest, so one draw of requests is not enough."""

    def __init__(self, policy: Policy, seeds: int) -> None:
        self.runs = 0
        self._policy, self._seeds = policy, seeds

    def __call__(self, scenario: Scenario, *, with_margin: bool = True) -> Study[tuple[bool, Metrics | None]]:
        """Whether it passes, and its figures with the first seed; None if it cannot run.

        It must pass with every seed. `with_margin` adds seeds until they also predict that another would pass.
        """
        first, attainments = None, []
        for seed in range(scenario.seed, scenario.seed + _MOST_SEEDS_FACTOR * self._seeds):
            metrics = yield from self._run(scenario.tuned(seed=seed))
            first = first or metrics
            if metrics is None or metrics["overloaded"] or metrics["slo_attainment"] < scenario.slo.attainment:
                break
            attainments.append(metrics["slo_attainment"])
            if len(attainments) >= self._seeds and not (
                with_margin and _next_at_least(attainments) < scenario.slo.attainment
            ):
                return True, first
        return False, first

    def _run(self, scenario: Scenario) -> Study[Metrics | None]:
        try:
            outcome = yield from simulate(scenario, self._policy)
        except BadKey:  # the model or a request does not fit; `plan` has checked everything else
            return None
        self.runs += 1
        return outcome.metrics


def _next_at_least(values: list[float]) -> float:
    """The lower prediction bound for one more value. One value alone is taken as it is."""
    count = len(values)
    if count == 1:
        return values[0]
    return fmean(values) - float(stdtrit(count - 1, _CONFIDENCE)) * stdev(values) * float((1 + 1 / count) ** 0.5)


def scaled(workload: WorkloadSpec, factor: float) -> WorkloadSpec:
    """The same requests, arriving `factor` times as fast."""
    if isinstance(workload, Mix):
        return workload.model_copy(update={"parts": tuple(scaled(part, factor) for part in workload.parts)})
    if isinstance(workload, Arrivals) and workload.rate:
        return workload.model_copy(update={"rate": workload.rate * factor})
    return workload.model_copy(update={"speed": workload.speed * factor}) if isinstance(workload, Trace) else workload


def highest_factor(scenario: Scenario, check: SloCheck) -> Study[float | None]:
    """Times the scenario's own load, to within 3%. None if even the lightest load fails."""

    def passes(factor: float) -> Study[bool]:
        return (yield from check(scenario.tuned(workload=scaled(scenario.workload, factor)), with_margin=False))[0]

    low = high = 1.0
    if (yield from passes(1)):
        while (yield from passes(high := low * 2)):
            low = high
            if low >= MAX_FACTOR:
                return low
    else:
        while not (yield from passes(low := high / 4)):
            high = low
            if high <= 1 / MAX_FACTOR:
                return None
    return (yield from narrow(passes, low, high, by_ratio(1.03)))[0]
