"""A PLY file's elements as arrays, whatever they mean."""

from __future__ import annotations

import re
import struct
from array import array
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from serried.assets.meshes.statements import complaint
from serried.ecs.errors import InvalidValue
from serried.ecs.files import decoded
from serried.kernels.records import Array

# As `struct` and NumPy both spell them.
_TYPES = {
    name: code
    for code, names in {
        "b": "char int8",
        "B": "uchar uint8",
        "h": "short int16",
        "H": "ushort uint16",
        "i": "int int32",
        "I": "uint uint32",
        "q": "int64",
        "Q": "uint64",
        "e": "float16",
        "f": "float float32",
        "d": "double float64",
    }.items()
    for name in names.split()
}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_BINARY_HEADER = re.compile(rb"(?is)(?>.*?\n[ \t]*format[ \t]+binary).*?\n[ \t]*end_header[ \t]*\r?\n")


class Property(NamedTuple):
    type: str
    size_type: str = ""  # Of a list.


class PlyColumn(NamedTuple):
    """One property of every row. The lists of a list property lie end to end."""

    values: Array
    sizes: Array | None
    type: str


class Element(NamedTuple):
    name: str
    rows: int
    properties: dict[str, Property]
    columns: dict[str, PlyColumn]
    lines: list[int]  # Of its rows, in a text file.

    def cut_short(self) -> InvalidValue:
        return InvalidValue(f"it is cut short of the {self.rows:,} of `{self.name}` that its header promises")


def read_elements(data: bytes, path: Path) -> tuple[dict[str, Element], list[str]]:
    """And the header's comments."""
    binary = _BINARY_HEADER.match(data, 0, 1 << 20)
    text = data[: binary.end()] if binary else data
    lines = enumerate(decoded(text, str(path)).split("\n"), 1)
    order, elements, comments = _header(lines, path)
    if bool(order) != bool(binary):
        raise InvalidValue("its header is damaged")
    at = len(text)
    for element in elements:
        if element.properties and order:
            at = _read_binary(element, data, at, order)
        elif element.properties:
            _read_text(element, lines, path)
    return {each.name: each for each in elements}, comments


def _header(lines: Any, path: Path) -> tuple[str, list[Element], list[str]]:
    order, elements, comments, is_ply = "", list[Element](), list[str](), False
    for number, line in lines:
        match line.lower().split():
            case ["ply"]:
                is_ply = True
            case [first, *_] if not is_ply and first[0] != "#":
                break
            case ["end_header"]:
                return order, elements, comments
            case ["format", name, *_] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["comment", *_]:
                comments.append(" ".join(line.split()[1:]))
            case ["element", name, rows] if rows.isdecimal() and len(rows) < 19:
                elements.append(Element(name, int(rows), {}, {}, []))
            case ["property", kind, name] if elements and kind in _TYPES:
                _add(elements[-1], name, Property(_TYPES[kind]))
            case ["property", "list", size, kind, name] if (
                elements and kind in _TYPES and _TYPES.get(size, "f") not in "efd"
            ):
                _add(elements[-1], name, Property(_TYPES[kind], _TYPES[size]))
            case ["format" | "element" | "property", *_]:
                raise InvalidValue(f"{path}:{number}: '{line.strip():.80}' is not valid in a PLY header")
    raise InvalidValue("it is not a PLY file, or is cut short within its header")


def _add(element: Element, name: str, added: Property) -> None:
    """A repeated name still takes its room in each row."""
    element.properties[f"{name} {len(element.properties)}" if name in element.properties else name] = added


def _read_text(element: Element, lines: Any, path: Path) -> None:
    """A row to a line."""
    values, sizes = array("d"), array("q")
    is_list = [bool(each.size_type) for each in element.properties.values()]
    has_lists = any(is_list)
    while len(element.lines) < element.rows:
        number, line = next(lines, (0, ""))
        if not number:
            raise element.cut_short()
        if not (words := line.partition("#")[0].split()):
            continue
        try:
            width = 0 if has_lists else len(is_list)
            for is_one in is_list if has_lists else ():
                if is_one and width < len(words):
                    if (size := int(words[width])) < 0:
                        raise ValueError(f"a list cannot have {size} items")
                    sizes.append(size)
                    width += size
                width += 1
            if len(words) < width:
                raise ValueError(f"this `{element.name}` needs {width} numbers, and has {len(words)}")
            values.extend(map(float, words[:width]))
        except (ValueError, OverflowError) as error:
            raise InvalidValue(f"{path}:{number}: {complaint(error)}") from None
        element.lines.append(number)
    _gather(element, np.asarray(values), np.asarray(sizes), "")


