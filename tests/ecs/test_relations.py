"""Relations and hooks, against a model in plain dicts."""

import itertools

import numpy as np
import pytest

import serried as sr


@sr.relation
class Targets:
    target: sr.EntityId = sr.NO_ENTITY
    priority: sr.f32 = 0.0


@sr.relation(on_despawn="clear")
class DockedAt:
    target: sr.EntityId = sr.NO_ENTITY


@sr.relation(on_despawn="despawn")
class OwnedBy:
    target: sr.EntityId = sr.NO_ENTITY


@sr.component
class Lamp:
    watts: sr.f32 = 60.0


@sr.component(requires=(Lamp,))
class Lantern:
    pass


RELATIONS = Targets, DockedAt, OwnedBy


def despawn_in(model, ids):
    doomed = set(ids)
    while (
        more := {e for e, held in model.items() if {held.get(OwnedBy), held.get(sr.Parent)} & doomed} - doomed
    ):
        doomed |= more
    for entity in doomed:
        del model[entity]
    for held in model.values():
        if held.get(Targets) in doomed:
            del held[Targets]
        if held.get(DockedAt) in doomed:
            held[DockedAt] = sr.NO_ENTITY


@pytest.mark.parametrize("seed", range(8))
def test_random_changes_agree_with_a_model_and_hooks_see_each_once(seed):
    world, model, rng, saved = sr.World(), {}, np.random.default_rng(seed), None
    hooked = {each: set() for each in RELATIONS}

    def gained(cls, ids):
        assert hooked[cls].isdisjoint(ids) and world.has(ids, cls).all()
        hooked[cls] |= set(ids.tolist())

    def losing(cls, ids):
        assert hooked[cls].issuperset(ids) and world.has(ids, cls).all()
        hooked[cls] -= set(ids.tolist())

    for cls in RELATIONS if seed % 2 else ():
        world.on_add(cls, lambda _, ids, cls=cls: gained(cls, ids))
        world.on_remove(cls, lambda _, ids, cls=cls: losing(cls, ids))
    for _ in range(400):
        while len(model) < 12:
            model[world.spawn()] = {}
        a, b, *others = rng.permutation(list(model))[:4].tolist()
        cls, action = RELATIONS[rng.integers(3)], rng.integers(11)
        if action < 4:
            world.add(ids := [a, *others] if action else a, cls(b))
            for each in np.atleast_1d(ids).tolist():
                model[each][cls] = b
        elif action == 4:
            model[world.spawn(cls(a), sr.Parent(b))] = {cls: a, sr.Parent: b}
        elif action == 5 and cls in model[a]:
            world.get(a, cls).target = model[a][cls] = b
        elif action == 6:
            for ids, view in world.query(sr.EntityId, cls):
                view.target[::2] = b
                for each in ids[::2].tolist():
                    model[each][cls] = b
        elif action == 7:
            world.remove(a, cls)
            model[a].pop(cls, None)
        elif action == 8:
            world.despawn(ids := a if rng.random() < 0.7 else others)
            despawn_in(model, np.atleast_1d(ids).tolist())
        elif action == 9:
            saved = world.snapshot(), {e: dict(held) for e, held in model.items()}
        elif action == 10 and saved and rng.random() < 0.3:
            world.restore(saved[0])
            model = {e: dict(held) for e, held in saved[1].items()}
            hooked.update({each: {e for e in model if each in model[e]} for each in RELATIONS})
        assert len(world) == len(model)
        for cls in RELATIONS if rng.random() < 0.3 else ():
            holders = {e: held[cls] for e, held in model.items() if cls in held}
            ids = world.query(cls).ids()
            assert dict(zip(ids.tolist(), world.read(ids, cls).target.tolist(), strict=True)) == holders
            assert seed % 2 == 0 or hooked[cls] == set(holders)
            asked = list(model)[:3]
            assert world.sources(asked, cls).tolist() == sorted(e for e in holders if holders[e] in asked)


def test_a_compiled_system_can_retarget():
    @sr.system(parallel=True)
    def retarget(targets: Targets, dock: sr.Read[DockedAt]):
        targets.target = dock.target

    world = sr.World()
    old, new = world.spawn(), world.spawn()
    ships = world.spawn_batch(3, Targets(old), DockedAt(new))
    assert len(world.sources(old, Targets)) == 3
    world.add_system(retarget)
    world.step()
    world.despawn(old)
    assert world.sources(new, Targets).tolist() == ships.tolist()
    world.disable(ships[0], Targets)
    assert world.sources(new, Targets).tolist() == ships[1:].tolist()
    world.despawn(new)
    assert not world.has(ships, Targets).any()


