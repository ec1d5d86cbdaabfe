"""The settings of a KV connector, checked against times and sizes that are worked out by hand.

Most tests use the toy machine, where a token takes 1 ms to compute and has 1 MB of KV. A scripted
request is (arrival in seconds, prompt[, output tokens]). Each letter of a prompt stands for 500
tokens, and one more token follows, so "AA" takes 1.001 s to prefill and leaves 1 GB to reuse.
"""

import pytest
from pytest import approx

import sim
from tests.toy import at_load, play, scenario, script

# "BB" evicts "AA" from HBM, so the last request can reuse "AA" only from a tier.
REUSE = [(0, "AA"), (10, "BB"), (20, "AA")]
MISS = 0  # the row of the first "AA"
HIT = 2  # the row of the second "AA"

LATENT_ATTENTION_MODEL = {
    "model": "deepseek-v3",
    "hardware": "b200",
    "serving": {"tensor_parallel": 8, "kv_capacity_tokens": 9000},
}
PROMPT_TOKENS = 4096


def run_with_connector(folder, connector, requests=REUSE, hbm_tokens=1010, tiers=None):
    """Return the rows and metrics of a script. The 1 GB of "AA" crosses PCIe in 0.1 s."""
    overrides = {"hardware.pcie.bandwidth": "10 GB/s", "cache.connector": connector}
    if tiers:
        overrides["cache.tiers"] = tiers
    return play(folder, requests, tier={}, overrides=overrides, capacity=hbm_tokens)


@pytest.mark.parametrize(
    ("connector", "miss_ttft_s", "hit_ttft_s"),
    [
        # A hit loads for 0.1 s and then computes one token.
        ({}, 1.001, 0.101),
        ({"load_time": 0.05}, 1.001, 0.151),
        ({"load_share": 0.5}, 1.001, 0.201),
        # The load is 100 blocks of 10 tokens, or 10 chunks of 100.
        ({"piece_time": "1 ms"}, 1.001, 0.201),
        ({"piece_time": "1 ms", "chunk_tokens": 100}, 1.001, 0.111),
        # Three whole chunks are loaded, and the other 101 tokens are recomputed.
        ({"chunk_tokens": 300}, 1.001, 0.09 + 0.101),
        ({"least_load_tokens": 1001}, 1.001, 1.001),
        # A blocking store adds its own 0.1 s to the miss.
        ({"store": "blocking"}, 1.101, 0.101),
        ({"store": "blocking", "store_share": 0.25}, 1.401, 0.101),
        # Looking up 1,001 tokens takes 10.01 ms.
        ({"lookup_time_per_token": "10 us", "load": "blocking"}, 1.01101, 0.11101),
        # Only the last of the ten layers is computed after the load.
        ({"load": "layerwise"}, 1.001, 0.1001),
    ],
    ids=str,
)
def test_connector_settings_determine_ttft(tmp_path, connector, miss_ttft_s, hit_ttft_s):
    rows, _ = run_with_connector(tmp_path, connector)

    assert rows.ttft_s[MISS] == approx(miss_ttft_s, abs=1e-5)
    assert rows.ttft_s[HIT] == approx(hit_ttft_s, abs=1e-5)


@pytest.mark.parametrize(
    ("load", "stall_s"), [("async", 0), ("blocking", 0.1), ("layerwise", 0.099)]
)
def test_only_a_synchronous_load_stalls_a_decoding_request(tmp_path, load, stall_s):
    requests = [(0, "AA"), (10, "BBBB"), (19, "C", 900), (20, "AA")]
    decoding = 2
    loading = 3
    # The decoding request computes 501 + 899 tokens, and waits for 1 token of the loading request.
    unstalled_e2e_s = 1.401

    rows, _ = run_with_connector(tmp_path, {"load": load}, requests, hbm_tokens=2500)

    assert rows.dram_tokens[loading] == 1000
    assert rows.e2e_s[decoding] - unstalled_e2e_s == approx(stall_s, abs=2e-3)


def test_an_asynchronous_store_stalls_the_steps_after_the_first_token(tmp_path):
    rows, _ = run_with_connector(tmp_path, {"store_stall": 0.3}, [(0, "AA", 5)])

    assert rows.ttft_s[0] == approx(1.001)
    assert rows.e2e_s[0] == approx(1.005 + 0.03)  # the stall is 30% of the store's 0.1 s


@pytest.mark.parametrize(("stores_outputs", "written_bytes"), [(True, 1.3e9), (False, 1e9)])
def test_stores_outputs_adds_the_kv_of_the_answer(tmp_path, stores_outputs, written_bytes):
    connector = {"stores_outputs": stores_outputs}

    _, metrics = run_with_connector(tmp_path, connector, [(0, "AA", 301)], hbm_tokens=2000)

    assert metrics["tiers"]["dram"]["written_bytes"] == written_bytes


