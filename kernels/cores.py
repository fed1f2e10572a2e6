"""How many threads this process can keep busy."""

import contextlib
import functools
import math
import os
from pathlib import Path, PurePosixPath


def cpu_quota(root: Path = Path("/")) -> float:
    """In cores: the tightest among this process's control groups, of either version, and their parents."""
    mount, least = root / "sys/fs/cgroup", math.inf
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return least
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for each in PurePosixPath(group), *PurePosixPath(group).parents:
            folder = mount / controllers / str(each).lstrip("/")
            with contextlib.suppress(OSError, ValueError):  # No limit reads as "max", or as -1.
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                least = min(least, quota / period) if quota > 0 else least
    return least


_own_quota = functools.cache(cpu_quota)


def default_threads() -> int:
    """`NUMBA_NUM_THREADS`, or the number of cores that this process may use."""
    setting = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Rounded down, since threads that spin past a quota get the whole process paused.
    return max(int(min(cores, _own_quota())), 1)
