import numpy as np
import pytest

import serried as sr
from tests.render.studio import at, card, decoded, encoded, flat_world, shoot, sun, unlit

pytestmark = pytest.mark.usefixtures("gpu")
SAME = "fn effect(pixel: Pixel) -> vec3f { return pixel.color; }"


def camera_of(world):
    return int(world.query(sr.Camera).ids()[0])


def lamp(world, position, strength, size=0.5):
    glow = unlit("black", emissive="white", emissive_strength=strength)
    return world.spawn(sr.Transform(position), sr.Visual(sr.Mesh.rectangle(size), glow))


@pytest.mark.parametrize("samples", [1, 4])
def test_passes_that_change_nothing_leave_lit_unlit_and_foggy_pixels_as_they_were(samples):
    world = sr.World()
    world.set_resource(sr.Background("#8090c0"))
    camera = world.spawn(sr.Transform((0, 0, 6)), sr.Camera())
    world.spawn(sr.Transform((-1.5, 0, 0)), sr.Visual(sr.Mesh.cube(2), color="orange"))
    world.spawn(sr.Transform((0, 2, 0)), sr.Visual(sr.Impostor(0.8)))
    world.spawn(sr.Transform((0, -2, -200)), sr.Visual(sr.Mesh.cube(90)))
    world.set_resource(sr.Fog("#8090c0", 1, start=20))
    card(world, (1.5, 0, 0), "white")
    world.spawn(sr.Transform((1.5, -1, 1)), sr.Sprite(size=(1, 1), color="#f008"))
    renderer = sr.Renderer(world, samples=samples)
    direct = renderer.render((64, 64)).color.astype(int)
    plain_calls = renderer.statistics.draw_calls
    world.add(camera, sr.ScreenEffect(SAME))
    apart = abs(renderer.render((64, 64)).color - direct).max(axis=2)
    assert renderer.statistics.draw_calls == plain_calls + 2
    assert (apart > 1).mean() <= (
        0.04 if samples > 1 else 0
    )  # Edges are resolved before their tones are mapped.
    world.disable(camera, sr.ScreenEffect)
    assert (renderer.render((64, 64)).color == direct).all() and renderer.statistics.draw_calls == plain_calls


@pytest.mark.parametrize("place", [(0, 0), (0.125, 0), (0.375, 0.625)])
def test_bloom_spreads_its_share_of_the_light_above_the_threshold_wherever_that_is(place):
    world = flat_world(16)
    lamp(world, (*place, 0), 0.5)
    world.add(camera := camera_of(world), sr.Bloom())
    assert decoded(shoot(world, (128, 128)).color[..., 0]).sum() == pytest.approx(16 * 0.5, rel=0.01)
    world.write(camera, sr.Bloom(intensity=2, threshold=0.1, spread=0))
    light = decoded(shoot(world, (128, 128)).color[..., 0])
    assert light.sum() - 16 * 0.5 == pytest.approx(16 * 2 * 0.4, rel=0.05)
    assert light[64, 70] > light[64, 76] > light[64, 86] > 0 and light[2, 2] == 0


def test_bloom_keeps_to_its_own_half_of_the_screen_and_off_the_overlay_and_survives_nan():
    world, graphics = flat_world(viewport=(0, 0, 0.5, 1)), sr.Graphics((64, 64))
    world.add(camera_of(world), sr.Bloom())
    world.spawn(sr.Transform((100, 0, 10)), sr.Camera(viewport=(0.5, 0, 0.5, 1), order=1))
    lamp(world, (1.5, 0, 0), 1e9)
    nan = """fn shade(given: Surface) -> Surface {
        var surface = given;
        surface.emissive = vec3f(parameter(0u) / parameter(1u));
        return surface;
    }"""
    card(world, (-1, 3, 0), "white", size=0.25, shader=nan)
    graphics.rect(20, 30, 4, 4, "#204060")
    for samples in 1, 4:
        color = shoot(world, samples=samples, graphics=graphics).color
        assert color[24, 31].min() > 60 and not color[:, 32:].any() and color[32, 22].tolist() == [32, 64, 96]


