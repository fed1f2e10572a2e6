"""Vectors and lanes as values in registers, and arithmetic on them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.imputils import lower_cast, lower_constant
from numba.core.typeconv import Conversion
from numba.extending import box, typeof_impl

from serried.kernels import primitives
from serried.kernels.backend.builtin import (
    F32,
    I32,
    I64,
    Emit,
    Ours,
    Plan,
    Type,
    Value,
    call_intrinsic,
    fail_if,
    implements,
    lowered,
    overload,
    plan_call,
)
from serried.kernels.linkage import inline
from serried.kernels.primitives import LANES
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4, Vector, hamilton_product

AXES = "xyzw"
NUMBERS = (types.Integer, types.Float, types.Boolean)
WIDE_FLOAT = ir.VectorType(F32, LANES)


@lowered
class LanesType(Ours):
    def llvm_type(self) -> Any:
        return WIDE_FLOAT

    def item(self, index: Type) -> Plan:
        return types.float32, lambda context, builder, lanes, at: builder.extract_element(lanes, at)


@lowered
class MaskType(Ours):
    def llvm_type(self) -> Any:
        return ir.VectorType(ir.IntType(1), LANES)


lanes_type, mask_type = LanesType("lanes"), MaskType("mask")


@lowered
class VectorType(Ours):
    """A `Vector` class whose parts are float32, or lanes of them."""

    def __init__(self, cls: type[Vector], part: Type = types.float32) -> None:
        self.cls, self.part, self.size = cls, part, cls.size
        super().__init__(cls.__name__ + (" lanes" if part == lanes_type else ""))

    def llvm_type(self) -> Any:
        return ir.ArrayType(WIDE_FLOAT if self.part == lanes_type else F32, self.size)

    def axis(self, name: str) -> int:
        if name not in tuple(AXES[: self.size]):
            raise errors.TypingError(f"{self} has no attribute '{name}', only {', '.join(AXES[: self.size])}")
        return AXES.index(name)

    def attribute(self, name: str) -> Plan:
        axis = self.axis(name)
        return self.part, lambda context, builder, vector: builder.extract_value(vector, axis)

    def assignment(self, name: str, value: Type) -> Emit:
        raise errors.TypingError(
            f"a {self} in a variable is a copy, and its parts cannot be assigned. Assign through "
            f"the component (`transform.position.x = ...`), or make a new one with `{self}(...)`"
        )

    def item_assignment(self, index: Type, value: Type) -> Emit:
        return self.assignment("", value)

    def item(self, index: Type) -> Plan | None:
        def emit(context: Any, builder: Any, vector: Value, given: Value) -> Value:
            at = checked_axis(context, builder, context.cast(builder, given, index, types.int64), self.size)
            chosen = builder.extract_value(vector, 0)
            for axis in range(1, self.size):
                is_it = builder.icmp_signed("==", at, I64(axis))
                chosen = builder.select(is_it, builder.extract_value(vector, axis), chosen)
            return chosen

        return (self.part, emit) if isinstance(index, types.Integer) else None

    def can_convert_from(self, context: Any, other: Type) -> Any:
        return Conversion.safe if size_of(other) == self.size and isinstance(other, types.BaseTuple) else None

    def unify(self, context: Any, other: Type) -> Type:
        return self if self.can_convert_from(context, other) else None


def checked_axis(context: Any, builder: Any, index: Value, size: int) -> Value:
    index = builder.select(builder.icmp_signed("<", index, I64(0)), builder.add(index, I64(size)), index)
    if context.enable_boundscheck:
        outside = builder.icmp_unsigned(">=", index, I64(size))
        fail_if(context, builder, outside, IndexError, "vector index out of range")
    return index


def size_of(kind: Type) -> int | None:
    """How many numbers an operand holds; 0 for one that spreads over any vector; None for no operand."""
    if isinstance(kind, VectorType):
        return kind.size
    if isinstance(kind, types.BaseTuple) and len(kind) and all(isinstance(each, NUMBERS) for each in kind):
        return len(kind)
    return 0 if isinstance(kind, (*NUMBERS, LanesType)) else None


def splat(builder: Any, value: Value) -> Value:
    first = builder.insert_element(ir.Constant(WIDE_FLOAT, None), value, I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(I32, LANES), None))


def parts_as(context: Any, builder: Any, value: Value, kind: Type, wanted: Type) -> list[Value]:
    """An operand's parts, converted and repeated to match a result of type `wanted`."""
    part, size = (wanted.part, wanted.size) if isinstance(wanted, VectorType) else (wanted, 1)

    def convert(each: Value, source: Type) -> Value:
        if source == part:
            return each
        if part != lanes_type:
            return context.cast(builder, each, source, part)
        return splat(builder, context.cast(builder, each, source, types.float32))

    if not size_of(kind):
        return [convert(value, kind)] * size
    sources = [kind.part] * size if isinstance(kind, VectorType) else list(kind)
    return [convert(builder.extract_value(value, axis), source) for axis, source in enumerate(sources)]


