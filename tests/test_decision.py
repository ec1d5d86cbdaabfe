"""The one decision: a fleet that can be rented, its bill, and how sure that is."""

from dataclasses import replace

import pytest
from pytest import approx

import sim
from sim.decision.sizing.decide import Decision
from sim.interfaces.report.plots.run import run_plots
from sim.interfaces.report.run_view import run_view
from sim.interfaces.report.terminal import show
from tests.advice import KINDS, decide, follow, generated, sizing_of
from tests.conftest import shorter_runs
from tests.toy import DOCUMENTS, PRICE, TIER, at_load, documents, scenario, script

REPLICA_USD = 3.6 * 730
# One replica serves under one miss a second, and several hits in the tier.
BUSY = {"workload.rate": 1.5, "policies": ["hbm", "load"]}


@pytest.fixture
def whole_runs():
    """A test that asks for this keeps the searches' runs at their full length."""


@pytest.fixture(autouse=True)
def rough_unless_asked(request):
    if "whole_runs" in request.fixturenames:
        yield
    else:
        with shorter_runs():
            yield


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def busy(kept):
    with shorter_runs():
        return sim.run(documents(BUSY), jobs=1, keep=kept)


@pytest.mark.compiled_only
@pytest.mark.usefixtures("whole_runs")
@pytest.mark.parametrize("kind", KINDS)
def test_the_fleet_holds_on_other_seeds_in_longer_runs_and_a_replica_fewer_does_not(tmp_path, kind):
    decision = decide(generated(kind, 0, tmp_path))
    assert decision["without_tiers"]["replicas"] > 1
    for option in (decision["recommended"], decision["without_tiers"]):
        followed = follow(option, decision["margin"])
        assert followed.holds and followed.fewer_fails_at in (0, 1, 1.1)


def test_every_dollar_is_the_bill_of_whole_replicas_and_the_parts_add_up(busy):
    decision = busy.decision
    best, plain = decision["recommended"], decision["without_tiers"]
    assert (best["policy"], best["replicas"], plain["policy"], plain["tiers"]) == (
        "load",
        1,
        "hbm",
        {},
    )
    assert best["bill"] == approx(
        {"accelerators": REPLICA_USD, "dram": best["tiers"]["dram"] / 1e9}
    )
    assert decision["saves_usd_per_month"] == approx(
        plain["replicas"] * REPLICA_USD - sum(best["bill"].values())
    )
    assert (busy.verdict.pays, busy.verdict.tiers_pay, busy.verdict.cheapest) == (
        None,
        True,
        "load",
    )
    for name, option in decision["options"].items():
        (figures,) = at_load(sim.load_scenario(option["scenario"])).policies.values()
        assert figures["usd_per_hour"] * 730 == approx(option["usd_per_month"])
        assert busy.capacity["policies"][name]["usd_per_month"] == option["usd_per_month"]


@pytest.mark.parametrize(("replicas", "size"), [(8, "1 GB"), (3, "unlimited")])
def test_the_decision_is_the_same_from_any_starting_fleet(busy, replicas, size):
    started = documents(BUSY | {"serving.replicas": replicas, "cache.tiers.dram.capacity": size})
    of_other_machines = dict.fromkeys(["sure", "stress", "typical", "wasted_usd_per_month"])
    assert decide(started) == busy.decision | of_other_machines


def test_plan_and_a_sweep_agree_with_run(busy, kept):
    assert (
        sim.plan(documents(BUSY), tensor_parallel=[1], seeds=1, jobs=1, keep=kept).decision
        == busy.decision
    )
    swept = sim.sweep(documents(BUSY), {"seed": [0]}, capacity=True, jobs=1, keep=kept)
    assert swept.points[0]["decision"] == busy.decision
    assert f"${busy.decision['recommended']['usd_per_month']:,.0f} a month" in swept.text


@pytest.mark.parametrize(("factor", "pays"), [(0.99, True), (1.01, False)])
def test_tiers_pay_turns_at_the_break_even_price(busy, kept, factor, pays):
    price = factor * busy.capacity["tiers"]["dram"]["breakeven_usd_per_gb_month"]
    verdict = sim.run(documents(BUSY | {PRICE: price}), stress=False, jobs=1, keep=kept).verdict
    assert verdict.tiers_pay is pays
    assert verdict.text.startswith("Buy no tier") is not pays
    # The tier is faster on the scenario's own fleet at either price, but there is one verdict.
    assert verdict.best_at_load == "load"
    assert verdict.tiers_worth_it is pays
    assert verdict.best == verdict.cheapest == ("load" if pays else "hbm")


