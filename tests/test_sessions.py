"""A trace's sessions serve as a sample, from which runs of any length are drawn."""

import json

import pytest
from pytest import approx

import sim
from tests.advice import decide
from tests.test_goodput import goodput
from tests.toy import at_load, scenario

TURNS = 10
THINK_S = 30
LONG_PAUSE_S = 47_000  # 13 hours


def recorded_session(number, scope):
    """Return a session in WEKA's format.

    Block 0 begins every session, and each turn adds a block of 100 new tokens. Session 0 has one
    very long pause.
    """
    hash_ids = [0]
    requests = []
    time_s = 0
    for turn in range(TURNS):
        think_s = LONG_PAUSE_S if number == 0 and turn == 5 else THINK_S
        if turn > 0:
            time_s += think_s
        hash_ids = [*hash_ids, 1 + TURNS * number + turn]
        requests.append(
            {
                "t": time_s,
                "in": 100 * len(hash_ids) + 1,
                "out": 1,
                "hash_ids": hash_ids,
                "think_time": think_s,
            }
        )
    return {"block_size": 100, "hash_id_scope": scope, "requests": requests}


def trace_workload(folder, sessions, scope="local", repeats=1):
    """Write a trace that lists its sessions `repeats` times, and return a workload for it."""
    lines = [json.dumps(recorded_session(number, scope)) for number in range(sessions)]
    path = folder / f"{sessions}-{scope}-{repeats}.jsonl"
    path.write_text("\n".join(lines * repeats))
    return {"kind": "trace", "path": str(path), "rate": 0.1}


def hbm_metrics(workload, warmup="auto"):
    overrides = {"warmup": warmup, "serving.kv_capacity_tokens": 10**6}
    result = at_load(scenario(workload, overrides, policies=["hbm"]), stress=False)
    return result.policies["hbm"]


# A session misses 101 tokens in each turn. With local ids it also misses the 100 of block 0.
@pytest.mark.parametrize(("scope", "missed_tokens"), [("local", 1110), ("global", 1010)])
def test_drawn_sessions_share_only_what_the_recorded_ones_share(tmp_path, scope, missed_tokens):
    workload = trace_workload(tmp_path, sessions=12, scope=scope) | {"sessions": 240}

    metrics = hbm_metrics(workload)

    assert metrics["steady"]
    assert metrics["requests"] == approx(240 * TURNS, rel=0.03)
    prompt_tokens_per_session = 6510  # 201 + 301 + ... + 1,101
    # The tolerance allows for the one pause that outlasts the cache.
    assert 1 - metrics["hit_rate"] == approx(missed_tokens / prompt_tokens_per_session, abs=0.008)


@pytest.mark.parametrize("warmup", ["auto", 0.3])
def test_one_long_pause_does_not_lower_the_measured_rate(tmp_path, warmup):
    metrics = hbm_metrics(trace_workload(tmp_path, sessions=60), warmup)

    assert metrics["requests_per_s"] == approx(0.1 * TURNS, rel=0.3)


def test_one_long_pause_does_not_stretch_the_window(tmp_path):
    workload = trace_workload(tmp_path, sessions=60) | {"rate": 1}

    assert hbm_metrics(workload, warmup=0.1)["duration_s"] < 100


@pytest.mark.usefixtures("rough_search")
def test_a_sample_has_the_goodput_of_the_same_sessions_written_out_many_times(tmp_path):
    def goodput_of(workload):
        return goodput(scenario(workload, {"slo.ttft": 1}, policies=["hbm"])).rate

    sample = trace_workload(tmp_path, sessions=12) | {"rate": 5}
    written_out = trace_workload(tmp_path, sessions=12, repeats=16)

    assert goodput_of(sample) == approx(goodput_of(written_out), rel=0.2)


def test_no_fleet_is_sized_from_too_few_sessions(tmp_path):
    workload = trace_workload(tmp_path, sessions=3)

    result = sim.run(scenario(workload, {"warmup": "auto"}), stress=False)

    assert result.decision is None
    assert result.capacity is None


def test_drawing_from_too_few_sessions_is_refused(tmp_path):
    workload = trace_workload(tmp_path, sessions=3) | {"sessions": 50}

    with pytest.raises(sim.InputError, match="at least 8 sessions"):
        hbm_metrics(workload)


def agent_scenario(trace_path):
    return sim.load_scenario(
        {
            "model": "qwen3-235b-a22b",
            "hardware": "h100-sxm",
            "serving": {"replicas": 3, "tensor_parallel": 8, "weight_dtype": "fp8"},
            "workload": {"kind": "trace", "path": str(trace_path), "rate": 0.09},
            "slo": {"ttft": 5},
            "policies": ["hbm"],
        }
    )


@pytest.mark.compiled_only
def test_real_agent_sessions_give_a_fleet_that_holds_on_the_long_trace(public, tmp_path):
    sample_path = public("traces/agent_sessions.jsonl")
    long_path = tmp_path / "long.jsonl"
    long_path.write_text(sample_path.read_text() * 16)
    sample = agent_scenario(sample_path)
    long_trace = agent_scenario(long_path)

    assert goodput(sample).rate == approx(goodput(long_trace).rate, rel=0.2)

    replicas = decide(sample)["recommended"]["replicas"]
    replay = long_trace.with_overrides({"warmup": 0.3, "serving.replicas": replicas})
    assert at_load(replay).policies["hbm"]["slo_attainment"] >= 0.9
