"""The rules of glTF's materials and samplers, each as the pixels that it gives."""

import numpy as np
import pytest

import serried as sr
from tests.assets.gltf_writer import CORNERS, QUAD_UVS, UNLIT, Gltf, load
from tests.render.studio import decoded, encoded, flat_world, shoot, sun

pytestmark = pytest.mark.usefixtures("gpu")
STRIPES = np.tile(np.uint8([0, 255]), (64, 32))


@pytest.fixture
def draw(tmp_path):
    def draw(file, material, attributes=(), side=16, color="white", **primitive):
        """A quad that fills the picture, with no light on it."""
        file.quad(attributes, material=file.add("materials", **material), **primitive)
        world = flat_world(height=2)
        sun(world, (0, 0, -1), intensity=0)
        world.spawn(sr.Visual(load(file.save(tmp_path / "a.glb")), color=color))
        return shoot(world, (side, side)).color.astype(int)

    return draw


def painted(texture, **more):
    return {"pbrMetallicRoughness": {"baseColorTexture": {"index": texture}}, **UNLIT, **more}


def quarters(picture):
    return picture[4::8, 4::8]


@pytest.mark.parametrize("slot", ["base", "masked at 0", "emissive"])
def test_alpha_that_hides_nothing_has_no_say_in_a_distant_colour(draw, slot):
    file = Gltf()
    texture = file.texture(np.tile(np.uint8([(255, 0, 0, 255), (0, 255, 0, 0)]), (64, 32, 1)))
    material = {
        "base": painted(texture),
        "masked at 0": painted(texture, alphaMode="MASK", alphaCutoff=0),
        "emissive": {"emissiveTexture": {"index": texture}, "emissiveFactor": [1, 1, 1]},
    }[slot]
    assert abs(draw(file, material) - (188, 188, 0)).max() <= 1


def test_an_entity_fades_an_opaque_material_whatever_its_textures_alpha(draw):
    file = Gltf()
    material = painted(file.texture(np.uint8([[(255, 255, 255, 0)]])))
    assert abs(draw(file, material, color=(1, 1, 1, 0.6)) - encoded(0.6)).max() <= 1


@pytest.mark.parametrize(
    ("mode", "cutoff", "expected"),
    [("MASK", 1, 255), ("MASK", 1.1, 0), ("BLEND", 2, 255), ("OPAQUE", 2, 255)],
)
def test_a_mask_alone_has_a_cutoff_and_shows_what_reaches_it(draw, mode, cutoff, expected):
    assert (draw(Gltf(), {"alphaMode": mode, "alphaCutoff": cutoff, **UNLIT}) == expected).all()


def test_an_unlit_material_is_its_base_colour_and_not_its_fallback(draw):
    file = Gltf()
    use = {"index": file.texture()}
    material = painted(use["index"], emissiveFactor=[1, 1, 1], occlusionTexture=use, normalTexture=use)
    assert np.array_equal(quarters(draw(file, material)), CORNERS)


def test_a_texture_with_no_image_is_left_out(draw):
    file = Gltf()
    assert (draw(file, painted(file.add("textures"))) == 255).all()


@pytest.mark.parametrize("uv_set", [0, 1])
def test_each_map_has_its_own_transform(draw, uv_set):
    file = Gltf()
    texture = file.texture()

    def use(offset, **more):
        return {"index": texture, "extensions": {"KHR_texture_transform": {"offset": offset}}, **more}

    material = {
        "pbrMetallicRoughness": {
            "baseColorTexture": use([0, 0.5]),
            "metallicRoughnessTexture": use([0.5] * 2),
        },
        "emissiveTexture": use([0.5, 0], texCoord=uv_set),
        "emissiveFactor": [1, 1, 1],
    }
    shown = draw(file, material, {"TEXCOORD_1": file.accessor(QUAD_UVS[::-1])})
    assert np.array_equal(quarters(shown), CORNERS[:: -1 if uv_set else 1, ::-1])


