"""The systems that run for each frame, as the world's run for each step."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, Unpack

from serried.ecs import Options, System, World, checks
from serried.ecs.errors import InvalidState, InvalidValue
from serried.ecs.plugin import Schedule


class FrameStage(enum.IntEnum):
    """The parts of a frame, in order."""

    PREPARE = 100  # Yours: what is written here shows in this frame.
    GATHER = 200
    CULL = 300
    POSE = 400
    DRAW = 500


class FrameSchedule:
    """What a world does for each frame that any renderer draws of it. Get it with `FrameSchedule.of(world)`.

    >>> frames = sr.FrameSchedule.of(sr.World())
    >>> list(frames.systems)
    ['gather', 'cull', 'pose', 'draw']
    """

    def __init__(self, world: World) -> None:
        self._world, self._schedule = checks.instance("a FrameSchedule's world", world, World), Schedule()
        self._painter: Any = None  # Only during a frame, so that the world keeps nothing on the GPU alive.
        self._added: dict[System, Options] = {}  # By the game.
        for stage in list(FrameStage)[1:]:
            name = stage.name.lower()
            self._schedule.add(world, self._step_of(name), {"name": name, "stage": stage})

    def _step_of(self, name: str) -> Callable[[], None]:
        def step() -> None:
            getattr(self._painter, name)()

        return step

    def __repr__(self) -> str:
        return f"<frame schedule of {len(self.systems)} systems>"

    @staticmethod
    def of(world: World) -> FrameSchedule:
        """The world's one."""
        if not checks.instance("the world", world, World).has_resource(FrameSchedule):
            world.set_resource(FrameSchedule(world))
        return world.resource(FrameSchedule)

    def add_system(self, function: Callable[..., Any], **options: Unpack[Options]) -> System:
        """As `world.add_system`. The stage is `FrameStage.PREPARE` unless you give another."""
        given = {"stage": FrameStage.PREPARE, **getattr(function, "__system__", [{}])[0], **options}
        if given.get("period") is not None:
            raise InvalidValue("a frame takes no simulated time, so its systems have `every` and no `period`")
        self._added[system := self._schedule.add(self._world, function, given)] = options
        return system

    def remove_system(self, system: Any) -> None:
        """Take a system off, given its function, its name or its `System`."""
        for each in self._schedule.found(system):
            self._schedule.remove(each)
            self._added.pop(each, None)

    @property
    def systems(self) -> dict[str, System]:
        """The systems by name, in the order in which they run, with their timings."""
        return {system.name: system for system in self._schedule.order()}

    def _run(self, painter: Any, dt: float) -> None:
        if self._painter is not None:
            raise InvalidState("a frame cannot be drawn from within a frame of the same world")
        self._painter = painter
        try:
            self._schedule.run(self._world, dt)
        finally:
            self._painter = None


def added_to_frames(world: World) -> dict[System, Options]:
    """For a saved game: the systems that are not the engine's, with the options that they were given."""
    return world.resource(FrameSchedule)._added if world.has_resource(FrameSchedule) else {}
