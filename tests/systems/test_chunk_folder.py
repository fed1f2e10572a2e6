"""No ordinary sequence destroys the only copy of an edit."""

import contextlib
import gc
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import serried as sr
from serried.systems.voxel import saved_form
from serried.systems.voxel.folder import Folder

VERSION_1, VERSION_2 = (Path(__file__).parent / f"chunks_version_{each}" for each in (1, 2))
NEAR, FAR = (1, 2, 1), (500, 2, 0)


def opened(folder):
    return sr.Chunks(None, 4, 6, folder=folder)


def start(folder, **options):
    (world := sr.World()).install(sr.VoxelWorld(chunks := opened(folder), workers=0, **options))
    return world, chunks


def program(text, *arguments):
    return [sys.executable, "-c", f"import os, sys, serried as sr\nif True:{text}", *map(str, arguments)]


def sql(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "chunks.sqlite", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def damage_far_chunk(folder):
    digest = "SELECT digest FROM chunks WHERE x = 125"
    sql(
        folder,
        f"UPDATE streams SET stream = substr(stream, 1, length(stream) - 5) WHERE digest IN ({digest})",
    )


@pytest.fixture
def reads(monkeypatch):
    keys, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, key, digest: keys.append(key) or read(self, key, digest))
    return keys


def large_folder(folder):
    """Of 200 chunks that do not compress."""
    chunks = sr.Chunks(None, 16, 16, folder=folder)
    chunks[0:3200, 0:16, 0:16] = noise = np.random.default_rng(3).integers(0, 256, (3200, 16, 16))
    chunks.close()
    (world := sr.World()).install(
        sr.VoxelWorld(chunks := sr.Chunks(None, 16, 16, folder=folder), save_limit=10**5)
    )
    return world, chunks, noise


def test_edits_reach_the_folder_when_the_program_ends(tmp_path):
    subprocess.run(
        program(" c = sr.Chunks(None, 4, 6, folder=sys.argv[1]); c[-1, 2, 9] = 3", tmp_path), check=True
    )
    assert opened(tmp_path)[-1, 2, 9] == 3


def test_edits_are_written_while_the_world_steps(tmp_path, monkeypatch):
    monkeypatch.setattr("serried.systems.voxel.streaming._SECONDS_BETWEEN_SAVES", -1)
    world, chunks = start(tmp_path)
    chunks[1, 1, -1] = 9
    world.step()
    chunks._archive._job.result()
    assert sql(tmp_path, "SELECT x, z FROM chunks") == [(0, -1)]


def test_a_chunk_that_is_written_again_takes_no_more_room(tmp_path):
    chunks = opened(tmp_path)
    for value in range(1, 9):
        chunks[NEAR] = value
        chunks.flush()
    assert sql(tmp_path, "SELECT count(*) FROM chunks, streams") == [(1,)]


def test_a_folder_that_is_opened_again_has_the_edits_that_were_still_in_memory(tmp_path):
    left = opened(tmp_path)
    left[1, 1, 1] = 9
    assert opened(tmp_path)[1, 1, 1] == 9


def test_a_second_process_is_refused_until_the_first_lets_go(tmp_path):
    second = program(" c = sr.Chunks(None, 4, 6, folder=sys.argv[1]); c[0, 2, 0] = 2", tmp_path)
    first = opened(tmp_path)
    first[NEAR] = 3
    refused = subprocess.run(second, capture_output=True, text=True)
    assert refused.returncode and f"another running program keeps its chunks in {tmp_path}" in refused.stderr
    first.close()
    subprocess.run(second, check=True)
    assert opened(tmp_path).get([(0, 2, 0), NEAR]).tolist() == [2, 3]
    first[NEAR] = 4
    with pytest.raises(sr.SerriedError, match="closed"):
        first.flush()


