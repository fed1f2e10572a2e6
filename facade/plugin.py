"""`sr.plugin`: what a new feature needs beyond `sr`. The engine's features use no more of the core."""

from serried.ecs import plugin as _core
from serried.ecs.plugin import *
from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import scratch, span_at
from serried.kernels.records import KernelArguments, Record, address_of, span
from serried.kernels.scalars import f32, f64, i32, i64, u8
from serried.kernels.thread_pool import ThreadPool

__all__ = [
    "Kernel",
    "KernelArguments",
    "Record",
    "ThreadPool",
    "address_of",
    "f32",
    "f64",
    "i32",
    "i64",
    "inline",
    "kernel",
    "scratch",
    "span",
    "span_at",
    "u8",
]
__all__ += _core.__all__
