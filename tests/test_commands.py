"""The program as users meet it: its files, its JSON and its report."""

import csv
import json
import subprocess
import sys
from itertools import pairwise

import pytest
from pytest import approx

import sim
from tests.toy import at_load

SMALL = ("llama70b_h100", "--set", "workload.requests=150")
NASTY = "=<script>document.title='x'</script>[red]$\\a$\x1b[2J"


def test_json_follows_the_contract_and_writes_nothing(cli, tmp_path):
    found = cli("run", "--no-capacity", *SMALL, "--set", "workload.output_tokens=1", "--json")
    assert not list(tmp_path.iterdir())
    assert found["verdict"].keys() >= {"worth_it", "tiers_worth_it", "best", "text", "reasons"}
    assert (found["kv_bytes_per_token"], list(found["policies"])) == (
        327_680,
        ["recompute", "hbm", "load", "adaptive"],
    )
    for figures in found["policies"].values():
        assert sum(figures["ttft_split_s"].values()) == approx(figures["ttft_s"]["mean"])
        assert sum(figures["tokens"].values()) == 2 * figures["tokens"]["prompt"]
        assert figures["tpot_s"]["p99"] is None and figures["tiers"]["dram"].keys() >= {
            "read_bytes",
            "written_bytes",
        }
    again = at_load(sim.load_scenario(found["scenario"]))
    assert (again.policies, again.verdict) == (found["policies"], found["verdict"])
    assert (len(again.summary), len(again.requests)) == (4, 600)


@pytest.mark.compiled_only
def test_the_same_seed_gives_the_same_bytes_and_a_timeline(cli, tmp_path):
    cli("run", "--no-capacity", *SMALL, fresh=True)
    cli("run", "--no-capacity", *SMALL, "--out", "again", "--timeline", "steps.json")
    first, again = (
        {p.name: p.read_bytes() for p in (tmp_path / folder).iterdir()}
        for folder in ("results/llama70b_h100", "again")
    )
    assert first == again and len(first) == 9
    spans = [
        event
        for event in json.loads((tmp_path / "steps.json").read_text())["traceEvents"]
        if event["ph"] == "X"
    ]
    assert {span["cat"] for span in spans} == {"step", "transfer"}
    for earlier, later in pairwise(sorted((s["pid"], s["tid"], s["ts"], s["dur"]) for s in spans)):
        assert earlier[:2] != later[:2] or earlier[2] + earlier[3] <= later[2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            ["run", "llama70b_h100", "--set", "workload.rate=-1"],
            "workload.rate: must be above zero",
        ),
        (["run", "llama70b_h100", "--out", "/dev/null/x"], "choose another place"),
        (["run", "nothing.yaml"], "no such file"),
        (
            ["size", "llama-3.1-405b", "--hardware", "h100-sxm", "--tensor-parallel", "8"],
            "that fits is 16",
        ),
        (["size", "qwen3-8b", "--tokens", "many"], "--tokens"),
        (["sweep", "starter"], "nothing to vary"),
        (["plan", "batch"], "give workload.rate"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_files(cli, tmp_path, arguments, words):
    done = cli(*arguments, status=2)
    assert words in done.stderr and done.stderr.count("\n") == 1
    assert not done.stdout and not list(tmp_path.iterdir())


def test_init_keeps_an_existing_file(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text("mine")
    cli("init", "mine.yaml", status=2)
    assert (tmp_path / "mine.yaml").read_text() == "mine"


def test_size_imports_nothing_heavy():
    code = (
        "import sys, sim.interfaces.cli.app as a; a.app(['size', 'qwen3-8b'], "
        "standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "sim.simulator.physics.kv" in loaded and not {
        "numpy",
        "pandas",
        "matplotlib",
        "simpy",
        "scipy",
    } & set(loaded)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 360, "height": 740}, offline=True) as context:
        yield context.new_page()


@pytest.mark.parametrize(
    "command",
    [
        ["run", "--no-capacity"],
        pytest.param(
            ["run", "--set", "cache.tiers.dram.capacity=1 kB", "--jobs", "1"],
            marks=pytest.mark.compiled_only,
        ),
        ["sweep", "--vary", "workload.rate=1,2", "--jobs", "1"],
        pytest.param(
            ["plan", "--tensor-parallel", "4", "--tier-scales", "1", "--jobs", "1"],
            marks=pytest.mark.compiled_only,
        ),
    ],
)
@pytest.mark.usefixtures("rough_search")
def test_the_report_works_offline_on_a_phone_and_in_print_and_names_stay_text(
    cli, tmp_path, page, command
):
    policies = json.dumps(["recompute", {"name": NASTY, "kind": "load"}])
    done = cli(
        *command,
        *SMALL,
        "--set",
        f"policies={policies}",
        "--set",
        f"model.name={json.dumps(NASTY)}",
        "--out",
        "out",
    )
    assert "\x1b" not in done.stdout and "[red]" in done.stdout.replace("\n", "")
    for table in (tmp_path / "out").glob("*.csv"):
        assert not any(
            cell.startswith("=")
            for row in csv.reader(table.read_text().splitlines())
            for cell in row
        )
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "out" / "report.html").as_uri())
    assert [url for url in fetched if not url.startswith("data:")] == [page.url]
    assert page.locator("script").count() == 0 and "<script>" in page.inner_text("h1")
    assert page.locator("#verdict").bounding_box()["y"] < 300
    assert page.evaluate(
        "document.images.length && [...document.images].every(i => i.naturalWidth > 0)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "AIConfigurator" in page.inner_text("dl") and page.inner_text("#command").startswith(
        f"kvworth {command[0]}"
    )
    assert "the busiest link peaks at" in page.content()
    assert page.pdf().startswith(b"%PDF")
