import numpy as np
import pytest

import serried as sr
from serried import things
from serried.things import Gun, Handle, Handled, Health, Inventory, Item, Part, Refusal, Socket, Verb
from tests.systems.arena import arena, at, forward, log_of, place, run


def ask(world, holder, verb, item):
    answers = world.subscribe(Handled)
    world.send(Handle(verb, item), to=holder)
    run(world, 2)
    return [Refusal(each).name for each in answers.refusal]


def is_solid_at(world, point):
    return len(sr.contains_point(world, point).entity) > 0


def test_an_item_is_a_body_in_the_level_and_data_in_an_inventory(tmp_path):
    world, other = arena(gravity=0), arena(gravity=0)
    hero = world.spawn(at(), Inventory(drop_offset=(0, 0, -3)))
    gun = world.spawn(at(1), Item(7), sr.Sphere(0.3), sr.Body(4), Gun(ammunition=5), Health())
    sight = world.spawn(at(y=0.5), sr.Box(0.1), sr.Parent(gun))
    world.disable(gun, Health)
    assert ask(world, hero, Verb.PICK_UP, gun) == ["NONE"] and things.items_of(world, hero).tolist() == [gun]
    assert not any(is_solid_at(world, each) for each in [(1, 0, 0), (0, 0, 0), (0, 0.5, 0)])
    world.get(gun, Gun).trigger = True
    run(world, 5)
    world.write(gun, Gun(trigger=False))
    world.save(tmp_path / "hero.save")
    other.load(tmp_path / "hero.save")
    other.write(hero, at(10))
    assert ask(other, hero, Verb.DROP, gun) == ["NONE"] and not len(things.items_of(other, hero))
    assert is_solid_at(other, (10, 0, -3)) and other.is_enabled(sight, sr.Box)
    assert (other.get(gun, sr.Body).mass, other.get(gun, Gun).ammunition) == (4, 5)
    assert not other.is_enabled(gun, Health)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("second_at", "winner"), [(-0.5, 1), (-1, 0)])
def test_an_item_picked_up_by_two_at_once_goes_to_the_nearer_or_the_lower_id(order, second_at, winner):
    world = arena()
    rivals = world.spawn_batch(2, sr.Transform([(1, 0, 0), (second_at, 0, 0)]), Inventory)
    coin = world.spawn(Item)
    answers = ask(world, rivals[::order], Verb.PICK_UP, coin)[::order]
    assert (answers[winner], answers[1 - winner]) == ("NONE", "TAKEN")
    assert world.get(coin, Item).holder == rivals[winner]


def test_a_scramble_for_items_ends_as_if_claims_were_taken_one_by_one():
    world, rng = arena(), np.random.default_rng(3)
    room = rng.integers(0, 3, 30)
    holders = world.spawn_batch(30, sr.Transform(rng.uniform(0, 3, (30, 3))), Inventory(room))
    items = world.spawn_batch(40, sr.Transform(rng.uniform(0, 3, (40, 3))), Item)
    who, what = rng.integers(0, 30, 300), rng.integers(0, 40, 300)
    gaps, owners = sr.distance(place(world, holders[who]), place(world, items[what])), {}
    for gap, holder, item in sorted(zip(gaps, who, what, strict=True)):
        if gap <= 2 and item not in owners and room[holder]:
            owners[item], room[holder] = holders[holder], room[holder] - 1
    answers = ask(world, holders[who], Verb.PICK_UP, items[what])
    assert set(answers) == {"NONE", "TAKEN", "FULL", "TOO_FAR"} and answers.count("NONE") == len(owners)
    assert world.read(items, Item).holder.tolist() == [owners.get(at, sr.NO_ENTITY) for at in range(40)]


def test_uses_run_out_and_strangers_are_refused():
    world = arena()
    hero, thief = world.spawn_batch(2, Inventory)
    potion = world.spawn(Item(3, uses=2))
    assert ask(world, [hero] * 2, [Verb.USE, Verb.PICK_UP], potion) == ["NONE", "NONE"]
    assert ask(world, [thief] * 2, [Verb.USE, Verb.PICK_UP], potion) == ["NOT_HELD", "TAKEN"]
    assert ask(world, [hero] * 2, Verb.USE, potion) == ["NONE", "USED_UP"]
    assert ask(world, hero, Verb.USE, potion) == ["GONE"]


