"""The variants of a scenario that a plan tries. Each is the scenario with some keys changed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

from sim.decision.runner.prepared import check_fit
from sim.decision.sizing.candidate import Overrides
from sim.decision.sizing.obstacles import replica_obstacle
from sim.decision.sizing.shapes import shapes_to_try
from sim.errors import BadKey, InputError
from sim.inputs.spec.catalog import load_connector
from sim.inputs.spec.choice import Choice
from sim.inputs.spec.fields import DTYPE_BYTES
from sim.inputs.spec.parallelism import Parallelism
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.routers import ROUTER_OPTIONS
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.serving import BLIND_ROUTERS, DEFAULT_ROUTING, ROUTER_NAMES
from sim.inputs.workload.request import Request
from sim.simulator.physics.kv import engine_layout
from sim.simulator.physics.ledger import memory_ledger, pool_ledgers

ROUTING, CONNECTOR, PREFILL_POOL = "serving.routing", "cache.connector", "serving.prefill"
KV_TOKENS = "serving.kv_capacity_tokens"
NODE_MEMORY = "cache.tiers"
WHOLE_CACHE = "cache"
POLICIES = "policies"
SHAPE_KEYS = tuple(f"serving.{key}" for key in Parallelism.model_fields)
# Those that an engine can start with, and whose costs were fitted to measured runs.
_CONNECTORS = {"vllm": ("vllm", "lmcache"), "sglang": ("hicache",)}


class Variant(NamedTuple):
    scenario: Scenario
    overrides: Overrides


def changed(scenario: Scenario, overrides: Overrides) -> Variant:
    """A logged KV capacity changes in proportion to what the memory holds."""
    varied = scenario.with_overrides(overrides)
    if not scenario.serving.kv_capacity_tokens or KV_TOKENS in overrides:
        return Variant(varied, overrides)
    tokens = round(
        scenario.serving.kv_capacity_tokens * _held_tokens(varied) / _held_tokens(scenario)
    )
    if tokens == scenario.serving.kv_capacity_tokens:
        return Variant(varied, overrides)
    return changed(scenario, overrides | {KV_TOKENS: max(1, tokens)})


def _held_tokens(scenario: Scenario) -> int:
    serving = scenario.serving.model_copy(update={"kv_capacity_tokens": None})
    return max(1, memory_ledger(scenario.model, scenario.hardware, serving).capacity_tokens)


def may_lower_quality(setup: Scenario, scenario: Scenario) -> bool:
    """Return whether a set-up has another model than the scenario, fewer bits, or lossy KV where it
    had none.
    """

    def is_narrower(key: str) -> bool:
        return (
            DTYPE_BYTES[getattr(setup.serving, key)] < DTYPE_BYTES[getattr(scenario.serving, key)]
        )

    def is_lossy(each: Scenario) -> bool:
        return any(
            tier.compression and tier.compression.lossy
            for cache in each.caches
            for tier in cache.tiers.values()
        )

    is_other_model = setup.model != scenario.model
    return (
        is_other_model
        or is_narrower("kv_dtype")
        or is_narrower("weight_dtype")
        or is_lossy(setup) > is_lossy(scenario)
    )


def with_node_memory(scenario: Scenario) -> Overrides:
    """Return the change that puts an instance's own memory in front of the tiers, if they do not
    use it.
    """
    tiers = scenario.cache.tiers
    if (
        not scenario.hardware.price.whole_nodes
        or "dram" in tiers
        or any(t.medium == "dram" for t in tiers.values())
    ):
        return {}
    written = (scenario.document.data.get("cache") or {}).get("tiers") or {}
    return {NODE_MEMORY: {"dram": {}, **written}}


def with_searched_sizes(scenario: Scenario, policy: Policy) -> Overrides:
    """Return the change that gives a policy's own cache to the scenario, whose tiers are sized."""
    written = scenario.document.data
    written_policy = dict(written[POLICIES][scenario.policies.index(policy)])
    own_cache = written_policy.pop(WHOLE_CACHE)
    cache = (written.get(WHOLE_CACHE) or {}) | own_cache
    return {WHOLE_CACHE: cache, POLICIES: ["hbm", written_policy]}


