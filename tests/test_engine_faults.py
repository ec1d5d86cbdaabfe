"""Wrong answers that the engine once gave, each with the right one."""

import inspect

import pytest
from pytest import approx

import sim
from sim.errors import InternalError
from sim.simulator.engine.sequence import Queues
from tests.toy import at_load, play, scenario

REUSE = [(0, "AA"), (10, "BB"), (20, "AA")]
PREFIXES = {
    "kind": "shared_prefix",
    "prefixes": 20,
    "prefix_tokens": 1000,
    "suffix_tokens": 10,
    "output_tokens": 2,
    "requests": 100,
}


@pytest.mark.parametrize("placement", ["exclusive", "inclusive"])
@pytest.mark.parametrize(
    ("backlog", "first_token_s", "dropped"), [("unlimited", 100, 0), ("10 s", 0, 1)]
)
def test_hbm_waits_for_a_slow_copy_or_the_store_is_dropped(
    tmp_path, placement, backlog, first_token_s, dropped
):
    tier = {"placement": placement, "write_bandwidth": "10 MB/s", "write_backlog": backlog}
    rows, metrics = play(tmp_path, REUSE[:2], tier=tier, capacity=1001)
    copy_began_s = 10 if placement == "exclusive" else 1.001
    assert rows.first_token_s[1] == approx(max(10, copy_began_s + first_token_s) + 1.001)
    assert metrics["tiers"]["dram"]["dropped_stores"] == dropped


def test_a_slow_tier_holds_up_the_exclusive_tier_above_it(tmp_path):
    slow = {
        "placement": "exclusive",
        "write_bandwidth": "10 MB/s",
        "write_backlog": "unlimited",
        "latency": 0,
    }
    tiers = {"dram": {"capacity": "1 GB", "placement": "exclusive"}, "nvme": slow}
    rows, _ = play(
        tmp_path, [(0, "AA"), (10, "BB"), (20, "CC")], cache={"tiers": tiers}, capacity=1001
    )
    assert list(rows.ttft_s) == approx([1.001, 1.001, 100 + 1.001], abs=1e-3)


def test_a_request_waits_only_for_its_part_of_a_load_and_counts_it_for_the_tier(tmp_path):
    requests = [(0, "ABBBBBBB"), (10, "CCCCCCCCCC"), (20, "ABBBBBBB"), (20.1, "AD")]
    rows, metrics = play(
        tmp_path,
        requests,
        tier={"read_bandwidth": "1 GB/s", "write_bandwidth": "1 TB/s"},
        capacity=5001,
    )
    assert list(rows.ttft_s[2:]) == approx([4 + 0.001, 0.4 + 0.501], abs=1e-4)
    assert (rows.dram_tokens[3], rows.hbm_tokens[3], metrics["tiers"]["dram"]["read_bytes"]) == (
        500,
        0,
        4e9,
    )


@pytest.mark.parametrize("kind", ["adaptive", "hybrid"])
def test_choosing_counts_what_reading_in_place_costs_each_step(kind):
    data = {
        "model": "llama-3.1-8b",
        "hardware": "h100-sxm",
        "serving": {"kv_capacity_tokens": 20_000},
    }
    data |= {"cache": {"tiers": {"dram": {"in_place": True}}}, "policies": ["hbm", "load", kind]}
    data["workload"] = {
        "kind": "batch",
        "core_tokens": 0,
        "items": 30,
        "item_tokens": 4000,
        "questions": 5,
    }
    served = at_load(sim.load_scenario(data), stress=False).summary.requests_per_s
    assert served["load"] < 0.5 * served["hbm"] and served[kind] == approx(served["hbm"], rel=0.02)


@pytest.mark.skipif(not inspect.isfunction(Queues.resume), reason="compiled code cannot be patched")
def test_a_lost_wake_up_is_an_internal_error_even_in_a_plan(monkeypatch):
    monkeypatch.setattr(Queues, "resume", lambda self, sequence: None)
    tiered = scenario(
        PREFIXES | {"rate": 0.5},
        {"serving.kv_capacity_tokens": 3100},
        cache={"tiers": {"dram": {}}},
    )
    for command in (sim.run, sim.plan):
        with pytest.raises(InternalError, match="bug in kvworth"):
            command(tiered, jobs=1)


@pytest.mark.parametrize("name", ["handoff", "prefetch", "cxl2.0"])
@pytest.mark.usefixtures("rough_search")
@pytest.mark.compiled_only
def test_the_name_of_a_tier_is_only_a_name(name):
    def with_tier(tier):
        changes = {"serving.kv_capacity_tokens": 3100, "policies": ["load"], "slo.tpot": 9}
        return scenario(
            PREFIXES | {"rate": 0.5},
            changes,
            cache={"tiers": {tier: {"medium": "dram", "capacity": "9 GB"}}},
        )

    named, plain = (
        at_load(with_tier(tier), stress=False).policies["load"] for tier in (name, "plain")
    )
    assert (
        named["tiers"][name] == plain["tiers"]["plain"] and named["tiers"][name]["read_bytes"] > 0
    )
    assert (named["handoff_bytes"], named["prefetch"]["bytes"]) == (0, 0)
    larger = with_tier(name).with_overrides({f"cache.tiers.{name}.capacity": "20 GB"})
    assert larger.to_dict()["cache"]["tiers"][name]["capacity"] == "20 GB"
    assert sim.plan(with_tier(name), tensor_parallel=[1], seeds=1, jobs=1).best == "load"


@pytest.mark.parametrize("objective", ["throughput", "ttft", "cost"])
def test_a_coarse_grid_finds_the_crossing_of_a_fine_one(objective):
    tiers = {
        "tiers": {"dram": {"capacity": "1 TB", "write_bandwidth": "1 TB/s", "usd_per_gb_month": 0}}
    }
    changes = {
        "serving.kv_capacity_tokens": 3100,
        "policies": ["hbm", "load"],
        "objective": objective,
    }
    closed = scenario(PREFIXES | {"concurrency": 1}, changes, cache=tiers)
    for points in (2, 9):
        (crossing,) = sim.sweep(
            closed, {"cache.tiers.dram.read_bandwidth": f"0.1 GB/s..70 GB/s:{points}:log"}
        ).crossings
        assert crossing["value"] == approx(1e9, rel=0.02)


def test_the_bandwidth_stress_reaches_the_links_between_replicas():
    changes = {
        "serving.replicas": 2,
        "serving.routing": "round_robin",
        "hardware.interconnect": {"bandwidth": "4 GB/s"},
    }
    peers = scenario(
        PREFIXES | {"rate": 0.1}, changes, policies=["hbm", {"kind": "load", "peers": True}]
    )
    result = at_load(peers)
    slower, faster = (
        c["tier_gain"]
        for c in result.to_dict()["uncertainty"]["stress"]
        if c["quantity"] == "bandwidth"
    )
    assert slower + 0.005 < result.verdict.tier_gain < faster - 0.005