def test_bags_keep_their_contents_and_cannot_swallow_each_other():
    world = arena()
    hero, coin = world.spawn(Inventory), world.spawn(Item, sr.Sphere())
    bag, sack = world.spawn_batch(2, Inventory, Item)
    assert ask(world, [bag, sack, bag], Verb.PICK_UP, [sack, bag, bag]) == ["TAKEN"] * 3
    assert ask(world, bag, Verb.PICK_UP, coin) + ask(world, hero, Verb.PICK_UP, bag) == ["NONE"] * 2
    assert ask(world, hero, Verb.DROP, bag) == ["NONE"] and not world.is_enabled(coin, sr.Sphere)
    assert ask(world, bag, Verb.DROP, coin) == ["NONE"] and world.is_enabled(coin, sr.Sphere)


def soldier(world):
    body = world.spawn(at(), Part("Body", 70), sr.Body(70), sr.Box(), Inventory, things.Actor, Health())
    return body, world.spawn(at(1), Socket("Rifle"), sr.Parent(body))


def rifle(world):
    parts = Part("Rifle", 5), sr.Body(5), sr.Box(0.1), Gun, things.Interactor(1)
    return world.spawn(at(y=1.5), Item, *parts, Health(on_death=things.Death.DETACH))


def test_an_equipped_item_sits_in_its_socket_and_works_through_its_holder():
    world = arena()
    (hero, hand), first, second = soldier(world), rifle(world), rifle(world)
    ask(world, [hero] * 2, Verb.PICK_UP, [first, second])
    assert ask(world, [hero] * 2, Verb.EQUIP, [first, second]) == ["NONE", "NO_SOCKET"]
    assert world.get(first, sr.Parent).entity == hand and world.get(hero, sr.Body).mass == 75
    fired = log_of(world, things.Fired)
    world.send(things.Command(1), to=hero)
    run(world, 2)
    assert [each.to for each in fired] == [first]
    assert ask(world, hero, Verb.STOW, first) == ["NONE"] and world.get(hero, sr.Body).mass == 70
    assert ask(world, hero, Verb.EQUIP, second) == ["NONE"]
    world.send(things.Damage(500), to=second)
    run(world, 2)
    assert things.items_of(world, hero).tolist() == [first] and world.has(second, sr.Body)


def test_the_dead_spill_what_they_carry():
    world = arena()
    (hero, _), first, second = soldier(world), rifle(world), rifle(world)
    ask(world, [hero] * 3, [Verb.PICK_UP, Verb.PICK_UP, Verb.EQUIP], [first, second, first])
    world.send(things.Damage(500), to=hero)
    run(world, 2)
    assert not world.is_alive(hero) and world.read([first, second], sr.Body).mass.tolist() == [5, 5]
    assert place(world, [first, second]).tolist() == [[1, 0, 0], [0, 0, -1]]


def test_attaching_makes_the_two_sockets_coincide():
    world, rng = arena(), np.random.default_rng(0)

    def anywhere():
        return sr.Transform(rng.normal(size=3), sr.normalize(rng.normal(size=4)))

    chest, arm = (world.spawn(anywhere(), Part(name, 3), sr.Body(3), sr.Box()) for name in ("Chest", "Arm"))
    shoulder = world.spawn(anywhere(), Socket("Arm"), sr.Parent(chest))
    ball = world.spawn(anywhere(), Socket("Chest"), sr.Parent(arm))
    assert things.attach(world, arm, chest) == shoulder
    assert np.allclose(place(world, ball), place(world, shoulder), atol=1e-5)
    assert np.allclose(forward(world, ball), forward(world, shoulder), atol=1e-5)
    assert things.base_of(world, ball) == chest and world.get(chest, sr.Body).mass == 6
    assert not len(things.free_sockets(world, chest))
    assert sr.contains_point(world, place(world, arm)).entity.tolist() == [chest]
    for part, to in (world.spawn(Part("Arm")), chest), (chest, arm), (chest, ball):
        with pytest.raises(sr.SerriedError, match="no free socket"):
            things.attach(world, part, to)


