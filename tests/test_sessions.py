"""Recorded sessions are a sample, from which runs of any length are drawn."""

import json

import pytest
from pytest import approx

import sim
from tests.advice import decide
from tests.test_goodput import goodput
from tests.toy import at_load, scenario


def sessions(folder, count, scope="local", times=1):
    """Each has ten turns of 100 new tokens, 30 s apart, after 100 that all have.

    The first pauses for 13 hours.
    """
    lines = []
    for number in range(count):
        ids, requests = [0], []
        for turn in range(10):
            ids.append(1 + 10 * number + turn)
            pause_s = 47_000 if number == 0 and turn == 5 else 30
            time_s = requests[-1]["t"] + pause_s if requests else 0
            requests.append(
                {
                    "t": time_s,
                    "in": 100 * len(ids) + 1,
                    "out": 1,
                    "hash_ids": list(ids),
                    "think_time": pause_s,
                }
            )
        lines.append(json.dumps({"block_size": 100, "hash_id_scope": scope, "requests": requests}))
    path = folder / f"{count}{scope}{times}.jsonl"
    path.write_text("\n".join(lines * times))
    return {"kind": "trace", "path": str(path), "rate": 0.1}


def figures(workload, **changes):
    loaded = scenario(
        workload,
        {"warmup": "auto", "serving.kv_capacity_tokens": 10**6, **changes},
        policies=["hbm"],
    )
    return at_load(loaded, stress=False).policies["hbm"]


@pytest.mark.parametrize(("scope", "new_tokens"), [("local", 1110), ("global", 1010)])
def test_drawn_sessions_have_fresh_private_text_and_keep_what_they_share(
    tmp_path, scope, new_tokens
):
    run = figures(sessions(tmp_path, 12, scope) | {"sessions": 240})
    assert run["steady"] and run["requests"] == approx(2400, rel=0.03)
    # Less for the one pause that outlasts the cache.
    assert 1 - run["hit_rate"] == approx(new_tokens / 6510, abs=0.008)


def test_one_long_pause_does_not_stretch_the_window(tmp_path):
    workload = sessions(tmp_path, 60)
    for warmup in ("auto", 0.3):
        assert figures(workload, warmup=warmup)["requests_per_s"] == approx(1, rel=0.3)
    assert figures(workload | {"rate": 1}, warmup=0.1)["duration_s"] < 100


@pytest.mark.usefixtures("rough_search")
def test_a_sample_sustains_what_the_same_sessions_written_many_times_do(tmp_path):
    once, often = (
        goodput(
            scenario(
                sessions(tmp_path, 12, times=times) | {"rate": rate},
                {"slo.ttft": 1},
                policies=["hbm"],
            )
        ).rate
        for times, rate in ((1, 5), (16, 0.1))
    )
    assert once == approx(often, rel=0.2)


def test_too_few_sessions_give_no_figure(tmp_path):
    workload = sessions(tmp_path, 3)
    result = sim.run(scenario(workload, {"warmup": "auto"}), stress=False)
    assert (result.decision, result.capacity) == (None, None)
    with pytest.raises(sim.InputError, match="at least 8 sessions"):
        figures(workload | {"sessions": 50})


@pytest.mark.compiled_only
def test_real_agent_sessions_give_a_fleet_that_holds_on_the_long_trace(public, tmp_path):
    sample = public("traces/agent_sessions.jsonl")
    long = tmp_path / "long.jsonl"
    long.write_text(sample.read_text() * 16)
    serving = {"replicas": 3, "tensor_parallel": 8, "weight_dtype": "fp8"}
    data = {
        "model": "qwen3-235b-a22b",
        "hardware": "h100-sxm",
        "serving": serving,
        "slo": {"ttft": 5},
        "policies": ["hbm"],
    }
    short, written_out = (
        sim.load_scenario(data | {"workload": {"kind": "trace", "path": str(path), "rate": 0.09}})
        for path in (sample, long)
    )
    assert goodput(short).rate == approx(goodput(written_out).rate, rel=0.2)
    replayed = written_out.with_overrides(
        {"warmup": 0.3, "serving.replicas": decide(short)["recommended"]["replicas"]}
    )
    assert at_load(replayed).policies["hbm"]["slo_attainment"] >= 0.9
