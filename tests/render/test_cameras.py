import numpy as np
import pytest

import serried as sr

SIZE = 640, 360


def rigged(rig, gravity=(0, 0, 0)):
    world = sr.World()
    world.install(sr.Physics(gravity))
    world.install(sr.Cameras())
    hero = world.spawn(sr.Sphere(), sr.Body(), sr.Velocity(linear=(7, 0, 0)))
    rig.target = hero
    return world, hero, world.spawn(sr.Camera(), rig)


@pytest.mark.parametrize("orthographic", [False, True])
def test_a_point_on_a_pixels_ray_is_drawn_at_that_pixel(orthographic):
    world, rng = sr.World(), np.random.default_rng(0)
    lens = sr.Camera(orthographic=orthographic, viewport=(0.5, 0.25, 0.5, 0.5), far=50)
    camera = world.spawn(sr.Transform((3, 1, 2), sr.axis_angle((1, 2, 0), 1)), lens)
    pixels = rng.uniform(0, SIZE, (20, 2))
    origins, directions = sr.screen_to_ray(world, camera, pixels, SIZE)
    assert sr.world_to_screen(world, camera, origins + 9 * directions, SIZE)[:, :2] == pytest.approx(pixels)


def test_the_top_of_the_view_is_half_the_field_of_view_up():
    world = sr.World()
    camera = world.spawn(sr.Camera(fov=1.0))
    assert sr.world_to_screen(world, camera, (0, 4 * np.tan(0.5), -4), SIZE) == pytest.approx(
        (320, 0, 4), abs=1e-4
    )
    assert sr.world_to_screen(world, camera, (0, 0, 4), SIZE)[2] == -4


@pytest.mark.parametrize(
    "rig", [sr.Follow(offset=(0, 2, 6), half_life=0.1), sr.Orbit(half_life=0.1), sr.Orbit(zoom=0), None]
)
def test_a_camera_on_a_body_does_not_jitter_at_144_hz_over_60_hz_steps(rig):
    world, hero, camera = rigged(rig or sr.Follow())
    if rig is None:
        world.remove(camera, sr.Follow)
        world.add(camera, sr.Parent(hero))
    pacer, places = sr.Pacer(60), []
    for _ in range(400):
        pacer.advance(world, 1 / 144)
        places.append(sr.drawn_transform(world, [hero, camera]).position[:, 0])
    moves = np.diff(places[250:], axis=0)
    assert moves == pytest.approx(7 / 144, abs=2e-5)


@pytest.mark.parametrize("rate", [10, 60, 240])
def test_smoothing_follows_the_closed_form_at_any_rate(rate):
    world, hero, camera = rigged(sr.Follow(half_life=0.25, looks_at_target=False))
    world.step(0)
    for _ in range(rate // 2):
        world.step(1 / rate)
    lag = 7 * 0.25 / np.log(2) * (1 - 0.5**2)
    assert world.get(camera, sr.Transform).position.x == pytest.approx(3.5 - lag, abs=1e-4)
    world.despawn(hero)
    world.step(5)
    assert world.get(camera, sr.Transform).position.x == pytest.approx(3.5, abs=1e-4)


def test_an_orbit_looks_at_its_pivot_and_at_zoom_zero_is_the_eye():
    world, _, camera = rigged(sr.Orbit(offset=(0, 1, 0), yaw=np.pi / 2, pitch=-np.pi / 6, zoom=4))
    world.step(0)
    assert world.read(camera, sr.Transform).position == pytest.approx((12**0.5, 3, 0), abs=1e-5)
    assert sr.world_to_screen(world, camera, (0, 1, 0), SIZE) == pytest.approx((320, 180, 4), abs=1e-3)
    world.get(camera, sr.Orbit).zoom = 0
    world.step(0)
    assert world.get(camera, sr.Transform).position == (0, 1, 0)


def test_an_orbit_keeps_out_of_walls_and_eases_back():
    world, hero, camera = rigged(sr.Orbit(zoom=8))
    world.write(hero, sr.Velocity(linear=0))
    wall = world.spawn(sr.Transform((0, 0, 4)), sr.Box((50, 50, 1)))
    for yaw in np.linspace(-1.3, 1.3, 30):
        world.get(camera, sr.Orbit).yaw = yaw
        world.step()
        assert 1 < world.get(camera, sr.Transform).position.z < 2.85
    world.despawn(wall)
    distances = [(world.step(0.1), sr.length(world.get(camera, sr.Transform).position))[1] for _ in range(20)]
    assert distances == sorted(distances) and distances[0] < 7.9 < distances[-1]


def test_a_steered_orbit_turns_with_a_drag_and_zooms_with_the_wheel():
    world, _, camera = rigged(sr.Orbit(steered=True))
    world.install(mouse := sr.Input())
    for act in lambda: mouse.point_mouse(50, 0), lambda: mouse.press(sr.MouseButton.LEFT):
        act()
        world.step()
    assert world.get(camera, sr.Orbit).yaw == 0
    mouse.point_mouse(150, 9000)
    mouse.scroll(2)
    world.step()
    rig = world.read(camera, sr.Orbit)
    assert rig.yaw < 0 and -np.pi / 2 < rig.pitch < -1.5 and rig.zoom < 4


def test_players_share_the_window_by_number_and_their_cameras_follow_them():
    world = sr.World()
    world.install(sr.Cameras())
    heroes = world.spawn_batch(3, sr.Transform(np.eye(3)))
    cameras = world.spawn_batch(3, sr.Camera(), sr.Follow())
    players = world.spawn_batch(3, sr.Player(number=[2, 0, 1], camera=cameras, controlled=heroes))
    world.step()
    assert world.read(cameras[[1, 2, 0]], sr.Camera).viewport.tolist() == list(map(list, sr.split_screen(3)))
    assert np.array_equal(world.read(cameras, sr.Transform).position, np.eye(3))
    world.despawn(players[1])
    world.step()
    assert world.get(int(cameras[0]), sr.Camera).viewport == (0.5, 0, 0.5, 1)


def test_a_pacer_drops_time_that_it_cannot_catch_up_and_never_blends_a_teleport():
    world, hero, _ = rigged(sr.Follow())
    pacer = sr.Pacer(60, max_steps=3)
    assert [pacer.advance(world, seconds) for seconds in (10, 0, 1.5 / 60)] == [3, 0, 1]
    assert sr.drawn_transform(world, hero).position[0] == pytest.approx(3.5 * 7 / 60)
    sr.mark_teleported(world, hero)
    assert sr.drawn_transform(world, hero).position[0] == pytest.approx(4 * 7 / 60)


@pytest.mark.parametrize("kind", [sr.Follow, sr.Orbit])
def test_rigs_in_one_table_go_by_their_own_targets_unless_disabled(kind):
    world = sr.World()
    world.install(sr.Cameras())
    targets = world.spawn_batch(4, sr.Transform(position=np.outer([10, 20, 30, 40], (1, 0, 0))))
    rig = kind(target=targets, offset=(0, 1, 0)) if kind is sr.Orbit else kind(targets, (0, 1, 5))
    cameras = world.spawn_batch(4, sr.Camera(), rig)
    world.disable(int(cameras[1]), kind)
    world.step()
    world.despawn(int(targets[2]))
    world.write(int(targets[3]), sr.Transform(position=(50, 0, 0)))
    world.step()
    expected = [[10, 1, 5], [0, 0, 0], [30, 1, 5], [50, 1, 5]]
    assert world.read(cameras, sr.Transform).position == pytest.approx(np.array(expected), abs=1e-4)
