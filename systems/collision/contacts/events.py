"""Contacts as users see them: arrays after a step, and messages in the next."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from serried.ecs import EntityId, World, f32, message, vec3
from serried.ecs.errors import InvalidState
from serried.ecs.plugin import as_ids
from serried.kernels.records import Array
from serried.systems.collision.contacts.cache import ContactCache
from serried.systems.collision.contacts.records import IN_GROUP, SENSED, TOUCHING, WAS_TOUCHING, Contacts
from serried.systems.collision.contacts.saved_form import Columns


@message
class _ContactMessage:
    other: EntityId
    point: vec3
    normal: vec3  # Away from `other`: up, for an entity that stands on it.
    depth: f32
    impulse: f32
    sensor: bool


@message
class ContactBegin(_ContactMessage):
    """Sent to each of two entities that have started to touch. Its fields are those of `sr.contacts`."""


@message
class ContactStay(_ContactMessage):
    """Sent to each of two entities, in every later step in which they touch."""


@message
class ContactEnd(_ContactMessage):
    """Sent to each of two entities that have parted, or of which one is gone, with the last values."""


@dataclass(frozen=True)
class ContactList:
    """Arrays with a row for each two entities that touched in the last step, sorted by `a` and then `b`."""

    a: Array
    b: Array
    point: Array
    normal: Array  # From a to b.
    depth: Array  # At the start of the step; zero for those that met during it.
    impulse: Array  # Along the normal, in newton-seconds.
    sensor: Array

    def __len__(self) -> int:
        return len(self.a)


def contacts(world: World, of: Any = None) -> ContactList:
    """What touched in the last step. For entities with several shapes, the deepest contact stands for all.

    With `of`, one id or many, it lists only the contacts in which one of those takes part.

    >>> world = sr.World()
    >>> world.install(sr.Physics())
    >>> floor = world.spawn(sr.Box(half_extents=(5, 0.5, 5)))
    >>> ball = world.spawn(sr.Transform(position=(0, 1, 0)), sr.Sphere(), sr.Body())
    >>> world.step()
    >>> sr.contacts(world).normal
    array([[0., 1., 0.]], dtype=float32)
    """
    if not world.has_resource(ContactCache):
        raise InvalidState("contacts come from a step of physics: first call world.install(sr.Physics())")
    cache, ids = world.resource(ContactCache), None if of is None else np.atleast_1d(as_ids(of))
    return _listed(*_touching(cache.latest, ids), *_dormant(cache, ids))


def _flags(found: Contacts) -> Array:
    return np.ascontiguousarray(found.loads["flags"][: found.count])


def _are_of(records: Array, ids: Array) -> Array:
    if len(ids) == 1:  # Games ask this in every tick, and `isin` is slow to start.
        return (records["a"] == ids[0]) | (records["b"] == ids[0])
    return np.isin(records["a"], ids) | np.isin(records["b"], ids)


def _rows(found: Contacts, chosen: Array) -> list[Columns]:
    rows = np.flatnonzero(chosen)
    return [{"key": found.keys[rows], "records": found.records.take(rows), "loads": found.loads.take(rows)}]


def _dormant(cache: ContactCache, ids: Array | None = None) -> list[Columns]:
    """Sleeping bodies touch what they touched when they fell asleep."""
    return _touching(cache.dormant.contacts, ids) if cache.dormant.live else []


def _touching(found: Contacts, ids: Array | None) -> list[Columns]:
    chosen = _flags(found) & TOUCHING != 0
    return _rows(found, chosen if ids is None else chosen & _are_of(found.records[: found.count], ids))


def _listed(*parts: Columns) -> ContactList:
    """One row for each two entities, in an order that the layout of the tables does not affect."""
    keys, records, loads = (
        np.concatenate([part[name] for part in parts]) if len(parts) > 1 else parts[0][name]
        for name in ("key", "records", "loads")
    )
    is_sensed, is_grouped = loads["flags"] & SENSED != 0, (loads["flags"] & IN_GROUP).any()
    among_parts = [keys, records["gap"], is_sensed] if is_grouped else []
    order = np.lexsort([*among_parts, records["b"], records["a"]])
    impulse = loads["impulse"][order]
    if is_grouped:
        firsts = np.flatnonzero(
            np.diff(records["a"][order], prepend=0) | np.diff(records["b"][order], prepend=0)
        )
        order, impulse = order[firsts], np.add.reduceat(impulse, firsts)
    a, b, point, normal, gap = (
        records[name].take(order, axis=0) for name in ("a", "b", "point", "normal", "gap")
    )
    # Adding zero turns -0.0 into 0.0.
    return ContactList(a, b, point, normal + 0, np.maximum(-gap, 0) + 0, impulse, is_sensed[order])


def _in_both(some: Array, others: Array) -> tuple[Array, Array]:
    """For the contacts of each list, whether the other has one between the same two entities."""
    a, b = (np.concatenate([some[name], others[name]]) for name in "ab")
    # Numbering the entities makes a pair one integer, which sorts far quicker than two.
    numbers = np.unique(np.concatenate([a, b]), return_inverse=True)[1]
    pairs = np.unique(numbers[: len(a)] << 32 | numbers[len(a) :], return_inverse=True)[1]
    ours, theirs = pairs[: len(some)], pairs[len(some) :]
    return np.bincount(theirs, minlength=len(a))[ours] > 0, np.bincount(ours, minlength=len(a))[theirs] > 0


def send_contact_messages(world: World, cache: ContactCache) -> None:
    """Only the kinds that have a subscriber are made."""
    wanted = list(filter(world.has_subscribers, (ContactBegin, ContactStay, ContactEnd)))
    if not wanted:
        return
    now, before = cache.latest, cache.spare
    flags, old_flags = _flags(now), _flags(before)
    touching, touched = flags & TOUCHING != 0, old_flags & TOUCHING != 0
    stays = touching & (flags & WAS_TOUCHING != 0)
    ends, stayed = touched.copy(), now.records["previous"][: now.count][stays]
    ends[stayed] = False
    grouped, was_grouped = flags & IN_GROUP != 0, old_flags & IN_GROUP != 0
    # An entity may just have gained or lost a part.
    grouped[stays] = was_grouped[stayed] = grouped[stays] | was_grouped[stayed]
    new, old = np.flatnonzero(touching & (grouped | ~stays)), np.flatnonzero(ends | touched & was_grouped)
    if len(new) and len(old):
        # Going from one part or shape to another is neither an end nor a beginning.
        is_old, is_new = _in_both(now.records.take(new), before.records.take(old))
        stays[new] |= is_old
        ends[old] &= ~is_new
    chosen = {ContactBegin: (now, touching & ~stays), ContactStay: (now, stays), ContactEnd: (before, ends)}
    for kind in wanted:
        parts = _rows(*chosen[kind]) + (_dormant(cache) if kind is ContactStay else [])
        if any(len(part["key"]) for part in parts):
            _send(world, kind, _listed(*parts))


def _send(world: World, kind: type, listed: ContactList) -> None:
    shared = {name: getattr(listed, name) for name in ("point", "depth", "impulse", "sensor")}
    world.send(kind(other=listed.b, normal=0 - listed.normal, **shared), to=listed.a)
    world.send(kind(other=listed.a, normal=listed.normal, **shared), to=listed.b)
