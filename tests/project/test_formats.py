"""Every stored format is in the manual's table, carries a version, and has a golden file that still opens."""

import importlib
import re
import shutil
import zlib
from pathlib import Path

import pytest

import serried as sr
from tests.levels.cast import new_world
from tests.project.sources import ROOT, SOURCES

ROWS = re.findall(
    r"^\| \[(.*?)\].*?\|.*?\| (\d+) \|.*\| (.*) \|$",
    (ROOT / "docs/formats.md").read_text("utf-8"),
    re.MULTILINE,
)
TABLE = {name: (int(version), re.findall("`(.*?)`", files)) for name, version, files in ROWS}


def load_world(path):
    (world := sr.World()).load(path, skip_unknown=True)
    return world


def load_game(path):
    importlib.import_module("tests.facade.saved_cast")
    (game := sr.Game(headless=True)).load(path)
    return game.ticks


def load_sparse_voxels(path):
    (world := sr.World()).install(sr.VoxelWorld(voxels := sr.SparseVoxels()))
    world.load(path)
    return voxels[-1:3, 9, 1000].tolist() == [0, 7, 7, 0]


def load_edited_chunks(path):
    shutil.copy(ROOT / "tests/systems/chunks_version_2/chunks.sqlite", path.parent)
    (world := sr.World()).install(sr.VoxelWorld(chunks := sr.Chunks(None, 4, 6, folder=path.parent)))
    world.load(path)
    return chunks[40, 1, 0] == 7


def load_physics(path):
    (world := sr.World()).install(sr.Physics())
    world.load(path, skip_unknown=True)
    return world


# The module that holds the version, and a reader that gives something true. What each golden file holds is
# checked in full beside the rest of its format's tests.
FORMATS = {
    "save": ("ecs.saving.container", lambda path: len(load_world(path))),
    "saved game": ("game.saving.saved_game", load_game),
    "storage": ("systems.storage.storage", lambda path: sr.Storage(path).names()),
    "level": ("levels.lines", lambda path: len(sr.Level(new_world(), path, sr.Prefabs(keep_unknown=True)))),
    "bindings": ("systems.input.bindings", lambda path: list(sr.Bindings.load(path))),
    "recording": ("systems.input.recording", lambda path: len(sr.Recording.load(path))),
    "replay": ("tools.replay", lambda path: len(sr.Replay.load(path))),
    "chunk folder": (
        "systems.voxel.folder",
        lambda path: sr.Chunks(None, 4, 6, folder=path.parent)[-1, 0, 8],
    ),
    "edited chunks": ("systems.voxel.saved_form", load_edited_chunks),
    "sparse voxels": ("systems.volumes.sparse", load_sparse_voxels),
    "contacts": ("systems.collision.contacts.saved_form", lambda path: len(sr.contacts(load_physics(path)))),
    "sleep": ("systems.physics.sleep", lambda path: load_physics(path).query(sr.Asleep).count()),
}
# Each other module that writes files, with the format above or the standard one that it writes.
WRITERS = {
    "ecs.files": "whatever it is given",
    "ecs.saving.api": "save",
    "game.game": "saved game",
    "levels.writing": "level",
    "new": "Python",
    "render.frames": "pictures",
    "systems.audio.sound": "WAV",
    "systems.volumes.heightmap": "pictures",
    "systems.voxel.locks": "an empty file",
    "tools.trace": "Chrome's trace events",
}
CHECKSUMS = {
    "ecs/version_1.save": 0xEBFE5CF9,
    "ecs/version_1_assets.save": 0x883BF65F,
    "facade/version_1_game.save": 0x8BC0DEA4,
    "facade/version_1_storage.sqlite": 0xEEEB1AA3,
    "levels/version_1.level": 0xEF4775A5,
    "systems/version_1_bindings.toml": 0x1398B573,
    "systems/version_1_recording.json": 0xA3D4930C,
    "tools/version_1.replay": 0x8CF12E72,
    "systems/chunks_version_1/-1_2.chunk": 0xF05B666B,
    "systems/chunks_version_2/chunks.sqlite": 0x35A4D1D2,
    "systems/chunks_version_2/slot.save": 0x8ADCF5BE,
    "project/version_1_voxels.save": 0x3407A414,
    "project/specimens_1.save": 0x7F62772F,
    "project/specimens_2.save": 0x6B3775C4,
    "project/specimens_3.save": 0x7701CCA1,
    "systems/version_1_kit.save": 0xDB848F13,
    "systems/physics/version_1_physics.save": 0x2600EA13,
    "systems/physics/version_2_physics.save": 0x0E5EFA5C,
    "systems/version_1_landscape.save": 0xE4D6AB10,
}


def modules_with(pattern):
    return {
        name.removeprefix("serried.")
        for name, text in SOURCES.items()
        if re.search(pattern, text, re.MULTILINE)
    }


def opened(name, tmp_path):
    return FORMATS[name][1](Path(shutil.copy(ROOT / "tests" / TABLE[name][1][0], tmp_path)))


def test_the_table_has_every_format():
    versioned = {module for module, _ in FORMATS.values()}
    assert list(TABLE) == list(FORMATS)
    assert modules_with(r"^(\w+, )?VERSION = ") == versioned | {"systems.network.wire"}  # It is never stored.
    assert modules_with(r"write_atomically\(|sqlite3\.connect\(") - versioned == set(WRITERS)


def test_no_golden_file_has_been_written_again():
    listed = [each for _, files in TABLE.values() for each in files]
    assert {each: zlib.crc32((ROOT / "tests" / each).read_bytes()) for each in listed} == CHECKSUMS


@pytest.mark.parametrize("name", FORMATS)
def test_the_golden_file_opens_and_is_of_the_version_that_is_written(name, tmp_path):
    assert TABLE[name][0] == importlib.import_module(f"serried.{FORMATS[name][0]}").VERSION
    assert opened(name, tmp_path)


@pytest.mark.parametrize("name", FORMATS)
def test_an_older_release_would_refuse_it(name, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.import_module(f"serried.{FORMATS[name][0]}"), "VERSION", 0)
    with pytest.raises(sr.SerriedError, match=r"version|unknown format"):
        opened(name, tmp_path)
