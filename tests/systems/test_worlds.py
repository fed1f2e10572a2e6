"""Many worlds. The oracle for each is the same scene alone, in a plain world or in a batch of one."""

from pathlib import Path

import numpy as np
import pytest

import serried as sr


@sr.component
class Pack:
    owner: sr.EntityId
    items: list


@sr.message
class Prod:
    strength: sr.f32 = 1.0


def floor(world):
    return world.spawn(sr.Transform((0, -0.5, 0)), sr.Box((20, 0.5, 20)))


def balls(world, count=12):
    places = np.random.default_rng(1).uniform((-1, 0.3, -1), (1, 0.4 * count**0.6, 1), (count, 3))
    bouncy = sr.Surface(restitution=np.arange(count) % 2 * 0.7)
    return world.spawn_batch(count, sr.Transform(places), sr.Sphere(0.25), sr.Body(), bouncy)


def medley(world):
    """Shapes that tumble, a joint, a body with a part, and a wall that is the world's own."""
    ids = balls(world, 6)
    crate = world.spawn(sr.Transform((0.3, 2, 0), sr.axis_angle((1, 1, 0), 1)), sr.Box(0.3), sr.Body())
    rod = world.spawn(sr.Transform((0.3, 2.9, 0)), sr.Capsule(0.1, 0.3), sr.Body(), sr.BallJoint(b=crate))
    world.spawn(sr.Transform((0.4, 0, 0)), sr.Sphere(0.2), sr.Parent(crate))
    world.spawn(sr.Transform((2, 1, 0)), sr.Box((0.05, 1, 3)))
    return np.r_[ids, crate, rod]


def crowd(world):
    """Too many for every two to be tested."""
    places = np.random.default_rng(2).uniform((-4, 0.3, -4), (4, 3, 4), (600, 3))
    return world.spawn_batch(600, sr.Transform(places), sr.Sphere(0.25), sr.Body())


def installed(scene, count, threads=None, **options):
    template, world = sr.World(), sr.World(threads=threads)
    ids = scene(template)
    world.install(sr.Physics())
    floor(world)
    world.install(worlds := sr.Worlds(template, count, **options))
    return worlds, ids


def run(world, steps):
    for _ in range(steps):
        world.step()


def throw(worlds, ids, which=None, speed=3):
    velocity = worlds.uniform(-speed, speed, (len(ids), 3), which=which)
    worlds.write(ids, sr.Velocity(linear=velocity), which=which)
    return velocity


@pytest.mark.parametrize(("scene", "speed"), [(balls, 3), (medley, 3), (medley, 40), (crowd, 3)])
def test_each_world_has_the_bits_of_the_same_scene_in_a_plain_world(scene, speed):
    worlds, ids = installed(scene, 5)
    velocities = throw(worlds, ids, speed=speed)
    run(worlds.world, 40)
    for index in 0, 3:
        plain = sr.World()
        plain.install(sr.Physics(sleep=False))
        floor(plain)
        alone = scene(plain)
        plain.write(alone, sr.Velocity(linear=velocities[index]))
        run(plain, 40)
        for kind in sr.Transform, sr.Velocity:
            for name, values in vars(plain.read(alone, kind)).items():
                assert getattr(worlds.read(ids, kind), name)[index].tobytes() == values.tobytes()


def stir_up(worlds, ids, others, step):
    """Neighbours that are reset, fling things, lose bodies and gain bodies of other kinds."""
    some = others[step % 3 :: 3]
    worlds.reset(some)
    if step % 2:
        throw(worlds, ids, some, speed=60)
        worlds.world.despawn(worlds.ids(ids[step % len(ids)], some))
        worlds.spawn(sr.Transform((0, 0.2, 0)), sr.Box(), sr.Body(), sr.Surface(restitution=1), which=some)


