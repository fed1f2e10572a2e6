"""What all the text formats share: comments, versions, limits, and errors that name a line."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from serried.ecs.errors import InvalidValue
from serried.ecs.files import PathLike, read_text

VERSION = 1
MAX_BYTES = 256 << 20
MAX_ENTITIES = 2_000_000
_MAX_SMALL_BYTES = 4 << 20
# Each pattern starts with a newline, which the matcher finds much faster than the start of a line.
_COMMENT = re.compile(r"\n[^\S\n]*+(?:#|//).*")
_STAMP = re.compile(r"\s*+# *serried level (\d+)", re.IGNORECASE)
_CONTROLS = "\a\b\x1b"  # Left by copying from a terminal.
_INVISIBLE = "\ufeff\u200b\x1a"  # Left by joining files, by pasting from a web page, and by DOS.


def mistake(source: str, line: int, cause: str) -> InvalidValue:
    """Line 0 is for a format whose parser gives no lines."""
    return InvalidValue(f"{source}:{line}: {cause}" if line else f"{source}: {cause}")


def visible(text: str) -> str:
    for mark in _INVISIBLE:
        text = text.replace(mark, "")
    return text.replace("\xa0", " ")


def without_comments(text: str, source: str) -> str:
    """The text with a newline before each line, the first too. No line moves."""
    text = visible(text)
    if (at := min((text.find(each) for each in _CONTROLS if each in text), default=-1)) >= 0:
        raise mistake(source, text.count("\n", 0, at) + 1, f"it has the control character {text[at]!r}")
    if (stamp := _STAMP.match(text)) and stamp[1] != str(VERSION):
        cause = f"this is version {stamp[1]:.20} of the format, and this release reads version {VERSION}"
        raise mistake(source, stamp[0].count("\n") + 1, cause)
    return _COMMENT.sub("\n", "\n" + text) if "#" in text or "//" in text else "\n" + text


def entries(path: PathLike) -> Iterator[tuple[int, str, str]]:
    """The line number, the first word and the rest of each line of a `key value` file."""
    text = without_comments(read_text(path, _MAX_SMALL_BYTES), os.fsdecode(path))
    for number, line in enumerate(text.split("\n")):
        if words := line.split(None, 1):
            yield number, words[0], words[1].rstrip() if len(words) > 1 else ""
