"""Regression tests: cases in which it is easy for the engine to give a wrong answer.

Most tests use the toy machine of tests/toy.py. There a token takes 1 ms and has 1 MB of KV, and a
prompt such as "AA" has 500 tokens for each letter plus one more.
"""

import inspect

import pytest
from pytest import approx

import sim
from sim.errors import InternalError
from sim.simulator.engine.sequence import Queues
from tests.toy import at_load, play, scenario

PREFIXES = {
    "kind": "shared_prefix",
    "prefixes": 20,
    "prefix_tokens": 1000,
    "suffix_tokens": 10,
    "output_tokens": 2,
    "requests": 100,
}
HBM_FOR_THREE_PREFIXES = {"serving.kv_capacity_tokens": 3100}
# These are also the names of other things: two kinds of transfer, and a key with a dot in it.
CONFUSING_TIER_NAMES = ["handoff", "prefetch", "cxl2.0"]


def play_with_slow_store(folder, placement, write_backlog):
    """Storing "AA" takes 100 s, and at 10 s "BB" needs the blocks that are being copied."""
    tier = {"placement": placement, "write_bandwidth": "10 MB/s", "write_backlog": write_backlog}
    return play(folder, [(0, "AA"), (10, "BB")], tier=tier, capacity=1001)


# An exclusive tier is written at the eviction, and an inclusive one right after the prefill.
@pytest.mark.parametrize(("placement", "copy_start_s"), [("exclusive", 10), ("inclusive", 1.001)])
def test_hbm_waits_for_a_slow_store_before_it_reuses_the_blocks(tmp_path, placement, copy_start_s):
    rows, metrics = play_with_slow_store(tmp_path, placement, write_backlog="unlimited")

    assert rows.first_token_s[1] == approx(copy_start_s + 100 + 1.001)
    assert metrics["tiers"]["dram"]["dropped_stores"] == 0


@pytest.mark.parametrize("placement", ["exclusive", "inclusive"])
def test_a_store_that_would_outlast_the_write_backlog_is_dropped(tmp_path, placement):
    rows, metrics = play_with_slow_store(tmp_path, placement, write_backlog="10 s")

    assert rows.first_token_s[1] == approx(10 + 1.001)
    assert metrics["tiers"]["dram"]["dropped_stores"] == 1


def test_a_slow_tier_holds_up_the_exclusive_tier_above_it(tmp_path):
    tiers = {
        "dram": {"capacity": "1 GB", "placement": "exclusive"},
        "nvme": {
            "placement": "exclusive",
            "write_bandwidth": "10 MB/s",
            "write_backlog": "unlimited",
            "latency": 0,
        },
    }
    requests = [(0, "AA"), (10, "BB"), (20, "CC")]

    rows, _ = play(tmp_path, requests, cache={"tiers": tiers}, capacity=1001)

    # "CC" pushes "BB" into DRAM, which first has to write "AA" to the drive for 100 s.
    assert list(rows.ttft_s) == approx([1.001, 1.001, 100 + 1.001], abs=1e-3)


@pytest.fixture(scope="module")
def partly_shared_load(tmp_path_factory):
    """Load 4 GB from 20 s to 24 s. The last request needs only its first 0.5 GB, which is "A"."""
    requests = [(0, "ABBBBBBB"), (10, "CCCCCCCCCC"), (20, "ABBBBBBB"), (20.1, "AD")]
    tier = {"read_bandwidth": "1 GB/s", "write_bandwidth": "1 TB/s"}
    return play(tmp_path_factory.mktemp("shared_load"), requests, tier=tier, capacity=5001)


def test_a_request_waits_only_for_its_part_of_a_shared_load(partly_shared_load):
    rows, _ = partly_shared_load

    # "A" has arrived at 20.5 s, and "D" is then computed.
    assert list(rows.ttft_s[2:]) == approx([4 + 0.001, 0.4 + 0.501], abs=1e-4)


def test_a_part_of_a_shared_load_counts_as_a_hit_in_the_tier(partly_shared_load):
    rows, metrics = partly_shared_load

    assert rows.dram_tokens[3] == 500
    assert rows.hbm_tokens[3] == 0
    assert metrics["tiers"]["dram"]["read_bytes"] == 4e9


