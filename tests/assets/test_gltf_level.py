"""A glTF scene as entities."""

import contextlib
import copy
import math

import numpy as np
import pytest

import serried as sr
from examples import blender_level
from tests.assets.gltf_writer import Gltf, load, robot

LIGHTS, INSTANCING = "KHR_lights_punctual", "EXT_mesh_gpu_instancing"


@sr.component
class Lever:
    door: sr.EntityId = sr.NO_ENTITY
    pulls: sr.i32 = 1
    reach: sr.vec3 = (0, 0, 0)


@pytest.fixture
def open_level(tmp_path):
    def open_level(file, *prefabs, world=None, **options):
        world = sr.World() if world is None else world
        return world, sr.GltfLevel(world, file.save(tmp_path / "a.glb"), *prefabs, **options)

    return open_level


def cube(file):
    mesh = sr.Mesh.cube()
    positions = file.accessor(mesh.positions[mesh.indices.ravel()])
    return file.add("meshes", primitives=[{"attributes": {"POSITION": positions}}])


def copies(file, *places):
    return {INSTANCING: {"attributes": {"TRANSLATION": file.accessor(places)}}}


def vertices(world, clip=None, time=0):
    found = []
    for entity in world.query(sr.Visual).ids().tolist():
        model, at = world.read(entity, sr.Visual).model, sr.world_transform(world, entity)
        points = model.to_mesh(clip if clip in model.clips else None, time).positions
        found.append(sr.rotate(at.rotation, points * at.scale) + at.position)
    return np.sort(np.vstack(found), axis=0)


@pytest.mark.parametrize("seed", range(6))
def test_every_vertex_is_where_the_whole_model_has_it(open_level, seed):
    """Under mirrors and uneven scales, which shear, and with clips on some nodes."""
    rng, file = np.random.default_rng(seed), Gltf()
    file.quad()
    for at in range(12):
        scale = rng.uniform(0.5, 2, 3 if rng.random() < 0.5 else 1) * rng.choice([-1, 1], 3)
        turn = sr.normalize(rng.normal(size=4)).tolist() if at % 3 else [0, 0, 0, 1]
        file.add(
            "nodes", mesh=0, translation=rng.normal(size=3).tolist(), rotation=turn, scale=scale.tolist()
        )
        if at > 1:
            file["nodes"][rng.integers(at)].setdefault("children", []).append(at)
    file["nodes"][11]["extensions"] = copies(file, (1, 2, 3), (4, 5, 6)) if seed % 2 else {}
    file["nodes"][7]["scale"] = [0, 0, 0]
    moves = (11, "translation", "LINEAR", [0, 1], [(0, 0, 0), (3, 1, 2)])
    file.clip("move", moves, (7, "scale", "LINEAR", [0, 1], [(0, 0, 0), (1, 2, 3)]))
    world, level = open_level(file)
    for clip in None, "move":
        wanted = np.sort(load(level.path).to_mesh(clip, 0.5).positions, axis=0)
        assert np.allclose(vertices(world, clip, 0.5), wanted, atol=2e-3)


@pytest.mark.parametrize("roots", [[0, 1], [0, 1, 2]])
def test_a_skinned_character_is_one_entity_that_plays_its_clips(open_level, roots):
    file = robot()
    file["scenes"][0]["nodes"], file["nodes"][1]["children"] = roots, [] if 2 in roots else [2]
    world, level = open_level(file)
    assert world.query(sr.Animator).count() == world.query(sr.Visual).count() == 1
    for clip in "lean", "grow":
        wanted = np.sort(load(level.path).to_mesh(clip, 0.7).positions, axis=0)
        assert np.allclose(vertices(world, clip, 0.7), wanted, atol=1e-5)


def test_a_collider_and_a_lamp_follow_an_animated_node(open_level):
    file, world = Gltf(), sr.World()
    file["extensions"] = {LIGHTS: {"lights": [{"type": "point"}]}}
    file.add(
        "nodes",
        name="Lift-boxcol",
        mesh=cube(file),
        translation=[5, 1, 0],
        children=[1],
        extras={"+Animator.clip": "up"},
    )
    file.add("nodes", name="Lamp", translation=[0, 2, 0], extensions={LIGHTS: {"light": 0}})
    file.clip("up", (0, "translation", "LINEAR", [0, 2], [(5, 1, 0), (5, 5, 0)]))
    for plugin in sr.Assets(), sr.Animations():
        world.install(plugin)
    world, level = open_level(file, world=world)
    followers = [level["Lift-boxcol/node"], level["Lamp"]]
    assert world.has(followers[0], sr.Box) and world.has(followers[1], sr.PointLight)
    assert np.allclose(sr.world_transform(world, followers).position, [(5, 1, 0), (5, 3, 0)])
    world.step(1)
    assert np.allclose(sr.world_transform(world, followers).position, [(5, 3, 0), (5, 5, 0)])


