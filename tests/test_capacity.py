"""Capacity, and the verdict in money."""

import pytest
from pytest import approx
from sim.report.simulation_views import run_view
from sim.studies.capacity import Capacity, CapacitySearch, Probe
from sim.studies.offered import offered_load

import sim
from sim.experiment.runner import Runner
from sim.experiment.task import Outcome
from tests.conftest import shorter_runs
from tests.toy import at_load, scenario, script

# A miss takes a second and a hit in the tier a tenth. HBM holds next to nothing, and the tier all 40 GB.
DOCUMENTS = {"kind": "shared_prefix", "prefixes": 40, "prefix_tokens": 1000, "suffix_tokens": 100, "output_tokens": 1, "requests": 200, "rate": 0.2}  # fmt: skip
TIER = {"capacity": "60 GB", "read_bandwidth": "100 GB/s", "usd_per_gb_month": 1}
PRICE = "cache.tiers.dram.usd_per_gb_month"


def documents(changes=None, workload=DOCUMENTS):
    settings = {
        "serving.kv_capacity_tokens": 12_000,
        "warmup": "auto",
        "slo.ttft": 4,
        "policies": ["recompute", "hbm", "load"],
    }
    return scenario(workload, settings | (changes or {}), cache={"tiers": {"dram": TIER}})


@pytest.fixture(scope="module")
def answer():
    with shorter_runs():
        return sim.run(documents(), stress=False, jobs=1)


def capacity(loaded):
    return Runner(jobs=1).drive(CapacitySearch(loaded, loaded.policies[0], offered_load(loaded)).run())


def swept(loaded):
    (point,) = sim.sweep(loaded, {"seed": [0]}, capacity=True, jobs=1).points
    return point


def test_capacity_is_that_of_an_md1_queue():
    """With a second of service, nine in ten requests of an M/D/1 queue are done within 3 s up to 0.576 a second."""
    found = capacity(
        documents({"policies": ["recompute"], "slo.ttft": 3, "serving.max_num_seqs": 1, "workload.suffix_tokens": 0})
    )
    assert found.rate == approx(0.576, rel=0.05) and found.limited_by == "prefill" and found.error < 0.06


@pytest.mark.usefixtures("rough_search")
def test_capacity_does_not_depend_on_the_requests_or_the_rate_that_were_written_down(answer):
    found = capacity(documents({"policies": ["hbm"], "workload.requests": 7, "workload.rate": 30, "warmup": 0}))
    assert found.rate == approx(answer.capacity["policies"]["hbm"]["max_rate"], rel=0.02)


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({"cache.tiers.dram.read_bandwidth": "2 GB/s", "cache.tiers.dram.write_bandwidth": "1 TB/s"}, "dram read"),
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
    assert capacity(documents({"policies": ["load"]} | changes)).limited_by == limit


def test_the_load_curve_leaves_out_a_run_that_lasted_past_the_edge():
    def probe(rate, slo_ratio):
        return Probe(rate, Outcome({"slo_margin": {"slo_ratio": slo_ratio}, "metrics": {"overloaded": False}}))

    light, below, above, _lucky, heavy = runs = list(map(probe, (1, 8, 9, 10, 20), (0.1, 0.8, 30, 0.9, 50)))
    assert Capacity(8.1, 8.1, 0.02, below, above, runs).curve == [light, below, above, heavy]


def test_the_money_follows_from_the_rates(answer):
    policies, dram = answer.capacity["policies"], answer.capacity["tiers"]["dram"]
    for name, figures in policies.items():
        bill, share = 3.6 * 730 + 60 * (name == "load"), 0.2 / figures["max_rate"]
        assert (figures["accelerators"], figures["usd_per_month"]) == approx((share, bill * share))
        assert figures["usd_per_million_requests"] == approx(bill / 730 / 3600 / figures["max_requests_per_s"] * 1e6)
    assert dram["usd_per_month"] == approx(60)
    assert dram["saves_usd_per_month"] == approx(policies["hbm"]["usd_per_month"] - policies["load"]["usd_per_month"])
    assert (answer.verdict.pays, answer.verdict.tiers_pay, answer.verdict.cheapest) == (True, True, "load")
    assert answer.verdict.text.index("a month") < answer.verdict.text.index("TTFT")


def test_the_knee_is_where_the_tier_holds_the_working_set(answer):
    dram = answer.capacity["tiers"]["dram"]
    savings = [point["saves_usd_per_month"] for point in dram["sizes"]]
    assert savings[0] == 0 and savings[1] < savings[-1] and dram["knee_bytes"] >= 60e9
    assert len(run_view(answer).brief.assumptions) == 3


