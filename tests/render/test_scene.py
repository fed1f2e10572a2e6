import gc
import io
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import serried as sr
from tests.render.studio import SIZE, at, card, flat_world, shoot, unlit

pytestmark = pytest.mark.usefixtures("gpu")


def scatter(world, count, seed, *more):
    rng = np.random.default_rng(seed)
    turns = sr.normalize(rng.normal(size=(count, 4)))
    poses = sr.Transform(
        rng.uniform((-12, -12, -30), (12, 12, -6), (count, 3)), turns, rng.uniform(0.5, 2, (count, 3))
    )
    return world.spawn_batch(count, poses, *more)


def test_entity_and_depth_pictures_agree_with_rays():
    world, size = sr.World(), (96, 64)
    camera = world.spawn(sr.Transform((1, 2, 0), sr.axis_angle((1, 2, 3), 0.2)), sr.Camera())
    scatter(world, 60, 1, sr.Sphere(0.3, offset=(0.5, 0, 0)), sr.Visual())
    scatter(world, 60, 2, sr.Box((1, 0.3, 0.6), offset=(0, 1, 0)), sr.Visual())
    frame = shoot(world, size, entities=True, depth=True)
    hits = sr.raycast(world, *sr.screen_to_ray(world, camera, np.indices(size).T.reshape(-1, 2) + 0.5, size))
    agree = hits.entity == frame.entity.ravel()
    assert agree.mean() > 0.995 and 0.1 < (hits.entity != sr.NO_ENTITY).mean() < 0.9
    struck = agree & np.isfinite(hits.distance)
    assert frame.depth.ravel()[struck] == pytest.approx(
        sr.world_to_screen(world, camera, hits.point[struck], size)[:, 2], abs=0.08
    )
    assert np.isinf(frame.depth.ravel()[agree & ~struck]).all()
    row, column = np.argwhere(frame.entity != sr.NO_ENTITY)[7]
    renderer = sr.Renderer(world)
    assert renderer.pick((column, row), size) == frame.entity[row, column]
    assert renderer.pick((-1, 0), size) == sr.NO_ENTITY


def test_draw_calls_follow_looks_and_culling_follows_the_frustum():
    world = sr.World(threads=2)
    camera = world.spawn(sr.Camera(fov=0.3))
    meshes, materials = [sr.Mesh.circle(0.01, 3), sr.Mesh.circle(0.01, 4)], [unlit("red"), unlit("blue")]
    picks = np.random.default_rng(0).integers(2, size=(2, 20_000))
    ids = scatter(
        world, 20_000, 3, sr.Visual([meshes[at] for at in picks[0]], [materials[at] for at in picks[1]])
    )
    world.add(ids[::2], sr.Velocity)
    renderer = sr.Renderer(world, samples=1)
    renderer.render(SIZE)
    pixels = sr.world_to_screen(world, camera, world.read(ids, sr.Transform).position, SIZE)[:, :2]
    inside, nearly = ((np.abs(pixels - 32) < reach).all(axis=1).sum() for reach in (32, 33.5))
    assert renderer.statistics.draw_calls == 4 and 300 < inside <= renderer.statistics.drawn <= nearly


def test_only_what_changed_is_uploaded():
    world = flat_world(100)
    ids = scatter(world, 20_000, 0, sr.Visual(sr.Mesh.circle(0.1, 3), unlit()))
    renderer = sr.Renderer(world, samples=1)

    def uploaded():
        renderer.render(SIZE)
        return renderer.statistics.uploaded_bytes

    assert uploaded() > 20_000 * 48
    world.step()
    assert uploaded() == 0
    world.get(int(ids[5000]), sr.Transform).position.x += 1
    assert 0 < uploaded() < 20_000
    world.write(ids, sr.Transform(position=world.read(ids, sr.Transform).position - np.eye(3)[2]))
    assert 20_000 * 16 <= uploaded() < 20_000 * 17


