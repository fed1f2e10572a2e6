import enum
import math
import random
import re
from typing import ClassVar

import numba
import numpy as np
import pytest

import serried as sr


class Mode(enum.IntEnum):
    IDLE = 0
    CHASE = 3


class Gear(enum.IntFlag):
    SWORD = 1
    SHIELD = 2


@sr.component
class Agent:
    FULL: ClassVar[float] = 8.0
    energy: sr.f32 = 5.0
    level: sr.u8 = 2
    mode: Mode
    gear: Gear
    target: sr.EntityId
    history: sr.array(sr.f32, 3)
    name: str

    @property
    def hunger(self):
        return self.FULL - self.energy

    def eat(self, amount=1.0):
        self.energy += amount


@sr.component
class Spark:
    heat: sr.f64


@sr.message
class Shout:
    volume: sr.f64


@sr.resource
class Total:
    value: sr.f64


class Exhausted(Exception):
    pass


UP = sr.Vec3(0, 1, 0)
WEIGHTS = [1, 2]
OFFSET = np.array([0.0, 1.0, 0.0])


def run(function, **options):
    world = sr.World()
    one = world.spawn(Agent, sr.Transform, sr.Velocity(linear=(3, 4, 0)))
    world.add_system(function, **{"compiled": True, **options})
    world.step(0.5)
    return world.read(one, Agent), world.read(one, sr.Transform).position.tolist()


def test_a_compiled_system_matches_numpy_over_tables_filters_and_optional_components():
    @sr.system(compiled=True, where=sr.Without[Spark])
    def fall(transform: sr.Transform, velocity: sr.Velocity | None, time: sr.Time, total: Total):
        if velocity:
            transform.position += velocity.linear * time.dt
        transform.position.y -= 1
        total.value += 1

    start, speed = np.random.default_rng(1).normal(size=(2, 500, 3)).astype(np.float32)
    world, row = sr.World(), np.arange(500)
    ids = world.spawn_batch(500, sr.Transform(position=start), sr.Velocity(linear=speed))
    world.remove(ids[row % 3 == 0], sr.Velocity)
    world.disable(ids[row % 3 == 1][:50], sr.Velocity)
    world.add(ids[row % 7 == 0], Spark)
    world.add_system(fall)
    world.step(0.25)
    moves = (row % 3 == 2) | ((row % 3 == 1) & (row > 150))
    expected = np.where(moves[:, None], start + speed * 0.25, start) - np.float32([0, 1, 0])
    expected[row % 7 == 0] = start[row % 7 == 0]
    assert np.array_equal(world.read(ids, sr.Transform).position, expected)
    assert world.resource(Total).value == np.count_nonzero(row % 7)


def test_threads_change_no_bit():
    @sr.system(parallel=True)
    def swarm(
        me: sr.EntityId,
        agent: Agent,
        others: sr.Lookup[Agent],
        rng: sr.Random,
        commands: sr.Commands,
    ):
        if agent.target in others:
            agent.energy = others[agent.target].energy * 0.5 + rng.normal()
        roll = rng.integers(20)
        if roll == 0:
            commands.despawn(me)
        elif roll == 1:
            commands.spawn(Agent(target=me, energy=rng.uniform(1, 2)), sr.Transform(position=rng.direction()))
        elif roll == 2:
            commands.add(me, Spark(rng.random()))
            commands.send(Shout(agent.energy), to=me)
        elif roll == 3:
            commands.remove(me, Spark)

    def outcome(threads):
        world = sr.World(threads=threads, seed=3)
        ids = world.spawn_batch(20_000, Agent)
        world.write(ids, Agent(target=np.roll(ids, 7000)))
        world.add_system(swarm)
        shouts = world.subscribe(Shout)
        for _ in range(4):
            world.step()
        assert 800 < len(shouts) < 1200
        assert 800 < world.query(Spark).count() < 4000
        return world.snapshot()

    assert outcome(1) == outcome(2)


