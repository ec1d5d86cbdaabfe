"""Load as people know it: a number of users, clients in a closed loop, or hardware that is
owned.
"""

import json

import pytest
from pytest import approx

import sim
from tests.toy import PRICE, at_load, documents

THINK_S = 20
CHATS = {
    "kind": "chat",
    "turns": 4,
    "user_tokens": 300,
    "output_tokens": 20,
    "think_time": THINK_S,
    "users": 60,
}

pytestmark = pytest.mark.usefixtures("rough_search")


@pytest.fixture
def sessions(tmp_path):
    """A trace of 20 sessions, each with 6 requests and a pause between them."""
    path = tmp_path / "sessions.jsonl"
    requests = [
        {
            "t": turn * (THINK_S + 1),
            "in": 100 * (turn + 1),
            "out": 10,
            "hash_ids": list(range(turn + 1)),
            "think_time": THINK_S if turn else 0,
        }
        for turn in range(6)
    ]
    path.write_text(20 * (json.dumps({"block_size": 100, "requests": requests}) + "\n"))
    return {"kind": "trace", "path": str(path)}


def open_sessions(result, policy):
    """Return the mean number of sessions that are open, by Little's law."""
    rows = result.requests[(result.requests.policy == policy) & result.requests.measured]
    by_session = rows.groupby("session")
    turns = by_session.size()
    lengths_s = (by_session.finished_s.max() - by_session.arrival_s.min())[turns == turns.max()]
    return result.policies[policy]["requests_per_s"] / turns.max() * lengths_s.mean()


def test_users_are_the_sessions_that_are_open_at_a_time(sessions):
    for workload in (CHATS, sessions | {"users": 60, "sessions": 400}):
        changes = {"policies": ["load"], "serving.replicas": 5}
        result = at_load(documents(changes, workload), stress=False, jobs=1)
        assert open_sessions(result, "load") == approx(60, rel=0.1)


def test_too_many_users_show_as_an_overload_and_not_as_a_lower_rate():
    result = at_load(documents({"policies": ["hbm"]}, CHATS), stress=False, jobs=1)
    assert result.policies["hbm"]["overloaded"]


def test_more_users_take_a_larger_fleet():
    def replicas(users):
        changes = {"policies": ["hbm"], "workload.users": users}
        result = sim.run(documents(changes, CHATS), stress=False, jobs=1)
        assert f"It is sized for {users} users" in result.verdict.text
        assert result.to_dict()["scenario"]["workload"]["users"] == users
        return result.decision["recommended"]["replicas"]

    assert replicas(10) < replicas(60)


def test_a_plan_and_a_sweep_take_users_as_a_run_does():
    scenario = documents({"policies": ["hbm"]}, CHATS)
    recommended = sim.run(scenario, jobs=1).decision["recommended"]
    planned = sim.plan(scenario, tensor_parallel=[1], vary={"serving.prefill": [None]}, jobs=1)
    swept = sim.sweep(scenario, {"workload.users": [60]}, capacity=True, jobs=1)
    assert planned.decision["recommended"] == recommended
    assert swept.points[0]["decision"]["recommended"] == recommended


def test_users_and_a_rate_are_refused_together_and_replace_each_other_as_overrides():
    with pytest.raises(sim.InputError, match="stands in place of rate"):
        documents({}, CHATS | {"rate": 1})
    assert documents({"workload.rate": 1}, CHATS | {"conversations": 9}).workload.users is None


def test_single_requests_have_no_users():
    with pytest.raises(sim.InputError, match="users"):
        documents({"workload.users": 10})


def test_a_closed_loop_of_more_clients_than_sessions_draws_from_the_trace(sessions):
    changes = {"policies": ["load"], "serving.replicas": 2}
    result = at_load(documents(changes, sessions | {"concurrency": 100}), stress=False, jobs=1)
    figures = result.policies["load"]
    cycle_s = 5 / 6 * THINK_S + figures["e2e_s"]["mean"]
    assert figures["requests_per_s"] == approx(100 / cycle_s, rel=0.1)


def test_a_closed_loop_that_misses_the_slo_says_so_in_its_headline(sessions):
    changes = {"policies": ["hbm", "load"], "slo.ttft": 0.05}
    text = at_load(documents(changes, sessions | {"concurrency": 100}), stress=False).verdict.text
    assert "This fleet misses the SLO" in text
    assert "give `users` in place of `concurrency`" in text


OWNED = {
    "policies": ["hbm", "load"],
    "hardware.price.usd_per_hour": 0,
    "hardware.accelerators_per_node": 1,
    "hardware.host_memory.capacity": "100 GB",
    PRICE: None,
    "cache.tiers.dram.comes_with_node": True,
}


@pytest.mark.parametrize("rate", [0.2, 1.5], ids=["HBM would do", "it needs the tier"])
def test_owned_hardware_switches_a_free_tier_on_and_says_how_much_more_it_serves(rate):
    result = sim.run(documents(OWNED | {"workload.rate": rate}), stress=False, jobs=1)
    text = result.verdict.text
    assert text.startswith("Switch a tier on")
    assert "times as many" in text
    assert "rent" not in text.lower()
    assert result.decision["recommended"]["tiers"] == {"dram": 70e9}


def test_the_report_on_owned_hardware_has_no_bills_of_nothing(tmp_path):
    result = sim.run(documents(OWNED | {"policies": ["hbm"]}), stress=False, jobs=1)
    result.write_report(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    assert "What to run to serve" in report
    assert "The bill a month" not in report


def test_owned_hardware_that_is_too_little_says_how_much_it_takes():
    result = sim.run(documents(OWNED | {"policies": ["hbm"], "workload.rate": 1.5}), stress=False)
    needed = result.decision["recommended"]["accelerators"]
    assert f"That takes {needed} accelerators, and the scenario has 1" in result.verdict.text


def test_a_free_tier_that_adds_no_capacity_is_not_switched_on():
    result = sim.run(documents(OWNED | {"workload.prefixes": 3}), stress=False, jobs=1)
    assert result.decision["recommended"]["tiers"] == {}
