"""Levels that are drawn: a picture or a grid of characters, as pieces that each become an entity."""

from __future__ import annotations

import itertools
import unicodedata
from typing import NamedTuple

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.levels import pictures
from serried.levels.draft import Draft, DraftGroup, Resolved, split_by
from serried.levels.inheritance import Definitions
from serried.levels.legend import Legend
from serried.levels.lines import MAX_ENTITIES, mistake, visible
from serried.levels.names import nearest, shown
from serried.levels.pictures import MAX_CELLS, UNMATCHED
from serried.levels.rectangles import patches, rectangles
from serried.systems.pictures import decode_picture

_MOST_REPORTED = 256


class Unmatched(NamedTuple):
    """A colour or a character that fits no key, how many cells have it, and the first of them."""

    key: str
    cells: int
    column: int
    row: int


class Drawing(NamedTuple):
    source: str
    legend: Legend
    is_picture: bool
    size: tuple[int, int]  # Columns and rows.
    prefabs: list[str]
    pieces: Array  # Rows of prefab, column, row, width and height, in reading order.
    unmatched: list[Unmatched]  # The commonest first.


def read_picture(data: bytes, source: str, legend: Legend) -> Drawing:
    pixels, colors = decode_picture(data, source, MAX_CELLS), legend._colors()
    keys = pictures.matches(pixels, np.array(list(colors), np.float32).reshape(-1, 3), legend.tolerance)
    strays = [each._replace(key=f"#{int(each.key):06x}") for each in _strays(pictures.packed(pixels), keys)]
    return _drawing(source, legend, True, keys, list(colors.values()), strays)


def grid_rows(text: str, source: str, blanks_matter: bool = False) -> tuple[int, list[str]]:
    """The line of the first row, and the rows. Empty lines before and after them are not rows."""
    text = unicodedata.normalize("NFC", visible(text))  # An accent is no cell of its own.
    if text.count("\n") > MAX_CELLS:
        raise InvalidValue(f"{source} has more than {MAX_CELLS:,} cells")
    rows = [row.rstrip("\t" if blanks_matter else "\t ") for row in text.split("\n")]
    while rows and not rows[-1]:
        rows.pop()
    first = next((number for number, row in enumerate(text.split("\n", len(rows))) if row), 0)
    if len(rows) * max(map(len, rows), default=0) > MAX_CELLS:
        raise InvalidValue(f"{source} has more than {MAX_CELLS:,} cells")
    for line, row in enumerate(rows, 1):
        if "\t" in row:
            raise mistake(source, line, "a tab could be any number of cells; use spaces in a grid")
    if len(rows) - first > 4 and not any(text.split("\n")[first + 1 : len(rows) : 2]):
        cause = "every second line is empty; take them out, or put a space on each if they are rows"
        raise mistake(source, first + 2, cause)
    return first + 1, rows[first:]


def read_grid(text: str, source: str, legend: Legend) -> Drawing:
    characters = legend._characters()
    first_line, rows = grid_rows(text, source, blanks_matter=characters[" "] is not None)
    width = max(map(len, rows), default=0)
    # A short row has no cells past its end, not even blanks.
    padded = "".join(row.ljust(width, "\0") for row in rows)
    codes = np.frombuffer(padded.encode("utf-32-le"), "<i4").reshape(len(rows), width)
    by_code = np.full(max(int(codes.max(initial=0)), *map(ord, characters)) + 1, UNMATCHED, np.int16)
    by_code[list(map(ord, characters))] = np.arange(len(characters))
    by_code[0] = pictures.CLEAR
    keys = by_code[codes]
    strays = [each._replace(key=chr(int(each.key))) for each in _strays(codes, keys)]
    if strays and legend.other is None:
        stray = min(strays, key=lambda each: (each.row, each.column))
        hint = f" It has {stray.key.swapcase()!r}, and case counts." * (stray.key.swapcase() in characters)
        cause = f"the legend has no {stray.key!r}, which is in column {stray.column + 1}.{hint}"
        raise mistake(source, first_line + stray.row, cause)
    return _drawing(source, legend, False, keys, list(characters.values()), strays)


