"""Callbacks that pull the rug from under each other, and states that are not plain classes."""

import copy
import dataclasses

import numpy as np
import pytest

import serried as sr
from tests.facade.stagehands import Place, Thing, begun, thing_at, ticks


class Witness(sr.EntityState):
    tags = ("witness",)

    def __init__(self, log):
        self.log = log

    def on_step(self):
        self.entity.position.x += 0

    def on_destroy(self):
        self.log.append(tuple(self.entity.position))


class Door(sr.Trigger):
    def __init__(self, log, mask=None):
        super().__init__(mask)
        self.log = log

    def enter(self, other, collision):
        self.log.append("enter")

    def exit(self, other):
        self.log.append(("exit", other.position.x))


@pytest.mark.parametrize("ending", ["parent", "scenery", "despawn", "object", "area"])
def test_on_destroy_comes_once_and_knows_where_the_entity_was_however_it_goes(ending):
    game, area = begun()
    log, parent, scenery = [], thing_at(area, (0, 0, 0)), area.scene.add()
    acts = {
        "parent": parent.destroy,
        "scenery": scenery.destroy,
        "despawn": lambda: area.world.despawn(child.id),
        "object": lambda: parent.object.destroy(),
        "area": lambda: game.set_area(sr.AreaState()),
    }
    killer = area.create_entity(Thing([], "killer"))
    child = area.create_entity(Witness(log), (1, 2, 3))
    parent.object = child
    parent.components.add(sr.Parent(scenery.id))
    game.tick()
    killer.state.acts["step"] = lambda state: acts[ending]()
    ticks(game, 3)
    assert log == [(1, 2, 3)]
    assert child.is_destroyed
    assert area.find_entities("witness") == []
    with pytest.raises(sr.StaleEntityError):
        _ = child.position


def test_a_despawned_entity_is_not_found_from_that_moment():
    game, area = begun()
    entity = area.create_entity(Witness([]))
    game.tick()
    area.world.despawn([entity.id])
    assert area.find_entities("witness") == area.get_all_entities() == []


def test_a_parent_can_free_a_child_in_on_destroy():
    game, area = begun()
    child = area.create_entity(Witness(log := []))
    parent = area.create_entity(Thing([], "", destroy=lambda state: child.components.remove(sr.Parent)))
    child.components.add(sr.Parent(parent.id))
    game.tick()
    parent.destroy()
    ticks(game, 2)
    assert (log, child.is_destroyed) == ([], False)


def test_an_entity_that_is_destroyed_before_it_starts_has_each_call_once():
    game, area = begun()
    log = []
    area.create_entity(Thing([], "", create=lambda state: area.create_entity(Thing(log, "a")).destroy()))
    area.create_entity(Thing(log, "b")).destroy()
    ticks(game, 3)
    assert log == ["1 b create", "1 b destroy", "2 a create", "2 a destroy"]
    assert len(area.world) == 2


@pytest.mark.parametrize("ending", ["destroy", "despawn"])
def test_exit_can_still_look_at_an_entity_that_has_gone(ending):
    game, area = begun()
    thing_at(area, (0, 0, 0)).add_trigger(Door(log := [], sr.SphereMask(2)))
    visitor = thing_at(area, (1, 0, 0), sr.SphereMask())
    game.tick()
    visitor.destroy() if ending == "destroy" else area.world.despawn(visitor.id)
    ticks(game, 2)
    assert log == ["enter", ("exit", 1)]


@pytest.mark.parametrize("ending", ["despawn", "restore", "area"])
def test_a_mask_that_is_a_constant_outlives_its_first_entity(ending):
    game, area = begun()
    mask, snapshot = sr.GroupMask(sr.SphereMask(2), sr.BoxMask(3)), area.world.snapshot()
    first = thing_at(area, (0, 0, 0), mask)
    game.tick()
    if ending == "area":
        game.set_area(sr.AreaState())
    else:
        area.world.despawn(first.id) if ending == "despawn" else area.world.restore(snapshot)
    game.tick()
    second = thing_at(game.current_area, (10, 0, 0), mask)
    assert second.mask.intersect_ray((0, 0, 0), (1, 0, 0)) == (7, 0, 0)


