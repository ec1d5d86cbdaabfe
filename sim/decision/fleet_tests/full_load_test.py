"""The fleet test for a closed loop or a batch job, which keeps any fleet fully loaded.

A `Study` is a generator, and `yield from` on one waits for the simulations that it asks for.
"""

from dataclasses import dataclass
from typing import Any

from sim.decision.fleet_tests.trial import FleetTest, Trial
from sim.decision.runner.study import Study, simulate
from sim.decision.runner.task import Outcome
from sim.inputs.spec.scenario import Scenario


@dataclass(frozen=True)
class FullLoadTest(FleetTest):
    """Every fleet is simulated once and passes. Fleets are then compared by cost per request."""

    run_options: dict[str, Any]  # keyword arguments for `simulate`
    tries_other_sizes: bool  # whether to try tier sizes other than the scenario's

    def screening_run(self, scenario: Scenario) -> Study[Outcome]:
        return simulate(scenario, scenario.policies[0], **self.run_options)

    def trial(self, scenario: Scenario) -> Study[Trial]:
        outcome = yield from self.screening_run(scenario)
        return Trial(outcome)