@pytest.mark.parametrize("scene", [balls, medley])
def test_a_worlds_result_does_not_depend_on_its_neighbours_its_place_or_when_it_began(scene):
    def history(count, index, wait, threads):
        worlds, ids = installed(scene, count, threads, spare=2)
        others, hashes = np.delete(np.arange(count), index), []
        run(worlds.world, wait)
        worlds.reset(index, seed=[7])
        throw(worlds, ids, index)
        for step in range(50):
            stir_up(worlds, ids, others, step)
            if step == 10:
                worlds.world.despawn(worlds.ids(ids[1], index))
                worlds.spawn(sr.Transform((0, 1, 0)), sr.Sphere(0.2), sr.Body(), which=[index] * 3)
            worlds.world.step()
            hashes.append(worlds.state_hash(index))
        return hashes

    alone = history(1, 0, 0, 1)
    assert len(set(alone)) == 50
    assert history(7, 4, 33, 1) == alone == history(700, 511, 2, 3)


def test_contacts_stay_within_a_world_and_come_as_arrays():
    def stack(world):
        places = [(0, 0.5, 0), (0, 1.5, 0), (5, 90, 0)]
        return world.spawn_batch(3, sr.Transform(places), sr.Sphere(), sr.Body([1, 2, 1]))

    worlds, ids = installed(stack, 3)
    ground = worlds.world.query(sr.EntityId, sr.Without[sr.InWorld]).ids()
    worlds.write(ids[1], sr.Transform((3, 0.5, 0)), which=1)
    run(worlds.world, 60)
    found = sr.contacts(worlds.world)
    assert worlds.index_of(found.a).tolist() == [-1, -1, -1, -1, 0, 2]
    assert worlds.index_of(found.b).tolist() == [0, 1, 1, 2, 0, 2]
    assert worlds.touching(ids).tolist() == [[True, True, False]] * 3
    assert worlds.touching(ids[0], ids[1]).tolist() == [True, False, True]
    assert worlds.touching(ids[1], shared=ground).tolist() == [False, True, False]
    weights = np.outer([1, 2, 0], (0, 9.81 / 60, 0))
    assert worlds.impulses(ids) == pytest.approx(np.broadcast_to(weights, (3, 3, 3)), abs=0.01)
    worlds.reset([True, False, False])
    assert worlds.touching(ids[0]).tolist() == [False, True, True]
    pairs = worlds.index_of(sr.overlapping_pairs(worlds.world).reshape(-1)).reshape(-1, 2)
    assert len(pairs) == 6 and ((pairs[:, 0] == pairs[:, 1]) | (pairs[:, 0] < 0)).all()


def family(world):
    world.despawn(world.spawn_batch(2))  # Ids of a later generation, and a hole.
    mother = world.spawn(sr.Transform((1, 0, 0)), sr.Sphere(), sr.Visual(sr.Mesh.cube()))
    world.disable(mother, sr.Sphere)
    gap = world.spawn()
    child = world.spawn(sr.Transform(), sr.Parent(mother), Pack(owner=mother, items=["rope"]))
    world.despawn(gap)
    return mother, child


def test_a_reset_undoes_every_kind_of_change_in_that_world_alone():
    worlds, (mother, child) = installed(family, 6, spare=1)
    world, fresh = worlds.world, worlds.state_hash(0)
    mothers, children = worlds.ids([mother, child]).T.tolist()
    assert worlds.read(child, Pack).owner.tolist() == mothers
    assert worlds.read(child, sr.InWorld).index.tolist() == list(range(6))
    world.despawn(mothers[0])
    world.get(children[1], Pack).items.append("lamp")
    world.enable(mothers[2], sr.Sphere)
    world.remove(children[3], sr.Parent)
    world.add(mothers[3], sr.Parent(children[3]))
    extra, guest = worlds.spawn(sr.Parent(mothers[4]), which=4), world.spawn(sr.Parent(children[4]))
    assert [worlds.state_hash(index) == fresh for index in range(6)] == [False] * 5 + [True]
    worlds.reset([0, 2, 3, 4])
    assert [worlds.state_hash(index) == fresh for index in range(6)] == [True, False] + [True] * 4
    assert not world.is_alive(np.r_[extra, guest]).any() and len(world) == 13
    assert [world.children(each).tolist() for each in mothers] == [[each] for each in children]
    assert not world.is_enabled(mothers, sr.Sphere).any()
    assert worlds.index_of(world.spawn_batch(9)).tolist() == [-1] * 9


