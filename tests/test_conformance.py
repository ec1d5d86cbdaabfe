"""kvworth against the recorded behaviour of vLLM, SGLang and LMCache (see `make conformance`)."""

import pytest

from dev.conformance import table
from dev.conformance.cases import CASES, GENERATED
from dev.conformance.records import recorded_comparison, release
from dev.conformance.table import PAGE, PRODUCTS

STALE_PAGE = "the page is out of date; run `python -m dev.conformance.table`"
SGLANG_CASES = [("sglang", name) for name in CASES["sglang"]]
LMCACHE_CASES = [("lmcache", name) for name in CASES["lmcache"]]


@pytest.mark.parametrize("name", CASES["vllm"])
def test_the_simulation_matches_vllm(name):
    comparison = recorded_comparison("vllm", name)

    # `misses` lists the hit rates and TTFTs that are too far from the recorded ones.
    assert comparison.misses(saturated=CASES["vllm"][name].saturated) == []
    assert comparison.swapped < 0.01  # the share of request pairs admitted in the opposite order
    if comparison.stored_error is not None:
        assert abs(comparison.stored_error) < 0.07
    simulated_preemptions, real_preemptions = comparison.preemptions
    assert abs(simulated_preemptions - real_preemptions) <= 3 + 0.2 * real_preemptions
    if name not in GENERATED:
        assert table.row(name, comparison) in PAGE.read_text(), STALE_PAGE


@pytest.mark.parametrize(("product", "name"), SGLANG_CASES + LMCACHE_CASES)
def test_hits_are_near_those_of_the_other_products(product, name):
    comparison = recorded_comparison(product, name)

    assert comparison.hit_gap < 0.015
    assert comparison.identical > 0.95  # the share of requests with exactly the recorded hits
    label = f"{PRODUCTS[product]} {release(product)}: {name}"
    assert table.row(label, comparison) in PAGE.read_text(), STALE_PAGE


@pytest.mark.parametrize(
    ("name", "rule_turned_off"),
    [
        (
            "full, chats, host",
            {"serving.engine.plans_ahead": False, "serving.engine.load_starts": "at_once"},
        ),
        ("full, batch by prefix", {"serving.engine.publishes": "computed"}),
        ("short window, documents", {"serving.engine.windows": "everywhere"}),
        ("short window, documents", {"serving.engine.keeps_duplicates": False}),
        ("recurrent, chats", {"serving.engine.uniform_pages": False}),
    ],
    ids=str,
)
def test_the_comparison_fails_without_each_of_vllms_rules(name, rule_turned_off):
    comparison = recorded_comparison("vllm", name, rule_turned_off)

    assert comparison.misses(saturated=False) != []
