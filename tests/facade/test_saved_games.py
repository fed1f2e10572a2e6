"""Saved games and snapshots, against a game that ran straight through."""

import collections
import random
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import serried as sr
from serried import gui
from serried.game.saving.saved_game import states_of
from serried.plugin import digest_of, pack, unpack
from tests.facade.saved_cast import Alarm, Guard, Mood, Pacing, Prize, Purse, Spin, Yard, outcome, played

GOLDEN = Path(__file__).with_name("version_1_game.save")


def states(game):
    return digest_of(states_of(game.current_area))


def started(state):
    game = sr.Game(headless=True)
    game.set_area(state)
    return played(1, game)


def reloaded(game):
    other = sr.Game(headless=True)
    other.from_bytes(game.to_bytes())
    return other


def edited(data, edit):
    document = unpack(data, sr.World().thread_pool)
    edit(document)
    return b"".join(pack(document))


@pytest.fixture(scope="module")
def straight():
    return outcome(played(120))


@pytest.mark.parametrize("moment", [1, 12, 34, 46])
def test_a_loaded_game_goes_on_as_the_saved_one_would(straight, moment):
    game = played(moment)
    other = reloaded(game)
    assert outcome(other) == outcome(game) and states(other) == states(game)
    assert outcome(played(120 - moment, other)) == straight
    assert other.current_area.state.loads == 1
    assert all(other.current_area.state.counts[each] > 1 for each in ("met", "left", "timer", "heard"))


def test_another_process_goes_on_likewise(straight, tmp_path):
    played(50).save(tmp_path / "yard.save")
    program = """if True:
        import sys, serried as sr
        from tests.facade.saved_cast import outcome, played
        game = sr.Game(headless=True)
        game.load(sys.argv[1])
        print(outcome(played(70, game)))
    """
    command = [sys.executable, "-c", program, str(tmp_path / "yard.save")]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert ran.stdout.strip() == straight, ran.stderr


def test_a_snapshot_rewinds_the_same_things_any_number_of_times(straight):
    game = played(30)
    world, before, log = game.current_area.world, outcome(game), game.current_area.state.log
    snapshot, digest = world.snapshot(), states(game)
    for _ in range(2):
        assert outcome(played(90, game)) == straight and states(game) != digest
        world.restore(snapshot)
        assert outcome(game) == before and states(game) == digest
    assert game.current_area.state.log is log


def test_a_state_may_keep_the_snapshot_that_rewinds_it():
    game = played(5)
    area = game.current_area
    area.state.checkpoint, area.state.late = area.world.snapshot(), 1
    for _ in range(2):
        played(3, game)
        area.world.restore(area.state.checkpoint)
    assert game.ticks == 5 and not hasattr(area.state, "late")
    area.state.history = collections.deque()
    for _ in range(3):
        area.state.history.append(played(1, game).current_area.world.snapshot())
    assert [(area.world.restore(area.state.history.pop()), game.ticks)[1] for _ in range(2)] == [8, 7]


def test_a_machine_that_is_first_used_after_a_snapshot_works_after_the_restore():
    game = played(2)
    area = game.current_area
    entity = area.create_entity(sr.EntityState())
    played(1, game)
    snapshot = area.world.snapshot()
    for _ in range(2):
        entity.machine.swap(Pacing(1))
        played(2, game)
        assert entity.machine.state.steps == 2
        area.world.restore(snapshot)


def test_the_golden_file_opens():
    game = sr.Game(headless=True)
    game.load(GOLDEN)
    area = game.current_area
    first, second = area.state.guards
    assert game.ticks == 40 and area.ticks_left(0) == 4 and first.ticks_left(3) == 11
    assert first.state.friend is second and area.find_entities("captain") == [second]
    assert first.machine.state.steps == 40 and len(first.triggers) == 1
    assert isinstance(first.state.purse.prizes[0], Prize) and isinstance(first.state.mood, Mood)
    heard = area.state.counts["heard"]
    game.input.tap(sr.Key.ENTER)
    played(11, game)
    assert area.state.counts["heard"] == heard + 1 and area.state.counts["click"] == 1


