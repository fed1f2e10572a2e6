"""The part of Serried's adapter for the ordinary scenes."""

from collections.abc import Callable
from typing import Any

import numpy as np

import serried as sr
from benchmarks.layouts import GRAVITY, WORLD, Batch, Layout
from benchmarks.scenes import DT, Array
from benchmarks.trial import Answer, Trial

SHAPES: dict[str, Callable[..., Any]] = {
    "sphere": sr.Sphere,
    "capsule": sr.Capsule,
    "box": sr.Box,
    "hull": lambda points: sr.Hull(sr.Polyhedron(points)),
    "mesh": lambda points, triangles: sr.MeshShape(sr.Triangles(points, triangles)),
}


def ordinary(layout: Layout, threads: int) -> Trial:
    world, start = sr.World(), layout.position
    world.install(sr.Physics(gravity=GRAVITY, sleep=layout.sleep))
    for batch in layout.statics:
        _spawn(world, batch)
    ids = np.concatenate([_spawn(world, batch, sr.Body(mass=1)) for batch in layout.bodies])
    for a, b, point in layout.joints:
        other = sr.NO_ENTITY if b == WORLD else int(ids[b])
        world.spawn(sr.BallJoint(int(ids[a]), other, anchor=point - start[a]))

    def state() -> Answer:
        pose = world.read(ids, sr.Transform)
        return {"position": pose.position, "rotation": pose.rotation}

    return Trial(lambda: world.step(DT), state)


def _spawn(world: sr.World, batch: Batch, *more: Any) -> Array:
    pose, shape = sr.Transform(batch.position, batch.rotation), SHAPES[batch.shape.kind](*batch.shape.size)
    return world.spawn_batch(len(batch.position), pose, shape, *more)
