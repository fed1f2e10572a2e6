"""What the process holds at one moment, on the CPU and on the GPU."""

import collections
import gc
import sys
import threading
from typing import NamedTuple

import psutil
import wgpu


class Census(NamedTuple):
    totals: dict[str, int]
    kinds: collections.Counter[str]  # The objects by class, to say what it is that grows.


def take_census() -> Census:
    # Python keeps the last few thousand attribute names that were looked up, and NumPy makes new ones.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    while gc.collect():  # A finaliser can let go of more.
        pass
    kinds = collections.Counter(type(each).__qualname__ for each in gc.get_objects())
    wrapped = wgpu.diagnostics.object_counts.get_dict()["total"]
    totals = {
        "resident bytes": psutil.Process().memory_info().rss,
        "objects": kinds.total(),
        # Strings, numbers, arrays and tuples of them are hidden from the collector, and not from this.
        "blocks": sys.getallocatedblocks(),
        "threads": threading.active_count(),
        "GPU objects": wrapped["count"],
        "GPU handles": wgpu.diagnostics.wgpu_native_counts.get_dict()["total"]["count"],
        "GPU bytes": wrapped.get("resource_mem", 0),
    }
    return Census(totals, kinds)
