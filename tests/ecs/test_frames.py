"""Queries to and from data frames."""

import enum

import numpy as np
import pytest

import serried as sr


class Mood(enum.IntEnum):
    CALM = 0
    WILD = 4


@sr.component
class Animal:
    name: str = ""
    mood: Mood = Mood.CALM
    legs: sr.u8 = 4
    is_tame: bool = False
    genes: sr.array(sr.f32, 2, 2) = 0.0


@sr.component
class Leash:
    holder: sr.EntityId = sr.NO_ENTITY
    serial: sr.i64 = 0


@pytest.fixture(params=["pandas", "polars"])
def library(request):
    return pytest.importorskip(request.param)


def frame_of(query, library):
    return getattr(query, f"to_{library.__name__}")()


def farm():
    world, rng = sr.World(), np.random.default_rng(0)
    animals = Animal(list("abcde"), [0, 4, 4, 0, 0], [4, 2, 4, 0, 8], [True] * 5, rng.random((5, 2, 2)))
    ids = world.spawn_batch(
        5, sr.Transform(rng.normal(size=(5, 3))), animals, sr.Visual(["x", None, "y", "x", "x"])
    )
    world.add(ids[3:], Leash(serial=2**62 + 1))
    return world, ids, world.query(sr.Transform, Animal, sr.Visual, Leash | None)


def test_a_frame_has_every_value_and_spawns_an_equal_world(library):
    world, ids, query = farm()
    frame = frame_of(query, library)
    assert frame["entity"].to_list() == ids.tolist() and frame["Animal.name"].to_list() == list("abcde")
    assert frame["Transform.position.y"].to_list() == world.read(ids, sr.Transform).position[:, 1].tolist()
    assert frame["Animal.genes[1, 0]"].to_list() == world.read(ids, Animal).genes[:, 1, 0].tolist()
    assert frame["Leash.serial"].to_list()[3:] == [2**62 + 1] * 2
    before = world.state_hash()
    query.write_frame(frame)
    (other := sr.World()).query(sr.Transform, Animal, sr.Visual, Leash | None).spawn_frame(frame)
    assert world.state_hash() == before == other.state_hash()


def test_some_rows_and_columns_are_written_and_the_rest_stay(library):
    world, ids, query = farm()
    expected = world.read(ids, sr.Transform).position
    query.write_frame(
        library.DataFrame(
            {"entity": ids[[4, 1]], "Transform.position.z": [7.0, 8.0], "Animal.name": ["z", None]}
        )
    )
    expected[[4, 1], 2] = 7, 8
    assert np.array_equal(world.read(ids, sr.Transform).position, expected)
    assert world.read(ids, Animal).name.tolist() == list("abcdz")


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"Animal.legs": [300, 1]}, "entity 0v1: Animal.legs must be from 0 to 255"),
        ({"Animal.legs": [1.5, 1]}, "Animal.legs holds u8"),
        ({"Animal.mood": [0, 3]}, "must be a Mood"),
        ({"Animal.lges": [1, 1]}, "Did you mean 'Animal.legs'"),
        ({"Leash.serial": [1, 1]}, "has no Leash"),
        ({"Transform.scale.x": [1, np.inf]}, "entity 1v1: Transform.scale must be finite"),
    ],
)
def test_a_bad_frame_is_refused_by_name_and_changes_nothing(library, columns, words):
    world, ids, query = farm()
    before = world.state_hash()
    given = {"entity": ids[:2], "Transform.position.x": [1.0, 2.0]} | {
        k: np.array(v) for k, v in columns.items()
    }
    with pytest.raises(sr.SerriedError, match=words):
        query.write_frame(library.DataFrame(given))
    assert world.state_hash() == before


def test_an_empty_query_goes_there_and_back(library):
    query = sr.World().query(Animal, Leash | None)
    frame = frame_of(query, library)
    query.write_frame(frame)
    assert frame.shape == (0, 11) and len(query.spawn_frame(frame)) == 0
