import numpy as np
import pytest
from scipy.spatial.distance import pdist

import serried as sr
from serried import ai, things
from serried.ai import NavAgent, NavLink, NavMesh, PathState
from tests.systems.walkways import PERSON, RADIUS, block, clutter, house, is_blocked, wall_with_door, yard

pytestmark = pytest.mark.usefixtures("spoilt_memory")
MOVERS = {
    "itself": (),
    "character": (PERSON, sr.Character()),
    "walker": (PERSON, sr.Character(), things.Walker()),
}
each_mover = pytest.mark.parametrize("mover", MOVERS)


def peopled(world, starts, goals, mover="itself", **settings):
    for plugin in ai.Minds(), sr.Characters(), *[things.Things()] * (mover == "walker"):
        world.install(plugin)
    starts = np.array(starts, float).reshape(-1, 3)
    agent = NavAgent(NavMesh.bake(world), goals, **settings)
    return world.spawn_batch(len(starts), sr.Transform(starts), agent, *MOVERS[mover])


def walk(world, ids, seconds):
    """The positions in each step, until all have arrived. They must."""
    track = []
    for _ in range(int(seconds * 60)):
        world.step(1 / 60)
        track.append(world.read(ids, sr.Transform).position)
        if (world.read(ids, NavAgent).state == PathState.ARRIVED).all():
            return np.array(track)
    raise AssertionError(f"they got to {track[-1].round(2)}, in states {world.read(ids, NavAgent).state}")


def least_gap(track):
    return min(pdist(each).min() for each in track)


@each_mover
def test_an_agent_climbs_to_the_roof_and_comes_down_again(mover):
    ids = peopled(world := house(), (-1.5, 0, 0), (8.5, 6, -8), mover)
    for goal in (8.5, 6, -8), (-1.5, 0, 0):
        world.get(int(ids[0]), NavAgent).goal = goal
        track = walk(world, ids, 18)[:, 0]
        assert track[-1] == pytest.approx(goal, abs=0.3)
        assert np.abs(np.diff(track, axis=0)).max() < 0.31


@each_mover
def test_agents_cross_clutter_and_touch_nothing(mover):
    world, points = clutter(1), np.random.default_rng(2).uniform(-11, 11, (80, 3)) * (1, 0, 1)
    points = points[~is_blocked(world, points, 0.7, above=0.01)]
    mesh, scenery = NavMesh.bake(world), clutter(1)
    points = np.array([each for each in points if mesh.find_path(each, points[0]) is not None])
    track = walk(world, peopled(world, points[:12], points[12:24], mover), 20)
    assert np.linalg.norm(track[-1] - points[12:24], axis=1).max() < 1.1
    assert not is_blocked(scenery, track.reshape(-1, 3), RADIUS - 0.01).any()


@pytest.mark.parametrize("count", [2, 24])
def test_agents_that_swap_places_across_a_circle_do_not_collide(count):
    angles = np.arange(count) * 2 * np.pi / count
    ring = np.stack([np.cos(angles), 0 * angles, np.sin(angles)], axis=1) * 8
    track = walk(world := yard(), peopled(world, ring, -ring), 12)
    assert least_gap(track) > 0.9 * 2 * RADIUS


@each_mover
@pytest.mark.parametrize("depth", [0.4, 5])
def test_two_that_meet_in_a_doorway_do_not_dance(mover, depth):
    wall_with_door(world := yard(), depth=depth)
    ends = np.array([(-5, 0, 0), (5, 0, 0)])
    track = walk(world, peopled(world, ends, ends[::-1], mover), 8)
    assert least_gap(track) > 0.9 * 2 * RADIUS
    for xs in track[::10, :, 0].T:
        moves = np.diff(xs)
        assert np.count_nonzero(np.diff(np.sign(moves[np.abs(moves) > 0.1]))) <= 2  # Back once, and on again.


@pytest.mark.parametrize("mover", ["itself", "walker"])
def test_two_crowds_pass_through_one_door(mover):
    wall_with_door(world := yard())
    starts = np.array([(side * x, 0, z) for side in (-1, 1) for x in (3, 5, 7) for z in (-3, -1, 1, 3)])
    starts = np.random.default_rng(0).permutation(starts)
    track = walk(world, peopled(world, starts, starts * (-1, 1, 1), mover), 30)
    assert least_gap(track) > 0.75 * 2 * RADIUS


