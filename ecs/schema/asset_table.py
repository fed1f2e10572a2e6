"""The numbers that stand for assets in a world's columns."""

from __future__ import annotations

import numbers
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue, Missing
from serried.ecs.schema.asset import Asset, give_name
from serried.ecs.schema.fields import Field, Rejection
from serried.kernels.records import Array

Named = tuple[type[Asset], str]
_FEW_NAMES = 8


class AssetTable:
    """`world.assets`. Number 0 is None. No number is reused or is part of the state: a load assigns its own.

    It keeps an asset alive for as long as a column holds its number.
    """

    def __init__(self) -> None:
        # Finds an asset by its class and name. Installing `sr.Assets` sets it.
        self.library: Callable[[type[Asset], str], Asset] | None = None
        self.limit = 1  # Above every number.
        self._residents: dict[str, Asset] = {}
        self._assets: weakref.WeakValueDictionary[int, Asset] = weakref.WeakValueDictionary()
        self._numbers: weakref.WeakKeyDictionary[Asset, int] = weakref.WeakKeyDictionary()
        self._names: dict[int, Named] = {}
        self._by_name: dict[Named, int] = {}
        self._held: dict[int, Asset] = {}
        self._pinned: set[int] = set()
        self.is_known: Callable[[str], bool] = lambda name: True  # To the library, without loading it.
        self._room_for_names = _FEW_NAMES

    def __repr__(self) -> str:
        return f"<table of {len(self._assets):,} assets and {len(self._names):,} names>"

    def number_of(self, asset: Asset | str, kind: type[Asset] = Asset) -> int:
        """What a view or compiled code has in place of this asset, or of this name in a field of `kind`."""
        if not isinstance(asset, kind | str) or (isinstance(asset, str) and kind is Asset):
            raise InvalidType(f"number_of takes an asset, or a name and its class, not {asset!r:.80}")
        self._pinned.add(number := self.intern(kind, asset))
        return number

    def __getitem__(self, number: int) -> Any:
        """The asset, or None. A name is looked up now, so it follows a reload."""
        entry = self.entry(number)
        return self.resolve(entry, self._names[number][0]) if isinstance(entry, str) else entry

    def resolve(self, entry: Any, kind: type[Asset]) -> Any:
        """The asset that a field's value stands for, be that a name, an asset or None."""
        if not isinstance(entry, str):
            return entry
        if isinstance(self._residents.get(entry), kind):
            return self._residents[entry]
        if self.library is None:
            raise Missing(f"this world has no library in which to find '{entry}'; install an sr.Assets")
        return self.library(kind, entry)

    def adopt(self, name: str, asset: Asset) -> None:
        """An asset that a plugin owns goes into saves by name, so that a load finds the plugin's own."""
        give_name(asset, name)
        self._residents[name] = asset

    def entry(self, number: int) -> Asset | str | None:
        """What was given for a number: an asset, a name or None."""
        if number in self._names:
            return self._names[number][1]
        if (asset := self._assets.get(number)) is None and number:
            raise InvalidValue(f"{number} is not the number of an asset; see world.assets.number_of()")
        return asset

    def entries(self, column: Array) -> Array:
        """The `entry` of each number."""
        present, positions = np.unique(column, return_inverse=True)
        return np.fromiter(map(self.entry, present.tolist()), object, len(present)).take(positions)

    def _portable_name(self, number: int) -> tuple[str, str]:
        """What another world that holds the same asset would say too."""
        if number in self._names:
            return "name", self._names[number][1]
        return "class", type(self._assets.get(number)).__qualname__

    def _reinstate(self, held: dict[int, Asset], names: dict[int, Named]) -> None:
        """Make good again the numbers of an earlier moment, given what `_held` and `_names` had then."""
        self._held.update(held)
        for number in names.keys() - self._names.keys():
            self._names[number] = names[number]
            self._by_name.setdefault(names[number], number)

    def _numbers_in(self, column: Array) -> list[int]:
        # Counting is quicker than sorting, until a long game has made the numbers large.
        if len(column) and not (column.min() >= 0 and column.max() < min(self.limit, 4 * len(column))):
            return np.unique(column).tolist()
        return np.flatnonzero(np.bincount(column)).tolist()

    def intern(self, kind: type[Asset], value: Any) -> int:
        """As `number_of`, but the number lasts only while a column holds it or the asset lives."""
        if isinstance(value, Asset) and not self._is_in_library(kind, value):
            number = self._numbers.setdefault(value, self.limit)
            self._assets[number] = self._held[number] = value
        else:
            named = kind, str(getattr(value, "name", value))
            number = self._by_name.setdefault(named, self.limit)
            self._names[number] = named
        self.limit = max(self.limit, number + 1)
        return number

    def _is_in_library(self, kind: type[Asset], asset: Asset) -> bool:
        if self._residents.get(asset.name or "") is asset:
            return True
        try:
            return bool(asset.name and self.library and self.library(kind, asset.name) is asset)
        except Missing:
            return False

    def _numbered(self, field: Field, value: Any) -> Any:
        """A field's value, which may be many, as numbers."""
        if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
            for number in np.unique(value).tolist():
                self._one(field, number)
            return value
        if not isinstance(value, list | tuple | np.ndarray):
            return self._one(field, value)
        try:
            known = {each: self._one(field, each) for each in dict.fromkeys(value)}
        except TypeError:
            raise self._misfit(field, value) from None
        return np.fromiter(map(known.__getitem__, value), np.int32, len(value))

    def _one(self, field: Field, value: Any) -> int:
        kind: Any = field.asset
        if value is None:
            return 0
        if isinstance(value, kind | str):
            return self.intern(kind, value)
        if isinstance(value, numbers.Integral) and not isinstance(value, bool):
            named = self._names.get(number := int(value))
            if not number or (named and issubclass(named[0], kind)):
                return number
            if isinstance(asset := self._assets.get(number), kind):
                self._held[number] = asset
                return number
        raise self._misfit(field, value)

    def _misfit(self, field: Field, value: Any) -> Rejection:
        return Rejection(field, InvalidType, f"holds a {field.type.name} or its name, not {value!r:.60}")

    def _release_unused(self, columns: Iterable[Array]) -> None:
        used = self._pinned.union(*map(self._numbers_in, columns))
        self._held = {number: asset for number in used if (asset := self._assets.get(number)) is not None}
        if len(self._names) > self._room_for_names:
            # Only those that lead nowhere, so a number that a program has put aside stays good.
            for number in self._names.keys() - used:
                if (name := self._names[number][1]) not in self._residents and not self.is_known(name):
                    del self._by_name[self._names.pop(number)]
            self._room_for_names = max(2 * len(self._names), _FEW_NAMES)
