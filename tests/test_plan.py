"""`plan`: the cheapest fleet that carries the traffic for good."""

import random
from itertools import product

import pytest
from pytest import approx

import sim
from sim.decision.sizing.variants import changed
from sim.interfaces.report.plots.plan import plan_plots
from tests.advice import decide
from tests.toy import PRICE, at_load, documents

SMALL_MODEL = {"model": "llama-3.1-8b", "hardware": "h100-sxm", "policies": ["hbm"]}


def holds(loaded, overrides):
    (figures,) = at_load(
        loaded.with_overrides({"warmup": "auto", "seed": 9} | overrides), stress=False
    ).policies.values()
    return figures["slo_attainment"] >= 0.9 and not figures["overloaded"], figures["usd_per_hour"]


@pytest.mark.compiled_only
def test_the_plan_equals_brute_force_on_longer_runs():
    base = documents(
        {"workload.rate": 2, PRICE: 20, "cache.tiers.dram.scope": "cluster", "policies": ["load"]}
    )
    result = sim.plan(
        base, tensor_parallel=[1], tier_scales=[0, 0.25, 2], max_replicas=3, seeds=1, jobs=1
    )
    grid = product((1, 2, 3), ("0 GB", "15 GB", "120 GB"))
    runs = [
        holds(
            base,
            {"serving.replicas": n, "cache.tiers.dram.capacity": size, "workload.requests": 2000},
        )
        for n, size in grid
    ]
    entry = result.policies["load"]
    assert entry["cheapest"]["usd_per_hour"] == approx(
        min(cost for met, cost in runs if met)
    ) and len(entry["tried"]) < len(runs)


@pytest.mark.usefixtures("rough_search")
def test_no_tier_is_a_candidate_and_a_policy_may_bring_its_own():
    own = {"name": "own", "kind": "load", "cache": {"tiers": {"dram": {"capacity": "60 GB"}}}}
    base = documents({"policies": [own]})
    choice = sim.plan(base, tensor_parallel=[1], tier_scales=[0, 1], seeds=1, jobs=1).policies[
        "own"
    ]["cheapest"]
    assert choice["tier_capacity_bytes"] == {"dram": 0} and choice["usd_per_hour"] == 3.6
    assert holds(base, choice["overrides"]) == (True, 3.6)


@pytest.mark.usefixtures("rough_search")
def test_another_shape_is_chosen_where_it_is_cheaper():
    workload = {"kind": "shared_prefix", "prefix_tokens": 500, "output_tokens": 20, "rate": 1}
    base = sim.load_scenario(
        SMALL_MODEL | {"workload": workload, "serving": {"tensor_parallel": 4}}
    )
    result = sim.plan(base, tensor_parallel=[4, 3, 1], jobs=1)
    assert (
        result.decision["recommended"]["accelerators"] == 1
        and "--tensor-parallel-size" not in result.launch.command
    )
    # 3 cannot split 32 heads.
    assert {setup["tensor_parallel"] for setup in result.policies["hbm"]["tried"]} == {1, 4}
    assert "'hbm' on 1 replica of 1 x h100-sxm" in plan_plots(result)["plan.png"].title


@pytest.mark.compiled_only
def test_the_fleet_holds_where_the_backlog_would_be_among_the_running_requests():
    workload = {
        "kind": "shared_prefix",
        "prefixes": 5,
        "prefix_tokens": 4000,
        "suffix_tokens": 100,
        "output_tokens": 500,
        "rate": 30,
    }
    base = sim.load_scenario(SMALL_MODEL | {"workload": workload, "slo": {"tpot": "100 ms"}})
    result = sim.plan(base, tensor_parallel=[1], seeds=1, jobs=1)
    choice = result.policies["hbm"]["cheapest"]
    assert (
        choice["replicas"] > 3
        and holds(base, choice["overrides"] | {"workload.requests": 10_000})[0]
    )
    assert "'hbm'" in plan_plots(result)["plan.png"].title


