import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

import serried as sr
from serried.cli import main
from serried.levels import cells, rectangles
from tests.levels.cast import new_world

COLORS = {"#": (0, 0, 0), " ": (255, 255, 255), "b": (0, 0, 255), "r": (255, 0, 0), "s": (0, 255, 255)}
ROWS = ["######", "#  s #", "# sss#", "#bbrr#", "######"]
PIXELS = np.array([[COLORS[cell] for cell in row] for row in ROWS], np.uint8)


@pytest.fixture
def prefabs(write):
    kinds = "Wall", "Bounce", "Death", "Start", "Checkpoint"
    return sr.Prefabs(write("".join(f"{kind} : {kind}\n\tBox\n" for kind in kinds), "prefabs.txt"))


def boxes(level):
    pose, kinds = (
        level.world.read(level.entities, sr.Transform),
        level.world.read(level.entities, sr.Identity),
    )
    return list(
        zip(kinds.type, map(tuple, pose.position.tolist()), map(tuple, pose.scale.tolist()), strict=True)
    )


def loaded(image, tmp_path, prefabs, legend=None, **options):
    image.save(tmp_path / "level.png", **options)
    return sr.Level(new_world(), tmp_path / "level.png", prefabs, legend=legend)


def test_a_picture_becomes_a_few_scaled_boxes(tmp_path, prefabs):
    keys = {"black": "Wall", "0000FF": "Bounce", (1, 0, 0): "Death", "cyan": "Start", "#fff": None}
    legend = sr.Legend(keys, cell=2, origin=(10, 0, 0), markers=["Start"])
    level = loaded(Image.fromarray(PIXELS), tmp_path, prefabs, legend)
    assert level.size == (6, 5) and level.unmatched == [] and len(level.of_type("Wall")) == 4
    assert [box for box in boxes(level) if box[0] != "Wall"] == [
        ("Start", (17, 6, 0), (1, 1, 1)),
        ("Bounce", (14, 3, 0), (4, 2, 1)),
        ("Death", (18, 3, 0), (4, 2, 1)),
    ]


