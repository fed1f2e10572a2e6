"""What is kept between steps hears of every change, and outlives nothing that it describes."""

import gc
import weakref

import numpy as np
import pytest

import serried as sr
from serried.ecs.schema.declarations import all_declared, schema_of
from serried.kernels.kernel import Kernel
from serried.systems.collision.proxies import KIND_MASK
from serried.systems.collision.shapes.kinds import KINDS, SHAPES
from tests.systems.collision.brute_force import as_set, pairs_of, solids_of
from tests.systems.convex_oracle import SIGNS
from tests.systems.stage import (
    DT,
    ball,
    crate,
    flat_ground,
    floor,
    physics_world,
    position,
    run,
    solids,
    velocity,
)


@sr.component
class Chosen:
    pass


@sr.system(compiled=True, every=sr.NEVER)
def lower(transform: sr.Transform, chosen: Chosen) -> None:
    transform.position.y -= 0.25


def lower_by_a_system(world, column):
    world.add_system(lower)
    return lambda: world.run_system(lower)


def lower_through(wrap):
    def writer(world, column):
        kept = wrap(column)

        def write():
            kept[0, 1] -= 0.25

        return write

    return writer


WRITERS = {
    "slice": lower_through(lambda column: column[:1]),
    "memoryview": lower_through(memoryview),
    "out": lambda world, column: lambda: np.subtract(column, (0, 0.25, 0), out=column),
    "compiled": lower_by_a_system,
}


def writer_for(world, entity, way):
    """It lowers the entity by a quarter, through something that was taken many steps before."""
    world.add(entity, Chosen())
    [write] = [WRITERS[way](world, view.position) for view, _ in world.query(sr.Transform, Chosen)]
    run(world, 20)
    return write


@pytest.mark.parametrize("way", WRITERS)
@pytest.mark.parametrize("moved", ["support", "sleeper"])
def test_a_write_in_place_wakes_a_sleeper_in_the_same_step(way, moved):
    world = physics_world()
    ids = {"support": floor(world), "sleeper": crate(world, (0, 0.5, 0))}
    run(world, 60)
    write = writer_for(world, ids[moved], way)
    assert world.has(ids["sleeper"], sr.Asleep)
    write()
    world.step(DT)
    assert not world.has(ids["sleeper"], sr.Asleep)
    assert position(world, ids["sleeper"])[1] != pytest.approx(0.5 if moved == "support" else 0.25, abs=1e-3)


@pytest.mark.parametrize("way", WRITERS)
@pytest.mark.parametrize("is_parent", [False, True])
def test_a_ray_sees_each_write_in_place_to_a_static_shape(way, is_parent):
    world = physics_world()
    entity = world.spawn(sr.Transform())
    world.add(world.spawn(sr.Parent(entity)) if is_parent else entity, sr.Box())
    write = writer_for(world, entity, way)
    for count in range(3):
        assert sr.raycast(world, (0, 9, 0), (0, -1, 0)).distance[0] == 8.5 + count / 4
        write()


@pytest.mark.parametrize("kind", ["box", "hull"])
def test_a_resting_stack_does_not_creep(kind):
    world = physics_world(sleep=False)
    floor(world)
    places = [(0.05 * (at % 2), 0.5 + at, 0.03 * at) for at in range(5)]
    ids = world.spawn_batch(5, sr.Transform(places), solids()[kind], sr.Body())
    run(world, 300)
    settled = position(world, ids)
    run(world, 3000)
    assert position(world, ids) == pytest.approx(settled, abs=2e-4)


def test_a_slow_body_leaves_the_ledge_that_it_slides_along():
    """It moves less in a step than a manifold may drift."""
    world = physics_world(sleep=False)
    world.spawn(sr.Transform((0, -0.5, 0)), sr.Box(), sr.Surface(friction=0))
    body = crate(world, (0.9, 0.5, 0), sr.Locks(angular=True), velocity=(0.02, 0, 0))
    run(world, 280)
    assert position(world, body)[1] == pytest.approx(0.5, abs=0.002)
    run(world, 100)
    assert position(world, body)[1] < -1


