"""Cameras that draw into textures, pixel-perfect cameras, grids of views, and labels."""

import numpy as np
import pytest

import serried as sr
from tests.render.studio import at, card, flat_world, shoot, unlit

pytestmark = pytest.mark.usefixtures("gpu")


def test_a_camera_draws_into_a_texture_for_a_sprite_a_material_and_the_overlay_in_the_same_frame():
    world, graphics, screen = (
        flat_world(),
        sr.Graphics((64, 64)),
        sr.Texture(np.zeros((16, 16)), smooth=False),
    )
    far = card(world, (99, 1, 0), "#ff8000")
    world.spawn(sr.Transform((100, 0, 5)), sr.Camera(orthographic=True, height=4, target=screen))
    world.spawn(sr.Transform((-2, 0, 0)), sr.Sprite(screen, size=(2, 2)))
    world.spawn(sr.Transform((2, 0, 0)), sr.Visual(sr.Mesh.rectangle(0.5), unlit(color_map=screen)))
    graphics.image(screen, 0, 0)
    renderer = sr.Renderer(world, samples=1)
    for color in [255, 128, 0], [0, 64, 255]:
        world.get(far, sr.Visual).color = np.divide(color, 255)
        frame = renderer.render((64, 64), graphics=graphics)
        assert at(frame, -2.5, 0.5) == at(frame, 1.8, 0.2) == frame.color[3, 3].tolist() == color
        assert at(frame, -1.5, -0.5) == [0, 0, 0]


