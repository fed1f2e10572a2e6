import json
import random
import re

import numpy as np
import pytest

import serried as sr
from serried.cli import main
from serried.levels import inheritance, syntax
from tests.levels.cast import Assorted, Bolted, Glow, Lantern, Senses, Watcher, new_world

PREFABS = """
Tall lamp : [Street lamp]
    Transform
        scale 1 2 1
    Lantern
        power 5

Street lamp:Street furniture
    Lantern
        type Spot beam
        power 2
    Watcher
        type Passive café
    Transform
        position 0 1 0
"""
LEVEL = """
Lamp 1 : [Tall lamp]
    Transform
        position 3 0 4
    Watcher
        target Old gate
Lamp 2   :[ Street lamp ]

Old gate: Oak door
    Bolted
    Parent
        entity Lamp 2
"""


def printed(capsys, *arguments):
    status = main(["level", *map(str, arguments), "--json"])
    out, err = capsys.readouterr()
    assert (status, bool(out)) == ((1, False) if err else (0, True))
    return err or json.loads(out)


def test_flat_properties_reach_every_component_that_has_the_field(write, capsys):
    blueprints = write("Door Visual Box Lantern\nPost Bolted", "types.txt")
    path = write("Gate 1 : Door\n\tposition 0 0 4\n\tmodel Old oak door.glb\n\toffset 1\nPost 1: Post")
    level = sr.Level(world := new_world(), path, sr.Prefabs(blueprints=blueprints))
    gate = level["Gate 1"]
    assert world.get(gate, sr.Transform).position == (0, 0, 4) and world.get(gate, sr.Box).offset == (1, 1, 1)
    assert world.get(gate, sr.Visual).model == "Old oak door.glb" and world.has(level["Post 1"], Bolted)
    flat = {"position": "0 0 4", "model": "Old oak door.glb", "offset": "1"}
    assert printed(capsys, path, "--blueprints", blueprints)["entities"] == [
        {"name": "Gate 1", "type": "Door", "components": {"Visual": flat, "Box": flat, "Lantern": flat}},
        {"name": "Post 1", "type": "Post", "components": {"Bolted": {}}},
    ]


def test_properties_are_looked_up_along_the_chain(write):
    level = sr.Level(world := new_world(), write(LEVEL), sr.Prefabs(write(PREFABS, "prefabs.txt")))
    lamps = level.of_type("street furniture")
    assert world.read(level.entities, sr.Identity).name.tolist() == ["Lamp 1", "Lamp 2", "Old gate"]
    assert world.read(lamps, Lantern) == Lantern([Glow.SPOT_BEAM] * 2, [5, 2])
    assert world.read(lamps, Watcher) == Watcher(["Passive café"] * 2, [level["Old gate"], sr.NO_ENTITY])
    pose = world.read(lamps, sr.Transform)
    assert pose.position.tolist() == [[3, 0, 4], [0, 1, 0]] and pose.scale[:, 1].tolist() == [2, 1]
    assert world.children(level["lamp 2"]).tolist() == [level["Old gate"]]


@pytest.mark.parametrize("seed", range(12))
def test_inheritance_agrees_with_plain_dicts(seed, write, capsys, monkeypatch):
    monkeypatch.setattr(syntax, "_SLAB", 400)
    rng, model = random.Random(seed), {}

    def definition(name, parents):
        parent = rng.choice([None, *parents, *parents])
        kind, inherited = model[parent] if parent else (f"Kind {rng.randrange(3)}", {})
        components = {each: dict(properties) for each, properties in inherited.items()}
        lines = [f"{name}{rng.choice([':', ' : ', ': ', '  :'])}{f'[{parent}]' if parent else kind}"]
        step = rng.choice(["\t", " ", "  ", "    "])
        for component in rng.sample(["A", "Rigid body", "Rigid shell"], rng.randrange(3)):
            lines.append(step + component)
            for key in rng.sample("xyz", rng.randrange(" " in component, 3)):
                components.setdefault(component, {})[key] = text = f"{rng.randrange(99)} a:  #b"
                lines.append(f"{step * 2}{key} {text}")
            components.setdefault(component, {})
        model[name] = kind, components
        return "\n".join(lines) + rng.choice(["", "\n", "\n  # a note"])

    prefabs = [definition(f"P {n}", [f"P {m}" for m in range(n)]) for n in range(8)]
    level = [definition(f"E {n}", ["P 6", "P 7"]) for n in range(60)]
    rng.shuffle(prefabs)
    found = printed(capsys, write("\n".join(level)), "--archetypes", write("\n".join(prefabs), "p.txt"))
    expected = [
        {"name": n, "type": kind, "components": parts} for n, (kind, parts) in model.items() if "E" in n
    ]
    assert found == {"entities": expected}


