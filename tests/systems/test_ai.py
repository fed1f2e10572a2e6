import numpy as np
import pytest
from scipy.sparse import csgraph, lil_matrix

import serried as sr
from serried import ai, things
from serried.ai import Choices, Factor, NavGrid, Option, Perception, Steering, Utility
from serried.things import Drive, Health, Team, Walker
from tests.systems.arena import arena, at, forward, log_of, place, run

FIGHT, RUN = 0, 1


def test_perception_agrees_with_brute_force():
    world, rng, count = arena(), np.random.default_rng(0), 400
    spots, sides = rng.uniform(-30, 30, (count, 3)) * (1, 0, 1), rng.integers(0, 3, count)
    senses = Perception(range=14, cone=1.0, interval=0, counts=True)
    turns = sr.axis_angle((0, 1, 0), rng.uniform(0, 7, count))
    ids = world.spawn_batch(count, sr.Transform(spots, turns), Team(sides), senses)
    world.spawn(sr.Box((0.001, 5, 100)))
    run(world, 1)
    offsets = spots - spots[:, None]
    gaps = np.linalg.norm(offsets, axis=2)
    in_view = (
        (gaps <= 14)
        & (gaps > 0)
        & (np.einsum("abi,ai->ab", offsets, forward(world, ids)) >= np.cos(1) * gaps)
    )
    hostile = in_view & (sides != sides[:, None])
    seen = np.where(hostile & (spots[:, 0] * spots[:, :1] > 0), gaps, np.inf)
    found = world.read(ids, Perception)
    assert (found.enemy == np.where(np.isinf(seen.min(axis=1)), sr.NO_ENTITY, ids[seen.argmin(axis=1)])).all()
    assert np.allclose(found.distance, seen.min(axis=1), atol=1e-4)
    assert (found.enemies == hostile.sum(axis=1)).all() and (
        found.friends == (in_view ^ hostile).sum(axis=1)
    ).all()


def test_a_watcher_remembers_where_it_last_saw_an_enemy():
    world = arena()
    guard, spy = world.spawn(Team(0), Perception), world.spawn(at(4), Team(1))
    run(world, 15)
    world.despawn(spy)
    run(world, 30)
    found = world.read(guard, Perception)
    assert (found.enemy, *found.last_seen, found.unseen_for) == (sr.NO_ENTITY, 4, 0, 0, pytest.approx(0.5))


def nerve():
    return Choices(
        [Option(FIGHT, [Factor("Health.points", 0, 100)]), Option(RUN, [("Health.points", 100, 0)])]
    )


def test_scores_are_the_products_of_their_factors():
    world = arena()
    whole, bare = world.spawn(at(3, 4), Health(25), Perception), world.spawn(at())
    world.write(whole, Perception(enemy=bare))
    factors = [
        Factor("Health.points", 0, 100, 0.5),
        Factor("Transform.position", 25, 0),
        Factor("Perception.enemy"),
    ]
    assert Choices([Option(0, factors, 3), Option(1, (), 0.1)]).scores(world, [whole, bare]).tolist() == [
        pytest.approx([3 * 0.5 * 0.8, 0.1]),
        [0, 0.1],
    ]


@pytest.mark.parametrize(
    ("inertia", "commitment", "most", "least"), [(0, 0, 120, 100), (0.25, 0, 1, 1), (0, 0.5, 4, 4)]
)
def test_inertia_and_commitment_each_stop_dithering(inertia, commitment, most, least):
    world = arena()
    unit, log = world.spawn(Health(), Utility(nerve(), inertia, commitment, 0)), log_of(world, ai.Chose)
    for step in range(120):
        world.get(unit, Health).points = 52 - 4 * (step % 2)
        run(world, 1)
    assert least <= len(log) <= most
    world.get(unit, Health).points = 30
    run(world, 31)
    assert world.get(unit, Utility).choice == RUN


def test_a_choice_commands_an_actor_and_a_new_one_cancels_it():
    world = arena()
    unit, log = world.spawn(Health(), Utility(nerve(), interval=0), things.Actor), log_of(world, things.Acted)
    world.spawn_batch(2, things.Interactor([FIGHT, RUN], duration=5), sr.Parent(unit))
    run(world, 40)
    world.get(unit, Health).points = 10
    run(world, 5)
    assert [(each.action, each.outcome.name) for each in log] == [
        (FIGHT, "STARTED"),
        (FIGHT, "CANCELLED"),
        (RUN, "STARTED"),
    ]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("Helth.points", "mean 'Health'"),
        ("Perception.rnge", "mean 'range'"),
        ("Gun.projectile", "needs a number"),
    ],
)
def test_a_factor_that_names_nothing_usable_is_an_error(source, complaint):
    world = arena()
    world.spawn(Utility(Choices([Option(0, [Factor(source)])]), interval=0))
    with pytest.raises(sr.SerriedError, match=f"entity 0v.*{complaint}"):
        world.step()


