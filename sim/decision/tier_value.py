"""What each tier is worth: the cheapest option that has it against the cheapest that does not."""

from dataclasses import dataclass

from sim.decision.bill import Option
from sim.decision.decide import Decision
from sim.measure.money import billed_gb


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
    found = [option for options in decision.found.values() for option in options]
    names = dict.fromkeys(name for option in found for name in option.candidate.tiers)
    return {
        name: _value(decision, name, [each for each in found if name in each.candidate.tiers])
        for name in names
    }


def _value(decision: Decision, name: str, having: list[Option]) -> TierValue:
    credited = [option for option in having if option.uses_what_it_buys]
    best = decision.cheapest(credited or having)
    assert best
    rival = decision.cheapest(
        option for option in decision.eligible if name not in option.candidate.tiers
    )
    by_size: dict[float, Option] = {}
    for option in sorted(
        having, key=lambda option: (option.tier_bytes[name], option.usd_per_month)
    ):
        by_size.setdefault(option.tier_bytes[name], option)
    if rival is None:
        breakeven = None
    else:
        limit_usd = rival.usd_per_month / (1 + decision.margin)
        breakeven = max([0.0, *(_breakeven(option, name, limit_usd) for option in credited)])
    if rival and not (credited and decision.beats(best.usd_per_month, rival.usd_per_month)):
        knee_bytes: float | None = 0.0
    else:
        knee_bytes = best.tier_bytes[name] if best.tier_bytes[name] < max(by_size) else None
    return TierValue(name, best, rival, by_size, breakeven, knee_bytes, decision.margin)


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
