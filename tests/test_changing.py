"""Traffic that changes, and fleets that scale, restart and lose replicas."""

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import sim
from dev.tools.autoscaling import STARTS, STUDIES, mean_figures
from sim.decision.fleet_tests.busy_hours import peak_of
from sim.inputs.workload.profile import LoadShape
from sim.interfaces.report.plots.run import run_plots
from tests.advice import decide, whole_period
from tests.conftest import shorter_runs
from tests.toy import DOCUMENTS, HARDWARE, PRICE, at_load, documents, scenario, script

RAMP = {"step": 200, "factors": [1, 1, 2, 4]}
SCALING = {
    "max_replicas": 6,
    "target": {"running": 1.5, "queued": 2},
    "start_time": 20,
    "scale_down_after": 60,
}
CHATS = {
    "kind": "chat",
    "conversations": 60,
    "turns": 3,
    "user_tokens": 300,
    "output_tokens": 20,
    "think_time": 5,
    "rate": 0.5,
}


def figures(changes, workload=DOCUMENTS, policy="load"):
    result = at_load(documents({"policies": [policy]} | changes, workload), stress=False, jobs=1)
    return result.policies[policy], result.requests[result.requests.measured]


@pytest.mark.parametrize("warmup", ["auto", 0])
def test_a_profile_gives_one_period_and_a_ramp_is_no_overload(warmup):
    found, rows = figures(
        {"workload.rate": 1, "workload.profile": RAMP, "warmup": warmup, "serving.replicas": 3}
    )
    assert np.histogram(rows.arrival_s, [0, 200, 400, 600, 900])[0] == approx(
        [100, 100, 200, 400], rel=0.2
    )
    assert (found["requests"], found["overloaded"]) == (800, False) and found[
        "requests_per_s"
    ] == approx(1, rel=0.05)
    swamped, _ = figures({"workload.rate": 1, "workload.profile": RAMP}, policy="recompute")
    assert (
        swamped["overloaded"]
        and swamped["worst_hour_slo_attainment"] < 0.1 < swamped["slo_attainment"]
    )


def test_sessions_keep_their_own_clock():
    _, rows = figures({"workload.profile": RAMP, "serving.replicas": 2}, CHATS)
    pauses = rows.arrival_s - rows.groupby("session").finished_s.shift()
    assert pauses.dropna().to_numpy() == approx(5)


def test_a_profile_comes_from_a_file_a_name_or_the_trace(tmp_path):
    (tmp_path / "counts.csv").write_text("time;M-Small\n0;\n1;10\n2;30\n3;\n")
    from_file = {"step": "10 min", "path": str(tmp_path / "counts.csv"), "column": "m-small"}
    assert documents({"workload.profile": from_file}).to_dict()["workload"]["profile"] == {
        "step": "600 s",
        "factors": [10, 30],
    }
    assert len(documents({"workload.profile": "office-day"}).workload.profile.factors) == 24
    trace = script(
        tmp_path, *((time_s, "A") for time_s in [*range(0, 100, 10), *range(100, 202, 2)])
    )
    rows = at_load(
        scenario(
            trace | {"rate": 0.3, "burstiness": 1000, "profile": {"step": 100}}, policies=["hbm"]
        )
    ).requests
    assert (rows.arrival_s < 100).sum() == approx(10, abs=1)


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"workload.profile": {"step": 60, "factors": [0, 0]}}, "all zero"),
        ({"workload.profile": RAMP, "workload.concurrency": 4}, "shapes a rate"),
        ({"workload.profile": "ofice-day"}, "did you mean 'office-day'"),
        ({"serving.autoscaling": {"max_replicas": 3}}, "give one for running"),
        ({"serving.autoscaling": SCALING, "serving.replicas": 7}, "where autoscaling starts"),
        (
            {"serving.restarts": {"every": 60}, "serving.prefill": {"replicas": 1}},
            "beside a prefill pool",
        ),
    ],
)
def test_bad_input_names_its_cause(changes, told):
    with pytest.raises(sim.InputError, match=told):
        documents(changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"workload.profile": {"step": 60, "factors": [3, 3]}},
        {"serving.autoscaling": SCALING | {"max_replicas": 2}},
        {"serving.autoscaling": SCALING | {"target": {"running": 1000}}},
    ],
)
def test_a_flat_profile_and_a_scaler_that_never_moves_change_nothing(changes):
    base = {
        "serving.replicas": 2,
        "serving.min_replicas": 2,
        "serving.routing": "llm_d",
        "workload.rate": 1,
    }
    (plain, plain_rows), (found, rows) = figures(base), figures(base | changes)
    assert rows.equals(plain_rows) and found["usd_per_hour"] == approx(plain["usd_per_hour"])
    assert (found["replicas_mean"], found["failed_requests"]) == (2, 0)


