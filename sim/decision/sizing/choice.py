"""The decision on one machine: the search, then a tie with a free tier, and then autoscaling."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sim.decision.fleet_tests.full_load_test import FullLoadTest
from sim.decision.fleet_tests.slo_test import Rigour, SloTest
from sim.decision.runner.study import Study, together
from sim.decision.sizing.cheapest import cheapest
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.full_load import for_equal_requests, throughput
from sim.decision.sizing.headroom import find_headroom
from sim.decision.sizing.scaled_fleets import try_autoscaling
from sim.decision.sizing.search import search
from sim.decision.sizing.space import Space, spaces_of
from sim.inputs.spec.choice import Choice
from sim.inputs.spec.scenario import Scenario
from sim.simulator.metrics.objective import MARGIN


def choose(
    test: SloTest, unbounded: Sequence[Space], bounded: Sequence[Space] = ()
) -> Study[Decision]:
    names = tuple(policy.name for policy in unbounded[0].scenario.policies)
    decision = Decision((), names).with_trials((yield from search(test, unbounded, bounded)))
    if test.rigour is Rigour.FULL:
        decision = yield from _with_free_tier(decision, test)
    if test.rigour is not Rigour.ROUGH:
        decision = yield from _with_autoscaling(decision, test)
    return decision


def _with_autoscaling(decision: Decision, test: SloTest) -> Study[Decision]:
    """The router with the smallest fixed fleet may not be the one that fills new replicas best."""

    def behind(router: Choice) -> Decision:
        return decision.among(lambda option: option.space.scenario.serving.routing == router)

    routers = [option.space.scenario.serving.routing for option in decision.trials]
    by_kind = {router.kind: router for router in routers}
    walks = yield from together(
        try_autoscaling(behind(router), test) for router in by_kind.values()
    )
    return decision.with_trials(option for walk in walks for option in walk)


def _with_free_tier(decision: Decision, test: SloTest) -> Study[Decision]:
    """Of equal bills, take a tier that costs nothing and lets the same fleet serve more."""
    if not decision.is_tie or not decision.with_tiers or decision.with_tiers.bill.tiers_total:
        return decision
    headroom = yield from find_headroom(decision, test)
    if headroom is None or not headroom.tiers_add_some:
        return decision
    option = headroom.with_tiers.option
    with_option_first = replace(decision, trials=(option,), free_tier=option)
    return with_option_first.with_trials(decision.trials)


def choose_at_full_load(
    scenario: Scenario, run_options: dict[str, Any], *, tries_other_sizes: bool
) -> Study[Decision]:
    """Every bill is for as many requests as the cheapest option serves on the scenario's fleet."""
    test = FullLoadTest(run_options, tries_other_sizes)
    walks = yield from together(cheapest(space, test) for space in spaces_of(scenario))
    trials = tuple(option for walk in walks for option in walk)
    names = tuple(policy.name for policy in scenario.policies)
    best = Decision(for_equal_requests(trials, 1), names, MARGIN).recommended
    assert best
    return Decision(for_equal_requests(trials, throughput(best)), names, MARGIN)
