"""The memory that Python and a compiled loop share."""

from serried.ecs.ids import INDEX_MASK
from serried.ecs.storage.cells import row_count
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import record_at
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import i32, i64, u8

# The frame is an array of words: these, and then one for each parameter that is not about the visited entity.
BLOCKS, GRAIN, SEED, REALLOC = range(4)
SEGMENTS, SEGMENT_COUNT = 4, 5  # The address of the first segment's words, and how many segments follow.
NUMBERING = 6  # The address of a parallel system's `Numbering`.
PARAMETERS = 7

# A segment is the visits to one table, or to some of its rows. It is these words, and then one for each
# component: the address of its column addresses, or 0 if it is optional and absent.
COLUMN_TABLE = 0  # The table's `column_table`, or 0 for a system that visits no entities.
VISITS = 1  # How many, or `EVERY_ROW`.
ROWS = 2  # The address of the row of each visit, or 0 if visit i is to row i.
MESSAGE_ROWS = 3
COMPONENTS = 4
EVERY_ROW = -1

# As the `end` of a call: run nothing, and store a bool at address `begin` for each of `writable_fields`.
WHICH_ARE_ASSIGNED = -1


class Block(Record):
    """What one block of visits leaves behind. Each has its own, so threads do not affect the order."""

    log: i64  # The address of its commands, from PyMem_RawRealloc.
    log_size: i64
    log_capacity: i64
    exception: i64  # The address of numba's description of what was raised.
    failed_segment: i64
    failed_visit: i64  # Within that segment.
    failed_lookup: i64  # The address of the `Finder` that did not find `missing_entity`.
    missing_entity: i64
    partials: i64  # The address of its partial results for `Reduce`, from PyMem_RawRealloc.
    partial_count: i64
    partial_capacity: i64


class Numbering(KernelArguments):
    """Visits are numbered through all the segments, so that a block may span several or be part of one."""

    words = span(i64)  # Of the segments.
    width: i64  # Of one segment, in words.
    starts = span(i64)  # The number of each segment's first visit.


@kernel
def number_visits(numbering: Numbering, begin: int, end: int) -> int:
    """Fill in `starts`, and return the number of visits."""
    total = 0
    for segment in range(begin, end):
        numbering.starts[segment] = total
        visits = numbering.words[segment * numbering.width + VISITS]
        total += (
            row_count(numbering.words[segment * numbering.width + COLUMN_TABLE])
            if visits == EVERY_ROW
            else visits
        )
    return total


@inline
def segment_of(address: int, visit: int) -> tuple[int, int]:
    """By a binary search of the `Numbering` there: the segment that holds a visit, and its first visit."""
    starts = record_at(Numbering, address).starts
    low, high = 0, len(starts)
    while high - low > 1:
        middle = (low + high) >> 1
        if starts[middle] <= visit:
            low = middle
        else:
            high = middle
    return low, starts[low]


class Finder(KernelArguments):
    """A `Lookup`. The first three arrays are the directory's."""

    live = span(i64)
    table = span(i32)
    row = span(i32)
    off = span(u8)  # Empty if no entity has the component off.
    addresses = span(i64)  # By table; 0 for one without the component.


@inline
def find(finder: Finder, entity: int) -> tuple[int, int]:
    """The address of the column addresses, and the row; or zeros."""
    index = entity & INDEX_MASK
    if entity <= 0 or index >= len(finder.live) or finder.live[index] != entity:
        return 0, 0
    if index < len(finder.off) and finder.off[index]:
        return 0, 0
    return finder.addresses[finder.table[index]], i64(finder.row[index])