def test_attributes_keep_their_types_their_sharing_and_their_cycles():
    game = played(2)
    area, yard = game.current_area, game.current_area.state
    guard, ring, chain = yard.guards[0], [], None
    ring.append({"ring": ring})
    for number in range(3000):
        chain = Purse(number, [chain])
    plain = [
        None, True, 1 << 80, -0.5, "é", b"\0", (1, (2,)), frozenset({1, "a"}), {(1, 2): {3}}, 1j,
        range(1, 9, 2),
        Path("a/b"), sr.Vec3(1, 2, 3), sr.Key.A, Mood.CROSS, Prize("cup", 1), np.float32(2), bytearray(b"x"),
        collections.deque([1], 4), collections.Counter("aab"), collections.OrderedDict(a=1), Guard, Spin(2.0),
    ]  # fmt: skip
    yard.plain, yard.ring, yard.same, yard.chain = plain, ring, ring, chain
    yard.by_entity, yard.reach, yard.loose = (
        {guard: 1},
        guard.mask,
        sr.GroupMask(sr.BoxMask(2), sr.SphereMask(1)),
    )
    yard.live, yard.keys, yard.own = guard.components[sr.Transform], game.input, sr.Material(color="blue")
    yard.machine, yard.voice = guard.machine, area.create_audio(sr.Sound(np.zeros(9)), volume=0.5)
    other = reloaded(game)
    area, yard = other.current_area, other.current_area.state
    guard = area.find_first_entity("guard")
    assert yard.plain == plain and list(map(type, yard.plain)) == list(map(type, plain))
    assert yard.ring is yard.same is yard.ring[0]["ring"] and yard.chain.prizes[0].coins == 2998
    assert yard.by_entity == {guard: 1} and yard.keys is other.input and yard.machine is guard.machine
    assert yard.loose.contains_point((2, 2, 2)) and not yard.loose.contains_point((3, 0, 0))
    assert yard.own.color == sr.Material(color="blue").color and yard.voice.volume == 0.5
    yard.reach.radius, yard.live.position = 4, (7, 7, 7)
    assert guard.mask.radius == 4 and guard.position == (7, 7, 7)
    assert any(
        each.components[sr.Visual].material is yard.paint
        for each in area.scene
        if sr.Visual in each.components
    )


def test_an_entity_that_has_gone_stays_gone_though_its_index_is_in_use():
    game = played(2)
    area = game.current_area
    area.state.lost = lost = area.state.guards.pop()
    lost.destroy()
    played(1, game)
    area.world.spawn_batch(9, sr.Transform)
    yard = reloaded(game).current_area.state
    assert yard.lost.is_destroyed and yard.lost is yard.guards[0].state.friend and "captain" in yard.lost.tags
    with pytest.raises(sr.SerriedError):
        _ = yard.lost.position


class Noted(sr.EntityState):
    def on_create(self, entity):
        self.area.state.note("made")

    def on_load(self):
        self.area.state.note("loaded")

    def on_destroy(self):
        self.area.state.note("ended")
        self.game.set_area(sr.AreaState()) if self.game.ticks == 3 and hasattr(self, "is_hero") else None


def test_entities_that_are_about_to_start_or_to_go_still_do():
    game = played(2)
    area = game.current_area
    doomed, staying = area.create_entity(Noted()), area.create_entity(Noted())
    played(1, game)
    doomed.destroy(), area.create_entity(Noted()), area.state.counts.clear()
    staying.state.is_hero = True
    game.from_bytes(game.to_bytes())
    assert area.state.counts["ended"] == 2 and game.current_area is not area
    counts = game.current_area.state.counts
    assert dict(counts) == {"loaded": 1}
    played(1, game)
    assert (counts["made"], counts["ended"]) == (1, 1) and isinstance(game.current_area.state, Yard)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (lambda: 0, r"Guard\.thing is a lambda"),
        (
            {"a": [0, threading.Lock()]},
            r"entity \d+v\d+: Guard\.thing\['a'\]\[1\] is an object of class lock",
        ),
        (Purse(prizes=(each for each in ())), r"Guard\.thing\.prizes is an object of class generator"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path, value, words):
    game, path = played(2), tmp_path / "yard.save"
    game.save(path)
    before, game.current_area.state.guards[0].state.thing = path.read_bytes(), value
    with pytest.raises(sr.SerriedError, match=rf"yard\.save.*{words}"):
        game.save(path)
    assert path.read_bytes() == before


