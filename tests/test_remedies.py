"""Each remedy where it wins by the hand-computed amount, and where it loses or does nothing."""

import pytest
from pytest import approx

from tests.toy import play

REUSE = [(0, "AA"), (10, "BB"), (20, "AA")]
SLOW = {"read_bandwidth": "1 GB/s", "write_bandwidth": "1 TB/s"}  # loading ties with recomputing


def near(value):
    return approx(value, abs=1e-4)


def load(**options):
    return {"kind": "load", **options}


@pytest.mark.parametrize(
    ("prefetch", "ttft_s"), [(False, 1.901 + 1 + 0.001), (True, 1.901 + 0.001)]
)
def test_prefetch_hides_a_load_behind_the_queue(tmp_path, prefetch, ttft_s):
    requests = [(0, "AA"), (10, "BBBBBBB"), (20, "CCCC"), (20.1, "AA")]
    rows, _ = play(tmp_path, requests, load(prefetch=prefetch), SLOW, capacity=3501)
    assert (rows.ttft_s[3], rows.dram_tokens[3]) == (near(ttft_s), 1000)


def test_prefetch_does_nothing_without_a_queue(tmp_path):
    assert play(tmp_path, REUSE, load(prefetch=True), SLOW)[0].ttft_s[2] == near(1.001)


@pytest.mark.parametrize(("lookahead", "ttft_s"), [(0.4, 0.601), (2, 0.001)])
def test_lookahead_starts_the_load_early(tmp_path, lookahead, ttft_s):
    assert play(tmp_path, REUSE, load(lookahead=lookahead), SLOW)[0].ttft_s[2] == near(ttft_s)


def test_a_prefetch_that_comes_too_early_is_wasted(tmp_path):
    rows, figures = play(
        tmp_path, [(0, "AA"), (10, "BB"), (25, "CC"), (30, "AA")], load(lookahead=8), SLOW
    )
    assert rows.ttft_s[3] == near(1.001)
    assert figures["prefetch"] == {"bytes": 1e9, "wasted_bytes": 1e9}
    assert figures["tiers"]["dram"]["read_bytes"] == 2e9


@pytest.mark.parametrize(("overlap", "ttft_s"), [(False, 1 + 1.001), (True, 0.1 + 1.001)])
def test_overlap_leaves_one_layer_of_the_load(tmp_path, overlap, ttft_s):
    rows, _ = play(
        tmp_path,
        [(0, "AA"), (10, "BBBB"), (20, "AACC")],
        load(overlap=overlap),
        SLOW,
        capacity=2001,
    )
    assert rows.ttft_s[2] == near(ttft_s)


def test_overlap_stalls_the_batch_when_the_link_is_slow(tmp_path):
    requests = [(0, "AA"), (10, "BBBBBB"), (20, "C", 1000), (21, "AA")]
    ends = [
        play(tmp_path, requests, load(overlap=o), SLOW, capacity=3001)[0].e2e_s[2]
        for o in (False, True)
    ]
    assert ends[1] - ends[0] == approx(1, abs=0.003)


def test_hybrid_halves_ttft_where_loading_and_recomputing_tie(tmp_path):
    rows, _ = play(tmp_path, REUSE, "hybrid", SLOW)
    assert (rows.ttft_s[2], rows.dram_tokens[2]) == (near(0.501), 500)


@pytest.mark.parametrize("rate", ["1 MB/s", "100 MB/s", "700 MB/s", "5 GB/s", "10 TB/s"])
@pytest.mark.parametrize("latency", [0, 0.3, 2])
def test_hybrid_is_never_slower_when_idle(tmp_path, rate, latency):
    tier = SLOW | {"read_bandwidth": rate, "latency": latency}
    step = {"hardware.performance.layer_time": "3 ms"}
    ttft_s = {
        kind: play(tmp_path, REUSE, kind, tier, step)[0].ttft_s[2]
        for kind in ("hbm", "load", "hybrid")
    }
    assert ttft_s["hybrid"] <= min(ttft_s["hbm"], ttft_s["load"]) + 1e-9


@pytest.mark.parametrize(("decode", "ttft_s"), [("unlimited", 0.251), ("500 MB/s", 2.001)])
def test_compression_wins_unless_decoding_is_slower_than_the_link(tmp_path, decode, ttft_s):
    rows, figures = play(
        tmp_path, REUSE, tier=SLOW | {"compression": {"ratio": 4, "decode_bandwidth": decode}}
    )
    assert rows.ttft_s[2] == near(ttft_s)
    assert (figures["tiers"]["dram"]["read_bytes"], figures["lossy_share"]) == (0.25e9, 0)


def test_compression_multiplies_capacity(tmp_path):
    tiers = [{"capacity": "500 MB", "compression": {"ratio": ratio}} for ratio in (2, 4)]
    assert [play(tmp_path, REUSE, tier=tier)[0].dram_tokens[2] for tier in tiers] == [0, 1000]


