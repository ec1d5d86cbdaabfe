"""What the verdict says when a fleet cannot be sized, or when the user does not ask for one."""

import pytest

import sim
from tests.toy import PRICE, at_load, documents, scenario, script

pytestmark = pytest.mark.usefixtures("rough_search")


def assert_no_fleet_was_sized(result):
    assert result.decision is None
    assert result.capacity is None
    assert result.verdict.pays is None
    assert "does not say whether it pays" in result.verdict.text


def test_no_fleet_is_sized_if_the_search_is_switched_off():
    assert_no_fleet_was_sized(sim.run(documents(), capacity=False))


def test_no_fleet_is_sized_on_a_trace_that_is_too_short(tmp_path):
    two_requests = script(tmp_path, (0, "A"), (5, "A"))

    assert_no_fleet_was_sized(sim.run(scenario(two_requests)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"serving.tensor_parallel": 2}, "divides the 25 attention heads"),
        ({"serving.kv_capacity_tokens": 10**10}, "kv_capacity_tokens is more than"),
    ],
)
def test_no_fleet_is_sized_if_a_replica_cannot_start(changes, cause):
    result = sim.run(documents(changes), stress=False)

    assert result.decision is None
    assert cause in result.verdict.text


def test_a_replica_that_cannot_start_gets_no_launch_command():
    result = sim.run(documents({"serving.tensor_parallel": 2}), stress=False)

    assert result.verdict.text.startswith("This replica cannot start")
    assert result.launch is None


@pytest.mark.compiled_only
def test_a_policy_that_cannot_meet_the_slo_on_any_fleet_has_no_option():
    # A miss takes 1.1 s even on an idle replica.
    result = sim.run(documents({"slo.ttft": 0.5}), stress=False)

    assert result.decision["options"]["recompute"] is None
    assert result.capacity["policies"]["recompute"]["max_rate"] == 0
    assert result.verdict.pays is True
    assert result.verdict.cheapest == "load"


@pytest.mark.compiled_only
def test_nothing_is_recommended_if_no_policy_can_meet_the_slo():
    # Even a hit takes 0.1 s.
    result = sim.run(documents({"slo.ttft": 0.01}), stress=False)

    assert result.decision["recommended"] is None
    assert result.verdict.text.startswith("No fleet")
    assert result.verdict.pays is None
    assert result.verdict.tiers_pay is None
    assert result.verdict.cheapest is None


@pytest.mark.parametrize(("tier_price", "tiers_pay"), [(1, True), (10_000, False)])
def test_a_closed_loop_is_judged_by_its_cost_per_request(tier_price, tiers_pay):
    result = sim.run(documents({"workload.concurrency": 4, PRICE: tier_price}), stress=False)

    costs = {name: metrics["usd_per_million_requests"] for name, metrics in result.policies.items()}
    assert result.decision is None
    assert result.verdict.tiers_pay is tiers_pay
    assert result.verdict.cheapest == min(costs, key=costs.get)


def test_a_closed_loop_gets_no_tier_if_the_costs_nearly_tie():
    # The tier is free, but a load at 1 GB/s takes as long as recomputing.
    changes = {"workload.concurrency": 1, "cache.tiers.dram.read_bandwidth": "1 GB/s", PRICE: 0}

    verdict = at_load(documents(changes)).verdict

    assert verdict.tiers_pay is False
    assert "little rests on the choice" in verdict.text


def test_a_run_without_sizing_never_says_that_a_tier_is_worth_it():
    changes = {"workload.rate": 1.5, "policies": ["hbm", "load"], PRICE: 10_000}

    assert "worth it" not in at_load(documents(changes)).verdict.text


def test_a_run_without_sizing_reports_an_overload_first():
    verdict = at_load(documents({"workload.rate": 50}), stress=False).verdict

    assert verdict.text.startswith("This fleet is overloaded")