def test_triggers_do_not_share_the_mask_of_their_class():
    class Aura(sr.Trigger):
        mask = sr.SphereMask(1)

    _, area = begun()
    thing_at(area, (0, 0, 0)).add_trigger(first := Aura())
    first.mask.radius = 5
    thing_at(area, (0, 0, 0)).add_trigger(second := Aura())
    assert second.mask.radius == Aura.mask.radius == 1


def test_states_may_have_slots_be_frozen_be_empty_or_use_our_names():
    @dataclasses.dataclass(slots=True)
    class Slotted(sr.EntityState):
        entity: sr.Entity | None = None
        area: float = 2.5

    @dataclasses.dataclass(frozen=True)
    class Frozen(sr.Trigger):
        mask = sr.SphereMask()

    class Empty(sr.AreaState, list):
        game = None

    game, area = begun(state := Empty([1]))
    state.clear()
    game.set_area(state)
    game.tick()
    area = game.current_area
    assert area.state is state
    entity = area.create_entity(Slotted())
    entity.add_trigger(trigger := Frozen())
    game.tick()
    assert (entity.state.entity, entity.state.area, trigger.owner) == (entity, 2.5, entity)
    assert state.game is trigger.game is game


def test_one_state_can_serve_many_machines():
    class Drift(sr.State):
        def update(self):
            self.entity.position.x += self.game.dt * 60

    game, area = begun()
    pair, drift = [thing_at(area, (0, 0, 0)) for _ in range(2)], Drift()
    for each in pair:
        each.machine.swap(drift)
    ticks(game, 2)
    assert [each.position.x for each in pair] == [2, 2]


def test_a_state_is_drawn_in_the_tick_of_its_swap_and_with_no_camera_nothing_breaks(gpu):
    class Blink(sr.State):
        def draw(self, graphics):
            log.append("draw")

    game, area = begun()
    log = []
    area.create_entity(Thing([], "", step=lambda state: state.entity.machine.swap(Blink())))
    area.set_timer(0, 5)
    game.tick()
    game.render((8, 8))
    area.camera.destroy()
    game.render((8, 8))
    area.camera = area.scene.add(sr.Camera)
    assert (log, area.ticks_left(0)) == (["draw"], 4)


def test_a_restore_brings_back_triggers_and_the_states_of_machines_at_once():
    game, area = begun()
    log, calm = [], sr.State()
    coin, visitor = thing_at(area, (0, 0, 0)), thing_at(area, (9, 0, 0), sr.SphereMask())
    coin.add_trigger(door := Door(log, sr.SphereMask(2)))
    coin.machine.swap(calm)
    game.tick()
    snapshot = area.world.snapshot()
    coin.destroy()
    visitor.add_trigger(Door(log, sr.SphereMask(20)))
    visitor.set_timer(0, 9)
    game.tick()
    area.world.restore(snapshot)
    assert (coin.is_destroyed, coin.triggers, coin.machine.state) == (False, (door,), calm)
    assert (visitor.triggers, visitor.ticks_left(0)) == ((), 0)
    door.mask.radius = 9
    game.tick()
    assert log == ["enter"]


def test_a_loaded_save_has_plain_rows_that_can_be_adopted(tmp_path):
    game, area = begun()
    entity = thing_at(area, (1, 0, 0))
    entity.add_trigger(Door([], sr.SphereMask()))
    entity.machine.swap(sr.State())
    game.tick()
    area.world.save(tmp_path / "save")
    area.world.load(tmp_path / "save")
    assert (area.get_all_entities(), len(area.world)) == ([], 2)
    area.adopt(entity.id, Witness([]))
    game.tick()
    assert area.find_first_entity("witness").position == (1, 0, 0)


@pytest.mark.parametrize("order", ["mask first", "body first", "ghost"])
def test_a_body_is_solid_whenever_its_mask_came_unless_told_otherwise(order):
    game, area = begun()
    area.gravity = (0, -10, 0)
    thing_at(area, (0, -1, 0), sr.BoxMask(1), solid=True)
    ball = area.create_entity(sr.EntityState(), (0, 1, 0))
    if order == "body first":
        ball.components.add(sr.Body)
    ball.mask = sr.SphereMask(0.5)
    if order == "ghost":
        ball.solid = False
    ball.components.add(sr.Body)
    assert ball.solid == (order != "ghost")
    ticks(game, 60)
    assert (ball.position.y > 0.49) == ball.solid == (order != "ghost")