def test_a_factor_reads_the_class_that_the_world_uses():
    def declare():
        @sr.component
        class Mood:
            level: sr.f32 = 0.5

        return Mood

    world, mine, _ = arena(), declare(), declare()
    assert Choices([Option(0, [Factor("Mood.level")])]).scores(world, world.spawn(mine)) == 0.5


@pytest.mark.parametrize(
    "make",
    [
        lambda: Choices([]),
        lambda: Choices([Option(0, Factor("A.b"))]),
        lambda: Choices([Option(0, [Factor("A.b", 1, 1)])]),
        lambda: NavGrid([[1, -1]]),
        lambda: NavGrid([[np.nan]]),
        lambda: NavGrid([]),
        lambda: NavGrid([[1]]).find_path((0, 0), (0, 0, 0)),
        lambda: NavGrid([[1]]).flow_field("there"),
        lambda: NavGrid.survey(sr.World(), (0, 0, 0), (1e6, 1, 1e6)),
        lambda: ai.Minds(0),
    ],
)
def test_bad_arguments_are_refused(make):
    with pytest.raises(sr.SerriedError):
        make()


def test_urges_add_up_by_their_weights():
    world = arena()
    mark, gone = world.spawn(at(0, 9, 10)), world.spawn(at(5))
    units = [
        world.spawn(Steering(2), ai.Seek(target=mark)),
        world.spawn(Steering(2), ai.Seek((9, 0, 0), weight=0.3), ai.Flee(target=mark, weight=0.4)),
        world.spawn(Steering(2), ai.Flee(target=mark, radius=9)),
        world.spawn(Steering(2), ai.Arrive((4, 0, 0), radius=4, gap=1)),
        world.spawn(Steering(2), ai.Seek((1, 0, 0), gone)),
        world.spawn(Steering(2, level=False), ai.Seek((0, 5, 0), weight=7)),
        world.spawn(Steering(2), ai.Flee(at_enemy=True), Team(0), Perception(interval=0)),
    ]
    world.despawn(gone), world.add(mark, Team(1))
    run(world, 2)
    wanted = [(0, 0, 2), (0.6, 0, -0.8), (0, 0, 0), (1.5, 0, 0), (0, 0, 0), (0, 2, 0), (0, 0, -2)]
    assert np.allclose(world.read(units, Drive).velocity, wanted, atol=1e-5)


def test_a_heap_spreads_out_and_wanderers_drift_by_their_jitter():
    world = arena(gravity=0)
    heap = world.spawn_batch(30, Walker, ai.Separate(radius=2))
    rovers = world.spawn_batch(2000, ai.Wander(jitter=0.3, heading=(1, 0, 0)))
    run(world, 60)
    headings = world.read(rovers, Drive).velocity
    assert np.allclose(sr.length(headings), 5) and np.arctan2(
        headings[:, 2], headings[:, 0]
    ).std() == pytest.approx(0.3, rel=0.1)
    run(world, 120)
    spots = place(world, heap)
    assert np.sort(np.linalg.norm(spots - spots[:, None], axis=2))[:, 1].min() > 1.7


def cheapest(costs):
    """Between every two cells, by SciPy."""
    graph, number = lil_matrix((costs.size,) * 2), np.arange(costs.size).reshape(costs.shape)
    for z, x in np.argwhere(costs > 0):
        for row, column in np.argwhere(costs > 0):
            if max(abs(row - z), abs(column - x)) == 1 and costs[row, x] and costs[z, column]:
                price = np.hypot(row - z, column - x) * (costs[z, x] + costs[row, column]) / 2
                graph[number[z, x], number[row, column]] = price
    return csgraph.dijkstra(graph.tocsr())


