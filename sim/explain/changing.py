"""A fleet that scales or restarts, in words."""

from collections.abc import Iterator

from sim.decision.bill import Option
from sim.decision.changing import AUTOSCALING, Changing
from sim.explain.words import counted, replicas_text, set_flags, tiers_text
from sim.units import DURATION, usd_text


def is_scaled(option: Option) -> bool:
    return option.candidate.scenario.serving.autoscaling is not None


def fixed_or_scaled(changing: Changing) -> Iterator[str]:
    """Set the other kind of fleet beside the one that is recommended."""
    option = changing.decision.recommended
    if option is None or changing.scaled is None:
        return
    other = (changing.fixed if is_scaled(option) else changing.scaled).recommended
    if is_scaled(option) and other:
        fleet = replicas_text(other.candidate.scenario)
        yield f"A fixed fleet for the peak takes {fleet}, at {usd_text(other.usd_per_month)}."
    elif (
        not is_scaled(option)
        and option.candidate.replicas.decode <= option.candidate.scenario.serving.min_replicas
    ):
        yield "The smallest fleet carries the peak, so there is nothing to scale."
    elif other:
        yield (
            f"The cheapest autoscaled fleet costs {usd_text(other.usd_per_month)}, so keep the "
            "fleet fixed."
        )
    elif not is_scaled(option):
        yield (
            "With this autoscaler the worst hour misses the SLO, even at tighter targets, so keep "
            "the fleet fixed."
        )
    targets = {
        path: value
        for path, value in option.candidate.overrides.items()
        if path.startswith(f"{AUTOSCALING}.")
    }
    if targets:
        yield f"Your targets miss the SLO, and these meet it: {set_flags(targets)}."


def changing_reasons(changing: Changing) -> Iterator[str]:
    decision = changing.decision
    if (option := decision.recommended) is None:
        return
    metrics = option.outcome.metrics
    if changing.scaled and decision.tiers_win and not changing.fixed.tiers_win:
        yield "The tier pays only because the fleet scales. No measured run checks that part."
    times = [
        f"{DURATION.short(seconds)} with {tiers_text(each) or 'no tier'}"
        for each in (decision.with_tiers, decision.without_tiers)
        if each and (seconds := each.outcome.metrics.get("recovery_s")) is not None
    ]
    if times:
        yield (
            "Once it serves, a cold replica reaches nine tenths of the usual hits after "
            f"{', and '.join(times)}."
        )
    if option.candidate.scenario.serving.restarts and (failed := metrics.get("failed_requests")):
        yield (
            f"A restart at the peak fails {counted(failed, 'request')}; the hour still meets the "
            "SLO."
        )
