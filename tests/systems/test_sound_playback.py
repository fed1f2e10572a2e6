import gc
import weakref

import numpy as np
import pytest

import serried as sr
from tests.systems.studio import RATE, Studio, amplitude, sharpest_step, steady, tone


def steps(world, count):
    for _ in range(count):
        world.step()


@pytest.mark.parametrize(("pitch", "count"), [(1, 60), (2, 30), (0.5, 120), (1.7, 36)])
def test_a_sound_ends_by_the_worlds_clock(pitch, count):
    studio = Studio()
    voice, shot = studio.play(tone(440), pitch=pitch), studio.play(tone(440), pitch=pitch, despawn=True)
    steps(studio.world, count - 1)
    assert voice.is_playing and shot.is_playing and voice.time == pytest.approx((count - 1) * pitch / 60)
    studio.world.step()
    assert (voice.is_playing, voice.time, shot.is_playing, len(studio.world)) == (False, 0, False, 1)
    for harmless in shot.stop, shot.pause, lambda: shot.fade(0.5, 1):
        harmless()
    with pytest.raises(sr.StaleEntityError):
        shot.play()


def test_calling_anything_twice_changes_nothing():
    def run(times):
        studio = Studio()
        voice, heard = studio.play(tone(440, 0.25), playing=False), []
        for call in (
            voice.stop,
            lambda: voice.play(True, fade=0.05),
            voice.play,
            voice.pause,
            voice.play,
            lambda: voice.fade(0.3, 0.15),
            lambda: voice.stop(fade=0.15),
            voice.play,
            voice.stop,
        ):
            for step in range(6):
                for _ in range(times if step == 0 or times > 1 else 0):
                    call()
                heard.append(studio.hear(1 / 60))
        return np.concatenate(heard), studio.world.state_hash()

    (once, first), (often, second) = run(1), run(2)
    assert once.any() and (once == often).all() and first == second


def test_pause_keeps_the_place_and_stop_does_not():
    studio = Studio()
    voice = studio.play(sr.Sound(np.linspace(0, 1, RATE)))
    studio.hear(0.3)
    voice.pause()
    assert not studio.settled().any() and not voice.is_playing
    voice.play()
    assert studio.hear(0.1)[-1, 0] == pytest.approx(0.4, abs=0.004)
    voice.stop()
    voice.play()
    assert studio.hear(0.1)[-1, 0] == pytest.approx(0.1, abs=0.004)


def test_a_fade_to_nothing_stops_and_the_next_play_is_at_full_volume():
    studio = Studio()
    voice = studio.play(steady(), loop=True, volume=0.8)
    voice.fade(0.5, 0.05)
    assert studio.settled()[-1, 0] == pytest.approx(0.2)
    voice.fade(0, 0.5)
    steps(studio.world, 29)
    assert voice.is_playing
    studio.world.step()
    assert not voice.is_playing
    voice.play()
    assert voice.loop and studio.settled()[-1, 0] == pytest.approx(0.4)


def test_a_saved_world_goes_on_from_where_it_was(tmp_path):
    first, second = Studio(), Studio()
    first.play(sr.Sound(np.linspace(0, 1, RATE)), bus="music", fade_to=0.5, fade_seconds=0.6)
    first.hear(0.5)
    first.world.save(tmp_path / "save")
    second.world.load(tmp_path / "save")
    assert second.settled() == pytest.approx(first.settled(), abs=0.004)
    assert first.world.state_hash() == second.world.state_hash()