def assemble(builder: Any, kind: Type, parts: list[Value]) -> Value:
    return cgutils.pack_array(builder, parts) if isinstance(kind, VectorType) else parts[0]


def common_type(*operands: Type) -> Type:
    """The type of element-wise arithmetic on these, or None."""
    sizes = set(map(size_of, operands))
    if None in sizes or len(sizes - {0}) > 1:
        return None
    is_wide = any(lanes_type in (each, getattr(each, "part", None)) for each in operands)
    part = lanes_type if is_wide else types.float32
    classes = [each.cls for each in operands if isinstance(each, VectorType)]
    if classes:
        return VectorType(classes[0], part)
    if size := max(size or 0 for size in sizes):
        return VectorType({2: Vec2, 3: Vec3, 4: Vec4}[size], part) if 2 <= size <= 4 else None
    return types.float64 if types.float64 in operands and not is_wide else part


def elementwise(instruction: Callable[..., Value]) -> Callable[..., Plan | None]:
    def planner(*operands: Type) -> Plan | None:
        result = common_type(*operands)

        def emit(context: Any, builder: Any, *values: Value) -> Value:
            parts = [parts_as(context, builder, *each, result) for each in zip(values, operands, strict=True)]
            return assemble(builder, result, [instruction(builder, *row) for row in zip(*parts, strict=True)])

        return None if result is None else (result, emit)

    return planner


def _float_intrinsic(name: str) -> Callable[..., Plan | None]:
    def instruction(builder: Any, value: Value) -> Value:
        suffix = f"v{LANES}f32" if value.type == WIDE_FLOAT else value.type.intrinsic_name
        return call_intrinsic(builder, f"llvm.{name}.{suffix}", value.type, value)

    return elementwise(instruction)


def _of_single_floats(name: str) -> Callable[..., Plan | None]:
    """`support` defines it, and for no lanes."""
    planner = _float_intrinsic(name)
    return lambda kind: planner(kind) if isinstance(kind, NUMBERS) else None


def _extreme(comparison: str) -> Callable[..., Plan | None]:
    return elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b))


def _multiply(a: Type, b: Type) -> Plan | None:
    if getattr(a, "cls", None) is Quat and getattr(b, "cls", None) is Quat:
        return plan_call(inline(hamilton_product), (a, b))
    return elementwise(ir.IRBuilder.fmul)(a, b)


def _compare(comparison: str) -> Callable[..., Plan | None]:
    def planner(a: Type, b: Type) -> Plan | None:
        common = common_type(a, b)
        is_vector = isinstance(common, VectorType) and common.part == types.float32

        def emit(context: Any, builder: Any, left: Value, right: Value) -> Value:
            sides = parts_as(context, builder, left, a, common), parts_as(context, builder, right, b, common)
            compare = builder.fcmp_unordered if comparison == "!=" else builder.fcmp_ordered
            results = [compare(comparison, *pair) for pair in zip(*sides, strict=True)]
            return functools.reduce(builder.or_ if comparison == "!=" else builder.and_, results)

        if is_vector and comparison in ("==", "!="):
            return types.boolean, emit
        return (mask_type, emit) if common == lanes_type else None

    return planner


def _on_masks(instruction: Callable[..., Value]) -> Callable[..., Plan | None]:
    def planner(*operands: Type) -> Plan | None:
        plan = mask_type, lambda context, builder, *masks: instruction(builder, *masks)
        return plan if set(operands) == {mask_type} else None

    return planner


