"""What is not state happens once, however often its tick is taken."""

import numpy as np
import pytest

import serried as sr
from serried.plugin import WorldHistory
from tests.systems.network.links import DT, Air, Skater, Table, rink

RAMP = sr.Sound(np.linspace(0.1, 0.9, 24_000), 48_000)
SPARKS = sr.ParticleStyle(lifetime=5, speed=0.1, extents=0.1)


def run(table, guest_world, frames, each_frame=lambda: None, fire_at=20):
    for frame in range(frames):
        if frame == fire_at:
            guest_world.resource(sr.Input).tap(sr.Key.SPACE)
        if frame % 4 == 0:  # So that predictions keep failing.
            guest_world.resource(sr.Input).tilt(sr.GamepadAxis.LEFT_X, 0.3 + frame / 250)
        table.play(1, fidgets=False)
        each_frame()


def test_a_sound_that_only_a_rollback_reveals_is_heard_once_and_whole():
    def bang(world: sr.World, devices: sr.Input) -> None:
        if devices.axis("lean") > 0.33:  # It changes which id the sound gets.
            world.despawn(world.spawn())
        if devices.started("fire"):
            world.spawn(sr.Audio(RAMP, despawn=True))

    worlds, speakers, heard = (rink(2, bang), rink(2, bang)), [sr.Speakers(None) for _ in range(2)], []
    for world, each in zip(worlds, speakers, strict=True):
        world.install(each)
    table = Table(worlds[0], Air(delay=0.1, loss=0, jitter=0))
    table.join(worlds[1])
    run(table, worlds[1], 100, lambda: heard.append(speakers[0].render(DT)[:, 0]), fire_at=35)
    samples = np.concatenate(heard)
    sounding = samples[samples > 0.05]
    assert table.host.statistics["repeated"] > 40 and abs(len(sounding) - 24_000) < 500
    assert np.allclose(sounding[500:23_000], np.linspace(0.1, 0.9, 24_000)[500:23_000], atol=0.01)


def test_bursts_and_emitters_give_their_particles_once():
    def spark(world: sr.World, devices: sr.Input, time: sr.Time) -> None:
        if devices.started("fire"):
            sr.emit_particles(world, SPARKS, 100, (0, 0, 0))
            world.spawn(sr.Transform((9, 0, 0)), sr.ParticleEmitter(SPARKS, burst=10))
        if time.step % 20 == 5:
            sr.emit_particles(world, SPARKS, 1000, (time.step, 5, 0))

    worlds = rink(2, spark), rink(2, spark)
    for world in worlds:
        world.install(sr.Particles())
    table = Table(worlds[0], Air(delay=0.1, loss=0, jitter=0))
    table.join(worlds[1])
    run(table, worlds[1], 80, fire_at=35)
    assert len(table.finish()) == 1 and table.host.statistics["repeated"] > 40
    for world in worlds:
        assert len(world.resource(sr.Particles).positions(SPARKS)) == 110 + 1000 * (
            (world.step_count + 14) // 20
        )


def test_storage_gets_each_true_write_once_and_none_that_was_only_predicted(tmp_path):
    def count(skater: Skater, storage: sr.Storage, devices: sr.Input, time: sr.Time) -> None:
        if time.step % 10 == 0:
            storage.set("tens", storage.get("tens", 0) + 1)
        if 20 < time.step < 30 and not devices.down("push"):
            storage.set("idle", True)
        if devices.started("fire"):
            storage.set(f"shot {time.step}", 1)
            assert f"shot {time.step}" in storage.names()

    worlds = rink(2, count), rink(2, count)
    for number, world in enumerate(worlds):
        world.install(sr.Storage(tmp_path / f"{number}.sqlite"))
    table = Table(worlds[0], Air(delay=0.1, loss=0, jitter=0))
    guest = table.join(worlds[1])
    while guest.tick < 18:
        table.play(1, fidgets=False)
    worlds[1].resource(sr.Input).press(sr.Key.D)
    run(table, worlds[1], 30, fire_at=10)
    table.finish()
    files = [sr.Storage(tmp_path / f"{number}.sqlite") for number in range(2)]
    assert files[0].names() == files[1].names() and len(files[0].names()) == 2
    assert files[0].get("tens") == files[1].get("tens") == (guest.tick + 9) // 10


def test_a_correction_is_drawn_as_a_glide(gpu):
    from serried.systems.transform.interpolation import Interpolation

    world = sr.World()
    world.spawn(sr.Transform((0, 0, 10)), sr.Camera(orthographic=True, height=16))
    cube = world.spawn(sr.Transform(), sr.Visual(sr.Mesh.cube(1), sr.Material(unlit=True), "red"))
    pacer, history, between = sr.Pacer(), WorldHistory(world), Interpolation.of(world)
    renderer, places, columns = sr.Renderer(world, samples=1), [], []
    pacer.advance(world, 1.5 * DT)
    history.mark(0)
    pacer.advance(world, DT)
    renderer.render((160, 160))
    between.begin_correction(world)
    history.rewind(0)
    world.write(cube, sr.Transform((5, 0, 0)))
    world.step()
    between.end_correction(world)
    for _ in range(13):
        pacer.advance(world, DT)
        places.append(sr.drawn_transform(world, cube).position[0])
        red, green = np.moveaxis(renderer.render((160, 160)).color[80, :, :2].astype(int), 1, 0)
        columns.append(np.flatnonzero(red - green > 100).mean())
    assert places == pytest.approx([*np.arange(0.25, 5, 0.5), 5, 5, 5], abs=1e-4)
    assert columns == pytest.approx([79.5 + 10 * each for each in places], abs=1)