def hull(height):
    return sr.Polyhedron(SIGNS * (0.5, height, 0.5))


# Each keeps the shape's centre where it is, and changes its half height.
RESIZES = {
    "box": ("box", lambda world, it, to: world.write(it, sr.Box((0.5, to, 0.5)))),
    "scale of a box": ("box", lambda world, it, to: world.write(it, sr.Transform(scale=(1, 2 * to, 1)))),
    "scale of a hull": ("hull", lambda world, it, to: world.write(it, sr.Transform(scale=(1, 2 * to, 1)))),
    "capsule": ("capsule", lambda world, it, to: world.write(it, sr.Capsule(half_height=to - 0.25))),
    "cylinder": ("cylinder", lambda world, it, to: world.write(it, sr.Cylinder(half_height=to))),
    "other hull": ("hull", lambda world, it, to: world.write(it, sr.Hull(hull(to)))),
    "edited hull": (
        "hull",
        lambda world, it, to: world.get(it, sr.Hull).polyhedron.update(points=hull(to).points),
    ),
}


@pytest.mark.parametrize("to", [0.492, 0.508])
@pytest.mark.parametrize("is_support", [False, True])
@pytest.mark.parametrize("name", RESIZES)
def test_a_reused_manifold_does_not_outlive_a_change_of_shape(name, is_support, to):
    (kind, resize), world = RESIZES[name], physics_world(sleep=False)
    shapes = solids() | {"cylinder": sr.Cylinder()}
    support = world.spawn(sr.Transform((0, -0.5, 0)), shapes[kind if is_support else "box"])
    shape = shapes["box" if is_support else kind]
    body = world.spawn(sr.Transform((0, 0.5, 0)), shape, sr.Body(), sr.Locks(angular=True))
    run(world, 60)
    resize(world, support if is_support else body, to)
    run(world, 60)
    assert position(world, body)[1] == pytest.approx(to, abs=0.001)


@pytest.mark.parametrize("way", ["despawn", "remove", "swap"])
def test_a_hull_that_nothing_uses_is_released(way):
    world, polyhedron = physics_world(), hull(0.5)
    floor(world)
    body = world.spawn(sr.Transform((0, 0.5, 0)), sr.Hull(polyhedron), sr.Body())
    run(world, 60)
    assert sr.raycast(world, (0, 9, 0), (0, -1, 0)).entity[0] == body
    polyhedron = weakref.ref(polyhedron)
    {
        "despawn": lambda: world.despawn(body),
        "remove": lambda: world.remove(body, sr.Hull),
        "swap": lambda: world.write(body, sr.Hull(hull(0.4))),
    }[way]()
    run(world, 600)
    gc.collect()
    assert polyhedron() is None


@pytest.mark.parametrize("way", ["despawn", "remove", "disable"])
def test_a_box_that_goes_amid_its_first_step_leaves_its_neighbours_whole(way, spoilt_memory):
    world = physics_world()
    floor(world)
    places = np.array([(0, 0.495, 0), (0, 1.49, 0), (0, 2.485, 0)])
    below, doomed, above = (crate(world, place, sr.Sphere(0.2)) for place in places)

    def meddle():
        getattr(world, way)(doomed, *[sr.Body] * (way != "despawn"))

    world.add_system(meddle, stage=sr.Stage.PHYSICS, after="narrow_phase", before="solver")
    world.step(DT)
    assert position(world, [below, above]) == pytest.approx(places[::2], abs=0.01)


@pytest.mark.parametrize("asks", [False, True])
def test_a_query_after_the_solver_sees_the_new_poses_and_puts_nothing_to_sleep(asks):
    world = physics_world()
    lift = world.spawn(sr.Box(), sr.Velocity((0, 0.03, 0)))
    rider = ball(world, (0, 1, 0))

    def look():
        top = sr.raycast(world, (0.45, 9, 0.45), (0, -1, 0)).point[0, 1]
        assert top == pytest.approx(position(world, lift)[1] + 0.5, abs=1e-5)

    if asks:
        world.add_system(look, stage=sr.Stage.PHYSICS, after="solver", before="fall_asleep")
    for _ in range(60):
        world.step(DT)
        assert not world.has(rider, sr.Asleep)
    assert velocity(world, rider)[1] == pytest.approx(0.03, abs=0.002)


