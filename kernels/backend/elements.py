"""Writes to the elements of NumPy arrays in a user's code. As in Python, an int that does not fit raises."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import errors, types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import models, register_model

from serried.kernels.backend import integers
from serried.kernels.backend.arithmetic import plan_as_python
from serried.kernels.backend.builtin import Builtin, Emit, Plan, Type, Value, fail_if, plan_call


class CheckedArray(types.Array):
    """An array with rules of its own. `check(given)` gives the code `(context, builder, value)` for them."""

    def __init__(
        self, dtype: Type, ndim: int, layout: str, readonly: bool, check: Callable[[Type], Emit]
    ) -> None:
        self.check = check
        super().__init__(dtype, ndim, layout, readonly)

    @property
    def key(self) -> Any:
        return super().key, self.check

    def copy(
        self,
        dtype: Type = None,
        ndim: int | None = None,
        layout: str | None = None,
        readonly: bool | None = None,
    ) -> Type:
        """A slice keeps the rules."""
        plain = types.Array.copy(self, dtype, ndim, layout, readonly)
        is_same = plain.dtype == self.dtype
        return (
            CheckedArray(plain.dtype, plain.ndim, plain.layout, not plain.mutable, self.check)
            if is_same
            else plain
        )


register_model(CheckedArray)(models.ArrayModel)


def is_outside(builder: Any, value: Value, kind: Type, low: int, high: int) -> Value:
    number = integers.exact(builder, value, kind)
    return builder.or_(
        builder.icmp_signed("<", number, integers.EXACT(low)),
        builder.icmp_signed(">", number, integers.EXACT(high)),
    )


def _fitting(wanted: Type, given: Type) -> Emit:
    limits = np.iinfo(wanted.name)

    def emit(context: Any, builder: Any, value: Value) -> None:
        kind = given
        if isinstance(given, types.Float):
            value, kind = (
                integers.from_float(
                    context, builder, context.cast(builder, value, given, types.float64), "trunc"
                ),
                types.int64,
            )
        if isinstance(kind, types.Integer):
            rule = f"an element of this array must be from {limits.min} to {limits.max}"
            fail_if(
                context,
                builder,
                is_outside(builder, value, kind, int(limits.min), int(limits.max)),
                OverflowError,
                rule,
            )

    return emit


def _check_each(target: Any, values: Any) -> None:
    for value in values:
        to_be_stored(target, value)


def _check_flat(target: Any, values: Any) -> None:
    _check_each(target, values.flat)


def _plan_storing(target: Type, given: Type) -> Plan:
    """It gives the value back, once that has passed."""
    is_checked = isinstance(target, CheckedArray)
    if not (is_checked or (isinstance(target, types.Array) and isinstance(target.dtype, types.Integer))):
        return given, lambda context, builder, array, value: impl_ret_borrowed(context, builder, given, value)
    if is_checked and isinstance(given, types.Array | types.UniTuple | types.List):
        check = plan_call(_check_flat if isinstance(given, types.Array) else _check_each, (target, given))[1]
    elif is_checked and isinstance(given, types.BaseTuple):
        raise errors.TypingError("an array takes a tuple whose numbers are all ints, or all floats")
    else:
        one = target.check(given) if is_checked else _fitting(target.dtype, given)

        def check(context: Any, builder: Any, array: Value, value: Value) -> None:
            one(context, builder, value)

    def emit(context: Any, builder: Any, array: Value, value: Value) -> Value:
        check(context, builder, array, value)
        return impl_ret_borrowed(context, builder, given, value)

    return given, emit


to_be_stored: Any = Builtin("store", _plan_storing)


@functools.cache
def in_place(function: Any, otherwise: Any) -> Builtin:
    """An operator such as `+=`. On a `CheckedArray` it works out each element exactly, and checks it."""

    def by_element(array: Any, other: Any) -> Any:
        others = np.broadcast_to(other, array.shape).copy()
        for at in np.ndindex(array.shape):
            array[at] = combine(array[at], others[at])
        return array

    def planner(*given: Type) -> Plan:
        if isinstance(given[0], CheckedArray):
            return plan_call(by_element, given)
        return plan_as_python(function, otherwise, *given)

    combine: Any = Builtin(function.__name__, functools.partial(plan_as_python, function, function))
    return Builtin(otherwise.__name__, planner)
