"""`sr.tween`, and the handle that it returns."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, TypedDict, Unpack

import numpy as np

from serried.ecs import NO_ENTITY, World, checks, entity_name
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue, Missing, suggest
from serried.ecs.plugin import Field, Rejection, Schema, as_array, as_ids, role_of, schema_of
from serried.kernels.records import Array
from serried.kernels.vectors import Quat
from serried.systems.tweens.components import (
    HAS_START,
    REAL_TIME,
    RELATIVE,
    YOYO,
    TweenCount,
    Tweening,
    can_be_tweened,
    key_of,
)
from serried.systems.tweens.easing import Ease
from serried.systems.tweens.plugin import Tweens

_LONGEST = 1e9
_LARGEST = float(np.finfo(np.float32).max)
_MOST_NUMBERS = 256  # In one field.
_AXES = {"x": 1, "y": 2, "z": 4, "w": 8, "r": 1, "g": 2, "b": 4, "a": 8}


class Tween:
    """What one call of `sr.tween` has started. It holds no state, and each call may be made twice."""

    def __init__(self, world: World, ids: Array) -> None:
        self._world, self._ids = world, ids  # A row for each field, and a column for each target.

    def __repr__(self) -> str:
        return f"<tween, {'done' if self.is_done else 'not done'}>"

    @property
    def world(self) -> World:
        """The world that it runs in."""
        return self._world

    @property
    def ids(self) -> Array:
        """The entities that carry it out: a row for each field, and a column for each target."""
        return self._ids

    @property
    def is_done(self) -> bool:
        """Whether all of it has finished, been cancelled or replaced, or lost its target."""
        ids = self._ids.ravel()
        return not (self._world.is_alive(ids).any() or self._awaits_its_rows())

    def _awaits_its_rows(self) -> bool:
        return bool(self._ids.size) and self._world.tables.is_reserved(int(self._ids.flat[0]))

    def _living(self) -> Array:
        return self._ids.ravel()[self._world.is_alive(self._ids.ravel())]

    def _in_turn(self, action: Any) -> None:
        if self._awaits_its_rows():
            self._world.defer(int(self._ids.flat[0]), lambda: action(self._living()))
        elif len(ids := self._living()):
            self._world.defer(int(ids[0]), lambda: action(self._living()))

    def cancel(self) -> None:
        """Leave the fields where they are. Tweens that wait for this one are cancelled too."""
        self._in_turn(self._world.resource(Tweens)._cancel)

    def finish(self) -> None:
        """Jump to its end. Tweens that wait for this one then begin."""
        self._in_turn(self._world.resource(Tweens)._finish)


class TweenOptions(TypedDict, total=False):
    """The keywords of `sr.tween`."""

    ease: Ease | str
    delay: Any
    loops: float
    yoyo: bool
    start: Any
    relative: bool
    axes: str
    after: Tween | None
    while_paused: bool


def tween(world: World, entities: Any, seconds: Any, *goals: Any, **options: Unpack[TweenOptions]) -> Tween:
    """Move the fields that `goals` give to those values, for one entity or many; with None, of a resource.

    `seconds`, `delay` and each field are one value for all, or one for each. docs/tweens.md has the options.

    >>> world = sr.World()
    >>> world.install(sr.Tweens())
    >>> door = world.spawn(sr.Transform)
    >>> opening = sr.tween(world, door, 2, sr.Transform(position=(0, 4, 0)), ease="in_quad")
    >>> world.step(1)
    >>> world.get(door, sr.Transform).position.y, opening.is_done
    (1.0, False)
    """
    if not checks.instance("the world", world, World).has_resource(Tweens):
        raise InvalidState("this world cannot run tweens; call world.install(sr.Tweens())")
    for name in options.keys() - TweenOptions.__annotations__.keys():
        raise InvalidType(f"a tween has no option '{name}'.{suggest(name, TweenOptions.__annotations__)}")
    targets = np.array([NO_ENTITY]) if entities is None else as_array(as_ids(entities))
    role, count = "resource" if entities is None else "component", len(targets)
    starts = options.get("start")
    starts = () if starts is None else starts if isinstance(starts, tuple | list) else (starts,)
    origins = {field: value for _, field, value in _given_fields(starts, role)}
    if not (fields := list(_given_fields(goals, role))):
        raise InvalidValue("a tween needs a goal, such as sr.Transform(position=(0, 4, 0))")
    for field in origins.keys() - {each for _, each, _ in fields}:
        raise InvalidValue(f"a tween's `start` gives {field.label}, and its goal does not")
    for schema in {each for each, _, _ in fields} if entities is not None else ():
        _require_holders(world, targets, schema)
    shared, flags = _timing(count, seconds, options)
    rows = [
        (schema, field, each)
        for schema, field, goal in fields
        for each in _rows_of(field, count, goal, origins.get(field), options)
    ]
    waits = _waits(world, options.get("after"), len(rows), count)
    counter, made = world.resource(TweenCount), []
    counter.made += 1
    for (schema, field, own), after in zip(rows, waits, strict=True):
        world.resource(Tweens)._learn(key := key_of(schema, field), schema, field)
        own["flags"] |= flags
        parts = Tweening(target=targets, key=key, after=after, order=counter.made, **shared, **own)
        made.append(world.spawn_batch(count, parts))
    return Tween(world, np.array(made))


def _given_fields(components: Any, role: str) -> Iterator[tuple[Schema, Field, Any]]:
    for each in components:
        if not role_of(type(each)):
            raise InvalidType(f"a tween takes values such as sr.Transform(scale=2), not {each!r:.60}")
        schema = schema_of(type(each), role)
        for name, value in vars(each).items():
            if not can_be_tweened(schema, field := schema.by_name[name]):
                why = "is frozen" if schema.frozen else f"holds {field.type.name}"
                raise InvalidType(
                    f"{field.label} {why}, and a tween moves numbers, vectors, colours and rotations"
                )
            if math.prod(field.type.shape) > _MOST_NUMBERS:
                raise InvalidValue(
                    f"{field.label} has over {_MOST_NUMBERS} numbers, which is too many to tween"
                )
            yield schema, field, value


def _require_holders(world: World, targets: Array, schema: Schema) -> None:
    """Inside a loop, the entity or its component may be among the changes that wait."""
    if not world.is_deferring and len(
        lacking := targets[~world.has(world.tables.living(targets), schema.cls)]
    ):
        raise Missing(f"entity {entity_name(lacking[0])} has no {schema} to tween")


def _durations(subject: str, given: Any, count: int) -> Array:
    values = np.asarray(given)
    if values.dtype.kind not in "fiu" or values.shape not in ((), (count,)):
        raise InvalidType(f"a tween's {subject} takes a number, or one for each entity, not {given!r:.60}")
    if not ((values >= 0) & (values <= _LONGEST)).all():
        raise InvalidValue(f"a tween's {subject} must be from 0 to {_LONGEST:g}, not {given!r:.60}")
    return values.astype(np.float64)


def _timing(count: int, seconds: Any, options: TweenOptions) -> tuple[dict[str, Any], int]:
    ease, loops = options.get("ease", Ease.LINEAR), options.get("loops", 1)
    if not isinstance(ease, Ease):
        ease = Ease[checks.choice("`ease`", ease, [each.name.lower() for each in Ease]).upper()]
    shared = {
        "seconds": _durations("`seconds`", seconds, count),
        "time": 0.0 - _durations("`delay`", options.get("delay", 0), count),
        "loops": 0 if loops == math.inf else checks.whole_number("`loops`", loops, 1, (1 << 31) - 1),
        "ease": int(ease),
    }
    bits = {"yoyo": YOYO, "relative": RELATIVE, "while_paused": REAL_TIME}
    return shared, sum(bit for name, bit in bits.items() if options.get(name))


def _numbers(field: Field, count: int, value: Any, is_change: bool) -> Array:
    """A row for each target. A change is not held to the field's limits."""
    shape = field.type.shape
    try:
        if is_change and field.type.vector is not Quat:
            numbers = np.broadcast_to(np.asarray(value, np.float64), (count, *shape))
        else:
            numbers = np.broadcast_to(field.convert(value, count), (count, *shape))
    except Rejection as rejection:
        raise rejection.about("tween") from None
    except (TypeError, ValueError):
        raise InvalidValue(f"tween: {field.label} cannot change by {value!r:.60}") from None
    if not (np.abs(numbers := numbers.astype(np.float64)) <= _LARGEST).all():
        raise InvalidValue(f"tween: {field.label} needs finite values that fit a float32, not {value!r:.60}")
    return numbers.reshape(count, math.prod(shape))


