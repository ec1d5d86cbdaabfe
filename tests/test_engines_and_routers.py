"""SGLang's scheduler, each engine's defaults, and the routers of llm-d, Dynamo and SGLang.

The runs are on the toy machine, where a token takes 1 ms. A request is (arrival in seconds, prompt,
output tokens). Each letter of a prompt is 500 tokens, and every prompt has one token more.
"""

import pytest
from pytest import approx

import sim
from tests.toy import play

# Schedulers


def run_engine(engine, folder, requests, *, capacity, policy="hbm"):
    """Return the rows of a run in which a step has a budget of 500 tokens."""
    overrides = {"serving.engine": engine, "serving.max_num_batched_tokens": 500}
    rows, _ = play(folder, requests, policy, overrides=overrides, capacity=capacity)
    return rows


# The second request arrives just before the first has its first token. It misses the step that is
# planned by then, which decodes one token and ends at 0.502 s.
LONG_PROMPT_DURING_DECODE = [(0, "A", 3), (0.5005, "BBBB")]


def test_sglang_stalls_decoding_for_a_whole_prefill(tmp_path):
    rows = run_engine("sglang", tmp_path, LONG_PROMPT_DURING_DECODE, capacity=9000)

    assert rows.first_token_s[1] == approx(0.502 + 2.001)
    assert rows.e2e_s[0] == approx(0.502 + 2.001 + 0.001)


def test_vllm_decodes_beside_a_chunk_of_prefill(tmp_path):
    rows = run_engine("vllm", tmp_path, LONG_PROMPT_DURING_DECODE, capacity=9000)

    assert rows.e2e_s[0] == approx(0.502 + 0.5)


# Both prompts fit in 1,500 tokens, but not with both answers.
TWO_LONG_ANSWERS = [(0, "A", 400), (0.1, "B", 400)]


def test_sglang_admits_a_request_only_with_room_for_its_answer(tmp_path):
    rows = run_engine("sglang", tmp_path, TWO_LONG_ANSWERS, capacity=1500)

    assert rows.preemptions.sum() == 0
    assert rows.admitted_s[1] == approx(rows.finished_s[0])


def test_vllm_preempts_when_answers_outgrow_memory(tmp_path):
    rows = run_engine("vllm", tmp_path, TWO_LONG_ANSWERS, capacity=1500)

    assert rows.preemptions.sum() > 0


def test_sglang_retracts_the_shortest_answer_to_the_back_of_the_queue(tmp_path):
    requests = [(0, "A", 1500), (1.2, "B", 900), (1.9, "CC")]

    rows = run_engine("sglang", tmp_path, requests, capacity=2750, policy="recompute")

    assert list(rows.preemptions) == [0, 1, 0]
    assert rows.finished_s[2] < rows.finished_s[1]


@pytest.mark.parametrize(
    ("engine", "hardware", "max_num_seqs", "max_num_batched_tokens", "block_size"),
    [
        ("vllm", "a100-80gb", 256, 2048, 64),
        ("vllm", "h100-sxm", 1024, 8192, 64),
        ("vllm", "b200", 1024, 16384, 64),
        ("vllm", "tpu-v6e", 256, 1024, 64),
        ("sglang", "l40s", 2048, 4096, 1),
        ("sglang", "b200", 2048, 16384, 1),
        ("vllm-2025", "a100-80gb", 1024, 8192, 16),
        (None, "h100-sxm", 1024, 8192, 64),
    ],
)
def test_an_engines_defaults_depend_on_the_accelerator(
    engine, hardware, max_num_seqs, max_num_batched_tokens, block_size
):
    serving = sim.load_scenario("starter", {"hardware": hardware, "serving.engine": engine}).serving

    assert serving.max_num_seqs == max_num_seqs
    assert serving.max_num_batched_tokens == max_num_batched_tokens
    assert serving.block_size == block_size


# Routers


def route(folder, requests, routing, *, capacity=50_000, replicas=2):
    """Return the replica that each request was sent to."""
    overrides = {"serving.replicas": replicas, "serving.routing": routing}
    rows, _ = play(folder, requests, "load", overrides=overrides, capacity=capacity)
    return list(rows.replica)


