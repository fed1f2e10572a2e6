"""OBJ, MTL and PLY as exporters write them. Areas come from the shoelace formula."""

import struct

import numpy as np
import pytest
import trimesh

import serried as sr
from tests.assets.gltf_writer import CORNERS, load, picture

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\n"
OUTLINES = {
    "dart": [(0, 0), (2, 1), (0, 2), (1, 1)],
    "ell": [(2, 0), (2, 1), (1, 1), (1, 2), (0, 2), (0, 0)],
    "repeated corner": [(2, 0), (2, 1), (1, 1), (1, 1), (1, 2), (0, 2), (0, 0)],
    "keyhole": [(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)],
}
FORMATS = "ascii", "binary_little_endian", "binary_big_endian"
CODES = {"uchar": "B", "ushort": "H", "int": "i", "float": "f", "double": "d"}
XYZ, INDICES = ["float x", "float y", "float z"], "list uchar int vertex_indices"
SQUARE = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]


@pytest.fixture
def model(tmp_path):
    """The first of some files, whose names have _ for a dot."""

    def model(**files):
        paths = [tmp_path / name.replace("_", ".") for name in files]
        for path, data in zip(paths, files.values(), strict=True):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data.encode() if isinstance(data, str) else data)
        return load(paths[0])

    return model


@pytest.fixture
def material(model):
    def material(lines, **files):
        obj = f"mtllib a.mtl\n{TRIANGLE}usemtl it\nf 1/1 2/2 3/3\n"
        return model(a_obj=obj, a_mtl=f"newmtl it\n{lines}\n", **files).parts[0].material

    return material


def ply(format, comment="", **elements):
    """Each element is its properties and its rows."""
    header, body = f"ply\nformat {format} 1.0\ncomment {comment}\n", b""
    for name, (properties, rows) in elements.items():
        header += f"element {name} {len(rows)}\n" + "".join(f"property {each}\n" for each in properties)
        for row in rows:
            codes, values = ">" if "big" in format else "<", []
            for words, value in zip(map(str.split, properties), row, strict=True):
                is_list = words[0] == "list"
                codes += CODES[words[1]] + CODES[words[2]] * len(value) if is_list else CODES[words[0]]
                values += [len(value), *value] if is_list else [value]
            text = " ".join(map(str, values)) + "\n"
            body += text.encode() if format == "ascii" else struct.pack(codes, *values)
    return f"{header}end_header\n".encode() + body


def areas(mesh):
    """Of each triangle, along its normal."""
    a, b, c = mesh.positions[mesh.indices.T]
    return np.cross(b - a, c - a) / 2


