"""Fire, smoke and noise, made from the messages that the battle sends."""

import math
from typing import Any

import serried as sr
from serried import things

FIREBALL = sr.ParticleStyle(
    lifetime=(0.25, 0.6),
    speed=(1, 6),
    spread=math.pi,
    shape="sphere",
    extents=0.4,
    gravity=(0, 4, 0),
    drag=4,
    sizes=(0.8, 1.6, 1.2),
    colors=("#fff2b0", "#ff8c1a", "#b0300880", "#40100000"),
    brightness=3,
    order=1,
)
SMOKE = sr.ParticleStyle(
    lifetime=(0.9, 2),
    speed=(0.5, 3),
    spread=1.4,
    shape="sphere",
    extents=0.5,
    gravity=(0.5, 2, 0),
    drag=1.5,
    sizes=(1, 2.4, 3),
    colors=("#30282000", "#383430b0", "#58585870", "#70707000"),
)
SPARKS = sr.ParticleStyle(
    lifetime=(0.3, 0.9),
    speed=(4, 11),
    spread=1.2,
    gravity=(0, -14, 0),
    sizes=0.05,
    colors=("#ffe9a0", "#ff9020", "#ff400000"),
    brightness=6,
    additive=True,
    trail=0.06,
)


def burst(world: sr.World, places: Any, scale: float, amount: int) -> None:
    for style, count in (SMOKE, amount), (FIREBALL, 2 * amount), (SPARKS, 3 * amount):
        sr.emit_particles(world, style, count, places, scale=scale)


def play(world: sr.World, sound: str, places: Any) -> None:
    """Four at most in a step, or a barrage would drown itself out."""
    audio = sr.Audio(sound, volume=0.5, positional=True, near=15, far=200, despawn=True)
    world.spawn_batch(len(places[:4]), sr.Transform(places[:4]), audio)


def show_events(
    world: sr.World,
    blasts: sr.Inbox[things.Blast],
    deaths: sr.Inbox[things.Died],
    shots: sr.Inbox[things.Fired],
) -> None:
    if len(blasts):
        for radius in sorted(set(blasts.radius.tolist())):
            burst(world, blasts.position[blasts.radius == radius], 0.3 * radius, 10)
        play(world, "boom", blasts.position)
    if len(deaths):
        burst(world, deaths.position, 0.7, 3)
    is_cannon = world.is_alive(guns := shots.to)
    is_cannon[is_cannon] = world.has(guns[is_cannon], things.Interactor)
    if is_cannon.any():
        burst(world, shots.position[is_cannon], 0.5, 4)
        play(world, "bang", shots.position[is_cannon])


@sr.system(every=6)
def show_health(bar: sr.WorldBar, health: sr.Read[things.Health]) -> None:
    bar.value = (health.points / health.maximum).clip(0, 1)