def test_reading_a_velocity_adds_nothing_and_writing_a_part_of_it_is_kept():
    entity = thing_at(begun()[1], (0, 0, 0))
    assert entity.velocity == (0, 0, 0)
    assert sr.Velocity not in entity.components
    entity.velocity.y += 2
    entity.turn(1.0, np.array([0, 1, 0]))
    assert (entity.velocity, entity.angle) == ((0, 2, 0), pytest.approx(1.0))


def test_in_2d_the_shape_that_is_shown_follows_the_mask():
    _, area = begun()
    area.make_2d()
    entity = thing_at(area, (0, 0), sr.BoxMask((1, 1)))
    entity.mask.half_extents.x = 7
    assert entity.components[sr.Visual].model.bounds[1].tolist() == [7, 1, 0]


def test_a_system_over_columns_can_create_and_steer_entities():
    def breed(camera: sr.Camera, area: sr.Area) -> None:
        made.append(area.create_entity(Witness([]), (4, 5)))
        made[0].set_timer(0, 9)
        old.velocity, old.visible = (1, 0), False

    game, area = begun()
    old, made = thing_at(area, (0, 0, 0)), []
    area.world.run_system(area.world.add_system(breed, every=sr.NEVER))
    game.tick()
    assert (area.find_entities("witness"), made[0].position, made[0].ticks_left(0)) == (made, (4, 5, 0), 8)
    assert (old.velocity, old.visible) == ((1, 0, 0), False)


def test_tags_can_change_and_the_order_of_creation_stays():
    game, area = begun()
    first, second = (area.create_entity(Thing([], "")) for _ in range(2))
    assert first.tags == {"thing"}
    game.tick()
    second.tags |= {"hot"}
    first.tags = "hot"
    assert (area.find_entities("hot"), area.find_entities("thing")) == ([first, second], [second])


def test_an_area_timer_that_raises_loses_no_other():
    game, area = begun(Place(log := [], "", timer=lambda state: 1 / 0))
    area.set_timer(0, 1)
    area.set_timer(1, 1)
    with pytest.raises(ZeroDivisionError):
        game.tick()
    game.tick()
    assert [each for each in log if "timer" in each] == ["1  timer0", "1  timer1"]


def test_points_go_between_the_overlay_and_the_world():
    _, area = begun(size=(1000, 432))
    area.camera.position = (0, 5, 5)
    area.camera.look_at((0, 0, 0))
    assert np.allclose(area.to_overlay((0, 0, 0)), (384, 216), atol=1e-3)
    assert np.allclose(area.to_world(area.to_overlay((2, 0, -1))), (2, 0, -1), atol=1e-4)
    assert area.to_overlay((0, 9, 9)) is area.to_world((384, -900)) is None
    area.make_2d()
    area.camera.position = (100, 0)
    assert np.allclose([*area.to_overlay((110, 20)), *area.to_world((0, 0))], (394, 196, -284, 216, 0))


def test_a_turret_looks_at_a_point_of_the_world():
    _, area = begun()
    tank, turret = thing_at(area, (10, 0, 0), angle=1.0), thing_at(area, (0, 1, 0))
    turret.components.add(sr.Parent(tank.id))
    turret.look_at((13, 1, 4))
    assert np.allclose(
        sr.rotate(sr.world_transform(area.world, turret.id).rotation, (0, 0, -5)), (3, 0, 4), atol=1e-5
    )


def test_a_movable_entity_that_has_grown_is_still_stopped_by_a_wall():
    game, area = begun()
    thing_at(area, (8, 0, 0), sr.BoxMask((0.1, 9, 9)), solid=True)
    giant = thing_at(area, (0, 0, 0), sr.SphereMask(0.1), movable=True, scale=50)
    game.tick()
    giant.position.x += 9
    ticks(game, 3)
    assert giant.position.x == pytest.approx(2.9, abs=0.01)


