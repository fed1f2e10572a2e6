"""The plugin `Worlds`."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from serried.ecs import NO_ENTITY, World, checks, component, entity_name, i32
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue, Missing
from serried.ecs.plugin import (
    INDEX_MASK,
    MAX_ENTITIES,
    PartitionContents,
    Partitions,
    as_ids,
    schema_of,
    seed_for,
)
from serried.kernels.records import Array
from serried.systems.collision.components import Asleep
from serried.systems.collision.contacts.events import contacts
from serried.systems.physics.joints.attaching import joints_attached
from serried.systems.worlds import streams

T = TypeVar("T")


@component(frozen=True)
class InWorld:
    """Tells systems which of the `Worlds` an entity is in. It is put there for them; do not add it."""

    index: i32 = 0


_LEFT_OUT = frozenset({schema_of(InWorld), schema_of(Asleep)})


class Worlds:
    """A plugin that puts `count` copies of a template's entities into one world, where they never meet.

    Its methods name an entity by its id in the template, and give or take arrays with a row for each world.
    `which` is a world's index, several of them, or a mask; the default is all. Each world has room for
    `spare` entities besides the template's.

    >>> template = sr.World()
    >>> ball = template.spawn(sr.Sphere(), sr.Body())
    >>> world, worlds = sr.World(), sr.Worlds(template, 3)
    >>> world.install(sr.Physics(gravity=(0, 0, 0)))
    >>> world.install(worlds)
    >>> worlds.write(ball, sr.Velocity(linear=np.eye(3)))
    >>> world.step(1.0)
    >>> worlds.reset(1)
    >>> worlds.read(ball, sr.Transform).position
    array([[1., 0., 0.],
           [0., 0., 0.],
           [0., 0., 1.]], dtype=float32)
    """

    def __init__(self, template: World, count: int, *, spare: int = 0) -> None:
        checks.instance("the template", template, World).require_idle("make worlds of a template")
        if template.tables.partition.worlds:
            raise InvalidValue("the template has Worlds of its own, and they cannot be nested")
        self._count = checks.whole_number("the number of worlds", count, 1, MAX_ENTITIES)
        self._size = template.index_limit + checks.whole_number("`spare`", spare, 0, MAX_ENTITIES)
        if not 0 < self._size * self._count <= MAX_ENTITIES:
            raise InvalidValue(
                f"{count:,} worlds of {self._size:,} entities: the total must be 1 to {MAX_ENTITIES:,}"
            )
        with joints_attached(template):  # Else each episode's first pose would move their limits.
            self._layout = PartitionContents(template, 0, template.index_limit, self._size, _LEFT_OUT)
        self._world: World | None = None
        self._first = 0
        self._streams, self._began = np.zeros(count, np.uint64), np.zeros(count, np.int64)

    def install(self, world: World) -> None:
        if self._world is not None:
            raise InvalidState("these Worlds are installed already; make others from the same template")
        world.require_idle("install Worlds")
        self._partitions = Partitions(world, self._count, self._layout, schema_of(InWorld))
        self._world, self._first = world, world.tables.partition.first
        world.set_resource(self)
        self.reset(seed=seed_for(world.seed) >> 1)

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{self._count:,} worlds of up to {self._size:,} entities>"

    @property
    def world(self) -> World:
        """The world whose tables hold them all, and whose `step` steps them."""
        if self._world is None:
            raise InvalidState("these Worlds are not installed yet: call world.install(worlds)")
        return self._world

    @property
    def steps(self) -> Array:
        """How many steps each world has taken since it was reset."""
        return self.world.step_count - self._began

    def ids(self, entities: Any, which: Any = None) -> Array:
        """The real ids of one template entity, or of several, in each world."""
        local = self._local(entities)
        return (self._first + self._chosen(which) * self._size).reshape(-1, *[1] * local.ndim) + local

    def index_of(self, ids: Any) -> Array:
        """Which world each real id is in, or -1 for one that they share."""
        return self.world.tables.partition.world_of(np.asarray(as_ids(ids)))

    def read(self, entities: Any, component_type: type[T], which: Any = None) -> T:
        """A copy, whose fields have an axis of worlds and, for several entities, an axis of those."""
        ids = self.ids(entities, which)
        flat = vars(self.world.read(ids.reshape(-1), component_type))
        fields = {name: each.reshape(*ids.shape, *each.shape[1:]) for name, each in flat.items()}
        return schema_of(component_type).instance(fields)

    def write(self, entities: Any, *components: Any, which: Any = None) -> None:
        """Set the fields that are given. Each broadcasts to the shape that `read` gives."""
        ids = self.ids(entities, which)
        self.world.write(ids.reshape(-1), *(_flattened(each, ids.shape) for each in components))

    def spawn(self, *components: Any, which: Any = None) -> Array:
        """Make an entity in each world, or more in one that is listed again. Returns their real ids."""
        chosen = self._chosen(which, may_repeat=True)
        return self._partitions.spawn(chosen, components)

    def reset(self, which: Any = None, *, seed: Any = None) -> None:
        """Put worlds back as the template was. Their ids come back too, as after a restore.

        `seed` restarts their random numbers: one for each, or a number to which each adds its index.
        """
        chosen = self._chosen(which)
        if seed is not None and np.ndim(seed):
            seed = checks.frozen_array("`seed`", seed, np.uint64, len(chosen))
        elif seed is not None:
            seed = np.uint64(checks.whole_number("`seed`", seed, 0, (1 << 64) - 1)) + chosen.astype(np.uint64)
        self._start(self._layout, chosen)
        if seed is not None:
            self._streams[chosen] = streams.started(seed)

    def copy_from(self, source: Worlds, index: int, which: Any = None) -> None:
        """Reset worlds to the entities of one world as they stand, be it among these or in other tables."""
        if checks.instance("the source", source, Worlds)._size != self._size:
            raise InvalidValue(f"cannot copy a world of {source._size} entities to one of {self._size}")
        layout = source._layout_of(index)
        self.world.tables.living(layout.outside_parents)
        if (self.index_of(layout.outside_parents) >= 0).any():
            raise InvalidValue(f"cannot copy world {index}: it has an entity whose parent is in another")
        self._start(layout, self._chosen(which))

    def state_hash(self, index: int) -> str:
        """A digest of one world's entities, whichever world it is. Assets count by name or by class."""
        return self._layout_of(index).digest()

    def uniform(self, low: Any = 0.0, high: Any = 1.0, shape: Any = (), *, which: Any = None) -> Array:
        """Random numbers of shape `(worlds, *shape)`, each world's from a stream of its own."""
        fractions = streams.draw(self._streams, self._chosen(which), _shape(shape))
        return low + np.subtract(high, low) * fractions

    def normal(self, mean: Any = 0.0, scale: Any = 1.0, shape: Any = (), *, which: Any = None) -> Array:
        """Likewise, from a normal distribution."""
        both = streams.draw(self._streams, self._chosen(which), (2, *_shape(shape)))
        return mean + scale * (np.sqrt(-2 * np.log1p(-both[:, 0])) * np.cos(math.tau * both[:, 1]))

    @contextlib.contextmanager
    def keeping_random(self, which: Any) -> Iterator[None]:
        """What is drawn inside a `with` block does not use up these worlds' random numbers."""
        kept = self._streams[chosen := self._chosen(which)]
        yield
        self._streams[chosen] = kept

    def touching(self, entities: Any, others: Any = None, *, shared: Any = None) -> Array:
        """Whether each entity touched something in the last step.

        `others` narrows that to some of the template's entities, and `shared` to some that are in no world.
        """
        ids, ours, theirs, _ = self._contacts_of(entities)
        if others is not None or shared is not None:
            wanted = [self.ids(others).reshape(-1)] if others is not None else []
            wanted += [np.atleast_1d(as_ids(shared))] if shared is not None else []
            ours = ours[np.isin(theirs, np.concatenate(wanted))]
        return np.isin(ids, ours)

    def impulses(self, entities: Any) -> Array:
        """The sum of the impulses along their normals that contacts gave each entity in the last step."""
        ids, ours, _, impulses = self._contacts_of(entities)
        length = self._size * self._count
        sums = [np.bincount((ours & INDEX_MASK) - self._first, axis, length) for axis in impulses.T]
        return np.stack([each[(ids & INDEX_MASK) - self._first] for each in sums], -1).astype(np.float32)

    def save_state(self) -> dict[str, Array]:
        shape = np.array([self._first, self._size, self._count])
        return {"shape": shape, "streams": self._streams, "began": self._began}

    def load_state(self, state: dict[str, Array]) -> None:
        own = self.save_state()
        if not np.array_equal(state.get("shape", ()), own["shape"]):
            raise self.world.tables.partition.misfit()
        if any(
            (state[name].dtype, state[name].shape) != (each.dtype, each.shape) for name, each in own.items()
        ):
            raise ValueError("the record of the worlds is damaged")
        self._streams, self._began = state["streams"].copy(), state["began"].copy()

    def _start(self, layout: PartitionContents, chosen: Array) -> None:
        world = self.world
        if world.is_deferring:
            raise InvalidState("cannot reset worlds inside a loop over a query; do it when that has ended")
        if len(chosen):
            self._began[chosen] = world.step_count
            self._partitions.fill(layout, chosen)

    def _layout_of(self, index: int) -> PartitionContents:
        index = checks.whole_number("a world's index", index, 0, self._count - 1)
        return PartitionContents(
            self.world, self._first + index * self._size, self._size, self._size, _LEFT_OUT
        )

    def _contacts_of(self, entities: Any) -> tuple[Array, Array, Array, Array]:
        """Their ids; and for each of their contacts, the entity, the other, and the impulse on the first."""
        ids = self.ids(entities)
        found = contacts(self.world, of=ids.reshape(-1))
        ours, theirs = np.concatenate([found.a, found.b]), np.concatenate([found.b, found.a])
        on_b, is_ours = found.normal * found.impulse[:, None], np.isin(ours, ids)
        return ids, ours[is_ours], theirs[is_ours], np.concatenate([-on_b, on_b])[is_ours]

    def _local(self, entities: Any) -> Array:
        local = np.asarray(as_ids(entities))
        if (
            is_unknown := (self._layout.live.take(local & INDEX_MASK, mode="clip") != local)
            | (local == NO_ENTITY)
        ).any():
            raise Missing(
                f"entity {entity_name(local[is_unknown][0])} is not in the template of these Worlds"
            )
        return local

    def _chosen(self, which: Any, may_repeat: bool = False) -> Array:
        count = len(self.world.resource(Worlds))
        if which is None:
            return np.arange(count)
        if getattr(which, "dtype", None) == np.bool_ or (
            isinstance(which, list) and which and type(which[0]) is bool
        ):
            return np.flatnonzero(checks.frozen_array("a mask of worlds", np.asarray(which), np.uint8, count))
        chosen = checks.frozen_array("`which`", [which] if np.isscalar(which) else which, np.int64, None)
        if len(outside := chosen[(chosen < 0) | (chosen >= count)]):
            raise InvalidValue(f"there is no world {outside[0]}: they are numbered from 0 to {count - 1:,}")
        if not may_repeat and len(np.unique(chosen)) < len(chosen):
            raise InvalidValue(f"world {np.bincount(chosen).argmax()} is listed twice")
        return chosen


def _shape(shape: Any) -> tuple[int, ...]:
    sides = shape if isinstance(shape, tuple | list) else (shape,)
    return tuple(checks.whole_number("each side of `shape`", side, 0, 1 << 24) for side in sides)


def _flattened(given: Any, leading: tuple[int, ...]) -> Any:
    """A component whose fields have one row for each entity, in place of the `leading` axes."""
    schema = getattr(given, "__schema__", None)
    if schema is None or type(given) is not schema.cls:
        raise InvalidType(f"expected a component with the fields to set, not {given!r:.80}")
    fields = dict(vars(given))
    for name, value in fields.items():
        field = schema.by_name.get(name)
        if field is None or (field.type.holds and not isinstance(value, np.ndarray)):
            continue
        row = field.type.shape
        try:
            if np.ndim(value) > len(row):
                fields[name] = np.broadcast_to(value, (*leading, *row)).reshape(-1, *row)
        except ValueError:
            raise InvalidValue(
                f"{field.label} takes values that broadcast to shape {(*leading, *row)}"
            ) from None
    return schema.instance(fields)
