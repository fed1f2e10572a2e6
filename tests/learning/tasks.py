"""A task that uses spheres alone, with noise in every hook. Other processes import it by name."""

import numpy as np
from gymnasium import spaces

import serried as sr
from serried.learning.gym import Env, Task, VectorEnv


class Nudge(Task):
    """Roll a ball into another, which ends the episode."""

    observation_space = spaces.Dict({"places": spaces.Box(-99, 99, (2, 3)), "noise": spaces.Box(0, 1, (1,))})
    action_space = spaces.Discrete(3, start=-1)
    steps_per_action, time_limit, frame_size = 2, 12, (64, 48)

    def install(self, world):
        world.install(sr.Physics())
        world.spawn(sr.Transform((0, -0.5, 0)), sr.Box((50, 0.5, 50)))

    def build(self, template):
        looks = sr.Visual(material=sr.Material(unlit=True), color=[(1, 0, 0), (0, 0, 1)])
        self.balls = template.spawn_batch(2, sr.Transform((0, 0.5, 0)), sr.Sphere(), sr.Body(), looks)

    def begin(self, worlds, which):
        place = worlds.uniform((1.05, 0.5, 0), (1.6, 0.5, 0), 3, which=which)
        worlds.write(self.balls[1], sr.Transform(place), which=which)

    def act(self, worlds, actions):
        worlds.write(self.balls[0], sr.Velocity(np.outer(worlds.normal(4 * actions + 1, 0.1), (1, 0, 0))))

    def judge(self, worlds):
        return worlds.read(self.balls[0], sr.Transform).position[:, 0], worlds.touching(*self.balls)

    def observe(self, worlds):
        return {"places": worlds.read(self.balls, sr.Transform).position, "noise": worlds.uniform(shape=1)}

    def decorate(self, stage):
        stage.spawn(sr.Transform((0, 0.5, 4)), sr.Camera())


def nudge_env():
    return Env(Nudge())


def hash_of_many():
    """Enough worlds for the helper threads to join in."""
    envs = VectorEnv(Nudge(), 5000, threads=2)
    envs.reset(seed=0)
    for _ in range(3):
        envs.step(np.ones(5000, int))
    return envs.worlds.world.state_hash()
