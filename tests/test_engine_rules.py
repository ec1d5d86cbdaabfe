"""Single rules of the real engines, each on the smallest input that shows it."""

from dataclasses import replace

import pytest
from pytest import approx

import sim
from sim.decision.runner.prepared import WorkloadCache
from sim.inputs.workload.window import window_of
from sim.simulator.cache.tree import build_paths
from sim.simulator.engine.simulation import Simulation
from sim.simulator.physics.kv import block_tokens
from tests.toy import at_load, play, scenario, script

ONE_BY_ONE = {"concurrency": 1}
AHEAD = {"base": "vllm-2025", "plans_ahead": True}


def rows_of(model, workload, policy="hbm", hardware="h100-sxm", **sections):
    data = {
        "model": model,
        "hardware": hardware,
        "workload": workload,
        "policies": [policy],
        "warmup": 0,
    }
    return at_load(sim.load_scenario(data | sections), stress=False).requests


def test_requests_that_arrive_together_are_not_sorted_by_their_lengths():
    """LMCache's issue 970 ran this, and had next to no hits."""
    items = {
        "items": 835,
        "item_tokens": {"dist": "uniform", "min": 2560, "max": 3560},
        "questions": 5,
    }
    workload = {"kind": "batch", "core_tokens": 0, "output_tokens": 1, "order": "random"} | items
    rows = rows_of("llama-2-7b", workload, serving={"memory_utilization": 0.5})
    assert (
        rows.admitted_s.is_monotonic_increasing
        and rows.hbm_tokens.sum() < 0.03 * rows.prompt_tokens.sum()
    )


@pytest.mark.parametrize(
    ("engine", "hits"), [("vllm", [0, 0, 3968, 3968]), ("vllm-2025", [0, 4000, 4000, 4000])]
)
def test_a_window_is_kept_at_a_fork_only_once_that_has_been_seen(engine, hits):
    workload = {
        "kind": "shared_prefix",
        "prefixes": 1,
        "prefix_tokens": 4000,
        "suffix_tokens": 200,
        "requests": 4,
    }
    assert (
        list(rows_of("gpt-oss-20b", workload | ONE_BY_ONE, serving={"engine": engine}).hbm_tokens)
        == hits
    )


@pytest.mark.parametrize(
    ("model", "hits"), [("gpt-oss-20b", [0, 1280, 4544]), ("qwen3.5-27b", [0, 2496, 5824])]
)
def test_a_window_is_kept_where_the_prompt_ends_and_a_state_also_where_the_answer_does(model, hits):
    turns = {
        "conversations": 1,
        "turns": 3,
        "system_tokens": 0,
        "user_tokens": 1300,
        "output_tokens": 2000,
    }
    assert list(rows_of(model, {"kind": "chat"} | turns | ONE_BY_ONE).hbm_tokens) == hits


def test_a_trace_of_coarse_hashes_still_shows_the_next_turn_resuming(tmp_path):
    """Each prompt ends in a part of a hash's block, which the next one fills up under another
    hash.
    """
    lines = [
        (
            f'{{"timestamp": {9000 * n}, "input_length": {1024 * n + 300}, "output_length": 9, '
            f'"hash_ids": {[*range(2 * n), 90 + n]}}}'
        )
        for n in (1, 2, 3)
    ]
    (tmp_path / "turns.jsonl").write_text("\n".join(lines))
    assert list(
        rows_of("gpt-oss-20b", {"kind": "trace", "path": str(tmp_path / "turns.jsonl")}).hbm_tokens
    ) == [0, 1024, 2048]


@pytest.mark.parametrize("model", ["llama-3.1-8b", "gpt-oss-20b", "gemma-3-27b", "qwen3.5-27b"])
@pytest.mark.parametrize("engine", ["vllm", "vllm-2025", "sglang"])
def test_no_hit_depends_on_the_requests_to_come(model, engine):
    lengths = {
        "documents": 6,
        "document_tokens": 1100,
        "documents_per_request": 3,
        "output_tokens": 70,
    }
    data = {
        "model": model,
        "hardware": "h200",
        "serving": {"engine": engine, "kv_capacity_tokens": 30_000},
        "warmup": 0,
    }
    data |= {
        "workload": {"kind": "rag", "requests": 60, "rate": 0.05} | lengths,
        "policies": ["load"],
    }
    whole = sim.load_scenario(data | {"cache": {"tiers": {"dram": {"admission": "second_use"}}}})
    own = whole.only(whole.policies[0])
    prepared = WorkloadCache().prepare(own, "")

    def hits(requests):
        workload = replace(prepared.workload, requests=prepared.workload.requests[:requests])
        paths = build_paths(
            workload.requests, prepared.layout, block_tokens(own.model, own.serving)
        )
        log = Simulation(own, workload, paths, window_of(workload, 0)).run()
        return [(record.hbm_tokens, record.loaded_tokens) for record in log.records]

    with_all = hits(60)
    assert all(hits(requests) == with_all[:requests] for requests in (5, 12, 30)) and any(
        hit for hit, _ in with_all
    )


