import numpy as np
import pytest

from tests.assets.gltf_writer import Gltf, load
from tests.render.studio import decoded

GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"


def material_of(file, path, **material):
    file.add("materials", name="it", **material)
    return load(file.save(path / "a.glb")).materials["it"]


def test_instances_are_placed_within_their_node_and_morph_with_it(tmp_path):
    file = Gltf()
    attributes = {
        "TRANSLATION": file.accessor([(10, 0, 0), (20, 0, 0)]),
        "ROTATION": file.accessor([(0, 0, 0, 127), (0, 90, 0, 90)], "int8", normalized=True),
        "SCALE": file.accessor([(1, 1, 1), (3, 1, 1)]),
    }
    mesh = file.quad(targets=[{"POSITION": file.accessor([(0, 1, 0)] * 4)}])
    file.add(
        "nodes",
        mesh=mesh,
        scale=[2, 2, 2],
        extensions={"EXT_mesh_gpu_instancing": {"attributes": attributes}},
    )
    file.clip("rise", (0, "weights", "LINEAR", [0, 1], [0, 1]))
    model = load(file.save(tmp_path / "a.glb"))
    assert np.allclose(model.bounds, [(18, -2, -6), (40, 2, 6)], atol=1e-4)
    assert np.allclose(model.to_mesh("rise", 1).bounds[:, 1], (0, 4))


def test_a_hidden_node_hides_its_descendants(tmp_path):
    file = Gltf()
    file.add("nodes", mesh=file.quad(), children=[1], extensions={"KHR_node_visibility": {"visible": False}})
    file.add("nodes", mesh=0, extensions={"KHR_node_visibility": {"visible": True}})
    file.add("nodes", name="seen", mesh=0)
    assert [part.node for part in load(file.save(tmp_path / "a.glb")).parts] == ["seen"]


def test_a_variant_replaces_the_materials_that_it_maps(tmp_path):
    file, name = Gltf(), "KHR_materials_variants"
    file["extensions"] = {name: {"variants": [{"name": each} for each in ("wet", "dry", "old")]}}
    file["materials"] = [{"pbrMetallicRoughness": {"roughnessFactor": each}} for each in (0.5, 0.25)]
    file.quad(material=0, extensions={name: {"mappings": [{"material": 1, "variants": [0, 2]}]}})
    path = file.save(tmp_path / "a.glb")
    found = [load(path, variant=each).parts[0].material.roughness for each in (None, "wet", "dry", "old")]
    assert found == [0.5, 0.25, 0.5, 0.25]
    with pytest.raises(KeyError, match=r"no variant 'damp'\. It has 'wet', 'dry', 'old'"):
        load(path, variant="damp")


def test_coats_and_glass_reach_the_material(tmp_path):
    file = Gltf()
    use, half = {"index": file.texture(), "texCoord": 1}, {"index": file.texture(np.uint8([[0, 255]]))}
    layers = {
        "clearcoat": {
            "clearcoatFactor": 0.5,
            "clearcoatRoughnessFactor": 0.25,
            "clearcoatNormalTexture": half,
        },
        "transmission": {"transmissionFactor": 0.75, "transmissionTexture": use},
        "ior": {"ior": 1.25},
        "volume": {
            "thicknessFactor": 4,
            "thicknessTexture": half,
            "attenuationDistance": 3,
            "attenuationColor": [1, 0.5, 0],
        },
    }
    file["extensionsRequired"] = list(extensions := {f"KHR_materials_{k}": v for k, v in layers.items()})
    it = material_of(file, tmp_path, extensions=extensions)
    assert (it.clearcoat, it.clearcoat_roughness, it.transmission, it.ior, it.thickness) == (
        0.5,
        0.25,
        0.75,
        1.25,
        2,
    )
    assert it.attenuation_distance == 3 and np.allclose(it.attenuation_color, (1, 0.7354, 0, 1), atol=1e-3)
    assert it.clearcoat_normal_map.size == (2, 1) and it.on_second_uvs == ("transmission_map",)


def test_specular_glossiness_becomes_metal_and_paint_pixel_by_pixel(tmp_path):
    file = Gltf()
    diffuse = {"index": file.texture(np.uint8([[(0, 0, 0), (200, 90, 40)]]))}
    specular = {"index": file.texture(np.uint8([[(255, 220, 150, 255), (56, 56, 56, 51)]]))}
    glossy = {"diffuseTexture": diffuse, "specularGlossinessTexture": specular}
    it = material_of(file, tmp_path, extensions={GLOSSINESS: glossy})
    assert np.allclose(it.color_map.pixels[0, :, :3], [(255, 220, 150), (200, 90, 40)], atol=2)
    assert np.allclose(it.metallic_roughness_map.pixels[0, :, 1:3], [(0, 255), (204, 0)], atol=2)
    glossy = {"diffuseFactor": [0.5, 0, 0, 1], "specularFactor": [0.04] * 3, "glossinessFactor": 0.75}
    it = material_of(Gltf(), tmp_path, extensions={GLOSSINESS: glossy})
    assert np.allclose([decoded(it.color[0] * 255), it.metallic, it.roughness], (0.5, 0, 0.25), atol=1e-3)
    own = {"roughnessFactor": 0.5}
    assert (
        material_of(Gltf(), tmp_path, extensions={GLOSSINESS: glossy}, pbrMetallicRoughness=own).roughness
        == 0.5
    )
