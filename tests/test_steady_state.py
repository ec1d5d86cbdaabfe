"""Measuring a steady state: the window, `warmup: auto`, and detecting overload or cold caches."""

import pytest
from pytest import approx

import sim
from sim.interfaces.wording.reason import ReasonKind
from tests.reasons import reason_text
from tests.toy import at_load, scenario, script

SMALL_MODEL = {"model": "llama-3.1-8b", "hardware": "h100-sxm"}
# The toy machine's HBM holds 100,000 tokens, which is half of these prefixes.
DOCUMENTS = {
    "kind": "shared_prefix",
    "prefixes": 200,
    "prefix_tokens": 1000,
    "output_tokens": 1,
    "rate": 0.1,
}
BIG_TIER = {"tiers": {"dram": {"capacity": "1 TB"}}}


def metrics_of(base_scenario, policy, overrides=None):
    """Run one policy at the scenario's own load, and return its metrics."""
    changed = base_scenario.with_overrides({"policies": [policy], **(overrides or {})})
    return at_load(changed, stress=False).policies[policy]


def small_model_scenario(workload, **sections):
    return sim.load_scenario(SMALL_MODEL | {"workload": workload, **sections})


def unique_letter(number):
    """Return a letter for `script`, in which each distinct letter is a block of 500 tokens."""
    return chr(200 + number)


@pytest.mark.parametrize("conversations", [50, 250, 1000])
def test_the_cost_of_a_chat_does_not_depend_on_the_length_of_the_run(conversations):
    chat = sim.load_scenario("chat", {"workload.conversations": conversations})

    metrics = metrics_of(chat, "hbm")

    fleet_usd_per_s = 4 * 3.85 / 3600  # four GPUs at $3.85 an hour
    requests_per_s = 0.2 * 6  # 0.2 conversations a second, with six turns each
    expected_usd = fleet_usd_per_s / requests_per_s * 1e6
    assert metrics["usd_per_million_requests"] == approx(expected_usd, rel=0.12)
    assert metrics["steady"]


def run_documents_with_a_tier(warmup):
    workload = DOCUMENTS | {"requests": 300}
    return at_load(scenario(workload, {"warmup": warmup}, cache=BIG_TIER), stress=False)


def test_a_run_whose_cache_is_still_filling_says_so_first():
    result = run_documents_with_a_tier(warmup=0.1)

    assert result.verdict.text.startswith("This run has not settled")
    assert "warmup: auto" in result.warnings[0]
    assert not result.policies["load"]["steady"]
    assert result.policies["load"]["hit_rate"] < 0.6
    assert result.policies["recompute"]["steady"]  # it has no cache to fill


def test_automatic_warm_up_settles_the_cache():
    result = run_documents_with_a_tier(warmup="auto")

    for metrics in result.policies.values():
        assert metrics["steady"]
        assert metrics["requests"] == 300
    assert result.policies["load"]["hit_rate"] == approx(0.99, abs=0.015)
    assert result.policies["hbm"]["hit_rate"] == approx(100 / 200, abs=0.06)
    # The policies need different warm-ups, but must be measured on the same requests.
    prompt_lengths_per_request = result.requests.groupby("request").prompt_tokens.nunique()
    assert prompt_lengths_per_request.max() == 1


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
def test_an_untimed_warm_up_gives_the_hit_rate_of_a_long_timed_one(tier):
    workload = DOCUMENTS | {"prefixes": 600, "order": "zipf", "zipf_exponent": 0.6, "rate": 0.5}
    base = scenario(
        workload,
        {"serving.replicas": 2, "serving.kv_capacity_tokens": 30_000},
        cache={"tiers": {"dram": {"capacity": "90 GB", **tier}}},
    )

    untimed = metrics_of(base, "load", {"warmup": "auto", "workload.requests": 1500})
    timed = metrics_of(base, "load", {"warmup": 0.5, "workload.requests": 5000})

    assert untimed["hit_rate"] == approx(timed["hit_rate"], abs=0.04)


