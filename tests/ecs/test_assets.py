import gc
import weakref
from pathlib import Path

import numpy as np
import pytest

import serried as sr

GOLDEN = Path(__file__).with_name("version_1_assets.save")


class Recipe(sr.Asset):
    amounts: np.ndarray
    base: "Recipe | None" = None
    note: object = None

    def check(self):
        self.amounts = np.asarray(self.amounts, np.float32)
        if (self.amounts < 0).any():
            raise ValueError("a negative amount")


@sr.component
class Oven:
    recipe: Recipe | str | None = None


@sr.resource
class Menu:
    special: Recipe | str | None = None


@sr.message
class Order:
    recipe: Recipe | str | None = None


def kitchen():
    (world := sr.World()).install(assets := sr.Assets())
    return world, assets.others


def numbers_in(world):
    return [number for (oven,) in world.query(Oven) for number in oven.recipe.tolist()]


def sample_world():
    """What version_1_assets.save holds. That file must never be written again."""
    world, shelf = kitchen()
    dough = Recipe([1, 2], note={"rise": (1, 2.5)})
    world.spawn_batch(5, Oven([dough, Recipe([3], dough), None, "bread", shelf.save("bun", Recipe([4]))]))
    world.set_resource(Menu(dough))
    world.send(Order("cake"))
    mesh = sr.Mesh(np.eye(3), joints=np.zeros((3, 4), int), weights=[(1, 0, 0, 0)] * 3)
    material = sr.Material("red", color_map=sr.Texture([[0, 255]]))
    part = sr.Model.Part(mesh, material, skin=sr.Model.Skin(["door"], [np.eye(4)]))
    clip = sr.Clip([sr.Clip.Track("door", "position", [0, 2], [(0, 0, 0), (4, 0, 0)])])
    nodes = [sr.Model.Node("frame", position=(0, 1, 0)), sr.Model.Node("door", "frame")]
    world.spawn(sr.Visual(sr.Model([part], nodes, {"open": clip})), sr.Animator("open", 0.5))
    return world


def check_sample(world):
    dough, pie, *others = world.read(np.sort(world.query(Oven).ids()), Oven).recipe
    assert (dough.amounts.tolist(), dough.note, pie.amounts.tolist()) == ([1, 2], {"rise": (1, 2.5)}, [3])
    assert pie.base is dough is world.resource(Menu).special and others == [None, "bread", "bun"]
    world.step()
    (door,) = world.query(sr.Visual).ids()
    assert sr.node_transform(world, door, "door").position.tolist() == [1, 1, 0]
    model = world.get(door, sr.Visual).model
    assert np.array_equal(model.to_mesh("open", 2).positions, np.eye(3) + np.array([4, 1, 0]))
    assert model.parts[0].material.color_map.pixels[0, :, 0].tolist() == [0, 255]


def test_a_save_holds_unnamed_assets_whole_and_once_and_others_by_name(tmp_path):
    sample_world().save(tmp_path / "a.save")
    for path in tmp_path / "a.save", GOLDEN:
        orders = (world := sr.World()).subscribe(Order)
        world.load(path)
        check_sample(world)
        assert [order.recipe for order in orders] == ["cake"]


def test_a_field_gives_back_what_it_was_given_and_a_view_gives_numbers():
    (world, shelf), dough = kitchen(), Recipe([1])
    ids = world.spawn_batch(4, Oven([dough, None, "bread", dough]))
    assert world.read(ids, Oven).recipe.tolist() == [dough, None, "bread", dough]
    first, nothing, named, last = numbers_in(world)
    assert (first, nothing, named) == (last, 0, world.assets.number_of("bread", Recipe))
    for _ in range(2):
        bread = shelf.save("bread", Recipe([2]))
        assert (world.assets[named], world.assets[first], world.assets[0]) == (bread, dough, None)
    world.get(ids[1], Oven).recipe = dough
    for (oven,) in world.query(Oven):
        oven.recipe[oven.recipe == first] = named
    assert world.read(ids, Oven).recipe.tolist() == ["bread"] * 4
    for (oven,) in world.query(Oven):
        oven.recipe = dough
    assert world.get(ids[2], Oven).recipe is dough


