"""`sr.plugin`: what a new feature needs beyond `sr`. The engine's features use no more of the core."""

from serried.ecs import plugin as _core
from serried.ecs.plugin import *
from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.machine_code import Unit
from serried.kernels.primitives import scratch, span_at
from serried.kernels.records import KernelArguments, Record, address_of, span
from serried.kernels.thread_pool import ThreadPool
from serried.kernels.vectors import Vector

__all__ = [
    "Kernel",
    "KernelArguments",
    "Record",
    "ThreadPool",
    "Unit",
    "Vector",
    "address_of",
    "inline",
    "kernel",
    "scratch",
    "span",
    "span_at",
]
__all__ += _core.__all__
