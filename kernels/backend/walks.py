"""Records at an address, and loops whose state is a record."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin
from numba.core.registry import cpu_target

from serried.kernels import primitives
from serried.kernels.backend.builtin import (
    BYTES,
    Ours,
    Plan,
    Type,
    Value,
    implements,
    lowered,
    on_stack,
    plan_call,
)
from serried.kernels.backend.memory import RecordClass, RecordType


@implements(primitives.record_at)
def _record_at(cls: RecordClass, address: Type) -> Plan:
    return RecordType(cls.cls), lambda context, builder, _, value: builder.inttoptr(value, BYTES)


@lowered
class Walk(Ours, types.IterableType):
    """The values for a loop that has not started."""

    def __init__(self, cls: Any, kinds: tuple[Type, ...]) -> None:
        self.cls, self.kinds = cls, kinds
        types.Type.__init__(self, f"a loop over {cls.__name__}")

    @property
    def key(self) -> Any:
        return self.cls, self.kinds

    @property
    def iterator_type(self) -> Type:
        return WalkType(self)

    def llvm_type(self) -> Any:
        return ir.LiteralStructType([cpu_target.target_context.get_value_type(each) for each in self.kinds])

    def plan(self, method: str) -> Plan:
        return plan_call(getattr(self.cls, method), (RecordType(self.cls), *self.kinds))


@lowered
class WalkType(Ours, types.IteratorType):
    """The address of a loop's state, and its values."""

    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        types.Type.__init__(self, f"the state of {walk}")

    @property
    def key(self) -> Any:
        return self.walk

    @property
    def yield_type(self) -> Type:
        return self.walk.plan("advance")[0][1]

    def llvm_type(self) -> Any:
        return ir.LiteralStructType([BYTES, self.walk.llvm_type()])


@implements(primitives.walking)
def _walking(cls: RecordClass, *kinds: Type) -> Plan:
    return Walk(cls.cls, kinds), lambda context, builder, _, *values: cgutils.pack_struct(builder, values)


@lower_builtin("getiter", Walk)
def _start(context: Any, builder: Any, signature: Any, values: list[Value]) -> Value:
    (walk,), (given,) = signature.args, values
    state = on_stack(builder, walk.cls.dtype.itemsize)
    walk.plan("start")[1](context, builder, state, *cgutils.unpack_tuple(builder, given))
    return cgutils.pack_struct(builder, [state, given])


@lower_builtin("iternext", WalkType)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, signature: Any, values: list[Value], result: Any) -> None:
    state, given = cgutils.unpack_tuple(builder, values[0])
    pair = signature.args[0].walk.plan("advance")[1](
        context, builder, state, *cgutils.unpack_tuple(builder, given)
    )
    result.set_valid(builder.extract_value(pair, 0))
    result.yield_(builder.extract_value(pair, 1))
