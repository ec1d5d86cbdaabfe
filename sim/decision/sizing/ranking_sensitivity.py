"""Whether the ranking at the scenario's own load survives other seeds and the profile's known
errors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, stdev

from sim.decision.fleet_tests.machine import Machine, moves_kv
from sim.decision.runner.study import Study, together
from sim.decision.sizing.at_load import AtLoad, compare, metrics_of
from sim.decision.sizing.ranking import Ranking, rank
from sim.decision.sizing.tiers import baselines
from sim.simulator.metrics.objective import MARGIN, advantage
from sim.simulator.metrics.types import Metrics

_MEASURES: dict[str, Callable[[Metrics], float]] = {
    "ttft_s": lambda metrics: metrics["ttft_s"]["mean"],
    "requests_per_s": lambda metrics: metrics["requests_per_s"],
    "hit_rate": lambda metrics: metrics["hit_rate"],
    "usd_per_million_requests": lambda metrics: metrics["usd_per_million_requests"],
}


@dataclass(frozen=True)
class Interval:
    """A mean, with its 95% confidence interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: list[float]) -> "Interval":
        from scipy.stats import ttest_1samp

        low, high = (
            ttest_1samp(values, 0).confidence_interval()
            if stdev(values)
            else (values[0], values[0])
        )
        return cls(fmean(values), float(low), float(high))

    @property
    def includes_margin(self) -> bool:
        return self.low <= MARGIN < self.high


@dataclass(frozen=True)
class SeedIntervals:
    seeds: int
    caching_gain: Interval | None  # the gains are paired, seed by seed
    tier_gain: Interval | None
    policies: dict[str, dict[str, Interval]]


def over_seeds(runs: list[AtLoad]) -> SeedIntervals:
    objective = runs[0].scenario.objective
    ranking = runs[0].ranking
    metrics = [run.with_baselines for run in runs]

    def gain(name: str | None, baseline: str | None) -> Interval | None:
        if name is None or baseline is None:
            return None
        return Interval.of([advantage(each[name], each[baseline], objective) for each in metrics])

    policies = {
        name: {
            key: Interval.of([measure(each[name]) for each in metrics])
            for key, measure in _MEASURES.items()
        }
        for name in runs[0].outcomes
    }
    caching_gain = gain(ranking.cached, ranking.uncached)
    return SeedIntervals(
        len(runs), caching_gain, gain(ranking.tiered, ranking.tier_baseline), policies
    )


@dataclass(frozen=True)
class StressedRanking:
    machine: Machine
    ranking: Ranking
    holds: bool
    swing: float  # how far its gains have moved


def stress_ranking(at_load: AtLoad) -> Study[list[StressedRanking]]:
    """Rank the deciding policies again with loads, and then steps, off by their error each way."""
    nominal = at_load.ranking
    names = (nominal.uncached, nominal.hbm, nominal.tiered)
    deciding = tuple(policy for policy in at_load.scenario.policies if policy.name in names)
    scenario = at_load.scenario.tuned(policies=deciding)
    policies = [*deciding, *baselines(scenario)]
    moving_kv = [policy for policy in policies if moves_kv(scenario.only(policy))]

    def on(machine: Machine) -> Study[StressedRanking]:
        affected = policies if machine.step_errors else moving_kv
        outcomes = yield from compare(at_load.simulated, affected, machine)
        ranking = rank(scenario, at_load.with_baselines | metrics_of(outcomes, at_load.scenario))
        same_for_caching = ranking.worth_it == nominal.worth_it
        same_for_tiers = ranking.tiers_worth_it == nominal.tiers_worth_it
        caching_swing = abs((ranking.caching_gain or 0) - (nominal.caching_gain or 0))
        tier_swing = abs((ranking.tier_gain or 0) - (nominal.tier_gain or 0))
        holds = same_for_caching and same_for_tiers
        return StressedRanking(machine, ranking, holds, caching_swing + tier_swing)

    longest = at_load.traffic["longest_prompt_tokens"]
    machines = [Machine(0, +1, longest), Machine(0, -1, longest)] if moving_kv else []
    if Machine(+1, 0, longest).margin(scenario):
        machines += [Machine(+1, 0, longest), Machine(-1, 0, longest)]
    return (yield from together(map(on, machines)))


@dataclass(frozen=True)
class RankingSensitivity:
    """Each part is None where it was not looked at."""

    stressed: list[StressedRanking] | None = None
    seeds: SeedIntervals | None = None

    @property
    def worst_flip(self) -> StressedRanking | None:
        return max(
            (each for each in self.stressed or () if not each.holds),
            key=lambda each: each.swing,
            default=None,
        )

    @property
    def robust(self) -> bool | None:
        if self.stressed is None and self.seeds is None:
            return None
        gains = (self.seeds.caching_gain, self.seeds.tier_gain) if self.seeds else ()
        return self.worst_flip is None and not any(gain.includes_margin for gain in gains if gain)
