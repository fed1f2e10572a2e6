"""Spans, records and argument structs: the types that point at memory."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.np.numpy_support import from_dtype

from serried.kernels import primitives
from serried.kernels.backend.builtin import (
    BYTES,
    F32,
    I8,
    I32,
    I64,
    Builtin,
    Emit,
    Ours,
    Plan,
    Type,
    Value,
    at_offset,
    call_intrinsic,
    describe,
    fail_if,
    implements,
    load,
    lowered,
    on_stack,
    overload,
    register_builtin,
    store,
)
from serried.kernels.backend.methods import python_method
from serried.kernels.backend.values import (
    NUMBERS,
    VectorType,
    checked_axis,
    lanes_type,
    parts_as,
    size_of,
)
from serried.kernels.primitives import LANES
from serried.kernels.records import Fixed, KernelArguments, Pointer, Record, Span, Wide, dtype_of, offset_of
from serried.kernels.vectors import Vector


def value_type(kind: Any) -> Type:
    """What reading memory of this kind gives. Records and lanes of integers are read by reference."""
    if isinstance(kind, Span | Fixed):
        return SpanType(kind.kind)
    if isinstance(kind, Wide):
        if issubclass(kind.kind, Vector):
            return VectorType(kind.kind, lanes_type)
        return lanes_type if kind.kind is np.float32 else LaneSlots(kind.kind)
    if issubclass(kind, Vector):
        return VectorType(kind)
    return RecordType(kind) if issubclass(kind, Record) else from_dtype(np.dtype(kind))


def read(context: Any, builder: Any, kind: Any, pointer: Value, *, constant: bool = False) -> Value:
    if isinstance(kind, Pointer):
        target = load(builder, pointer, BYTES, constant=constant)
        target.set_metadata("dereferenceable", builder.module.add_metadata([I64(kind.kind.dtype.itemsize)]))
        return target
    result = value_type(kind)
    if isinstance(result, RecordType | LaneSlots):
        return pointer
    if isinstance(kind, Fixed):
        return cgutils.pack_struct(builder, [pointer, I64(kind.length)])
    if result == types.boolean:
        return builder.icmp_unsigned("!=", load(builder, pointer, I8, constant=constant), I8(0))
    layout = context.get_value_type(result)
    if isinstance(result, VectorType | SpanType):
        # Part by part, since LLVM neither hoists nor vectorises the load of an aggregate.
        parts = layout.elements
        step = dtype_of(kind).itemsize // len(parts)
        loaded = [
            load(builder, at_offset(builder, pointer, index * step), part, constant=constant)
            for index, part in enumerate(parts)
        ]
        pack = cgutils.pack_array if isinstance(result, VectorType) else cgutils.pack_struct
        return pack(builder, loaded)
    return load(builder, pointer, layout, constant=constant)


def writer(kind: Any, given: Type, target: str) -> Emit:
    """Code `(context, builder, pointer, value)` that stores a `given` in memory of this kind."""
    wanted = value_type(kind)
    if isinstance(kind, Span) and given == wanted:
        return lambda context, builder, pointer, span: store(builder, pointer, span)
    if isinstance(wanted, VectorType) or wanted == lanes_type:
        fits = size_of(given) in (0, size_of(wanted))
    else:
        fits = isinstance(given, NUMBERS) and isinstance(wanted, NUMBERS)
    if not fits:
        raise errors.TypingError(f"{target} holds a {describe(wanted)}, and cannot take {describe(given)}")

    def emit(context: Any, builder: Any, pointer: Value, value: Value) -> None:
        parts = parts_as(context, builder, value, given, wanted)
        step = dtype_of(kind).itemsize // len(parts)
        for index, part in enumerate(parts):
            stored = builder.zext(part, I8) if wanted == types.boolean else part
            store(builder, at_offset(builder, pointer, index * step), stored)

    return emit


def _writer_at(offset: int, write: Emit) -> Emit:
    return lambda context, builder, at, value: write(context, builder, at_offset(builder, at, offset), value)


def place_type(kind: Any) -> Type:
    """The type of a pointer through which single parts or lanes of this kind are assigned, if it has any."""
    if isinstance(kind, Wide):
        return LaneSlots(kind.kind)
    return VectorSlots(kind) if isinstance(kind, type) and issubclass(kind, Vector) else None


class Indexed(Ours):
    """Memory that holds several values of `kind`."""

    kind: Any

    def llvm_type(self) -> Any:
        return BYTES

    def address(self, context: Any, builder: Any, owner: Value, index: Value) -> Value:
        raise NotImplementedError

    def pointer(self, context: Any, builder: Any, owner: Value, index: Value, index_type: Type) -> Value:
        return self.address(context, builder, owner, context.cast(builder, index, index_type, types.int64))

    def item(self, index: Type) -> Plan | None:
        def emit(context: Any, builder: Any, owner: Value, at: Value) -> Value:
            return read(context, builder, self.kind, self.pointer(context, builder, owner, at, index))

        return (value_type(self.kind), emit) if isinstance(index, types.Integer) else None

    def item_assignment(self, index: Type, value: Type) -> Emit | None:
        write = writer(self.kind, value, f"an element of {self}")

        def emit(context: Any, builder: Any, owner: Value, at: Value, given: Value) -> None:
            write(context, builder, self.pointer(context, builder, owner, at, index), given)

        return emit if isinstance(index, types.Integer) else None


@lowered
class SpanType(Indexed):
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(f"span({kind.__module__}.{getattr(kind, '__name__', kind)})")

    def llvm_type(self) -> Any:
        return ir.LiteralStructType([BYTES, I64])

    def address(self, context: Any, builder: Any, owner: Value, index: Value, extent: int = 1) -> Value:
        if context.enable_boundscheck:
            last = builder.add(index, I64(extent - 1))
            beyond = builder.icmp_signed(">=", last, builder.extract_value(owner, 1))
            outside = builder.or_(beyond, builder.icmp_signed("<", index, I64(0)))
            fail_if(context, builder, outside, IndexError, "index out of range")
        offset = builder.mul(index, I64(dtype_of(self.kind).itemsize), flags=["nsw"])
        return at_offset(builder, builder.extract_value(owner, 0), offset)


@lowered
class VectorSlots(Indexed):
    """A vector in memory, as the target of `owner.vector.x = ...` or `owner.vector[0] = ...`."""

    def __init__(self, cls: type[Vector]) -> None:
        self.kind, self.vector = np.float32, VectorType(cls)
        super().__init__(f"{cls.__name__} field")

    def address(self, context: Any, builder: Any, owner: Value, index: Value) -> Value:
        axis = checked_axis(context, builder, index, self.vector.size)
        return at_offset(builder, owner, builder.mul(axis, I64(4)))

    def attribute(self, name: str) -> Plan:
        offset = 4 * self.vector.axis(name)
        return types.float32, lambda context, builder, at: load(builder, at_offset(builder, at, offset), F32)

    def assignment(self, name: str, value: Type) -> Emit:
        return _writer_at(4 * self.vector.axis(name), writer(np.float32, value, f"'{name}'"))


@lowered
class LaneSlots(Indexed):
    """A wide field in memory, indexed by lane."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(f"lanes of {kind.__name__}")

    def address(self, context: Any, builder: Any, owner: Value, index: Value) -> Value:
        return at_offset(builder, owner, builder.mul(index, I64(4)))

    def item_assignment(self, index: Type, value: Type) -> Emit | None:
        def emit(context: Any, builder: Any, owner: Value, lane: Value, vector: Value) -> None:
            first = self.pointer(context, builder, owner, lane, index)
            for axis in range(value.size):
                store(
                    builder, at_offset(builder, first, axis * LANES * 4), builder.extract_value(vector, axis)
                )

        return emit if isinstance(value, VectorType) else super().item_assignment(index, value)


