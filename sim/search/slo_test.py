"""The one test: does a set-up meet the SLO for good, with a little headroom?"""

import math
from dataclasses import dataclass
from functools import partial

from sim.experiment.study import Study, simulate
from sim.experiment.task import Outcome
from sim.search.offered_load import LONG, SHORT, DrawnLoad, OfferedLoad
from sim.search.perturbation import Perturbation
from sim.spec.scenario import Scenario

# These are times the traffic. The cheapest of many fleets is also the luckiest, so it must have
# some to spare.
HEADROOM = 1.05
# A cache can make a cliff: a burst evicts it, the misses slow the fleet, and it never recovers.
# Over months a rarer burst comes than any in a run, and in runs ten times as long collapses began
# at rates an eighth lower.
CLIFF_HEADROOM = 1.2
# A fleet needs no such headroom if it would recover: if in a flood it still serves the traffic, and
# some of a backlog.
FLOOD = 1.5
RECOVERY_HEADROOM = 1.1
SEEDS = 3

_KEPT_HITS = 0.9  # of its hit rate: a cache that keeps less under more traffic has collapsed
_LEAST_HITS = 0.1  # a fleet that hits less does not depend on its cache
# To the SLO: a run that collapsed late shows this, though its backlog has no trend yet.
_SWAMPED_RATIO = 3
_HOPELESS_RATIO = 1.25  # to the SLO, in a short run, beyond twice its error
_COMFORTABLE_RATIO = 0.85  # to the SLO: below it, a run with more traffic is likely to pass too


def meets_slo(outcome: Outcome) -> bool:
    return outcome.slo_margin["slo_ratio"] <= 1 and not outcome.metrics["overloaded"]


def has_collapsed(heavier: Outcome, lighter: Outcome) -> bool:
    """Return whether more traffic has swamped a fleet and cost it much of its cache."""
    hit_rate = lighter.metrics["hit_rate"]
    lost_hits = hit_rate >= _LEAST_HITS and heavier.metrics["hit_rate"] < _KEPT_HITS * hit_rate
    return lost_hits and (
        heavier.metrics["overloaded"] or heavier.slo_margin["slo_ratio"] > _SWAMPED_RATIO
    )


def is_hopeless(short: Outcome) -> bool:
    margin = short.slo_margin
    least_ratio = margin["slo_ratio"] * math.exp(-2 * margin["slo_ratio_error"])
    return short.metrics["overloaded"] or least_ratio > _HOPELESS_RATIO


@dataclass(frozen=True)
class Trial:
    passed: bool
    outcome: Outcome  # of a run with `HEADROOM`: one that missed the SLO, if any did
    at_cliff: bool = False  # it met the SLO, and collapsed with `CLIFF_HEADROOM`


@dataclass(frozen=True)
class SloTest:
    """Each method takes a scenario of one policy.

    Under a perturbation it uses one seed and fewer long runs, since the errors are larger than
    chance.
    """

    load: OfferedLoad
    seeds: int = SEEDS
    perturbation: Perturbation | None = None

    def screen(self, scenario: Scenario) -> Study[Outcome]:
        """Make the short run with which a trial starts. A search aims by it."""
        return self._run(scenario, HEADROOM, SHORT)

    def trial(self, scenario: Scenario) -> Study[Trial]:
        """Far from the limit a few runs settle it.

        Near the limit, a long run with each seed must meet the SLO.
        """
        short = yield from self.screen(scenario)
        if is_hopeless(short):
            return Trial(False, short)
        if short.slo_margin["slo_ratio"] <= _COMFORTABLE_RATIO:
            heavier = yield from self._heavier(scenario)
            if (yield from self._is_at_cliff(scenario, short)):
                return Trial(False, short, at_cliff=True)
            if (
                meets_slo(heavier)
                and (trial := (yield from self._with_each_seed(scenario, SHORT))).passed
            ):
                return trial
        trial = yield from self._with_each_seed(scenario, LONG)
        if trial.passed and (yield from self._is_at_cliff(scenario, trial.outcome)):
            return Trial(False, trial.outcome, at_cliff=True)
        return trial

    def _is_at_cliff(self, scenario: Scenario, passing: Outcome) -> Study[bool]:
        if passing.metrics["hit_rate"] < _LEAST_HITS:
            return False
        heavier = yield from self._heavier(scenario)
        if not has_collapsed(heavier, passing):
            return False
        flooded = yield from self._run(scenario, FLOOD, LONG)
        return flooded.metrics["requests_per_s"] < RECOVERY_HEADROOM * self.load.requests_per_s

    def _heavier(self, scenario: Scenario) -> Study[Outcome]:
        return self._run(scenario, CLIFF_HEADROOM, SHORT if self.perturbation else LONG)

    def _with_each_seed(self, scenario: Scenario, requests: int) -> Study[Trial]:
        outcomes = []
        # Any other run may be one that a search aims by, and so needs whole.
        until_missed = requests == LONG and isinstance(self.load, DrawnLoad)
        for seed in range(scenario.seed, scenario.seed + (1 if self.perturbation else self.seeds)):
            outcome = yield from self._run(
                scenario.tuned(seed=seed), HEADROOM, requests, until_missed=until_missed
            )
            if not meets_slo(outcome):
                return Trial(False, outcome)
            outcomes.append(outcome)
        return Trial(True, outcomes[0])

    def _run(
        self, scenario: Scenario, factor: float, requests: int, *, until_missed: bool = False
    ) -> Study[Outcome]:
        run = partial(self.perturbation.simulate if self.perturbation else simulate, in_search=True)
        return run(
            self.load.at(scenario, factor, requests),
            scenario.policies[0],
            until_missed=until_missed,
        )


class RoughTest(SloTest):
    """For a provisional decision.

    It rests on the short run with which the real test starts, so little is wasted.
    """

    def trial(self, scenario: Scenario) -> Study[Trial]:
        short = yield from self.screen(scenario)
        margin = short.slo_margin
        return Trial(
            meets_slo(short) and margin["slo_ratio"] * math.exp(2 * margin["slo_ratio_error"]) <= 1,
            short,
        )
