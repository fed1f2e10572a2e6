import numpy as np
import pytest
from scipy import signal

import serried as sr
from tests.systems.studio import RATE, Studio, amplitude, sharpest_step, steady, tone


def test_a_sound_at_its_defaults_comes_out_bit_for_bit():
    studio, samples = Studio(), np.random.default_rng(0).uniform(-0.9, 0.9, (5000, 2)).astype(np.float32)
    samples[[0, -1]] = 0
    studio.play(sr.Sound(samples))
    heard = studio.hear(0.2)
    assert (heard[:5000] == samples).all() and not heard[5000:].any()


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100, 96_000])
@pytest.mark.parametrize("pitch", [0.5, 1, 1.37, 3])
def test_pitch_and_sample_rate_give_the_sine_that_they_should(rate, pitch):
    studio = Studio()
    studio.play(tone(300, 0.1, rate=rate), pitch=pitch, loop=True, volume=0.5)
    heard = studio.hear(0.3)[:, 0]
    wanted = 0.25 * np.sin(2 * np.pi * 300 * float(np.float32(pitch)) * np.arange(len(heard)) / RATE)
    assert abs(heard - wanted)[50:].max() < 2e-4


def test_the_mixer_can_run_at_another_rate():
    studio = Studio(rate=22_050)
    studio.play(tone(1000), low_pass=1000)
    assert len(studio.hear(1 / 3)) == 7350
    assert amplitude(studio.hear(0.3), 1000, 22_050) == pytest.approx(0.5 / 2**0.5, rel=0.01)


def test_many_voices_add_up_each_at_its_own_level():
    studio, rng = Studio(), np.random.default_rng(1)
    pitches, volumes = 1 + np.arange(256) / 32, rng.uniform(0.002, 0.006, 256)
    buses = rng.choice(list(studio.speakers.buses), 256)
    studio.world.spawn_batch(256, sr.Audio(tone(320), volume=volumes, pitch=pitches, loop=True, bus=buses))
    heard = studio.settled(0.5)[:, 0]
    assert 2 * abs(np.fft.rfft(heard))[160 : 160 + 5 * 256 : 5] / len(heard) == pytest.approx(
        volumes / 2, rel=0.01
    )
    assert studio.speakers.sounding == 256


@pytest.mark.parametrize("on_bus", [False, True])
@pytest.mark.parametrize(
    "cutoffs", [{"low_pass": 800}, {"high_pass": 2500}, {"low_pass": 9000, "high_pass": 60}]
)
def test_filters_are_butterworth(cutoffs, on_bus):
    studio, noise = Studio(), np.random.default_rng(2).uniform(-0.3, 0.3, (RATE, 2))
    for name, cutoff in cutoffs.items() if on_bus else ():
        setattr(studio.speakers.buses["effects"], name, cutoff)
    studio.play(sr.Sound(noise), **({} if on_bus else cutoffs))
    studio.play(tone(440), volume=1e-9)  # An unfiltered neighbour.
    for name, cutoff in cutoffs.items():
        noise = signal.lfilter(*signal.butter(2, cutoff, name.replace("_", ""), fs=RATE), noise, axis=0)
    assert abs(studio.hear(0.3) - noise[:14_400])[4800:].max() < 1e-4


@pytest.mark.parametrize("pan", [-1, -0.3, 0, 1])
def test_panning_keeps_the_power_of_mono_and_balances_stereo(pan):
    mono, stereo = Studio(), Studio()
    mono.play(steady(), pan=pan)
    stereo.play(sr.Sound(np.full((RATE, 2), (0.2, -0.6))), pan=pan)
    gains = np.sqrt([1 - pan, 1 + pan])
    assert mono.settled()[-1] == pytest.approx(0.5 * gains, abs=1e-6)
    assert stereo.settled()[-1] == pytest.approx(np.minimum(gains, 1) * (0.2, -0.6), abs=1e-6)


@pytest.mark.parametrize(
    ("place", "gain", "pan"),
    [
        ((0, 0, -1), 1, 0),
        ((1, 0, 0), 1, 0.5),
        ((0, 0, 0), 1, 0),
        ((-8, 0, 0), 2 / 8, -1),
        ((6, 0, 8), 2 / 10, 0.6),
        ((0, 35, 0), 2 / 35 / 2, 0),
        ((0, 0, 40), 0, 0),
        ((3e38, 0, 0), 0, 0),
    ],
)
def test_a_positional_sound_is_attenuated_and_panned(place, gain, pan):
    studio = Studio()
    studio.play(
        sr.Sound(np.full((RATE, 2), (0.2, 0.8))),
        sr.Transform(position=place),
        positional=True,
        near=2,
        far=40,
    )
    assert studio.settled()[-1] == pytest.approx(0.5 * gain * np.sqrt([1 - pan, 1 + pan]), abs=1e-5)