def test_the_lower_priority_makes_way():
    wall_with_door(world := yard(), depth=5)
    ids = peopled(world, [(-5, 0, 0), (5, 0, 0)], [(5, 0, 0), (-5, 0, 0)], priority=[0, 1])
    moves = np.diff(walk(world, ids, 8)[:, :, 0], axis=0)
    assert moves[:, 0].clip(max=0).sum() < -1.5 and moves[:, 1].clip(min=0).sum() < 0.1


@each_mover
def test_one_that_stands_in_a_doorway_steps_aside_and_goes_back(mover):
    wall_with_door(world := yard())
    ids = peopled(world, [(0, 0, 0), (-5, 0, 0)], [(0, 0, 0), (7, 0, 0)], mover)
    assert walk(world, ids, 8)[-1] == pytest.approx(np.array([(0, 0, 0), (7, 0, 0)]), abs=1.1)


def test_a_crowd_with_one_goal_comes_to_rest_around_it():
    starts = [(x, 0, z) for x in range(-10, -5) for z in range(-3, 3)]
    ids = peopled(world := yard(), starts, (5, 0, 0))
    walk(world, ids, 10)
    for _ in range(60):
        world.step(1 / 60)
    assert np.abs(world.read(ids, NavAgent).velocity).max() < 0.05
    assert np.linalg.norm(world.read(ids, sr.Transform).position - (5, 0, 0), axis=1).max() < 4.5


def test_agents_on_different_floors_ignore_each_other():
    ids = peopled(world := house(), [(-1.5, 0, -4), (-1.5, 3, 4)], [(-1.5, 0, 4), (-1.5, 3, -4)])
    assert (walk(world, ids, 3)[:, :, 0] == -1.5).all()


@each_mover
def test_an_agent_jumps_up_a_ledge_and_over_a_gap(mover):
    block(world := yard(), (0, 0, -3), (3, 1.5, 3))
    block(world, (6, 0, -3), (9, 1, 3))
    world.spawn(NavLink((-1.2, 0, 1), (0.8, 1.5, 1), jump=0.6))
    world.spawn(NavLink((2.5, 1.5, -1), (6.6, 1, -1), jump=0.5))
    track = walk(world, peopled(world, (-5, 0, 0), (8, 1, 2), mover), 6)[:, 0]
    assert track[-1] == pytest.approx((8, 1, 2), abs=0.3) and track[:, 1].max() == pytest.approx(
        2.1, abs=0.15
    )


@each_mover
def test_a_game_can_open_a_door_for_the_agent_on_its_link(mover):
    wall_with_door(world := yard())
    door, link = block(world, (-0.1, 0, -0.6), (0.1, 3, 0.6)), world.spawn(NavLink((-1, 0, 0), (1, 0, 0)))
    ids = peopled(world, (-5, 0, 4), (5, 0, 4), mover)
    for _ in range(120):
        world.step(1 / 60)
        if world.get(int(ids[0]), NavAgent).link == link:
            world.despawn(door)
            break
    assert not world.is_alive(door) and walk(world, ids, 4)[-1, 0] == pytest.approx((5, 0, 4), abs=0.3)


def test_an_agent_notices_when_its_way_closes_and_opens():
    wall_with_door(world := yard())
    ids = peopled(world, (-5, 0, 4), (5, 0, 4))
    world.step(1 / 60)
    door = block(world, (-0.1, 0, -0.6), (0.1, 3, 0.6))
    world.step(1 / 60)
    assert world.read(ids, NavAgent).state == [PathState.NO_WAY]
    world.despawn(door)
    walk(world, ids, 5)


def test_an_agent_chases_a_target_faces_its_way_and_keeps_its_lift():
    wall_with_door(world := yard())
    quarry = world.spawn(sr.Transform((5, 0, -8)), sr.Velocity((0, 0, 1)))
    world.install(sr.Physics())
    ids = peopled(world, (-5, 0.9, 4), (0, 0, 0), target=quarry, lift=0.9, reach=1)
    track, pose = walk(world, ids, 6)[:, 0], world.read(int(ids[0]), sr.Transform)
    assert np.linalg.norm(track[-1] - (0, 0.9, 0) - world.read(quarry, sr.Transform).position) < 1.05
    assert sr.dot(sr.rotate(pose.rotation, (0, 0, -1)), sr.normalize(track[-2] - track[-3])) > 0.99


