import contextlib
import copy
import enum
import errno
import json
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import serried as sr

GOLDEN = Path(__file__).with_name("version_1.save")


class Rank(enum.IntEnum):
    CREW = 1
    CAPTAIN = 2


@sr.component
class Sailor:
    pay: sr.f32
    rank: Rank
    notes: object


@sr.resource
class Voyage:
    day: sr.i32


@sr.message
class Signal:
    flag: sr.u8


class Chart:
    def __init__(self, depths=()):
        self.depths = np.array(depths, np.float64)

    def save_state(self):
        return {"depths": self.depths}

    def load_state(self, state):
        self.depths = np.array(state.get("depths", []))


NOTES = {"é": [1, 2.5, None, True], (1, 2): {b"\0\xff"}}


def empty_world():
    world = sr.World()
    world.set_resource(Chart())
    return world


def sample_world():
    """What version_1.save holds. That file must never be written again."""
    world = sr.World(seed=7)
    world.set_resource(Chart([4, 5]))
    world.query(sr.Removed[Sailor], sr.Changed[Sailor])
    world.add_system(lambda: None, every=5)
    world.despawn(world.spawn(Sailor))
    ship = world.spawn(sr.Transform(position=(1, 2, 3)))
    crew = world.spawn_batch(3, Sailor(pay=[1, 2, 3], rank=[1, 1, 2], notes=NOTES), sr.Parent(ship))
    world.despawn(crew[0])
    world.disable(crew[1], Sailor)
    world.set_resource(Voyage(12))
    world.step(0.5)
    world.send(Signal(9), to=ship)
    return world


def check_sample(world):
    ship, crew = 2 << 32, [1 << 32 | 2, 1 << 32 | 3]
    assert len(world) == 3
    assert world.get(ship, sr.Transform).position == (1, 2, 3)
    assert world.children(ship).tolist() == crew
    assert world.read(crew, Sailor).pay.tolist() == [2, 3]
    assert world.is_enabled(crew, Sailor).tolist() == [False, True]
    assert (world.get(crew[1], Sailor).rank, world.get(crew[1], Sailor).notes) == (Rank.CAPTAIN, NOTES)
    assert (world.resource(Voyage).day, world.resource(sr.Time).elapsed) == (12, 0.5)
    assert world.resource(Chart).depths.tolist() == [4, 5]
    assert world.spawn() == 2 << 32 | 1
    inbox = world.subscribe(Signal)
    world.step()
    assert (inbox.flag.tolist(), inbox.to.tolist()) == ([9], [ship])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "partie sauvée 1.save"


def test_a_save_loads_into_another_world(path):
    sample_world().save(path)
    world = empty_world()
    world.spawn_batch(500, Sailor)
    world.load(str(path))
    check_sample(world)
    assert os.listdir(path.parent) == [path.name]


def test_a_version_1_file_still_loads():
    world = empty_world()
    world.load(GOLDEN)
    check_sample(world)


def test_the_hash_follows_state_and_not_the_order_of_rows():
    world = sr.World()
    ids = world.spawn_batch(4, Sailor(pay=[1, 2, 3, 4], notes=list("abcd")))
    before = world.state_hash()
    world.add(ids[0], sr.Transform)
    assert world.state_hash() != before
    world.remove(ids[0], sr.Transform)
    world.resource(Voyage)
    assert world.state_hash() == before
    world.get(ids[2], Sailor).pay += 1
    assert world.state_hash() != before


def test_nan_from_arithmetic_survives_a_restore():
    world = sr.World()
    one = world.spawn(Sailor)
    for (sailor,) in world.query(Sailor):
        sailor.pay *= np.nan
    world.restore(world.snapshot())
    assert np.isnan(world.get(one, Sailor).pay)


def test_a_snapshot_copies_plain_data_and_shares_other_objects(path):
    world, handle = sr.World(), object()
    plain, other = world.spawn(Sailor(notes=[1])), world.spawn(Sailor(notes=handle))
    snapshot = world.snapshot()
    world.get(plain, Sailor).notes.append(2)
    world.restore(snapshot)
    assert world.get(plain, Sailor).notes == [1]
    assert world.get(other, Sailor).notes is handle
    with pytest.raises(TypeError, match=r"entity 1v1: Sailor\.notes .*saved=False"):
        world.save(path)
    assert not os.listdir(path.parent)


