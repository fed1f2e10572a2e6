"""Operations that the back end turns straight into instructions.

Those with a body also work in Python, on numbers, vectors and arrays. The rest exist only in compiled code.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from serried.kernels.vectors import Vector

F = TypeVar("F", bound=Callable[..., Any])

# Eight float32 fill an AVX register; LLVM splits them in two where only SSE or NEON is present.
LANES = 8


def primitive(function: F) -> F:
    function.is_primitive = True  # type: ignore[attr-defined]
    return function


def _elementwise(operation: Callable[..., Any], *operands: Any) -> Any:
    for operand in operands:
        if isinstance(operand, Vector):
            spread = [each if isinstance(each, Vector) else [each] * operand.size for each in operands]
            return type(operand)(*map(operation, *spread))
    return operation(*operands)


@primitive
def sqrt(value: Any) -> Any:
    return math.sqrt(value) if type(value) is float and value >= 0 else np.sqrt(value)


def _in_doubles(function: Any, value: Any) -> Any:
    """NumPy's float32 routines differ from one processor to the next."""
    is_single = getattr(value, "dtype", None) == np.float32
    return function(value, dtype=np.float64).astype(np.float32) if is_single else function(value)


@primitive
def sin(angle: Any) -> Any:
    return _in_doubles(np.sin, angle)


@primitive
def cos(angle: Any) -> Any:
    return _in_doubles(np.cos, angle)


@primitive
def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """From the constant term up."""
    raise NotImplementedError


@primitive
def bits_of(double: float) -> int:
    raise NotImplementedError


@primitive
def double_from(bits: int) -> float:
    raise NotImplementedError


@primitive
def minimum(a: Any, b: Any) -> Any:
    """`a` where it is less than `b`, else `b`: so `b` where either is NaN."""
    return _elementwise(np.minimum, a, b)


@primitive
def maximum(a: Any, b: Any) -> Any:
    """`a` where it is greater than `b`, else `b`."""
    return _elementwise(np.maximum, a, b)


@primitive
def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice between floats, lanes or vectors, with no branch."""
    if type(condition) is bool and type(if_true) is type(if_false) is float:
        return if_true if condition else if_false
    return _elementwise(np.where, condition, if_true, if_false)


@primitive
def inner(a: Any, b: Any) -> Any:
    """The sum of the products of two vectors' parts."""
    return sum(x * y for x, y in zip(a, b, strict=True))


@primitive
def floor_to_int(value: float) -> int:
    """Round down. The value must fit an int64."""
    raise NotImplementedError


@primitive
def load_lanes(floats: Any, start: int) -> Any:
    """`LANES` consecutive floats. The array needs that much padding after its last element in use."""
    raise NotImplementedError


@primitive
def gather(records: Any, indices: Any) -> Any:
    """Transpose `LANES` records, each a Vec3 and a float, into a Vec3 of lanes and one more lane."""
    raise NotImplementedError


@primitive
def scatter(records: Any, indices: Any, vectors: Any, floats: Any) -> None:
    """The inverse of `gather`."""
    raise NotImplementedError


@primitive
def lane_of(vectors: Any, lane: int) -> Any:
    """One vector out of a vector of lanes."""
    raise NotImplementedError


@primitive
def lane_bits(mask: Any) -> int:
    """The result of comparing lanes, as an integer with one bit per lane."""
    raise NotImplementedError


@primitive
def least_lane(lanes: Any) -> float:
    """None of them may be NaN."""
    raise NotImplementedError


@primitive
def append_lanes(array: Any, length: int, lanes: Any, bits: int) -> int:
    """Append the lanes that have a bit, and return the new length. It needs room for all the lanes."""
    raise NotImplementedError


@primitive
def lowest_bit(bits: int) -> int:
    """The position of the lowest set bit, or 64."""
    raise NotImplementedError


@primitive
def highest_bit(bits: int) -> int:
    """The position of the highest set bit, or -1."""
    raise NotImplementedError


@primitive
def prefetch(array: Any, index: int) -> None:
    """Start to bring an element into the cache. The index may be out of range."""
    raise NotImplementedError


@primitive
def scratch(kind: Any, length: int) -> Any:
    """An uninitialised array of constant length on the stack, valid until the calling function returns."""
    raise NotImplementedError


@primitive
def atomic_load(words: Any, index: int) -> int:
    raise NotImplementedError


@primitive
def atomic_add(words: Any, index: int, amount: int) -> int:
    """Add, and return the value from before."""
    raise NotImplementedError


@primitive
def compare_exchange(words: Any, index: int, expected: int, desired: int) -> bool:
    raise NotImplementedError


@primitive
def spin_hint() -> None:
    raise NotImplementedError


@primitive
def call_entry(address: int, arguments: int, begin: int, end: int) -> int:
    """Call the entry point of a loaded kernel."""
    raise NotImplementedError


@primitive
def invoke(link: Any, *arguments: Any) -> int:
    """Call a kernel that is chosen at run time, with records or their addresses, then `begin` and `end`.

    The link comes from `link_to`, from `Kernel.link` in Python, or from a global tuple of kernels.
    """
    raise NotImplementedError


@primitive
def link_to(job: Any) -> int:
    """What `invoke` takes for a kernel."""
    raise NotImplementedError


@primitive
def run(pool: Any, job: Any, *structs: Any, end: int, grain: int, begin: int = 0) -> int:
    """`ThreadPool.run`, from a kernel that has the thread pool's `pool`."""
    raise NotImplementedError


@primitive
def reserve(workspace: Any, length: int, *names: str) -> None:
    """`KernelArguments.reserve`, from a driver."""
    raise NotImplementedError


@primitive
def extend(workspace: Any, length: int, *names: str) -> None:
    """`KernelArguments.extend`, from a driver."""
    raise NotImplementedError


@primitive
def span_at(kind: Any, address: int, length: int) -> Any:
    """The array at an address, which Python has to keep alive."""
    raise NotImplementedError


@primitive
def address_in(array: Any, index: int) -> int:
    """Of an element, or of the end."""
    raise NotImplementedError


@primitive
def address_of_record(record: Any) -> int:
    raise NotImplementedError


@primitive
def clear_record(record: Any) -> None:
    raise NotImplementedError


@primitive
def copy_record(source: Any, target: Any) -> None:
    raise NotImplementedError


@primitive
def record_at(cls: Any, address: int) -> Any:
    """The record or argument struct of this class at an address, which Python has to keep alive."""
    raise NotImplementedError


@primitive
def walking(cls: Any, *values: Any) -> Any:
    """Something for a `for` loop, whose state is a record of this class on the loop's stack.

    The loop calls `state.start(*values)` once, and then `state.advance(*values)` for `(found, item)`.
    """
    raise NotImplementedError
