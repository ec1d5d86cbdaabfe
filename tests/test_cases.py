"""What users of real caches have reported, and the verdicts and reasons that it must get."""

from itertools import pairwise

import pytest
from pytest import approx

import sim
from tests.toy import at_load, play, scenario


def real(model, workload, tiers, serving=None, hardware="h100-sxm", **sections):
    data = {
        "model": model,
        "hardware": hardware,
        "serving": serving or {},
        "cache": {"tiers": tiers},
        "workload": workload,
    }
    return at_load(sim.load_scenario(data | {"warmup": 0} | sections), stress=False)


def prefixes(count, tokens, requests, **rest):
    return {
        "kind": "shared_prefix",
        "prefixes": count,
        "prefix_tokens": tokens,
        "suffix_tokens": 16,
        "output_tokens": 8,
        "requests": requests,
        **rest,
    }


def because(result, words):
    return any(words in reason for reason in result.verdict.reasons)


def test_a_cyclic_scan_never_hits():  # LMCache issue 1741
    workload = prefixes(50, 10_000, 100, order="cyclic", concurrency=1)
    result = real(
        "llama-3.1-70b",
        workload,
        {"dram": {"capacity": "60 GB"}},
        {"tensor_parallel": 2, "weight_dtype": "fp8"},
    )
    rows = result.requests[result.requests.policy == "load"]
    assert (result.policies["load"]["hit_rate"], result.verdict.worth_it) == (0, False)
    assert rows.ttft_s[50:].mean() == approx(rows.ttft_s[:50].mean())
    assert because(result, "too small for the working set")


def test_a_working_set_that_fits_hbm_leaves_the_tier_unread():  # LMCache issues 1109, 1326, 2334
    result = real("llama-3.1-8b", prefixes(10, 4000, 200, rate=2), {"dram": {}})
    load, hbm = result.policies["load"], result.policies["hbm"]
    assert load["tiers"]["dram"]["read_bytes"] == 0 < load["tiers"]["dram"]["written_bytes"]
    assert load["usd_per_million_requests"] > hbm["usd_per_million_requests"]
    assert (result.verdict.worth_it, result.verdict.tiers_worth_it, result.verdict.best) == (
        True,
        False,
        "hbm",
    )
    assert because(result, "fits in HBM") and because(result, "never read")


def test_without_reuse_a_tier_only_costs():  # LMCache PR 912: 8 to 21%
    result = at_load(sim.load_scenario("copy_overhead"), stress=False)
    assert -0.21 < result.verdict.tier_gain < -0.08
    assert result.verdict.worth_it is False and because(result, "little reuse")


def test_a_small_written_through_tier_only_duplicates_hbm():  # SGLang PR 29049
    def run(capacity, placement):
        tiers = {"dram": {"capacity": capacity, "placement": placement}}
        workload = prefixes(100, 1000, 600, order="zipf", concurrency=1)
        return at_load(
            scenario(
                workload,
                {"serving.kv_capacity_tokens": 12_000},
                cache={"tiers": tiers},
                policies=["hbm", "load"],
            ),
            stress=False,
        )

    small = run("6 GB", "inclusive")
    others = [run("6 GB", "exclusive"), run("24 GB", "inclusive"), run("24 GB", "exclusive")]
    hits = [result.policies["load"]["hit_rate"] for result in (small, *others)]
    assert hits[0] == approx(small.policies["hbm"]["hit_rate"], abs=0.002)
    assert all(lower + 0.03 < higher for lower, higher in pairwise(hits))
    assert because(small, "only duplicates HBM")


def test_turns_of_equal_length_hit_k_over_k_plus_one():  # SGLang issue 33984
    chat = {
        "kind": "chat",
        "conversations": 1,
        "turns": 6,
        "user_tokens": 1600,
        "output_tokens": 1,
        "rate": 1,
    }
    rows = real("llama-3.1-8b", chat, {}, policies=["hbm"]).requests
    assert list(rows.hbm_tokens / rows.prompt_tokens) == approx(
        [k / (k + 1) for k in range(6)], abs=0.003
    )
    assert list(rows.arrival_s[1:]) == approx(list(rows.finished_s[:-1]))


