import numpy as np
import pytest

import serried as sr

pytestmark = pytest.mark.usefixtures("gpu")
SIZE = 96, 96
RED, GREEN, BLUE = 255 * np.eye(3, dtype=int)


def studio(eye, ahead, samples=1, **camera):
    """Even white light, so that a face shows its own colour."""
    world = sr.World()
    world.set_resource(sr.AmbientLight(ground_color="#fff", intensity=1))
    world.set_resource(sr.Background(color="#000"))
    world.spawn(sr.DirectionalLight(intensity=0, shadows=False))
    world.spawn(
        sr.Transform(eye, sr.look_rotation(ahead)), sr.Camera(tone_mapping=sr.ToneMapping.NONE, **camera)
    )
    return world, sr.Renderer(world, samples=samples)


def hues(renderer, size=SIZE):
    """The strongest channel of each pixel, or -1 for the background."""
    color = renderer.render(size).color
    return np.where(color.any(axis=2), color.argmax(axis=2), -1)


@pytest.mark.parametrize("side", [16, 32])
@pytest.mark.parametrize("scale", [1, (-1, 1, 1)])
def test_each_face_shows_its_own_tile_upright(side, scale):
    sheet = np.full((2 * side, 3 * side, 3), 255, np.uint8)
    sheet[side:] = np.repeat([RED, GREEN, BLUE], side, axis=0)
    sheet[side : side + side // 2, side : side + side // 2] = RED
    cube = sr.SparseVoxels(sr.VoxelKinds(sheet))
    cube[0, 0, 0] = 2
    for way in np.vstack([np.eye(3), -np.eye(3)]):
        world, renderer = studio(0.5 * np.array(scale) + 3 * way, -way, orthographic=True, height=1)
        world.spawn(sr.Transform(scale=scale), sr.Terrain(cube))
        quarters = hues(renderer, (8, 8))[2::4, 2::4].tolist()
        expected = {1: [[0, 0], [0, 0]], -1: [[2, 2], [2, 2]], 0: [[0, 1] if scale == 1 else [1, 0], [1, 1]]}
        assert quarters == expected[way[1]]


@pytest.mark.parametrize("samples", [1, 4])
def test_tiles_do_not_bleed_at_a_distance(samples):
    sheet = np.full((48, 48, 3), RED, np.uint8)
    sheet[16:32, :16] = GREEN
    floor = sr.SparseVoxels(sr.VoxelKinds(sheet))
    floor[-200:200, 0, -400:8] = 2
    world, renderer = studio((0.3, 4, 0), (0.2, -0.2, -1), samples)
    world.spawn(sr.Terrain(floor))
    color = renderer.render(SIZE).color.astype(int)
    assert (color[..., 1] > 200).mean() > 0.5 and np.array_equal(color[..., 0], color[..., 2])


def test_merged_quads_leave_no_pinholes():
    room = sr.SparseVoxels()
    room[-40:40, -6:6, -40:40] = 1 + (np.random.default_rng(13).random((80, 12, 80)) < 0.1)
    room[-39:39, -5:5, -39:39] = 0
    for turn in range(4):
        world, renderer = studio((9000.3, 0.2, 0.1), (np.cos(turn), -0.3, np.sin(turn)))
        world.spawn(sr.Transform(position=(9000, 0, 0)), sr.Terrain(room))
        assert renderer.render((640, 480)).color.any(axis=2).all()


def flat(cells, x, z):
    cells.reshape(8, 8, 8)[:, 0] = 1


def test_an_edit_shows_in_the_next_frame_and_nothing_shows_beyond_the_distance():
    world, renderer = studio((0, 20, 0), (0, -1, 0), orthographic=True, height=96)
    chunks = sr.Chunks(flat, 8, 8, sr.VoxelKinds(colors=["#0f0", "#f00"]))
    world.install(ground := sr.VoxelWorld(chunks))
    viewer = world.spawn(sr.RenderDistance(2))
    world.spawn_batch(
        2, sr.Transform(position=[(10, 3, 10), (-40, 3, 0)]), sr.Box(half_extents=2), sr.Visual(color="#00f")
    )
    ground.wait()
    assert np.bincount(hues(renderer).ravel() + 1).tolist()[1:] == [0, 21 * 64 - 16, 16]
    chunks[-1, 0, 0], chunks[3, 0, 3] = 2, 0
    targets = renderer._draw(SIZE, 0)  # As a window asks, without waiting for any worker.
    picture = renderer._painter.gpu.read_pixels(targets.picture, np.uint8, 4)[..., :3]
    assert picture[48, 47].argmax() == 0 and not picture[51, 51].any()
    sizes = set()
    for x in [*range(0, 400, 16), 0]:
        world.write(viewer, sr.Transform(position=(x, 0, 0)))
        ground.wait()
        last = hues(renderer)
        sizes.add(renderer._painter.voxels.arena.buffer.size)
    assert len(sizes) == 1 and last[48, 47] == 0 and (last >= 0).sum() == 21 * 64 - 1


def test_see_through_kinds_blend_and_corners_are_shaded():
    world, renderer = studio((0, 20, 0), (0, -1, 0), orthographic=True, height=12)
    voxels = sr.SparseVoxels(sr.VoxelKinds(colors=["#f00", "#0000ff80"], see_through=[2]))
    voxels[-6:6, 0, -6:6] = voxels[3, 1, -6:6] = 1
    voxels[-6:-2, 1:4, -6:6] = 2
    world.spawn(sr.Terrain(voxels))
    water, floor, corner = renderer.render(SIZE).color[40, [10, 48, 71]].astype(int)
    assert abs(water[0] - 188) < 8 and abs(water[2] - 188) < 8 and floor[0] > 250 > 215 > corner[0] > 150


def test_voxels_share_shadows_depth_and_picking_with_the_rest():
    world, voxels = sr.World(), sr.SparseVoxels()
    voxels[-6:0, 0, -6:6] = voxels[0:2, 3, 2:4] = 1
    world.spawn(
        sr.Transform((0, 20, 0), sr.look_rotation((0, -1, 0))), sr.Camera(orthographic=True, height=12)
    )
    world.spawn(sr.Transform(rotation=sr.look_rotation((0, -1, 1))), sr.DirectionalLight(shadow_distance=30))
    terrain = world.spawn(sr.Terrain(voxels))
    hill = world.spawn(
        sr.Transform(position=(0, 0, -6)), sr.Terrain(ground := sr.Heightmap(np.ones((130, 70)), 0.1))
    )
    box = world.spawn(sr.Transform(position=(-3, 3.5, -4)), sr.Box, sr.Visual)
    renderer = sr.Renderer(world)
    frame = renderer.render(SIZE, depth=True, entities=True)
    rows, columns = [72, 16, 40, 40], [56, 24, 8, 80]
    assert frame.entity[rows, columns].tolist() == [terrain, box, terrain, hill]
    assert np.allclose(frame.depth[rows, columns], [16, 16, 19, 19], atol=0.01)
    light = frame.color.sum(axis=2)
    assert light[36, 24] < 0.8 * light[36, 8] and light[92, 56] < 0.8 * light[92, 80]
    ground.sculpt(6.4, 6.4, 2, 3)
    world.add(terrain, sr.Visibility(visible=False))
    frame = renderer.render((104, 96), depth=True, entities=True)
    assert terrain not in frame.entity and frame.depth[50:53, 102:104].max() < 16.3


def test_with_no_camera_the_voxels_are_framed():
    world, voxels = sr.World(), sr.SparseVoxels()
    voxels[500:510, 0:10, 0:10] = 1
    shown = world.spawn(sr.VoxelShape(voxels), sr.Visual)
    renderer = sr.Renderer(world)
    assert 0.2 < (renderer.render(SIZE, entities=True).entity == shown).mean() < 0.8
    world.despawn(shown)
    assert (renderer.render(SIZE, entities=True).entity == sr.NO_ENTITY).all()
