"""Things that do not stop a run, but that its reader should know."""

from collections.abc import Iterator

from sim.decision.fleet_tests.offered_load import ReplayedLoad
from sim.decision.fleet_tests.period import PERIOD_REQUESTS
from sim.decision.sizing.at_load import AtLoad
from sim.decision.sizing.findings import Findings
from sim.decision.sizing.fit import shortfalls
from sim.decision.sizing.obstacles import replica_obstacle
from sim.decision.sizing.sizing import Sizing
from sim.inputs.spec.hardware import Hardware
from sim.inputs.spec.scenario import AUTO, Scenario
from sim.inputs.spec.workload import Trace, parts_of
from sim.interfaces.wording.lint import lint
from sim.interfaces.wording.obstacles import obstacle_text
from sim.interfaces.wording.words import MEDIA, capitalized
from sim.simulator.metrics.settling import Cause
from sim.units import SIZE

_ONLY_THE_PEAK = (
    "The figures at this load are those of the profile's peak on a fixed fleet, since a period has "
    f"too many requests. With --no-capacity, a period of up to {PERIOD_REQUESTS:,} is simulated "
    "whole."
)
_CAUSES: dict[Cause, str] = {
    "caches": "the caches were still filling",
    "sessions": "the sessions were still building up",
    "requests": "the run is short beside one request",
}


def warnings_of(findings: Findings) -> list[str]:
    traffic = findings.at_load.traffic
    return [
        *filter(None, [unsettled_text(findings.at_load)]),
        *([_ONLY_THE_PEAK] if findings.at_load.is_peak else ()),
        *(unsettled_searches(findings.sizing) if findings.sizing else _no_restart(findings)),
        *scenario_warnings(findings.scenario, traffic["longest_prompt_tokens"], traffic["notes"]),
    ]


def _no_restart(findings: Findings) -> Iterator[str]:
    worst_hours = [run["worst_hour_slo_attainment"] for run in findings.at_load.policies.values()]
    if findings.scenario.serving.restarts and None in worst_hours and not findings.at_load.is_peak:
        yield (
            "This run ends before the first restart, so it gives no worst hour. Sizing the fleet "
            "simulates one, and so does an earlier serving.restarts.first_after."
        )


def unsettled_text(at_load: AtLoad) -> str | None:
    found = {
        cause for outcome in at_load.outcomes.values() for cause in outcome.summary["unsettled"]
    }
    if not found:
        return None
    if at_load.scenario.warmup != AUTO:
        remedy = "set `warmup: auto`"
    elif at_load.traffic["steady_state"]:
        remedy = (
            "the longest warm-up was not enough, so try a smaller fleet, rate or tier in proportion"
        )
    elif any(isinstance(part, Trace) for part in parts_of(at_load.scenario.workload)):
        remedy = "use a longer trace, or give a trace of sessions a `rate`"
    else:
        remedy = "use more requests"
    what = " and ".join(text for cause, text in _CAUSES.items() if cause in found)
    return (
        f"This run has not settled: {what}, so its latencies and hits are not those of a long run; "
        f"{remedy}."
    )


def unsettled_searches(sizing: Sizing) -> Iterator[str]:
    options = sizing.decision.options
    if cold := [
        f"'{name}'"
        for name, option in options.items()
        if option and option.outcome.summary["unsettled"]
    ]:
        remedy = "; use a longer trace" if isinstance(sizing.load, ReplayedLoad) else ""
        yield (
            f"The fleet of {', '.join(cold)} comes from runs that had not settled, so a long run "
            f"may differ{remedy}."
        )


def scenario_warnings(scenario: Scenario, longest: int, notes: list[str]) -> Iterator[str]:
    """`longest` is the length of the longest prompt, and `notes` are what the reader of a trace
    assumed.
    """
    model = scenario.model
    yield from (f"Unread: {text}." for text in scenario.unread or ())
    if model.context_tokens and longest > model.context_tokens:
        yield (
            f"Prompts reach {longest:,} tokens, past the {model.context_tokens:,} of "
            f"{model.name}'s trained context."
        )
    if obstacle := replica_obstacle(scenario):
        yield f"This replica cannot run: {obstacle_text(obstacle, scenario)}."
    yield from oversized_tiers(scenario)
    yield from replica_warnings(scenario)
    yield from lint(scenario)
    yield from notes


def oversized_tiers(scenario: Scenario) -> Iterator[str]:
    found = [
        shortfall for policy in scenario.policies for shortfall in shortfalls(scenario.only(policy))
    ]
    for shortfall in dict.fromkeys(found):
        tiers = f"the tiers in {MEDIA[shortfall.medium]} ({SIZE.short(shortfall.wanted_bytes)})"
        yield capitalized(
            f"{tiers} are larger than the {SIZE.short(shortfall.available_bytes)} that the nodes "
            "have."
        )


def replica_warnings(scenario: Scenario) -> Iterator[str]:
    hardware = scenario.hardware
    ranks = max(scenario.serving.ranks, scenario.serving.entry.ranks)
    if ranks > hardware.domain:
        machines = -(-ranks // hardware.accelerators_per_node)
        yield (
            f"A replica of {ranks} x {hardware.name} spans {machines} machines, so every layer "
            "waits for the network; set hardware.accelerators_per_node if they share one."
        )
    yield from hardware_warnings(hardware)


def hardware_warnings(hardware: Hardware) -> list[str]:
    return (
        [f"Step times on {hardware.name} are {hardware.performance.source}."]
        if hardware.unchecked
        else []
    )


def unlike_prices(compared: list[Hardware]) -> list[str]:
    assumed = sorted({each.name for each in compared if each.price.source.startswith("assumption")})
    if not assumed or all(each.name in assumed for each in compared):
        return []
    return [
        (
            f"The price of {', '.join(assumed)} is an assumption, and the others' are not; set "
            "your own quotes."
        )
    ]
