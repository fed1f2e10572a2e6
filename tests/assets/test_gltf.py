import contextlib
import copy
import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import serried as sr
from tests.assets.gltf_writer import CORNERS, QUAD, QUAD_UVS, UNLIT, Gltf, data_uri, load, picture, robot


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modèle 1.glb"


def mesh_of(file, path, attributes, **primitive):
    file.add("meshes", primitives=[{"attributes": attributes, **primitive}])
    return load(file.save(path)).parts[0].mesh


def seen(model):
    """The middles of the four quarters of the square from -1 to 1, top row first."""
    world = sr.World()
    world.set_resource(sr.Background(color="black"))
    world.spawn(sr.Camera(orthographic=True, height=2), sr.Transform(position=(0, 0, 5)))
    world.spawn(sr.Visual(model))
    return sr.Renderer(world, samples=1, shadow_resolution=0).render((16, 16)).color[4::8, 4::8].astype(int)


def test_interleaved_accessors_are_taken_apart(path):
    file = Gltf()
    view = file.view(np.hstack([QUAD, QUAD_UVS], dtype="f4").tobytes(), byteStride=20)
    shared = {"bufferView": view, "componentType": 5126, "count": 4}
    position, uv = (
        file.add("accessors", type="VEC3", **shared),
        file.add("accessors", type="VEC2", byteOffset=12, **shared),
    )
    mesh = mesh_of(file, path, {"POSITION": position, "TEXCOORD_0": uv})
    assert (
        np.array_equal(mesh.positions, QUAD) and np.array_equal(mesh.uvs, QUAD_UVS) and mesh.normals is None
    )


def test_a_sparse_accessor_replaces_some_rows(path):
    file = Gltf()
    where = {"bufferView": file.view(np.uint16([9, 1, 3]).tobytes()), "byteOffset": 2, "componentType": 5123}
    sparse = {
        "count": 2,
        "indices": where,
        "values": {"bufferView": file.view(np.arange(6, dtype="f4").tobytes())},
    }
    mesh = mesh_of(file, path, {"POSITION": file.accessor(QUAD, sparse=sparse)})
    assert np.array_equal(mesh.positions, [QUAD[0], (0, 1, 2), QUAD[2], (3, 4, 5)])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_normalised_integers_span_the_unit_range(path, dtype):
    file, limits = Gltf(), np.iinfo(dtype)
    uvs = file.accessor([(limits.min, limits.max)] * 4, dtype, normalized=True)
    mesh = mesh_of(file, path, {"POSITION": file.accessor(np.abs(QUAD) * 7, dtype), "TEXCOORD_0": uvs})
    assert mesh.uvs[0].tolist() == [-1 if limits.min else 0, 1] and mesh.positions.max() == 7


@pytest.mark.parametrize("dtype", [None, "uint8", "uint16", "uint32"])
@pytest.mark.parametrize(
    ("mode", "expected"),
    list(enumerate(["0 1 2 3", "01 23", "01 12 23 30", "01 12 23", "012", "012 132", "120 230"])),
)
def test_each_mode_joins_the_vertices_as_specified(path, mode, expected, dtype):
    file = Gltf()
    indices = {"indices": file.accessor([3, 2, 1, 0], dtype)} if dtype else {}
    mesh = mesh_of(file, path, {"POSITION": file.accessor(QUAD)}, mode=mode, **indices)
    rows = np.array([list(map(int, each)) for each in expected.split()])
    assert np.array_equal(mesh.indices, 3 - rows if dtype else rows)


def test_the_heaviest_four_of_eight_joints_are_kept(path):
    file = Gltf()
    columns = {
        "JOINTS_0": (0, 1, 2, 3),
        "JOINTS_1": (4, 5, 6, 7),
        "WEIGHTS_0": (4, 0, 1, 2),
        "WEIGHTS_1": (0, 8, 6, 0),
    }
    attributes = {
        key: file.accessor([row] * 4, "uint8", normalized="W" in key) for key, row in columns.items()
    }
    mesh = mesh_of(file, path, {"POSITION": file.accessor(QUAD), **attributes})
    assert dict(zip(mesh.joints[0], mesh.weights[0], strict=True)) == pytest.approx(
        {5: 0.4, 6: 0.3, 0: 0.2, 3: 0.1}
    )