@lowered
class RecordType(Ours):
    """A pointer to a record or an argument struct."""

    def __init__(self, cls: Any, is_writable: bool = False) -> None:
        self.cls, self.is_constant = cls, issubclass(cls, KernelArguments) and not is_writable
        # The name goes into the symbols of the functions that take it.
        super().__init__(
            ("writable " if issubclass(cls, KernelArguments) and is_writable else "") + cls.__name__
        )

    @property
    def key(self) -> Any:
        return self.cls, self.is_constant

    def llvm_type(self) -> Any:
        return BYTES

    def _field(self, name: str) -> tuple[Any, int]:
        if name not in self.cls.kinds:
            methods = [each for each in dir(self.cls) if hasattr(getattr(self.cls, each), "is_engine_code")]
            offered = ", ".join(each for each in methods if not each.startswith("_"))
            hint = f"; in compiled code it has {offered}" if offered else ""
            raise errors.TypingError(f"{self} has no attribute '{name}'{hint}")
        return self.cls.kinds[name], offset_of(self.cls, name)

    def attribute(self, name: str) -> Plan:
        if getattr(getattr(self.cls, name, None), "is_engine_code", False):
            return python_method(self, getattr(self.cls, name))
        kind, offset = self._field(name)

        def emit(context: Any, builder: Any, record: Value) -> Value:
            return read(context, builder, kind, at_offset(builder, record, offset), constant=self.is_constant)

        if isinstance(kind, Pointer):
            return RecordType(kind.kind, is_writable=not self.is_constant), emit
        return value_type(kind), emit

    def place(self, name: str) -> Plan:
        kind, offset = self._field(name)
        if slots := place_type(kind):
            return slots, lambda context, builder, record: at_offset(builder, record, offset)
        return self.attribute(name)

    def assignment(self, name: str, value: Type) -> Emit:
        if self.is_constant:
            raise errors.TypingError(f"{self}.{name} is constant inside a kernel")
        kind, offset = self._field(name)
        return _writer_at(offset, writer(kind, value, f"{self}.{name}"))