def test_a_target_has_to_exist():
    world = sr.World()
    world.despawn(gone := world.spawn())
    ship = world.spawn(Targets)
    for call in lambda c: world.spawn(c), lambda c: world.add(ship, c), lambda c: world.write([ship], c):
        with pytest.raises(sr.StaleEntityError, match=r"Targets\.target: entity 0v1 was despawned"):
            call(Targets(gone))
    assert len(world) == 1 and world.get(ship, Targets).target == sr.NO_ENTITY


def test_a_command_whose_target_has_gone_follows_the_rule():
    world, made = sr.World(), []
    port = world.spawn()

    def launch(commands: sr.Commands):
        commands.despawn(port)
        made.extend(commands.spawn(each(port)) for each in RELATIONS)

    world.add_system(launch)
    world.step()
    assert world.components(made[0]) == [] and not world.is_alive(made[2])
    assert world.get(made[1], DockedAt).target == sr.NO_ENTITY


def test_a_long_ring_of_owners_goes_at_once_and_after_a_load(tmp_path):
    world = sr.World()
    ids = world.spawn_batch(50_000)
    world.add(ids, OwnedBy(np.roll(ids, 1)))
    world.save(tmp_path / "a")
    (other := sr.World()).load(tmp_path / "a")
    other.despawn(ids[7])
    assert len(other) == 0


def test_relations_in_many_worlds_stay_in_their_own_after_a_reset():
    template = sr.World()
    ship = template.spawn(Targets(port := template.spawn()))
    (world := sr.World()).install(worlds := sr.Worlds(template, 3, spare=1))
    visitor = worlds.spawn(which=1)[0]
    world.write(worlds.ids(ship)[1], Targets(visitor))
    world.despawn(worlds.ids(port)[0])
    worlds.reset()
    for each, own in zip(worlds.ids(port), worlds.ids(ship), strict=True):
        assert world.sources(each, Targets).tolist() == [own]


def test_mistakes_in_declaring_and_asking_are_named():
    with pytest.raises(TypeError, match="needs a field `target"):
        sr.relation(type("Likes", (), {}))
    with pytest.raises(ValueError, match="Did you mean 'despawn'"):
        sr.relation(on_despawn="dispawn")
    with pytest.raises(TypeError, match="cannot require Targets"):
        sr.component(requires=(Targets,))(type("Gunner", (), {}))
    with pytest.raises(TypeError, match="Lamp is not a relation"):
        (world := sr.World()).sources(world.spawn(), Lamp)


def test_hooks_see_values_and_required_components_but_no_replacement_or_restore():
    world, seen = sr.World(), []
    adding = world.on_add(Lamp, lambda w, ids: seen.append(("add", w.read(ids, Lamp).watts.tolist())))
    world.on_remove(Lamp, lambda w, ids: seen.append(("remove", w.read(ids, Lamp).watts.tolist())))
    bare = world.spawn()
    world.add(bare, Lantern)
    child = world.spawn(Lamp(5), sr.Parent(bare))
    world.add(child, Lamp(7))
    snapshot = world.snapshot()
    world.despawn(bare)
    world.restore(snapshot)
    adding.cancel()
    world.spawn(Lamp)
    assert seen == [("add", [60]), ("add", [5]), ("remove", [60, 7])]


def test_what_hooks_change_follows_in_a_chain_of_any_length():
    world = sr.World()
    ids = world.spawn_batch(3000, Lamp).tolist()
    following = dict(itertools.pairwise(ids))
    world.on_remove(Lamp, lambda w, gone: w.despawn([following[each] for each in gone if each in following]))
    world.despawn(ids[0])
    assert len(world) == 0


def test_a_hook_that_raises_loses_no_change():
    world, seen = sr.World(), []
    world.on_add(Lamp, lambda w, ids: 1 / 0)
    world.on_add(Lamp, lambda w, ids: seen.extend(ids))

    def light(commands: sr.Commands):
        commands.spawn(Lamp)
        commands.spawn(Lamp)

    world.add_system(light)
    with pytest.raises(ZeroDivisionError, match="in a hook for adding Lamp"):
        world.step()
    assert len(world) == len(seen) == 2 and not world.is_deferring
