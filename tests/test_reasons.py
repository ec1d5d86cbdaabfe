"""A reason is given only when its own numbers bear it out."""

import re

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import sim
from sim.units import SIZE
from tests.toy import at_load, scenario

QUANTITY = r"([\d.,]+ \w?B)"
GENERATED = st.fixed_dictionaries(
    {
        "workload.prefixes": st.sampled_from([2, 10, 30, 100, 5000]),
        "workload.order": st.sampled_from(["random", "zipf", "cyclic"]),
        "workload.rate": st.sampled_from([0.1, 0.7, 2]),
        "workload.output_tokens": st.sampled_from([1, 200]),
        "serving.replicas": st.sampled_from([1, 3]),
        "serving.routing": st.sampled_from(["prefix_aware", "random"]),
        "serving.kv_capacity_tokens": st.sampled_from([3000, 12_000, 40_000]),
        "cache.tiers.dram.capacity": st.sampled_from(["2 GB", "15 GB", "40 GB", "1 TB"]),
        "cache.tiers.dram.read_bandwidth": st.sampled_from(["500 MB/s", "2 GB/s", "100 GB/s"]),
        "cache.tiers.dram.placement": st.sampled_from(["inclusive", "exclusive"]),
    }
)


def sizes(reason):
    return [SIZE.parse(text.replace(",", "")) for text in re.findall(QUANTITY, reason)[:2]]


@settings(max_examples=120)
@given(GENERATED)
@pytest.mark.compiled_only
def test_every_reason_holds(changes):
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 1000,
        "suffix_tokens": 50,
        "requests": 150,
        "rate": 1,
    }
    result = at_load(
        scenario(workload, changes | {"warmup": 0.3}, policies=["hbm", "load"]), stress=False
    )
    hbm, load, ideal = (
        result.policies["hbm"],
        result.policies["load"],
        result.to_dict()["ideal_hit_rate"],
    )
    dram, busiest = load["tiers"]["dram"], max(load["link_busy"].values(), default=0)
    claims = {
        "is overloaded": lambda _: hbm["overloaded"] or load["overloaded"],
        "little reuse": lambda _: ideal < 0.1,
        "outgrows HBM": lambda text: sizes(text)[0] >= sizes(text)[1],
        "set fits in HBM": lambda text: sizes(text)[0] <= sizes(text)[1],
        "nearly fits": lambda text: sizes(text)[1] <= sizes(text)[0] <= 1.3 * sizes(text)[1],
        "fits in HBM": lambda _: (
            hbm["hit_rate"] >= 0.9 * ideal and (load["overloaded"] or not hbm["overloaded"])
        ),
        "HBM is as large": lambda text: (
            sizes(text)[0] <= sizes(text)[1] and hbm["hit_rate"] < 0.9 * ideal
        ),
        "too small": lambda text: (
            sizes(text)[0] <= sizes(text)[1] and load["missed_tokens"]["not_held"] > 0
        ),
        "together are as large": lambda text: (
            sizes(text)[0] >= sizes(text)[1] and changes["serving.replicas"] > 1
        ),
        "only duplicates": lambda _: load["tokens"]["dram"] < 0.02 * load["tokens"]["prompt"],
        "never read": lambda _: dram["written_bytes"] and not dram["read_bytes"],
        "cannot keep up": lambda _: dram["dropped_bytes"],
        "The link is the bottleneck": lambda _: (
            busiest > 0.7 or load["ttft_split_s"]["load"] > load["ttft_s"]["mean"] / 2
        ),
    }
    for reason in result.verdict.reasons:
        for words in (words for words in claims if words in reason):
            event(words)
            assert claims[words](reason), reason


@pytest.mark.parametrize(
    ("changes", "checked"),
    [
        ({}, True),
        ({"hardware": "tpu-v5p"}, False),
        (
            {
                "workload.prefix_tokens": 400_000,
                "model.context_tokens": 500_000,
                "serving.tensor_parallel": 4,
            },
            False,
        ),
        ({"model.recurrent": {"layers": 8, "state": "1 MB", "parameters": 1e7}}, False),
    ],
)
def test_a_margin_is_stated_only_where_one_was_measured(changes, checked):
    workload = {"kind": "shared_prefix", "prefix_tokens": 4000, "requests": 5, "rate": 0.01}
    loaded = sim.load_scenario(
        {"model": "llama-3.1-8b", "hardware": "h100-sxm", "workload": workload}, changes
    )
    confidence = at_load(loaded, stress=False).to_dict()["confidence"]
    assert (confidence["compute_error"] is not None, "unchecked" not in confidence["text"]) == (
        checked,
        checked,
    )


def test_breakeven_refuses_a_prefix_that_does_not_fit_and_warns_of_a_replica_across_machines():
    changes = {"model": "llama-3.1-8b", "hardware": "rtx-4090", "serving": {"tensor_parallel": 4}}
    loaded = sim.load_scenario("starter", changes)
    assert any(
        "spans 4 machines" in warning
        for warning in sim.breakeven(loaded, loaded=False).to_dict()["warnings"]
    )
    with pytest.raises(sim.InputError, match="does not fit a replica's KV memory"):
        sim.breakeven(loaded, [2_000_000], loaded=False)


@pytest.mark.parametrize(
    ("price", "counted"),
    [
        ({"usd_per_gb_month": 1}, True),
        ({"usd_per_month": 40}, False),
        ({"comes_with_node": True}, False),
    ],
)
def test_wear_is_said_to_be_counted_only_where_it_raises_the_bill(price, counted):
    overrides = {
        "workload.requests": 100,
        "warmup": 0,
        "policies": ["load"],
        "cache.tiers": {"nvme": {"capacity": "40 GB"} | price},
    }
    result = sim.run(sim.load_scenario("placement", overrides), capacity=False, stress=False)
    (wear,) = [reason for reason in result.verdict.reasons if "wear out" in reason]
    assert (
        ("the cost counts that" in wear)
        == counted
        == (result.policies["load"]["tiers"]["nvme"]["usd_per_hour"] * 730 > 41)
    )


def test_the_room_of_a_tier_counts_the_copy_on_each_rank():
    workload = {
        "kind": "shared_prefix",
        "prefixes": 50,
        "prefix_tokens": 4000,
        "requests": 50,
        "rate": 1,
    }
    serving = {"engine": "sglang", "replicas": 4, "tensor_parallel": 8}
    data = {
        "model": "deepseek-v3",
        "hardware": "h200",
        "serving": serving,
        "workload": workload,
        "policies": ["load"],
    }
    reasons = at_load(
        sim.load_scenario(data, {"cache.tiers.dram.capacity": "1.6 TB"})
    ).verdict.reasons
    assert any(
        "room for 800 GB of KV, because each rank keeps a copy" in reason for reason in reasons
    )
