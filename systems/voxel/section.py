"""A cube of voxels with a border, copied out of its blocks and turned into bitmasks.

A mask has a word for each row of voxels, by y and then z, and in it a bit for each x. Each pass is a plain
loop over the rows, which the compiler spreads over vector lanes.
"""

from __future__ import annotations

from serried.kernels.linkage import inline
from serried.kernels.records import Array, KernelArguments, Record, fixed, span
from serried.kernels.scalars import i64, u8, u64
from serried.systems.volumes.grid import OPAQUE

SECTION = 32
SIDE = SECTION + 2
ROWS = SIDE * (SIDE + 2) + 8  # A pass may read a layer past the last.
WORDS = 6  # Of a row's ids, which start with 7 bytes of padding so that its inside is whole words.
_LOW_BITS = 0x0101010101010101
_GATHERING = u64(0x0102040810204080)  # It brings the low bit of each byte to the top one.


class Piece(KernelArguments):
    """A box of at most 256 a side. It names its blocks by slot, so the hash may change while it is meshed."""

    cells = span(u8)
    words = span(i64)  # The same memory, if each row of a block is whole words.
    flags = span(u8)
    is_all_opaque: i64
    slots = span(i64)  # Of the blocks under it and its border, with x fastest.
    size: i64
    height: i64
    blocks_x: i64
    blocks_y: i64
    start_x: i64  # Of the border, from the first block's corner.
    start_y: i64
    start_z: i64
    extent_x: i64
    extent_y: i64
    extent_z: i64


class Section(Record):
    """One record, so that the compiler sees that no two masks overlap. Past the border is garbage."""

    ids = fixed(i64, WORDS * ROWS)  # The first word of every row, then the second, and so on.
    inside = fixed(i64, ROWS)  # What is neither border nor air.
    opaque = fixed(i64, ROWS)
    same = fixed(i64, 3 * ROWS)  # By axis: whether the next voxel along it has the same id.
    # The rest are the mesher's. These four are by vertex, each of which is the high corner of its voxel.
    open_ones = fixed(i64, ROWS)  # The two bits of its openness.
    open_twos = fixed(i64, ROWS)
    flat_u = fixed(i64, ROWS)  # Whether the face that starts here is shaded evenly along u.
    flat_v = fixed(i64, ROWS)
    faces = fixed(i64, ROWS)  # Those of one direction that are not yet in a quad. They are used up.
    joins_u = fixed(i64, ROWS)  # Whether the next face along u would look the same.
    joins_v = fixed(i64, ROWS)
    exposed = fixed(i64, ROWS)  # The voxels with a face in any direction.


@inline
def byte_of(row: int, x: int) -> int:
    """A voxel's place among the bytes of `Section.ids`."""
    return 8 * (ROWS * (x + 7 >> 3) + row) + (x + 7 & 7)


@inline
def copy_out(
    piece: Piece, section: Section, ids: Array, x0: int, y0: int, z0: int, nx: int, ny: int, nz: int
) -> int:
    """`ids` is the bytes of the section's. Returns whether there is anything in it."""
    size, height, found, x = piece.size, piece.height, 0, 0
    for at in range(WORDS * ROWS):
        section.ids[at] = 0
    while x < nx + 2:
        bx, lx = (x0 + x) // size, (x0 + x) % size
        is_word = len(piece.words) > 0 and 0 < x <= nx
        bz, lz = z0 // size, z0 % size
        for z in range(nz + 2):
            by, ly, y = y0 // height, y0 % height, 0
            while y < ny + 2:
                slot = piece.slots[bx + piece.blocks_x * (by + piece.blocks_y * bz)]
                source, stop = lx + size * (ly + height * (lz + size * slot)), min(y + height - ly, ny + 2)
                target, count = byte_of(y + SIDE * z, x), stop - y if slot >= 0 else 0
                for at in range(count if is_word else 0):
                    word = section.ids[(target >> 3) + at] = piece.words[(source >> 3) + at * (size >> 3)]
                    found |= word
                for at in range(0 if is_word else count):
                    value = ids[target + 8 * at] = piece.cells[source + at * size]
                    found |= value
                by, ly, y = by + 1, 0, stop
            bz, lz = (bz + 1, 0) if lz == size - 1 else (bz, lz + 1)
        x += 8 if is_word else 1
    return found


@inline
def _nonzero(word: int) -> int:
    """A bit for each of its bytes. The product is unsigned, since a signed one may not overflow."""
    word |= word >> 4
    word |= word >> 2
    return i64(u64((word | word >> 1) & _LOW_BITS) * _GATHERING >> u64(56))


@inline
def _opaque(flags: Array, word: int) -> int:
    if (word ^ word >> 8) << 8 == 0:  # One kind.
        return 255 if flags[word & 255] & OPAQUE else 0
    bits = 0
    for at in range(8):
        bits |= i64(flags[word >> 8 * at & 255] & OPAQUE != 0) << at
    return bits


@inline
def _unlike(ids: Array, row: int, other: int) -> int:
    """Between the insides of two rows."""
    bits = 0
    for at in range(1, WORDS - 1):
        bits |= _nonzero(ids[ROWS * at + row] ^ ids[ROWS * at + other]) << 8 * at - 7
    return bits


@inline
def find_masks(piece: Piece, section: Section, nx: int, ny: int, nz: int) -> None:
    ids, rows = section.ids, SIDE * (nz + 2)
    for row in range(rows):
        present = changes = 0
        for at in range(WORDS):
            present |= _nonzero(ids[ROWS * at + row]) << 8 * at
        for at in range(WORDS - 1):
            word, later = ids[ROWS * at + row], ids[ROWS * (at + 1) + row]
            changes |= _nonzero(word ^ (word >> 8 & (1 << 56) - 1 | later << 56)) << 8 * at
        section.opaque[row], section.inside[row] = present >> 7, present >> 7 & (2 << nx) - 2
        section.same[row], section.exposed[row] = ~changes >> 7, 0
        section.same[ROWS + row] = ~_unlike(ids, row, row + 1)
        section.same[2 * ROWS + row] = ~_unlike(ids, row, row + SIDE)
    for row in range(0 if piece.is_all_opaque else rows):
        opaque = 0
        for at in range(WORDS if section.opaque[row] else 0):
            opaque |= _opaque(piece.flags, ids[ROWS * at + row]) << 8 * at
        section.opaque[row] = opaque >> 7
    for z in range(nz + 2):
        section.inside[SIDE * z] = section.inside[SIDE * z + ny + 1] = 0
