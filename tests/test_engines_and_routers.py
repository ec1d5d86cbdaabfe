"""SGLang's scheduler, each engine's defaults, and the routers that follow real ones."""

import pytest
from pytest import approx

import sim
from tests.toy import play

SGLANG = {"serving.engine": "sglang", "serving.max_num_batched_tokens": 500}


def test_sglang_stalls_decoding_for_a_whole_prefill_and_vllm_mixes_them(tmp_path):
    requests = [(0, "A", 3), (0.5005, "BBBB")]
    stalled, mixed = (
        play(tmp_path, requests, "hbm", overrides=SGLANG | {"serving.engine": e}, capacity=9000)[0]
        for e in ("sglang", "vllm")
    )
    # The newcomer misses the step that was planned already, which decodes one token.
    assert (stalled.e2e_s[0], stalled.first_token_s[1]) == approx(
        (0.502 + 2.001 + 0.001, 0.502 + 2.001)
    )
    assert mixed.e2e_s[0] == approx(0.502 + 0.5)


def test_sglang_keeps_room_for_answers_where_vllm_preempts(tmp_path):
    requests = [(0, "A", 400), (0.1, "B", 400)]
    kept, preempted = (
        play(tmp_path, requests, "hbm", overrides=SGLANG | {"serving.engine": e}, capacity=1500)[0]
        for e in ("sglang", "vllm")
    )
    assert kept.preemptions.sum() == 0 and kept.admitted_s[1] == approx(kept.finished_s[0])
    assert preempted.preemptions.sum() > 0


def test_sglang_retracts_the_shortest_answer_to_the_back_of_the_queue(tmp_path):
    requests = [(0, "A", 1500), (1.2, "B", 900), (1.9, "CC")]
    rows, _ = play(tmp_path, requests, "recompute", overrides=SGLANG, capacity=2750)
    assert list(rows.preemptions) == [0, 1, 0] and rows.finished_s[2] < rows.finished_s[1]


@pytest.mark.parametrize(
    ("engine", "hardware", "limits"),
    [
        ("vllm", "a100-80gb", (256, 2048, 64)),
        ("vllm", "h100-sxm", (1024, 8192, 64)),
        ("vllm", "b200", (1024, 16384, 64)),
        ("vllm", "tpu-v6e", (256, 1024, 64)),
        ("sglang", "l40s", (2048, 4096, 1)),
        ("sglang", "b200", (2048, 16384, 1)),
        ("vllm-2025", "a100-80gb", (1024, 8192, 16)),
        (None, "h100-sxm", (1024, 8192, 64)),
    ],
)
def test_each_engine_has_its_defaults_by_device(engine, hardware, limits):
    serving = sim.load_scenario("starter", {"hardware": hardware, "serving.engine": engine}).serving
    assert (serving.max_num_seqs, serving.max_num_batched_tokens, serving.block_size) == limits


def replicas(folder, requests, routing, capacity=50_000, count=2, tier=None):
    overrides = {"serving.replicas": count, "serving.routing": routing}
    return list(play(folder, requests, "load", tier, overrides, capacity)[0].replica)


# The second request has all of its prefix on the replica that is still decoding the first, in a
# tenth of its memory.
BUSY_HOME = [(0, "AAAAAAAA", 2000), (5, "AAAAAAAAB")]


@pytest.mark.parametrize(
    ("routing", "follows"),
    [
        ("llm_d", True),
        ({"kind": "llm_d", "index": "precise"}, True),
        ({"kind": "llm_d", "prefix": 0.1}, False),
        ({"kind": "llm_d", "kv": 40}, False),
        ({"kind": "llm_d", "index_tokens": 100}, False),
        ({"kind": "llm_d", "prefix": 0.21, "match_tokens": 500}, True),
        ({"kind": "llm_d", "prefix": 0.21}, False),
        ("llm_d_affinity", True),
        ({"kind": "dynamo", "prefill_scale": 2}, True),
        ({"kind": "dynamo", "prefill_scale": 0.5}, False),
        ("sglang", True),
        ({"kind": "sglang", "threshold": 0.95}, False),
        ({"kind": "sglang", "balance_requests": 0}, False),
    ],
    ids=str,
)
def test_a_router_weighs_a_prefix_against_load(tmp_path, routing, follows):
    first, second = replicas(tmp_path, BUSY_HOME, routing)
    assert (first == second) is follows


@pytest.mark.parametrize(
    ("options", "follows"),
    [({}, True), ({"max_wait": 0.1}, False), ({"prefill_tokens_per_s": 100}, False)],
)
def test_affinity_breaks_when_its_replica_is_far_behind(tmp_path, options, follows):
    first, second = replicas(
        tmp_path, [(0, "AAAAAAAA"), (0.1, "AAAAAAAAB")], {"kind": "llm_d_affinity", **options}
    )
    assert (first == second) is follows


def test_only_a_precise_index_sees_an_eviction(tmp_path):
    """An answer that the router never sees pushes the prefix out, and keeps its replica busy."""
    same = {}
    for index in ("approximate", "precise"):
        chosen = replicas(
            tmp_path,
            [(0, "AAAB"), (5, "AE", 3990), (9.4, "AAAB")],
            {"kind": "llm_d", "index": index, "prefix": 4},
            5000,
        )
        same[index] = chosen[0] == chosen[1] == chosen[2]
    assert same == {"approximate": True, "precise": False}


def test_complete_misses_go_round_and_a_queue_repels(tmp_path):
    misses = [(5 * i, letter) for i, letter in enumerate("ABCDEF")]
    assert replicas(tmp_path, misses, {"kind": "llm_d", "no_hit": 1}, count=3) == [0, 1, 2, 0, 1, 2]
    burst = [(0.1 * i, "AAAA" + chr(0x100 + i)) for i in range(150)]
    assert [
        len(set(replicas(tmp_path, burst, {"kind": "llm_d", "queue": queue}))) for queue in (0, 9)
    ] == [1, 2]


def test_a_router_takes_only_its_own_options():
    with pytest.raises(
        sim.InputError, match=r"serving\.routing\.prefx: unknown key; did you mean 'prefix'"
    ):
        sim.load_scenario("starter", {"serving.routing": {"kind": "llm_d", "prefx": 1}})
