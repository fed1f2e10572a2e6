"""A run's input together with what its state was after each step, to hold another run against."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from serried.ecs import NO_ENTITY, Time, World, checks
from serried.ecs.errors import InvalidType, InvalidValue, SerriedError
from serried.ecs.files import PathLike, read_bytes, write_atomically
from serried.ecs.plugin import Damaged, digest_of, hashed_document, pack, unpack
from serried.kernels.thread_pool import ThreadPool
from serried.systems.input.input import Input, end_replay
from serried.systems.input.recording import Recording
from serried.systems.network.differences import Key, Mismatch, StatePart, difference, parts_of, stored_part

FORMAT, VERSION = "serried replay", 1
MAX_FILE_SIZE = 4 << 30


class _Step(NamedTuple):
    dt: float
    hash: str
    changes: dict[Key, StatePart | None]  # Since the step before. None is a part that has gone.


class Replay:
    """Made by `record` or `load`. Its length is the number of steps.

    >>> def start():
    ...     world = sr.World()
    ...     world.spawn(sr.Transform())
    ...     return world
    >>> replay = sr.Replay.record(world := start())
    >>> world.step()
    >>> replay.stop()
    >>> replay.verify(start()) is None
    True
    """

    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._input: Recording | None = None
        self._endings: list[Callable[[], None]] = []

    def __len__(self) -> int:
        return len(self._steps)

    def __repr__(self) -> str:
        return f"<replay of {len(self):,} steps{', recording' if self._endings else ''}>"

    @staticmethod
    def record(target: Any, *, detail_bytes: int = 256 << 20) -> Replay:
        """Follow a world or a game from its next step until `stop`.

        A step takes two bytes for each row of each column that changed. Once `detail_bytes` are spent, a
        mismatch still has its step and field, but no entity.
        """
        replay, devices = Replay(), _input_of(target)
        last: dict[Key, str] = {}
        room = checks.whole_number("`detail_bytes`", detail_bytes, 0, MAX_FILE_SIZE // 2)

        def note(world: World) -> None:
            nonlocal last, room
            parts = parts_of(document := hashed_document(world))
            changes: dict[Key, StatePart | None] = {key: None for key in last if key not in parts}
            for key, part in parts.items():
                if last.get(key) != part.digest:
                    room -= 0 if part.rows is None else part.rows.nbytes
                    changes[key] = part if room >= 0 else StatePart(part.digest)
            last = {key: part.digest for key, part in parts.items()}
            replay._steps.append(_Step(world.resource(Time).dt, digest_of(document), changes))

        replay._endings.append(_follow(target, note))
        if devices is not None:
            replay._input = devices.record()
            replay._endings.append(devices.stop_recording)
        return replay

    def stop(self) -> None:
        """End the recording. Calling it twice is harmless."""
        while self._endings:
            self._endings.pop()()

    def verify(self, target: Any) -> Mismatch | None:
        """Play it on a world or a game that is as the recorded one was at the start.

        It stops after the first step whose hash differs, so the target can be inspected there.
        """
        self.stop()
        devices, seen = _input_of(target), []
        expected: dict[Key, StatePart | None] = {}
        if self._input is not None:
            if devices is None:
                raise InvalidValue("this replay has input, so install an sr.Input on the world first")
            devices.replay(self._input)
        hashes = (each.hash for each in self._steps)
        ending = _follow(target, lambda world: seen.append((world, _compared(world, next(hashes, "")))))
        try:
            for number, step in enumerate(self._steps):
                expected |= step.changes
                while not seen:  # A game's `tick` takes no step in a pause, and several in fast motion.
                    has_input = devices is not None and devices.is_replaying
                    target.step(step.dt) if isinstance(target, World) else target.tick()
                    if not (seen or has_input):
                        return Mismatch(number, NO_ENTITY, "", "", "the game is paused, and was not")
                world, parts = seen.pop(0)
                if parts is not None:
                    return Mismatch(
                        number, *difference(world, {k: v for k, v in expected.items() if v}, parts)
                    )
        finally:
            ending()
            if devices is not None and self._input is not None:
                end_replay(devices)
        return None

    def save(self, path: PathLike) -> None:
        """Write the steps so far. If that fails, the file that was there is untouched."""

        def listed(key: Key, part: StatePart | None) -> list[Any]:
            return [*key, *(part or ())]

        document = {
            "format": FORMAT,
            "version": VERSION,
            "input": None if self._input is None else self._input.to_text(),
            "steps": [
                [dt, digest, [listed(*each) for each in new.items()]] for dt, digest, new in self._steps
            ],
        }
        write_atomically(path, pack(document))

    @staticmethod
    def load(path: PathLike) -> Replay:
        """Read what `save` wrote."""
        data, source, replay = read_bytes(path, MAX_FILE_SIZE), os.fsdecode(path), Replay()
        try:
            document = unpack(data, ThreadPool(1))
            if document.get("format") != FORMAT:
                raise ValueError("it is the save of a world")
            if document["version"] != VERSION:
                raise ValueError(
                    f"it has version {document['version']!r:.20}, and this release reads {VERSION}"
                )
            if document["input"] is not None:
                replay._input = Recording.from_text(document["input"], source)
            for dt, digest, changes in document["steps"]:
                replay._steps.append(
                    _Step(checks.number("dt", dt, 0), str(digest), dict(map(stored_part, changes)))
                )
        except Damaged as error:
            raise InvalidValue(f"{source} {error}".replace("Serried save", "replay")) from None
        except (SerriedError, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise InvalidValue(f"{source} is not a replay: {error}") from None
        return replay


def _input_of(target: Any) -> Input | None:
    if isinstance(target, World):
        return target.resource(Input) if target.has_resource(Input) else None
    if not all(hasattr(target, name) for name in ("tick", "install", "input")):
        raise InvalidType(f"a replay is of an sr.World or an sr.Game, not {target!r:.60}")
    return target.input


def _follow(target: Any, note: Callable[[World], object]) -> Callable[[], None]:
    """Call `note` after each step of a world, or of any area of a game. Returns what ends that."""
    notes = [note]

    def after_step(world: World) -> None:
        for each in notes:
            each(world)

    target.install(lambda world: world.hooks.after_step.append(after_step))
    return notes.clear


def _compared(world: World, wanted: str) -> dict[Key, StatePart] | None:
    """Its parts, if its hash is another."""
    return None if digest_of(document := hashed_document(world)) == wanted else parts_of(document)
