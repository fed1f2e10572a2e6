"""Games that are written in classes."""

import contextlib
import random

import pytest

import serried as sr
from tests.systems.network.links import BINDINGS, Air, Table


class Shot(sr.EntityState):
    def on_create(self, entity):
        self.entity.set_timer(0, 7)

    def on_timer(self, index):
        self.area.state.landed.append(self.game.ticks)
        self.entity.destroy()


class Runner(sr.EntityState):
    def __init__(self, number):
        self.number, self.dice = number, random.Random(number)

    def on_step(self):
        keys = self.game.input
        self.entity.position.x += keys.axis("push", pad=self.number) * self.dice.random()
        if keys.started("fire", pad=self.number):
            self.area.create_entity(Shot())


class Track(sr.AreaState):
    def __init__(self, lap=0):
        self.lap, self.landed = lap, []

    def on_create(self, area):
        for number in range(3):
            area.create_entity(Runner(number))

    def on_step(self):
        if len(self.landed) >= 4:
            self.game.storage.set(f"lap {self.lap}", self.landed)
            self.game.set_area(Track(self.lap + 1))


def new_game(folder, state):
    game = sr.Game(headless=True, bindings=BINDINGS, data_folder=folder)
    game.set_area(state)
    return game


@pytest.fixture(autouse=True)
def _no_naps(monkeypatch):
    monkeypatch.setattr("serried.game.game._NETWORK_NAP", 0)


def test_states_timers_and_changes_of_area_stay_in_step_and_a_late_joiner_gets_them(tmp_path):
    games = [new_game(tmp_path / str(number), Track()) for number in range(3)]
    table = Table(games[0], players=3, start_with=2)
    table.join(games[1])
    table.play(100)
    joined_in = games[0].current_area.state.lap
    table.join(games[2])
    table.play(100)
    assert len(table.finish()) == 1 and table.host.statistics["repeated"] > 20
    seen = [(game.ticks, game.current_area.state.lap, game.current_area.state.landed) for game in games]
    assert seen[0] == seen[1] == seen[2] and seen[0][1] > joined_in > 0 and games[2].network.player == 2
    assert games[0].storage.get("lap 0") == games[1].storage.get("lap 0")


class Room(sr.AreaState):
    def __init__(self, path):
        self.path = path

    def on_create(self, area):
        self.level = self.path and sr.Level(area.world, self.path)


@pytest.mark.parametrize("path", ["room.txt", "../private.txt"])
def test_a_host_can_make_a_guest_read_only_the_games_own_files(path, tmp_path, monkeypatch):
    (tmp_path / "game").mkdir()
    monkeypatch.chdir(tmp_path / "game")
    (tmp_path / "game" / path).write_text("Lamp : Light\n    Transform\n")
    host, guest = new_game(tmp_path, Room(path)), new_game(tmp_path, Room(None))
    (table := Table(host)).join(guest)
    if path == "room.txt":
        table.play(60)
        assert guest.current_area.state.level["Lamp"] == host.current_area.state.level["Lamp"]
    else:
        with pytest.raises(sr.NetworkError, match=r"private\.txt' is outside this game's folders"):
            table.play(60)


def test_games_that_watch_their_levels_are_the_same_game(tmp_path):
    class Watched(sr.AreaState):
        def on_setup(self, area):
            for _ in range(2):
                sr.Level(area.world, tmp_path / "room.txt").watch()

    (tmp_path / "room.txt").write_text("Lamp : Light\n    Transform\n")
    (table := Table(new_game(tmp_path, Watched()))).join(new_game(tmp_path, Watched()))
    table.play(40)
    assert len(table.finish()) == 1


def test_voxel_players_walk_and_look_about_in_step(tmp_path):
    class Quarry(sr.AreaState):
        def on_create(self, area):
            (ground := sr.SparseVoxels())[-20:20, -1, -20:20] = 1
            area.world.install(sr.VoxelWorld(ground))
            self.players = area.world.spawn_batch(
                2, sr.Transform((0, 1, 0)), sr.VoxelPlayer, sr.Player([0, 1])
            )
            self.game.input.pointer_lock = True

    host, guest = (new_game(tmp_path, Quarry()) for _ in range(2))
    (table := Table(host)).join(guest)
    table.play(30, fidgets=False)
    guest.input.tap(sr.MouseButton.LEFT), guest.input.move_mouse(100, 50), guest.input.press(sr.Key.W)
    table.play(30, fidgets=False)
    assert len(table.finish()) == 1
    world, players = host.current_area.world, host.current_area.state.players
    looks, depths = world.read(players, sr.VoxelPlayer), world.read(players, sr.Transform).position[:, 2]
    assert [*looks.yaw, *looks.pitch] == pytest.approx([0, -0.3, 0, -0.15]) and depths[0] == 0 > depths[1]


class Vigil(sr.AreaState):
    """It ends the game unless player 1 is pushing by tick 30."""

    def on_step(self):
        if self.game.ticks == 30 and not self.game.input.down("push", pad=1):
            self.game.close()


@pytest.mark.parametrize("pushes", [True, False])
def test_the_end_of_a_game_waits_until_its_tick_is_confirmed(pushes, tmp_path):
    games = [new_game(tmp_path, Vigil()) for _ in range(2)]
    table = Table(games[0], Air(delay=0.1, loss=0))
    guest = table.join(games[1])
    table.air.while_waiting.append(lambda: table.host._peer.hear())
    for _ in range(90):
        if guest.tick == 27 and pushes:
            games[1].input.press(sr.Key.D)
        if running := [each for each in table.seated if not each.is_closed]:
            table.play(1, *running, fidgets=False)
    if pushes:
        assert table.host.statistics["repeated"] and min(game.ticks for game in games) > 40
    else:
        assert [(game.ticks, game.current_area, game.network) for game in games] == [(31, None, None)] * 2


def test_a_script_is_refused_since_it_cannot_be_rewound(tmp_path):
    class Cutscene(sr.AreaState):
        def on_create(self, area):
            area.start_script(None for _ in range(9))

    (game := new_game(tmp_path, Cutscene())).install(sr.Network.sync_test())
    with pytest.raises(sr.SerriedError, match="a rollback cannot rewind"):
        game.tick()


class Gambler(sr.EntityState):
    """Nothing that it holds reaches a table."""

    not_saved = "calls"

    def __init__(self, draw):
        self.draw, self.bag, self.calls, self.frames, self.turned = draw, {"coins": [0]}, 0, 0, 0
        self.charms, self.itself = set(), self

    def on_step(self):
        self.calls += 1
        self.turned += self.game.input.wheel.y
        self.charms |= {Shot(), Shot()}
        if self.game.ticks == 5:
            self.bag["coins"].append(self.draw())


@pytest.mark.parametrize("is_hidden", [False, True])
def test_the_sync_test_names_an_attribute_that_differs_and_spares_what_is_local(is_hidden, tmp_path):
    (game := new_game(tmp_path, Track())).tick()
    gambler = game.current_area.create_entity(Gambler(random.random if is_hidden else lambda: 4))
    game.install(network := sr.Network.sync_test(ticks=3))
    with pytest.raises(sr.Desync) if is_hidden else contextlib.nullcontext():
        for _ in range(12):
            game.input.scroll(1)
            game.tick()
            gambler.state.frames += 1  # As `on_draw` may.
    assert [each[:4] for each in network.desyncs] == [(4, gambler.id, "Gambler", "bag['coins']")] * is_hidden