@pytest.mark.parametrize("policy", ["adaptive", "hybrid"])
def test_a_policy_that_chooses_counts_what_reading_in_place_costs_each_step(policy):
    data = {
        "model": "llama-3.1-8b",
        "hardware": "h100-sxm",
        "serving": {"kv_capacity_tokens": 20_000},
        "cache": {"tiers": {"dram": {"in_place": True}}},
        "policies": ["hbm", "load", policy],
        "workload": {
            "kind": "batch",
            "core_tokens": 0,
            "items": 30,
            "item_tokens": 4000,
            "questions": 5,
        },
    }

    throughput = at_load(sim.load_scenario(data), stress=False).summary.requests_per_s

    assert throughput["load"] < 0.5 * throughput["hbm"]
    assert throughput[policy] == approx(throughput["hbm"], rel=0.02)


@pytest.mark.skipif(not inspect.isfunction(Queues.resume), reason="compiled code cannot be patched")
@pytest.mark.parametrize("command", ["run", "plan"])
def test_a_request_that_never_finishes_is_an_internal_error(monkeypatch, command):
    # With this patch, a request never returns to its replica after a load.
    monkeypatch.setattr(Queues, "resume", lambda self, sequence: None)
    workload = PREFIXES | {"rate": 0.5}
    with_tier = scenario(workload, HBM_FOR_THREE_PREFIXES, cache={"tiers": {"dram": {}}})

    with pytest.raises(InternalError, match="bug in kvworth"):
        getattr(sim, command)(with_tier, jobs=1)


def with_tier_named(name):
    overrides = HBM_FOR_THREE_PREFIXES | {"policies": ["load"], "slo.tpot": 9}
    tiers = {name: {"medium": "dram", "capacity": "9 GB"}}
    return scenario(PREFIXES | {"rate": 0.5}, overrides, cache={"tiers": tiers})


@pytest.mark.parametrize("name", CONFUSING_TIER_NAMES)
@pytest.mark.compiled_only
def test_the_name_of_a_tier_changes_no_metric(name):
    named = at_load(with_tier_named(name), stress=False).policies["load"]
    plain = at_load(with_tier_named("plain"), stress=False).policies["load"]

    assert named["tiers"][name] == plain["tiers"]["plain"]
    assert named["tiers"][name]["read_bytes"] > 0
    assert named["handoff_bytes"] == 0
    assert named["prefetch"]["bytes"] == 0


@pytest.mark.parametrize("name", CONFUSING_TIER_NAMES)
@pytest.mark.compiled_only
def test_a_tier_of_any_name_can_be_overridden(name):
    larger = with_tier_named(name).with_overrides({f"cache.tiers.{name}.capacity": "20 GB"})

    assert larger.to_dict()["cache"]["tiers"][name]["capacity"] == "20 GB"


@pytest.mark.parametrize("name", CONFUSING_TIER_NAMES)
@pytest.mark.usefixtures("rough_search")
@pytest.mark.compiled_only
def test_a_tier_of_any_name_can_be_planned(name):
    plan = sim.plan(with_tier_named(name), tensor_parallel=[1], seeds=1, jobs=1)

    assert plan.best == "load"


@pytest.mark.parametrize("points", [2, 9])
@pytest.mark.parametrize("objective", ["throughput", "ttft", "cost"])
def test_a_sweep_finds_the_same_crossing_on_any_grid(objective, points):
    free_tier = {"capacity": "1 TB", "write_bandwidth": "1 TB/s", "usd_per_gb_month": 0}
    overrides = HBM_FOR_THREE_PREFIXES | {"policies": ["hbm", "load"], "objective": objective}
    workload = PREFIXES | {"concurrency": 1}
    closed_loop = scenario(workload, overrides, cache={"tiers": {"dram": free_tier}})
    grid = {"cache.tiers.dram.read_bandwidth": f"0.1 GB/s..70 GB/s:{points}:log"}

    (crossing,) = sim.sweep(closed_loop, grid).crossings

    # At 1 GB/s, loading a token takes as long as computing it.
    assert crossing["value"] == approx(1e9, rel=0.02)


def test_the_bandwidth_stress_reaches_the_links_between_replicas():
    overrides = {
        "serving.replicas": 2,
        "serving.routing": "round_robin",
        "hardware.interconnect": {"bandwidth": "4 GB/s"},
    }
    policies = ["hbm", {"kind": "load", "peers": True}]

    result = at_load(scenario(PREFIXES | {"rate": 0.1}, overrides, policies=policies))

    stress_cases = result.to_dict()["uncertainty"]["stress"]
    slower_links, faster_links = [case for case in stress_cases if case["quantity"] == "bandwidth"]
    assert slower_links["tier_gain"] + 0.005 < result.verdict.tier_gain
    assert faster_links["tier_gain"] - 0.005 > result.verdict.tier_gain