def test_a_renderer_that_has_seen_every_change_draws_what_a_fresh_one_does():
    world, rng = flat_world(), np.random.default_rng(5)
    texture, meshes = sr.Texture(rng.random((2, 2, 3))), [sr.Mesh.cube(), sr.Mesh.sphere(0.5, 8), None]
    materials = [unlit("red"), sr.Material(color_map=texture), None]
    renderer, ids, snapshot = sr.Renderer(world, samples=1, shadow_resolution=512), np.zeros(0, int), None
    for turn in range(24):
        count = int(rng.choice([1, 5, 300]))
        looks = sr.Visual(meshes[rng.integers(3)], materials[rng.integers(3)], rng.random((count, 3)))
        ids = np.append(
            ids, world.spawn_batch(count, sr.Transform(rng.uniform(-6, 6, (count, 3))), looks, sr.Box(0.2))
        )
        some = ids[rng.random(len(ids)) < 0.4]
        match turn % 6:
            case 0:
                world.despawn(some)
            case 1:
                world.add(some, sr.Velocity)
            case 2:
                world.disable(some, sr.Visual)
            case 3:
                texture.pixels, materials[0].color = rng.random((4, 4, 3)), rng.random(3)
            case 4:
                meshes[0].positions = meshes[0].positions * 1.3
                snapshot = snapshot or world.snapshot()
            case 5:
                world.restore(snapshot)
        ids = ids[world.is_alive(ids)]
        assert np.array_equal(renderer.render(SIZE).color, shoot(world).color), turn


def test_visibility_is_inherited_and_limited_by_layers_and_distance():
    world = flat_world(layers=0b01)
    root = world.spawn(sr.Transform((2, 0, 0)), sr.Visibility())
    middle = world.spawn(sr.Parent(root))
    world.add(card(world, (0, 2, 0), "red"), sr.Parent(middle))
    for limits, is_seen in (
        ({}, True),
        ({"visible": False}, False),
        ({"layers": 2}, False),
        ({"max_distance": 5}, False),
        ({"max_distance": 12}, True),
    ):
        world.add(root, sr.Visibility(**limits))
        assert at(shoot(world), 2, 2)[0] == 255 * is_seen, limits


def test_levels_of_detail_change_with_distance_over_scale_and_then_end():
    world = sr.World()
    world.spawn(sr.Camera())
    square = sr.Mesh.rectangle(4)
    levels = [sr.Mesh(square.positions, square.indices, colors=[color] * 4) for color in np.eye(3)[:2]]
    thing = world.spawn(sr.Visual(sr.LevelsOfDetail(levels, [10, 20]), unlit()))
    world.resource(sr.Background).color = "blue"
    for distance, scale, channel in (9, 1, 0), (11, 1, 1), (21, 1, 2), (21, 2, 1), (19, 2, 0):
        world.write(thing, sr.Transform((0, 0, -distance), scale=scale))
        assert shoot(world).color[32, 32].argmax() == channel


def test_sprites_take_their_frame_anchor_flip_and_order():
    pixels = np.zeros((2, 4, 4), np.uint8)
    pixels[0, 0], pixels[0, 2], pixels[1, 3] = (255, 0, 0, 255), (0, 255, 0, 255), (255, 255, 255, 255)
    world, sheet = flat_world(), sr.SpriteSheet.grid(sr.Texture(pixels, smooth=False), (2, 2))
    sprite = world.spawn(sr.Transform((0, 0, 1)), sr.Sprite(sheet))
    world.spawn(sr.Sprite(size=(8, 8), color="blue"))
    assert [at(shoot(world), x, 0.5) for x in (-0.5, 0.5)] == [[255, 0, 0], [0, 0, 255]]
    world.write(sprite, sr.Sprite(frame=3, flip_x=True))
    assert [at(shoot(world), 0.5, 0.5), at(shoot(world), -0.5, -0.5)] == [[0, 255, 0], [255] * 3]
    world.write(sprite, sr.Sprite(flip_x=False, anchor=(0, 0), size=(4, 2)))
    assert [at(shoot(world), 1.5, 1.5), at(shoot(world), 3.5, 0.5)] == [[0, 255, 0], [255] * 3]