def test_a_slow_disk_loses_by_far():  # a Dynamo user: 0.9 s against 40 s
    tiers = {"nvme": {"read_bandwidth": "66 MB/s"}}
    workload = prefixes(3, 20_000, 6, order="cyclic", rate=1e-4)
    result = real("llama-3.1-8b", workload, tiers, {"kv_capacity_tokens": 20_032}, warmup=0.5)
    ttft_s = result.summary.ttft_s_mean
    assert (ttft_s["recompute"], ttft_s["load"]) == (approx(0.9, rel=0.2), approx(40, rel=0.05))
    assert ttft_s["adaptive"] == approx(ttft_s["recompute"], rel=0.01) and because(
        result, "link is the bottleneck"
    )


def test_redis_over_the_network_is_slower_than_recomputing():  # LMCache issues 914, 1639
    tiers = {"remote": {"read_bandwidth": "1 GB/s", "latency": "5 ms", "stored_as": "memory"}}
    result = real(
        "llama-3.1-8b",
        prefixes(30, 4000, 150, rate=0.2),
        tiers,
        {"kv_capacity_tokens": 9000},
        policies=["recompute", "load"],
    )
    assert (result.verdict.worth_it, result.verdict.best) == (False, "recompute")
    assert "worse" in result.verdict.text


def test_a_link_that_wins_when_idle_loses_under_load():  # llm-d-router PR 2833
    def ttft_s(clients):
        serving = {"replicas": 8, "kv_capacity_tokens": 100_000, "routing": "least_loaded"}
        workload = prefixes(300, 8000, 900, order="cyclic", concurrency=clients) | {
            "output_tokens": 200
        }
        return real(
            "llama-3.1-8b",
            workload,
            {"remote": {"read_bandwidth": "10 GB/s", "stored_as": "memory"}},
            serving,
            warmup=0.5,
        ).summary.ttft_s_mean

    idle, busy = ttft_s(1), ttft_s(64)
    assert idle["load"] < idle["recompute"] and busy["load"] > 3 * busy["recompute"]
    assert busy["adaptive"] < 1.2 * busy["recompute"]


@pytest.mark.compiled_only
def test_second_use_spares_the_drive():  # LMCache issue 2739
    scenarios = [
        sim.load_scenario("flash_wear", {"cache.tiers.nvme.admission": a, "policies": ["load"]})
        for a in ("always", "second_use")
    ]
    always, second_use = (
        at_load(s).policies["load"]["tiers"]["nvme"]["lifetime_years"] for s in scenarios
    )
    assert always < 1 and second_use > 4 * always


def test_recurrent_state_resumes_only_at_checkpoints(tmp_path):  # llama.cpp issue 25913
    changes = {
        "model.recurrent": {"layers": 5, "state": "1 MB", "parameters": 1e8},
        "serving.checkpoint_tokens": 400,
    }
    assert play(tmp_path, [(0, "AAB"), (9, "AAC"), (19, "AD")], "hbm", None, changes, 9000)[
        0
    ].hbm_tokens.tolist() == [
        0,
        800,
        400,
    ]


@pytest.mark.parametrize(("rate", "overloaded"), [(0.85, False), (1.15, True), (100, True)])
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_overload_is_reported_with_its_throughput(rate, overloaded, seed):
    workload = prefixes(1, 0, 1500, rate=rate) | {"suffix_tokens": 1000, "output_tokens": 1}
    result = at_load(scenario(workload, policies=["recompute"], warmup=0.1, seed=seed))
    figures = result.policies["recompute"]
    assert figures["overloaded"] == because(result, "overloaded") == overloaded
    assert figures["requests_per_s"] == approx(min(rate, 1), rel=0.06)
    assert (result.verdict.worth_it, result.verdict.tiers_worth_it, figures["requests"]) == (
        None,
        None,
        1350,
    )


