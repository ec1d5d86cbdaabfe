"""The ranking at the scenario's own load, in words.

It stands first only where there is no answer in money.
"""

from sim.decision.at_load import AtLoad
from sim.decision.findings import Findings
from sim.explain.words import perturbation_text, what_to_measure
from sim.measure.objective import MARGIN
from sim.measure.types import Metrics
from sim.units import DURATION, three_digits

_MEASURES = {"ttft": "mean TTFT", "throughput": "throughput", "cost": "cost"}


def ranking_finding(at_load: AtLoad) -> str:
    ranking = at_load.ranking
    if ranking.caching_gain is None and ranking.tier_gain is None:
        return (
            "These policies cannot say whether caching is worth it: run 'recompute' beside one "
            "that caches."
        )
    return f"{_finding(at_load)}, judged on {_MEASURES[at_load.scenario.objective]} at this load."


def _finding(at_load: AtLoad) -> str:
    ranking = at_load.ranking
    has_tiers = bool(at_load.scenario.tier_names) or any(
        policy.peers for policy in at_load.scenario.policies
    )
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
    if gain > MARGIN:
        return "is worth it"
    return "is worse" if gain < -MARGIN else "makes no difference"


def comparison(at_load: AtLoad) -> str:
    ranking = at_load.ranking
    objective = at_load.scenario.objective
    subject = (ranking.tiered if ranking.tiers_worth_it else None) or ranking.best
    rivals = {
        "with no cache": ranking.uncached,
        "with HBM alone": ranking.hbm,
        f"with '{ranking.tiered}'": ranking.tiered,
    }

    def figure(name: str) -> str:
        return _figure(at_load.policies[name], objective)

    against = [f"{figure(name)} {how}" for how, name in rivals.items() if name and name != subject]
    ending = f", against {' and '.join(against)}" if against else ""
    return f"At this load, {_MEASURES[objective]} with '{subject}' is {figure(subject)}{ending}."


def _figure(metrics: Metrics, objective: str) -> str:
    throughput = f"{three_digits(metrics['requests_per_s'])} requests/s"
    if objective == "throughput":
        return throughput
    if objective == "cost":
        return f"${metrics['usd_per_million_requests']:,.0f} a million"
    if metrics["overloaded"]:
        return f"unbounded (overloaded at {throughput})"
    return DURATION.short(metrics["ttft_s"]["mean"])


def ranking_doubt(findings: Findings) -> str | None:
    """Name the one thing to measure: the quantity that flips the ranking by the most."""
    if flip := findings.sensitivity.worst_flip:
        change = perturbation_text(flip.perturbation)
        return f"it flips with {change}; {what_to_measure(flip.perturbation, findings.scenario)}"
    if (seeds := findings.sensitivity.seeds) is None:
        return None
    for what, gain in (("caching", seeds.caching_gain), ("the tiers", seeds.tier_gain)):
        if gain and gain.includes_margin:
            span = f"between {gain.low:+.1%} and {gain.high:+.1%}"
            return (
                f"over {seeds.seeds} seeds the gain from {what} lies {span}; run more requests or "
                "more seeds"
            )
    return None


def seed_intervals(findings: Findings) -> list[str]:
    if (seeds := findings.sensitivity.seeds) is None:
        return []
    return [
        f"Over {seeds.seeds} seeds the gain from {what} at this load is {gain.mean:.1%} "
        f"(95% interval: {gain.low:.1%} to {gain.high:.1%})."
        for what, gain in (("caching", seeds.caching_gain), ("the tiers", seeds.tier_gain))
        if gain
    ]