def test_a_parallel_lookup_shows_the_values_from_before_the_run():
    @sr.system(parallel=True)
    def copy(agent: Agent, others: sr.Lookup[Agent]):
        agent.energy = others[agent.target].energy

    world = sr.World(threads=2)
    ids = world.spawn_batch(5000, Agent(energy=np.arange(5000)))
    world.write(ids, Agent(target=np.roll(ids, 1)))
    world.add_system(copy)
    world.step()
    assert np.array_equal(world.read(ids, Agent).energy, np.roll(np.arange(5000), 1))
    world.despawn(ids[0])
    with pytest.raises(sr.StaleEntityError, match=r"0v1 was despawned.*entity 1v1 looked it up in 'others'"):
        world.step()


def test_random_numbers_have_the_stated_distributions():
    @sr.system(compiled=True)
    def draw(transform: sr.Transform, rng: sr.Random):
        transform.position = rng.uniform(2, 4), rng.normal(1, 3), rng.integers(-2, 3)
        transform.scale = rng.direction()

    world = sr.World()
    ids = world.spawn_batch(20_000, sr.Transform)
    world.add_system(draw)
    world.step()
    drawn = world.read(ids, sr.Transform)
    assert drawn.position.mean(axis=0) == pytest.approx([3, 1, 0], abs=0.08)
    assert drawn.position.var(axis=0) == pytest.approx([1 / 3, 9, 2], rel=0.05)
    assert np.linalg.norm(drawn.scale, axis=1) == pytest.approx(1, abs=1e-5)
    assert drawn.scale.var(axis=0) == pytest.approx(1 / 3, rel=0.05)


@numba.njit
def doubled(value):
    return 2 * value


def speed_of(velocity, scale=1.0):
    return sr.length(velocity.linear) * scale


def test_numbers_helpers_closures_and_methods():
    bonus = 100

    def work(agent: Agent, velocity: sr.Velocity):
        def plus_bonus(value):
            return value + bonus

        agent.history[0] = min(max(agent.energy, 0), 4) + abs(-1) + round(2.6) + math.hypot(3, 4)
        agent.history[1] = plus_bonus(doubled(speed_of(velocity, scale=2)))
        agent.history[2] = agent.hunger + Agent.FULL
        agent.eat()
        while agent.energy > 1:
            agent.energy /= 2
        if agent.level == 2:
            return
        agent.level = 0

    agent, _ = run(work)
    assert (agent.history.tolist(), agent.energy, agent.level) == ([13, 120, 11], 0.75, 2)


def test_enums_and_flags():
    def decide(agent: Agent):
        match agent.mode:
            case Mode.IDLE:
                agent.mode = Mode.CHASE
            case _:
                agent.mode = Mode.IDLE
        agent.gear |= Gear.SHIELD
        if agent.gear & Gear.SHIELD and not agent.gear & Gear.SWORD:
            agent.level = int(agent.mode)

    agent, _ = run(decide)
    assert (agent.mode, agent.gear, agent.level) == (Mode.CHASE, Gear.SHIELD, 3)


def test_vectors_and_tuples():
    def move(agent: Agent, transform: sr.Transform, velocity: sr.Velocity):
        x, _, _ = velocity.linear
        transform.position = (x, 0, 0)
        for axis in range(3):
            transform.position[axis] += axis
        transform.position.z += 10 if agent.level else 20
        transform.position += UP + sr.cross((1, 0, 0), (0, 1, 0))
        for part in velocity.linear:
            agent.energy += part
        agent.history[0] = max(velocity.linear)
        agent.history[1] = min(velocity.linear)
        agent.history[2] = sum(velocity.linear)

    agent, position = run(move)
    assert (position, agent.energy, agent.history.tolist()) == ([3, 2, 13], 12, [4, 0, 7])


def test_an_exception_keeps_its_class_and_its_arguments_and_names_the_entity():
    def tire(agent: Agent, commands: sr.Commands):
        commands.spawn(Spark)
        raise Exhausted(f"at level {agent.level}", agent.energy)

    world = sr.World()
    world.spawn(Agent)
    world.add_system(tire, compiled=True)
    with pytest.raises(Exhausted) as caught:
        world.step()
    assert caught.value.args == ("at level 2", 5.0)
    assert caught.value.__notes__ == ["for entity 0v1", "in system 'tire', step 0"]
    assert len(world) == 1