def test_a_reset_drops_the_worlds_messages_and_shows_its_entities_as_added():
    worlds, ids = installed(balls, 3)
    world, heard = worlds.world, []

    @sr.system(every=3)
    def listen(prods: sr.Inbox[Prod]) -> None:
        heard.extend(prods.strength.tolist())

    world.add_system(listen)
    arrivals = world.query(sr.EntityId, sr.Added[sr.Body])
    arrivals.ids()
    world.send(Prod([1, 2, 3]), to=worlds.ids(ids[0]))
    world.step()
    world.send(Prod([4, 5, 6]), to=worlds.ids(ids[0]))
    world.send(Prod(7))
    worlds.reset(1)
    run(world, 6)
    assert heard == [1, 3, 4, 6, 7]
    assert sorted(arrivals.ids()) == sorted(worlds.ids(ids, 1)[0])
    assert worlds.steps.tolist() == [7, 6, 7]


def test_a_system_can_spawn_inside_its_loop_until_a_world_is_full():
    worlds, _ = installed(balls, 2, spare=2)

    @sr.system(where=(sr.With[sr.Body],))
    def shed(place: sr.InWorld, worlds: sr.Worlds) -> None:
        worlds.spawn(Pack, which=np.unique(place.index))

    worlds.world.add_system(shed)
    run(worlds.world, 2)
    assert sorted(worlds.index_of(worlds.world.query(sr.EntityId, Pack).ids())) == [0, 0, 1, 1]
    with pytest.raises(sr.SerriedError, match=r"'shed', step 2: world 0 has room for 14 .* larger `spare`"):
        worlds.world.step()


def test_a_save_resumes_every_world_and_its_random_numbers(tmp_path):
    def go_on(worlds):
        worlds.reset(1)
        throw(worlds, ids)
        worlds.spawn(sr.Transform((0, 3, 0)), sr.Sphere(), sr.Body())
        run(worlds.world, 10)
        return worlds.world.state_hash(), worlds.steps.tolist()

    worlds, ids = installed(medley, 3, spare=1)
    run(worlds.world, 30)
    worlds.world.save(tmp_path / "a")
    other = installed(medley, 3, spare=1)[0]
    other.world.load(tmp_path / "a")
    assert go_on(other) == go_on(worlds)
    with pytest.raises(sr.SerriedError, match="not made with 4 Worlds of 11 entities"):
        installed(medley, 4, spare=1)[0].world.load(tmp_path / "a")


def test_one_world_can_be_copied_over_others():
    worlds, ids = installed(medley, 4)
    throw(worlds, ids)
    run(worlds.world, 20)
    alone = installed(medley, 1)[0]
    alone.copy_from(worlds, 2)
    worlds.copy_from(worlds, 2, [0, 3])
    assert [worlds.state_hash(index) == alone.state_hash(0) for index in range(4)] == [
        True,
        False,
        True,
        True,
    ]
    run(worlds.world, 20)
    run(alone.world, 20)
    assert worlds.state_hash(0) == worlds.state_hash(3) == alone.state_hash(0)


