import numpy as np
import pytest

import serried as sr
from tests.systems.stage import DT, G, ball, crate, floor, physics_world, position, run, velocity

KINDS = {"begin": sr.ContactBegin, "stay": sr.ContactStay, "end": sr.ContactEnd}


def record(world, entity=None):
    log = []
    for word, kind in KINDS.items():
        world.subscribe(kind, lambda message, word=word: log.append((word, message)), entity=entity)
    return log


def story(log):
    """The words, with each run of stays as one."""
    words = [word for word, _ in log]
    return [word for at, word in enumerate(words) if word != "stay" or words[at - 1] != "stay"]


def test_a_landing_begins_stays_and_ends_once_for_each_side():
    world = physics_world()
    ground, body = floor(world), ball(world, (2, 1.5, 3), mass=2)
    to_body, to_ground = record(world, body), record(world, ground)
    run(world, 90)
    world.write(body, sr.Velocity(linear=(0, 5, 0)))
    run(world, 10)
    assert story(to_body) == story(to_ground) == ["begin", "stay", "end"]
    begin, mirrored = to_body[0][1], to_ground[0][1]
    assert (begin.to, begin.other, mirrored.to, mirrored.other) == (body, ground, ground, body)
    assert begin.normal.tolist() == [0, 1, 0] and mirrored.normal.tolist() == [0, -1, 0]
    assert begin.point == pytest.approx((2, 0, 3), abs=0.01)
    assert begin.impulse == pytest.approx(2 * np.sqrt(2 * G), rel=0.05)
    assert to_body[40][1].impulse == pytest.approx(2 * G * DT, rel=1e-3)


def test_arrays_come_with_the_step_and_messages_with_the_next():
    world = physics_world((0, 0, 0))
    inbox = world.subscribe(sr.ContactBegin)
    a, b = ball(world, (0, 0, 0)), ball(world, (0.8, 0, 0))
    world.step(DT)
    touching = sr.contacts(world)
    assert (touching.a.tolist(), touching.b.tolist(), len(inbox)) == ([a], [b], 0)
    assert touching.depth[0] == pytest.approx(0.2) and touching.normal.tolist() == [[1, 0, 0]]
    assert touching.point[0] == pytest.approx((0.4, 0, 0))
    world.step(DT)
    assert inbox.to.tolist() == [a, b]


@pytest.mark.parametrize("first", [ball, crate])
@pytest.mark.parametrize("second", [ball, crate])
def test_a_contact_is_the_same_from_either_side(first, second):
    def contact(reverse):
        world = physics_world((0, 0, 0))
        for make, place in [(first, (0, 0, 0)), (second, (0.9, 0.2, 0.1))][:: -1 if reverse else 1]:
            world.get(make(world, place), sr.Transform).rotation = sr.axis_angle((1, 2, 3), place[0])
        world.step(DT)
        return sr.contacts(world)

    forward, backward = contact(False), contact(True)
    assert forward.normal[0, 0] > 0.5 and forward.depth[0] > 0.05
    assert forward.normal == pytest.approx(-backward.normal, abs=1e-5)
    assert forward.depth == pytest.approx(backward.depth, abs=1e-5)


def test_a_sensor_reports_and_does_not_push():
    world = physics_world((0, 0, 0))
    zone, body = world.spawn(sr.Box(), sr.Sensor()), ball(world, (-2, 0, 0), velocity=(3, 0, 0))
    log = record(world, zone)
    run(world, 80)
    assert story(log) == ["begin", "stay", "end"] and len(log) == pytest.approx(41, abs=1)
    assert all(message.sensor and message.other == body and message.impulse == 0 for _, message in log)
    assert velocity(world, body).tolist() == [3, 0, 0]