def test_a_dear_tier_is_recommended_at_the_size_that_pays():
    option = decide(documents(BUSY | {PRICE: 40, "cache.tiers.dram.capacity": "10 TB"}))[
        "recommended"
    ]
    assert 0 < option["tiers"]["dram"] < 60e9


def test_a_price_is_no_part_of_a_run(monkeypatch, tmp_path):
    first = at_load(documents(), keep=tmp_path).policies["load"]
    monkeypatch.setattr("sim.decision.runner.runner.perform", None)
    again = at_load(
        documents({PRICE: 3, "hardware.price.usd_per_hour": 1}), keep=tmp_path, jobs=1
    ).policies["load"]
    assert (again["ttft_s"], again["usd_per_hour"]) == (first["ttft_s"], approx(1 + 180 / 730))


def test_there_is_a_knee_only_where_a_larger_size_saved_no_more(busy):
    dram = busy.capacity["tiers"]["dram"]
    assert (
        dram["knee_bytes"]
        == busy.decision["recommended"]["tiers"]["dram"]
        < dram["sizes"][-1]["capacity_bytes"]
    )
    cramped = sim.run(
        documents(BUSY | {"hardware.host_memory.capacity": f"{4 * dram['knee_bytes']} B"}),
        stress=False,
    )
    assert cramped.capacity["tiers"]["dram"]["knee_bytes"] is None


def test_the_assumptions_are_simulated_or_repriced_and_say_which_way(busy):
    saving = busy.decision["saves_usd_per_month"]
    cheaper = next(
        each for each in busy.to_dict()["assumptions"] if "accelerators 25% cheaper" in each["text"]
    )
    repriced = decide(documents(BUSY | {"hardware.price.usd_per_hour": 2.7}))["saves_usd_per_month"]
    assert (
        cheaper["change_usd_per_month"] == approx(repriced - saving) and "falls" in cheaper["text"]
    )
    less = busy.findings.sizing.less_reuse.decision.recommended
    assert (
        less.usd_per_month > busy.decision["recommended"]["usd_per_month"]
        and less.outcome.metrics["hit_rate"] < 0.72
    )