class Timetable(sim.Autoscaler):
    def wanted(self, fleet):
        return 4 if 100 <= fleet.now_s < 400 else 1


def replicas_over_time(**scaling):
    data = documents(
        {"policies": ["hbm"], "workload.profile": {"step": 480, "factors": [1, 1.01]}}
    ).to_dict()
    data["serving"]["autoscaling"] = {
        "max_replicas": 4,
        "rule": "timetable",
        "loop": 10,
        "start_time": 50,
    } | scaling
    found = at_load(sim.load_scenario(data, plugins=[Timetable]), stress=False, jobs=1).policies[
        "hbm"
    ]
    return found, {
        round(period["start_s"]): period["replicas_mean"] for period in found["over_time"]
    }


def test_a_replica_serves_after_its_start_is_billed_from_its_request_and_stays_for_the_window():
    found, at = replicas_over_time(scale_down_after=100)
    assert [at[time_s] for time_s in (140, 150, 480, 490)] == approx([1, 4, 4, 1])
    assert found["replicas_mean"] == approx(1 + 3 * 340 / 960)
    assert found["usd_per_hour"] == approx(3.6 * (1 + 3 * 390 / 960), rel=0.01)
    _, at = replicas_over_time(
        scale_up={"replicas": 1, "every": 30}, scale_down={"replicas": 2, "every": 60}
    )
    assert [at[time_s] for time_s in (150, 180, 210, 690, 750)] == approx([2, 3, 4, 2, 1])


def test_a_scaled_fleet_on_an_instance_is_billed_by_the_node():
    node = HARDWARE | {"price": {"usd_per_node_hour": 10}}
    found, _ = figures(
        {
            "hardware": node,
            "workload.rate": 1,
            "workload.profile": RAMP,
            "serving.autoscaling": SCALING | {"max_replicas": 4},
        },
        policy="hbm",
    )
    assert 1.2 < found["replicas_mean"] < 4 and found["usd_per_hour"] == approx(10, rel=0.05)


@pytest.mark.parametrize(
    ("connector", "tier", "survives"),
    [
        ("vllm", {"dram": {}}, False),
        ("lmcache_server", {"dram": {}}, True),
        ("vllm", {"nvme": {"read_bandwidth": "100 GB/s", "write_bandwidth": "100 GB/s"}}, True),
        ("mooncake", {"remote": {"capacity": "1 TB"}}, False),
        ({"base": "mooncake", "host_memory_of": "server"}, {"remote": {"capacity": "1 TB"}}, True),
    ],
)
def test_what_outlives_an_engine(tmp_path, connector, tier, survives):
    changes = {
        "cache": {"connector": connector, "tiers": tier},
        "serving.restarts": {"every": 1000, "first_after": 10, "start_time": 5},
    }
    rows = at_load(
        scenario(script(tmp_path, (0, "AB"), (50, "AB")), changes, policies=["load"]), stress=False
    ).requests
    assert bool(rows.recomputed_tokens[1] < 500) is survives and rows.hbm_tokens[1] == 0