def list_variants(
    scenario: Scenario, axes: Mapping[str, list[Any]], ranks: Sequence[int], longest: Request
) -> list[Variant]:
    """Leave out those that cannot run.

    If none can, raise the error of the first. The least changed come first.
    """
    variants: list[Variant] = []
    errors: list[BadKey] = []
    for values in product(*axes.values()):
        chosen = _real_changes(scenario, dict(zip(axes, values, strict=True)))
        varied = scenario.with_overrides(chosen)
        if not any(path.startswith("cache.tiers") for path in axes) and any(
            p.loads for p in varied.policies
        ):
            chosen = with_node_memory(varied) | chosen
        for shape in _shapes(varied, axes, ranks):
            try:
                shaped = _runnable(changed(scenario, chosen | shape), longest)
            except BadKey as error:
                errors.append(error)
                continue
            variants += _other_parts(scenario, shaped, axes)
    if not variants:
        raise errors[0]
    return sorted(variants, key=lambda variant: len(variant.overrides))


def _real_changes(scenario: Scenario, overrides: Overrides) -> Overrides:
    """Leave out the values that the scenario would have anyway."""
    varied = scenario.with_overrides(overrides).to_dict()
    for path in list(overrides):
        others = {key: value for key, value in overrides.items() if key != path}
        with suppress(InputError):
            overrides = others if scenario.with_overrides(others).to_dict() == varied else overrides
    return overrides


def _shapes(
    scenario: Scenario, axes: Mapping[str, Any], ranks: Sequence[int]
) -> Iterator[Overrides]:
    if not axes.keys().isdisjoint(SHAPE_KEYS):
        yield {}
        return
    for shape in shapes_to_try(scenario, ranks):
        yield shape_overrides(scenario, shape)


def shape_overrides(scenario: Scenario, shape: Parallelism) -> Overrides:
    own = scenario.serving.shape()
    return {f"serving.{key}": value for key, value in shape.shape().items() if value != own[key]}


def holds_prompts(scenario: Scenario, longest_prompt_tokens: int) -> bool:
    """Return whether an engine starts with this shape, and has KV memory for the longest prompt."""
    needed_bytes = engine_layout(scenario).bytes(longest_prompt_tokens)
    has_room = all(needed_bytes < ledger.sequence_limit_bytes for ledger in pool_ledgers(scenario))
    return has_room and replica_obstacle(scenario) is None


def _runnable(variant: Variant, longest: Request) -> Variant:
    check_fit(variant.scenario, [longest])
    if replica_obstacle(variant.scenario):
        raise BadKey(
            "serving",
            "no engine starts with this tensor_parallel and this kv_capacity_tokens; change them",
        )
    return variant


def _other_parts(scenario: Scenario, shaped: Variant, axes: Mapping[str, Any]) -> Iterator[Variant]:
    """Yield it with each router, connector and prefill pool, unless the user varies that part."""
    parts = {ROUTING: other_routers, CONNECTOR: _connectors, PREFILL_POOL: _pools}
    free = [key for key in parts if not any(path.startswith(key) for path in axes)]
    for changes in product(*([{}, *parts[key](shaped.scenario)] for key in free)):
        overrides = shaped.overrides | {
            path: value for change in changes for path, value in change.items()
        }
        try:
            yield Variant(scenario.with_overrides(overrides), overrides)
        except InputError:
            continue  # these parts do not go together


def other_routers(scenario: Scenario) -> list[Overrides]:
    """Return each real router, set up to know of the scenario's tiers, and one that only balances.

    A plug-in or an oracle is what its user wants to study, and so it stays.
    """
    own = scenario.serving.routing
    if own.kind not in ROUTER_NAMES or own.kind == "prefix_aware":
        return []
    choices = []
    for kind in ROUTER_OPTIONS:
        options = dict(own.options) if kind == own.kind else {}
        if kind == DEFAULT_ROUTING.kind:
            options = DEFAULT_ROUTING.options | options
        if scenario.tier_names and "tier_index" in ROUTER_OPTIONS[kind].model_fields:
            options["tier_index"] = True
        choices.append(Choice(kind, options))
    if own.kind not in BLIND_ROUTERS:
        choices.append(Choice("least_loaded", {}))
    return [{ROUTING: choice.written()} for choice in choices if choice != own]


def _connectors(scenario: Scenario) -> list[Overrides]:
    own = scenario.cache.connector_in_use
    if own.is_ideal or own.error is None:
        return []
    names = [
        name
        for name in _CONNECTORS.get(scenario.serving.traits.program or "", ())
        if load_connector(name) != own
    ]
    return [
        {CONNECTOR: name} for name in names if not (name == "lmcache" and scenario.model.recurrent)
    ]


def _pools(scenario: Scenario) -> list[Overrides]:
    if scenario.serving.prefilling_replicas:
        return [
            {PREFILL_POOL: None} if scenario.serving.prefill else {"serving.prefill_replicas": None}
        ]
    return [{PREFILL_POOL: {"replicas": 1}}]
