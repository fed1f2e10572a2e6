import numpy as np
import pytest

import serried as sr
from tests.render.studio import at, card, decoded, flat_world, shoot

SQUARE = sr.Texture(np.ones((1, 1)))


def sparkling(world=None):
    world = world or sr.World()
    world.install(particles := sr.Particles())
    return world, particles


def steps(world, count):
    for _ in range(count):
        world.step()


@pytest.mark.parametrize("drag", [0, 0.01, 3])
def test_a_particle_flies_as_small_steps_of_its_equation_say_and_is_drawn_there(gpu, drag):
    world, particles = sparkling(flat_world())
    style = sr.ParticleStyle(
        2, 3, (1, 1, 0), 0, gravity=(0, -4, 0), drag=drag, sizes=0.5, colors="red", image=SQUARE
    )
    world.spawn(sr.Transform((-1, 0, 0)), sr.ParticleEmitter(style, burst=1))
    steps(world, 60)
    place, velocity = np.array([-1.0, 0, 0]), np.array([3, 3, 0]) / 2**0.5
    for _ in range(10_000):
        velocity += ((0, -4, 0) - drag * velocity) * 1e-4
        place += velocity * 1e-4
    assert particles.positions(style)[0] == pytest.approx(place, abs=1e-3)
    rows, columns = shoot(world).color[..., 0].nonzero()
    assert len(rows) == 16 and (columns.mean() - 31.5, 31.5 - rows.mean()) == pytest.approx(
        place[:2] * 8, abs=0.51
    )


def test_rates_bursts_and_lifetimes_give_the_counts_that_they_say():
    world, particles = sparkling()
    slow, brief, pulsed = (sr.ParticleStyle(lifetime) for lifetime in (99, 0.5, 99))
    world.spawn_batch(100, sr.ParticleEmitter(slow, rate=1.5))
    world.spawn(sr.ParticleEmitter(brief, rate=6000))
    pulse = world.spawn(sr.ParticleEmitter(pulsed, burst=7, period=0.5))
    steps(world, 120)
    assert len(particles.positions(slow)) == 300 and len(particles.positions(pulsed)) == 4 * 7
    assert len(particles.positions(brief)) == pytest.approx(3000, abs=2)
    world.disable(pulse, sr.ParticleEmitter)
    steps(world, 40)
    world.enable(pulse, sr.ParticleEmitter)
    steps(world, 1)
    assert len(particles.positions(pulsed)) == 5 * 7


@pytest.mark.parametrize("flat", [False, True])
def test_particles_start_evenly_in_their_shape_and_cone_turned_and_scaled_with_the_emitter(flat):
    world, particles = sparkling()
    still = sr.ParticleStyle(9, 0, shape="sphere", extents=2, flat=flat)
    fanned = sr.ParticleStyle(9, 1, spread=0.5, flat=flat)
    holder = world.spawn(sr.Transform((5, 0, 0), sr.axis_angle((0, 0, 1), np.pi / 2), 3))
    world.spawn_batch(2, sr.ParticleEmitter([still, fanned], burst=20_000), sr.Parent(holder))
    world.step(1)
    radii, ways = (
        np.linalg.norm(particles.positions(still) - (5, 0, 0), axis=1),
        particles.positions(fanned) - (5, 0, 0),
    )
    assert radii.max() <= 6.001 and (radii < 3).mean() == pytest.approx(0.25 if flat else 0.125, abs=0.01)
    angles = np.arccos(np.minimum(-ways[:, 0] / 3, 1))
    narrow = 0.5 if flat else (1 - np.cos(0.25)) / (1 - np.cos(0.5))
    assert angles.max() < 0.501 and (angles < 0.25).mean() == pytest.approx(narrow, abs=0.015)
    assert (abs(ways[:, 2]).max() < 1e-5) == flat


def test_a_moving_emitter_leaves_an_even_trail_and_a_burst_needs_none():
    world, particles = sparkling()
    style, shot = sr.ParticleStyle(9, 0), sr.ParticleStyle(9, 2, spread=0)
    emitter = world.spawn(sr.ParticleEmitter(style, rate=6000))
    world.step()
    world.write(emitter, sr.Transform((1, 0, 0)))
    sr.emit_particles(world, shot, 2, [(0, 5), (0, 9)], directions=[(1, 0), (0, -1)])
    world.step(0.5)
    assert np.histogram(particles.positions(style)[100:, 0], 10, (0, 1))[0] == pytest.approx(300, abs=2)
    assert particles.positions(shot) == pytest.approx(np.array([(1, 5, 0)] * 2 + [(0, 8, 0)] * 2), abs=1e-4)


