"""A reason is given only when the numbers of the run bear it out."""

import re

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import sim
from sim.interfaces.wording import plain
from sim.interfaces.wording.reason import ReasonKind
from sim.interfaces.wording.reasons import find_reasons
from sim.units import SIZE
from tests.advice import sizing_of
from tests.reasons import reason_text
from tests.toy import at_load, documents, scenario

HOURS_PER_MONTH = 730
GENERATED_CHANGES = st.fixed_dictionaries(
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


def quoted_sizes(reason):
    """Return the first two sizes that a reason quotes, in bytes."""
    texts = re.findall(r"[\d.,]+ \w?B", reason.text)[:2]
    return [SIZE.parse(text.replace(",", "")) for text in texts]


def check_reason_about_hbm(reason, result):
    hbm = result.policies["hbm"]
    load = result.policies["load"]
    hbm_hits_enough = hbm["hit_rate"] >= 0.9 * result.to_dict()["ideal_hit_rate"]
    match reason.kind:
        case ReasonKind.WORKING_SET_OUTGROWS_HBM:
            working_set_bytes, hbm_bytes = quoted_sizes(reason)
            assert working_set_bytes >= hbm_bytes
        case ReasonKind.WORKING_SET_FITS_HBM:
            working_set_bytes, hbm_bytes = quoted_sizes(reason)
            assert working_set_bytes <= hbm_bytes
            assert hbm_hits_enough
            assert load["overloaded"] or not hbm["overloaded"]
        case ReasonKind.WORKING_SET_NEARLY_FITS_HBM:
            working_set_bytes, hbm_bytes = quoted_sizes(reason)
            assert hbm_bytes <= working_set_bytes <= 1.3 * hbm_bytes
            assert hbm_hits_enough
            assert load["overloaded"] or not hbm["overloaded"]
        case ReasonKind.HBM_MISSES_DESPITE_ROOM:
            working_set_bytes, hbm_bytes = quoted_sizes(reason)
            assert working_set_bytes <= hbm_bytes
            assert not hbm_hits_enough


def check_reason_about_the_tier(reason, result, replicas):
    load = result.policies["load"]
    dram = load["tiers"]["dram"]
    match reason.kind:
        case ReasonKind.TIER_TOO_SMALL:
            room_bytes, working_set_bytes = quoted_sizes(reason)
            assert room_bytes <= working_set_bytes
            assert load["missed_tokens"]["not_held"] > 0
        case ReasonKind.TIER_SPLIT_OVER_REPLICAS:
            room_bytes, working_set_bytes = quoted_sizes(reason)
            assert room_bytes >= working_set_bytes
            assert replicas > 1
        case ReasonKind.TIER_DUPLICATES_HBM:
            assert load["tokens"]["dram"] < 0.02 * load["tokens"]["prompt"]
        case ReasonKind.TIER_NEVER_READ:
            assert dram["written_bytes"] > 0
            assert dram["read_bytes"] == 0
        case ReasonKind.STORES_DROPPED:
            assert dram["dropped_bytes"] > 0
        case ReasonKind.LOADS_ARE_BOTTLENECK:
            a_link_is_full = max(load["link_busy"].values()) > 0.7
            loads_dominate_ttft = load["ttft_split_s"]["load"] > load["ttft_s"]["mean"] / 2
            assert a_link_is_full or loads_dominate_ttft


@settings(max_examples=120)
@given(GENERATED_CHANGES)
@pytest.mark.compiled_only
def test_every_reason_holds(changes):
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 1000,
        "suffix_tokens": 50,
        "requests": 150,
        "rate": 1,
    }
    generated = scenario(workload, changes | {"warmup": 0.3}, policies=["hbm", "load"])

    result = at_load(generated, stress=False)

    for reason in find_reasons(result.findings):
        event(reason.kind.name)
        if reason.kind is ReasonKind.OVERLOADED:
            assert any(metrics["overloaded"] for metrics in result.policies.values())
        if reason.kind is ReasonKind.LITTLE_REUSE:
            assert result.to_dict()["ideal_hit_rate"] < 0.1
        check_reason_about_hbm(reason, result)
        check_reason_about_the_tier(reason, result, changes["serving.replicas"])


