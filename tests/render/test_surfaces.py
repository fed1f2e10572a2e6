import numpy as np
import pytest

import serried as sr
from tests.render.studio import at, card, decoded, encoded, flat_world, shoot, sun, unlit

pytestmark = pytest.mark.usefixtures("gpu")
MATTE = {"roughness": 1.0}


def near(expected, within=2):
    return pytest.approx(list(expected), abs=within)


def test_an_unlit_colour_comes_back_as_it_was_given_from_every_source():
    world, color = flat_world(), (200, 100, 30)
    fraction, square = np.divide(color, 255), sr.Mesh.rectangle(1)
    painted = sr.Mesh(square.positions, square.indices, colors=[fraction] * 4)
    world.spawn(sr.Transform((-3, 0, 0)), sr.Visual(square, unlit(), fraction))
    world.spawn(sr.Transform((-1, 0, 0)), sr.Visual(square, unlit("#c8641e")))
    world.spawn(sr.Transform((1, 0, 0)), sr.Visual(square, unlit(color_map=sr.Texture([[color]]))))
    world.spawn(sr.Transform((3, 0, 0)), sr.Visual(painted, unlit()))
    world.resource(sr.Background).color = fraction
    frame = shoot(world)
    assert np.abs(frame.color.astype(int) - color).max() <= 1
    world.resource(sr.Background).color = "black"
    assert [at(shoot(world), x, 0) for x in (-3, -1, 1, 3)] == [near(color, 1)] * 4


@pytest.mark.parametrize("degrees", [0, 45, 70])
def test_a_matte_surface_follows_the_cosine_law(degrees):
    world, angle = flat_world(), np.radians(degrees)
    sun(world, (-np.sin(angle), 0, -np.cos(angle)), intensity=0.8)
    world.spawn(sr.Visual(sr.Mesh.rectangle(4), sr.Material(**MATTE)))
    assert decoded(at(shoot(world), 0, 0)[0]) == pytest.approx(0.8 * np.cos(angle), abs=0.02)


def test_a_metal_has_its_highlight_where_the_mirror_law_puts_it():
    world = flat_world()
    sun(world, (-1, 0, 0), intensity=0.02, shadows=False)
    world.spawn(sr.Visual(sr.Impostor(3), sr.Material("red", metallic=1, roughness=0.3)))
    color = shoot(world).color
    row, column = np.unravel_index(color[..., 0].argmax(), (64, 64))
    assert (row, column) == pytest.approx((31.5, 31.5 + 24 * np.sin(np.pi / 4)), abs=1.5)
    assert color[row, column, 1] < 15 and color[32, 32, 0] < 5


@pytest.mark.parametrize("scale", [(1, 1, 1), (-1, 1, 1), (2, 1, 0.5), (-2, -1, -0.5)])
@pytest.mark.parametrize("has_normals", [True, False])
def test_normals_and_winding_survive_any_scale(scale, has_normals):
    world, solid = flat_world(), sr.Mesh.sphere(1.5, 128)
    sun(world, (-1, 0, -1), intensity=0.8, shadows=False)
    mesh = solid if has_normals else sr.Mesh(solid.positions, solid.indices)
    world.spawn(sr.Transform(scale=scale), sr.Visual(mesh, sr.Material(**MATTE)))
    a, b, c = np.abs(scale) * 1.5
    x, y = 0.8125, -0.0625
    normal = np.array([x / a**2, y / b**2, np.sqrt(1 - (x / a) ** 2 - (y / b) ** 2) / c])
    expected = 0.8 * normal @ (1, 0, 1) / np.linalg.norm(normal) / np.sqrt(2)
    assert decoded(at(shoot(world), x, y)[0]) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("bump", "light"), [((1, 0, 1), (-1, 0, 0)), ((0, 1, 1), (0, -1, 0))])
def test_a_normal_map_tilts_right_with_red_and_up_with_green(bump, light):
    def brightness(direction):
        world, tilted = flat_world(), sr.Texture([[np.divide(bump, 8**0.5) + 0.5]])
        sun(world, direction, shadows=False)
        world.spawn(sr.Visual(sr.Mesh.rectangle(4), sr.Material(normal_map=tilted, **MATTE)))
        return decoded(at(shoot(world), 0, 0)[0])

    assert brightness(light) == pytest.approx(0.5**0.5, abs=0.03)
    assert brightness(np.negative(light)) == 0


