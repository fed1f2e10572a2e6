"""What a snapshot keeps of states: a shallow copy of each mutable thing that they reach.

Putting those back in place keeps every identity, so shared lists and cycles need no care.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import random
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from serried.game.saving.classes import STATES, attributes_of, is_attributes_alone, slots_of, unsaved_of
from serried.kernels.vectors import Vector

Undo = list[tuple[Callable[[Any, Any], object], Any, Any]]  # How to put back, into what, and the contents.
# Given a thing, it notes what will put that back, and returns what the thing holds.
Keeper = Callable[[Any, Undo], Iterable[Any]]
_HOLDERS = bytes, tuple
_MAX_RECORD = 16  # Fields, among which to look for a snapshot.


def _is_snapshot(value: Any) -> bool:
    """Rewinding what holds one, be it as its last item, would throw away the means of rewinding again."""
    if isinstance(value, tuple):  # Such as a tick and its snapshot.
        return bool(len(value) <= _MAX_RECORD and any(map(_is_snapshot, value)))
    return isinstance(value, bytes) and value.startswith(b"SERRIED")


def _is_history(last: Any) -> bool:
    """Given a container's last item. Were its items kept, each snapshot would keep all the earlier alive."""
    if isinstance(last, bytes | tuple):
        return _is_snapshot(last)
    if isinstance(last, types.SimpleNamespace) or dataclasses.is_dataclass(type(last)):
        last = {} if isinstance(last, STATES) else attributes_of(last, getattr(last, "__slots__", ()))
    return isinstance(last, dict) and len(last) <= _MAX_RECORD and _is_snapshot(tuple(last.values()))


def _refill(target: Any, contents: Any) -> None:
    if not (target and _is_history(target[-1])):
        target.clear()
        target.extend(contents)


def _update(target: Any, contents: Any) -> None:
    if not (target and isinstance(target, dict) and _is_history(next(reversed(target.values())))):
        target.clear()
        target.update(contents)


def _keep_sequence(thing: Any, undo: Undo) -> Iterable[Any]:
    if thing and _is_history(thing[-1]):
        return ()
    undo.append((_refill, thing, contents := tuple(thing)))
    return contents


def _keep_set(thing: Any, undo: Undo) -> Iterable[Any]:
    undo.append((_update, thing, contents := thing.copy()))
    return contents


def _keep_dict(thing: Any, undo: Undo) -> Iterable[Any]:
    if thing and _is_history(next(reversed(thing.values()))):
        return ()
    undo.append((_update, thing, contents := dict(thing.items())))
    return [*contents, *contents.values()]


def _keep_array(thing: Any, undo: Undo) -> Iterable[Any]:
    # A view of a column is the world's to rewind.
    is_own = thing.base is None or (isinstance(thing.base, np.ndarray) and thing.base.base is None)
    if is_own and thing.flags.writeable:
        undo.append((np.copyto, thing, thing.copy()))
    return ()


def _put_vector(vector: Vector, parts: tuple[Any, ...]) -> None:
    if vector != parts:
        Vector.__init__(vector, *parts)  # Assigning would write through to the field that it came from.


def _keep_vector(thing: Any, undo: Undo) -> Iterable[Any]:
    undo.append((_put_vector, thing, tuple(thing)))
    return ()


def _keep_dice(thing: Any, undo: Undo) -> Iterable[Any]:
    undo.append((random.Random.setstate, thing, thing.getstate()))
    return ()


def _keep_generator(thing: Any, undo: Undo) -> Iterable[Any]:
    undo.append(
        (lambda bits, state: setattr(bits, "state", state), thing.bit_generator, thing.bit_generator.state)
    )
    return ()


class _AttributeKeeper:
    def __init__(self, cls: type, left_alone: frozenset[str] = frozenset()) -> None:
        self._slots, self._unsaved = slots_of(cls), unsaved_of(cls) | left_alone

    def _spared(self, attributes: dict[str, Any]) -> frozenset[str]:
        holders = [name for name, each in attributes.items() if isinstance(each, _HOLDERS)]
        return (
            self._unsaved.union(n for n in holders if _is_snapshot(attributes[n]))
            if holders
            else self._unsaved
        )

    def __call__(self, thing: Any, undo: Undo) -> Iterable[Any]:
        kept = attributes_of(thing, self._slots)
        for name in self._spared(kept):
            kept.pop(name, None)
        undo.append((self._put_back, thing, kept))
        return kept.values()

    def _put_back(self, thing: Any, kept: dict[str, Any]) -> None:
        spared = self._spared(now := attributes_of(thing, self._slots))
        for name in now.keys() - kept.keys() - spared:
            object.__delattr__(thing, name)
        if kept and not (self._slots or spared):
            return vars(thing).update(kept)
        for name in (each for each in kept if each not in spared):
            if name in self._slots:
                object.__setattr__(thing, name, kept[name])
            else:
                vars(thing)[name] = kept[name]


_KEEPERS: list[tuple[Any, Keeper | None]] = [
    (enum.Enum | type, None),
    (list | collections.deque | bytearray, _keep_sequence),
    (dict, _keep_dict),
    (set, _keep_set),
    (tuple | frozenset, lambda thing, undo: thing),
    (Vector, _keep_vector),
    (np.ndarray, _keep_array),
    (random.SystemRandom, None),
    (random.Random, _keep_dice),
    (np.random.Generator, _keep_generator),
    (types.MethodType, lambda thing, undo: [thing.__self__]),
    (functools.partial, lambda thing, undo: [thing.func, *thing.args, *thing.keywords.values()]),
]


class Rewinder:
    """Any other thing, such as an entity, an asset or a file, is kept by reference."""

    def __init__(self) -> None:
        self._keepers: dict[type, Keeper | None] = {}

    def _keeper_for(self, cls: type) -> Keeper | None:
        for kinds, keeper in _KEEPERS:
            if issubclass(cls, kinds):
                return keeper
        return _AttributeKeeper(cls) if cls is types.SimpleNamespace or is_attributes_alone(cls) else None

    def keep(self, first: object, left_alone: frozenset[str], others: Iterable[Any]) -> Undo:
        """`left_alone` names attributes of `first`."""
        undo: Undo = []
        keepers, seen = self._keepers, {id(first)}
        waiting = [*_AttributeKeeper(type(first), left_alone)(first, undo), *others]
        for thing in waiting:
            try:
                keeper = keepers[type(thing)]
            except KeyError:
                keeper = keepers[type(thing)] = self._keeper_for(type(thing))
            if keeper is not None and id(thing) not in seen:
                seen.add(id(thing))
                waiting += keeper(thing, undo)
        return undo


def put_back(undo: Undo) -> None:
    """What is held comes before what holds it, since a set or a dict may hash it."""
    for put, thing, contents in reversed(undo):
        put(thing, contents)
