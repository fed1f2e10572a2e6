import json

import pytest

import serried as sr


def events_of(trace, folder):
    trace.save(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def test_systems_nest_in_steps_with_the_times_that_they_report(tmp_path):
    world, trace = sr.World(), sr.Trace()
    world.install(trace)
    always = world.add_system(lambda: sum(range(999)), name="always")
    world.add_system(lambda: None, name="seldom", every=2)
    with trace.span("both"):
        world.step()
        world.step()
    events = events_of(trace, tmp_path)
    assert [each["name"] for each in events] == ["both", "step", "always", "step", "always", "seldom"]
    assert [each["args"].get("step") for each in events] == [None, 0, 0, 1, 1, 1]
    assert all(each["ph"] == "X" and {"pid", "tid"} <= each.keys() for each in events)
    for outer, inner in (0, 1), (0, 3), (1, 2), (3, 4), (3, 5):
        a, b = events[outer], events[inner]
        assert a["ts"] <= b["ts"] and b["ts"] + b["dur"] <= a["ts"] + a["dur"]
    assert events[2]["dur"] + events[4]["dur"] == pytest.approx(always.total_seconds * 1e6, abs=0.01)


def test_a_trace_follows_a_games_areas_and_frames_and_keeps_the_latest(gpu, tmp_path):
    game, trace = sr.Game(headless=True, samples=1), sr.Trace(limit=5)
    game.install(trace)
    for mistake, words in (sr.Trace(), "already installed"), (sr.Trace, "not a plugin"):
        with pytest.raises(sr.SerriedError, match=words):
            game.install(mistake)
    game.tick()
    trace.clear()
    assert events_of(trace, tmp_path) == []
    game.set_area(sr.AreaState())
    game.tick()
    game.render((8, 8))
    assert [each["name"] for each in events_of(trace, tmp_path)] == [
        "frame",
        "gather",
        "cull",
        "pose",
        "draw",
    ]


def test_what_a_user_holds_prints_as_what_it_is(gpu):
    game = sr.Game(headless=True, samples=1)
    game.tick()
    area, world = game.current_area, game.current_area.world
    held = [game, game.input, game.input.bindings, game.speakers, game.renderer, game.assets, game.storage]
    held += [area, area.camera, area.scene, area.create_entity(sr.EntityState()), world, world.assets]
    held += [world.query(sr.Transform), world.get(area.camera.id, sr.Camera), world.resource(sr.Time)]
    held += [*world.systems.values(), world.subscribe(sr.Line), *next(iter(world.query(sr.Transform)))]
    held += [
        sr.Graphics(),
        sr.Pacer(),
        sr.Video(),
        sr.Mesh.cube(),
        sr.Material(),
        sr.SphereMask(1),
        sr.Physics(),
    ]
    held += [game.render((4, 4)), sr.Trace(), sr.Replay.record(world), game.resources, game.profiles]
    held += [sr.Animations(), sr.Cameras(), sr.Characters(), sr.ai.Minds(), sr.things.Things()]
    held += [sr.Space(world), sr.Neighbours(world), sr.ai.NavGrid([[1, 1]]).flow_field((0.5, 0, 0.5))]
    assert [text for text in map(repr, held) if " at 0x" in text or len(text) > 600] == []