def test_the_terminal_answer_fits_one_screen(busy, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    view = run_view(busy)
    show(view)
    assert len(view.headline.splitlines()) == 3 and len(view.tables) == 1 and len(view.points) <= 4
    assert len(capsys.readouterr().out.splitlines()) <= 24


def test_the_staircase_passes_through_each_option_and_tells_inferred_steps(busy):
    for name, steps in busy.to_dict()["staircase"].items():
        here = next(step for step in steps if step["requests_per_s"] >= 1.5)
        assert (here["usd_per_month"], here["simulated"]) == (
            busy.decision["options"][name]["usd_per_month"],
            True,
        )
        assert steps == sorted(steps, key=lambda step: step["usd_per_month"])
    assert not all(step["simulated"] for step in busy.to_dict()["staircase"]["hbm"])
    assert "1 replica with" in run_plots(busy)["staircase.png"].title


@pytest.mark.compiled_only
def test_a_tie_names_the_traffic_from_which_the_tier_pays_and_it_does():
    result = sim.run(documents({"policies": ["recompute", "hbm", "load"]}), jobs=1)
    assert (
        result.decision["recommended"]
        == result.decision["without_tiers"]
        == result.decision["options"]["hbm"]
    )
    assert (result.verdict.pays, result.verdict.tiers_pay, result.decision["sure"]) == (
        False,
        False,
        True,
    )
    assert "The same fleet does either way" in result.verdict.text
    reasons = " ".join(result.verdict.reasons)
    rate = float(reasons.partition("pays from about ")[2].split()[0])
    tiers = [
        decide(documents(BUSY | {"workload.rate": rate * factor}))["recommended"]["tiers"]
        for factor in (0.8, 1.2)
    ]
    assert list(map(bool, tiers)) == [False, True]


def test_what_does_not_fit_the_node_is_never_recommended():
    own = {"name": "own", "kind": "load", "cache": {"tiers": {"dram": {"capacity": "200 GB"}}}}
    loaded = documents(
        BUSY | {"hardware.host_memory.capacity": "100 GB", "policies": ["load", own]}
    )
    options = decide(loaded)["options"]
    assert options["own"] is None and options["load"]["tiers"].get("dram", 0) <= 25e9
    unsized = at_load(loaded.with_overrides({"policies": [own]}))
    assert unsized.launch is None and "cannot be rented" in unsized.verdict.text


def test_a_flat_price_and_a_policys_own_tier_keep_their_sizes():
    own = {"name": "own", "kind": "load", "cache": {"tiers": {"dram": {"capacity": "77 GB"}}}}
    flat = {"capacity": "66 GB", "usd_per_month": 500}
    options = decide(documents(BUSY | {"cache.tiers.dram": flat, "policies": ["load", own]}))[
        "options"
    ]
    assert [options[name]["tiers"] for name in ("load", "own")] == [{"dram": 66e9}, {"dram": 77e9}]
    assert options["load"]["bill"]["dram"] == 500


@pytest.mark.compiled_only
def test_a_no_from_one_offer_says_how_to_have_other_sizes_tried():
    offer = {"capacity": "4 GB", "usd_per_month": 5}
    kept_size = sim.run(documents(BUSY | {"cache.tiers.dram": offer}), stress=False).verdict
    searched = sim.run(documents(BUSY), stress=False).verdict
    assert (kept_size.tiers_pay, searched.tiers_pay) == (False, True)
    assert "Only the sizes that you wrote" in " ".join(kept_size.reasons)
    assert "Only the sizes" not in " ".join(searched.reasons)


def test_a_policys_own_size_does_not_hide_a_size_that_pays():
    small = {"name": "small", "kind": "load", "cache": {"tiers": {"dram": {"capacity": "4 GB"}}}}
    scenario = documents(BUSY | {"policies": ["hbm", small]})
    decision = sim.run(scenario, stress=False).decision
    (resized,) = [each for each in decision["alternatives"] if "cache" in each["change"]]

    followed = sim.run(scenario.with_overrides(resized["change"]), stress=False).decision

    assert decision["recommended"]["tiers"] == {}
    assert followed["recommended"]["tiers"]["dram"] > 4e9
    assert followed["recommended"]["usd_per_month"] == resized["option"]["usd_per_month"]


def test_an_unread_tier_is_explained_by_the_recommended_fleet_and_not_by_the_one_that_was_written():
    few = {"workload.prefixes": 3, "serving.replicas": 8, "policies": ["hbm", "load"]}
    verdict = sim.run(documents(few), stress=False).verdict
    assert "A tier would never be read" in verdict.text and "against 12 GB" in " ".join(
        verdict.reasons
    )


def test_of_two_tiers_only_the_cheaper_is_bought_where_it_does_as_well():
    tiers = {
        "dram": {"usd_per_gb_month": 5},
        "far": {"medium": "remote", "read_bandwidth": "100 GB/s", "usd_per_gb_month": 1},
    }
    assert list(
        decide(documents(BUSY | {"cache.tiers": tiers, "policies": ["load"]}))["recommended"][
            "tiers"
        ]
    ) == ["far"]


def test_a_smaller_tier_is_found_where_a_large_one_jams_its_link():
    slow = {
        "workload.rate": 0.9,
        "slo.ttft": 6,
        "slo.confidence": 0.5,
        "cache.tiers.dram.read_bandwidth": "0.8 GB/s",
        "cache.tiers.dram.write_bandwidth": "1 TB/s",
    }
    decision = decide(documents(BUSY | slow | {"serving.kv_capacity_tokens": 8000}))
    assert (
        decision["recommended"]["replicas"] == 1
        and 0 < decision["recommended"]["tiers"]["dram"] < 40e9
    )


def test_both_pools_are_sized_whatever_their_ratio_was():
    pools = [
        {"serving.replicas": 2, "serving.prefill_replicas": 1},
        {"serving.replicas": 9, "serving.prefill_replicas": 2},
    ]
    changes = BUSY | {"policies": ["recompute"], "workload.output_tokens": 2, "slo.tpot": 9}
    one, other = (decide(documents(changes | pool))["recommended"] for pool in pools)
    serving = one["scenario"]["serving"]
    assert one == other and serving["prefill_replicas"] == serving["replicas"] - 1 > 1


def test_one_policy_alone_gets_its_fleet_and_no_fewer_than_min_replicas():
    result = sim.run(documents({"policies": ["hbm"], "serving.min_replicas": 2}), jobs=1)
    assert (
        result.verdict.text.startswith("Rent 2 replicas")
        and "$5,256 a month" in result.verdict.text
    )


@pytest.mark.compiled_only
def test_where_no_fleet_meets_the_slo():
    some, none = (sim.run(documents({"slo.ttft": limit}), stress=False) for limit in (0.5, 0.01))
    assert (
        some.decision["options"]["recompute"] is None
        and some.capacity["policies"]["recompute"]["max_rate"] == 0
    )
    assert (some.verdict.pays, some.verdict.cheapest) == (True, "load")
    assert (none.verdict.pays, none.verdict.tiers_pay, none.verdict.cheapest) == (None, None, None)
    assert none.decision["recommended"] is None and none.verdict.text.startswith("No fleet")


def test_a_tier_that_supplies_nothing_gets_no_credit():
    ahead = {
        "name": "ahead",
        "kind": "load",
        "lookahead": "5 s",
        "cache": {"tiers": {"dram": {"capacity": "1 kB"}}},
    }
    changes = {"serving.replicas": 4, "policies": ["hbm", ahead]}
    verdict = sim.run(documents(changes, DOCUMENTS | {"rate": 2.5}), stress=False).verdict
    assert (verdict.tiers_worth_it, verdict.tiers_pay) == (False, False) and verdict.tier_gain <= 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"serving.tensor_parallel": 2}, "divides the 25 attention heads"),
        ({"serving.kv_capacity_tokens": 10**10}, "kv_capacity_tokens is more than"),
    ],
)
def test_no_fleet_is_sized_of_replicas_that_cannot_start(changes, cause):
    result = sim.run(documents(changes), stress=False)
    assert result.decision is None and cause in result.verdict.text


