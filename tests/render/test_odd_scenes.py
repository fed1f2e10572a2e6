"""Scenes, cameras and drawings at the edges of what is legal."""

import numpy as np
import pytest
from PIL import Image, ImageSequence

import serried as sr
from tests.render.studio import at, card, flat_world, shoot


def test_order_settles_sprites_at_one_depth_and_depth_still_comes_first(gpu):
    world = flat_world()
    green = sr.Texture(np.full((1, 1, 3), (0, 255, 0), np.uint8))
    plain = world.spawn(sr.Sprite(size=2, color="red"))
    world.spawn(sr.Sprite(green, size=2))
    for order, depth, color in (1, 0, [255, 0, 0]), (-1, 0, [0, 255, 0]), (-1, 1, [255, 0, 0]):
        world.write(plain, sr.Sprite(order=order), sr.Transform((0, 0, depth)))
        frame = shoot(world, entities=True)
        assert (at(frame, 0, 0), frame.entity[32, 32] == plain) == (color, color[0] == 255)


@pytest.mark.parametrize("size", [(4, 0), (0, 1)])
def test_a_sprite_with_one_side_keeps_its_shape(gpu, size):
    world = flat_world()
    world.spawn(sr.Sprite(sr.Texture(np.ones((3, 12, 3))), size=size))
    covered = shoot(world).color.any(axis=2)
    assert (covered.any(axis=0).sum(), covered.any(axis=1).sum()) == (32, 8)


@pytest.mark.parametrize(("transparency", "seen"), [(None, [255, 0, 0]), ("opaque", [0, 0, 0])])
def test_the_clear_parts_of_a_map_are_clear_by_default(gpu, transparency, seen):
    world = flat_world()
    card(world, (0, 0, 0), "red")
    card(world, (0, 0, 1), "white", color_map=sr.Texture(np.zeros((2, 2, 4))), transparency=transparency)
    assert at(shoot(world), 0, 0) == seen


def test_a_camera_with_no_pixels_shows_nothing(gpu):
    world = flat_world(viewport=(0.5, 0.5, 0, 0))
    card(world, (0, 0, 0), "red")
    assert not shoot(world).color.any()


@pytest.mark.parametrize("scale", [1e-5, 1e11])
def test_a_scene_looks_the_same_at_any_scale(gpu, scale):
    def picture(size):
        world = sr.World()
        world.spawn(sr.Transform(scale=size), sr.Visual(sr.Mesh.cube(), casts_shadow=False))
        return shoot(world).color.astype(int)

    assert np.abs(picture(scale) - picture(1)).mean() < 0.5


def test_a_fade_may_overshoot(gpu):
    graphics = sr.Graphics((64, 64))
    for graphics.alpha, left in (-1e-17, 0), (1.1, 32):
        graphics.rect(left, 0, 32, 64)
    assert shoot(flat_world(), graphics=graphics).color[9, [9, 50], 0].tolist() == [0, 255]


@pytest.mark.parametrize("rate", [30, 60, 144])
def test_a_gif_keeps_its_pace_at_any_rate(tmp_path, rate):
    video = sr.Video(rate)
    for shade in range(rate):
        video.add(np.full((2, 2, 3), shade, np.uint8))
    video.save(tmp_path / "second.gif")
    with Image.open(tmp_path / "second.gif") as gif:
        lengths = [each.info["duration"] for each in ImageSequence.Iterator(gif)]
    assert (sum(lengths), min(lengths) >= 20) == (1000, True)


def test_a_compiled_system_can_leave_the_alpha_out_of_a_colour():
    @sr.system(compiled=True)
    def paint(visual: sr.Visual) -> None:
        visual.color = (0, 0.5, 1)

    world = sr.World()
    world.add_system(paint)
    entity = world.spawn(sr.Visual(color=(1, 1, 1, 0.2)))
    world.step()
    assert world.get(entity, sr.Visual).color == (0, 0.5, 1, 1)


@pytest.mark.parametrize("offset", [(0, 0, 0), (0, 0, 10)])
def test_a_flat_view_stays_flat_while_it_lags_behind_its_target(offset):
    world = sr.World()
    world.install(sr.Cameras())
    hero = world.spawn(sr.Transform)
    camera = world.spawn(sr.Camera(orthographic=True), sr.Follow(hero, offset, half_life=0.2))
    for _ in range(3):
        world.get(hero, sr.Transform).position.x += 50
        world.step()
    pose = world.get(camera, sr.Transform)
    assert pose.rotation == (0, 0, 0, 1)
    assert 50 < pose.position.x < 100
