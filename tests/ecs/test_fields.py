import enum
from typing import ClassVar

import numpy as np
import pytest

import serried as sr


class Mood(enum.IntEnum):
    CALM = 0
    ANGRY = 5


class Status(enum.IntFlag):
    WET = 1
    COLD = 4


@sr.component
class Sample:
    real: sr.f32 = 1.5
    double: sr.f64 = sr.field(0.0, min=0)
    byte: sr.u8 = sr.field(3, min=-5)
    huge: sr.u64
    share: sr.f32 = sr.field(0.05, min=0, max=0.1)
    point: sr.vec3
    size: sr.vec2 = sr.field(1, min=0)
    turn: sr.quat
    grid: sr.array(sr.i16, 2, 2)
    mood: Mood
    status: Status
    on: bool
    target: sr.EntityId
    text: str
    items: list
    anything: object


GOOD = [
    ("real", 2),
    ("real", -np.inf),
    ("real", np.float16(2)),
    ("double", 1e300),
    ("double", np.float32(2)),
    ("byte", 255),
    ("huge", 2**64 - 1),
    ("point", (1, 2, 3)),
    ("point", sr.Vec3(1, 2, 3)),
    ("point", np.arange(6)[::2]),
    ("size", (0, 2)),
    ("turn", (0, 1, 0, 0)),
    ("grid", [[1, 2], [3, 4]]),
    ("mood", Mood.ANGRY),
    ("status", Status.WET | Status.COLD),
    ("on", True),
    ("text", "é"),
    ("items", [1, 2]),
]
BAD = [
    ("real", np.nan, ValueError),
    ("real", 1e39, ValueError),
    ("real", "3", TypeError),
    ("real", None, TypeError),
    ("real", 1j, TypeError),
    ("real", [1, 2, 3], ValueError),
    ("double", np.float32(-1), ValueError),
    ("double", np.inf, ValueError),
    ("byte", 300, ValueError),
    ("byte", -1, ValueError),
    ("byte", 1.0, TypeError),
    ("huge", 2**64, ValueError),
    ("share", 0.11, ValueError),
    ("point", (1, 2), ValueError),
    ("point", (1, np.inf, 3), ValueError),
    ("point", (1, np.nan, 3), ValueError),
    ("point", (1, 1e39, 3), ValueError),
    ("point", (1, (2, 3), 3), ValueError),
    ("point", "abc", TypeError),
    ("point", {1, 2, 3}, TypeError),
    ("size", (1, -1), ValueError),
    ("turn", (0, 0, 0, 0), ValueError),
    ("turn", 1, ValueError),
    ("grid", [1, 2, 3], ValueError),
    ("mood", 1, ValueError),
    ("status", 2, ValueError),
    ("on", 1, TypeError),
    ("text", 3, TypeError),
]


def assign_in_a_loop(world, ids, name, value):
    for (view,) in world.query(Sample):
        setattr(view, name, value)


WAYS = {
    "add one": lambda world, ids, name, value: world.add(int(ids[0]), Sample(**{name: value})),
    "write many": lambda world, ids, name, value: world.write(ids, Sample(**{name: value})),
    "reference": lambda world, ids, name, value: setattr(world.get(ids[0], Sample), name, value),
    "view": assign_in_a_loop,
}


@pytest.mark.parametrize("way", WAYS)
def test_a_value_that_fits_reads_back(way):
    for name, value in GOOD:
        world = sr.World()
        ids = world.spawn_batch(2, Sample)
        WAYS[way](world, ids, name, value)
        assert np.array_equal(getattr(world.read(ids[0], Sample), name), value), name
        assert np.array_equal(getattr(world.read(ids, Sample), name)[0], value), name


@pytest.mark.parametrize("way", WAYS)
def test_a_value_that_does_not_fit_is_named_and_changes_nothing(way):
    world = sr.World()
    ids = world.spawn_batch(2, Sample)
    before = world.state_hash()
    for name, value, kind in BAD:
        with pytest.raises(kind, match=f"Sample.{name} ") as caught:
            WAYS[way](world, ids, name, value)
        assert isinstance(caught.value, sr.SerriedError)
        assert world.state_hash() == before


def test_a_bad_row_names_its_entity():
    world = sr.World()
    ids = world.spawn_batch(3, Sample)
    with pytest.raises(ValueError, match=r"entity 2v1: Sample\.byte must be from 0 to 255, not 300"):
        world.write(ids, Sample(byte=[1, 2, 300]))


def test_a_value_at_a_limit_can_be_read_and_written_back():
    world = sr.World()
    one = world.spawn(Sample(share=0.1))
    assert world.read(world.spawn(world.read(one, Sample)), Sample).share == np.float32(0.1)