def test_a_lost_replica_fails_what_it_was_answering_and_another_takes_the_rest(tmp_path):
    restarts = {"crash_every": 1000, "first_after": 3, "start_time": 5}
    requests = script(tmp_path, (0, "A", 9000), (2.5, "BCDE"), (4, "A"), (20, "A"))
    held = {
        "serving.restarts": restarts,
        "serving.routing": {"kind": "llm_d", "flow_control": True},
    }
    result = at_load(scenario(requests, held, policies=["hbm"]), stress=False)
    assert list(result.requests.failed) == [True, False, False, False] and list(
        result.requests.retries
    ) == [0, 1, 0, 0]
    assert (
        result.requests.ttft_s[1] == approx(5.5 + 2.5, abs=0.6)
        and result.policies["hbm"]["slo_attainment"] == 0.25
    )
    bare = at_load(
        scenario(requests, {"serving.restarts": restarts}, policies=["hbm"]), stress=False
    )
    assert (bare.policies["hbm"]["requests"], bare.policies["hbm"]["failed_requests"]) == (1, 3)


def test_flow_control_fails_what_it_holds_past_its_timeout():
    def failed(**options):
        routing = {"kind": "llm_d", "flow_control": True, **options}
        return figures({"workload.rate": 2, "serving.routing": routing}, policy="recompute")[0][
            "failed_requests"
        ]

    assert failed(queue_timeout=1000) == 0 < failed(queue_timeout=5)


def test_an_update_that_starts_the_new_replica_first_fails_nothing():
    def failed(unavailable):
        restarts = {"every": 300, "start_time": 60, "max_unavailable": unavailable}
        return figures({"serving.restarts": restarts})[0]["failed_requests"]

    assert failed(0) == 0 < failed(1)


class Remembers(sim.Router):
    """It keeps positions, as a router that was written for a fixed fleet does."""

    def __init__(self):
        self.homes, self.counts = {}, None

    def choose(self, request, fleet):
        self.counts = self.counts or [0] * len(fleet.replicas)
        home = self.homes.setdefault(request.session, self.counts.index(min(self.counts)))
        self.counts[home] += 1
        return home

    def finished(self, request, replica):
        self.counts[replica] -= 1
        assert self.counts[replica] >= 0


pick = st.sampled_from
CHANGES = st.fixed_dictionaries(
    {
        "serving.replicas": pick([1, 3]),
        "serving.engine": pick(["vllm", "sglang"]),
        "serving.routing": pick(
            [
                "round_robin",
                "prefix_aware",
                "dynamo",
                "sglang",
                "llm_d_affinity",
                "remembers",
                {"kind": "llm_d", "no_hit": 2, "flow_control": True, "queue_timeout": 4},
            ]
        ),
        "cache.connector": pick(["vllm", "lmcache", "lmcache_server", "mooncake", "hicache"]),
        "cache.tiers": pick(
            [
                {"dram": {"capacity": "9 GB"}},
                {"dram": {"capacity": "9 GB", "scope": "node"}, "nvme": {}},
                {"remote": {"capacity": "30 GB"}},
            ]
        ),
        "policies": pick([["load"], [{"kind": "adaptive", "peers": True}]]),
        "serving.restarts": pick(
            [
                None,
                {"every": 30, "start_time": 3},
                {"every": 25, "max_unavailable": 0, "crash_every": 17, "start_time": 4},
                {"every": 40, "max_unavailable": 2, "crash_every": 9, "start_time": 1},
            ]
        ),
        "serving.autoscaling": pick(
            [
                None,
                SCALING
                | {"loop": 2, "scale_down_after": 0, "start_time": 5, "target": {"running": 0.5}},
                SCALING | {"target": {"kv_usage": 0.05, "saturation": 0.1}},
            ]
        ),
        "workload.profile": pick([None, {"step": 30, "factors": [1, 0, 5, 2]}]),
        "seed": st.integers(0, 9),
    }
)


@settings(max_examples=60)
@given(CHANGES)
def test_no_request_vanishes_and_the_fleet_stays_within_its_limits(changes):
    base = documents({"warmup": 0}, CHATS).to_dict()
    base["cache"] = {}
    found = at_load(sim.load_scenario(base, changes, plugins=[Remembers]), stress=False, jobs=1)
    (figures,), rows = found.policies.values(), found.requests
    assert (
        figures["requests"] + figures["failed_requests"] == len(rows) == 180
        and rows.finished_s.notna().all()
    )
    done = rows[~rows.failed]
    assert (
        (done.ttft_s > 0).all()
        and (done.finished_s >= done.first_token_s).all()
        and (done.recomputed_tokens > 0).all()
    )
    most = 6 if changes["serving.autoscaling"] else changes["serving.replicas"]
    assert all(period["replicas_mean"] <= most + 1e-9 for period in figures["over_time"])
    assert all(
        period["replicas_mean"] <= period["billed_replicas_mean"] + 1e-9
        for period in figures["over_time"]
    )


