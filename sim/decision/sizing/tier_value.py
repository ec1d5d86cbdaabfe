"""What each tier is worth: the cheapest option that has it against the cheapest that does not."""

from dataclasses import dataclass

from sim.decision.sizing.decide import Decision
from sim.decision.sizing.option import Option
from sim.simulator.metrics.money import billed_gb


@dataclass(frozen=True)
class TierValue:
    name: str
    best: Option  # the cheapest that has the tier
    rival: Option | None  # the cheapest that does not
    # The cheapest at each size of one instance that passed, smallest first.
    by_size: dict[float, Option]
    breakeven_usd_per_gb_month: float | None  # None where nothing meets the SLO without it
    knee_bytes: float | None  # 0 if no size pays, and None if the largest that was tried saves most
    margin: float  # the share of a bill within which two options tie

    def saving_of(self, option: Option) -> float | None:
        return self.rival.usd_per_month - option.usd_per_month if self.rival else None


def tier_values(decision: Decision) -> dict[str, TierValue]:
    names = dict.fromkeys(name for option in decision.passed for name in option.candidate.tiers)
    return {name: _value(decision, name) for name in names}


def _value(decision: Decision, name: str) -> TierValue:
    with_tier = [option for option in decision.passed if name in option.candidate.tiers]
    readers = [option for option in with_tier if option.reads_its_tiers]
    best = decision.cheapest(readers or with_tier)
    assert best
    rival = decision.among(lambda option: name not in option.candidate.tiers).recommended

    by_size: dict[float, Option] = {}
    with_tier.sort(key=lambda option: (option.tier_bytes[name], option.usd_per_month))
    for option in with_tier:
        by_size.setdefault(option.tier_bytes[name], option)

    breakeven = None
    if rival:
        limit_usd = rival.usd_per_month / (1 + decision.tie_share)
        breakeven = max([0.0, *(_breakeven(option, name, limit_usd) for option in readers)])

    knee_bytes: float | None = None
    if rival and not (readers and decision.beats(best, rival)):
        knee_bytes = 0.0
    elif best.tier_bytes[name] < max(by_size):
        knee_bytes = best.tier_bytes[name]
    return TierValue(name, best, rival, by_size, breakeven, knee_bytes, decision.tie_share)


def _breakeven(option: Option, name: str, limit_usd: float) -> float:
    """Return the price of a GB-month at which an option's bill reaches the limit."""
    tier = option.candidate.tiers[name]
    gb = option.fleets * billed_gb(option.outcome.metrics["tiers"][name])
    rest_usd = (
        option.usd_per_month
        - gb * tier.usd_per_gb_month
        - option.fleets * (tier.usd_per_month or 0)
    )
    return (limit_usd - rest_usd) / gb if gb else 0.0
