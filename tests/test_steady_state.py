"""The measuring window, `warmup: auto`, and the tests for a backlog and for a run that has not
settled.
"""

import pytest
from pytest import approx

import sim
from tests.toy import at_load, scenario, script

SMALL_MODEL = {"model": "llama-3.1-8b", "hardware": "h100-sxm"}
DOCUMENTS = {
    "kind": "shared_prefix",
    "prefixes": 200,
    "prefix_tokens": 1000,
    "output_tokens": 1,
    "rate": 0.1,
}
BIG_TIER = {"tiers": {"dram": {"capacity": "1 TB"}}}


def figures(loaded, policy):
    return at_load(loaded.with_overrides({"policies": [policy]}), stress=False).policies[policy]


def test_a_chat_costs_the_same_however_many_conversations_are_written_down():
    runs = [
        figures(sim.load_scenario("chat", {"workload.conversations": n}), "hbm")
        for n in (50, 250, 1000)
    ]
    offered = 4 * 3.85 / 3600 / (0.2 * 6) * 1e6
    assert [run["usd_per_million_requests"] for run in runs] == approx([offered] * 3, rel=0.12)
    assert all(run["steady"] for run in runs)


def test_a_cache_that_is_still_filling_says_so_first_and_auto_settles_it():
    cold = at_load(
        scenario(DOCUMENTS | {"requests": 300}, {"warmup": 0.1}, cache=BIG_TIER), stress=False
    )
    assert (
        cold.verdict.text.startswith("This run has not settled")
        and "warmup: auto" in cold.warnings[0]
    )
    assert not cold.policies["load"]["steady"] and cold.policies["load"]["hit_rate"] < 0.6
    assert cold.policies["recompute"]["steady"]

    warm = at_load(
        scenario(DOCUMENTS | {"requests": 300}, {"warmup": "auto"}, cache=BIG_TIER), stress=False
    )
    assert all(run["steady"] and run["requests"] == 300 for run in warm.policies.values())
    assert warm.policies["load"]["hit_rate"] == approx(0.99, abs=0.015)
    # HBM holds half of the prefixes.
    assert warm.policies["hbm"]["hit_rate"] == approx(100 / 200, abs=0.06)
    assert warm.requests.groupby("request").prompt_tokens.nunique().max() == 1


@pytest.mark.parametrize(
    "tier",
    [
        {},
        {"placement": "exclusive"},
        {"admission": "second_use"},
        {"ttl": "400 s"},
        {"eviction": "lfu"},
    ],
    ids=str,
)
def test_filling_without_timing_gives_what_a_long_timed_warm_up_gives(tier):
    workload = DOCUMENTS | {"prefixes": 600, "order": "zipf", "zipf_exponent": 0.6, "rate": 0.5}
    base = scenario(
        workload,
        {"serving.replicas": 2, "serving.kv_capacity_tokens": 30_000},
        cache={"tiers": {"dram": {"capacity": "90 GB", **tier}}},
    )
    filled = figures(base.with_overrides({"warmup": "auto", "workload.requests": 1500}), "load")
    timed = figures(base.with_overrides({"warmup": 0.5, "workload.requests": 5000}), "load")
    assert filled["hit_rate"] == approx(timed["hit_rate"], abs=0.04)


def test_the_working_set_does_not_grow_with_the_length_of_the_run():
    changes = {"policies": ["hbm"]}
    runs = [
        at_load(sim.load_scenario("llama70b_h100", changes | {"workload.requests": n}))
        for n in (500, 6000)
    ]
    assert runs[0].to_dict()["working_set_bytes"] == approx(
        runs[1].to_dict()["working_set_bytes"], rel=0.1
    )


def test_the_window_has_neither_the_ramp_nor_the_drain():
    workload = {
        "kind": "chat",
        "conversations": 600,
        "turns": 4,
        "user_tokens": 10,
        "output_tokens": 2,
        "think_time": 50,
        "rate": 1,
    }
    run = figures(scenario(workload, {"warmup": 0.3}), "hbm")
    assert run["steady"] and run["requests_per_s"] == approx(4, rel=0.1)
    whole = figures(scenario(workload), "hbm")
    assert not whole["steady"] and whole["requests"] == 2400 and whole["requests_per_s"] < 3.4


def test_link_time_and_bytes_are_counted_in_the_window():
    tier = {"capacity": "1 TB", "read_bandwidth": "10 GB/s", "write_bandwidth": "1 GB/s"}
    workload = DOCUMENTS | {"prefix_tokens": 0, "suffix_tokens": 1000, "requests": 400}
    run = figures(scenario(workload, {"warmup": "auto"}, cache={"tiers": {"dram": tier}}), "load")
    assert run["link_busy"]["dram write"] == approx(0.1, rel=0.03) == run["prefill_busy"]
    assert run["tiers"]["dram"]["written_bytes"] == approx(400e9, rel=0.02)


