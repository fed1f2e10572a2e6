"""Rapier, through `rapier3d`."""

import math
from typing import Any

import numpy as np
import rapier3d as rapier

from benchmarks.layouts import GRAVITY, WORLD, Layout, Shape
from benchmarks.scenes import DT, RADIUS, Rays, Room
from benchmarks.trial import Answer, Trial
from benchmarks.workloads import stacks

# Up to this size, its thread pool costs more than it gives.
MOST_BODIES_ON_ONE_THREAD = 500


def _room(room: Room, threads: int) -> tuple[Any, dict[str, float]]:
    world = rapier.PhysicsWorld(gravity=(0.0, room.gravity, 0.0))
    world.set_num_threads(threads)
    world.integration_parameters.dt = DT
    # No body here is fast enough to tunnel, so Rapier need not look for any.
    world.integration_parameters.max_ccd_substeps = 0
    surface = {"friction": room.friction, "restitution": room.restitution}
    for centre, (x, y, z) in room.walls():
        world.add_collider(rapier.Collider.cuboid(x, y, z, translation=centre, **surface))
    return world, surface


def simulation(room: Room, threads: int) -> Trial:
    world, surface = _room(room, threads)
    ball = rapier.Collider.ball(RADIUS, mass=1.0, **surface)
    handles = [
        world.add_body(
            rapier.RigidBody.dynamic(translation=position, linvel=velocity, can_sleep=False), [ball]
        )
        for position, velocity in zip(room.position.tolist(), room.velocity.tolist(), strict=True)
    ]
    return _stepping(world, handles)


def tumbling(heap: stacks.Heap, threads: int) -> Trial:
    world, surface = _room(heap.room, threads)
    shapes = (
        rapier.Collider.ball(stacks.SPHERE_RADIUS, mass=1.0, **surface),
        rapier.Collider.capsule_y(stacks.CAPSULE_HALF_HEIGHT, stacks.CAPSULE_RADIUS, mass=1.0, **surface),
        rapier.Collider.cuboid(*[stacks.BOX_HALF] * 3, mass=1.0, **surface),
    )
    handles = []
    for position, rotation, kind in zip(
        heap.room.position.tolist(), heap.rotation.tolist(), heap.kind, strict=True
    ):
        turn = rapier.Rotation3.from_tuple(tuple(rotation)).scaled_axis
        body = rapier.RigidBody.dynamic(translation=position, rotation=turn, can_sleep=False)
        handles.append(world.add_body(body, [shapes[kind]]))
    return _stepping(world, handles)


def ordinary(layout: Layout, threads: int) -> Trial:
    """At Rapier's default settings, as a game would run it."""
    world, start = rapier.PhysicsWorld(gravity=GRAVITY), layout.position
    world.set_num_threads(threads if len(start) > MOST_BODIES_ON_ONE_THREAD else 1)
    world.integration_parameters.dt = DT
    for batch in layout.statics:
        for position in batch.position.tolist():
            world.add_collider(collider(batch.shape, translation=position))
    handles = []
    for batch in layout.bodies:
        shape = collider(batch.shape, mass=1.0)
        for position, rotation in zip(batch.position.tolist(), batch.rotation.tolist(), strict=True):
            turn = rapier.Rotation3.from_tuple(tuple(rotation)).scaled_axis
            body = rapier.RigidBody.dynamic(translation=position, rotation=turn, can_sleep=layout.sleep)
            handles.append(world.add_body(body, [shape]))
    fixed = world.add_body(rapier.RigidBody.fixed(), [])
    for a, b, point in layout.joints:
        other, anchor = (fixed, point) if b == WORLD else (handles[b], point - start[b])
        joint = rapier.SphericalJoint.builder().contacts_enabled(False)
        joint = joint.local_anchor1(tuple(point - start[a])).local_anchor2(tuple(anchor))
        world.impulse_joints.insert(handles[a], other, joint.build(), True)
    return _stepping(world, handles)


def collider(shape: Shape, **options: Any) -> Any:
    match shape:
        case "sphere", (radius,):
            return rapier.Collider.ball(radius, **options)
        case "capsule", (radius, half_height):
            return rapier.Collider.capsule_y(half_height, radius, **options)
        case "box", (half_extents,):
            return rapier.Collider.cuboid(*half_extents, **options)
        case "hull", (points,):
            return rapier.Collider.convex_hull(points.astype(np.float32), **options)
        case _:
            points, triangles = shape.size
            return rapier.Collider.trimesh(points.astype(np.float32), triangles.astype(np.uint32), **options)


def _stepping(world: Any, handles: list[Any]) -> Trial:
    def state() -> Answer:
        bodies = [world.rigid_bodies[handle] for handle in handles]
        return {
            "position": np.array([_xyz(body.translation) for body in bodies]),
            "rotation": np.array([body.rotation.to_tuple() for body in bodies]),
            "velocity": np.array([_xyz(body.linvel) for body in bodies]),
        }

    return Trial(world.step, state)


def rays(scene: Rays, threads: int) -> Trial:
    world = rapier.PhysicsWorld()
    world.set_num_threads(threads)
    for centre in scene.centre.tolist():
        world.add_collider(rapier.Collider.ball(RADIUS, translation=centre))
    world.update_query_pipeline()
    # There is no batch call, and this one holds the GIL: more Python threads make it no faster.
    cast_ray, reach = world.query_pipeline.cast_ray, scene.max_distance
    prepared = list(map(rapier.Ray, scene.origin.tolist(), scene.direction.tolist()))
    return Trial.of_query(
        lambda: [cast_ray(ray, reach, True) for ray in prepared],
        lambda hits: {"distance": np.array([hit[1] if hit else math.inf for hit in hits])},
    )


def _xyz(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z
