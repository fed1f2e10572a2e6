import numpy as np
import pytest

import serried as sr
from tests.render.studio import at, decoded, flat_world, shoot, sun

pytestmark = pytest.mark.usefixtures("gpu")


def wall(world):
    world.resource(sr.AmbientLight).intensity = 0
    return world.spawn(sr.Visual(sr.Mesh.rectangle(40), sr.Material(roughness=1)))


@pytest.mark.parametrize("model", [sr.Mesh.sphere(1), sr.Impostor(1)])
@pytest.mark.parametrize(("distance", "shift"), [(8, 0), (20, 0), (60, 0), (20, 4000)])
def test_a_shadow_falls_where_geometry_says_in_each_cascade(model, distance, shift):
    world, size = sr.World(), (128, 128)
    direction, origin = sr.normalize(np.array([2.0, -3, 0.5])), np.array([shift, 0, shift])
    sun(world, direction, intensity=0.8)
    ground = world.spawn(sr.Transform(origin), sr.Visual(sr.Mesh.plane(400), sr.Material(roughness=1)))
    centre = origin + (-2, 3, 0)  # noqa: RUF005
    world.spawn(sr.Transform(centre), sr.Visual(model))
    lens = sr.Camera(fov=2 * np.arctan(3 / distance), tone_mapping=sr.ToneMapping.NONE)
    back = np.array([0, 0.8, 0.6])
    camera = world.spawn(sr.Transform(origin + back * distance, sr.look_rotation(-back)), lens)
    frame = sr.Renderer(world, samples=1).render(size, entities=True)
    starts, rays = sr.screen_to_ray(world, camera, np.indices(size).T.reshape(-1, 2) + 0.5, size)
    points = starts - rays * (starts[:, 1:2] / rays[:, 1:2])
    aside = np.linalg.norm(np.cross(points - centre, direction), axis=1)
    light, is_ground = decoded(frame.color[..., 0]).ravel(), frame.entity.ravel() == ground
    assert (is_ground & (aside < 0.75)).sum() > 200 and light[is_ground & (aside < 0.75)].max() < 0.02
    assert light[is_ground & (aside > 1.25)] == pytest.approx(0.8 * -direction[1], abs=0.03)


def test_what_is_out_of_view_casts_a_shadow_unless_told_not_to():
    world = flat_world()
    wall(world)
    sun(world, (-1, 0, -1))
    caster = world.spawn(sr.Transform((30, 0, 30)), sr.Visual(sr.Mesh.cube(2)))
    assert at(shoot(world), 0, 0)[0] == 0 and at(shoot(world), 0, 3)[0] > 200
    world.get(caster, sr.Visual).casts_shadow = False
    assert at(shoot(world), 0, 0)[0] > 200


@pytest.mark.parametrize("orthographic", [True, False])
def test_many_lamps_add_up_by_the_inverse_square(orthographic):
    world, rng = flat_world(), np.random.default_rng(0)
    camera = world.query(sr.Camera).ids()
    world.write(camera, sr.Camera(orthographic=orthographic, fov=2 * np.arctan(0.4)))
    wall(world)
    places, ranges = rng.uniform((-5, -5, 0.5), (5, 5, 1.5), (70, 3)), rng.uniform(1.5, 3, 70)
    world.spawn_batch(70, sr.Transform(places), sr.PointLight(intensity=0.1, range=ranges))
    x, y = np.meshgrid((np.arange(64) - 31.5) / 8, (31.5 - np.arange(64)) / 8)
    squared = ((np.stack([x, y, 0 * x], axis=-1)[..., None, :] - places) ** 2).sum(axis=-1)
    fading = np.clip(1 - (squared / ranges**2) ** 2, 0, 1)
    expected = (0.1 * places[:, 2] / squared**1.5 * fading).sum(axis=-1)
    assert decoded(shoot(world).color[..., 0]) == pytest.approx(np.minimum(expected * 1.01, 1), abs=0.015)


