"""Tweens, against the closed forms of the curves."""

import math

import numpy as np
import pytest

import serried as sr
from serried.plugin import schema_of


@sr.component
class Dial:
    level: sr.f32 = sr.field(0.0, min=-50, max=50)
    exact: sr.f64 = 0.0
    notch: sr.i16 = 0
    byte: sr.u8 = 0
    bands: sr.array(sr.f32, 6) = 0.0
    is_on: bool = False


@pytest.fixture
def world():
    world = sr.World()
    world.install(sr.Tweens())
    return world


def run(world, steps, dt=0.25):
    for _ in range(steps):
        world.step(dt)


def levels(world, dial, steps):
    return [(world.step(0.25), world.get(dial, Dial).level)[1] for _ in range(steps)]


def bounce_out(t):
    for limit, middle, floor in (1, 0, 0), (2, 1.5, 0.75), (2.5, 2.25, 0.9375), (3, 2.625, 0.984375):
        if t < limit / 2.75:
            return 7.5625 * (t - middle / 2.75) ** 2 + floor


def curve(name, t):
    family, is_half = name.split("_")[-1], name.startswith("in_out")
    pull, period = (1.70158 * 1.525, 0.45) if is_half else (1.70158, 0.3)
    rise = {
        **{
            each: lambda t, n=n: t**n
            for n, each in enumerate(["linear", "quad", "cubic", "quart", "quint"], 1)
        },
        "sine": lambda t: 1 - math.cos(t * math.pi / 2),
        "circ": lambda t: 1 - math.sqrt(1 - t * t),
        "back": lambda t: (pull + 1) * t**3 - pull * t * t,
        "bounce": lambda t: 1 - bounce_out(1 - t),
        "expo": lambda t: 2 ** (10 * t - 10) if t else 0,
        "elastic": lambda t: (
            -(2 ** (10 * t - 10)) * math.sin((t - 1 - period / 4) * math.tau / period) if t else 0
        ),
    }[family]
    if is_half:
        return rise(2 * t) / 2 if t < 0.5 else 1 - rise(2 - 2 * t) / 2
    return 1 - rise(1 - t) if name.startswith("out") else rise(t)


def test_every_easing_follows_its_curve(world):
    names = [each.name.lower() for each in sr.Ease]
    dials = world.spawn_batch(len(names), Dial)
    tweens = [
        sr.tween(world, dial, 1, Dial(level=1), ease=name) for dial, name in zip(dials, names, strict=True)
    ]
    for step in range(1, 61):
        assert not any(each.is_done for each in tweens)
        world.step()
        assert world.read(dials, Dial).level == pytest.approx([curve(n, step / 60) for n in names], abs=2e-5)
    assert len(names) == 31 and len(world) == 31 and (world.read(dials, Dial).level == 1).all()


def test_each_kind_of_field_arrives_exactly_and_keeps_to_its_limits(world):
    dial = world.spawn(Dial(notch=-300, byte=200, exact=0.7), sr.Visual(color="black"))
    goal = Dial(level=50, exact=0.1, notch=300, byte=255, bands=range(6))
    sr.tween(world, dial, 1, goal, sr.Visual(color="white"), ease="out_back")
    sr.tween(world, None, 1, sr.Fog(density=0.5))
    run(world, 2)
    now = world.read(dial, Dial)
    assert (now.level, now.byte, now.notch) == (50, 255, round(-300 + 600 * curve("out_back", 0.5)))
    assert world.get(dial, sr.Visual).color == (1, 1, 1, 1)
    run(world, 2)
    assert world.read(dial, Dial) == goal and world.resource(sr.Fog).density == 0.5


