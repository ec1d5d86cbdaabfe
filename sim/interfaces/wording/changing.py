"""A fleet that scales or restarts, in words."""

from collections.abc import Iterator

from sim.decision.sizing.option import Option
from sim.decision.sizing.scaled_fleets import AUTOSCALING, could_shrink, fits_limit
from sim.decision.sizing.sizing import Sizing
from sim.interfaces.wording.words import counted, replicas_text, set_flags, tiers_text
from sim.simulator.physics.packing import fleet_nodes
from sim.units import DURATION, usd_text


def fixed_or_scaled(sizing: Sizing) -> Iterator[str]:
    """Set the other kind of fleet beside the one that is recommended."""
    option = sizing.decision.recommended
    if option is None or sizing.scaled is None:
        return
    if not option.is_scaled:
        yield _why_fixed(option, sizing.scaled.recommended)
        return
    if fixed := sizing.fixed.recommended:
        replicas = replicas_text(fixed.candidate.scenario)
        yield f"A fixed fleet for the peak takes {replicas}, at {usd_text(fixed.usd_per_month)}."
    overrides = option.candidate.overrides
    targets = {path: overrides[path] for path in overrides if path.startswith(f"{AUTOSCALING}.")}
    if targets:
        yield f"Your targets miss the SLO, and these meet it: {set_flags(targets)}."


def _why_fixed(fixed: Option, scaled: Option | None) -> str:
    if not could_shrink(fixed):
        return "The smallest fleet carries the peak, so there is nothing to scale."
    if scaled:
        bill = usd_text(scaled.usd_per_month)
        return f"The cheapest autoscaled fleet costs {bill}, so keep the fleet fixed."
    scaling = fixed.space.scenario.serving.autoscaling
    if scaling and not fits_limit(fixed):
        return (
            f"The limit of {counted(scaling.max_replicas, 'replica')} in `max_replicas` rules "
            f"autoscaling out, since the peak takes {fixed.candidate.replicas.decode}."
        )
    return (
        "With this autoscaler the worst hour misses the SLO, even at tighter targets, so keep the "
        "fleet fixed."
    )


def changing_reasons(sizing: Sizing, option: Option) -> Iterator[str]:
    decision = sizing.decision
    if option.is_scaled and decision.tiers_win and not sizing.fixed.tiers_win:
        yield "The tier pays only because the fleet scales. No measured run checks that part."
    yield from _surge(option)
    recoveries = []
    for leader in filter(None, (decision.with_tiers, decision.without_tiers)):
        recovery_s = leader.outcome.metrics["recovery_s"]
        if recovery_s is not None:
            tiers = tiers_text(leader) or "no tier"
            recoveries.append(f"{DURATION.short(recovery_s)} with {tiers}")
    if recoveries:
        times = ", and ".join(recoveries)
        yield f"Once it serves, a cold replica reaches nine tenths of the usual hits after {times}."
    failed = option.outcome.metrics["failed_requests"]
    if option.candidate.scenario.serving.restarts and failed:
        requests = counted(failed, "request")
        yield f"A restart at the peak fails {requests}; the hour still meets the SLO."


def _surge(option: Option) -> Iterator[str]:
    scenario = option.candidate.scenario
    rented = option.outcome.metrics["rented"]
    if option.is_scaled or rented is None:
        return
    if not scenario.hardware.price.whole_nodes:
        yield "Each update needs one more replica while it lasts, and the bill counts that."
    elif rented["nodes"] > fleet_nodes(scenario):
        yield "Each update needs one more node while it lasts, and the bill counts that."
