"""The headline of a run in which no fleet was sized.

Such a run compares the policies on the scenario's own fleet and traffic. That shows which policy is
faster, but not which is worth its price, and the headline says so. In the `ranking`,
`caching_gain` is the share by which caching beats recomputing, and `tier_gain` the share by which
the tiers beat doing without them. A gain counts only if it exceeds `WIN_MARGIN`.
"""

from sim.decision.fleet_tests.machine import Machine
from sim.decision.sizing.at_load import AtLoad
from sim.decision.sizing.findings import Findings
from sim.decision.sizing.obstacles import CANNOT_START
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Tier
from sim.interfaces.wording.obstacles import obstacle_text
from sim.interfaces.wording.warnings import oversized_tiers
from sim.interfaces.wording.words import speed_text, tier_name
from sim.simulator.metrics.objective import WIN_MARGIN
from sim.simulator.metrics.types import Metrics
from sim.units import DURATION, three_digits

_OBJECTIVE_NAMES = {"ttft": "mean TTFT", "throughput": "throughput", "cost": "cost"}


def ranking_headline(findings: Findings) -> list[str]:
    assert findings.obstacle
    obstacle = obstacle_text(findings.obstacle, findings.scenario)
    if findings.obstacle in CANNOT_START:
        return [f"This replica cannot start: {obstacle}.", "The figures below are only notional."]
    lines = []
    oversized = list(oversized_tiers(findings.scenario))
    if oversized:
        lines.append(f"This set-up cannot be rented. {oversized[0]}")
    lines.append(_finding(findings.at_load))
    lines.append(_comparison(findings.at_load))
    doubt = ranking_doubt(findings)
    if doubt:
        lines.append(doubt)
    lines.append(f"This does not say whether it pays: {obstacle}.")
    return lines


def _finding(at_load: AtLoad) -> str:
    """Say whether caching helps, or why the runs cannot show that."""
    ranking = at_load.ranking
    if all(metrics["overloaded"] for metrics in at_load.policies.values()):
        return "This fleet is overloaded under every policy, so its queues grow without bound."
    if ranking.caching_gain is None and ranking.tier_gain is None:
        return "To see what caching changes, run 'recompute' beside a policy that caches."
    measure = _OBJECTIVE_NAMES[at_load.scenario.objective]
    return f"{_what_helps(at_load)}, judged on {measure} on this fleet."


def _what_helps(at_load: AtLoad) -> str:
    """Say whether caching beats recomputing, and whether the tiers beat HBM alone."""
    ranking = at_load.ranking
    scenario = at_load.scenario
    if ranking.caching_gain is None:  # no policy without a cache was run
        return f"Next to HBM alone, loading from the tiers {_effect(ranking.tier_gain or 0)}"
    can_load = scenario.tier_names or any(policy.peers for policy in scenario.policies)
    caching_helps = ranking.worth_it
    # The tiers are mentioned only if caching helps, and if their gain was measured.
    if not caching_helps or not can_load or ranking.tier_gain is None:
        return f"Caching {_effect(ranking.caching_gain)}"
    if ranking.tiers_worth_it:
        return "Caching helps, and so do the tiers below HBM"
    return f"Caching helps, but only in HBM: loading from the tiers {_effect(ranking.tier_gain)}"


def _effect(gain: float) -> str:
    if gain > WIN_MARGIN:
        return "helps"
    if gain < -WIN_MARGIN:
        return "is worse"
    return "makes no difference"


def _comparison(at_load: AtLoad) -> str:
    """Set the leading policy's figure against those of the best policy of each other kind."""
    ranking = at_load.ranking
    objective = at_load.scenario.objective
    leader = ranking.best
    # If the headline says that the tiers help, lead with the best policy that loads from them.
    if ranking.tiers_worth_it and ranking.tiered:
        leader = ranking.tiered
    rivals = {
        "with no cache": ranking.uncached,
        "with HBM alone": ranking.hbm,
        f"with '{ranking.tiered}'": ranking.tiered,
    }
    rival_figures = []
    for description, name in rivals.items():
        if name and name != leader:
            rival_figures.append(f"{_figure(at_load.policies[name], objective)} {description}")

    leader_figure = _figure(at_load.policies[leader], objective)
    text = f"At this load, {_OBJECTIVE_NAMES[objective]} with '{leader}' is {leader_figure}"
    if rival_figures:
        text += f", against {' and '.join(rival_figures)}"
    return f"{text}."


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
    """Say what could reverse the ranking, and how to settle it. Return None if nothing could."""
    reversal = findings.sensitivity.worst_flip
    if reversal:
        return f"The ranking turns with {_error_and_remedy(reversal.machine, findings.scenario)}."
    seeds = findings.sensitivity.seeds
    if seeds is None:
        return None
    gains = {"caching": seeds.caching_gain, "the tiers": seeds.tier_gain}
    for source, gain in gains.items():
        # If the interval straddles the least gain that counts, the gain may not be real.
        if gain and gain.includes_margin:
            return (
                f"Over {seeds.seeds} seeds the gain from {source} lies between {gain.low:+.1%} and "
                f"{gain.high:+.1%}, so run more requests or more seeds."
            )
    return None


def _error_and_remedy(machine: Machine, scenario: Scenario) -> str:
    """Describe the error of prediction that reverses the ranking, and how to rule it out.

    `machine` is hardware whose steps or loads are slower or faster than predicted.
    """
    if machine.step_errors:  # its step times differ from the prediction
        speed = speed_text(machine.step_stretch(scenario))
        return f"steps {speed}, so measure step times (`vllm bench serve`, then `calibrate`)"

    # A tier whose bandwidth is only a guess was simulated at the low end of that guess.
    if machine.lowers_guessed_rates(scenario):
        error = "storage as slow as it may be"
    else:
        error = f"loads {speed_text(machine.load_stretch(scenario))}"
    tiers: dict[str, Tier] = {}
    for cache in scenario.caches:
        tiers.update(cache.tiers)
    sources = [tier_name(name, tier) for name, tier in tiers.items()]
    source = " and ".join(sources) or "another replica"
    return f"{error}, so measure loads from {source} (`probe`, then `calibrate`)"


def seed_intervals(findings: Findings) -> list[str]:
    """Give the confidence interval of each gain, if the run was repeated with several seeds."""
    seeds = findings.sensitivity.seeds
    if seeds is None:
        return []
    gains = {"caching": seeds.caching_gain, "the tiers": seeds.tier_gain}
    return [
        f"Over {seeds.seeds} seeds the gain from {source} at this load is {gain.mean:.1%} "
        f"(95% interval: {gain.low:.1%} to {gain.high:.1%})."
        for source, gain in gains.items()
        if gain
    ]
