"""Advice that saves money without a purchase: the node's own memory, 8-bit KV, another router."""

import pytest
from pytest import approx

import sim
from tests.toy import NODE, NODE_USD_PER_MONTH, PRICE, documents

# At this rate a tier saves replicas.
BUSY = {"workload.rate": 2, "policies": ["hbm", "load"]}

pytestmark = pytest.mark.usefixtures("rough_search")


def test_the_nodes_own_memory_is_offered_in_place_of_a_paid_store():
    paid_store = {"remote": {"capacity": "60 GB", "usd_per_month": 900}}
    scenario = documents(BUSY | {"cache.tiers": paid_store, "hardware": NODE})

    result = sim.run(scenario, stress=False, jobs=1)

    advice = result.decision["with_node_memory"]
    assert advice["option"]["usd_per_month"] == approx(NODE_USD_PER_MONTH)
    assert "The node's own memory does as well" in result.verdict.text


def test_advice_to_use_the_nodes_memory_can_be_followed_from_a_scenario_without_tiers():
    scenario = documents(BUSY | {"hardware": NODE, "cache.tiers": {}, "policies": ["hbm"]})
    advice = sim.run(scenario, stress=False, jobs=1).decision["with_node_memory"]

    followed = sim.run(scenario.with_overrides(advice["change"]), stress=False, jobs=1).decision

    assert followed["recommended"]["usd_per_month"] == advice["option"]["usd_per_month"]


@pytest.mark.compiled_only
@pytest.mark.parametrize(
    ("settings", "advised_change", "phrase", "may_lower_quality"),
    [
        pytest.param(
            {"serving.kv_capacity_tokens": 24_000, "workload.rate": 1.2},
            {"serving.kv_dtype": "fp8", "serving.kv_capacity_tokens": 48_000},
            "8-bit KV does as well",
            True,
            id="8-bit KV",
        ),
        pytest.param(
            {
                "serving.kv_capacity_tokens": 24_000,
                "serving.kv_dtype": "fp8",
                "serving.routing": "round_robin",
                "workload.rate": 3,
                PRICE: 200,
            },
            {"serving.routing": {"kind": "llm_d_affinity", "tier_index": True}},
            "The router `llm_d_affinity`",
            False,
            id="another router",
        ),
    ],
)
def test_a_setting_that_does_as_well_as_a_tier_gives_the_bill_that_was_promised(
    settings, advised_change, phrase, may_lower_quality
):
    scenario = documents(BUSY | settings)

    result = sim.run(scenario, stress=False, jobs=1)
    followed = sim.run(scenario.with_overrides(advised_change), stress=False, jobs=1)

    (advice,) = result.decision["alternatives"]
    assert advice["change"] == advised_change
    assert advice["option"]["tiers"] == {}
    assert advice["may_lower_quality"] is may_lower_quality

    warns_about_quality = "may lower the quality" in result.verdict.text
    assert phrase in result.verdict.text
    assert warns_about_quality is may_lower_quality

    promised_usd = advice["option"]["usd_per_month"]
    assert promised_usd < result.decision["without_tiers"]["usd_per_month"]
    assert followed.decision["without_tiers"]["usd_per_month"] == promised_usd
