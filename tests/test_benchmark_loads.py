"""Workloads that imitate benchmarks: stages, prompt pools, rounds, client caps and time limits."""

import pytest
from pytest import approx

import sim
from tests.toy import at_load, scenario

# On the toy machine, an uncached document takes 1.001 s, and 1,000 of its tokens can be cached.
DOCUMENTS = {
    "kind": "shared_prefix",
    "prefixes": 5,
    "prefix_tokens": 1001,
    "output_tokens": 1,
    "order": "cyclic",
}


def simulate(workload, policy="hbm", **sections):
    """Serve one request at a time, and return the table of requests and the metrics."""
    written = scenario(workload, {"serving.max_num_seqs": 1}, policies=[policy], **sections)
    reloaded = sim.load_scenario(written.to_dict())  # so that stages must survive being saved
    result = at_load(reloaded, stress=False)
    return result.requests, result.policies[policy]


@pytest.fixture(scope="module")
def two_stages():
    """Send each document once, pause for 30 s, and then send 4 requests a second for 5 s."""
    stages = [{"concurrency": 2, "requests": 5}, {"rate": 4, "duration": 5, "pause": 30}]
    return simulate(DOCUMENTS | {"stages": stages}, "load", cache={"tiers": {"dram": {}}})


def test_each_stage_counts_its_own_requests(two_stages):
    _, metrics = two_stages

    assert [stage["requests"] for stage in metrics["stages"]] == [5, 20]
    assert metrics["requests"] == 25


def test_a_stage_starts_its_pause_when_the_one_before_has_drained(two_stages):
    requests, metrics = two_stages

    assert metrics["stages"][0]["duration_s"] == approx(5.005)  # 5 documents of 1.001 s
    assert requests.arrival_s[5] >= 35.005
    assert requests.arrival_s.max() < 40.005


def test_the_caches_persist_between_stages(two_stages):
    _, metrics = two_stages
    first, second = metrics["stages"]

    assert first["hit_rate"] == approx(0)
    assert second["hit_rate"] == approx(1000 / 1001)
    assert first["tiers"]["dram"]["written_bytes"] == 5e9  # 5 x 1,000 tokens of 1 MB
    assert second["tiers"]["dram"]["written_bytes"] == 0


def test_a_stage_has_the_same_metrics_as_a_whole_run(two_stages):
    _, metrics = two_stages

    assert metrics["stages"][0].keys() == metrics.keys() - {"stages"}


def simulate_pool(order):
    """Send 20 and then 4 requests from a pool of 15 prompts: 3 for each of the 5 documents."""
    workload = DOCUMENTS | {
        "prompts_per_prefix": 3,
        "suffix_tokens": {"dist": "uniform", "min": 100, "max": 900},
        "order": order,
        "stages": [{"concurrency": 1, "requests": 20}, {"concurrency": 1, "requests": 4}],
    }
    requests, _ = simulate(workload)
    return requests


@pytest.fixture(scope="module")
def pool_requests():
    return {order: simulate_pool(order) for order in ("cyclic", "shuffled")}


@pytest.mark.parametrize("order", ["cyclic", "shuffled"])
def test_a_pool_repeats_whole_prompts(pool_requests, order):
    requests = pool_requests[order]
    lengths = list(requests.prompt_tokens)

    assert len(set(lengths)) == 15
    assert lengths[15:20] == lengths[:5]
    assert requests.recomputed_tokens[15:].max() <= 10  # only the last block


@pytest.mark.parametrize("order", ["cyclic", "shuffled"])
def test_each_stage_starts_at_the_first_prompt_of_the_pool(pool_requests, order):
    lengths = list(pool_requests[order].prompt_tokens)

    assert lengths[20:] == lengths[:4]


def test_only_a_cyclic_pool_sends_the_prompts_of_a_document_in_a_row(pool_requests):
    hits_when_in_a_row = [0, 1000, 1000] * 2

    assert list(pool_requests["cyclic"].hbm_tokens[:6]) == hits_when_in_a_row
    assert list(pool_requests["shuffled"].hbm_tokens[:6]) != hits_when_in_a_row


