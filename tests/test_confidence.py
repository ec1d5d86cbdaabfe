"""The decision allows for the error of its own step times, and says what that costs."""

import pytest
from pytest import approx

import sim
from tests.advice import decide, holds, sizing_of, slowed
from tests.conftest import shorter_runs
from tests.toy import PRICE, at_load, documents, play

ERROR = "hardware.performance.compute_error"
# A miss takes 1.1 s. One replica with no tier serves this only if it is well over 40% faster.
BUSY = {"workload.rate": 1.5, "policies": ["hbm", "load"]}
# One replica with no tier serves this on the typical machine, and not on one that is 60% slower.
NEAR_THE_EDGE = BUSY | {"workload.rate": 0.55, ERROR: 0.6}

pytestmark = pytest.mark.usefixtures("rough_search")


@pytest.fixture(scope="module")
def near_the_edge():
    with shorter_runs():
        return sim.run(documents(NEAR_THE_EDGE), jobs=1)


@pytest.mark.compiled_only
def test_with_no_margin_the_slow_machine_gets_the_fleet_of_the_default_run():
    def decision(confidence):
        changes = {"slo.confidence": confidence, "policies": ["hbm", "load"]}
        return sim.run(sim.load_scenario("llama70b_h100", changes), jobs=1).decision

    on_slow_machine = decision(0.5)["stress"][0]

    assert on_slow_machine["recommended"]["tiers"] == decision(0.9)["recommended"]["tiers"]


def test_step_speed_divides_the_time_of_every_step(tmp_path):
    halved = {"hardware.performance.step_speed": 0.5}
    rows, _ = play(tmp_path, [(0, "AB", 11)], "recompute", overrides=halved, capacity=2000)
    assert rows.ttft_s[0] == approx(2 * 1.001)
    assert rows.tpot_s[0] == approx(2 * 0.001)


@pytest.mark.parametrize(("confidence", "margin"), [(0.5, 0), (0.9, 0.1), (0.99, 0.189)])
def test_the_margin_is_the_error_that_so_many_machines_stay_within(confidence, margin):
    decision = decide(documents({"policies": ["hbm"], "slo.confidence": confidence}))
    assert decision["margin"] == approx(margin, abs=1e-3)


@pytest.mark.parametrize("confidence", [0.3, 1, 90])
def test_a_confidence_that_cannot_be_sized_for_is_refused(confidence):
    with pytest.raises(sim.InputError, match=r"slo\.confidence"):
        documents({"slo.confidence": confidence})


def test_the_recommended_fleet_holds_on_the_slow_machine_where_the_typical_one_does_not(
    near_the_edge,
):
    decision = near_the_edge.decision
    assert holds(decision["recommended"], decision["margin"])
    assert not holds(decision["typical"], decision["margin"])


def test_the_typical_option_is_the_recommendation_at_a_confidence_of_a_half(near_the_edge):
    at_half = decide(documents(NEAR_THE_EDGE | {"slo.confidence": 0.5}))["recommended"]
    typical = near_the_edge.decision["typical"]
    assert typical | {"scenario": None} == at_half | {"scenario": None}


def test_the_answer_commits_and_says_what_the_tier_can_waste(near_the_edge):
    decision = near_the_edge.decision
    tier_usd = decision["recommended"]["bill"]["dram"]
    assert decision["sure"] is False
    assert decision["wasted_usd_per_month"] == approx(tier_usd)
    text = near_the_edge.verdict.text
    assert text.startswith("A tier is worth it")
    assert "even if your machine is 60% slower" in text
    assert f"wastes ${tier_usd:,.0f} a month" in text
    assert f"could save up to ${tier_usd:,.0f} a month" in text


def test_a_tier_that_pays_on_all_three_machines_wastes_nothing():
    decision = sim.run(documents(BUSY), jobs=1).decision
    assert decision["sure"] is True
    assert decision["wasted_usd_per_month"] == 0


def test_plain_runs_goodput_and_an_options_scenario_are_not_slowed(near_the_edge):
    typical = sim.run(documents(NEAR_THE_EDGE | {"slo.confidence": 0.5}), stress=False, jobs=1)
    assert near_the_edge.policies == typical.policies
    for name, capacity in near_the_edge.capacity["policies"].items():
        assert capacity["max_rate"] == typical.capacity["policies"][name]["max_rate"]
    recommended = near_the_edge.decision["recommended"]["scenario"]
    assert recommended["hardware"]["performance"]["step_speed"] == 1


def test_a_fleet_with_no_margin_says_what_the_slow_machine_would_take():
    text = sim.run(documents(NEAR_THE_EDGE | {"slo.confidence": 0.5}), jobs=1).verdict.text
    assert text.startswith("Buy no tier")
    assert "It has no margin: if your machine is 60% slower than predicted, it takes" in text


