"""Remedies for slow KV loads: prefetch, lookahead, overlap, hybrid loading and compression.

Each remedy is tested where it wins by an amount worked out by hand, and where it does not help.
On the machine of tests/toy.py, the prompt "AA" has 1 GB of KV that takes 1 s to compute, and a
last token that always takes 1 ms more. `capacity` is the size of HBM in tokens.
"""

import pytest
from pytest import approx

from tests.toy import play

# Each request is (arrival in seconds, prompt). "BB" evicts "AA" from HBM before it is reused.
REUSE = [(0, "AA"), (10, "BB"), (20, "AA")]
# Loading from this tier takes as long as recomputing.
SLOW_TIER = {"read_bandwidth": "1 GB/s", "write_bandwidth": "1 TB/s"}


def near(seconds):
    return approx(seconds, abs=1e-4)


def load_policy(**options):
    return {"kind": "load", **options}


@pytest.mark.parametrize(("prefetch", "wait_for_load_s"), [(False, 1), (True, 0)])
def test_prefetch_hides_a_load_behind_the_queue(tmp_path, prefetch, wait_for_load_s):
    requests = [(0, "AA"), (10, "BBBBBBB"), (20, "CCCC"), (20.1, "AA")]
    queue_s = 1.901  # "CCCC" takes 2.001 s, and arrives 0.1 s earlier.

    rows, _ = play(tmp_path, requests, load_policy(prefetch=prefetch), SLOW_TIER, capacity=3501)

    assert rows.ttft_s[3] == near(queue_s + wait_for_load_s + 0.001)
    assert rows.dram_tokens[3] == 1000


def test_prefetch_does_nothing_without_a_queue(tmp_path):
    rows, _ = play(tmp_path, REUSE, load_policy(prefetch=True), SLOW_TIER)

    assert rows.ttft_s[2] == near(1.001)


@pytest.mark.parametrize(("lookahead_s", "rest_of_load_s"), [(0.4, 0.6), (2, 0)])
def test_lookahead_starts_the_load_early(tmp_path, lookahead_s, rest_of_load_s):
    rows, _ = play(tmp_path, REUSE, load_policy(lookahead=lookahead_s), SLOW_TIER)

    assert rows.ttft_s[2] == near(rest_of_load_s + 0.001)


def test_a_prefetch_that_comes_too_early_is_wasted(tmp_path):
    # "AA" is prefetched at 22 s, evicted by "CC" at 25 s, and loaded again at 30 s.
    requests = [(0, "AA"), (10, "BB"), (25, "CC"), (30, "AA")]

    rows, metrics = play(tmp_path, requests, load_policy(lookahead=8), SLOW_TIER)

    assert rows.ttft_s[3] == near(1.001)
    assert metrics["prefetch"] == {"bytes": 1e9, "wasted_bytes": 1e9}
    assert metrics["tiers"]["dram"]["read_bytes"] == 2e9


@pytest.mark.parametrize(("overlap", "wait_for_load_s"), [(False, 1), (True, 0.1)])
def test_overlap_waits_for_only_the_first_of_ten_layers(tmp_path, overlap, wait_for_load_s):
    requests = [(0, "AA"), (10, "BBBB"), (20, "AACC")]
    prefill_s = 1.001  # for "CC" and the last token

    rows, _ = play(tmp_path, requests, load_policy(overlap=overlap), SLOW_TIER, capacity=2001)

    assert rows.ttft_s[2] == near(wait_for_load_s + prefill_s)


def test_overlap_stalls_the_batch_when_the_link_is_slow(tmp_path):
    # "C" is still decoding its 1,000 output tokens when the 1 s load of "AA" starts.
    requests = [(0, "AA"), (10, "BBBBBB"), (20, "C", 1000), (21, "AA")]

    plain, _ = play(tmp_path, requests, load_policy(overlap=False), SLOW_TIER, capacity=3001)
    overlapped, _ = play(tmp_path, requests, load_policy(overlap=True), SLOW_TIER, capacity=3001)

    stall_s = overlapped.e2e_s[2] - plain.e2e_s[2]
    assert stall_s == approx(1, abs=0.003)


