"""Stages, pools of prompts, rounds, a cap on requests in flight, and a time limit."""

import pytest
from pytest import approx

import sim
from tests.toy import at_load, scenario

DOCUMENTS = {
    "kind": "shared_prefix",
    "prefixes": 5,
    "prefix_tokens": 1001,
    "output_tokens": 1,
    "order": "cyclic",
}


def ran(workload, policy="hbm", **sections):
    loaded = scenario(workload, {"serving.max_num_seqs": 1}, policies=[policy], **sections)
    result = at_load(sim.load_scenario(loaded.to_dict()), stress=False)
    return result.requests, result.policies[policy]


def test_each_stage_drains_before_the_next_and_the_caches_persist():
    stages = [{"concurrency": 2, "requests": 5}, {"rate": 4, "duration": 5, "pause": 30}]
    rows, metrics = ran(DOCUMENTS | {"stages": stages}, "load", cache={"tiers": {"dram": {}}})
    first, second = metrics["stages"]
    assert (first["requests"], second["requests"], metrics["requests"]) == (5, 20, 25)
    assert (first["duration_s"], first["hit_rate"], second["hit_rate"]) == approx(
        (5.005, 0, 1000 / 1001)
    )
    assert rows.arrival_s[5] >= 35.005 and rows.arrival_s.max() < 40.005
    assert [stage["tiers"]["dram"]["written_bytes"] for stage in (first, second)] == [5e9, 0]
    assert first.keys() == metrics.keys() - {"stages"}


@pytest.mark.parametrize("order", ["cyclic", "shuffled"])
def test_a_pool_repeats_whole_prompts_and_each_stage_starts_at_its_first(order):
    pool = {
        "prompts_per_prefix": 3,
        "suffix_tokens": {"dist": "uniform", "min": 100, "max": 900},
        "order": order,
    }
    rows, _ = ran(
        DOCUMENTS | pool | {"stages": [{"concurrency": 1, "requests": n} for n in (20, 4)]}
    )
    lengths = list(rows.prompt_tokens)
    assert len(set(lengths)) == 15 and lengths[15:20] == lengths[:5] and lengths[20:] == lengths[:4]
    assert (rows.recomputed_tokens[15:] <= 10).all()
    assert (list(rows.hbm_tokens[:6]) == [0, 1000, 1000] * 2) is (order == "cyclic")


def test_a_time_limit_counts_only_what_was_answered():
    rows, metrics = ran(DOCUMENTS | {"stages": [{"concurrency": 2, "duration": 10.5}]}, "recompute")
    (stage,) = metrics["stages"]
    assert (len(rows), stage["requests"], stage["duration_s"]) == approx((12, 10, 10.5))
    with pytest.raises(sim.InputError, match="time limit"):
        ran(DOCUMENTS | {"stages": [{"concurrency": 2, "duration": 0.5}]})


def test_a_cap_holds_requests_in_the_client_and_their_wait_is_not_ttft():
    rows, _ = ran(DOCUMENTS | {"rate": 1000, "requests": 30, "max_in_flight": 3}, "recompute")
    assert rows.ttft_s.max() == approx(3.003, abs=0.01) and rows.finished_s.max() > 30


def test_a_round_starts_when_the_one_before_has_ended():
    workload = {
        "kind": "chat",
        "conversations": 6,
        "turns": 3,
        "user_tokens": 500,
        "output_tokens": 1,
        "rate": 16,
    }
    rows, metrics = ran(workload | {"lockstep": True, "max_in_flight": 2})
    rounds = rows.groupby("prompt_tokens")
    assert (rounds.arrival_s.min().values[1:] >= rounds.finished_s.max().values[:-1]).all()
    assert [stage["hit_rate"] for stage in metrics["stages"]] == approx([0, 1 / 2, 2 / 3], abs=0.01)
    assert len({tuple(sessions) for _, sessions in rounds.session}) == 3


def test_a_stage_that_is_overloaded_says_so_and_a_paced_benchmark_has_no_verdict_in_money():
    loaded = scenario(
        DOCUMENTS | {"stages": [{"rate": r, "requests": 100} for r in (0.3, 3)]},
        policies=["recompute", "hbm"],
    )
    result = sim.run(loaded, stress=False)
    assert [stage["overloaded"] for stage in result.policies["recompute"]["stages"]] == [
        False,
        True,
    ]
    assert result.verdict.pays is None and "sets its own pace" in result.verdict.text


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"stages": [{"rate": 1}]}, "requests, or a duration"),
        ({"stages": [{"rate": 1, "concurrency": 1, "requests": 1}]}, "not both"),
        ({"stages": [{"rate": 1, "duration": 1}], "rate": 1}, "its own rate"),
        ({"stages": [{"rate": 1, "duration": 1}], "requests": 1}, "its own number"),
        ({"stages": [{"rate": 1e6, "duration": 1e6}]}, "past the limit"),
    ],
)
def test_stages_that_make_no_sense_are_refused(changes, words):
    with pytest.raises(sim.InputError, match=words):
        ran(DOCUMENTS | changes)