@pytest.mark.parametrize(
    ("engine", "waited_steps"),
    [("vllm-2025", 0), (AHEAD, 2), (AHEAD | {"load_starts": "after_step"}, 3)],
    ids=["at once", "heard late", "started late too"],
)
def test_a_load_starts_after_its_step_and_is_heard_of_a_step_late(tmp_path, engine, waited_steps):
    """Another request decodes meanwhile, in steps of 1 ms.

    The load is planned at the end of one and takes 100.5 ms.
    """
    requests = [(0, "AA"), (10, "BBBB"), (19, "C", 900), (19.7005, "AA")]
    tier = {"read_bandwidth": "10 GB/s", "latency": "0.5 ms"}
    rows, _ = play(
        tmp_path, requests, tier=tier, overrides={"serving.engine": engine}, capacity=2500
    )
    assert rows.ttft_s[3] == approx(0.0005 + 0.101 + 0.002 + 0.001 * waited_steps, abs=1e-6)


@pytest.mark.parametrize(
    ("publishes", "hit", "ttft_s"), [("scheduled", 1000, 2.002), ("computed", 0, 3.002)]
)
def test_a_follower_runs_in_the_step_that_computes_its_prefix(tmp_path, publishes, hit, ttft_s):
    engine = {"serving.engine": {"base": "vllm-2025", "publishes": publishes}}
    rows, _ = play(tmp_path, [(0, "AAB"), (0, "AAC")], "hbm", overrides=engine, capacity=9000)
    assert rows.hbm_tokens[1] == hit and list(rows.ttft_s) == approx([ttft_s] * 2)


def test_an_answer_is_no_first_use_to_a_tier_of_prompts():
    turns = {
        "conversations": 1,
        "turns": 2,
        "system_tokens": 0,
        "user_tokens": 1000,
        "output_tokens": 500,
    }
    cache = {"connector": {"stores_outputs": False}, "tiers": {"dram": {"admission": "second_use"}}}
    figures = at_load(
        scenario({"kind": "chat"} | turns | ONE_BY_ONE, cache=cache, policies=["load"])
    ).policies["load"]
    assert figures["tiers"]["dram"]["written_bytes"] == 1e9


def test_a_block_is_as_large_as_a_recurrent_state():
    workload = {
        "kind": "shared_prefix",
        "prefixes": 1,
        "prefix_tokens": 1900,
        "suffix_tokens": 100,
        "requests": 3,
    }
    assert list(rows_of("qwen3.5-27b", workload | ONE_BY_ONE).hbm_tokens) == [0, 2 * 832, 2 * 832]


@pytest.mark.parametrize("engine", ["vllm", "vllm-2025", "sglang", "trtllm"])
def test_there_is_no_gain_without_a_hit(engine):
    """The prefix ends before the first point at which a state is kept."""
    lengths = {
        "prefixes": 1,
        "prefix_tokens": 1900 if engine == "vllm-2025" else 30,
        "suffix_tokens": 100,
        "output_tokens": 20,
    }
    workload = {"kind": "shared_prefix", "requests": 40, "concurrency": 4} | lengths
    serving = {"engine": engine, "block_size": 64}
    cached, recomputed = (
        rows_of("qwen3.5-27b", workload, each, "h200", serving=serving)
        for each in ("hbm", "recompute")
    )
    assert cached.hbm_tokens.sum() == 0 and list(cached.ttft_s) == approx(list(recomputed.ttft_s))


def test_a_long_prefill_is_stored_chunk_by_chunk(tmp_path):
    """The second replica asks while the first is in its third chunk."""
    changes = {
        "serving.replicas": 2,
        "serving.routing": "round_robin",
        "serving.max_num_batched_tokens": 500,
    }
    rows, _ = play(
        tmp_path,
        [(0, "AAAA"), (1.2, "AAAA")],
        tier={"scope": "node"},
        overrides=changes,
        capacity=9000,
    )
    assert rows.dram_tokens[1] == 1000


def test_chunks_that_arrive_out_of_order_are_all_kept(tmp_path):
    changes = {"serving.max_num_batched_tokens": 480}
    requests = [(0, "AAA"), (100, "BBB"), (200, "AAA")]
    rows, _ = play(
        tmp_path, requests, tier={"write_bandwidth": "200 MB/s"}, overrides=changes, capacity=1510
    )
    assert rows.dram_tokens[2] == 1500


@pytest.mark.parametrize(
    ("pending_store", "hit", "ttft_s"), [("wait", 1000, 0.301 + 0.001), ("miss", 0, 1.001)]
)
def test_a_store_under_way_is_a_hit_that_waits(tmp_path, pending_store, hit, ttft_s):
    changes = {
        "serving.replicas": 2,
        "serving.routing": "round_robin",
        "cache.connector.pending_store": pending_store,
    }
    tier = {"scope": "node", "write_bandwidth": "2 GB/s"}
    rows, _ = play(tmp_path, [(0, "AA"), (1.2, "AA")], tier=tier, overrides=changes)
    assert (rows.dram_tokens[1], rows.ttft_s[1]) == (hit, approx(ttft_s, abs=1e-4))