def test_sounds_and_listeners_follow_their_parents_and_the_nearest_listener_hears():
    studio = Studio()
    world = studio.world
    facing_left = sr.axis_angle((0, 1, 0), np.pi / 2)  # Its right is -z.
    head = world.spawn(sr.Transform(position=(100, 0, 0), rotation=facing_left))
    world.spawn(sr.Listener(), sr.Parent(head))
    world.spawn(sr.Listener(), sr.Transform(position=(130, 0, 0)))
    car = world.spawn(sr.Transform(position=(100, 0, -4)))
    studio.play(steady(), sr.Parent(car), positional=True, loop=True)
    assert studio.settled()[-1] == pytest.approx([0, 0.5 * 2**0.5 / 4], abs=1e-3)
    world.get(car, sr.Transform).position = (128, 0, 0)
    assert studio.settled()[-1] == pytest.approx([0.5 * 2**0.5 / 2, 0], abs=1e-3)
    world.despawn(car)
    assert not studio.settled().any()


def test_buses_multiply_down_their_chain_and_need_no_step():
    studio = Studio()
    buses = studio.speakers.buses
    studio.speakers.add_bus("feet", "effects").volume = 0.5
    buses["effects"].volume, buses["master"].volume = 0.3, 2
    studio.play(steady(), bus="feet", loop=True)
    studio.play(steady(0.01), bus="music", loop=True)
    assert studio.settled()[-1, 0] == pytest.approx(2 * (0.5 * 0.5 * 0.3 + 0.01))
    buses["effects"].muted = True
    heard = studio.speakers.render(0.2)[:, 0]
    assert heard[-1] == pytest.approx(0.02) and abs(np.diff(heard)).max() < 0.001
    assert buses["effects"].volume == 0.3 and studio.speakers.add_bus("feet", "effects").volume == 0.5


@pytest.mark.parametrize(("seconds", "sender"), [(0.5, "voice"), (2, "effects"), (1, "master")])
def test_reverb_dies_away_in_the_time_that_is_set(seconds, sender):
    studio = Studio()
    studio.speakers.reverb_seconds, studio.speakers.reverb_damping = seconds, 0
    burst = np.random.default_rng(3).uniform(-0.3, 0.3, 960)
    if sender != "voice":
        studio.speakers.buses[sender].reverb = 1
    studio.play(sr.Sound(burst), reverb=float(sender == "voice"))
    tail = studio.hear(seconds)[1500:]
    decay = 10 * np.log10(np.cumsum(tail[::-1, 0] ** 2)[::-1] / (tail[:, 0] ** 2).sum())
    assert 3 * (np.argmax(decay < -30) - np.argmax(decay < -10)) / RATE == pytest.approx(seconds, rel=0.1)
    assert 0.4 < (tail[:, 0] ** 2).sum() / (burst**2).sum() < 1.6
    assert abs(np.corrcoef(tail.T)[0, 1]) < 0.3
    studio.speakers.render(2 * seconds)
    assert not studio.speakers.render(0.1).any()


