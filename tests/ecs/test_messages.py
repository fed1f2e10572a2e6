import numpy as np
import pytest

import serried as sr


@sr.message
class Damage:
    amount: sr.i32 = 1


@sr.component
class Wounds:
    digits: sr.i64 = 0


@pytest.fixture
def world():
    return sr.World()


def reader(world, **options):
    batches = []

    def read(inbox: sr.Inbox[Damage]):
        batches.append(inbox.amount.tolist())

    world.add_system(read, **options)
    return batches


def test_a_message_arrives_once_in_the_next_step(world):
    def send(commands: sr.Commands, time: sr.Time):
        commands.send(Damage(time.step))

    world.add_system(send)
    batches = reader(world)
    for _ in range(3):
        world.step()
    assert batches == [[], [0], [1]]


def test_a_slow_system_misses_nothing(world):
    slow, quick, inbox = reader(world, every=3), reader(world), world.subscribe(Damage)
    for amount in range(6):
        world.send(Damage(amount))
        world.step()
        assert [each.amount for each in inbox] == quick[-1] == [amount]
    assert slow == [[0, 1, 2], [3, 4, 5]]


def test_the_pool_grows_and_drops_nothing(world):
    inbox = world.subscribe(Damage)
    world.send(Damage(-1))
    world.send(Damage(np.arange(100_000)), count=100_000)
    world.step()
    assert np.array_equal(inbox.amount, np.arange(-1, 100_000))
    world.step()
    assert len(inbox) == 0


def test_a_subscriber_for_an_entity_hears_its_own_and_everyone_s_while_it_lives(world):
    mine, other = world.spawn(), world.spawn()
    heard = []
    world.subscribe(Damage, lambda damage: heard.append(damage.amount), entity=mine)
    inbox = world.subscribe(Damage, entity=mine)
    world.send(Damage([1, 2]), to=[mine, other])
    world.send(Damage(3))
    world.step()
    assert heard == inbox.amount.tolist() == [1, 3]
    world.despawn(mine)
    world.send(Damage(4))
    world.step()
    assert (heard, len(inbox)) == ([1, 3], 0)
    assert not world.has_subscribers(Damage)


def test_a_callback_that_raises_gets_the_rest_and_no_repeat(world):
    heard = []
    world.subscribe(Damage, lambda damage: heard.append(6 // damage.amount))
    world.send(Damage([1, 0, 2]), count=3)
    with pytest.raises(ZeroDivisionError):
        world.step()
    world.step()
    assert heard == [6, 3]


def test_a_callback_may_send_and_cancel(world):
    def echo(damage):
        world.send(Damage(damage.amount + 1), count=50)
        subscription.cancel()

    subscription, batches = world.subscribe(Damage, echo), reader(world)
    world.send(Damage(1), count=2)
    for _ in range(3):
        world.step()
    assert batches == [[1, 1], [2] * 50, []]


def test_messages_in_flight_survive_a_restore(world):
    batches = reader(world, every=2)
    world.send(Damage(1))
    world.step()
    world.send(Damage(2))
    snapshot = world.snapshot()
    for _ in range(2):
        world.restore(snapshot)
        world.step()
        world.send(Damage(9))
    assert batches == [[1, 2], [1, 2]]


def test_a_compiled_system_runs_per_message_in_the_order_of_sending(world):
    @sr.system(compiled=True)
    def wound(damage: Damage, wounds: Wounds):
        wounds.digits = wounds.digits * 10 + damage.amount

    world.add_system(wound)
    ids = [world.spawn(Wounds), world.spawn(Wounds, sr.Transform), world.spawn(Wounds), world.spawn(Wounds)]
    world.disable(ids[2], Wounds)
    world.send(Damage([1, 2, 3, 4, 5]), to=[ids[0], ids[1], ids[2], ids[3], world.spawn()])
    world.send(Damage(6))
    world.send(Damage(7), to=ids[0])
    world.despawn(ids.pop())
    ids.append(world.spawn(Wounds))
    world.step()
    world.step()
    assert world.read(ids, Wounds).digits.tolist() == [167, 26, 0, 6]


def test_a_bad_send_sends_nothing(world):
    one = world.spawn()
    before = world.state_hash()
    for message, options in [
        (Wounds(), {}),
        (Damage(0.5), {}),
        (Damage([1, 2]), {"to": [one]}),
        (Damage(), {"count": -1}),
        (Damage(), {"to": 3}),
        (Damage(), {"to": [one, 3]}),
    ]:
        with pytest.raises(sr.SerriedError):
            world.send(message, **options)
    assert world.state_hash() == before