def test_lossy_kv_stays_lossy_in_hbm(tmp_path):
    rows, _ = play(
        tmp_path, [*REUSE, (30, "AA")], tier={"compression": {"ratio": 4, "lossy": True}}
    )
    assert list(rows.lossy_tokens) == [0, 0, 1000, 1000]


@pytest.mark.parametrize(
    ("holder", "exact", "ttft_s", "lossy"),
    [
        (None, True, 0.751, 0),
        (None, False, 0.251, 1000),
        ("nvme", True, 2.001, 0),
        ("nvme", False, 0.251, 1000),
    ],
)
def test_a_residual_makes_a_lossy_base_exact(tmp_path, holder, exact, ttft_s, lossy):
    tiers = {
        "dram": SLOW
        | {"compression": {"ratio": 4, "lossy": True, "residual": {"ratio": 2, "tier": holder}}}
    }
    tiers |= {"nvme": {"read_bandwidth": "250 MB/s", "latency": 0}} if holder else {}
    rows, _ = play(tmp_path, REUSE, load(read_residual=exact), cache={"tiers": tiers})
    assert (rows.ttft_s[2], rows.lossy_tokens[2]) == (near(ttft_s), lossy)


@pytest.mark.parametrize(
    ("capacity", "inclusive", "exclusive"), [("1 GB", 0, 1000), ("2 GB", 1000, 1000)]
)
def test_an_exclusive_tier_adds_its_size_to_hbm(tmp_path, capacity, inclusive, exclusive):
    tiers = [
        {"capacity": capacity, "placement": placement} for placement in ("inclusive", "exclusive")
    ]
    assert [
        play(tmp_path, REUSE, tier=tier, capacity=1001)[0].dram_tokens[2] for tier in tiers
    ] == [
        inclusive,
        exclusive,
    ]


def test_evictions_pass_down_a_chain_of_exclusive_tiers(tmp_path):
    tiers = {
        "dram": {"capacity": "1 GB", "placement": "exclusive"},
        "nvme": {"placement": "exclusive"},
    }
    rows, _ = play(
        tmp_path,
        [(0, "AA"), (10, "BB"), (20, "CC"), (30, "AA")],
        cache={"tiers": tiers},
        capacity=1001,
    )
    assert rows.nvme_tokens[3] == 1000


def test_second_use_spares_writes_and_misses_the_first_reuse(tmp_path):
    rows, figures = play(
        tmp_path, [*REUSE, (30, "CC"), (40, "AA")], tier={"admission": "second_use"}
    )
    assert list(rows.dram_tokens) == [0, 0, 0, 0, 1000]
    assert figures["tiers"]["dram"]["written_bytes"] == 1e9  # against 3e9


@pytest.mark.parametrize(("capacity", "written"), [(9000, 0), (1001, 2e9)])
def test_write_back_writes_only_what_is_evicted(tmp_path, capacity, written):
    _, figures = play(tmp_path, REUSE, tier={"write": "back"}, capacity=capacity)
    assert figures["tiers"]["dram"]["written_bytes"] == written  # written through, 2e9 both times


@pytest.mark.parametrize(("ttl", "hit", "peak"), [(5, 0, 1e9), (25, 1000, 2e9)])
def test_a_time_to_live_frees_room_and_loses_late_reuse(tmp_path, ttl, hit, peak):
    rows, figures = play(
        tmp_path, REUSE, tier={"ttl": ttl, "capacity": "unlimited", "usd_per_gb_month": 730}
    )
    assert (rows.dram_tokens[2], figures["tiers"]["dram"]["usd_per_hour"]) == (
        hit,
        approx(peak / 1e9),
    )