def test_a_spot_lights_its_cone_and_follows_its_parent():
    world = flat_world()
    wall(world)
    holder = world.spawn(sr.Transform((1, 0, 4)))
    world.spawn(sr.SpotLight("red", 8, 100, np.arctan(0.25), np.arctan(0.5)), sr.Parent(holder))
    frame = shoot(world)
    assert decoded(at(frame, 1, 0)).tolist() == pytest.approx([0.5, 0, 0], abs=0.02)
    assert 0 < at(frame, 2.5, 0)[0] < at(frame, 1.9, 0)[0] and at(frame, 3.1, 0)[0] == 0
    world.add(holder, sr.Visibility(visible=False))
    assert shoot(world).color.max() == 0


def test_two_suns_add_up():
    world = flat_world()
    wall(world)
    sun(world, (0, 0, -1), color="red", intensity=0.5)
    sun(world, (0, 0, -1), color="blue", intensity=0.25)
    assert decoded(at(shoot(world), 0, 0)).tolist() == pytest.approx([0.5, 0, 0.25], abs=0.02)


@pytest.mark.parametrize("way", [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0.6, 0.6, -0.53)])
@pytest.mark.parametrize("kind", [sr.PointLight, sr.SpotLight])
def test_a_lamp_casts_the_cone_of_shadow_that_geometry_says(kind, way):
    world, way = sr.World(), sr.normalize(np.array(way, float))
    facing, origin = sr.look_rotation(way), np.array([30, -20, 10])
    world.resource(sr.AmbientLight).intensity = 0
    world.spawn(
        sr.Transform(origin + 8 * way, facing), sr.Visual(sr.Mesh.rectangle(20), sr.Material(roughness=1))
    )
    world.spawn(sr.Transform(origin + 2 * way), sr.Visual(sr.Mesh.sphere(0.5)))
    wide = {"inner_angle": 0.8, "outer_angle": 0.9} if kind is sr.SpotLight else {}
    bulb = sr.Visual(sr.Mesh.sphere(0.1))  # A lamp's own entity does not block it.
    world.spawn(
        sr.Transform(origin, facing),
        kind(intensity=40, range=90 if way[0] < 0.5 else 1e9, shadows=True, **wide),
        bulb,
    )
    lens = sr.Camera(fov=2 * np.arctan(1), tone_mapping=sr.ToneMapping.NONE)
    world.spawn(sr.Transform(origin + 4 * way, facing), lens)
    aside, light = np.hypot(*(np.indices((64, 64)) - 31.5)) / 8, decoded(shoot(world).color[..., 0])
    edge = 8 * np.tan(np.arcsin(0.25))
    assert light[aside < edge - 0.3].max() == 0
    assert light[aside > edge + 0.3] == pytest.approx(
        (40 * 8 / (64 + aside**2) ** 1.5)[aside > edge + 0.3], abs=0.02
    )


def test_a_lamps_shadows_are_kept_until_something_in_its_range_changes_and_only_the_nearest_have_any():
    world = flat_world()
    wall(world)
    near, far = world.spawn_batch(2, sr.Transform([(0, 0, 2), (50, 0, 2)]), sr.Box(0.25), sr.Visual())
    lamp = world.spawn(sr.Transform((-1, 0, 4)), sr.PointLight(range=9, shadows=True))
    renderer = sr.Renderer(world, samples=1, shadow_resolution=512, lamp_shadows=1)

    def look():
        frame = renderer.render((64, 64))
        return [x for x in (-3, 1, 3) if at(frame, x, 0)[0] == 0], renderer.statistics.draw_calls > 2

    assert (look(), look()) == (([1], True), ([1], False))
    world.write(far, sr.Transform((60, 0, 2)))
    assert look() == ([1], False)
    world.write(near, sr.Transform((1, 0, 2)))
    assert look() == ([3], True)
    world.write(lamp, sr.Transform((5, 0, 4)))
    assert look() == ([-3], True)
    world.spawn(sr.Transform((5, 0, 3.9)), sr.PointLight(range=8.9, shadows=True))
    assert look()[0] == []
    world.despawn(near)
    assert look() == ([], True)