def test_instances_are_children_that_get_what_their_node_asks_for(open_level):
    file, places = Gltf(), np.arange(3000).reshape(-1, 3)
    file.add(
        "nodes",
        name="Coins-boxcol",
        mesh=cube(file),
        extensions=copies(file, *places),
        extras={"+Lever.pulls": 3},
    )
    world, level = open_level(file)
    coins = level.entities[1:]
    assert np.array_equal(world.read(coins, sr.Transform).position, places)
    assert (world.read(coins, sr.Parent).entity == level["Coins-boxcol"]).all()
    assert (world.read(coins, Lever).pulls == 3).all() and len(set(world.read(coins, sr.Visual).model)) == 1
    assert [world.query(each).count() for each in (Lever, sr.Box, sr.Visual, sr.Identity)] == [1000] * 3 + [1]


@pytest.mark.parametrize(
    ("light", "options"),
    [
        ({"type": "directional", "intensity": math.pi / 2}, {}),
        ({"type": "directional", "intensity": 683 * math.pi / 2}, {}),
        ({"type": "point", "intensity": 2 * math.pi}, {}),
        ({"type": "spot", "intensity": 200, "spot": {"innerConeAngle": 0.5}}, {"white_lux": 100}),
    ],
)
def test_each_light_makes_a_white_wall_half_white_through_the_file_s_camera(open_level, gpu, light, options):
    file = Gltf()
    file["extensions"] = {LIGHTS: {"lights": [light]}}
    file.add(
        "nodes", mesh=file.quad(material=file.add("materials", pbrMetallicRoughness={"metallicFactor": 0}))
    )
    lens = file.add("cameras", type="perspective", perspective={"yfov": 0.1, "znear": 0.1})
    plain = {"+Camera.tone_mapping": "none"}
    file.add("nodes", translation=[0, 0, 2], camera=lens, extensions={LIGHTS: {"light": 0}}, extras=plain)
    world, _ = open_level(file, **options)
    world.set_resource(sr.AmbientLight(intensity=0))
    assert np.allclose(sr.Renderer(world).render((4, 4)).color, 188, atol=5)


def test_only_the_first_camera_draws_and_not_over_the_game_s(open_level):
    file = Gltf()
    file.add("cameras", type="orthographic", orthographic={"xmag": 4, "ymag": 3, "znear": 0, "zfar": 50})
    file["nodes"] = [{"camera": 0}, {"camera": 0, "extensions": {"KHR_node_visibility": {"visible": False}}}]
    world, level = open_level(file)
    level.reload()
    assert world.is_enabled(level.entities, sr.Camera).tolist() == [True, False]
    camera = world.read(level["node0"], sr.Camera)
    assert (camera.orthographic, camera.height, camera.far) == (True, 6, 50)
    assert not world.read(level["node1"], sr.Visibility).visible
    assert not world.is_enabled(open_level(file, world=world)[1].entities, sr.Camera).any()


def test_names_choose_colliders_and_the_option_covers_the_rest(open_level):
    file = Gltf()
    wanted = {
        "a-col": (sr.MeshShape, sr.Visual),
        "b-COLONLY.001": (sr.MeshShape,),
        "c-convcolonly": (sr.Hull,),
        "d-rigid": (sr.Hull, sr.Body, sr.Visual),
        "e-nocol": (sr.Visual,),
        "f-column": (sr.Box, sr.Visual),
    }
    file["nodes"] = [{"name": name, "mesh": 0} for name in wanted] + [{"name": "flat-convcol", "mesh": 1}]
    cube(file), file.quad()
    world, level = open_level(file, colliders="box")
    kinds = sr.MeshShape, sr.Hull, sr.Box, sr.Body, sr.Visual
    assert {name: tuple(each for each in kinds if world.has(level[name], each)) for name in wanted} == wanted
    assert world.read(level["d-rigid"], sr.Hull).polyhedron.volume == pytest.approx(1)
    assert world.has(level["flat-convcol"], sr.MeshShape)


