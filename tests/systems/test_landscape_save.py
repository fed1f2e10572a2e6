"""A save from version 1 that holds every stored kind of terrain, voxel and sound."""

from pathlib import Path

import numpy as np
import pytest

import serried as sr

GOLDEN = Path(__file__).parent / "version_1_landscape.save"
HEIGHTS = np.arange(12).reshape(3, 4) / 4
TILES = (np.arange(16 * 48 * 4) % 251).astype(np.uint8).reshape(16, 48, 4)
SAMPLES = np.linspace(-1, 1, 600, dtype=np.float32).reshape(-1, 2)
HILLS, POND, TRAVELLER, TOWER, PLAYER, FAR, NOISE, BELL, DEBRIS = (1 << 32 | index for index in range(1, 10))


def noise_samples():
    noise, x = sr.Noise(7, scale=3.3, octaves=3), np.arange(-20, 20) * 1.7
    return np.array([noise(x, x / 3), noise(x, 5.5, -x)])


def new_world():
    world, assets = sr.World(), sr.Assets()
    chunks = sr.Chunks(lambda cells, x, z: cells.reshape(4, 6, 4)[:, 0].fill(1), 4, 6)
    assets.others.save("pond", sr.Heightmap(np.zeros((2, 2))))
    assets.group("cave")
    for plugin in assets, sr.VoxelWorld(chunks, workers=0), sr.Travel(), sr.Speakers(device=None):
        world.install(plugin)
    return world, chunks, assets


@pytest.fixture
def world():
    (world := new_world()[0]).load(GOLDEN)
    return world


def data_of(world, entity):
    return world.assets.resolve(world.get(entity, sr.Terrain).data, sr.Volume)


def fields(component, *names):
    return [np.asarray(getattr(component, name)).tolist() for name in names]


def test_heightmaps_come_back_whole_or_into_the_one_of_their_name(world):
    hills = data_of(world, HILLS)
    assert np.array_equal(hills.heights, HEIGHTS) and hills.spacing == 2.5
    assert world.get(HILLS, sr.HeightShape).heightmap is hills
    assert sr.raycast(world, [(102.5, 9, 2.5)], (0, -1, 0)).point[0] == pytest.approx((102.5, 1.25, 2.5))
    assert world.resource(sr.Assets).others.get("pond").heights.tolist() == [[0, 0], [-2, 0]]
    assert world.read(HILLS, sr.Identity) == sr.Identity("Hills", "Ground")
    assert world.get(HILLS, sr.Properties).components == {"Lore": {"age": "old"}}


def test_noise_is_as_it_was_since_chunks_with_no_edits_are_made_from_it_again(world):
    assert np.allclose(data_of(world, NOISE).heights, noise_samples(), atol=1e-6)


def test_a_traveller_goes_on_along_its_overworld(world):
    traveller = world.read(TRAVELLER, sr.Traveller)
    land = traveller.overworld
    assert fields(traveller, "at", "goal", "speed", "lift", "road", "along") == [0, 2, 3, 0.5, 0, 0.75]
    assert land.ground is data_of(world, HILLS) and list(land.landmarks) == ["inn", "mill", "keep"]
    assert land.paths == (("inn", "mill", [(2, 0, 3)], "curve"), ("mill", "keep", [(7.5, 0, 2.5)], "line"))
    for _ in range(20):
        world.step(0.25)
    assert world.get(TRAVELLER, sr.Transform).position == pytest.approx((7.5, 3.25, 5))


def test_sparse_voxels_keep_their_kinds_and_their_debris(world):
    tower, debris = data_of(world, TOWER), data_of(world, DEBRIS)
    assert [each.tolist() for each in tower.items()] == [[[0, 0, 0], [0, 1, 0]], [1, 1]]
    assert [each.tolist() for each in debris.items()] == [[[0, 0, 0], [1, 0, 0]], [2, 2]]
    assert debris.kinds is tower.kinds and np.array_equal(tower.kinds.tilesheet, TILES)
    assert fields(tower.kinds, "colors", "see_through", "non_solid") == [[[1, 0, 0, 1]], [2], [3]]
    assert fields(world.read(DEBRIS, sr.Crumbling), "ground_level", "density", "max_voxels") == [1, 7, 99]
    (part,) = world.children(DEBRIS)
    world.step()
    assert world.children(DEBRIS).tolist() == [part] and world.get(DEBRIS, sr.Body).mass == 14


def test_chunks_keep_their_edits_and_those_who_live_on_them(world):
    assert world.resource(sr.VoxelWorld).voxels.get([(1, 1, 1), (-500, 2, 3), (9, 0, 9)]).tolist() == [
        7,
        8,
        1,
    ]
    player, body = world.read(PLAYER, sr.VoxelPlayer), world.read(PLAYER, sr.VoxelBody)
    assert fields(player, "yaw", "pitch", "holding", "can_break") == [0.5, -1.5, 7, False]
    assert fields(player, "target", "target_normal", "target_id") == [[2, 0, 2], [0, 1, 0], 1]
    assert fields(body, "step_height", "grounded", "touching") == [1, True, 4]
    assert (
        world.get(PLAYER, sr.RenderDistance).chunks == 1 and world.resource(sr.VoxelSettings).gravity.y == -20
    )
    assert not world.is_enabled(FAR, sr.Body)
    world.write(PLAYER, sr.Transform(position=(900, 2, 0)))
    world.step()
    assert world.is_enabled(FAR, sr.Body)


def test_a_sound_goes_on_from_where_it_was(world):
    audio = world.read(BELL, sr.Audio)
    assert np.array_equal(audio.sound.samples, SAMPLES) and audio.sound.rate == 1000
    assert fields(audio, "time", "volume", "loop", "bus", "positional", "far") == [
        0.25,
        0.5,
        True,
        "music",
        True,
        40,
    ]
    assert world.has(PLAYER, sr.Listener)


def test_messages_are_still_on_their_way(world):
    for message in sr.VoxelBroken, sr.VoxelPlaced, sr.VoxelCollision:
        assert fields(world.pending(message), "voxel", "normal", "id") == [[[1, 2, 3]], [[0, 1, 0]], [7]]
    assert fields(world.pending(sr.VoxelPicked), "voxel", "to") == [[[2, 0, 2]], [PLAYER]]
    assert fields(world.pending(sr.Crumbled), "debris", "count", "to") == [[DEBRIS], [2], [TOWER]]
    assert fields(world.pending(sr.Arrived), "landmark", "is_goal") == [[1], [True]]
    for message in sr.LoadGroup, sr.UnloadGroup:
        assert fields(world.pending(message), "name") == [["cave"]]
