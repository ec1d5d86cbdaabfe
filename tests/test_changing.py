"""Invariants that hold under any mix of load profiles, autoscaling and restarts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import sim
from tests.changing import AUTOSCALING, CHATS, simulate
from tests.toy import at_load, documents


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"workload.profile": {"step": 60, "factors": [3, 3]}}, id="a flat profile"),
        pytest.param(
            {"serving.autoscaling": AUTOSCALING | {"max_replicas": 2}}, id="no room to scale"
        ),
        pytest.param(
            {"serving.autoscaling": AUTOSCALING | {"target": {"running": 1000}}},
            id="a target that is never reached",
        ),
    ],
)
def test_a_setting_that_never_takes_effect_gives_the_same_run_as_a_fixed_fleet(changes):
    fixed_fleet = {
        "serving.replicas": 2,
        "serving.min_replicas": 2,
        "serving.routing": "llm_d",
        "workload.rate": 1,
    }

    fixed_rows, fixed_metrics = simulate(fixed_fleet)
    rows, metrics = simulate(fixed_fleet | changes)

    assert rows.equals(fixed_rows)
    assert metrics["usd_per_hour"] == approx(fixed_metrics["usd_per_hour"])
    assert metrics["replicas_mean"] == 2
    assert metrics["failed_requests"] == 0


class Positional(sim.Router):
    """A plug-in router that remembers replicas by position, as if the fleet never changed."""

    def __init__(self):
        self.replica_of_session = {}
        self.open_requests = []  # for each replica

    def choose(self, request, fleet):
        if not self.open_requests:
            self.open_requests = [0] * len(fleet.replicas)
        least_busy = self.open_requests.index(min(self.open_requests))
        replica = self.replica_of_session.setdefault(request.session, least_busy)
        self.open_requests[replica] += 1
        return replica

    def finished(self, request, replica):
        self.open_requests[replica] -= 1
        assert self.open_requests[replica] >= 0


ROUTERS = [
    "round_robin",
    "prefix_aware",
    "dynamo",
    "sglang",
    "llm_d_affinity",
    "positional",
    {"kind": "llm_d", "no_hit": 2, "flow_control": True, "queue_timeout": 4},
]
CONNECTORS = ["vllm", "lmcache", "lmcache_server", "mooncake", "hicache"]
TIERS = [
    {"dram": {"capacity": "9 GB"}},
    {"dram": {"capacity": "9 GB", "scope": "node"}, "nvme": {}},
    {"remote": {"capacity": "30 GB"}},
]
RESTARTS = [
    None,
    {"every": 30, "start_time": 3},
    {"every": 25, "max_unavailable": 0, "crash_every": 17, "start_time": 4},
    {"every": 40, "max_unavailable": 2, "crash_every": 9, "start_time": 1},
]
AUTOSCALERS = [
    None,
    AUTOSCALING | {"loop": 2, "scale_down_after": 0, "start_time": 5, "target": {"running": 0.5}},
    AUTOSCALING | {"target": {"kv_usage": 0.05, "saturation": 0.1}},
]
GENERATED_CHANGES = st.fixed_dictionaries(
    {
        "serving.replicas": st.sampled_from([1, 3]),
        "serving.engine": st.sampled_from(["vllm", "sglang"]),
        "serving.routing": st.sampled_from(ROUTERS),
        "cache.connector": st.sampled_from(CONNECTORS),
        "cache.tiers": st.sampled_from(TIERS),
        "policies": st.sampled_from([["load"], [{"kind": "adaptive", "peers": True}]]),
        "serving.restarts": st.sampled_from(RESTARTS),
        "serving.autoscaling": st.sampled_from(AUTOSCALERS),
        "workload.profile": st.sampled_from([None, {"step": 30, "factors": [1, 0, 5, 2]}]),
        "seed": st.integers(0, 9),
    }
)


def check_every_request_finishes_or_fails(rows, metrics):
    requests_sent = CHATS["conversations"] * CHATS["turns"]
    assert len(rows) == requests_sent
    assert metrics["requests"] + metrics["failed_requests"] == requests_sent
    assert rows.finished_s.notna().all()

    served = rows[~rows.failed]
    assert (served.ttft_s > 0).all()
    assert (served.finished_s >= served.first_token_s).all()
    assert (served.recomputed_tokens > 0).all()


def check_serving_replicas_stay_within_limits(metrics, changes):
    if changes["serving.autoscaling"]:
        max_replicas = AUTOSCALING["max_replicas"]
    else:
        max_replicas = changes["serving.replicas"]

    for period in metrics["over_time"]:
        assert period["replicas_mean"] <= max_replicas + 1e-9
        assert period["replicas_mean"] <= period["billed_replicas_mean"] + 1e-9


@settings(max_examples=60)
@given(GENERATED_CHANGES)
def test_a_changing_fleet_keeps_its_invariants(changes):
    data = documents({"warmup": 0}, CHATS).to_dict()
    data["cache"] = {}  # The generated changes supply the whole cache section.
    scenario = sim.load_scenario(data, changes, plugins=[Positional])

    result = at_load(scenario, stress=False, jobs=1)

    (metrics,) = result.policies.values()
    check_every_request_finishes_or_fails(result.requests, metrics)
    check_serving_replicas_stay_within_limits(metrics, changes)