class Tally:
    def __init__(self, step):
        self.step, self.total = step, 0

    def install(self, world):
        world.add_system(self.count)

    def count(self):
        self.total += self.step


class Wired(sr.AreaState):
    def on_setup(self, area):
        self.lock = threading.Lock()
        area.world.subscribe(Alarm, lambda alarm: self.heard.append("setup"))

    def on_create(self, area):
        self.heard, self.tally = [], Tally(2)
        area.world.install(self.tally)
        area.world.install(sr.Terrains())
        area.world.set_resource(Purse(7))
        self.attach()

    def attach(self):
        self.area.world.subscribe(Alarm, self.hear)
        self.area.world.add_system(self.tick, when=sr.With[sr.Camera], stage=sr.Stage.LAST)
        self.area.world.on_add(Spin, self.spun)

    def hear(self, alarm):
        self.heard.append("method")

    def spun(self, world, ids):
        self.heard.append("hook")

    def tick(self, purse: Purse):
        purse.coins += 1


class Rewired(Wired):
    def on_load(self):
        self.attach()


@pytest.mark.parametrize("kind", [Wired, Rewired])
def test_what_was_attached_to_the_world_comes_back_once(kind):
    game = started(kind())
    game.current_area.world.send(Alarm())
    other = reloaded(reloaded(game))
    world, state = other.current_area.world, other.current_area.state
    world.spawn(Spin)
    other.tick()
    assert sorted(state.heard) == ["hook", "method", "setup"] and world.resource(Purse).coins == 9
    assert list(world.systems) == list(game.current_area.world.systems)
    assert state.tally.total == 4 and not state.lock.locked()


def test_a_subscriber_that_is_a_lambda_is_named():
    game = started(Wired())
    game.current_area.world.subscribe(gui.Clicked, lambda click: None)
    with pytest.raises(sr.SerriedError, match=r"subscriber to Clicked, .*<lambda>.*on_setup"):
        game.to_bytes()
    game = started(Rewired())
    game.current_area.world.subscribe(gui.Clicked, lambda click: None)
    with pytest.raises(sr.SerriedError, match=r"without the subscriber to Clicked, .*<lambda>.*on_load"):
        reloaded(game)


def rename(old, new):
    def edit(document):
        next(each for each in document["game"]["classes"] if each[1] == old)[1] = new

    return edit


def test_a_class_that_was_renamed_or_moved_is_found():
    data = edited(played(2).to_bytes(), rename("Guard", "Watchman"))
    game = sr.Game(headless=True)
    with pytest.raises(sr.SerriedError, match=r"slot 1.*'Watchman'.*renamed_from"):
        game.from_bytes(data, "slot 1")

    class Sentry(Guard):
        renamed_from = "Watchman"

    game.from_bytes(data)
    assert type(game.current_area.find_first_entity("guard").state) is Sentry


def put(*path):
    def edit(document):
        for key in path[:-2]:
            document = document[key]
        document[path[-2]] = path[-1]

    return edit


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data[:-9], "cut off"),
        (lambda data: b"", "empty"),
        (lambda data: data[:99] + b"?" + data[100:], "checksum"),
        (lambda data: sr.World().to_bytes(), "no saved game"),
        (lambda data: edited(data, put("game", "version", 2)), "version 2"),
        (lambda data: edited(data, put("game", "classes", 0, ["subprocess", "Popen"])), "'Popen'"),
        (lambda data: edited(data, put("game", "classes", 0, ["serried.game.game", "Game"])), "Game is not"),
        (lambda data: edited(data, put("game", "objects", 0, 2, "log", ["@", -1])), "Yard: attribute 'log'"),
        (
            lambda data: edited(data, put("game", "objects", 0, 2, "x", ["method", ["@", 0], "__init__"])),
            "__init__",
        ),
        *(
            (
                lambda data, call=call: edited(data, put("game", "objects", 0, 2, "x", call)),
                "no method 'save'",
            )
            for part in ("game", "world")
            for call in [["partial", ["method", ["part", part], "save"], ["elsewhere"], {}]]
        ),
        (lambda data: edited(data, put("game", "wiring", 0, 1, ["function", "os", "getcwd"])), "'getcwd'"),
        (lambda data: edited(data, put("game", "triggers", 0, 1, 5)), "its triggers"),
        (lambda data: edited(data, put("game", "entities", 0)), "its entities"),
        (lambda data: edited(data, put("resources", "Lost", {})), "'Lost'"),
    ],
)
def test_a_bad_save_names_the_file_and_the_place_and_changes_nothing(tmp_path, spoil, words):
    game, twin = played(9), played(9)
    area = game.current_area
    (tmp_path / "bad.save").write_bytes(spoil(played(3).to_bytes()))
    with pytest.raises(sr.SerriedError, match=rf"bad\.save.*{words}"):
        game.load(tmp_path / "bad.save")
    assert game.current_area is area and outcome(played(5, game)) == outcome(played(5, twin))


