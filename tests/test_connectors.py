"""Each key of a connector, worked by hand on the toy machine: a token takes 1 ms and has 1 MB of
KV.
"""

import pytest
from pytest import approx

import sim
from tests.toy import at_load, play, scenario, script

REUSE = [(0, "AA"), (10, "BB"), (20, "AA")]
LINK = {"hardware.pcie.bandwidth": "10 GB/s"}  # so that a prompt of two letters crosses it in 0.1 s
LATENT = {
    "model": "deepseek-v3",
    "hardware": "b200",
    "serving": {"tensor_parallel": 8, "kv_capacity_tokens": 9000},
}


def played(folder, requests=REUSE, overrides=None, tier=None, **connector):
    capacity = connector.pop("capacity", 1010)
    return play(
        folder,
        requests,
        tier=tier or {},
        overrides=LINK | {"cache.connector": connector} | (overrides or {}),
        capacity=capacity,
    )


@pytest.mark.parametrize(
    ("connector", "ttfts"),
    [
        ({}, [1.001, 0.101]),
        ({"load_time": 0.05}, [1.001, 0.151]),
        ({"load_share": 0.5}, [1.001, 0.201]),
        ({"piece_time": "1 ms"}, [1.001, 0.201]),
        ({"piece_time": "1 ms", "chunk_tokens": 100}, [1.001, 0.111]),
        ({"chunk_tokens": 300}, [1.001, 0.09 + 0.101]),
        ({"least_load_tokens": 1001}, [1.001, 1.001]),
        ({"store": "blocking"}, [1.101, 0.101]),
        ({"store": "blocking", "store_share": 0.25}, [1.401, 0.101]),
        ({"lookup_time_per_token": "10 us", "load": "blocking"}, [1.01101, 0.11101]),
        ({"load": "layerwise"}, [1.001, 0.1001]),
    ],
    ids=str,
)
def test_the_cost_of_a_miss_and_of_a_hit(tmp_path, connector, ttfts):
    rows, _ = played(tmp_path, **connector)
    assert [rows.ttft_s[0], rows.ttft_s[2]] == approx(ttfts, abs=1e-5)


@pytest.mark.parametrize(
    ("load", "stall_s"), [("async", 0), ("blocking", 0.1), ("layerwise", 0.099)]
)
def test_only_an_asynchronous_load_leaves_a_decoding_request_alone(tmp_path, load, stall_s):
    rows, _ = played(
        tmp_path, [(0, "AA"), (10, "BBBB"), (19, "C", 900), (20, "AA")], load=load, capacity=2500
    )
    assert rows.dram_tokens[3] == 1000 and rows.e2e_s[2] - 1.401 == approx(stall_s, abs=2e-3)


def test_an_asynchronous_store_takes_its_share_from_the_steps(tmp_path):
    rows, _ = played(tmp_path, [(0, "AA", 5)], store_stall=0.3)
    assert (rows.ttft_s[0], rows.e2e_s[0]) == approx((1.001, 1.005 + 0.03))


@pytest.mark.parametrize(("outputs", "written"), [(True, 1.3e9), (False, 1e9)])
def test_whether_answers_are_stored(tmp_path, outputs, written):
    _, metrics = played(tmp_path, [(0, "AA", 301)], stores_outputs=outputs, capacity=2000)
    assert metrics["tiers"]["dram"]["written_bytes"] == written


@pytest.mark.parametrize(
    ("watermarks", "hit"),
    [
        ({}, 1000),
        ({"high_watermark": 0.8}, 600),
        ({"high_watermark": 0.8, "evicted_share": 0.2}, 280),
    ],
)
def test_watermarks_leave_less_in_the_tier(tmp_path, watermarks, hit):
    rows, _ = played(tmp_path, tier={"capacity": "2 GB"}, capacity=1001, **watermarks)
    assert rows.dram_tokens[2] == hit


def staged(folder, requests=REUSE, **connector):
    tiers = {"dram": {"capacity": "1 GB"}, "nvme": {"read_bandwidth": "5 GB/s", "latency": 0}}
    return played(folder, requests, {"cache.tiers": tiers}, capacity=1001, **connector)


def test_a_staged_load_crosses_one_link_after_the_other(tmp_path):
    assert [staged(tmp_path, staged=each)[0].ttft_s[2] for each in (False, True)] == approx(
        [0.201, 0.301]
    )


def test_what_is_not_staged_in_time_is_recomputed(tmp_path):
    for timeout in (
        {"staging_timeout": 0.1},
        {"staging_timeout": 0, "staging_timeout_per_token": "100 us"},
    ):
        assert staged(tmp_path, **timeout)[0].nvme_tokens[2] == approx(500, abs=10)


@pytest.mark.parametrize(("keeps", "written"), [(True, 3e9), (False, 2e9)])
def test_whether_staged_kv_stays_in_host_memory(tmp_path, keeps, written):
    assert staged(tmp_path, keeps_staged=keeps)[1]["tiers"]["dram"]["written_bytes"] == written


def one_prompt(base, connector, capacity="1 TB"):
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 4096,
        "requests": 1,
        "output_tokens": 1,
        "rate": 1,
    }
    cache = {"connector": connector, "tiers": {"dram": {"capacity": capacity}}}
    data = base | {"workload": workload, "warmup": 0, "cache": cache, "policies": ["load"]}
    return at_load(sim.load_scenario(data), stress=False).policies["load"]["tiers"]["dram"]