@pytest.mark.parametrize(("rate", "overloaded"), [(10, False), (30, True)])
def test_a_backlog_among_the_running_requests_is_an_overload(rate, overloaded):
    workload = {
        "kind": "shared_prefix",
        "prefixes": 5,
        "prefix_tokens": 4000,
        "suffix_tokens": 100,
        "rate": rate,
    }
    run = figures(sim.load_scenario(SMALL_MODEL | {"workload": workload}), "hbm")
    assert run["overloaded"] is overloaded and run["steady"] is not overloaded
    assert (
        run["requests_per_s"] < 25 if overloaded else run["requests_per_s"] == approx(10, rel=0.1)
    )


def test_auto_leaves_out_the_same_requests_of_a_trace_for_every_policy(tmp_path):
    prompts = [(2 * i, chr(65 + i * 7 % 120)) for i in range(500)]
    result = at_load(
        scenario(script(tmp_path, *prompts), {"warmup": "auto"}, cache=BIG_TIER), stress=False
    )
    assert {run["requests"] for run in result.policies.values()} == {350}
    assert result.policies["load"]["steady"] and result.policies["load"]["hit_rate"] > 0.99


@pytest.mark.parametrize("copies", [0.5, 3, 2.5])
def test_copies_of_a_trace_change_its_rate_and_not_its_reuse(tmp_path, copies):
    prompts = [(10 * i, "." + chr(200 + i // 4) * (1 + i % 4)) for i in range(800)]
    runs = [
        at_load(scenario(script(tmp_path, *prompts) | {"copies": n}, policies=["hbm"]))
        for n in (1, copies)
    ]
    once, scaled = (run.policies["hbm"] for run in runs)
    assert scaled["requests_per_s"] == approx(copies * once["requests_per_s"], rel=0.06)
    assert runs[1].to_dict()["ideal_hit_rate"] == approx(
        runs[0].to_dict()["ideal_hit_rate"], abs=0.01
    )


def test_a_typical_prefix_is_weighted_by_the_tokens_reused(tmp_path):
    prompts = [
        (20 * i, "." + chr(200 + i // 2) * 9 if i < 20 else "." + chr(200 + i)) for i in range(50)
    ]
    reasons = at_load(scenario(script(tmp_path, *prompts)), stress=False).verdict.reasons
    assert any("A typical prefix of 5,000 tokens" in reason for reason in reasons)


def test_a_short_closed_loop_is_measured_while_it_is_full_and_has_an_error_bar():
    outputs = {"dist": "lognormal", "mean": 300, "std": 400}
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 2000,
        "output_tokens": outputs,
        "concurrency": 32,
    }
    base = sim.load_scenario(SMALL_MODEL | {"workload": workload})
    usd = figures(base.with_overrides({"workload.requests": 8000}), "hbm")[
        "usd_per_million_requests"
    ]
    for seed in range(6):
        run = figures(base.with_overrides({"workload.requests": 200, "seed": seed}), "hbm")
        assert run["usd_per_million_requests"] == approx(usd, rel=2.5 * run["throughput_error"])
        assert run["requests"] == 200 and run["throughput_error"] < 0.12


def test_a_closed_loop_of_agents_keeps_all_its_clients_through_the_warm_up():
    workload = {
        "kind": "agent",
        "steps": 12,
        "tool_tokens": 50,
        "fan_out": 3,
        "fan_out_every": 2,
        "tool_time": {"dist": "uniform", "min": 1, "max": 3},
        "concurrency": 16,
    }
    short, long = (
        figures(
            sim.load_scenario(
                SMALL_MODEL | {"workload": workload | {"tasks": tasks}, "warmup": warmup}
            ),
            "hbm",
        )
        for tasks, warmup in ((20, "auto"), (480, 0))
    )
    assert short["requests_per_s"] == approx(long["requests_per_s"], rel=0.05)


def test_the_past_spreads_a_common_system_prompt_as_a_long_timed_run_does():
    workload = {
        "kind": "rag",
        "documents": 2000,
        "document_tokens": 1000,
        "documents_per_request": 4,
        "system_tokens": 300,
        "rate": 5,
    }
    data = {
        "model": "llama-3.1-70b",
        "hardware": "h100-sxm",
        "serving": {"replicas": 4, "tensor_parallel": 4},
    }
    rows = at_load(sim.load_scenario(data | {"workload": workload, "policies": ["hbm"]})).requests
    assert rows.replica.value_counts(normalize=True).min() > 0.2


def test_a_scenario_that_says_little_gets_what_its_user_most_likely_runs():
    data = SMALL_MODEL | {"workload": DOCUMENTS}
    for engine, connector in ((None, "vllm"), ("vllm-2025", "vllm"), ("sglang", "hicache")):
        resolved = sim.load_scenario(data, {"serving.engine": engine}).to_dict()
        assert (resolved["serving"]["engine"], resolved["cache"]["connector"]["name"]) == (
            engine or "vllm",
            connector,
        )
        assert resolved["serving"]["routing"] == {"kind": "dynamo", "prefill_scale": 4}
        assert resolved["warmup"] == "auto"
    sized = sim.size("llama-3.1-8b", tokens=1, hardware="h100-sxm").models[0]
    assert (
        sized["kv_capacity_tokens"]
        == at_load(sim.load_scenario(data)).to_dict()["kv_capacity_tokens"]
    )
