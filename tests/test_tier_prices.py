"""What a tier costs: by the GB, at a flat price, in steps of capacity, or by the bytes moved."""

import pytest
from pytest import approx

import sim
from sim.inputs.spec import catalog
from tests.toy import at_load, documents

HOURS_PER_MONTH = 730

# The store gcp-lustre-1000 is sold in steps of 9,000 GiB.
LUSTRE_STEP_USD_PER_MONTH = 5400
LUSTRE_STEP_BYTES_PER_S = 8.789e9
LUSTRE_SIZES_WITH_STEPS = [("1 TB", 1), ("9000 GiB", 1), ("20 TB", 3)]


def lustre_tier(capacity):
    return {"cache.tiers": {"remote": {"base": "gcp-lustre-1000", "capacity": capacity}}}


@pytest.mark.parametrize(
    ("price", "usd_per_month"),
    [
        ({}, 36),  # Two replicas have 60 GB each, at the default of $0.30 for each GB.
        ({"usd_per_month": 500}, 500),
        ({"comes_with_node": True}, 0),
    ],
)
def test_a_tier_is_billed_as_its_price_is_given(price, usd_per_month):
    changes = {
        "cache.tiers.dram": {"capacity": "60 GB", **price},
        "serving.replicas": 2,
        "policies": ["load"],
    }

    dram = at_load(documents(changes)).policies["load"]["tiers"]["dram"]

    assert dram["usd_per_hour"] * HOURS_PER_MONTH == approx(usd_per_month)


def test_a_tier_that_comes_with_the_node_cannot_have_a_price():
    tier = {"capacity": "60 GB", "comes_with_node": True, "usd_per_month": 1}

    with pytest.raises(sim.InputError, match="no price of its own"):
        documents({"cache.tiers.dram": tier})


def test_every_store_in_the_catalog_has_a_dated_source():
    for name in catalog.names(catalog.STORES):
        scenario = sim.load_scenario("starter", {"cache.tiers.shared": name})

        assert "2026" in scenario.cache.tiers["shared"].source, name


@pytest.mark.parametrize(("capacity", "steps"), LUSTRE_SIZES_WITH_STEPS)
def test_a_store_is_billed_in_whole_steps(capacity, steps):
    short_run = {"policies": ["load"], "workload.requests": 20, "warmup": 0}
    scenario = sim.load_scenario("starter", short_run | lustre_tier(capacity))

    store = at_load(scenario, stress=False).policies["load"]["tiers"]["remote"]

    assert store["usd_per_hour"] * HOURS_PER_MONTH == approx(steps * LUSTRE_STEP_USD_PER_MONTH)


@pytest.mark.parametrize(("capacity", "steps"), LUSTRE_SIZES_WITH_STEPS)
def test_a_stores_bandwidth_follows_its_size_even_in_a_saved_scenario(capacity, steps):
    saved = sim.load_scenario("starter", lustre_tier(capacity)).to_dict()

    reloaded = sim.load_scenario(saved)
    resized = reloaded.with_overrides({"cache.tiers.remote.capacity": "36000 GiB"})  # 4 steps

    reloaded_bytes_per_s = reloaded.cache.tiers["remote"].read_bytes_per_s
    resized_bytes_per_s = resized.cache.tiers["remote"].read_bytes_per_s
    assert reloaded_bytes_per_s == approx(steps * LUSTRE_STEP_BYTES_PER_S, rel=1e-3)
    assert resized_bytes_per_s == approx(4 * LUSTRE_STEP_BYTES_PER_S, rel=1e-3)


def test_usage_fees_follow_the_traffic_to_the_tier():
    changes = {
        "policies": ["load"],
        "warmup": 0,
        "cache.tiers.dram.usd_per_gb_month": 0,
        "cache.tiers.dram.usd_per_gb_read": 1e-4,
        "cache.tiers.dram.usd_per_gb_written": 2e-4,
        "cache.tiers.dram.usd_per_million_reads": 3,
    }
    bytes_per_read = 1e7  # one block of 10 tokens

    metrics = at_load(documents(changes), stress=False).policies["load"]

    dram = metrics["tiers"]["dram"]
    read_gb = dram["read_bytes"] / 1e9
    written_gb = dram["written_bytes"] / 1e9
    million_reads = dram["read_bytes"] / bytes_per_read / 1e6
    billed_usd = dram["usd_per_hour"] * metrics["duration_s"] / 3600
    assert billed_usd == approx(read_gb * 1e-4 + written_gb * 2e-4 + million_reads * 3)
