import os
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import serried as sr


def numbered(cells, x, z):
    cells.reshape(4, 6, 4)[:, 0, :] = 1 + (x * 7 + z * 13) % 200


def streamed(distance=2, workers=2, generator=numbered, **options):
    world, chunks = sr.World(), sr.Chunks(generator, 4, 6, **options)
    world.install(ground := sr.VoxelWorld(chunks, workers=workers))
    return world, ground, chunks, world.spawn(sr.RenderDistance(distance))


def go(world, viewer, x, z):
    world.write(viewer, sr.Transform(position=(x, 0, z)))
    world.step()
    world.resource(sr.VoxelWorld).wait()


def test_the_generator_gets_the_flat_array_and_the_chunks_place():
    def generate(cells, x, z):
        assert cells.shape == (5 * 7 * 5,) and cells.dtype == np.uint8 and not cells.any()
        cells[1 + 5 * (2 + 7 * 3)] = 100 + 10 * x + z

    chunks = sr.Chunks(generate, size=5, height=7)
    assert chunks.get([(1, 2, 3), (-4, 2, -7), (-3.5, 2.9, 8), (1, 9, 3), (1, -5, 3)]).tolist() == [
        100,
        88,
        91,
        0,
        0,
    ]
    assert np.argwhere(chunks[-5:0, -3:20, 0:5]).tolist() == [[1, 5, 3]]