def test_hybrid_halves_ttft_if_loading_is_as_fast_as_recomputing(tmp_path):
    rows, _ = play(tmp_path, REUSE, "hybrid", SLOW_TIER)

    assert rows.ttft_s[2] == near(0.501)
    assert rows.dram_tokens[2] == 500


@pytest.mark.parametrize("bandwidth", ["1 MB/s", "100 MB/s", "700 MB/s", "5 GB/s", "10 TB/s"])
@pytest.mark.parametrize("latency_s", [0, 0.3, 2])
def test_hybrid_is_never_slower_on_an_idle_replica(tmp_path, bandwidth, latency_s):
    tier = SLOW_TIER | {"read_bandwidth": bandwidth, "latency": latency_s}
    step_overhead = {"hardware.performance.layer_time": "3 ms"}

    def ttft_s(policy):
        rows, _ = play(tmp_path, REUSE, policy, tier, step_overhead)
        return rows.ttft_s[2]

    assert ttft_s("hybrid") <= min(ttft_s("hbm"), ttft_s("load")) + 1e-9


@pytest.mark.parametrize(
    ("decode_bandwidth", "load_s"),
    [
        ("unlimited", 0.25),  # The link carries 250 MB at 1 GB/s.
        ("500 MB/s", 2),  # The decompressor produces 1 GB at 500 MB/s.
    ],
)
def test_compression_wins_unless_decompression_is_slower_than_the_link(
    tmp_path, decode_bandwidth, load_s
):
    tier = SLOW_TIER | {"compression": {"ratio": 4, "decode_bandwidth": decode_bandwidth}}

    rows, metrics = play(tmp_path, REUSE, tier=tier)

    assert rows.ttft_s[2] == near(load_s + 0.001)
    assert metrics["tiers"]["dram"]["read_bytes"] == 0.25e9
    assert metrics["lossy_share"] == 0


@pytest.mark.parametrize(("ratio", "hit_tokens"), [(2, 0), (4, 1000)])
def test_compression_multiplies_capacity(tmp_path, ratio, hit_tokens):
    # The two prompts have 2 GB of KV, which fits only at a ratio of 4.
    tier = {"capacity": "500 MB", "compression": {"ratio": ratio}}

    rows, _ = play(tmp_path, REUSE, tier=tier)

    assert rows.dram_tokens[2] == hit_tokens


def test_lossy_kv_stays_lossy_in_hbm(tmp_path):
    requests = [*REUSE, (30, "AA")]  # The last request hits in HBM.

    rows, _ = play(tmp_path, requests, tier={"compression": {"ratio": 4, "lossy": True}})

    assert list(rows.lossy_tokens) == [0, 0, 1000, 1000]


@pytest.mark.parametrize(
    ("residual_tier", "read_residual", "load_s", "lossy_tokens"),
    [
        (None, True, 0.75, 0),  # Both parts share the link of 1 GB/s.
        (None, False, 0.25, 1000),
        ("nvme", True, 2, 0),  # The residual takes longest, at 250 MB/s.
        ("nvme", False, 0.25, 1000),
    ],
)
def test_reading_the_residual_makes_lossy_kv_exact(
    tmp_path, residual_tier, read_residual, load_s, lossy_tokens
):
    """The 1 GB of KV is stored as a lossy part of 250 MB, plus a residual of 500 MB."""
    compression = {"ratio": 4, "lossy": True, "residual": {"ratio": 2, "tier": residual_tier}}
    tiers = {"dram": SLOW_TIER | {"compression": compression}}
    if residual_tier == "nvme":
        tiers["nvme"] = {"read_bandwidth": "250 MB/s", "latency": 0}

    rows, _ = play(
        tmp_path, REUSE, load_policy(read_residual=read_residual), cache={"tiers": tiers}
    )

    assert rows.ttft_s[2] == near(load_s + 0.001)
    assert rows.lossy_tokens[2] == lossy_tokens
