"""Changes to a scenario other than its sizes: those that buy nothing, and those that a plan has
made.
"""

from typing import Any

from sim.decision.bill import Option
from sim.decision.sizing import Sizing
from sim.decision.variants import (
    CONNECTOR,
    KV_TOKENS,
    NODE_MEMORY,
    PREFILL_POOL,
    ROUTING,
    SHAPE_KEYS,
    may_lower_quality,
)
from sim.decision.wide_search import WideSearch
from sim.explain.words import capitalized, fleet_text, set_flags, setup_text, tiers_text
from sim.spec.fields import DTYPE_BYTES
from sim.units import usd_text

_QUALITY = "may lower the quality of answers"


def _change_text(path: str, value: Any, option: Option) -> str | None:
    serving = option.candidate.scenario.serving
    if path == KV_TOKENS or (path in (CONNECTOR, NODE_MEMORY) and not option.candidate.tiers):
        return None
    names = {
        ROUTING: f"the router `{serving.routing.kind}`",
        CONNECTOR: f"the connector `{option.candidate.scenario.cache.connector_in_use.name}`",
        PREFILL_POOL: "a prefill pool" if value else "no prefill pool",
        NODE_MEMORY: "the node's own memory",
        "hardware": option.candidate.scenario.hardware.name,
        "serving.kv_dtype": f"{8 * DTYPE_BYTES[serving.kv_dtype]:g}-bit KV",
        "serving.weight_dtype": f"{serving.weight_dtype} weights",
    }
    return names.get(path, f"{path.rpartition('.')[2]} {value}")


def changes_text(option: Option, *, with_shape: bool = True) -> str:
    """As in "8-bit KV, the router `dynamo`"."""
    shown = {
        path: value
        for path, value in option.candidate.variant.items()
        if with_shape or path not in SHAPE_KEYS
    }
    return ", ".join(
        filter(None, (_change_text(path, value, option) for path, value in shown.items()))
    )


def changes_headline(sizing: Sizing) -> list[str]:
    option, lines = sizing.decision.recommended, []
    if option and (changes := changes_text(option, with_shape=False)):
        at_risk = may_lower_quality(option.candidate.scenario, sizing.scenario)
        lines.append(f"It takes {changes}{f', which {_QUALITY}' if at_risk else ''}.")
    if free := sizing.free_changes:
        found = sorted(
            filter(None, [*free.without_tiers, free.with_node_memory]),
            key=lambda each: each.usd_per_month,
        )
        as_good = [
            each for each in found if option is None or each.usd_per_month <= option.usd_per_month
        ]
        safe = [
            each
            for each in as_good
            if not may_lower_quality(each.candidate.scenario, sizing.scenario)
        ][:1]
        better = [
            each for each in as_good[:1] if not safe or each.usd_per_month < safe[0].usd_per_month
        ]
        lines += [_free_change_text(each, option, sizing) for each in (*safe, *better)]
    return lines


def _free_change_text(free: Option, recommended: Option | None, sizing: Sizing) -> str:
    if recommended is None:
        outcome = "would meet the SLO"
    elif free.bill.accelerators == recommended.bill.accelerators:
        outcome = "does as well"
    else:
        outcome = "costs less"
    risk = f" It {_QUALITY}." if may_lower_quality(free.candidate.scenario, sizing.scenario) else ""
    return (
        f"{capitalized(changes_text(free))} {outcome} and buys nothing: {setup_text(free)}, at "
        f"{usd_text(free.usd_per_month)} ({set_flags(free.candidate.variant)}).{risk}"
    )


def same_quality_text(found: WideSearch) -> list[str]:
    option, safe = found.sizing.decision.recommended, found.with_same_quality
    if option is None or not may_lower_quality(option.candidate.scenario, found.sizing.scenario):
        return []
    if safe is None:
        return ["No set-up that was tried meets the SLO without such a change."]
    setup = f"{fleet_text(safe.candidate.scenario)} with {tiers_text(safe) or 'no tier'}"
    if changes := changes_text(safe, with_shape=False):
        setup += f" and {changes}"
    return [f"The cheapest without such a change is {setup}, at {usd_text(safe.usd_per_month)}."]
