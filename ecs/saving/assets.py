"""Assets in a document: a name as a name, and any other whole or, in a snapshot, by reference."""

from __future__ import annotations

import dataclasses
from typing import Any, Literal

import numpy as np

from serried.ecs.errors import Missing, SerriedError
from serried.ecs.resources import Saved
from serried.ecs.saving.objects import Undeclared, decode, encode
from serried.ecs.schema.asset import Asset, asset_classes, asset_fields, name_in_saves
from serried.ecs.schema.asset_table import AssetTable

Use = Literal["save", "snapshot", "hash"]


def state_for(use: Use, owner: Saved) -> dict[str, Any]:
    """A method `snapshot_state` or `hash_state` stands in for `save_state`, if there is one."""
    return getattr(owner, f"{use}_state", owner.save_state)()


class AssetWriter:
    """Lists assets and their arrays, each once, and after all that it refers to."""

    def __init__(self, use: Use = "save") -> None:
        self._use = use
        self.contents: list[Any] = []
        self._places: dict[int, int] = {}
        self.states: list[Any] = []  # Of the assets that are edited in place: a reference and its arrays.
        self._stated: set[int | tuple[type, str]] = set()

    def with_state(self, value: Asset, reference: Any) -> Any:
        if isinstance(value, Saved) and id(value) not in self._stated:
            self._stated.add(id(value))
            state = state_for(self._use, value)
            # An array that is one of its fields is in a file already.
            state = {key: each for key, each in state.items() if id(each) not in self._places}
            if state:
                self.states.append([reference, state])
        return reference

    def with_named_state(self, table: AssetTable, kind: type[Asset], name: str) -> str:
        """A plugin saves its own. A look-up may read a file, so kinds that have no state are passed over."""
        if name not in table._residents and any(issubclass(c, Saved) for c in (kind, *asset_classes(kind))):
            try:
                asset = table.resolve(name, kind)
            except SerriedError:
                return name
            if isinstance(asset, Saved) and (type(asset), name) not in self._stated:
                self._stated.add((type(asset), name))
                reference = {"class": name_in_saves(type(asset)), "name": name}
                self.states.append([reference, state_for(self._use, asset)])
        return name

    def reference(self, value: Any) -> Any:
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return encode(tuple(value), self.reference)  # The asset's `check` gives it its class again.
        is_array = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        if not (is_array or isinstance(value, Asset)):
            return None
        if id(value) not in self._places:
            self.contents.append(value if is_array else self._whole(value))
            self._places[id(value)] = len(self.contents) - 1
        return ["shared", self._places[id(value)]]

    def _whole(self, asset: Asset) -> dict[str, Any]:
        fields = {name: encode(value, self.reference) for name, value in asset_fields(asset).items()}
        return {"class": name_in_saves(type(asset)), "fields": fields}


def _class_of(stored: dict[str, Any]) -> Any:
    if (cls := {name_in_saves(each): each for each in asset_classes()}.get(stored["class"])) is None:
        raise Missing(f"it has an asset of class '{stored['class']}', which this program does not declare")
    return cls


def owner_of_state(reference: Any, shared: list[Any], table: AssetTable, skip_unknown: bool = False) -> Any:
    try:
        if isinstance(reference, dict):
            return table.resolve(str(reference["name"]), _class_of(reference))
        return decode(reference, shared)
    except Missing as error:
        if isinstance(reference, dict) and not skip_unknown:
            raise
        return Undeclared(str(error))


def revived(contents: list[Any]) -> list[Any]:
    """The inverse of `AssetWriter`. A new field starts at its default, and a lost one is dropped."""
    made: list[Any] = []
    for stored in contents:
        if isinstance(stored, np.ndarray):
            made.append(stored.copy())
            continue
        try:
            cls = _class_of(stored)
            names = stored["fields"].keys() & {each.name for each in dataclasses.fields(cls)}
            fields = {name: decode(stored["fields"][name], made) for name in names}
        except Missing as error:
            made.append(Undeclared(str(error)))
        else:
            made.append(cls(**fields))
    return made