@pytest.mark.parametrize("has_normals", [True, False])
@pytest.mark.parametrize("mirror", [1, -1])
def test_on_a_back_face_the_whole_mapped_normal_is_reversed(has_normals, mirror):
    world, square, normal = flat_world(), sr.Mesh.rectangle(4), np.array([0.48, 0.36, 0.8])
    mesh = square if has_normals else sr.Mesh(square.positions, square.indices, uvs=square.uvs)
    material = sr.Material(normal_map=sr.Texture([[normal / 2 + 0.5]]), double_sided=True, **MATTE)
    world.spawn(sr.Transform(rotation=(0, 1, 0, 0), scale=(mirror, 1, 1)), sr.Visual(mesh, material))
    sun(world, normal * (-mirror, 1, -1), intensity=0.8, shadows=False)
    assert decoded(at(shoot(world), 0, 0)[0]) == pytest.approx(0.8, abs=0.02)


def test_emissive_and_occlusion_maps_multiply_their_numbers():
    world, grey = flat_world(), sr.Texture([[(128, 128, 128)]])
    sun(world, (0, 0, -1), intensity=0)
    world.set_resource(sr.AmbientLight("white", "white", 0.5))
    glowing = sr.Material("black", emissive="red", emissive_map=grey, emissive_strength=2, metallic=1)
    world.spawn(sr.Transform((-2, 0, 0)), sr.Visual(sr.Mesh.rectangle(2), glowing))
    world.spawn(sr.Transform((2, 0, 0)), sr.Visual(sr.Mesh.rectangle(2), sr.Material(occlusion_map=grey)))
    frame = shoot(world)
    assert at(frame, -2, 0) == near([encoded(2 * decoded(128)), 0, 0])
    assert decoded(at(frame, 2, 0)[0]) == pytest.approx(0.25, abs=0.015)


def test_a_fine_pattern_far_away_averages_as_light():
    world = flat_world()
    card(
        world,
        (0, 0, 0),
        "white",
        size=3.1,
        color_map=sr.Texture(np.indices((256, 256)).sum(axis=0) % 2 * 1.0),
    )
    assert np.abs(shoot(world).color[24:40, 24:40].astype(int) - 188).max() <= 2


def test_a_texture_lies_upright():
    world = flat_world()
    corners = sr.Texture([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], smooth=False)
    card(world, (0, 0, 0), "white", size=4, color_map=corners)
    assert [at(shoot(world), x, y) for y in (1, -1) for x in (-1, 1)] == corners.pixels[..., :3].reshape(
        4, 3
    ).tolist()


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_translucent_cards_blend_from_far_to_near_as_light(order):
    world, cards = flat_world(), [(0, (1, 0, 0, 0.6)), (1, (0, 1, 0, 0.6)), (2, (0, 0, 1, 0.6))]
    for which in order:
        card(world, (0, 0, cards[which][0]), cards[which][1])
    assert at(shoot(world), 0, 0) == near(encoded(np.array([0.6 * 0.16, 0.6 * 0.4, 0.6])))


def test_a_cut_out_shows_what_is_behind_and_an_additive_card_adds():
    world, mask = flat_world(), sr.Texture([[(255, 0, 0, 200), (255, 0, 0, 60)]], smooth=False)
    behind = card(world, (0, 0, -1), "blue", size=7)
    front = card(world, (0, 2, 0), "white", color_map=mask, transparency="cutout")
    card(world, (0, -2, 0), "lime", transparency="add")
    frame = shoot(world, entities=True)
    assert [at(frame, -0.5, 2), at(frame, 0.5, 2), at(frame, 0, -2)] == [
        [255, 0, 0],
        [0, 0, 255],
        [0, 255, 255],
    ]
    assert frame.entity[16, [28, 36]].tolist() == [front, behind]


FACES = np.array(
    [(255, 0, 0), (0, 255, 255), (0, 255, 0), (255, 0, 255), (0, 0, 255), (255, 255, 0)], np.uint8
)
AXES = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)]


@pytest.mark.parametrize("face", range(6))
def test_each_face_of_a_long_turned_cuboid_is_one_whole_picture(face):
    world, cube = (
        flat_world(),
        sr.CubeTexture(np.broadcast_to(FACES[:, None, None], (6, 8, 8, 3)), smooth=False),
    )
    turn = sr.inverse(sr.look_rotation(np.negative(AXES[face]).tolist()))
    world.spawn(
        sr.Transform(rotation=turn, scale=(1, 3, 1)), sr.Visual(sr.Mesh.cube((6, 1, 2)), unlit(cube_map=cube))
    )
    frame = shoot(world, entities=True)
    shown = frame.color[frame.entity != sr.NO_ENTITY]
    assert (shown == FACES[face]).all(axis=1).mean() > 0.95


