"""Starting clips, and fading from one to another."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import World, checks
from serried.ecs.errors import InvalidType
from serried.ecs.plugin import as_array, as_ids
from serried.kernels.records import Array
from serried.render.animation.animator import MAX_SPEED, AnimationLayer, Animator, HeldPose
from serried.render.animation.clip import MAX_BLEND, MAX_SECONDS, BlendSpace, Clip
from serried.render.animation.poser import Poser, by_geometry, clip_for, groups, levels_of, members_of
from serried.render.animation.posing import ADDITIVE, BASE, OVERRIDE
from serried.render.components import Visual
from serried.render.geometry import Geometry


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
    blend: Any = None,
) -> None:
    """Have one entity or many play a clip, or with None go to rest, over a cross-fade of `fade` seconds.

    `speed`, `time` and a blend space's point `blend` are one for all or one for each. Unless `restart` is set
    or `time` is given, those that are on this clip already keep their place, so it can be called in every
    step. Give it an `AnimationLayer`'s entity to play on that layer.
    """
    ids = as_ids(entities)
    fade = checks.number("`fade`", fade, 0, MAX_SECONDS)
    if type(loop) is not bool and np.asarray(loop).dtype.kind not in "biu":
        raise InvalidType(f"`loop` must be True or False, not {loop!r:.60}")
    if clip is not None and not isinstance(clip, Clip | str):
        raise InvalidType(f"play_clip takes a Clip, its name or None, not {clip!r:.60}")
    if isinstance(ids, int) and type(speed) in (int, float) and type(time) in (int, float, type(None)):
        speed = checks.number("`speed`", speed, -MAX_SPEED, MAX_SPEED)
        start = None if time is None else checks.number("`time`", time, -MAX_SECONDS, MAX_SECONDS)
        return _play_one(
            world, ids, {"clip": clip, "speed": speed, "loop": loop, "fade": fade}, start, restart, blend
        )
    ids = as_array(ids)
    owners, is_layer = ids.copy(), world.has(ids, AnimationLayer)
    owners[is_layer] = world.read(ids[is_layer], AnimationLayer).target
    speeds = _for_each("`speed`", speed, len(ids), MAX_SPEED)
    times = _for_each("`time`", 0 if time is None else time, len(ids), MAX_SECONDS)
    has_one = world.has(ids, Animator)
    old: Any = world.read(ids[has_one], Animator)
    is_on_it = np.zeros(len(ids), bool)
    points = np.zeros((len(ids), 2))
    points[has_one] = old.blend
    for geometry, rows in by_geometry(world, owners):
        found = clip_for(world, geometry, clip, ids[rows[0]])
        members_of(world, geometry, found, ids[rows[0]])
        if blend is not None:
            points[rows] = _points(blend, found, len(ids))[rows]
        if found and time is None and not loop:
            times[rows] = np.where(speeds[rows] < 0, found.duration, 0)
        spellings = _spellings(geometry, clip, found)
        rows = rows[has_one[rows]]
        playing = old.clip[(np.cumsum(has_one) - 1)[rows]].tolist()
        is_on_it[rows] = np.fromiter(map(spellings.__contains__, playing), bool, len(rows))
    stays = is_on_it & (time is None and not restart)
    if stays.any():
        world.write(ids[stays], Animator(speed=speeds[stays], loop=loop, playing=True, blend=points[stays]))
    if (turns := has_one & ~stays).any():
        outgoing = _outgoing(world, ids[turns], owners[turns]) if fade else {}
        world.add(
            ids[turns],
            Animator(clip, times[turns], speeds[turns], loop, fade=fade, blend=points[turns], **outgoing),
        )
    if (new := ~has_one).any():
        world.add(ids[new], Animator(clip, times[new], speeds[new], loop, fade=fade, blend=points[new]))


def _spellings(geometry: Any, given: Any, found: Clip | None) -> set[Any]:
    """All that `Animator.clip` may hold for this clip."""
    names = [name for model in levels_of(geometry) for name, own in model.clips.items() if own is found]
    return {given, found, *names, *([found.name] if found and found.name else [])}


def _points(blend: Any, clip: Clip | None, count: int) -> Array:
    """In one dimension a list has a number for each entity, and in two it is a point for all."""
    is_line = not isinstance(clip, BlendSpace) or clip.points.shape[1] == 1
    if np.isscalar(blend):
        return np.tile((checks.number("`blend`", blend, -MAX_BLEND, MAX_BLEND), 0), (count, 1))
    is_flat = hasattr(blend, "__len__") and all(
        map(np.isscalar, list(blend[:1] if isinstance(blend, np.ndarray) else blend))
    )
    if is_flat and is_line and len(blend) == count:
        return _for_each("`blend`", blend, count, MAX_BLEND)[:, None] * (1, 0)
    points = checks.frozen_array(
        "`blend`", [list(blend)] if is_flat else blend, np.float64, 1 if is_flat else count, 2
    )
    checks.number("`blend`", abs(points).max(initial=0), 0, MAX_BLEND)
    return np.broadcast_to(points, (count, 2))


def _play_one(
    world: World, entity: int, new: dict[str, Any], time: float | None, restart: bool, blend: Any
) -> None:
    """As for many, in plain numbers."""
    has = getattr(world.tables.of(entity), "by_class", ())
    layer: Any = world.get(entity, AnimationLayer) if AnimationLayer in has else None
    owner, clip = entity if layer is None else layer.target, new["clip"]
    geometry = world.assets.resolve(world.get(owner, Visual).model, Geometry)
    found = clip_for(world, geometry, clip, entity)
    if blend is not None:
        is_number = type(blend) in (int, float)
        new["blend"] = (
            (checks.number("`blend`", blend, -MAX_BLEND, MAX_BLEND), 0)
            if is_number
            else _points(blend, found, 1)[0]
        )
    old: Any = world.get(entity, Animator) if Animator in has else None
    may_stay = old is not None and time is None and not restart
    if may_stay and ((playing := old.clip) == clip or playing in _spellings(geometry, clip, found)):
        old.loop, old.speed, old.playing = new["loop"], new["speed"], True
        if blend is not None:
            old.blend = new["blend"]
        return
    members_of(world, geometry, found, entity)
    is_backward = found and not new["loop"] and new["speed"] < 0
    new["time"] = time if time is not None else found.duration if found and is_backward else 0
    if old is not None:
        point = tuple(old.blend)
        if blend is None and any(point):
            new["blend"] = point
        if new["fade"]:
            _fade_one(world, entity, old, point, geometry, layer, new)
    world.add(entity, Animator(**new))


def _fade_one(world: World, entity: int, old: Any, point: Any, geometry: Any, layer: Any, new: Any) -> None:
    """As `_outgoing`. It sets the fields in `new`."""
    weight = min(old.fade_elapsed / fade, 1) if (fade := old.fade) > 0 else 1
    share = old.previous_weight if weight < 1 else 1
    kept = old.clip, old.time, old.loop, point
    if weight < 1:
        held = old.previous, old.previous_time, old.previous_loop, tuple(old.previous_blend)
    if weight == 0 or (weight < 0.5 and share == 1):
        kept, held = held, kept
        new["previous_speed"], new["previous_weight"] = old.previous_speed * old.playing, share * (1 - weight)
    else:
        new["previous_speed"], new["previous_weight"] = old.speed * (old.playing > old.finished), weight
    new["previous"], new["previous_time"], new["previous_loop"], point = kept
    if any(point):
        new["previous_blend"] = point
    if 0 < weight < 1:
        _hold_one(world, entity, geometry, layer, held, share)


def _hold_one(world: World, entity: int, geometry: Any, layer: Any, played: Any, share: float) -> None:
    poser, (given, time, loop, point) = Poser.of(world), played
    pieces: list[bytes] = []
    members = members_of(world, geometry, clip := clip_for(world, geometry, given, entity), entity)
    mode, root = (BASE, poser.root_of(world, entity)) if layer is None else (OVERRIDE + layer.additive, None)
    own: Any = world.get(entity, HeldPose) if world.has(entity, HeldPose) else None
    earlier = own.levels if own is not None and share < 1 else b""
    for model in levels_of(geometry):
        armature, skeleton = model._armature, model._armature.skeleton
        poser.single.prepare(skeleton, len(skeleton.rest) if layer is None else skeleton.stride, True)
        motion = armature.motion(clip, members, mode == ADDITIVE, root)
        poser.single.run(
            skeleton, armature.slots, motion, time, loop, point if members else None, mode, earlier, share
        )
        pieces += (skeleton.fingerprint ^ mode).to_bytes(4, "little"), poser.single.plays.palettes.tobytes()
    if own is None or world.is_deferring:
        world.add(entity, HeldPose(b"".join(pieces)))
    else:
        own.levels = b"".join(pieces)


def _for_each(subject: str, value: Any, count: int, limit: float) -> Array:
    if np.isscalar(value):
        return np.full(count, checks.number(subject, value, -limit, limit))
    values = checks.frozen_array(subject, value, np.float64, count).copy()
    checks.number(subject, abs(values).max(initial=0), -limit, limit)
    return values


def _outgoing(world: World, ids: Array, owners: Array) -> dict[str, Array]:
    """The fields for what fades out. In the midst of another fade, one clip plays on and the rest is held."""
    old: Any = world.read(ids, Animator)
    weight = np.where(old.fade > 0, np.minimum(old.fade_elapsed / np.maximum(old.fade, 1e-30), 1), 1)
    # The clip that shows more plays on, unless it is blended with a held pose and cannot be taken out again.
    keeps_previous = (weight == 0) | ((weight < 0.5) & (old.previous_weight == 1))
    if (is_cut := (weight > 0) & (weight < 1)).any():
        _hold(world, ids[is_cut], owners[is_cut], keeps_previous[is_cut])
    pairs = {
        "previous": (old.previous, old.clip),
        "previous_time": (old.previous_time, old.time),
        "previous_speed": (old.previous_speed * old.playing, old.speed * (old.playing & ~old.finished)),
        "previous_loop": (old.previous_loop, old.loop),
        "previous_weight": (old.previous_weight * (1 - weight), weight),
        "previous_blend": (old.previous_blend, old.blend),
    }
    return {name: np.where(keeps_previous, a.T, b.T).T for name, (a, b) in pairs.items()}


def _hold(world: World, ids: Array, owners: Array, takes_clip: Array) -> None:
    poser = Poser.of(world)
    for geometry, shown in by_geometry(world, owners):
        for (are_layers,), chosen in groups(ids[shown] != owners[shown]) if levels_of(geometry) else ():
            rows = shown[chosen]
            words: Array = np.hstack(
                [
                    poser.hold(world, each, ids[rows], bool(are_layers), takes_clip[rows])
                    for each in levels_of(geometry)
                ]
            )
            world.add(ids[rows], HeldPose(words.view(f"V{words[0].nbytes}")[:, 0].astype(object)))
