"""The syntax of levels and of prefab files.

A large level has many entities and few outlines: bodies that differ only in their values. So the values are
cut out of many bodies at once, and each distinct remainder is parsed a single time.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from serried.kernels.records import Array
from serried.levels.lines import MAX_ENTITIES, mistake, without_comments
from serried.levels.names import shown

MAX_PROPERTIES = 1024  # Of one entity, counting its components and all that it inherits.
_TAB = 4
_SLAB = 1 << 16  # Characters.
_HEADER = re.compile(r"\n(\S.*)")
_FIRST_LINE = re.compile(r"\n([^\S\n]*+)(\S.*)")
_PROPERTY = re.compile(r"(\n[^\S\n]++\S++)[^\S\n]++(\S.*)")
# Decoded text holds neither of these.
_HOLE, _BETWEEN_BODIES = "\r", "\n\0"


class SourceLine(NamedTuple):
    word: str
    slot: int  # Which of the entity's values follows the word, or -1.
    offset: int  # Lines below the header.
    width: int
    children: list[SourceLine]


@dataclass
class BlockOutline:
    """A body has flat properties or components, never both."""

    flat: list[SourceLine] = field(default_factory=list)
    components: list[SourceLine] = field(default_factory=list)


@dataclass
class LevelDocument:
    """The arrays have an element for each entity."""

    source: str
    names: list[str]
    kinds: list[str]  # The distinct texts that follow a colon: a type, or a parent in brackets.
    outlines: list[BlockOutline]
    values: Array  # The text of every value, in the order of the file.
    kind_of: Array
    outline_of: Array
    first_value: Array
    lines: Array
    index: dict[str, int]  # By name.

    def kind(self, entity: int) -> str:
        return self.kinds[self.kind_of[entity]]

    def parent(self, entity: int) -> str | None:
        return parent_in(self.kind(entity))


def parent_in(kind: str) -> str | None:
    return kind[1:-1].strip() if kind.startswith("[") else None


def numbered(items: Iterable[Any], numbers: dict[Any, int]) -> Array:
    """A number for each item, the same for equal ones. New ones join `numbers`."""
    listed = list(items)
    for each in dict.fromkeys(listed):
        numbers.setdefault(each, len(numbers))
    return np.fromiter(map(numbers.__getitem__, listed), np.int64, len(listed))


def _slabs(text: str) -> Iterator[str]:
    """Runs of whole entities, each small enough to be worked on in the processor's cache."""
    header = _HEADER.search(text)
    while header:
        start, header = header.start(), _HEADER.search(text, header.start() + _SLAB)
        yield text[start : header.start() if header else None]


