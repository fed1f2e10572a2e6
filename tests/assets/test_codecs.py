"""Draco, meshopt, KTX2, Radiance and .cube files."""

import contextlib
import importlib.util
import io
import struct
import zlib

import numpy as np
import pytest
import zstandard
from PIL import Image

import serried as sr
from serried.assets import decoder_process
from serried.assets.gltf.meshopt import decode_meshopt
from serried.tools.freezing.codecs import codecs_for
from tests.assets.gltf_writer import CORNERS, QUAD, QUAD_UVS, Gltf, load, picture

DRACO, BASIS = "KHR_draco_mesh_compression", "KHR_texture_basisu"
QUADRANTS = np.dstack([CORNERS, [[255, 255], [255, 64]]]).astype(np.uint8).repeat(8, 0).repeat(8, 1)
# Each kind of code once, with the triangle that the specification gives for it.
CODES = [
    (0xF0, b"", (0, 1, 2)),
    (0x10, b"", (2, 1, 3)),
    (0x03, b"", (2, 3, 0)),
    (0x0F, b"\x90\x03", (2, 0, 200)),
    (0x0D, b"", (2, 200, 199)),
    (0x1E, b"", (199, 200, 200)),
    (0xF1, b"", (4, 3, 5)),
    (0xFF, b"\xf2\xfb\x02\x02", (10, 11, 4)),
    (0x22, b"", (11, 10, 5)),
    (0xFE, b"\x00", (0, 1, 2)),
]
TRIANGLES = bytes([0xE1, *(c for c, _, _ in CODES), *b"".join(d for _, d, _ in CODES), 0, 0x40, *[0] * 14])
SEQUENCE = bytes([0xD1, 5 << 2, 0xA1, 0x06, 2, 1 << 2 | 1, 0, 0, 0, 0])


@pytest.fixture
def uninstall(monkeypatch):
    def uninstall(package, find=importlib.util.find_spec):
        monkeypatch.setattr(
            importlib.util, "find_spec", lambda n, *more: None if n == package else find(n, *more)
        )

    return uninstall


@pytest.fixture
def read(tmp_path):
    def read(shelf, name, data):
        (tmp_path / name).write_bytes(data)
        return getattr(sr.Assets(), shelf).load("it", tmp_path / name).result()

    return read


def damaged(data, times):
    rng = np.random.default_rng(0)
    for turn in range(times):
        spoilt = bytearray(data)
        spoilt[rng.integers(len(data))] = rng.integers(256)
        yield bytes(spoilt if turn % 5 else spoilt[: rng.integers(len(data))])


@pytest.mark.parametrize("stride", [2, 4])
def test_meshopt_indices_decode_as_specified(stride):
    found = np.frombuffer(decode_meshopt(TRIANGLES, "TRIANGLES", 30, stride, "NONE"), f"<u{stride}")
    assert found.reshape(-1, 3).tolist() == [list(each) for _, _, each in CODES]
    found = np.frombuffer(decode_meshopt(SEQUENCE, "INDICES", 4, stride, "NONE"), f"<u{stride}")
    assert found.tolist() == [5, 200, 4, 201]


@pytest.mark.parametrize(
    ("data", "mode", "count"), [(TRIANGLES, "TRIANGLES", 30), (SEQUENCE, "INDICES", 4)], ids=["t", "i"]
)
def test_damaged_meshopt_indices_are_refused_or_give_their_count(data, mode, count):
    for wrong in data[:-1], data + b"\0", b"\0" + data[1:]:
        with pytest.raises(sr.SerriedError, match="meshopt data"):
            decode_meshopt(wrong, mode, count, 4, "NONE")
    for spoilt in damaged(data, 500):
        with contextlib.suppress(sr.SerriedError):
            assert len(decode_meshopt(spoilt, mode, count, 4, "NONE")) == 4 * count


def test_a_meshopt_triangle_cannot_use_an_edge_that_there_never_was():
    with pytest.raises(sr.SerriedError, match="damaged"):
        decode_meshopt(b"\xe1\xf0\x30" + bytes(16), "TRIANGLES", 6, 4, "NONE")


def packed(rows):
    rows = rows.view(np.uint8).reshape(len(rows), -1)
    return bytes(pytest.importorskip("imagecodecs").meshopt_encode(rows, items=rows.shape[1]))


def unfiltered(name, stored, dtype):
    data = decode_meshopt(packed(stored), "ATTRIBUTES", len(stored), stored[0].nbytes, name)
    return np.frombuffer(data, dtype).reshape(len(stored), -1)


