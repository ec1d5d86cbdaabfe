"""Goodput: the highest rate that a fleet sustains."""

import pytest
from pytest import approx

import sim
from sim.decision.fleet_tests.goodput import Goodput, GoodputSearch, LoadRun
from sim.decision.fleet_tests.offered_load import offered_load
from sim.decision.runner.runner import Runner
from sim.decision.runner.task import Outcome
from tests.toy import at_load, documents, scenario, script


def goodput(loaded):
    return Runner(jobs=1).drive(
        GoodputSearch(loaded, loaded.policies[0], offered_load(loaded)).run()
    )


def test_goodput_is_that_of_an_md1_queue():
    """With a second of service, nine in ten requests of an M/D/1 queue are done within 3 s up to
    0.576 a second.
    """
    found = goodput(
        documents(
            {
                "policies": ["recompute"],
                "slo.ttft": 3,
                "serving.max_num_seqs": 1,
                "workload.suffix_tokens": 0,
            }
        )
    )
    assert (
        found.rate == approx(0.576, rel=0.05)
        and found.limited_by == "prefill"
        and found.error < 0.06
    )


@pytest.mark.usefixtures("rough_search")
def test_goodput_does_not_depend_on_the_requests_or_the_rate_that_were_written_down():
    found = goodput(
        documents({"policies": ["hbm"], "workload.requests": 7, "workload.rate": 30, "warmup": 0})
    )
    assert found.rate == approx(goodput(documents({"policies": ["hbm"]})).rate, rel=0.04)


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        (
            {
                "cache.tiers.dram.read_bandwidth": "2 GB/s",
                "cache.tiers.dram.write_bandwidth": "1 TB/s",
            },
            "dram read",
        ),
        (
            {
                "workload.output_tokens": 300,
                "workload.suffix_tokens": 1,
                "serving.kv_capacity_tokens": 10**6,
                "slo.tpot": "3 ms",
            },
            "decode",
        ),
        (
            {
                "workload.output_tokens": 50,
                "serving.kv_capacity_tokens": 1200,
                "hardware.performance.layer_time": "1 ms",
            },
            "KV memory",
        ),
    ],
)
@pytest.mark.usefixtures("rough_search")
def test_it_names_what_limits_a_set_up(changes, limit):
    assert goodput(documents({"policies": ["load"]} | changes)).limited_by == limit


def test_the_load_curve_leaves_out_a_run_that_lasted_past_the_edge():
    def run(rate, slo_ratio):
        return LoadRun(
            rate,
            Outcome({"slo_margin": {"slo_ratio": slo_ratio}, "metrics": {"overloaded": False}}),
        )

    light, below, above, _lucky, heavy = runs = list(
        map(run, (1, 8, 9, 10, 20), (0.1, 0.8, 30, 0.9, 50))
    )
    assert Goodput(8.1, 8.1, 0.02, below, above, runs).curve == [light, below, above, heavy]


CLIFF = {
    "model": "llama-3.1-8b",
    "hardware": "h100-sxm",
    "serving": {"kv_capacity_tokens": 60_000},
    "cache": {"tiers": {"dram": {"capacity": "60 GB"}}},
    "policies": ["load"],
    "workload": {
        "kind": "chat",
        "conversations": 12_000,
        "turns": 5,
        "user_tokens": 1000,
        "output_tokens": 30,
        "think_time": 10,
        "rate": 2,
    },
}


@pytest.mark.compiled_only
def test_at_a_cliff_the_error_covers_the_seeds_and_the_rate_lasts():
    found = [goodput(sim.load_scenario(CLIFF, {"seed": seed})) for seed in range(3)]
    highest = max(found, key=lambda each: each.rate)
    assert all(highest.rate - each.rate < 2 * each.error * each.rate for each in found)
    shares = [
        at_load(sim.load_scenario(CLIFF, {"workload.rate": rate, "seed": 9})).policies["load"][
            "slo_attainment"
        ]
        for rate in (highest.rate, 2.4)
    ]
    assert shares[0] > 0.9 > shares[1]


def test_a_trace_is_scaled_by_copies_and_a_long_one_only_when_asked(tmp_path, monkeypatch):
    prompts = [(7 * i, chr(200 + i // 3) * 2) for i in range(300)]
    loaded = scenario(script(tmp_path, *prompts), {"slo.ttft": 3}, policies=["recompute", "hbm"])
    monkeypatch.setattr("sim.decision.sizing.obstacles.LONG_TRACE_REQUESTS", 200)
    assert "--capacity" in sim.run(loaded, stress=False).verdict.text
    result = sim.run(loaded, capacity=True, stress=False, jobs=1)
    assert result.capacity["scaled_by"] == "copies"
    factor = result.capacity["policies"]["recompute"]["max_load_factor"]
    shares = [
        at_load(loaded.with_overrides({"workload.copies": factor * f})).policies["recompute"][
            "slo_attainment"
        ]
        for f in (0.8, 1.3)
    ]
    assert shares[0] > 0.9 > shares[1]
