import pytest

import serried as sr


@sr.message
class Rap:
    force: sr.f32 = 1.0


@sr.message
class Chime:
    pass


class Portcullis(sr.Behaviour, rate="never"):
    raised: sr.i32 = 0
    damage: sr.f32 = 0.0

    def lift(self):
        self.raised += 1

    def update(self, dt):
        self.raised = -1

    @sr.receives(Rap)
    def suffer(self, rap):
        self.damage += rap.force
        if rap.force < 0:
            raise ArithmeticError


class Winch(sr.Behaviour, priority=-1, requires=(sr.Transform,)):
    gate: sr.EntityId = sr.NO_ENTITY

    def update(self, dt):
        self.world.get(self.gate, Portcullis).lift()
        self.sibling(sr.Transform).position.x += dt
        self.enabled = False


def test_behaviours_from_a_level_call_each_other(write):
    level = sr.Level(world := sr.World(), write("G : T\n\tPortcullis\nW : T\n\tWinch\n\t\tgate G"))
    gate, winch = world.get(level["G"], Portcullis), world.get(level["W"], Winch)
    world.step(0.5)
    world.step(0.5)
    assert gate.raised == 1 and winch.sibling(sr.Transform).position.x == 0.5 and not winch.enabled
    before = world.snapshot()
    winch.enabled = True
    world.step()
    assert gate.raised == 2
    world.restore(before)
    world.step()
    assert world.get(level["G"], Portcullis).raised == 1


def test_a_behaviour_gets_its_own_messages_while_it_is_on():
    world = sr.World()
    sr.add_behaviours(world, Portcullis, Portcullis)
    ids, dead = world.spawn_batch(3, Portcullis), world.spawn(Portcullis)
    world.disable(ids[2], Portcullis)
    world.send(Rap([1, 2, 4, 8]), to=[ids[0], ids[2], dead, world.spawn()])
    world.send(Rap(16))
    world.send(Chime())
    world.despawn(dead)
    world.step()
    world.enable(ids[2], Portcullis)
    world.step()
    assert world.read(ids, Portcullis).damage.tolist() == [17, 16, 0] and not world.has_subscribers(Chime)


def test_a_method_that_raises_is_named_and_does_not_get_the_message_again():
    world = sr.World()
    sr.add_behaviours(world, Portcullis)
    world.send(Rap([1, -4, 16]), to=[gate := world.spawn(Portcullis)] * 3)
    with pytest.raises(ArithmeticError) as caught:
        world.step()
    assert caught.value.__notes__ == ["on entity 0v1", "in system 'Portcullis.suffer(Rap)', step 0"]
    world.step()
    assert world.get(gate, Portcullis).damage == 13


def test_priorities_and_rates():
    calls = []

    class Tardy(sr.Behaviour, priority=5):
        def update(self, dt):
            calls.append((type(self).__schema__.label, dt))

    class Steady(Tardy, priority=1, rate=0.25):
        pass

    world = sr.World()
    sr.add_behaviours(world, Tardy, Steady)
    world.spawn(Tardy, Steady)
    world.step(0.125)
    world.step(0.5)
    assert calls == [("Tardy", 0.125), ("Steady", 0.25), ("Steady", 0.25), ("Tardy", 0.5)]


def test_an_update_may_despawn_and_spawn():
    class Glutton(sr.Behaviour):
        meal: sr.EntityId = sr.NO_ENTITY

        def update(self, dt):
            self.world.despawn(self.meal)
            self.meal = self.world.spawn(Glutton)

    world = sr.World()
    sr.add_behaviours(world, Glutton)
    first, second = world.spawn_batch(2, Glutton)
    world.write([first, second], Glutton([second, first]))
    world.step()
    assert world.is_alive([first, second]).tolist() == [True, False] and len(world) == 2


def test_its_fields_are_columns_for_any_system():
    @sr.system(compiled=True)
    def rust(gate: Portcullis) -> None:
        gate.damage += 2
        gate.lift()

    world = sr.World()
    world.add_system(rust)
    ids = world.spawn_batch(2, Portcullis)
    world.step()
    assert world.read(ids, Portcullis) == Portcullis([1, 1], [2, 2])


def test_misuse_is_named():
    with pytest.raises(sr.SerriedError, match="Did you mean 'frame'"):
        type("Bad", (sr.Behaviour,), {}, rate="frames")
    with pytest.raises(sr.SerriedError, match="has that already"):
        type("Bad", (sr.Behaviour,), {"__annotations__": {"enabled": bool}})
    with pytest.raises(sr.SerriedError, match=r"world\.get\(entity, Winch\)"):
        Winch().update(0)
    with pytest.raises(sr.SerriedError, match="is a component, and a message is needed"):
        sr.receives(Winch)