def _get_item(owner: Type, index: Type) -> Plan | None:
    return owner.item(index) if isinstance(owner, Ours) else None


def _set_item(owner: Type, index: Type, value: Type) -> Plan | None:
    emit = owner.item_assignment(index, value) if isinstance(owner, Ours) else None
    return (types.none, emit) if emit else None


def _length(owner: Type) -> Plan | None:
    if isinstance(owner, VectorType):
        return types.int64, lambda context, builder, vector: I64(owner.size)
    if isinstance(owner, SpanType):
        return types.int64, lambda context, builder, span: builder.extract_value(span, 1)
    return None


overload(operator.getitem, _get_item, (Ours, types.Any))
overload(operator.setitem, _set_item, (Ours, types.Any, types.Any))
overload(len, _length, (Ours,))


@implements(primitives.prefetch)
def _prefetch(array: SpanType, index: Type) -> Plan:
    def emit(context: Any, builder: Any, span: Value, at: Value) -> None:
        offset = builder.mul(
            context.cast(builder, at, index, types.int64), I64(dtype_of(array.kind).itemsize)
        )
        for line in range(0, dtype_of(array.kind).itemsize, 64):
            pointer = builder.gep(builder.extract_value(span, 0), [builder.add(offset, I64(line))])
            call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))

    return types.none, emit


@register_builtin
class RecordClass(Builtin):
    """A record's class, as the argument of `scratch`."""

    def __init__(self, cls: type[Record]) -> None:
        self.cls = cls
        super().__init__(cls.__name__, lambda *arguments: None)


@implements(primitives.scratch, literal=True)
def _scratch(cls: Type, length: Type) -> Plan:
    kind = _kind_named_by(cls)

    def emit(context: Any, builder: Any, *ignored: Value) -> Value:
        memory = on_stack(builder, length.literal_value * dtype_of(kind).itemsize)
        return cgutils.pack_struct(builder, [memory, I64(length.literal_value)])

    return SpanType(kind), emit


@implements(primitives.span_at)
def _span_at(cls: Type, address: Type, length: Type) -> Plan:
    def emit(context: Any, builder: Any, _: Value, start: Value, count: Value) -> Value:
        count = context.cast(builder, count, length, types.int64)
        return cgutils.pack_struct(builder, [builder.inttoptr(start, BYTES), count])

    return SpanType(_kind_named_by(cls)), emit


@implements(primitives.address_in)
def _address_in(array: SpanType, index: Type) -> Plan:
    def emit(context: Any, builder: Any, span: Value, at: Value) -> Value:
        offset = builder.mul(
            context.cast(builder, at, index, types.int64), I64(dtype_of(array.kind).itemsize)
        )
        return builder.add(builder.ptrtoint(builder.extract_value(span, 0), I64), offset)

    return types.int64, emit


@implements(primitives.address_of_record)
def _address_of_record(record: RecordType) -> Plan:
    return types.int64, lambda context, builder, at: builder.ptrtoint(at, I64)


@implements(primitives.clear_record)
def _clear_record(record: RecordType) -> Plan:
    return types.none, lambda context, builder, at: cgutils.memset(
        builder, at, I64(record.cls.dtype.itemsize), 0
    )


@implements(primitives.copy_record)
def _copy_record(source: RecordType, target: RecordType) -> Plan | None:
    def emit(context: Any, builder: Any, old: Value, new: Value) -> None:
        cgutils.raw_memmove(builder, new, old, I64(1), source.cls.dtype.itemsize)

    return (types.none, emit) if source.cls is target.cls else None


def _kind_named_by(cls: Type) -> Any:
    """The first argument of `scratch` or `span_at`: a record, a vector or a sized number."""
    if isinstance(cls, RecordClass):
        return cls.cls
    vectors = {each.__name__: each for each in Vector.__subclasses__()}
    return vectors.get(cls.name) or np.dtype(str(cls.instance_type)).type