@pytest.mark.usefixtures("rough_search")
def test_a_tier_that_is_far_too_large_is_warned_of_and_a_smaller_one_suggested():
    result = sim.run(documents({"cache.tiers.dram.capacity": "20 TB", "policies": ["hbm", "load"]}), stress=False)
    assert any("'dram' is at most" in warning and "full" in warning for warning in result.warnings)
    assert (
        result.verdict.reasons[0].startswith("A smaller 'dram'")
        and result.capacity["tiers"]["dram"]["knee_bytes"] < 1e12
    )


@pytest.mark.parametrize(("factor", "pays"), [(0.99, True), (1.01, False)])
@pytest.mark.usefixtures("rough_search")
def test_tiers_pay_turns_at_the_break_even_price(answer, factor, pays):
    price = factor * answer.capacity["tiers"]["dram"]["breakeven_usd_per_gb_month"]
    verdict = swept(documents({PRICE: price}))["verdict"]
    assert (verdict["tiers_pay"], verdict["tiers_worth_it"], verdict["pays"]) == (pays, True, True)
    assert ("is faster and does not pay" in verdict["text"]) is not pays


def test_a_flat_price_and_memory_that_comes_with_the_node():
    def tier_usd_per_month(**price):
        loaded = documents(
            {"cache.tiers.dram": {"capacity": "60 GB", **price}, "serving.replicas": 2, "policies": ["load"]}
        )
        return at_load(loaded).policies["load"]["tiers"]["dram"]["usd_per_hour"] * 730

    assert [
        tier_usd_per_month(),
        tier_usd_per_month(usd_per_month=500),
        tier_usd_per_month(comes_with_node=True),
    ] == approx([36, 500, 0])
    with pytest.raises(sim.InputError, match="no price of its own"):
        tier_usd_per_month(comes_with_node=True, usd_per_month=1)


@pytest.mark.usefixtures("rough_search")
def test_a_tier_gets_no_credit_for_what_routing_ahead_gains():
    ahead = {"name": "ahead", "kind": "load", "lookahead": "5 s"}
    workload = DOCUMENTS | {"rate": 2.5, "requests": 600}
    changes = {"serving.replicas": 4, "cache.tiers.dram.capacity": "1 kB", "policies": ["hbm", ahead]}
    verdict = swept(documents(changes, workload))["verdict"]
    assert (verdict["tiers_worth_it"], verdict["tiers_pay"]) == (False, False) and verdict["tier_gain"] <= 1e-6


@pytest.mark.usefixtures("rough_search")
def test_where_no_rate_meets_the_slo():
    some, none = (swept(documents({"slo.ttft": limit})) for limit in (0.5, 0.01))
    assert some["capacity"]["policies"]["recompute"]["max_rate"] == 0
    assert some["capacity"]["policies"]["recompute"]["usd_per_month"] is None
    assert (some["verdict"]["pays"], some["verdict"]["cheapest"]) == (True, "load")
    assert (none["verdict"]["pays"], none["verdict"]["tiers_pay"], none["verdict"]["cheapest"]) == (None, None, None)


@pytest.mark.parametrize(("price", "pays"), [(1, True), (10_000, False)])
def test_in_a_closed_loop_the_cost_of_a_request_answers(price, pays):
    result = sim.run(documents({"workload.concurrency": 4, PRICE: price}), stress=False)
    assert result.capacity is None and result.verdict.tiers_pay is pays
    costs = {name: figures["usd_per_million_requests"] for name, figures in result.policies.items()}
    assert result.verdict.cheapest == min(costs, key=costs.get)


def test_the_search_is_skipped_when_asked_and_on_a_trace_that_is_too_short(tmp_path):
    for result in (at_load(documents()), sim.run(scenario(script(tmp_path, (0, "A"), (5, "A"))))):
        assert result.to_dict()["capacity"] is None and result.verdict.pays is None
        assert "does not say whether it pays" in result.verdict.text


def test_a_trace_is_scaled_by_copies_and_a_long_one_only_when_asked(tmp_path, monkeypatch):
    prompts = [(7 * i, chr(200 + i // 3) * 2) for i in range(300)]
    loaded = scenario(script(tmp_path, *prompts), {"slo.ttft": 3}, policies=["recompute", "hbm"])
    monkeypatch.setattr("sim.studies.money.LONG_TRACE_REQUESTS", 200)
    assert "--capacity" in sim.run(loaded, stress=False).verdict.text
    result = sim.run(loaded, capacity=True, stress=False)
    assert result.capacity["scaled_by"] == "copies" and result.verdict.pays
    factor = result.capacity["policies"]["recompute"]["max_load_factor"]
    shares = [
        at_load(loaded.with_overrides({"workload.copies": factor * f})).policies["recompute"]["slo_attainment"]
        for f in (0.8, 1.3)
    ]
    assert shares[0] > 0.9 > shares[1]