def _read_binary(element: Element, data: bytes, start: int, order: str) -> int:
    """Where it ends."""
    if element.rows > len(data) - start:
        raise element.cut_short()
    # In most files each row's lists are as long as the first's, and NumPy can read them all at once.
    first, end = _list_sizes(element, data, start, order, min(element.rows, 1))
    if start + element.rows * (end - start) <= len(data) and _read_even(element, data, start, order, first):
        return start + element.rows * (end - start)
    sizes, end = _list_sizes(element, data, start, order, element.rows)
    _gather(element, np.frombuffer(data, np.uint8, end - start, start), sizes, order)
    return end


def _list_sizes(element: Element, data: bytes, at: int, order: str, rows: int) -> tuple[Array, int]:
    """Of the first rows, and where those end."""
    steps, fixed, sizes = [], 0, array("q")
    for kind, size_type in element.properties.values():
        if size_type:
            size = struct.Struct(order + size_type)
            steps.append((fixed, size.unpack_from, size.size, np.dtype(kind).itemsize))
        fixed = 0 if size_type else fixed + np.dtype(kind).itemsize
    try:
        for _ in range(rows):
            for before, unpack, head, item in steps:
                (count,) = unpack(data, at + before)
                if count < 0:
                    raise InvalidValue(f"it is damaged: a list of `{element.name}` has {count} items")
                sizes.append(count)
                at += before + head + count * item
            at += fixed
    except (struct.error, OverflowError):
        raise element.cut_short() from None
    if at > len(data):
        raise element.cut_short()
    return np.asarray(sizes), at


def _read_even(element: Element, data: bytes, start: int, order: str, first: Array) -> bool:
    """Whether the lists of every row have the sizes `first`. If so, it fills the columns."""
    fields: list[Any] = []
    lists = [name for name, each in element.properties.items() if each.size_type]
    sizes = dict.fromkeys(lists, 0) | dict(zip(lists, first.tolist(), strict=False))
    for name, (kind, size_type) in element.properties.items():
        fields += [(f"size of {name}", order + size_type)] if size_type else []
        fields.append((name, order + kind, (sizes.get(name, 1),)))
    rows = np.frombuffer(data, np.dtype(fields), element.rows, start)
    if any((rows[f"size of {name}"] != size).any() for name, size in sizes.items()):
        return False
    for name, (kind, size_type) in element.properties.items():
        each = np.full(element.rows, sizes[name]) if size_type else None
        element.columns[name] = PlyColumn(rows[name].reshape(-1), each, kind)
    return True


def _gather(element: Element, units: Array, sizes: Array, order: str) -> None:
    """Fill the columns from rows of uneven length: of bytes, or with no byte order of parsed numbers."""

    def width(kind: str) -> int:
        return np.dtype(kind).itemsize if order else 1

    lists = [name for name, each in element.properties.items() if each.size_type]
    counts = dict(zip(lists, sizes.reshape(element.rows, len(lists)).T, strict=True))
    spans = {
        name: width(size_type) + counts[name] * width(kind) if size_type else width(kind)
        for name, (kind, size_type) in element.properties.items()
    }
    lengths = sum(spans.values(), np.zeros(element.rows, np.int64))
    starts = np.cumsum(lengths) - lengths
    for name, (kind, size_type) in element.properties.items():
        places = starts
        if size_type:
            within = np.arange(counts[name].sum()) - np.repeat(
                np.cumsum(counts[name]) - counts[name], counts[name]
            )
            places = np.repeat(starts + width(size_type), counts[name]) + within * width(kind)
        values = units[places[:, None] + np.arange(width(kind))].reshape(-1)
        element.columns[name] = PlyColumn(
            values.view(order + kind) if order else values, counts.get(name), kind
        )
        starts = starts + spans[name]