def test_damping_takes_the_high_notes_from_the_echo_and_a_muted_bus_sends_none():
    def tail(damping, muted=False):
        studio = Studio()
        studio.speakers.reverb_damping, studio.speakers.buses["effects"].muted = damping, muted
        studio.play(sr.Sound(np.random.default_rng(3).uniform(-0.3, 0.3, 960)), reverb=1)
        return abs(np.fft.rfft(studio.hear(1)[RATE // 2 :, 0]))

    dull, bright = tail(0.6), tail(0)
    assert dull[:100].sum() > 0.8 * bright[:100].sum() and dull[4000:].sum() < 0.05 * bright[4000:].sum()
    assert not tail(0, muted=True).any()


def test_the_last_bus_filters_mono_and_stereo_and_their_echoes():
    def hear(cutoff):
        studio = Studio()
        bus = [studio.speakers.add_bus(str(number)) for number in range(27)][-1]
        bus.low_pass = cutoff
        studio.play(tone(3000, 0.3, 0.1), bus=bus.name, reverb=1)
        studio.play(sr.Sound(tone(3000, 0.3, 0.1).samples * (1, 0.5)), bus=bus.name, reverb=1)
        return studio.hear(0.25)[2000:].std(axis=0), studio.hear(0.6)[9600:].std(axis=0)

    gain = abs(signal.freqz(*signal.butter(2, 1500, fs=RATE), [3000], fs=RATE)[1][0])
    assert np.divide(hear(1500), hear(0)) == pytest.approx(gain, rel=0.1)


def test_the_limiter_keeps_a_loud_mix_in_range_and_clean_and_then_lets_go():
    studio = Studio()
    loud = studio.play(tone(200), volume=20, loop=True)
    heard = studio.settled()[:, 0]
    assert abs(heard).max() <= 1 and amplitude(heard, 200) > 0.98 and amplitude(heard, 600) < 0.001
    loud.volume = 1
    studio.hear(0.6)
    assert amplitude(studio.hear(0.1)[:, 0], 200) == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda voice: voice.stop(),
        lambda voice: voice.pause(),
        lambda voice: voice.play(restart=True),
        lambda voice: voice.world.despawn(voice.entity),
        lambda voice: voice.world.disable(voice.entity, sr.Audio),
        *(
            lambda voice, name=name, value=value: setattr(voice, name, value)
            for name, value in [
                ("volume", 0.1),
                ("pan", 1),
                ("pitch", 2),
                ("time", 0.105),
                ("low_pass", 30),
                ("low_pass", 0),
                ("high_pass", 3000),
                ("bus", "music"),
                ("sound", steady(-0.5)),
            ]
        ),
    ],
)
def test_nothing_clicks(change):
    studio = Studio()
    voice = studio.play(tone(50, 0.3, phase=np.pi / 2), low_pass=2000)  # It starts and ends on a crest.
    before = studio.hear(0.1)
    change(voice)
    after = studio.hear(0.5)
    assert sharpest_step(np.concatenate([before, after])) < 0.015
    assert abs(before).max() > 0.49 and abs(after[-2000:]).max() in (0, 0.5)


def test_a_loop_whose_ends_do_not_meet_is_mended():
    studio = Studio()
    studio.play(sr.Sound(np.linspace(-0.4, 0.4, 4410), 44_100), loop=True)
    heard = studio.hear(0.5)[:, 0]
    assert sharpest_step(heard) < 0.02 and (np.diff(np.sign(heard[200:-200])) > 0).sum() == 5


def test_a_fade_is_a_line_and_not_a_staircase():
    studio = Studio()
    voice = studio.play(steady(), loop=True, fade=0, fade_seconds=0.5)
    rising = studio.hear(0.6)[:, 0]
    voice.stop(fade=0.5)
    falling = studio.hear(0.6)[:, 0]
    line = np.minimum(np.arange(len(rising)) / RATE, 0.5)
    assert abs(rising - line).max() < 0.02 and abs(falling - (0.5 - line)).max() < 0.02
    assert sharpest_step(np.r_[rising[1000:], falling] - rising[1000]) < 5e-5 and not falling[-1000:].any()


def test_past_the_limit_the_quietest_gives_way_and_comes_back_in_its_place():
    studio = Studio(voices=3)
    studio.speakers.buses["music"].volume = 0.01
    studio.play(sr.Sound(np.linspace(0, 0.02, 2 * RATE)))  # Its level tells the time.
    studio.play(tone(300), bus="music", loop=True)
    studio.play(tone(500), sr.Transform(position=(0, 0, 70)), positional=True, loop=True)
    studio.hear(0.1)
    loud = [studio.play(tone(hertz, level=0.2), loop=True) for hertz in (700, 900, 1100)]
    heard = studio.settled()[:, 0]
    assert [amplitude(heard, hertz) for hertz in (0, 300, 500, 700, 900, 1100)] == pytest.approx(
        [0, 0, 0, 0.2, 0.2, 0.2], abs=1e-4
    )
    assert studio.speakers.sounding == 3
    loud[0].stop()
    assert studio.settled().mean() == pytest.approx(0.01 * 0.6, rel=0.01)


def test_the_result_does_not_depend_on_how_much_is_asked_for_at_once():
    def render(pieces):
        studio = Studio()
        studio.play(tone(300, 0.07, rate=44_100), loop=True, reverb=0.5, low_pass=900, pitch=1.1)
        studio.world.step()
        return np.concatenate([studio.speakers.render(frames / RATE) for frames in pieces])

    assert (render([9000]) == render([1, 0, 127, 129, 4743, 4000])).all()


def test_any_settings_on_any_recording_give_a_finite_mix():
    studio, rng = Studio(voices=16), np.random.default_rng(4)
    shapes = [(1, 1), (2, 2), (3, 1), (5, 2), (130, 1), (3000, 2)]
    sounds = [sr.Sound(rng.uniform(-100, 100, shape), rate) for shape in shapes for rate in (1000, 384_000)]
    ids = studio.world.spawn_batch(40, sr.Audio(), sr.Transform())
    extremes = [-3e37 / 16, -1, 0, 1e-30, 0.3, 1, 17, 3e37 / 16]
    for _ in range(150):
        studio.world.write(rng.choice(ids, 8), sr.Audio(sounds[rng.integers(12)], playing=True))
        for audio, transform in studio.world.query(sr.Audio, sr.Transform):
            for name, column in ((name, getattr(audio, name)) for name in sr.Audio.__annotations__):
                if name not in ("sound", "bus", "despawn"):
                    column[rng.integers(40)] = rng.choice(extremes)
            transform.position[rng.integers(40)] = rng.choice([np.nan, np.inf, 0, 1])
        studio.world.step(rng.choice([0, 1e-5, 1 / 60, 1e9]))
        assert abs(studio.speakers.render(0.004)).max() <= 1
    studio.world.despawn(ids)
    studio.speakers.reverb_seconds = 0.1
    studio.world.step()
    studio.speakers.switch_to(None)
    studio.speakers.render(5)
    studio.speakers.switch_to(studio.world)
    studio.play(steady())
    assert studio.settled()[-1] == pytest.approx(0.5)