def test_the_working_set_does_not_grow_with_the_length_of_the_run():
    def working_set_bytes(requests):
        overrides = {"policies": ["hbm"], "workload.requests": requests}
        result = at_load(sim.load_scenario("llama70b_h100", overrides))
        return result.to_dict()["working_set_bytes"]

    assert working_set_bytes(500) == approx(working_set_bytes(6000), rel=0.1)


# One conversation of four turns starts each second, so the steady rate is four requests a second.
SLOW_CHAT = {
    "kind": "chat",
    "conversations": 600,
    "turns": 4,
    "user_tokens": 10,
    "output_tokens": 2,
    "think_time": 50,
    "rate": 1,
}


def test_the_window_has_neither_the_ramp_nor_the_drain():
    metrics = metrics_of(scenario(SLOW_CHAT, {"warmup": 0.3}), "hbm")

    assert metrics["steady"]
    assert metrics["requests_per_s"] == approx(4, rel=0.1)


def test_without_a_warm_up_the_whole_run_is_measured():
    metrics = metrics_of(scenario(SLOW_CHAT, {"warmup": 0}), "hbm")

    assert not metrics["steady"]
    assert metrics["requests"] == 600 * 4
    assert metrics["requests_per_s"] < 3.4


def test_link_use_is_counted_only_within_the_window():
    tier = {"capacity": "1 TB", "read_bandwidth": "10 GB/s", "write_bandwidth": "1 GB/s"}
    workload = DOCUMENTS | {"prefix_tokens": 0, "suffix_tokens": 1000, "requests": 400}
    no_reuse = scenario(workload, {"warmup": "auto"}, cache={"tiers": {"dram": tier}})

    metrics = metrics_of(no_reuse, "load")

    # Every ten seconds, a request takes one second to prefill and one second to write its 1 GB.
    assert metrics["link_busy"]["dram write"] == approx(0.1, rel=0.03)
    assert metrics["prefill_busy"] == approx(0.1, rel=0.03)
    assert metrics["tiers"]["dram"]["written_bytes"] == approx(400e9, rel=0.02)


def decode_bound_metrics(rate):
    """Nearly every prefix hits, so any backlog is among running requests and not in the queue."""
    workload = {
        "kind": "shared_prefix",
        "prefixes": 5,
        "prefix_tokens": 4000,
        "suffix_tokens": 100,
        "rate": rate,
    }
    return metrics_of(small_model_scenario(workload), "hbm")


def test_a_load_that_the_replica_keeps_up_with_is_steady():
    metrics = decode_bound_metrics(rate=10)

    assert metrics["overloaded"] is False
    assert metrics["steady"]
    assert metrics["requests_per_s"] == approx(10, rel=0.1)


def test_a_backlog_among_the_running_requests_is_an_overload():
    metrics = decode_bound_metrics(rate=30)

    assert metrics["overloaded"] is True
    assert not metrics["steady"]
    assert metrics["requests_per_s"] < 25


def test_automatic_warm_up_leaves_out_the_same_requests_of_a_trace_for_every_policy(tmp_path):
    # 500 requests cycle through 120 different prompts.
    requests = [(2 * i, unique_letter(i * 7 % 120)) for i in range(500)]
    trace = scenario(script(tmp_path, *requests), {"warmup": "auto"}, cache=BIG_TIER)

    result = at_load(trace, stress=False)

    assert {metrics["requests"] for metrics in result.policies.values()} == {350}
    assert result.policies["load"]["steady"]
    assert result.policies["load"]["hit_rate"] > 0.99


@pytest.mark.parametrize("copies", [0.5, 3, 2.5])
def test_copies_of_a_trace_change_its_rate_but_not_its_reuse(tmp_path, copies):
    # 200 conversations of four growing prompts, all of which begin with the block ".".
    requests = []
    for i in range(800):
        conversation, turn = divmod(i, 4)
        requests.append((10 * i, "." + unique_letter(conversation) * (turn + 1)))
    workload = script(tmp_path, *requests)

    original = at_load(scenario(workload | {"copies": 1}, policies=["hbm"]))
    scaled = at_load(scenario(workload | {"copies": copies}, policies=["hbm"]))

    original_rate = original.policies["hbm"]["requests_per_s"]
    assert scaled.policies["hbm"]["requests_per_s"] == approx(copies * original_rate, rel=0.06)
    original_hit_rate = original.to_dict()["ideal_hit_rate"]
    assert scaled.to_dict()["ideal_hit_rate"] == approx(original_hit_rate, abs=0.01)


