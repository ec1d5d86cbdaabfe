"""The tutorial and the guides, word for word."""

import pytest

from tests.manual import LESSONS, follow


@pytest.mark.parametrize("page", LESSONS, ids=lambda page: page.stem)
@pytest.mark.compiled_only
def test_a_lesson_can_be_followed_in_an_empty_folder(cli, page, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    follow(page, cli)