@pytest.mark.parametrize("kind", ["mesh", "voxels"])
def test_a_lamp_casts_the_shadows_of_what_the_camera_shows_and_of_nothing_else(kind):
    world, block = flat_world(layers=1), sr.SparseVoxels()
    wall(world)
    block[-1:1, -1:1, -1:1] = 1
    shown = sr.Visual(sr.Mesh.cube(2)) if kind == "mesh" else sr.Terrain(block)
    caster = world.spawn(sr.Transform((0, 0, 2), scale=0.25), shown, sr.Visibility())
    world.spawn(sr.Transform((-1, 0, 4)), sr.PointLight(range=9, shadows=True))
    camera = int(world.query(sr.Camera).ids()[0])
    renderer = sr.Renderer(world, samples=1, shadow_resolution=512)
    for limits, height, is_shown in (
        ({}, 10, True),
        ({"visible": False}, 10, False),
        ({}, 10, True),
        ({"layers": 2}, 10, False),
        ({"max_distance": 5}, 10, False),  # The lamp is nearer than that, and the camera is not.
        ({"max_distance": 5}, 6, True),
        ({"max_distance": 1}, 6, False),
        ({"max_distance": 1}, 3, True),  # And the other way round.
    ):
        world.write(caster, sr.Visibility(**{"visible": True, "layers": 1, "max_distance": np.inf} | limits))
        world.write(camera, sr.Transform((0, 0, height)))
        frame = renderer.render((64, 64), entities=True)
        assert (caster in frame.entity, at(frame, 1, 0)[0] == 0) == (is_shown, is_shown), (limits, height)


def test_a_lamps_shadow_is_of_the_level_of_detail_that_the_camera_shows():
    world = flat_world()
    wall(world)
    levels = sr.LevelsOfDetail([sr.Mesh.cube(0.5), sr.Mesh.cube(0.01)], [5, 100])
    world.spawn(sr.Transform((0, 0, 2)), sr.Visual(levels))
    world.spawn(sr.Transform((-1, 0, 4)), sr.PointLight(range=9, shadows=True))
    camera = int(world.query(sr.Camera).ids()[0])
    renderer = sr.Renderer(world, samples=1, shadow_resolution=512)
    for height, is_fine in (8, False), (4, True), (8, False):
        world.get(camera, sr.Camera).height = height
        assert (at(renderer.render((64, 64)), 1.2 * 8 / height, 0)[0] == 0) == is_fine


def test_many_views_have_the_suns_shadow_of_what_is_in_range_of_any_of_them():
    world = flat_world()
    wall(world)
    sun(world, (1, 0, -1), shadow_distance=100)
    world.spawn(sr.Transform((0, 0, 2)), sr.Visual(sr.Mesh.cube(1)), sr.Visibility(max_distance=10))
    lens = sr.Camera(orthographic=True, height=8, window=1)
    cameras = world.spawn_batch(2, sr.Transform([(15, 0, 10), (0, 0, 10)]), lens)
    second = sr.Renderer(world, samples=1).render_views(cameras, (64, 64)).color[1]
    assert second[32, 48, 0] == 0 < second[32, 16, 0]


def test_a_panorama_lights_by_the_cosine_is_mirrored_and_shows_behind():
    world, light = flat_world(), np.zeros((32, 64, 3))
    light[:16, :, 0], light[:, 32:, 1], light[:, 16:48, 2] = 0.8, 0.6, 0.4  # From above, from +x and from -z.
    world.set_resource(sr.EnvironmentLight(sr.Panorama(light)))
    ball = world.spawn(sr.Visual(sr.Impostor(3), sr.Material(roughness=1, ior=1)))
    frame = shoot(world)
    for x, y in (0, 0), (2, 0), (-1, 2), (1, -2):
        x, y = x + 1 / 16, y - 1 / 16
        normal = np.array([y, x, -np.sqrt(9 - x * x - y * y)]) / 3  # Toward each half of the sky.
        assert decoded(at(frame, x, y)) == pytest.approx((1 + normal) / 2 * (0.8, 0.6, 0.4), abs=0.025)
    assert decoded(at(frame, 3.5, 3.5)) == pytest.approx([0.8, 0.6, 0.4], abs=0.01)
    world.get(ball, sr.Visual).material = sr.Material(metallic=1, roughness=0)
    assert decoded(at(shoot(world), -1, 1)) == pytest.approx([0.8, 0, 0], abs=0.01)
    world.resource(sr.EnvironmentLight).turn = np.pi / 2  # What was at +x is now at -z.
    assert decoded(at(shoot(world), 3.5, -3.5)) == pytest.approx([0, 0.6, 0], abs=0.01)