def declared(name="Cargo", options=None, **fields):
    """Each field is its type, or its type and its default."""
    pairs = {key: each if isinstance(each, tuple) else (each,) for key, each in fields.items()}
    body = {key: each[1] for key, each in pairs.items() if each[1:]}
    body["__annotations__"] = {key: each[0] for key, each in pairs.items()}
    return sr.component(**options or {})(type(name, (), body))


def migrate(path, old, new):
    world, later = sr.World(), sr.World()
    one = world.spawn(old)
    world.save(path)
    later.register(new)
    later.load(path)
    return later.read(one, new)


def test_fields_may_be_added_lost_and_renamed(path):
    old = declared(kept=sr.f32, lost=sr.vec3, weight=sr.f32, cache=(object, sr.field(saved=False)))
    mass = sr.f32, sr.field(renamed_from="weight")
    new = declared("Freight", {"renamed_from": "Cargo"}, mass=mass, added=(int, 8), kept=sr.f32, cache=object)
    assert migrate(path, old(kept=1, weight=2, cache=print), new) == new(mass=2, added=8, kept=1, cache=None)


Renumbered = enum.IntEnum("Rank", {"CAPTAIN": 7, "COOK": 2})
OldFlags, NewFlags = enum.IntFlag("Flags", "A B C"), enum.IntFlag("Flags", "C NEW A")


@pytest.mark.parametrize(
    ("old", "value", "new", "expected"),
    [
        (sr.u8, 200, sr.f64, 200),
        (sr.f32, 3.0, sr.u8, 3),
        (sr.i32, 2, Rank, Rank.CAPTAIN),
        (Rank, Rank.CAPTAIN, Renumbered, 7),
        (OldFlags, OldFlags.A, NewFlags, NewFlags.A),
        (str, "a", object, "a"),
    ],
)
def test_a_field_may_change_type_when_its_values_fit(path, old, value, new, expected):
    assert migrate(path, declared(x=old)(value), declared(x=new)).x == expected


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        (sr.i32, 300, sr.u8),
        (sr.f32, 0.5, sr.i32),
        (sr.f32, 1, sr.vec3),
        (sr.i32, 9, Rank),
        (Rank, Rank.CREW, Renumbered),
        (OldFlags, OldFlags.B, NewFlags),
        (str, "a", list),
        (str, "a", sr.f32),
    ],
)
def test_a_value_that_no_longer_fits_names_the_file_and_the_field(path, old, value, new):
    with pytest.raises(sr.SerriedError, match=r"sauvée 1\.save.*Cargo\.x"):
        migrate(path, declared(x=old)(value), declared(x=new))


def test_a_clash_with_a_newly_required_class_changes_nothing(path):
    world, later = sr.World(), sr.World()
    world.spawn(declared("Crate"))
    world.save(path)
    crate = declared("Crate", {"requires": (declared("Lid"),)})
    later.spawn(declared("Lid"))
    with pytest.raises(sr.SerriedError, match="Lid"):
        later.load(path)
    assert (len(later), later.query(sr.EntityId).count()) == (1, 1), crate


def taken_apart(data):
    """Written from the manual, as is `put_together`."""
    length = struct.unpack_from("<Q", data, 16)[0]
    return json.loads(data[32 : 32 + length]), data[32 + length :]


def put_together(document, arrays, version=1):
    text = json.dumps(document).encode()
    sizes = struct.pack("<IIQQ", version, zlib.crc32(text + arrays), len(text), len(arrays))
    return b"SERRIED\x1a" + sizes + text + arrays


def test_an_unknown_class_is_an_error_unless_skipped(path):
    document, arrays = taken_apart(GOLDEN.read_bytes())
    path.write_bytes(put_together(json.loads(json.dumps(document).replace("Sailor", "Kraken")), arrays))
    world = empty_world()
    with pytest.raises(sr.SerriedError, match="'Kraken' that this program does not declare"):
        world.load(path)
    world.load(path, skip_unknown=True)
    assert (len(world), world.query(sr.Parent).count()) == (3, 2)
    with pytest.raises(sr.SerriedError, match="Chart, which this world lacks"):
        sr.World().load(GOLDEN)


