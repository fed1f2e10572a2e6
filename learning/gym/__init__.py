"""Gymnasium environments. Describe one with a `Task`, and run it as an `Env` or a `VectorEnv`."""

from serried.ecs.extras import require as _require

_require("gymnasium", extra="gym")

from serried.learning.gym.environments import Env, VectorEnv  # noqa: E402
from serried.learning.gym.task import Task  # noqa: E402

__all__ = ["Env", "Task", "VectorEnv"]