DAY = {
    "workload.rate": 1.5,
    "workload.profile": {"step": "1 h", "factors": [1, 1, 1, 2, 5, 3, 1]},
    "policies": ["hbm"],
    "slo.ttft": 6,
}


@pytest.mark.usefixtures("rough_search")
def test_a_fixed_fleet_is_sized_for_the_peak():
    peak = documents(DAY | {"workload.profile": None, "workload.rate": 1.5 * 2.5})
    day = documents(DAY | {"workload.profile.step": "1 min"})
    one, other = (
        sim.run(each, stress=False, jobs=1).decision["recommended"] for each in (peak, day)
    )
    assert one["replicas"] == other["replicas"] > 1 and "profile" in other["scenario"]["workload"]


@pytest.mark.usefixtures("rough_search")
def test_flat_traffic_takes_the_same_fleet_however_finely_it_was_counted():
    def replicas(step_s):
        counts = np.random.default_rng(0).poisson(1.2 * step_s, 4 * 3600 // step_s)
        profile = {"step": step_s, "factors": counts.tolist()}
        changes = {"workload.rate": 1.2, "workload.profile": profile}
        return decide(documents(DAY | changes))["recommended"]["replicas"]

    assert replicas(3600) == replicas(60) == replicas(10) > 1


@pytest.mark.usefixtures("rough_search")
def test_a_minutes_burst_is_judged_by_its_hour():
    def replicas(rate, factors):
        changes = {"workload.rate": rate, "workload.profile": {"step": 60, "factors": factors}}
        return decide(documents(DAY | changes))["recommended"]["replicas"]

    with_burst = replicas(1.2, [1] * 90 + [5] + [1] * 89)
    assert replicas(1.2, [1] * 180) <= with_burst < replicas(5 * 1.2, [1] * 180)


@pytest.mark.compiled_only
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"policies": ["load"], PRICE: 5, "workload.suffix_tokens": 700},
        {"workload.profile.factors": [1, 1, 6, 12, 3], "serving.autoscaling.start_time": 300},
    ],
)
def test_an_autoscaled_fleet_holds_over_a_whole_period_at_the_bill_that_was_promised(changes):
    scaling = {"max_replicas": 12, "target": {"running": 1}, "start_time": 20}
    with shorter_runs():  # of the fixed fleets alone
        decision = decide(documents(DAY | {"serving.autoscaling": scaling} | changes))
    options = decision["scaled"]["options"]
    assert options or changes.get("serving.autoscaling.start_time")
    for option in options:
        typical = whole_period(option, seed=101)
        slow = whole_period(option, seed=101, margin=decision["margin"])
        assert option["usd_per_month"] == approx(730 * typical["usd_per_hour"], rel=0.05)
        assert typical["worst_hour_slo_attainment"] >= 0.9
        assert slow["worst_hour_slo_attainment"] >= 0.9


@pytest.mark.usefixtures("rough_search")
def test_a_limit_below_the_peak_is_named_as_what_rules_autoscaling_out():
    scaling = {"max_replicas": 2, "target": {"running": 1}}
    result = sim.run(documents(DAY | {"serving.autoscaling": scaling}), stress=False, jobs=1)
    assert "The limit of 2 replicas in `max_replicas` rules autoscaling out" in result.verdict.text