def test_where_no_fleet_passes_on_the_slow_machine_the_typical_one_is_recommended_without_margin():
    # A lone prefill takes 1.1 s, and 1.21 s on the slow machine.
    changes = {"policies": ["recompute"], "slo.ttft": 1.15}
    result = sim.run(documents(changes), jobs=1)
    assert result.decision["recommended"]
    assert result.decision["margin"] == 0
    assert "It has no margin" in result.verdict.text


def test_slow_loads_count_where_step_times_are_exact():
    changes = {
        "workload.rate": 1.2,
        "cache.tiers.dram.read_bandwidth": "2 GB/s",
        ERROR: 0,
        "hardware.performance.bandwidth_error": 1,
    }
    result = sim.run(documents(BUSY | changes), jobs=1)
    assert result.verdict.tiers_pay is False
    assert result.decision["typical"]["tiers"]
    assert "a tier would pay" in result.verdict.text
    assert "`kvworth probe`" in result.verdict.text


def test_a_faster_machine_of_the_users_own_needs_less():
    def replicas(changes):
        return decide(documents(BUSY | {"policies": ["hbm"]} | changes))["recommended"]["replicas"]

    assert replicas({"hardware.performance.step_speed": 3}) < replicas({}) < replicas(slowed(1))


def test_a_plan_and_a_run_of_its_answer_are_equally_sure():
    planned = sim.plan(documents(NEAR_THE_EDGE), tensor_parallel=[1], jobs=1)
    overrides = planned.policies[planned.best]["cheapest"]["overrides"]
    decision = sim.run(documents(NEAR_THE_EDGE | overrides), jobs=1).decision
    for key in ("sure", "margin", "wasted_usd_per_month", "saves_usd_per_month"):
        assert decision[key] == planned.decision[key]


def test_an_slo_that_an_idle_fleet_often_misses_is_named_and_a_looser_one_is_priced():
    lengths = {"dist": "uniform", "min": 100, "max": 2000}
    changes = {
        "policies": ["recompute"],
        "workload.suffix_tokens": lengths,
        "workload.prefix_tokens": 10,
        "workload.rate": 2,
        "slo.ttft": 2.1,
    }
    result = sim.run(documents(changes), stress=False, jobs=1)
    looser = result.decision["looser_slo"]
    assert "The SLO is what costs money" in result.verdict.text
    assert looser["option"]["usd_per_month"] < result.decision["recommended"]["usd_per_month"]
    followed = decide(documents(changes | looser["change"]))["recommended"]
    assert followed["usd_per_month"] == looser["option"]["usd_per_month"]


def test_the_first_reason_sets_a_load_against_a_recompute(near_the_edge):
    assert near_the_edge.verdict.reasons[0] == (
        "A typical prefix of 1,000 tokens takes 1 s to recompute and 11 ms to load from host "
        "memory (100 GB/s); the break-even bandwidth is 1 GB/s."
    )


def test_each_option_has_the_most_traffic_that_it_carries(near_the_edge):
    for capacity in near_the_edge.capacity["policies"].values():
        assert capacity["option_max_requests_per_s"] >= near_the_edge.capacity["requests_per_s"]


def test_a_plain_run_never_says_worth_it():
    assert "worth it" not in at_load(documents(BUSY | {PRICE: 10_000})).verdict.text


def test_an_overloaded_fleet_that_is_not_sized_says_so_first():
    verdict = at_load(documents({"workload.rate": 50}), stress=False).verdict
    assert verdict.text.startswith("This fleet is overloaded")


def test_a_replica_that_cannot_start_gets_no_launch_command():
    result = sim.run(documents({"serving.tensor_parallel": 2}), stress=False)
    assert result.verdict.text.startswith("This replica cannot start")
    assert result.launch is None


def test_a_tier_that_no_warm_up_fills_gets_no_verdict():
    huge = {
        "workload.prefixes": 1_000_000,
        # It costs more than one replica, and less than the two that it could spare.
        "cache.tiers.dram": {"capacity": "1000 TB", "usd_per_month": 3000},
    }
    result = sim.run(documents(BUSY | huge), stress=False, jobs=1)
    assert result.decision is None
    assert result.verdict.text.startswith("No verdict")
    assert result.verdict.tiers_worth_it is None


@pytest.mark.compiled_only
def test_a_cold_tier_that_is_too_slow_to_use_still_gets_a_verdict():
    slow = {"capacity": "1000 TB", "usd_per_month": 100, "read_bandwidth": "0.1 GB/s"}
    changes = {"workload.prefixes": 100_000, "cache.tiers.dram": slow, "policies": ["adaptive"]}
    sizing = sizing_of(documents(BUSY | changes))
    assert any(option.outcome.summary["lost_hit_share"] > 0.1 for option in sizing.own.trials)
    assert not sizing.has_cold_rival
