"""The `Animations` plugin, and its systems: time and events."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs import (
    NO_ENTITY,
    AnyOf,
    EntityId,
    Query,
    Read,
    Stage,
    Time,
    With,
    World,
    system,
)
from serried.kernels.records import Array
from serried.render.animation.animator import (
    AnimationEvent,
    AnimationLayer,
    Animator,
    BoneAttachment,
    HeldPose,
    LookAt,
    TwoBoneIK,
)
from serried.render.animation.nodes import draw_attachments, place_attachments
from serried.render.animation.poser import NO_IDS, Poser, groups, require_finite
from serried.render.animation.root_motion import apply_root_motion
from serried.render.components import Visual
from serried.render.sprites import Sprite, SpriteAnimation
from serried.systems.transform.interpolation import Interpolation

MAX_REPEATS = 100  # Of one event for one entity in one step.
_EARLY = -10  # So that cameras, triggers and children find attached entities in their places.


@system(stage=Stage.POST_UPDATE, priority=_EARLY, when=With[Animator])
def advance_animators(
    world: World,
    animators: Query[EntityId, Animator, Read[AnimationLayer] | None, AnyOf[Visual, AnimationLayer]],
    time: Time,
) -> None:
    poser = Poser.of(world)
    events: list[Any] = []
    for ids, animator, layer in animators:
        poser.gather(world, *((ids,) if layer is None else (NO_IDS, ids)))
        plays, heads = poser.measure(world, len(ids))
        old, new = heads[:, 0], heads[:, 1]
        runs = True if layer is None else plays["is_running"] != 0
        np.copyto(animator.time, new["after"], where=runs)
        np.copyto(animator.finished, new["is_finished"] != 0, where=runs)
        animator.advanced[:] = new["advanced"]
        if len(rows := np.flatnonzero(animator.leader != new["heaviest"])):
            _choose_leaders(poser, animator.leader, new[rows], rows)
        if len(rows := np.flatnonzero(new["may_send"])):
            rows = rows[plays["weight"][rows] > 0]
            events += _events(poser, plays[rows], new[rows], animator.leader[rows])
        if animator.fade.any():
            # A step late, since frames are still drawn from within the step in which a fade ends.
            is_fading = animator.fade_elapsed < animator.fade
            animator.previous_time += old["advanced"]
            animator.fade_elapsed += (animator.playing & runs) * time.dt
            for column in animator.previous, animator.previous_time, animator.fade, animator.fade_elapsed:
                column[~is_fading] = 0
            animator.previous_weight[~is_fading] = 1
    if events:
        columns: Any = map(np.concatenate, zip(*events, strict=True))
        owners, sources, delays, names = columns
        order = np.lexsort([sources, delays, owners])  # By id, so that the tables' order leaves no trace.
        layers = np.where(sources == owners, NO_ENTITY, sources)
        world.send(AnimationEvent(name=names[order], layer=layers[order]), to=owners[order])


@system(stage=Stage.POST_UPDATE, priority=_EARLY, before=advance_animators, when=With[AnimationLayer])
def fade_out_layers(layers: Query[Animator, Read[AnimationLayer]]) -> None:
    for animator, layer in layers:
        if animator.finished.any():
            _fade_out(animator, layer)


def _fade_out(animator: Any, layer: Any) -> None:
    ends = animator.finished & (layer.fade_out > 0) & (animator.clip != 0) & (animator.fade == 0)
    if (ends := ends & animator.playing).any():
        for name in "time", "blend":
            getattr(animator, f"previous_{name}")[ends] = getattr(animator, name)[ends]
        animator.previous[ends], animator.fade[ends] = animator.clip[ends], layer.fade_out[ends]
        for column in animator.clip, animator.previous_loop, animator.previous_speed, animator.fade_elapsed:
            column[ends] = 0


def _events(poser: Poser, plays: Array, heads: Array, leaders: Array) -> Iterator[tuple[Array, ...]]:
    """Columns of recipients, of the entities that play, of how far through the step, and of names."""
    for (key, leader), rows in groups(heads["motion"], leaders):
        clip, members = poser.motions[key]
        events = list(clip.events)
        if leader >= 0 and (duration := members[leader].duration):
            events += [(time / duration, name) for time, name in members[leader].events]
        if events:
            times, names = zip(*events, strict=True)
            row, event, delay = _crossings(np.array(times), clip.duration, heads[rows])
            if len(row := rows[row]):
                yield plays["owner"][row], plays["entity"][row], delay, np.array(names, object)[event]


def _crossings(times: Array, duration: float, heads: Array) -> tuple[Array, Array, Array]:
    """A step has the time at which it starts, and not that at which it stops, unless that ends the clip."""
    before, cycles, after = (heads[name][:, None] for name in ("before", "cycles", "after"))
    is_forward = (step := heads["advanced"])[:, None] > 0
    is_last = times == np.where(is_forward, duration, 0)
    is_closed = is_forward == is_last
    was_past, is_past = (np.where(is_closed, times <= each, times < each) for each in (before, after))
    counts = np.minimum(abs(cycles + is_past - was_past), MAX_REPEATS).astype(np.int64)
    row, event = counts.nonzero()
    counts, waits = counts[row, event], was_past[row, event] == is_forward[row, 0]
    first = (times[event] - before[row, 0]) * np.sign(step[row]) + waits * duration
    first -= is_last[row, event] * duration * 1e-9  # One cycle ends before the next starts.
    repeat = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    row, event = row.repeat(counts), event.repeat(counts)
    return row, event, (first.repeat(counts) + repeat * duration) / abs(step[row])


def _choose_leaders(poser: Poser, leaders: Array, heads: Array, rows: Array) -> None:
    """The heaviest clip takes over, but not between an event of the leader and its own of that name.

    That would send the event twice, or not at all.
    """
    for (key, old, new), ready in groups(heads["motion"], leaders[rows], heads["heaviest"]):
        clips = poser.motions[key][1]
        is_pair = new >= 0 and 0 <= old < len(clips) and clips[old].duration and clips[new].duration
        for time, name in clips[old].events if is_pair else ():
            phase, twin = time / clips[old].duration, clips[new]
            gaps = [(t / twin.duration - phase + 0.5) % 1 - 0.5 for t, n in twin.events if n == name]
            if gaps:
                gap, since = min(gaps, key=abs), (heads["before"][ready] - phase + 0.5) % 1 - 0.5
                ready = ready[(since < min(gap, 0) - 1e-9) | (since > max(gap, 0) + 1e-9)]
        leaders[rows[ready]] = new


@system(
    stage=Stage.POST_UPDATE,
    priority=_EARLY,
    after=advance_animators,
    when=AnyOf[AnimationLayer, TwoBoneIK, LookAt],
)
def prepare_targets(world: World) -> None:
    """The renderer poses only what has an Animator, and culls by how far the model is known to reach."""
    poser = Poser.of(world)
    poser.gather(world, NO_IDS, *(sources := [each.copy() for each in poser.sources(world, None)]))
    for ids, cls in zip(sources, (AnimationLayer, TwoBoneIK, LookAt), strict=True) if poser.bare else ():
        given: Any = world.read(ids, cls)
        targets = given.target[world.is_alive(given.target)]
        world.add(np.unique(targets[~world.has(targets, Animator)]), Animator)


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
    """The plugin that plays clips and sprite animations.

    Root motion is applied first in the stage `PHYSICS`. The rest is done in `POST_UPDATE`.
    """

    def __repr__(self) -> str:
        return "Animations()"

    def install(self, world: World) -> None:
        for each in (
            apply_root_motion,
            advance_animators,
            fade_out_layers,
            prepare_targets,
            drop_held_poses,
            advance_sprites,
        ):
            world.add_system(each)
        world.add_system(
            place_attachments,
            stage=Stage.POST_UPDATE,
            after=prepare_targets,
            priority=_EARLY,
            when=With[BoneAttachment],
        )
        Interpolation.of(world).refiners.append(draw_attachments)
