"""Gymnasium's two interfaces over a `Task`."""

from __future__ import annotations

import itertools
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from serried.ecs import checks
from serried.ecs.errors import InvalidState, InvalidValue
from serried.kernels.records import Array
from serried.learning.gym import batches
from serried.learning.gym.episodes import Episodes
from serried.learning.gym.task import Task
from serried.systems.worlds import Worlds

_LAST_SEED = (1 << 63) - 1


class _ResetNeeded(InvalidState, gymnasium.error.ResetNeeded):
    pass


def _render_mode(mode: str | None) -> str | None:
    return mode if mode is None else checks.choice("`render_mode`", mode, ["rgb_array"])


def _require_reset(has_begun: bool, action: str) -> None:
    if not has_begun:
        raise _ResetNeeded(f"call reset() before {action}()")


class Env(gymnasium.Env[Any, Any]):
    """One world. It gives the same bits as a world of a `VectorEnv` that has the same seed and actions."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, task: Task, *, render_mode: str | None = None, threads: int | None = None) -> None:
        self.render_mode = _render_mode(render_mode)
        self._episodes = Episodes(task, 1, threads)
        self.task = task
        self.worlds: Worlds = self._episodes.worlds
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self.metadata = self.metadata | {"render_fps": self._episodes.frame_rate}
        self._has_begun = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=None if seed is None else checks.whole_number("`seed`", seed, 0, _LAST_SEED))
        if seed is None and not self._has_begun:
            seed = int(self.np_random.integers(_LAST_SEED))
        self._episodes.begin(np.zeros(1, np.int64), seed)
        self._has_begun = True
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        _require_reset(self._has_begun, "step")
        action = batches.checked("the action", self.action_space, action)
        actions = batches.mapped(lambda _, __, array: array[None], "", self.action_space, action)
        reward, is_terminated, is_truncated = (each.item() for each in self._episodes.advance(actions))
        return self._observation(), reward, is_terminated, is_truncated, {}

    def render(self) -> Any:
        _require_reset(self._has_begun, "render")
        return self._episodes.frame(0) if self.render_mode else None

    def close(self) -> None:
        self._episodes.close()

    def _observation(self) -> Any:
        return batches.row_of(self.observation_space, self._episodes.observe(), 0)


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """`num_envs` worlds in one set of tables, with any of Gymnasium's three ways to reset."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        task: Task,
        num_envs: int,
        *,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        self.render_mode = _render_mode(render_mode)
        modes = [mode.value for mode in AutoresetMode]
        named = getattr(autoreset_mode, "value", autoreset_mode)
        self.autoreset_mode = AutoresetMode(checks.choice("`autoreset_mode`", named, modes))
        self._episodes = Episodes(
            task, num_envs, threads, None if max_episode_steps == -1 else max_episode_steps
        )
        self.task, self.num_envs = task, int(num_envs)
        self.worlds: Worlds = self._episodes.worlds
        self.single_observation_space, self.single_action_space = task.observation_space, task.action_space
        self.observation_space = batch_space(task.observation_space, self.num_envs)
        self.action_space = batch_space(task.action_space, self.num_envs)
        own = {"render_fps": self._episodes.frame_rate, "autoreset_mode": self.autoreset_mode}
        self.metadata = self.metadata | own
        self._is_over, self._latest = np.zeros(self.num_envs, np.bool_), None

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """World i gets `seed + i`, or `seed[i]`. `options["reset_mask"]` picks the worlds to reset."""
        chosen = np.ones(self.num_envs, np.bool_)
        if options and "reset_mask" in options:
            _require_reset(self._latest is not None, "a masked reset")
            chosen = checks.frozen_array("`reset_mask`", options["reset_mask"], np.uint8, self.num_envs) != 0
        if np.ndim(seed):
            seed = list(itertools.compress(self._seeds(seed), chosen))
        elif seed is not None:
            super().reset(seed=checks.whole_number("`seed`", seed, 0, _LAST_SEED))
        elif self._latest is None:
            seed = int(self.np_random.integers(_LAST_SEED))
        return self._begin(chosen, seed), {}

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        _require_reset(self._latest is not None, "step")
        episodes, was_over, info = self._episodes, self._is_over, {}
        if self.autoreset_mode is AutoresetMode.DISABLED and was_over.any():
            raise _ResetNeeded(
                f"the episode in world {was_over.argmax()} is over: call reset(options={{'reset_mask': ...}})"
            )
        actions = batches.checked("the actions", self.single_action_space, actions, self.num_envs)
        with episodes.worlds.keeping_random(was_over):
            rewards, terminated, truncated = episodes.advance(actions)
        if was_over.any():
            episodes.begin(np.flatnonzero(was_over))
            rewards[was_over] = terminated[was_over] = truncated[was_over] = 0
        self._latest, self._is_over = episodes.observe(), terminated | truncated
        if self.autoreset_mode is AutoresetMode.SAME_STEP and (ended := self._is_over).any():
            final = np.full(self.num_envs, None)
            for index in np.flatnonzero(ended).tolist():  # Gymnasium's format has an object for each.
                final[index] = batches.row_of(self.single_observation_space, self._latest, index)
            info = {"final_obs": final, "_final_obs": ended, "final_info": {}, "_final_info": ended.copy()}
            self._begin(ended, None)
        return self._observations(), rewards, terminated, truncated, info

    def render(self) -> Any:
        """A frame for every world. For one, see `frame`."""
        return tuple(map(self.frame, range(self.num_envs))) if self.render_mode else None

    def frame(self, index: int) -> Array:
        """A picture of one world, as bytes of shape (height, width, 3)."""
        _require_reset(self._latest is not None, "render")
        return self._episodes.frame(index)

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_episodes"):  # Gymnasium also closes one whose `__init__` raised.
            self._episodes.close()

    def _seeds(self, given: Any) -> list[int | None]:
        """A world with None carries on with its numbers, or before its first episode gets random ones."""
        if len(given) != self.num_envs:
            raise InvalidValue(f"`seed` has {len(given):,} seeds, and there are {self.num_envs:,} worlds")
        spares = [None] * len(given)
        if self._latest is None:
            spares = np.random.default_rng().integers(_LAST_SEED, size=len(given)).tolist()
        return [
            spare if each is None else checks.whole_number("`seed`", each, 0, (1 << 64) - 1)
            for each, spare in zip(given, spares, strict=True)
        ]

    def _begin(self, chosen: Array, seed: Any) -> Any:
        self._episodes.begin(np.flatnonzero(chosen), seed)
        with self._episodes.worlds.keeping_random(~chosen):
            fresh = self._episodes.observe()
        space = self.single_observation_space
        self._latest = fresh if chosen.all() else batches.merged(space, chosen, fresh, self._latest)
        self._is_over = self._is_over & ~chosen
        return self._observations()

    def _observations(self) -> Any:
        return batches.mapped(
            lambda _, __, array: array.copy(), "", self.single_observation_space, self._latest
        )
