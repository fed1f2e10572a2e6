"""The little that the checks need of an engine, at its default settings and 60 steps a second."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import serried as sr
from benchmarks.adapters.serried_ordinary import SHAPES
from benchmarks.layouts import Shape
from benchmarks.scenes import DT, Array

STATIC, KINEMATIC = 0.0, -1.0  # In place of a mass.


class Solid(NamedTuple):
    shape: Shape
    position: Any = (0, 0, 0)
    mass: float = 1.0
    rotation: Any = (0, 0, 0, 1)
    velocity: Any = (0, 0, 0)
    spin: Any = (0, 0, 0)
    friction: float = 0.5
    restitution: float = 0.0
    rolling: float = 0.0
    pivot: Any = None  # Where a ball joint holds it to the world, from its centre.


class State(NamedTuple):
    position: Array
    rotation: Array
    velocity: Array


class UnsupportedError(Exception):
    """The engine has no such feature."""


class Serried:
    def __init__(self, solids: Sequence[Solid], gravity: Any) -> None:
        self._world = sr.World()
        self._world.install(sr.Physics(gravity=gravity))
        self._ids = np.array([self._spawn(solid) for solid in solids])

    def _spawn(self, solid: Solid) -> int:
        parts = [
            sr.Transform(solid.position, solid.rotation),
            SHAPES[solid.shape.kind](*solid.shape.size),
            sr.Surface(solid.friction, solid.restitution, solid.rolling),
        ]
        parts += [sr.Velocity(solid.velocity, solid.spin)] * (solid.mass != STATIC)
        parts += [sr.Body(solid.mass)] if solid.mass > 0 else []
        return self._world.spawn(*parts, *[] if solid.pivot is None else [sr.BallJoint(anchor=solid.pivot)])

    def step(self) -> None:
        self._world.step(DT)

    def state(self, count: int) -> State:
        """Of the first solids, none of which may be static."""
        ids = self._ids[:count]
        pose, moving = self._world.read(ids, sr.Transform), self._world.read(ids, sr.Velocity)
        return State(*(np.array(each, float) for each in (pose.position, pose.rotation, moving.linear)))


class Rapier:
    """Continuous collision is on for every body, as it is in Serried."""

    def __init__(self, solids: Sequence[Solid], gravity: Any) -> None:
        import rapier3d as rapier

        from benchmarks.adapters.rapier import collider

        if any(solid.rolling for solid in solids):
            raise UnsupportedError
        self._world, self._handles = rapier.PhysicsWorld(gravity=_floats(gravity)), []
        self._world.integration_parameters.dt = DT
        fixed = self._world.add_body(rapier.RigidBody.fixed(), [])
        for solid in solids:
            place = {
                "translation": _floats(solid.position),
                "rotation": rapier.Rotation3.from_tuple(_floats(solid.rotation)).scaled_axis,
            }
            moving = {"linvel": _floats(solid.velocity), "angvel": _floats(solid.spin)}
            if solid.mass == STATIC:
                body = rapier.RigidBody.fixed(**place)
            elif solid.mass == KINEMATIC:
                body = rapier.RigidBody.kinematic_velocity_based(**place, **moving)
            else:
                body = rapier.RigidBody.dynamic(**place, **moving, ccd_enabled=True)
            shape = collider(
                solid.shape, mass=max(solid.mass, 0), friction=solid.friction, restitution=solid.restitution
            )
            self._handles.append(self._world.add_body(body, [shape]))
            if solid.pivot is not None:
                point = np.add(solid.position, sr.rotate(solid.rotation, solid.pivot))
                joint = (
                    rapier.SphericalJoint.builder()
                    .local_anchor1(_floats(solid.pivot))
                    .local_anchor2(_floats(point))
                )
                self._world.impulse_joints.insert(self._handles[-1], fixed, joint.build(), True)

    def step(self) -> None:
        self._world.step()

    def state(self, count: int) -> State:
        """Of the first solids."""
        bodies = [self._world.rigid_bodies[handle] for handle in self._handles[:count]]
        rows = [
            (body.translation.to_tuple(), body.rotation.to_tuple(), body.linvel.to_tuple()) for body in bodies
        ]
        return State(*map(np.array, zip(*rows, strict=True)))


def _floats(values: Any) -> Any:
    return tuple(map(float, values))
