"""A view of some rows behaves as one of the whole table does, whatever else reads and writes meanwhile."""

import numpy as np
import pytest

import serried as sr


@sr.component
class Health:
    points: sr.f32 = 100.0
    place: sr.vec3


def play(seed, has_bystander):
    """The same random acts on the same six entities. A seventh is in their table, and disabled."""
    world, rng, seen = sr.World(), np.random.default_rng(seed), []
    ids = world.spawn_batch(6, Health)
    if has_bystander:
        world.disable(world.spawn(Health), Health)

    @sr.system(compiled=True, every=sr.NEVER)
    def halve(health: Health) -> None:
        health.points /= 2

    def act(view, depth):
        one, amount = int(rng.choice(ids)), float(rng.integers(1, 9))
        match rng.integers(11 if depth < 2 else 10):
            case 0:
                view.points += amount
            case 1:
                view.place[rng.integers(6), 1] -= amount
            case 2:
                world.get(one, Health).points -= amount
            case 3:
                world.get(one, Health).place.x += amount
            case 4:
                world.write(ids[::2], Health(points=amount))
            case 5:
                world.write(one, Health(place=amount))
            case 6:
                seen.append(world.read(ids, Health).points.tolist())
            case 7:
                seen.append((view.points.tolist(), view.place.tolist()))
            case 8:
                seen.append(tuple(world.get(one, Health).place))
            case 9:
                world.run_system(halve)
            case 10:
                for (inner,) in world.query(Health):
                    for _ in range(4):
                        act(inner if rng.random() < 0.5 else view, depth + 1)

    world.add_system(halve)
    for (view,) in world.query(Health):
        for _ in range(40):
            act(view, 0)
    return seen, [column.tolist() for column in vars(world.read(ids, Health)).values()]


@pytest.mark.parametrize("seed", range(30))
def test_a_disabled_bystander_changes_nothing(seed):
    assert play(seed, True) == play(seed, False)


def test_a_view_that_only_reads_sees_other_writes_and_a_ray_sees_a_views():
    world = sr.World()
    ball, bystander = world.spawn_batch(2, sr.Transform([(0, 0, 0), (9, 0, 0)]), sr.Sphere(), Health).tolist()
    world.disable(bystander, Health)
    assert sr.raycast(world, (0, 9, 0), (0, -1, 0)).distance == 8.5
    for transform, health in world.query(sr.Transform, sr.Read[Health]):
        points = health.points
        world.get(ball, Health).points = 7
        transform.position[:, 1] += 2
        assert points.tolist() == [7] and sr.raycast(world, (0, 9, 0), (0, -1, 0)).distance == 6.5
