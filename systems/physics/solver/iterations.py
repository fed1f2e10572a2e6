"""Extra iterations, for a small island in which a heavy body strikes a light one that is held.

One pass takes from the heavy body only the momentum that the light one can carry. The rest would build up
over the substeps as in a spring, and throw it back. So the contacts are relaxed again until they agree. A
lane that agrees is left as it is, so one island's iterations leave no trace in another. What they add is a
blow, which the next substep does not repeat.
"""

from __future__ import annotations

from typing import Any

from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.primitives import LANES, clear_record, reserve, select
from serried.kernels.records import Record, Workspace, span, wide
from serried.kernels.scalars import f32, u8
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.collision.contacts.records import LEVELS, Edges
from serried.systems.physics.solver.graph import batches_before

MOST_ITERATIONS = 2048  # That change one contact in one step.
OVER_RELAXATION = 1.8  # It makes the slowest error shrink nine times as fast.
_AGREED = 4.0  # In slops a second.


class _Extra(Record):
    left = wide(f32)  # How many more iterations may change each lane in this step.
    # The impulses before this substep's iterations. A single point has the first part of `normal_impulse`.
    normal_impulse = wide(Vec4)
    friction_impulse = wide(Vec3)
    twist = wide(f32)


class Extras(Workspace):
    """By batch, in a step in which some island has extra iterations."""

    is_due = span(u8)
    is_changed = span(u8)  # In this substep.
    records = span(_Extra)


@driver
def allow_iterations(extras: Extras, edges: Edges, begin: int, end: int) -> None:
    """Once the edges have their lanes."""
    reserve(extras, batches_before(edges, LEVELS), "is_due", "is_changed", "records")
    for batch in range(batches_before(edges, LEVELS)):
        extras.is_due[batch] = extras.is_changed[batch] = False
    for at in range(edges.count):
        if edges.is_uneven[at]:
            batch, lane = edges.links[at].place // LANES, edges.links[at].place & LANES - 1
            if not extras.is_due[batch]:
                clear_record(extras.records[batch])
            extras.is_due[batch], extras.records[batch].left[lane] = True, MOST_ITERATIONS


@inline
def disagrees(extras: Extras, batch: int, speed: Any, slop: float) -> Any:
    """Whether each lane is to change, given the speed by which it is out. That uses up an iteration."""
    extra = extras.records[batch]
    is_changed = (speed > _AGREED * slop) & (extra.left > 0.0)
    extra.left -= select(is_changed, 1.0, 0.0)
    return is_changed
