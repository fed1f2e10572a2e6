import pytest

import serried as sr
from serried.things import Acted, Actor, Cancel, Command, Gun, Interactor, Outcome, Projectile, Urgency
from tests.systems.arena import arena, at, log_of, run

DIG, WAVE = 1, 2


def worker(world, duration=0.5, cooldown=1.0):
    actor = world.spawn(at(), Actor, Interactor(WAVE))
    arm = world.spawn(at(), sr.Parent(actor))
    return actor, world.spawn(at(), Interactor(DIG, duration, cooldown), sr.Parent(arm))


def story(log):
    return [(each.step, each.action, Outcome(each.outcome).name) for each in log]


def listed(world, actor):
    found = world.read(actor, Actor)
    return found.interactors[: found.count].tolist()


def test_the_list_of_interactors_changes_only_with_the_hierarchy():
    world = arena()
    (actor, spade), (other, _) = worker(world), worker(world)
    run(world, 1)
    assert listed(world, actor) == [actor, spade]
    revision = world.get(actor, Actor).revision
    world.send(Command(DIG), to=actor)
    world.spawn(at(), sr.Parent(other))
    run(world, 40)
    assert world.get(actor, Actor).revision == revision
    world.add(world.get(spade, sr.Parent).entity, sr.Parent(other))
    run(world, 1)
    assert listed(world, actor) == [actor] and spade in listed(world, other)
    assert world.get(actor, Actor).revision == revision + 1


def test_an_actor_within_an_actor_keeps_its_own_and_too_many_are_refused():
    world = arena()
    (outer, spade), (inner, _) = worker(world), worker(world)
    world.add(inner, sr.Parent(outer))
    run(world, 1)
    assert listed(world, outer) == [outer, spade]
    world.spawn_batch(31, Interactor, sr.Parent(outer))
    with pytest.raises(sr.SerriedError, match="at most 32"):
        world.step()


def test_commands_take_their_duration_and_wait_in_order_for_cooldowns():
    world = arena()
    (actor, spade), log = worker(world), log_of(world, Acted)
    world.send(Command([DIG, DIG, WAVE]), to=[actor, spade, actor])
    run(world, 130)
    assert story(log) == [
        (0, DIG, "STARTED"),
        (30, DIG, "DONE"),
        (90, DIG, "STARTED"),
        (120, DIG, "DONE"),
        (120, WAVE, "STARTED"),
        (120, WAVE, "DONE"),
    ]
    assert {each.to for each in log} == {actor}


@pytest.mark.parametrize("ending", [Cancel(), Cancel(DIG), Command(WAVE, urgency=Urgency.INTERRUPT)])
def test_a_cancelled_action_has_no_effect_and_no_cooldown(ending):
    world = arena()
    (actor, spade), log = worker(world), log_of(world, Acted)
    world.add(spade, Gun)
    world.send(Command(DIG), to=[actor, actor])
    run(world, 10)
    world.send(ending, to=actor)
    run(world, 40)
    assert story(log)[1:3] == [(10, DIG, "CANCELLED")] * 2
    assert world.query(Projectile).count() == world.get(spade, Interactor).wait == 0


def test_cancelling_one_action_spares_the_others():
    world = arena()
    (actor, _), log = worker(world), log_of(world, Acted)
    world.send(Command([DIG, WAVE]), to=[actor, actor])
    run(world, 1)
    world.send(Cancel(WAVE), to=actor)
    run(world, 40)
    assert story(log) == [(0, DIG, "STARTED"), (1, WAVE, "CANCELLED"), (30, DIG, "DONE")]


def test_a_full_queue_an_unknown_action_and_a_busy_actor_each_say_no():
    world = arena()
    (actor, _), log = worker(world), log_of(world, Acted)
    world.send(Command(9), to=actor)
    run(world, 1)
    world.send(Command(DIG), to=[actor] * 9)
    world.send(Command(WAVE, urgency=Urgency.IF_READY), to=actor)
    run(world, 2)
    assert story(log) == [(0, 9, "NO_INTERACTOR"), (1, DIG, "QUEUE_FULL"), (1, DIG, "STARTED")]


@pytest.mark.parametrize(
    ("victim", "outcome"), [("target", "TARGET_LOST"), ("parent", "NO_INTERACTOR"), ("actor", None)]
)
def test_a_target_or_parent_destroyed_in_mid_action_ends_it_with_no_effect(victim, outcome):
    world = arena()
    (actor, spade), target, log = worker(world), world.spawn(at()), log_of(world, Acted)
    world.add(spade, Gun)
    world.send(Command([DIG, WAVE], [target, sr.NO_ENTITY]), to=[actor, actor])
    run(world, 10)
    world.despawn({"target": target, "parent": world.get(spade, sr.Parent).entity, "actor": actor}[victim])
    run(world, 40)
    rest = [(10, DIG, outcome), (10, WAVE, "STARTED"), (10, WAVE, "DONE")]
    assert story(log)[1:] == (rest if outcome else [])
    assert world.query(Projectile).count() == 0


def test_one_command_works_every_interactor_for_it_and_survives_a_save(tmp_path):
    world, other = arena(), arena()
    actor = world.spawn(at(), Actor)
    world.spawn_batch(2, Interactor(DIG, 0.1), Gun, sr.Parent(actor))
    world.send(Command(DIG), to=actor)
    run(world, 3)
    world.save(tmp_path / "busy.save")
    other.load(tmp_path / "busy.save")
    run(world, 9), run(other, 9)
    assert other.query(Projectile).count() == 2 and other.state_hash() == world.state_hash()
