"""The README and docs say what the program does."""

import re

import jsonschema
import pytest
import yaml

import sim
from dev.tools.blocks import with_block
from dev.tools.findings import FINDINGS
from dev.tools.key_reference import HEADINGS, key_tables, sections
from dev.tools.make_results import QUOTE, main_job, with_examples, with_figures, with_main_job
from sim.inputs.spec import catalog
from sim.inputs.spec.schema import scenario_schema
from tests.conftest import ROOT
from tests.manual import LESSONS, PAGES, blocks, follow

REFERENCE = [page for page in PAGES if page not in LESSONS]
STALE = "run `make results`, and check that the text around the figures still holds"


def written_in(language):
    found = [
        text
        for page in REFERENCE
        for _, its_language, text in blocks(page)
        if its_language == language
    ]
    assert found
    return found


@pytest.mark.parametrize("name", FINDINGS)
@pytest.mark.compiled_only
def test_the_findings_quote_todays_figures(name):
    text = (ROOT / "docs" / "findings.md").read_text()
    figures = FINDINGS[name]()[0]
    assert {key for finding, key in QUOTE.findall(text) if finding == name}
    assert with_figures(text, name, figures) == text, STALE


@pytest.mark.compiled_only
def test_the_readme_opens_with_todays_output(tmp_path):
    text = (ROOT / "README.md").read_text()
    assert with_main_job(text, main_job(tmp_path)) == text, STALE


def test_the_files_in_the_docs_are_the_examples():
    assert [
        page.name for page in PAGES if with_examples(page.read_text()) != page.read_text()
    ] == [], STALE


def test_every_key_has_a_meaning_in_a_sentence():
    assert sections().keys() == HEADINGS.keys()
    meanings = {
        (name, key): field.get("description", "")
        for name, part in sections().items()
        for key, field in part["properties"].items()
    }
    assert [
        at
        for at, meaning in meanings.items()
        if not meaning.endswith(".") or meaning.startswith("Default")
    ] == []


def test_the_key_reference_is_the_schema():
    text = (ROOT / "docs" / "keys.md").read_text()
    assert with_block(text, "keys", key_tables()) == text, STALE


@pytest.mark.parametrize(
    "page",
    [page for page in REFERENCE if "```sh\n" in page.read_text()],
    ids=lambda page: page.stem,
)
@pytest.mark.compiled_only
def test_the_commands_run_in_an_empty_folder(cli, page):
    follow(page, cli)


@pytest.mark.parametrize("block", written_in("python"))
@pytest.mark.compiled_only
def test_the_python_runs(block, capsys):
    exec(block, {})
    assert capsys.readouterr().out.startswith("Caching helps, and so do the tiers")


@pytest.mark.parametrize("block", written_in("yaml"))
def test_the_yaml_loads(block):
    data = yaml.safe_load(block)
    assert (sim.load_scenario if "workload" in data else catalog.load_hardware)(data).to_dict()
    if "workload" in data:
        jsonschema.validate(data, scenario_schema())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