@pytest.mark.compiled_only
def test_few_conversations_do_not_make_a_small_fleet():
    workload = {
        "kind": "chat",
        "conversations": 100,
        "turns": 8,
        "user_tokens": 1000,
        "think_time": 20,
        "rate": 5,
    }
    pinned = {"serving.prefill": [None], "serving.routing": ["llm_d"]}
    result = sim.plan(
        sim.load_scenario(SMALL_MODEL | {"workload": workload}),
        vary=pinned,
        tensor_parallel=[1],
        jobs=1,
    )
    # Over 6,000 conversations, 12 collapse.
    assert 13 <= result.policies["hbm"]["cheapest"]["replicas"] <= 15


def generated_space(number):
    draw = random.Random(number)
    changes = {
        "workload.rate": draw.choice([1.2, 2, 3]),
        PRICE: draw.choice([1, 20, 80]),
        "policies": ["hbm", "load"],
    }
    axes = {
        "serving.kv_dtype": ["bf16", "fp8"],
        "hardware.flops.fp8": ["2 TFLOP/s", f"{draw.choice([1.5, 3])} TFLOP/s"],
        "hardware.price.usd_per_hour": [3.6, draw.choice([3, 5])],
        "cache.tiers.dram.read_bandwidth": ["100 GB/s", "1.5 GB/s"],
    }
    return documents(changes), dict(draw.sample(sorted(axes.items()), 2)) | {
        "serving.prefill": [None]
    }


@pytest.mark.usefixtures("rough_search")
@pytest.mark.parametrize("number", range(6))
@pytest.mark.compiled_only
def test_a_plan_finds_what_searching_every_variant_finds(number):
    base, axes = generated_space(number)
    result = sim.plan(base, vary=axes, jobs=1)
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    decisions = [(point, decide(changed(base, point).scenario)) for point in points]

    def lowest(key, keeps=lambda point: True):
        return approx(
            min(found[key]["usd_per_month"] for point, found in decisions if keeps(point))
        )

    assert result.decision["recommended"]["usd_per_month"] == lowest("recommended")
    assert result.decision["without_tiers"]["usd_per_month"] == lowest("without_tiers")
    same_quality = result.to_dict()["with_same_quality"]["option"]["usd_per_month"]
    assert same_quality == lowest(
        "recommended", lambda point: point.get("serving.kv_dtype") != "fp8"
    )


@pytest.mark.usefixtures("rough_search")
def test_a_plan_marks_what_may_lower_quality_and_gives_runners_up_and_a_frontier():
    base = documents(
        {"workload.rate": 1.2, "serving.kv_capacity_tokens": 24_000, "policies": ["hbm", "load"]}
    )
    result = sim.plan(base, vary={"serving.kv_dtype": ["bf16", "fp8"]}, jobs=1)
    found = result.to_dict()
    assert found["may_lower_quality"] and "8-bit KV, which may lower the quality" in result.text
    assert (
        "The cheapest without such a change" in result.text
        and found["with_same_quality"]["option"]["tiers"]
    )
    bills = [each["option"]["usd_per_month"] for each in found["runners_up"]]
    assert bills == sorted(bills) and bills[0] >= result.decision["recommended"]["usd_per_month"]
    ttfts = [each["option"]["ttft_s"] for each in found["frontier"]]
    assert len(ttfts) > 1 and ttfts == sorted(ttfts, reverse=True)


@pytest.mark.usefixtures("rough_search")
def test_a_plan_changes_a_blind_router_where_that_spares_a_replica():
    changes = {
        "serving.routing": "round_robin",
        "workload.rate": 3,
        "serving.kv_capacity_tokens": 24_000,
    }
    found = sim.plan(documents(changes | {"policies": ["hbm"]}), jobs=1).to_dict()
    assert found["change"]["serving.routing"] != "round_robin" and not found["may_lower_quality"]


@pytest.mark.usefixtures("rough_search")
def test_on_a_tie_a_plan_prefers_another_router_to_fewer_bits():
    changes = {
        "serving.routing": "round_robin",
        "workload.rate": 3,
        "serving.kv_capacity_tokens": 24_000,
    }
    base = documents(changes | {"policies": ["hbm"], "serving.min_replicas": 2})
    found = sim.plan(base, vary={"serving.kv_dtype": ["bf16", "fp8"]}, jobs=1).to_dict()
    assert list(found["change"]) == ["serving.routing"]
    assert (
        found["runners_up"][0]["option"]["usd_per_month"]
        == found["decision"]["recommended"]["usd_per_month"]
    )
