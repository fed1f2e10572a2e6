from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import serried as sr
from tests.levels.cast import Assorted, Bolted, Glow, Lantern, Senses, Watcher, new_world

GOLDEN = Path(__file__).with_name("version_1.level")
awkward = st.text(max_size=6) | st.sampled_from(
    ["none", "A", "a", "@1", "# a", "a : b", "[a]", '"a"', " a", "a|b"]
)
singles = st.floats(width=32, allow_nan=False, allow_infinity=False)
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | awkward | st.binary(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner)
        | st.dictionaries(awkward | st.integers(), inner, max_size=2)
    ),
    max_leaves=4,
)
assorted = st.fixed_dictionaries(
    {},
    optional={
        "small": st.integers(0, 255),
        "large": st.integers(-(2**63), 2**63 - 1),
        "huge": st.integers(0, 2**64 - 1),
        "single": st.floats(width=32, allow_nan=False),
        "double": st.floats(allow_nan=False),
        "flag": st.booleans(),
        "pair": st.tuples(singles, singles),
        "grid": st.integers(-9, 9).map(lambda n: [[n, 1], [2, -n]]),
        "switches": st.tuples(*[st.booleans()] * 3),
        "senses": st.integers(0, 3).map(Senses),
        "text": awkward,
        "blob": st.binary(max_size=4),
        "items": st.lists(data, max_size=2),
        "table": st.dictionaries(awkward, data, max_size=2),
        "anything": data,
    },
).map(lambda fields: Assorted(**fields))
words = st.sampled_from(["Smell", "Lantern", "kind", "two words", "#"])
components = st.one_of(
    assorted,
    st.builds(sr.Identity, name=awkward, type=awkward),
    st.builds(Lantern, type=st.sampled_from(Glow)),
    st.builds(sr.Visual, model=st.none() | st.sampled_from(["a b.glb", "none", " a", '"a"', "a\\n"])),
    st.builds(
        sr.Properties,
        components=st.dictionaries(words, st.dictionaries(words, awkward, max_size=2), max_size=2),
    ),
    st.just(Bolted()),
)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.lists(components, max_size=4, unique_by=type), max_size=5), st.randoms(use_true_random=False)
)
def test_a_world_loads_back_equal(tmp_path_factory, entities, rng):
    world, path = new_world(), tmp_path_factory.getbasetemp() / "written.txt"
    ids = [world.spawn(*each) for each in entities]
    for at, entity in enumerate(ids):
        if rng.random() < 0.4:
            world.add(entity, Watcher(target=rng.choice(ids)))
        if world.has(entity, Assorted):
            world.write(entity, Assorted(friends=[rng.choice(ids), sr.NO_ENTITY]))
        if at + 1 < len(ids) and rng.random() < 0.4:
            world.add(entity, sr.Parent(rng.choice(ids[at + 1 :])))
        if world.components(entity) and rng.random() < 0.4:
            world.disable(entity, rng.choice(world.components(entity)))
    sr.save_level(world, path)
    sr.Level(other := new_world(), path, sr.Prefabs(keep_unknown=True))
    assert other.state_hash() == world.state_hash(), path.read_text(encoding="utf-8")


def test_every_bit_of_a_float_comes_back(tmp_path):
    bits = np.random.default_rng(0).integers(0, 0x7F800000, (3000, 3), np.uint32)
    bits[0] = 0x15AE43FD, 0x80000000, 1  # Its shortest spelling misleads a double; minus zero; the least.
    bits[1] = 0x7F7FFFFF, 0xFF7FFFFF, 0  # The largest, each way.
    world = new_world()
    world.spawn_batch(len(bits), sr.Transform(position=bits.view(np.float32)))
    sr.save_level(world, tmp_path / "out.txt")
    ids = sr.Level(other := new_world(), tmp_path / "out.txt").entities
    assert np.array_equal(other.read(ids, sr.Transform).position.view(np.uint32), bits)


def golden_world():
    world = new_world()
    gate = world.spawn(sr.Identity("Old gate", "Door"), sr.Transform(position=(0.1, 0, -4)), Bolted)
    world.spawn(Lantern(Glow.SPOT_BEAM), sr.Parent(gate), Assorted(text=" a", items=[(1, b"a")], senses=3))
    world.disable(gate, Bolted)
    return world


def test_version_1_is_read_and_written(tmp_path):
    sr.Level(world := new_world(), GOLDEN)
    assert world.state_hash() == golden_world().state_hash()
    sr.save_level(world, tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == GOLDEN.read_text()


def test_what_has_no_spelling_is_refused_and_the_file_is_kept(write):
    world, path = new_world(), write("Old : T")
    lone, fine = world.spawn(Bolted), world.spawn(sr.Identity("Fine", "T"))
    cases = {
        "Visual.model holds <Mesh": sr.Visual(sr.Mesh.sphere()),
        "Assorted.anything holds a": Assorted(anything=print),
        "Watcher.target holds entity 0v1": Watcher(target=lone),
    }
    for message, component in cases.items():
        entity = world.spawn(component)
        with pytest.raises(sr.SerriedError, match=f"entity {sr.entity_name(entity)}: {message}"):
            sr.save_level(world, path, [fine, entity])
    spoilt = world.spawn(Lantern)
    for (lantern,) in world.query(Lantern):
        lantern.power[:] = np.nan
    with pytest.raises(sr.SerriedError, match=r"Lantern\.power must be finite"):
        sr.save_level(world, path, spoilt)
    assert path.read_text() == "Old : T"
    sr.save_level(world, path, without=[sr.Visual, Assorted, Lantern])
    assert len(sr.Level(new_world(), path)) == 6
