"""Where guns and spawners find their prefabs, and the making of those in the maker's own world."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from serried.ecs import World, entity_name
from serried.ecs.errors import InvalidType, Missing, SerriedError, suggest
from serried.ecs.plugin import Schema, schema_of
from serried.kernels.records import Array
from serried.systems.things.locality import worlds_of
from serried.systems.worlds.worlds import Worlds


class _Listed:
    """Lists of components by name, asked as an `sr.Prefabs` is."""

    def __init__(self, prefabs: Mapping[Any, Any]) -> None:
        self._fields = {name: _fields_by_class(name, parts) for name, parts in prefabs.items()}

    def _components(
        self, world: World, name: str, overrides: tuple[Any, ...], count: int
    ) -> tuple[list[Any], list[Schema]]:
        if name not in self._fields:
            hint = suggest(name, self._fields) or " Give it to sr.things.Things(prefabs)."
            raise Missing(f"there is no prefab '{name}'.{hint}")
        merged = dict(self._fields[name])
        for each in overrides:
            merged[type(each)] = merged.get(type(each), {}) | vars(each)
        return [cls(**fields) for cls, fields in merged.items()], []


def _fields_by_class(name: Any, parts: Any) -> dict[type, dict[str, Any]]:
    if not isinstance(name, str) or not isinstance(parts, list | tuple):
        raise InvalidType(f"a prefab is a name and a list of components, not {name!r:.40} and {parts!r:.40}")
    given = [schema_of(each).cls() if isinstance(each, type) else each for each in parts]
    return {schema_of(type(each)).cls: dict(vars(each)) for each in given}


class Catalogue:
    """A resource. `makers` has the emitter of each entity to be made, and errors name the first."""

    def __init__(self, prefabs: Any) -> None:
        self.use(prefabs)

    def use(self, prefabs: Any) -> None:
        self._prefabs = _Listed(prefabs) if isinstance(prefabs, Mapping) else prefabs
        if not hasattr(self._prefabs, "_components"):
            raise InvalidType(
                f"`prefabs` is an sr.Prefabs or a dict of lists of components, not {prefabs!r:.60}"
            )

    def source(self) -> Any:
        """What an equal one can be made from."""
        if not isinstance(self._prefabs, _Listed):
            return self._prefabs
        listed = self._prefabs._fields.items()
        return {name: [cls(**fields) for cls, fields in parts.items()] for name, parts in listed}

    def classes(self, world: World, name: str, makers: Array) -> set[type]:
        with _blamed_on(makers):
            return set(map(type, self._prefabs._components(world, name, (), 1)[0]))

    def spawn(self, world: World, name: str | None, makers: Array, *overrides: Any) -> None:
        """One of the `batches`. With no name it makes entities of the overrides alone."""
        with _blamed_on(makers):
            components, disabled = list(overrides), list[Schema]()
            if name is not None:
                components, disabled = self._prefabs._components(world, name, overrides, len(makers))
            if worlds_of(world, makers[:1])[0] < 0:
                ids = world.spawn_batch(len(makers), *components)
            else:
                ids = world.resource(Worlds).spawn(*components, which=worlds_of(world, makers))
            for schema in disabled:
                world.disable(ids, schema.cls)


def batches(world: World, names: Any, makers: Array) -> Iterator[tuple[str, Array]]:
    """The rows that can be made in one call: those of one prefab, in the `Worlds` or outside them."""
    distinct, has_worlds = sorted(set(names.tolist())), world.tables.partition.worlds
    for name in distinct:
        rows = np.flatnonzero(names == name) if len(distinct) > 1 else np.arange(len(names))
        if has_worlds:
            is_shared = worlds_of(world, makers[rows]) < 0
            yield from ((name, each) for each in (rows[is_shared], rows[~is_shared]) if len(each))
        else:
            yield name, rows


@contextlib.contextmanager
def _blamed_on(makers: Array) -> Iterator[None]:
    try:
        yield
    except SerriedError as error:
        raise type(error)(f"entity {entity_name(makers[0])}: {error}") from None
