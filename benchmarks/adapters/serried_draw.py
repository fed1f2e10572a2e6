"""Serried's renderer, with MSAA and shadows off, as they are in the peers."""

import math

import numpy as np

import serried as sr
from benchmarks.trial import Trial
from benchmarks.workloads.draw import FAR, FIELD_OF_VIEW, NEAR, SIZE, Cubes


@sr.system
def move(transform: sr.Transform, velocity: sr.Velocity) -> None:
    transform.position += velocity.linear


def cube_world(scene: Cubes, are_moving: bool = True) -> sr.World:
    world = sr.World()
    world.add_system(move)
    world.set_resource(sr.Background("black"))
    world.spawn(sr.Camera(math.radians(FIELD_OF_VIEW), NEAR, FAR))
    world.spawn(sr.DirectionalLight(shadows=False))
    cube = sr.Visual(sr.Mesh.cube(scene.side), color="orange")
    motion = [sr.Velocity(scene.step)] * are_moving
    world.spawn_batch(len(scene.position), sr.Transform(scene.position), cube, *motion)
    return world


def instanced_frames(scene: Cubes) -> tuple[Trial, str]:
    world = cube_world(scene)
    renderer, cpu_seconds = sr.Renderer(world, samples=1), []

    def frame() -> sr.Frame:
        world.step()
        drawn = renderer.render(SIZE)
        cpu_seconds.append(renderer.statistics.seconds)
        return drawn

    trial = Trial.of_query(frame, lambda drawn: {"pixels": drawn.color, "cpu_seconds": np.array(cpu_seconds)})
    return trial, renderer.adapter


object_frames = instanced_frames  # Every entity is an object of its own.