@pytest.mark.parametrize(("dtype", "bits"), [("i1", 8), ("<i2", 12)])
def test_the_octahedral_and_colour_filters_undo_their_encodings(dtype, bits):
    rng, one, most = np.random.default_rng(1), 2 ** (bits - 1) - 1, np.iinfo(dtype).max
    normals = sr.normalize(rng.normal(size=(200, 3)))
    flat = normals / abs(normals).sum(axis=1, keepdims=True)
    folded = np.where(flat[:, 2:] < 0, (1 - abs(flat[:, 1::-1])) * np.sign(flat[:, :2]), flat[:, :2])
    stored = np.rint(np.column_stack([folded * one, [one] * 200, [-7] * 200])).astype(dtype)
    found = unfiltered("OCTAHEDRAL", stored, dtype)
    assert abs(found[:, :3] / most - normals).max() < 3 / one and (found[:, 3] == -7).all()

    r, g, b, a = (colors := rng.uniform(0.05, 0.95, (200, 4))).T * (2 * one + 1)
    stored = np.column_stack([r / 4 + g / 2 + b / 4, (r - b) / 2, g / 2 - (r + b) / 4, a // 2 + one + 1])
    found = unfiltered("COLOR", np.rint(stored).astype(int).astype(dtype), dtype.replace("i", "u"))
    assert abs(found / (2 * most + 1) - colors).max() < 1.5 / one


def test_the_quaternion_and_exponential_filters_undo_their_encodings():
    turns = sr.normalize(np.random.default_rng(2).normal(size=(200, 4)))
    largest = abs(turns).argmax(axis=1)[:, None]
    turns *= np.sign(np.take_along_axis(turns, largest, 1))
    others = np.take_along_axis(turns, (largest + np.arange(1, 4)) % 4, 1) * 2**0.5 * 2047
    found = unfiltered("QUATERNION", np.rint(np.hstack([others, 2044 | largest])).astype("<i2"), "<i2")
    assert abs(found / 32767 - turns).max() < 1e-3
    stored = np.array([[0xFE_00_00_05, 0x03_FF_FF_FD]], "<u4")
    assert unfiltered("EXPONENTIAL", stored, "<f4").tolist() == [[1.25, -24]]


@pytest.mark.parametrize("name", ["EXT_meshopt_compression", "KHR_meshopt_compression"])
def test_meshopt_views_are_decoded_and_without_the_library_fall_back(tmp_path, uninstall, name):
    file = Gltf()
    file.quad()
    strip = b"\xe1\xf0\x00" + bytes(16)
    for view, data, mode, count, stride in [
        (0, packed(np.float32(QUAD) * 2), "ATTRIBUTES", 4, 12),
        (2, strip, "TRIANGLES", 6, 2),
    ]:
        where = file["bufferViews"][file.view(data)]
        file["bufferViews"][view]["extensions"] = {
            name: {**where, "mode": mode, "count": count, "byteStride": stride}
        }
    plain = file.save(tmp_path / "optional.glb")
    file["accessors"][2]["componentType"] = 5123
    file["buffers"] = [{"byteLength": len(file.binary)}, {"byteLength": 999}]
    file["bufferViews"][0]["buffer"] = file["bufferViews"][2]["buffer"] = 1
    mesh = load(path := file.save(tmp_path / "packed.glb")).parts[0].mesh
    assert np.array_equal(mesh.positions, np.float32(QUAD) * 2) and mesh.indices.tolist() == [
        [0, 1, 2],
        [0, 2, 3],
    ]
    assert "imagecodecs._meshopt" in codecs_for(tmp_path) and "DracoPy" not in codecs_for(tmp_path)
    uninstall("imagecodecs")
    assert np.array_equal(load(plain).parts[0].mesh.positions, QUAD)
    with pytest.raises(sr.SerriedError, match=r"packed\.glb.*serried\[codecs\]"):
        load(path)


def draco_quad(spoil=bytes):
    """Twice the size of the plain one that it can fall back on."""
    draco, file = pytest.importorskip("DracoPy"), Gltf()
    more = {5: np.float32(QUAD_UVS), 6: np.uint8([(255, 0, 0)] * 2 + [(0, 0, 255)] * 2)}
    data = draco.encode(np.float32(QUAD) * 2, np.array([(0, 1, 2), (0, 2, 3)]), generic_attributes=more)
    ids = {
        "POSITION": draco.decode(data).get_attribute_by_type(0)["unique_id"],
        "TEXCOORD_0": 5,
        "COLOR_0": 6,
    }
    colors = {"COLOR_0": file.accessor(more[6], "uint8", normalized=True)}
    file.quad(colors, extensions={DRACO: {"bufferView": file.view(spoil(data)), "attributes": ids}})
    return file


def test_draco_keeps_each_vertex_whole_and_without_the_library_falls_back(tmp_path, uninstall):
    mesh = load(path := (file := draco_quad()).save(tmp_path / "a.glb")).parts[0].mesh
    assert np.allclose(mesh.positions[:, :2], (mesh.uvs - 0.5) * (4, -4), atol=1e-2)
    assert np.allclose(mesh.colors[:, 0], mesh.uvs[:, 1], atol=1e-6)
    a, b, c = mesh.positions[mesh.indices.T]
    assert np.allclose(np.cross(b - a, c - a), [(0, 0, 16)] * 2, atol=0.1)
    uninstall("DracoPy")
    assert np.array_equal(load(path).parts[0].mesh.positions, QUAD)
    file["extensionsRequired"] = [DRACO]
    with pytest.raises(sr.SerriedError, match=r"DracoPy.*serried\[codecs\]"):
        load(file.save(path))


@pytest.mark.parametrize("is_marked", [0, 1])
def test_draco_s_quantized_numbers_are_normalised_once(tmp_path, is_marked):
    draco, file = pytest.importorskip("DracoPy"), Gltf()
    quantized = {5: np.uint16([(0, 0, 0), (32767, 0, 0), (0, 16384, 0)])}
    data = draco.encode(np.eye(3), np.array([(0, 1, 2)]), generic_attributes=quantized)
    data = data.replace(bytes([4, 4, 3, 0, 5]), bytes([4, 3, 3, is_marked, 5]))  # It writes no int16 itself.
    packed = {DRACO: {"bufferView": file.view(data), "attributes": {"POSITION": 5}}}
    positions = file.add("accessors", componentType=5122, type="VEC3", count=3, normalized=True)
    file.add("meshes", primitives=[{"attributes": {"POSITION": positions}, "extensions": packed}])
    assert np.allclose(load(file.save(tmp_path / "a.glb")).bounds[1], (1, 0.5, 0), atol=1e-4)


def test_damaged_draco_is_named(tmp_path):
    with pytest.raises(sr.SerriedError, match=r"a\.glb: .*Draco data is damaged"):
        load(draco_quad(lambda data: data[:30]).save(tmp_path / "a.glb"))


@pytest.mark.parametrize(("program", "seconds"), [("import os; os._exit(9)", 60), ("while True: pass", 0.2)])
def test_a_decoder_that_dies_or_stalls_gives_an_error(tmp_path, monkeypatch, program, seconds):
    (tmp_path / "broken.py").write_text(program)
    monkeypatch.setattr(decoder_process.decoder_program, "__file__", str(tmp_path / "broken.py"))
    monkeypatch.setattr(decoder_process, "_SECONDS", seconds)
    with pytest.raises(sr.SerriedError, match="crashed, or took too long"):
        load(draco_quad().save(tmp_path / "a.glb"))


@pytest.mark.parametrize("codec", ["etc1s", "uastc"])
def test_basis_textures_load_alone_and_in_gltf(tmp_path, read, uninstall, codec):
    encode = pytest.importorskip("alktx2").encode_raw_rgba_to_ktx2
    data, file = encode(QUADRANTS.tobytes(), 16, 16, codec=codec, mipmaps=True, threads=1), Gltf()
    assert abs(read("textures", "a.ktx2", data).pixels - QUADRANTS.astype(int)).max() < 12
    file.add("materials", emissiveTexture={"index": file.texture()})
    file["textures"][0]["extensions"] = {BASIS: {"source": file.add("images", bufferView=file.view(data))}}
    assert load(path := file.save(tmp_path / "a.glb")).materials["material0"].emissive_map.size == (16, 16)
    uninstall("alktx2")
    assert load(path).materials["material0"].emissive_map.size == (2, 2)


def ktx2(code, level, scheme=0, faces=1, notes=b"", side=16):
    header = struct.pack("<13I2Q", code, 1, side, side, 0, 0, faces, 1, scheme, 0, 0, 104, len(notes), 0, 0)
    return (
        b"\xabKTX 20\xbb\r\n\x1a\n"
        + header
        + struct.pack("<3Q", 104 + len(notes), len(level), 0)
        + notes
        + level
    )


def test_plain_and_block_compressed_ktx2(read):
    Image.fromarray(QUADRANTS).save(dds := io.BytesIO(), "DDS", pixel_format="DXT5")
    for data in [
        ktx2(43, QUADRANTS.tobytes()),
        ktx2(44, zlib.compress(QUADRANTS[..., [2, 1, 0, 3]].tobytes()), scheme=3),
        ktx2(37, QUADRANTS[::-1].tobytes(), notes=b"\x12\0\0\0KTXorientation\0ru\0\0\0"),
        ktx2(138, dds.getvalue()[128:]),
    ]:
        assert np.array_equal(read("textures", "a.ktx2", data).pixels, QUADRANTS)
    cube = ktx2(9, np.arange(6, dtype=np.uint8).repeat(256).tobytes(), faces=6)
    assert read("cube_textures", "a.ktx2", cube).faces[:, 3, 3, 1].tolist() == list(range(6))
    squeezed = zstandard.compress(QUADRANTS.tobytes())
    assert np.array_equal(read("images", "a.ktx2", ktx2(43, squeezed, scheme=2)).pixels, QUADRANTS)


def radiance(size=b"-Y 4 +X 8", ending=b"\n"):
    """Red counts the columns in runs of one, and green the rows in one run. A unit is 8."""
    rows = (bytes([2, 2, 0, 8, 8, *range(8), 136, row, 136, 0, 136, 139]) for row in range(4))
    lines = b"#?RGBE", b"# made here", b"EXPOSURE=0", b"FORMAT=32-bit_rle_rgbe", b"", size, b"".join(rows)
    return ending.join(lines)


def test_a_panorama_keeps_its_brightness_and_its_way_up(read):
    pytest.importorskip("imagecodecs")
    light = np.dstack([*np.indices((4, 8))[::-1], np.zeros((4, 8))]) * 8
    assert np.array_equal(read("panoramas", "a.HDR", radiance()).light, light)
    assert np.array_equal(
        read("panoramas", "a.hdr", radiance(b"+Y 4 -X 8", b"\r\n")).light, light[::-1, ::-1]
    )
    with pytest.raises(sr.SerriedError, match=r"a\.hdr: its pixels are damaged"):
        read("panoramas", "a.hdr", radiance()[:-9])
    for spoilt in damaged(radiance(), 100):
        with contextlib.suppress(sr.SerriedError):
            assert read("panoramas", "a.hdr", spoilt).light.shape[2] == 3


def test_a_package_lights_a_world_by_the_name_of_an_ordinary_picture(tmp_path, gpu):
    (tmp_path / "panoramas").mkdir()
    (tmp_path / "panoramas" / "dusk.png").write_bytes(picture(np.full((8, 16, 3), (188, 0, 0), np.uint8)))
    world = sr.World()
    world.install(assets := sr.Assets(tmp_path))
    world.set_resource(sr.EnvironmentLight("dusk"))
    world.spawn(sr.Camera(tone_mapping=sr.ToneMapping.NONE))
    assert np.allclose(sr.Renderer(world).render((4, 4)).color, (188, 0, 0), atol=2)
    assert np.allclose(assets.panoramas["dusk"].light, (0.5, 0, 0), atol=0.01)


def cube(grade, size, header="", top=1):
    lattice = np.indices((size,) * 3).reshape(3, -1)[::-1].T / (size - 1) * top
    return f"{header}LUT_3D_SIZE {size}\n" + "".join("{} {}\t{}\n".format(*each) for each in grade(lattice))


def test_a_cube_file_gives_the_table_of_its_function(read):
    def grade(rgb):
        return rgb[:, [1, 2, 0]] * (0.2, 0.4, 0.9)

    titled = '\ufeffTITLE "a # b"\n# note\n\n' + cube(grade, 5).lower()
    curves = "LUT_1D_SIZE 2\n" + cube(grade, 2).replace("\n", "\n1 1 1\n0 0 0\n", 1)
    for text, wanted in [
        (titled.replace("\n", "\r\n"), sr.color_lut(grade, 5)),
        (cube(grade, 5, "DOMAIN_MAX 2 2 2\n", 2), sr.color_lut(grade, 5)),
        (cube(grade, 5, "LUT_3D_INPUT_RANGE 0 4\n", 4), sr.color_lut(grade, 5)),
        (curves, sr.color_lut(lambda rgb: grade(1 - rgb), 64)),
    ]:
        assert abs(read("textures", "a.cube", text.encode()).pixels - wanted.pixels.astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("shelf", "name", "data", "reason"),
    [
        ("textures", "a.cube", b"LUT_3D_SIZE 2\n0 0 0\n0,5 1 1\n", r"a\.cube:3: expected 3 numbers"),
        ("textures", "a.cube", b"LUT_3D_SIZE 2\n0 0 0\n", "1 colours, and its size calls for 8"),
        ("textures", "a.cube", b"\nLUT_3D_SIZE 9999\n", r"a\.cube:2: .* 2 to 256"),
        ("textures", "a.cube", b"0 0 0\n", "lacks LUT_3D_SIZE"),
        ("textures", "a.ktx2", ktx2(158, bytes(256)), "VkFormat, 158"),
        ("textures", "a.ktx2", ktx2(43, bytes(9)), "9 bytes, and needs 1,024"),
        ("textures", "a.ktx2", ktx2(43, bytes(9), side=16_000), "number of its pixels"),
        ("textures", "a.ktx2", ktx2(9, bytes(6), faces=6, side=1), "among the cube_textures"),
        ("panoramas", "a.png", picture(QUADRANTS), "twice as wide"),
        ("panoramas", "a.hdr", b"text", "not a Radiance"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(read, shelf, name, data, reason):
    with pytest.raises(sr.SerriedError, match=reason) as error:
        read(shelf, name, data)
    assert name in str(error.value)
