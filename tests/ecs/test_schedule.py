from __future__ import annotations

import functools

import pytest

import serried as sr


@sr.resource
class Tally:
    count: sr.i32 = 0


@sr.message
class Tick:
    pass


@pytest.fixture
def world():
    return sr.World()


def logging(world, log, name, **options):
    return world.add_system(lambda: log.append(name), name=name, **options)


def intervals(world, **options):
    seen = []

    def record(time: sr.Time):
        seen.append((time.step, pytest.approx(time.dt)))

    world.add_system(record, **options)
    return seen


def test_order_is_stage_then_constraints_then_priority_then_adding(world):
    log = []
    logging(world, log, "f", stage=sr.Stage.LAST, priority=-9)
    logging(world, log, "e", priority=-5, after="d")
    logging(world, log, "c")
    logging(world, log, "d")
    logging(world, log, "b", priority=-1)
    logging(world, log, "a", stage=sr.Stage.FIRST, before=["b", "f"])
    world.step()
    assert log == list(world.systems) == list("abcdef")


def test_a_cycle_is_named_and_the_system_that_closes_it_is_left_out(world):
    logging(world, [], "a", before="b")
    logging(world, [], "b", before="c")
    with pytest.raises(ValueError, match="a -> b -> c -> a"):
        logging(world, [], "c", before="a")
    logging(world, [], "c")
    assert list(world.systems) == ["a", "b", "c"]


def test_a_constraint_on_a_missing_system_is_reported(world):
    logging(world, [], "move")
    logging(world, [], "draw", after="mvoe")
    with pytest.raises(sr.SerriedError, match="Did you mean 'move'"):
        world.step()


def test_a_constraint_cannot_contradict_the_stages(world):
    logging(world, [], "late", stage=sr.Stage.LAST)
    with pytest.raises(ValueError, match="cannot run after 'late'"):
        logging(world, [], "early", after="late")


