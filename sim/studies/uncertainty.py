"""Whether a verdict survives other seeds and the profile's known error."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from sim.experiment.study import Study, together
from sim.measure.types import Metrics, Policies
from sim.spec.hardware import Performance
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.studies.baselines import bare_policies
from sim.studies.compare import Outcomes, compare, metrics_of
from sim.studies.verdict import MARGIN, Ranking, advantage, objective_value, rank


def interval(values: list[float]) -> dict[str, float]:
    """The mean, with its 95% confidence interval."""
    from scipy.stats import ttest_1samp

    low, high = ttest_1samp(values, 0).confidence_interval() if stdev(values) else (values[0], values[0])
    return {"mean": fmean(values), "low": float(low), "high": float(high)}


def over_seeds(scenario: Scenario, runs: list[Policies], ranking: Ranking) -> dict[str, Any]:
    """Intervals for each policy, and for the paired gains on which the verdict rests."""
    measures: dict[str, Callable[[Metrics], float]] = {
        "ttft_s": lambda metrics: objective_value(metrics, "ttft"),
        "requests_per_s": lambda metrics: metrics["requests_per_s"],
        "hit_rate": lambda metrics: metrics["hit_rate"],
        "usd_per_million_requests": lambda metrics: metrics["usd_per_million_requests"],
    }
    pairs = {"caching_gain": (ranking.cached, ranking.uncached), "tier_gain": (ranking.tiered, ranking.tier_baseline)}
    gains = {
        key: interval([advantage(run[name], run[baseline], scenario.objective) for run in runs])
        if name and baseline
        else None
        for key, (name, baseline) in pairs.items()
    }
    by_policy = {
        name: {key: interval([measure(run[name]) for run in runs]) for key, measure in measures.items()}
        for name in (policy.name for policy in scenario.policies)
    }
    return {"seeds": len(runs), **gains, "policies": by_policy}


def seed_doubt(seeds: dict[str, Any]) -> str | None:
    for key, what in (("caching_gain", "caching"), ("tier_gain", "the tiers")):
        gain = seeds[key]
        if gain and gain["low"] <= MARGIN < gain["high"]:
            return (
                f"over {seeds['seeds']} seeds the gain from {what} lies between {gain['low']:+.1%} and "
                f"{gain['high']:+.1%}; run more requests or more seeds"
            )
    return None


@dataclass(frozen=True)
class Perturbation:
    quantity: str  # compute or bandwidth
    factor: float  # on its speed

    def run(self, scenario: Scenario, policies: list[Policy]) -> Study[Outcomes]:
        if self.quantity == "bandwidth":
            return compare(scenario, policies, link_speed=self.factor)
        performance = _faster(scenario.hardware.performance, self.factor)
        return compare(
            scenario.tuned(hardware=scenario.hardware.model_copy(update={"performance": performance})), policies
        )


def _scaled(spec: Any, factor: float, *names: str) -> Any:
    return spec.model_copy(update={name: getattr(spec, name) * factor for name in names if getattr(spec, name)})


def _faster(performance: Performance, factor: float) -> Any:
    names = list(Performance.model_fields)
    # The experts' share of FLOP/s multiplies another share, so it is scaled already.
    rates = [name for name in names if name.endswith("_share") and not name.endswith("_expert_share")]
    times = [name for name in names if name.endswith(("_s", "_passes"))]
    return _scaled(_scaled(performance, factor, *rates), 1 / factor, *times)


def perturbations(scenario: Scenario, compute_error: float) -> Iterator[Perturbation]:
    performance = scenario.hardware.performance
    moves_kv = bool(scenario.tier_names or scenario.serving.prefilling_replicas) or any(
        p.peers for p in scenario.policies
    )
    errors = {
        "bandwidth": performance.bandwidth_error if moves_kv else 0,
        "compute": compute_error,
    }
    for quantity, error in errors.items():
        if error:
            yield Perturbation(quantity, 1 / (1 + error))
            yield Perturbation(quantity, 1 + error)


def stress(
    scenario: Scenario, policies: Policies, ranking: Ranking, compute_error: float
) -> Study[list[dict[str, Any]]]:
    """Find the verdict again with compute, and then bandwidth, off by its error either way."""
    deciding = tuple(p for p in scenario.policies if p.name in (ranking.uncached, ranking.hbm, ranking.tiered))

    def check(change: Perturbation) -> Study[dict[str, Any]]:
        other = scenario.tuned(policies=deciding)
        affects_all = change.quantity != "bandwidth" or scenario.serving.prefilling_replicas
        outcomes = yield from change.run(
            other, [policy for policy in (*deciding, *bare_policies(other)) if policy.loads or affects_all]
        )
        again = rank(other, policies | metrics_of(outcomes, scenario))
        return {
            "quantity": change.quantity,
            "factor": change.factor,
            "caching_gain": again.caching_gain,
            "tier_gain": again.tier_gain,
            "holds": (again.worth_it, again.tiers_worth_it) == (ranking.worth_it, ranking.tiers_worth_it),
        }

    return (yield from together(map(check, perturbations(scenario, compute_error))))


def stress_doubt(scenario: Scenario, results: list[dict[str, Any]], ranking: Ranking) -> str | None:
    """Names the one thing to measure: the quantity that flips the verdict by the most."""

    def swing(result: dict[str, Any]) -> float:
        return float(
            sum(abs((result[key] or 0) - (getattr(ranking, key) or 0)) for key in ("caching_gain", "tier_gain"))
        )

    worst = max((result for result in results if not result["holds"]), key=swing, default=None)
    if worst is None:
        return None
    change = f"{abs(worst['factor'] - 1):.0%} {'higher' if worst['factor'] > 1 else 'lower'}"
    if worst["quantity"] == "compute":
        return f"it flips if compute speed is {change}; measure step times (`vllm bench serve`, then `calibrate`)"
    what = " and ".join(f"'{name}'" for name in scenario.tier_names) or "the links between replicas"
    return f"it flips if bandwidth is {change}; measure the read bandwidth of {what} (`probe`)"