def test_an_assert_that_pytest_has_rewritten_is_explained():
    def check(agent: Agent):
        assert agent.energy > 0, "no energy"

    with pytest.raises(sr.CompileError, match="pytest has rewritten"):
        run(check)


def overflows(agent: Agent):
    agent.level += 254


def overruns(agent: Agent):
    agent.history[agent.level + 1] = 1


def divides(agent: Agent):
    agent.energy = 1 / (agent.level - 2)


@pytest.mark.parametrize(
    ("function", "kind"), [(overflows, sr.SerriedError), (overruns, IndexError), (divides, ZeroDivisionError)]
)
def test_python_s_checks_hold_in_compiled_code(function, kind):
    with pytest.raises(kind):
        run(function)


def misspelt_field(agent: Agent):
    agent.enrgy -= 1  # Did you mean 'energy'


def misspelt_keyword(commands: sr.Commands):
    commands.spawn(Agent(enrgy=1))  # Did you mean 'energy'


def undefined_name(agent: Agent):
    agent.level = 1
    agent.energy = zork  # noqa: F821  # name 'zork' is not defined


def imports(agent: Agent):
    agent.level = 1
    import os  # noqa: F401  # cannot use `import`


def float_in_int(agent: Agent):
    agent.level = agent.energy  # use int() or round()


def object_field(agent: Agent):
    agent.name = "x"  # holds Python objects


def wrong_argument(agent: Agent):
    agent.energy = sr.length(agent.energy)  # length(vector) cannot take (float)


def lost_write(transform: sr.Transform):
    position = transform.position
    position.x = 1  # is a copy


def frozen(time: sr.Time):
    time.dt = 1  # it is frozen


def global_list(agent: Agent):
    agent.level = WEIGHTS[0]  # make the list a tuple


def array_as_vector(transform: sr.Transform):
    transform.position += OFFSET  # write a vector as a tuple


def unseeded(agent: Agent):
    agent.energy = random.random()  # sr.Random


def float_in_text(agent: Agent):
    print(f"{agent.energy}")  # pass other values on their own


def format_in_text(agent: Agent):
    print(f"{agent.energy:.1f}")  # takes no format


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)  # cannot recurse


def recursive(agent: Agent):
    agent.level = factorial(3)


def broken_helper():
    return blork  # noqa: F821  # name 'blork' is not defined


def calls_broken_helper(agent: Agent):
    agent.energy = broken_helper()


MISTAKES = [
    *(misspelt_field, misspelt_keyword, undefined_name, imports, float_in_int, object_field, wrong_argument),
    *(lost_write, frozen, global_list, array_as_vector, unseeded, float_in_text, format_in_text),
    *(recursive, calls_broken_helper),
]


@pytest.mark.parametrize("function", MISTAKES)
def test_a_mistake_gets_its_line_and_one_sentence(function):
    """The comment on the offending line holds words that the sentence must have."""
    with pytest.raises(sr.CompileError) as caught:
        run(function)
    sentence, line = str(caught.value).splitlines()
    assert re.match(
        rf"system '{function.__name__}', step 0: cannot compile .*test_compiled.py:\d+: ", sentence
    )
    assert line.rpartition("  # ")[2] in sentence


def test_a_parallel_system_cannot_write_what_entities_share():
    def count(agent: Agent, total: Total):
        total.value += 1

    with pytest.raises(sr.CompileError, match="drop `parallel`"):
        run(count, parallel=True)


def test_a_parameter_that_compiled_code_cannot_use_is_refused_at_once():
    with pytest.raises(sr.SerriedError, match=r"Take sr\.Commands"):
        sr.World().add_system(lambda world: None, compiled=True)


@pytest.mark.parametrize("side", [4, 501])
def test_an_edit_to_an_array_that_compiled_code_reads_is_refused(side):
    @sr.component
    class Reading:
        value: sr.f32 = 0.0

    whole = np.full((2, side, side), 7, np.float32)
    heights = whole[1]

    @sr.system(compiled=True)
    def read(reading: Reading) -> None:
        reading.value = heights[3, 2]

    world = sr.World()
    world.add_system(read)
    entity = world.spawn(Reading)
    world.step()
    for array in heights, whole:
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
    assert world.get(entity, Reading).value == 7
