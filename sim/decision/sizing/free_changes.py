"""Changes of settings that need no purchase, and give a lower bill than the recommended one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sim.decision.fleet_tests.slo_test import SloTest
from sim.decision.runner.study import Study
from sim.decision.sizing.candidate import Overrides
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.option import Option
from sim.decision.sizing.other_machines import leading_spaces
from sim.decision.sizing.router_choice import LEAST_SAVING
from sim.decision.sizing.search import Rules, search, with_and_without_tiers
from sim.decision.sizing.shapes import neighbouring_shapes
from sim.decision.sizing.space import Fleets, Space
from sim.decision.sizing.variants import (
    NODE_MEMORY,
    POLICIES,
    ROUTING,
    SHAPE_KEYS,
    changed,
    holds_prompts,
    other_routers,
    shape_overrides,
    with_node_memory,
    with_searched_sizes,
)
from sim.errors import BadKey, InputError
from sim.inputs.spec.fields import DTYPE_BYTES
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.serving import BLIND_ROUTERS, DEFAULT_ROUTING

_ANY_SAVING = 0.01  # of the bill; fees and restarts alone move it by less
_NARROW_KV = {"serving.kv_dtype": "fp8"}


@dataclass(frozen=True)
class FreeChanges:
    settings: list[Option]  # the cheapest first
    with_node_memory: Option | None

    @property
    def all(self) -> list[Option]:
        options = filter(None, [*self.settings, self.with_node_memory])
        return sorted(options, key=lambda option: option.ranking_usd)


def try_free_changes(spaces: Sequence[Space], test: SloTest, sized: Decision) -> Study[FreeChanges]:
    """Screen each change under the recommended bill, and confirm those that seem to beat it."""
    recommended = sized.recommended
    if (
        recommended and recommended.is_scaled
    ):  # a fixed fleet's bill would not compare with its bill
        return FreeChanges([], None)
    plain, tiered = leading_spaces(spaces, sized)
    leader = recommended.space if recommended and recommended.space.scales else tiered or plain
    bill_usd = recommended.ranking_usd if recommended else float("inf")

    def bound_usd(space: Space, lowest_usd: float) -> float:
        least_saving = _least_saving(leader.scenario, space)
        if not sized.tiers_win:
            least_saving = max(least_saving, _ANY_SAVING)
        return min(lowest_usd, bill_usd * (1 - least_saving))

    neighbours = [*_neighbours(leader, test), *_other_sizes(spaces, tiered)]
    rules = Rules(lambda space, has_tiers: [_contest(space)], bound_usd)
    trials = yield from search(test, [], neighbours, rules)

    decision = Decision(trials, ())
    cheaper: dict[str, list[Option]] = {}
    for option in decision.eligible:
        if option.ranking_usd < bound_usd(option.space, bill_usd):
            cheaper.setdefault(_contest(option.space), []).append(option)
    return _free_changes(list(filter(None, map(decision.cheapest, cheaper.values()))))


def _contest(space: Space) -> str:
    """Each change is judged by itself, but of the routers only the cheapest is worth naming."""
    return ROUTING if list(space.variant) == [ROUTING] else repr(space.variant)


def _least_saving(scenario: Scenario, space: Space) -> float:
    """A new shape or router, or one more setting beside a tier, must be worth the trouble."""
    if NODE_MEMORY in space.variant:
        return 0.0
    changes_shape = not space.variant.keys().isdisjoint(SHAPE_KEYS)
    swaps_router = ROUTING in space.variant and scenario.serving.routing.kind not in BLIND_ROUTERS
    if changes_shape or swaps_router or space.fleets is Fleets.WITH_TIERS:
        return LEAST_SAVING
    return 0.0


def _neighbours(leader: Space, test: SloTest) -> Iterator[Space]:
    scenario = leader.scenario
    for overrides in _changes(scenario):
        if space := _variant_of(leader, overrides, test):
            yield from with_and_without_tiers(space)
    if leader.policy.caches and with_node_memory(scenario):
        yield _on_node_memory(leader)


def _on_node_memory(leader: Space) -> Space:
    load = Policy.model_validate("load")
    variant: Overrides = {NODE_MEMORY: {"dram": {}}}
    if load not in leader.scenario.policies:
        # Without it, a user who makes the change would get a tier that no policy reads.
        variant[POLICIES] = ["hbm", "load"]
    varied = leader.scenario.with_overrides(variant)
    return Space(varied, load, leader.limits, variant, Fleets.WITH_TIERS)


def _other_sizes(spaces: Sequence[Space], tiered: Space | None) -> Iterator[Space]:
    """A policy's own tiers keep their sizes, which may be all that stands against a tier."""
    if tiered is None or not tiered.brings_tiers:
        return
    if any(space.is_searched(name) for space in spaces for name in space.tiers):
        return
    variant = with_searched_sizes(tiered.scenario, tiered.policy)
    try:
        varied = tiered.scenario.with_overrides(variant)
    except (InputError, BadKey):
        return
    policy = varied.policy_named(tiered.policy.name)
    yield Space(varied, policy, tiered.limits, variant, Fleets.WITH_TIERS)


def _changes(scenario: Scenario) -> Iterator[Overrides]:
    serving = scenario.serving
    is_blind = serving.routing.kind in BLIND_ROUTERS
    yield from other_routers(scenario)
    if DTYPE_BYTES[serving.kv_dtype] > DTYPE_BYTES["fp8"]:
        yield _NARROW_KV
        if is_blind:
            yield {ROUTING: DEFAULT_ROUTING.written()} | _NARROW_KV
    for shape in neighbouring_shapes(scenario):
        yield shape_overrides(scenario, shape)


def _variant_of(leader: Space, overrides: Overrides, test: SloTest) -> Space | None:
    """Return None if the change cannot run, or leaves too little memory for the longest prompt."""
    try:
        varied, overrides = changed(leader.scenario, overrides)
        if not holds_prompts(varied, test.load.longest_prompt_tokens):
            return None
    except (InputError, BadKey):
        return None
    return Space(varied, varied.policy_named(leader.policy.name), leader.limits, overrides)


def _free_changes(winners: list[Option]) -> FreeChanges:
    def adds_nothing(option: Option) -> bool:
        """Return whether a part of its change does as well alone."""
        variant = option.candidate.variant
        return any(
            other.candidate.variant.keys() < variant.keys()
            and other.ranking_usd <= option.ranking_usd
            for other in winners
        )

    on_node = next((option for option in winners if NODE_MEMORY in option.candidate.variant), None)
    settings = [option for option in winners if option is not on_node and not adds_nothing(option)]
    return FreeChanges(sorted(settings, key=lambda option: option.ranking_usd), on_node)