@pytest.mark.parametrize("outline", OUTLINES.values(), ids=OUTLINES)
@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("way", [1, -1])
def test_a_concave_face_keeps_its_area_and_its_side_from_any_corner(model, outline, axis, way):
    x, y = np.transpose(outline)
    area = (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
    points = np.roll(np.c_[np.full(len(x), 7), x, y], axis, axis=1).tolist()
    faces = [np.roll(np.arange(len(x)), start)[::way] for start in range(len(x))]
    obj = "".join(f"v {x} {y} {z}\n" for x, y, z in points)
    obj += "".join(f"f {' '.join(map(str, face + 1))}\n" for face in faces)
    data = ply(FORMATS[1], vertex=(XYZ, points), face=([INDICES], [[face] for face in faces]))
    for loaded in model(a_obj=obj), model(a_ply=data):
        along = areas(loaded.to_mesh())[:, axis] * way
        assert along.min() >= 0 and along.sum() == area * len(faces)


def test_each_face_keeps_its_uvs_and_normals_whatever_the_others_have(model):
    faces = "f 1/1/1 2/2/1 3/3/1\nf 1/3 2/2 3/1\nf 1//1 2//1 3//1\nf 1 2 3\nf -3//2 -2//2 -1//2\n"
    both, uvs, normals, bare = (
        part.mesh for part in model(a_obj=f"{TRIANGLE}vn 0 3 4\nvn 0 0 0\n{faces}").parts
    )
    assert both.uvs.tolist() == uvs.uvs.tolist()[::-1] == [[0, 1], [1, 1], [0, 0]]
    assert np.allclose([both.normals, normals.normals], (0, 0.6, 0.8))
    assert uvs.normals is normals.uvs is bare.uvs is bare.normals is None and len(bare.indices) == 2


def test_an_obj_may_have_colours_weights_comments_and_long_lines(model):
    text = "# C:\\art\\\nv 0 0 0 255 0 51#red\nv 1 0 0 1.0\nv 0 \\\n 1 0\nf 1 2 \\\n3 # one\np 2\n"
    face, point = (part.mesh for part in model(a_obj=text).parts)
    assert face.positions.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
    assert np.allclose(face.colors, [(1, 0, 0.2, 1), (1, 1, 1, 1), (1, 1, 1, 1)])
    assert point.positions[point.indices].tolist() == [[[1, 0, 0]]]
    with pytest.raises(ValueError, match=r"a\.obj:10: it names uv 2, and there are 1"):
        model(a_obj=text + "vt 0 0\nf 1/1 2/1 3/2\n")


@pytest.mark.parametrize(
    ("defined", "used", "names"),
    [
        ("Material #2{}", "Material #2{}", "Material #2{}"),
        ("Material # {}", "Material # {}", "Material # {}"),
        ("#ff000{}", "#ff000{} # hex", "#ff000{}"),
        ("old oak{} # wood", "old oak{} # doors", "old oak{}"),
        ("oak{}", "oak{} #doors", "oak{}"),
        ("oak{} #wood", "oak{}", "oak{}"),
    ],
)
def test_a_hash_in_a_name_is_told_from_a_comment(model, defined, used, names):
    obj = "".join(f"o Box #{at}\nusemtl {used.format(at)}\nf 1 2 3\n" for at in (0, 1))
    mtl = "".join(f"newmtl {defined.format(at)}\nKd {at} 0 1 # sky\n" for at in (0, 1))
    loaded = model(a_obj=f"mtllib a #1.mtl # mine\n{TRIANGLE}{obj}", **{"a #1.mtl": mtl})
    assert [part.material.color for part in loaded.parts] == [(0, 0, 1, 1), (1, 0, 1, 1)]
    assert list(loaded.materials) == [names.format(at) for at in (0, 1)]
    assert [node.name for node in loaded.nodes] == ["Box #0", "Box #1"]


@pytest.mark.parametrize("line", ["Kd 0 0 0,5", "Kd 1 1", "Ns nan", "map_Kd -s a.png", "map_Kd lost.png"])
def test_a_bad_line_of_a_material_is_named(material, line):
    with pytest.raises(sr.SerriedError, match=r"a\.obj: .*a\.mtl:2: "):
        material(line)


@pytest.mark.parametrize(
    ("options", "scale", "offset", "wrap"),
    [
        ("", (1, 1), (0, 0), "repeat"),
        ("-s 2 3 1 -o 2.5e-01 -.5 0 -bm 1", (2, 3), (0.25, -0.5), "repeat"),
        ("-blendu off -clamp on -s 4 -mm 0 1 -imfchan r", (4, 1), (0, 0), "clamp"),
    ],
)
def test_a_maps_options_move_its_picture(material, options, scale, offset, wrap):
    got = material(
        f"Kd 0 0 0\nmap_Kd {options} old oak #2.png # wood", **{"old oak #2.png": picture(CORNERS)}
    )
    assert np.array_equal(got.color_map.pixels[..., :3], CORNERS) and got.color == (1, 1, 1, 1)
    u, v = np.multiply((0.25, 0.125), scale) + offset
    assert (got.uv_transform @ (0.25, 1 - 0.125, 1)).tolist() == [u, 1 - v] and got.color_map.wrap[0] == wrap


def test_a_map_of_opacity_cuts_holes(material, caplog):
    holes = np.uint8([[0, 255], [255, 0]])
    files = {
        "a_png": picture(CORNERS),
        "b_png": picture(holes),
        "c_png": picture(np.dstack([CORNERS, holes]).astype(np.uint8)),
    }
    for colors, opacity in "ab", "cc", "ac":
        got = material(f"map_Kd {colors}.png\nmap_d {opacity}.png", **files)
        assert (
            np.array_equal(got.color_map.pixels, np.dstack([CORNERS, holes])) and got.transparency == "cutout"
        )
    assert material("map_Kd a.png\nmap_d lost.png").transparency is None and "lost.png" in caplog.text


def test_a_material_that_is_not_defined_is_logged(model, caplog):
    loaded = model(a_obj=f"mtllib a.mtl\n{TRIANGLE}usemtl Material #2\nf 1 2 3", a_mtl="newmtl Material #1")
    assert loaded.parts[0].material is None and "'Material #2'" in caplog.text


def test_a_picture_is_found_from_its_library(model):
    files = {"looks/a.mtl": "newmtl it\nmap_Kd a.png", "looks/a.png": picture(CORNERS)}
    loaded = model(a_obj=f"mtllib looks\\a.mtl\n{TRIANGLE}usemtl it\nf 1/1 2/2 3/3", **files)
    assert loaded.materials["it"].color_map.size == (2, 2)


@pytest.mark.parametrize("format", FORMATS)
def test_a_ply_may_mix_faces_with_colours_and_uvs_of_their_own(model, format):
    properties = ["uchar red", INDICES, "uchar green", "list uchar float texcoord", "uchar blue"]
    faces = [(255, (0, 1, 2, 3), 0, (0, 0, 1, 0, 1, 1, 0, 1), 51), (0, (3, 2, 4), 255, (), 0)]
    data = ply(
        format,
        "TextureFile Old Oak.png",
        camera=(["double focus"], [(1,)]),
        vertex=(XYZ, [*SQUARE, (0.5, 2, 0)]),
        face=(properties, faces),
        edge=(["int vertex1", "int vertex2"], [(0, 4)]),
    )
    (mesh, material, *_), (lines, *_) = model(a_ply=data, **{"Old Oak.png": picture(CORNERS)}).parts
    assert areas(mesh)[:, 2].tolist() == [0.5] * 3 and lines.indices.tolist() == [[0, 4]]
    assert np.allclose(mesh.colors[mesh.indices, :3], np.array([(1, 0, 0.2)] * 2 + [(0, 1, 0)])[:, None])
    square = mesh.indices[:2]
    assert np.array_equal(mesh.uvs[square], mesh.positions[square, :2] * (1, -1) + (0, 1))
    assert material.color_map.size == (2, 2)
    for cut in range(data.index(b"end_header"), len(data) - 1):
        with pytest.raises(sr.SerriedError, match=r"a\.ply"):
            model(a_ply=data[:cut])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("kind", "full"), [("uchar", 255), ("ushort", 65535), ("float", 1), ("float", 255)])