SAVED_AS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "tabs and spaces": lambda text: text.replace("        ", "\t\t").encode(),
    "blanks beside tabs": lambda text: text.replace("        ", " \t\t").replace("    ", "\t ").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "empty lines": lambda text: text.replace("\n", "\n\n  \n").encode(),
    "a margin": lambda text: text.replace("\n", "\n  ").encode(),
    "comments": lambda text: text.replace("\n", "\n# a: b\n\t// c\n").encode(),
    "lower case": lambda text: re.sub(r"(?m)^ +\w+|\[.*\]", lambda word: word[0].lower(), text).encode(),
    "upper case": lambda text: re.sub(r"(?m)^ +\w+|\[.*\]|Spot beam", lambda w: w[0].upper(), text).encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(way, write):
    clean, messy = new_world(), new_world()
    level, prefabs = write(LEVEL), write(PREFABS, "prefabs.txt")
    sr.Level(clean, level, sr.Prefabs(prefabs))
    for path, text in (level, LEVEL), (prefabs, PREFABS):
        path.write_bytes(SAVED_AS[way](text))
    sr.Level(messy, level, sr.Prefabs(prefabs))
    assert messy.state_hash() == clean.state_hash()


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("small 0xff", "small", 255),
        ("large -9007199254740993", "large", -9007199254740993),
        ("huge 18446744073709551615", "huge", 2**64 - 1),
        ("double -inf", "double", -np.inf),
        ("FLAG Yes", "flag", True),
        ("pair (1.5, -2)", "pair", [1.5, -2]),
        ("pair 3", "pair", [3, 3]),
        ("grid 1 2 3 4", "grid", [[1, 2], [3, 4]]),
        ("switches on off 1", "switches", [True, False, True]),
        ("senses hearing | Sight", "senses", Senses.SIGHT | Senses.HEARING),
        ('text " a\\n"', "text", " a\n"),
        ("text a  # b", "text", "a  # b"),
        ('items [1, "a"]', "items", [1, "a"]),
        ("anything two words", "anything", "two words"),
    ],
)
def test_a_value_takes_its_fields_type(text, field, value, write):
    level = sr.Level(world := new_world(), write(f"A : B\n\tAssorted\n\t\t{text}"))
    found = getattr(world.read(level["A"], Assorted), field)
    assert (found.tolist() if isinstance(found, np.ndarray) else found) == value


@pytest.mark.parametrize(
    ("component", "key", "spellings"),
    [
        (
            "Box",
            "offset",
            ["1 2 3", "1, 2,3", "(1, 2, 3)", "(1 2 3)", "1", "()", "1 2", "1,5 2", "nan 1 1", "1,2,3,"],
        ),
        ("Sprite", "color", ["#ff8000", "#FF800080", "red", "1 0.5 0", "255 0 0", "#ff80zz", "1"]),
        ("Assorted", "small", ["3", "+3", "3.0", "3.5", "-1", "256", "1 2", "9" * 30, "0x10"]),
        ("Assorted", "huge", [str(2**64 - 1), "9007199254740993"]),
        ("Assorted", "single", ["0.1", "1,5", "(1)", "1e39", "1e999", "inf", "nan", "1 2"]),
    ],
)
def test_many_values_are_read_as_one_is(component, key, spellings, write):
    def outcome(text, count):
        path = write("".join(f"E{n} : T\n\t{component}\n\t\t{key} {text}\n" for n in range(count)))
        try:
            level = sr.Level(world := new_world(), path)
        except sr.SerriedError as error:
            return str(error)
        return repr([world.read(level["E0"], cls) for cls in world.components(level["E0"])])

    assert [outcome(text, 20) for text in spellings] == [outcome(text, 1) for text in spellings]


