"""Maps from Tiled and LDtk."""

import json
import random
import re

import numpy as np
import pytest
from PIL import Image

import serried as sr
from serried.cli import main
from tests.levels.map_files import (
    PACKERS,
    TILESET,
    aseprite,
    csv,
    layer,
    ldtk,
    ldtk_layer,
    ldtk_tile,
    packed,
    paint,
    tmj,
    tmx,
)

X = int(sr.TileFlip.X)
CELLS = [[1, 0, 2 | X], [4 | 7 << 29, 3, 0]]
RED, LIME, BLUE, YELLOW, WHITE = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0], [255] * 3


@sr.component
class Gate:
    strength: sr.f32 = 1.0
    key: sr.EntityId = sr.NO_ENTITY
    is_open: bool = False
    motto: str = ""
    leads_to: sr.vec2 = (0.0, 0.0)


def load(path, prefabs=None, **options):
    world = sr.World()
    return world, sr.Level(world, path, prefabs, options=sr.MapOptions(**options))


def grid_of(world, level, name="Ground"):
    return world.read(level[name], sr.TileLayer).grid


def solid_at(world, *points):
    return sr.raycast_any(world, [(x, y, 99) for x, y in points], (0, 0, -1), 200).tolist()


def screenshot(path, *more):
    assert main(["view", str(path), "--screenshot", str(path.with_name("out.png")), *more]) == 0
    return np.asarray(Image.open(path.with_name("out.png")).convert("RGB"))


@pytest.mark.parametrize("form", ["csv", "elements", *PACKERS])
@pytest.mark.parametrize("is_infinite", [False, True])
def test_every_encoding_gives_the_same_cells_in_xml_and_json(tmp_path, form, is_infinite):
    how = {"csv": {"encoding": "csv"}, "elements": {}}.get(form, {"encoding": "base64", "compression": form})
    elements = "".join(f'<tile gid="{each}"/>' if each else "<tile/>" for each in np.ravel(CELLS))
    text = {"csv": csv(CELLS), "elements": elements}.get(form) or f"\n  {packed(CELLS, form)}\n"
    data = {"data": packed(CELLS, form) if form in PACKERS else np.ravel(CELLS).tolist()}
    expected, size = np.array(CELLS), {"width": 3, "height": 2}
    if is_infinite:
        corners = (-3, -2), (3, 0)
        text = "".join(f'<chunk x="{x}" y="{y}" width="3" height="2">{text}</chunk>' for x, y in corners)
        data = {"chunks": [data | size | {"x": x, "y": y} for x, y in corners]}
        expected = np.block([[expected, 0 * expected, 0 * expected], [0 * expected, 0 * expected, expected]])
    attributes = " ".join(f'{key}="{value}"' for key, value in how.items())
    body = f'<layer name="Ground" width="3" height="2"><data {attributes}>{text}</data></layer>'
    for path in (
        tmx(tmp_path, body),
        tmj(tmp_path, {"type": "tilelayer", "name": "Ground"} | size | how | data),
    ):
        world, level = load(path)
        assert np.array_equal(grid_of(world, level).tiles, expected)
        assert level.bounds == ((-3, -2, 6, 2) if is_infinite else (0, -2, 3, 0))


def test_several_tilesets_with_margins_and_windows_paths_are_drawn_as_one_layer(gpu, tmp_path):
    paint(tmp_path / "Art" / "Spaced.png", margin=2, spacing=1)
    (tmp_path / "Art" / "set.tsj").write_text(
        json.dumps({"tilewidth": 8, "tileheight": 8, "margin": 2, "spacing": 1, "image": "spaced.PNG"})
    )
    loose = (
        '<tileset firstgid="20"><tile id="7" x="8" width="8" height="8">'
        '<image source="four.png" trans="ffffff"/></tile></tileset>'
    )
    tilesets = TILESET.format("") + r'<tileset firstgid="10" source="..\art\set.tsj"/>' + loose
    (maps := tmp_path / "maps").mkdir()
    path = tmx(maps, layer([[1, 13 | X, 27], [0, 12, 2]]), tileset=tilesets, more='backgroundcolor="#102030"')
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    pixels, back = screenshot(path), [16, 32, 48]
    assert pixels.shape == (16, 24, 3)
    assert pixels[7::8, 7::8].tolist() == [[RED, YELLOW, LIME], [back, BLUE, LIME]]
    assert pixels[0, [0, 8, 15, 16]].tolist() == [WHITE, YELLOW, WHITE, back]


