"""Which cache tiers the decision recommends, and at what size."""

import pytest

import sim
from sim.interfaces.wording.reason import ReasonKind
from tests.advice import decide, sizing_of
from tests.reasons import reason_kinds, reason_text
from tests.toy import DOCUMENTS, PRICE, TIER, at_load, documents

# At this rate a tier that holds the 40 GB of documents saves replicas.
BUSY = {"workload.rate": 1.5, "policies": ["hbm", "load"]}

pytestmark = pytest.mark.usefixtures("rough_search")


def policy_with_own_tier(capacity):
    """Return a policy named "own" that overrides the size of the scenario's tier."""
    return {"name": "own", "kind": "load", "cache": {"tiers": {"dram": {"capacity": capacity}}}}


def test_an_expensive_tier_is_recommended_at_the_size_that_pays():
    oversized_tier = {PRICE: 40, "cache.tiers.dram.capacity": "10 TB"}

    recommended = decide(documents(BUSY | oversized_tier))["recommended"]

    assert 0 < recommended["tiers"]["dram"] < 60e9


def test_a_tier_that_does_not_fit_the_node_is_never_recommended():
    changes = {
        "hardware.host_memory.capacity": "100 GB",  # 25 GB for each of the node's 4 replicas
        "policies": ["load", policy_with_own_tier("200 GB")],
    }

    options = decide(documents(BUSY | changes))["options"]

    assert options["own"] is None
    assert options["load"]["tiers"].get("dram", 0) <= 25e9


def test_a_tier_that_does_not_fit_the_node_gets_no_launch_command():
    changes = {
        "hardware.host_memory.capacity": "100 GB",
        "policies": [policy_with_own_tier("200 GB")],
    }

    result = at_load(documents(BUSY | changes))

    assert result.launch is None
    assert "cannot be rented" in result.verdict.text


def test_a_tier_is_not_resized_if_it_has_a_flat_price_or_belongs_to_a_policy():
    changes = {
        "cache.tiers.dram": {"capacity": "66 GB", "usd_per_month": 500},
        "policies": ["load", policy_with_own_tier("77 GB")],
    }

    options = decide(documents(BUSY | changes))["options"]

    assert options["load"]["tiers"] == {"dram": 66e9}
    assert options["load"]["bill"]["dram"] == 500
    assert options["own"]["tiers"] == {"dram": 77e9}


@pytest.mark.compiled_only
def test_a_verdict_against_a_flat_priced_tier_says_that_no_other_size_was_tried():
    small_tier = {"capacity": "4 GB", "usd_per_month": 5}

    result = sim.run(documents(BUSY | {"cache.tiers.dram": small_tier}), stress=False)

    assert result.verdict.tiers_pay is False
    assert "Only the sizes that you wrote" in reason_text(result, ReasonKind.SIZES_NOT_SEARCHED)


@pytest.mark.compiled_only
def test_a_tier_priced_by_the_gb_has_its_size_searched():
    result = sim.run(documents(BUSY), stress=False)

    assert result.verdict.tiers_pay is True
    assert ReasonKind.SIZES_NOT_SEARCHED not in reason_kinds(result)


def test_a_policy_whose_own_tier_is_too_small_is_offered_a_size_that_pays():
    scenario = documents(BUSY | {"policies": ["hbm", policy_with_own_tier("4 GB")]})
    decision = sim.run(scenario, stress=False).decision
    (advice,) = [entry for entry in decision["alternatives"] if "cache" in entry["change"]]

    followed = sim.run(scenario.with_overrides(advice["change"]), stress=False).decision

    assert decision["recommended"]["tiers"] == {}
    assert followed["recommended"]["tiers"]["dram"] > 4e9
    assert followed["recommended"]["usd_per_month"] == advice["option"]["usd_per_month"]


def test_an_unread_tier_is_explained_with_the_hbm_of_the_recommended_fleet():
    changes = {"workload.prefixes": 3, "serving.replicas": 8, "policies": ["hbm", "load"]}

    result = sim.run(documents(changes), stress=False)

    assert "A tier would never be read" in result.verdict.text
    # The one recommended replica has 12 GB for KV. The scenario's eight would have 96 GB.
    assert "against 12 GB" in reason_text(result, ReasonKind.WORKING_SET_FITS_HBM)


def test_only_the_cheaper_of_two_equally_good_tiers_is_bought():
    tiers = {
        "dram": {"usd_per_gb_month": 5},
        "far": {"medium": "remote", "read_bandwidth": "100 GB/s", "usd_per_gb_month": 1},
    }

    decision = decide(documents(BUSY | {"cache.tiers": tiers, "policies": ["load"]}))

    assert list(decision["recommended"]["tiers"]) == ["far"]


def test_a_smaller_tier_is_recommended_if_a_large_one_saturates_its_link():
    slow_link = {
        "workload.rate": 0.9,
        "slo.ttft": 6,
        "slo.confidence": 0.5,
        "serving.kv_capacity_tokens": 8000,
        "cache.tiers.dram.read_bandwidth": "0.8 GB/s",
        "cache.tiers.dram.write_bandwidth": "1 TB/s",
    }

    recommended = decide(documents(BUSY | slow_link))["recommended"]

    assert recommended["replicas"] == 1
    assert 0 < recommended["tiers"]["dram"] < 40e9


def test_a_tier_that_supplies_nothing_gets_no_credit_for_the_rest_of_its_policy():
    lookahead_with_tiny_tier = policy_with_own_tier("1 kB") | {"lookahead": "5 s"}
    changes = {"serving.replicas": 4, "policies": ["hbm", lookahead_with_tiny_tier]}

    verdict = sim.run(documents(changes, DOCUMENTS | {"rate": 2.5}), stress=False).verdict

    assert verdict.tiers_worth_it is False
    assert verdict.tiers_pay is False
    assert verdict.tier_gain <= 0


def test_a_paid_tier_behind_a_free_one_is_tried_on_several_fleet_sizes():
    changes = {
        "cache.tiers": {
            "dram": {"capacity": "10 GB", "comes_with_node": True, "read_bandwidth": "100 GB/s"},
            "far": TIER | {"medium": "direct"},
        },
        "policies": ["load"],
        "hardware.host_memory.capacity": "60 GB",
        "workload.rate": 6,
        "workload.prefixes": 100,
    }

    passing_trials = sizing_of(documents(changes)).decision.passed

    trials_with_both_tiers = [trial for trial in passing_trials if len(trial.tier_bytes) == 2]
    fleet_sizes = {trial.candidate.replicas for trial in trials_with_both_tiers}
    assert len(fleet_sizes) > 1
