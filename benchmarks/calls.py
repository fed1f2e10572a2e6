"""What each call for one entity costs, among 10,000 others: `python -m benchmarks.calls [WORD ...]`."""

import itertools
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import serried as sr

MOST = 30e-6
OTHERS, BATCH, BATCHES = 10_000, 100, 31
Calls = dict[str, Callable[[], object]]


@sr.component
class Fuel:
    litres: sr.f32 = 1.0


@sr.relation
class Follows:
    target: sr.EntityId = sr.NO_ENTITY


@sr.message
class Ping:
    strength: sr.f32 = 0.0


def _figure() -> sr.Model:
    """A chain of twenty bones, and two clips that move them all."""
    names = [f"bone {at}" for at in range(20)]
    nodes = [
        sr.Model.Node(name, parent, (0, 0.1, 0)) for name, parent in zip(names, [None, *names], strict=False)
    ]
    turns = [(0, 0, 0, 1), sr.axis_angle((0, 0, 1), 0.3)]
    clips = {
        each: sr.Clip([sr.Clip.Track(name, "rotation", [0, 1], turns) for name in names])
        for each in ("walk", "run")
    }
    return sr.Model(nodes=nodes, parts=[sr.Model.Part(sr.Mesh.cube(), node=names[-1])], clips=clips)


def _populate(world: sr.World) -> None:
    places = np.random.default_rng(0).uniform(10, 300, (OTHERS, 3))
    world.spawn_batch(OTHERS, sr.Transform(places), sr.Sphere(), Fuel)


def world_calls() -> Calls:
    world = sr.World()
    for plugin in sr.Physics(gravity=(0, 0, 0)), sr.Animations(), sr.things.Things():
        world.install(plugin)
    _populate(world)
    ball = world.spawn(sr.Sphere(), sr.Body(), Fuel)
    crate = world.spawn(sr.Transform((3, 0, 0)), sr.Box(), sr.Body(), Follows(ball))
    world.spawn(sr.Transform((0, -1, 0)), sr.Box())
    flag = world.spawn(sr.Transform((0, 1, 0)), sr.Parent(ball))
    hero = world.spawn(sr.Transform(), sr.Visual(_figure()), sr.Animator("walk"))
    dancer = world.spawn(sr.Transform(), sr.Visual(_figure()), sr.Animator("walk"))
    animator = world.get(dancer, sr.Animator)
    camera = world.spawn(sr.Transform((0, 0, 9)), sr.Camera)
    world.step()
    clips, space, sides = itertools.cycle(("run", "walk")), sr.Space(world), itertools.cycle((1, -1))
    return {
        "spawn, and despawn": lambda: world.despawn(world.spawn(sr.Transform((1, 2, 3)), Fuel(2))),
        "spawn a child, and despawn": lambda: world.despawn(world.spawn(Fuel(2), sr.Parent(hero))),
        "spawn with a relation, and despawn": lambda: world.despawn(world.spawn(Follows(hero))),
        "add, and remove": _both(lambda: world.add(crate, Fuel(2)), lambda: world.remove(crate, Fuel)),
        "disable, and enable": _both(lambda: world.disable(ball, Fuel), lambda: world.enable(ball, Fuel)),
        "has": lambda: world.has(ball, Fuel),
        "is_enabled": lambda: world.is_enabled(ball, Fuel),
        "get a field": lambda: world.get(ball, Fuel).litres,
        "read": lambda: world.read(ball, sr.Transform),
        "write": lambda: world.write(ball, sr.Transform((0, 0, 0))),
        "send": lambda: world.send(Ping(1), to=ball),
        "children": lambda: world.children(ball),
        "descendants": lambda: world.descendants(ball),
        "sources": lambda: world.sources(ball, Follows),
        "world_transform of a child": lambda: sr.world_transform(world, flag),
        "drawn_transform of a child": lambda: sr.drawn_transform(world, flag),
        "mark_teleported": lambda: sr.mark_teleported(world, ball),
        "world_to_screen": lambda: sr.world_to_screen(world, camera, (1, 2, 3), (640, 360)),
        "screen_to_ray": lambda: sr.screen_to_ray(world, camera, (9, 9), (640, 360)),
        "play_clip, the same": lambda: sr.play_clip(world, hero, "walk", fade=0.2),
        "play_clip, another": lambda: sr.play_clip(world, hero, next(clips), fade=0.2),
        "play_clip, amid a fade": _both(
            lambda: setattr(animator, "fade_elapsed", 0.1),
            lambda: sr.play_clip(world, dancer, next(clips), fade=0.2),
        ),
        "node_transform": lambda: sr.node_transform(world, hero, "bone 19"),
        "Space.raycast": lambda: space.raycast((9, 0, 0), (-1, 0, 0)),
        "raycast": lambda: sr.raycast(world, (9, 0, 0), (-1, 0, 0)),
        "sphere_cast": lambda: sr.sphere_cast(world, (9, 0, 0), (-1, 0, 0), 0.2),
        "closest_point": lambda: sr.closest_point(world, (5, 0, 0)),
        "overlap_sphere": lambda: sr.overlap_sphere(world, (0, 0, 0), 4),
        "shape_distance": lambda: sr.shape_distance(world, ball, crate),
        "contacts": lambda: sr.contacts(world, of=ball),
        "mass_properties": lambda: sr.mass_properties(world, crate),
        "apply_impulse": lambda: sr.apply_impulse(world, crate, (next(sides), 0, 0)),
        "apply_impulse at a point": lambda: sr.apply_impulse(world, crate, (next(sides), 0, 0), (3, 0.5, 0)),
        "things.base_of": lambda: sr.things.base_of(world, flag),
    }