def test_groups_hand_down_their_offset_tint_visibility_and_parallax(tmp_path):
    inner = layer(CELLS, more='offsetx="4" opacity="0.5" parallaxx="0.5"')
    image = '<imagelayer name="Sky" repeatx="1"><image source="four.png"/></imagelayer>'
    group = (
        f'<group offsetx="8" offsety="16" tintcolor="#80ff0000" visible="0" parallaxx="0.5">{inner}</group>'
    )
    path = tmx(tmp_path, image, '<objectgroup name="People"/>', group, more='parallaxoriginx="12"')
    world, level = load(path)
    ground, sky = (world.read(level[name], sr.TileLayer) for name in ("Ground", "Sky"))
    assert world.read(level["Ground"], sr.Transform).position.tolist() == [1.5, -2, 0]
    assert ground.color.tolist() == pytest.approx([1, 0, 0, 0.251], abs=1e-3)
    assert (ground.parallax.tolist(), ground.parallax_origin.tolist()) == ([0.25, 1], [0, 2])
    assert not world.read(level["Ground"], sr.Visibility).visible
    assert sky.order < 0 < ground.order and sky.repeat.tolist() == [True, False]


def test_objects_become_prefabs_whose_fields_their_properties_set(tmp_path, write):
    prefabs = sr.Prefabs(
        write("Door : Barrier\n  Gate\n    strength 5\n    motto shut\n  Box\n  Sensor", "prefabs.txt")
    )
    write(
        '<template><tileset firstgid="7" source="set.tsx"/><object type="Door" gid="8" width="16" height="8">'
        '<properties><property name="strength" value="7"/><property name="is open" type="bool" value="true"/>'
        "</properties></object></template>",
        "door.tx",
    )
    animation = (
        '<tile id="2" type="Key"><animation><frame tileid="0" duration="100"/>'
        '<frame tileid="3" duration="200"/></animation></tile>'
    )
    write(TILESET.format(animation), "set.tsx")
    path = tmx(
        tmp_path,
        """<objectgroup name="Things">
        <object id="1" name="Front" type="Door" x="8" y="8" width="8" height="16" rotation="90"><properties>
          <property name="key" type="object" value="3"/><property name="motto">Two\nlines</property>
          <property name="PointLight.color" type="color" value="#ff00ff00"/>
          <property name="gold" type="int" value="3"/>
          <property name="Surface" type="class"><properties>
          <property name="friction" type="float" value="2"/></properties></property>
        </properties></object>
        <object id="2" template="door.tx" x="0" y="16"><properties><property name="strength" value="9"/>
          </properties></object>
        <object id="3" gid="2147483651" x="16" y="8" width="8" height="8"/>
        <object id="4" type="Start" x="4" y="4"><point/></object><object id="5" type="Start" x="0" y="0"/>
        </objectgroup>""",
        tileset='<tileset firstgid="1" source="set.tsx"/>',
    )
    world, level = load(path, prefabs)
    front, other, key = (level[name] for name in ("Front", "Door", "Key"))
    assert set(level.of_type("Barrier").tolist()) == {front, other} and level["Start 4"] in level.of_type(
        "Start"
    )
    gates = world.read([front, other], Gate)
    assert (gates.strength.tolist(), gates.key.tolist()) == ([5, 9], [key, sr.NO_ENTITY])
    assert (gates.is_open.tolist(), list(gates.motto)) == ([False, True], ["Two\nlines", "shut"])
    assert (
        world.read(front, sr.PointLight).color.tolist() == [0, 1, 0, 1]
        and world.read(front, sr.Surface).friction == 2
    )
    assert world.read(front, sr.MapObject).properties.items() >= {"gold": 3, "key": "Key"}.items()
    assert world.read([front, other, key], sr.Transform).position[:, :2].tolist() == [
        [0, -1.5],
        [1, -1.5],
        [2.5, -0.5],
    ]
    assert world.read(front, sr.Box).half_extents[:2].tolist() == [0.5, 1]
    assert world.read(other, sr.Sprite).frame == 1 and world.read(key, sr.Sprite).flip_x
    steps, frames = world.read(key, sr.SpriteAnimation), world.read(key, sr.Sprite).image.frames
    assert steps.rate == 10 and frames[steps.first :][: steps.count, :2].tolist() == [[0, 0], [8, 8], [8, 8]]


