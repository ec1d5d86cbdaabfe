"""The autoscaled counterparts of the cheapest fixed fleets."""

import math
from dataclasses import replace

from sim.decision.fleet_tests.period_test import PeriodTest, most_replicas_of
from sim.decision.fleet_tests.scaled_day import starting_for
from sim.decision.fleet_tests.slo_test import Rigour, SloTest
from sim.decision.fleet_tests.trial import Failure
from sim.decision.runner.study import Study, both, together
from sim.decision.sizing.candidate import Candidate, Overrides, Replicas
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.headroom import with_roomy_tiers
from sim.decision.sizing.option import Option, Trials, test_in

AUTOSCALING = "serving.autoscaling"
_TIGHTENINGS = 2
_TIGHTER = 0.7  # each tightening leaves at most this share of the targets


def try_autoscaling(fixed: Decision, test: SloTest) -> Study[Trials]:
    """Try it for each policy's cheapest fleet, and for the cheapest with each set of tiers."""
    leaders = dict.fromkeys(filter(None, [*fixed.options.values(), *fixed.cheapest_by_tiers]))
    scalable = [leader for leader in leaders if could_shrink(leader) and fits_limit(leader)]
    walks = yield from together(
        _with_best_tiers(leader, test_in(leader.space, test)) for leader in scalable
    )
    return tuple(option for walk in walks for option in walk)


def could_shrink(fixed: Option) -> bool:
    return fixed.candidate.replicas.decode > fixed.space.smallest_fleet.decode


def fits_limit(fixed: Option) -> bool:
    """Return whether the autoscaler may have as many replicas as the peak takes."""
    scaling = fixed.space.scenario.serving.autoscaling
    return scaling is not None and fixed.candidate.replicas.decode <= scaling.max_replicas


def _with_best_tiers(fixed: Option, test: SloTest) -> Study[list[Option]]:
    """A fleet that shrinks has less HBM, and so may do better with more of a tier than the peak.

    Both sizes are screened, and only the cheaper is confirmed over a whole period.
    """
    if fixed.has_tiers:
        roomy = yield from with_roomy_tiers(fixed, fixed, test)
        if roomy.passed and roomy.candidate.sizes != fixed.candidate.sizes:
            quick = replace(test, rigour=Rigour.QUICK)
            small_tiers_usd, roomy_tiers_usd = yield from both(
                _scaled_usd(fixed, quick), _scaled_usd(roomy, quick)
            )
            if roomy_tiers_usd < small_tiers_usd:
                fixed = roomy
    return (yield from _with_tighter_targets(fixed, test))


def _scaled_usd(fixed: Option, test: SloTest) -> Study[float]:
    last_tried = (yield from _with_tighter_targets(fixed, test))[-1]
    return last_tried.ranking_usd if last_tried.passed else math.inf


def _with_tighter_targets(fixed: Option, steady_test: SloTest) -> Study[list[Option]]:
    """Start from the user's targets, and tighten them while they miss the SLO."""
    scaling = fixed.space.scenario.serving.autoscaling
    assert scaling
    peak_replicas = fixed.candidate.replicas.decode
    test = PeriodTest(steady_test, peak_replicas)
    targets = {metric: target for metric, target in scaling.target if target}
    options = []
    share = 1.0
    tighter: Overrides = {}
    for _ in range(1 + _TIGHTENINGS):
        candidate = _autoscaled(fixed, steady_test, tighter)
        trial = yield from test.trial(candidate.scenario)
        options.append(Option(fixed.space, candidate, trial))
        if trial.failure is not Failure.SLO or not targets:
            break
        share *= min(_TIGHTER, most_replicas_of(trial.outcome) / (peak_replicas + 1))
        tighter = {
            f"{AUTOSCALING}.target.{metric}": float(f"{share * target:.2g}")
            for metric, target in targets.items()
        }
    return options


def _autoscaled(fixed: Option, test: SloTest, targets: Overrides) -> Candidate:
    """The fleet starts with as many replicas as the period's first step takes."""
    scenario = fixed.space.scenario
    shape = test.load.over_time
    first_share = shape.factors[0] / shape.peak if shape else 1
    started = starting_for(scenario, first_share, fixed.candidate.replicas.decode)
    changes = {"serving.replicas": started.serving.replicas, **targets}
    overrides = dict(fixed.candidate.overrides)
    del overrides[AUTOSCALING]
    return Candidate(
        fixed.candidate.scenario.tuned(serving=scenario.with_overrides(changes).serving),
        Replicas(started.serving.replicas),
        overrides | changes,
        fixed.candidate.variant,
    )
