"""Areas that build themselves in `on_create`, as the other pages show, are saved with no more code."""

import collections
import dataclasses
import datetime
import decimal
import fractions
import functools
import gc
import weakref

import pytest

import serried as sr
from serried import things
from serried.ecs.plugin import digest_of
from serried.ecs.saving.assets import AssetWriter
from serried.kernels.machine_code import Entry
from tests.assets.gltf_writer import robot
from tests.facade.test_saved_games import edited, reloaded, started
from tests.project.specimens import one_of_each_asset


@sr.message
class Knock:
    pass


class Winding(sr.Behaviour):
    turns: sr.i32 = 0
    knocks: sr.i32 = 0

    def update(self, dt):
        self.turns += 1

    @sr.receives(Knock)
    def answer(self, knock):
        self.knocks += 1


class Built(sr.AreaState):
    def __init__(self, build):
        self.build = build

    def on_create(self, area):
        self.made = vars(self).pop("build")(area)


def both_go_on_alike(game, ticks=3):
    other = reloaded(game)
    for each in (game, other) * ticks:
        each.tick()
    assert other.current_area.world.state_hash() == game.current_area.world.state_hash()
    return other.current_area


@pytest.fixture
def prefabs(tmp_path):
    (tmp_path / "prefabs.txt").write_text("Clock : Toy\n    Transform\n    Winding\n")
    (tmp_path / "grid.txt").write_text("c.c\n.c.\n")
    (tmp_path / "room.txt").write_text("Old : [Clock]\nNew : [Clock]\n")
    return sr.Prefabs(tmp_path / "prefabs.txt")


def test_a_level_knows_its_entities_and_its_behaviours_run(tmp_path, prefabs):
    def build(area):
        area.world.despawn(area.world.spawn_batch(5, sr.Transform)[1:])  # So a load would give other ids.
        grid = sr.Level(
            area.world, tmp_path / "grid.txt", prefabs, legend=sr.Legend({"c": "Clock", ".": None})
        )
        return sr.Level(area.world, tmp_path / "room.txt", prefabs), grid

    game = started(Built(build))
    room, grid = game.current_area.state.made
    game.current_area.world.despawn(room["Old"])
    game.current_area.world.send(Knock())
    area = both_go_on_alike(game)
    again, squares = area.state.made
    assert again.entities.tolist() == [room["New"]] and squares.entities.tolist() == grid.entities.tolist()
    assert again.prefabs is squares.prefabs and again.world is area.world
    assert area.world.read(again["New"], Winding) == Winding(turns=4, knocks=1)
    again.reload()
    assert len(again) == 2 and again["New"] == room["New"]
    data, before = game.to_bytes(), game.current_area
    (tmp_path / "room.txt").unlink()
    with pytest.raises(sr.SerriedError, match=r"room\.txt"):
        game.from_bytes(data)
    assert game.current_area is before


def test_a_gltf_level_comes_back_with_its_options(tmp_path):
    path = robot().save(tmp_path / "robot.gltf")
    game = started(Built(lambda area: sr.GltfLevel(area.world, path, colliders="box", white_lux=50)))
    level, again = game.current_area.state.made, both_go_on_alike(game).state.made
    assert again.entities.tolist() == level.entities.tolist()
    again.reload()
    assert again.world.query(sr.Box).count() == level.world.query(sr.Box).count() > 0


def test_an_asset_of_any_class_comes_back_from_an_attribute_alone():
    def contents(asset):
        writer = AssetWriter()
        writer.with_state(asset, writer.reference(asset))
        return type(asset), digest_of({"contents": writer.contents, "states": writer.states})

    assets = one_of_each_asset()
    again = reloaded(started(Built(lambda area: assets))).current_area.state.made
    assert list(map(contents, again)) == list(map(contents, assets))


def test_a_navigation_mesh_that_no_agent_holds_answers_after_a_load():
    def build(area):
        area.world.spawn(sr.Plane())
        return sr.ai.NavMesh.bake(area.world)

    assert len(reloaded(started(Built(build))).current_area.state.made.find_path((0, 0, 0), (3, 0, 0))) == 2


def test_a_forged_file_cannot_construct_the_engines_inner_records():
    def forge(document):
        (classes := document["game"]["classes"]).append([Entry.__module__, "Entry"])
        document["game"]["objects"].append(["constructed", len(classes) - 1, [None, {}]])

    game = started(Built(lambda area: None))
    with pytest.raises(sr.SerriedError, match="cannot hold a Entry"):
        game.from_bytes(edited(game.to_bytes(), forge))