_BINARY = (Ours, Ours), (Ours, types.Any), (types.Any, Ours)
for _operations, _planner in {
    (operator.add, operator.iadd): elementwise(ir.IRBuilder.fadd),
    (operator.sub, operator.isub): elementwise(ir.IRBuilder.fsub),
    (operator.mul, operator.imul): _multiply,
    (operator.truediv, operator.itruediv): elementwise(ir.IRBuilder.fdiv),
    (operator.lt,): _compare("<"),
    (operator.le,): _compare("<="),
    (operator.gt,): _compare(">"),
    (operator.ge,): _compare(">="),
    (operator.eq,): _compare("=="),
    (operator.ne,): _compare("!="),
    (operator.and_,): _on_masks(ir.IRBuilder.and_),
    (operator.or_,): _on_masks(ir.IRBuilder.or_),
}.items():
    for _operation in _operations:
        overload(_operation, _planner, *_BINARY)
overload(operator.neg, elementwise(ir.IRBuilder.fneg), (Ours,))
overload(abs, _float_intrinsic("fabs"), (Ours,))
implements(primitives.sqrt)(_float_intrinsic("sqrt"))
implements(primitives.sin)(_of_single_floats("sin"))
implements(primitives.cos)(_of_single_floats("cos"))
implements(primitives.minimum)(_extreme("<"))
implements(primitives.maximum)(_extreme(">"))


@implements(primitives.select)
def _select(condition: Type, a: Type, b: Type) -> Plan | None:
    result = common_type(a, b, *[lanes_type] * (condition == mask_type))

    def emit(context: Any, builder: Any, chosen: Value, left: Value, right: Value) -> Value:
        sides = parts_as(context, builder, left, a, result), parts_as(context, builder, right, b, result)
        return assemble(builder, result, [builder.select(chosen, *pair) for pair in zip(*sides, strict=True)])

    return (result, emit) if result and condition in (mask_type, types.boolean) else None


@implements(primitives.inner)
def _inner(a: Type, b: Type) -> Plan | None:
    common = common_type(a, b)

    def emit(context: Any, builder: Any, left: Value, right: Value) -> Value:
        sides = parts_as(context, builder, left, a, common), parts_as(context, builder, right, b, common)
        return functools.reduce(builder.fadd, map(builder.fmul, *sides))

    return (common.part, emit) if size_of(a) and size_of(b) and common else None


@implements(primitives.floor_to_int)
def _floor_to_int(number: Type) -> Plan:
    def emit(context: Any, builder: Any, value: Value) -> Value:
        floor = call_intrinsic(builder, f"llvm.floor.{value.type.intrinsic_name}", value.type, value)
        return builder.fptosi(floor, I64)

    return types.int64, emit


@implements(primitives.polynomial)
def _polynomial(x: Type, coefficients: Type) -> Plan:
    def emit(context: Any, builder: Any, value: Value, given: Value) -> Value:
        terms = reversed(cgutils.unpack_tuple(builder, given))
        return functools.reduce(lambda total, term: builder.fadd(builder.fmul(total, value), term), terms)

    return x, emit


@implements(primitives.bits_of)
def _bits_of(double: Type) -> Plan:
    return types.int64, lambda context, builder, value: builder.bitcast(value, I64)


@implements(primitives.double_from)
def _double_from(bits: Type) -> Plan:
    return types.float64, lambda context, builder, value: builder.bitcast(value, ir.DoubleType())


def _constructor(cls: type[Vector]) -> Callable[..., Plan]:
    def planner(*given: Type) -> Plan:
        if len(given) != cls.size or any(size_of(each) != 0 for each in given):
            raise errors.TypingError(f"{cls.__name__}() takes {cls.size} numbers")
        part = lanes_type if lanes_type in given else types.float32

        def emit(context: Any, builder: Any, *values: Value) -> Value:
            parts = [parts_as(context, builder, *each, part)[0] for each in zip(values, given, strict=True)]
            return cgutils.pack_array(builder, parts)

        return VectorType(cls, part), emit

    return planner


for _cls in Vec2, Vec3, Vec4, Quat:
    implements(_cls)(_constructor(_cls))


@typeof_impl.register(Vector)
def _type_of_vector(vector: Vector, purpose: Any) -> Type:
    return VectorType(type(vector))


@lower_constant(VectorType)
def _constant_vector(context: Any, builder: Any, kind: VectorType, vector: Vector) -> Value:
    return ir.Constant(kind.llvm_type(), [float(part) for part in vector])


@lower_cast(types.BaseTuple, VectorType)
def _tuple_to_vector(context: Any, builder: Any, source: Type, kind: VectorType, value: Value) -> Value:
    return assemble(builder, kind, parts_as(context, builder, value, source, kind))


@box(VectorType)
def _print_vector(kind: VectorType, value: Value, boxer: Any) -> Value:
    return boxer.box(types.UniTuple(types.float32, kind.size), value)
