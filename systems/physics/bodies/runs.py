"""The rows of all the tables that move, as one range that threads can share."""

from __future__ import annotations

from typing import Any

from serried.ecs.plugin import INDEX_MASK, row_count
from serried.kernels.linkage import inline
from serried.kernels.primitives import address_in, reserve, span_at
from serried.kernels.records import Array, Record, Workspace, pointer, span
from serried.kernels.scalars import f32, i64, u8
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.scene import (
    OF_ASLEEP,
    OF_BODY,
    OF_DAMPING,
    OF_FORCE,
    OF_GRAVITY_SCALE,
    OF_LOCKS,
    OF_PARENT,
    OF_TRANSFORM,
    OF_VELOCITY,
    STEERING,
    is_awake_mover,
)
from serried.systems.collision.tables import TableLayouts, column, enabled_of

_OPTIONAL = 1 << OF_BODY | 1 << OF_PARENT | STEERING | 1 << OF_DAMPING
_DECISIVE = _OPTIONAL | 1 << OF_TRANSFORM | 1 << OF_VELOCITY | 1 << OF_ASLEEP


class MovingTables(Workspace):
    tables = pointer(TableLayouts)
    numbers = span(i64)  # Of those that may hold an awake mover.
    starts = span(i64)  # Where each one's rows start in the range, and one more.
    count: i64


@inline
def count_rows(moving: MovingTables) -> int:
    """In a driver."""
    reserve(moving, len(moving.numbers) + 1, "starts")
    moving.starts[0] = 0
    for at in range(len(moving.numbers)):
        moving.starts[at + 1] = moving.starts[at] + row_count(
            moving.tables.layouts[moving.numbers[at]].column_table
        )
    moving.count = moving.starts[len(moving.numbers)]
    return moving.count


class Movers(Record):
    """A run of rows that have the same components on. A column that they lack is empty."""

    first: i64  # Its place in the range.
    is_child: i64
    is_steered: i64
    entity = span(i64)
    position = span(Vec3)
    rotation = span(Quat)
    linear = span(Vec3)
    angular = span(Vec3)
    mass = span(f32)
    linear_locks = span(u8)  # In threes.
    angular_locks = span(u8)
    gravity_scale = span(f32)
    force = span(Vec3)
    torque = span(Vec3)
    linear_damping = span(f32)
    angular_damping = span(f32)


@inline
def _part(kind: Any, run: Any, component: int, position: int, width: int = 1) -> Array:
    layout, enabled, row, count = run
    if not enabled >> component & 1:
        return span_at(kind, 0, 0)
    return span_at(
        kind, address_in(column(kind, layout.column_tables[component], position), row * width), count * width
    )


class Runs(Record):
    """`for movers in walking(Runs, moving, begin, end)`. Where a component is off, a run is one row."""

    at: i64
    table: i64
    movers: Movers

    @inline
    def start(self, moving: MovingTables, begin: int, end: int) -> None:
        self.at, self.table, length = begin, 0, len(moving.numbers)
        while length > 1:
            half = length >> 1
            self.table, length = (
                self.table + half * (moving.starts[self.table + half] <= begin),
                length - half,
            )

    @inline
    def advance(self, moving: MovingTables, begin: int, end: int) -> tuple[bool, Movers]:
        movers, tables = self.movers, moving.tables
        while self.at < end:
            while moving.starts[self.table + 1] <= self.at:
                self.table += 1
            layout, row = tables.layouts[moving.numbers[self.table]], self.at - moving.starts[self.table]
            enabled, count = layout.present, min(end, moving.starts[self.table + 1]) - self.at
            if enabled & tables.some_disabled & _DECISIVE:
                enabled, count = enabled_of(tables, column(i64, layout.column_table, 0)[row] & INDEX_MASK), 1
            movers.first, self.at, run = self.at, self.at + count, (layout, enabled, row, count)
            if is_awake_mover(enabled):
                movers.entity = span_at(i64, address_in(column(i64, layout.column_table, 0), row), count)
                movers.is_child, movers.is_steered = enabled >> OF_PARENT & 1, enabled & STEERING
                movers.position, movers.rotation = (
                    _part(Vec3, run, OF_TRANSFORM, 0),
                    _part(Quat, run, OF_TRANSFORM, 1),
                )
                movers.linear, movers.angular = (
                    _part(Vec3, run, OF_VELOCITY, 0),
                    _part(Vec3, run, OF_VELOCITY, 1),
                )
                movers.mass, movers.gravity_scale = (
                    _part(f32, run, OF_BODY, 0),
                    _part(f32, run, OF_GRAVITY_SCALE, 0),
                )
                movers.linear_locks, movers.angular_locks = (
                    _part(u8, run, OF_LOCKS, 0, 3),
                    _part(u8, run, OF_LOCKS, 1, 3),
                )
                movers.force, movers.torque = _part(Vec3, run, OF_FORCE, 0), _part(Vec3, run, OF_FORCE, 1)
                movers.linear_damping, movers.angular_damping = (
                    _part(f32, run, OF_DAMPING, 0),
                    _part(f32, run, OF_DAMPING, 1),
                )
                return True, movers
        return False, movers
