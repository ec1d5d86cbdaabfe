"""Work out what each cache tier is worth, by comparing the cheapest fleets with and without it."""

from dataclasses import dataclass

from sim.decision.sizing.decide import Decision
from sim.decision.sizing.option import Option
from sim.simulator.metrics.money import billed_gb


@dataclass(frozen=True)
class TierValue:
    name: str
    best: Option  # the cheapest fleet that has the tier
    rival: Option | None  # the cheapest fleet that does not
    by_size: dict[float, Option]  # the cheapest passing fleet at each tier size, smallest first
    breakeven_usd_per_gb_month: float | None  # None if no fleet meets the SLO without the tier
    # The size that saves most. It is 0 if no size pays, and None if a larger one might save more.
    knee_bytes: float | None
    margin: float  # two bills that differ by less than this share are equal

    def saving_of(self, option: Option) -> float | None:
        if self.rival is None:
            return None
        return self.rival.usd_per_month - option.usd_per_month


def tier_values(decision: Decision) -> dict[str, TierValue]:
    values = {}
    for option in decision.passed:
        for name in option.candidate.tiers:
            if name not in values:
                values[name] = _value_of_tier(decision, name)
    return values


def _value_of_tier(decision: Decision, name: str) -> TierValue:
    with_tier = [option for option in decision.passed if name in option.candidate.tiers]
    reading_tier = [option for option in with_tier if option.reads_its_tiers]
    best = decision.cheapest(reading_tier or with_tier)
    assert best
    rival = decision.among(lambda option: name not in option.candidate.tiers).recommended

    by_size: dict[float, Option] = {}
    with_tier.sort(key=lambda option: (option.tier_bytes[name], option.usd_per_month))
    for option in with_tier:
        by_size.setdefault(option.tier_bytes[name], option)

    breakeven_price = None
    tier_pays = True
    if rival:
        limit_usd = rival.usd_per_month / (1 + decision.tie_share)
        prices = [_breakeven_price(option, name, limit_usd) for option in reading_tier]
        breakeven_price = max([0.0, *prices])
        tier_pays = bool(reading_tier) and decision.beats(best, rival)

    knee_bytes: float | None
    if not tier_pays:
        knee_bytes = 0.0
    elif best.tier_bytes[name] < max(by_size):
        knee_bytes = best.tier_bytes[name]
    else:
        knee_bytes = None  # the largest size that passed is the best, so a larger one may be better
    return TierValue(name, best, rival, by_size, breakeven_price, knee_bytes, decision.tie_share)


def _breakeven_price(option: Option, name: str, limit_usd: float) -> float:
    """Return the tier's price per GB-month at which the option's bill would reach the limit."""
    tier = option.candidate.tiers[name]
    gb = option.fleets * billed_gb(option.outcome.metrics["tiers"][name])
    if not gb:
        return 0.0
    capacity_usd = gb * tier.usd_per_gb_month
    flat_usd = option.fleets * (tier.usd_per_month or 0)
    rest_of_bill_usd = option.usd_per_month - capacity_usd - flat_usd
    return (limit_usd - rest_of_bill_usd) / gb
