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
