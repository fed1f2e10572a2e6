"""A history is held against full snapshots, which share none of its code."""

import random

import numpy as np
import pytest

import serried as sr
from serried.plugin import WorldHistory, schema_of


@sr.component
class Cargo:
    tonnes: sr.f32 = 0.0
    is_cold: bool = False
    label: str = ""
    parcels: list = sr.field()


@sr.component
class Flagged:
    pass


@sr.resource
class Harbour:
    arrivals: sr.i64 = 0


@sr.resource
class Tide:
    height: sr.f32 = 2.0


@sr.message
class Signal:
    code: sr.i32 = 0


@sr.system(every=3)
def read_signals(signals: sr.Inbox[Signal], harbour: Harbour) -> None:
    harbour.arrivals += int(signals.code.sum())


def count_changes(world: sr.World, harbour: Harbour) -> None:
    harbour.arrivals += len(world.query(sr.EntityId, sr.Changed[Cargo]).ids())
    harbour.arrivals += 100 * len(world.query(sr.EntityId, sr.Removed[Flagged]).ids())


def port():
    world = sr.World()
    world.add_system(read_signals)
    world.add_system(count_changes)
    world.spawn_batch(30, sr.Transform, Cargo)
    return world


def meddle_in_port(world, dice):
    ids = np.sort(world.query(Cargo).ids()).tolist() or [world.spawn(Cargo)]
    one, other = dice.choice(ids), dice.choice(ids)
    match dice.randrange(14):
        case 0:
            world.spawn_batch(dice.randrange(1, 70), Cargo(dice.random(), label="new"))
        case 1:
            world.despawn(dice.sample(ids, len(ids) // 3))
        case 2:
            world.add(one, Flagged)
        case 3:
            world.remove(ids[::2], Flagged)
        case 4:
            world.get(one, Cargo).parcels.append(dice.random())
        case 5:
            world.write(one, Cargo(label=str(dice.random()), is_cold=True))
        case 6:
            for (cargo,) in world.query(Cargo):
                cargo.tonnes[::2] += 1
        case 7 if one != other and other not in world.descendants(one):
            world.add(one, sr.Parent(other))
        case 8:
            world.remove(one, sr.Parent)
        case 9 if world.has(one, sr.Transform):
            dice.choice([world.enable, world.disable])(one, sr.Transform)
        case 10:
            world.send(Signal(dice.randrange(9)), count=dice.randrange(1, 4))
        case 11:
            world.resource(Tide).height += 1
        case 12:
            world.add(one, sr.Visual(dice.choice([sr.Mesh.cube(1), "crate", None])))
        case 13:
            world.despawn(world.spawn(Flagged))


def yard():
    world = sr.World()
    world.install(sr.Physics(sleep_time=0.05, sleep_speed=0.3))
    world.spawn(sr.Transform((0, -1, 0)), sr.Box((40, 1, 40)))
    spots = np.mgrid[0:6, 0:2, 0:3].reshape(3, -1).T * (2, 1, 2) + (0, 0.5, 0)
    world.spawn_batch(len(spots), sr.Transform(spots), sr.Box(0.5), sr.Body)
    ground = sr.SparseVoxels(sr.VoxelKinds(colors=["red"]))
    ground.set(np.mgrid[0:4, 0:1, 0:4].reshape(3, -1).T, 1)
    world.spawn(sr.Transform((-8, 0, 0)), sr.VoxelShape(ground))
    world.spawn(sr.Transform((-6.5, 1.5, 1.5)), sr.Box(0.5), sr.Body)
    world.spawn(sr.Transform((0, 5, -6)), sr.Sphere(0.3), sr.Body, sr.BallJoint(anchor=(1, 0, 0)))
    return world


def meddle_in_yard(world, dice):
    one = dice.choice(np.sort(world.query(sr.Body).ids()).tolist())
    match dice.randrange(16):
        case 0:
            world.write(one, sr.Velocity((0, 1, dice.random())))
        case 1:
            world.spawn(sr.Transform((dice.uniform(0, 10), 2.6, 2)), sr.Sphere(0.4), sr.Body)
        case 2 if world.query(sr.Body).count() > 20:
            world.despawn(one)
        case 3:
            world.get(one, sr.Transform).position.y += 0.02
        case 4:
            ground = world.get(int(world.query(sr.VoxelShape).ids()[0]), sr.VoxelShape).voxels
            ground.set([(1, 0, 1)], dice.randrange(2))
        case 5:
            world.spawn(sr.Transform((dice.uniform(0, 10), 0.5, 0.9)), sr.Box(0.45))
        case 6:
            sr.raycast(world, (0, 9, 0), (0, -1, 0))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("start", "meddle"), [(port, meddle_in_port), (yard, meddle_in_yard)])
def test_a_rewound_world_goes_on_as_one_that_never_went_astray(start, meddle, seed):
    dice, world, straight = random.Random(seed), start(), start()
    history, plain = WorldHistory(world), WorldHistory(straight)

    def play(target, moves):
        moves = random.Random(moves)
        meddle(target, moves)
        target.step()
        meddle(target, moves)

    for tick in range(0, 600, 10):
        assert history.mark(tick) == plain.mark(tick)
        if dice.random() < 0.6:
            before = world.state_hash()
            for ahead in range(1, dice.randrange(2, 9)):
                play(world, dice.random())
                if dice.random() < 0.8:
                    history.mark(tick + ahead)
            history.rewind(tick)
            assert world.state_hash() == before
        play(world, moves := dice.random())
        play(straight, moves)
        assert world.state_hash() == straight.state_hash()
        for entity in world.query(sr.Transform).ids()[:5].tolist():
            assert world.descendants(entity).tolist() == straight.descendants(entity).tolist()
        history.forget_before(tick - 20)
    loaded = start()
    loaded.restore(straight.snapshot())
    assert WorldHistory(loaded).mark(0) == history.mark(600)


def test_sleepers_contacts_are_closed_up_and_can_still_be_rewound():
    world = sr.World()
    world.install(sr.Physics(sleep_time=0.02, sleep_speed=0.5))
    world.spawn(sr.Transform((0, -1, 0)), sr.Box((90, 1, 90)))
    spots = np.mgrid[0:40, 0:1, 0:40].reshape(3, -1).T * 2 + (0, 0.5, 0)
    balls, history, hashes = (
        world.spawn_batch(1600, sr.Transform(spots), sr.Sphere(0.5), sr.Body),
        WorldHistory(world),
        [],
    )

    def play(tick):
        if tick % 8 == 7:
            assert world.query(sr.Asleep).count() == 1600
            world.write(balls[100:], sr.Velocity((0.01, 0, 0)))
        world.step()
        return world.state_hash()

    for tick in range(26):
        history.mark(tick)
        hashes.append(play(tick))
    for first in 20, 13, 6:
        history.rewind(first)
        assert [play(tick) for tick in range(first, 26)] == hashes[first:]


def test_watches_hear_only_of_what_a_rewind_changes():
    world = sr.World()
    ids = world.spawn_batch(1000, sr.Transform)
    history, watch = WorldHistory(world), world.tables.watch([schema_of(sr.Transform)])
    history.mark(0)
    world.get(int(ids[7]), sr.Transform).position.x = 1
    watch.take()
    history.rewind(0)
    written = watch.take()
    assert (written.everything, written.indices.tolist(), written.columns) == (False, [7], [])


def test_the_digest_follows_every_field_but_those_that_are_left_out():
    world = sr.World()
    crate, camera = world.spawn(Cargo), world.spawn(sr.Camera)
    history = WorldHistory(world, ["serried.Camera", "Cargo.is_cold"])
    digests = [history.mark(0)]
    for change in (
        lambda: world.write(camera, sr.Transform((1, 2, 3))),
        lambda: world.write(crate, Cargo(is_cold=True)),
        lambda: world.resource(Tide),
        lambda: world.write(crate, Cargo(tonnes=1)),
        lambda: world.write(crate, Cargo(label="x")),
        lambda: world.get(crate, Cargo).parcels.append(1),
        lambda: world.disable(crate, Cargo),
        lambda: world.set_resource(Tide(3)),
        lambda: world.send(Signal(1)),
        lambda: world.despawn(world.spawn()),
    ):
        change()
        digests.append(history.mark(len(digests)))
    assert len(set(digests[:4])) == 1 and len(set(digests[3:])) == 8
    with pytest.raises(sr.SerriedError, match="no mark 99"):
        history.rewind(99)