def test_what_on_setup_made_is_not_made_twice(tmp_path, prefabs):
    class Room(sr.AreaState):
        def on_setup(self, area):
            self.level = sr.Level(area.world, tmp_path / "room.txt", prefabs)

        def on_create(self, area):
            self.levels = [self.level]

    state = reloaded(started(Room())).current_area.state
    assert state.levels[0] is state.level


@pytest.mark.parametrize("kind", ["none", "lists", "files"])
def test_things_keep_their_prefabs(kind, prefabs):
    def build(area):
        look = sr.Visual(sr.Mesh.cube(1))
        area.world.spawn(look)
        area.world.install(things.Things({"none": None, "lists": {"Clock": [look]}, "files": prefabs}[kind]))
        if kind != "none":
            area.world.spawn(sr.Transform, things.Spawner("Clock", rate=40))

    game = started(Built(build))
    area = both_go_on_alike(game, ticks=6)
    assert kind == "none" or area.world.query(sr.Visual if kind == "lists" else Winding).count() > 2


class Quarry(sr.AreaState):
    folder = None

    def on_create(self, area):
        self.hills = sr.Noise(seed=3, scale=0.7)
        kinds = sr.VoxelKinds(colors=["red", "blue"], non_solid=[2])
        self.chunks = sr.Chunks(self.generate, size=4, height=4, kinds=kinds, folder=self.folder)
        self.ground = sr.VoxelWorld(self.chunks, gravity=(0, -26, 0), workers=0)
        area.world.install(self.ground)
        self.chunks[1, 3, 1] = 2

    def generate(self, cells, x, z):
        cells[: int(32 + 20 * self.hills(x, z))] = 1


def test_voxels_keep_their_edits_their_kinds_and_their_generator():
    game = started(Quarry())
    area = both_go_on_alike(game)
    state, chunks = area.state, game.current_area.state.chunks
    assert state.ground is area.world.resource(sr.VoxelWorld) and state.ground.voxels is state.chunks
    assert state.chunks[1, 3, 1] == 2 and state.chunks.kinds.non_solid.tolist() == [2]
    assert (state.chunks[-8:8, 0:4, -8:8] == chunks[-8:8, 0:4, -8:8]).all()


def test_a_file_never_chooses_a_folder_for_chunks(tmp_path):
    (state := Quarry()).folder = tmp_path
    with started(state) as game, pytest.raises(sr.SerriedError, match=r"VoxelWorld.*folder.*on_setup"):
        game.to_bytes()
    state.chunks.close()


def test_a_forged_file_cannot_give_chunks_a_folder_or_make_a_plugin_that_writes(tmp_path):
    game, elsewhere = started(Quarry()), tmp_path / "elsewhere"

    def name_a_folder(document):
        for kind, cls, contents in document["game"]["objects"]:
            if kind == "asset" and document["game"]["classes"][cls][1] == "Chunks":
                contents[0]["folder"] = str(elsewhere)

    def add_a_storage(document):
        (classes := document["game"]["classes"]).append([sr.Storage.__module__, "Storage"])
        attributes = "dict", [["path", str(elsewhere)]]
        document["game"]["wiring"].append(["plugin", len(classes) - 1, ["attributes", attributes]])

    data = game.to_bytes()
    assert edited(data, name_a_folder) != edited(data, len)
    game.from_bytes(edited(data, name_a_folder))
    game.current_area.state.chunks.flush()
    assert not elsewhere.exists() and game.current_area.state.chunks.folder is None
    with pytest.raises(sr.SerriedError, match="Storage is not a plugin that a saved game can make"):
        game.from_bytes(edited(data, add_a_storage))


heard = []


def hear(knock):
    heard.append(knock)


def listening(world):
    world.subscribe(Knock, hear)


