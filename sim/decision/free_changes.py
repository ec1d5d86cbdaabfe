"""Changes that buy nothing, which are tried before a purchase is advised."""

from dataclasses import dataclass

from sim.decision.bill import Option
from sim.decision.candidates import Space
from sim.decision.decide import Decision
from sim.decision.fleet_search import FleetSearch
from sim.decision.frontier import Frontier, largest_sizes
from sim.decision.variants import NODE_MEMORY, ROUTING, Overrides, changed, with_node_memory
from sim.experiment.study import Study, both, together
from sim.spec.fields import DTYPE_BYTES
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario

_BLIND_ROUTERS = ("round_robin", "random", "least_loaded")


@dataclass(frozen=True)
class FreeChanges:
    """Each option costs less than the scenario's cheapest without a tier."""

    without_tiers: list[Option]  # the cheapest first
    with_node_memory: Option | None


def try_free_changes(decision: Decision, frontiers: list[Frontier]) -> Study[FreeChanges]:
    search, rival = frontiers[0].search, decision.without_tiers
    scenario = search.space.scenario
    # Its bill cannot be set beside that of a fixed fleet; `plan --vary` tries these.
    if scenario.serving.changes:
        return FreeChanges([], None)
    if rival and rival.candidate.replicas == search.space.smallest_fleet:
        return FreeChanges([], None)

    def cheaper(policy: str, overrides: Overrides) -> Study[Option | None]:
        if not overrides:
            return None
        varied, overrides = changed(scenario, overrides)
        varied = varied.with_overrides({"policies": [policy]})
        own = FleetSearch(
            Space(varied, Policy.model_validate(policy), variant=overrides), search.test
        )
        sizes = largest_sizes(
            {name: own.space.sizes_of(name) for name in own.space.tiers if name == "dram"}
        )
        near, under = (
            (rival.candidate.replicas, rival.candidate.accelerators) if rival else (None, None)
        )
        option = yield from own.fewest(sizes, near, under)
        is_cheaper = (
            option
            and option.uses_what_it_buys
            and not (rival and option.usd_per_month >= rival.usd_per_month)
        )
        return option if is_cheaper else None

    changes = _changes(scenario)
    memory = with_node_memory(scenario) and {NODE_MEMORY: {"dram": {}}}
    found, on_node = yield from both(
        together(cheaper("hbm", each) for each in changes), cheaper("load", memory)
    )
    options = list(filter(None, found))
    if len(changes) > 1 and (combined := (yield from cheaper("hbm", changes[0] | changes[1]))):
        options += (
            [combined]
            if all(combined.usd_per_month < each.usd_per_month for each in options)
            else []
        )
    return FreeChanges(sorted(options, key=lambda option: option.usd_per_month), on_node)


def _changes(scenario: Scenario) -> list[Overrides]:
    serving, changes = scenario.serving, []
    if serving.routing.kind in _BLIND_ROUTERS:
        changes.append({ROUTING: "llm_d"})
    if DTYPE_BYTES[serving.kv_dtype] > DTYPE_BYTES["fp8"]:
        changes.append({"serving.kv_dtype": "fp8"})
    return changes