def test_what_is_marked_solid_collides_and_nothing_else(tmp_path):
    tiles = (
        '<tile id="0"><objectgroup><object x="0" y="8"><polygon points="0,0 8,-8 8,0"/></object>'
        "</objectgroup></tile>"
        '<tile id="1"><properties><property name="One way" type="bool" value="true"/></properties></tile>'
    )
    objects = """<objectgroup name="Solid" offsety="32">
        <object x="0" y="0"><polygon points="0,0 16,0 16,8 8,8 8,16 0,16"/></object>
        <object x="32" y="0" width="16" height="8"><ellipse/></object>
        <object x="64" y="0"><polyline points="0,0 8,8 16,8"/></object><object x="1" y="1">
          <polygon points="0,0"/></object>
        <object x="96" y="8" gid="2147483649" width="16" height="16"/>
        </objectgroup><objectgroup name="Paths"><object x="0" y="64" width="8" height="8"/></objectgroup>"""
    layers = (
        layer([[1, 2, 3]]),
        layer([[3]], "Collisions", 'offsety="8"'),
        layer([[2]], "Far", 'offsety="16" parallaxx="0.5"'),
    )
    world, _ = load(tmx(tmp_path, *layers, objects, tileset=TILESET.format(tiles)))
    inside = (0.8, -0.8), (1.5, -0.5), (0.5, -1.5), (0.5, -5.5), (1.5, -4.5), (4.2, -4.5), (12.2, -3.6)
    outside = (0.2, -0.2), (2.5, -0.5), (0.5, -2.5), (1.5, -5.5), (4.1, -4.1), (13.8, -4.4), (0.5, -8.5)
    assert solid_at(world, *inside, *outside) == [True] * 7 + [False] * 7
    assert sr.raycast(world, (8.5, 0, 0), (0, -1, 0), 9).distance == pytest.approx(4.5)
    assert world.query(sr.OneWay).count() == 1


def test_objects_on_an_isometric_map_are_where_their_cells_are(tmp_path):
    objects = (
        '<objectgroup name="Solid"><object name="Patch" x="16" y="8" width="8" height="8"/></objectgroup>'
    )
    world, level = load(tmx(tmp_path, layer(CELLS), objects, orientation="isometric"))
    x, y, _ = middle = sr.cell_position(world, level["Ground"], 2, 1)
    assert world.read(level["Patch"], sr.Transform).position == pytest.approx(middle)
    assert solid_at(world, (x + 0.4, y), (x + 0.4, y + 0.4)) == [True, False]


def test_a_reload_keeps_the_edits_of_a_layer_that_is_unchanged_in_the_file(tmp_path):
    world, level = load(tmx(tmp_path, layer([[1, 1]], "Solid"), layer([[1, 1]], "Collision", 'offsety="8"')))
    level.watch(seconds=0)
    for name in "Solid", "Collision":
        sr.set_tiles(world, level[name], 0, 0, 0)
    ids = level.entities.tolist()
    tmx(tmp_path, layer([[1, 1]], "Solid"), layer([[2, 0, 2]], "Collision", 'offsety="8"'))
    world.step(), world.step()
    assert level.entities.tolist() == ids
    assert solid_at(world, *[(x + 0.5, -y - 0.5) for y in (0, 1) for x in range(3)]) == [0, 1, 0, 1, 0, 1]
    (tmp_path / "four.png").write_bytes(b"not yet")
    world.step(), world.step()
    assert "four.png" in str(level.error)
    level.unload()
    assert not world.query(sr.Transform).count()


