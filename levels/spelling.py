"""How each type of field is spelt in a file: from text to a column, and back."""

from __future__ import annotations

import base64
import contextlib
import enum
import json
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from serried.ecs.errors import SerriedError
from serried.ecs.plugin import ENTITY, Field, Rejection, decode, encode
from serried.kernels.records import Array
from serried.kernels.vectors import Quat
from serried.levels.lines import visible
from serried.levels.names import folded, nearest, shown
from serried.levels.syntax import numbered

NONE = "none"
SEPARATOR = "|"  # Between flags, and between the names in an array of entities.
_EXACT = "@"  # Before an object that JSON cannot spell, in the encoding of saves.
_TRUTHS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_AXES = "roll", "pitch", "yaw"  # About z, x and y, applied in this order.
_WHOLE = re.compile(r"([+-]?\d{1,40})(?:\.0*)?|(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64})")
_DIGITS = re.compile(r"(?:-?[0-9]{1,18}+(?: ++|$))++")
_HEX_COLORS = re.compile(r"#[0-9a-fA-F]{6}(?:\n#[0-9a-fA-F]{6})*+")
_FEWEST_FOR_BULK = 16


class Misread(Exception):
    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def holds_entities(field: Field) -> bool:
    return field.type.name.startswith(ENTITY.name)


def is_mutable(field: Field) -> bool:
    return field.type.holds not in (None, str, bytes)


def read_column(field: Field, texts: list[str], look_up: Callable[[str], int]) -> Array:
    """A checked row for each text. `look_up` gives the number of an entity or an asset, or raises."""
    if (column := _plain_numbers(field, texts)) is not None:
        return column
    distinct: dict[str, int] = {}
    positions = np.arange(len(texts)) if is_mutable(field) else numbered(texts, distinct)
    values = []
    for at, text in enumerate(distinct or texts):
        try:
            values.append(_value(field, text, look_up))
        except (ValueError, SerriedError) as error:
            joint = ":" if isinstance(error, SerriedError) else ""
            raise Misread(int(np.argmax(positions == at)), f"{field.label}{joint} {error}") from None
    if field.is_object:
        return np.fromiter(values, object, len(values))[positions]
    column = np.array(values, np.float64 if field.type.dtype.kind == "f" else field.type.dtype)
    if field.asset or holds_entities(field):
        return column[positions]
    if field.type.dtype == np.float32:  # The shortest spelling of the largest float32 is a little above it.
        column = np.where(abs(column) == 3.4028235e38, np.sign(column) * np.finfo(np.float32).max, column)
    try:
        return field.convert(column, len(column))[positions]
    except Rejection as rejection:
        row = int(np.argmax(positions == (rejection.row or 0)))
        raise Misread(row, f"{field.label} {rejection.reason}") from None


def _plain_numbers(field: Field, texts: list[str]) -> Array | None:
    """The common spellings, in one call. Anything unusual is left to `_value`, which can explain it."""
    kind, first = field.type, texts[0]
    if len(texts) < _FEWEST_FOR_BULK or kind.dtype.kind not in "fiu":
        return None
    if kind.asset or kind.choices or holds_entities(field):
        return None
    with contextlib.suppress(ValueError, OverflowError, Rejection):
        if kind.name == "color" and _HEX_COLORS.fullmatch(joined := "\n".join(texts)):
            table = np.frombuffer(bytes.fromhex(joined.replace("#", "")), np.uint8).reshape(-1, 3) / 255
        elif kind.dtype.kind != "f" and not _DIGITS.fullmatch(" ".join(texts)):
            return None
        else:
            is_wrapped = kind.shape and first[0] == "(" and all(t[0] + t[-1] == "()" for t in texts)
            inner = [text[1:-1].strip() or "?" for text in texts] if is_wrapped else texts
            dtype, comma = np.float64 if kind.dtype.kind == "f" else np.int64, "," if "," in first else None
            table = np.loadtxt(inner, dtype, comments=None, delimiter=comma, ndmin=2)
        if len(table) == len(texts) and np.isfinite(table).all():
            rows = table if kind.parse else table.reshape(len(texts), *kind.shape)
            return np.ascontiguousarray(field.convert(rows, len(texts)))
    return None


def _value(field: Field, text: str, look_up: Callable[[str], int]) -> Any:
    kind = field.type
    if kind.holds:
        return _object(kind.holds, text)
    if kind.asset:
        return 0 if text.casefold() == NONE else look_up(text[1:-1] if _is_quoted(text) else text)
    if kind.choices:
        return _choice(kind.choices, text)
    if kind.vector is Quat and text.split()[0].casefold() in _AXES:
        return _turn(text)
    if kind is ENTITY:
        return -1 if text.casefold() == NONE else look_up(text)
    parts: list[Any]
    if holds_entities(field):
        names = [name.strip() for name in text.split(SEPARATOR)]
        parts = [-1 if name.casefold() == NONE else look_up(name) for name in names]
    elif kind.parse:
        try:
            given: Any = [_float(word) for word in _words(text)]
        except ValueError:
            given = text
        parts = np.ravel(kind.parse(given)).tolist()
    elif kind.dtype.kind in "iu":
        parts = [_whole(word, field.low, field.high) for word in (_words(text) if kind.shape else [text])]
    else:
        parts = list(
            map(_float if kind.dtype.kind == "f" else _truth, _words(text) if kind.shape else [text])
        )
    size = math.prod(kind.shape)
    if len(parts) == 1 and kind.vector is not Quat:
        parts *= size
    if len(parts) != size:
        other = ", or degrees as in 'yaw 90 pitch -10'" if kind.vector is Quat else ""
        raise ValueError(f"takes {size} values{other}, and {shown(text)} has {len(parts)}")
    return (
        np.reshape(np.array(parts, object), kind.shape).tolist()
        if len(kind.shape) > 1
        else (parts if kind.shape else parts[0])
    )