def test_each_world_has_a_stream_of_random_numbers():
    worlds = installed(balls, 200)[0]
    worlds.reset(seed=5)
    numbers, bell = worlds.uniform(2, 4, 50), worlds.normal(1, 3, (10, 5))
    assert len(np.unique(numbers)) == 10_000 and 2 <= numbers.min() < numbers.max() < 4
    assert [numbers.mean(), numbers.std(), bell.mean(), bell.std()] == pytest.approx(
        [3, 3**-0.5, 1, 3], abs=0.08
    )
    assert abs(np.corrcoef(numbers[1:].ravel(), numbers[:-1].ravel())[0, 1]) < 0.04
    worlds.reset(9, seed=[5 + 3])
    assert np.c_[worlds.uniform(2, 4, 20, which=9), worlds.uniform(2, 4, 30, which=9)].tolist() == [
        numbers[3].tolist()
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda worlds, ids: worlds.reset(3), "no world 3"),
        (lambda worlds, ids: worlds.reset([-1]), "no world -1"),
        (lambda worlds, ids: worlds.reset([1, 1]), "world 1 is listed twice"),
        (lambda worlds, ids: worlds.reset(np.ones(2, bool)), r"mask of worlds must have shape \(3\)"),
        (lambda worlds, ids: worlds.reset(0.5), "whole numbers"),
        (lambda worlds, ids: worlds.reset(seed=-1), "`seed`"),
        (lambda worlds, ids: worlds.reset(seed=[1, 2]), "`seed`"),
        (lambda worlds, ids: worlds.ids(worlds.ids(ids[0])[2]), "not in the template"),
        (lambda worlds, ids: worlds.ids(sr.NO_ENTITY), "not in the template"),
        (lambda worlds, ids: worlds.read(ids, Pack), "Pack"),
        (lambda worlds, ids: worlds.write(ids, sr.Body(np.ones(5))), r"broadcast to shape \(3, 12\)"),
        (lambda worlds, ids: worlds.write(ids, sr.Body(np.nan)), "Body.mass"),
        (lambda worlds, ids: worlds.write(ids, sr.Body), "fields to set"),
        (lambda worlds, ids: worlds.spawn(sr.Body([1, -1, 1])), "spawn in world 1: Body.mass"),
        (lambda worlds, ids: worlds.spawn(sr.Body()), "room for 12"),
        (lambda worlds, ids: worlds.copy_from(installed(medley, 1)[0], 0), "of 10 entities to one of 12"),
        (lambda worlds, ids: sr.World().install(worlds), "installed already"),
        (lambda worlds, ids: sr.Worlds(worlds.world, 2), "nested"),
        (lambda worlds, ids: sr.Worlds(sr.World(), 2), "of 0 entities"),
        (lambda worlds, ids: sr.Worlds(sr.World(), 1 << 20, spare=1 << 20), "the total"),
        (lambda worlds, ids: sr.Worlds(sr.World(), 2, spare=1).reset(), "not installed"),
        (lambda worlds, ids: [worlds.reset() for _ in worlds.world.query(sr.Body)], "inside a loop"),
    ],
)
def test_a_bad_call_says_why_and_changes_nothing(call, message):
    worlds, ids = installed(balls, 3)
    worlds.world.step()
    before = worlds.world.state_hash()
    with pytest.raises(sr.SerriedError, match=message):
        call(worlds, ids)
    assert worlds.world.state_hash() == before


def test_a_body_that_all_the_worlds_would_push_is_refused():
    world = installed(balls, 2)[0].world
    world.spawn(sr.Sphere(), sr.Body())
    with pytest.raises(sr.SerriedError, match=r"25v1 has a Body and is in none .* worlds\.spawn"):
        world.step()


def test_a_query_sees_the_world_of_the_entity_that_it_ignores_and_the_shared_scenery():
    def range_of_targets(world):
        eye = world.spawn()
        return eye, world.spawn_batch(12, sr.Transform([(0, 2, 3 * at) for at in range(12)]), sr.Sphere())

    worlds, (eye, targets) = installed(range_of_targets, 50)
    world, eyes, reaches = worlds.world, worlds.ids(eye), 2.0 + np.arange(50)
    worlds.write(targets[0], sr.Transform([(reach, 2, 0) for reach in reaches]))
    origins, firsts = np.tile((0.0, 2.0, 0.0), (50, 1)), worlds.ids(targets[0]).tolist()
    hits = sr.raycast(world, origins, (1, 0, 0), ignore=eyes)
    assert hits.entity.tolist() == firsts and hits.distance == pytest.approx(reaches - 0.5)
    assert sr.raycast(world, origins, (0, -1, 0), ignore=eyes).distance == pytest.approx(2)
    assert sr.raycast(world, (0, 2, 0), [(1, 0, 0), (0, -1, 0)]).distance.tolist() == [np.inf, 2]
    found = sr.overlap_sphere(world, (0, 2, 0), 99, ignore=eyes)
    assert worlds.index_of(found.entity).reshape(50, 13).tolist() == [
        [-1] + [index] * 12 for index in range(50)
    ]
    assert sr.Space(world).raycast((0, 2, 0), (1, 0, 0), ignore=int(eyes[7])).entity == firsts[7]


