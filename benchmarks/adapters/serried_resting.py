"""The part of Serried's adapter for the workloads `resting-acts` and `resting-ray`."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np

import serried as sr
from benchmarks.scenes import DT, Array
from benchmarks.trial import Answer, Trial
from benchmarks.workloads.resting import HALF

_MOST_STEPS_TO_SLEEP = 120
_SLANT = (-0.6, -0.8, 0.0)
_TARGETS = 2000


class _Yard:
    """Props and sleeping bodies on a ground. Each act is on the prop or the sleeper that `aim` chose."""

    def __init__(self, props: Array, sleepers: Array) -> None:
        world = self.world = sr.World()
        # A short time to sleep saves steps between the runs.
        world.install(sr.Physics(sleep_time=0.1))
        width = float(abs(np.vstack([props, sleepers])).max()) + 5
        world.spawn(sr.Transform(position=(0, -1, 0)), sr.Box((width, 1, width)))
        self.props = world.spawn_batch(len(props), sr.Transform(position=props), sr.Box(HALF))
        self.sleepers = world.spawn_batch(
            len(sleepers), sr.Transform(position=sleepers), sr.Box(HALF), sr.Body(mass=1)
        )
        self.awake = world.query(sr.With[sr.Body], sr.Without[sr.Asleep])
        self.always_slept = True
        self.result: Any = None
        world.step(DT)

    def trial(self, act: Callable[[], object], targets: Array, worked: Callable[[], object]) -> Trial:
        """A run is the act alone. `worked` says whether the latest one had its effect."""
        queue = cycle(targets[:_TARGETS].tolist())

        def aim() -> None:
            self._settle()
            self.target = next(queue)
            x, y, z = self.world.read(self.target, sr.Transform).position
            self.top, self.above, self.eye = (x + 0.25, y + HALF, z), (x, y + 5, z), (x + 3, y + 4, z)

        def run() -> None:
            self.result = act()

        def claims() -> Answer:
            return {"it had its effect": np.array(bool(worked())), "all slept": np.array(self.always_slept)}

        return Trial(run, claims, prepare=aim)

    def with_step(self, trial: Trial) -> Trial:
        """The step comes second, so that it pays for whatever the act put off."""

        def run() -> None:
            trial.run()
            self.world.step(DT)

        return Trial(run, trial.answer, trial.prepare)

    def ray(self) -> Trial:
        return self.trial(lambda: sr.raycast(self.world, self.eye, _SLANT), self.props, self._found_target)

    def overlap(self) -> Trial:
        return self.trial(
            lambda: sr.overlap_sphere(self.world, self.top, 0.5), self.props, self._found_target
        )

    def impulse(self) -> Trial:
        return self.trial(
            lambda: sr.apply_impulse(self.world, self.target, (0, 0.5, 0), self.top),
            self.sleepers,
            lambda: self.world.read(self.target, sr.Velocity).linear[1] > 0,
        )

    def teleport(self) -> Trial:
        return self.trial(
            lambda: self.world.write(self.target, sr.Transform(position=self.above)),
            self.props,
            lambda: sr.contains_point(self.world, self.above).entity.tolist() == [self.target],
        )

    def spawn_and_despawn(self) -> Trial:
        """The body lives through one step, or physics need never hear of it.

        Nothing is left awake, so the next run's step is the one that learns of the despawn.
        """

        def act() -> float:
            body = self.world.spawn(sr.Transform(position=self.above), sr.Sphere(), sr.Body())
            self.world.step(DT)
            speed = self.world.get(body, sr.Velocity).linear[1]
            self.world.despawn(body)
            return float(speed)

        return self.trial(act, self.sleepers, lambda: self.result < 0)

    def refresh(self) -> Trial:
        space = sr.Space(self.world)

        def sees_target() -> bool:
            hit = space.raycast(self.top, (0, -1, 0))
            return hit is not None and hit.entity == self.target

        trial = self.trial(space.refresh, self.sleepers, sees_target)

        def step() -> None:
            trial.prepare()
            self.world.step(DT)

        return Trial(trial.run, trial.answer, prepare=step)

    def _found_target(self) -> bool:
        return np.ravel(self.result.entity).tolist() == [self.target]

    def _settle(self) -> None:
        for _ in range(_MOST_STEPS_TO_SLEEP):
            if self.awake.count() == 0:
                return
            self.world.step(DT)
        self.always_slept = False


def acts_at_rest(props: Array, sleepers: Array) -> dict[str, Trial]:
    yard = _Yard(props, sleepers)
    return {
        "ray": yard.with_step(yard.ray()),
        "overlap": yard.with_step(yard.overlap()),
        "impulse": yard.with_step(yard.impulse()),
        "teleport": yard.with_step(yard.teleport()),
        "spawn and despawn": yard.spawn_and_despawn(),
        "Space.refresh": yard.refresh(),
    }


def ray_at_rest(props: Array) -> Trial:
    return _Yard(props, props[:0]).ray()