def _words(text: str) -> list[str]:
    """Blanks or commas part the numbers, but not both, since a comma might be a decimal one."""
    inner = text[1:-1] if text[0] + text[-1] in ("()", "[]") else text
    return [word.strip() for word in inner.split(",")] if "," in inner else inner.split()


def _float(word: str) -> float:
    try:
        number = float(word.replace("\u2212", "-"))
    except ValueError:
        hint = "; decimals take a point" if "," in word or len(word.split()) > 1 else ""
        raise ValueError(f"takes a number, not {shown(word)}{hint}") from None
    if math.isinf(number) and "inf" not in word.casefold():
        raise ValueError(f"cannot hold a number as large as {shown(word)}")
    return number


def _whole(word: str, low: int, high: int) -> int:
    if not (match := _WHOLE.fullmatch(word.replace("\u2212", "-"))):
        raise ValueError(f"takes a whole number, not {shown(word)}")
    number = int(match[1]) if match[1] else int(match[2], 0)
    if not low <= number <= high:
        raise ValueError(f"must be from {low} to {high}, not {number}")
    return number


def _truth(word: str) -> bool:
    if word.casefold() not in _TRUTHS:
        raise ValueError(f"takes true or false, not {shown(word)}")
    return _TRUTHS[word.casefold()]


def _choice(choices: type[enum.IntEnum | enum.IntFlag], text: str) -> int:
    members = choices.__members__
    total = 0
    for word in map(str.strip, text.split(SEPARATOR) if issubclass(choices, enum.IntFlag) else [text]):
        name = (
            word
            if word in members
            else next((each for each in members if folded(each) == folded(word)), None)
        )
        if name is None and not _WHOLE.fullmatch(word):
            known = ", ".join(members)
            raise ValueError(f"must be one of {known:.200}, not {shown(word)}.{nearest(word, members)}")
        total |= _whole(word, -(1 << 31), (1 << 31) - 1) if name is None else members[name].value
    return total


def _turn(text: str) -> list[float]:
    words = text.casefold().split()
    degrees = dict(zip(words[::2], words[1::2], strict=False))
    if 2 * len(degrees) != len(words) or degrees.keys() - _AXES:
        raise ValueError(f"takes degrees as in 'yaw 90 pitch -10 roll 0', not {shown(text)}")
    angles = [_float(degrees[name]) if name in degrees else 0.0 for name in _AXES]
    if not all(map(math.isfinite, angles)):
        raise ValueError(f"takes finite angles, not {shown(text)}")
    halves = [math.radians(angle % 720) / 2 for angle in angles]
    (sr, sp, sy), (cr, cp, cy) = map(math.sin, halves), map(math.cos, halves)
    return [
        cy * sp * cr + sy * cp * sr,
        sy * cp * cr - cy * sp * sr,
        cy * cp * sr - sy * sp * cr,
        cy * cp * cr + sy * sp * sr,
    ]


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] == '"'


def _object(holds: type, text: str) -> Any:
    try:
        if holds is str:
            return json.loads(text) if _is_quoted(text) else text
        if holds is bytes:
            return base64.b64decode(text.strip('"'), validate=True)
        if text.startswith(_EXACT):
            value = decode(json.loads(text[1:]), [])
        else:
            value = json.loads(text)
            value = holds(value) if holds in (tuple, set) and isinstance(value, list) else value
    except (ValueError, TypeError, LookupError, RecursionError, OverflowError):
        if holds in (str, object):
            return text
        value = None
    if not isinstance(value, holds):
        form = "base64" if holds is bytes else "JSON"
        raise ValueError(f"takes a {holds.__name__} in {form}, not {shown(text)}")
    return value


def is_plain(text: Any) -> bool:
    """Whether a line can hold this text as it is."""
    return isinstance(text, str) and text.isprintable() and text == visible(text).strip() != ""


def write_column(field: Field, column: Array, name_of: Callable[[int], str]) -> list[str]:
    """The inverse of `read_column`."""
    kind = field.type
    if kind.holds:
        return [_object_text(kind.holds, value) for value in column]
    if kind.dtype.kind == "f":
        cells = column.astype(str).astype(object)
        # Reading rounds twice, by way of a double, and a few of the shortest spellings do not survive that.
        lost = cells.astype(np.float64).astype(kind.dtype) != column
        cells[lost] = [repr(each) for each in column[lost].tolist()]
        cells = np.array([cell.removesuffix(".0") for cell in cells.flat], object)
    else:
        spell = name_of if kind.asset or holds_entities(field) else lambda value: _word(field, value)
        present, positions = np.unique(column.ravel(), return_inverse=True)
        cells = np.array([spell(value) for value in present.tolist()], object)[positions]
    joint = f" {SEPARATOR} " if holds_entities(field) else " "
    return list(map(joint.join, cells.reshape(len(column), math.prod(kind.shape)).tolist()))


def _word(field: Field, value: int) -> str:
    if field.type.choices is None:
        return str(value).lower()
    name = field.type.choices(value).name
    return name if name and _choice(field.type.choices, name) == value else str(value)


def _object_text(holds: type, value: Any) -> str:
    if holds is str:
        return value if is_plain(value) and not _is_quoted(value) else json.dumps(value)
    if holds is bytes:
        return f'"{base64.b64encode(value).decode()}"'
    exact = encode(value)
    with contextlib.suppress(TypeError, ValueError):
        plain = json.dumps(value)
        if encode(_object(holds, plain)) == exact:
            return plain
    return _EXACT + json.dumps(exact)
