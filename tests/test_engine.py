"""The scheduler and the links, against hand calculations and queueing theory."""

import pickle

import pytest
from pytest import approx

import sim
from sim.interfaces.commands.trace import scenario_workload, workload_reuses
from sim.simulator.physics.topology import Hop, Path
from sim.simulator.transfer.clock import Clock
from sim.simulator.transfer.links import Fabric
from tests.toy import at_load, play, scenario

REUSE = [(0, "AA"), (10, "BB"), (20, "AA")]  # B pushes A out of HBM


def test_lone_recompute_on_an_h100_equals_the_hand_calculation():
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 0,
        "suffix_tokens": 4000,
        "requests": 1,
        "rate": 1,
    }
    real = sim.load_scenario(
        {
            "model": "llama-3.1-70b",
            "hardware": "h100-sxm",
            "serving": {"tensor_parallel": 4},
            "workload": workload,
        },
        {"serving.engine": "vllm-2025", "warmup": 0},
    )
    p = real.hardware.performance
    weights = 80 * (2 * 8192 * 8192 + 2 * 8192 * 1024 + 3 * 8192 * 28672)
    multiply = 2 * weights * 4000 / (4 * 989e12 * p.linear_flops_share)
    read = 2 * (weights + 128256 * 8192) / (4 * 3350e9 * p.linear_bandwidth_share)
    attention = 80 * 4 * 64 * 128 * (4000 * 4001 / 2) / (4 * 989e12 * p.attention_flops_share)
    elementwise = 80 * 4000 * 16384 * p.elementwise_passes / 3350e9
    allreduce = 160 * (2 * p.allreduce_s + 4000 * 16384 / (450e9 * p.allreduce_bandwidth_share))
    step = (
        80 * p.layer_s
        + (multiply**4 + read**4) ** 0.25
        + attention
        + elementwise
        + allreduce
        + p.sequence_s
    )
    ttft_s = at_load(real).policies["recompute"]["ttft_s"]["mean"]
    assert ttft_s == approx(p.request_s + 4000 * p.tokenize_s + step, rel=1e-9)


def test_lone_load_pays_latency_bytes_and_the_last_token(tmp_path):
    rows, figures = play(tmp_path, REUSE, tier={"read_bandwidth": "4 GB/s", "latency": "30 ms"})
    assert list(rows.ttft_s) == approx([1.001, 1.001, 0.030 + 0.25 + 0.001], abs=1e-5)
    assert figures["tiers"]["dram"]["read_bytes"] == 1e9
    assert figures["tiers"]["dram"]["written_bytes"] == 2e9


def finish_times(transfers):
    """For (start, bytes, {link: rate}) on routes of their own."""
    env, ends = Clock(0), {}
    fabric = Fabric(env)
    for i, (start_s, size, links) in enumerate(transfers):
        route = fabric.route(
            str(i), Path(tuple(Hop(name, 0, rate, 1) for name, rate in links.items()), 0)
        )
        env.timeout(start_s).callbacks.append(
            lambda _, i=i, r=route, n=size: r.send(n, lambda _: ends.update({i: env.now}))
        )
    env.run()
    return [ends[i] for i in range(len(transfers))]


def test_two_equal_transfers_on_one_link_take_twice_as_long():
    assert finish_times([(0, 100, {"a": 10})]) == approx([10])
    assert finish_times([(0, 100, {"a": 10})] * 2) == approx([20, 20])
    assert finish_times([(0, 100, {"a": 10}), (5, 100, {"a": 10})]) == approx([15, 20])


def test_what_a_slow_transfer_cannot_use_goes_to_the_others():
    assert finish_times([(0, 100, {"a": 10, "slow": 2}), (0, 80, {"a": 10})]) == approx([50, 10])