def test_top_level_functions_are_plugins_subscribers_and_attributes():
    def build(area):
        area.world.install(listening)
        area.world.subscribe(Knock, hear)
        return hear

    game = started(Built(build))
    other = reloaded(game)
    heard.clear()
    other.current_area.world.send(Knock())
    other.tick()
    assert len(heard) == 2 and other.current_area.state.made is hear

    def forged(entry):
        return edited(game.to_bytes(), lambda document: document["game"]["wiring"].insert(0, entry))

    function = ["function", __name__, "hear"]
    for entry in ["plugin", function], ["system", ["partial", function, [1], {}], {}, True]:
        with pytest.raises(sr.SerriedError, match="is not a"):
            other.from_bytes(forged(entry))
    game.current_area.state.made = functools.partial(hear, 1)
    with pytest.raises(sr.SerriedError, match=r"Built\.made is a partial"):
        game.to_bytes()


class Tally:
    def __init__(self):
        self.steps, self.log = 0, []

    def install(self, world):
        self.query, log = world.query(sr.Transform), self.log

        @world.add_system
        def count(time: sr.Time):
            self.steps += 1
            log.append(time.step)


def test_a_plugin_keeps_what_it_has_counted():
    game = started(Built(lambda area: area.world.install(tally := Tally()) or tally))
    tally = both_go_on_alike(game).state.made
    assert (tally.steps, tally.log, tally.query.count()) == (4, [0, 1, 2, 3], 1)


def test_dates_and_exact_numbers_are_plain_data():
    now = datetime.datetime(2020, 2, 29, 1, 2, 3, 4)
    values = [now, now.replace(tzinfo=datetime.UTC), now.date(), now.time(), datetime.timedelta(-3, 2, 1)]
    values += [fractions.Fraction(1, 3), decimal.Decimal("1.10")]
    assert repr(reloaded(started(Built(lambda area: values))).current_area.state.made) == repr(values)


@dataclasses.dataclass
class Moment:
    tick: int
    snapshot: bytes


class Keepsake:
    pass


@pytest.mark.parametrize("record", [lambda *pair: pair, lambda a, b: {"world": b, "tick": a}, Moment])
def test_a_history_of_records_survives_a_restore_and_lets_old_snapshots_go(record):
    game = started(Built(lambda area: collections.deque(maxlen=2)))
    state, world = game.current_area.state, game.current_area.world
    state.keepsake = Keepsake()
    first = weakref.ref(state.keepsake)
    for tick in range(5):
        state.made.append(record(tick, world.snapshot()))
        state.keepsake = None
    history, state.checkpoint = list(state.made), None
    state.checkpoint = 5, world.snapshot()
    state.made.append(record(6, world.snapshot()))
    world.restore(state.checkpoint[1])
    assert state.checkpoint[0] == 5 and state.made[0] is history[1]
    gc.collect()
    assert first() is None


def brighten(light: sr.PointLight):
    light.intensity[:] += 1


class Hall(sr.AreaState):
    def on_create(self, area):
        world = area.world
        world.spawn(sr.PointLight)
        sr.tween(world, area.camera.id, 1, sr.Transform(position=(3, 0, 10)))
        world.systems["run_tweens"].enabled = False
        world.remove_system("run_scripts")
        sr.FrameSchedule.of(world).add_system(brighten, every=2)


class HallThatRepeats(Hall):
    def on_load(self):
        sr.FrameSchedule.of(self.area.world).add_system(brighten, every=2)


@pytest.mark.parametrize("cls", [Hall, HallThatRepeats])
def test_systems_of_frames_come_back_and_those_turned_off_or_removed_stay_so(cls):
    world = both_go_on_alike(reloaded(started(cls()))).world
    assert not world.systems["run_tweens"].enabled and not world.has_system("run_scripts")
    assert list(sr.FrameSchedule.of(world).systems) == ["brighten", "gather", "cull", "pose", "draw"]


def test_a_lambda_among_the_systems_of_frames_is_refused_by_name():
    game = started(
        Built(lambda area: sr.FrameSchedule.of(area.world).add_system(lambda: 0, name="glow").name)
    )
    with pytest.raises(sr.SerriedError, match="the system 'glow' cannot be saved"):
        game.to_bytes()


def test_a_save_from_an_earlier_phase_leaves_the_systems_of_the_games_own_phase_on():
    game, runs = started(Built(lambda area: None)), []
    game.add_system(lambda: runs.append("start"), phase=sr.Phase.GAME_INIT, name="start")
    game.add_system(lambda: runs.append("main"), phase=sr.Phase.MAIN, name="main")
    data = game.to_bytes()
    game.advance_phase()
    game.tick()
    game.from_bytes(data)
    game.tick()
    assert runs == ["main", "main"]
