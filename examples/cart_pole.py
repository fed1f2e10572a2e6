"""Learning: a pole on a cart, balanced by the cross-entropy method with a candidate policy in each world.

It needs the extra `gym`. With `--screenshot OUT.png` it draws the result.
"""

import argparse
from typing import Any

import numpy as np
from gymnasium import spaces

import serried as sr
from serried.learning.gym import Env, Task, VectorEnv

WORLDS, ELITE, GENERATIONS = 512, 32, 6
TRACK, MOST_TILT, PUSH = 2.4, 0.4, 15.0


class CartPole(Task):
    observation_space = spaces.Box(-100, 100, (4,))
    action_space = spaces.Box(-1, 1, (1,))
    time_limit = 300

    def build(self, template: sr.World) -> None:
        self.cart = template.spawn(sr.Box((0.25, 0.12, 0.15)), sr.Body(1.0), sr.Visual(color="steelblue"))
        template.add(self.cart, sr.SliderJoint(axis=(1, 0, 0)), sr.Force())
        pole = sr.Transform((0, 0.5, 0)), sr.Box((0.03, 0.5, 0.03)), sr.Body(0.1), sr.Visual(color="orange")
        self.pole = template.spawn(*pole, sr.HingeJoint(b=self.cart, anchor=(0, -0.5, 0)))

    def begin(self, worlds: sr.Worlds, which: Any) -> None:
        spin = worlds.uniform(-0.5, 0.5, 1, which=which)
        swing = sr.Velocity(linear=spin * (-0.5, 0, 0), angular=spin * (0, 0, 1))
        worlds.write(self.pole, swing, which=which)

    def act(self, worlds: sr.Worlds, actions: Any) -> None:
        worlds.write(self.cart, sr.Force(linear=actions.clip(-1, 1) * (PUSH, 0, 0)))

    def observe(self, worlds: sr.Worlds) -> Any:
        both = [self.cart, self.pole]
        pose, motion = worlds.read(both, sr.Transform), worlds.read(both, sr.Velocity)
        tilt = 2 * np.arctan2(pose.rotation[:, 1, 2], pose.rotation[:, 1, 3])
        return np.c_[pose.position[:, 0, 0], motion.linear[:, 0, 0], tilt, motion.angular[:, 1, 2]]

    def judge(self, worlds: sr.Worlds) -> tuple[Any, Any]:
        place, _, tilt, _ = self.observe(worlds).T
        return 1.0, (abs(place) > TRACK) | (abs(tilt) > MOST_TILT)

    def decorate(self, stage: sr.World) -> None:
        stage.spawn(sr.Transform((0, -0.14, 0)), sr.Box((TRACK, 0.02, 0.2)), sr.Visual(color="gray"))
        stage.spawn(sr.Transform((0, 0.5, 3.5)), sr.Camera())


def scores(envs: VectorEnv, weights: Any, seed: int) -> Any:
    """For how many steps each world's linear policy keeps its pole up."""
    seen, _ = envs.reset(seed=seed)
    total, is_going = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    while is_going.any():
        seen, rewards, terminated, truncated, _ = envs.step((seen * weights).sum(axis=1, keepdims=True))
        total += rewards * is_going
        is_going &= ~(terminated | truncated)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshot")
    screenshot = parser.parse_args().screenshot
    envs, rng = VectorEnv(CartPole(), WORLDS), np.random.default_rng(0)
    mean, spread = np.zeros(4), np.ones(4)
    for generation in range(GENERATIONS):
        weights = rng.normal(mean, spread, (WORLDS, 4))
        lasted = scores(envs, weights, seed=generation * WORLDS)
        best = weights[lasted.argsort()[-ELITE:]]
        mean, spread = best.mean(axis=0), best.std(axis=0) + 0.05
        print(f"generation {generation}: the pole stays up for {lasted.mean():.0f} steps on average")
    lasted = scores(envs, mean, seed=GENERATIONS * WORLDS)
    print(f"the learnt policy, on new starts: {lasted.mean():.0f} of {CartPole.time_limit}")
    if screenshot:
        env = Env(CartPole(), render_mode="rgb_array")
        seen, _ = env.reset(seed=0)
        for _ in range(20):
            seen, *_ = env.step([seen @ mean])
        sr.Frame(env.render()).save(screenshot)


if __name__ == "__main__":
    main()
