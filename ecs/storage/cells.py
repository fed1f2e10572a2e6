"""A cell is one row of one column. Kernels find it through a column table: a list of columns' addresses."""

from serried.kernels.linkage import inline
from serried.kernels.primitives import record_at
from serried.kernels.records import Record, fixed
from serried.kernels.scalars import i64, u8, u32

_LARGEST_CELL = 1 << 20  # In bytes: the longest `array` of the longest vector.


class Word(Record):
    value: i64


class _Bytes(Record):
    at = fixed(u8, _LARGEST_CELL)


class _Words(Record):
    at = fixed(u32, _LARGEST_CELL // 4)


@inline
def column_at(column_table: int, position: int) -> int:
    """The address of a column's first cell."""
    return record_at(Word, column_table + 8 * position).value


@inline
def row_count(column_table: int) -> int:
    """How many rows are in use in the table with this `column_table`."""
    return record_at(Word, column_table - 8).value


@inline
def copy_cell(source: int, target: int, size: int) -> None:
    """The usual sizes are spelled out, since a loop would cost more than the copy."""
    old, new = record_at(_Words, source).at, record_at(_Words, target).at
    if size == 12:
        new[0], new[1], new[2] = old[0], old[1], old[2]
    elif size == 4:
        new[0] = old[0]
    elif size == 8:
        new[0], new[1] = old[0], old[1]
    elif size == 16:
        new[0], new[1], new[2], new[3] = old[0], old[1], old[2], old[3]
    elif size & 3:
        for part in range(size):
            record_at(_Bytes, target).at[part] = record_at(_Bytes, source).at[part]
    else:
        for part in range(size >> 2):
            new[part] = old[part]
