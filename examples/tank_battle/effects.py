"""Fire, smoke and noise, made from the messages that the battle sends."""

import math
from typing import Any

import numpy as np

import serried as sr
from serried import things

FLASH, FLAME = sr.Vec4(1, 0.97, 0.7, 1), sr.Vec4(1, 0.55, 0.1, 0.95)
SOOT, HAZE = sr.Vec4(0.3, 0.27, 0.25, 0.6), sr.Vec4(0.45, 0.45, 0.45, 0)


@sr.component
class Puff:
    size: sr.f32 = 1.0
    seconds: sr.f32 = 1.0
    drift: sr.vec3 = (0.0, 0.0, 0.0)
    age: sr.f32 = 0.0  # From 0 to 1.


def burst(world: sr.World, random: sr.Random, places: Any, sizes: Any, each: int) -> None:
    count = len(places) * each
    sizes = np.repeat(sizes, each) * random.uniform(0.6, 1, count)
    drift = (random.direction(count) + np.array([0, 0.8, 0])) * sizes[:, None] * 2
    look = sr.Visual("puff", "flame", FLASH, casts_shadow=False)
    place = sr.Transform(np.repeat(places, each, axis=0), scale=0.3 * sizes[:, None])
    world.spawn_batch(count, place, Puff(sizes, 0.4 + 0.4 * sizes, drift), look)


def play(world: sr.World, sound: str, places: Any) -> None:
    """Four at most in a step, or a barrage would drown itself out."""
    audio = sr.Audio(sound, volume=0.5, positional=True, near=15, far=200, despawn=True)
    world.spawn_batch(len(places[:4]), sr.Transform(places[:4]), audio)


def show_events(
    world: sr.World,
    blasts: sr.Inbox[things.Blast],
    deaths: sr.Inbox[things.Died],
    shots: sr.Inbox[things.Fired],
    random: sr.Random,
) -> None:
    if len(blasts):
        burst(world, random, blasts.position, blasts.radius * 0.3, 7)
        play(world, "boom", blasts.position)
    if len(deaths):
        burst(world, random, deaths.position, np.full(len(deaths), 0.8), 2)
    is_cannon = world.is_alive(guns := shots.to)
    is_cannon[is_cannon] = world.has(guns[is_cannon], things.Interactor)
    if is_cannon.any():
        burst(world, random, shots.position[is_cannon], np.full(is_cannon.sum(), 0.55), 3)
        play(world, "bang", shots.position[is_cannon])


@sr.system(compiled=True)
def burn_out(
    me: sr.EntityId,
    puff: Puff,
    transform: sr.Transform,
    visual: sr.Visual,
    time: sr.Time,
    commands: sr.Commands,
) -> None:
    puff.age += time.dt / puff.seconds
    transform.position += puff.drift * (time.dt * (1 - puff.age))
    transform.scale = sr.Vec3(1, 1, 1) * (puff.size * (0.3 + 0.9 * math.sqrt(puff.age)))
    if puff.age < 0.2:
        visual.color = sr.lerp(FLASH, FLAME, puff.age / 0.2)
    elif puff.age < 0.5:
        visual.color = sr.lerp(FLAME, SOOT, (puff.age - 0.2) / 0.3)
    elif puff.age < 1:
        visual.color = sr.lerp(SOOT, HAZE, (puff.age - 0.5) / 0.5)
    else:
        commands.despawn(me)
