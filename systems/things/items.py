"""Items: bodies in the level, and data in an inventory.

An item keeps its id throughout. While it is stowed it is a child of its holder with its components switched
off, so that it is saved with all its state and no system sees it.
"""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from serried.ecs import (
    NO_ENTITY,
    EntityId,
    Inbox,
    Parent,
    Read,
    World,
    component,
    f32,
    field,
    i32,
    message,
    system,
    vec3,
)
from serried.ecs.plugin import Addressed
from serried.kernels.maths import distance
from serried.kernels.records import Array
from serried.systems.collision.components import Body
from serried.systems.things.ancestry import base_of
from serried.systems.things.counting import occurrences, ranks
from serried.systems.things.lookups import having, values_of
from serried.systems.things.parts import (
    Detached,
    Part,
    attach,
    destroy,
    free_sockets,
    mount,
    reweigh,
    set_free,
)
from serried.systems.transform.components import Transform, WorldTransform
from serried.systems.transform.propagation import world_transform


@component(requires=(Transform,))
class Item:
    """Something that can be carried. `kind` is any number that the game chooses."""

    kind: i32 = 0
    uses: i32 = field(-1, min=-1)  # It is despawned by its last use; -1 for no limit.
    holder: EntityId = NO_ENTITY
    equipped: bool = False
    mass: f32 = 0.0  # That of the `Body` that it had before it was picked up, or 0.


@component(requires=(Transform,))
class Inventory:
    """Lets an entity carry items. See `Handle` and `items_of`."""

    capacity: i32 = field(8, min=0)  # Equipped items count.
    reach: f32 = field(2.0, min=0)
    drop_offset: vec3 = (0.0, 0.0, -1.0)
    spills: bool = True  # Whether its items are dropped when it dies.


@component
class Stowed:
    """On a stowed item and all below it: the components that were off already, and stay so."""

    were_off: tuple[str, ...] = ()


class Verb(enum.IntEnum):
    """What to do with an item."""

    PICK_UP = 0
    EQUIP = 1
    STOW = 2
    USE = 3
    DROP = 4


class Refusal(enum.IntEnum):
    """Why it was not done."""

    NONE = 0
    GONE = 1  # The item, or the inventory.
    TAKEN = 2
    TOO_FAR = 3
    FULL = 4
    NOT_HELD = 5
    NO_SOCKET = 6
    USED_UP = 7


@message
class Handle(Addressed):
    """Asks an entity with an `Inventory` to do something with an item."""

    verb: Verb = Verb.PICK_UP
    item: EntityId = NO_ENTITY


@message
class Handled(Addressed):
    """The answer to each `Handle`."""

    verb: Verb = Verb.PICK_UP
    item: EntityId = NO_ENTITY
    kind: i32 = 0
    refusal: Refusal = Refusal.NONE


_STAY_ON = Item, Stowed, Parent, Transform, WorldTransform


def items_of(world: World, holder: int) -> Array:
    """What an entity carries, equipped or not, by id."""
    world.get(holder, Inventory)
    items, holders = _carried(world)
    return np.sort(items[holders == holder])


def _carried(world: World) -> tuple[Array, Array]:
    items = world.query(Read[Item]).ids()
    return items, world.read(items, Item).holder


def _by_table(world: World, ids: Array) -> list[tuple[Array, list[Any]]]:
    return [
        (ids[which], [schema for schema in table.ordered if schema.cls not in _STAY_ON])
        for table, which, _ in world.tables.group(ids)
    ]


def _switch_off(world: World, items: Array) -> None:
    members = np.append(world.descendants(items), items)
    members = members[~world.has(members, Stowed)]
    world.add(members, Stowed)
    for ids, schemas in _by_table(world, members):
        for schema in schemas:
            for entity in ids[~world.is_enabled(ids, schema.cls)].tolist():
                world.get(entity, Stowed).were_off += (schema.name,)
            world.disable(ids, schema.cls)


def _switch_on(world: World, items: Array) -> None:
    members = np.append(world.descendants(items), items)
    within = members[world.has(members, Item)]
    inner = within[~np.isin(within, items) & _is_stowed(world, within)]  # What is in a bag stays in it.
    members = np.setdiff1d(members[world.has(members, Stowed)], np.append(world.descendants(inner), inner))
    for ids, schemas in _by_table(world, members):
        were_off: Any = world.read(ids, Stowed).were_off
        for schema in schemas:
            stays = np.zeros(len(ids), np.bool_)
            for at in np.flatnonzero(were_off):
                stays[at] = schema.name in were_off[at]
            world.enable(ids[~stays], schema.cls)
    world.remove(members, Stowed)


def _is_stowed(world: World, items: Array) -> Array:
    item = world.read(items, Item)
    return (item.holder != NO_ENTITY) & ~item.equipped


def _stow(world: World, items: Array, holders: Array) -> None:
    bases = base_of(world, items)
    mount(world, items, holders, Transform((0, 0, 0), (0, 0, 0, 1)))
    world.write(items, Item(holder=holders, equipped=False))
    _switch_off(world, items)
    reweigh(world, bases)


def _drop(world: World, items: Array) -> None:
    item = world.read(items, Item)
    in_hand = ~(item.equipped & world.has(items, Part))  # What is in a socket falls from there.
    offsets = values_of(world, item.holder[in_hand], Inventory, "drop_offset", 0)
    world.write(items[in_hand], Transform(position=offsets))
    _switch_on(world, items[~item.equipped])
    set_free(world, items, base_of(world, items), item.mass)
    world.write(items, Item(holder=NO_ENTITY, equipped=False))


