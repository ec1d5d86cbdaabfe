"""The command line as users meet it: its JSON, its files, its errors and its HTML report."""

import csv
import json
import subprocess
import sys
from collections import defaultdict
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import pytest
from pytest import approx

import sim
from sim.interfaces.cli.app import main
from tests.conftest import contents, shorter_runs
from tests.toy import at_load

SMALL = ("llama70b_h100", "--set", "workload.requests=150")
# A name with a spreadsheet formula, HTML, Rich's markup, matplotlib's maths and a terminal escape.
HOSTILE_NAME = "=<script>document.title='x'</script>[red]$\\a$\x1b[2J"
PHONE = {"width": 360, "height": 740}


@dataclass
class FinishedCommand:
    name: str
    stdout: str
    folder: Path  # the working directory in which it ran


def run_command(folder, *arguments):
    """Run the program, like the `cli` fixture, but for a fixture that several tests share."""
    with (
        chdir(folder),
        patch.object(sys, "argv", ["kvworth", *arguments]),
        redirect_stdout(StringIO()) as stdout,
        pytest.raises(SystemExit) as ending,
    ):
        main()
    assert ending.value.code == 0
    return FinishedCommand(arguments[0], stdout.getvalue(), folder)


@pytest.fixture(scope="module")
def json_run(tmp_path_factory):
    """`run --json` on four policies and 150 requests, whose answers have one token."""
    arguments = ["run", "--no-capacity", *SMALL, "--set", "workload.output_tokens=1", "--json"]
    return run_command(tmp_path_factory.mktemp("json_run"), *arguments)


@pytest.fixture(scope="module")
def summary(json_run):
    return json.loads(json_run.stdout)


def test_json_writes_no_files(json_run):
    assert list(json_run.folder.iterdir()) == []


def test_the_verdict_has_its_documented_keys(summary):
    assert summary["verdict"].keys() >= {"worth_it", "tiers_worth_it", "best", "text", "reasons"}


def test_the_json_gives_the_kv_bytes_of_a_token(summary):
    # Keys and values, for 80 layers, 8 heads and 128 dimensions, at 2 bytes each.
    assert summary["kv_bytes_per_token"] == 327_680


def test_the_json_has_the_policies_in_the_scenarios_order(summary):
    assert list(summary["policies"]) == ["recompute", "hbm", "load", "adaptive"]


def test_the_parts_of_ttft_add_up_to_its_mean(summary):
    for metrics in summary["policies"].values():
        assert sum(metrics["ttft_split_s"].values()) == approx(metrics["ttft_s"]["mean"])


def test_the_sources_of_tokens_add_up_to_the_prompts(summary):
    for metrics in summary["policies"].values():
        by_source = dict(metrics["tokens"])
        prompt_tokens = by_source.pop("prompt")

        assert sum(by_source.values()) == prompt_tokens


def test_the_tpot_of_one_token_answers_is_null(summary):
    for metrics in summary["policies"].values():
        assert metrics["tpot_s"]["p99"] is None


def test_every_policy_reports_the_tiers_traffic(summary):
    for metrics in summary["policies"].values():
        assert metrics["tiers"]["dram"].keys() >= {"read_bytes", "written_bytes"}


@pytest.fixture(scope="module")
def rerun(summary):
    """The result of running the scenario that the JSON holds."""
    return at_load(sim.load_scenario(summary["scenario"]))


def test_the_jsons_scenario_reproduces_its_figures(summary, rerun):
    assert rerun.policies == summary["policies"]
    assert rerun.verdict == summary["verdict"]


def test_the_dataframes_have_a_row_for_each_policy_or_request(rerun):
    assert len(rerun.summary) == 4
    assert len(rerun.requests) == 4 * 150


@pytest.fixture(scope="module")
def run_with_timeline(tmp_path_factory):
    arguments = ["run", "--no-capacity", *SMALL, "--out", "out", "--timeline", "steps.json"]
    return run_command(tmp_path_factory.mktemp("timeline"), *arguments)


@pytest.fixture(scope="module")
def timeline_spans(run_with_timeline):
    events = json.loads((run_with_timeline.folder / "steps.json").read_text())["traceEvents"]
    return [event for event in events if event["ph"] == "X"]


@pytest.mark.compiled_only
def test_the_same_seed_gives_the_same_bytes(cli, tmp_path, run_with_timeline):
    cli("run", "--no-capacity", *SMALL, fresh=True)

    files = contents(tmp_path / "results" / "llama70b_h100")
    assert files == contents(run_with_timeline.folder / "out")
    assert len(files) == 9


@pytest.mark.compiled_only
def test_a_timeline_has_steps_and_transfers(timeline_spans):
    assert {span["cat"] for span in timeline_spans} == {"step", "transfer"}