@pytest.mark.parametrize(
    ("rule", "order", "hits", "lru_hits"),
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
def test_eviction_rules_on_a_cache_of_two(tmp_path, rule, order, hits, lru_hits):
    requests = [(10 * i, letter) for i, letter in enumerate(order)]
    # The last token of a running prompt takes the third block.
    changes = {"serving.block_size": 500}
    counts = [
        play(tmp_path, requests, "hbm", None, changes, 1500, cache={"eviction": r})[
            0
        ].hbm_tokens.sum()
        / 500
        for r in (rule, "lru")
    ]
    assert counts == [hits, lru_hits]


def test_cost_eviction_keeps_the_prefix_that_is_dearer_to_recompute(tmp_path):
    quadratic = {"hardware.flops.bf16": "0.1 TFLOP/s", "serving.block_size": 500}
    requests = [(0, "AAAA"), (100, "B"), (200, "C"), (300, "AAAA")]
    kept = [
        play(tmp_path, requests, "hbm", None, quadratic, 3000, cache={"eviction": r})[0].hbm_tokens[
            3
        ]
        for r in ("cost", "lru")
    ]
    assert kept == [2000, 1500]


@pytest.mark.parametrize(("per_node", "ttft_s"), [(2, 0.101), (1, 2.001)])
def test_a_peer_wins_over_nvlink_and_loses_over_a_slow_network(tmp_path, per_node, ttft_s):
    changes = {
        "serving.replicas": 2,
        "serving.routing": "round_robin",
        "hardware.accelerators_per_node": per_node,
    }
    changes |= {
        "hardware.interconnect": {"bandwidth": "10 GB/s"},
        "hardware.network.bandwidth": "500 MB/s",
    }
    rows, figures = play(tmp_path, [(0, "AA"), (10, "AA")], load(peers=True), overrides=changes)
    assert (rows.ttft_s[1], figures["tokens"]["peer"]) == (near(ttft_s), 1000)


@pytest.mark.parametrize(
    ("link", "decode_s"), [("1002 GB/s", 0.0005 + 0.999), ("100.2 MB/s", 5 + 0.999)]
)
def test_disaggregation_spares_decode_the_prefills_and_pays_the_transfer(tmp_path, link, decode_s):
    requests = [(0, "A", 1000), (0.7, "BBBB")]
    together, _ = play(tmp_path, requests, "hbm", capacity=9000)
    changes = {
        "serving.replicas": 2,
        "serving.prefill_replicas": 1,
        "hardware.interconnect": {"bandwidth": link},
    }
    apart, figures = play(tmp_path, requests, "hbm", overrides=changes, capacity=9000)
    assert together.e2e_s[0] - together.ttft_s[0] == near(0.999 + 2.001)
    assert (apart.e2e_s[0] - apart.ttft_s[0], figures["handoff_bytes"]) == (near(decode_s), 501e6)


@pytest.mark.parametrize(
    ("jam", "link", "load_s"),
    [
        ({}, "pcie in", 0.25),
        ({"hardware.pcie.accelerators_per_switch": 2}, "pcie switch in", 0.5),
        ({"hardware.pcie.root_bandwidth": "2 GB/s"}, "pcie root in", 1),
        ({"hardware.host_memory.bandwidth": "1 GB/s"}, "host memory", 2),
    ],
)
def test_replicas_that_share_a_link_jam_it(tmp_path, jam, link, load_s):
    changes = {
        "serving.replicas": 2,
        "serving.routing": "round_robin",
        "hardware.pcie.bandwidth": "4 GB/s",
        **jam,
    }
    rows, figures = play(
        tmp_path, [request for request in REUSE for _ in range(2)], tier={}, overrides=changes
    )
    assert list(rows.load_s[4:]) == near([load_s] * 2)
    inward = {name: busy for name, busy in figures["link_busy"].items() if not name.endswith("out")}
    assert max(inward, key=inward.get) == link


@pytest.mark.parametrize(("buffer", "hit"), [("2 GB", 1000), ("100 MB", 0)])
def test_a_write_buffer_makes_a_slow_write_tier_usable_if_the_burst_fits(tmp_path, buffer, hit):
    tier = {"write_bandwidth": "10 MB/s", "write_buffer": {"capacity": buffer}}
    assert play(tmp_path, REUSE, tier=tier)[0].dram_tokens[2] == hit


def test_reading_in_place_takes_no_hbm_and_slows_every_step(tmp_path):
    tier = {"medium": "direct", "read_bandwidth": "100 GB/s", "in_place": True}
    requests = [(0, "AA"), (10, "BB"), (20, "AA", 5), (30, "BB", 5)]
    rows, _ = play(tmp_path, requests, tier=tier)
    assert rows.hbm_tokens[3] == 1000  # HBM holds one prompt, and A did not displace B
    assert list(rows.tpot_s[2:]) == near([0.001 + 0.01, 0.001])


@pytest.mark.parametrize(("lookahead", "ttft_s"), [(0, 3 + 1.001), (5, 0.001)])
def test_a_bank_switch_takes_time_that_lookahead_hides(tmp_path, lookahead, ttft_s):
    tier = SLOW | {"banks": {"count": 2, "switch_time": 3}}
    rows, figures = play(
        tmp_path, [*REUSE, (30, "BB")], load(lookahead=lookahead), tier, capacity=1001
    )
    assert (rows.ttft_s[3], figures["tiers"]["dram"]["bank_switches"]) == (near(ttft_s), 1)


def test_copy_kernels_take_time_from_decode(tmp_path):
    tiers = [{}, {"copy_bandwidth": "2 GB/s"}]
    assert [play(tmp_path, [(0, "AA", 5)], tier=tier)[0].e2e_s[0] for tier in tiers] == near(
        [1.005, 1.505]
    )


@pytest.mark.parametrize(("dwpd", "factor"), [(1, 15.7), (100, 1)])
def test_wear_shortens_life_and_raises_the_price(tmp_path, dwpd, factor):
    _, figures = play(tmp_path, REUSE[:2], tier={"endurance_dwpd": dwpd, "usd_per_gb_month": 0.73})
    drive_writes_a_day = 2e9 / 11.001 * 86400 / 1e12
    assert figures["tiers"]["dram"]["lifetime_years"] == approx(5 * dwpd / drive_writes_a_day)
    assert figures["usd_per_hour"] == approx(3.6 + factor, rel=1e-3)
    assert figures["usd_per_million_requests"] == approx(
        figures["usd_per_hour"] * 11.001 / 3600 / 2 * 1e6
    )
