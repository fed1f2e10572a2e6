"""Starting clips, advancing them, and asking where they have put a node."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import EntityId, Query, Read, Stage, Time, With, World, checks, system
from serried.ecs.errors import InvalidType
from serried.ecs.plugin import as_array, as_ids
from serried.kernels.records import Array
from serried.render.animation.animator import (
    MAX_SPEED,
    Animator,
    blends_of,
    by_geometry,
    clip_for,
    groups,
    levels_of,
    require_finite,
    within,
)
from serried.render.animation.clip import MAX_SECONDS, Clip
from serried.render.animation.held_pose import HeldPose, packed
from serried.render.components import Visual
from serried.render.geometry import Geometry
from serried.render.sprites import Sprite, SpriteAnimation


def _durations(world: World, ids: Array, models: Array, clips: Array) -> Array:
    durations = np.zeros(len(ids))
    for (model, number), rows in groups(models, clips):
        if number:
            geometry = world.assets[model]
            clip = clip_for(world, geometry, world.assets.entry(number), ids[rows[0]])
            durations[rows] = clip.duration if clip else 0
            for level in levels_of(geometry):
                level._meet(clip)
    return durations


@system(stage=Stage.POST_UPDATE, when=With[Animator])
def advance_animators(world: World, animators: Query[EntityId, Animator, Read[Visual]], time: Time) -> None:
    for ids, animator, visual in animators:
        duration, loop = _durations(world, ids, visual.model, animator.clip), animator.loop
        seconds = animator.playing * time.dt
        step = seconds * animator.speed
        require_finite(ids, animator.time + step, "Animator.time or Animator.speed")
        before = within(animator.time, duration, loop)
        after = within(before + step, duration, loop)
        animator.time[:], animator.advanced[:] = after, np.where(loop, step, after - before)
        animator.finished[:] = ~loop & np.where(animator.speed < 0, after <= 0, after >= duration)
        if animator.fade.any():
            # A step late, since frames are still drawn from within the step in which a fade ends.
            is_fading = animator.fade_elapsed < animator.fade
            animator.previous_time += seconds * animator.previous_speed
            animator.fade_elapsed += seconds
            for column in animator.previous, animator.previous_time, animator.fade, animator.fade_elapsed:
                column[~is_fading] = 0
            animator.previous_weight[~is_fading] = 1


@system(stage=Stage.POST_UPDATE, when=With[HeldPose])
def drop_held_poses(world: World, holders: Query[EntityId, Read[Animator] | None, With[HeldPose]]) -> None:
    for ids, animator in holders:
        if len(done := ids if animator is None else ids[animator.previous_weight == 1]):
            world.remove(done, HeldPose)


@system(stage=Stage.POST_UPDATE, when=With[SpriteAnimation])
def advance_sprites(sprites: Query[EntityId, SpriteAnimation, Sprite], time: Time) -> None:
    for ids, animation, sprite in sprites:
        _advance_frames(ids, animation, sprite, time.dt)


def _advance_frames(ids: Array, animation: Any, sprite: Any, dt: float) -> None:
    rate, count, loop = animation.rate.astype(np.float64), np.maximum(animation.count, 1), animation.loop
    require_finite(ids, animation.time + rate, "SpriteAnimation.time or SpriteAnimation.rate")
    animation.time += dt
    # Rounding in a sum of steps must not hold a frame for one step more.
    shown = np.floor(animation.time * abs(rate) + 1e-6)
    animation.finished[:] = ~loop & (shown >= count)
    frame = np.where(loop, shown % count, np.minimum(np.maximum(shown, 0), count - 1))
    sprite.frame[:] = animation.first + np.where(rate < 0, count - 1 - frame, frame)


class Animations:
    """The plugin that advances each `Animator` and `SpriteAnimation`, in stage `POST_UPDATE`."""

    def __repr__(self) -> str:
        return "Animations()"

    def install(self, world: World) -> None:
        world.add_system(advance_animators)
        world.add_system(drop_held_poses)
        world.add_system(advance_sprites)


def play_clip(
    world: World,
    entities: Any,
    clip: Clip | str | None,
    *,
    fade: float = 0.0,
    speed: Any = 1.0,
    loop: bool = True,
    time: Any = None,
    restart: bool = False,
) -> None:
    """Have one entity or many play a clip, or with None go to rest, over a cross-fade of `fade` seconds.

    `speed` and `time` are one for all or one for each. Unless `restart` is set or `time` is given, those
    that are on this clip already keep their place, so it can be called in every step.
    """
    ids = as_ids(entities)
    fade = checks.number("`fade`", fade, 0, MAX_SECONDS)
    if clip is not None and not isinstance(clip, Clip | str):
        raise InvalidType(f"play_clip takes a Clip, its name or None, not {clip!r:.60}")
    if isinstance(ids, int) and type(speed) in (int, float) and type(time) in (int, float, type(None)):
        speed = checks.number("`speed`", speed, -MAX_SPEED, MAX_SPEED)
        start = None if time is None else checks.number("`time`", time, -MAX_SECONDS, MAX_SECONDS)
        return _play_one(world, ids, Animator(clip=clip, speed=speed, loop=loop, fade=fade), start, restart)
    ids = as_array(ids)
    speeds = _for_each("`speed`", speed, len(ids), MAX_SPEED)
    times = _for_each("`time`", 0 if time is None else time, len(ids), MAX_SECONDS)
    has_one = world.has(ids, Animator)
    old: Any = world.read(ids[has_one], Animator)
    is_on_it = np.zeros(len(ids), bool)
    for geometry, rows in by_geometry(world, ids):
        found = clip_for(world, geometry, clip, ids[rows[0]])
        if found and time is None and not loop:
            times[rows] = np.where(speeds[rows] < 0, found.duration, 0)
        spellings = _spellings(geometry, clip, found)
        rows = rows[has_one[rows]]
        playing = old.clip[(np.cumsum(has_one) - 1)[rows]].tolist()
        is_on_it[rows] = np.fromiter(map(spellings.__contains__, playing), bool, len(rows))
    stays = is_on_it & (time is None and not restart)
    if stays.any():
        world.write(ids[stays], Animator(speed=speeds[stays], loop=loop, playing=True))
    if (turns := has_one & ~stays).any():
        outgoing = _outgoing(world, ids[turns]) if fade else {}
        world.add(ids[turns], Animator(clip, times[turns], speeds[turns], loop, fade=fade, **outgoing))
    if (new := ~has_one).any():
        world.add(ids[new], Animator(clip, times[new], speeds[new], loop, fade=fade))


def _spellings(geometry: Any, given: Any, found: Clip | None) -> set[Any]:
    """All that `Animator.clip` may hold for this clip."""
    names = [name for model in levels_of(geometry) for name, own in model.clips.items() if own is found]
    return {given, found, *names, *([found.name] if found and found.name else [])}


def _play_one(world: World, entity: int, new: Any, time: float | None, restart: bool) -> None:
    """As for many, in plain numbers."""
    geometry = world.assets.resolve(world.get(entity, Visual).model, Geometry)
    found = clip_for(world, geometry, new.clip, entity)
    new.time = time if time is not None else found.duration if found and not new.loop and new.speed < 0 else 0
    if world.has(entity, Animator):
        old: Any = world.get(entity, Animator)
        if (
            time is None
            and not restart
            and (old.clip == new.clip or old.clip in _spellings(geometry, new.clip, found))
        ):
            old.loop, old.speed, old.playing = new.loop, new.speed, True
            return
        if new.fade and (weight := min(old.fade_elapsed / old.fade, 1) if old.fade > 0 else 1) == 1:
            new.previous, new.previous_time, new.previous_loop = old.clip, old.time, old.loop
            new.previous_speed = old.speed * (old.playing and not old.finished)
        elif new.fade and weight == 0:
            new.previous, new.previous_time, new.previous_loop = (
                old.previous,
                old.previous_time,
                old.previous_loop,
            )
            new.previous_speed, new.previous_weight = old.previous_speed * old.playing, old.previous_weight
        elif new.fade:
            vars(new).update(
                {name: each.item() for name, each in _outgoing(world, np.array([entity])).items()}
            )
    world.add(entity, new)


def _for_each(subject: str, value: Any, count: int, limit: float) -> Array:
    if np.isscalar(value):
        return np.full(count, checks.number(subject, value, -limit, limit))
    values = checks.frozen_array(subject, value, np.float64, count).copy()
    checks.number(subject, abs(values).max(initial=0), -limit, limit)
    return values


def _outgoing(world: World, ids: Array) -> dict[str, Array]:
    """The fields for what fades out. In the midst of another fade, one clip plays on and the rest is held."""
    old: Any = world.read(ids, Animator)
    weight = np.where(old.fade > 0, np.minimum(old.fade_elapsed / np.maximum(old.fade, 1e-30), 1), 1)
    # The clip that shows more plays on, unless it is blended with a held pose and cannot be taken out again.
    keeps_previous = (weight == 0) | ((weight < 0.5) & (old.previous_weight == 1))
    if (is_cut := (weight > 0) & (weight < 1)).any():
        _hold(world, ids[is_cut], keeps_previous[is_cut])
    pairs = {
        "previous": (old.previous, old.clip),
        "previous_time": (old.previous_time, old.time),
        "previous_speed": (old.previous_speed * old.playing, old.speed * (old.playing & ~old.finished)),
        "previous_loop": (old.previous_loop, old.loop),
        "previous_weight": (old.previous_weight * (1 - weight), weight),
    }
    return {name: np.where(keeps_previous, *pair) for name, pair in pairs.items()}


def _hold(world: World, ids: Array, takes_clip: Array) -> None:
    """Keep the pose of each one's `clip`, or else of what that was fading in over."""
    for geometry, rows in by_geometry(world, ids):
        if armatures := [level._armature for level in levels_of(geometry)]:
            holders, poses = ids[rows], []
            for armature in armatures:
                moving, blends = blends_of(world, armature, holders, 0)
                weights = takes_clip[rows[moving]]
                blends = [each._replace(weight=weights[each.place]) for each in blends]
                poses.append(armature.poses(blends, len(moving), world.thread_pool))
            if len(moving):
                world.add(holders[moving], HeldPose(packed(armatures, poses)))
