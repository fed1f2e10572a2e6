"""Moving data between memory and lanes, and from lanes to bits."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from serried.kernels import primitives
from serried.kernels.backend.builtin import (
    F32,
    I32,
    I64,
    Plan,
    Type,
    Value,
    at_offset,
    call_intrinsic,
    implements,
    load,
    store,
)
from serried.kernels.backend.memory import SpanType
from serried.kernels.backend.values import WIDE_FLOAT, VectorType, lanes_type, mask_type
from serried.kernels.primitives import LANES
from serried.kernels.records import dtype_of
from serried.kernels.vectors import Vec3

_QUAD = ir.VectorType(F32, 4)


def _shuffle(builder: Any, a: Value, b: Value, picks: list[int]) -> Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def _transpose(builder: Any, rows: list[Value]) -> list[Value]:
    """Two 4x4 transposes side by side, so that no shuffle crosses the halves of a register."""
    low, high = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
    front, back = [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]
    mixed = [[_shuffle(builder, rows[at], rows[at + 1], picks) for at in (0, 2)] for picks in (low, high)]
    return [_shuffle(builder, a, b, picks) for a, b in mixed for picks in (front, back)]


def _addresses(context: Any, builder: Any, records: SpanType, span: Value, indices: Value) -> list[Value]:
    assert dtype_of(records.kind).itemsize == 16
    found = [load(builder, at_offset(builder, indices, 4 * lane), I32) for lane in range(LANES)]
    return [records.address(context, builder, span, builder.sext(index, I64)) for index in found]


@implements(primitives.gather)
def _gather(records: SpanType, indices: Type) -> Plan:
    result = types.Tuple([VectorType(Vec3, lanes_type), lanes_type])

    def emit(context: Any, builder: Any, span: Value, which: Value) -> Value:
        quads = [load(builder, at, _QUAD) for at in _addresses(context, builder, records, span, which)]
        rows = [_shuffle(builder, quads[row], quads[row + 4], list(range(LANES))) for row in range(4)]
        *vector, last = _transpose(builder, rows)
        return context.make_tuple(builder, result, [cgutils.pack_array(builder, vector), last])

    return result, emit


@implements(primitives.scatter)
def _scatter(records: SpanType, indices: Type, vectors: Type, floats: Type) -> Plan:
    def emit(context: Any, builder: Any, span: Value, which: Value, vector: Value, last: Value) -> None:
        rows = _transpose(builder, [*cgutils.unpack_tuple(builder, vector), last])
        for lane, at in enumerate(_addresses(context, builder, records, span, which)):
            half = lane // 4 * 4
            store(builder, at, _shuffle(builder, rows[lane % 4], rows[lane % 4], list(range(half, half + 4))))

    return types.none, emit


@implements(primitives.load_lanes)
def _load_lanes(floats: SpanType, start: Type) -> Plan:
    def emit(context: Any, builder: Any, span: Value, at: Value) -> Value:
        index = context.cast(builder, at, start, types.int64)
        return load(builder, floats.address(context, builder, span, index, LANES), WIDE_FLOAT)

    return lanes_type, emit


@implements(primitives.lane_of)
def _lane_of(vectors: VectorType, lane: Type) -> Plan:
    def emit(context: Any, builder: Any, value: Value, at: Value) -> Value:
        parts = cgutils.unpack_tuple(builder, value)
        return cgutils.pack_array(builder, [builder.extract_element(part, at) for part in parts])

    return VectorType(vectors.cls), emit


@implements(primitives.lane_bits)
def _lane_bits(mask: Type) -> Plan:
    def emit(context: Any, builder: Any, value: Value) -> Value:
        return builder.zext(builder.bitcast(value, ir.IntType(LANES)), I64)

    return types.int64, emit


@implements(primitives.least_lane)
def _least_lane(lanes: Type) -> Plan:
    def emit(context: Any, builder: Any, value: Value) -> Value:
        for distance in 4, 2, 1:
            other = _shuffle(builder, value, value, [lane ^ distance for lane in range(LANES)])
            value = builder.select(builder.fcmp_ordered("<", other, value), other, value)
        return builder.extract_element(value, I32(0))

    return types.float32, emit


@implements(primitives.append_lanes)
def _append_lanes(array: SpanType, length: Type, lanes: Type, bits: Type) -> Plan:
    def emit(context: Any, builder: Any, span: Value, at: Value, source: Value, chosen: Value) -> Value:
        value = source if lanes == lanes_type else load(builder, source, WIDE_FLOAT)
        mask = builder.bitcast(builder.trunc(chosen, ir.IntType(LANES)), mask_type.llvm_type())
        compress = f"llvm.experimental.vector.compress.v{LANES}f32"
        packed = call_intrinsic(
            builder, compress, WIDE_FLOAT, value, mask, ir.Constant(WIDE_FLOAT, ir.Undefined)
        )
        store(builder, array.address(context, builder, span, at, LANES), packed)
        return builder.add(at, builder.ctpop(chosen))

    return types.int64, emit


@implements(primitives.lowest_bit)
def _lowest_bit(bits: Type) -> Plan | None:
    def emit(context: Any, builder: Any, value: Value) -> Value:
        return call_intrinsic(builder, "llvm.cttz.i64", I64, value, cgutils.false_bit)

    return (types.int64, emit) if bits.bitwidth == 64 else None


@implements(primitives.highest_bit)
def _highest_bit(bits: Type) -> Plan | None:
    def emit(context: Any, builder: Any, value: Value) -> Value:
        return builder.sub(I64(63), call_intrinsic(builder, "llvm.ctlz.i64", I64, value, cgutils.false_bit))

    return (types.int64, emit) if bits.bitwidth == 64 else None