def project(folder, **more):
    def entity(iid, x, *fields):
        own = [{"__identifier": key, "__value": value} for key, value in fields]
        return {
            "__identifier": "Door",
            "iid": iid,
            "defUid": 4,
            "px": [x, 16],
            "__pivot": [0.5, 1],
            "fieldInstances": own,
        }

    fields = (
        ("key", {"entityIid": "b"}),
        ("leads_to", {"cx": 2, "cy": 0}),
        ("strength", None),
        ("Sprite", {"tilesetUid": 5, "x": 0, "y": 0, "w": 8, "h": 8}),
    )
    dressed = entity("a", 20, *fields) | {"__tile": {"tilesetUid": 5, "x": 8, "y": 8, "w": 8, "h": 8}}
    tiles = [
        ldtk_tile(0, 0, 0),
        ldtk_tile(0, 0, 1, flips=1),
        ldtk_tile(11, 0, 2),
        ldtk_tile(0, 8, 2, alpha=0),
    ]
    first = [
        ldtk_layer(1, "Things", "Entities", entityInstances=[dressed]),
        ldtk_layer(2, "Ground", "Tiles", gridTiles=tiles, __tilesetDefUid=5),
    ]
    second = [
        ldtk_layer(1, "Things", "Entities", entityInstances=[entity("b", 4)], visible=False),
        ldtk_layer(3, "Walls", "IntGrid", intGridCsv=[1, 2, 0, 0, 0, 1]),
    ]
    return ldtk(folder, first, second, **more)


def test_an_ldtk_world_has_its_levels_values_and_entities(tmp_path, write):
    path, prefabs = project(tmp_path), sr.Prefabs(write("Door : Door\n  Gate", "prefabs.txt"))
    world, level = load(path, prefabs, solid=["stone"])
    gate = world.read(level["Door a"], Gate)
    assert (gate.key, gate.leads_to.tolist(), gate.strength) == (level["Door b"], [2.5, -0.5], 1)
    assert world.read(level["Door b"], sr.Transform).position.tolist() == [3.5, -1.5, 0]
    assert solid_at(world, (3.5, -0.5), (4.5, -0.5), (5.5, -1.5)) == [True, False, True]
    assert [sr.tile_properties(world, level["Ground"], x, 0) for x in (0, 2)] == [{"data": "hot"}, {}]
    assert level.bounds == (0, -2, 6, 0) and load(path, levels=["room_1"])[1].bounds == (3, -2, 6, 0)
    with pytest.raises(sr.SerriedError, match=r"world\.ldtk: it has no level 'Rom_1'. Did you mean 'Room_1'"):
        load(path, levels="Rom_1")


@pytest.mark.parametrize("picture", ["four.png", "four.aseprite"])
def test_ldtk_s_stacked_moved_and_faded_tiles_are_drawn(gpu, tmp_path, picture):
    path = project(tmp_path, picture=picture)
    whole = np.asarray(Image.open(tmp_path / "four.png").convert("RGBA"))
    cels = (True, (0, 0), whole[:8]), (True, (0, 8), whole[8:]), (False, (0, 0), whole[8:])
    (tmp_path / "four.aseprite").write_bytes(aseprite((16, 16), *cels))
    pixels, black = screenshot(path), [0, 0, 0]
    assert pixels[0, [0, 7, 10, 11, 18, 19, 24, 32]].tolist() == [
        LIME,
        WHITE,
        black,
        WHITE,
        BLUE,
        black,
        [128] * 3,
        BLUE,
    ]
    assert pixels[12, [4, 20]].tolist() == [black, YELLOW]


