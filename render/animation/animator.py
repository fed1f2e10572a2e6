"""The component that plays clips, and the clips and times that its columns stand for."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs import EntityId, Read, Time, World, component, entity_name, f32, f64, field
from serried.ecs.errors import InvalidValue, Missing, suggest
from serried.ecs.plugin import INDEX_MASK
from serried.kernels.records import Array
from serried.render.animation.armature import Armature, Blend
from serried.render.animation.clip import MAX_SECONDS, Clip
from serried.render.animation.held_pose import held_poses
from serried.render.components import Visual
from serried.render.geometry import Geometry, LevelsOfDetail

MAX_SPEED = 1e6


@component
class Animator:
    """Poses the entity's model. A name is looked up among the model's clips, and then in the library."""

    clip: Clip | str | None = None  # None is the rest pose.
    time: f64 = field(0.0, min=-MAX_SECONDS, max=MAX_SECONDS)
    speed: f32 = field(1.0, min=-MAX_SPEED, max=MAX_SPEED)
    loop: bool = True
    playing: bool = True
    finished: bool = False  # It does not loop, and is at the end toward which it plays.
    # The clip that is fading out, which `play_clip` sets.
    previous: Clip | str | None = None
    previous_time: f64 = field(0.0, min=-MAX_SECONDS, max=MAX_SECONDS)
    previous_speed: f32 = field(1.0, min=-MAX_SPEED, max=MAX_SPEED)
    previous_loop: bool = True
    fade: f32 = field(0.0, min=0, max=MAX_SECONDS)
    fade_elapsed: f64 = field(0.0, min=0, max=MAX_SECONDS)
    advanced: f64 = 0.0  # How far the last step moved `time`, for drawing between steps.
    # After an interrupted fade, the share of `previous` in what fades out. The rest is a `HeldPose`.
    previous_weight: f32 = field(1.0, min=0, max=1)


def groups(*columns: Array) -> Iterator[tuple[list[int], Array]]:
    """Each combination of numbers that occurs, and the rows that have it."""
    if not len(columns[0]):
        return
    if all((column == column[0]).all() for column in columns):
        yield [int(column[0]) for column in columns], np.arange(len(columns[0]))
        return
    # Sorting 16-bit keys takes linear time.
    order = np.lexsort(
        [each.astype(np.uint16) if 0 <= each.min() <= each.max() < 1 << 16 else each for each in columns]
    )
    ordered = np.array([column.take(order) for column in columns])
    edges = [0, *(np.flatnonzero((ordered[:, 1:] != ordered[:, :-1]).any(axis=0)) + 1).tolist(), len(order)]
    for start, stop in itertools.pairwise(edges):
        yield ordered[:, start].tolist(), order[start:stop]


def levels_of(geometry: Any) -> list[Any]:
    """The models in what a `Visual` shows, finest first."""
    if not isinstance(geometry, LevelsOfDetail):
        return [geometry] if hasattr(geometry, "clips") else []
    return [each for each in geometry.levels if hasattr(each, "clips")]


def clip_for(world: World, geometry: Any, given: Any, entity: int) -> Clip | None:
    if not isinstance(given, str):
        return given
    models = levels_of(geometry)
    for model in models:
        if given in model.clips:
            return model.clips[given]
    try:
        return world.assets.resolve(given, Clip)
    except Missing as error:
        own = [name for model in models for name in model.clips]
        hint = suggest(given, own) or (f" It has {', '.join(own)}." if own else "")
        elsewhere = f" In the library, {error}" if world.assets.library else ""
        problem = f"entity {entity_name(entity)}: its model has no clip '{given}' for its Animator."
        raise Missing(problem + hint + elsewhere) from None


def within(time: Array, duration: Any, loop: Array) -> Array:
    """A time in a clip, wrapped round or held at its ends."""
    wrapped = time - np.floor(time / np.maximum(duration, 1e-30)) * duration
    return np.minimum(np.maximum(np.where(loop, wrapped, time), 0), duration)


def require_finite(ids: Array, values: Array, subject: str) -> None:
    if not (is_finite := np.isfinite(values)).all():
        raise InvalidValue(f"entity {entity_name(ids[is_finite.argmin()])}: {subject} is not finite")


def blends_of(world: World, armature: Armature, ids: Array, lag: float) -> tuple[Array, list[Blend]]:
    """The positions in `ids`, which has no repeats, of those that play something `lag` steps ago."""
    query = world.query(EntityId, Read[Animator], Read[Visual])
    moving, blends, count = [ids[:0]], [], 0
    if not query.count():
        return moving[0], []
    positions = np.full(world.index_limit, -1)
    positions[ids & INDEX_MASK] = np.arange(len(ids))
    seconds_back = lag * world.resource(Time).dt
    for entities, animator, visual in query:
        found = positions.take(entities & INDEX_MASK)
        rows = np.flatnonzero((found >= 0) & ((animator.clip != 0) | (animator.fade != 0)))
        if not len(rows):
            continue
        back, fade = seconds_back * animator.playing[rows], animator.fade[rows]
        time = animator.time[rows] - lag * animator.advanced[rows]
        previous_time = animator.previous_time[rows] - back * animator.previous_speed[rows]
        weight = np.where(fade > 0, (animator.fade_elapsed[rows] - back) / np.maximum(fade, 1e-30), 1)
        require_finite(entities[rows], time + previous_time + weight, "a time in its Animator")
        weight = np.minimum(np.maximum(weight, 0), 1)
        numbers = visual.model[rows], animator.clip[rows], animator.previous[rows] * (weight < 1)
        is_held = (animator.previous_weight[rows] < 1) & (weight < 1)
        for (holds, model, *pair), chosen in groups(is_held, *numbers):
            geometry, picked = world.assets[model], rows[chosen]
            clip, previous = (
                clip_for(world, geometry, world.assets.entry(each), entities[picked[0]]) for each in pair
            )
            now = within(time[chosen], clip.duration if clip else 0, animator.loop[picked])
            then = within(
                previous_time[chosen], previous.duration if previous else 0, animator.previous_loop[picked]
            )
            blend = Blend(clip, previous, chosen + count, now, then, weight[chosen])
            if holds:
                shares = animator.previous_weight[picked]
                blend = _with_held_poses(world, blend, entities[picked], shares, geometry, armature)
            blends.append(blend)
        moving.append(found[rows])
        count += len(rows)
    return np.concatenate(moving), blends


def _with_held_poses(
    world: World, blend: Blend, ids: Array, shares: Array, geometry: Any, armature: Armature
) -> Blend:
    rows, poses = held_poses(world, ids, [level._armature for level in levels_of(geometry)], armature)
    held, weights = np.tile(armature.skeleton.rest, (len(ids), 1, 1)), np.ones(len(ids))
    held[rows], weights[rows] = poses, shares[rows]
    return blend._replace(held=held, previous_weight=weights)


def by_geometry(world: World, ids: Array) -> Iterator[tuple[Any, Array]]:
    """What the entities show, and their positions in `ids`."""
    visuals: Any = world.read(ids, Visual)
    shown = visuals.model.tolist()
    numbers = {each: at for at, each in enumerate(dict.fromkeys(shown))}
    for _, rows in groups(np.fromiter(map(numbers.__getitem__, shown), np.int64, len(shown))):
        yield world.assets.resolve(shown[rows[0]], Geometry), rows