@pytest.mark.parametrize("replaced", [False, True])
def test_a_sensor_hears_the_end_when_what_is_inside_is_despawned(replaced):
    world = physics_world((0, 0, 0))
    zone, body = world.spawn(sr.Box(), sr.Sensor()), ball(world, (0, 0, 0))
    log = record(world, zone)
    run(world, 3)
    world.despawn(body)
    newcomer = ball(world, (0, 0, 0)) if replaced else None  # It takes over the index.
    run(world, 3)
    assert [message.other for word, message in log if word == "end"] == [body]
    assert [message.other for word, message in log if word == "begin"] == [body] + [newcomer] * replaced


def test_a_sensor_notices_a_static_shape_but_two_static_solids_are_no_contact():
    world = physics_world()
    world.spawn_batch(2, sr.Box())
    world.step(DT)
    assert len(sr.contacts(world)) == 0
    world.spawn(sr.Sphere(), sr.Sensor())
    world.step(DT)
    assert sr.contacts(world).sensor.tolist() == [True, True]


def test_a_fast_kinematic_shot_reports_the_thin_wall_that_it_passes():
    world = physics_world()
    wall = world.spawn(sr.Transform(position=(13, 0, 0)), sr.Box((0.05, 5, 5)))
    shot = world.spawn(sr.Sphere(0.02), sr.Velocity(linear=(500, 0, 0)))
    log = record(world, shot)
    run(world, 6)
    assert story(log) == ["begin", "end"] and log[0][1].other == wall
    assert log[0][1].point == pytest.approx((12.95, 0, 0), abs=0.02)
    assert position(world, shot)[0] == pytest.approx(50)


def test_sliding_from_part_to_part_of_a_group_is_one_contact():
    world = physics_world()
    track = world.spawn(sr.Group(), sr.Surface(friction=0))
    world.spawn_batch(6, sr.Transform(np.arange(6)[:, None] * (1, 0, 0)), sr.Box(), sr.Parent(track))
    body = ball(world, (0, 1, 0), velocity=(4, 0, 0))
    log = record(world, body)
    run(world, 60)
    assert story(log) == ["begin", "stay"] and len(log) == 59
    assert {message.other for _, message in log} == {track}
    assert velocity(world, body)[0] == pytest.approx(4, rel=0.01)


def test_layers_let_a_body_fall_through():
    world = physics_world()
    floor(world, sr.Layers(member=2))
    through, held = ball(world, (0, 1, 0), sr.Layers(mask=1)), ball(world, (3, 1, 0))
    run(world, 90)
    assert position(world, through)[1] < -5 and position(world, held)[1] == pytest.approx(0.5, abs=1e-3)


def test_a_compiled_system_runs_once_for_each_contact_of_its_entities():
    @sr.component
    class Fragile:
        strength: sr.f32 = 5.0

    @sr.system(compiled=True)
    def shatter(hit: sr.ContactBegin, entity: sr.EntityId, fragile: Fragile, commands: sr.Commands):
        if hit.impulse > fragile.strength:
            commands.despawn(entity)

    world = physics_world()
    world.add_system(shatter)
    floor(world)
    ids = [ball(world, (0, 1, 0), Fragile()), ball(world, (3, 6, 0), Fragile()), ball(world, (6, 6, 0))]
    run(world, 120)
    assert world.is_alive(ids).tolist() == [True, False, True]


def test_a_system_between_the_phases_may_despawn_and_query():
    world = physics_world()
    floor(world)
    doomed, above = ball(world, (0, 0.5, 0)), ball(world, (0, 1.5, 0))
    run(world, 10)

    def meddle(world: sr.World):
        if world.is_alive(doomed):
            assert sr.raycast(world, (0, 9, 0), (0, -1, 0)).entity[0] == above
            world.despawn(doomed)

    world.add_system(meddle, stage=sr.Stage.PHYSICS, after="narrow_phase", before="solver")
    run(world, 90)
    assert position(world, above) == pytest.approx((0, 0.5, 0), abs=1e-3)


def test_contacts_need_the_plugin():
    with pytest.raises(sr.SerriedError, match="install"):
        sr.contacts(sr.World())
