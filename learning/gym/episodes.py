"""A task at work in some number of worlds: all that `Env` and `VectorEnv` have in common."""

from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np

from serried.ecs import World, checks
from serried.ecs.errors import InvalidType
from serried.kernels.records import Array
from serried.learning.gym import batches
from serried.learning.gym.task import Task
from serried.render import Renderer
from serried.systems.worlds import Worlds


class Episodes:
    def __init__(self, task: Task, count: int, threads: int | None, most_actions: int | None = None) -> None:
        if not isinstance(task, Task):
            hint = f"; call it, as in {task.__name__}()" if isinstance(task, type) else ""
            raise InvalidType(f"an environment takes a Task, not {task!r:.80}{hint}")
        self.task, self._name = task, type(task).__name__
        for space in "observation_space", "action_space":
            batches.check_space(f"{self._name}.{space}", getattr(task, space, None))
        checks.whole_number(f"{self._name}.steps_per_action", task.steps_per_action, 1, 1 << 20)
        for subject, limit in (
            (f"{self._name}.time_limit", task.time_limit),
            ("`max_episode_steps`", most_actions),
        ):
            if limit is not None:
                checks.whole_number(subject, limit, 1, 1 << 40)
        self._most_actions = most_actions or np.inf
        self.frame_rate = 1 / (checks.number(f"{self._name}.dt", task.dt, 1e-9) * task.steps_per_action)
        self._template = World()
        task.build(self._template)
        self.worlds = self._installed(count, threads)
        self._stage: tuple[Worlds, Renderer] | None = None

    def _installed(self, count: int, threads: int | None) -> Worlds:
        world, worlds = World(threads=threads), Worlds(self._template, count, spare=self.task.spare)
        self.task.install(world)
        world.install(worlds)
        return worlds

    def begin(self, which: Array, seeds: Any = None) -> None:
        """`seeds` is as for `Worlds.reset`, but a world whose own is None carries on with its numbers."""
        if isinstance(seeds, list):
            is_seeded = np.array([each is not None for each in seeds], np.bool_)
            self.worlds.reset(which[~is_seeded])
            self.worlds.reset(which[is_seeded], seed=np.array(list(compress(seeds, is_seeded)), np.uint64))
        else:
            self.worlds.reset(which, seed=seeds)
        with self.worlds.keeping_random(np.bincount(which, minlength=len(self.worlds)) == 0):
            self.task.begin(self.worlds, which)

    def advance(self, actions: Any) -> tuple[Array, Array, Array]:
        """The rewards, and which episodes are terminated and truncated."""
        task, worlds = self.task, self.worlds
        task.act(worlds, actions)
        for _ in range(task.steps_per_action):
            worlds.world.step(task.dt)
        verdict = task.judge(worlds)
        if not isinstance(verdict, tuple) or len(verdict) != 2:
            raise InvalidType(f"{self._name}.judge must return the rewards and which episodes are over")
        rewards, are_over = (np.full(len(worlds), each) if np.isscalar(each) else each for each in verdict)
        rewards = checks.frozen_array(f"{self._name}.judge: the rewards", rewards, np.float64, len(worlds))
        are_over = checks.frozen_array(f"{self._name}.judge: the ends", are_over, np.uint8, len(worlds))
        limit = min(task.time_limit or np.inf, self._most_actions) * task.steps_per_action
        return rewards.copy(), are_over != 0, worlds.steps >= limit

    def observe(self) -> Any:
        found, space = self.task.observe(self.worlds), self.task.observation_space
        return batches.checked(f"{self._name}.observe: the observation", space, found, len(self.worlds))

    def frame(self, index: int) -> Array:
        """The worlds lie on top of each other, so one is copied to tables of its own to be drawn."""
        if self._stage is None:
            alone = self._installed(1, self.worlds.world.thread_pool.threads)
            self.task.decorate(alone.world)
            self._stage = alone, Renderer(alone.world, shadow_resolution=1024)
        alone, renderer = self._stage
        alone.copy_from(self.worlds, index)
        return np.ascontiguousarray(renderer.render(self.task.frame_size).color)

    def close(self) -> None:
        self._stage = None
