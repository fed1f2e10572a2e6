import os
import random

import numpy as np
import pytest

import serried as sr
from tests.levels.cast import Assorted, Bolted, Lantern, Watcher, new_world


def contents(world):
    """By name, so that ids do not matter."""

    def spelt(entity, cls):
        if cls in (sr.Parent, Watcher):
            other = getattr(world.get(entity, cls), "target" if cls is Watcher else "entity")
            return other > 0 and world.get(other, sr.Identity).name
        return repr(world.read(entity, cls))

    return {
        world.get(e, sr.Identity).name: {
            c: (spelt(e, c), world.is_enabled(e, c)) for c in world.components(e)
        }
        for e in world.query(sr.Identity).ids().tolist()
    }


def random_level(rng):
    names, lines = rng.sample("ABCDEFG", rng.randrange(7)), []
    for at, name in enumerate(names):
        lines.append(f"{name} : Kind {rng.randrange(2)}")
        options = [
            f"Lantern\n\t\tpower {rng.randrange(2)}",
            "Bolted",
            "Body",
            f"Watcher\n\t\ttarget {rng.choice(names)}",
        ]
        options += [f"Assorted\n\t\titems [{rng.randrange(2)}]", f"Box\n\t\tposition {rng.randrange(2)}"]
        options += [f"Parent\n\t\tentity {rng.choice(names[:at])}"] * 1 if at else []
        for option in rng.sample(options, rng.randrange(5)):
            lines.append(f"\t{option}" + rng.choice(["", "", "\n\t\t@enabled no"]))
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(4))
def test_reloading_gives_what_a_fresh_load_would(seed, write):
    rng = random.Random(seed)
    level = sr.Level(world := new_world(), write(random_level(rng)))
    for _ in range(25):
        sr.Level(fresh := new_world(), write(random_level(rng)))
        level.reload()
        assert contents(world) == contents(fresh)


def test_reloading_keeps_ids_and_what_the_game_has_done(write):
    prefabs = sr.Prefabs(write("Lamp : T\n\tLantern\n\t\tpower 1\n\tAssorted\n\t\titems [1]", "prefabs.txt"))
    path = write("A : [Lamp]\n\tTransform\n\t\tposition 1\nB : [Lamp]\nC : T")
    level = sr.Level(world := new_world(), path, prefabs)
    a, b, c = level.entities
    world.get(a, sr.Transform).position = 7, 7, 7
    world.get(a, Assorted).items.append(2)
    world.add(a, Bolted)
    world.despawn(b)
    write("Lamp : T\n\tLantern\n\t\tpower 2\n\tAssorted\n\t\titems [1]", "prefabs.txt")
    write("B : [Lamp]\nA : [Lamp]\n\tTransform\n\t\tposition 1")
    level.reload()
    assert level["A"] == a and world.get(a, sr.Transform).position == (7, 7, 7) and world.has(a, Bolted)
    assert world.get(a, Assorted).items == [1, 2] and not world.is_alive(c)
    assert world.read([a, level["B"], prefabs.spawn(world, "Lamp")], Lantern).power.tolist() == [2, 2, 2]
    level.unload()
    assert len(world) == 1 and len(level) == 0 and "A" not in level


def test_saving_shows_the_change_and_a_mistake_leaves_the_level(write, caplog):
    def save(text):
        stamp = path.stat().st_mtime_ns + 10**9
        os.utime(write(text), ns=(stamp, stamp))
        world.step()

    path, reloads = write("A : T\n\tLantern\n\t\tpower 1"), []
    level = sr.Level(world := new_world(), path)
    level.watch(reloads.append, seconds=0)
    lantern = world.get(level["A"], Lantern)
    save("")  # As an editor does, on its way to the next line.
    save("A : T\n\tLantern\n\t\tpower 2")
    world.step()
    assert lantern.power == 2 and reloads == [level]
    save("A : T\n\tLantern\n\t\tpower 3\n\tBolt")
    for _ in range(3):
        world.step()
    assert lantern.power == 2 and "level.txt:4" in str(level.error) and len(caplog.records) == 1
    save("A : T\n\tLantern\n\t\tpower 4")
    world.step()
    assert lantern.power == 4 and level.error is None
    level.unload()
    assert not world.systems


def test_a_level_is_not_loaded_inside_a_loop(write):
    world = new_world()
    world.spawn(sr.Transform(position=np.zeros(3)))
    for _ in world.query(sr.Transform):
        with pytest.raises(sr.SerriedError, match="inside a loop"):
            sr.Level(world, write("A : T"))
