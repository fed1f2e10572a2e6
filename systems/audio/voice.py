"""A handle on one entity's sound."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from serried.ecs import World, checks, entity_name
from serried.systems.audio.components import Audio
from serried.systems.audio.sound import Sound

F = TypeVar("F", bound=Callable[..., None])


def _once_spawned(method: F) -> F:
    """For a voice that was made in a loop or a hook, the call waits with the spawn of its entity."""

    @functools.wraps(method)
    def now_or_later(voice: Voice, *given: Any, **named: Any) -> None:
        if voice.world.is_deferring and voice.world.tables.is_reserved(voice.entity):
            voice.world.defer(voice.entity, functools.partial(method, voice, *given, **named))
        else:
            method(voice, *given, **named)

    return now_or_later  # type: ignore[return-value]


def _field(name: str) -> Any:
    assign = _once_spawned(lambda voice, value: setattr(voice.audio, name, value))
    return property(lambda voice: getattr(voice.audio, name), assign)


class Voice:
    """Plays and stops an entity's `Audio`. It holds no state, and each call may be made twice.

    Once the entity is gone it is not playing, and `stop`, `pause` and `fade` do nothing.

    >>> world = sr.World()
    >>> alarm = sr.Voice(world, world.spawn(sr.Audio(sr.Sound(np.zeros(100)), playing=False)))
    >>> alarm.play(looping=True)
    >>> alarm.is_playing, alarm.loop
    (True, True)
    """

    __slots__ = ("_entity", "_world")
    sound: Sound | str | None = _field("sound")
    bus: str = _field("bus")
    loop: bool = _field("loop")
    time: float = _field("time")
    volume: float = _field("volume")
    pitch: float = _field("pitch")
    pan: float = _field("pan")
    low_pass: float = _field("low_pass")
    high_pass: float = _field("high_pass")
    reverb: float = _field("reverb")

    def __init__(self, world: World, entity: int) -> None:
        self._world = checks.instance("a Voice's world", world, World)
        self._entity = checks.whole_number("a Voice's entity", entity, 0, (1 << 63) - 1)

    def __repr__(self) -> str:
        return f"<voice of entity {entity_name(self._entity)}, {'' if self.is_playing else 'not '}playing>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Voice) and (self._world, self._entity) == (other._world, other._entity)

    def __hash__(self) -> int:
        return hash((self._world, self._entity))

    @property
    def world(self) -> World:
        """The world that its entity is in."""
        return self._world

    @property
    def entity(self) -> int:
        """The id of the entity that has the `Audio`."""
        return self._entity

    @property
    def audio(self) -> Audio:
        """The component, live, for the rest of its fields."""
        return self._world.get(self._entity, Audio)

    @property
    def is_playing(self) -> bool:
        """False while it is paused, once it has ended, and once its entity is gone."""
        return self._is_there() and bool(self.audio.playing)

    @_once_spawned
    def play(self, looping: bool | None = None, *, fade: float = 0.0, restart: bool = False) -> None:
        """Start, or go on from a pause, rising over `fade` seconds. `looping` sets `loop`, if it is given.

        One that is playing carries on, unless `restart` is set. One that is fading out comes back.
        """
        audio, fade = self.audio, checks.number("`fade`", fade, 0)
        if looping is not None:
            audio.loop = looping
        if restart:
            audio.time = 0.0
        if fade and (restart or not audio.playing):
            audio.fade, audio.fade_to, audio.fade_seconds = 0.0, 1.0, fade
        elif audio.fade_seconds > 0 and audio.fade_to == 0:
            self.fade(1.0, fade)
        audio.playing = True

    @_once_spawned
    def pause(self) -> None:
        """Fall silent, and keep the place."""
        if self._is_there():
            self.audio.playing = False

    @_once_spawned
    def stop(self, *, fade: float = 0.0) -> None:
        """End it, now or after fading for so many seconds, as though it had played to its end."""
        if checks.number("`fade`", fade, 0) and self.is_playing:
            self.fade(0.0, fade)
        elif self._is_there():
            self._world.write(
                self._entity, Audio(playing=False, time=0.0, fade=1.0, fade_to=1.0, fade_seconds=0.0)
            )
            if self.audio.despawn:
                self._world.despawn(self._entity)

    @_once_spawned
    def fade(self, to: float, seconds: float) -> None:
        """Glide to a share of `volume`, from 0 to 1. Reaching 0 stops it.

        A fade that is on its way there, and will arrive sooner, is left alone.
        """
        to, seconds = checks.number("a fade's level", to, 0, 1), checks.number("a fade's seconds", seconds, 0)
        if not self._is_there():
            return
        audio = self.audio
        if to == 0 and not (seconds and audio.playing):
            self.stop()
        elif not seconds:
            audio.fade, audio.fade_to, audio.fade_seconds = to, to, 0.0
        elif not (0 < audio.fade_seconds <= seconds and abs(audio.fade_to - to) < 1e-6):
            audio.fade_to, audio.fade_seconds = to, seconds

    def _is_there(self) -> bool:
        return bool(self._world.is_alive(self._entity) and self._world.has(self._entity, Audio))