def test_colours_and_rotations_are_spelt_as_designers_think_of_them(write):
    text = "".join(
        f"{n} : T\n\tSprite\n\t\tcolor {color}\n\t\trotation yaw 90 roll 90 pitch 30\n"
        for n, color in enumerate(["#ff0000", "Red", "1 0 0", "1, 0, 0, 1"] * 5)
    )
    ids = sr.Level(world := new_world(), write(text)).entities
    assert world.read(ids, sr.Sprite).color.tolist() == [[1, 0, 0, 1]] * 20
    ahead = sr.rotate(world.get(ids[0], sr.Transform).rotation, (0, 0, -1))
    assert tuple(ahead) == pytest.approx((-(0.75**0.5), 0.5, 0), abs=1e-6)
    right = sr.rotate(world.get(ids[0], sr.Transform).rotation, (1, 0, 0))
    assert tuple(right) == pytest.approx((0.5, 0.75**0.5, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Lamp : T\n\tLantren", ":2: 'Lamp' has no component 'Lantren'. Did you mean 'Lantern'?"),
        ("A : T\n\tLantern\n\t\tpowr 1", ":3: 'A': 'Lantern' has no field 'powr'. Did you mean 'power'?"),
        ("A : T\n\tLantern\n\t\tpower -1", ":3: 'A': Lantern.power must be finite and at least 0"),
        ("A : T\n\tLantern\n\t\tpower nan", ":3: 'A': Lantern.power must be finite"),
        ("A : T\n\tLantern\n\t\tpower 1,5", "takes a number, not '1,5'; decimals take a point"),
        ("A : T\n\tLantern\n\t\ttype Pont", "Did you mean 'POINT'?"),
        ("A : T\n\tLantern\n\t\tpower 1\n\t\twatts 2", ":4: 'A': 'watts' is already set on line 3"),
        ("A : T\n\tLantern\n\t\tpower 1\n\t\tpower 2", ":4: 'power' is already set on line 3"),
        ("A : T\n\tLantern\n\t\tpower", ":3: 'power' has no value"),
        ("A : T\n\tBox\n\t\toffset 1 2", ":3: 'A': Box.offset takes 3 values, and '1 2' has 2"),
        ("A : T\n\tBox\n\t\toffset 1,5 2", "decimals take a point"),
        ("A : T\n\tAssorted\n\t\tsmall 300", "must be from 0 to 255, not 300"),
        ("A : T\n\tAssorted\n\t\tsmall 1.5", "takes a whole number, not '1.5'"),
        ("A : T\n\tAssorted\n\t\tsingle 1e39", "must fit a float32"),
        ("A : T\n\tWatcher\n\t\ttarget Gat\nGate : T", ":3: 'A': Watcher.target names 'Gat', and no entity"),
        ("A : T\n\tParent", ":2: Parent needs `entity`"),
        (
            "A : T\n\tParent\n\t\tentity B\nB : T\n\tParent\n\t\tentity A",
            ":1: Parent forms a cycle: A -> B -> A",
        ),
        ("A : T\n\nA : U", ":3: 'A' is already defined on line 1"),
        ("A : T\n\tBolted\n\tBolted", ":3: 'Bolted' is already given on line 2"),
        ("# a\n\nA T", ":3: expected 'Name : Type'"),
        ("A :", ":1: 'A :' needs a type"),
        (": T", ":1: an entity needs a name"),
        ("A : [B", "between '[' and ']'"),
        ("\tBolted\nA : T", ":1: 'Bolted' is indented, and no 'Name : Type' comes before it"),
        ("A : T\n    Bolted\n  Lantern", ":3: 'Lantern' is indented less than line 2"),
        ("A : T\n\tLantern\n\t\ttype Point\n\tpower 1", ":4: 'power' is a property among components"),
        ("A : T\n\tpower 1", ":2: 'power' is a flat property, and no blueprint"),
        ("A : [B]\nB : [C]\nC : [B]", ":3: the parents form a cycle: A -> B -> C -> B."),
        (
            "A : [B]\nB : [Stret lamp]",
            ":2: the parent 'Stret lamp' is not defined: A -> B -> Stret lamp. Did",
        ),
        ("A : T\n\t\x1b[32mBolted", ":2: it has the control character"),
        ("# serried level 2\nA : T", ":1: this is version 2 of the format"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_changes_nothing(text, message, write):
    world = new_world()
    world.spawn(Bolted)
    before = world.state_hash()
    with pytest.raises(sr.SerriedError, match=re.escape(message)) as caught:
        sr.Level(world, write(text), sr.Prefabs(write(PREFABS, "prefabs.txt")))
    assert "level.txt:" in str(caught.value) and world.state_hash() == before


def test_one_zero_byte_does_not_make_a_file_utf_16(write):
    with pytest.raises(sr.SerriedError, match="is not a text file"):
        sr.Level(new_world(), write("Old gate : Oak door\n\tBolted\0"))


def test_a_mistake_among_many_alike_is_found_on_its_own_line(write):
    blocks = [f"E{n} : T\n\tTransform\n\t\tposition {n} 0 {'x' if n == 4500 else 0}\n" for n in range(5000)]
    with pytest.raises(sr.SerriedError, match=r"level\.txt:13503: 'E4500'"):
        sr.Level(new_world(), write("".join(blocks)))


def test_a_mistake_in_a_prefab_names_the_prefabs_file(write):
    prefabs = sr.Prefabs(write("P : T\n\tLantern\n\t\tpower much", "prefabs.txt"))
    with pytest.raises(sr.SerriedError, match=r"prefabs\.txt:3: 'A'"):
        sr.Level(new_world(), write("\n\n\n\nA : [P]"), prefabs)
    with pytest.raises(sr.SerriedError, match="P -> Q -> P"):
        sr.Prefabs(write("P : [Q]\nQ : [P]", "unused.txt"))


def test_a_missing_asset_is_named_with_its_line(write):
    world, assets = new_world(), sr.Assets()
    ball = assets.models.save("ball", sr.Mesh.sphere())
    world.install(assets)
    level = sr.Level(world, write("A : T\n\tVisual\n\t\tmodel ball"))
    assert world.assets.resolve(world.get(level["A"], sr.Visual).model, sr.Mesh) is ball
    with pytest.raises(sr.SerriedError, match=r"level\.txt:3: .*'bal'\. Did you mean 'ball'"):
        sr.Level(world, write("A : T\n\tVisual\n\t\tmodel bal"))


def test_aliases_and_unknown_components(write):
    path = write(
        "A : T\n\tCLight\n\t\tforce 3\n\tCSmell\n\t\ttype Old boots\n\tCMute\n\tCShape\n\t\tposition 1"
    )
    aliases = {"CLight": Lantern, "CLight.force": "power", "CShape": "Box"}
    with pytest.raises(sr.SerriedError, match="no component 'CSmell'"):
        sr.Level(new_world(), path, sr.Prefabs(aliases=aliases))
    entity = sr.Level(world := new_world(), path, sr.Prefabs(aliases=aliases, keep_unknown=True))["A"]
    assert world.get(entity, Lantern).power == 3 and world.get(entity, sr.Transform).position == (1, 1, 1)
    assert world.get(entity, sr.Properties).components == {"CSmell": {"type": "Old boots"}, "CMute": {}}


def test_a_second_level_can_name_the_first_ones_entities(write):
    first = sr.Level(world := new_world(), write("Hero : T"))
    second = sr.Level(world, write("Foe : T\n\tWatcher\n\t\ttarget Hero\n\t\t@enabled no", "more.txt"))
    assert world.get(second["Foe"], Watcher).target == first["Hero"]
    assert not world.is_enabled(second["Foe"], Watcher)


def test_chains_are_followed_to_the_limit_and_refused_past_it(write):
    def chain(length):
        links = "".join(f"P{n} : [P{n + 1}]\n" for n in range(length - 1))
        return sr.Prefabs(write(f"{links}P{length - 1} : Root\n\tBolted"))

    entity = chain(inheritance.MAX_DEPTH).spawn(world := new_world(), "P0")
    assert world.has(entity, Bolted) and world.get(entity, sr.Identity).type == "Root"
    with pytest.raises(sr.SerriedError, match="at most 10,000 links"):
        chain(inheritance.MAX_DEPTH + 1)


def test_sizes_past_the_limits_are_refused(write, monkeypatch):
    with pytest.raises(sr.SerriedError, match=":1026: 'C1024' is past the limit of 1,024"):
        sr.Level(new_world(), write("A : T\n" + "".join(f"\tC{n}\n" for n in range(2000))))
    with (path := write("")).open("wb") as file:
        file.truncate(1 << 30)
    with pytest.raises(sr.SerriedError, match="the limit is 268,435,456"):
        sr.Level(new_world(), path)
    monkeypatch.setattr(syntax, "MAX_ENTITIES", 3)
    with pytest.raises(sr.SerriedError, match=":7: a level holds at most 3 entities"):
        sr.Level(new_world(), write("".join(f"E{n} : T\n\n" for n in range(9))))


def test_every_component_of_the_engine_can_be_named_and_written(write):
    classes = [getattr(sr, name) for name in sr.__all__]
    components = [
        c
        for c in classes
        if isinstance(c, type) and getattr(vars(c).get("__schema__"), "role", "") == "component"
    ]
    components.remove(sr.Parent)
    level = sr.Level(
        world := sr.World(), write("".join(f"{c.__name__} : T\n\tserried.{c.__name__}\n" for c in components))
    )
    assert len(components) > 20 and all(world.has(level[cls.__name__], cls) for cls in components)
    sr.save_level(world, path := write(""))
    assert sr.Level(sr.World(), path).world.state_hash() == world.state_hash()


def test_prefabs_spawn_from_code_with_overrides(write):
    extra = "Crate : T\n\tAssorted\n\t\titems [1]\n\tBolted\n\t\t@enabled false"
    prefabs, world = sr.Prefabs([write(PREFABS), write(extra, "more.txt")]), new_world()
    one = prefabs.spawn(world, "Tall lamp", sr.Transform(position=(9, 9, 9)), Bolted)
    assert world.read(one, sr.Transform) == sr.Transform((9, 9, 9), scale=(1, 2, 1)) and world.has(
        one, Bolted
    )
    many = prefabs.spawn_batch(world, "tall lamp", 3, Lantern(power=[1, 2, 3]))
    assert world.read(many, Lantern) == Lantern([Glow.SPOT_BEAM] * 3, [1, 2, 3])
    assert world.read(many, sr.Transform).position.tolist() == [[0, 1, 0]] * 3
    crates = [*prefabs.spawn_batch(world, "Crate", 2), prefabs.spawn(world, "Crate")]
    world.get(crates[0], Assorted).items.append(2)
    crates.append(prefabs.spawn(world, "Crate"))
    assert world.read(crates, Assorted).items.tolist() == [[1, 2], [1], [1], [1]]
    assert not world.is_enabled(crates, Bolted).any()
    with pytest.raises(sr.SerriedError, match="Did you mean 'Crate'"):
        prefabs.spawn(world, "Crat")


def test_a_system_can_spawn_prefabs_and_one_that_raises_leaves_no_trace(write):
    prefabs, world = sr.Prefabs(write("Crate : T\n\tBolted\n\t\t@enabled false")), new_world()
    world.spawn(Lantern)

    def drop(lantern: Lantern, world: sr.World) -> None:
        prefabs.spawn(world, "Crate")
        assert len(world) == 1

    world.add_system(drop)
    world.step()
    with pytest.raises(AssertionError):
        world.step()
    assert len(world) == 2 and world.is_enabled(world.spawn(Bolted), Bolted)


PIECES = [
    *':[]\t\n "@#,|-.\\\0\r\x0c\x85\u2028é',
    "\n\t",
    "\n\t\t",
    "nan",
    "1e999",
    "9" * 50,
    "none",
    "yaw",
    "[[",
    "{",
]
RICH = """
All : T
    Assorted
        small 1
        grid 1 2 3 4
        friends All | none
        senses Sight
        text "a"
        blob "YQ=="
        items @["list", [["array", ["<f4", [1], ["bytes", "AAAAAA=="]]]]]
        table {"a": 1}
    Sprite
        color #fff
        rotation yaw 5
        image a.png
"""


def mutated(rng, text):
    for _ in range(rng.randrange(1, 4)):
        at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        piece = rng.choice([rng.choice(PIECES), "", text[other : other + rng.randrange(30)]])
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 5]) :]
    return text