def test_a_time_limit_counts_only_the_requests_that_were_answered():
    workload = DOCUMENTS | {"stages": [{"concurrency": 2, "duration": 10.5}]}

    requests, metrics = simulate(workload, "recompute")

    (stage,) = metrics["stages"]
    assert len(requests) == 12  # two were still in flight
    assert stage["requests"] == 10
    assert stage["duration_s"] == approx(10.5)


def test_a_time_limit_in_which_nothing_is_answered_is_refused():
    with pytest.raises(sim.InputError, match="time limit"):
        simulate(DOCUMENTS | {"stages": [{"concurrency": 2, "duration": 0.5}]})


def test_waiting_in_the_client_under_a_cap_does_not_count_as_ttft():
    workload = DOCUMENTS | {"rate": 1000, "requests": 30, "max_in_flight": 3}

    requests, _ = simulate(workload, "recompute")

    assert requests.ttft_s.max() == approx(3.003, abs=0.01)  # the 3 requests in flight
    assert requests.finished_s.max() > 30


@pytest.fixture(scope="module")
def lockstep_chats():
    """Six conversations of three turns, in which all take the same turn in each round."""
    workload = {
        "kind": "chat",
        "conversations": 6,
        "turns": 3,
        "user_tokens": 500,
        "output_tokens": 1,
        "rate": 16,
        "lockstep": True,
        "max_in_flight": 2,
    }
    requests, metrics = simulate(workload)
    rounds = [round_requests for _, round_requests in requests.groupby("prompt_tokens")]
    return rounds, metrics


def test_a_round_starts_when_the_one_before_has_ended(lockstep_chats):
    (first, second, third), _ = lockstep_chats

    assert second.arrival_s.min() >= first.finished_s.max()
    assert third.arrival_s.min() >= second.finished_s.max()


def test_each_round_is_a_stage_that_hits_the_earlier_turns(lockstep_chats):
    _, metrics = lockstep_chats

    hit_rates = [stage["hit_rate"] for stage in metrics["stages"]]
    assert hit_rates == approx([0, 1 / 2, 2 / 3], abs=0.01)


def test_each_round_takes_the_conversations_in_another_order(lockstep_chats):
    rounds, _ = lockstep_chats

    orders = {tuple(round_requests.session) for round_requests in rounds}
    assert len(orders) == 3


@pytest.fixture(scope="module")
def paced_benchmark():
    """Two stages, below and above the one request a second that an uncached replica serves."""
    stages = [{"rate": 0.3, "requests": 100}, {"rate": 3, "requests": 100}]
    paced = scenario(DOCUMENTS | {"stages": stages}, policies=["recompute", "hbm"])
    return sim.run(paced, stress=False)


def test_overload_is_reported_for_each_stage(paced_benchmark):
    slow_stage, fast_stage = paced_benchmark.policies["recompute"]["stages"]

    assert slow_stage["overloaded"] is False
    assert fast_stage["overloaded"] is True


def test_a_benchmark_with_set_rates_gets_no_verdict_on_cost(paced_benchmark):
    assert paced_benchmark.verdict.pays is None
    assert "sets its own pace" in paced_benchmark.verdict.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stages": [{"rate": 1}]}, "requests, or a duration"),
        ({"stages": [{"rate": 1, "concurrency": 1, "requests": 1}]}, "not both"),
        ({"stages": [{"rate": 1, "duration": 1}], "rate": 1}, "its own rate"),
        ({"stages": [{"rate": 1, "duration": 1}], "requests": 1}, "its own number"),
        ({"stages": [{"rate": 1e6, "duration": 1e6}]}, "past the limit"),
    ],
)
def test_stages_that_make_no_sense_are_refused(changes, message):
    with pytest.raises(sim.InputError, match=message):
        simulate(DOCUMENTS | changes)