def test_no_fleet_is_sized_when_asked_not_to_or_on_a_trace_that_is_too_short(tmp_path):
    for result in (at_load(documents()), sim.run(scenario(script(tmp_path, (0, "A"), (5, "A"))))):
        assert (result.decision, result.capacity, result.verdict.pays) == (None, None, None)
        assert "does not say whether it pays" in result.verdict.text


@pytest.mark.parametrize(("price", "pays"), [(1, True), (10_000, False)])
def test_in_a_closed_loop_the_cost_of_a_request_answers(price, pays):
    result = sim.run(documents({"workload.concurrency": 4, PRICE: price}), stress=False)
    assert result.decision is None and result.verdict.tiers_pay is pays
    costs = {name: figures["usd_per_million_requests"] for name, figures in result.policies.items()}
    assert result.verdict.cheapest == min(costs, key=costs.get)


def test_costs_within_the_margin_go_to_the_simpler_set_up():
    slow = at_load(
        documents(
            {"workload.concurrency": 1, "cache.tiers.dram.read_bandwidth": "1 GB/s", PRICE: 0}
        )
    )
    assert slow.verdict.tiers_pay is False
    assert "little rests on the choice" in slow.verdict.text


def test_a_flat_price_and_memory_that_comes_with_the_node():
    def tier_usd_per_month(**price):
        loaded = documents(
            {
                "cache.tiers.dram": {"capacity": "60 GB", **price},
                "serving.replicas": 2,
                "policies": ["load"],
            }
        )
        return at_load(loaded).policies["load"]["tiers"]["dram"]["usd_per_hour"] * 730

    assert [
        tier_usd_per_month(),
        tier_usd_per_month(usd_per_month=500),
        tier_usd_per_month(comes_with_node=True),
    ] == approx([36, 500, 0])
    with pytest.raises(sim.InputError, match="no price of its own"):
        tier_usd_per_month(comes_with_node=True, usd_per_month=1)


def test_a_chain_of_near_ties_goes_to_the_simplest_that_ties_with_the_lowest_bill(busy):
    option = busy.findings.sizing.decision.recommended
    smaller = min(
        (tried for tried in busy.findings.sizing.decision.trials if tried.has_tiers),
        key=lambda tried: tried.tier_bytes["dram"],
    )
    plain = busy.findings.sizing.decision.without_tiers

    def billed(tried, usd):
        return replace(tried, fleets=usd / tried.usd_per_month)

    simplest_first = [billed(plain, 100), billed(smaller, 98), billed(option, 96)]
    decision = Decision((), (), tie_share=0.03)
    assert decision.cheapest(simplest_first) is simplest_first[1]


def test_a_dear_tier_behind_a_free_one_is_traded_for_replicas():
    tiers = {
        "dram": {"capacity": "10 GB", "comes_with_node": True, "read_bandwidth": "100 GB/s"},
        "far": TIER | {"medium": "direct"},
    }
    changes = {"cache.tiers": tiers, "policies": ["load"], "workload.rate": 6}
    changes |= {"hardware.host_memory.capacity": "60 GB", "workload.prefixes": 100}
    trials = sizing_of(documents(BUSY | changes)).decision.passed
    with_both = {option.candidate.replicas for option in trials if len(option.tier_bytes) == 2}
    assert len(with_both) > 1
