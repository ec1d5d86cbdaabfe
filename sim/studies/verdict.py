"""Which policy wins, and by how much."""

from dataclasses import dataclass
from typing import Any

from sim.measure.types import Metrics
from sim.spec.scenario import Scenario
from sim.studies.baselines import bare_name
from sim.units import DURATION, three_digits

MARGIN = 0.02  # to beat is to be better by more than this
MEASURE_NAMES = {"ttft": "mean TTFT", "throughput": "throughput", "cost": "cost"}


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
    tier_baseline: str | None  # `hbm`, or the tiered policy without its tiers where that is the stronger

    @property
    def worth_it(self) -> bool | None:
        return None if self.caching_gain is None else self.caching_gain > MARGIN

    @property
    def tiers_worth_it(self) -> bool | None:
        if self.tier_gain is None:
            return None
        return self.tier_gain > MARGIN and self.worth_it is not False


def rank(scenario: Scenario, policies: dict[str, Metrics]) -> Ranking:
    """Beside the scenario's own, `policies` may have those of `bare_policies`."""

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
    # What a policy gains without its tiers, by routing ahead for one, is not the tiers' gain.
    rivals = [name for name in (hbm, bare_name(tiered or "")) if hbm and tiered and name in policies]
    baseline = min(rivals, key=lambda name: gain(tiered, name) or 0, default=None)
    tier_gain = gain(tiered, baseline)
    return Ranking(best, uncached, hbm, cached, tiered, gain(cached, uncached), tier_gain, baseline)


def comparison_text(scenario: Scenario, policies: dict[str, Metrics], ranking: Ranking) -> str:
    subject = ranking.tiered if ranking.tiers_worth_it else ranking.best
    assert subject
    best, objective = policies[subject], scenario.objective
    others = {"with no cache": ranking.uncached, "with HBM alone": ranking.hbm}
    if ranking.tiered:
        others[f"with '{ranking.tiered}'"] = ranking.tiered
    against = [
        f"{_figure(policies[name], objective)} {how}" for how, name in others.items() if name and name != subject
    ]
    comparison = f", against {' and '.join(against)}" if against else ""
    return f"At this load, {MEASURE_NAMES[objective]} with '{subject}' is {_figure(best, objective)}{comparison}."


def speed_headline(scenario: Scenario, ranking: Ranking) -> str:
    """Return the finding at the scenario's own load, which stands first only where there is none in money."""
    if ranking.caching_gain is None and ranking.tier_gain is None:
        return "These policies cannot say whether caching is worth it: run 'recompute' beside one that caches."
    return f"{_finding(scenario, ranking)}, judged on {MEASURE_NAMES[scenario.objective]} at this load."


def _finding(scenario: Scenario, ranking: Ranking) -> str:
    has_tiers = bool(scenario.tier_names) or any(policy.peers for policy in scenario.policies)
    tier_gain = ranking.tier_gain if has_tiers else None
    if ranking.caching_gain is None:
        return f"Next to HBM alone, loading from the tiers {_outcome(tier_gain or 0)}"
    if not ranking.worth_it:
        return f"Caching is not worth it: it {_outcome(ranking.caching_gain)}"
    if tier_gain is None:
        return "Caching is worth it"
    if ranking.tiers_worth_it:
        return "Caching is worth it, and so are the tiers below HBM"
    return f"Caching is worth it, but only in HBM: loading from the tiers {_outcome(tier_gain)}"


def _outcome(gain: float) -> str:
    return "is worth it" if gain > MARGIN else "is worse" if gain < -MARGIN else "makes no difference"


def _figure(metrics: Metrics, objective: str) -> str:
    throughput = f"{three_digits(metrics['requests_per_s'])} requests/s"
    if objective == "ttft":
        return (
            f"unbounded (overloaded at {throughput})"
            if metrics["overloaded"]
            else DURATION.short(metrics["ttft_s"]["mean"])
        )
    return throughput if objective == "throughput" else f"${metrics['usd_per_million_requests']:,.0f} a million"