@pytest.mark.parametrize("scale", [(1, 2, 3), (-1, 2, 3), (1, -1, 1), (-2, -2, -2), (2, 0, 1), (0, 0, 1)])
def test_a_nodes_matrix_is_in_columns_and_may_mirror_or_flatten(path, scale):
    file, matrix = Gltf(), np.eye(4)
    matrix[:3] = np.column_stack([Rotation.from_rotvec([2, 1, -2]).as_matrix() * scale, (4, 5, 6)])
    points = np.eye(3) + 1
    mesh = file.add("meshes", primitives=[{"attributes": {"POSITION": file.accessor(points)}}])
    file.add("nodes", mesh=mesh, translation=[0, 0, 1])
    file.add("nodes", matrix=matrix.T.reshape(-1).tolist(), children=[0])
    expected = (points + np.array([0, 0, 1])) @ matrix[:3, :3].T + matrix[:3, 3]
    assert np.allclose(load(file.save(path)).to_mesh().positions, expected, atol=1e-5)


def test_names_are_made_unique_and_a_scene_chooses_the_parts(path):
    file = Gltf()
    for name in "arm", "arm", "arm.1", None, "node3":
        file.add("nodes", name=name, mesh=file.quad())
    file.add("scenes", name="first", nodes=[0])
    file["scene"] = file.add("scenes", nodes=[1, 3])
    model = load(file.save(path))
    assert [node.name for node in model.nodes] == ["arm", "arm.2", "arm.1", "node3.1", "node3"]
    assert [part.node for part in model.parts] == ["arm.2", "node3.1"]
    assert [[part.node for part in load(path, scene=scene).parts] for scene in (0, "first")] == [["arm"]] * 2


@pytest.mark.parametrize("name", ["robot.glb", "robot.gltf", "ROBOT.GLTF"])
def test_skins_morphs_and_clips_arrive(tmp_path, name):
    model = load(robot().save(tmp_path / name))
    assert np.allclose(model.to_mesh("lean", 0.25).positions[:4], [*QUAD[:2], (1.5, 1, 0), (-0.5, 1, 0)])
    assert np.allclose(model.to_mesh("grow", 0.5).positions[2], (1, 1 + 0.15625, 0))  # 3t^2 - 2t^3 at 1/4.
    assert np.allclose(model.bounds, [(-1, -1, 0), (1, 1.75, 0)])


def test_a_step_track_holds_its_value(path):
    file = Gltf()
    file.clip("hop", (file.add("nodes", mesh=file.quad()), "scale", "STEP", [1, 2], [[2] * 3, [3] * 3]))
    model = load(file.save(path))
    assert [model.to_mesh("hop", time).bounds[1, 0] for time in (0, 1.99, 2, 9)] == [2, 2, 3, 3]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_json_as_editors_save_it_reads_the_same(tmp_path, encoding):
    file = robot()
    file["nodes"][3]["name"] = "béret"
    text = json.dumps(file.document(), indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "a.gltf").write_bytes(text.encode(encoding))
    assert load(tmp_path / "a.gltf").node("béret").parent == "neck"


@pytest.mark.parametrize("uri", ["d%C3%A9ta/a%2541%20b.bin", "déta/a%41 b.bin", "./Déta\\A%2541 B.BIN"])
def test_a_uri_may_be_escaped_or_in_another_case(tmp_path, uri):
    (tmp_path / "déta").mkdir()
    (tmp_path / "déta" / "a%41 b.bin").write_bytes(robot().binary)
    assert len(load(robot().save(tmp_path / "a.gltf", uri)).parts) == 2


@pytest.mark.parametrize(
    "uri",
    [
        "../a.bin",
        "%2e%2e%2fa.bin",
        "x/../../a.bin",
        "..\\a.bin",
        "{}/a.bin",
        "file://{}/a.bin",
        "https://host.invalid/a.bin",
        "//host.invalid/a.bin",
        "link.bin",
    ],
)
def test_a_uri_that_leaves_the_folder_or_names_a_host_is_refused(tmp_path, uri):
    (inner := tmp_path / "inner").mkdir()
    (tmp_path / "a.bin").write_bytes(robot().binary)
    if uri == "link.bin":
        link(inner / uri, tmp_path / "a.bin")
    with pytest.raises(ValueError, match=r"a\.gltf: .*buffers\[0\]: .*not a file within its own folder"):
        load(robot().save(inner / "a.gltf", uri.format(tmp_path)))