def test_a_typical_prefix_is_weighted_by_the_tokens_reused(tmp_path):
    # Ten prompts of 5,000 tokens come twice each. Thirty others share only their first 500 tokens.
    long_prompts = ["." + unique_letter(i // 2) * 9 for i in range(20)]
    short_prompts = ["." + unique_letter(i) for i in range(20, 50)]
    requests = [(20 * i, prompt) for i, prompt in enumerate(long_prompts + short_prompts)]

    result = at_load(scenario(script(tmp_path, *requests)), stress=False)

    assert "5,000 tokens" in reason_text(result, ReasonKind.LOAD_OR_RECOMPUTE)


def test_a_short_closed_loop_agrees_with_a_long_one_within_its_error_bar():
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 2000,
        "output_tokens": {"dist": "lognormal", "mean": 300, "std": 400},
        "concurrency": 32,
    }
    base = small_model_scenario(workload)
    long_run = metrics_of(base, "hbm", {"workload.requests": 8000})

    for seed in range(6):
        short_run = metrics_of(base, "hbm", {"workload.requests": 200, "seed": seed})

        error = short_run["throughput_error"]
        assert short_run["requests"] == 200
        assert error < 0.12
        assert short_run["usd_per_million_requests"] == approx(
            long_run["usd_per_million_requests"], rel=2.5 * error
        )


def test_a_closed_loop_of_agents_keeps_all_its_clients_through_the_warm_up():
    agents = {
        "kind": "agent",
        "steps": 12,
        "tool_tokens": 50,
        "fan_out": 3,
        "fan_out_every": 2,
        "tool_time": {"dist": "uniform", "min": 1, "max": 3},
        "concurrency": 16,
    }

    short_run = metrics_of(small_model_scenario(agents | {"tasks": 20}, warmup="auto"), "hbm")
    long_run = metrics_of(small_model_scenario(agents | {"tasks": 480}, warmup=0), "hbm")

    assert short_run["requests_per_s"] == approx(long_run["requests_per_s"], rel=0.05)


def test_the_untimed_warm_up_spreads_a_shared_system_prompt_over_all_replicas():
    rag = {
        "kind": "rag",
        "documents": 2000,
        "document_tokens": 1000,
        "documents_per_request": 4,
        "system_tokens": 300,
        "rate": 5,
    }
    four_replicas = {
        "model": "llama-3.1-70b",
        "hardware": "h100-sxm",
        "serving": {"replicas": 4, "tensor_parallel": 4},
        "workload": rag,
        "policies": ["hbm"],
    }

    requests = at_load(sim.load_scenario(four_replicas)).requests

    share_by_replica = requests.replica.value_counts(normalize=True)
    assert share_by_replica.min() > 0.2


@pytest.mark.parametrize(
    ("given_engine", "engine", "connector"),
    [(None, "vllm", "vllm"), ("vllm-2025", "vllm-2025", "vllm"), ("sglang", "sglang", "hicache")],
)
def test_a_minimal_scenario_gets_the_usual_defaults(given_engine, engine, connector):
    minimal = SMALL_MODEL | {"workload": DOCUMENTS}

    resolved = sim.load_scenario(minimal, {"serving.engine": given_engine}).to_dict()

    assert resolved["serving"]["engine"] == engine
    assert resolved["cache"]["connector"]["name"] == connector
    assert resolved["serving"]["routing"] == {"kind": "dynamo", "prefill_scale": 4}
    assert resolved["warmup"] == "auto"


def test_a_minimal_scenario_has_the_kv_capacity_that_size_reports():
    sizes = sim.size("llama-3.1-8b", tokens=1, hardware="h100-sxm").models[0]

    result = at_load(small_model_scenario(DOCUMENTS))

    assert result.to_dict()["kv_capacity_tokens"] == sizes["kv_capacity_tokens"]