def test_of_two_in_one_process_the_second_to_write_is_refused_and_can_still_save(tmp_path):
    (world, first), second = start(tmp_path, save_limit=0), opened(tmp_path)
    second[0, 2, 0] = 2
    second.flush()
    first[NEAR] = 3
    with pytest.raises(sr.SerriedError, match="has been changed since"):
        first.flush()
    world.save(tmp_path / "rescue.save")
    other, rescued = start(None)
    other.load(tmp_path / "rescue.save")
    assert rescued[NEAR] == 3 and opened(tmp_path).get([(0, 2, 0), NEAR]).tolist() == [2, 0]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_forked_child_reads_the_folder_and_never_writes_it(tmp_path):
    text = """
        (world := sr.World()).install(sr.VoxelWorld(chunks := sr.Chunks(None, 4, 6, folder=sys.argv[1])))
        chunks[1, 2, 1] = 1
        world.step()
        reading, writing = os.pipe()
        if not (child := os.fork()):
            os.read(reading, 1)
            chunks[2, 2, 2] = chunks[500, 2, 0]
            world.step()
            try:
                chunks.flush()
            except sr.SerriedError as error:
                sys.exit(chunks[2, 2, 2] * ("forked" in str(error)))
        chunks[1, 2, 1] = 2
        chunks.flush()
        os.write(writing, b".")
        os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    (chunks := opened(tmp_path))[FAR] = 77
    chunks.close()
    ended = subprocess.run(program(text, tmp_path), capture_output=True, text=True, timeout=200)
    assert ended.returncode == 77 and "edits stay in memory" in ended.stderr
    assert opened(tmp_path).get([NEAR, (2, 2, 2)]).tolist() == [2, 0]


def test_a_kill_at_any_point_leaves_a_whole_state_and_every_revision(tmp_path):
    text = """
        (world := sr.World()).install(sr.VoxelWorld(chunks := sr.Chunks(None, 4, 6, folder=sys.argv[1])))
        chunks[0:200, 0, 0] = 255
        world.save(sys.argv[2])
        for count in range(1, 255):
            chunks[0:200, 0, 0] = count
            chunks.flush()
            print(count, flush=True)
            world.load(sys.argv[2])
            chunks.flush()
    """
    for at, delay in enumerate(np.random.default_rng(4).uniform(0, 0.02, 4)):
        folder = tmp_path / str(at)
        with subprocess.Popen(program(text, folder, tmp_path / "a.save"), stdout=subprocess.PIPE) as writer:
            lines = [writer.stdout.readline() for _ in range(3)]
            time.sleep(delay)
            writer.kill()
            flushed = set(map(int, [*lines, *writer.communicate()[0].split()]))
        chunks = opened(folder)
        found = [set(chunks[0:200, 0, 0].tolist())]
        for revision in chunks.revisions:
            chunks.revert(revision.number)
            found.append(set(chunks[0:200, 0, 0].tolist()))
        assert {len(each) for each in found} == {1} and flushed <= set.union(*found)


def test_a_full_disk_is_reported_and_loses_nothing(tmp_path):
    resource = pytest.importorskip("resource")
    (world, chunks), limits = start(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    world.save(tmp_path / "empty.save")
    chunks[NEAR] = 4
    chunks.flush()
    chunks[0:2000, 0:6, 4:8] = noise = np.random.default_rng(5).integers(0, 256, (2000, 6, 4))
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "chunks.sqlite").stat().st_size, limits[1]))
    try:
        for call in chunks.flush, chunks.close, lambda: world.load(tmp_path / "empty.save"):
            with pytest.raises(OSError, match=r"chunks\.sqlite"):
                call()
        assert sql(tmp_path, "SELECT x, z FROM chunks") == [(0, 0)]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    chunks.close()
    assert (later := opened(tmp_path))[NEAR] == 4 and np.array_equal(later[0:2000, 0:6, 4:8], noise)


@pytest.mark.parametrize("source", ["an older save", "another world's save", "another world's snapshot"])
def test_what_a_load_replaces_is_kept_as_a_revision(tmp_path, source):
    (world, chunks), (other, _) = start(tmp_path / "mine"), start(tmp_path / "theirs")
    (world if source == "an older save" else other).save(tmp_path / "a.save")
    chunks[NEAR] = chunks[FAR] = 2
    for _ in range(2):
        world.restore(other.snapshot()) if "snapshot" in source else world.load(tmp_path / "a.save")
    chunks.close()
    (revision,) = (later := opened(tmp_path / "mine")).revisions
    assert revision.reason == "replaced" and later.get([NEAR, FAR]).tolist() == [0, 0]
    later.revert(revision.number)
    later.discard(revision.number)
    assert opened(tmp_path / "mine").get([NEAR, FAR]).tolist() == [2, 2]
    for call in later.revert, later.discard:
        with pytest.raises(sr.SerriedError, match=f"no revision {revision.number}"):
            call(revision.number)


def test_a_revert_wakes_what_slept_on_the_ground_that_it_takes(tmp_path):
    world, chunks = start(tmp_path, save_limit=0)
    world.install(sr.Physics())
    chunks[0:4, 0, 0:4] = 1
    world.save(tmp_path / "a.save")
    chunks[0:4, 1, 0:4] = 1
    crate = world.spawn(sr.Transform((2, 2.5, 2)), sr.Box(), sr.Body())
    for _ in range(90):
        world.step()
    assert world.has(crate, sr.Asleep)
    chunks.revert(chunks.revisions[0].number)
    for _ in range(60):
        world.step()
    assert world.get(crate, sr.Transform).position.y == pytest.approx(1.5, abs=0.02)


def test_a_large_folder_is_not_read_for_a_save_a_snapshot_or_a_hash(tmp_path, reads):
    world, chunks, noise = large_folder(tmp_path / "chunks")
    world.install(sr.Physics())
    digest, snapshot = world.state_hash(), world.snapshot()
    world.save(tmp_path / "a.save")
    assert reads == [] and len(snapshot) + (tmp_path / "a.save").stat().st_size < noise.size / 20
    chunks[0, 0, 0] = noise[0, 0, 0] ^ 1
    assert world.state_hash() != digest
    world.restore(snapshot)
    assert world.state_hash() == digest and set(reads) == {(0, 0)}
    assert [each.reason for each in chunks.revisions] == ["snapshot", "save"]
    (other := sr.World()).install(sr.VoxelWorld(in_memory := sr.Chunks(None, 16, 16)))
    other.install(sr.Physics())
    in_memory[0:3200, 0:16, 0:16] = noise
    assert other.state_hash() == digest


def test_a_large_save_loads_beside_a_copy_of_its_folder_and_is_refused_without(tmp_path):
    world, chunks, noise = large_folder(tmp_path / "chunks")
    world.save(tmp_path / "a.save")
    chunks[0:3200, 0:16, 0:16] = 0
    chunks.close()
    shutil.copytree(tmp_path / "chunks", tmp_path / "copy")
    for folder in None, tmp_path / "other", tmp_path / "copy":
        (world := sr.World()).install(sr.VoxelWorld(chunks := sr.Chunks(None, 16, 16, folder=folder)))
        if folder != tmp_path / "copy":
            chunks[NEAR] = 5
            with pytest.raises(sr.SerriedError, match=r"a\.save.*Copy that folder along with it"):
                world.load(tmp_path / "a.save")
            assert chunks[NEAR] == 5
    world.load(tmp_path / "a.save")
    assert np.array_equal(chunks[0:3200, 0:16, 0:16], noise)


@pytest.mark.parametrize("remedy", ["load", "reset"])
def test_a_damaged_chunk_spoils_no_other_and_no_save(tmp_path, remedy):
    world, chunks = start(tmp_path)
    chunks[NEAR] = chunks[FAR] = 2
    world.save(tmp_path / "a.save")
    good = (tmp_path / "a.save").read_bytes()
    chunks.close()
    damage_far_chunk(tmp_path)
    world, chunks = start(tmp_path)
    world.state_hash()
    for call in lambda: chunks[FAR], lambda: world.save(tmp_path / "a.save"):
        with pytest.raises(sr.SerriedError, match=r"chunks\.sqlite: chunk \(125, 0\) is damaged"):
            call()
    world.restore(world.snapshot())
    assert chunks[NEAR] == 2 and (tmp_path / "a.save").read_bytes() == good
    world.load(tmp_path / "a.save") if remedy == "load" else chunks.reset(125, 0)
    world.save(tmp_path / "a.save")
    assert opened(tmp_path).get([NEAR, FAR]).tolist() == [2, 2 if remedy == "load" else 0]


def test_a_database_that_cannot_be_used_is_named_and_left_alone(tmp_path):
    good = (VERSION_2 / "chunks.sqlite").read_bytes()
    spoilers = {
        "another program's": "PRAGMA application_id = 5",
        "version 3": "PRAGMA user_version = 3",
        "list of chunks is damaged": "DELETE FROM chunks WHERE x = -1",
        "size 8 and height 6, not 4 and 6": "UPDATE world SET size = 8",
    }
    for complaint, spoiler in [*spoilers.items(), ("", good[:5000]), ("", b"rubbish" * 99)]:
        (path := tmp_path / "chunks.sqlite").write_bytes(good)
        sql(tmp_path, spoiler) if complaint else path.write_bytes(spoiler)
        before = path.read_bytes()
        with pytest.raises(sr.SerriedError, match=rf"chunks\.sqlite.*{complaint}"):
            opened(tmp_path)
        assert path.read_bytes() == before


def test_only_old_snapshots_lose_their_revisions(tmp_path):
    world, chunks, _ = large_folder(tmp_path)
    world.snapshot()
    world.save(tmp_path / "a.save")
    for days, reasons in (6, ["snapshot", "save"]), (2, ["save"]):
        chunks.close()
        sql(tmp_path, f"UPDATE revisions SET time = time - {days * 86400}")
        chunks = sr.Chunks(None, 16, 16, folder=tmp_path)
        assert [each.reason for each in chunks.revisions] == reasons


def counted(chunks):
    return chunks[-4:0, 0:6, 8:12].T.reshape(-1).tolist() == list(range(96))


def test_version_2_opens_with_its_revision_and_its_save(tmp_path):
    shutil.copytree(VERSION_2, tmp_path, dirs_exist_ok=True)
    world, chunks = start(tmp_path)
    assert counted(chunks) and chunks.get([(40, 1, 0), (0, 5, 0)]).tolist() == [9, 3]
    world.load(tmp_path / "slot.save")
    assert sorted(chunks.loaded) == [(x, z) for x in (-1, 0, 1) for z in (-1, 0, 1)]
    assert counted(chunks) and chunks.get([(40, 1, 0), (0, 5, 0)]).tolist() == [7, 0]


def test_version_1_is_taken_in_once_and_its_files_are_kept(tmp_path):
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True)
    with pytest.raises(
        sr.SerriedError, match=r"-1_2\.chunk was made with chunks of size 4 and height 6, not 8"
    ):
        sr.Chunks(None, 8, 6, folder=tmp_path)
    chunks = opened(tmp_path)
    assert counted(chunks)
    assert (tmp_path / "version_1/-1_2.chunk").read_bytes() == (VERSION_1 / "-1_2.chunk").read_bytes()
    chunks[-1, 0, 8] = 200
    assert opened(tmp_path)[-1, 0, 8] == 200
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True)  # As an earlier release would write it again.
    chunks = opened(tmp_path)
    assert counted(chunks) and len(os.listdir(tmp_path / "version_1")) == 2
    chunks.revert(chunks.revisions[-1].number)
    assert chunks[-1, 0, 8] == 200


def test_a_read_only_folder_of_either_version_is_read_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Permissions do not bind every user.
    for golden in VERSION_1, VERSION_2:
        folder = shutil.copytree(golden, tmp_path / golden.name)
        world, chunks = start(folder)
        chunks[NEAR] = 1
        with pytest.raises(sr.SerriedError, match="read-only"):
            for _ in range(1000):
                world.step()
                time.sleep(0.01)
        assert counted(chunks) and sorted(os.listdir(folder)) == sorted(os.listdir(golden))


def test_a_damaged_file_of_version_1_is_named_and_shuts_nothing_else(tmp_path, caplog):
    good = (VERSION_1 / "-1_2.chunk").read_bytes()
    flipped = (good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :] for at in range(0, len(good), 3))
    for at, data in enumerate((*flipped, *(good[:at] for at in range(0, len(good), 7)))):
        (folder := tmp_path / str(at)).mkdir()
        (folder / "-1_2.chunk").write_bytes(data)
        (folder / "-1_3.chunk").write_bytes(good[:24] + (3).to_bytes(4, "little") + good[28:])
        caplog.clear()
        chunks = opened(folder)
        assert "-1_2.chunk" in caplog.text and chunks[-1, 0, 12] == 3
        with pytest.raises(sr.SerriedError, match=r"-1_2\.chunk"):
            chunks[-1, 0, 8]
        chunks.close()
    (folder / "-1_2.chunk").write_bytes(good)
    assert counted(opened(folder))


POINTS = [(4 * x + 1, y, 4 * z) for x in (-9, -1, 0, 1, 30) for z in (0, 7) for y in (0, 3)]


def floor(cells, x, z):
    cells.reshape(4, 6, 4)[:, 0] = 200


class FolderMachine(RuleBasedStateMachine):
    """The chunks, their saves, their snapshots and their revisions, each against a dict of voxels."""

    @initialize(limit=st.sampled_from([0, 60, None]), workers=st.sampled_from([0, 1]))
    def begin(self, limit, workers):
        self.home, self.patch = Path(tempfile.mkdtemp()), pytest.MonkeyPatch()
        self.patch.setattr(saved_form, "_SNAPSHOT_BYTES", 40)
        self.patch.setattr(saved_form, "_SNAPSHOT_CHUNKS", 2)
        self.patch.setattr("serried.systems.voxel.streaming._SECONDS_BETWEEN_SAVES", -1)
        self.options, self.folder = {"save_limit": limit, "workers": workers}, self.home / "chunks"
        self.generated = {point: 200 * (point[1] == 0) for point in POINTS}
        self.model, self.saves, self.snapshots, self.promised = dict(self.generated), [], [], []
        self.open()

    def teardown(self):
        self.chunks.close()
        self.patch.undo()
        shutil.rmtree(self.home)

    def open(self):
        self.world, self.chunks = sr.World(), sr.Chunks(floor, 4, 6, folder=self.folder)
        self.world.install(sr.VoxelWorld(self.chunks, **self.options))
        self.viewer, self.own = self.world.spawn(sr.RenderDistance(0)), len(self.snapshots)

    def replace(self, model):
        """Whatever edit goes has to be in a revision."""
        if any(value not in (model[point], self.generated[point]) for point, value in self.model.items()):
            self.promised.append(self.model)
        self.model = dict(model)

    @rule(points=st.lists(st.sampled_from(POINTS), min_size=1, max_size=5), value=st.integers(1, 3))
    def edit(self, points, value):
        self.chunks.set(points, value)
        self.model |= dict.fromkeys(points, value)

    @rule(x=st.sampled_from([0, 120, 900]))
    def walk(self, x):
        self.world.write(self.viewer, sr.Transform((x, 0, 0)))
        self.world.step()

    @rule()
    def flush(self):
        self.chunks.flush()

    @rule(is_closed=st.booleans(), is_moved=st.booleans())
    def start_again(self, is_closed, is_moved):
        if is_closed or is_moved:
            self.chunks.close()
        if is_moved:
            self.folder = self.folder.rename(f"{self.folder}+")
        left = self.chunks
        self.open()
        left.close()

    @rule()
    def save(self):
        self.world.save(path := self.home / f"{len(self.saves)}.save")
        self.saves.append((path, dict(self.model), self.world.state_hash()))

    @rule()
    def snapshot(self):
        self.snapshots.append((self.world.snapshot(), dict(self.model), self.world.state_hash()))

    @precondition(lambda self: self.saves)
    @rule(at=st.integers(0, 99))
    def load(self, at):
        path, model, digest = self.saves[at % len(self.saves)]
        self.world.load(path)
        self.replace(model)
        assert self.world.state_hash() == digest

    @precondition(lambda self: self.snapshots)
    @rule(at=st.integers(0, 99))
    def restore(self, at):
        snapshot, model, digest = self.snapshots[at := at % len(self.snapshots)]
        self.world.restore(snapshot)
        if at < self.own:
            self.replace(model)
        self.model = dict(model)
        assert self.world.state_hash() == digest

    @rule(point=st.sampled_from(POINTS))
    def reset(self, point):
        self.chunks.reset(point[0] // 4, point[2] // 4)
        self.replace(self.model | {at: self.generated[at] for at in POINTS if at[::2] == point[::2]})

    @precondition(lambda self: self.promised)
    @rule()
    def find_all_that_was_replaced(self):
        found, last = [], self.model
        for revision in self.chunks.revisions:
            self.chunks.revert(revision.number)
            found.append(dict(zip(POINTS, self.chunks.get(POINTS).tolist(), strict=True)))
        assert all(each in found for each in self.promised)
        self.model = last
        self.replace(found[-1])

    @invariant()
    def agrees(self):
        assert self.chunks.get(POINTS).tolist() == [self.model[point] for point in POINTS]


TestFolderAgainstModel = FolderMachine.TestCase
TestFolderAgainstModel.settings = settings(
    max_examples=40,
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def test_chunks_that_are_collected_in_the_middle_of_a_transaction_are_still_written(tmp_path):
    staying, left = opened(tmp_path), [opened(tmp_path)]
    left[0][NEAR] = 6
    with staying._archive.folder._transaction("read") as database:
        database.execute("SELECT * FROM world")
        left.clear()
        gc.collect()
    assert opened(tmp_path)[NEAR] == 6
