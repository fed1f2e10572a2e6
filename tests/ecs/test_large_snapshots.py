"""Snapshots that are large enough to take the threaded path."""

import pickle
import struct
import tracemalloc

import numpy as np
import pytest

import serried as sr


@sr.component
class Grain:
    size: sr.u8 = 0  # Its column ends in the middle of a word.


def crowd(threads=2):
    world, rng = sr.World(threads=threads), np.random.default_rng(0)
    ids = world.spawn_batch(
        40_003, sr.Transform(rng.normal(size=(40_003, 3))), Grain(rng.integers(256, size=40_003))
    )
    return world, ids


def test_a_large_snapshot_has_the_documented_bytes_of_a_file_at_any_number_of_threads(tmp_path):
    world, _ = crowd()
    world.save(tmp_path / "a")
    snapshot, file = world.snapshot(), (tmp_path / "a").read_bytes()
    assert isinstance(snapshot, bytes) and snapshot == crowd(1)[0].snapshot() == crowd(3)[0].snapshot()
    assert snapshot[:12] == b"SERRIED\x1b\1\0\0\0" and snapshot[16:] == file[16:]
    words = np.frombuffer(snapshot, "<u8", offset=32).tolist()
    total = sum((word ^ word >> 29) * (2 * at + 1) for at, word in enumerate(words))
    assert struct.unpack_from("<I", snapshot, 12)[0] == total * 0x9E3779B97F4A7C15 % 2**64 >> 32
    (tmp_path / "b").write_bytes(snapshot)
    (other := sr.World()).load(tmp_path / "b")
    assert other.state_hash() == world.state_hash()


def test_damage_anywhere_is_refused_and_changes_nothing():
    world, ids = crowd()
    snapshot = world.snapshot()
    world.despawn(ids[::2])
    before = world.state_hash()
    for at in [*range(40), *np.random.default_rng(1).integers(len(snapshot), size=60), len(snapshot) - 1]:
        damaged = bytearray(snapshot)
        damaged[at] ^= 1 << at % 8
        with pytest.raises(sr.SerriedError, match="the snapshot"):
            world.restore(damaged)
    swapped = snapshot[:-4096] + snapshot[-2048:] + snapshot[-4096:-2048]
    for wrong in swapped, snapshot[:-3], snapshot + b"1":
        with pytest.raises(sr.SerriedError, match="the snapshot"):
            world.restore(wrong)
    assert world.state_hash() == before


def test_a_snapshot_that_anything_still_refers_to_is_never_written_over():
    world, ids = crowd()
    kept = []
    for turn in range(12):
        world.write(ids, Grain(turn))
        world.despawn(world.spawn_batch(300 * (turn % 4), Grain)[::2])  # Their lengths differ.
        snapshot = world.snapshot()
        twin = bytes(bytearray(snapshot))
        assert hash(snapshot) == hash(twin) and pickle.loads(pickle.dumps(snapshot)) == twin
        if turn % 3 == 0:
            kept.append((memoryview(snapshot) if turn % 2 else snapshot, twin, world.state_hash()))
        del snapshot
    for held, twin, digest in kept:
        assert held == twin
        world.restore(held)
        assert world.state_hash() == digest


def test_dropped_snapshots_are_freed_soon_after_the_last_was_taken():
    world, _ = crowd()
    tracemalloc.start()
    size = len([world.snapshot() for _ in range(5)][0])  # noqa: RUF015
    for _ in range(64):
        world.step()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < size


def test_a_large_snapshot_carries_the_objects_that_it_shares():
    @sr.component
    class Pet:
        animal: object = None

    world, _ = crowd()
    animals = [object() for _ in range(3)]
    owner = world.spawn(Pet)
    for animal in animals:
        world.write(owner, Pet(animal))
        (other := sr.World()).restore(world.snapshot())
        assert other.get(owner, Pet).animal is animal


def test_restoring_again_and_again_takes_no_more_memory():
    world = sr.World()
    world.spawn_batch(1000, Grain)
    snapshot = world.snapshot()
    tracemalloc.start()
    for _ in range(50):
        world.restore(snapshot)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


@pytest.mark.parametrize("shape", [sr.Sphere(0.5), sr.Box(0.5)], ids=["spheres", "boxes"])
def test_thousands_of_contacts_awake_and_asleep_resume_to_the_same_bits(shape):
    def scene():
        world = sr.World()
        world.install(sr.Physics())
        return world

    def go_on(world):
        hashes = [world.state_hash(), len(sr.contacts(world))]
        world.write(ids[:50], sr.Velocity(linear=(3, 0, 0)))
        for _ in range(5):
            world.step()
        return [*hashes, world.state_hash()]

    world = scene()
    world.spawn(sr.Transform((0, -0.5, 0)), sr.Box((999, 0.5, 999)))
    row, column = np.divmod(np.arange(4800), 80)
    ids = world.spawn_batch(4800, sr.Transform(np.c_[2 * row, 0 * row + 0.5, 2 * column]), shape, sr.Body())
    for _ in range(50):
        world.write(ids[1::2], sr.Velocity(linear=(0, 0, 0.5)))
        world.step()
    assert world.query(sr.Asleep).count() == 2400
    snapshot, expected = world.snapshot(), go_on(world)
    assert b"raw keys" in snapshot
    for target in world, scene():
        target.restore(snapshot)
        assert go_on(target) == expected
