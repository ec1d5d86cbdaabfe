"""The decision for a fleet that changes.

Each leading fixed fleet is restarted, and tried with autoscaling.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sim.decision.bill import Option
from sim.decision.candidates import Candidate, Replicas
from sim.decision.decide import Decision
from sim.decision.fleet_search import FleetSearch
from sim.decision.frontier import Frontier, frontier_of
from sim.engine.restarts import restart_s
from sim.experiment.study import Study, both, simulate, together
from sim.measure.over_time import HOUR_S, misses
from sim.measure.types import Metrics
from sim.search.offered_load import DrawnLoad, OfferedLoad
from sim.search.scaled_day import scaled_period, starting_for
from sim.spec.scaling import Restarts
from sim.spec.scenario import Scenario

AUTOSCALING = "serving.autoscaling"
_CALM_S = 60.0  # before a restart
_RECOVERY_S = 600.0  # after the last one
_DRAIN_S = 30.0  # about
_NEVER_S = 1e9
_TIGHTENINGS = 2
_TIGHTER = 0.7  # times the targets, at the least
# An autoscaler's misses come in bursts. Minutes of each level show fewer than the worst hour of a
# month.
_SHARE_OF_ALLOWED_MISSES = 0.5


@dataclass(frozen=True)
class Changing:
    fixed: Decision  # with the replicas that restarts call for
    scaled: Decision | None  # None without autoscaling

    @cached_property
    def decision(self) -> Decision:
        """On a tie the fixed fleet is chosen."""
        if self.scaled is None:
            return self.fixed
        found = {
            name: [*options, *self.scaled.found[name]] for name, options in self.fixed.found.items()
        }
        return Decision(found, [*self.fixed.baselines, *self.scaled.baselines])


def decide_with_changes(steady: Decision, frontiers: list[Frontier]) -> Study[Changing]:
    leaders = _leaders(steady)
    searches = [
        frontier.search for option in leaders if (frontier := frontier_of(option, frontiers))
    ]
    pairs = list(zip(leaders, searches, strict=True))
    fixed, scaled = yield from both(
        together(_fixed(*each) for each in pairs), together(_scaled(*each) for each in pairs)
    )

    def decision(changed: list[Option | None]) -> Decision:
        def of(options: list[Option]) -> list[Option]:
            pairs = zip(leaders, changed, strict=True)
            return [new for old, new in pairs if new and any(old is option for option in options)]

        return Decision(
            {name: of(options) for name, options in steady.found.items()}, of(steady.baselines)
        )

    scales = any(search.space.scenario.serving.autoscaling for search in searches)
    return Changing(decision(fixed), decision(scaled) if scales else None)


def _leaders(decision: Decision) -> list[Option]:
    """Return each policy's cheapest, the cheapest without tiers, and the cheapest with each set of
    tiers.
    """
    leaders = [*decision.options.values(), *decision.cheapest_by_tiers]
    return list({id(option): option for option in leaders if option}.values())


def _with_metrics(option: Option, changes: dict[str, Any]) -> Option:
    metrics: Any = {**option.outcome.metrics, **changes}
    return replace(
        option,
        outcome=replace(option.outcome, summary=option.outcome.summary | {"metrics": metrics}),
    )


def _fixed(option: Option, search: FleetSearch) -> Study[Option | None]:
    """A restart at the peak may take spare replicas, and at most as many as it takes out."""
    restarts = search.space.scenario.serving.restarts
    if restarts is None:
        return option
    least = option.candidate.replicas.decode
    for count in range(
        least, min(least + max(restarts.max_unavailable, 1) + 1, search.space.max_replicas) + 1
    ):
        larger = yield from search.option(Replicas(count), option.candidate.sizes)
        if larger and (
            restarted := (
                yield from _through_restarts(larger, larger.candidate.scenario, search.test.load)
            )
        ):
            return restarted
    return None


def _through_restarts(option: Option, at_peak: Scenario, load: OfferedLoad) -> Study[Option | None]:
    """Return the option with what restarts add to its metrics, unless an hour with one then misses
    the SLO.
    """
    if (restarts := at_peak.serving.restarts) is None:
        return option
    kinds = [key for key in ("every_s", "crash_every_s") if getattr(restarts, key)]
    runs = yield from together(_one_restart(at_peak, load, restarts, key) for key in kinds)
    steady = option.outcome.metrics
    usual = steady.get("worst_hour_slo_attainment") or steady["slo_attainment"]
    hours = [
        _in_its_hour(run, getattr(restarts, key), usual)
        for key, run in zip(kinds, runs, strict=True)
    ]
    if min(hours) < at_peak.slo.attainment:
        return None
    recovery_s = next(
        (run["recovery_s"] for run in runs if run["recovery_s"] is not None),
        steady.get("recovery_s"),
    )
    failed = max(run["failed_requests"] for run in runs)
    changes = {
        "worst_hour_slo_attainment": min(usual, *hours),
        "recovery_s": recovery_s,
        "failed_requests": failed,
    }
    return _with_metrics(option, changes)


def _one_restart(
    scenario: Scenario, load: OfferedLoad, restarts: Restarts, kind: str
) -> Study[Metrics]:
    serving = scenario.serving
    once = restarts.model_copy(
        update={"every_s": None, "crash_every_s": None, kind: _NEVER_S, "first_s": _CALM_S}
    )
    rounds = (
        math.ceil(serving.replicas / max(restarts.max_unavailable, 1)) if kind == "every_s" else 1
    )
    seconds = min(_CALM_S + rounds * (restart_s(serving) + _DRAIN_S) + _RECOVERY_S, HOUR_S)
    disturbed = load.held_for(
        scenario.tuned(serving=serving.model_copy(update={"restarts": once})), seconds
    )
    return (yield from simulate(disturbed, scenario.policies[0], in_search=True)).metrics


def _in_its_hour(run: Metrics, every_s: float, usual_attainment: float) -> float:
    """Return the attainment of an hour at the peak that has this run in it as often as it comes."""
    periods = run["over_time"]
    run_s, requests = (
        sum(period["seconds"] for period in periods),
        sum(period["requests"] for period in periods),
    )
    added_misses = max(0.0, sum(map(misses, periods)) - (1 - usual_attainment) * requests)
    return usual_attainment - added_misses / (requests / run_s * min(every_s, HOUR_S))


def _scaled(option: Option, search: FleetSearch) -> Study[Option | None]:
    """Start from the user's targets, and tighten them where they miss the SLO."""
    scaling, needed = search.space.scenario.serving.autoscaling, option.candidate.replicas.decode
    if scaling is None or not search.space.smallest_fleet.decode < needed <= scaling.max_replicas:
        return None
    share, load = 1.0, search.test.load
    targets = {metric: target for metric, target in scaling.target if target}
    for _ in range(1 + _TIGHTENINGS * bool(targets)):
        tighter = {
            f"{AUTOSCALING}.target.{key}": float(f"{share * each:.2g}")
            for key, each in targets.items()
        }
        candidate = _autoscaled(option.candidate, search, tighter if share < 1 else {})
        found = yield from _over_the_period(candidate, load, needed)
        metrics = found.outcome.metrics
        most = max(period["replicas_mean"] for period in metrics["over_time"])
        allowed = _SHARE_OF_ALLOWED_MISSES * (1 - candidate.scenario.slo.attainment)
        if 1 - (metrics["worst_hour_slo_attainment"] or 0) <= allowed and not metrics["overloaded"]:
            return (
                yield from _through_restarts(
                    found, starting_for(candidate.scenario, 1, round(most)), load
                )
            )
        share *= min(_TIGHTER, most / (needed + 1))
    return None


def _autoscaled(fixed: Candidate, search: FleetSearch, targets: dict[str, Any]) -> Candidate:
    """It starts with as many replicas as the period's first step takes."""
    scenario, shape = search.space.scenario, search.test.load.over_time
    replicas = starting_for(
        scenario, shape.factors[0] / shape.peak if shape else 1, fixed.replicas.decode
    ).serving.replicas
    changes = {"serving.replicas": replicas, **targets}
    overrides = {
        path: value for path, value in fixed.overrides.items() if path != AUTOSCALING
    } | changes
    own = fixed.scenario.tuned(serving=scenario.with_overrides(changes).serving)
    return Candidate(own, Replicas(replicas), overrides, fixed.variant)


def _over_the_period(candidate: Candidate, load: OfferedLoad, peak_replicas: int) -> Study[Option]:
    serving = candidate.scenario.serving.model_copy(update={"restarts": None})
    scenario = candidate.scenario.tuned(serving=serving)
    if not isinstance(load, DrawnLoad):  # a trace is replayed whole
        return Option(candidate, (yield from simulate(scenario, candidate.policy, in_search=True)))
    outcome, traffic = yield from scaled_period(scenario, load, peak_replicas)
    return Option(candidate, outcome, traffic=traffic)