@pytest.mark.parametrize(("size", "grid"), [((70, 50), (16, 12)), ((47, 90), (15, 9))])
def test_a_pixel_perfect_camera_enlarges_by_a_whole_number_and_holds_what_it_follows_still(size, grid):
    world, rng = sr.World(), np.random.default_rng(0)
    art = rng.integers(1, 256, (5, 3, 3), np.uint8)
    world.resource(sr.Background).color = "black"
    hero = world.spawn(sr.Sprite(sr.Texture(art), size=(0.75, 0)))
    camera = world.spawn(sr.Camera(), sr.PixelPerfect(*grid, 4), sr.Parent(hero))
    renderer, zoom = sr.Renderer(world), min(size[0] // grid[0], size[1] // grid[1])
    first = renderer.render(size).color
    rows, columns = first.any(axis=2).nonzero()
    shown = first[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    assert shown == pytest.approx(art.repeat(zoom, 0).repeat(zoom, 1), abs=1)
    for place in rng.uniform(-9, 9, (6, 2)):
        world.write(hero, sr.Transform((*place, 0)))
        assert (renderer.render(size).color == first).all()
    pixel = sr.world_to_screen(world, camera, (*place, 0), size)[:2]
    assert renderer.pick(pixel, size) == hero


def test_many_views_at_once_are_what_each_camera_sees_by_itself():
    world, rng = sr.World(), np.random.default_rng(1)
    world.spawn(sr.Transform(rotation=sr.look_rotation((1, -2, -1))), sr.DirectionalLight(shadows=False))
    world.spawn(sr.Visual(sr.Mesh.plane(30)))
    colors = np.column_stack([rng.random((40, 3)), rng.choice([0.5, 1], 40)])
    world.spawn_batch(40, sr.Transform(rng.uniform(-4, 4, (40, 3))), sr.Box(0.4), sr.Visual(color=colors))
    world.spawn_batch(
        3, sr.Transform(rng.uniform(0, 3, (3, 3))), sr.PointLight(intensity=2, range=4, shadows=True)
    )
    voxels = sr.SparseVoxels()
    voxels[0:2, 0, 0:2] = 1
    world.spawn(sr.Terrain(voxels))
    eyes = rng.uniform((-7, 1, -7), (7, 5, 7), (7, 3))
    lens = sr.Camera(
        fov=rng.uniform(0.6, 1.4, 7), orthographic=np.arange(7) == 2, exposure=rng.uniform(0.5, 1, 7)
    )
    cameras = world.spawn_batch(7, sr.Transform(eyes, sr.look_rotation(-eyes)), lens)
    renderer = sr.Renderer(world, samples=1, shadow_resolution=256)
    views = renderer.render_views(cameras, (40, 24), depth=True, entities=True)
    assert views.color.shape == (7, 24, 40, 3) and views.entity.shape == views.depth.shape == (7, 24, 40)
    for at_, camera in enumerate(cameras):
        one = renderer.render((40, 24), camera=camera, depth=True, entities=True)
        agree = views.entity[at_] == one.entity
        assert agree.mean() > 0.99 and views.depth[at_][agree] == pytest.approx(
            one.depth[agree], rel=1e-3, abs=1e-3
        )
        assert (abs(views.color[at_].astype(int) - one.color).max(axis=2) > 2).mean() < 0.01


def test_many_views_share_the_suns_shadows():
    world = sr.World()
    world.resource(sr.AmbientLight).intensity = 0
    world.spawn(sr.Transform(rotation=sr.look_rotation((1, -1, 0))), sr.DirectionalLight())
    world.spawn(sr.Visual(sr.Mesh.plane(30)))
    world.spawn(sr.Transform((-3, 3, 0)), sr.Visual(sr.Mesh.cube()))
    down = sr.look_rotation((0, -1, 0))
    cameras = world.spawn_batch(3, sr.Transform([(5, 2, 5), (0, 2, 0), (0, 1, 3)], down), sr.Camera())
    middles = sr.Renderer(world, shadow_resolution=512).render_views(cameras, (9, 9)).color[:, 4, 4, 0]
    assert middles[1] == 0 and middles[[0, 2]].min() > 150


def test_a_camera_in_one_of_many_worlds_sees_its_own_world_and_the_shared_scenery():
    template, world = sr.World(), sr.World()
    ball = template.spawn(sr.Transform((0, 0, -3)), sr.Sphere(), sr.Visual())
    camera = template.spawn(sr.Camera())
    template.spawn(sr.DirectionalLight(intensity=0.2))
    wall = world.spawn(sr.Transform((0, 0, -9)), sr.Visual(sr.Mesh.rectangle(40)))
    world.install(worlds := sr.Worlds(template, 20))
    worlds.write(ball, sr.Transform(position=[(x, 0, -3) for x in np.linspace(-1, 1, 20)]))
    views = sr.Renderer(world).render_views(worlds.ids(camera), (16, 16), entities=True)
    assert [set(each.flat) for each in views.entity] == [{wall, each} for each in worlds.ids(ball)]
    template.spawn(sr.Transform((0, 0, -9)), sr.Visual(sr.Mesh.rectangle(40)))
    assert views.color[5, 0, 0] == pytest.approx(shoot(template, (16, 16)).color[0, 0], abs=1)


def test_bars_and_text_sit_on_whole_pixels_at_their_entities_and_hide_behind_walls():
    world, size = flat_world(432), (432, 432)
    places = [(-100, 50, 0), (100.3, 50, 0), (0, -100, 0)]
    bars = world.spawn_batch(
        3, sr.Transform(places), sr.WorldBar([0.25, 2, 1], (0, 10, 0), (40, 4), "lime", "red")
    )
    label = world.spawn(sr.Transform((0, 150, 0)), sr.WorldText("IIII", size=30, color="blue"))
    card(world, (0, -100, 1), "black", size=60)
    renderer = sr.Renderer(world)
    color, wanted = renderer.render(size).color, np.zeros((432, 432, 3), int)
    wanted[156:160, 96:106, 1] = wanted[156:160, 106:136, 0] = wanted[156:160, 296:336, 1] = 255
    assert (color[70:] == wanted[70:]).all() and renderer.statistics.draw_calls == 2
    rows, columns = (color[..., 2] > 128).nonzero()
    assert columns.mean() == pytest.approx(215.5, abs=1.5) and 30 < rows.min() < rows.max() - 15 < 66 - 15
    world.get(int(bars[2]), sr.WorldBar).on_top = True
    world.add(label, sr.Visibility(visible=False))
    world.despawn(bars[0])
    wanted[:, :150], wanted[306:310, 196:236, 1] = 0, 255
    assert (renderer.render(size).color == wanted).all()