def test_a_rotation_turns_evenly_the_shorter_way(world):
    ids = world.spawn_batch(2, sr.Transform(rotation=sr.axis_angle((0, 1, 0), 0.5)))
    sr.tween(world, ids[0], 1, sr.Transform(rotation=sr.axis_angle((0, 1, 0), 0.5 + 3 - math.tau)))
    sr.tween(world, ids[1], 1, sr.Transform(rotation=sr.axis_angle((0, 1, 0), 3)), relative=True)
    for step in range(1, 5):
        world.step(0.25)
        wanted = sr.rotate(sr.axis_angle((0, 1, 0), 0.5 + 0.75 * step), (1, 0, 0))
        assert np.allclose(
            sr.rotate(world.read(ids, sr.Transform).rotation, (1, 0, 0)), [wanted] * 2, atol=1e-5
        )


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"delay": 0.5}, [2, 2, 3, 4, 4, 4]),
        ({"loops": 2}, [3, 2, 3, 4, 4, 4]),
        ({"loops": 2, "yoyo": True}, [3, 4, 3, 2, 2, 2]),
        ({"loops": math.inf, "yoyo": True}, [3, 4, 3, 2, 3, 4]),
        ({"relative": True}, [4, 6, 6, 6, 6, 6]),
        ({"start": Dial(level=0)}, [2, 4, 4, 4, 4, 4]),
    ],
)
def test_delays_and_loops(world, options, wanted):
    sr.tween(world, dial := world.spawn(Dial(level=2)), 0.5, Dial(level=4), **options)
    assert levels(world, dial, 6) == wanted


def test_a_chain_runs_in_turn_and_is_cancelled_whole(world):
    dial, heard = world.spawn(Dial), []
    world.subscribe(sr.TweenFinished, heard.append, entity=dial)
    first = last = sr.tween(world, dial, 0.5, Dial(level=2))
    for seconds, level in (0, 8), (0.5, 4), (1, 0), (1, 9):
        previous, last = last, sr.tween(world, dial, seconds, Dial(level=level), after=last)
    assert levels(world, dial, 6) == [1, 2, 8, 6, 4, 3] and heard[0].tween == first.ids[0, 0]
    previous.cancel()
    assert levels(world, dial, 2) == [3, 3] and last.is_done and len(heard) == 3


def test_finishing_jumps_to_the_end_and_starts_what_waits(world):
    dial = world.spawn(Dial)
    first = sr.tween(world, dial, 9, Dial(level=2), delay=3)
    second = sr.tween(world, dial, 1, Dial(level=6), after=first)
    first.finish()
    assert world.get(dial, Dial).level == 2 and levels(world, dial, 1) == [3]
    second.finish()
    assert world.get(dial, Dial).level == 6 and len(world) == 1


def test_finishing_a_later_link_from_inside_a_loop_skips_the_earlier(world):
    dial = world.spawn(Dial)
    first = sr.tween(world, dial, 1, Dial(level=4))
    second = sr.tween(world, dial, 1, Dial(level=9), after=first)
    world.step(0.25)
    for _ in world.query(Dial):
        second.finish()
    assert levels(world, dial, 2) == [9, 9] and len(world) == 1


def test_a_later_tween_takes_over_only_the_numbers_that_it_moves(world):
    box = world.spawn(sr.Transform)
    old = sr.tween(world, box, 1, sr.Transform(position=(4, 4, 4)))
    follower = sr.tween(world, box, 1, sr.Transform(position=9), after=old)
    world.step(0.25)
    sr.tween(world, box, 0.5, sr.Transform(position=7), axes="y")
    sr.tween(world, box, 0.5, sr.Transform(position=-1), axes="y")
    world.step(0.25)
    assert world.get(box, sr.Transform).position == (2, 0, 2)
    sr.tween(world, box, 0.25, sr.Transform(position=0))
    run(world, 8)
    assert world.get(box, sr.Transform).position == (0, 0, 0) and follower.is_done


def test_a_tween_ends_with_its_target_and_spares_the_next_to_have_that_index(world):
    ids = world.spawn_batch(4, Dial)
    moving = sr.tween(world, ids, 1, Dial(level=[4, 8, 12, 16]))
    late = sr.tween(world, ids[0], 1, Dial(level=1), delay=99)
    world.step(0.25)
    world.despawn(ids[0]), world.remove(ids[1], Dial), world.add(ids[2], sr.Transform)
    heir = world.spawn(Dial)
    run(world, 3)
    assert world.read([heir, *ids[2:]], Dial).level.tolist() == [0, 12, 16]
    assert moving.is_done and late.is_done and len(world) == 4


@pytest.mark.parametrize("others", [0, 20_000])
def test_what_follows_writes_hears_of_a_tween(world, others):
    world.spawn_batch(others, sr.Transform((0, 99, 0)))
    box, watch = world.spawn(sr.Transform), world.tables.watch([schema_of(sr.Transform)])
    sr.tween(world, box, 1, sr.Transform(position=4))
    world.step(0.25), watch.take(), world.step(0.25)
    written = watch.take()
    assert (len(written.columns), set(written.indices.tolist())) == ((0, {others}) if others else (1, set()))


