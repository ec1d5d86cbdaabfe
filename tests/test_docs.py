"""The README and the docs are up to date: their figures, examples, commands and links all work."""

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
from tests.manual import LESSONS, PAGES, code_blocks, follow

REFERENCE_PAGES = [page for page in PAGES if page not in LESSONS]  # test_lessons.py has the rest
PAGES_WITH_COMMANDS = [page for page in REFERENCE_PAGES if "```sh\n" in page.read_text()]

HOW_TO_UPDATE = "run `make results`, and check that the text around the figures still holds"

# This matches the "(path#anchor)" of a Markdown link that is not to the web. Either part may be
# empty.
LOCAL_LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def examples_in(language):
    """Return the text of every code block in this language on the reference pages."""
    examples = []
    for page in REFERENCE_PAGES:
        examples += [block.text for block in code_blocks(page) if block.language == language]
    assert examples
    return examples


def heading_anchors(page):
    """Return the anchors that GitHub gives to the headings of a page."""
    anchors = []
    for heading in HEADING.findall(page.read_text()):
        without_punctuation = re.sub(r"[^\w -]", "", heading.lower())
        anchors.append(without_punctuation.replace(" ", "-"))
    return anchors


@pytest.mark.parametrize("name", FINDINGS)
@pytest.mark.compiled_only
def test_the_findings_quote_current_figures(name):
    text = (ROOT / "docs" / "findings.md").read_text()
    quoted_findings = {finding for finding, _ in QUOTE.findall(text)}
    compute_finding = FINDINGS[name]

    figures, _ = compute_finding()

    assert name in quoted_findings
    assert with_figures(text, name, figures) == text, HOW_TO_UPDATE


@pytest.mark.compiled_only
def test_the_readme_opens_with_current_output(tmp_path):
    text = (ROOT / "README.md").read_text()

    assert with_main_job(text, main_job(tmp_path)) == text, HOW_TO_UPDATE


def test_the_example_files_shown_in_the_docs_are_current():
    stale_pages = []
    for page in PAGES:
        text = page.read_text()
        if with_examples(text) != text:
            stale_pages.append(page.name)

    assert stale_pages == [], HOW_TO_UPDATE


def test_every_section_of_the_schema_has_a_heading_in_the_key_reference():
    assert sections().keys() == HEADINGS.keys()


def test_every_scenario_key_is_described_in_a_sentence():
    for section_name, section in sections().items():
        for key, field in section["properties"].items():
            description = field.get("description", "")

            assert description.endswith("."), (section_name, key)
            assert not description.startswith("Default"), (section_name, key)


def test_the_key_reference_matches_the_schema():
    text = (ROOT / "docs" / "keys.md").read_text()

    assert with_block(text, "keys", key_tables()) == text, HOW_TO_UPDATE


@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS, ids=lambda page: page.stem)
@pytest.mark.compiled_only
def test_the_commands_run_in_an_empty_folder(cli, page):
    follow(page, cli)


@pytest.mark.parametrize("example", examples_in("python"))
@pytest.mark.compiled_only
def test_the_python_examples_run(example, capsys):
    exec(example, {})

    assert capsys.readouterr().out.startswith("Caching helps, and so do the tiers")


@pytest.mark.parametrize("example", examples_in("yaml"))
def test_every_yaml_example_is_a_valid_scenario_or_hardware_profile(example):
    data = yaml.safe_load(example)

    if "workload" in data:
        assert sim.load_scenario(data).to_dict()
        jsonschema.validate(data, scenario_schema())
    else:
        assert catalog.load_hardware(data).to_dict()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_local_link_is_broken(page):
    for path, anchor in LOCAL_LINK.findall(page.read_text()):
        linked_page = page.parent / path if path else page

        assert linked_page.exists()
        if anchor:
            assert anchor in heading_anchors(linked_page)