def spill(world: World, dying: Array) -> None:
    if len(spilling := dying[values_of(world, dying, Inventory, "spills", False)]):
        items, holders = _carried(world)
        _drop(world, np.sort(items[np.isin(holders, spilling)]))


def _pick_up(world: World, holders: Array, items: Array) -> Array:
    """The nearest claim on an item wins, and of equals the lower id. A holder takes near items first."""
    gaps = distance(world_transform(world, holders).position, world_transform(world, items).position)
    inventory = world.read(holders, Inventory)
    room = inventory.capacity - occurrences(holders, _carried(world)[1])
    refusals = np.where(gaps > inventory.reach, Refusal.TOO_FAR, Refusal.NONE)
    is_taken = (world.read(items, Item).holder != NO_ENTITY) | world.has(items, Stowed)
    is_taken |= world.has(items, Part) & world.has(items, Parent)
    refusals[is_taken | np.isin(items, world.lineage(holders[refusals == Refusal.NONE])[0])] = Refusal.TAKEN
    waiting = np.lexsort((items, holders, gaps))
    waiting = waiting[refusals[waiting] == Refusal.NONE]
    won = waiting[:0]
    # Each round settles the claims that no earlier one can overturn, which the first always is.
    while len(waiting):
        left = room[waiting] - occurrences(holders[waiting], holders[won])
        is_late = np.isin(items[waiting], items[won])
        refusals[waiting[left <= 0]], refusals[waiting[is_late]] = Refusal.FULL, Refusal.TAKEN
        waiting, left = waiting[(left > 0) & ~is_late], left[(left > 0) & ~is_late]
        wins = (ranks(items[waiting]) == 0) & (ranks(holders[waiting]) < left)
        won, waiting = np.append(won, waiting[wins]), waiting[~wins]
    world.write(items[won], Item(mass=values_of(world, items[won], Body, "mass", 0)))
    _stow(world, items[won], holders[won])
    return refusals


def _equip(world: World, holders: Array, items: Array) -> Array:
    refusals = np.zeros(len(items), np.int64)
    fresh = ~world.read(items, Item).equipped & (ranks(items) == 0)
    is_part = world.has(items, Part)
    for at in np.flatnonzero(fresh & is_part):  # Each may take the socket that the next would have had.
        holder, item = int(holders[at]), int(items[at])
        if len(free_sockets(world, holder, world.get(item, Part).name)):
            _switch_on(world, items[at : at + 1])
            attach(world, item, holder)
        else:
            refusals[items == item] = Refusal.NO_SOCKET
    _switch_on(world, items[fresh & ~is_part])
    world.write(items[refusals == Refusal.NONE], Item(equipped=True))
    return refusals


def _use(world: World, items: Array) -> Array:
    uses = world.read(items, Item).uses
    refusals = np.where((uses >= 0) & (ranks(items) >= uses), Refusal.USED_UP, Refusal.NONE)
    spent, times = np.unique(items[(uses > 0) & (refusals == Refusal.NONE)], return_counts=True)
    left = world.read(spent, Item).uses - times
    world.write(spent, Item(uses=left))
    destroy(world, spent[left == 0])
    return refusals


def _carry_out(world: World, verb: Verb, holders: Array, items: Array) -> Array:
    """Returns the refusals."""
    if verb == Verb.PICK_UP:
        return _pick_up(world, holders, items)
    if verb == Verb.EQUIP:
        return _equip(world, holders, items)
    if verb == Verb.USE:
        return _use(world, items)
    first = ranks(items) == 0
    if verb == Verb.STOW:
        _stow(world, items[first], holders[first])
    else:
        _drop(world, items[first])
    return np.zeros(len(items), np.int64)


@system
def handle_items(world: World, requests: Inbox[Handle]) -> None:
    """Verbs take their turns in the order of `Verb`, so an item can be picked up and used in one step."""
    if not len(requests):
        return
    holders, items, verbs = requests.to, requests.item, requests.verb
    kinds = values_of(world, items, Item, "kind", 0)
    refusals: Array = np.full(len(items), int(Refusal.GONE))
    for verb in Verb:
        rows = np.flatnonzero(verbs == verb)
        rows = rows[having(world, holders[rows], Inventory) & having(world, items[rows], Item)]
        if verb != Verb.PICK_UP:
            refusals[rows] = Refusal.NOT_HELD
            rows = rows[world.read(items[rows], Item).holder == holders[rows]]
        if len(rows):
            refusals[rows] = _carry_out(world, verb, holders[rows], items[rows])
    world.send(Handled(verb=verbs, item=items, kind=kinds, refusal=refusals), to=holders)


@system
def release_fallen_items(world: World, fallen: Inbox[Detached]) -> None:
    """An equipped part that comes off, or whose socket does, leaves the inventory."""
    if len(fallen):
        parts = fallen.to[world.is_alive(fallen.to)]
        members = np.append(world.descendants(parts), parts)
        items = np.unique(members[world.has(members, Item)])
        holders = world.read(items, Item).holder
        is_apart = ~world.is_alive(holders)
        is_apart[~is_apart] = base_of(world, holders[~is_apart]) != base_of(world, items[~is_apart])
        world.write(items[is_apart], Item(holder=NO_ENTITY, equipped=False))
