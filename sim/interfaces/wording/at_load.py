"""The ranking at the scenario's own load, in words.

It leads only where there is no answer in money. It compares latencies on one fleet, and so it never
says what is worth buying.
"""

from sim.decision.fleet_tests.machine import Machine
from sim.decision.sizing.at_load import AtLoad
from sim.decision.sizing.findings import Findings
from sim.decision.sizing.obstacles import CANNOT_START
from sim.inputs.spec.scenario import Scenario
from sim.interfaces.wording.obstacles import obstacle_text
from sim.interfaces.wording.warnings import oversized_tiers
from sim.interfaces.wording.words import speed_text, tier_name
from sim.simulator.metrics.objective import MARGIN
from sim.simulator.metrics.types import Metrics
from sim.units import DURATION, three_digits

_MEASURES = {"ttft": "mean TTFT", "throughput": "throughput", "cost": "cost"}


def ranking_headline(findings: Findings) -> list[str]:
    assert findings.obstacle
    obstacle = obstacle_text(findings.obstacle, findings.scenario)
    if findings.obstacle in CANNOT_START:
        return [f"This replica cannot start: {obstacle}.", "The figures below are only notional."]
    lines = [
        _finding(findings.at_load),
        _comparison(findings.at_load),
        *filter(None, [ranking_doubt(findings)]),
        f"This does not say whether it pays: {obstacle}.",
    ]
    if oversized := next(oversized_tiers(findings.scenario), None):
        lines.insert(0, f"This set-up cannot be rented. {oversized}")
    return lines


def _finding(at_load: AtLoad) -> str:
    ranking = at_load.ranking
    if all(metrics["overloaded"] for metrics in at_load.policies.values()):
        return "This fleet is overloaded under every policy, so its queues grow without bound."
    if ranking.caching_gain is None and ranking.tier_gain is None:
        return "To see what caching changes, run 'recompute' beside a policy that caches."
    measure = _MEASURES[at_load.scenario.objective]
    return f"{_what_helps(at_load)}, judged on {measure} on this fleet."


def _what_helps(at_load: AtLoad) -> str:
    ranking = at_load.ranking
    scenario = at_load.scenario
    if ranking.caching_gain is None:
        return f"Next to HBM alone, loading from the tiers {_effect(ranking.tier_gain or 0)}"
    can_load = scenario.tier_names or any(policy.peers for policy in scenario.policies)
    if not ranking.worth_it or not can_load or ranking.tier_gain is None:
        return f"Caching {_effect(ranking.caching_gain)}"
    if ranking.tiers_worth_it:
        return "Caching helps, and so do the tiers below HBM"
    return f"Caching helps, but only in HBM: loading from the tiers {_effect(ranking.tier_gain)}"


def _effect(gain: float) -> str:
    if gain > MARGIN:
        return "helps"
    return "is worse" if gain < -MARGIN else "makes no difference"


def _comparison(at_load: AtLoad) -> str:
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
    """Name the one thing to measure, which is the quantity that turns the ranking by the most."""
    if flip := findings.sensitivity.worst_flip:
        return f"The ranking turns with {_change_and_remedy(flip.machine, findings.scenario)}."
    seeds = findings.sensitivity.seeds
    if seeds is None:
        return None
    for what, gain in (("caching", seeds.caching_gain), ("the tiers", seeds.tier_gain)):
        if gain and gain.includes_margin:
            return (
                f"Over {seeds.seeds} seeds the gain from {what} lies between {gain.low:+.1%} and "
                f"{gain.high:+.1%}, so run more requests or more seeds."
            )
    return None


def _change_and_remedy(machine: Machine, scenario: Scenario) -> str:
    if machine.step_errors:
        change = speed_text(machine.step_stretch(scenario))
        return f"steps {change}, so measure step times (`vllm bench serve`, then `calibrate`)"
    tiers = {name: tier for cache in scenario.caches for name, tier in cache.tiers.items()}
    source = " and ".join(map(tier_name, tiers, tiers.values())) or "another replica"
    change = speed_text(machine.load_stretch(scenario))
    what = f"loads {change}"
    if machine.lowers_guessed_rates(scenario):
        what = "storage as slow as it may be"
    return f"{what}, so measure loads from {source} (`probe`, then `calibrate`)"


def seed_intervals(findings: Findings) -> list[str]:
    if (seeds := findings.sensitivity.seeds) is None:
        return []
    return [
        f"Over {seeds.seeds} seeds the gain from {what} at this load is {gain.mean:.1%} "
        f"(95% interval: {gain.low:.1%} to {gain.high:.1%})."
        for what, gain in (("caching", seeds.caching_gain), ("the tiers", seeds.tier_gain))
        if gain
    ]