def in_a_package(tmp_path, model, uri):
    """The buffer is in the package's textures/ and models/, beside them, and outside the package."""
    for folder in "art/textures", "art/models", "art/private", "art", "textures":
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "a.bin").write_bytes(robot().binary)
    (path := tmp_path / "art" / model).parent.mkdir(exist_ok=True)
    return robot().save(path, uri)


@pytest.mark.parametrize(
    ("model", "uri"),
    [
        ("models/a.gltf", "../textures/a.bin"),
        ("models/a.gltf", "..\\Textures\\A.bin"),
        ("models/cave/a.gltf", "../../textures/a.bin"),
        ("models/cave/a.gltf", "../a.bin"),
        ("models/animations/a.gltf", "../../textures/a.bin"),
        ("materials/a.gltf", "../textures/a.bin"),
    ],
)
def test_a_uri_may_lead_to_another_shelf_of_its_package(tmp_path, model, uri):
    assert len(load(in_a_package(tmp_path, model, uri)).parts) == 2


@pytest.mark.parametrize(
    "uri", ["../../textures/a.bin", "../private/a.bin", "../a.bin", "../textures/../a.bin", "../images/a.bin"]
)
def test_a_uri_that_leaves_its_packages_shelves_is_refused(tmp_path, uri):
    path = in_a_package(tmp_path, "models/a.gltf", uri)
    if "images" in uri:
        link(tmp_path / "art" / "images", tmp_path / "textures")
    with pytest.raises(ValueError, match="not a file within its own folder, or within the models/"):
        load(path)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda f: f.update(extensionsRequired=["KHR_materials_sheen"]), "requires KHR_materials_sheen"),
        (lambda f: f["samplers"][0].update(minFilter=1), "`minFilter` is 1, and must be one of"),
        (lambda f: f["asset"].update(version="1.0"), "only version 2"),
        (lambda f: f["nodes"][3].update(children=[1]), "its own ancestor"),
        (lambda f: f["nodes"][0].update(children=[2]), "another parent"),
        (lambda f: f["nodes"][3].update(mesh=7), r"nodes\[3\]: it refers to meshes\[7\], and there are 2"),
        (lambda f: f["skins"][0].update(joints=[1]), "uses joint 1, and its skin has 1"),
        (lambda f: f["accessors"][1].update(count=10**9), r"accessors\[1\]: it ends at byte"),
        (lambda f: f["accessors"][0].update(count=10**9), "bytes of memory"),
        (lambda f: f["images"][0].update(uri=data_uri(picture(CORNERS)[:45])), r"images\[0\]: .*damaged"),
        (lambda f: f["images"][0].update(uri="lost.png"), r"cannot read .*lost\.png"),
    ],
)
def test_a_broken_file_is_named_with_the_cause(path, change, reason):
    change(file := robot())
    with pytest.raises(sr.SerriedError, match=rf"modèle 1\.glb: .*{reason}"):
        load(file.save(path))


def loads_or_is_refused(path):
    try:
        model = load(path)
    except sr.SerriedError as error:
        assert path.name in str(error)
        return False
    try:
        model._reach()
        for clip in model.clips:
            model.to_mesh(clip, 0.5)
    except sr.SerriedError as error:
        assert "too large" in str(error)
    return True


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield (key,)
        yield from ((key, *rest) for rest in places_in(node[key]))


def test_any_wrong_value_in_the_json_gives_our_error_or_a_model(tmp_path):
    document, rng, outcomes = robot().document(), np.random.default_rng(0), set()
    wrong = [None, -1, 0, 3, 2.5, 1e30, 1 << 70, 10**400, float("nan"), "x", "\ud800", True, [], [[]], {}]
    for *route, last in places_in(document):
        for at in rng.choice(len(wrong), 3, replace=False):
            node = forged = copy.deepcopy(document)
            for key in route:
                node = node[key]
            node[last] = wrong[at]
            (tmp_path / "a.gltf").write_text(json.dumps(forged))
            outcomes.add(loads_or_is_refused(tmp_path / "a.gltf"))
    assert outcomes == {True, False}


