"""Rules of the real engines' loads and stores, each on the smallest input that shows it.

The tests use the toy machine of tests/toy.py. There a token takes 1 ms and has 1 MB of KV, and a
prompt such as "AA" has 500 tokens for each letter plus one more. By default HBM holds only one such
prompt, so each new prompt evicts the one before.
"""

import pytest
from pytest import approx

from tests.toy import at_load, play, scenario

PLANS_AHEAD = {"base": "vllm-2025", "plans_ahead": True}


def round_robin_over(replicas):
    """Return the overrides that send each request to another replica."""
    return {"serving.replicas": replicas, "serving.routing": "round_robin"}


# Loads


@pytest.mark.parametrize(
    ("engine", "extra_steps"),
    [("vllm-2025", 0), (PLANS_AHEAD, 2), (PLANS_AHEAD | {"load_starts": "after_step"}, 3)],
    ids=["no planning ahead", "planning ahead", "planning ahead and starting loads late"],
)
def test_planning_ahead_delays_a_load_by_whole_steps(tmp_path, engine, extra_steps):
    # "C" is decoding in steps of 1 ms when the second "AA" arrives, halfway through a step.
    requests = [(0, "AA"), (10, "BBBB"), (19, "C", 900), (19.7005, "AA")]
    tier = {"read_bandwidth": "10 GB/s", "latency": "0.5 ms"}
    overrides = {"serving.engine": engine}

    rows, _ = play(tmp_path, requests, tier=tier, overrides=overrides, capacity=2500)

    rest_of_step_s = 0.0005
    load_s = 0.101  # 100.5 ms, rounded up to whole steps
    last_step_s = 0.002  # the last prompt token, and one token of "C"
    expected_s = rest_of_step_s + load_s + last_step_s + 0.001 * extra_steps
    assert rows.ttft_s[3] == approx(expected_s, abs=1e-6)


def test_a_request_holds_no_hbm_while_its_kv_is_staged(tmp_path):
    tiers = {
        "dram": {"capacity": "1 GB"},
        "nvme": {"read_bandwidth": "200 MB/s", "write_bandwidth": "1 TB/s", "latency": 0},
    }
    overrides = {"cache.tiers": tiers, "cache.connector.staged": True}
    requests = [(0, "AA"), (10, "BB"), (20, "AA"), (21, "CC")]

    rows, _ = play(tmp_path, requests, overrides=overrides)

    # "AA" takes 5 s to come from the drive. Meanwhile "CC" gets all of HBM without waiting.
    assert rows.nvme_tokens[2] == 1000
    assert list(rows.ttft_s[2:]) == approx([5.001, 1.001], abs=1e-3)


@pytest.mark.parametrize(("least_staged_tokens", "hit_tokens"), [(500, 500), (510, 0)])
def test_a_short_hit_is_not_fetched_from_storage(tmp_path, least_staged_tokens, hit_tokens):
    overrides = {
        "cache.tiers": {"nvme": {}},
        "cache.connector.least_staged_tokens": least_staged_tokens,
    }

    rows, _ = play(tmp_path, [(0, "A"), (10, "BB"), (20, "A")], overrides=overrides)

    assert rows.nvme_tokens[2] == hit_tokens


def test_a_request_that_must_wait_for_a_whole_shared_load_then_hits_in_hbm(tmp_path):
    # The third request loads 4 GB from 20 s to 24 s. The last needs only the "A" of that.
    requests = [(0, "ABBBBBBB"), (10, "CCCCCCCCCC"), (20, "ABBBBBBB"), (20.1, "AD")]
    tier = {"read_bandwidth": "1 GB/s", "write_bandwidth": "1 TB/s"}
    overrides = {"cache.connector.shared_load": "whole"}

    rows, _ = play(tmp_path, requests, tier=tier, overrides=overrides, capacity=5010)

    assert rows.hbm_tokens[3] == 500
    assert rows.dram_tokens[3] == 0
    assert rows.ttft_s[3] == approx(3.9 + 0.502, abs=1e-4)


# Stores


def test_a_long_prefill_is_stored_chunk_by_chunk(tmp_path):
    overrides = round_robin_over(2) | {"serving.max_num_batched_tokens": 500}
    # The second replica looks the prompt up while the first is computing its third chunk.
    requests = [(0, "AAAA"), (1.2, "AAAA")]

    rows, _ = play(tmp_path, requests, tier={"scope": "node"}, overrides=overrides, capacity=9000)

    assert rows.dram_tokens[1] == 1000


