import numpy as np
import pytest

import serried as sr
from tests.facade.stagehands import begun, thing_at, ticks


def test_properties_are_the_tables():
    game, area = begun()
    entity = area.create_entity(sr.EntityState(), (1, 2, 3))
    entity.position.x += 1
    entity.position += (0, 1, 0)
    entity.velocity.z = 60
    game.tick()
    assert area.world.read(entity.id, sr.Transform).position.tolist() == pytest.approx([2, 3, 4])
    area.world.write(entity.id, sr.Transform(position=(7, 7, 7)))
    entity.position = 1, 1
    assert entity.position == (1, 1, 7)
    with pytest.raises(sr.SerriedError, match="position"):
        entity.position = 0, np.nan, 0


@pytest.mark.parametrize("is_2d", [False, True])
def test_forward_and_right_can_be_set_and_stay_square(is_2d):
    _, area = begun()
    if is_2d:
        area.make_2d()
    entity = area.create_entity(sr.EntityState())
    assert (entity.forward, entity.right) == (((1, 0, 0), (0, -1, 0)) if is_2d else ((0, 0, -1), (1, 0, 0)))
    for direction in np.random.default_rng(0).normal(size=(20, 3)) * (1, 1, not is_2d):
        for name in "right", "forward":
            setattr(entity, name, direction)
            assert tuple(getattr(entity, name)) == pytest.approx(sr.normalize(direction), abs=1e-6)
            assert sr.dot(entity.forward, entity.right) == pytest.approx(0, abs=1e-6)
        assert sr.cross(entity.right, entity.forward)[2 if is_2d else 1] > 0
    entity.angle = 1.0
    entity.turn(0.5)
    assert entity.angle == pytest.approx(1.5)
    with pytest.raises(sr.SerriedError, match="direction"):
        entity.forward = 0, 0, 0


def test_an_object_leaves_the_scene_when_it_is_replaced_or_its_entity_is_destroyed():
    game, area = begun()
    entity, visuals = area.create_entity(sr.EntityState(), (5, 0, 0)), area.world.query(sr.Visual)
    entity.object = sr.Mesh.cube()
    first, lamp = entity.object, area.scene.add(sr.Mesh.sphere(), sr.PointLight(), position=(0, 1, 0))
    assert (list(area.scene), visuals.count()) == ([lamp], 2)
    entity.object = lamp
    assert (first.is_destroyed, len(area.scene), lamp.world_position) == (True, 0, (5, 1, 0))
    entity.destroy()
    game.tick()
    assert visuals.count() == 0


def test_in_2d_an_entity_shows_its_image_or_else_its_shape(gpu):
    game, area = begun(overlay_size=(100, 100))
    area.make_2d()
    entity = thing_at(
        area, (20, 10), sr.GroupMask(sr.SphereMask(10), sr.BoxMask((5, 8), (-40, 0))), color="red"
    )

    def pixels(color):
        return (game.render((100, 100)).color == color).all(axis=2)

    assert (
        pixels((255, 0, 0)).sum() == pytest.approx(314 + 160, rel=0.1)
        and pixels((255, 0, 0))[40, [30, 70]].all()
    )
    entity.image = sr.Texture(np.ones((4, 6)))
    assert pixels((255, 0, 0)).sum() == 24
    entity.image = None
    assert pixels((255, 255, 255)).sum() > 400


def random_mask(rng, may_group=True):
    kind, offset = rng.integers(4 if may_group else 2), rng.uniform(-0.5, 0.5, 3) * rng.integers(2)
    if kind > 1:
        return sr.GroupMask(random_mask(rng, False), random_mask(rng, False)) if kind == 2 else sr.EmptyMask()
    return sr.BoxMask(rng.uniform(0.1, 1, 3), offset) if kind else sr.SphereMask(rng.uniform(0.1, 1), offset)


@pytest.mark.parametrize("seed", range(3))
def test_masks_agree_with_the_bulk_queries(seed):
    (_, area), rng = begun(), np.random.default_rng(seed)
    entities = [thing_at(area, rng.uniform(-2, 2, 3), random_mask(rng), solid=True) for _ in range(30)]
    for each in entities[::2]:
        each.rotation, each.scale = sr.normalize(rng.normal(size=4)), rng.uniform(0.5, 1.5, 3)
    for each in entities[::6]:
        each.mask = None
        each.components.add(sr.Box(rng.uniform(0.1, 1.5, 3)))  # Unlike a mask's, it turns.
    for each in entities[1::6]:
        if sr.Sphere in each.components:
            area.world.disable(each.id, sr.Sphere)
    pairs = {(a.id, b.id) for a in entities for b in entities if a.id < b.id and a.is_colliding_with(b)}
    assert pairs == set(map(tuple, sr.overlapping_pairs(area.world).tolist())) and len(pairs) > 15
    for point, direction in rng.uniform(-3, 3, (20, 2, 3)).tolist():
        for ask, query, size in (
            ("contains_point", sr.contains_point, ()),
            ("intersects_sphere", sr.overlap_sphere, (1,)),
            ("intersects_box", sr.overlap_box, ((1, 0.5, 0.2),)),
        ):
            found = sorted(each.id for each in entities if getattr(each.mask, ask)(point, *size))
            assert found == query(area.world, point, *size).entity.tolist()
        hits = [
            sr.distance(hit, point) for each in entities if (hit := each.mask.intersect_ray(point, direction))
        ]
        assert min(hits, default=np.inf) == pytest.approx(
            sr.raycast(area.world, point, direction).distance[0], abs=1e-4
        )


