from pathlib import Path

import numpy as np
import pytest

import serried as sr

GOLDEN = Path(__file__).with_name("version_1.replay")


@sr.component(name="replays.Walker")
class Walker:
    place: sr.array(sr.i32, 2, 2)
    note: str = ""
    look: sr.Texture | str | None = None
    is_awake: bool = True


@sr.component(name="replays.Marked")
class Marked:
    pass


@sr.resource(name="replays.Tally")
class Tally:
    count: sr.i32 = 0


@sr.message(name="replays.Shout")
class Shout:
    loudness: sr.i32 = 0


def walk(walker: Walker, keys: sr.Input, time: sr.Time) -> None:
    walker.place[:, 0, 0] += keys.down(sr.Key.D) + round(time.dt * 60)


def start(meddling=None, at=5):
    world = sr.World()
    world.install(sr.Input())
    world.add_system(walk)
    ids = [*world.spawn_batch(20, Walker, Marked).tolist(), *world.spawn_batch(20, Walker).tolist()]

    def meddle(time: sr.Time) -> None:
        if meddling and time.step == at:
            meddling(world, ids)

    world.add_system(meddle)
    return world, ids


def recorded(**options):
    world, _ = start()
    replay, keys = sr.Replay.record(world, **options), world.resource(sr.Input)
    for step in range(12):
        (keys.release if step % 3 else keys.press)(sr.Key.D)
        world.step((1 + step % 2) / 60)
    replay.stop()
    world.step()
    return replay


def test_a_replay_reaches_the_same_hash_from_memory_and_from_a_file_of_this_version(tmp_path):
    (replay := recorded()).save(tmp_path / "run.replay")
    for each in replay, sr.Replay.load(tmp_path / "run.replay"), sr.Replay.load(GOLDEN):
        world, ids = start()
        world.resource(sr.Input).press(sr.Key.D)
        assert each.verify(world) is None and len(each) == 12
        assert world.get(ids[0], Walker).place[0, 0] == 4 + 18


def nudge(world, ids):
    for entity in ids[33], ids[7]:
        world.get(entity, Walker).place = world.get(entity, Walker).place + np.diag([0, 1])


@pytest.mark.parametrize(
    ("meddling", "index", "component", "field", "words"),
    [
        (nudge, 7, "Walker", "place", "entity 7v1 differs in"),
        (lambda world, ids: world.write(ids[30], Walker(note="x")), 30, "Walker", "note", "now 'x'"),
        (lambda world, ids: world.write(ids[3], Walker(look="grass")), 3, "Walker", "look", "grass"),
        (lambda world, ids: world.write(ids[39], Walker(is_awake=False)), 39, "Walker", "is_awake", "False"),
        (lambda world, ids: world.despawn(ids[9]), 9, "", "", "9v1 is missing"),
        (lambda world, ids: ids.append(world.spawn(Walker)), 40, "", "", "alive, and was not"),
        (lambda world, ids: world.remove(ids[4], Marked), 4, "Marked", "", "in having"),
        (lambda world, ids: world.disable(ids[5], Marked), 5, "Marked", "@enabled", "enabled"),
        (lambda world, ids: world.set_resource(Tally(3)), None, "Tally", "count", "the resource"),
        (lambda world, ids: world.send(Shout(2)), None, "Shout", "loudness", "the message"),
    ],
)
def test_a_mismatch_names_the_first_step_entity_and_field(meddling, index, component, field, words):
    world, ids = start(meddling)
    mismatch = recorded().verify(world)
    entity = sr.NO_ENTITY if index is None else ids[index]
    assert mismatch[:4] == (5, entity, component and f"replays.{component}", field)
    assert words in str(mismatch) and world.resource(sr.Time).step == 6
    assert not world.resource(sr.Input).is_replaying


def test_beyond_its_budget_a_replay_still_gives_the_step_and_field():
    mismatch = recorded(detail_bytes=0).verify(start(nudge)[0])
    assert mismatch[:4] == (5, sr.NO_ENTITY, "replays.Walker", "place")


def test_one_bit_of_a_float_is_found_among_many_after_a_restore():
    world = sr.World()
    ids = world.spawn_batch(5000, sr.Transform(np.random.default_rng(0).normal(size=(5000, 3))))
    before, replay = world.snapshot(), sr.Replay.record(world)
    world.step()
    for entity in ids[::499].tolist():
        world.restore(before)
        position = world.get(entity, sr.Transform).position
        position.z = np.nextafter(np.float32(position.z), np.float32(9))
        assert replay.verify(world)[:4] == (0, entity, "Transform", "position")


def test_a_game_is_followed_across_its_areas():
    class Room(sr.AreaState):
        def __init__(self, stride):
            self.stride = stride

        def on_step(self):
            if self.game.input.started(sr.Key.ENTER):
                self.game.set_area(Room(self.stride))
            self.area.camera.position.x += self.stride if self.game.ticks == 4 else 1

    games = [sr.Game(headless=True) for _ in range(3)]
    for game, stride in zip(games, (1, 1, 2), strict=True):
        game.set_area(Room(stride))
    replay = sr.Replay.record(games[0])
    for tick in range(6):
        games[0].input.tap(sr.Key.ENTER if tick == 2 else sr.Key.A)
        games[0].tick()
    assert replay.verify(games[1]) is None and games[1].current_area.camera.position.x == 3
    assert replay.verify(games[2])[:4] == (4, games[2].current_area.camera.id, "Transform", "position")


def test_what_is_not_a_replay_is_refused_by_name(tmp_path):
    path, whole = tmp_path / "bad.replay", GOLDEN.read_bytes()
    for data in b"", b"hello", whole[:-9], whole[:99] + b"?" + whole[100:], sr.World().snapshot():
        path.write_bytes(data)
        with pytest.raises(sr.SerriedError, match=r"bad\.replay"):
            sr.Replay.load(path)
    with pytest.raises(sr.SerriedError, match=r"install an sr\.Input"):
        recorded().verify(sr.World())
    with pytest.raises(sr.SerriedError, match=r"sr\.World or an sr\.Game"):
        sr.Replay.record("a world")
