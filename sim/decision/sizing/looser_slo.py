"""What a looser SLO would cost, where many requests miss this one even on an idle fleet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sim.decision.fleet_tests.slo_test import SloTest
from sim.decision.runner.study import Study
from sim.decision.sizing.candidate import Overrides
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.option import Option
from sim.decision.sizing.other_machines import leading_spaces
from sim.decision.sizing.search import Rules, search, with_and_without_tiers
from sim.decision.sizing.space import Space
from sim.units import DURATION

_MUCH = 1 / 3  # of the misses that the SLO allows
_LOOSENING = 2  # times the limit that is missed


@dataclass(frozen=True)
class LooserSlo:
    idle_miss_share: float  # of all requests
    change: Overrides
    option: Option | None  # None if no cheaper fleet meets the looser SLO


def price_looser_slo(
    spaces: Sequence[Space], test: SloTest, sized: Decision
) -> Study[LooserSlo | None]:
    option = sized.recommended or nearest_miss(sized)
    if option is None or option.is_scaled:
        return None
    slo = option.candidate.scenario.slo
    margin = option.outcome.slo_margin
    if margin["idle_miss_share"] <= _MUCH * (1 - slo.attainment):
        return None
    if margin["ttft_s"] * slo.tpot_s >= margin["tpot_s"] * slo.ttft_s:
        change = {"slo.ttft": DURATION.exact(_LOOSENING * slo.ttft_s)}
    else:
        change = {"slo.tpot": DURATION.exact(_LOOSENING * slo.tpot_s)}

    plain, tiered = leading_spaces(spaces, sized)
    leader = tiered or plain
    looser = Space(leader.scenario.with_overrides(change), leader.policy, leader.limits, change)
    bill_usd = sized.recommended.ranking_usd if sized.recommended else float("inf")
    rules = Rules(lambda space, has_tiers: ["all"], lambda space, usd: min(usd, bill_usd))
    trials = yield from search(test, [], with_and_without_tiers(looser), rules)
    best = replace(sized, trials=trials, free_tier=None).recommended
    is_cheaper = best is not None and best.ranking_usd < bill_usd
    return LooserSlo(margin["idle_miss_share"], change, best if is_cheaper else None)


def nearest_miss(decision: Decision) -> Option | None:
    failed = [option for option in decision.trials if not option.passed]
    return min(failed, key=lambda option: option.outcome.slo_margin["slo_ratio"], default=None)
