"""The commands of the tutorial and the guides run, and print the output that those pages quote."""

import pytest

from tests.manual import LESSONS, follow


@pytest.mark.parametrize("page", LESSONS, ids=lambda page: page.stem)
@pytest.mark.compiled_only
def test_a_lesson_can_be_followed_in_an_empty_folder(cli, page, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")  # the terminal width of the quoted output

    follow(page, cli)