@pytest.mark.parametrize(
    ("connector", "written", "room"),
    [
        ("ideal", 1, 1),
        ("vllm", 1, 1),
        ("hicache", 8, 8),
        ("lmcache", 1, 8),
        ("lmcache_server", 1, 1.25),
    ],
)
def test_each_product_keeps_its_own_number_of_copies_of_latent_kv(connector, written, room):
    tier, size = one_prompt(LATENT, connector), 4096 * 70_272
    assert (tier["written_bytes"], tier["peak_bytes"]) == approx((written * size, room * size))


def test_heads_that_several_ranks_hold_are_stored_by_each():
    base = {
        "model": {"base": "llama-3.1-8b", "kv_heads": 2},
        "hardware": "h100-sxm",
        "serving": {"tensor_parallel": 8},
    }
    assert (
        one_prompt(base, {"copies": "each_rank"})["written_bytes"]
        == 4 * one_prompt(base, "ideal")["written_bytes"]
    )


def test_where_window_and_recurrent_state_is_stored():
    windows = {"model": "gpt-oss-120b", "hardware": "h200"}
    assert one_prompt(windows, {"state": "whole_windows"})["written_bytes"] == 4096 * 73_728
    assert one_prompt(windows, "ideal")["written_bytes"] < 0.55 * 4096 * 73_728
    model = {
        "base": "llama-3.1-8b",
        "recurrent": {"layers": 10, "state": "1 MB", "parameters": 1000},
    }
    recurrent = {
        "model": model,
        "hardware": "h200",
        "serving": {
            "engine": "sglang",
            "block_size": 64,
            "checkpoint_tokens": 1024,
            "max_num_batched_tokens": 2048,
        },
    }
    sizes = [
        one_prompt(recurrent, {"state": state})["written_bytes"]
        for state in ("as_engine", "step_ends")
    ]
    assert sizes[0] - sizes[1] == 2 * 10e6  # the states at 1,024 and 3,072 lie inside a step


@pytest.mark.parametrize("model", ["llama-3.1-8b", "gpt-oss-120b"])
def test_a_tier_of_prompts_alone_serves_a_chat_up_to_the_last_prompt(model):
    workload = {
        "kind": "chat",
        "conversations": 12,
        "turns": 2,
        "user_tokens": 4001,
        "output_tokens": 500,
        "lockstep": True,
        "concurrency": 1,
    }
    data = {
        "model": model,
        "hardware": "h200",
        "serving": {"kv_capacity_tokens": 9100},
        "workload": workload,
    }
    rows = at_load(
        sim.load_scenario(
            data | {"policies": ["load"], "cache": {"connector": "vllm", "tiers": {"dram": {}}}}
        )
    ).requests
    assert rows.dram_tokens[12:].median() == 3968  # the whole blocks of 64


@pytest.mark.parametrize("connector", ["vllm", "lmcache", "lmcache_server", "hicache"])
@pytest.mark.parametrize("tier", ["dram", "nvme"])
def test_breakeven_gives_the_ttft_of_an_idle_run(connector, tier):
    workload = {
        "kind": "shared_prefix",
        "prefixes": 2,
        "prefix_tokens": 4096,
        "suffix_tokens": 1,
        "output_tokens": 1,
        "order": "cyclic",
        "requests": 3,
        "rate": 0.001,
    }
    data = {
        "model": "llama-3.1-8b",
        "hardware": "h100-sxm",
        "serving": {"kv_capacity_tokens": 4097},
        "workload": workload,
    }
    loaded = sim.load_scenario(
        data | {"policies": ["load"], "cache": {"connector": connector, "tiers": {tier: {}}}}
    )
    (idle,) = sim.breakeven(loaded, [4096], loaded=False).prefixes
    assert idle["load_s"][tier] == approx(at_load(loaded).requests.ttft_s[2], rel=1e-3)


def test_a_policy_brings_its_own_connector_and_ideal_says_that_it_is_a_bound(tmp_path):
    own = {
        "name": "slow",
        "kind": "load",
        "cache": {"connector": {"base": "lmcache", "load_time": 1}},
    }
    loaded = scenario(
        script(tmp_path, *REUSE),
        {"serving.kv_capacity_tokens": 1010},
        policies=["load", own],
        cache={"tiers": {"dram": {}}},
    )
    result = at_load(sim.load_scenario(loaded.to_dict()))
    ttfts = result.requests.query("request == 2").ttft_s.tolist()
    assert ttfts[0] < 0.1 < 1 < ttfts[1]
    assert (
        "upper bound" in result.to_dict()["confidence"]["text"]
        and "`lmcache (changed)` is unchecked" in result.to_dict()["confidence"]["text"]
    )


def test_a_wrong_name_or_key_is_refused_with_the_nearest_right_one():
    for connector, words in (
        ("lmcach", "did you mean 'lmcache'"),
        ({"base": "vllm", "chunk": 1}, "cache.connector.chunk"),
    ):
        with pytest.raises(sim.InputError, match=words):
            sim.load_scenario("starter", {"cache.connector": connector})
