"""Which KV a cache keeps: placement, admission, write-back, time to live and eviction rules.

On the machine of tests/toy.py, each letter of a prompt is 500 tokens with 500 MB of KV. `capacity`
is the size of HBM in tokens, and by default HBM holds one prompt of two letters.
"""

import pytest
from pytest import approx

from tests.toy import TOKENS_PER_LETTER, play

# Each request is (arrival in seconds, prompt). "BB" evicts "AA" from HBM before it is reused.
REUSE = [(0, "AA"), (10, "BB"), (20, "AA")]


@pytest.mark.parametrize(
    ("tier_size", "placement", "hit_tokens"),
    [
        ("1 GB", "inclusive", 0),  # The tier holds only a copy of "BB", which HBM has too.
        ("1 GB", "exclusive", 1000),
        ("2 GB", "inclusive", 1000),
        ("2 GB", "exclusive", 1000),
    ],
)
def test_an_exclusive_tier_adds_its_size_to_hbm(tmp_path, tier_size, placement, hit_tokens):
    tier = {"capacity": tier_size, "placement": placement}

    rows, _ = play(tmp_path, REUSE, tier=tier, capacity=1001)

    assert rows.dram_tokens[2] == hit_tokens


def test_evictions_pass_down_a_chain_of_exclusive_tiers(tmp_path):
    tiers = {
        "dram": {"capacity": "1 GB", "placement": "exclusive"},
        "nvme": {"placement": "exclusive"},
    }
    # "BB" pushes "AA" from HBM to DRAM, and "CC" pushes it on to NVMe.
    requests = [(0, "AA"), (10, "BB"), (20, "CC"), (30, "AA")]

    rows, _ = play(tmp_path, requests, cache={"tiers": tiers}, capacity=1001)

    assert rows.nvme_tokens[3] == 1000


def test_admission_on_second_use_saves_writes_at_the_cost_of_the_first_reuse(tmp_path):
    requests = [(0, "AA"), (10, "BB"), (20, "AA"), (30, "CC"), (40, "AA")]

    rows, metrics = play(tmp_path, requests, tier={"admission": "second_use"})

    assert list(rows.dram_tokens) == [0, 0, 0, 0, 1000]
    assert metrics["tiers"]["dram"]["written_bytes"] == 1e9  # Admitting all would write 3e9.


@pytest.mark.parametrize(("hbm_tokens", "written_bytes"), [(9000, 0), (1001, 2e9)])
def test_write_back_writes_only_what_hbm_evicts(tmp_path, hbm_tokens, written_bytes):
    """Write-through would write 2e9 bytes in both cases."""
    _, metrics = play(tmp_path, REUSE, tier={"write": "back"}, capacity=hbm_tokens)

    assert metrics["tiers"]["dram"]["written_bytes"] == written_bytes


@pytest.mark.parametrize(("ttl_s", "hit_tokens", "peak_gb"), [(5, 0, 1), (25, 1000, 2)])
def test_a_short_time_to_live_saves_room_at_the_cost_of_late_reuse(
    tmp_path, ttl_s, hit_tokens, peak_gb
):
    # An unlimited tier is billed for its peak size, here at $1 an hour for each GB.
    tier = {"ttl": ttl_s, "capacity": "unlimited", "usd_per_gb_month": 730}

    rows, metrics = play(tmp_path, REUSE, tier=tier)

    assert rows.dram_tokens[2] == hit_tokens
    assert metrics["tiers"]["dram"]["usd_per_hour"] == approx(peak_gb)


def count_hits_in_two_blocks(folder, rule, prompts):
    """Send each letter of `prompts` as a request, and count the hits in a cache of two blocks."""
    requests = [(10 * position, letter) for position, letter in enumerate(prompts)]
    rows, _ = play(
        folder,
        requests,
        "hbm",
        overrides={"serving.block_size": TOKENS_PER_LETTER},
        capacity=3 * TOKENS_PER_LETTER,  # The last token of a running prompt takes the third block.
        cache={"eviction": rule},
    )
    return rows.hbm_tokens.sum() / TOKENS_PER_LETTER


@pytest.mark.parametrize(
    ("rule", "prompts", "hits", "lru_hits"),
    [
        ("lfu", "AAABCA", 3, 2),
        ("lfu", "AAABCBCBC", 2, 6),
        ("fifo", "ABACB", 2, 1),
        ("fifo", "ABACA", 1, 2),
        ("s3fifo", "AABCDA", 2, 1),
        ("s3fifo", "AABCBC", 1, 3),
        ("cost", "AAABCA", 3, 2),
        ("cost", "ABCABC", 0, 0),
        ("clairvoyant", "ABCABC", 2, 0),
        ("clairvoyant", "ABAB", 2, 2),
    ],
)
def test_each_eviction_rule_gets_the_hits_counted_by_hand(tmp_path, rule, prompts, hits, lru_hits):
    assert count_hits_in_two_blocks(tmp_path, rule, prompts) == hits
    assert count_hits_in_two_blocks(tmp_path, "lru", prompts) == lru_hits


@pytest.mark.parametrize(("rule", "hit_tokens"), [("cost", 2000), ("lru", 1500)])
def test_cost_eviction_keeps_the_prefix_that_is_slowest_to_recompute(tmp_path, rule, hit_tokens):
    # With slow attention, a block deep in a long prompt costs more than a block at the start.
    slow_attention = {"hardware.flops.bf16": "0.1 TFLOP/s", "serving.block_size": 500}
    requests = [(0, "AAAA"), (100, "B"), (200, "C"), (300, "AAAA")]

    rows, _ = play(
        tmp_path, requests, "hbm", overrides=slow_attention, capacity=3000, cache={"eviction": rule}
    )

    assert rows.hbm_tokens[3] == hit_tokens