def test_fuzzed_files_load_or_raise_our_own_errors(write, capsys):
    clean = {
        "level.txt": LEVEL + RICH,
        "prefabs.txt": PREFABS,
        "flat.txt": "Gate : Door\n\tposition 1 2 3\n\tpower 2\n",
        "types.txt": "Door Box Lantern\nPost Bolted\n",
        "pools.txt": "Line 10\n",
        "grid.txt": "##\n#a\n",
        "legend.toml": 'cell = 2\norigin = [0, 1, 0]\nmerge = ["Door"]\n[keys]\n"#" = "Door"\na = "Post"\n',
        "config.txt": "level flat.txt\nblueprints types.txt\nmessages pools.txt\ncontrolled_delta_time 0.1\n",
    }
    paths = {name: write(text, name) for name, text in clean.items()}
    rng, failures = random.Random(0), 0
    for name in [*clean, *["level.txt"] * 6] * 50:
        paths[name].write_text(mutated(rng, clean[name]), encoding="utf-8")
        world = new_world()
        try:
            prefabs = sr.Prefabs(paths["prefabs.txt"], blueprints=paths["types.txt"])
            if name in ("level.txt", "prefabs.txt"):
                sr.Level(world, paths["level.txt"], prefabs)
            elif name in ("grid.txt", "legend.toml"):
                sr.Level(world, paths["grid.txt"], prefabs, legend=paths["legend.toml"])
            else:
                sr.Config(paths["config.txt"]).load(world)
        except sr.SerriedError:
            failures += 1
            assert len(world) == 0
        if rng.random() < 0.2:
            printed(capsys, paths[name])
        paths[name].write_text(clean[name], encoding="utf-8")
    assert 200 < failures < 650


@pytest.mark.parametrize(("in_level", "on_disk"), [("caf\xe9", "cafe\u0301"), ("cafe\u0301", "caf\xe9")])
def test_an_accent_may_be_one_character_or_two(in_level, on_disk, write, tmp_path):
    (tmp_path / "sounds").mkdir()
    sr.Sound(np.zeros(80), 8000).save(tmp_path / f"sounds/{on_disk}.wav")
    (world := sr.World()).install(sr.Assets(tmp_path))
    level = sr.Level(world, write(f"Bar : Place\n\tAudio\n\t\tsound {in_level}"))
    assert world.get(level["Bar"], sr.Audio).sound == "caf\xe9"
    prefabs, legend = sr.Prefabs(write("A : Thing", "a.txt")), sr.Legend({"\xe9": "A"}, other="A")
    assert sr.Level(world, write(in_level, "grid.txt"), prefabs, legend=legend).size == (4, 1)
