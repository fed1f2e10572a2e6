"""miniaudio's null backend stands in for a sound card, and `Card` for one whose timing the test decides."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

import serried as sr
from serried.kernels import machine_code
from serried.systems.audio import speakers as speakers_module
from serried.systems.audio.device import _callback
from tests.systems.studio import RATE, Studio, steady, tone

ABSENT = "wasapi" if sys.platform == "darwin" else "coreaudio"


class Card:
    backend, is_running, is_inherited = "card", True, False

    def __init__(self, backends, mixer):
        self.pull = lambda seconds: mixer.render(round(seconds * RATE))[:, 0]

    def close(self):
        self.is_running = False


@pytest.fixture
def studio(monkeypatch):
    monkeypatch.setattr(speakers_module, "Device", Card)
    studio = Studio("null")
    assert studio.speakers.open()
    studio.pull = studio.speakers._device.pull
    return studio


def run(program, **environment):
    preamble = (
        "import os, sys, numpy as np, serried as sr\nworld = sr.World()\nhum = sr.Sound(np.ones(999) / 2)\n"
    )
    command = sys.executable, "-c", f"{preamble}if True:{program}"
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, timeout=200
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_the_device_is_fed_while_python_holds_the_gil():
    studio, interval = Studio("null"), sys.getswitchinterval()
    with studio.speakers as speakers:
        studio.world.step()
        assert speakers.device is None
        studio.world.spawn_batch(256, sr.Audio(tone(440), loop=True, volume=0.001))
        studio.world.step()
        sys.setswitchinterval(1000)
        try:
            wanted, deadline = speakers.seconds_mixed + 0.3, time.monotonic() + 60
            while speakers.seconds_mixed < wanted and time.monotonic() < deadline:
                pass
            assert speakers.seconds_mixed >= wanted
        finally:
            sys.setswitchinterval(interval)
        assert (speakers.device, speakers.sounding) == ("null", 256)
    studio.world.step()
    speakers.close()
    assert speakers.device is None and speakers.open() and speakers.device == "null"
    speakers.close()


def test_the_native_callback_fills_the_buffer_that_it_is_given():
    from miniaudio import ffi

    studio, sound = Studio("null"), tone(100)
    with studio.speakers as speakers:
        speakers.open()
        device = speakers._device
        device._lib.ma_device_stop(device._device)
        studio.play(sound)
        studio.world.step()
        address = machine_code.load(_callback).address
        callback, output = (
            ffi.cast("void (*)(ma_device *, void *, void *, unsigned)", address),
            np.full((1001, 2), 9, "f4"),
        )
        callback(device._device, ffi.from_buffer(output), ffi.NULL, 1000)
    heard = np.trim_zeros(output[:1000, 1], "f")  # What was left of the last block comes first.
    assert (
        len(heard) > 800
        and (heard == sound.samples[1 : len(heard) + 1, 0]).all()
        and (output[1000] == 9).all()
    )


def test_a_world_hashes_alike_with_a_device_without_one_and_with_one_that_fails(caplog):
    def game(device, voices):
        studio, rng = Studio(device, voices=voices), np.random.default_rng(0)
        for _ in range(100):
            sound = tone(440, rng.uniform(0.001, 0.5))
            studio.play(sound, pitch=rng.uniform(0.5, 2), despawn=rng.random() < 0.7, loop=rng.random() < 0.1)
            studio.world.step()
        opened = studio.speakers.device
        studio.speakers.close()
        return opened, studio.world.state_hash()

    devices, hashes = zip(game(None, 256), game("null", 4), game(ABSENT, 256), strict=True)
    assert devices == (None, "null", None) and len(set(hashes)) == 1
    assert caplog.text.count("there will be no sound") == 1


def test_sounds_go_on_through_a_stall_and_do_not_repeat_after_it(studio):
    sound = tone(100, 0.5)
    voice = studio.play(sound)
    studio.world.step()
    assert (studio.pull(0.6)[: RATE // 2 - 100] == sound.samples[:-100, 0]).all()
    while voice.is_playing:
        studio.world.step()
        assert not studio.pull(1 / 60).any()


def test_a_sound_that_ends_in_the_tables_before_the_device_wakes_is_heard_whole(studio):
    sound = tone(100, 0.05)
    studio.play(sound, despawn=True)
    for _ in range(10):
        studio.world.step()
    assert len(studio.world) == 0 and (studio.pull(0.1)[:2300] == sound.samples[:2300, 0]).all()
    assert studio.speakers.sounding == 0


def test_a_sound_that_the_tables_have_left_far_behind_is_stopped(studio):
    studio.play(steady(seconds=10))
    for _ in range(11):
        studio.world.step(1)
        studio.pull(0.01)
    assert not studio.pull(0.1)[-2000:].any()


def test_a_stop_is_not_lost_when_the_device_falls_behind(studio):
    voice = studio.play(steady(), loop=True)
    for step in range(100):
        studio.world.step()
        if step == 90:
            voice.stop()
    assert studio.pull(0.1)[-1] == 0.5
    studio.world.step()
    assert studio.pull(0.1)[-1] == 0


def test_a_flood_of_short_sounds_does_not_displace_one_that_is_playing(studio):
    studio.play(steady(), loop=True)
    for _ in range(20):
        studio.world.spawn_batch(200, sr.Audio(steady(0, 0.01), despawn=True))
        studio.world.step()
    assert (studio.pull(0.1)[200:] == 0.5).all()


def test_an_unplugged_device_is_replaced(studio):
    studio.play(steady(), loop=True)
    studio.speakers._device.is_running = False
    for _ in range(40):
        studio.world.step()
    assert studio.speakers._device.is_running and studio.speakers._device.pull(0.1)[-1] == 0.5


def test_an_idle_world_loads_no_compiler_and_no_sound_library():
    program = """
        world.install(sr.Speakers("null"))
        world.spawn(sr.Audio(hum, playing=False))
        world.step()
        print(*sys.modules)
    """
    loaded = set(run(program))
    assert "serried" in loaded and not loaded & {"numba", "miniaudio"}


def test_a_program_may_drop_its_speakers_fork_or_end_while_they_play():
    program = """
        import gc
        for _ in range(2):
            world, speakers = sr.World(), sr.Speakers()
            gc.collect()
            world.install(speakers)
            world.spawn(sr.Audio(hum, loop=True))
            world.step()
        if hasattr(os, "fork"):
            if not os.fork():
                for _ in range(100):
                    world.step()
                sys.exit(speakers.device is not None)
            assert os.wait()[1] == 0
        print(speakers.device)
    """
    assert run(program, SERRIED_SOUND="null") == ["null"]