def test_two_loads_share_a_tier(tmp_path):
    requests = [(0, "A"), (5, "B"), (10, "CC", 20), (20, "A"), (20, "B")]
    rows, _ = play(tmp_path, requests, tier={"read_bandwidth": "1 GB/s"}, capacity=1020)
    assert list(rows.load_s[3:]) == approx([1, 1], abs=1e-5)


@pytest.mark.parametrize("load", [0.3, 0.6])
def test_single_request_queueing_is_md1(load):
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 0,
        "suffix_tokens": 1000,
        "output_tokens": 1,
        "requests": 20_000,
        "rate": load,
    }
    figures = at_load(
        scenario(workload, {"serving.max_num_seqs": 1}, policies=["recompute"])
    ).policies["recompute"]
    assert figures["ttft_split_s"]["queue"] == approx(load / (2 * (1 - load)), rel=0.06)
    assert not figures["overloaded"]


def test_chunked_prefill_shares_the_budget_with_decode(tmp_path):
    rows, _ = play(
        tmp_path,
        [(0, "A", 1000), (0.6005, "BB")],
        "hbm",
        capacity=9000,
        overrides={"serving.max_num_batched_tokens": 101},
    )
    # It waits half a decode step; its 1,001 tokens then take 11 steps, each with one token of the
    # other's.
    assert rows.ttft_s[1] == approx(0.0005 + 1.001 + 0.011, abs=1e-6)


def test_the_newest_request_is_preempted_and_recomputes(tmp_path):
    rows, _ = play(tmp_path, [(0, "A", 300), (0, "B", 300)], "recompute", capacity=1200)
    assert list(rows.preemptions) == [0, 1]
    # Both prefill and decode 99 steps; A ends alone; B recomputes 601 tokens and decodes its last
    # 199.
    assert list(rows.finished_s) == approx([1.002 + 0.198 + 0.2, 1.4 + 0.601 + 0.199], abs=1e-6)


def test_a_load_blocks_no_one_and_is_shared(tmp_path):
    requests = [(0, "AA"), (10, "BBBB"), (20, "AA"), (21, "AA"), (22, "C")]
    rows, figures = play(
        tmp_path,
        requests,
        tier={"read_bandwidth": "100 MB/s", "write_bandwidth": "1 TB/s"},
        capacity=2001,
    )
    assert list(rows.ttft_s[2:]) == approx([10.002, 9.002, 0.501], abs=1e-4)
    assert figures["tiers"]["dram"]["read_bytes"] == 1e9


def test_a_prefix_is_not_reusable_before_its_store_ends(tmp_path):
    rows, _ = play(
        tmp_path,
        [*REUSE, (200, "CC"), (300, "AA")],
        tier={"write_bandwidth": "10 MB/s", "write_backlog": 0},
    )
    assert list(rows.dram_tokens) == [0, 0, 0, 0, 1000]


def test_a_tier_that_cannot_keep_up_drops_stores(tmp_path):
    _, figures = play(tmp_path, REUSE[:2], tier={"write_bandwidth": "10 MB/s"})
    assert (
        figures["tiers"]["dram"]["dropped_stores"],
        figures["tiers"]["dram"]["dropped_bytes"],
    ) == (1, 1e9)


def test_a_closed_loop_keeps_its_concurrency():
    workload = {
        "kind": "shared_prefix",
        "prefix_tokens": 0,
        "suffix_tokens": 100,
        "output_tokens": 20,
        "requests": 30,
        "concurrency": 3,
    }
    rows = at_load(scenario(workload, policies=["hbm"])).requests
    assert max(((rows.arrival_s <= t) & (rows.finished_s > t)).sum() for t in rows.arrival_s) == 3
    assert sorted(rows.arrival_s[3:]) == approx(sorted(rows.finished_s)[:-3])