def test_ambient_occlusion_darkens_a_crease_and_neither_open_ground_nor_sunlight():
    world = sr.World()
    light = sun(world, (0, -1, 0), intensity=0, shadows=False)
    world.set_resource(sr.AmbientLight("white", "white", 0.5))
    world.spawn(sr.Visual(sr.Mesh.plane(40), sr.Material(roughness=1)))
    world.spawn(sr.Transform((0, 0, -5)), sr.Visual(sr.Mesh.cube(10), sr.Material(roughness=1)))
    lens = sr.Camera(tone_mapping=sr.ToneMapping.NONE)
    camera = world.spawn(sr.Transform((0, 2, 2), sr.look_rotation((0, -1, -1))), lens)
    before = decoded(shoot(world).color[..., 0])
    world.add(camera, sr.AmbientOcclusion(0.5))
    share = decoded(shoot(world).color[..., 0]) / before
    # Where two planes meet at a right angle, each hides half of the other's sky.
    assert 0.4 < share[31:33, 8:-8].mean() < 0.7 and share[:12].min() > 0.98 and share[-12:].min() > 0.98
    world.set_resource(sr.AmbientLight(intensity=0))
    world.get(light, sr.DirectionalLight).intensity = 0.5
    assert decoded(shoot(world).color[33, 32, 0]) == pytest.approx(0.5, abs=0.02)


def test_fxaa_brings_a_slanted_edge_nearer_to_its_true_coverage():
    world = flat_world()
    world.spawn(sr.Visual(sr.Mesh.polygon([(-8, -1), (8, 1), (8, -8), (-8, -8)]), unlit()))
    x, y = np.meshgrid((np.arange(64) - 31.5), 31.5 - np.arange(64))
    coverage = np.clip(x / 8 - y + 0.5, 0, 1)
    jagged = abs(decoded(shoot(world).color[..., 0]) - coverage).sum()
    world.add(camera_of(world), sr.FXAA())
    assert abs(decoded(shoot(world).color[..., 0]) - coverage).sum() < 0.5 * jagged


def test_a_vignette_follows_its_curve():
    world = flat_world()
    world.resource(sr.Background).color = "white"
    world.add(camera_of(world), sr.Vignette(0.8, 0.25, "blue"))
    out = np.clip((np.hypot(*(np.indices((64, 64)) - 31.5)) / 32 / 2**0.5 - 0.25) / 0.75, 0, 1)
    color = shoot(world).color
    assert color[..., 0] == pytest.approx(encoded(1 - 0.8 * out**2 * (3 - 2 * out)), abs=1.5)
    assert color[..., 2].min() == 255


def test_a_lut_maps_each_colour_as_its_function_does():
    world, picture = flat_world(), np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    world.spawn(sr.Sprite(sr.Texture(picture, smooth=False), size=(8, 8)))
    lut = sr.color_lut(lambda rgb: 1 - rgb[:, [1, 2, 0]], 8)
    world.add(camera_of(world), sr.ColorGrading(lut, 0.75))
    assert shoot(world).color == pytest.approx(
        0.75 * (255 - picture[..., [1, 2, 0]]) + 0.25 * picture, abs=2.5
    )
    world.get(camera_of(world), sr.ColorGrading).lut = sr.Texture(picture)
    with pytest.raises(sr.SerriedError, match=r"entity 0v1: ColorGrading.lut is 64 x 64"):
        shoot(world)


def test_an_outline_rings_what_shows_of_an_entity_and_of_its_children():
    world = flat_world()
    world.add(camera_of(world), sr.Outlines(2))
    holder, child, _ = (
        world.spawn(sr.Transform()),
        card(world, (-2, 0, 0), "blue"),
        card(world, (2, 0, 0), "blue"),
    )
    renderer = sr.Renderer(world, samples=1)
    assert not renderer.render((64, 64)).color[..., 0].any()
    world.add(holder, sr.Outline("red"))
    assert not renderer.render((64, 64)).color[..., 0].any()
    world.add(child, sr.Parent(holder))
    rows, columns = np.indices((64, 64))
    apart = np.hypot(np.maximum(abs(columns - 15.5) - 7.5, 0), np.maximum(abs(rows - 31.5) - 7.5, 0))
    wanted = encoded(np.clip(3 - apart, 0, 1) * (apart > 0))
    assert renderer.render((64, 64)).color[..., 0] == pytest.approx(wanted, abs=1.5)


