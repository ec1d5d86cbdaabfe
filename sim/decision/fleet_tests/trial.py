"""What a test of a fleet is, and what it finds."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from sim.decision.runner.study import Study
from sim.decision.runner.task import Outcome
from sim.inputs.spec.scenario import Scenario

_HOPELESS_RATIO = 1.25  # times the SLO, in a short run, beyond twice that run's error


class Failure(Enum):
    SLO = auto()
    CLIFF = auto()  # the fleet met the SLO, but its cache collapsed under a little more traffic
    BURST = auto()  # it missed the SLO only in an hour whose traffic is uneven
    RESTART = auto()  # it missed the SLO only in an hour with a restart


@dataclass(frozen=True)
class Trial:
    outcome: Outcome  # the run that stands for the fleet: one that missed the SLO, if any did
    failure: Failure | None = None
    traffic: float = 1.0  # that run's traffic, in times the traffic that is billed

    @property
    def passed(self) -> bool:
        return self.failure is None

    def failed(self, failure: Failure) -> "Trial":
        return replace(self, failure=failure)

    def with_metrics(self, **changes: Any) -> "Trial":
        metrics: Any = {**self.outcome.metrics, **changes}
        summary = self.outcome.summary | {"metrics": metrics}
        return replace(self, outcome=replace(self.outcome, summary=summary))


class FleetTest(ABC):
    """Each method takes a scenario of one policy, with the fleet and the tiers to be tested."""

    @abstractmethod
    def screen(self, scenario: Scenario) -> Study[Outcome]:
        """Make the quick run with which a trial starts. A search aims by it."""

    @abstractmethod
    def trial(self, scenario: Scenario) -> Study[Trial]:
        """Make as many runs as it takes to pass or fail the fleet."""


def meets_slo(outcome: Outcome) -> bool:
    return outcome.slo_margin["slo_ratio"] <= 1 and not outcome.metrics["overloaded"]


def is_hopeless(short_run: Outcome) -> bool:
    """Return whether a short run misses the SLO by so much that no longer run would meet it."""
    margin = short_run.slo_margin
    least_ratio = margin["slo_ratio"] * math.exp(-2 * margin["slo_ratio_error"])
    return short_run.metrics["overloaded"] or least_ratio > _HOPELESS_RATIO