def test_rates(world):
    third, quarter = intervals(world, every=3), intervals(world, period=0.25)
    fast, never = intervals(world, period=0.05), intervals(world, every=sr.NEVER, name="never")
    for _ in range(6):
        world.step(0.1)
    assert third == [(2, 0.3), (5, 0.3)]
    assert quarter == [(2, 0.25), (4, 0.25)]
    assert fast == [(step // 2, 0.05) for step in range(12)]
    assert never == []
    world.run_system("never")
    assert never == [(6, 0.1)]


def test_sixty_steps_make_a_second(world):
    seen = intervals(world, period=1)
    for _ in range(600):
        world.step(1 / 60)
    assert [step for step, _ in seen] == list(range(59, 600, 60))


def test_a_period_too_short_for_the_step_is_refused(world):
    intervals(world, period=5e-324)
    with pytest.raises(sr.SerriedError, match="more than 10,000 times"):
        world.step(1)


def test_a_restore_rewinds_the_wait(world):
    seen = intervals(world, every=3)
    world.step(1)
    snapshot = world.snapshot()
    for _ in range(2):
        world.restore(snapshot)
        for _ in range(3):
            world.step(1)
    assert seen == [(2, 3), (2, 3)]


def test_conditions_pauses_and_timings(world):
    def is_even(time: sr.Time):
        return time.step % 2 == 0

    system = logging(world, log := [], "a", when=is_even)
    for step in range(6):
        system.enabled = step != 2
        world.step()
    assert len(log) == system.runs == 2
    assert system.total_seconds >= system.last_seconds >= 0


def test_a_paused_system_s_condition_misses_messages_too(world):
    def has_mail(ticks: sr.Inbox[Tick]):
        return len(ticks)

    system = logging(world, log := [], "a", when=has_mail)
    system.enabled = False
    world.send(Tick())
    world.step()
    system.enabled = True
    world.step()
    assert log == []


def test_a_system_that_raises_loses_its_commands_and_stops_the_step(world):
    def fail(commands: sr.Commands, tally: Tally, transform: sr.Transform):
        tally.count += 1
        commands.spawn()
        commands.send(Tick())
        world.spawn()
        raise ZeroDivisionError

    world.spawn(sr.Transform())
    inbox = world.subscribe(Tick)
    world.add_system(fail)
    logging(world, log := [], "later")
    with pytest.raises(ZeroDivisionError) as caught:
        world.step()
    assert caught.value.__notes__ == ["in system 'fail', step 0"]
    assert (len(world), log, world.resource(Tally).count, world.resource(sr.Time).step) == (1, [], 1, 0)
    world.remove_system(fail)
    world.step()
    assert (len(world), log, len(inbox)) == (1, ["later"], 0)


def test_the_engine_s_errors_name_the_system_and_the_step(world):
    world.despawn(dead := world.spawn())
    world.add_system(lambda world: world.despawn(dead), name="again")
    with pytest.raises(sr.StaleEntityError, match=r"^system 'again', step 0: entity 0v1 was despawned"):
        world.step()


def test_methods_partials_and_callable_objects_are_systems(world):
    class Counter:
        @sr.system(every=2)
        def method(self, tally: Tally):
            tally.count += 1

        def __call__(self, tally: Tally):
            tally.count += 10

    def scaled(amount, tally: Tally):
        tally.count += amount

    for system in Counter().method, Counter(), functools.partial(scaled, 100):
        world.add_system(system)
    world.step()
    world.step()
    assert world.resource(Tally).count == 221


def test_a_function_that_cannot_be_a_system_is_refused(world):
    def takes_dt(dt: float): ...

    def bare(query: sr.Query): ...

    def per_message(tick: Tick): ...

    async def waits(): ...

    def yields():
        yield

    cases = {takes_dt: "time.dt", bare: "say what it holds", per_message: "Inbox", waits: "async"}
    for function, advice in {**cases, yields: "yields", print: "Python", 3: "function"}.items():
        with pytest.raises(sr.SerriedError, match=advice):
            world.add_system(function)
    assert not world.systems


@pytest.mark.parametrize(
    "options",
    [{"evry": 2}, {"every": -1}, {"period": 0}, {"priority": float("nan")}, {"name": ["a"]}, {"when": 3}],
)
def test_a_bad_option_is_refused(world, options):
    with pytest.raises(sr.SerriedError, match=next(iter(options))):
        world.add_system(lambda: None, **options)


@pytest.mark.parametrize("dt", [-1, float("nan"), float("inf"), "1", None])
def test_a_bad_step_is_refused(world, dt):
    with pytest.raises(sr.SerriedError, match="dt"):
        world.step(dt)


def test_random_numbers_follow_the_seed_and_the_step():
    def draws(seed):
        world, seen = sr.World(seed=seed), []

        def draw(rng: sr.Random):
            seen.append(rng.random())

        world.add_system(draw)
        world.set_resource(sr.Time(step=5))
        snapshot = world.snapshot()
        world.step()
        world.step()
        world.restore(snapshot)
        world.step()
        return seen

    first = draws(1)
    assert first[0] == first[2] != first[1]
    assert first == draws(1) != draws(2)


def test_resources_belong_to_one_world(world):
    class Settings:
        pass

    seen = []

    def look(settings: Settings | None):
        seen.append(settings)

    world.add_system(look)
    world.step()
    world.set_resource(settings := Settings())
    world.step()
    assert seen == [None, settings]
    held = world.resource(Tally)
    world.set_resource(Tally(4))
    assert (held.count, sr.World().resource(Tally).count) == (4, 0)
    with pytest.raises(sr.SerriedError, match="has no Settings"):
        sr.World().resource(Settings)
    with pytest.raises(sr.SerriedError, match="call the class"):
        world.set_resource(Settings)


def test_a_lookup_takes_a_disabled_component_for_absent(world):
    one = world.spawn(sr.Transform())
    world.disable(one, sr.Transform)

    def look(others: sr.Lookup[sr.Transform]):
        assert one not in others
        return others[one]

    world.add_system(look)
    with pytest.raises(sr.SerriedError, match="has Transform disabled"):
        world.step()


def test_a_plugin_installs_once(world):
    world.install(sr.Transforms())
    assert world.has_plugin(sr.Transforms)
    for plugin, reason in (sr.Transforms(), "already installed"), (sr.Transforms, "call it"):
        with pytest.raises(sr.SerriedError, match=reason):
            world.install(plugin)


def test_a_plugin_that_raises_takes_its_systems_with_it(world):
    def plugin(world):
        world.install(sr.Transforms())
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        world.install(plugin)
    assert not world.systems
    assert not world.has_plugin(sr.Transforms)


def test_a_filter_as_a_condition_runs_a_system_only_while_something_matches():
    world, steps = sr.World(), []

    def note(time: sr.Time):
        steps.append(time.step)

    world.add_system(note, when=sr.AnyOf[sr.Velocity, sr.Sensor])
    entity = world.spawn(sr.Transform)
    for change in world.remove, world.add, world.disable, world.enable, world.remove:
        change(entity, sr.Sensor)
        world.step()
    assert steps == [1, 3]
    with pytest.raises(TypeError, match=r"sr\.With"):
        sr.World().add_system(note, when=sr.Without[sr.Sensor])