def deep_png(pixels, clear):
    """Pillow cannot write 16 bits of colour."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *pixels.shape[1::-1], 16, 2, 0, 0, 0))
    body = chunk(b"tRNS", struct.pack(">3H", *clear)) + chunk(b"IDAT", zlib.compress(rows))
    return b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b"")


def test_every_way_to_store_a_picture_gives_the_same_level(tmp_path, prefabs):
    expected = boxes(loaded(Image.fromarray(PIXELS), tmp_path, prefabs))
    is_empty = (PIXELS == 255).all(axis=2, keepdims=True)
    noise = np.random.default_rng(0).integers(-25, 26, PIXELS.shape)
    clear_black = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 200, np.uint8)]) * ~is_empty
    for image in (
        Image.fromarray(PIXELS).quantize(8),
        Image.fromarray((PIXELS + noise).clip(0, 255).astype(np.uint8)),
        Image.fromarray(clear_black),
        Image.fromarray(clear_black).quantize(8),
    ):
        assert boxes(loaded(image, tmp_path, prefabs)) == expected
    key = 0x8012, 0x0034, 0x8056
    (tmp_path / "deep.png").write_bytes(deep_png(np.where(is_empty, key, PIXELS.astype(int) * 257), key))
    assert boxes(sr.Level(new_world(), tmp_path / "deep.png", prefabs)) == expected
    grey = Image.fromarray(np.array([[0x1000, 0xFFFF, 0x8000]], np.uint16))
    assert boxes(loaded(grey, tmp_path, prefabs, transparency=0x8000)) == [("Wall", (0.5, 0.5, 0), (1, 1, 1))]


def test_a_smooth_brush_draws_no_wall_around_its_strokes(tmp_path, prefabs):
    large = Image.new("RGB", (320, 320), "white")
    ImageDraw.Draw(large).ellipse((43, 37, 205, 199), "#00ff00")
    ImageDraw.Draw(large).ellipse((237, 235, 301, 299), "cyan")
    level = loaded(large.reduce(8), tmp_path, prefabs)
    assert level.unmatched == [] and len(level.of_type("Wall")) == 0 and len(level.of_type("Start")) == 1
    area = sum(x * y for kind, _, (x, y, _) in boxes(level) if kind == "Checkpoint")
    assert area == pytest.approx(np.pi * (163 / 16) ** 2, rel=0.03)


def test_what_matches_nothing_is_reported(tmp_path, prefabs, caplog):
    pixels = np.full((4, 6, 3), 255, np.uint8)
    pixels[:, 0], pixels[1:3, 1:3], pixels[3, 5] = 0, 0x99, (128, 0, 128)
    level = loaded(Image.fromarray(pixels), tmp_path, prefabs)
    assert level.unmatched == [("#999999", 4, 1, 1), ("#800080", 1, 5, 3)]
    assert sum(x * y for _, _, (x, y, _) in boxes(level)) == 9 and not caplog.records
    level = loaded(Image.fromarray(pixels), tmp_path, prefabs, sr.Legend({"white": None, "black": "Wall"}))
    assert len(level) == 1 and "5 pixels match no colour" in caplog.text


@pytest.mark.parametrize("is_compiled", [False, True])
def test_rectangles_cover_each_cell_once_and_patches_match_scipy(is_compiled, monkeypatch):
    from scipy import ndimage

    monkeypatch.setattr(rectangles, "_MOST_CELLS_UNCOMPILED", 0 if is_compiled else 10**6)
    rng = np.random.default_rng(1)
    for _ in range(40):
        coarse = rng.integers(-1, 3, rng.integers(1, 9, 2))
        labels = np.kron(coarse, np.ones(rng.integers(1, 4, 2), int))
        painted, found = np.full(labels.shape, -1), rectangles.rectangles(labels, 10**6)
        for label, x, y, width, height in found:
            assert (painted[y : y + height, x : x + width] == -1).all()
            painted[y : y + height, x : x + width] = label
        assert np.array_equal(painted, labels) and len(found) <= (coarse >= 0).sum()
        expected = [
            [label, x.start, y.start, x.stop - x.start, y.stop - y.start]
            for label in range(3)
            for y, x in ndimage.find_objects(ndimage.label(labels == label, np.ones((3, 3)))[0])
        ]
        assert sorted(rectangles.patches(labels, 10**6).tolist()) == sorted(expected)
    assert rectangles.rectangles(np.eye(5, dtype=int) - 1, 4) is None


def test_a_grid_has_ragged_rows_and_its_blanks_count(write, prefabs):
    path = write("")
    path.write_bytes("\r\n###\r\n\r\n  s \r\n#\r\n\r\n".encode("utf-16"))
    level = sr.Level(
        new_world(), path, prefabs, legend=sr.Legend({"#": "Wall", "s": "Start"}, merge=["wall"])
    )
    assert level.size == (3, 4) and boxes(level) == [
        ("Wall", (1.5, 0, 0.5), (3, 1, 1)),
        ("Start", (2.5, 0, 2.5), (1, 1, 1)),
        ("Wall", (0.5, 0, 3.5), (1, 1, 1)),
    ]
    legend = write('Plane = "XY"\n[keys]\n"#" = ""\ns = ""\n" " = "Death"', "legend.toml")
    floors = sr.Level(new_world(), path, prefabs, legend=legend)
    assert [place for _, place, _ in boxes(floors)] == [(0.5, 1.5, 0), (1.5, 1.5, 0), (3.5, 1.5, 0)]


@pytest.mark.parametrize(
    ("grid", "legend", "message"),
    [
        (
            "##\n#S",
            '[keys]\n"#" = "Wall"\ns = "Start"',
            r"level\.txt:2: the legend has no 'S', .* column 2\. It has 's'",
        ),
        ("##\n\t#", '[keys]\n"#" = "Wall"', r"level\.txt:2: a tab"),
        ("#\n\n#\n\n#", '[keys]\n"#" = "Wall"', "every second line is empty"),
        ("#", '[keys]\n"#" = "Wal"', "column 1 of row 1 is 'Wal'.*Did you mean 'Wall'"),
        ("#", "\ncell = 1\ntolerence = 3", r"legend\.toml:2: .*Did you mean 'tolerance'"),
        ("#", 'other = "Wall"\ncell = -1', r"legend\.toml:2: Legend\.cell must be"),
        ("#", "[keys]\nx = Wall", r"legend\.toml:2: not TOML"),
    ],
)
def test_a_mistake_in_a_grid_or_its_legend_is_named(grid, legend, message, write, prefabs):
    with pytest.raises(sr.SerriedError, match=message):
        sr.Level(new_world(), write(grid), prefabs, legend=write(legend, "legend.toml"))


def test_damaged_and_oversized_pictures_are_refused(tmp_path, prefabs, monkeypatch):
    path, rng = tmp_path / "level.png", np.random.default_rng(0)
    Image.fromarray(PIXELS).save(path)
    whole, failures = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] if at % 2 else whole[:at] + rng.bytes(1) + whole[at + 1 :])
        try:
            sr.Level(new_world(), path, prefabs)
        except sr.SerriedError as error:
            failures += "level.png" in str(error)
    assert failures > len(whole) / 2
    with pytest.raises(sr.SerriedError, match="5000 x 5000 pixels, and the limit is 16,777,216"):
        loaded(Image.new("1", (5000, 5000)), tmp_path, prefabs)
    monkeypatch.setattr(cells, "MAX_ENTITIES", 5)
    with pytest.raises(sr.SerriedError, match="more than 5 entities"):
        loaded(Image.fromarray(PIXELS), tmp_path, prefabs)


def test_the_command_tells_grids_and_pictures_by_their_content(tmp_path, write, capsys):
    Image.fromarray(PIXELS).save(tmp_path / "picture.dat", "PNG")
    for path, types in (
        (tmp_path / "picture.dat", {"Start", "Bounce", "Death"}),
        (write("\n".join(ROWS)), set("sbr")),
    ):
        assert main(["level", str(path), "--json"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert (found["width"], found["height"]) == (6, 5)
        assert {each["type"] for each in found["entities"]} == {"Wall", *types}
        assert (
            sum(each["width"] * each["height"] for each in found["entities"] if each["type"] == "Wall") == 18
        )
    assert main(["level", str(write("Old gate Door\n\tposition 1 2 3"))]) == 1
    assert "has no colon" in capsys.readouterr().err
