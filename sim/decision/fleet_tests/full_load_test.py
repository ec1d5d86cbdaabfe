"""The test of a closed loop or a batch, which keeps its fleet as busy as it can."""

from dataclasses import dataclass
from typing import Any

from sim.decision.fleet_tests.trial import FleetTest, Trial
from sim.decision.runner.study import Study, simulate
from sim.decision.runner.task import Outcome
from sim.inputs.spec.scenario import Scenario


@dataclass(frozen=True)
class FullLoadTest(FleetTest):
    """Every fleet passes. The cost of a request in its one run then decides."""

    run_options: dict[str, Any]
    tries_other_sizes: bool

    def screen(self, scenario: Scenario) -> Study[Outcome]:
        return simulate(scenario, scenario.policies[0], **self.run_options)

    def trial(self, scenario: Scenario) -> Study[Trial]:
        return Trial((yield from self.screen(scenario)))