def _in_lanes(numbers: Array, first: int, is_packed: bool) -> Array:
    lanes = np.zeros((len(numbers), 4), np.float32)
    if is_packed:
        lanes[:, : numbers.shape[1] - first] = numbers[:, first : first + 4]
        return lanes
    rest = numbers[:, first]
    for lane in range(3):
        lanes[:, lane] = rest
        rest = rest - lanes[:, lane]
    return lanes


def _rows_of(
    field: Field, count: int, goal: Any, start: Any, options: TweenOptions
) -> Iterator[dict[str, Any]]:
    numbers = {"end": _numbers(field, count, goal, bool(options.get("relative")))}
    if start is not None:
        numbers["start"] = _numbers(field, count, start, False)
    total, is_packed, chosen = numbers["end"].shape[1], field.type.dtype == np.float32, 15
    if (axes := options.get("axes")) is not None and field.type.vector not in (None, Quat):
        if not (isinstance(axes, str) and axes and all(0 < _AXES.get(each, 0) < 1 << total for each in axes)):
            raise InvalidValue(
                f"`axes` takes letters of {field.label}, such as 'xy' or 'a', not {axes!r:.60}"
            )
        chosen = functools.reduce(int.__or__, map(_AXES.__getitem__, axes))
    for first in range(0, total, 4 if is_packed else 1):
        lanes = (1 << min(total - first, 4 if is_packed else 1)) - 1 & chosen
        values = {name: _in_lanes(each, first, is_packed) for name, each in numbers.items()}
        yield {"first": first, "flags": lanes | HAS_START * (start is not None), **values}


def _waits(world: World, after: Tween | None, rows: int, count: int) -> Array:
    """With as many targets, each waits for its own. Otherwise all wait for the one that will end last."""
    if after is None or not checks.instance("`after`", after, Tween).ids.size:
        return np.full((rows, count), NO_ENTITY)
    if after.world is not world:
        raise InvalidValue("`after` is a tween of another world")
    ids = after.ids if len(after.ids) == rows else after.ids[:1]
    if ids.shape[1] != count:
        last = ids.flat[-1]
        if len(living := after._living()):
            tweens = world.read(living, Tweening)
            last = living[
                np.argmax(np.where(tweens.loops, tweens.loops, _LONGEST) * tweens.seconds - tweens.time)
            ]
        ids = np.array([[last]])
    return np.broadcast_to(ids, (rows, count))