def test_compiled_code_copies_and_compares_numbers():
    @sr.system(compiled=True)
    def fill(oven: Oven, menu: Menu) -> None:
        if oven.recipe == 0:
            oven.recipe = menu.special

    world, dough = sr.World(), Recipe([1])
    ids = world.spawn_batch(2, Oven([None, "bread"]))
    world.set_resource(Menu(dough))
    world.add_system(fill)
    world.step()
    assert world.read(ids, Oven).recipe.tolist() == [dough, "bread"]


@pytest.mark.parametrize(
    "value", [sr.Material(), 99, -1, True, 1.5, [[]], b"bread", np.array([0, 99])], ids=repr
)
def test_a_field_refuses_what_is_not_its_kind_of_asset(value):
    world = sr.World()
    with pytest.raises(sr.SerriedError, match=r"Oven\.recipe"):
        world.spawn_batch(2, Oven(value))
    assert not len(world)


def test_a_name_needs_a_library_and_a_made_up_number_is_an_error():
    world = sr.World()
    one = world.spawn(Oven("bread"))
    with pytest.raises(KeyError, match=r"install an sr\.Assets"):
        world.assets[numbers_in(world)[0]]
    for (oven,) in world.query(Oven):
        oven.recipe += 50
    for call in lambda: world.read(one, Oven), world.snapshot:
        with pytest.raises(ValueError, match="51 is not the number of an asset"):
            call()


def test_assigning_checks_again_and_a_refusal_changes_nothing():
    dough = Recipe([1])
    dough.amounts = [2, 3]
    assert (dough.version, dough.amounts.dtype) == (2, np.float32)
    with pytest.raises(ValueError, match="negative"):
        dough.update(amounts=[-1], note="x")
    with pytest.raises(AttributeError, match="Did you mean 'amounts'"):
        dough.amount = [1]
    assert (dough.version, dough.amounts.tolist(), dough.note) == (2, [2, 3], None)


def test_an_asset_lives_while_a_column_or_a_snapshot_holds_it():
    def is_alive_later():
        for _ in range(33):
            world.step()
        gc.collect()
        return watch() is not None

    world = sr.World()
    one = world.spawn(Oven(Recipe([1])))
    watch = weakref.ref(world.get(one, Oven).recipe)
    assert is_alive_later()
    snapshot = world.snapshot()
    world.despawn(one)
    assert is_alive_later()
    world.restore(snapshot)
    del snapshot
    assert is_alive_later() and world.get(one, Oven).recipe is watch()
    world.despawn(one)
    assert not is_alive_later()


def test_the_hash_ignores_the_order_in_which_assets_were_met():
    def hash_of(met, held):
        world = sr.World()
        for each in met:
            world.assets.number_of(each, Recipe)
        world.spawn_batch(3, Oven(held))
        return world.state_hash()

    a, b = Recipe([1]), Recipe([2])
    assert hash_of([], [a, b, "x"]) == hash_of(["x", b, a], [a, b, "x"])
    assert len({hash_of([], held) for held in ([a, b, "x"], [a, a, "x"], [a, b, "y"], [a, b, None])}) == 4


def test_a_save_refuses_an_asset_that_is_not_plain_data_unless_it_has_a_name(tmp_path):
    (world, shelf), odd = kitchen(), Recipe([1], note=print)
    one = world.spawn(Oven(odd))
    with pytest.raises(TypeError, match=r"Oven\.recipe holds an asset with .* give it by name"):
        world.save(tmp_path / "a.save")
    world.get(one, Oven).recipe = shelf.save("odd", odd)
    world.save(tmp_path / "a.save")
    world.load(tmp_path / "a.save")
    assert world.get(one, Oven).recipe == "odd"