def test_a_query_notices_a_shape_that_keeps_its_place_and_changes_its_world():
    worlds, eye = installed(lambda world: world.spawn(), 2, spare=1)
    for index in 0, 1:
        worlds.reset()
        worlds.spawn(sr.Transform((3, 2, 0)), sr.Sphere(), which=index)
        assert sr.raycast_any(worlds.world, (0, 2, 0), (1, 0, 0), ignore=worlds.ids(eye)).tolist() == [
            not index,
            index,
        ]


def test_characters_meet_only_the_walls_of_their_own_world():
    worlds, hero = installed(
        lambda world: world.spawn(sr.Transform((0, 1.1, 0)), sr.Character(walk=(6, 0, 0))), 3, spare=1
    )
    worlds.world.install(sr.Characters())
    worlds.spawn(sr.Transform((2, 1, 0)), sr.Box((0.5, 2, 2)), which=1)
    run(worlds.world, 30)
    first, second, third = worlds.read(hero, sr.Transform).position[:, 0]
    assert first == third > 2 and 0.9 < second < 1.5


def test_spheres_spawned_at_one_point_part_alike_in_every_world():
    worlds, ids = installed(
        lambda world: world.spawn_batch(5, sr.Transform((0, 9, 0)), sr.Sphere(), sr.Body()), 3
    )
    run(worlds.world, 20)
    assert len({worlds.state_hash(index) for index in range(3)}) == 1
    assert np.ptp(worlds.read(ids, sr.Transform).position[0], axis=0).max() > 0.5


def test_a_nan_in_one_world_costs_the_others_nothing():
    def final_hash(is_spoilt):
        worlds, _ = installed(balls, 2)
        run(worlds.world, 20)
        if is_spoilt:
            for place, velocity in worlds.world.query(sr.InWorld, sr.Velocity):
                velocity.linear[place.index == 1] = np.nan
            with pytest.raises(sr.SerriedError, match=r"entity 13v1"):
                worlds.world.step()
            worlds.reset(1)
        run(worlds.world, 20)
        return worlds.state_hash(0)

    assert final_hash(True) == final_hash(False)


def golden_worlds():
    template, world = sr.World(), sr.World()
    pack = template.spawn(Pack(items=["rope"]))
    world.install(worlds := sr.Worlds(template, 2, spare=1))
    return worlds, pack


def test_a_save_of_version_1_loads():
    worlds, pack = golden_worlds()
    worlds.world.load(Path(__file__).with_name("version_1_worlds.save"))
    assert worlds.steps.tolist() == [2, 1] and len(worlds.world) == 3
    assert worlds.read(pack, Pack).items.tolist() == [["rope"], ["rope"]]
    resumed = worlds.uniform()
    worlds.reset(seed=4)
    assert resumed.tolist() == worlds.uniform().tolist()


def test_a_compiled_system_s_messages_keep_their_order_whatever_the_neighbours_despawn():
    @sr.message
    class Call:
        caller: sr.EntityId = sr.NO_ENTITY

    def call(me: sr.EntityId, place: sr.InWorld, commands: sr.Commands):
        commands.send(Call(me))

    template, world = sr.World(), sr.World()
    three = template.spawn_batch(3)
    world.install(worlds := sr.Worlds(template, 2))
    world.add_system(call, compiled=True)
    world.despawn(int(worlds.ids(three[0])[0]))  # The other world's last row takes its place.
    world.step()
    callers = world.pending(Call).caller
    assert callers[worlds.index_of(callers) == 1].tolist() == worlds.ids(three)[1].tolist()
