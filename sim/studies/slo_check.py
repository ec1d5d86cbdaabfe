"""Whether a fleet carries a scenario's traffic for good, by the same runs that measure capacity."""

from sim.errors import BadKey
from sim.experiment.prepared import check_fit
from sim.experiment.study import Study, simulate
from sim.experiment.task import Outcome
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.studies.capacity import meets_slo
from sim.studies.offered import LONG, SHORT, OfferedLoad
from sim.workload.request import Request

HEADROOM = 1.05  # times the traffic. The cheapest of many fleets is also the luckiest, so it must have some to spare.
_HOPELESS = 1.25  # times the SLO, in a short run


class SloCheck:
    def __init__(self, load: OfferedLoad, requests: list[Request], seeds: int) -> None:
        """A fleet must have room for each of `requests`, and pass with each of `seeds` seeds."""
        self.runs = 0
        self._load, self._seeds = load, seeds
        self._longest = max(requests, key=lambda request: request.prompt_tokens + request.output_tokens)

    def __call__(self, scenario: Scenario, policy: Policy) -> Study[tuple[bool, Outcome | None]]:
        """Return whether it passes, and the run that decides that. There is none if the fleet cannot run at all."""
        try:
            check_fit(scenario, [self._longest])
            outcome = yield from self._run(scenario, policy, SHORT)
            if outcome.metrics["overloaded"] or outcome.strain["slo_ratio"] > _HOPELESS:
                return False, outcome
            outcomes = []
            for seed in range(scenario.seed, scenario.seed + self._seeds):
                outcomes.append((yield from self._run(scenario.tuned(seed=seed), policy, LONG)))
                if not meets_slo(outcomes[-1]):
                    return False, outcomes[-1]
        except BadKey:  # the model or a request does not fit; `plan` has checked everything else
            return False, None
        return True, outcomes[0]

    def _run(self, scenario: Scenario, policy: Policy, requests: int) -> Study[Outcome]:
        loaded = self._load.at(scenario, self._load.rate * HEADROOM, requests) or scenario
        outcome = yield from simulate(loaded, policy, probe=True)
        self.runs += 1
        return outcome
