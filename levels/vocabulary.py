"""Which class and which field a word in a file stands for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from serried.ecs import World
from serried.ecs.errors import InvalidType, InvalidValue
from serried.ecs.plugin import Field, Schema, all_declared, role_of
from serried.levels.names import folded, nearest

Aliases = Mapping[str, type | str]


def checked_aliases(aliases: Any) -> dict[str, type | str]:
    if not isinstance(aliases, Mapping):
        raise InvalidType(f"`aliases` is a dict such as {{'CLight': Light}}, not {aliases!r:.60}")
    for word, meaning in aliases.items():
        if not isinstance(word, str) or not (isinstance(meaning, str) or role_of(meaning)):
            raise InvalidType(
                f"an alias maps a name to a component or a name, not {word!r} to {meaning!r:.60}"
            )
    return dict(aliases)


class Vocabulary:
    """Aliases come first, then the classes that the world uses, then all others, the newest first.

    At each step a user's class hides the engine's of the same name, which stays as `serried.Name`.
    """

    def __init__(self, world: World, aliases: Aliases, role: str = "component") -> None:
        used = [schema for schema in world.tables.schemas.values() if schema.role == role]
        self._exact: dict[str, Schema] = {}
        self._loose: dict[str, Schema] = {}
        self._fields: dict[Schema, dict[str, Field]] = {}
        for schemas in used, all_declared(role):
            spellings = [(each.name, each) for each in schemas] + [(each.label, each) for each in schemas]
            for word, schema in spellings + [(old, each) for each in schemas for old in each.old_names]:
                self._exact.setdefault(word, schema)
                self._loose.setdefault(folded(word), schema)
        self._field_aliases: list[tuple[str, str, str]] = []
        for word, meaning in aliases.items():
            owner, dot, key = word.rpartition(".")
            if dot and isinstance(meaning, str):
                self._field_aliases.append((owner, key, meaning))
                continue
            found = self.find(meaning) if isinstance(meaning, str) else vars(meaning)["__schema__"]
            if found is not None and found.role == role:
                self._exact[word] = self._loose[folded(word)] = found

    def find(self, word: str) -> Schema | None:
        return self._exact.get(word) or self._loose.get(folded(word.rstrip(":")))

    def hint(self, word: str) -> str:
        return nearest(word, (each for each in self._exact if not each.startswith(("_", "serried."))))

    def field(self, schema: Schema, key: str) -> Field | None:
        if schema not in self._fields:
            loose = {folded(old): each for each in schema.fields for old in each.options.renamed_from}
            loose |= {folded(each.name): each for each in schema.fields}
            for owner, alias, name in self._field_aliases:
                if self.find(owner) is schema:
                    if name not in schema.by_name:
                        raise InvalidValue(f"the alias '{owner}.{alias}': {schema.unknown_field(name)}")
                    loose[folded(alias)] = schema.by_name[name]
            self._fields[schema] = loose
        return schema.by_name.get(key) or self._fields[schema].get(folded(key.rstrip(":")))
