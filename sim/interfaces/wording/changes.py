"""Sentences about changed settings, such as another router, another parallelism or 8-bit KV.

An option's `variant` maps each key of the scenario that was changed to its new value. `plan`
recommends such changes. `run` only mentions those that would lower the bill, as "free changes".
A replica's *shape* is its parallelism, and a *safe* change is one that keeps the answers' quality.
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
from sim.interfaces.wording.reason import Reason, ReasonKind
from sim.interfaces.wording.words import (
    capitalized,
    fleet_text,
    router_text,
    set_flags,
    setup_text,
    tiers_text,
)
from sim.units import usd_text

_QUALITY_WARNING = "may lower the quality of answers"


def changes_text(option: Option, *, with_shape: bool = True, with_router: bool = True) -> str:
    """Return a phrase such as "8-bit KV, the router `dynamo`", or "" if nothing was changed."""
    variant = option.candidate.variant
    phrases = []
    if with_shape and any(path in SHAPE_KEYS for path in variant):
        phrases.append(_shape_change_text(option))
    for path, value in variant.items():
        if path == ROUTING and not with_router:
            continue
        if _deserves_own_phrase(path, option):
            phrases.append(_change_text(path, value, option))
    return ", ".join(phrases)


def _deserves_own_phrase(path: str, option: Option) -> bool:
    if path in SHAPE_KEYS:
        return False  # one phrase covers them all
    if path in (KV_TOKENS, POLICIES):
        return False  # these only follow from another change
    if path in (CONNECTOR, NODE_MEMORY):
        return option.has_tiers
    return True


def _shape_change_text(option: Option) -> str:
    serving = option.candidate.scenario.serving
    variant = option.candidate.variant
    only_tensor_parallel_changed = list(variant) == ["serving.tensor_parallel"]
    if only_tensor_parallel_changed and serving.expert_parallel == 1:
        return f"a tensor parallelism of {serving.tensor_parallel}"
    if serving.attention_groups > 1:
        return f"data-parallel attention in {serving.attention_groups} groups"
    return f"tensor-parallel attention over {serving.tensor_parallel} ranks"


def _change_text(path: str, value: Any, option: Option) -> str:
    scenario = option.candidate.scenario
    serving = scenario.serving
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
    key = path.split(".")[-1]
    return names.get(path, f"{key} {value}")


def changes_headline(sizing: Sizing) -> list[str]:
    """Name the settings that the recommendation changes, and the best of the free changes."""
    lines = []
    recommended = sizing.decision.recommended
    if recommended:
        # The first sentence of the headline has named the shape, and a router that kvworth chose.
        with_router = sizing.scenario.names_router
        changes = changes_text(recommended, with_shape=False, with_router=with_router)
        if changes and _risks_quality(recommended, sizing):
            lines.append(f"It takes {changes}, which {_QUALITY_WARNING}.")
        elif changes:
            lines.append(f"It takes {changes}.")
    lines += [_free_change_text(option, sizing) for option in _best_free_changes(sizing)]
    return lines


def other_free_changes(sizing: Sizing) -> list[Reason]:
    """Return the free changes that the headline leaves out."""
    in_headline = _best_free_changes(sizing)
    return [
        Reason(ReasonKind.CHEAPER_SETTING, _free_change_text(option, sizing))
        for option in _free_changes(sizing)
        if option not in in_headline
    ]


def _free_changes(sizing: Sizing) -> list[Option]:
    """Return all free changes, the cheapest first."""
    return sizing.free_changes.all if sizing.free_changes else []


def _best_free_changes(sizing: Sizing) -> list[Option]:
    """Return the cheapest change that keeps the quality of answers, and any that is cheaper."""
    options = _free_changes(sizing)
    safe_options = [option for option in options if not _risks_quality(option, sizing)]
    if not safe_options:
        return options[:1]
    cheapest = options[0]
    cheapest_safe = safe_options[0]
    if cheapest.ranking_usd < cheapest_safe.ranking_usd:
        return [cheapest_safe, cheapest]
    return [cheapest_safe]


def _risks_quality(option: Option, sizing: Sizing) -> bool:
    return may_lower_quality(option.candidate.scenario, sizing.scenario)


def _free_change_text(option: Option, sizing: Sizing) -> str:
    recommended = sizing.decision.recommended
    if recommended is None:
        effect = "would meet the SLO"
    elif option.candidate.accelerators == recommended.candidate.accelerators:
        effect = "does as well"
    else:
        effect = "costs less"
    text = (
        f"{capitalized(changes_text(option))} {effect}: {setup_text(option)}, at "
        f"{usd_text(option.usd_per_month)} ({set_flags(option.candidate.variant)})."
    )
    if _risks_quality(option, sizing):
        text += f" It {_QUALITY_WARNING}."
    return text


def looser_slo_text(sizing: Sizing) -> list[str]:
    """Say so if the latency limit drives the cost, and give the bill under a looser limit."""
    looser = sizing.looser_slo
    if looser is None:
        return []
    cause = f"{looser.idle_miss_share:.0%} of requests miss it even on an idle fleet"
    if looser.option:
        return [
            f"The SLO is what costs money: {cause}. With {set_flags(looser.change)}, "
            f"{setup_text(looser.option)} would do, at {usd_text(looser.option.usd_per_month)}."
        ]
    if sizing.decision.recommended is None:
        return [f"The SLO is out of reach: {cause}."]
    return []


def same_quality_text(plan: Plan) -> list[str]:
    """Give the cheapest safe alternative, if the plan's choice may lower the quality of answers."""
    recommended = plan.sizing.decision.recommended
    if recommended is None or not _risks_quality(recommended, plan.sizing):
        return []
    safe = plan.with_same_quality
    if safe is None:
        return ["No set-up that was tried meets the SLO without such a change."]
    setup = f"{fleet_text(safe.candidate.scenario)} with {tiers_text(safe) or 'no tier'}"
    changes = changes_text(safe, with_shape=False)
    if changes:
        setup += f" and {changes}"
    return [f"The cheapest without such a change is {setup}, at {usd_text(safe.usd_per_month)}."]
