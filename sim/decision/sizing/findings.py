"""Everything that is found about one scenario, for `run` and for each point of a sweep."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from sim.decision.fleet_tests.errors import Errors, known_errors
from sim.decision.fleet_tests.offered_load import offered_load
from sim.decision.fleet_tests.period import PERIOD_REQUESTS, PERIOD_REQUESTS_BESIDE_DECISION
from sim.decision.fleet_tests.slo_test import Rigour, SloTest
from sim.decision.runner.study import Study, both, together
from sim.decision.sizing.at_load import AtLoad, compare_at_load, shared_window
from sim.decision.sizing.choice import choose_at_full_load
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.diagnosis import Diagnosis, diagnose
from sim.decision.sizing.obstacles import Obstacle, check_context, load_obstacle, replica_obstacle
from sim.decision.sizing.ranking_sensitivity import RankingSensitivity, over_seeds, stress_ranking
from sim.decision.sizing.sizing import Sizing, examine, own_goodputs, size_fleet
from sim.decision.sizing.space import spaces_of
from sim.decision.sizing.swings import Swing, main_swings
from sim.decision.sizing.tier_value import TierValue, tier_values
from sim.decision.sizing.tiers import tiers_of
from sim.decision.sizing.users import with_users_as_rate
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.workload import Trace, WorkloadSpec, is_benchmark
from sim.inputs.workload.build import build_workload
from sim.inputs.workload.users import total_users

# Up to this many, the ranking is stressed unasked, which takes up to three times its runs.
STRESS_REQUESTS = 5000


@dataclass(frozen=True)
class Depth:
    """How much to find out. None leaves it to the size of the job."""

    search: bool | None
    stress_ranking: bool | None
    stress_decision: bool
    seeds: int = 1
    in_full: bool = False  # whether to keep each request, and to find load curves and headroom
    timeline: bool = False
    provisional: bool = False  # whether to decide from short runs first


@dataclass(frozen=True)
class Findings:
    """Exactly one of `obstacle`, `sizing` and `full_load` is set."""

    written: Scenario  # as the user wrote it; `scenario` has a rate in place of any `users`
    at_load: AtLoad
    sensitivity: RankingSensitivity = field(default_factory=RankingSensitivity)
    obstacle: Obstacle | None = None
    sizing: Sizing | None = None
    full_load: Decision | None = None
    diagnosis: Diagnosis | None = None  # where the scenario has observed figures

    @property
    def scenario(self) -> Scenario:
        return self.at_load.scenario

    @property
    def has_verdict(self) -> bool:
        """A trace that does not say what could be reused has none, unless caching wins even so."""
        if self.diagnosis and self.diagnosis.withholds_verdict:
            return False
        if self.obstacle is Obstacle.COLD_TIER:
            return False
        return self.at_load.traffic["reuse_known"] or bool(self.at_load.ranking.worth_it)

    @property
    def decision(self) -> Decision | None:
        """The decision on a fleet, or else the one at full load."""
        return self.sizing.decision if self.sizing else self.full_load

    @property
    def pays(self) -> bool | None:
        caches = {policy.caches for policy in self.scenario.policies}
        if self.decision is None or self.decision.recommended is None or len(caches) < 2:
            return None
        return self.decision.caching_wins

    @property
    def tiers_pay(self) -> bool | None:
        has_tiers = any(tiers_of(self.scenario, policy) for policy in self.scenario.policies)
        if self.decision is None or self.decision.recommended is None or not has_tiers:
            return None
        return self.decision.tiers_win

    @property
    def cheapest(self) -> str | None:
        recommended = self.decision.recommended if self.decision else None
        return recommended.name if recommended else None

    # The next three follow the decision. Only where there is none do they rank the plain runs.

    @property
    def worth_it(self) -> bool | None:
        if self.decision:
            return self.pays
        return self.at_load.ranking.worth_it if self.has_verdict else None

    @property
    def tiers_worth_it(self) -> bool | None:
        if self.decision:
            return self.tiers_pay
        return self.at_load.ranking.tiers_worth_it if self.has_verdict else None

    @property
    def best(self) -> str | None:
        return self.cheapest if self.decision else self.at_load.ranking.best

    @property
    def robust(self) -> bool | None:
        """Whether the decision, or else the ranking, held in every test that was made."""
        tests = [self.sensitivity.robust, self.sizing.sure if self.sizing else None]
        return None if tests == [None, None] else False not in tests

    @cached_property
    def tier_values(self) -> dict[str, TierValue]:
        return tier_values(self.decision) if self.decision else {}

    @property
    def swings(self) -> list[Swing]:
        if self.sizing:
            return self.sizing.swings
        return main_swings(self.full_load, []) if self.full_load else []

    @cached_property
    def errors(self) -> Errors:
        if self.sizing:
            return self.sizing.errors
        return known_errors(self.scenario, self.at_load.traffic["longest_prompt_tokens"])


Tell = Callable[[Findings], None]


def find(written: Scenario, depth: Depth, tell: Tell = lambda _: None) -> Study[Findings]:
    """`tell` gets the latencies, any provisional decision, and then the confirmed decision."""
    scenario = yield from with_users_as_rate(written, sizes_fleet=depth.search is not False)
    most_requests = PERIOD_REQUESTS if depth.search is False else PERIOD_REQUESTS_BESIDE_DECISION
    first = compare_at_load(scenario, most_requests, detail=depth.in_full, timeline=depth.timeline)
    other_seeds = [
        compare_at_load(scenario.tuned(seed=scenario.seed + offset), most_requests)
        for offset in range(1, depth.seeds)
    ]
    runs, diagnosis = yield from both(together([first, *other_seeds]), diagnose(scenario))
    check_context(scenario, runs[0].traffic["longest_prompt_tokens"])
    pending = Findings(written, runs[0], obstacle=Obstacle.PENDING, diagnosis=diagnosis)
    tell(pending)
    findings = yield from _in_money(pending, depth, tell)
    return replace(findings, sensitivity=(yield from _sensitivity(findings, runs, depth)))


def _sensitivity(findings: Findings, runs: list[AtLoad], depth: Depth) -> Study[RankingSensitivity]:
    """The ranking at this load is stressed only where no fleet was sized."""
    at_load = findings.at_load
    is_wanted = depth.stress_ranking
    if is_wanted is None:
        is_wanted = at_load.traffic["requests"] <= STRESS_REQUESTS
    is_judged = at_load.ranking.worth_it is not None or at_load.ranking.tiers_worth_it is not None
    stressed = None
    if is_wanted and is_judged and findings.sizing is None and findings.has_verdict:
        stressed = yield from stress_ranking(at_load)
    return RankingSensitivity(stressed, over_seeds(runs) if len(runs) > 1 else None)


def _in_money(pending: Findings, depth: Depth, tell: Tell) -> Study[Findings]:
    if obstacle := _obstacle(pending, depth.search):
        return replace(pending, obstacle=obstacle)
    if pending.at_load.traffic["open_loop"]:
        return (yield from _with_sized_fleet(pending, depth, tell))
    run_options = shared_window(pending.scenario)
    run_options |= {"detail": depth.in_full, "timeline": depth.timeline}
    decision = yield from choose_at_full_load(
        pending.scenario, run_options, tries_other_sizes=depth.search is not False
    )
    return replace(pending, obstacle=None, full_load=decision)


def _with_sized_fleet(pending: Findings, depth: Depth, tell: Tell) -> Study[Findings]:
    scenario = pending.scenario
    load = offered_load(scenario)
    assert load
    if obstacle := load_obstacle(scenario, load, asked=bool(depth.search)):
        return replace(pending, obstacle=obstacle)

    def findings_of(sizing: Sizing) -> Findings:
        sizing = replace(sizing, users=total_users(pending.written.workload))
        return replace(pending, obstacle=None, sizing=sizing)

    spaces = spaces_of(scenario)
    test = SloTest.at_confidence(scenario, load)
    if depth.provisional:
        rough = yield from size_fleet(scenario, spaces, replace(test, rigour=Rigour.ROUGH))
        if not rough.has_cold_rival:
            tell(findings_of(rough))
    sizing = yield from size_fleet(scenario, spaces, test)
    if sizing.has_cold_rival:
        return replace(pending, obstacle=Obstacle.COLD_TIER)
    tell(findings_of(sizing))
    sizing, goodputs = yield from both(
        examine(
            sizing, stress=depth.stress_decision, in_full=depth.in_full, neighbours=depth.in_full
        ),
        own_goodputs(scenario, load, with_curves=depth.in_full),
    )
    return findings_of(replace(sizing, goodputs=goodputs))


def _obstacle(findings: Findings, search: bool | None) -> Obstacle | None:
    scenario = findings.scenario
    open_loop = findings.at_load.traffic["open_loop"]
    if findings.diagnosis and findings.diagnosis.withholds_verdict:
        return Obstacle.MISMATCH
    if _is_paced(scenario.workload):
        return Obstacle.PACED_BENCHMARK
    if not findings.has_verdict:
        return Obstacle.UNKNOWN_REUSE
    if obstacle := replica_obstacle(scenario):
        return obstacle
    if not open_loop:
        return Obstacle.IDLE_SESSIONS if _only_waits(scenario) else None
    return Obstacle.NOT_ASKED if search is False else None


def _is_paced(spec: WorkloadSpec) -> bool:
    """Return whether a benchmark sends at rates of its own, which leave the fleet idle whatever the
    policy.
    """
    if not is_benchmark(spec) or getattr(spec, "lockstep", False):
        return False
    return not all(part.concurrency for part in getattr(spec, "stages", None) or [spec])


def _only_waits(scenario: Scenario) -> bool:
    """Return whether a trace's sessions all start at once, and then last as long as their
    pauses.
    """
    spec = scenario.workload
    unpaced = isinstance(spec, Trace) and not spec.concurrency
    return unpaced and any(
        request.think_s for request in build_workload(spec, scenario.seed).requests
    )