# The second request's prefix is on the replica that is still decoding the first request, which
# takes a tenth of that replica's memory.
PREFIX_ON_A_BUSY_REPLICA = [(0, "AAAAAAAA", 2000), (5, "AAAAAAAAB")]


@pytest.mark.parametrize(
    "routing",
    [
        "llm_d",
        {"kind": "llm_d", "index": "precise"},
        {"kind": "llm_d", "prefix": 0.21, "match_tokens": 500},
        "llm_d_affinity",
        {"kind": "dynamo", "prefill_scale": 2},
        "sglang",
    ],
    ids=str,
)
def test_a_router_follows_a_prefix_that_outweighs_load(tmp_path, routing):
    first, second = route(tmp_path, PREFIX_ON_A_BUSY_REPLICA, routing)

    assert second == first


@pytest.mark.parametrize(
    "routing",
    [
        {"kind": "llm_d", "prefix": 0.1},
        {"kind": "llm_d", "prefix": 0.21},
        {"kind": "llm_d", "kv": 40},
        {"kind": "llm_d", "index_tokens": 100},
        {"kind": "dynamo", "prefill_scale": 0.5},
        {"kind": "sglang", "threshold": 0.95},
        {"kind": "sglang", "balance_requests": 0},
    ],
    ids=str,
)
def test_a_router_avoids_load_that_outweighs_a_prefix(tmp_path, routing):
    first, second = route(tmp_path, PREFIX_ON_A_BUSY_REPLICA, routing)

    assert second != first


# The second request arrives while the first still has about 4,000 tokens to prefill.
PREFIX_STILL_PREFILLING = [(0, "AAAAAAAA"), (0.1, "AAAAAAAAB")]


def test_affinity_waits_for_a_replica_that_is_a_little_behind(tmp_path):
    first, second = route(tmp_path, PREFIX_STILL_PREFILLING, {"kind": "llm_d_affinity"})

    assert second == first


@pytest.mark.parametrize("options", [{"max_wait": 0.1}, {"prefill_tokens_per_s": 100}], ids=str)
def test_affinity_leaves_a_replica_that_is_too_far_behind(tmp_path, options):
    first, second = route(tmp_path, PREFIX_STILL_PREFILLING, {"kind": "llm_d_affinity", **options})

    assert second != first


@pytest.mark.parametrize(("index", "replicas_used"), [("approximate", 1), ("precise", 2)])
def test_only_a_precise_index_sees_an_eviction(tmp_path, index, replicas_used):
    # The long answer evicts the first prompt and keeps its replica busy. Routers never see answers.
    requests = [(0, "AAAB"), (5, "AE", 3990), (9.4, "AAAB")]
    routing = {"kind": "llm_d", "index": index, "prefix": 4}

    chosen = route(tmp_path, requests, routing, capacity=5000)

    assert len(set(chosen)) == replicas_used


def test_the_no_hit_scorer_sends_complete_misses_round_robin(tmp_path):
    misses = [(5 * number, prompt) for number, prompt in enumerate("ABCDEF")]

    chosen = route(tmp_path, misses, {"kind": "llm_d", "no_hit": 1}, replicas=3)

    assert chosen == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize(("queue_weight", "replicas_used"), [(0, 1), (9, 2)])
def test_the_queue_scorer_spreads_a_burst_with_one_prefix(tmp_path, queue_weight, replicas_used):
    burst = [(0.1 * number, "AAAA" + chr(0x100 + number)) for number in range(150)]

    chosen = route(tmp_path, burst, {"kind": "llm_d", "queue": queue_weight})

    assert len(set(chosen)) == replicas_used


def test_a_router_refuses_an_unknown_option():
    message = r"serving\.routing\.prefx: unknown key; did you mean 'prefix'"

    with pytest.raises(sim.InputError, match=message):
        sim.load_scenario("starter", {"serving.routing": {"kind": "llm_d", "prefx": 1}})
