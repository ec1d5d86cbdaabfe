"""Everything that is found about one scenario, for `run` and for each point of a sweep."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from sim.decision.at_load import AtLoad, compare_at_load, shared_window
from sim.decision.decide import Decision
from sim.decision.diagnosis import Diagnosis, diagnose
from sim.decision.errors import Errors, known_errors
from sim.decision.free_changes import try_free_changes
from sim.decision.full_load import decide_at_full_load
from sim.decision.obstacles import Obstacle, load_obstacle, replica_obstacle
from sim.decision.ranking_sensitivity import RankingSensitivity, over_seeds, stress_ranking
from sim.decision.sizing import Sizing, examine, own_goodputs, size_fleet, with_changes
from sim.decision.swings import Swing, main_swings
from sim.decision.tier_value import TierValue, tier_values
from sim.decision.tiers import tiers_of
from sim.experiment.study import Study, both, together
from sim.search.offered_load import offered_load
from sim.search.period import PERIOD_REQUESTS, PERIOD_REQUESTS_BESIDE_DECISION
from sim.search.slo_test import RoughTest, SloTest
from sim.spec.scenario import Scenario
from sim.spec.workload import Trace, WorkloadSpec, is_benchmark
from sim.workload.build import build_workload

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
        """A trace that does not say what could be reused gives none, unless caching wins even
        so.
        """
        if self.diagnosis and self.diagnosis.withholds_verdict:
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
    def robust(self) -> bool | None:
        """Whether the verdict held in every test that was made, of the decision or of the
        ranking.
        """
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
        of_decision = self.sizing.errors if self.sizing else None
        return of_decision or known_errors(
            self.scenario, self.at_load.traffic["longest_prompt_tokens"]
        )


def find(
    scenario: Scenario, depth: Depth, tell: Callable[[Findings], None] = lambda _: None
) -> Study[Findings]:
    """`tell` is given the latencies, any provisional decision, and then the decision before it has
    been stressed.
    """
    others = [scenario.tuned(seed=scenario.seed + offset) for offset in range(1, depth.seeds)]
    most = PERIOD_REQUESTS if depth.search is False else PERIOD_REQUESTS_BESIDE_DECISION
    first = compare_at_load(scenario, most, detail=depth.in_full, timeline=depth.timeline)
    runs, diagnosis = yield from both(
        together([first, *(compare_at_load(other, most) for other in others)]), diagnose(scenario)
    )
    pending = Findings(runs[0], obstacle=Obstacle.PENDING, diagnosis=diagnosis)
    tell(pending)
    findings = yield from _in_money(pending, depth, tell)
    return replace(findings, sensitivity=(yield from _sensitivity(findings, runs, depth)))


def _sensitivity(findings: Findings, runs: list[AtLoad], depth: Depth) -> Study[RankingSensitivity]:
    at_load = findings.at_load
    wanted = (
        at_load.traffic["requests"] <= STRESS_REQUESTS
        if depth.stress_ranking is None
        else depth.stress_ranking
    )
    is_judged = at_load.ranking.worth_it is not None or at_load.ranking.tiers_worth_it is not None
    # Only the verdict that leads is stressed.
    leads = findings.sizing is None or not findings.sizing.offers_tiers
    under_errors = None
    if wanted and leads and is_judged and findings.has_verdict:
        under_errors = yield from stress_ranking(at_load, findings.errors.assumed_compute_error)
    return RankingSensitivity(under_errors, over_seeds(runs) if len(runs) > 1 else None)


def _in_money(pending: Findings, depth: Depth, tell: Callable[[Findings], None]) -> Study[Findings]:
    at_load = pending.at_load
    scenario = at_load.scenario
    if obstacle := _obstacle(pending, depth.search):
        return replace(pending, obstacle=obstacle)
    if not at_load.traffic["open_loop"]:
        run_options = shared_window(scenario) | {
            "detail": depth.in_full,
            "timeline": depth.timeline,
        }
        decision = yield from decide_at_full_load(
            scenario, run_options, other_sizes=depth.search is not False
        )
        return replace(pending, obstacle=None, full_load=decision)
    load = offered_load(scenario)
    assert load
    if obstacle := load_obstacle(scenario, load, asked=bool(depth.search)):
        return replace(pending, obstacle=obstacle)
    if depth.provisional:
        tell(
            replace(
                pending, obstacle=None, sizing=(yield from size_fleet(scenario, RoughTest(load)))
            )
        )
    sizing = yield from with_changes((yield from size_fleet(scenario, SloTest(load))))
    tell(replace(pending, obstacle=None, sizing=sizing))
    sizing, goodputs = yield from both(
        _examined(sizing, depth), own_goodputs(scenario, load, with_curves=depth.in_full)
    )
    return replace(pending, obstacle=None, sizing=replace(sizing, goodputs=goodputs))


def _examined(sizing: Sizing, depth: Depth) -> Study[Sizing]:
    examined = examine(sizing, stress=depth.stress_decision, in_full=depth.in_full)
    if not depth.in_full:
        return (yield from examined)
    sizing, free_changes = yield from both(
        examined, try_free_changes(sizing.steady, sizing.frontiers)
    )
    return replace(sizing, free_changes=free_changes)


def _obstacle(findings: Findings, search: bool | None) -> Obstacle | None:
    scenario = findings.scenario
    open_loop = findings.at_load.traffic["open_loop"]
    if findings.diagnosis and findings.diagnosis.withholds_verdict:
        return Obstacle.MISMATCH
    if _is_paced(scenario.workload):
        return Obstacle.PACED_BENCHMARK
    if not findings.has_verdict:
        return Obstacle.UNKNOWN_REUSE
    if not open_loop:
        return Obstacle.IDLE_SESSIONS if _only_waits(scenario) else None
    if search is False:
        return Obstacle.NOT_ASKED
    return replica_obstacle(scenario)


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