def test_a_mask_follows_the_components_and_meets_scenery_but_not_the_dead():
    game, area = begun()
    one, other = (thing_at(area, (x, 0, 0), sr.SphereMask(1)) for x in (0, 3))
    assert not one.is_colliding_with(other)
    one.components.add(sr.Box(2.5))
    assert one.is_colliding_with(other)
    assert one.is_colliding_with(area.scene.add(sr.Box))
    other.destroy()
    game.tick()
    assert not one.is_colliding_with(other)
    one.components.remove(sr.Box, sr.Sphere)
    assert isinstance(one.mask, sr.EmptyMask)


def test_a_position_can_be_stored_and_a_voice_stops_with_its_area(tmp_path):
    game, area = begun(data_folder=tmp_path)
    game.storage.set("hero", {"at": area.camera.position})
    assert game.storage.get("hero") == {"at": (0, 0, 10)}
    voice = area.create_audio(sr.Sound(np.zeros(100), 8000), playing=True, loop=True)
    game.set_area(sr.AreaState())
    game.tick()
    assert not voice.is_playing


def test_the_name_of_a_key_in_place_of_an_action_gets_a_hint():
    with pytest.raises(sr.SerriedError, match=r"sr\.Key\.SPACE"):
        sr.Input().down("Space")


def test_a_camera_in_the_level_becomes_the_areas_and_listens(tmp_path):
    (tmp_path / "level.txt").write_text("Eye : Camera\n  Camera\n    position 1 2 3\n")
    (tmp_path / "game.txt").write_text("level level.txt\n")
    with sr.start_game(tmp_path / "game.txt", headless=True, ticks=1) as game:
        area = game.current_area
        assert area.camera.position == (1, 2, 3)
        assert area.world.query(sr.Listener).ids().tolist() == [area.camera.id]


def test_a_mask_follows_what_systems_do_to_the_row():
    _, area = begun()
    one, other = (thing_at(area, (x, 0, 0), sr.SphereMask(1)) for x in (0, 3))
    plain = area.entity(area.world.spawn(sr.Sphere(1)))
    assert isinstance(plain.mask, sr.SphereMask) and plain.is_colliding_with(one)
    area.world.despawn(plain.id)
    assert not plain.is_colliding_with(one)
    area.world.add(one.id, sr.Box(2.5))
    assert one.is_colliding_with(other) and one.mask.contains_point((2.4, 0, 0))
    area.world.remove(one.id, sr.Box, sr.Sphere)
    assert not one.is_colliding_with(other) and isinstance(one.mask, sr.EmptyMask)
    area.world.add(one.id, sr.Sphere(2))
    assert one.is_colliding_with(other) and one.mask.radius == 2


def test_the_mask_of_a_child_is_placed_by_its_parent():
    _, area = begun()
    parent = thing_at(area, (10, 0, 0), angle=np.pi / 2, scale=2)
    child = thing_at(area, (0, 1, 0), sr.SphereMask(0.5, offset=(0, 0, -3)))
    child.components.add(sr.Parent(parent.id))
    assert tuple(child.mask.intersect_ray((0, 2, 0), (1, 0, 0))) == pytest.approx((3, 2, 0), abs=1e-5)


def test_a_place_given_to_the_scene_goes_over_a_transform_among_the_things():
    scene = begun()[1].scene
    lamp = scene.add(sr.Transform((1, 2, 3), scale=4), sr.PointLight, position=(5, 6))
    assert (lamp.position, lamp.scale) == ((5, 6, 0), (4, 4, 4))
    assert scene.add(sr.Transform).position == (0, 0, 0)


def test_an_object_that_was_taken_or_freed_is_no_longer_its_entitys():
    _, area = begun()
    giver, taker = thing_at(area, (0, 0, 0), object=sr.Mesh.cube()), thing_at(area, (0, 0, 0))
    taker.object = hat = giver.object
    assert (giver.object, taker.object) == (None, hat)
    hat.components.remove(sr.Parent)
    taker.object = None
    assert not hat.is_destroyed