@pytest.mark.parametrize(("rate", "robust"), [("1.1 GB/s", False), ("10 GB/s", True)])
def test_a_ranking_that_the_profiles_error_would_turn_says_so(rate, robust):
    workload = prefixes(10, 1000, 100, rate=0.01)
    verdict = at_load(
        scenario(
            workload,
            {"serving.kv_capacity_tokens": 2100},
            cache={"tiers": {"dram": {"read_bandwidth": rate}}},
        )
    ).verdict
    assert verdict.robust == robust
    assert robust != ("The ranking turns" in verdict.text)
    assert robust or "measure loads from host memory" in verdict.text


def test_seeds_give_paired_intervals():
    base = scenario(prefixes(10, 1000, 100, rate=0.3), policies=["recompute", "hbm"])
    gain = at_load(base, seeds=3).to_dict()["uncertainty"]["seeds"]["caching_gain"]
    gains = [at_load(base.with_overrides({"seed": seed})).verdict.caching_gain for seed in range(3)]
    mean = sum(gains) / 3
    half = 4.303 * (sum((g - mean) ** 2 for g in gains) / 2 / 3) ** 0.5
    assert (gain["low"], gain["high"]) == approx((mean - half, mean + half), rel=1e-3)


PEER_MEMORY = {"medium": "remote", "stored_as": "memory"}


def lone(model, hardware, tier, tokens, ranks=1, connector="vllm"):
    data = {
        "model": model,
        "hardware": hardware,
        "serving": {"tensor_parallel": ranks},
        "cache": {"tiers": {"t": tier}, "connector": connector},
    }
    return sim.breakeven(
        sim.load_scenario(data | {"workload": prefixes(1, 16, 1, rate=1)}), tokens, loaded=False
    )


# llm-d has a backend of its own for files, which spreads a load over the threads of every rank.
LLM_D_FILES = {"base": "vllm", "chunk_tokens": 256, "threads_of": "each_rank", "splits_loads": True}


@pytest.mark.parametrize(
    ("model", "hardware", "ranks", "tier", "connector", "tokens"),
    [
        # vLLM blog.
        ("llama-3.1-8b", "h100-sxm", 1, {"medium": "dram"}, "vllm", [512, 8192, 90_000]),
        # llm-d, February 2026.
        ("llama-3.1-70b", "h100-sxm", 4, {"medium": "remote"}, LLM_D_FILES, [16_384, 100_000]),
        # llm-d, August 2026.
        ("gpt-oss-120b", "h200", 1, PEER_MEMORY, "vllm", [2048, 8192, 16_384, 32_768, 49_152]),
    ],
)
def test_published_cases_in_which_loading_wins(model, hardware, ranks, tier, connector, tokens):
    prefixes = lone(model, hardware, tier, tokens, ranks, connector).prefixes
    assert all(each["load_s"]["t"] < each["recompute_s"] for each in prefixes)


# llm-d blog: GLM 5.2, about 8,700 tokens.
def test_a_floor_on_every_pull_makes_short_prefixes_recompute():
    # Latent attention, 90 kB a token.
    stand_in = {"base": "deepseek-v3", "layers": 78, "experts": {"layers": 62}}
    short, long = lone(
        stand_in, "h200", PEER_MEMORY | {"latency": "1.25 s"}, [4096, 65_536], 8
    ).prefixes
    assert short["recompute_s"] < short["load_s"]["t"] and long["recompute_s"] > long["load_s"]["t"]


def test_prefix_aware_routing_sustains_what_random_routing_cannot():  # llm-d blog, September 2025
    workload = prefixes(150, 6000, 2000, rate=22) | {"suffix_tokens": 1200, "output_tokens": 250}
    serving = {"replicas": 8, "tensor_parallel": 2, "kv_capacity_tokens": 307_328}
    aware, random = (
        real(
            "qwen3-32b", workload, {}, serving | {"routing": routing}, policies=["hbm"], warmup=0.3
        ).policies["hbm"]
        for routing in ("prefix_aware", "random")
    )
    assert aware["ttft_s"]["p90"] < 1 and random["ttft_s"]["p90"] > 10
    assert aware["output_tokens_per_s"] > 1.3 * random["output_tokens_per_s"]
