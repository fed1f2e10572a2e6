import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import serried as sr

VALUES = {
    "none": None,
    "nested": {"a": [1, 2.5, (True, "é")], 3: {b"x"}},
    "bytes": b"\0\xff",
    "../odd\0": 10**30,
}


@pytest.mark.parametrize("which", ["resources", "storage"])
def test_set_get_has_delete_and_clear(which):
    store = getattr(sr.Game(headless=True), which)
    assert store.get("score", None) is None and not store.has("score")
    for name, value in VALUES.items():
        store.set(name, value)
    assert {name: store.get(name) for name in store.names()} == VALUES
    with pytest.raises(KeyError, match="Did you mean 'nested'"):
        store.get("nestde")
    for _ in range(2):
        store.delete("none")
    assert not store.has("none") and store.has("bytes")
    store.clear()
    assert store.names() == []


def test_storage_lasts_is_each_games_own_and_stays_in_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SERRIED_DATA_DIR", str(tmp_path / "data"))
    sr.Game("../Maze", headless=True).storage.set("best", np.arange(3))
    assert sr.Game("../Maze", headless=True).storage.get("best").tolist() == [0, 1, 2]
    assert not sr.Game("Other", headless=True).storage.has("best")
    assert [path.parent.parent.name for path in tmp_path.rglob("*.sqlite")] == ["data"]


def fill(folder):
    game, world = sr.Game(headless=True, data_folder=folder), sr.World()
    for name, value in VALUES.items():
        game.storage.set(name, value)
    world.spawn(sr.Transform((1, 2, 3)))
    profile = game.profiles["../one"]
    profile.settings.set("volume", 0.5)
    profile.save_bindings(sr.Bindings({"jump": "J"}))
    profile.save_world("quick", world)
    game.profiles["two"].settings.set("volume", 1)


@pytest.mark.parametrize("is_golden", [False, True])
def test_profiles_keep_settings_bindings_and_slots_apart(tmp_path, is_golden):
    if is_golden:
        shutil.copy(Path(__file__).with_name("version_1_storage.sqlite"), tmp_path / "storage.sqlite")
    else:
        fill(tmp_path)
    game, world = sr.Game(headless=True, data_folder=tmp_path), sr.World()
    assert {name: game.storage.get(name) for name in game.storage.names()} == VALUES
    game.storage.clear()
    assert {name: game.profiles[name].settings.get("volume") for name in game.profiles} == {
        "../one": 0.5,
        "two": 1,
    }
    profile = game.profiles["../one"]
    profile.load_world("quick", world)
    assert world.read(world.query(sr.Transform).ids(), sr.Transform).position.tolist() == [[1, 2, 3]]
    assert profile.load_bindings() == sr.Bindings({"jump": sr.Key.J})
    game.profiles.delete("../one")
    assert list(game.profiles) == ["two"] and game.profiles["../one"].slots.names() == []


WRITER = """
import sys, serried as sr
storage = sr.Storage(sys.argv[1])
for count in range(10**6):
    storage.set(f"{sys.argv[2]} {count}", count)
    print(count, flush=True)
    storage.set("large", bytes([count % 256]) * 300_000)
"""


def test_copies_that_write_at_once_and_are_killed_lose_nothing_that_was_saved(tmp_path):
    path = tmp_path / "shared.sqlite"
    writers = {
        name: subprocess.Popen([sys.executable, "-c", WRITER, path, name], stdout=subprocess.PIPE)
        for name in "ab"
    }
    saved = []
    for name, writer in writers.items():
        lines = [writer.stdout.readline() for _ in range(8)]
        time.sleep(0.013)
        writer.kill()
        saved += [(f"{name} {int(line)}", int(line)) for line in [*lines, *writer.communicate()[0].split()]]
    storage = sr.Storage(path)
    assert [(name, storage.get(name)) for name, _ in saved] == saved
    assert len(storage.get("large")) == 300_000 and len(set(storage.get("large"))) == 1


def test_a_full_disk_is_an_error_that_keeps_the_old_value(tmp_path):
    resource = pytest.importorskip("resource")
    storage, limits = sr.Storage(tmp_path / "small.sqlite"), resource.getrlimit(resource.RLIMIT_FSIZE)
    storage.set("slot", b"old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"small\.sqlite"):
            storage.set("slot", bytes(10**6))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert storage.get("slot") == b"old"


def test_what_cannot_be_stored_or_read_is_refused_and_left_alone(tmp_path):
    storage = sr.Storage(tmp_path / "game.sqlite")
    storage.set("a", 1)
    with pytest.raises(sr.SerriedError, match="plain data"):
        storage.set("a", [print])
    assert storage.get("a") == 1
    database = sqlite3.connect(storage.path)
    database.execute("PRAGMA user_version = 2")
    database.close()
    with pytest.raises(sr.SerriedError, match="version 2"):
        storage.set("a", 2)
    storage.path.write_bytes(b"rubbish" * 99)
    with pytest.raises(sr.SerriedError, match=r"game\.sqlite"):
        storage.clear()
    assert storage.path.read_bytes() == b"rubbish" * 99


def test_a_slot_loads_without_a_class_that_has_gone_and_its_errors_name_it(tmp_path):
    earlier = """if True:
        import sys, serried as sr
        class RetiredVoxels(sr.SparseVoxels):
            pass
        @sr.component
        class RetiredFromSlots:
            voxels: RetiredVoxels | None = None
        (world := sr.World()).spawn(sr.Transform((1, 2, 3)), RetiredFromSlots(voxels := RetiredVoxels()))
        profile = sr.Game(headless=True, data_folder=sys.argv[1]).profiles["Ann"]
        profile.save_world("quick", world)
        world.spawn(sr.Terrain(voxels))
        profile.save_world("in use", world)
    """
    subprocess.run([sys.executable, "-c", earlier, tmp_path], check=True)
    profile, world = sr.Game(headless=True, data_folder=tmp_path).profiles["Ann"], sr.World()
    with pytest.raises(sr.SerriedError, match=r"slot 'quick' of profile 'Ann' in .*pass skip_unknown=True"):
        profile.load_world("quick", world)
    profile.load_world("quick", world, skip_unknown=True)
    with pytest.raises(sr.SerriedError, match="an asset of class 'RetiredVoxels'"):
        profile.load_world("in use", world, skip_unknown=True)
    for value, complaint in (
        (profile.slots.get("quick")[:-9], "is cut off"),
        ({"level": 3}, "not a saved world"),
    ):
        profile.slots.set("other", value)
        with pytest.raises(sr.SerriedError, match=rf"slot 'other' .*storage\.sqlite .*{complaint}"):
            profile.load_world("other", world)
    assert world.read(world.query(sr.Transform).ids(), sr.Transform).position.tolist() == [[1, 2, 3]]


def test_a_slot_loads_without_a_named_volume_that_has_gone(tmp_path):
    (earlier := sr.World()).install(assets := sr.Assets())
    assets.others.save("pond", sr.Heightmap(np.zeros((2, 2))))
    earlier.spawn(sr.Terrain("pond"))
    profile, world = sr.Game(headless=True, data_folder=tmp_path).profiles["Ann"], sr.World()
    profile.save_world("quick", earlier)
    with pytest.raises(sr.SerriedError, match="pond"):
        profile.load_world("quick", world)
    profile.load_world("quick", world, skip_unknown=True)
    assert len(world) == 1