def test_any_part_of_a_save_may_be_wrong():
    data, dice, game = played(20).to_bytes(), random.Random(1), sr.Game(headless=True)

    def spoil(document):
        holder, key = document, "game"
        while isinstance(holder[key], list | dict) and holder[key] and dice.random() < 0.85:
            holder = holder[key]
            key = dice.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = dice.choice([None, -1, 1 << 70, "x", [], {}, ["@", 0], [[]], 0.5])

    refused = 0
    for _ in range(40):
        try:
            game.from_bytes(edited(data, spoil), "slot")
        except sr.SerriedError as error:
            refused += 1
            assert "slot" in str(error)
    assert refused > 20


def test_a_callback_saves_and_loads_when_its_tick_has_ended(tmp_path):
    class Quick(sr.AreaState):
        def on_step(self):
            if self.game.input.started(sr.Key.F5):
                self.game.save(tmp_path / "quick.save")
            if self.game.input.started(sr.Key.F9):
                self.game.load(tmp_path / "quick.save")

    game = started(Quick())
    game.input.tap(sr.Key.F5)
    played(6, game).input.tap(sr.Key.F9)
    assert played(1, game).ticks == 2


def test_music_plays_on_after_a_load_that_fails_late():
    game = played(3)
    data = edited(game.to_bytes(), put("game", "triggers", 0, 1, 5))
    game.current_area.create_audio(sr.Sound(np.full(96_000, 0.25)), playing=True, bus="music")

    def level():
        return [(game.tick(), game.speakers.render(1 / 60)[-1, 0])[1] for _ in range(30)][-1]

    assert level() == pytest.approx(0.25, abs=0.01)
    with pytest.raises(sr.SerriedError):
        game.from_bytes(data)
    assert level() == pytest.approx(0.25, abs=0.01)


def test_a_game_that_is_saved_in_its_pause_menu_comes_back_there():
    game = played(3)
    game.paused, game.time_scale = True, 0.5
    other = played(2, reloaded(game))
    assert (other.paused, other.time_scale, other.ticks) == (True, 0.5, 3)


class Retired(Guard):
    def on_destroy(self):
        self.area.state.note("fell", tuple(self.entity.position))


class Dozing(sr.State):
    def exit(self):
        self.area.state.note("woke")


@pytest.mark.parametrize("through", ["save", "snapshot"])
def test_an_entity_that_a_system_has_just_despawned_still_gets_its_last_calls(through):
    game = played(1)
    area = game.current_area
    doomed, (first, second) = area.create_entity(Retired(), (0, 0, 0.3)), area.state.guards
    played(2, game)
    doomed.machine.swap(Dozing()), second.machine.swap(None), second.remove_trigger(second.triggers[0])
    area.world.despawn(doomed.id)
    area.state.log.clear()
    before, data, snapshot = outcome(game), game.to_bytes(), area.world.snapshot()
    after = outcome(played(5, game))
    assert "fell" in after and "woke" in after and f"'left', {first.id}" in after
    game.from_bytes(data) if through == "save" else area.world.restore(snapshot)
    assert outcome(game) == before and outcome(played(5, game)) == after
