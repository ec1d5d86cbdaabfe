"""Following a page of the manual as its reader would."""

import re
import shlex
from pathlib import Path

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
LESSONS = [page for page in PAGES if page.name == "tutorial.md" or page.parent.name == "guides"]
_BLOCK = re.compile(
    r"(?:\bas\s`([^`]+)`:\s+(?:<!--\S+-->\n)?)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE
)


def blocks(page):
    """Return the name that the reader is told to save each block under, its language and its
    text.
    """
    return _BLOCK.findall(page.read_text())


def follow(page, cli):
    """Save its files and run its commands.

    A lesson's `text` quotes the last command, with ... for what it leaves out.
    """
    printed = ""
    for name, language, text in blocks(page):
        if name:
            Path(name).write_text(text)
        elif language == "sh":
            for line in text.splitlines():
                program, *words = shlex.split(line)
                done = cli(*words)
                printed = " ".join((done.stdout + done.stderr).split())
                assert program == "kvworth" and printed
        elif language == "text" and page in LESSONS:
            for quote in text.split("..."):
                assert " ".join(quote.split()) in printed
