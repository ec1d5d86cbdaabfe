"""The test of a closed loop or a batch, which keeps its fleet as busy as it can."""

from dataclasses import dataclass
from typing import Any

from sim.experiment.study import Study, simulate
from sim.experiment.task import Outcome
from sim.search.trial import FleetTest, Trial
from sim.spec.scenario import Scenario


@dataclass(frozen=True)
class FullLoadTest(FleetTest):
    """Every fleet passes. The cost of a request in its one run then decides."""

    run_options: dict[str, Any]
    tries_other_sizes: bool

    def screen(self, scenario: Scenario) -> Study[Outcome]:
        return simulate(scenario, scenario.policies[0], **self.run_options)

    def trial(self, scenario: Scenario) -> Study[Trial]:
        return Trial((yield from self.screen(scenario)))