def test_chunks_that_arrive_out_of_order_are_all_kept(tmp_path):
    # The last chunk has only 60 tokens, so its store overtakes the earlier chunks'.
    overrides = {"serving.max_num_batched_tokens": 480}
    requests = [(0, "AAA"), (100, "BBB"), (200, "AAA")]
    tier = {"write_bandwidth": "200 MB/s"}

    rows, _ = play(tmp_path, requests, tier=tier, overrides=overrides, capacity=1510)

    assert rows.dram_tokens[2] == 1500


@pytest.mark.parametrize(
    ("pending_store", "hit_tokens", "ttft_s"), [("wait", 1000, 0.301 + 0.001), ("miss", 0, 1.001)]
)
def test_the_connector_decides_whether_a_store_under_way_is_a_hit(
    tmp_path, pending_store, hit_tokens, ttft_s
):
    overrides = round_robin_over(2) | {"cache.connector.pending_store": pending_store}
    # The first request's store runs from 1.001 s to 1.501 s.
    tier = {"scope": "node", "write_bandwidth": "2 GB/s"}

    rows, _ = play(tmp_path, [(0, "AA"), (1.2, "AA")], tier=tier, overrides=overrides)

    assert rows.dram_tokens[1] == hit_tokens
    assert rows.ttft_s[1] == approx(ttft_s, abs=1e-4)


def test_an_answer_does_not_count_as_a_first_use_in_a_tier_that_stores_only_prompts():
    two_turns = {
        "kind": "chat",
        "conversations": 1,
        "turns": 2,
        "system_tokens": 0,
        "user_tokens": 1000,
        "output_tokens": 500,
        "concurrency": 1,
    }
    cache = {"connector": {"stores_outputs": False}, "tiers": {"dram": {"admission": "second_use"}}}

    metrics = at_load(scenario(two_turns, cache=cache, policies=["load"])).policies["load"]

    # Only the first turn's 1,000 prompt tokens have been in two prompts.
    assert metrics["tiers"]["dram"]["written_bytes"] == 1e9


# Eviction


def test_a_full_tier_evicts_before_it_writes(tmp_path):
    tier = {"scope": "node", "capacity": "1 GB", "write_bandwidth": "200 MB/s"}
    requests = [(0, "AA"), (10, "BB"), (12, "AA")]

    rows, _ = play(tmp_path, requests, tier=tier, overrides=round_robin_over(3))

    # The store of "BB" has only just begun at 12 s, but "AA" is already gone.
    assert rows.dram_tokens[2] == 0


def test_a_full_tier_does_not_evict_what_is_being_read(tmp_path):
    tier = {
        "scope": "node",
        "capacity": "1 GB",
        "read_bandwidth": "100 MB/s",
        "write_bandwidth": "1 TB/s",
    }
    # "AA" is being read from 10 s to 20 s, so the store of "BB" finds no room.
    requests = [(0, "AA"), (10, "AA"), (11, "BB"), (30, "AA")]

    rows, metrics = play(tmp_path, requests, tier=tier, overrides=round_robin_over(4))

    assert rows.dram_tokens[3] == 1000
    assert metrics["tiers"]["dram"]["written_bytes"] == 1e9


@pytest.mark.parametrize(("keeps_what_hbm_has", "written_bytes"), [(True, 1e9), (False, 2e9)])
def test_a_connector_can_forbid_evicting_what_hbm_still_has(
    tmp_path, keeps_what_hbm_has, written_bytes
):
    overrides = {"cache.connector.keeps_what_hbm_has": keeps_what_hbm_has}
    # HBM holds both prompts. The tier can take "BB" only by evicting "AA".
    requests = [(0, "AA"), (10, "BB")]
    tier = {"capacity": "1 GB"}

    _, metrics = play(tmp_path, requests, tier=tier, overrides=overrides, capacity=9000)

    assert metrics["tiers"]["dram"]["written_bytes"] == written_bytes


@pytest.mark.parametrize(("refreshes", "hit_tokens"), [("own_part", 1000), ("prompt", 0)])
def test_the_connector_decides_whether_finishing_late_delays_eviction(
    tmp_path, refreshes, hit_tokens
):
    overrides = {"cache.connector": {"refreshes": refreshes, "stores_outputs": False}}
    # "AA" is stored before "BB", but finishes after it. "CC" then evicts one of the two.
    requests = [(0, "AA", 400), (1.1, "BB"), (10, "CC", 1400), (20, "AA")]
    tier = {"capacity": "2 GB"}

    rows, _ = play(tmp_path, requests, tier=tier, overrides=overrides, capacity=2400)

    assert rows.dram_tokens[3] == hit_tokens