def test_an_object_of_another_area_is_refused():
    (_, area), (_, other) = begun(), begun()
    entity, stranger = thing_at(area, (0, 0, 0)), other.scene.add()
    for use in (
        area.scene.remove,
        lambda thing: setattr(entity, "object", thing),
        lambda thing: area.create_positional_audio(sr.Sound(np.zeros(9)), thing),
    ):
        with pytest.raises(sr.SerriedError, match="another area"):
            use(stranger)


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_mask_is_on_no_entity(copier):
    entity = thing_at(begun()[1], (9, 0, 0), sr.GroupMask(sr.SphereMask(2)))
    twin = copier(entity.mask)
    twin.masks[0].radius = 5
    assert entity.mask.masks[0].radius == 2
    assert twin.intersect_ray((20, 0, 0), (-1, 0, 0)) == (5, 0, 0)


@pytest.mark.parametrize("shape", [sr.Capsule, sr.Cylinder])
def test_a_movable_shape_with_no_mask_that_is_moved_by_position_is_stopped_by_a_wall(shape):
    game, area = begun()
    thing_at(area, (2, 0, 0), sr.BoxMask((0.05, 5, 5)), solid=True)
    (walker := thing_at(area, (0, 0, 0))).components.add(shape)
    walker.movable = True
    for _ in range(10):
        game.tick()
        walker.position.x += 0.7
    game.tick()
    assert walker.position.x == pytest.approx(1.45, abs=0.02)


def test_a_system_that_is_added_twice_is_refused_at_once_and_the_game_goes_on():
    def count() -> None:
        log.append(game.ticks)

    game, log = sr.Game(headless=True), []
    game.add_system(count)
    with pytest.raises(sr.SerriedError, match="already"):
        game.add_system(count)
    game.tick()
    assert log == [0]


def test_a_system_over_columns_sets_entities_up_as_a_callback_would():
    def fire(camera: sr.Camera, transform: sr.Transform) -> None:
        shots.append(shot := area.create_entity(sr.EntityState()))
        shot.position, shot.velocity, shot.angle = transform.position[0], (60, 0), 1.0
        transform.position[0, 1] = 7
        shot.mask, shot.color, shot.movable = masks[0], "red", True
        shot.add_trigger(Door(log))
        old.mask = masks[1]
        doomed.mask = sr.BoxMask()
        area.world.despawn(doomed.id)
        doomed.color = "red"

    game, area = begun()
    area.make_2d()
    old, doomed = (thing_at(area, (5, 0), sr.BoxMask()) for _ in range(2))
    shots, log, masks = [], [], (sr.SphereMask(2), sr.SphereMask(3))
    area.world.run_system(area.world.add_system(fire, every=sr.NEVER))
    (shot,) = shots
    assert (shot.mask, old.mask) == masks and sr.Box not in old.components
    assert (shot.position, shot.angle, shot.color) == ((0, 0, 0), pytest.approx(1), (1, 0, 0, 1))
    ticks(game, 2)
    assert shot.movable and shot.position.x == pytest.approx(2) and log == ["enter"]


def test_what_a_system_that_raises_had_set_up_is_dropped():
    def fumble(camera: sr.Camera) -> None:
        entity.mask = sr.SphereMask()
        raise ZeroDivisionError

    game, area = begun()
    entity = thing_at(area, (0, 0, 0), mask := sr.BoxMask())
    with pytest.raises(ZeroDivisionError):
        area.world.run_system(area.world.add_system(fumble, every=sr.NEVER))
    game.tick()
    assert entity.mask is mask


def test_a_sound_can_be_made_and_played_in_a_hook_and_in_a_loop():
    (game := sr.Game(headless=True)).tick()
    area, voices = game.current_area, []

    def ring(*_):
        voices.append(voice := area.create_positional_audio(sr.Sound(np.zeros(48_000)), (1, 2, 3)))
        voice.volume = 0.25
        voice.play(looping=True)

    area.world.on_remove(sr.Sensor, ring)
    area.world.despawn(area.world.spawn(sr.Sensor))
    for _ in area.world.query(sr.Camera):
        ring()
    assert [(each.is_playing, each.loop, each.volume) for each in voices] == [(True, True, 0.25)] * 2
