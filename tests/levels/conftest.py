import textwrap

import pytest


@pytest.fixture
def write(tmp_path):
    """Saves text, less its margin and its first newline, and gives the path."""

    def saved(text, name="level.txt"):
        (tmp_path / name).write_text(textwrap.dedent(text).removeprefix("\n"), encoding="utf-8")
        return tmp_path / name

    return saved
