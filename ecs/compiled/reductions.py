"""`sr.Reduce`: each block of visits keeps partial results, and those are merged in the order of the blocks.

Blocks do not depend on the number of threads, so nor does the rounding of a sum. A block combines its values
in a small direct-mapped table, which serves totals and histograms, and lists the rest, as for a large grid.
"""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np

from serried.ecs.compiled.frame import Block
from serried.ecs.errors import InvalidValue
from serried.ecs.resources import ResourceStore
from serried.ecs.scheduling.parameters import Parameter, ParameterKind
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import call_entry, span_at
from serried.kernels.records import Array, KernelArguments, Record, address_of, span
from serried.kernels.scalars import f32, f64, i64, u8

OPERATIONS = "add", "min", "max"
NO_MEMORY, OVERFLOW = 1, 2
_ADD, _MIN = 0, 1
_SLOTS = 256
_ELEMENT_BITS, _ELEMENT_MASK = 28, (1 << 28) - 1


class _Partial(Record):
    key: i64  # From the top: one more than the field's number, the operation, and the element. 0 is unused.
    whole: i64  # One of these two is always zero.
    real: f64


class _ReducedField(Record):
    address: i64
    size: i64  # Of an element, in bytes.
    is_real: i64
    is_signed: i64
    low: i64
    high: i64
    real_low: f64
    real_high: f64


class _Merge(KernelArguments):
    blocks = span(Block)
    targets = span(_ReducedField)
    free: i64
    is_dropped: i64


_PARTIAL_SIZE = _Partial.dtype.itemsize


def reduced_fields(parameters: list[Parameter]) -> list[tuple[Schema, Field]]:
    """A field's place here is its number."""
    schemas = dict.fromkeys(
        each.subject.__schema__ for each in parameters if each.kind is ParameterKind.REDUCE
    )
    return [(schema, field) for schema in schemas for field in schema.fields if can_be_reduced(field)]


def can_be_reduced(field: Field) -> bool:
    kind = field.type
    is_number = kind.dtype.kind in "iuf" and kind.dtype != np.uint64
    return is_number and not (kind.choices or kind.asset or kind.name.startswith(("EntityId", "quat")))


def key_of(number: int, operation: str) -> int:
    return ((number + 1) << 2 | OPERATIONS.index(operation)) << _ELEMENT_BITS


@inline
def _combined(operation: int, a: Any, b: Any) -> Any:
    return a + b if operation == _ADD else a if (a <= b) == (operation == _MIN) else b


@inline
def _overflows(operation: int, a: int, b: int) -> bool:
    return operation == _ADD and (a ^ (a + b)) & (b ^ (a + b)) < 0


@inline
def accumulate(block: Block, realloc: int, key: int, whole: int, real: float) -> int:
    """Returns 0, `NO_MEMORY` or `OVERFLOW`."""
    if block.partial_count == block.partial_capacity:
        capacity = 2 * max(block.partial_capacity, _SLOTS)
        moved = call_entry(realloc, block.partials, capacity * _PARTIAL_SIZE, 0)
        if not moved:
            return NO_MEMORY
        block.partials, block.partial_capacity = moved, capacity
        for at in range(block.partial_count, _SLOTS):
            span_at(_Partial, moved, _SLOTS)[at].key = 0
        block.partial_count = max(block.partial_count, _SLOTS)
    partials = span_at(_Partial, block.partials, block.partial_capacity)
    slot, operation = key + 37 * (key >> _ELEMENT_BITS) & _SLOTS - 1, key >> _ELEMENT_BITS & 3
    if partials[slot].key == key:
        known = partials[slot]
        if _overflows(operation, known.whole, whole):
            return OVERFLOW
        known.whole, known.real = (
            _combined(operation, known.whole, whole),
            _combined(operation, known.real, real),
        )
        return 0
    if partials[slot].key:
        slot, block.partial_count = block.partial_count, block.partial_count + 1
    partials[slot].key, partials[slot].whole, partials[slot].real = key, whole, real
    return 0


@inline
def _merge_one(target: _ReducedField, partial: _Partial) -> bool:
    """Returns whether the result fits. If it does not, the element stays as it was."""
    operation, size = partial.key >> _ELEMENT_BITS & 3, target.size
    address = target.address + (partial.key & _ELEMENT_MASK) * size
    if target.is_real:
        single, double = span_at(f32, address, 1), span_at(f64, address, 1)
        real = _combined(operation, f64(single[0]) if size == 4 else double[0], partial.real)
        if not target.real_low <= real <= target.real_high:
            return False
        if size == 8:
            double[0] = real
        elif real - real == 0 and f32(real) - f32(real) != 0:  # It is finite, and too large.
            return False
        else:
            single[0] = f32(real)
        return True
    cell, old, spare = span_at(u8, address, size), 0, 64 - 8 * size
    for at in range(size):
        old |= i64(cell[at]) << 8 * at
    old = old << spare >> spare if target.is_signed else old
    whole = _combined(operation, old, partial.whole)
    if _overflows(operation, old, partial.whole) or not target.low <= whole <= target.high:
        return False
    for at in range(size):
        cell[at] = u8(whole >> 8 * at & 255)
    return True


@kernel
def _merge(merge: _Merge, begin: int, end: int) -> int:
    """Returns one more than the number of a field that could not hold its result, or 0."""
    refused = 0
    for index in range(begin, end):
        block = merge.blocks[index]
        partials = span_at(_Partial, block.partials, block.partial_count)
        for at in range(0 if merge.is_dropped else block.partial_count):
            number = partials[at].key >> _ELEMENT_BITS + 2
            if number and not _merge_one(merge.targets[number - 1], partials[at]):
                refused = refused if refused else number
        if block.partials:
            call_entry(merge.free, block.partials, 0, 0)
        block.partials = block.partial_count = block.partial_capacity = 0
    return refused


class Reductions:
    """Those of one system, on one world."""

    def __init__(self, fields: list[tuple[Schema, Field]], resources: ResourceStore) -> None:
        self._fields, rows = [field for _, field in fields], []
        for schema, field in fields:
            dtype, address = field.type.dtype, address_of(resources.row(schema).columns[field].array)
            is_real = dtype.kind == "f"
            limits = (
                (0, 0, field.low, field.high)
                if is_real
                else (math.ceil(field.low), math.floor(field.high), 0, 0)
            )
            rows.append((address, dtype.itemsize, is_real, dtype.kind == "i", *limits))
        free = ctypes.cast(ctypes.pythonapi.PyMem_RawFree, ctypes.c_void_p).value
        self._merge = _Merge(targets=np.array(rows, _ReducedField.dtype), free=free)

    def finish(self, blocks: Array, is_dropped: bool) -> InvalidValue | None:
        """Merge what the blocks hold, or drop it. Returns the error, if a result did not fit."""
        self._merge.update(blocks=blocks, is_dropped=is_dropped)
        if not (refused := _merge(self._merge, end=len(blocks))):
            return None
        field = self._fields[refused - 1]
        return InvalidValue(f"{field.label} {field.rule()}, and the values given to sr.Reduce do not fit it")