def test_the_command_counts_the_cells_that_are_not_empty(tmp_path, capsys):
    objects = '<objectgroup name="People"><object id="1" name="Ann" type="Guard" x="8" y="16"/></objectgroup>'
    for path, layers, names in [
        (tmx(tmp_path, layer(CELLS), objects), {"Ground": 4}, ["Ann"]),
        (project(tmp_path), {"Ground": 3, "Walls": 3}, ["Door a", "Door b"]),
    ]:
        assert main(["level", str(path), "--json"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert {each["name"]: each["tiles"] for each in found["layers"]} == layers
        assert [each["name"] for each in found["entities"]] == names
        assert main(["level", str(path)]) == 0 and f"{names[0]} : " in capsys.readouterr().out


def data(text, how='encoding="base64" compression="zlib"', size='width="3" height="2"'):
    return f'<layer name="Ground" {size}><data {how}>{text}</data></layer>'


def with_property(name, value):
    return (
        f'<objectgroup>\n<object name="Ann"><properties><property name="{name}" value="{value}"/>'
        "</properties></object></objectgroup>"
    )


MISTAKES = {
    r"tmx:4: the layer 'Ground': cell \(1, 0\) has the tile 5, which is in no tileset": layer([[1, 5]]),
    r"tmx:4: the layer 'Ground': cell \(0, 1\) has 'x'": layer([[1, 2], ["x", 1]]),
    r"cell \(0, 0\) has '-1'": layer([[-1]]),
    "it has 3 x 2 cells, and its data has 2": data(packed([1, 2], "zlib")),
    "its data has more": data(packed(np.zeros(1 << 20), "zlib")),
    "3 x 2 cells, and its data has more": data(
        packed(np.zeros(1 << 20), "zstd"), 'encoding="base64" compression="zstd"'
    ),
    "its data is not zlib": data(packed(CELLS, "zlib")[:-8]),
    "its data is not base64": data("?"),
    "'lzma' is none of": data("", 'encoding="base64" compression="lzma"'),
    "it spans 10,000,000,000 cells": data("", size='width="100000" height="100000"'),
    "'width' must be a whole number of at least 1": data("", size='width="0" height="2"'),
    r"tmx:9: column \d+: mismatched tag": "<layer>",
    "nested more than 100 deep": "<group>" * 200,
    r"tmx:4: the layer '', object 9: 'x' must be": '<objectgroup><object id="9" x="nan"/></objectgroup>',
    r"tmx:4: the tileset 'gone.tsx': cannot read .*gone\.tsx": '<tileset firstgid="9" source="gone.tsx"/>',
    "out.png', which is outside the project": '<imagelayer><image source="../../out.png"/></imagelayer>',
    "tiles are numbered up to": TILESET.format("").replace('firstgid="1"', 'firstgid="200000000"'),
    r"tmx:5: 'Ann': Gate.strength takes a number, not 'much'": with_property("Gate.strength", "much"),
    r"tmx:5: 'Ann': 'Gate' has no field 'strenth'. Did you mean 'strength'": with_property("Gate.strenth", 1),
}


@pytest.mark.parametrize("said", MISTAKES)
def test_a_mistake_names_its_place_and_changes_nothing(tmp_path, said):
    world = sr.World()
    before = world.state_hash()
    with pytest.raises(sr.SerriedError, match=said):
        sr.Level(world, tmx(tmp_path, MISTAKES[said], layer(CELLS, "Solid")))
    assert world.state_hash() == before


def test_xml_entities_are_refused(write):
    path = write(
        '<!DOCTYPE map [\n<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><map orientation="&b;"/>', "map.tmx"
    )
    with pytest.raises(sr.SerriedError, match=r"map\.tmx:2: a map cannot declare XML entities"):
        load(path)


def test_a_map_reaches_the_files_of_its_project_and_no_others(tmp_path, monkeypatch):
    paint(tmp_path / "sky.png")
    (deep := tmp_path / "rooms" / "first" / "cave").mkdir(parents=True)
    monkeypatch.chdir(deep)
    path = tmx(deep, '<imagelayer name="Sky"><image source="../../../sky.png"/></imagelayer>')
    with pytest.raises(sr.SerriedError, match="outside the project"):
        load(path)
    assert "Sky" in load(path, project=tmp_path)[1]
    (tmp_path / "game.tiled-project").write_text("{}")
    assert "Sky" in load(path)[1]


@pytest.mark.parametrize(
    ("folder", "mark", "working", "reaches"),
    [
        ("Maps/first", "", "Maps", True),
        ("rooms", "rooms/game.tiled-project", "rooms", True),
        ("rooms/first", "", ".", True),
        ("game/maps/first", "", "game", False),
        ("maps", "maps/main.py", ".", False),
    ],
)
def test_a_project_is_found_in_the_usual_layouts(tmp_path, monkeypatch, folder, mark, working, reaches):
    paint(tmp_path / "sky.png")
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / mark).touch()
    monkeypatch.chdir(tmp_path / working)
    source = "../" * len(folder.split("/")) + "sky.png"
    path = tmx(tmp_path / folder, f'<imagelayer name="Sky"><image source="{source}"/></imagelayer>')
    if reaches:
        assert "Sky" in load(path)[1]
    else:
        with pytest.raises(sr.SerriedError, match="outside the project"):
            load(path)


def test_an_ldtk_project_needs_no_definitions(tmp_path):
    hero = {"__identifier": "Hero", "px": [12, 8], "__pivot": [0.5, 1], "width": 8, "height": 8, "defUid": 7}
    tiles = {"__tilesetDefUid": 5, "__tilesetRelPath": "four.png", "gridTiles": [ldtk_tile(8, 0, 3)]}
    layers = [
        ldtk_layer(1, "Things", "Entities", entityInstances=[hero]),
        ldtk_layer(2, "Ground", "Tiles", **tiles),
        ldtk_layer(3, "Solid", "IntGrid", intGridCsv=[0, 0, 0, 0, 7, 0]),
        ldtk_layer(6, "Unused", "Tiles"),
    ]
    root = json.loads((path := ldtk(tmp_path, layers)).read_text())
    path.write_text(json.dumps(root | {"defs": {}}))
    world, level = load(path)
    assert world.read(level["Hero"], sr.Transform).position.tolist() == [1.5, -0.5, 0]
    assert sr.get_tiles(world, level["Ground"], [0, 1, 2], 0).tolist() == [0, 4, 0]
    assert sr.raycast(world, (1.5, 1, 0), (0, -1, 0), 9).distance == pytest.approx(2)
    orders = [world.read(level[each], sr.TileLayer).order for each in ("Room_0", "Unused", "Solid", "Ground")]
    assert orders == sorted(set(orders)) and orders[-1] < 0
    root["levels"][0]["layerInstances"][1]["__tilesetRelPath"] = None
    path.write_text(json.dumps(root | {"defs": {}}))
    with pytest.raises(sr.SerriedError, match="layer 'Ground': it uses the tileset 5, which the project"):
        load(path)


@pytest.mark.parametrize("place", [[float("nan"), 0], [float("inf"), 0], ["n/a", 0], [None, 0], [1]])
def test_an_ldtk_entity_needs_a_place(tmp_path, place):
    things = ldtk_layer(
        1, "Things", "Entities", entityInstances=[{"__identifier": "Key", "defUid": 4, "px": place}]
    )
    with pytest.raises(sr.SerriedError, match=r"entity 'Key.*'px' must be"):
        load(ldtk(tmp_path, [things]))


def test_gltf_is_not_taken_for_a_text_level(tmp_path, capsys):
    (path := tmp_path / "yard.gltf").write_text(json.dumps({"asset": {"version": "2.0"}}))
    with pytest.raises(sr.SerriedError, match="GltfLevel"):
        load(path)
    assert main(["level", str(path)]) == 1 and "GltfLevel" in capsys.readouterr().err


def test_any_wrong_value_loads_or_gives_an_error_that_names_a_file(tmp_path):
    objects = (
        '<objectgroup name="Solid"><object x="1" y="2" gid="1"/><object x="3" width="4" height="4">'
        '<polygon points="0,0 4,0 0,4"/></object></objectgroup>'
    )
    rng, refused = random.Random(0), 0
    wrong = "null", "-1", "0", "1e30", "[]", "{}", '"x"', "0.5", "99999", "NaN", "true", "[[1]]"
    for path, pattern in (
        (tmx(tmp_path, layer(CELLS), objects), r'(?<==")[^"]*'),
        (project(tmp_path), r"(?<=: )[^\[{,\n]+"),
    ):
        places = list(re.finditer(pattern, text := path.read_text()))
        for place in rng.choices(places, k=120):
            path.write_text(text[: place.start()] + rng.choice(wrong) + text[place.end() :])
            try:
                sr.Level(world := sr.World(), path)
            except sr.SerriedError as error:
                refused += 1
                assert str(tmp_path) in str(error) and not world.query(sr.Transform).count()
    assert 50 < refused < 230
