"""The part of Serried's adapter for the workload `sound`."""

import math
import sys
import time
from collections.abc import Callable

import numpy as np

import serried as sr
from benchmarks import scenes
from benchmarks.trial import Trial
from benchmarks.workloads.sound import RECORDED_RATE, Choir

BUSY_SECONDS = 3.0
BUSY_BODIES = 100_000


def _stage(scene: Choir, *, effects: bool, device: str | None = None) -> tuple[sr.World, sr.Speakers]:
    world, speakers = sr.World(), sr.Speakers(device)
    world.install(speakers)
    sounds = [sr.Sound(np.c_[each, each] if effects else each, RECORDED_RATE) for each in scene.recordings]
    audio = sr.Audio(sounds, volume=scene.volume, pitch=scene.pitch, loop=True)  # type: ignore[arg-type]
    places = np.random.default_rng(0).uniform(-3, 3, (len(sounds), 3))
    ids = world.spawn_batch(len(sounds), audio, sr.Transform(position=places))
    world.spawn(sr.Transform(), sr.Listener())
    if effects:
        world.write(ids, sr.Audio(low_pass=8000, high_pass=100, reverb=0.1, positional=True))
    world.step()
    return world, speakers


def mixing(scene: Choir) -> dict[str, Trial]:
    _, plain = _stage(scene, effects=False)
    world, speakers = _stage(scene, effects=True)
    return {
        "sound": Trial.of_query(lambda: plain.render(1), lambda mix: {"mix": mix}),
        "sound, every effect": Trial.of_query(
            lambda: speakers.record(world, 1), lambda sound: {"mix": sound.samples}
        ),
    }


def sound_steps(scene: Choir) -> dict[str, Trial]:
    silent = sr.World()
    silent.install(sr.Speakers(None))
    worlds = {"sound, step": _stage(scene, effects=True)[0], "sound, idle step": silent}
    return {row: Trial(world.step, dict) for row, world in worlds.items()}


def lateness(scene: Choir) -> dict[str, float]:
    """The furthest that the mixer fell behind the wall clock, on miniaudio's null backend."""
    world, speakers = _stage(scene, effects=True, device="null")
    with speakers:
        interval = sys.getswitchinterval()
        sys.setswitchinterval(10 * BUSY_SECONDS)
        held = _lateness(speakers, lambda: sum(range(1000)))
        sys.setswitchinterval(interval)
        gas = scenes.gas(BUSY_BODIES, 0)
        world.install(sr.Physics(gravity=(0, 0, 0)))
        moving = sr.Transform(position=gas.position), sr.Velocity(linear=gas.velocity)
        world.spawn_batch(BUSY_BODIES, *moving, sr.Sphere(scenes.RADIUS), sr.Body())
        world.step()
        return {"sound lag, GIL held": held, "sound lag, 100k bodies": _lateness(speakers, world.step)}


def _lateness(speakers: sr.Speakers, work: Callable[[], object]) -> float:
    """The clock is read on both sides of the mixer's, so a pause in this thread is not blamed on that one."""
    latest, earliest, end = -math.inf, math.inf, time.perf_counter() + BUSY_SECONDS
    while (before := time.perf_counter()) < end:
        mixed = speakers.seconds_mixed
        latest, earliest = max(latest, before - mixed), min(earliest, time.perf_counter() - mixed)
        work()
    return latest - earliest
