"""Whether the decision survives the measured errors of step times and of the connector."""

from bisect import bisect_left
from dataclasses import dataclass, replace

from sim.decision.bill import Option, bill_of
from sim.decision.candidates import Replicas, Sizes
from sim.decision.decide import Decision
from sim.decision.errors import Errors
from sim.decision.fleet_search import FleetSearch
from sim.decision.frontier import Frontier, frontier_of, largest_sizes
from sim.experiment.study import Study, together
from sim.physics.lone_request import LoneRequest
from sim.search.perturbation import SLOWEST_STORE, Perturbation, has_guessed_rate

# An assumption, since nothing measures how well a user knows the traffic.
_LESS_REUSE = Perturbation("reuse", 0.75)


@dataclass(frozen=True)
class StressedDecision:
    """The fleets that were found under one perturbation."""

    perturbation: Perturbation
    without_tiers: Option | None
    with_tiers: Option | None  # one that costs less than that, if any does
    holds: bool  # whether the choice between a tier and none is the same

    @property
    def choice(self) -> Option | None:
        return self.with_tiers or self.without_tiers

    @property
    def saves_usd_per_month(self) -> float | None:
        if self.without_tiers is None or self.choice is None:
            return None
        return self.without_tiers.usd_per_month - self.choice.usd_per_month


def _deciding(decision: Decision, frontiers: list[Frontier]) -> tuple[Frontier, Frontier | None]:
    """Return those of the best policy without tiers and of the best with them.

    Only these are searched again.
    """
    tiered = frontier_of(decision.with_tiers, frontiers) or next(
        (each for each in frontiers if each.scales), None
    )
    return frontier_of(decision.without_tiers, frontiers) or tiered or frontiers[0], tiered


def with_less_reuse(decision: Decision, frontiers: list[Frontier]) -> Study[StressedDecision]:
    return _under(_LESS_REUSE, decision, *_deciding(decision, frontiers))


def stress_decision(
    decision: Decision, frontiers: list[Frontier], errors: Errors
) -> Study[list[StressedDecision]]:
    plain, tiered = _deciding(decision, frontiers)
    error = errors.assumed_compute_error
    perturbations = [Perturbation("compute", 1 / (1 + error))] if error else []
    if tiered and error:
        perturbations.append(Perturbation("compute", 1 + error))
    if tiered and (slowdown := _load_slowdown(decision, tiered)) > 1:
        # Slower loads can only turn a yes, and faster ones a no.
        perturbations.append(
            Perturbation("bandwidth", 1 / slowdown if decision.tiers_win else slowdown)
        )
    if (
        decision.tiers_win
        and decision.with_tiers
        and has_guessed_rate(decision.with_tiers.candidate.tiers)
    ):
        perturbations.append(SLOWEST_STORE)
    return (yield from together(_under(each, decision, plain, tiered) for each in perturbations))


def _load_slowdown(decision: Decision, tiered: Frontier) -> float:
    """Return how many times as long loads must take to explain the connector's error in a typical
    hit's TTFT.
    """
    space = tiered.search.space
    scenario = space.scenario.only(space.policy)
    least = 1 + scenario.hardware.performance.bandwidth_error
    error = scenario.cache.connector_in_use.error
    option = decision.with_tiers
    if error is None or option is None:
        return max(least, 1 + (error or 0))
    idle = LoneRequest(option.candidate.scenario)
    metrics = option.outcome.metrics
    name = max(idle.tiers, key=metrics["tokens"].__getitem__)
    tokens = option.outcome.traffic["typical_prefix_tokens"]
    bytes_s = idle.layout.bytes(idle.reusable(tokens)) / idle.bytes_per_s(name)
    return max(least, 1 + error * idle.load_s(name, tokens) / bytes_s) if bytes_s else least


def _perturbed(frontier: Frontier, perturbation: Perturbation) -> FleetSearch:
    search = frontier.search
    return FleetSearch(search.space, replace(search.test, perturbation=perturbation), search)


def _under(
    perturbation: Perturbation, decision: Decision, plain: Frontier, tiered: Frontier | None
) -> Study[StressedDecision]:
    without = decision.without_tiers
    if perturbation.quantity not in ("bandwidth", "store"):
        near = without.candidate.replicas if without else None
        without = yield from _perturbed(plain, perturbation).fewest({}, near)
    cheaper = None
    if tiered:
        cheaper = yield from _cheaper_with_tiers(
            _perturbed(tiered, perturbation), tiered, decision.with_tiers, without
        )
    return StressedDecision(
        perturbation, without, cheaper, holds=(cheaper is not None) == decision.tiers_win
    )


def _cheaper_with_tiers(
    search: FleetSearch, frontier: Frontier, nominal: Option | None, rival: Option | None
) -> Study[Option | None]:
    """Try the tiers that were chosen, and then each larger set that leaves the bill below the
    rival's.
    """
    near = nominal.candidate.replicas if nominal else search.space.smallest_fleet
    chosen = [nominal.candidate.sizes] if nominal else []
    largest = largest_sizes(frontier.scales)
    alone = [{name: size} for name, sizes in frontier.scales.items() for size in reversed(sizes)]
    failed: list[tuple[Sizes, int | None]] = []
    for sizes in [*chosen, largest, *(alone if search.space.may_drop_tiers else ())]:
        under = _accelerators_that_lose(search, sizes, near, rival) if rival else None
        if any(_includes(other, sizes) and (under or 0) <= (limit or 0) for other, limit in failed):
            continue
        option = yield from search.fewest(sizes, near, under)
        if (
            option
            and option.uses_what_it_buys
            and (rival is None or option.usd_per_month < rival.usd_per_month)
        ):
            return option
        failed.append((sizes, under))
    return None


def _includes(larger: Sizes, smaller: Sizes) -> bool:
    return all(larger.get(name, 0) >= size for name, size in smaller.items())


def _accelerators_that_lose(
    search: FleetSearch, sizes: Sizes, near: Replicas, rival: Option
) -> int:
    """Return the size of the smallest fleet that, with these tiers, costs at least as much as the
    rival.
    """

    def loses(count: int) -> bool:
        return (
            bill_of(search.candidate(near.with_entry(count), sizes), None).total
            >= rival.usd_per_month
        )

    counts = range(1, min(rival.candidate.accelerators, search.space.max_replicas - sum(near)) + 1)
    return search.space.accelerators(near.with_entry(1 + bisect_left(counts, True, key=loses)))
