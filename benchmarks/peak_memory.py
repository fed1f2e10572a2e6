"""The most memory that this process has had resident."""

import sys
from pathlib import Path


def peak_bytes() -> int:
    """The high-water mark of the whole process: interpreter, libraries and scene included."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    else:
        import resource

        # On Linux getrusage starts from the parent's peak; VmHWM starts afresh at exec.
        status = Path("/proc/self/status")
        if status.exists():
            for line in status.read_text().splitlines():
                if line.startswith("VmHWM:"):
                    return 1024 * int(line.split()[1])
        unit = 1 if sys.platform == "darwin" else 1024
        return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
