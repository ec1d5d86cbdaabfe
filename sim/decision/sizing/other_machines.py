"""What the decision would be if the machine or the traffic turned out otherwise.

These decisions only inform. They say what a tier can waste, and what a measurement could save.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sim.decision.fleet_tests.machine import STATED_CONFIDENCE, TYPICAL, Machine
from sim.decision.fleet_tests.slo_test import Rigour, SloTest
from sim.decision.runner.study import Study, together
from sim.decision.sizing.choice import choose
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.search import with_and_without_tiers
from sim.decision.sizing.space import Fleets, Space

_LESS_REUSE = 0.75  # an assumption, since nothing measures how well a user knows the traffic


@dataclass(frozen=True)
class WhatIf:
    test: SloTest
    decision: Decision
    step_stretch: float  # how many times its predicted time a step takes

    def agrees_with(self, sized: Decision) -> bool:
        """Return whether the choice between a tier and none is the same, or costs nothing."""
        if self.decision.recommended is None:
            return False
        tiered = sized.with_tiers
        is_free = tiered is not None and not tiered.bill.tiers_total
        if is_free and (sized.tiers_win or self.decision.is_tie):
            return True
        return self.decision.tiers_win == sized.tiers_win

    def wasted_usd_per_month(self, sized: Decision) -> float:
        """Return what the recommended tiers cost for nothing here."""
        plain = self.decision.without_tiers
        if sized.recommended is None or plain is None or self.decision.tiers_win:
            return 0.0
        tiers_usd = sized.recommended.bill.tiers_total
        extra_usd = sized.recommended.usd_per_month - plain.usd_per_month
        return max(0.0, min(tiers_usd, extra_usd))


def on_other_machines(
    spaces: Sequence[Space], test: SloTest, sized: Decision
) -> Study[list[WhatIf]]:
    """Decide on the slow, the typical and the fast machine, except the one that was sized for.

    A low confidence does not make the error smaller, so the machines are at least the stated error
    apart.
    """
    confidence = max(spaces[0].scenario.slo.confidence, STATED_CONFIDENCE)
    longest = test.load.longest_prompt_tokens
    machines = [Machine.slow(confidence, longest), TYPICAL, Machine.fast(confidence, longest)]
    studies = []
    for machine in machines:
        if machine.step_errors == test.machine.step_errors:
            continue
        # The answer names the fleets of all but the fast machine, so those must hold.
        if machine.step_errors >= 0:
            studies.append(_as_a_run_would(spaces, replace(test, machine=machine), sized))
        else:
            studies.append(_quickly(spaces, replace(test, machine=machine), sized))
    return together(studies)


def with_less_reuse(spaces: Sequence[Space], test: SloTest, sized: Decision) -> Study[WhatIf]:
    return _quickly(spaces, replace(test, reuse_share=_LESS_REUSE), sized)


def leading_spaces(spaces: Sequence[Space], sized: Decision) -> tuple[Space, Space | None]:
    """Return the spaces of the best policy without tiers, and of the best with them."""
    if sized.with_tiers:
        tiered: Space | None = sized.with_tiers.space
    else:
        tiered = next((space for space in spaces if space.scales), None)
    if sized.without_tiers:
        return sized.without_tiers.space, tiered
    return tiered or spaces[0], tiered


def _as_a_run_would(spaces: Sequence[Space], test: SloTest, sized: Decision) -> Study[WhatIf]:
    """Walk the leaders as a run on this machine would, so that the two give the same answer."""
    leaders = list(dict.fromkeys(filter(None, leading_spaces(spaces, sized))))
    others = [space for space in spaces if space not in leaders]
    bounded = [half for space in others for half in with_and_without_tiers(space)]
    return _what_if(test, leaders, bounded)


def _quickly(spaces: Sequence[Space], test: SloTest, sized: Decision) -> Study[WhatIf]:
    test = replace(test, rigour=Rigour.QUICK)
    plain, tiered = leading_spaces(spaces, sized)
    fixed_plain = sized.among(lambda option: not option.is_scaled).without_tiers
    start = fixed_plain.candidate.replicas if fixed_plain else None
    unbounded = [replace(plain, fleets=Fleets.WITHOUT_TIERS, start=start)]
    bounded = [tiered.only(Fleets.WITH_TIERS)] if tiered else []
    return _what_if(test, unbounded, bounded)


def _what_if(test: SloTest, unbounded: list[Space], bounded: list[Space]) -> Study[WhatIf]:
    decision = yield from choose(test, unbounded, bounded)
    return WhatIf(test, decision, test.machine.step_stretch(unbounded[0].scenario))