@pytest.mark.parametrize(
    ("connector", "hit_tokens"),
    [
        ({}, 1000),
        # Only 1,600 tokens fit, and "BB" takes 1,000 of them.
        ({"high_watermark": 0.8}, 600),
        # An eviction leaves 80% of those 1,600 tokens.
        ({"high_watermark": 0.8, "evicted_share": 0.2}, 280),
    ],
)
def test_watermarks_leave_less_in_the_tier(tmp_path, connector, hit_tokens):
    tiers = {"dram": {"capacity": "2 GB"}}

    rows, _ = run_with_connector(tmp_path, connector, hbm_tokens=1001, tiers=tiers)

    assert rows.dram_tokens[HIT] == hit_tokens


def run_with_disk(folder, connector):
    """Host memory holds one prompt, so the second "AA" comes from a disk that reads it in 0.2 s."""
    tiers = {"dram": {"capacity": "1 GB"}, "nvme": {"read_bandwidth": "5 GB/s", "latency": 0}}
    return run_with_connector(folder, connector, hbm_tokens=1001, tiers=tiers)


@pytest.mark.parametrize(("staged", "ttft_s"), [(False, 0.201), (True, 0.301)])
def test_a_staged_load_crosses_one_link_after_the_other(tmp_path, staged, ttft_s):
    rows, _ = run_with_disk(tmp_path, {"staged": staged})

    assert rows.ttft_s[HIT] == approx(ttft_s)


@pytest.mark.parametrize(
    "timeout_of_half_the_read",
    [{"staging_timeout": 0.1}, {"staging_timeout": 0, "staging_timeout_per_token": "100 us"}],
    ids=str,
)
def test_what_is_not_staged_in_time_is_recomputed(tmp_path, timeout_of_half_the_read):
    rows, _ = run_with_disk(tmp_path, timeout_of_half_the_read)

    assert rows.nvme_tokens[HIT] == approx(500, abs=10)


@pytest.mark.parametrize(("keeps_staged", "written_bytes"), [(True, 3e9), (False, 2e9)])
def test_keeps_staged_writes_kv_from_the_disk_to_host_memory(tmp_path, keeps_staged, written_bytes):
    _, metrics = run_with_disk(tmp_path, {"keeps_staged": keeps_staged})

    assert metrics["tiers"]["dram"]["written_bytes"] == written_bytes


def host_tier_after_one_prompt(deployment, connector):
    """Return the metrics of host memory after a single request of `PROMPT_TOKENS`."""
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": PROMPT_TOKENS,
        "requests": 1,
        "output_tokens": 1,
        "rate": 1,
    }
    cache = {"connector": connector, "tiers": {"dram": {"capacity": "1 TB"}}}
    data = deployment | {"workload": workload, "warmup": 0, "cache": cache, "policies": ["load"]}
    result = at_load(sim.load_scenario(data), stress=False)
    return result.policies["load"]["tiers"]["dram"]


@pytest.mark.parametrize(
    ("connector", "copies_written", "copies_of_capacity_used"),
    [
        ("ideal", 1, 1),
        ("vllm", 1, 1),
        ("hicache", 8, 8),
        ("lmcache", 1, 8),
        ("lmcache_server", 1, 1.25),
    ],
)
def test_each_product_keeps_its_own_number_of_copies_of_latent_kv(
    connector, copies_written, copies_of_capacity_used
):
    copy_bytes = PROMPT_TOKENS * 70_272  # 61 layers of 576 values of 2 bytes

    tier = host_tier_after_one_prompt(LATENT_ATTENTION_MODEL, connector)

    assert tier["written_bytes"] == approx(copies_written * copy_bytes)
    assert tier["peak_bytes"] == approx(copies_of_capacity_used * copy_bytes)


def test_kv_heads_that_several_ranks_hold_can_be_stored_by_each_rank():
    four_ranks_per_head = {
        "model": {"base": "llama-3.1-8b", "kv_heads": 2},
        "hardware": "h100-sxm",
        "serving": {"tensor_parallel": 8},
    }

    by_each_rank = host_tier_after_one_prompt(four_ranks_per_head, {"copies": "each_rank"})
    once = host_tier_after_one_prompt(four_ranks_per_head, "ideal")

    assert by_each_rank["written_bytes"] == 4 * once["written_bytes"]


def test_only_whole_windows_stores_every_token_of_sliding_window_layers():
    half_windowed_model = {"model": "gpt-oss-120b", "hardware": "h200"}
    all_layers_bytes = PROMPT_TOKENS * 73_728

    whole_windows = host_tier_after_one_prompt(half_windowed_model, {"state": "whole_windows"})
    ideal = host_tier_after_one_prompt(half_windowed_model, "ideal")

    assert whole_windows["written_bytes"] == all_layers_bytes
    assert ideal["written_bytes"] < 0.55 * all_layers_bytes