def test_a_detached_part_flies_on_as_its_place_was_moving():
    world = arena()
    hub = world.spawn(at(5), Part("Hub", 9), sr.Body(9), sr.Velocity((0, 1, 0), (0, 2, 0)), things.Team(1))
    world.spawn(at(3), Socket(), sr.Parent(hub))
    blade, tip = world.spawn(Part("Blade", 2)), world.spawn(Part("Tip", 1))
    world.spawn(at(1), Socket("Tip"), sr.Parent(blade))
    things.attach(world, blade, hub), things.attach(world, tip, hub)
    log = log_of(world, things.Detached)
    things.detach(world, blade)
    run(world, 1)
    assert world.read([hub, blade], sr.Body).mass.tolist() == [9, 3]
    assert place(world, [blade, tip])[:, 0].tolist() == [8, 9] and things.base_of(world, tip) == blade
    assert world.get(blade, sr.Velocity).linear == (0, 1, -6)
    assert [(each.to, each.base) for each in log] == [(blade, hub)]
    with pytest.raises(sr.SerriedError, match="inside a loop"):
        for _ in world.query(Part):
            things.attach(world, blade, hub)


@pytest.mark.parametrize(("death", "survives"), [(things.Death.SCATTER, True), (things.Death.DESPAWN, False)])
def test_parts_scatter_from_a_dead_base_or_go_with_it(death, survives):
    world = arena()
    (hero, _), gun = soldier(world), rifle(world)
    things.attach(world, gun, hero)
    world.write(hero, Health(points=0, on_death=death))
    run(world, 2)
    assert not world.is_alive(hero) and world.is_alive(gun) == survives


def test_a_stowed_part_neither_scatters_nor_detaches():
    world = arena()
    (hero, _), gun = soldier(world), rifle(world)
    ask(world, hero, Verb.PICK_UP, gun)
    with pytest.raises(sr.SerriedError, match="stowed"):
        things.detach(world, gun)
    world.write(hero, Inventory(spills=False), Health(points=0, on_death=things.Death.SCATTER))
    run(world, 1)
    assert not world.is_alive(gun)


def test_equipping_mates_the_sockets_as_attaching_does():
    world = arena()
    (hero, hand), gun = soldier(world), rifle(world)
    grip = world.spawn(at(z=0.4), Socket("Body"), sr.Parent(gun))
    assert ask(world, [hero] * 2, [Verb.PICK_UP, Verb.EQUIP], gun) == ["NONE"] * 2
    assert np.allclose(place(world, grip), place(world, hand)) and world.get(gun, Part).mate == grip


def test_an_equipped_item_with_no_socket_is_dropped_clear_of_its_holder():
    world = arena()
    hero, torch = world.spawn(at(2), Inventory(drop_offset=(0, 0, -3))), world.spawn(at(2), Item)
    assert ask(world, [hero] * 3, [Verb.PICK_UP, Verb.EQUIP, Verb.DROP], torch) == ["NONE"] * 3
    assert place(world, torch).tolist() == [2, 0, -3]


@pytest.mark.parametrize("end", ["last use", "fuse"])
def test_a_part_that_is_used_up_or_blows_up_takes_its_weight_with_it(end):
    world = arena()
    (hero, _), gun = soldier(world), rifle(world)
    ask(world, [hero] * 2, [Verb.PICK_UP, Verb.EQUIP], gun)
    world.write(gun, Item(uses=1))
    if end == "fuse":
        world.add(gun, things.Explosive(damage=0, fuse=0.01))
    else:
        world.send(Handle(Verb.USE, gun), to=hero)
    run(world, 2)
    assert not world.is_alive(gun) and world.get(hero, sr.Body).mass == 70