def test_a_plys_vertices_have_normals_uvs_and_colours(model, format, kind, full):
    more = [f"float {each}" for each in ("nx", "ny", "nz", "s", "t")]
    more += [f"{kind} {each}" for each in ("red", "green", "blue")]
    rows = [(*point, 0, 0, 2, *point[:2], full, 0, full) for point in SQUARE]
    data = ply(format, vertex=(XYZ + more, rows), face=([INDICES], [[range(4)]]))
    mesh = model(a_ply=data).parts[0].mesh
    assert (mesh.normals == (0, 0, 1)).all() and (mesh.colors == (1, 0, 1, 1)).all()
    assert mesh.uvs.tolist() == [[0, 1], [1, 1], [1, 0], [0, 0]]


def test_a_ply_may_hold_strips(model):
    strips = ["list int int vertex_indices"], [[(0, 1, 3, 2, -1, 0, 1, 2)], [(0, 1, 3, 2)]]
    mesh = model(a_ply=ply(FORMATS[1], vertex=(XYZ, SQUARE), tristrips=strips)).to_mesh()
    assert areas(mesh)[:, 2].tolist() == [0.5] * 5


@pytest.mark.parametrize(("format", "place"), [("ascii", ":16"), (FORMATS[1], ": face 1")])
def test_a_ply_face_with_no_such_vertex_is_named(model, format, place):
    with pytest.raises(ValueError, match=rf"a\.ply{place}: it names vertex 4"):
        model(a_ply=ply(format, vertex=(XYZ, SQUARE), face=([INDICES], [[(0, 1, 2)], [(0, 2, 4)]])))


@pytest.mark.parametrize("kind", ["obj", "ply", "stl"])
def test_what_trimesh_writes_reads_as_the_same_triangles(model, kind):
    ball = trimesh.creation.icosphere(2)
    mesh = model(**{f"a_{kind}": ball.export(file_type=kind)}).to_mesh()
    assert np.allclose(mesh.positions[mesh.indices], ball.triangles, atol=1e-6)