def test_a_cut_or_scribbled_glb_gives_our_error_or_a_model(path):
    data, rng, outcomes = robot().glb(), np.random.default_rng(1), set()
    for end in *range(24), *range(24, len(data), 97):
        path.write_bytes(data[:end])
        assert not loads_or_is_refused(path)
    for at in *range(24), *rng.integers(len(data) - len(robot().binary) - 8, len(data), 200):
        path.write_bytes(
            data[:at] + rng.choice([b"\xff\xff", b"\x7f\x7f", b"\x80\x7f", b"\1\1"]) + data[at + 2 :]
        )
        outcomes.add(loads_or_is_refused(path))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("moved", "expected"),
    [
        ({}, CORNERS),
        ({"offset": [0.5, 0]}, CORNERS[:, ::-1]),
        ({"scale": [0.5, 1]}, CORNERS[:, [0, 0]]),
        (
            {"rotation": np.pi / 2},
            np.rot90(CORNERS, -1),
        ),  # The uvs turn anticlockwise, so the picture clockwise.
        ({"texCoord": 1}, CORNERS[::-1]),
    ],
)
def test_a_texture_lies_as_its_uvs_say(gpu, path, moved, expected):
    file = Gltf()
    use = {"index": file.texture(), "extensions": {"KHR_texture_transform": moved}}
    material = file.add("materials", pbrMetallicRoughness={"baseColorTexture": use}, **UNLIT)
    file.quad({"TEXCOORD_1": file.accessor(QUAD_UVS[::-1])}, material=material)
    assert np.array_equal(seen(load(file.save(path))), expected)


@pytest.mark.parametrize(("mode", "expected"), [("OPAQUE", 137), ("BLEND", 71), ("MASK", 0)])
def test_factors_and_vertex_colours_are_linear_and_alpha_follows_the_mode(gpu, path, mode, expected):
    file = Gltf()
    surface = {"baseColorFactor": [0.5, 0.5, 0.5, 0.5]}
    material = file.add("materials", pbrMetallicRoughness=surface, alphaMode=mode, **UNLIT)
    file.quad({"COLOR_0": file.accessor([[0.5] * 4] * 4)}, material=material)
    assert abs(seen(load(file.save(path))) - expected).max() <= 1  # In sRGB, 1/4 is 137 and 1/16 is 71.


@pytest.mark.parametrize(
    ("scale", "is_double_sided", "is_seen"),
    [((-1, 1, 1), False, True), ((-1, 1, -1), False, False), ((-1, 1, -1), True, True)],
)
def test_a_mirrored_node_keeps_its_front_and_a_turned_one_hides_it(
    gpu, path, scale, is_double_sided, is_seen
):
    file = Gltf()
    mesh = file.quad(material=file.add("materials", doubleSided=is_double_sided, **UNLIT))
    file.add("nodes", mesh=mesh, scale=list(scale))
    assert (seen(load(file.save(path))) == 255 * is_seen).all()


def test_maps_keep_their_samplers_and_their_own_uvs(path):
    file = Gltf()
    texture = file.texture(wrapS=33071, wrapT=33648, minFilter=9729)
    glow = {"KHR_materials_emissive_strength": {"emissiveStrength": 4}}
    shifted = {"index": texture, "strength": 0.5, "extensions": {"KHR_texture_transform": {"offset": [1, 2]}}}
    maps = {"normalTexture": {"index": texture, "scale": 2}, "occlusionTexture": shifted}
    file.quad(material=file.add("materials", emissiveFactor=[0.25, 0, 1], extensions=glow, **maps))
    mesh, material, *_ = load(file.save(path)).parts[0]
    assert material.normal_map is material.occlusion_map and material.on_second_uvs == ()
    assert mesh.second_uvs is None and material.map_transforms.keys() == {"occlusion_map"}
    assert material.map_transforms["occlusion_map"].tolist() == [[1, 0, 1], [0, 1, 2]]
    assert (material.normal_map.wrap, material.normal_map.mipmaps) == (("clamp", "mirror"), False)
    assert (material.metallic, material.roughness, material.normal_strength, material.occlusion_strength) == (
        1,
        1,
        2,
        0.5,
    )
    assert (*material.emissive[:3], material.emissive_strength) == pytest.approx((0.537, 0, 1, 4), abs=1e-3)


def link(path, target):
    """Wine reports success, and makes none."""
    with contextlib.suppress(OSError):
        path.symlink_to(target)
    if not path.is_symlink():
        pytest.skip("this system makes no symbolic links")