@pytest.mark.parametrize(
    "options", [{"size": 0}, {"size": 2.5}, {"height": 257}, {"generator": 3}, {"kinds": "a"}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(sr.SerriedError):
        sr.Chunks(**options)


def test_impossible_requests_are_refused():
    world, _, chunks, viewer = streamed()
    with pytest.raises(sr.SerriedError, match="size is fixed"):
        chunks.size = 8
    with pytest.raises(sr.SerriedError, match="y = 6 is outside"):
        chunks.set([(0, 1, 0), (0, 6, 0)], 1)
    with pytest.raises(sr.SerriedError, match="is the limit"):
        chunks.load((0, 0), (10**6, 10**6))
    with pytest.raises(sr.SerriedError, match="already the ground"):
        sr.World().install(sr.VoxelWorld(chunks))
    assert chunks[0, 1, 0] == 0
    with pytest.raises(sr.SerriedError, match="has a RenderDistance"):
        go(world, viewer, 1e30, 0)


def test_chunks_load_nearest_first_around_each_viewer_and_unload_behind():
    world, _, chunks, viewer = streamed(4, workers=0)
    go(world, viewer, -0.001, 0)
    distances = [(x + 1) ** 2 + z * z for x, z in chunks.loaded]
    assert max(distances[:9]) == 2 and distances[9:] == sorted(distances[9:])
    assert {(x - 1, z) for x in range(-4, 5) for z in range(-4, 5) if x * x + z * z <= 16} < set(
        chunks.loaded
    )
    world.spawn(sr.Transform(position=(4_000_000, 0, 0)), sr.RenderDistance(0))
    go(world, viewer, 400, 0)
    assert {abs(x - 100) <= 5 for x, _ in chunks.loaded if abs(x - 1_000_000) > 1} == {True}
    assert (1_000_000, 0) in chunks.loaded


def test_a_long_walk_takes_no_more_memory_and_finds_its_edits_again():
    world, _, chunks, viewer = streamed()
    rng, edits, sizes = np.random.default_rng(7), {}, set()
    for x in [*range(0, -300, -3), *range(-300, 0, 5)]:
        go(world, viewer, x, x / 2)
        edits[place := (x + int(rng.integers(-30, 30)), 3, x // 2)] = chunks[place] = int(
            rng.integers(1, 256)
        )
        sizes.add(chunks._blocks.cells.nbytes)
        assert all(chunks[4 * i, 0, 4 * k] == 1 + (i * 7 + k * 13) % 200 for i, k in chunks.loaded[::9])
    assert len(sizes) == 1 and chunks.get(list(edits)).tolist() == list(edits.values())


def test_generation_runs_on_workers_and_a_failure_names_the_chunk():
    threads, is_broken = set(), True

    def generate(cells, x, z):
        threads.add(threading.current_thread())
        cells[0] = 1 // ((x, z) != (-3, 0) or not is_broken)

    _, ground, chunks, _ = streamed(generator=generate)
    with pytest.raises(sr.SerriedError, match=r"chunk \(-3, 0\): ZeroDivisionError") as caught:
        ground.wait()
    assert isinstance(caught.value.__cause__, ZeroDivisionError) and len(threads) > 1
    is_broken = False
    ground.wait()
    assert (-3, 0) in chunks.loaded
    with pytest.raises(sr.SerriedError, match="returned a new array"):
        sr.Chunks(lambda cells, x, z: cells + 1)[0, 0, 0]


def test_a_generator_may_be_compiled():
    import numba

    @numba.njit(nogil=True)
    def generate(cells, x, z):
        cells[0] = 10 + x

    _, ground, chunks, _ = streamed(generator=generate)
    ground.wait()
    assert chunks[-8, 0, 0] == 8


def test_a_slow_generator_does_not_undo_an_edit():
    may_finish = threading.Event()

    def generate(cells, x, z):
        if threading.current_thread() is not threading.main_thread():
            may_finish.wait(60)

    world, ground, chunks, _ = streamed(generator=generate)
    for _ in range(30):
        world.step()
    assert (2, 0) in ground._streamer._jobs
    chunks[8, 1, 0] = 5
    may_finish.set()
    ground.wait()
    assert chunks[8, 1, 0] == 5


def test_edits_are_in_snapshots_and_saves(tmp_path):
    world, ground, chunks, _ = streamed(folder=tmp_path / "chunks")
    chunks.set([(1, 1, 1), (-500, 2, 3)], [7, 8])
    world.step()
    snapshot, digest = world.snapshot(), world.state_hash()
    world.save(tmp_path / "world.save")
    chunks.set([(1, 1, 1), (-500, 2, 3), (5, 0, 5)], 0)
    assert world.state_hash() != digest
    chunks.flush()
    world.restore(snapshot)
    chunks.flush()
    other, _, others, _ = streamed()
    other.load(tmp_path / "world.save")
    for each in chunks, others, sr.Chunks(numbered, 4, 6, folder=tmp_path / "chunks"):
        assert each.get([(1, 1, 1), (-500, 2, 3), (5, 0, 5)]).tolist() == [7, 8, 21]
    assert world.state_hash() == other.state_hash() == digest
    assert other.assets.resolve(other.get(ground.entity, sr.Terrain).data, sr.Voxels) is others
    misfit = sr.World()
    misfit.install(sr.VoxelWorld(sr.Chunks(size=8)))
    with pytest.raises(sr.SerriedError, match="size 4 and height 6"):
        misfit.load(tmp_path / "world.save")


def test_a_save_holds_the_edits_of_any_chunks_and_never_their_folder(tmp_path):
    world, other, chunks = sr.World(), sr.World(), sr.Chunks(None, 4, 6, folder=str(tmp_path / "mine"))
    chunks[-1, 2, 9] = 3
    entity = world.spawn(sr.Terrain(chunks))
    world.save(tmp_path / "a.save")
    other.load(tmp_path / "a.save")
    loaded = other.get(entity, sr.Terrain).data
    assert loaded[-1, 2, 9] == 3 and loaded.folder is None and chunks.folder == str(tmp_path / "mine")


def test_chunks_that_are_in_the_folder_take_no_memory(tmp_path):
    world, chunks = sr.World(), sr.Chunks(None, 16, 64, folder=tmp_path)
    world.install(sr.VoxelWorld(chunks, workers=0))
    viewer, noise = world.spawn(sr.RenderDistance(0)), np.random.default_rng(8).integers(0, 256, (16, 64, 16))

    def dig(places):
        for x in places:
            chunks[x : x + 16, 0:64, 0:16] = noise
            go(world, viewer, x, 0)
            chunks.flush()
        return tracemalloc.get_traced_memory()[0]

    dig(range(0, 80, 16))
    tracemalloc.start()
    try:
        before, after = dig(range(80, 160, 16)), dig(range(160, 800, 16))
    finally:
        tracemalloc.stop()
    assert after - before < 40 * noise.size / 4  # Noise does not compress.
    assert np.array_equal(chunks[0:16, 0:64, 0:16], noise)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_streaming_goes_on_in_a_forked_child():
    program = """if True:
        import os, time, serried as sr
        world, chunks = sr.World(), sr.Chunks(lambda cells, x, z: time.sleep(0.002), 4, 6)
        world.install(ground := sr.VoxelWorld(chunks))
        world.spawn(sr.RenderDistance(3))
        world.step(), world.step()
        if child := os.fork():
            os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        ground.wait()
        os._exit(len(chunks.loaded))
    """
    assert subprocess.run([sys.executable, "-c", program], timeout=200).returncode == 69
