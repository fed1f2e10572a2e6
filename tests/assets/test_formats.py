import io
import wave

import numpy as np
import pytest
import trimesh
from PIL import Image, ImageFont

import serried as sr
from tests.assets.gltf_writer import CORNERS, load, picture, robot

OBJ = """# Two things
mtllib two things.mtl
o sign
v 0 0 0
v 1 0 0
v 1 1 0
v 0 1 0
vt 0 0
vt 1 0
vt 1 1
vt 0 1
usemtl painted
f 1/1 2/2 3/3 4/4
o pane
v 0 0 5
v 1 0 5
v 0 1 5
usemtl glass
f 5/1 6/2 7/3
"""
MTL = "newmtl painted\nmap_Kd -s 1 1 1 C:\\art\\Paint.PNG\n\nnewmtl glass\nKd 0.25 0.5 1\nd 0.5\n"
SAVINGS = {
    "plain": lambda text: text.encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "indented": lambda text: text.replace(" ", " \t").replace("\n", " \n\n  ").rstrip().encode(),
}


def fetch(shelf, path, **options):
    return getattr(sr.Assets(), shelf).load("it", path, **options).result()


def written(path, data):
    path.write_bytes(data)
    return path


def box_as(kind, **options):
    data = trimesh.creation.box((1, 2, 3)).export(file_type=kind, **options)
    return data if isinstance(data, bytes) else data.encode()


def wav():
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.full(4000, 1 << 14, "<i2").tobytes())
    return data.getvalue()


@pytest.mark.parametrize("saved", SAVINGS.values(), ids=SAVINGS)
def test_an_obj_has_its_objects_materials_and_texture(tmp_path, saved):
    written(tmp_path / "two things.mtl", saved(MTL))
    written(tmp_path / "paint.png", picture(CORNERS))
    model = load(written(tmp_path / "a.obj", saved(OBJ)))
    (sign,), (pane,) = model.subtree("sign").parts, model.subtree("pane").parts
    assert np.array_equal(sign.material.color_map.pixels[..., :3], CORNERS) and sign.material.color == (
        1,
        1,
        1,
        1,
    )
    assert np.array_equal(sign.mesh.uvs, sign.mesh.positions[:, :2] * (1, -1) + (0, 1))
    assert (len(sign.mesh.indices), pane.mesh.bounds[0, 2], pane.material.color) == (
        2,
        5,
        (0.25, 0.5, 1, 0.5),
    )


