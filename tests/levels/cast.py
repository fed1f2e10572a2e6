"""The components that the tests' files name."""

import enum

import serried as sr


class Glow(enum.IntEnum):
    POINT = 0
    SPOT_BEAM = 1


class Senses(enum.IntFlag):
    SIGHT = 1
    HEARING = 2


@sr.component
class Lantern:
    type: Glow = Glow.POINT
    power: sr.f32 = sr.field(1.0, min=0, renamed_from="watts")


@sr.component
class Watcher:
    type: str = "Idle"
    target: sr.EntityId = sr.NO_ENTITY


@sr.component
class Bolted:
    pass


@sr.component
class Assorted:
    small: sr.u8 = 7
    large: sr.i64 = 0
    huge: sr.u64 = 0
    single: sr.f32 = 0.5
    double: sr.f64 = 0.0
    flag: bool = False
    pair: sr.vec2 = (0, 0)
    grid: sr.array(sr.i16, 2, 2)
    switches: sr.array(bool, 3)
    friends: sr.array(sr.EntityId, 2)
    senses: Senses = Senses.SIGHT
    text: str = "x"
    blob: bytes = b""
    items: list
    table: dict
    anything: object = None


def new_world():
    world = sr.World()
    world.register(Lantern, Watcher, Bolted, Assorted, sr.Transform, sr.Box, sr.Visual, sr.Sprite, sr.Body)
    return world
