"""The fleet that a scenario describes, as it stands."""

from typing import NamedTuple

from sim.decision.fleet_tests.trial import meets_slo
from sim.decision.sizing.at_load import AtLoad
from sim.decision.sizing.bill import Bill, bill_of, listed_bill
from sim.decision.sizing.candidate import Candidate
from sim.decision.sizing.space import Space
from sim.inputs.spec.scenario import Scenario


class Today(NamedTuple):
    candidate: Candidate
    bill: Bill
    meets_slo: bool | None  # None where it was not simulated


def today(scenario: Scenario, at_load: AtLoad | None = None) -> Today | None:
    """A policy that brings its own cache is a proposal. Return None where the bill is not known."""
    policy = max(scenario.policies, key=lambda each: (each.cache is None, each.loads, each.caches))
    candidate = Space(scenario, policy).as_written()
    outcome = at_load.outcomes[policy.name] if at_load else None
    is_billed_by_use = scenario.serving.autoscaling or any(
        tier.is_unlimited for tier in candidate.tiers.values()
    )
    if is_billed_by_use and (at_load is None or at_load.is_peak):
        return None
    if at_load and outcome and not at_load.is_peak:
        bill = bill_of(candidate, outcome)
    else:
        bill = listed_bill(candidate)
    return Today(candidate, bill, meets_slo(outcome) if outcome else None)