def parse(text: str, source: str) -> LevelDocument:
    text = _unindented(without_comments(text, source), source)
    first_line = text.count("\n", 0, first.start() + 1) if (first := _HEADER.search(text)) else 1
    skeletons: dict[str, int] = {}
    kinds: dict[str, int] = {}
    names: list[str] = []
    values, numbers = [np.empty(0, object)], [np.empty((2, 0), np.int64)]
    for slab in _slabs(text):
        pieces = _HEADER.split(slab)
        parts = _PROPERTY.split(_BETWEEN_BODIES.join(pieces[2::2]))
        values.append(np.fromiter(map(str.rstrip, parts[2::3]), object, len(parts) // 3))
        parts[2::3] = [_HOLE] * (len(parts) // 3)
        halves = [header.partition(" : " if " : " in header else ":") for header in pieces[1::2]]
        names += [half[0].rstrip() for half in halves]
        outlines = numbered("".join(parts).split(_BETWEEN_BODIES), skeletons)
        numbers.append(np.array([outlines, numbered([half[2].strip() for half in halves], kinds)]))
        if len(names) > MAX_ENTITIES:
            break
    outline_of, kind_of = np.hstack(numbers)

    def starts(counts: list[int]) -> Array:
        each = np.array(counts, np.int64)[outline_of]
        return np.cumsum(each) - each

    lines = first_line + starts([skeleton.count("\n") + 1 for skeleton in skeletons])
    if len(names) > MAX_ENTITIES:
        raise mistake(source, lines[MAX_ENTITIES], f"a level holds at most {MAX_ENTITIES:,} entities")
    first_value = starts([skeleton.count(_HOLE) for skeleton in skeletons])
    index = dict(zip(names, itertools.count()))
    texts = np.concatenate(values)
    document = LevelDocument(
        source, names, list(kinds), [], texts, kind_of, outline_of, first_value, lines, index
    )
    _check_headers(document, text)
    firsts = np.unique(outline_of, return_index=True)[1]
    for skeleton, line in zip(skeletons, lines[firsts].tolist(), strict=True):
        document.outlines.append(_outline(skeleton, source, line))
    return document


def _unindented(text: str, source: str) -> str:
    """Take off a margin that every line has, or a stray one before the first header."""
    first = _FIRST_LINE.search(text)
    if first is None or not first[1]:
        return text
    if ":" not in first[2]:
        cause = f"{shown(first[2].rstrip())} is indented, and no 'Name : Type' comes before it"
        raise mistake(source, text.count("\n", 0, first.end()), cause)
    has_margin = not re.search(rf"\n(?!{re.escape(first[1])})[^\S\n]*+\S", text)
    if has_margin and re.search(rf"\n{re.escape(first[1])}\S[^:\n]*+\n", text + "\n") is None:
        return text.replace("\n" + first[1], "\n")
    return text[: first.start(1)] + text[first.end(1) :]


def _check_headers(document: LevelDocument, text: str) -> None:
    def wrong(entity: Any, cause: str) -> Exception:
        return mistake(document.source, document.lines[entity], cause)

    for number, kind in enumerate(document.kinds):
        has_brackets = kind.startswith("[") or (kind.endswith("]") and "[" not in kind)
        if kind and not (has_brackets and not (kind.endswith("]") and parent_in(kind))):
            continue
        entity = int(np.argmax(document.kind_of == number))
        line = text.split("\n", document.lines[entity] + 1)[document.lines[entity]]
        header = shown(line.rstrip())
        if has_brackets:
            raise wrong(entity, f"{header} must end with a parent's name between '[' and ']'")
        if ":" in line:
            raise wrong(entity, f"{header} needs a type, or a [Parent], after the colon")
        raise wrong(
            entity, f"expected 'Name : Type', and {header} has no colon; or indent it, if it is a body"
        )
    if "" in document.index:
        raise wrong(document.names.index(""), "an entity needs a name before the colon")
    if len(document.index) < len(document.names):
        seen: dict[str, int] = {}
        for entity, name in enumerate(document.names):
            if (first := seen.setdefault(name, entity)) != entity:
                raise wrong(entity, f"{shown(name)} is already defined on line {document.lines[first]}")


def _width(indent: str) -> int:
    """One blank beside a tab cannot be seen, and does not count."""
    tabs = indent.count("\t")
    blanks = len(indent) - tabs
    return _TAB * tabs + (0 if tabs and blanks == 1 else blanks)


def _outline(skeleton: str, source: str, header: int) -> BlockOutline:
    def wrong(line: SourceLine, cause: str) -> Exception:
        return mistake(source, header + line.offset, f"{shown(line.word)} {cause}")

    top: list[SourceLine] = []
    slots = itertools.count()
    count = 0
    for offset, text in enumerate(skeleton.split("\n")):
        if not (word := text.strip()):
            continue
        slot = next(slots) if text.endswith(_HOLE) else -1
        line = SourceLine(word, slot, offset, _width(text[: len(text) - len(text.lstrip())]), [])
        if (count := count + 1) > MAX_PROPERTIES:
            raise wrong(line, f"is past the limit of {MAX_PROPERTIES:,} components and properties")
        siblings = top[-1].children if top and line.width > top[0].width else top
        if siblings and line.width != siblings[0].width:
            how = "more" if line.width > siblings[0].width else "less"
            other = header + siblings[0].offset
            raise wrong(line, f"is indented {how} than line {other}; a tab counts as {_TAB} spaces")
        if siblings is not top and slot < 0:
            raise wrong(line, 'has no value. Write "" for empty text, or indent it less if it is a component')
        siblings.append(line)
    flat = [line for line in top if line.slot >= 0 and not line.children]
    components = [line for line in top if line.slot < 0 or line.children]
    if flat and components:
        if not any(line.children for line in components) and top[0] is flat[0]:
            raise wrong(components[0], 'has no value. Write "" for empty text')
        if components[0].slot >= 0:
            raise wrong(components[0].children[0], "is indented more than the properties around it")
        raise wrong(flat[0], "is a property among components; indent it under the one that it belongs to")
    return BlockOutline(flat, components)