def test_a_long_way_is_found_in_several_searches():
    world = yard()
    for at in range(11):
        block(world, (2 * at - 10, 0, -13 + at % 2 * 12.5), (2 * at - 9.8, 3, 0.5 + at % 2 * 12.5))
    assert len(NavMesh.bake(world).find_path((-11, 0, -5), (11, 0, -5))) > 20
    walk(world, peopled(world, (-11, 0, -5), (11, 0, -5)), 16)


def test_a_body_with_a_walker_is_steered_and_leaps():
    block(world := yard(), (0, 0, -3), (5, 1, 3))
    world.spawn(NavLink((-1.2, 0, 1), (1, 1, 1), jump=0.6))
    for plugin in sr.Physics(), things.Things(), ai.Minds():
        world.install(plugin)
    body = sr.Sphere(RADIUS), sr.Body(), sr.Locks(angular=True), things.Walker()
    ids = world.spawn_batch(
        1, sr.Transform((-6, 0.4, 5)), NavAgent(NavMesh.bake(world), (4, 1, 0), lift=0.4), *body
    )
    assert walk(world, ids, 6)[-1, 0] == pytest.approx((4, 1.4, 0), abs=0.3)


def test_other_steering_is_added_and_never_leaves_the_mesh():
    ids = peopled(world := yard(), (0, 0, 0), (0, 0, 0), speed=0)
    world.add(ids, ai.Seek((50, 0, 0)))
    for _ in range(200):
        world.step(1 / 60)
    assert world.read(ids, sr.Transform).position[0] == pytest.approx((11.6, 0, 0), abs=0.01)


def busy_world(threads):
    wall_with_door(world := yard(threads=threads), width=3)
    starts = np.array([(x + 0.5, 0, z) for x in range(-10, 10) for z in range(-10, 10) if x not in (-1, 0)])
    return world, peopled(world, starts, starts * (-1, 1, -1))


def play_on(world):
    for step in range(30):
        if step == 10:
            block(world, (-0.2, 0, -0.3), (0.2, 3, 0.3))
        world.step(1 / 60)
    return world.state_hash()


def test_the_same_bits_at_any_thread_count_after_a_restore_and_after_a_load(tmp_path):
    (world, ids), (threaded, _) = busy_world(1), busy_world(3)
    for each in [world, threaded] * 20:
        each.step(1 / 60)
    snapshot = world.snapshot()
    world.save(tmp_path / "crowd.save")
    expected = play_on(world)
    assert play_on(threaded) == expected
    twin, loaded = sr.World(), sr.World()
    for each in twin, loaded:
        each.install(ai.Minds())
        each.install(sr.Characters())
    twin.restore(snapshot)
    loaded.load(tmp_path / "crowd.save")
    assert len(loaded.get(int(ids[0]), NavAgent).mesh.find_path((-5, 0, 0), (5, 0, 0))) == 2
    world.restore(snapshot)
    assert [play_on(each) for each in (twin, world, loaded)] == [expected] * 3


def test_each_of_many_worlds_has_its_own_crowd():
    def build(world):
        wall_with_door(world)
        block(world, (-12, -1, -12), (12, 0, 12))
        ends = np.array([(-5, 0, 0), (5, 0, 0)])
        return world.spawn_batch(2, sr.Transform(ends), NavAgent(NavMesh(), ends[::-1]))

    (alone := sr.World()).install(ai.Minds())
    track = walk(alone, build(alone), 8)
    (world := sr.World()).install(ai.Minds())
    build(template := sr.World())
    world.install(sr.Worlds(template, 3))
    ids = np.sort(world.query(NavAgent).ids())
    assert walk(world, ids, 8).tolist() == np.tile(track, (1, 3, 1)).tolist()


def test_values_written_straight_into_columns_do_no_harm():
    ids = peopled(world := yard(), [(x, 0, 0) for x in range(4)], (5, 0, 5))
    world.step(1 / 60)
    for (agent,) in world.query(NavAgent):
        agent.goal[0], agent.mesh[1], agent.state[2] = np.nan, 0, 77
    for _ in range(9):
        world.step(1 / 60)
    assert world.read(ids[0], NavAgent).state == PathState.NO_WAY
    world.write(ids, NavAgent())
    world.step(1 / 60)
    world.add(ids[3], sr.Parent(world.spawn(sr.Transform())))
    with pytest.raises(sr.SerriedError, match="cannot have a Parent"):
        world.step(1 / 60)
