"""What lives outside the tables, and still has to come back with a restore or a load."""

import pytest

import serried as sr


@sr.component
class Bag:
    items: list
    count: sr.i64 = 0


@sr.message
class Blow:
    amount: sr.i32 = 1


@pytest.fixture(params=["snapshot", "save"])
def checkpoint(request, tmp_path):
    """It gives a function that goes back."""

    def take(world):
        if request.param == "snapshot":
            snapshot = world.snapshot()
            return lambda: world.restore(snapshot)
        world.save(tmp_path / "slot.save")
        return lambda: world.load(tmp_path / "slot.save")

    return take


def hurting(world, entity):
    def hurt(blow):
        world.get(entity, Bag).count += blow.amount

    return world.subscribe(Blow, hurt, entity=entity)


def test_subscribers_that_come_and_go_within_steps_are_rewound(checkpoint):
    world = sr.World()
    hurting(world, first := world.spawn(Bag))
    passing = hurting(world, second := world.spawn(Bag))

    def direct(world: sr.World, time: sr.Time) -> None:
        world.send(Blow())
        if time.step == 2:
            hurting(world, second), hurting(world, world.spawn(Bag))
        if time.step == 4:
            world.despawn(first), passing.cancel()

    def play():
        return [(world.step(), world.state_hash())[1] for _ in range(8)]

    world.add_system(direct)
    go_back, expected = checkpoint(world), play()
    for _ in range(2):
        go_back()
        assert play() == expected


def test_what_the_program_subscribes_and_cancels_between_steps_stays_so(checkpoint):
    world, heard = sr.World(), []
    cancelled = world.subscribe(Blow, lambda blow: heard.append("cancelled"))
    go_back = checkpoint(world)
    cancelled.cancel()
    world.subscribe(Blow, lambda blow: heard.append("new"))
    world.subscribe(Blow, lambda blow: heard.append("of a later entity"), entity=world.spawn())
    go_back()
    world.spawn()  # It has that one's id.
    world.send(Blow())
    world.step()
    assert heard == ["new"]


def test_each_entity_owns_its_containers():
    world, starter = sr.World(), Bag(items=[["bread"]])
    ids = [world.spawn(starter), world.spawn(starter), *world.spawn_batch(4, Bag).tolist()]
    world.add(ids[2], starter), world.write(ids[3], starter)
    world.get(ids[4], Bag).items = world.get(ids[0], Bag).items
    for (bags,) in world.query(Bag):
        bags.items = world.read(ids[:5] + ids[:1], Bag).items
    for entity in ids:
        world.get(entity, Bag).items[0].append(entity)
    assert [world.get(each, Bag).items for each in ids] == [[["bread", each]] for each in ids]
    assert starter.items == [["bread"]]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_system_run_by_hand_draws_new_numbers_and_the_same_after_a_restore(compiled, checkpoint):
    def roll(bag: Bag, rng: sr.Random) -> None:
        bag.count = rng.integers(0, 1 << 40)

    world = sr.World()
    entity, _ = world.spawn(Bag), world.add_system(roll, compiled=compiled)

    def rolls():
        acts = [lambda: world.run_system(roll)] * 2 + [world.step]
        return [(act(), world.get(entity, Bag).count)[1] for act in acts * 2]

    world.run_system(roll)
    earlier, go_back, drawn = world.get(entity, Bag).count, checkpoint(world), rolls()
    go_back()
    assert len({earlier, *drawn}) == 7 and rolls() == drawn


def test_a_system_run_by_hand_gets_every_message_since_its_last_run():
    world, heard = sr.World(), []

    def tally(blows: sr.Inbox[Blow]) -> None:
        heard.append(blows.amount.tolist())

    world.add_system(tally, every=sr.NEVER)
    for amount in range(1, 7):
        world.send(Blow(amount))
        world.step()
        if amount % 3 == 0:
            world.run_system(tally)
    assert heard == [[1, 2, 3], [4, 5, 6]]


def test_each_entitys_inbox_has_its_own_and_everyones_in_order():
    world = sr.World()
    ids = world.spawn_batch(5).tolist()
    inboxes = [world.subscribe(Blow, entity=each) for each in ids]
    for recipients in [ids[1], None, ids[3], ids[1], None], [ids[0]], []:
        for amount, to in enumerate(recipients):
            world.send(Blow(amount), to=to)
        world.step()
        for entity, inbox in zip(ids, inboxes, strict=True):
            assert inbox.amount.tolist() == [at for at, to in enumerate(recipients) if to in (entity, None)]


def declared(annotation, **limits):
    return sr.component(name="Reading")(
        type("Reading", (), {"__annotations__": {"value": annotation}, "value": sr.field(1, **limits)})
    )


@pytest.mark.parametrize(
    ("old", "value", "new", "fits"),
    [
        ((sr.i64, {}), 2**24, (sr.f32, {}), True),
        ((sr.i64, {}), 2**24 + 1, (sr.f32, {}), False),
        ((sr.u64, {}), 2**64 - 1, (sr.f64, {}), False),
        ((sr.i32, {}), 9, (sr.i32, {"max": 9}), True),
        ((sr.i32, {}), 10, (sr.i32, {"max": 9}), False),
        ((sr.f32, {"min": -5}), -2, (sr.f32, {"min": 0}), False),
        ((sr.f32, {"min": 0}), -2, (sr.f32, {"min": 0, "max": 5}), True),  # It was put there in place.
    ],
)
def test_a_migration_keeps_each_value_or_refuses(old, value, new, fits, tmp_path):
    world, before = sr.World(), declared(old[0], **old[1])
    entity = world.spawn(before())
    for (reading,) in world.query(before):
        reading.value[0] = value
    world.save(tmp_path / "old.save")
    (later := sr.World()).register(after := declared(new[0], **new[1]))
    if fits:
        later.load(tmp_path / "old.save")
        assert later.get(entity, after).value == value
    else:
        with pytest.raises(sr.SerriedError, match=r"old\.save: entity 0v1: Reading\.value"):
            later.load(tmp_path / "old.save")