@pytest.mark.parametrize(("seed", "shape"), [(0, (14, 19)), (1, (14, 19)), (2, (20, 2)), (3, (1, 9))])
def test_paths_and_fields_cost_what_dijkstra_says(seed, shape):
    rng = np.random.default_rng(seed)
    costs = rng.choice([0, 0.5, 1, 4], shape, p=[0.3, 0.2, 0.3, 0.2])
    grid, best, cells = NavGrid(costs, 2, (-7, 0, 3)), cheapest(costs), np.flatnonzero(costs)
    centres = np.c_[cells % shape[1] + 0.5, 0 * cells, cells // shape[1] + 0.5] * 2 + (-7, 0, 3)
    field = grid.flow_field(centres[[0, -1]])
    assert np.allclose(field.costs.flat[cells], 2 * best[cells[[0, -1]]].min(axis=0)[cells])
    for start, goal in rng.integers(0, len(cells), (60, 2)):
        path, spent, here = (
            grid.find_path(centres[start], centres[goal]),
            0,
            np.divmod(cells[start], shape[1]),
        )
        for corner in () if path is None else ((path - grid.origin) // 2).astype(int)[:, ::-2]:
            while (step := np.sign(corner - here)).any():
                assert costs[tuple(here + step)] > 0
                spent += np.hypot(*step) * (costs[tuple(here)] + costs[tuple(here + step)]) / 2
                here = here + step
        assert (np.inf if path is None else spent) == pytest.approx(best[cells[start], cells[goal]])


def test_a_field_points_down_its_costs_and_out_of_walls():
    field = NavGrid([[1, 1, 1], [1, 0, 0], [0, 0, 1]]).flow_field((2.5, 0, 0.5))
    points = [(0.5, 0, 1.5), (0.5, 3, 0.5), (2.5, 0, 1.5), (2.5, 0, 0.5), (2.5, 0, 2.5)]
    assert field.directions(points).tolist() == [[0, 0, -1], [1, 0, 0], [0, 0, -1], [0, 0, 0], [0, 0, 0]]
    assert field.directions((0.5, 0, 0.5)).tolist() == [1, 0, 0]


@pytest.mark.parametrize("guide", [ai.Navigator, ai.Flow])
def test_walkers_thread_a_surveyed_slalom(guide):
    world = arena(gravity=0)
    walls = [(2 + 3 * at, 0, 1 + 3 * (at % 2)) for at in range(10)]
    world.spawn_batch(10, sr.Transform(np.add(walls, (0.5, 0, 0))), sr.Box((0.5, 1, 2)))
    grid = NavGrid.survey(world, (0, -1, 0), (32, 1, 5))
    assert (grid.costs == 0).sum() == 30
    starts = sr.Transform([(0.5, 0, 0.5), (0.2, 0, 4.1)])
    ids = world.spawn_batch(2, starts, Walker(8, 500), Steering(8), guide(grid, (31.7, 0, 0.2)))
    for _ in range(400):
        run(world, 1)
        assert not len(sr.contains_point(world, place(world, ids)).entity)
    assert sr.distance(place(world, ids), (31.7, 0, 0.2)).max() <= 0.5


def test_searches_keep_to_their_budget_and_notice_a_new_wall():
    world, grid = sr.World(), NavGrid(np.ones((3, 9)))
    world.install(ai.Minds(searches=4))
    ids = world.spawn_batch(10, ai.Navigator(grid, (8, 0, 1), interval=0.5))
    world.add(ids[::2], Team)
    for following in 4, 8, 10:
        run(world, 1)
        assert (world.read(ids, ai.Navigator).state == ai.PathState.FOLLOWING).sum() == following
    grid.costs = grid.costs * (np.arange(9) != 4)
    run(world, 35)
    assert (world.read(ids, ai.Navigator).state == ai.PathState.NO_WAY).all()
    assert not world.read(ids, Drive).velocity.any()


def test_a_navigator_that_is_replaced_forgets_its_path():
    world = arena()
    unit = world.spawn(at(0.5, 0, 0.5), ai.Navigator(NavGrid([[1, 1, 1]]), (2.5, 0, 0.5)))
    run(world, 1)
    world.add(unit, ai.Navigator(NavGrid([[1, 0, 1]]), (2.5, 0, 0.5)))
    run(world, 1)
    assert world.get(unit, ai.Navigator).state == ai.PathState.NO_WAY


def battle(threads):
    world, rng = (
        arena({"Shell": [things.Projectile, things.Explosive(1.5, 20)]}, 0, threads=threads),
        np.random.default_rng(0),
    )
    sides, grid = np.arange(2400) % 2, NavGrid(np.ones((20, 20)), 10, (-100, 0, -100))
    mind = Perception(10), Utility(nerve()), ai.Wander(0.3), ai.Separate, ai.Flow(grid), Walker
    body = sr.Transform(rng.uniform(-90, 90, (2400, 3)) * (1, 0, 1)), sr.Sphere(), Team(sides), Health(30)
    ids = world.spawn_batch(2400, *body, *mind)
    turret = things.Targeting(15), things.Swivel, things.AutoFire, things.Gun("Shell", spread=0.1)
    world.spawn_batch(2400, *turret, sr.Parent(ids))
    return world


def test_a_battle_has_the_same_hash_on_any_threads_and_after_a_load(tmp_path):
    alone, crowd, loaded = battle(1), battle(3), battle(2)
    run(alone, 25)
    alone.save(tmp_path / "battle.save")
    loaded.load(tmp_path / "battle.save")
    run(alone, 25), run(loaded, 25), run(crowd, 50)
    assert 500 < alone.query(Health).count() < 2300
    assert alone.state_hash() == crowd.state_hash() == loaded.state_hash()