def test_a_smooth_sprite_takes_nothing_from_the_next_frame_or_from_clear_pixels():
    pixels = np.zeros((4, 8, 4), np.uint8)
    pixels[1:, :4], pixels[:, 4:] = 255, (255, 0, 0, 255)
    world = flat_world()
    world.resource(sr.Background).color = "white"
    world.spawn(sr.Sprite(sr.SpriteSheet.grid(sr.Texture(pixels), (4, 4)), size=(6, 6)))
    assert shoot(world).color.min() >= 254


def test_a_billboard_faces_the_camera():
    world = flat_world()
    thing = world.spawn(sr.Transform(rotation=sr.axis_angle((0, 1, 0), np.pi / 2)), sr.Sprite(size=(2, 4)))
    assert shoot(world).color.max() == 0
    world.get(thing, sr.Sprite).billboard = True
    assert (shoot(world).color[..., 0] == 255).sum() == 16 * 32


def test_lines_last_until_the_next_step_and_wireframes_until_they_are_removed():
    world = flat_world()
    world.send(sr.Line((-3, 3.06, 0), (3, 3.06, 0), "red"))
    owner = world.spawn(sr.Transform(), sr.Wireframe("lime"))
    world.spawn(sr.Box(1.06), sr.Parent(owner))
    world.spawn(sr.Transform((0, -3, 0)), sr.Sphere(0.56))
    frame = shoot(world)
    assert [at(frame, 0, 3.06), at(frame, 1.06, 0), at(frame, 0, 0)] == [[255, 0, 0], [0, 255, 0], [0, 0, 0]]
    assert frame.color[48:].max() == 0
    world.step()
    world.remove(owner, sr.Wireframe)
    assert shoot(world).color.max() == 0
    world.resource(sr.DebugView).shapes = True
    assert shoot(world).color[48:].max() > 0


def test_contacts_are_drawn_along_their_normals():
    world = flat_world()
    world.install(sr.Physics())
    world.spawn(sr.Transform((0, -1, 0)), sr.Box(1))
    world.spawn(sr.Transform((0.06, 0.5, 0)), sr.Sphere(), sr.Body())
    world.step()
    world.set_resource(sr.DebugView(contacts=True, normal_length=2))
    assert np.argwhere(shoot(world).color[..., 0]).tolist() == [[row, 32] for row in range(16, 32)]


@pytest.mark.parametrize("count", [2, 3, 4])
def test_split_screen_shows_each_camera_in_its_own_part(count):
    world, viewports = sr.World(), sr.split_screen(count)
    cards = [card(world, (100 * at, 0, 0), np.eye(4)[at, :3], size=50) for at in range(count)]
    for at_, viewport in enumerate(viewports):
        world.spawn(sr.Transform((100 * at_, 0, 5)), sr.Camera(viewport=viewport))
    world.spawn(sr.Camera(window=1))
    frame = shoot(world, (65, 63), samples=4, entities=True)
    assert sorted(np.unique(frame.entity).tolist()) == cards
    for which, (left, top, width, height) in enumerate(viewports):
        assert (frame.entity == cards[which]).mean() == pytest.approx(width * height, abs=0.02)
        assert (
            frame.color[int((top + 0.1) * 63), int((left + 0.1) * 65)].tolist()
            == (np.eye(4)[which, :3] * 255).tolist()
        )


def test_with_no_camera_everything_is_framed_and_an_empty_world_draws():
    world = sr.World()
    assert shoot(world, entities=True).entity.max() == sr.NO_ENTITY
    ids = world.spawn_batch(2, sr.Transform([(900, 0, 0), (930, 20, 5)]), sr.Sphere(4), sr.Visual())
    found = shoot(world, (40, 80), entities=True).entity
    assert set(ids) < set(found.ravel()) and found[:, [0, -1]].max() == sr.NO_ENTITY