def test_a_save_goes_on_with_the_same_bits_on_any_number_of_threads():
    one, other = sr.World(threads=1), sr.World(threads=3)
    one.install(sr.Tweens()), other.install(sr.Tweens())
    dice, ids = np.random.default_rng(1), one.spawn_batch(20_000, sr.Transform)
    goal = sr.Transform(position=dice.random((20_000, 3)), rotation=sr.axis_angle((1, 0, 0), 2))
    first = sr.tween(one, ids, dice.random(20_000), goal, delay=dice.random(20_000), ease="out_elastic")
    sr.tween(one, ids, 0.5, sr.Transform(scale=2), after=first)
    run(one, 3)
    other.from_bytes(one.to_bytes())
    for _ in range(8):
        run(one, 1), run(other, 1)
        assert one.state_hash() == other.state_hash()
    assert len(other) == 20_000 and (other.read(ids, sr.Transform).scale == 2).all()


def test_a_tween_gives_the_same_bits_among_its_like_as_among_others():
    def hashed(is_mixed):
        (world := sr.World()).install(sr.Tweens())
        ids, goal = world.spawn_batch(len(sr.Ease) * 128, sr.Transform), sr.axis_angle((0, 0, 1), 3)
        calls = list(zip(ids.reshape(-1, 32), np.repeat(list(sr.Ease), 4).tolist(), strict=True))
        for field in {"position": 3}, {"rotation": goal}:
            for some, ease in calls[::4] + calls[1::4] + calls[2::4] + calls[3::4] if is_mixed else calls:
                sr.tween(
                    world, some, 2.1 + some % 7, sr.Transform(**field), ease=sr.Ease(ease), loops=2, yoyo=True
                )
        run(world, 9)
        poses = world.read(ids, sr.Transform)
        return poses.position.tobytes(), poses.rotation.tobytes()

    assert hashed(True) == hashed(False)


def test_a_tween_may_be_made_and_cancelled_inside_a_loop(world):
    world.spawn(Dial)
    for _ in world.query(Dial):
        dial = world.spawn(Dial)
        kept, dropped = sr.tween(world, dial, 1, Dial(level=4)), sr.tween(world, dial, 1, Dial(notch=4))
        dropped.cancel()
        assert not kept.is_done
    assert levels(world, dial, 1) == [1] and world.get(dial, Dial).notch == 0


@pytest.mark.parametrize(
    ("seconds", "goal", "options", "words"),
    [
        (1, Dial(is_on=True), {}, "Dial.is_on holds bool"),
        (1, Dial(level=99), {}, "Dial.level"),
        (1, Dial(exact=1e300), {}, "finite"),
        (1, sr.Transform(scale=2), {}, "has no Transform"),
        (1, Dial, {}, "values such as"),
        (1, Dial(), {}, "needs a goal"),
        (-1, Dial(level=1), {}, "`seconds`"),
        (1, Dial(level=1), {"ease": "out_qaud"}, "out_quad"),
        (1, Dial(level=1), {"loop": 2}, "'loops'"),
        (1, Dial(level=1), {"start": Dial(notch=1)}, "Dial.notch"),
    ],
)
def test_a_bad_tween_is_refused_and_starts_nothing(world, seconds, goal, options, words):
    with pytest.raises(sr.SerriedError, match=words):
        sr.tween(world, world.spawn(Dial), seconds, goal, **options)
    assert len(world) == 1


def test_a_reset_of_one_of_many_worlds_ends_its_tweens_and_restarts_those_of_the_template(world):
    (template := sr.World()).install(sr.Tweens())
    dial = template.spawn(Dial)
    sr.tween(template, dial, 2, Dial(exact=8))
    run(world, 1), sr.tween(world, world.spawn(Dial), 1, Dial(byte=1)), run(world, 1)
    world.install(worlds := sr.Worlds(template, 2))
    first = sr.tween(world, worlds.ids(dial), 1, Dial(level=4))
    sr.tween(world, worlds.ids(dial), 1, Dial(notch=4), after=first)
    run(world, 2)
    worlds.reset(0)
    run(world, 4)
    dials = worlds.read(dial, Dial)
    assert [each.tolist() for each in (dials.level, dials.notch, dials.exact)] == [[0, 4], [0, 2], [4, 6]]