@pytest.mark.compiled_only
def test_the_spans_on_a_track_of_a_timeline_do_not_overlap(timeline_spans):
    spans_by_track = defaultdict(list)
    for span in timeline_spans:
        spans_by_track[span["pid"], span["tid"]].append(span)

    for spans in spans_by_track.values():
        spans.sort(key=lambda span: (span["ts"], span["dur"]))
        for earlier, later in pairwise(spans):
            assert earlier["ts"] + earlier["dur"] <= later["ts"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run llama70b_h100 --set workload.rate=-1", "workload.rate: must be above zero"),
        ("run llama70b_h100 --out /dev/null/x", "choose another place"),
        ("run nothing.yaml", "no such file"),
        ("size llama-3.1-405b --hardware h100-sxm --tensor-parallel 8", "that fits is 16"),
        ("size qwen3-8b --tokens many", "--tokens"),
        ("sweep starter", "nothing to vary"),
        ("plan batch", "give workload.rate"),
    ],
)
def test_bad_input_gives_one_message_and_nothing_else(cli, tmp_path, command, message):
    refusal = cli(*command.split(), status=2)

    assert message in refusal.stderr
    assert refusal.stderr.count("\n") == 1
    assert refusal.stdout == ""
    assert list(tmp_path.iterdir()) == []


def test_init_keeps_an_existing_file(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text("mine")

    cli("init", "mine.yaml", status=2)

    assert (tmp_path / "mine.yaml").read_text() == "mine"


def test_size_imports_nothing_heavy():
    script = """
import sys
from sim.interfaces.cli.app import app

app(["size", "qwen3-8b"], standalone_mode=False)
print(*sys.modules)
"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )

    modules = set(process.stdout.split())
    assert "sim.simulator.physics.kv" in modules
    assert modules.isdisjoint({"numpy", "pandas", "matplotlib", "simpy", "scipy"})


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(["run", "--no-capacity"], id="run without sizing"),
        pytest.param(
            ["run", "--set", "cache.tiers.dram.capacity=1 kB", "--jobs", "1"],
            id="run",
            marks=pytest.mark.compiled_only,
        ),
        pytest.param(["sweep", "--vary", "workload.rate=1,2", "--jobs", "1"], id="sweep"),
        pytest.param(
            ["plan", "--tensor-parallel", "4", "--tier-scales", "1", "--jobs", "1"],
            id="plan",
            marks=pytest.mark.compiled_only,
        ),
    ],
)
def reporting_command(request, browser, tmp_path_factory):
    """A command that wrote a report, for a model and a policy with `HOSTILE_NAME`.

    It asks for `browser` so that it is skipped, and not run in vain, where there is none.
    """
    policies = ["recompute", {"name": HOSTILE_NAME, "kind": "load"}]
    set_policies = ["--set", f"policies={json.dumps(policies)}"]
    set_model = ["--set", f"model.name={json.dumps(HOSTILE_NAME)}"]
    arguments = [*request.param, *SMALL, *set_policies, *set_model, "--out", "out"]
    with shorter_runs():
        return run_command(tmp_path_factory.mktemp("report"), *arguments)


@dataclass
class OpenReport:
    page: object
    requested_urls: list[str]


@pytest.fixture(scope="module")
def report(reporting_command, browser):
    """That command's report, open on a phone that is offline."""
    with browser.new_context(viewport=PHONE, offline=True) as context:
        page = context.new_page()
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto((reporting_command.folder / "out" / "report.html").as_uri())
        yield OpenReport(page, requested_urls)


def test_a_name_stays_text_on_the_terminal(reporting_command):
    unwrapped = reporting_command.stdout.replace("\n", "")

    assert "\x1b" not in unwrapped
    assert "[red]" in unwrapped


def test_a_name_is_no_formula_in_a_csv(reporting_command):
    for table in (reporting_command.folder / "out").glob("*.csv"):
        for row in csv.reader(table.read_text().splitlines()):
            assert not any(cell.startswith("=") for cell in row)


def test_a_name_stays_text_in_the_report(report):
    assert report.page.locator("script").count() == 0
    assert "<script>" in report.page.inner_text("h1")


def test_the_report_fetches_nothing(report):
    fetched_urls = [url for url in report.requested_urls if not url.startswith("data:")]

    assert fetched_urls == [report.page.url]


def test_the_reports_verdict_is_on_a_phones_first_screen(report):
    assert report.page.locator("#verdict").bounding_box()["y"] < 300


def test_the_report_is_no_wider_than_a_phone(report):
    assert report.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_reports_images_load(report):
    widths = report.page.evaluate("[...document.images].map(image => image.naturalWidth)")

    assert widths != []
    assert min(widths) > 0


def test_the_report_gives_its_sources(report):
    assert "AIConfigurator" in report.page.inner_text("dl")


def test_the_report_gives_the_command_that_reproduces_it(reporting_command, report):
    assert report.page.inner_text("#command").startswith(f"kvworth {reporting_command.name}")


def test_the_report_has_the_timelines(report):
    assert "the busiest link peaks at" in report.page.content()


def test_the_report_prints(report):
    assert report.page.pdf().startswith(b"%PDF")