def test_users_effects_run_in_order_with_their_numbers_the_depth_and_a_texture():
    world = flat_world()
    card(world, (0, 0, 6), "black")
    camera, texture = camera_of(world), sr.Texture(np.full((1, 1, 3), (0, 0, 128), np.uint8))
    first = (
        "fn effect(p: Pixel) -> vec3f { return vec3f(parameter(1u), saturate(depth_at(p.uv) / 8.0), 0.0); }"
    )
    then = "fn effect(p: Pixel) -> vec3f { return color_at(1.0 - p.uv).grb + texture_at(p.uv).rgb; }"
    later = world.spawn(sr.ScreenEffect(then, texture=texture, order=1), sr.Parent(camera))
    world.add(camera, sr.ScreenEffect(first, (0, 0.25, 0, 0)))
    frame = shoot(world)
    assert (
        at(frame, 0, 0) == pytest.approx([encoded(0.5), encoded(0.25), 128], abs=1.5)
        and at(frame, 3, 3)[0] == 255
    )
    world.get(later, sr.ScreenEffect).shader = "\nfn effect(p: Pixel) -> vec3f { return p.colour; }"
    with pytest.raises(sr.CompileError, match=r"ScreenEffect of entity 2v1, line 2: .*colour"):
        shoot(world)


def test_an_effect_on_light_sees_what_is_brighter_than_white():
    world = flat_world()
    lamp(world, (0, 0, 0), 8)
    effect = sr.ScreenEffect("fn effect(p: Pixel) -> vec3f { return p.color / 16.0; }", on_light=True)
    world.add(camera_of(world), effect)
    assert at(shoot(world), 0, 0)[0] == pytest.approx(encoded(0.5), abs=1)


def test_frame_systems_run_for_each_frame_before_it_is_gathered_and_are_timed():
    world, spans = flat_world(), []
    card(world, (0, 0, 0), "white")

    def slide(transform: sr.Transform, visual: sr.Read[sr.Visual]):
        transform.position[:, 0] += 2

    frames, renderer = sr.FrameSchedule.of(world), sr.Renderer(world)
    frames.add_system(slide)
    world.hooks.on_span = spans.append
    frame = renderer.render((64, 64))
    assert (at(frame, 0, 0)[0], at(frame, 2, 0)[0]) == (0, 255) and not world.systems
    assert [span[1] for span in spans] == ["slide", "gather", "cull", "pose", "draw", "frame"]
    frames.remove_system(slide)
    frames.add_system(lambda: renderer.render((8, 8)), name="again")
    with pytest.raises(sr.SerriedError, match=r"system 'again'.*within a frame"):
        renderer.render((8, 8))


def test_glass_tints_and_bends_what_is_behind_it_and_a_coat_adds_a_reflection():
    world = flat_world()
    sun(world, (0, 0, 1), intensity=0)
    card(world, (-2, 0, -1), "white", size=4)
    glass = sr.Material((1, float(encoded(0.5)) / 255, 0), roughness=0, transmission=1)
    pane = world.spawn(sr.Transform((0, 0, 3)), sr.Visual(sr.Mesh.rectangle(6), glass))
    frame = shoot(world, samples=4)
    assert decoded(at(frame, -1, 0)) == pytest.approx([0.96, 0.48, 0], abs=0.01) and at(frame, 0.3, 0) == [
        0,
        0,
        0,
    ]
    glass.thickness, angle = 3, np.pi / 4
    world.write(pane, sr.Transform(rotation=sr.axis_angle((0, 1, 0), angle)))
    edge = (shoot(world).color[32, :, 0] > 128).nonzero()[0].max() + 1
    assert (edge - 32) / 8 == pytest.approx(3 * np.sin(angle - np.arcsin(np.sin(angle) / 1.5)), abs=0.13)
    world.write(
        pane, sr.Transform(rotation=(0, 0, 0, 1)), sr.Visual(material=(paint := sr.Material("black", ior=1)))
    )
    world.set_resource(sr.AmbientLight("white", "white", 5))
    assert at(shoot(world), 1, 0)[0] == 0
    paint.clearcoat = 1
    assert decoded(at(shoot(world), 1, 0)[0]) == pytest.approx(0.04 * 5, abs=0.005)


@pytest.mark.parametrize("size", [(1, 1), (3, 97), (2, 1)])
def test_every_effect_at_once_works_in_a_sliver_and_in_cameras_that_overlap(size):
    world, every = (
        sr.World(),
        (sr.Bloom(), sr.AmbientOcclusion(), sr.FXAA(), sr.Outlines(), sr.ColorGrading()),
    )
    world.set_resource(sr.Background("#406080"))
    world.spawn(sr.Transform((0, 0, 9)), sr.Visual(sr.Mesh.cube()), sr.Outline())
    for order, effects in enumerate([every, (), every, ()]):
        world.spawn(sr.Camera(viewport=(0, 0, 1, 1 - order / 4), order=order), *effects)
    assert shoot(world, size, samples=4).color == pytest.approx(
        np.broadcast_to((64, 96, 128), (*size[::-1], 3)), abs=1
    )