def _strays(codes: Array, keys: Array) -> list[Unmatched]:
    places = np.flatnonzero(keys == UNMATCHED)
    found, first, counts = np.unique(codes.ravel()[places], return_index=True, return_counts=True)
    return [
        Unmatched(str(found[at]), int(counts[at]), *divmod(int(places[first[at]]), codes.shape[1])[::-1])
        for at in np.argsort(-counts, kind="stable")[:_MOST_REPORTED]
    ]


def _drawing(
    source: str,
    legend: Legend,
    is_picture: bool,
    keys: Array,
    names: list[str | None],
    strays: list[Unmatched],
) -> Drawing:
    meanings = [*names, legend.other, None]  # `UNMATCHED` and `CLEAR` count from the end.
    prefabs = list(dict.fromkeys(filter(None, meanings)))
    merged = set((prefabs if is_picture else ()) if legend.merge is None else legend.merge)

    def labels(wanted: set[str]) -> Array:
        return np.array([prefabs.index(n) if n and n in wanted else -1 for n in meanings], np.int16)[keys]

    markers = set(legend.markers)
    alone = labels(set(prefabs) - merged - markers)
    count = int(np.count_nonzero(alone >= 0))
    joined = rectangles(labels(merged - markers), MAX_ENTITIES) if count <= MAX_ENTITIES else None
    marked = None if joined is None else patches(labels(markers), MAX_ENTITIES)
    if joined is None or marked is None or count + len(joined) + len(marked) > MAX_ENTITIES:
        raise InvalidValue(f"{source} would make more than {MAX_ENTITIES:,} entities, which is the limit")
    rows, columns = np.nonzero(alone >= 0)
    singles = np.column_stack([alone[rows, columns], columns, rows, np.ones((count, 2), np.int64)])
    pieces = np.concatenate([joined, marked, singles])
    pieces = pieces[np.lexsort((pieces[:, 0], pieces[:, 1], pieces[:, 2]))]
    return Drawing(source, legend, is_picture, (keys.shape[1], keys.shape[0]), prefabs, pieces, strays)


def draft_of(drawing: Drawing, definitions: Definitions, needs_prefabs: bool) -> Draft:
    """Unless it `needs_prefabs`, a name that is not defined is a type with no components."""
    legend, count = drawing.legend, len(drawing.pieces)
    labels, columns, rows, widths, heights = drawing.pieces.T
    groups, types = [], np.empty(count, object)
    for members in split_by(labels):
        name = drawing.prefabs[labels[members[0]]]
        resolved = definitions.prefab(name) or (None if needs_prefabs else Resolved(name, {}))
        if resolved is None:
            hint = nearest(name, definitions.names())
            place = f"column {columns[members[0]] + 1} of row {rows[members[0]] + 1}"
            raise InvalidValue(
                f"{drawing.source}: {place} is {shown(name)}, and no prefab has that name.{hint}"
            )
        groups.append(DraftGroup(resolved, members))
        types[members] = resolved.type
    prefabs = drawing.prefabs
    names = [f"{prefabs[label]} {x} {y}" for label, x, y in drawing.pieces[:, :3].tolist()]
    index = dict(zip(names, itertools.count()))
    if len(index) < count:  # The boxes around two patches can share a corner.
        names = [name if index[name] == at else f"{name} ({at})" for at, name in enumerate(names)]
        index = dict(zip(names, itertools.count()))
    is_upright = (legend.plane or ("xy" if drawing.is_picture else "xz")) == "xy"
    axis, middles = 1 if is_upright else 2, rows + heights / 2
    centres, stretches = np.zeros((count, 3)), np.ones((count, 3))
    centres[:, 0] = columns + widths / 2
    centres[:, axis] = drawing.size[1] - middles if is_upright else middles
    merged = (prefabs if drawing.is_picture else ()) if legend.merge is None else legend.merge
    fills = np.array([name in merged and name not in legend.markers for name in prefabs], np.bool_)[labels]
    stretches[fills, 0], stretches[fills, axis] = widths[fills] * legend.cell, heights[fills] * legend.cell
    centres = centres * legend.cell + legend.origin
    no_values, zeros = np.empty(0, object), np.zeros(count, np.int64)
    return Draft(drawing.source, names, index, types, groups, rows + 1, no_values, zeros, centres, stretches)