@pytest.mark.parametrize(
    "order", [("swap", "ask", "edit"), ("edit", "ask", "swap"), ("edit", "ask", "despawn")]
)
def test_a_query_between_changes_to_the_ground_leaves_no_trace(order):
    def outcome(asks):
        world = physics_world()
        ground = flat_ground(world, "heights")
        crate(world, (3, 0.5, 3))
        run(world, 60)
        actions = {
            "swap": lambda: world.write(ground, sr.HeightShape(sr.Heightmap(np.zeros((9, 9))))),
            "edit": lambda: world.get(ground, sr.HeightShape).heightmap.sculpt(2, 2, 1, 0.5),
            "ask": lambda: asks and sr.raycast(world, (0, 9, 0), (0, -1, 0)),
            "despawn": lambda: world.despawn(ground),
        }
        for name in order:
            actions[name]()
        return world.state_hash()

    assert outcome(asks=True) == outcome(asks=False)


@pytest.mark.parametrize("seed", range(3))
def test_pairs_follow_writes_in_bulk_in_a_world_with_no_trees(seed):
    rng, world, count = np.random.default_rng(seed), sr.World(), 1200
    ids = world.spawn_batch(count, sr.Transform(), sr.Sphere())
    world.write(ids, sr.Transform(position=rng.uniform(0, 16, (count, 3))))
    world.write(ids[::7], sr.Sphere(offset=(0.3, 0, 0)))
    world.add(ids[:20], sr.Parent(ids[20:40]))
    for _ in range(12):
        chosen = rng.permutation(ids)[: rng.choice([5, 550, count])]
        values = {
            "position": rng.uniform(0, 16, (len(chosen), 3)),
            "rotation": sr.normalize(rng.normal(size=(len(chosen), 4))),
            "scale": rng.uniform(0.5, 1.5, (len(chosen), 1)).repeat(3, axis=1),
        }
        world.write(ids, sr.Transform(position=world.read(ids, sr.Transform).position[::-1] + 1e-3))
        world.write(chosen, sr.Transform(**{name: values[name] for name in values if rng.random() < 0.6}))
        (world.add if rng.random() < 0.5 else world.remove)(rng.permutation(ids)[:50], Chosen)
        must, may = pairs_of(solids_of(world))
        assert must <= as_set(*sr.overlapping_pairs(world).T) <= may
    for (transform,) in world.query(sr.Transform):
        transform.position[:] = np.nan
    with pytest.raises(ValueError, match="position"):
        sr.overlapping_pairs(world)


def test_a_write_in_bulk_wakes_the_sleepers_that_it_changes_and_no_others():
    world = physics_world()
    world.spawn(sr.Plane())
    places = np.array([(2 * x, 0.5, 2 * z) for x in range(25) for z in range(25)])
    ids = world.spawn_batch(len(places), sr.Transform(places), sr.Sphere(), sr.Body())
    run(world, 40)
    kicks = np.zeros((len(ids), 3))
    kicks[::9, 1] = 3
    assert world.has(ids, sr.Asleep).all()
    world.write(ids, sr.Velocity(kicks))
    run(world, 1)
    assert (world.has(ids, sr.Asleep) == (kicks[:, 1] == 0)).all()


def test_every_kind_of_shape_has_a_complete_row():
    declared = {s.cls for s in all_declared("component") if ".collision.shapes." in s.cls.__module__}
    assert declared == set(SHAPES) and len(KINDS) <= KIND_MASK + 1
    for kind in KINDS:
        routines = kind.describe, kind.ray_cast, kind.shape_cast, kind.distance, kind.contains
        assert all(isinstance(each, Kernel) for each in routines)
        assert (kind.view_asset is not None) == bool(schema_of(kind.component).fields[0].asset)
        assert getattr(sr, kind.component.__name__) is kind.component
