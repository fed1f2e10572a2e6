import itertools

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


@pytest.mark.parametrize("make", [ball, crate])
@pytest.mark.parametrize(("wall_at", "expected"), [(30, ["begin", "end"]), (15, ["begin", "end"]), (12, [])])
def test_a_thin_sensor_sees_a_fast_body_unless_a_wall_stops_it_first(make, wall_at, expected):
    world = physics_world((0, 0, 0))
    gate = world.spawn(sr.Transform(position=(13, 0, 0)), sr.Box((0.05, 5, 5)), sr.Sensor())
    world.spawn(sr.Transform(position=(wall_at, 0, 0)), sr.Box((0.05, 5, 5)))
    make(world, (0, 0, 0), velocity=(500, 0, 0))
    log = record(world, gate)
    run(world, 8)
    assert story(log) == expected
    assert all(message.point == pytest.approx((12.95, 0, 0), abs=0.02) for _, message in log)


def test_a_fast_box_that_passes_by_an_edge_does_not_touch_it():
    world = physics_world((0, 0, 0))
    world.spawn(sr.Transform((5, -5, 0)), sr.Box(5))
    inbox = world.subscribe(sr.ContactBegin)
    shot = crate(world, (-2, -1.5, 0), velocity=(240, 240, 0), half=0.1)
    world.spawn(sr.Transform((-2, -1.5, 2)), sr.Box(0.1), sr.Velocity(linear=(240, 240, 0)))
    run(world, 2)
    assert len(inbox) == 0 and velocity(world, shot).tolist() == [240, 240, 0]


def test_changing_shape_is_neither_an_end_nor_a_beginning():
    world = physics_world()
    floor(world)
    body = ball(world, (0, 0.5, 0))
    log = record(world, body)
    run(world, 5)
    world.remove(body, sr.Sphere)
    world.add(body, sr.Box())
    run(world, 5)
    assert story(log) == ["begin", "stay"]


def _tamper(world, rng, ids):
    """One change of the kinds that a game makes between steps. Entities only gain older parents."""
    entity = int(rng.choice(ids))
    layers = sr.Layers(member=int(rng.integers(1, 4)), mask=int(rng.integers(1, 4)))
    component = rng.choice(
        [sr.Sphere(0.6), sr.Box(0.5, aligned=True), sr.Body(), sr.Sensor(), sr.Group(), layers]
    )
    kind, action = type(component), rng.integers(8)
    if action == 0:
        world.despawn(entity)
    elif action == 1:
        world.write(entity, sr.Transform(position=rng.uniform(-2, 2, 3)))
    elif action == 2 and entity != ids[0]:
        world.add(entity, sr.Parent(int(rng.choice(ids[: ids.index(entity)]))))
    elif action == 3:
        world.remove(entity, sr.Parent)
    elif not world.has(entity, kind):
        world.add(entity, component)
    elif action < 6:
        world.remove(entity, kind)
    else:
        (world.disable if world.is_enabled(entity, kind) else world.enable)(entity, kind)


def _gaps(world, ids):
    """By brute force: the least gap between the shapes of each two owners that are to report contact."""

    def owner_of(entity):
        holder = entity
        while not (world.has(holder, sr.Velocity) or world.is_enabled(holder, sr.Group)):
            if not world.has(holder, sr.Parent):
                return entity
            holder = world.get(holder, sr.Parent).entity
        return holder

    shapes = []
    for entity in ids:
        owner, centre = owner_of(entity), sr.world_transform(world, entity).position.astype(float)
        holders = [each for each in (entity, owner) if world.is_enabled(each, sr.Layers)]
        layers = world.read(holders[0], sr.Layers) if holders else sr.Layers
        senses = world.is_enabled([entity, owner], sr.Sensor).any()
        for kind, half, radius in (sr.Sphere, 0, 0.6), (sr.Box, 0.5, 0):
            if world.is_enabled(entity, kind):
                shapes.append((owner, layers, senses or world.has(owner, sr.Velocity), centre, half, radius))
    gaps = {}
    for one, other in itertools.combinations(sorted(shapes, key=lambda shape: shape[0]), 2):
        a, b = one[1], other[1]
        if one[0] != other[0] and a.member & b.mask and b.member & a.mask and (one[2] or other[2]):
            apart = np.abs(one[3] - other[3]) - one[4] - other[4]
            gap = np.linalg.norm(np.maximum(apart, 0)) + min(apart.max(), 0) - one[5] - other[5]
            gaps[one[0], other[0]] = min(gaps.get((one[0], other[0]), np.inf), gap)
    return gaps


@pytest.mark.parametrize("seed", range(4))
def test_messages_follow_a_brute_force_model_whatever_changes_between_steps(seed):
    world, rng = physics_world((0, 0, 0), max_push_speed=0.5), np.random.default_rng(seed)
    inboxes = {word: world.subscribe(kind) for word, kind in KINDS.items()}
    ids, touched, expected, saved, heard = [], set(), dict.fromkeys(KINDS, frozenset()), None, 0
    for step in range(60):
        while len(ids) < 16:
            shape = sr.Sphere(0.6) if rng.random() < 0.5 else sr.Box(0.5, aligned=True)
            ids.append(
                world.spawn(sr.Transform(rng.uniform(-2, 2, 3)), shape, *[sr.Body()] * rng.integers(2))
            )
        for _ in range(3):
            _tamper(world, rng, ids)
            ids = [entity for entity in ids if world.is_alive(entity)] or [world.spawn(sr.Transform())]
        if step % 20 == 5:
            saved = world.snapshot(), list(ids), touched, expected
        elif step % 20 == 15:
            world.restore(saved[0])
            ids, touched, expected = saved[1:]
        gaps = _gaps(world, ids)
        world.step(DT)
        for word, pairs in expected.items():
            sent = sorted(zip(inboxes[word].to.tolist(), inboxes[word].other.tolist(), strict=True))
            assert sent == sorted([*pairs, *(pair[::-1] for pair in pairs)]), (step, word)
            heard += len(sent) * (word == "end")
        listed = sr.contacts(world)
        touching = set(zip(listed.a.tolist(), listed.b.tolist(), strict=True))
        assert len(touching) == len(listed)
        assert {pair for pair in gaps if gaps[pair] < -1e-4} <= touching
        assert touching <= {pair for pair in gaps if gaps[pair] < 0.03}
        expected = {"begin": touching - touched, "stay": touching & touched, "end": touched - touching}
        touched = touching
    assert heard > 20
