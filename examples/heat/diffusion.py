"""One explicit step of the heat equation, with insulated edges."""

import numpy as np

from serried.plugin import KernelArguments, inline, kernel, span


class Floor(KernelArguments):
    size: np.int64
    rate: np.float32
    before = span(np.float32)
    after = span(np.float32)


@inline
def degrees_at(floor: Floor, x: int, z: int) -> float:
    last = int(floor.size) - 1
    return float(floor.before[min(max(z, 0), last) * floor.size + min(max(x, 0), last)])


@kernel
def diffuse(floor: Floor, begin: int, end: int) -> None:
    """A range of rows."""
    for z in range(begin, end):
        for x in range(floor.size):
            around = degrees_at(floor, x - 1, z) + degrees_at(floor, x + 1, z)
            around += degrees_at(floor, x, z - 1) + degrees_at(floor, x, z + 1)
            own = degrees_at(floor, x, z)
            floor.after[z * floor.size + x] = own + floor.rate * (around - 4 * own)