def test_a_skybox_has_its_fifth_face_ahead_and_is_not_mirrored():
    world, faces = sr.World(), np.broadcast_to(FACES[:, None, None], (6, 8, 8, 3)).copy()
    faces[4, :4, :4] = 255
    camera = world.spawn(sr.Camera())
    world.resource(sr.Background).skybox = sr.CubeTexture(faces)
    assert shoot(world).color[[8, 8, 56], [8, 56, 8]].tolist() == [[255] * 3, [0, 0, 255], [0, 0, 255]]
    world.write(camera, sr.Transform(rotation=sr.look_rotation((1, 0, 0))))
    assert shoot(world).color[32, 32].tolist() == [255, 0, 0]


def test_fog_thickens_exponentially():
    world = flat_world()
    world.set_resource(sr.Fog("blue", density=0.1, start=2))
    card(world, (0, 0, 0), "red")
    assert at(shoot(world), 0, 0) == near(encoded(np.array([np.exp(-0.8), 0, 1 - np.exp(-0.8)])))


@pytest.mark.parametrize("curve", [sr.ToneMapping.NEUTRAL, sr.ToneMapping.FILMIC])
def test_tone_mapping_keeps_bright_lights_apart(curve):
    world = flat_world()
    world.write(world.query(sr.Camera).ids(), sr.Camera(tone_mapping=curve))
    sun(world, (0, 0, -1), intensity=0)
    for x, strength in (-3, 0.3), (-1, 1), (1, 1.5), (3, 3):
        glowing = sr.Material("black", emissive="white", emissive_strength=strength)
        world.spawn(sr.Transform((x, 0, 0)), sr.Visual(sr.Mesh.rectangle(1), glowing))
    levels = [at(shoot(world), x, 0)[0] for x in (-3, -1, 1, 3)]
    assert levels == sorted(set(levels)) and levels[-1] < 255


@pytest.mark.parametrize("model", [sr.Mesh.circle(3), sr.Impostor(3)])
def test_msaa_softens_edges_and_keeps_the_area(model):
    world = flat_world()
    world.spawn(sr.Visual(model, unlit()))
    for samples in 1, 4:
        light = decoded(shoot(world, samples=samples).color[..., 0])
        assert light.sum() == pytest.approx(np.pi * 24**2, rel=0.02)
        assert (((light > 0.1) & (light < 0.9)).sum() > 50) == (samples == 4)


def test_a_users_shader_shades_and_displaces_with_parameters_and_time():
    code = """
        fn displace(vertex: Vertex) -> vec3f { return vertex.position + vec3f(view.time, 0.0, 0.0); }
        fn shade(given: Surface) -> Surface {
            var surface = given;
            surface.color = vec4f(step(0.5, given.uv.x), parameter(0u), 0.0, 1.0);
            return surface;
        }"""
    world, material = flat_world(), unlit(shader=code, parameters=[1])
    world.spawn(sr.Visual(sr.Mesh.rectangle(2), material))
    world.step(1.0)
    renderer = sr.Renderer(world, samples=1)
    assert [at(renderer.render((64, 64)), x, 0) for x in (-0.5, 0.5, 1.5)] == [
        [0, 0, 0],
        [0, 255, 0],
        [255, 255, 0],
    ]
    material.parameters = [0]
    assert at(renderer.render((64, 64)), 1.5, 0) == [255, 0, 0]


@pytest.mark.parametrize("mistake", ["return oops;", "return 1.0;", "return surface"])
def test_a_mistake_in_a_shader_names_its_line_and_spoils_nothing(mistake):
    world, material = (
        flat_world(),
        unlit(shader=f"// Mine.\nfn shade(surface: Surface) -> Surface {{\n{mistake} }}"),
    )
    world.spawn(sr.Visual(sr.Mesh.rectangle(2), material))
    renderer = sr.Renderer(world, samples=1)
    with pytest.raises(sr.CompileError, match="line 3"):
        renderer.render((64, 64))
    material.shader = None
    assert at(renderer.render((64, 64)), 0, 0) == [255] * 3
