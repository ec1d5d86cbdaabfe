"""The report's first page, and results in a notebook."""

import re
import subprocess
import sys
from datetime import date

import pytest

import sim
from tests.conftest import ROOT, shorter_runs
from tests.toy import documents


@pytest.fixture(scope="module")
def result():
    policies = ["hbm", {"name": "<b>mine", "kind": "load"}]
    with shorter_runs():
        return sim.run(
            documents({"workload.rate": 1.2, "serving.replicas": 3, "policies": policies}), jobs=1
        )


def test_the_first_page_has_one_fleet_in_plain_words_beside_todays_bill_and_fits_one_sheet(
    result, tmp_path, browser
):
    result.write_report(tmp_path / "report.html")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        text = page.inner_text("#brief")
        page.evaluate("document.body.replaceChildren(document.getElementById('brief'))")
        assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 1
    # Three accelerators at $3.60 an hour, each with 60 GB at $1, are $8,064 a month.
    saving = 8064 - result.decision["recommended"]["usd_per_month"]
    assert (
        f"${saving:,.0f} less than today" in text
        and "$3.60 an hour" in text
        and str(date.today()) in text
    )
    assert len(re.findall(r"\d+ \S+ accelerator", text)) == 1
    assert not re.search(r"KV|HBM|hbm|dram|tier|replica|policy|SLO|TTFT|`", text)


def test_a_result_shows_itself_and_has_its_options_and_plots(result):
    shown = result._repr_html_()
    assert "A tier is worth it" in shown and "&lt;b&gt;mine" in shown and "<b>mine" not in shown
    best = result.options.loc[result.verdict.cheapest]
    assert (
        best.usd_per_month
        == best.bill_accelerators + best.bill_dram
        == result.options.usd_per_month.min()
    )
    assert result.plots()["bill.png"]._repr_png_().startswith(b"\x89PNG")


def test_a_report_never_replaces_a_file_of_the_users(result, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(sim.InputError, match="would overwrite"):
        result.write_report(tmp_path / "mine.html")


def test_the_other_results_show_themselves_too(tmp_path):
    scenario = documents({"policies": ["hbm"]})
    with shorter_runs():
        plan = sim.plan(scenario, vary={"serving.prefill": [None]}, jobs=1)
    assert (
        list(plan.options.index) == ["hbm"]
        and sim.run(scenario, capacity=False, jobs=1).options.empty
    )
    for each in (
        plan,
        sim.sweep(scenario, {"workload.rate": [0.1, 0.2]}, jobs=1),
        sim.breakeven(scenario, loaded=False),
    ):
        each.write_report(tmp_path / "report.html")
        assert (
            "<table>" in each._repr_html_()
            and "data:image/png" in (tmp_path / "report.html").read_text()
        )


def test_partial_results_display_themselves():
    partial_results = []
    with shorter_runs():
        sim.run(
            documents({"policies": ["hbm"]}), stress=False, jobs=1, so_far=partial_results.append
        )

    assert {type(partial) for partial in partial_results} == {sim.RunResult}
    assert "<table>" in partial_results[-1]._repr_html_()


def test_a_stored_sweep_displays_itself():
    stored = sim.load_sweep(ROOT / "tests" / "format_1")

    assert "<table>" in stored._repr_html_()
    assert "sweep.png" in stored.plots()


def test_matplotlib_is_not_imported_until_a_plot_is_wanted():
    script = """
import sys
import sim

scenario = sim.load_scenario("starter", {"workload.requests": 20, "policies": ["hbm"]})
result = sim.run(scenario, capacity=False, stress=False, jobs=1)
result._repr_html_()
print("matplotlib" in sys.modules)
"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )

    assert process.stdout == "False\n"


@pytest.mark.parametrize(
    ("repeat", "source"),
    [("worth_it", "pays"), ("tiers_worth_it", "tiers_pay"), ("best", "cheapest")],
)
def test_the_general_verdict_repeats_the_answer_in_money(result, repeat, source):
    assert result.verdict[repeat] == result.verdict[source]


def test_the_uncertainty_repeats_the_decisions_stress_test(result):
    summary = result.to_dict()

    assert summary["uncertainty"]["stress"] == summary["decision"]["stress"]


def test_the_capacity_repeats_the_tier_values(result):
    assert result.capacity["tiers"] == result.tier_values


@pytest.mark.parametrize("field", ["accelerators", "replicas", "usd_per_month"])
def test_a_policys_capacity_repeats_its_option(result, field):
    assert result.capacity["policies"]["hbm"][field] == result.decision["options"]["hbm"][field]
