"""The memory that Python and a compiled loop share."""

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline
from serried.kernels.records import Bundle, Record, span
from serried.kernels.scalars import i32, i64, u8

# The frame is an array of words: these, and then one for each parameter. A component's word is the address
# of its table's column addresses, or 0 if it is optional and absent.
BLOCKS, GRAIN, IDS, SEED, REALLOC = range(5)
ROWS = 5  # The address of the row of each visit, or 0 if visit i is to row i.
MESSAGE_ROWS = 6
PARAMETERS = 7


class Block(Record):
    """What one block of visits leaves behind. Each has its own, so threads do not affect the order."""

    log: i64  # The address of its commands, from PyMem_RawRealloc.
    log_size: i64
    log_capacity: i64
    exception: i64  # The address of numba's description of what was raised.
    failed_visit: i64
    failed_lookup: i64  # The address of the `Finder` that did not find `missing_entity`.
    missing_entity: i64
    padding: i64


class Finder(Bundle):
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
