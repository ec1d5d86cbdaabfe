"""Which policy wins, and by how much."""

from dataclasses import dataclass
from typing import Any

from sim.measure.types import Metrics
from sim.spec.scenario import Scenario
from sim.units import DURATION

MARGIN = 0.02  # to beat is to be better by more than this


class Verdict(dict[str, Any]):
    """As in the JSON; its keys are attributes too."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None


def objective_value(metrics: Metrics, objective: str) -> float:
    """Lower is better."""
    if objective == "ttft":
        return float(metrics["ttft_s"]["mean"])
    return float(metrics["usd_per_million_requests"]) if objective == "cost" else 1 / float(metrics["requests_per_s"])


def advantage(metrics: Metrics, baseline: Metrics, objective: str) -> float:
    """By what share `figures` is better; negative if worse. Overloaded runs are compared by throughput."""
    if objective == "ttft" and metrics["overloaded"] and baseline["overloaded"]:
        objective = "throughput"
    mine, theirs = objective_value(metrics, objective), objective_value(baseline, objective)
    if objective == "throughput":
        return theirs / mine - 1
    return 1 - mine / theirs if theirs else 0.0


@dataclass(frozen=True)
class Ranking:
    """Policy names. Any but `best` is None where no such policy ran."""

    best: str
    uncached: str | None
    hbm: str | None
    cached: str | None  # the best that caches at all
    tiered: str | None  # the best that loads
    caching_gain: float | None
    tier_gain: float | None

    @property
    def worth_it(self) -> bool | None:
        return None if self.caching_gain is None else self.caching_gain > MARGIN

    @property
    def tiers_worth_it(self) -> bool | None:
        if self.tier_gain is None:
            return None
        return self.tier_gain > MARGIN and self.worth_it is not False


def rank(scenario: Scenario, policies: dict[str, Metrics]) -> Ranking:
    def gain(name: str | None, baseline: str | None) -> float | None:
        return advantage(policies[name], policies[baseline], scenario.objective) if name and baseline else None

    def best_of(names: list[str], margin: float = 0.0) -> str | None:
        best = None
        for name in names:
            if best is None or (gain(name, best) or 0) > margin:
                best = name
        return best

    uncached = best_of([policy.name for policy in scenario.policies if not policy.caches])
    hbm = best_of([policy.name for policy in scenario.policies if policy.kind == "hbm"])
    tiered = best_of([policy.name for policy in scenario.policies if policy.loads])
    cached = best_of([name for name in (hbm, tiered) if name])
    # The simpler set-up keeps the title unless it is beaten.
    best = best_of([name for name in (uncached, hbm, tiered) if name], MARGIN)
    assert best
    return Ranking(best, uncached, hbm, cached, tiered, gain(cached, uncached), gain(tiered, hbm))


def verdict_text(scenario: Scenario, policies: dict[str, Metrics], ranking: Ranking) -> str:
    subject = ranking.tiered if ranking.tiers_worth_it else ranking.best
    assert subject
    best, objective = policies[subject], scenario.objective
    others = {"with no cache": ranking.uncached, "with the HBM cache alone": ranking.hbm}
    if ranking.tiered:
        others[f"with '{ranking.tiered}'"] = ranking.tiered
    against = [
        f"{_figure(policies[name], objective)} {how}" for how, name in others.items() if name and name != subject
    ]
    measure = {"ttft": "mean TTFT", "throughput": "throughput", "cost": "cost"}[objective]
    comparison = f", against {' and '.join(against)}" if against else ""
    cost = f"It costs ${best['usd_per_million_requests']:,.0f} a million requests"
    baseline = policies.get(ranking.hbm or ranking.uncached or "")
    if baseline and baseline["usd_per_hour"] and best["usd_per_hour"] > baseline["usd_per_hour"]:
        cost += f"; the tiers add {best['usd_per_hour'] / baseline['usd_per_hour'] - 1:.1%} to the hourly bill"
    return (
        f"{_headline(scenario, ranking)} With '{subject}', {measure} is {_figure(best, objective)}{comparison}. {cost}."
    )


def _headline(scenario: Scenario, ranking: Ranking) -> str:
    has_tiers = bool(scenario.tier_names) or any(policy.peers for policy in scenario.policies)
    tier_gain = ranking.tier_gain if has_tiers else None
    if ranking.caching_gain is None:
        if tier_gain is None:
            return "These policies cannot say whether caching is worth it: run 'recompute' beside one that caches."
        return f"Loading from the tiers {_outcome(tier_gain)}, next to HBM alone."
    if not ranking.worth_it:
        return f"Caching is not worth it: it {_outcome(ranking.caching_gain)}."
    if tier_gain is None:
        return "Caching is worth it."
    if ranking.tiers_worth_it:
        return "Caching is worth it, and so are the tiers below HBM."
    return f"Caching is worth it, but only in HBM: loading from the tiers {_outcome(tier_gain)}."


def _outcome(gain: float) -> str:
    return "is worth it" if gain > MARGIN else "is worse" if gain < -MARGIN else "makes no difference"


def _figure(metrics: Metrics, objective: str) -> str:
    throughput = f"{metrics['requests_per_s']:,.3g} requests/s"
    if objective == "ttft":
        return (
            f"unbounded (overloaded at {throughput})"
            if metrics["overloaded"]
            else DURATION.short(metrics["ttft_s"]["mean"])
        )
    return throughput if objective == "throughput" else f"${metrics['usd_per_million_requests']:,.0f} a million"