def test_a_full_tier_evicts_before_it_writes(tmp_path):
    """B's store runs from 11 s to 21 s. The other replica finds A gone by then."""
    changes = {"serving.replicas": 3, "serving.routing": "round_robin"}
    tier = {"scope": "node", "capacity": "1 GB", "write_bandwidth": "200 MB/s"}
    rows, _ = play(tmp_path, [(0, "AA"), (10, "BB"), (12, "AA")], tier=tier, overrides=changes)
    assert rows.dram_tokens[2] == 0


def test_a_full_tier_spares_what_is_being_read(tmp_path):
    changes = {"serving.replicas": 4, "serving.routing": "round_robin"}
    tier = {
        "scope": "node",
        "capacity": "1 GB",
        "read_bandwidth": "100 MB/s",
        "write_bandwidth": "1 TB/s",
    }
    rows, figures = play(
        tmp_path, [(0, "AA"), (10, "AA"), (11, "BB"), (30, "AA")], tier=tier, overrides=changes
    )
    assert (rows.dram_tokens[3], figures["tiers"]["dram"]["written_bytes"]) == (1000, 1e9)


def test_a_request_holds_no_hbm_while_its_kv_is_staged(tmp_path):
    """HBM has room for one request, and C has it while A comes from the disk."""
    tiers = {
        "dram": {"capacity": "1 GB"},
        "nvme": {"read_bandwidth": "200 MB/s", "write_bandwidth": "1 TB/s", "latency": 0},
    }
    changes = {"cache.tiers": tiers, "cache.connector.staged": True}
    rows, _ = play(tmp_path, [(0, "AA"), (10, "BB"), (20, "AA"), (21, "CC")], overrides=changes)
    assert list(rows.ttft_s[2:]) == approx([5.001, 1.001], abs=1e-3) and rows.nvme_tokens[2] == 1000


@pytest.mark.parametrize(("least", "hit"), [(500, 500), (510, 0)])
def test_a_short_hit_is_not_fetched_from_storage(tmp_path, least, hit):
    changes = {"cache.tiers": {"nvme": {}}, "cache.connector.least_staged_tokens": least}
    assert (
        play(tmp_path, [(0, "A"), (10, "BB"), (20, "A")], overrides=changes)[0].nvme_tokens[2]
        == hit
    )


@pytest.mark.parametrize(("keeps", "written"), [(True, 1e9), (False, 2e9)])
def test_the_host_keeps_what_hbm_still_has(tmp_path, keeps, written):
    changes = {"cache.connector.keeps_what_hbm_has": keeps}
    _, figures = play(
        tmp_path,
        [(0, "AA"), (10, "BB")],
        tier={"capacity": "1 GB"},
        overrides=changes,
        capacity=9000,
    )
    assert figures["tiers"]["dram"]["written_bytes"] == written


@pytest.mark.parametrize(("refreshes", "hit"), [("own_part", 1000), ("prompt", 0)])
def test_a_request_that_finishes_late_is_evicted_late(tmp_path, refreshes, hit):
    """A is stored before B and finishes after it. C then takes the room of one of them."""
    changes = {"cache.connector": {"refreshes": refreshes, "stores_outputs": False}}
    requests = [(0, "AA", 400), (1.1, "BB"), (10, "CC", 1400), (20, "AA")]
    assert (
        play(tmp_path, requests, tier={"capacity": "2 GB"}, overrides=changes, capacity=2400)[
            0
        ].dram_tokens[3]
        == hit
    )


def test_a_follower_of_a_whole_load_waits_for_all_of_it_and_hits_in_hbm(tmp_path):
    requests = [(0, "ABBBBBBB"), (10, "CCCCCCCCCC"), (20, "ABBBBBBB"), (20.1, "AD")]
    tier = {"read_bandwidth": "1 GB/s", "write_bandwidth": "1 TB/s"}
    rows, _ = play(
        tmp_path,
        requests,
        tier=tier,
        overrides={"cache.connector.shared_load": "whole"},
        capacity=5010,
    )
    assert (rows.hbm_tokens[3], rows.dram_tokens[3], rows.ttft_s[3]) == (
        500,
        0,
        approx(3.9 + 0.502, abs=1e-4),
    )


def test_a_request_that_just_fits_runs_to_its_end_although_its_last_block_does_not(tmp_path):
    rows, _ = play(
        tmp_path, [(0, "A", 50)], "hbm", overrides={"serving.block_size": 100}, capacity=550
    )
    assert rows.e2e_s[0] == approx(0.501 + 0.049)
    assert play(
        tmp_path, [(0, "A", 2)], "hbm", overrides={"serving.block_size": 100}, capacity=550
    )[0].e2e_s[0] == approx(0.502)


def test_the_last_block_of_a_request_takes_a_whole_block(tmp_path):
    def together(capacity):
        workload = script(tmp_path, (0, "A"), (0, "B"))
        changes = {"serving.block_size": 100, "serving.kv_capacity_tokens": capacity}
        return (
            at_load(scenario(workload, changes, policies=["recompute"])).requests.admitted_s[1] == 0
        )

    assert together(1200) and not together(1100)