def test_a_short_rollback_is_not_heard_and_a_long_one_is():
    studio, ramp = Studio(), np.linspace(0, 1, 2 * RATE)
    studio.play(sr.Sound(ramp))
    start, heard = studio.world.snapshot(), []
    for _ in range(30):
        past = studio.world.snapshot()
        steps(studio.world, 0 if not heard else 3)
        studio.world.restore(past)
        heard.append(studio.hear(1 / 60))
    assert np.concatenate(heard)[:, 0] == pytest.approx(ramp[: RATE // 2], abs=1e-6)
    studio.world.restore(start)
    assert studio.hear(0.1)[-1, 0] == pytest.approx(0.05, abs=0.003)


def test_on_a_change_of_world_the_old_one_fades_out_and_can_come_back():
    studio, other = Studio(), sr.World()
    old = studio.play(steady(), loop=True, pan=-1)
    other.install(studio.speakers)
    other.spawn(sr.Audio(steady(), loop=True, pan=1))
    studio.hear(0.1)
    studio.speakers.switch_to(other, fade=0.4)
    studio.world.step()
    left, right = (studio.speakers.record(other, 0.5).samples / 0.5**0.5).T
    assert left == pytest.approx(np.maximum(1 - np.arange(len(left)) / (0.4 * RATE), 0), abs=0.01)
    assert right[500:] == pytest.approx(1) and old.time == pytest.approx(0.1 + 1 / 60)
    assert studio.hear(0.5)[-1] == pytest.approx([0.5**0.5, 0])
    with pytest.raises(sr.SerriedError, match="not installed"):
        studio.speakers.switch_to(sr.World())


def test_a_name_is_looked_up_and_an_edited_sound_is_followed():
    studio, sound = Studio(), tone(300)
    studio.world.assets.library = lambda kind, name: sound
    studio.play("hum.wav", loop=True)
    assert amplitude(studio.settled()[:, 0], 300) == pytest.approx(0.5, rel=0.01)
    sound.samples = tone(700, 0.1).samples
    assert amplitude(studio.settled()[:, 0], 700) == pytest.approx(0.5, rel=0.01)


def test_samples_live_while_they_sound_and_no_longer():
    studio, sound = Studio(), steady()
    samples, other = weakref.ref(sound.samples), sr.World()
    studio.play(sound, loop=True)
    studio.hear(0.1)
    other.install(studio.speakers)
    studio.speakers.switch_to(studio.world, fade=0)
    studio.hear(0.5)
    studio.speakers.switch_to(other, fade=3)
    other.spawn(sr.Audio(steady(0), loop=True))
    del sound, studio.world
    gc.collect()
    assert (
        studio.speakers.record(other, 2.5).samples[-1, 0] == pytest.approx(0.5 / 6, rel=0.02)
        and samples() is not None
    )
    studio.speakers.record(other, 2)
    gc.collect()
    assert samples() is None


def test_a_compiled_system_can_drive_sounds():
    @sr.system(compiled=True)
    def rev(audio: sr.Audio, velocity: sr.Velocity) -> None:
        audio.pitch = sr.length(velocity.linear)

    studio = Studio()
    studio.world.add_system(rev)
    studio.play(tone(100), sr.Velocity(linear=(3, 4, 0)), loop=True)
    assert amplitude(studio.settled()[:, 0], 500) == pytest.approx(0.5, rel=0.01)


def test_disabled_and_empty_sounds_wait_while_their_neighbours_play():
    studio = Studio()
    off, empty, on = studio.play(steady()), studio.play(None), studio.play(steady(0.1))
    studio.world.disable(off.entity, sr.Audio)
    heard = studio.hear(0.2)
    assert (off.time, empty.time, on.time) == pytest.approx((0, 0, 0.2))
    assert heard[-1, 0] == pytest.approx(0.1) and sharpest_step(heard) < 0.001


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("bus", "musik", "Audio.bus: there is no bus 'musik'. Did you mean 'music'"),
        ("bus", None, "Audio.bus: there is no bus None"),
        ("sound", 999, "Audio.sound: 999 is not the number of an asset"),
        ("volume", np.nan, "Audio.volume must be finite"),
        ("time", np.inf, "Audio.time must be finite"),
    ],
)
def test_a_bad_column_names_the_entity_and_the_world_goes_on(field, value, message):
    studio = Studio()
    studio.play(steady(seconds=0.001), despawn=True)
    voice = studio.play(steady(), sr.Transform())
    for audio, _ in studio.world.query(sr.Audio, sr.Transform):
        getattr(audio, field)[0] = value
    with pytest.raises(
        sr.SerriedError, match=f"'play_audio', step 0: entity {sr.entity_name(voice.entity)}: {message}"
    ):
        studio.world.step()
    studio.world.add(voice.entity, sr.Audio(steady()))
    assert studio.settled()[-1, 0] == 0.5 and len(studio.world) == 1


@pytest.mark.parametrize(
    "mistake",
    [
        lambda studio: sr.Speakers("speaker"),
        lambda studio: sr.Speakers(None, voices=0),
        lambda studio: sr.Speakers(None, rate=44.1),
        lambda studio: sr.Speakers("null").render(1),
        lambda studio: studio.speakers.render(1e9),
        lambda studio: studio.speakers.render(np.nan),
        lambda studio: studio.speakers.record(None, 1),
        lambda studio: studio.speakers.buses["musik"],
        lambda studio: studio.speakers.add_bus("music", "effects"),
        lambda studio: [studio.speakers.add_bus(str(number)) for number in range(28)],
        lambda studio: setattr(studio.speakers.buses["music"], "volume", -1),
        lambda studio: setattr(studio.speakers, "reverb_seconds", 0),
        lambda studio: setattr(studio.play(None), "pitch", 0),
        lambda studio: studio.play(None).fade(2, 1),
        lambda studio: studio.play(np.zeros(9)),
        lambda studio: (studio.play("lost.wav"), studio.world.step()),
    ],
)
def test_a_mistake_is_refused(mistake):
    with pytest.raises(sr.SerriedError):
        mistake(Studio())
