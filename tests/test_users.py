"""Traffic that is given as a number of users or of closed-loop clients, in place of a rate."""

import json

import pytest
from pytest import approx

import sim
from tests.conftest import shorter_runs
from tests.toy import at_load, documents

THINK_S = 20
TRACE_TURNS = 6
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
def session_trace(tmp_path):
    """Return a workload that replays 20 equal sessions, which pause between their turns."""
    requests = [
        {
            "t": turn * (THINK_S + 1),
            "in": 100 * (turn + 1),
            "out": 10,
            "hash_ids": list(range(turn + 1)),
            "think_time": THINK_S,
        }
        for turn in range(TRACE_TURNS)
    ]
    requests[0]["think_time"] = 0
    session_line = json.dumps({"block_size": 100, "requests": requests}) + "\n"
    path = tmp_path / "sessions.jsonl"
    path.write_text(20 * session_line)
    return {"kind": "trace", "path": str(path)}


def mean_open_sessions(workload):
    """Simulate a workload, and return the mean number of open sessions by Little's law."""
    ample_fleet = {"policies": ["load"], "serving.replicas": 5}
    result = at_load(documents(ample_fleet, workload), stress=False, jobs=1)

    sessions = result.requests[result.requests.measured].groupby("session")
    measured_turns = sessions.size()
    turns_per_session = measured_turns.max()
    durations_s = sessions.finished_s.max() - sessions.arrival_s.min()
    complete_durations_s = durations_s[measured_turns == turns_per_session]

    sessions_per_s = result.policies["load"]["requests_per_s"] / turns_per_session
    return sessions_per_s * complete_durations_s.mean()


def test_users_is_the_mean_number_of_open_chats():
    assert mean_open_sessions(CHATS) == approx(60, rel=0.1)


def test_users_is_the_mean_number_of_open_sessions_of_a_trace(session_trace):
    workload = session_trace | {"users": 60, "sessions": 400}

    assert mean_open_sessions(workload) == approx(60, rel=0.1)


def test_too_many_users_overload_the_fleet_rather_than_lower_the_rate():
    result = at_load(documents({"policies": ["hbm"]}, CHATS), stress=False, jobs=1)

    assert result.policies["hbm"]["overloaded"]


@pytest.fixture(scope="module")
def result_by_users():
    results = {}
    with shorter_runs():
        for users in (10, 60):
            scenario = documents({"policies": ["hbm"], "workload.users": users}, CHATS)
            results[users] = sim.run(scenario, stress=False, jobs=1)
    return results


def test_more_users_need_a_larger_fleet(result_by_users):
    for_few_users = result_by_users[10].decision["recommended"]
    for_many_users = result_by_users[60].decision["recommended"]

    assert for_few_users["replicas"] < for_many_users["replicas"]


def test_the_result_says_how_many_users_the_fleet_is_sized_for(result_by_users):
    for users, result in result_by_users.items():
        assert f"It is sized for {users} users" in result.verdict.text
        assert result.to_dict()["scenario"]["workload"]["users"] == users


def test_every_command_recommends_the_same_fleet_for_a_number_of_users():
    scenario = documents({"policies": ["hbm"]}, CHATS)

    run = sim.run(scenario, jobs=1)
    plan = sim.plan(scenario, tensor_parallel=[1], vary={"serving.prefill": [None]}, jobs=1)
    sweep = sim.sweep(scenario, {"workload.users": [60]}, capacity=True, jobs=1)

    assert plan.decision["recommended"] == run.decision["recommended"]
    assert sweep.points[0]["decision"]["recommended"] == run.decision["recommended"]


def test_a_workload_cannot_give_a_rate_as_well_as_users():
    with pytest.raises(sim.InputError, match="stands in place of rate"):
        documents({}, CHATS | {"rate": 1})


def test_overriding_the_rate_clears_the_users():
    scenario = documents({"workload.rate": 1}, CHATS | {"conversations": 9})

    assert scenario.workload.users is None


def test_a_workload_without_sessions_cannot_have_users():
    with pytest.raises(sim.InputError, match="users"):
        documents({"workload.users": 10})


def test_a_closed_loop_can_have_more_clients_than_the_trace_has_sessions(session_trace):
    clients = 100
    changes = {"policies": ["load"], "serving.replicas": 2}
    scenario = documents(changes, session_trace | {"concurrency": clients})

    metrics = at_load(scenario, stress=False, jobs=1).policies["load"]

    mean_pause_s = THINK_S * (TRACE_TURNS - 1) / TRACE_TURNS  # The first turn has no pause.
    time_per_request_s = mean_pause_s + metrics["e2e_s"]["mean"]
    assert metrics["requests_per_s"] == approx(clients / time_per_request_s, rel=0.1)


def test_a_closed_loop_that_misses_the_slo_says_so_in_its_headline(session_trace):
    changes = {"policies": ["hbm", "load"], "slo.ttft": 0.05}
    scenario = documents(changes, session_trace | {"concurrency": 100})

    text = at_load(scenario, stress=False).verdict.text

    assert "This fleet misses the SLO" in text
    assert "give `users` in place of `concurrency`" in text
