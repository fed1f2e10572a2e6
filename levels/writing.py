"""From a world back to a level that names its components."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from serried.ecs import World, checks, entity_name
from serried.ecs.errors import InvalidValue
from serried.ecs.files import PathLike, write_atomically
from serried.ecs.plugin import (
    INDEX_MASK,
    Field,
    NotPlainData,
    Rejection,
    Schema,
    Table,
    all_declared,
    encode,
    schema_of,
)
from serried.kernels.records import Array
from serried.levels.draft import LABEL
from serried.levels.lines import MAX_BYTES, MAX_ENTITIES, VERSION
from serried.levels.names import folded
from serried.levels.spelling import NONE, SEPARATOR, is_plain, write_column
from serried.levels.staging import ENABLED, IDENTITY, PROPERTIES, names_in
from serried.levels.syntax import MAX_PROPERTIES
from serried.levels.vocabulary import Vocabulary

_INDENT = "\n    "


def save_level(world: World, path: PathLike, entities: Any = None, *, without: Iterable[type] = ()) -> None:
    """Write all entities, or some, as a level that needs no prefabs and loads equal.

    Fields at their defaults, and the components in `without`, are left out. If a value has no spelling,
    such as an asset with no name, it raises and the file is untouched.
    """
    live = checks.instance("the world", world, World).tables.live
    if entities is None:
        ids = live[live > 0]
    else:
        ids = np.atleast_1d(world.tables.living(entities))
        ids = ids[np.sort(np.unique(ids, return_index=True)[1])]
    if len(ids) > MAX_ENTITIES:
        raise InvalidValue(f"cannot write {len(ids):,} entities; a level holds at most {MAX_ENTITIES:,}")
    text = _Writer(world, ids, frozenset(map(schema_of, without))).text().encode()
    if len(text) > MAX_BYTES:
        raise InvalidValue(f"the level would have {len(text):,} bytes, and the limit is {MAX_BYTES:,}")
    write_atomically(path, [text])


def _fits_header(name: str, kind: str) -> bool:
    is_name = is_plain(name) and not name.startswith((LABEL, "#", "//")) and name.casefold() != NONE
    is_type = is_plain(kind) and kind[0] != "[" and kind[-1] != "]"
    return is_name and is_type and ":" not in name and SEPARATOR not in name


class _Writer:
    def __init__(self, world: World, ids: Array, without: frozenset[Schema]) -> None:
        self._world, self._ids, self._without = world, ids, without
        self._vocabulary = Vocabulary(world, {})
        self._labels = collections.Counter(folded(schema.label) for schema in all_declared("component"))
        names, self._types = np.full((2, len(ids)), "", object)
        known = world.is_enabled(ids, IDENTITY.cls) & (IDENTITY not in without)
        identities = world.read(ids[known], IDENTITY.cls)
        names[known], self._types[known] = identities.name, identities.type
        uses = collections.Counter[str](names)
        fits = [
            uses[name] == 1 and _fits_header(name, kind)
            for name, kind in zip(names, self._types, strict=True)
        ]
        self._in_header = np.array(fits, np.bool_)
        self._names = names
        for at in np.flatnonzero(~self._in_header).tolist():
            names[at] = f"{LABEL}{at + 1}"
            self._types[at] = self._types[at] if _fits_header("a", self._types[at]) else "Entity"
        self._position = np.full(world.index_limit, -1)
        self._position[ids & INDEX_MASK] = np.arange(len(ids))

    def text(self) -> str:
        blocks = self._names + " : " + self._types
        for table, which, rows in self._world.tables.group(self._ids):
            members = np.arange(len(self._ids))[which]
            for schema in table.ordered:
                if schema not in self._without:
                    blocks[members] += self._section(table, schema, members, rows)
        for at, block in enumerate(blocks):
            if block.count("\n") > MAX_PROPERTIES:
                raise self._unwritable(at, f"it has more than {MAX_PROPERTIES:,} components and properties")
        return "\n\n".join([f"# serried level {VERSION}", *blocks]) + "\n"

    def _unwritable(self, member: int, cause: str) -> InvalidValue:
        name = f" ('{self._names[member]}')" if self._in_header[member] else ""
        return InvalidValue(f"cannot write entity {entity_name(self._ids[member])}{name}: {cause}")

    def _section(self, table: Table, schema: Schema, members: Array, rows: Array) -> Array:
        is_clear = self._labels[folded(schema.label)] == 1 and schema.name.endswith(schema.label)
        section = np.full(len(rows), _INDENT + (schema.label if is_clear else schema.name), object)
        is_off = ~self._world.is_enabled(self._ids[members], schema.cls)
        section[is_off] += f"{_INDENT}    {ENABLED} false"
        wanted = np.ones(len(rows), np.bool_)
        if schema is IDENTITY:
            wanted = ~self._in_header[members]
            section[~wanted] = ""
        for field in schema.fields:
            if not field.options.saved:
                continue
            column = table.expose(field)[rows]
            if schema is PROPERTIES:
                plain = np.array([self._plain(each) for each in column], object)
                wanted = is_off | (plain == "")
                section[~wanted] = plain[~wanted]
            try:
                # An entity with a label must be told its type, since its header's is only a stand-in.
                at = np.flatnonzero(wanted & (True if schema is IDENTITY else _is_set(field, column)))
                if not (field.asset or field.is_object):
                    field.convert(column[at], len(at))  # Arithmetic in place can leave what a load refuses.
                name_of = self._asset if field.asset else self._entity
                texts = np.array(write_column(field, column[at], name_of), object)
            except Rejection as rejection:
                raise self._unwritable(members[at[rejection.row or 0]], str(rejection.about(""))) from None
            except (NotPlainData, _Nameless) as error:
                culprit = members[_first_with(column, error)]
                advice = f"leave it out with without=[{schema.label}]"
                raise self._unwritable(culprit, f"{field.label} holds {error.args[0]}; {advice}") from None
            section[at] += f"{_INDENT}    {field.name} " + texts
        return section

    def _plain(self, components: dict[Any, Any]) -> str:
        """Kept components as the file had them, or "" if they would not come back so."""
        lines = []
        for name, properties in components.items():
            if not (_is_word(name) and type(properties) is dict) or self._vocabulary.find(name):
                return ""
            if not all(_is_word(key) and is_plain(text) for key, text in properties.items()):
                return ""
            lines += [name, *(f"    {key} {text}" for key, text in properties.items())]
        return "".join(_INDENT + line for line in lines)

    @functools.cached_property
    def _outsiders(self) -> dict[int, str]:
        taken = {name.casefold() for name in self._names}
        named = names_in(self._world).index.items()
        return {
            entity: name for name, entity in named if _fits_header(name, "a") and name.casefold() not in taken
        }

    def _entity(self, entity: int) -> str:
        if not self._world.is_alive(entity):
            return NONE
        if (member := self._position[entity & INDEX_MASK]) >= 0:
            return self._names[member]
        if entity not in self._outsiders:
            raise _Nameless(
                f"entity {entity_name(entity)}, which is not written and has no name of its own", entity
            )
        return self._outsiders[entity]

    def _asset(self, number: int) -> str:
        entry = self._world.assets.entry(number)
        if not (isinstance(entry, str) and entry.isprintable()):
            raise _Nameless(f"{entry!r}, which is in no library and so has no name", number)
        return entry if is_plain(entry) and entry.casefold() != NONE and entry[0] != '"' else f'"{entry}"'


class _Nameless(Exception):
    """What it is in words, and its number."""


def _is_word(text: Any) -> bool:
    return is_plain(text) and " " not in text and ":" not in text and not text.startswith(("#", "//"))


def _is_set(field: Field, column: Array) -> Array:
    if field.is_object:
        if field.type.holds in (str, bytes):
            return np.array([each != field.default for each in column], np.bool_)
        default = repr(encode(field.default))
        return np.array([repr(encode(each)) != default for each in column], np.bool_)
    cells = np.ascontiguousarray(column).view(np.uint8).reshape(len(column), -1)
    return (cells != np.frombuffer(field.default_cell, np.uint8)).any(axis=1)


def _first_with(column: Array, error: Exception) -> int:
    if isinstance(error, _Nameless):
        return int(np.argwhere(column == error.args[1])[0][0])
    for row, value in enumerate(column):
        try:
            encode(value)
        except NotPlainData:
            return row
    return 0
