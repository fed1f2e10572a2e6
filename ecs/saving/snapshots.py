"""Snapshots as `bytes`, and what a world remembers with each."""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Callable
from typing import Any

from serried.ecs.storage.hooks import Kept
from serried.kernels.records import HUGE_PAGE

# Both are in Python's stable C interface, which lets the maker of a bytes object fill it.
_API = ctypes.pythonapi
_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", _API)
)
_contents_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyBytes_AsString", _API))
_LARGE = 1 << 20  # Worth not copying.


class Snapshot(bytes):
    """With the objects that it holds by reference."""

    shared: list[Any]
    kept: Kept

    def __reduce__(self) -> Any:
        return (Snapshot, (bytes(self),), {"shared": self.shared}) if self.shared else (bytes, (bytes(self),))


class Snapshots:
    """Plain `bytes` take no attributes, so a world holds its large snapshots until nothing else does."""

    def __init__(self) -> None:
        # The first is never issued. It shows how many references one has that is only here.
        self._issued: list[tuple[bytes, Kept]] = [(bytes(bytearray(2)), [])]

    def __contains__(self, data: object) -> bool:
        """One that is here cannot have been damaged."""
        return any(data is each for each, _ in self._issued)

    def filled(self, size: int, fill: Callable[[int], None]) -> bytes:
        """`fill` gets the address of the contents."""
        self.sweep()  # First, so that the allocator can use their pages again.
        address = _contents_of(data := _new_bytes(None, size))
        if sys.platform == "linux" and size > 2 * HUGE_PAGE:
            # As NumPy does. Faulting memory in by small pages takes several times as long as the copy.
            advise = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
            start = address + -address % mmap.PAGESIZE
            advise(("madvise", _API))(start, address + size - start, mmap.MADV_HUGEPAGE)
        fill(address)
        return data

    def issue(self, data: bytes, shared: list[Any], kept: Kept) -> bytes:
        if len(data) >= _LARGE and not shared:
            self._issued.append((data, kept))
            return data
        whole = Snapshot(data)
        whole.shared, whole.kept = shared, kept
        return whole

    def kept_with(self, data: object) -> Kept:
        return next((kept for each, kept in self._issued if each is data), getattr(data, "kept", []))

    def sweep(self) -> None:
        """Free those that the program has dropped."""
        counts = [sys.getrefcount(each[0]) for each in self._issued]
        self._issued[1:] = [
            each for each, count in zip(self._issued, counts, strict=True) if count > counts[0]
        ]
