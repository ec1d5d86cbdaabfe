"""A user who rents the recommended fleet meets the SLO, and could not have rented less.

These are small cases on the toy machine. test_decision.py has larger ones for every workload kind.
"""

import pytest
from pytest import approx

from tests.advice import decide, holds
from tests.conftest import shorter_runs
from tests.toy import documents

# A large error, so that the slow machine needs more replicas than the typical one.
COMPUTE_ERROR = 0.5
REQUESTS = 2000  # over twice as many as in the search's shortened runs


@pytest.fixture(scope="module")
def decision():
    scenario = documents(
        {
            "policies": ["hbm"],
            "workload.rate": 1.5,
            "hardware.performance.compute_error": COMPUTE_ERROR,
        }
    )
    with shorter_runs():
        return decide(scenario)


def test_the_fleet_is_sized_for_a_machine_that_is_slower_by_the_stated_error(decision):
    assert decision["margin"] == approx(COMPUTE_ERROR)


def test_the_recommended_fleet_meets_the_slo_on_the_slow_machine_with_other_seeds(decision):
    assert holds(decision["recommended"], COMPUTE_ERROR, requests=REQUESTS)


def test_a_replica_fewer_misses_the_slo_on_the_slow_machine(decision):
    assert not holds(decision["recommended"], COMPUTE_ERROR, fewer=1, requests=REQUESTS)


def test_a_replica_fewer_would_meet_the_slo_on_the_typical_machine(decision):
    # So the last replica is there for the margin, and the tests above depend on that margin.
    assert holds(decision["recommended"], margin=0, fewer=1, requests=REQUESTS)
