"""The `Speakers` plugin."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Mapping
from typing import Self

import numpy as np

from serried.ecs import Stage, World, checks
from serried.ecs.errors import InvalidState, NoDevice
from serried.kernels.records import Array
from serried.systems.audio.buses import Bus, Buses
from serried.systems.audio.device import BACKENDS, PERIOD_MILLISECONDS, PERIODS, Device
from serried.systems.audio.mixer import Mixer
from serried.systems.audio.mixer_state import FRAMES, SOUNDING
from serried.systems.audio.playback import Playback, Score, silence
from serried.systems.audio.reverb import build_room
from serried.systems.audio.sound import MAX_SAMPLES, Sound

_log = logging.getLogger("serried")
_MOST_VOICES = 4096


class Speakers:
    """The plugin that plays a world's `Audio`. It owns the device, the buses and the mixer.

    `device` is "default", the name of one of miniaudio's backends, or None for no device. One is opened when
    the first sound plays, and if there is none the world runs on. At most `voices` sounds are heard at once.

    >>> world, speakers = sr.World(), sr.Speakers(device=None)
    >>> world.install(speakers)
    >>> hum = world.spawn(sr.Audio(sr.Sound(np.full(4800, 0.5)), volume=0.5, loop=True))
    >>> world.step()
    >>> speakers.render(0.1)[-1]
    array([0.25, 0.25], dtype=float32)
    """

    def __init__(self, device: str | None = "default", *, voices: int = 256, rate: int = 48_000) -> None:
        subject = "`device`"
        if device == "default" and (setting := os.environ.get("SERRIED_SOUND", "").strip().lower()):
            subject, device = "SERRIED_SOUND", setting
        name = checks.choice(
            subject, "none" if device is None else device, ("default", "none", "null", *BACKENDS)
        )
        self._backends = {"default": BACKENDS, "none": ()}.get(name, (name,))
        self._voices = checks.whole_number("`voices`", voices, 1, _MOST_VOICES)
        self._rate = checks.whole_number("`rate`", rate, 8000, 192_000)
        self._buses = Buses()
        self._room, self._echoes = build_room(self._rate)
        self.reverb_seconds, self.reverb_damping = 1.5, 0.4
        self._mixer: Mixer | None = None
        self._device: Device | None = None
        self._may_open = bool(self._backends)
        self._heard: Playback | None = None
        self._unposted: Score | None = None
        self._was_playing = False
        self._owed = 0.0  # The part of a frame that `render` has been asked for and has not given.

    def __repr__(self) -> str:
        return f"<speakers on {self.device or 'no device'}, with {self.sounding} voices sounding>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def install(self, world: World) -> None:
        """Add the system "play_audio" in `Stage.LAST`, and switch to this world."""
        world.set_resource(playback := Playback(world))
        world.set_resource(self)

        def play_audio() -> None:
            score = playback.advance(world, self._buses, self._voices)
            if world.is_replaying:
                return
            if playback is self._heard and (score or self._was_playing or self._unposted):
                self._hand_over(score)
            elif playback is self._heard and self._mixer:
                self._mixer.release_tapes()  # Or the last sounds would stay until more were played.

        world.add_system(play_audio, stage=Stage.LAST, name="play_audio", while_paused=True)
        self.switch_to(world)

    def switch_to(self, world: World | None, fade: float = 0.25) -> None:
        """Fade out what is sounding over `fade` seconds, and play this world from its next step.

        Any other world's sounds still advance when it steps, unheard.
        """
        fade = checks.number("`fade`", fade, 0, 3600)
        if world is not None and not (
            checks.instance("`world`", world, World).has_resource(type(self))
            and world.resource(type(self)) is self
        ):
            raise InvalidState("these speakers are not installed on that world; call world.install(speakers)")
        playback = None if world is None else world.resource(Playback)
        if playback is not self._heard:
            self._heard, self._unposted, self._was_playing = playback, None, False
            if self._mixer:
                self._mixer.fade_out(fade)

    @property
    def buses(self) -> Mapping[str, Bus]:
        """By name. At first "master", and under it "effects", "music", "speech" and "interface"."""
        return self._buses

    def add_bus(self, name: str, parent: str = "master") -> Bus:
        """Make a bus, or find the one that is there."""
        return self._buses.add(name, parent)

    @property
    def reverb_seconds(self) -> float:
        """How long the room takes to fall by 60 dB."""
        return float(str(self._room["seconds"][0]))

    @reverb_seconds.setter
    def reverb_seconds(self, seconds: float) -> None:
        self._room["seconds"] = checks.number("Speakers.reverb_seconds", seconds, 0.1, 30)

    @property
    def reverb_damping(self) -> float:
        """From 0 to 1: how much sooner high notes die away."""
        return float(str(self._room["damping"][0]))

    @reverb_damping.setter
    def reverb_damping(self, damping: float) -> None:
        self._room["damping"] = checks.number("Speakers.reverb_damping", damping, 0, 1)

    @property
    def rate(self) -> int:
        """The mixer's frames a second."""
        return self._rate

    @property
    def device(self) -> str | None:
        """The backend that is open, if one is."""
        return self._device.backend if self._device else None

    @property
    def sounding(self) -> int:
        """How many voices the mixer last mixed, with those that are fading out."""
        return int(self._mixer.mixer_state.board[SOUNDING]) if self._mixer else 0

    @property
    def seconds_mixed(self) -> float:
        """The mixer's own clock. Like `sounding` it depends on the device, so keep it out of the tables."""
        return int(self._mixer.mixer_state.board[FRAMES]) / self._rate if self._mixer else 0.0

    def open(self) -> bool:
        """Open the device now, so that the first sound does not wait for it. Returns whether there is one."""
        self._may_open = False
        if self._backends and not self._device:
            self._mixer = None  # What an earlier device left unplayed is stale.
            try:
                self._device = Device(self._backends, self._ready_mixer())
            except NoDevice as error:
                self._mixer = None
                _log.warning("%s, so there will be no sound", error)
        return self._device is not None

    def close(self) -> None:
        """Fall silent and let go of the device, until `open`. Worlds go on stepping."""
        device, self._device, self._may_open = self._device, None, False
        if device and self._mixer:
            if self.sounding and device.is_running and not device.is_inherited:
                self._mixer.fade_out(0)
                time.sleep((PERIODS + 2) * PERIOD_MILLISECONDS / 1000)  # Or it would stop with a click.
            device.close()
            self._mixer = None

    def render(self, seconds: float) -> Array:
        """Be the device for so long: mix on from the latest step, into float32 of shape (frames, 2)."""
        wanted = self._seconds("render", seconds) * self._rate + self._owed
        mixer, frames = self._ready_mixer(), max(round(wanted), 0)
        self._owed = wanted - frames
        if self._unposted and mixer.post(self._unposted):
            self._unposted = None
        return mixer.render(frames)

    def record(self, world: World, seconds: float, dt: float = 1 / 60) -> Sound:
        """Switch to a world, and step and render it in turn."""
        seconds, dt = self._seconds("record", seconds), checks.number("`dt`", dt, 1e-4, 10)
        self.switch_to(checks.instance("`world`", world, World))
        pieces = []
        for _ in range(max(round(seconds / dt), 1)):
            world.step(dt)
            pieces.append(self.render(dt))
        return Sound(np.concatenate(pieces), self._rate)

    def _seconds(self, action: str, seconds: float) -> float:
        if self._device or self._may_open:
            raise InvalidState(f"cannot {action} sound that goes to a device; use sr.Speakers(device=None)")
        return checks.number("`seconds`", seconds, 0, MAX_SAMPLES // (2 * self._rate))

    def _ready_mixer(self) -> Mixer:
        if self._mixer is None:
            self._mixer = Mixer(self._rate, self._voices, self._buses.knobs, self._room, self._echoes)
        return self._mixer

    def _hand_over(self, score: Score | None) -> None:
        if score or self._was_playing:
            self._unposted, self._was_playing = score or silence(), score is not None
        if self._may_open:
            self.open()
        if self._device and self._mixer and self._unposted:
            if self._mixer.post(self._unposted):
                self._unposted = None
            elif self._device.is_inherited or not self._device.is_running:
                # It was unplugged, so try for another. A forked process stays silent.
                may_open = not self._device.is_inherited
                self.close()
                self._may_open = may_open