def test_masks_meet_across_areas_and_off_any_entity():
    (_, one), (_, other) = begun(), begun()
    box, ball = thing_at(one, (0, 0, 0), sr.BoxMask(1)), thing_at(other, (2, 0, 0), sr.SphereMask(1))
    assert box.is_colliding_with(ball) and ball.mask.is_colliding_with(sr.BoxMask(1))
    ball.position.y = 1.01
    assert not box.is_colliding_with(ball) and not sr.BoxMask(1).is_colliding_with(ball.mask)
    assert sr.BoxMask(1).intersects_sphere((2, 1, 0), 1) and not sr.BoxMask(1).intersects_sphere(
        (2, 1.01, 0), 1
    )
    assert sr.BoxMask(1).intersects_box((3, 3, 3), 2) and not sr.BoxMask(1).intersects_box((3, 3, 3.01), 2)
    assert sr.BoxMask((1, 2, 3), (0, 1, 0)).intersect_ray((0.5, 9, 0), (0, -2, 0)) == (0.5, 3, 0)


def test_a_mask_is_live_on_one_entity_copied_to_a_second_and_whole_afterwards():
    game, area = begun()
    mask = sr.SphereMask(1)
    assert mask.is_colliding_with(sr.BoxMask(1, (2, 0, 0))) and not mask.is_colliding_with(sr.EmptyMask())
    first, second = thing_at(area, (0, 0, 0), mask), thing_at(area, (5, 0, 0), mask)
    mask.radius = 4
    assert (
        first.components[sr.Sphere].radius == 4
        and second.mask.radius == 1
        and first.is_colliding_with(second)
    )
    area.world.despawn(area.world.spawn_batch(5000, *area.world.components(first.id)))  # Its table grows.
    first.position.x = -1
    assert not first.is_colliding_with(second)
    first.destroy()
    game.tick()
    assert mask.contains_point((4, 0, 0))


def test_update_fits_a_mask_to_an_object():
    _, area = begun()
    entity = thing_at(
        area, (10, 0, 0), sr.BoxMask(), object=sr.Mesh.cube((2, 4, 6)), angle=np.pi / 2, scale=2
    )
    entity.object.position = 0, 1, 0
    entity.mask.update(entity.object)
    assert tuple(entity.mask.intersect_ray((0, 0, 0), (1, 0, 0))) == pytest.approx((4, 0, 0), abs=1e-5)
    assert entity.mask.intersect_ray((10, 20, 0), (0, -1, 0)).y == pytest.approx(6)
    (ball := sr.SphereMask()).update(sr.Mesh.sphere(3))
    assert ball.radius == pytest.approx(3)


def test_a_shown_mask_goes_with_the_flag_or_the_entity(gpu):
    game, area = begun()
    entity = thing_at(area, (0, 0, 0), sr.GroupMask(sr.SphereMask(2), sr.BoxMask()))
    empty = game.render((48, 48)).color
    for is_shown in True, False, True:
        entity.mask.show_mask = is_shown
        assert np.array_equal(game.render((48, 48)).color, empty) != is_shown
    entity.destroy()
    game.tick()
    assert np.array_equal(game.render((48, 48)).color, empty)


@pytest.mark.parametrize("mask", [sr.SphereMask(0.4), sr.BoxMask(0.4)])
@pytest.mark.parametrize("by", ["position", "velocity"])
def test_a_movable_entity_slides_along_a_wall_of_solid_tiles_however_it_is_moved(mask, by):
    game, area = begun()
    for z in range(-1, 14):
        thing_at(area, (1, 0, z), sr.BoxMask(), solid=True)
    thing_at(area, (0, 0, 3), sr.BoxMask())  # Not solid.
    hero = thing_at(area, (0, 0, 0), sr.GroupMask(mask).masks[0], movable=True)
    game.tick()
    for _ in range(60):
        setattr(hero, by, hero.position + (0.15, 0, 0.15) if by == "position" else (9, 0, 9))  # noqa: RUF005
        game.tick()
        assert hero.position.x < 0.13
    assert tuple(hero.position) == pytest.approx((0.1, 0, 9), abs=0.05)
    assert tuple(hero.velocity) == pytest.approx((0, 0, 9 * (by == "velocity")), abs=0.05)