def furnished():
    file = robot()
    file["extensions"] = {LIGHTS: {"lights": [{"type": "spot", "range": 7, "color": [1, 0, 0]}]}}
    pointer = {"name": "Door-col", "type": "Object"}
    asked = {
        "prefab": "Switch",
        "+Lever.door": pointer,
        "+Lever": {"reach": [1, 2, 3]},
        "note": {"a": [1, None]},
    }
    file["scenes"][0]["extras"] = {"music": "calm"}
    file["scenes"][0]["nodes"] += [
        file.add("nodes", name="Door-col", mesh=cube(file), translation=[1, 0, 0]),
        file.add(
            "nodes", name="Knob", translation=[2, 0, 0], extras=asked, extensions={LIGHTS: {"light": 0}}
        ),
        file.add("nodes", name="Posts", mesh=2, extensions=copies(file, (0, 0, 1), (0, 0, 2))),
    ]
    return file


@pytest.fixture
def prefabs(tmp_path):
    text = "Switch : Switch\n  Lever\n    pulls 4\n    reach 9\n"
    text += "  SpotLight\n    range 2\n  Transform\n    position 9\n"
    (tmp_path / "prefabs.txt").write_text(text)
    return sr.Prefabs(tmp_path / "prefabs.txt")


def test_extras_override_a_prefab_which_overrides_the_node_and_all_is_saved(open_level, prefabs, tmp_path):
    first, level = open_level(file := furnished(), prefabs)
    first.save(tmp_path / "a.save")
    (world := sr.World()).load(tmp_path / "a.save")
    (knob,) = level.of_type("Switch").tolist()
    lever, light = world.read(knob, Lever), world.read(knob, sr.SpotLight)
    assert (lever.door, lever.pulls, lever.reach.tolist()) == (level["Door-col"], 4, [1, 2, 3])
    assert light.range == 2 and light.color[1] == 0 and world.read(knob, sr.Transform).position[0] == 2
    assert world.read(knob, sr.GltfExtras).values == file["nodes"][5]["extras"] and level.extras == {
        "music": "calm"
    }
    assert np.array_equal(vertices(world), vertices(first))


def test_a_reload_applies_what_changed_and_keeps_the_rest(open_level, prefabs):
    world, level = open_level(file := furnished(), prefabs)
    door, knob, count = level["Door-col"], level["Knob"], len(world)
    world.write(knob, sr.Transform(position=(7, 7, 7)))
    file["nodes"][4]["translation"], file["nodes"][6]["extensions"] = [3, 0, 0], copies(file, (0, 0, 1))
    file.save(level.path)
    level.reload()
    assert (
        world.read([door, knob], sr.Transform).position[:, 0].tolist() == [3, 7] and len(world) == count - 1
    )
    level.unload()
    assert not len(world)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"extras": {"+Levr": True}}, r"node:6: 'Posts' has no component 'Levr'. Did you mean 'Lever'"),
        ({"extras": {"+Lever.pulls": "many"}}, "node:6: .*Lever.pulls"),
        ({"extras": {"prefab": "Swich"}}, "no prefab 'Swich'. Did you mean"),
        ({"extensions": {LIGHTS: {"light": 3}}}, r"nodes\[6\]: it refers to lights\[3\]"),
        ({"camera": 0}, r"nodes\[6\]: Camera.fov"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(open_level, prefabs, change, reason):
    world, level = open_level(file := furnished(), prefabs)
    before = world.state_hash()
    file.add("cameras", type="perspective", perspective={"yfov": 0, "znear": 1})
    file["nodes"][6] |= {"extensions": {}, **change}
    file.save(level.path)
    for attempt in level.reload, lambda: sr.GltfLevel(world, level.path, prefabs):
        with pytest.raises(sr.SerriedError, match=rf"a\.glb.*{reason}"):
            attempt()
    assert world.state_hash() == before


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


def test_any_wrong_value_gives_our_error_and_an_untouched_world(open_level, prefabs, rounds=100):
    rng, whole, refused = np.random.default_rng(0), furnished(), 0
    wrong = [None, -1, 0, 1, 2, 5, 1e29, 10**40, math.nan, "", "x", [], {}, True, [0, 0, 0], {"name": 1}]
    for _ in range(rounds):
        file, world = copy.deepcopy(whole), sr.World()
        places = list(places_in({key: file[key] for key in ("nodes", "extensions", "scenes", "skins")}))[1:]
        owner, key = places[rng.integers(len(places))]
        owner[key] = wrong[rng.integers(len(wrong))]
        with contextlib.suppress(sr.SerriedError):
            open_level(file, prefabs, world=world, colliders="hull")
            continue
        refused += 1
        assert not len(world)
    assert 0 < refused < rounds


def test_the_example_s_chest_lands_on_its_floor(capsys):
    blender_level.main()
    assert capsys.readouterr().out == "29 entities. A chest worth 50 came to rest 0.5 m up.\n"
