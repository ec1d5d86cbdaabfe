"""kvworth against what the real products did, as `make conformance` recorded it."""

import pytest

from dev.conformance import table
from dev.conformance.cases import CASES, GENERATED
from dev.conformance.records import recorded_comparison, release
from dev.conformance.table import PAGE, PRODUCTS

STALE = "the page is out of date; run `python -m dev.conformance.table`"


@pytest.mark.parametrize("name", CASES["vllm"])
def test_hits_and_ttft_are_those_of_vllm(name):
    found = recorded_comparison("vllm", name)
    assert found.misses(saturated=CASES["vllm"][name].saturated) == []
    assert found.swapped < 0.01 and abs(found.stored_error or 0) < 0.07
    assert abs(found.preemptions[0] - found.preemptions[1]) <= 3 + 0.2 * found.preemptions[1]
    assert name in GENERATED or table.row(name, found) in PAGE.read_text(), STALE


@pytest.mark.parametrize(
    ("product", "name"), [(each, name) for each in ("sglang", "lmcache") for name in CASES[each]]
)
def test_hits_are_near_those_of_the_other_products(product, name):
    found = recorded_comparison(product, name)
    assert found.hit_gap < 0.015 and found.identical > 0.95
    assert (
        table.row(f"{PRODUCTS[product]} {release(product)}: {name}", found) in PAGE.read_text()
    ), STALE


@pytest.mark.parametrize(
    ("name", "changes"),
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
def test_the_comparison_fails_without_each_rule(name, changes):
    assert recorded_comparison("vllm", name, changes).misses(saturated=False)