WRAPPED = {10497: [0, 1, 0, 1, 0, 1], 33071: [0, 0, 0, 1, 1, 1], 33648: [1, 0, 0, 1, 1, 0]}


@pytest.mark.parametrize(("across", "down"), [(10497, 33071), (33071, 33648), (33648, 10497)])
def test_each_axis_wraps_in_its_own_way(draw, across, down):
    file = Gltf()
    material = painted(file.texture(wrapS=across, wrapT=down))
    shown = draw(file, material, {"TEXCOORD_0": file.accessor(np.multiply(QUAD_UVS, 3) - 1)}, side=12)
    assert np.array_equal(shown[::2, ::2], CORNERS[np.ix_(WRAPPED[down], WRAPPED[across])])


@pytest.mark.parametrize("mag_filter", [9728, 9729])
@pytest.mark.parametrize("min_filter", [9728, 9729, 9984, 9985, 9986, 9987])
def test_the_minification_filter_is_followed_whatever_the_magnification(draw, mag_filter, min_filter):
    file, side = Gltf(), 51
    material = painted(file.texture(STRIPES, minFilter=min_filter))
    file["samplers"][0]["magFilter"] = mag_filter
    place = (np.arange(side) + 0.5) * 64 / side
    is_linear = min_filter in (9729, 9985, 9987)
    expected = 1 - abs((place - 0.5) % 2 - 1) if is_linear else place // 1 % 2
    if min_filter in (9986, 9987):  # Partly the next mipmap, which is grey.
        expected += (0.5 - expected) * np.log2(64 / side)
    error = abs(decoded(draw(file, material, side=side)[9, :, 0]) - expected)
    # The middle pixel lies between two texels. Adapters find the level of detail only roughly.
    assert np.delete(error, side // 2).max() < 0.08


@pytest.mark.parametrize(("mag_filter", "is_blended"), [(9728, False), (9729, True)])
def test_the_magnification_filter_is_followed_whatever_the_minification(draw, mag_filter, is_blended):
    file = Gltf()
    material = painted(file.texture(minFilter=9728 + 9729 - mag_filter))
    file["samplers"][0]["magFilter"] = mag_filter
    assert (len(np.unique(draw(file, material))) > 2) == is_blended


def test_a_line_with_normals_is_lit_without_its_normal_map(tmp_path):
    file, world = Gltf(), flat_world()
    material = {"pbrMetallicRoughness": {"metallicFactor": 0}}
    bumps = {"normalTexture": {"index": file.texture(np.uint8([[(255, 255, 140)]]))}}
    sun(world, (0, 0, -1), intensity=0.5)
    entity, renderer, pictures = world.spawn(sr.Visual()), sr.Renderer(world, samples=1), []
    for more in {}, bumps:
        file["meshes"] = []
        normals = {"NORMAL": file.accessor([(0, 0, 1)] * 4)}
        file.quad(normals, material=file.add("materials", **material, **more), mode=3)
        world.get(entity, sr.Visual).model = load(file.save(tmp_path / "a.glb"))
        pictures.append(renderer.render((64, 64)).color)
    assert pictures[0].max() > 150 and np.array_equal(*pictures)


def test_a_maps_transform_and_filters_are_kept_in_a_save(tmp_path):
    texture, matrix = sr.Texture(CORNERS, min_filter="nearest"), [[2, 0, 1], [0, 3, 0]]
    world, other = sr.World(), sr.World()
    material = sr.Material(color_map=texture, map_transforms={"color_map": matrix})
    entity = world.spawn(sr.Visual(sr.Mesh.cube(), material))
    world.save(tmp_path / "a.save")
    other.load(tmp_path / "a.save")
    loaded = other.get(entity, sr.Visual).material
    assert loaded.map_transforms["color_map"].tolist() == matrix and loaded.color_map.min_filter == "nearest"
