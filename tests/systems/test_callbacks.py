"""The features of the facade, on a plain world."""

import pytest

import serried as sr


def world_with(*plugins):
    world = sr.World()
    for plugin in sr.Physics(gravity=(0, 0, 0)), *plugins:
        world.install(plugin)
    return world


class Noting(sr.Trigger):
    def __init__(self, log):
        self.log = log

    def enter(self, other, collision):
        self.log.append(("enter", self.owner, other))

    def exit(self, other):
        self.log.append(("exit", self.owner, other))


class Named(sr.State):
    def __init__(self, name, log):
        self.name, self.log = name, log

    def enter(self):
        self.log.append(f"enter {self.name}")

    def update(self):
        self.log.append(f"update {self.name}")

    def exit(self):
        self.log.append(f"exit {self.name} at {self.world.get(self.entity, sr.Transform).position.x:g}")


def test_a_trigger_hears_a_ball_pass_and_again_after_a_restore():
    world, log = world_with(triggers := sr.Triggers()), []
    gate = world.spawn(sr.Transform())
    triggers.add(gate, trigger := Noting(log), sr.Sphere(1))
    ball = world.spawn(sr.Transform((-3, 0, 0)), sr.Sphere(0.5), sr.Body(), sr.Velocity((6, 0, 0)))
    snapshot = world.snapshot()
    for _ in range(2):
        log.clear()
        for _ in range(60):
            world.step()
        assert log == [("enter", gate, ball), ("exit", gate, ball)]
        triggers.remove(trigger)
        assert len(world) == 2
        world.restore(snapshot)
    assert triggers.of(gate) == (trigger,)


@pytest.mark.parametrize("goes", [0, 1])
def test_a_trigger_gets_one_exit_whichever_entity_is_despawned(goes):
    world, log = world_with(triggers := sr.Triggers()), []
    pair = world.spawn(sr.Sphere(1), sr.Sensor), world.spawn(sr.Box(1))
    triggers.add(pair[0], Noting(log))
    world.step()
    world.despawn(pair[goes])
    world.step()
    world.step()
    assert log == [("enter", *pair), ("exit", *pair)] and len(triggers.of(pair[0])) == goes


def test_a_machine_updates_is_rewound_and_exits_with_its_entity():
    world, log = world_with(machines := sr.StateMachines()), []
    guard = world.spawn(sr.Transform((4, 0, 0)))
    machines.of(guard).swap(first := Named("a", log))
    snapshot = world.snapshot()
    machines.of(guard).swap(Named("b", log))
    world.despawn(guard)
    world.step()
    world.restore(snapshot)
    world.step()
    assert log == ["enter a", "exit a at 4", "enter b", "exit b at 4", "update a"]
    assert machines.of(guard).state is first


def test_plugins_explain_misuse():
    with pytest.raises(RuntimeError, match="not installed yet"):
        sr.StateMachines().of(1 << 32)
    world = world_with(machines := sr.StateMachines())
    with pytest.raises(RuntimeError, match="installed already"):
        sr.World().install(machines)
    with pytest.raises(sr.StaleEntityError):
        machines.of(5 << 32)
    with pytest.raises(TypeError, match=r"as in Named\(\)"):
        machines.of(world.spawn()).swap(Named)
    with pytest.raises(RuntimeError, match=r"needs sr\.Physics"):
        sr.World().install(sr.PushOut())


def test_one_movable_entity_pushes_another_up_to_a_wall():
    world = world_with(sr.PushOut())
    world.spawn(sr.Transform((5.5, 0, 0)), sr.Box((0.5, 5, 5)))
    ids = world.spawn_batch(2, sr.Transform([(0, 0, 0), (2, 0, 0)]), sr.Box(0.5))
    sr.make_movable(world, ids, 1)
    for _ in range(120):
        world.get(int(ids[0]), sr.Transform).position.x += 0.1
        world.step()
    assert world.read(ids, sr.Transform).position[:, 0] == pytest.approx([3.5, 4.5], abs=0.03)


def test_systems_can_take_storage_and_profiles(tmp_path):
    def remember(storage: sr.Storage, profiles: sr.Profiles, time: sr.Time):
        storage.set("step", time.step)
        profiles["Player 1"].settings.set("volume", 0.5)

    world = world_with(storage := sr.Storage(tmp_path / "a"), sr.Profiles(storage))
    world.add_system(remember)
    world.step()
    again = sr.Storage(tmp_path / "a")
    assert again.get("step") == 0 and sr.Profiles(again)["Player 1"].settings.get("volume") == 0.5