def test_particles_bounce_off_shapes_and_leave_the_state_as_it_would_be_without_them():
    hashes = []
    for has_plugin in False, True:
        world = sr.World()
        world.install(sr.Physics())
        world.spawn(sr.Transform((0, -0.5, 0)), sr.Box((9, 0.5, 9)))
        style = sr.ParticleStyle(9, 0, gravity=(0, -10, 0), bounce=0.5)
        world.spawn(sr.Transform((0, 5, 0)), sr.Sphere(), sr.ParticleEmitter(style, burst=1))
        particles, heights = sparkling(world)[1] if has_plugin else None, []
        for _ in range(240):
            world.step()
            heights += [particles.positions(style)[0, 1]] if particles else []
        hashes.append(world.state_hash())
    assert hashes[0] == hashes[1] and len(world) == 2
    assert min(heights) >= 0 and max(heights[70:]) == pytest.approx(5 * 0.5**2, abs=0.06)
    world.restore(world.snapshot())
    world.step()
    assert not len(particles.positions(style))


def test_colour_size_and_frame_follow_the_life_and_particles_add_or_blend_among_sprites(gpu):
    world, _ = sparkling(flat_world())
    sheet = sr.SpriteSheet.grid(sr.Texture(np.array([[(1, 0, 1), (1, 1, 1)]], float), smooth=False), (1, 1))
    style = sr.ParticleStyle(
        1, 0, sizes=(1, 5), colors=["red", "lime"], image=sheet, brightness=0.25, additive=True
    )
    world.spawn(sr.ParticleEmitter(style, burst=2))
    world.spawn(sr.Transform((-2, 0, 0)), sr.Sprite(size=(2, 8), color="blue", order=1))
    world.spawn(sr.Transform((2, 0, 0)), sr.Sprite(size=(2, 8), color="blue", order=-1))
    world.step(0.75)
    frame = shoot(world)
    assert decoded(at(frame, 0, 0)) == pytest.approx([0.125, 0.375, 0], abs=0.01)
    assert frame.color[:, 32, 1].astype(bool).sum() == 32 and at(frame, -1.5, 0) == [0, 0, 255]
    assert decoded(at(frame, 1.5, 0)) == pytest.approx([0.125, 0.375, 1], abs=0.01)
    style.additive = False
    assert decoded(at(shoot(world), 1.5, 0)) == pytest.approx([0.0625, 0.1875, 0], abs=0.01)


def test_a_soft_particle_fades_before_a_wall_and_a_trail_lies_along_the_path(gpu):
    world, _ = sparkling(flat_world())
    card(world, (0, 3, -0.25), "black")
    soft = sr.ParticleStyle(9, 0, sizes=4, colors="white", image=SQUARE, softness=1)
    ribbon = sr.ParticleStyle(9, 4, (1, 0, 0), 0, sizes=0.5, colors="white", image=SQUARE, trail=0.75)
    sr.emit_particles(world, soft, 1, (0, 3, 0))
    sr.emit_particles(world, ribbon, 1, (-2, -2, 0))
    world.step(1)
    frame = shoot(world, samples=4)
    assert decoded([at(frame, 0, 3)[0], at(frame, 1.5, 3)[0]]) == pytest.approx([0.25, 1], abs=0.01)
    wanted = np.zeros((32, 64), bool)
    wanted[14:18, 24:48] = True
    assert ((frame.color[32:, :, 0] > 128) == wanted).all()


def test_a_renderer_that_follows_a_ring_as_it_wraps_and_grows_draws_what_a_new_one_does(gpu):
    world, _ = sparkling(flat_world())
    style = sr.ParticleStyle((0.1, 0.3), 9, spread=np.pi, sizes=0.3, flat=True)
    emitter, renderer = world.spawn(sr.ParticleEmitter(style)), sr.Renderer(world, samples=1)
    for rate, count in (100, 9), (150, 30), (150, 7), (2000, 5), (100, 50):
        world.get(emitter, sr.ParticleEmitter).rate = rate
        for turn in range(count):
            world.step()
            if turn % 3 == 0:
                renderer.render((64, 64))
        frame = renderer.render((64, 64)).color
        assert frame.any() and (frame == shoot(world).color).all()


@pytest.mark.parametrize(
    "given",
    [{"lifetime": 0}, {"colors": []}, {"sizes": [1] * 17}, {"shape": "cone"}, {"gravity": 3}, {"image": "a"}],
)
def test_a_bad_style_is_refused_by_its_field(given):
    with pytest.raises(sr.SerriedError, match=next(iter(given))):
        sr.ParticleStyle(**given)