def game_calls() -> Calls:
    empty, game = sr.Game(headless=True), sr.Game(headless=True)
    for each in empty, game:
        each.tick()
    area: Any = game.current_area
    _populate(area.world)
    one, other = (area.create_entity(sr.EntityState(), (x, 0, 0)) for x in (0, 0.5))
    one.mask, other.mask = sr.SphereMask(), sr.BoxMask()
    game.tick()
    states = itertools.cycle((sr.State(), sr.State()))
    return {
        "Game.tick, of an empty game": empty.tick,
        "create_entity": lambda: area.create_entity(sr.EntityState(), (1, 2, 3)),
        "Entity.position +=": lambda: setattr(one, "position", one.position + (0, 0, 0)),  # noqa: RUF005
        "Entity.velocity =": lambda: setattr(one, "velocity", (1, 0, 0)),
        "Entity.turn": lambda: one.turn(0.1),
        "Entity.look_at": lambda: one.look_at((3, 0, 4)),
        "Entity.teleport": lambda: one.teleport((0, 0, 0)),
        "Entity.color =": lambda: setattr(one, "color", "gold"),
        "Entity.set_timer": lambda: one.set_timer(0, 9),
        "Entity.is_colliding_with": lambda: one.is_colliding_with(other),
        "Machine.swap": lambda: one.machine.swap(next(states)),
    }


def _both(*calls: Callable[[], object]) -> Callable[[], object]:
    return lambda: [each() for each in calls]


def _batch(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    for _ in range(BATCH):
        call()
    return (time.perf_counter() - started) / BATCH


def main(*words: str) -> None:
    calls = world_calls() | game_calls()
    calls = {name: call for name, call in calls.items() if not words or any(word in name for word in words)}
    # In rounds, so that a slow spell of the machine falls on every call alike.
    rounds = [[_batch(call) for call in calls.values()] for _ in range(BATCHES)]
    print(f"| Call | µs | Under {MOST * 1e6:g} µs a call |\n|---|---|---|")
    for name, seconds in zip(calls, np.median(rounds, axis=0), strict=True):
        is_met = seconds <= MOST * (1 + name.count(", and "))
        print(f"| {name} | {seconds * 1e6:.1f} | {'met' if is_met else 'missed'} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
