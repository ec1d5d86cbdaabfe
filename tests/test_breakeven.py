"""`kvworth breakeven`: the prefix length and the bandwidth from which loading beats recomputing."""

import pytest
from pytest import approx

import sim
from tests.toy import at_load, scenario

FULL_ATTENTION = "llama-3.1-8b"
WINDOWED = "gemma-3-27b"
RECURRENT = {"base": "qwen3-8b", "recurrent": {"layers": 27, "state": "2 MB", "parameters": 1e6}}


@pytest.mark.parametrize("model", [FULL_ATTENTION, WINDOWED, RECURRENT])
@pytest.mark.parametrize("tokens", [2048, 20_000])
def test_the_closed_form_agrees_with_an_idle_run(model, tokens):
    # HBM holds one prefix, so each is evicted before it comes round again.
    idle = sim.load_scenario(
        {
            "model": model,
            "hardware": "h200",
            "serving": {"kv_capacity_tokens": tokens + 2000},
            "cache": {"tiers": {"remote": {"read_bandwidth": "2 GB/s", "latency": "5 ms"}}},
            "workload": {
                "kind": "shared_prefix",
                "prefixes": 8,
                "order": "cyclic",
                "prefix_tokens": tokens,
                "suffix_tokens": 1,
                "output_tokens": 1,
                "requests": 16,
                "rate": 1e-4,
            },
            "warmup": 0.5,
        }
    )

    closed_form = sim.breakeven(idle, [tokens], loaded=False).prefixes[0]
    simulated_ttft_s = at_load(idle, stress=False).requests.groupby("policy").ttft_s.last()

    assert closed_form["recompute_s"] == approx(simulated_ttft_s["recompute"], rel=0.01)
    assert closed_form["load_s"]["remote"] == approx(simulated_ttft_s["load"], rel=0.01)


@pytest.fixture(scope="module")
def toy_breakeven():
    """On the toy machine, a token takes 1 ms to recompute and has 1 MB of KV."""
    tiers = {
        "far": {"medium": "dram", "read_bandwidth": "2 GB/s", "latency": "998 ms"},
        "slow": {"medium": "dram", "read_bandwidth": "0.9 GB/s"},
    }
    workload = {"kind": "shared_prefix", "prefix_tokens": 10, "rate": 1}
    return sim.breakeven(scenario(workload, cache={"tiers": tiers}), [1000], loaded=False)


def test_loading_wins_once_it_has_made_up_for_its_latency(toy_breakeven):
    # Loading saves 0.5 ms a token, which makes up for 998 ms at 1,996 tokens. Blocks have 10.
    assert toy_breakeven.tiers["far"]["breakeven_tokens"] == 2000


def test_a_tier_that_is_slower_than_prefill_never_wins(toy_breakeven):
    assert toy_breakeven.tiers["slow"]["breakeven_tokens"] is None


def test_the_breakeven_bandwidth_is_the_rate_at_which_prefill_makes_kv(toy_breakeven):
    assert toy_breakeven.prefixes[0]["breakeven_bytes_per_s"] == approx(1e9)  # 1 MB in 1 ms


def test_a_shared_link_needs_more_bandwidth_under_load_than_when_idle():
    workload = {
        "kind": "shared_prefix",
        "prefixes": 60,
        "prefix_tokens": 1000,
        "suffix_tokens": 1,
        "output_tokens": 1,
        "requests": 500,
        "rate": 4,
    }
    fleet = {"serving.replicas": 8, "serving.kv_capacity_tokens": 3100}

    result = sim.breakeven(scenario(workload, fleet, cache={"tiers": {"remote": {}}}), [1000])

    idle_bytes_per_s = result.prefixes[0]["breakeven_bytes_per_s"]
    assert result.tiers["remote"]["loaded_breakeven_bytes_per_s"] > 2 * idle_bytes_per_s
