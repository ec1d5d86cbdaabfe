"""Changes to a scenario other than its sizes: those that buy nothing, and those that a plan has
made.
"""

from typing import Any

from sim.decision.sizing.option import Option
from sim.decision.sizing.planning import Plan
from sim.decision.sizing.sizing import Sizing
from sim.decision.sizing.variants import (
    CONNECTOR,
    KV_TOKENS,
    NODE_MEMORY,
    POLICIES,
    PREFILL_POOL,
    ROUTING,
    SHAPE_KEYS,
    WHOLE_CACHE,
    may_lower_quality,
)
from sim.inputs.spec.fields import DTYPE_BYTES
from sim.interfaces.wording.words import (
    capitalized,
    fleet_text,
    router_text,
    set_flags,
    setup_text,
    tiers_text,
)
from sim.units import usd_text

_QUALITY = "may lower the quality of answers"


def changes_text(option: Option, *, with_shape: bool = True, with_router: bool = True) -> str:
    """As in "8-bit KV, the router `dynamo`"."""
    variant = option.candidate.variant
    paths = [path for path in variant if path not in SHAPE_KEYS]
    texts = [
        _change_text(path, variant[path], option)
        for path in paths
        if with_router or path != ROUTING
    ]
    if with_shape and not variant.keys().isdisjoint(SHAPE_KEYS):
        texts.insert(0, _shape_change_text(option))
    return ", ".join(filter(None, texts))


def _shape_change_text(option: Option) -> str:
    serving = option.candidate.scenario.serving
    variant = option.candidate.variant
    if list(variant) == ["serving.tensor_parallel"] and serving.expert_parallel == 1:
        return f"a tensor parallelism of {serving.tensor_parallel}"
    if serving.attention_groups > 1:
        return f"data-parallel attention in {serving.attention_groups} groups"
    return f"tensor-parallel attention over {serving.tensor_parallel} ranks"


def _change_text(path: str, value: Any, option: Option) -> str | None:
    scenario = option.candidate.scenario
    serving = scenario.serving
    if path in (KV_TOKENS, POLICIES):
        return None
    if path in (CONNECTOR, NODE_MEMORY) and not option.has_tiers:
        return None
    names = {
        ROUTING: router_text(scenario),
        CONNECTOR: f"the connector `{scenario.cache.connector_in_use.name}`",
        PREFILL_POOL: "a prefill pool" if value else "no prefill pool",
        NODE_MEMORY: "the node's own memory",
        WHOLE_CACHE: "another size of tier",
        "hardware": scenario.hardware.name,
        "serving.kv_dtype": f"{8 * DTYPE_BYTES[serving.kv_dtype]:g}-bit KV",
        "serving.weight_dtype": f"{serving.weight_dtype} weights",
    }
    return names.get(path, f"{path.rpartition('.')[2]} {value}")


def changes_headline(sizing: Sizing) -> list[str]:
    """Name what a plan changed, and the best free change with and without a risk to quality."""
    recommended = sizing.decision.recommended
    lines = []
    # The first sentence has named the shape, and any router that the user left open.
    with_router = sizing.scenario.names_router
    changes = recommended and changes_text(recommended, with_shape=False, with_router=with_router)
    if recommended and changes:
        risk = f", which {_QUALITY}" if _is_at_risk(recommended, sizing) else ""
        lines.append(f"It takes {changes}{risk}.")
    return [*lines, *(free_change_text(option, sizing) for option in best_free_changes(sizing))]


def best_free_changes(sizing: Sizing) -> list[Option]:
    options = sizing.free_changes.all if sizing.free_changes else []
    safe = [option for option in options if not _is_at_risk(option, sizing)]
    if not safe:
        return options[:1]
    if options[0].ranking_usd < safe[0].ranking_usd:
        return [safe[0], options[0]]
    return safe[:1]


def other_free_changes(sizing: Sizing) -> list[str]:
    options = sizing.free_changes.all if sizing.free_changes else []
    named = best_free_changes(sizing)
    return [free_change_text(option, sizing) for option in options if option not in named]


def _is_at_risk(option: Option, sizing: Sizing) -> bool:
    return may_lower_quality(option.candidate.scenario, sizing.scenario)


def free_change_text(option: Option, sizing: Sizing) -> str:
    recommended = sizing.decision.recommended
    if recommended is None:
        effect = "would meet the SLO"
    elif option.candidate.accelerators == recommended.candidate.accelerators:
        effect = "does as well"
    else:
        effect = "costs less"
    risk = f" It {_QUALITY}." if _is_at_risk(option, sizing) else ""
    return (
        f"{capitalized(changes_text(option))} {effect}: {setup_text(option)}, at "
        f"{usd_text(option.usd_per_month)} ({set_flags(option.candidate.variant)}).{risk}"
    )


def looser_slo_text(sizing: Sizing) -> list[str]:
    looser = sizing.looser_slo
    if looser is None or (looser.option is None and sizing.decision.recommended):
        return []
    cause = f"{looser.idle_miss_share:.0%} of requests miss it even on an idle fleet"
    if looser.option is None:
        return [f"The SLO is out of reach: {cause}."]
    return [
        f"The SLO is what costs money: {cause}. With {set_flags(looser.change)}, "
        f"{setup_text(looser.option)} would do, at {usd_text(looser.option.usd_per_month)}."
    ]


def same_quality_text(found: Plan) -> list[str]:
    option, safe = found.sizing.decision.recommended, found.with_same_quality
    if option is None or not may_lower_quality(option.candidate.scenario, found.sizing.scenario):
        return []
    if safe is None:
        return ["No set-up that was tried meets the SLO without such a change."]
    setup = f"{fleet_text(safe.candidate.scenario)} with {tiers_text(safe) or 'no tier'}"
    if changes := changes_text(safe, with_shape=False):
        setup += f" and {changes}"
    return [f"The cheapest without such a change is {setup}, at {usd_text(safe.usd_per_month)}."]
