"""How far the money moves when an assumption is off.

Each swing was simulated or repriced, and none is estimated.
"""

from dataclasses import dataclass
from typing import Literal

from sim.decision.bill import Option
from sim.decision.decide import Decision
from sim.decision.sensitivity import StressedDecision
from sim.search.perturbation import Perturbation

_PRICE_ERROR = 0.25  # an assumption
_SHOWN = 3


@dataclass(frozen=True)
class Swing:
    """Its cause is a perturbation, or else a price."""

    of_saving: bool  # if not, it is of the bill, where no tier is recommended
    before_usd: float
    after_usd: float
    perturbation: Perturbation | None = None
    priced: Literal["accelerators", "tiers"] | None = None
    price_factor: float = 1.0

    @property
    def change_usd(self) -> float:
        return self.after_usd - self.before_usd


def main_swings(decision: Decision, stressed: list[StressedDecision]) -> list[Swing]:
    if decision.recommended is None:
        return []
    of_saving = bool(decision.saves_usd_per_month)

    def repriced(accelerators: float, tiers: float) -> float:
        def usd(option: Option) -> float:
            return option.bill.scaled(accelerators, tiers).total

        cheapest = min(map(usd, decision.eligible))
        return (
            usd(decision.without_tiers) - cheapest
            if of_saving and decision.without_tiers
            else cheapest
        )

    before = decision.saves_usd_per_month or decision.recommended.usd_per_month
    cheaper = 1 - _PRICE_ERROR
    dearer = 1 + _PRICE_ERROR
    swings = [
        Swing(of_saving, before, repriced(cheaper, 1), priced="accelerators", price_factor=cheaper)
    ]
    if decision.tiers_win:
        swings.append(
            Swing(of_saving, before, repriced(1, dearer), priced="tiers", price_factor=dearer)
        )
    for each in stressed:
        bill = each.choice.usd_per_month if each.choice else None
        after = each.saves_usd_per_month if of_saving else bill
        if after is not None:
            swings.append(Swing(of_saving, before, after, each.perturbation))
    return sorted(swings, key=lambda swing: -abs(swing.change_usd))[:_SHOWN]
