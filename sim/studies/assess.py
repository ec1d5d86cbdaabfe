"""From the runs of a scenario's policies to its verdict, for `run` and for each point of a sweep."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sim.experiment.study import Study, together
from sim.measure.settling import Cause
from sim.measure.types import Policies, TrafficFacts
from sim.physics.kv import stored_layout
from sim.physics.ledger import pool_ledgers
from sim.spec.scenario import AUTO, Scenario
from sim.spec.workload import endless_parts
from sim.studies.baselines import bare_policies
from sim.studies.cautions import cautions, unfilled_tiers
from sim.studies.compare import Outcomes, compare, metrics_of, traffic_of
from sim.studies.money import Money
from sim.studies.money_text import money_text, size_advice
from sim.studies.reasons import Evidence, reasons
from sim.studies.verdict import MEASURE_NAMES, Ranking, Verdict, comparison_text, rank, speed_headline
from sim.workload.traces.replay import NO_PREFIXES

_REMEDIES: dict[Cause, str] = {
    "caches": "the caches were still filling",
    "sessions": "the sessions were still building up",
    "requests": "the run is short beside one request",
}


@dataclass(frozen=True)
class Compared:
    """Every policy at the scenario's own load."""

    scenario: Scenario
    outcomes: Outcomes  # of the scenario's policies
    with_bare: Policies  # their metrics, and those of the baselines without tiers
    ranking: Ranking

    @property
    def policies(self) -> Policies:
        return {name: self.with_bare[name] for name in self.outcomes}

    @property
    def traffic(self) -> TrafficFacts:
        return traffic_of(self.outcomes)


def compare_all(scenario: Scenario, **options: Any) -> Study[Compared]:
    outcomes, bare = yield from together([compare(scenario, **options), compare(scenario, bare_policies(scenario))])
    metrics = metrics_of(bare | outcomes, scenario)
    return Compared(scenario, outcomes, metrics, rank(scenario, metrics))


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    details: dict[str, Any]  # the figures of the whole scenario that the verdict rests on
    warnings: list[str]


def assess(compared: Compared, money: Money | str, doubt: str | None = None) -> Assessment:
    """`money` is the answer in money, or why there is none. `doubt` is what could turn the verdict at this load."""
    scenario, ranking, policies, traffic = compared.scenario, compared.ranking, compared.policies, compared.traffic
    serving, known = scenario.serving, traffic["reuse_known"]
    ledger = pool_ledgers(scenario)[0]
    found = None if isinstance(money, str) else money
    worth = found.worth if found else None
    evidence = Evidence(
        scenario,
        policies,
        ranking,
        worth,
        ideal_hit_rate=traffic["ideal_hit_rate"],
        working_set_bytes=traffic["working_set_bytes"],
        hbm_bytes=ledger.capacity_bytes * serving.entry_replicas,
        typical_prefix_tokens=traffic["typical_prefix_tokens"],
    )
    unsettled = _unsettled_text(compared)
    verdict = Verdict(
        pays=worth and worth.pays,
        tiers_pay=worth and worth.tiers_pay,
        cheapest=worth and worth.cheapest,
        worth_it=ranking.worth_it,
        tiers_worth_it=ranking.tiers_worth_it,
        best=ranking.best,
        text=" ".join(filter(None, (unsettled, _text(compared, money, doubt)))),
        reasons=[*(size_advice(found).values() if found else ()), *reasons(evidence)],
        caching_gain=ranking.caching_gain,
        tier_gain=ranking.tier_gain,
        robust=None,
    )
    if not known and not ranking.worth_it:
        verdict.update(dict.fromkeys(("worth_it", "tiers_worth_it", "pays", "tiers_pay", "cheapest")))
        verdict.update(text=f"No verdict. {NO_PREFIXES}", reasons=[NO_PREFIXES])
    details = {
        "kv_bytes_per_token": stored_layout(scenario.model, serving).growth_bytes,
        "kv_capacity_tokens": ledger.capacity_tokens,
        "ideal_hit_rate": evidence.ideal_hit_rate if known else None,
        "working_set_bytes": evidence.working_set_bytes if known else None,
        "capacity": found and found.capacity_figures(),
        "tier_values": found and found.tier_values(),
    }
    warnings = [
        *filter(None, [unsettled]),
        *_search_cautions(found),
        *cautions(scenario, traffic["longest_prompt_tokens"], traffic["notes"]),
        *unfilled_tiers(scenario, policies),
    ]
    return Assessment(verdict, details, warnings)


def _text(compared: Compared, money: Money | str, doubt: str | None) -> str:
    scenario, ranking = compared.scenario, compared.ranking
    comparison = comparison_text(scenario, compared.policies, ranking)
    if not isinstance(money, str):
        close = f" Too close to call on {MEASURE_NAMES[scenario.objective]}: {doubt}." if doubt else ""
        return f"{money_text(money, ranking)} {comparison}{close}"
    text = f"{speed_headline(scenario, ranking)} {comparison} This does not say whether it pays: {money}."
    return f"Too close to call: {doubt}. As simulated: {text}" if doubt else text


def _unsettled_text(compared: Compared) -> str | None:
    scenario = compared.scenario
    causes = [c for c in _REMEDIES if any(c in outcome.summary["unsettled"] for outcome in compared.outcomes.values())]
    if not causes:
        return None
    if scenario.warmup != AUTO:
        remedy = "set `warmup: auto`" + ("" if endless_parts(scenario.workload) else ", or use more requests")
    elif endless_parts(scenario.workload):
        remedy = "the longest warm-up was not enough, so try a smaller fleet, rate or tier in proportion"
    else:
        remedy = "use more requests"
    what = " and ".join(_REMEDIES[cause] for cause in causes)
    return f"This run has not settled: {what}, so its latencies and hits are not those of a long run; {remedy}."


def _search_cautions(money: Money | None) -> Iterator[str]:
    costs = money.worth.costs if money else {}
    if cold := [name for name, cost in costs.items() if cost.capacity and cost.capacity.nearest.summary["unsettled"]]:
        names = ", ".join(f"'{name}'" for name in cold)
        yield f"The capacity of {names} comes from runs that had not settled, so a long run may differ."