def test_defaults():
    world = sr.World()
    sample = world.read(world.spawn(Sample), Sample)
    assert (sample.real, sample.mood, sample.on, sample.target) == (1.5, Mood.CALM, False, sr.NO_ENTITY)
    assert (sample.text, sample.items, sample.anything) == ("", [], None)
    assert sample.turn.tolist() == [0, 0, 0, 1]


def test_entities_never_share_a_mutable_default():
    @sr.component
    class Buffers:
        items: list
        samples: object = np.zeros(2)

    world = sr.World()
    ids = [world.spawn(Buffers), world.spawn(Buffers()), *world.spawn_batch(2, Buffers)]
    columns = world.read(ids, Buffers)
    assert len({*map(id, columns.items), *map(id, columns.samples)}) == 8


def test_an_object_keeps_its_identity_as_its_entity_moves():
    world, payload = sr.World(), np.arange(3)
    first, second = world.spawn(Sample), world.spawn(Sample(anything=payload))
    world.despawn(first)
    world.add(second, sr.Transform())
    assert world.get(second, Sample).anything is payload


def test_write_keeps_other_fields_and_add_resets_them():
    world = sr.World()
    one = world.spawn(Sample(real=9, byte=9))
    world.write(one, Sample(byte=1))
    assert world.get(one, Sample).real == 9
    world.add(one, Sample(byte=1))
    assert world.get(one, Sample).real == 1.5


def test_a_batch_of_zero_does_nothing():
    world = sr.World()
    ids = world.spawn_batch(0, Sample(point=np.zeros((0, 3))))
    world.add(ids, sr.Transform(position=[]))
    world.remove(ids, Sample)
    world.despawn([])
    assert world.read(ids, Sample).point.shape == (0, 3)
    assert len(world) == 0


@pytest.mark.parametrize("count", [-1, 2.0, True, 1 << 40])
def test_an_impossible_batch_size_is_refused(count):
    with pytest.raises(sr.SerriedError):
        sr.World().spawn_batch(count, Sample)


def test_arrays_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match=r"Sample\.byte takes .* not shape \(2,\)"):
        sr.World().spawn_batch(3, Sample(real=[1, 2, 3], byte=[1, 2]))


def test_a_misspelt_field_gets_a_suggestion():
    with pytest.raises(sr.SerriedError, match="Did you mean 'point'"):
        Sample(piont=1)


@pytest.mark.parametrize(
    "body",
    [
        {"__annotations__": {"x": complex}},
        {"__annotations__": {"_x": int}},
        {"__annotations__": {"x": "Nowhere"}},
        {"__annotations__": {"x": sr.u8}, "x": 300},
        {"__annotations__": {"x": bool}, "x": sr.field(min=0)},
        {"x": sr.field(1)},
    ],
)
def test_an_impossible_declaration_names_its_class(body):
    with pytest.raises(sr.SerriedError, match="Broken"):
        sr.component(type("Broken", (), body))


def test_methods_and_constants_work_on_copies_references_and_views():
    @sr.component
    class Tank:
        CAPACITY: ClassVar[float] = 10.0
        litres: sr.f32 = 4

        def room(self):
            return self.CAPACITY - self.litres

    world = sr.World()
    one = world.spawn(Tank)
    [(view,)] = world.query(Tank)
    assert world.read(one, Tank).room() == world.get(one, Tank).room() == view.room()[0] == 6


def test_two_classes_of_one_name_cannot_share_a_world():
    first, second = (sr.component(type("Twin", (), {})) for _ in range(2))
    world = sr.World()
    one = world.spawn(first)
    for call in lambda: world.spawn(second), lambda: world.add(one, second), lambda: world.add([one], second):
        with pytest.raises(ValueError, match="another component named 'Twin'"):
            call()
    assert (len(world), world.components(one)) == (1, [first])


@pytest.mark.parametrize("wrong", [(255, 0, 0, 255), (0, 0, -1, 1), sr.Vec4(2.0, 0.0, 0.0, 1.0), (0, 2, 0)])
def test_one_entity_s_colour_is_checked_like_many(wrong):
    @sr.component
    class Paint:
        tint: sr.color = "white"

    world = sr.World()
    one = world.spawn(Paint((0.5, 0, 1)))
    for call in lambda: world.write(one, Paint(wrong)), lambda: world.spawn_batch(2, Paint(wrong)):
        with pytest.raises(sr.SerriedError, match="from 0 to 1"):
            call()
    assert world.get(one, Paint).tint == (0.5, 0, 1, 1)
