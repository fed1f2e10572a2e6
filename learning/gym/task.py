"""What a user writes to make an environment."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import gymnasium

from serried.ecs import World
from serried.kernels.records import Array
from serried.systems.physics import Physics
from serried.systems.worlds import Worlds


class Task(ABC):
    """The rules of an environment, written once over arrays with a row for each world.

    Keep whatever changes during an episode in components, and draw random numbers from the `Worlds`.
    """

    observation_space: gymnasium.Space[Any]  # Of one world, as is the next.
    action_space: gymnasium.Space[Any]
    dt: float = 1 / 60
    steps_per_action: int = 1
    time_limit: int | None = None  # In actions. An episode that reaches it is truncated.
    spare: int = 0  # Room in each world for `Worlds.spawn`.
    frame_size: tuple[int, int] = (320, 240)

    def install(self, world: World) -> None:
        """Add plugins, systems, and the scenery that all worlds share. By default, `Physics`."""
        world.install(Physics())

    @abstractmethod
    def build(self, template: World) -> None:
        """Spawn one world's entities, and keep their ids."""

    def begin(self, worlds: Worlds, which: Array) -> None:  # noqa: B027
        """Vary the start of an episode, in the worlds that have just been reset."""

    @abstractmethod
    def act(self, worlds: Worlds, actions: Any) -> None:
        """Turn the actions into forces, speeds or whatever else, before the worlds step."""

    @abstractmethod
    def judge(self, worlds: Worlds) -> tuple[Any, Any]:
        """After they have stepped: each one's reward, and whether its episode is over."""

    @abstractmethod
    def observe(self, worlds: Worlds) -> Any:
        """An array, or a dict or tuple of them, to fit `observation_space`."""

    def decorate(self, stage: World) -> None:  # noqa: B027
        """Add a camera, lights or a backdrop, which only frames show."""
