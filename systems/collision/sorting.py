"""A stable counting sort, for keys that number cells or worlds."""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import i32


class Sorter(Bundle):
    """Call `make_room`, fill in `keys`, and call `sort`."""

    keys = span(i32)
    order = span(i32)
    starts = span(i32)  # By key, and two more.

    def make_room(self, count: int) -> None:
        self.reserve(count, "keys", "order")

    def sort(self, count: int, limit: int) -> tuple[Array, Array]:
        """The order of keys below a limit, and where in it each starts. Both last until the next sort."""
        self.reserve(limit + 2, "starts")
        self.starts[: limit + 2] = 0
        _sort(self, begin=limit, end=count)
        return self.order[:count], self.starts[: limit + 1]


@kernel
def _sort(sorter: Sorter, limit: int, count: int) -> None:
    keys, starts, total = sorter.keys, sorter.starts, 0
    for at in range(count):
        starts[keys[at] + 2] += 1
    for key in range(2, limit + 2):
        total = starts[key] = total + starts[key]
    for at in range(count):
        place = starts[keys[at] + 1]
        starts[keys[at] + 1], sorter.order[place] = place + 1, at