VERY_LONG_PROMPTS = {
    "workload.prefix_tokens": 400_000,
    "model.context_tokens": 500_000,
    "serving.tensor_parallel": 4,
}
RECURRENT_LAYERS = {"model.recurrent": {"layers": 8, "state": "1 MB", "parameters": 1e7}}


@pytest.mark.parametrize(
    ("changes", "was_measured"),
    [
        ({}, True),
        ({"hardware": "tpu-v5p"}, False),
        (VERY_LONG_PROMPTS, False),
        (RECURRENT_LAYERS, False),
    ],
)
def test_an_error_is_stated_only_where_one_was_measured(changes, was_measured):
    workload = {"kind": "shared_prefix", "prefix_tokens": 4000, "requests": 5, "rate": 0.01}
    data = {"model": "llama-3.1-8b", "hardware": "h100-sxm", "workload": workload}

    result = at_load(sim.load_scenario(data, changes), stress=False)

    confidence = result.to_dict()["confidence"]
    states_an_error = confidence["compute_error"] is not None
    says_unchecked = "unchecked" in confidence["text"]
    assert states_an_error is was_measured
    assert says_unchecked is not was_measured


@pytest.fixture
def four_desktop_cards():
    changes = {"model": "llama-3.1-8b", "hardware": "rtx-4090", "serving": {"tensor_parallel": 4}}
    return sim.load_scenario("starter", changes)


def test_breakeven_warns_of_a_replica_across_machines(four_desktop_cards):
    warnings = sim.breakeven(four_desktop_cards, loaded=False).to_dict()["warnings"]
    assert any("spans 4 machines" in warning for warning in warnings)


def test_breakeven_refuses_a_prefix_that_does_not_fit(four_desktop_cards):
    with pytest.raises(sim.InputError, match="does not fit a replica's KV memory"):
        sim.breakeven(four_desktop_cards, [2_000_000], loaded=False)


@pytest.mark.parametrize(
    ("price", "is_counted"),
    [
        ({"usd_per_gb_month": 1}, True),
        ({"usd_per_month": 40}, False),
        ({"comes_with_node": True}, False),
    ],
)
def test_wear_is_said_to_be_counted_only_where_it_raises_the_bill(price, is_counted):
    overrides = {
        "workload.requests": 100,
        "warmup": 0,
        "policies": ["load"],
        "cache.tiers": {"nvme": {"capacity": "40 GB"} | price},
    }

    result = at_load(sim.load_scenario("placement", overrides), stress=False)

    says_counted = "the cost counts that" in reason_text(result, ReasonKind.DRIVES_WEAR_OUT)
    usd_per_month = result.policies["load"]["tiers"]["nvme"]["usd_per_hour"] * HOURS_PER_MONTH
    raises_the_bill = usd_per_month > 41  # without wear, the drive costs at most $40
    assert says_counted is is_counted
    assert raises_the_bill is is_counted


def test_the_room_of_a_tier_counts_the_copy_on_each_rank():
    data = {
        "model": "deepseek-v3",
        "hardware": "h200",
        "serving": {"engine": "sglang", "replicas": 4, "tensor_parallel": 8},
        "cache": {"tiers": {"dram": {"capacity": "1.6 TB"}}},
        "workload": {
            "kind": "shared_prefix",
            "prefixes": 50,
            "prefix_tokens": 4000,
            "requests": 50,
            "rate": 1,
        },
        "policies": ["load"],
    }

    result = at_load(sim.load_scenario(data))

    # Four tiers of 1.6 TB hold eight copies of each block.
    assert "room for 800 GB of KV" in reason_text(result, ReasonKind.COPY_ON_EACH_RANK)


@pytest.mark.usefixtures("rough_search")
def test_the_promise_does_not_round_an_attainment_up_to_all_requests():
    sizing = sizing_of(documents({"policies": ["hbm"], "slo.attainment": 0.995, "slo.ttft": 20}))
    assert "99.5% start their answer" in plain.promise(sizing)
