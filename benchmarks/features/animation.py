"""Posing a crowd, and the calls that a game makes for one character."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import serried as sr
from benchmarks.timing import median_seconds

CROWD = 1000


def humanoid() -> sr.Model:
    """52 skinned joints, with fingers. Each clip turns every one at 30 keys a second, and moves the hips."""
    chains: list[Any] = [(None, ["hips", "spine", "belly", "chest", "neck", "head"])]
    for side in "LR":
        chains.append(("hips", [f"{each}.{side}" for each in ("thigh", "shin", "foot", "toe")]))
        chains.append(("chest", [f"{each}.{side}" for each in ("shoulder", "arm", "forearm", "hand")]))
        chains += [(f"hand.{side}", [f"finger{at}{part}.{side}" for part in "abc"]) for at in range(5)]
    nodes = [
        sr.Model.Node(name, parent, (0, 0.2, 0))
        for top, chain in chains
        for parent, name in zip([top, *chain], chain, strict=False)
    ]
    rng, names, clips = np.random.default_rng(0), [node.name for node in nodes], {}
    for clip, keys in ("walk", 31), ("run", 21), ("wave", 46), ("breathe", 91):
        times, phases = np.arange(keys) / 30, np.linspace(0, 2 * np.pi, keys)
        swings = [sr.axis_angle(rng.normal(size=3), 0.6 * np.sin(phases + rng.uniform(0, 6))) for _ in names]
        tracks = [
            sr.Clip.Track(name, "rotation", times, each) for name, each in zip(names, swings, strict=True)
        ]
        tracks.append(sr.Clip.Track("hips", "position", times, np.outer(times, (0, 0, -1))))
        clips[clip] = sr.Clip(tracks, events=[(0.1, "left"), (0.5, "right")])
    mesh = sr.Mesh(
        rng.normal(size=(len(names), 3)),
        [(0, 1, 2)],
        joints=np.arange(len(names)).repeat(4).reshape(-1, 4),
        weights=np.full((len(names), 4), 0.25),
    )
    skin = sr.Model.Skin(names, np.tile(np.eye(4), (len(names), 1, 1)))
    return sr.Model([sr.Model.Part(mesh, skin=skin)], nodes, clips)


def figures() -> Iterator[tuple[str, float, float | None]]:
    world, model, rng = sr.World(), humanoid(), np.random.default_rng(1)
    world.install(sr.Animations())
    ids = world.spawn_batch(CROWD, sr.Visual(model), sr.Animator("walk", rng.random(CROWD)))

    def pose() -> Any:
        return model._pose(world, ids)[1]  # As the renderer does in each frame.

    def check() -> None:
        head = 3 * model.parts[0].skin.joints.index("head")
        alone = [sr.node_transform(world, each, "head").position for each in ids[::97]]
        assert np.allclose(pose()[::97, head : head + 3, 3], alone, atol=1e-4)

    bare = pose()
    yield "pose 1,000 of 52 joints: one clip", median_seconds(pose, 100), None
    world.spawn_batch(CROWD, sr.AnimationLayer(ids, "spine", 0.8), sr.Animator("wave", rng.random(CROWD)))
    check()
    assert not np.allclose(pose(), bare)
    yield "the same, in two layers: a clip, and another on the upper body", median_seconds(pose, 200), 2e-3
    sr.play_clip(
        world, ids, sr.BlendSpace(["walk", "run"], [0, 1]), time=rng.random(CROWD), blend=rng.random(CROWD)
    )
    check()
    yield "the same, with a blend of two clips as the lower layer", median_seconds(pose, 200), 2e-3
    yield "step them, with events", median_seconds(lambda: world.step(1 / 60), 100), None
    world.spawn_batch(CROWD, sr.AnimationLayer(ids, additive=True), sr.Animator("breathe", rng.random(CROWD)))
    world.spawn_batch(CROWD, sr.LookAt(ids, "head"), sr.Transform(rng.normal(size=(CROWD, 3))))
    world.spawn_batch(CROWD, sr.TwoBoneIK(ids, "foot.L"), sr.Transform(rng.normal(size=(CROWD, 3))))
    check()
    yield (
        "pose them with an additive layer, a look-at and a leg's IK as well",
        median_seconds(pose, 100),
        None,
    )

    (world := sr.World()).install(sr.Animations())
    hero, clips = world.spawn(sr.Visual(model), sr.Animator("walk")), itertools.cycle(("run", "walk"))
    animator: Any = world.get(hero, sr.Animator)

    def interrupt() -> None:
        animator.fade_elapsed = 0.1
        sr.play_clip(world, hero, next(clips), fade=0.2)

    yield "play_clip for one, amid a fade", median_seconds(interrupt, 2000), 30e-6
    assert animator.previous_weight < 1
    yield (
        "node_transform for one",
        median_seconds(lambda: sr.node_transform(world, hero, "hand.L"), 2000),
        None,
    )


if __name__ == "__main__":
    for name, seconds, target in figures():
        print(f"{name}: {seconds * 1e6:,.0f} us" + (f" (target {target * 1e6:,.0f})" if target else ""))