@pytest.mark.usefixtures("rough_search")
def test_a_fleet_that_surges_in_an_update_has_the_bill_of_its_own_simulation():
    node = HARDWARE | {"accelerators_per_node": 2, "price": {"usd_per_node_hour": 10}}
    changes = {
        "hardware": node,
        "policies": ["hbm"],
        "serving.replicas": 2,
        "serving.min_replicas": 2,
        "serving.restarts": {"every": "4 h", "max_unavailable": 0, "start_time": 600},
        "workload.profile": {"step": "2 h", "factors": [1, 1.1]},
    }
    result = sim.run(documents(changes), stress=False, jobs=1)
    simulated_usd = 730 * result.policies["hbm"]["usd_per_hour"]
    assert 7300 < simulated_usd < 1.1 * 7300
    assert result.decision["recommended"]["usd_per_month"] == approx(simulated_usd, rel=0.01)


def test_a_run_that_ends_before_the_first_restart_gives_no_worst_hour():
    result = at_load(documents({"serving.restarts": {"every": "24 h"}}), stress=False, jobs=1)
    assert result.policies["hbm"]["worst_hour_slo_attainment"] is None
    assert any("ends before the first restart" in warning for warning in result.warnings)


@pytest.mark.usefixtures("rough_search")
def test_restarts_can_take_a_spare_replica():
    def replicas(start_s):
        restarts = {"every": "24 h", "start_time": start_s}
        return sim.run(
            documents({"policies": ["hbm"], "serving.restarts": restarts}), stress=False, jobs=1
        ).decision["recommended"]["replicas"]

    assert (replicas(10), replicas(900)) == (1, 2)


def test_a_period_is_plotted():
    result = at_load(
        documents({"workload.profile": RAMP, "serving.autoscaling": SCALING}), stress=False, jobs=1
    )
    assert "own fleet has 1" in run_plots(result)["over_time.png"].title


HPA = {
    "minReplicas": 2,
    "maxReplicas": 9,
    "metrics": [
        {
            "type": "Pods",
            "pods": {
                "metric": {"name": "vllm:kv_cache_usage_perc"},
                "target": {"averageValue": "700m"},
            },
        }
    ],
    "behavior": {"scaleUp": {"policies": [{"type": "Pods", "value": 1, "periodSeconds": 30}]}},
}
KEDA = {
    "minReplicaCount": 2,
    "maxReplicaCount": 9,
    "triggers": [{"metadata": {"query": "sum(vllm:kv_cache_usage_perc)", "threshold": "0.7"}}],
    "advanced": {"horizontalPodAutoscalerConfig": {"behavior": HPA["behavior"]}},
}


@pytest.mark.parametrize(
    ("kind", "spec"), [("HorizontalPodAutoscaler", HPA), ("ScaledObject", KEDA)]
)
def test_import_reads_an_autoscaler(tmp_path, kind, spec):
    def imported(text):
        (tmp_path / "a").write_text("vllm serve Qwen/Qwen3-8B")
        (tmp_path / "b").write_text(text)
        return sim.import_deployment(tmp_path / "a", tmp_path / "b")

    text = yaml.safe_dump({"kind": kind, "spec": spec})
    serving = imported(text).scenario.serving
    scaling = serving.autoscaling
    assert (
        serving.replicas,
        serving.min_replicas,
        scaling.max_replicas,
        scaling.target.kv_usage,
        scaling.scale_up.every_s,
    ) == (2, 2, 9, 0.7, 30)
    assert "not modelled" in imported(text.replace("kv_cache_usage_perc", "other")).unread[0]


@pytest.mark.compiled_only
def test_the_measured_scale_up_of_qwen3_32b_has_its_order_and_its_replicas():
    study = STUDIES["Qwen3 32B"]
    cold, warm, hot = found = [mean_figures(study, start) for start in STARTS]
    assert cold.ttft_s > warm.ttft_s > hot.ttft_s
    assert [each.replicas for each in found] == approx(
        [each.replicas for each in study.arms], rel=0.2
    )


def test_the_scatter_of_counts_is_not_taken_for_bursts_but_a_burst_is():
    counts = np.random.default_rng(0).poisson(20, 2 * 360).astype(float)

    def highest_step(counts):
        hours = peak_of(LoadShape(10, counts.tolist()), 2, 1.05).uneven_hours
        return max(hour.shape.peak for hour in hours)

    assert counts.max() > 1.6 * counts.mean()
    assert highest_step(counts) < 1.25
    counts[100:106] = 100
    assert highest_step(counts) > 4
