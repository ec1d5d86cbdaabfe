"""The README and docs say what the program does."""

import re
import shlex
import shutil

import pytest
import yaml

import sim
from sim.spec import catalog
from tests.conftest import ROOT
from tools.findings import FINDINGS
from tools.make_results import QUOTE, key_tables, main_job, with_block, with_examples, with_figures

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STALE = "run `make results`, and check that the text around the figures still holds"


def blocks(language):
    found = [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]
    assert found
    return found


@pytest.mark.parametrize("name", FINDINGS)
def test_the_findings_quote_todays_figures(name):
    text = (ROOT / "docs" / "findings.md").read_text()
    figures = FINDINGS[name]()[0]
    assert {key for finding, key in QUOTE.findall(text) if finding == name}
    assert with_figures(text, name, figures) == text, STALE


def test_the_readme_opens_with_todays_output(tmp_path):
    text = (ROOT / "README.md").read_text()
    assert with_block(text, "main job", main_job(tmp_path)) == text, STALE


@pytest.mark.parametrize("page", ["plugins.md", "accuracy.md"])
def test_the_files_in_the_docs_are_the_examples(page):
    text = (ROOT / "docs" / page).read_text()
    assert with_examples(text) == text, STALE


def test_the_key_reference_is_the_schema():
    text = (ROOT / "docs" / "keys.md").read_text()
    assert with_block(text, "keys", key_tables()) == text, STALE


@pytest.mark.parametrize(
    "block", [block for block in blocks("sh") if block.startswith("kvworth")], ids=lambda b: b[8:30]
)
def test_the_commands_run(cli, block):
    shutil.copytree(ROOT / "examples", "examples")
    for line in block.splitlines():
        done = cli(*shlex.split(line)[1:])
        assert done.stdout or done.stderr


@pytest.mark.parametrize("block", blocks("python"))
def test_the_python_runs(block, capsys):
    exec(block, {})
    assert "worth it" in capsys.readouterr().out


@pytest.mark.parametrize("block", blocks("yaml"))
def test_the_yaml_loads(block):
    data = yaml.safe_load(block)
    assert (sim.load_scenario if "workload" in data else catalog.load_hardware)(data).to_dict()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
