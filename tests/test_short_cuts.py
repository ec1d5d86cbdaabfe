"""Each short cut gives what the long way gives."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import sim
import sim.simulator.engine.pool
from sim.decision.fleet_tests.goodput import GoodputSearch
from sim.decision.fleet_tests.offered_load import offered_load
from sim.decision.fleet_tests.trial import meets_slo
from sim.decision.runner.prepared import WorkloadCache
from sim.decision.runner.runner import Runner
from sim.decision.runner.study import simulate, together
from sim.simulator.physics.topology import Hop, Path
from sim.simulator.transfer.clock import Clock
from sim.simulator.transfer.links import Fabric
from tests.advice import decide
from tests.toy import at_load, documents

pick = st.sampled_from
LONG_CHATS = {
    "kind": "chat",
    "conversations": 4,
    "turns": 90,
    "system_tokens": 100,
    "user_tokens": {"dist": "uniform", "min": 1, "max": 60},
    "output_tokens": 9,
    "think_time": {"dist": "exponential", "mean": 0.2},
    "rate": 1,
}
LONG_TASKS = {
    "kind": "agent",
    "tasks": 3,
    "steps": 90,
    "tool_tokens": 40,
    "output_tokens": 9,
    "fan_out": 2,
    "fan_out_every": 25,
    "concurrency": 3,
}


def scenario(workload, serving=None, cache=None, policy="load"):
    data = {
        "model": "llama-3.1-8b",
        "hardware": "h100-sxm",
        "serving": serving or {},
        "cache": cache or {},
    }
    return sim.load_scenario(data | {"workload": workload, "policies": [policy], "warmup": 0})


def merged_and_separate(long):
    merged = at_load(long, stress=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sim.decision.runner.prepared._only_lrus", lambda _: False)
        return merged, at_load(long, stress=False)


@settings(max_examples=20)
@given(
    pick([LONG_CHATS, LONG_TASKS]),
    pick([1, 2]),
    pick(["200 MB", "3 GB"]),
    pick(["ideal", "vllm", "lmcache", "hicache"]),
    pick(["hbm", "load", "adaptive"]),
)
@pytest.mark.compiled_only
def test_merged_turns_give_the_records_of_separate_ones(
    workload, replicas, size, connector, policy
):
    serving = {"kv_capacity_tokens": 6000, "replicas": replicas, "routing": "least_loaded"}
    long = scenario(
        workload, serving, {"connector": connector, "tiers": {"dram": {"capacity": size}}}, policy
    )
    merged, separate = merged_and_separate(long)
    pd.testing.assert_frame_equal(merged.requests, separate.requests)
    assert merged.to_dict()["ideal_hit_rate"] == separate.to_dict()["ideal_hit_rate"]
    assert merged.to_dict()["working_set_bytes"] == approx(
        separate.to_dict()["working_set_bytes"], rel=0.01
    )


def test_merged_turns_hit_nearly_as_often_in_a_tier_that_evicts_parts_of_sessions():
    """A tier spares and refreshes whole nodes, so there the two ways part by a few blocks."""
    long = scenario(
        LONG_CHATS, {"kv_capacity_tokens": 6000}, {"tiers": {"dram": {"capacity": "1 GB"}}}
    )
    pairs = [merged_and_separate(long.with_overrides({"seed": seed})) for seed in range(5)]
    merged, separate = (
        sum(each.policies["load"]["hit_rate"] for each in side) / 5
        for side in zip(*pairs, strict=True)
    )
    assert merged == approx(separate, abs=0.01) and separate < 0.8


def test_the_path_of_a_long_session_stays_short():
    paths = (
        WorkloadCache()
        .prepare(scenario(LONG_CHATS | {"conversations": 1, "turns": 2000}), "")
        .paths
    )
    assert max(map(len, paths)) < 80


def test_a_link_with_many_routes_is_shared_out_nearly_exactly():
    """The store is too slow for its 48 replicas.

    A link whose every transfer has one rate is processor sharing.
    """
    transfers = [(0.4 * i, 50.0 + 37 * i % 101) for i in range(1500)]
    env, ends = Clock(0), {}
    fabric = Fabric(env)
    routes = [fabric.route(str(i), Path((Hop("store", 0, 200, 1),), 0)) for i in range(48)]
    for i, (start_s, size) in enumerate(transfers):
        env.after(
            start_s,
            lambda _, i=i, n=int(size): routes[i % 48].send(n, lambda _: ends.update({i: env.now})),
        )
    env.run()

    left, exact, now, coming = {}, {}, 0.0, list(enumerate(transfers))[::-1]
    while left or coming:
        to_end = min(left.values()) * len(left) / 200 if left else float("inf")
        step_s = min(to_end, coming[-1][1][0] - now if coming else float("inf"))
        now += step_s
        left = {i: size - 200 * step_s / len(left) for i, size in left.items()}
        exact |= {i: now for i, size in left.items() if size < 1e-6}
        left = {i: size for i, size in left.items() if i not in exact}
        if coming and coming[-1][1][0] <= now + 1e-9:
            i, (_, size) = coming.pop()
            left[i] = size
    taken, due = (
        [times[i] - start_s for i, (start_s, _) in enumerate(transfers)] for times in (ends, exact)
    )
    assert taken == approx(due, rel=0.06) and sum(taken) == approx(sum(due), rel=0.02)


def test_a_large_workload_that_cannot_fit_is_refused_before_it_is_generated(monkeypatch):
    made, build = [], sim.decision.runner.prepared.build_workload
    monkeypatch.setattr(
        "sim.decision.runner.prepared.build_workload",
        lambda spec, seed: made.append(spec.sessions) or build(spec, seed),
    )
    huge = {"kind": "chat", "conversations": 20_000, "turns": 200, "user_tokens": 1000, "rate": 1}
    with pytest.raises(sim.InputError, match="of KV memory"):
        at_load(scenario(huge, {"kv_capacity_tokens": 20_000}), jobs=1)
    assert max(made) < 100


DOCUMENTS = {
    "kind": "shared_prefix",
    "prefixes": 30,
    "prefix_tokens": 3000,
    "output_tokens": 20,
    "requests": 150,
    "rate": 3,
}


@pytest.mark.parametrize(("bandwidth", "runs"), [("100 GB/s", 1), ("2 GB/s", 2)])
def test_load_is_not_run_again_where_adaptive_always_loaded(monkeypatch, bandwidth, runs):
    alone = scenario(
        DOCUMENTS,
        {"kv_capacity_tokens": 20_000},
        {"tiers": {"dram": {"read_bandwidth": bandwidth}}},
    )
    expected, made, perform = at_load(alone, stress=False), [], sim.decision.runner.runner.perform
    monkeypatch.setattr(
        "sim.decision.runner.runner.perform",
        lambda task, *rest: made.append(task) or perform(task, *rest),
    )
    both = at_load(alone.with_overrides({"policies": ["load", "adaptive"]}), stress=False, jobs=1)
    assert len(made) == runs and both.policies["load"] == expected.policies["load"]


@pytest.mark.compiled_only
def test_aimed_runs_find_the_edge_that_single_steps_find(monkeypatch):
    base = scenario(DOCUMENTS | {"prefix_tokens": 500}, policy="recompute").with_overrides(
        {"slo.ttft": 0.2}
    )

    def search():
        return Runner(jobs=1).drive(GoodputSearch(base, base.policies[0], offered_load(base)).run())

    aimed = search()
    monkeypatch.setattr("sim.decision.fleet_tests.goodput._aimed_stride", lambda *_: 1)
    monkeypatch.setattr("sim.decision.fleet_tests.goodput._coarse_stride", lambda *_: 1)
    stepped = search()
    assert aimed.rate == stepped.rate and len(aimed.runs) < len(stepped.runs)


@pytest.mark.skipif(
    not sim.simulator.engine.pool.__file__.endswith(".py"),
    reason="compiled code takes no stand-ins",
)
@settings(max_examples=12)
@given(
    pick(["vllm", "vllm-2025", "sglang"]),
    pick([{"rate": 60}, {"concurrency": 14}]),
    pick([0, "auto"]),
    pick([None, {"crash_every": 2, "start_time": 1}]),
)
def test_scoring_a_pool_in_one_go_routes_as_asking_each_replica_does(
    engine, pace, warmup, restarts
):
    answers = {"dist": "uniform", "min": 1, "max": 90}
    workload = {
        "kind": "shared_prefix",
        "prefixes": 30,
        "prefix_tokens": 900,
        "output_tokens": answers,
        "requests": 250,
    }
    serving = {"replicas": 5, "engine": engine, "kv_capacity_tokens": 5000, "restarts": restarts}
    fleet = scenario(
        workload | pace, serving, {"tiers": {"dram": {"capacity": "1 GB"}}}
    ).with_overrides({"warmup": warmup})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sim.simulator.engine.pool._MIN_REPLICAS_FOR_BOARD", 2)
        in_one_go = at_load(fleet, stress=False, jobs=1).requests
    pd.testing.assert_frame_equal(in_one_go, at_load(fleet, stress=False, jobs=1).requests)


@pytest.mark.parametrize("restarts", [None, {"crash_every": 2, "start_time": 1}])
@pytest.mark.parametrize("tiers", [{}, {"dram": {"capacity": "1 GB"}}])
def test_dynamo_routes_the_same_if_it_asks_only_the_replicas_that_were_sent_a_prefix(
    monkeypatch, tiers, restarts
):
    workload = {"kind": "shared_prefix", "prefixes": 30, "prefix_tokens": 900, "requests": 250}
    serving = {"replicas": 5, "routing": "dynamo", "kv_capacity_tokens": 5000, "restarts": restarts}
    fleet = scenario(workload | {"rate": 20}, serving, {"tiers": tiers})
    asking_few = at_load(fleet, stress=False, jobs=1).requests
    monkeypatch.setattr(
        "sim.simulator.engine.pool.FleetView", lambda *fields: sim.FleetView(*fields[:-1])
    )
    pd.testing.assert_frame_equal(asking_few, at_load(fleet, stress=False, jobs=1).requests)


@settings(max_examples=16)
@given(
    pick(
        [
            DOCUMENTS | {"requests": 400},
            LONG_CHATS | {"conversations": 60, "turns": 6, "user_tokens": 2000},
        ]
    ),
    pick([1, 4, 7, 12]),
    pick([0.5, 0.9, 1]),
    pick(["0.2 s", "1 s"]),
)
def test_a_run_that_stops_once_the_slo_is_missed_passes_or_fails_as_a_whole_one(
    workload, rate, attainment, ttft
):
    changes = {
        "warmup": "auto",
        "workload.rate": rate,
        "slo": {"ttft": ttft, "attainment": attainment},
    }
    base = scenario(workload, policy="recompute").with_overrides(changes)
    runs = (simulate(base, base.policies[0], until_missed=stops) for stops in (False, True))
    whole, stopped = Runner(jobs=1).drive(together(runs))
    assert meets_slo(stopped) == meets_slo(whole)
    if meets_slo(whole):
        assert stopped == whole
    elif whole.metrics["slo_attainment"] < 0.2 and attainment > 0.5:
        assert stopped.metrics["requests"] < 0.7 * whole.metrics["requests"]


@pytest.mark.usefixtures("rough_search")
def test_the_reuse_curve_leads_in_fewer_runs_to_the_size_that_a_walk_from_the_largest_finds(
    monkeypatch,
):
    base = documents(
        {"workload.rate": 1.2, "serving.kv_capacity_tokens": 24_000, "policies": ["load"]}
    )

    def search():
        made, perform = [], sim.decision.runner.task.perform
        monkeypatch.setattr(
            "sim.decision.runner.runner.perform", lambda *task: made.append(task) or perform(*task)
        )
        return decide(base)["recommended"]["tiers"], len(made)

    aimed = search()
    monkeypatch.setattr("sim.decision.sizing.prober.likely_size", lambda sizes, *_: len(sizes) - 1)
    walked = search()
    assert aimed[0] and aimed[0] == walked[0] and aimed[1] < walked[1]