def routed(routing, prefixes, rate=0.2):
    workload = {
        "kind": "shared_prefix",
        "prefixes": prefixes,
        "prefix_tokens": 2000,
        "suffix_tokens": 50,
        "output_tokens": 5,
        "requests": 400,
        "rate": rate,
    }
    serving = {
        "serving.replicas": 4,
        "serving.routing": routing,
        "serving.kv_capacity_tokens": 30_000,
    }
    return at_load(scenario(workload, serving, policies=["hbm"]), stress=False)


def test_prefix_aware_routing_pools_the_caches():
    blind = [
        routed(routing, 40).policies["hbm"]["hit_rate"]
        for routing in ("round_robin", "random", "least_loaded")
    ]
    assert routed("prefix_aware", 40).policies["hbm"]["hit_rate"] > 2 * max(blind)


@pytest.mark.parametrize("routing", ["round_robin", "random", "least_loaded", "prefix_aware"])
def test_a_prompt_that_everyone_shares_is_spread(routing):
    assert routed(routing, 1).requests.replica.value_counts().max() < 130


@pytest.mark.parametrize("rate", [0.1, 1.1])
@pytest.mark.parametrize("gb_per_s", [0.1, 1, 3, 7, 100])
def test_adaptive_is_near_the_better_of_hbm_and_load(gb_per_s, rate):
    workload = {
        "kind": "shared_prefix",
        "prefixes": 200,
        "prefix_tokens": 8000,
        "suffix_tokens": 100,
        "output_tokens": 16,
        "requests": 600,
        "rate": rate,
    }
    data = {
        "model": "llama-3.1-70b",
        "hardware": "h100-sxm",
        "serving": {"tensor_parallel": 4},
        "workload": workload,
    }
    data |= {
        "policies": ["hbm", "load", "adaptive"],
        "cache": {"tiers": {"remote": {"read_bandwidth": f"{gb_per_s} GB/s"}}},
    }
    ttft_s = at_load(sim.load_scenario(data), stress=False).summary.ttft_s_mean
    assert ttft_s["adaptive"] <= 1.05 * min(ttft_s["hbm"], ttft_s["load"])


def test_a_windowed_hit_moves_only_the_last_window(tmp_path):
    window = {"model.sliding_window": 100, "model.window_layers": 5}
    rows, figures = play(
        tmp_path,
        [(0, "AA"), (10, "BB"), (15, "CC"), (20, "AA")],
        tier={},
        overrides=window,
        capacity=600,
    )
    assert rows.dram_tokens[3] == 1000
    assert figures["tiers"]["dram"]["read_bytes"] == 1000 * 0.5e6 + 100 * 0.5e6


def test_a_windowed_sequence_stops_taking_memory_at_its_window(tmp_path):
    rows, _ = play(
        tmp_path,
        [(0, "AAAA", 500), (0, "BBBB", 500)],
        "recompute",
        overrides={"model.sliding_window": 100},
        capacity=220,  # a window reaches into 11 blocks
    )
    assert list(rows.preemptions) == [0, 0]
    assert rows.first_token_s[0] == rows.first_token_s[1]


def test_copied_kv_crosses_pcie_once_a_copy_and_is_stored_once(tmp_path):
    changes = {
        "model.kv_heads": 1,
        "serving.tensor_parallel": 4,
        "hardware.pcie.bandwidth": "100 MB/s",
    }
    changes["hardware.interconnect"] = {"bandwidth": "1000 TB/s"}
    rows, figures = play(tmp_path, REUSE, tier={}, overrides=changes)
    assert rows.load_s[2] == approx(4 * 40e6 / 400e6)
    assert figures["tiers"]["dram"]["read_bytes"] == 40e6


def test_a_workload_that_is_sent_to_a_worker_keeps_what_its_requests_share():
    workload = scenario_workload(sim.load_scenario("chat", {"workload.conversations": 5}))
    sent, received = (
        workload_reuses(each, 16).tokens
        for each in (workload, pickle.loads(pickle.dumps(workload)))
    )
    assert sent.any() and sent.tolist() == received.tolist()
