"""Reading the code blocks of the README and the docs, and running them as a reader would."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A lesson is a page that the reader follows step by step: the tutorial, or one of the guides.
LESSONS = [page for page in PAGES if page.name == "tutorial.md" or page.parent.name == "guides"]

_CODE_BLOCK = re.compile(
    r"""
    (?:
        \bas\s`(?P<file_name>[^`]+)`:\s+  # the end of "Save this as `mine.yaml`:"
        (?:<!--\S+-->\n)?                 # the marker of a generated block
    )?
    ^```(?P<language>\w+)\n
    (?P<text>.*?)
    ^```
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


class CodeBlock(NamedTuple):
    file_name: str | None  # set if the page tells the reader to save the block as a file
    language: str
    text: str


def code_blocks(page):
    return [CodeBlock(**match.groupdict()) for match in _CODE_BLOCK.finditer(page.read_text())]


def follow(page, cli):
    """Save a page's files in the current folder and run its commands, in the page's order.

    In a lesson, a `text` block must also match the output of the last command before it.
    """
    last_output = ""
    for block in code_blocks(page):
        if block.file_name:
            Path(block.file_name).write_text(block.text)
        elif block.language == "sh":
            for command in block.text.splitlines():
                last_output = _run_command(command, cli)
        elif block.language == "text" and page in LESSONS:
            _check_quoted_output(block.text, last_output)


def _run_command(command, cli):
    """Run a `kvworth` command line, and return everything that it prints."""
    program, *arguments = shlex.split(command)
    assert program == "kvworth"
    process = cli(*arguments)
    output = _collapse_whitespace(process.stdout + process.stderr)
    assert output
    return output


def _check_quoted_output(quote, output):
    """Check that `output` contains a quote, in which "..." stands for omitted text."""
    for fragment in quote.split("..."):
        assert _collapse_whitespace(fragment) in output


def _collapse_whitespace(text):
    return " ".join(text.split())
