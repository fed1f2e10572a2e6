"""The memory of large snapshots.

The system takes longer to hand out fresh pages than a snapshot takes to fill them. So a world keeps a
reference to each that it has issued, and writes the next into one that nothing else refers to any more.
"""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from serried.kernels.records import HUGE_PAGE, address_of

# Python's C interface lets the maker of a bytes object fill it. A wrong offset would corrupt memory, so an
# interpreter is admitted once the tests pass on it. Any other pays for a copy.
_CAN_FILL_BYTES = (
    sys.implementation.name == "cpython"
    and sys.version_info < (3, 16)
    and object.__basicsize__ == 16  # Not 32 bits, and not a build without the GIL.
)
_SIZE = object.__basicsize__
_CACHED_HASH = _SIZE + ctypes.sizeof(ctypes.c_ssize_t)
_CONTENTS = bytes.__basicsize__ - 1
_API = ctypes.pythonapi
_Allocator = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_ssize_t)
_Procedure = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


Kept = list[tuple[Callable[[], Any], Any]]  # A weak reference to each `Keeper`, and what it kept.


class Snapshot(bytes):
    """With the objects that it holds by reference."""

    shared: list[Any]
    kept: Kept

    def __reduce__(self) -> Any:
        return (Snapshot, (bytes(self),), {"shared": self.shared}) if self.shared else (bytes, (bytes(self),))


def _end_at(address: int, size: int) -> None:
    """What follows the contents is a zero byte and, in some versions, the pointer to a `__dict__`."""
    end = _CONTENTS + size
    ctypes.memset(address + end, 0, -(-(Snapshot.__basicsize__ + size) // 8) * 8 - end)
    ctypes.memset(address + _CACHED_HASH, 0xFF, _CONTENTS - _CACHED_HASH)
    ctypes.c_ssize_t.from_address(address + _SIZE).value = size


def _new(room: int) -> Snapshot:
    """Its pages are untouched."""
    address = _Allocator(("_PyObject_GC_NewVar", _API))(Snapshot, room)
    if sys.platform == "linux" and room > 2 * HUGE_PAGE:
        # As NumPy does. Faulting memory in by small pages takes several times as long as the copy.
        advise = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
        start = address + -address % mmap.PAGESIZE
        advise(("madvise", _API))(start, address + room - start, mmap.MADV_HUGEPAGE)
    _end_at(address, room)
    _Procedure(("PyObject_GC_Track", _API))(address)
    made: Snapshot = ctypes.cast(address, ctypes.py_object).value
    _Procedure(("Py_DecRef", _API))(address)
    return made


class Snapshots:
    def __init__(self) -> None:
        # The first is never issued. It shows how many references one has that is only here.
        self._issued, self._rooms = [Snapshot()], [0]
        self._is_in_demand = False

    def __contains__(self, data: object) -> bool:
        """One that is here cannot have been damaged."""
        return any(data is each for each in self._issued)

    def issue(self, size: int, fill: Callable[[int], None]) -> Snapshot:
        """`fill` gets the address of its contents."""
        if not _CAN_FILL_BYTES:
            fill(address_of(contents := np.empty(size, np.uint8)))
            return Snapshot(contents.data)
        fitting = (each for each in self._take_dropped() if size <= each[1] <= 2 * size)
        roomy = size + size // 16  # The next may be a little larger.
        snapshot, room = next(fitting, None) or (_new(roomy), roomy)
        del snapshot.__dict__
        _end_at(id(snapshot), size)
        fill(id(snapshot) + _CONTENTS)
        self._issued.append(snapshot)
        self._rooms.append(room)
        self._is_in_demand = True
        return snapshot

    def sweep(self) -> None:
        """Free those that were dropped, unless more are still being taken."""
        if not self._is_in_demand:
            self._take_dropped()
        self._is_in_demand = False

    def _take_dropped(self) -> list[tuple[Snapshot, int]]:
        counts = list(map(sys.getrefcount, self._issued))
        dropped = [at for at in range(len(counts) - 1, 0, -1) if counts[at] == counts[0]]
        return [(self._issued.pop(at), self._rooms.pop(at)) for at in dropped]