def test_step_ends_skips_the_recurrent_states_inside_a_step():
    recurrent_model = {
        "model": {
            "base": "llama-3.1-8b",
            "recurrent": {"layers": 10, "state": "1 MB", "parameters": 1000},
        },
        "hardware": "h200",
        "serving": {
            "engine": "sglang",
            "block_size": 64,
            "checkpoint_tokens": 1024,
            "max_num_batched_tokens": 2048,
        },
    }
    state_bytes = 10e6

    as_engine = host_tier_after_one_prompt(recurrent_model, {"state": "as_engine"})
    step_ends = host_tier_after_one_prompt(recurrent_model, {"state": "step_ends"})

    # The states at tokens 1,024 and 3,072 lie inside a step.
    assert as_engine["written_bytes"] - step_ends["written_bytes"] == 2 * state_bytes


@pytest.mark.parametrize("model", ["llama-3.1-8b", "gpt-oss-120b"])
def test_a_connector_that_stores_no_outputs_serves_a_chat_up_to_its_previous_prompt(model):
    conversations = 12
    data = {
        "model": model,
        "hardware": "h200",
        "serving": {"kv_capacity_tokens": 9100},
        "workload": {
            "kind": "chat",
            "conversations": conversations,
            "turns": 2,
            "user_tokens": 4001,
            "output_tokens": 500,
            "lockstep": True,
            "concurrency": 1,
        },
        "policies": ["load"],
        "cache": {"connector": "vllm", "tiers": {"dram": {}}},
    }

    rows = at_load(sim.load_scenario(data)).requests

    second_turns = rows[conversations:]
    assert second_turns.dram_tokens.median() == 3968  # 4,001 tokens in whole blocks of 64


@pytest.mark.parametrize("connector", ["vllm", "lmcache", "lmcache_server", "hicache"])
@pytest.mark.parametrize("tier", ["dram", "nvme"])
def test_breakeven_gives_the_ttft_of_an_idle_run(connector, tier):
    # HBM holds one prefix, so the third request loads the first prefix from the tier.
    data = {
        "model": "llama-3.1-8b",
        "hardware": "h100-sxm",
        "serving": {"kv_capacity_tokens": 4097},
        "workload": {
            "kind": "shared_prefix",
            "prefixes": 2,
            "prefix_tokens": 4096,
            "suffix_tokens": 1,
            "output_tokens": 1,
            "order": "cyclic",
            "requests": 3,
            "rate": 0.001,
        },
        "policies": ["load"],
        "cache": {"connector": connector, "tiers": {tier: {}}},
    }
    idle_scenario = sim.load_scenario(data)

    (estimate,) = sim.breakeven(idle_scenario, [4096], loaded=False).prefixes
    simulated_ttft_s = at_load(idle_scenario).requests.ttft_s[HIT]

    assert estimate["load_s"][tier] == approx(simulated_ttft_s, rel=1e-3)


@pytest.fixture(scope="module")
def ideal_versus_slow_connector(tmp_path_factory):
    """A run of two policies. The second has a connector of its own, which adds 1 s to each load."""
    slow_policy = {
        "name": "slow",
        "kind": "load",
        "cache": {"connector": {"base": "lmcache", "load_time": 1}},
    }
    original = scenario(
        script(tmp_path_factory.mktemp("script"), *REUSE),
        {"serving.kv_capacity_tokens": 1010},
        policies=["load", slow_policy],
        cache={"tiers": {"dram": {}}},
    )
    saved_and_reloaded = sim.load_scenario(original.to_dict())
    return at_load(saved_and_reloaded)


def test_a_policy_can_have_its_own_connector(ideal_versus_slow_connector):
    rows = ideal_versus_slow_connector.requests

    ideal_ttft_s, slow_ttft_s = rows[rows.request == HIT].ttft_s

    assert ideal_ttft_s < 0.1
    assert slow_ttft_s > 1


def test_the_ideal_connector_is_reported_as_an_upper_bound(ideal_versus_slow_connector):
    confidence = ideal_versus_slow_connector.to_dict()["confidence"]

    assert "upper bound" in confidence["text"]


def test_a_changed_connector_is_reported_as_unchecked(ideal_versus_slow_connector):
    confidence = ideal_versus_slow_connector.to_dict()["confidence"]

    assert "`lmcache (changed)` is unchecked" in confidence["text"]


@pytest.mark.parametrize(
    ("connector", "message"),
    [
        ("lmcach", "did you mean 'lmcache'"),
        ({"base": "vllm", "chunk": 1}, "cache.connector.chunk"),
    ],
    ids=["name", "key"],
)
def test_a_misspelled_connector_setting_is_refused(connector, message):
    with pytest.raises(sim.InputError, match=message):
        sim.load_scenario("starter", {"cache.connector": connector})
