"""How far the money moves when an assumption is off.

Each swing was simulated or repriced, and none is estimated.
"""

from dataclasses import dataclass
from typing import Literal

from sim.decision.sizing.bill import is_owned
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.option import Option
from sim.decision.sizing.other_machines import WhatIf

_PRICE_ERROR = 0.25  # an assumption
_SHOWN = 3


@dataclass(frozen=True)
class Swing:
    """Its cause is a what-if, or else a price."""

    of_saving: bool  # if not, it is of the bill, where no tier is recommended
    before_usd: float
    after_usd: float
    what_if: WhatIf | None = None
    priced: Literal["accelerators", "tiers"] | None = None
    price_factor: float = 1.0

    @property
    def change_usd(self) -> float:
        return self.after_usd - self.before_usd


def main_swings(decision: Decision, what_ifs: list[WhatIf]) -> list[Swing]:
    if decision.recommended is None or is_owned(decision.recommended.candidate.scenario):
        return []
    of_saving = bool(decision.saves_usd_per_month)
    before_usd = decision.saves_usd_per_month or decision.recommended.usd_per_month

    def repriced(accelerators: float, tiers: float) -> float:
        def usd(option: Option) -> float:
            return option.bill.scaled(accelerators, tiers).total

        lowest_usd = min(map(usd, decision.eligible))
        if of_saving and decision.without_tiers:
            return usd(decision.without_tiers) - lowest_usd
        return lowest_usd

    cheaper = 1 - _PRICE_ERROR
    dearer = 1 + _PRICE_ERROR
    swings = [Swing(of_saving, before_usd, repriced(cheaper, 1), None, "accelerators", cheaper)]
    if decision.tiers_win:
        swings.append(Swing(of_saving, before_usd, repriced(1, dearer), None, "tiers", dearer))
    for what_if in what_ifs:
        option = what_if.decision.recommended
        if option is None:
            continue
        after_usd = what_if.decision.saves_usd_per_month if of_saving else option.usd_per_month
        if after_usd is not None:
            swings.append(Swing(of_saving, before_usd, after_usd, what_if))
    return sorted(swings, key=lambda swing: -abs(swing.change_usd))[:_SHOWN]