def test_an_obj_does_without_its_mtl_but_not_without_a_picture_or_from_outside(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    path = written(inner / "a.obj", OBJ.encode())
    assert [part.material for part in load(path).parts] == [None, None]
    written(inner / "two things.mtl", b"newmtl painted\nmap_Kd lost.png")
    with pytest.raises(FileNotFoundError, match=r"a\.obj: .*lost\.png"):
        load(path)
    written(tmp_path / "outer.png", picture(CORNERS))
    written(inner / "two things.mtl", b"newmtl painted\nmap_Kd ../outer.png")
    with pytest.raises(ValueError, match="not a file within its own folder"):
        load(path)


@pytest.mark.parametrize(
    ("ending", "data"),
    [
        ("stl", box_as("stl")),
        ("stl", b"solid" + box_as("stl")[5:] + b"\n"),
        ("ply", box_as("ply")),
        *(("STL", saved(box_as("stl_ascii").decode())) for saved in SAVINGS.values()),
        *(("ply", saved(box_as("ply", encoding="ascii").decode())) for saved in SAVINGS.values()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_box_has_its_volume_in_each_format(tmp_path, ending, data):
    mesh = load(written(tmp_path / f"box.{ending}", data)).to_mesh()
    assert np.linalg.det(mesh.positions[mesh.indices]).sum() / 6 == pytest.approx(6)


def test_an_obj_may_have_relative_indices_concave_faces_lines_and_two_libraries(tmp_path):
    ell = "".join(f"v {x} {y} 0\n" for x, y in [(2, 0), (2, 1), (1, 1), (1, 2), (0, 2), (0, 0)])
    text = f"mtllib lost.mtl b.mtl\nusemtl green\n{ell}f -1 -2 -3 -4 -5 -6\nv 0 0 5\nl 1 2 -1\n"
    written(tmp_path / "b.mtl", b"newmtl green\nKd 0 1 0")
    faces, lines = load(written(tmp_path / "a.obj", text.encode())).parts
    a, b, c = faces.mesh.positions[faces.mesh.indices.T]
    doubled = np.cross(b - a, c - a)[:, 2]
    assert (doubled < 0).all() and doubled.sum() == -6 and faces.material.color == (0, 1, 0, 1)
    assert lines.mesh.positions[lines.mesh.indices].tolist() == [
        [[2, 0, 0], [2, 1, 0]],
        [[2, 1, 0], [0, 0, 5]],
    ]
    for line in "f 0 1 2", "f 1 2", "f 1 2 8", "f 1 2 -8", "v 0,5 1 1":
        with pytest.raises(ValueError, match=r"a\.obj:12: "):
            load(written(tmp_path / "a.obj", (text + line).encode()))


def test_a_ply_may_be_coloured_points(tmp_path):
    cloud = trimesh.PointCloud(np.eye(3), colors=np.uint8([(255, 0, 51, 255)] * 3)).export(file_type="ply")
    mesh = load(written(tmp_path / "a.ply", cloud)).parts[0].mesh
    assert mesh.indices.shape == (3, 1) and np.allclose(mesh.colors, (1, 0, 0.2, 1))


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TGA", "GIF", "TIFF", "WEBP"])
def test_a_picture_keeps_its_pixels_whatever_its_name(tmp_path, kind):
    path = written(tmp_path / "a.png", picture(CORNERS, kind, lossless=True))
    image, texture = fetch("images", path), fetch("textures", path, smooth=False)
    assert np.array_equal(image.pixels[..., :3], CORNERS)
    assert (image.wrap[0], texture.wrap[0], texture.smooth) == ("clamp", "repeat", False)


def test_deep_greys_are_scaled_and_photographs_stand_upright(tmp_path):
    deep = written(tmp_path / "a.png", picture(np.uint16([[0, 257 * 100, 65535]])))
    assert fetch("images", deep).pixels[0, :, 0].tolist() == [0, 100, 255]
    (exif := Image.Exif())[0x0112] = 6
    turned = written(tmp_path / "b.png", picture(CORNERS, exif=exif))
    assert np.array_equal(fetch("images", turned).pixels[..., :3], np.rot90(CORNERS, -1))


def test_each_layout_of_a_cube_gives_its_faces_in_order(tmp_path):
    faces = [np.full((2, 2, 3), 10 * at, np.uint8) for at in range(6)]
    px, nx, py, ny, pz, nz = faces
    cross = np.vstack([np.hstack(row) for row in [(px, py, px, px), (nx, pz, px, nz), (px, ny, px, px)]])
    (folder := tmp_path / "sky").mkdir()
    words = "right", "left", "top", "bottom", "front", "back"
    six = [
        written(folder / f"Day_{word}.png", picture(face)) for word, face in zip(words, faces, strict=True)
    ]
    whole = [
        written(tmp_path / f"{at}.png", picture(each))
        for at, each in enumerate([np.hstack(faces), np.vstack(faces), cross])
    ]
    for source in six, folder, *whole:
        assert np.array_equal(fetch("cube_textures", source).faces[..., :3], faces)


def test_a_panorama_surrounds_the_camera_with_its_middle_ahead(gpu, tmp_path):
    across, down = np.meshgrid(np.arange(128) * 2 + 1, np.arange(64) * 4 + 2)
    path = written(tmp_path / "a.png", picture(np.dstack([across, down, down * 0]).astype(np.uint8)))
    world = sr.World()
    world.set_resource(sr.Background(skybox=fetch("cube_textures", path)))
    camera, renderer = world.spawn(sr.Camera), sr.Renderer(world)
    for way, expected in {(0, 0, -1): (128, 128), (1, 0, 0): (192, 128), (-1, 1, 0): (64, 64)}.items():
        world.write(camera, sr.Transform(rotation=sr.look_rotation(way)))
        assert renderer.render((9, 9)).color[4, 4, :2].tolist() == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("saved", SAVINGS.values(), ids=SAVINGS)
def test_a_layout_gives_a_sheet_rows_of_different_lengths(tmp_path, saved):
    image = written(tmp_path / "hero.PNG", picture(np.zeros((8, 7, 3), np.uint8)))
    layout = written(tmp_path / "hero.sbp", saved("3 4\n2\n1\n2\n"))
    for path in image, layout:
        assert fetch("sprite_sheets", path).frames.tolist() == [[0, 0, 3, 4], [0, 4, 3, 4], [3, 4, 3, 4]]
    assert len(fetch("sprite_sheets", image, frame_size=(2, 2)).frames) == 12
    written(layout, saved("3 4\n2\n1\n3\n"))
    with pytest.raises(ValueError, match=r"hero\.sbp:[47]: this row does not fit"):
        fetch("sprite_sheets", layout)


def test_sounds_fonts_materials_and_clips_load(tmp_path):
    sound = fetch("sounds", written(tmp_path / "a.wav", wav()))
    assert (sound.duration, sound.samples.max()) == (0.5, 0.5)
    face = ImageFont.load_default(12).font_bytes
    assert fetch("fonts", written(tmp_path / "a.ttf", face)).data == face
    assert fetch("materials", written(tmp_path / "a.png", picture(CORNERS))).color_map.size == (2, 2)
    model = robot().save(tmp_path / "a.glb")
    assert fetch("materials", model, material="tin").transparency == "cutout"
    assert [fetch("animations", model, clip=name).duration for name in (None, "grow")] == [1, 2]
    with pytest.raises(KeyError, match=r"a\.glb: it has no clip 'Grow'. Did you mean 'grow'"):
        fetch("animations", model, clip="Grow")


SAMPLES = {
    "a.obj": ("models", OBJ.encode()),
    "a.stl": ("models", box_as("stl")),
    "text.stl": ("models", box_as("stl_ascii")),
    "a.ply": ("models", box_as("ply")),
    "text.ply": ("models", box_as("ply", encoding="ascii")),
    "a.png": ("images", picture(CORNERS)),
    "a.jpg": ("cube_textures", picture(CORNERS, "JPEG")),
    "a.tga": ("materials", picture(CORNERS, "TGA")),
    "a.wav": ("sounds", wav()[:200]),
    "a.ttf": ("fonts", ImageFont.load_default(12).font_bytes),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_our_error_or_an_asset(tmp_path, name):
    (shelf, data), rng = SAMPLES[name], np.random.default_rng(0)
    for damaged in b"", b"<html>Not found</html>", data[:11]:
        with pytest.raises(sr.SerriedError, match=name):
            fetch(shelf, written(tmp_path / name, damaged))
    for at in rng.integers(0, min(len(data), 600), 60):
        tail = data[at + 1 :] if at % 4 else b""
        try:
            asset = fetch(
                shelf, written(tmp_path / name, data[:at] + rng.choice([b"9", b"-", b"\n", b"\xff"]) + tail)
            )
        except sr.SerriedError as error:
            assert name in str(error)
        else:
            assert isinstance(asset, sr.Asset)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.stl", box_as("stl")[:-10]),
        ("a.stl", box_as("stl_ascii")[:-400]),
        ("a.ply", box_as("ply")[:-10]),
        ("a.ply", box_as("ply", encoding="ascii")[:-24]),
        ("a.ply", box_as("ply").replace(b"vertex 8", b"vertex 80000000000")),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 4"),
        ("a.obj", b"v 0 0 0\nv 1 0 nan\nv 0 1 0\nf 1 2 3"),
        ("a.fbx", b"Kaydara"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_is_cut_short_or_unknown_is_refused(tmp_path, name, data):
    with pytest.raises(sr.SerriedError, match=name):
        load(written(tmp_path / name, data))