def test_every_truncation_and_every_flipped_byte_is_refused():
    world, data = sample_world(), GOLDEN.read_bytes()
    before = world.state_hash()
    for at in range(len(data)):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]:
            with pytest.raises(sr.SerriedError):
                world.restore(damaged)
    assert world.state_hash() == before


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"\x89PNG" + data, "is not a Serried save"),
        (lambda data: data[:-1], "is cut off"),
        (lambda data: data + b"\n", "has something appended"),
        (lambda data: data[:24] + struct.pack("<Q", 1 << 60) + data[32:], "is cut off"),
        (lambda data: put_together(*taken_apart(data), version=2), "has format version 2"),
    ],
)
def test_a_damaged_file_is_named(path, damage, reason):
    path.write_bytes(damage(GOLDEN.read_bytes()))
    with pytest.raises(ValueError, match=rf"sauvée 1\.save {reason}"):
        empty_world().load(path)


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield (key,)
        yield from ((key, *rest) for rest in places_in(node[key]))


def forgeries():
    document, arrays = taken_apart(GOLDEN.read_bytes())
    for *route, last in places_in(document):
        for value in None, -1, 1 << 70, float("nan"), "x", [], {}:
            node = forged = copy.deepcopy(document)
            for key in route:
                node = node[key]
            node[last] = value
            yield put_together(forged, arrays)
    for at in range(len(arrays)):
        for byte in 0, 2, 0xFF:
            yield put_together(document, arrays[:at] + bytes([byte]) + arrays[at + 1 :])


def test_wrong_contents_under_a_valid_checksum_are_refused_or_give_a_sound_world():
    world = sample_world()
    snapshot, before = world.snapshot(), world.state_hash()
    for forged in forgeries():
        try:
            world.restore(forged)
        except sr.SerriedError:
            assert world.state_hash() == before
            continue
        with contextlib.suppress(sr.SerriedError):
            world.step()
        fresh = world.spawn_batch(4, Sailor)
        assert world.is_enabled(fresh, Sailor).all()
        world.despawn(world.query(sr.EntityId).ids())
        assert len(world) == 0
        world.restore(snapshot)


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_failed_write_keeps_the_last_good_save(path, monkeypatch, failing):
    def disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    sample_world().save(path)
    good = path.read_bytes()
    monkeypatch.setattr(os, failing, disk_full)
    with pytest.raises(OSError, match=r"sauvée 1\.save: No space") as caught:
        sr.World().save(path)
    assert isinstance(caught.value, sr.SerriedError)
    assert (path.read_bytes(), os.listdir(path.parent)) == (good, [path.name])


def test_a_path_is_a_path_and_no_folder_is_made_for_it(tmp_path):
    (tmp_path / "saves").mkdir()
    sr.World().save(tmp_path / "saves" / ".." / "up.save")
    for call in sr.World().save, sr.World().load:
        for bad in tmp_path / "absent" / "a.save", tmp_path / "saves", "a\0b", 3:
            with pytest.raises(sr.SerriedError):
                call(bad)
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["saves", "up.save"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes and file modes")
def test_saving_keeps_a_file_s_mode_and_replaces_only_files(path):
    os.mkfifo(path)
    with pytest.raises(sr.SerriedError, match="other than a file"):
        sr.World().save(path)
    path.unlink()
    path.touch(0o600)
    sr.World().save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_resource_whose_state_is_not_arrays_is_named():
    world = empty_world()
    world.resource(Chart).depths = object()
    with pytest.raises(sr.SerriedError, match=r"Chart\.save_state"):
        world.snapshot()


def test_a_resource_may_share_its_name_with_one_of_the_engine_s():
    class Worlds:
        total = 0

        def save_state(self):
            return {"total": np.array([self.total])}

        def load_state(self, state):
            self.total = int(state["total"][0])

    world, template, mine = sr.World(), sr.World(), Worlds()
    template.spawn()
    world.install(worlds := sr.Worlds(template, 2))
    world.set_resource(mine)
    snapshot, mine.total = world.snapshot(), 5
    drawn = worlds.uniform()
    world.restore(snapshot)
    assert mine.total == 0 and np.array_equal(worlds.uniform(), drawn)