def test_overlapping_entities_are_pushed_out_and_a_pushed_one_stops_with_its_pusher():
    game, area = begun()
    wall, stuck = (
        thing_at(area, (0, 9, 0), sr.BoxMask(), solid=True),
        thing_at(area, (0.6, 9, 0), sr.SphereMask(), movable=True),
    )
    hero, crate = (thing_at(area, (x, 0, 0), sr.BoxMask(), movable=True) for x in (-0.2, 0.2))
    game.tick()
    assert [wall.position.x, stuck.position.x, hero.position.x, crate.position.x] == pytest.approx(
        [0, 1, -0.5, 0.5], abs=0.02
    )
    for _ in range(30):
        hero.velocity = 4, 0, 0
        game.tick()
    hero.velocity = 0, 0, 0
    ticks(game, 20)
    assert crate.position.x == pytest.approx(1.5, abs=0.05) and crate.velocity == (0, 0, 0)


def test_gravity_brings_a_movable_entity_to_rest_on_a_solid_one():
    game, area = begun()
    area.gravity = 0, -10, 0
    thing_at(area, (0, -1, 0), sr.BoxMask(1), solid=True)
    hero = thing_at(area, (0, 5.5, 0), sr.SphereMask(), movable=True)
    ticks(game, 30)
    assert hero.velocity.y == pytest.approx(-5, abs=0.01)
    ticks(game, 120)
    assert (hero.position.y, hero.velocity.y) == pytest.approx((0.5, 0), abs=0.01)
    hero.position.x += 0.1
    hero.velocity.y = 5
    ticks(game, 30)
    assert tuple(hero.position) == pytest.approx((0.1, 1.75, 0), abs=0.05)


class Alarm(sr.Trigger):
    def __init__(self, mask=None):
        super().__init__(mask)
        self.log = []

    def enter(self, other, collision):
        self.log.append(("enter", other))
        self.collision = collision

    def action(self, other, collision):
        self.log.append(("action", other))

    def exit(self, other):
        self.log.append(("exit", other))


@pytest.mark.parametrize("ending", ["leaves", "is destroyed", "owner is destroyed", "is removed"])
@pytest.mark.parametrize("is_solid", [False, True])
def test_triggers_enter_act_on_every_tick_and_always_exit(ending, is_solid):
    game, area = begun()
    owner, near, far = (
        thing_at(area, (0, 0, 0), sr.BoxMask(1), solid=is_solid),
        Alarm(),
        Alarm(sr.SphereMask(3)),
    )
    for each in near, far:
        owner.add_trigger(each)
    visitor = thing_at(area, (3, 0, 0), sr.SphereMask(), solid=is_solid)
    game.tick()
    visitor.position.x = 1.25
    ticks(game, 2)
    assert (
        near.owner is owner
        and near.collision.normal == (-1, 0, 0)
        and near.collision.depth == pytest.approx(0.25)
    )
    {
        "leaves": lambda: visitor.teleport((9, 0, 0)),
        "is destroyed": visitor.destroy,
        "owner is destroyed": owner.destroy,
        "is removed": lambda: [owner.remove_trigger(each) for each in owner.triggers],
    }[ending]()
    ticks(game, 3)
    for each, actions in (near, 2), (far, 3):
        assert each.log == [("enter", visitor), *[("action", visitor)] * actions, ("exit", visitor)]


def test_a_trigger_meets_entities_that_were_spawned_in_bulk():
    class Broom(sr.Trigger):
        mask = sr.BoxMask(2.2)

        def enter(self, other, collision):
            other.destroy()

    game, area = begun()
    ids = area.world.spawn_batch(20, sr.Transform(np.outer(range(20), (1, 0, 0))), sr.Sphere(0.1))
    for x in 0, 19:
        area.create_entity(sr.EntityState(), (x, 0, 0)).add_trigger(Broom())
    game.tick()
    assert area.world.is_alive(ids).tolist() == [2 < x < 17 for x in range(20)]


def test_positional_audio_is_heard_from_the_camera_and_goes_with_its_source():
    game, area = begun()
    tone = sr.Sound(np.sin(np.arange(4800) * 0.1) * 0.5, 48_000)
    source = thing_at(area, area.camera.position + (2, 0, 0))  # noqa: RUF005
    voice = area.create_positional_audio(tone, source)
    assert not voice.is_playing and not area.create_audio(tone).is_playing
    voice.play(True)
    game.tick()
    left, right = game.speakers.render(0.1).std(axis=0)
    assert right > 2 * left and right > 0.01
    source.destroy()
    game.tick()
    assert not voice.is_playing