def test_drawing_changes_nothing_in_the_world():
    world = flat_world()
    scatter(world, 5, 0, sr.Sphere(), sr.Visual())
    world.step()
    before = world.state_hash()
    shoot(world)
    assert world.state_hash() == before


@pytest.mark.parametrize("field", ["position", "rotation", "scale"])
def test_nan_made_in_place_is_an_error_that_names_the_entity(field):
    world = flat_world()
    ids = scatter(world, 9, 0, sr.Visual(sr.Mesh.cube()))
    for transform, _ in world.query(sr.Transform, sr.Visual):
        getattr(transform, field)[4] = np.nan
    with pytest.raises(sr.SerriedError, match=f"{sr.entity_name(ids[4])}: Transform.{field}"):
        shoot(world)


@pytest.mark.parametrize("column", ["frame", "image"])
def test_a_wild_number_written_in_place_cannot_crash(column):
    world = flat_world()
    world.spawn(sr.Sprite(size=(2, 2)))
    for (sprite,) in world.query(sr.Sprite):
        getattr(sprite, column)[:] = -12345
    if column == "frame":
        assert at(shoot(world), 0, 0) == [255] * 3
    else:
        with pytest.raises(sr.SerriedError, match="12345"):
            shoot(world)


@pytest.mark.parametrize("size", [(0, 5), (5, 10**6), 5, (1.5, 2)])
def test_an_impossible_size_is_refused(size):
    with pytest.raises(sr.SerriedError, match="size"):
        shoot(flat_world(), size)


def test_gpu_memory_goes_with_the_entities_that_used_it():
    import wgpu

    def counts():
        gc.collect()
        found = wgpu.diagnostics.object_counts.get_dict()
        return [found[name]["count"] for name in ("Buffer", "Texture", "BindGroup")]

    world, seen = flat_world(), []
    renderer = sr.Renderer(world, samples=1)
    for _ in range(3):
        thing = card(world, (0, 0, 0), "white", color_map=sr.Texture(np.ones((4, 4))))
        renderer.render(SIZE)
        in_use = counts()
        world.despawn(thing)
        for _ in range(32):
            world.step()
        renderer.render(SIZE)
        seen.append(counts())
    assert seen[0] == seen[2] and seen[2][1] == in_use[1] - 1


def test_frames_save_show_in_a_notebook_and_make_videos(tmp_path):
    world, video = flat_world(), sr.Video(rate=30)
    thing = card(world, (0, 0, 0), "red")
    for x in range(6):
        world.get(thing, sr.Transform).position.x = x / 2
        video.add(frame := shoot(world))
    frame.save(tmp_path / "é shot.PNG")
    for source in tmp_path / "é shot.PNG", io.BytesIO(frame._repr_png_()):
        with Image.open(source) as image:
            assert np.array_equal(image, frame.color)
    for ending in "gif", "png", "webp":
        video.save(path := tmp_path / f"film.{ending}")
        with Image.open(path) as film:
            lengths = [(film.seek(at), film.load(), film.info["duration"])[2] for at in range(film.n_frames)]
            assert (len(lengths), sum(lengths)) == (6, 200) and film.convert("RGB").getpixel((52, 32))[
                0
            ] > 240
    assert "data:image/webp" in video._repr_html_()
    for bad in "shot.txt", "missing/shot.png":
        with pytest.raises(sr.SerriedError, match="shot"):
            frame.save(tmp_path / bad)
    with pytest.raises(sr.SerriedError, match="one size"):
        video.add(np.zeros((2, 2, 3), np.uint8))


def test_with_no_adapter_the_error_says_what_to_install():
    hidden = {"VK_ICD_FILENAMES": "none.json", "VK_DRIVER_FILES": "none.json", "WGPU_BACKEND_TYPE": "Vulkan"}
    program = "import serried as sr; sr.Renderer(sr.World())"
    result = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | hidden, capture_output=True, text=True
    )
    assert result.returncode == 1 and "mesa-vulkan-drivers" in result.stderr.splitlines()[-1]
