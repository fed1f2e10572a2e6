"""Random numbers that depend on the world's seed, the system and the step, and on nothing else.

So there is no generator to save, and threads cannot change the result.
"""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np


def seed_for(*facts: object) -> int:
    """A seed that depends on these names and numbers alone, such as `world.seed` and `world.step_count`."""
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=8).digest(), "little") >> 1


class Random(np.random.Generator):
    """A system's parameter. Over columns it is a NumPy generator.

    In a compiled system each entity has a stream of its own, with `random()`, `uniform(low, high)`,
    `normal(loc, scale)`, `integers(low, high)` and `direction()`.
    """

    def direction(self, size: int | None = None) -> Any:
        """Unit vectors, uniform over the sphere."""
        vectors = self.normal(size=(3,) if size is None else (size, 3))
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
