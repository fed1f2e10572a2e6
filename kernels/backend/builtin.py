"""Callables and attributes that are typed and lowered by one Python function each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import cgutils, errors, types, typing
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import models, register_model, typeof_impl

T = TypeVar("T")
Type = Any  # A numba type.
Value = Any  # An LLVM value.
Emit = Callable[..., Value]  # (context, builder, *values)
Plan = tuple[Type, Emit]
Planner = Callable[..., Plan | None]  # (*types)

I8, I32, I64, F32 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.FloatType()
BYTES = I8.as_pointer()

# What compiled code calls in place of a Python object.
REPLACEMENTS: dict[Any, Builtin] = {}


def _emitted(emit: Emit, context: Any, builder: Any, values: list[Value]) -> Value:
    value = emit(context, builder, *values)
    return context.get_dummy_value() if value is None else value


def registered(emit: Emit) -> Any:
    """The key under which numba finds this code when it lowers a call."""

    def lower(context: Any, builder: Any, signature: Any, values: list[Value]) -> Value:
        return _emitted(emit, context, builder, values)

    lower_builtin(lower, types.VarArg(types.Any))(lower)
    return lower


def register_builtin(cls: T) -> T:
    register_model(cls)(models.OpaqueModel)
    return cls


@register_builtin
class Builtin(types.Callable, types.Dummy):
    """A function whose `planner` takes argument types and gives the result's type and the code to emit."""

    def __init__(self, name: str, planner: Planner, *, signature: Any = None, literal: bool = False) -> None:
        super().__init__(name)
        self.planner = planner
        self.signature = signature
        self._literal = literal
        self._calls: dict[tuple[Type, ...], tuple[Any, Any]] = {}

    @property
    def key(self) -> Any:
        return self.planner

    def __deepcopy__(self, memo: Any) -> Builtin:
        return self

    def get_call_type(self, context: Any, args: tuple[Type, ...], kws: dict[str, Type]) -> Any:
        if kws:
            raise errors.TypingError(f"{self.name}() takes no keyword arguments here")
        args = self._as_taken(args)
        if args not in self._calls:
            result, emit = self.plan(args)
            self._calls[args] = typing.signature(result, *args), registered(emit)
        return self._calls[args][0]

    def plan(self, args: tuple[Type, ...]) -> Plan:
        args = self._as_taken(args)
        if (plan := self.planner(*args)) is None:
            raise errors.TypingError(f"{self.name}() cannot take ({', '.join(map(describe, args))})")
        return plan

    def _as_taken(self, args: tuple[Type, ...]) -> tuple[Type, ...]:
        return tuple(args if self._literal else map(types.unliteral, args))

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return self._calls[signature.args][1]


typeof_impl.register(Builtin, lambda builtin, purpose: builtin)


def implements(original: Any, *, literal: bool = False) -> Callable[[Planner], Planner]:
    """Use the decorated planner wherever compiled code calls `original`."""

    def register(planner: Planner) -> Planner:
        REPLACEMENTS[original] = Builtin(original.__name__, planner, literal=literal)
        return planner

    return register


def overload(operation: Any, planner: Planner, *patterns: tuple[Any, ...]) -> None:
    """Teach an operator or a Python builtin our types. `patterns` are the classes of its arguments."""

    @infer_global(operation)
    class Template(AbstractTemplate):
        def generic(self, args: tuple[Type, ...], kws: Any) -> Any:
            args = tuple(map(types.unliteral, args))
            if kws or not any(isinstance(arg, Ours) for arg in args):
                return None
            plan = planner(*args) if len(args) == len(patterns[0]) else None
            return plan and typing.signature(plan[0], *args)

    def lower(context: Any, builder: Any, signature: Any, values: list[Value]) -> Value:
        plan = planner(*signature.args)
        assert plan is not None
        return _emitted(plan[1], context, builder, values)

    for pattern in patterns:
        lower_builtin(operation, *pattern)(lower)


class Ours(types.Type):
    """A type of this back end. It plans its own attributes, items and assignments."""

    def llvm_type(self) -> Any:
        raise NotImplementedError

    def attribute(self, name: str) -> Plan:
        raise errors.TypingError(f"{self} has no attribute '{name}'")

    def place(self, name: str) -> Plan:
        """The attribute as the target of a store into one of its parts."""
        return self.attribute(name)

    def assignment(self, name: str, value: Type) -> Emit:
        raise errors.TypingError(f"cannot assign to '{name}' of {self}")

    def item(self, index: Type) -> Plan | None:
        return None

    def item_assignment(self, index: Type, value: Type) -> Emit | None:
        return None


class _DataModel(models.PrimitiveModel):
    def __init__(self, manager: Any, ours: Ours) -> None:
        super().__init__(manager, ours, ours.llvm_type())


def lowered(cls: T) -> T:
    """Class decorator for each concrete `Ours`."""
    register_model(cls)(_DataModel)
    return cls


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Ours

    def generic_resolve(self, owner: Ours, name: str) -> Type:
        return None if name.startswith("__") else owner.attribute(name)[0]  # numba probes for `__call__`.


@lower_getattr_generic(Ours)
def _lower_attribute(context: Any, builder: Any, owner: Ours, value: Value, name: str) -> Value:
    return owner.attribute(name)[1](context, builder, value)


def describe(kind: Type) -> str:
    """A type in a Python programmer's words."""
    kind = types.unliteral(kind)
    if isinstance(kind, types.BaseTuple):
        return f"a tuple of {len(kind)}"
    names = {types.Float: "float", types.Integer: "int", types.UnicodeType: "str", types.NoneType: "None"}
    return names.get(type(kind), str(kind))


def fail_if(context: Any, builder: Any, condition: Value, error: type[Exception], message: str) -> None:
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, error, (message,))


def call_intrinsic(builder: Any, name: str, result: Any, *values: Value) -> Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def on_stack(builder: Any, size: int) -> Value:
    """`size` bytes, aligned to a word, that last until the function returns."""
    with builder.goto_entry_block():
        return builder.bitcast(builder.alloca(I64, -(-size // 8)), BYTES)


def at_offset(builder: Any, pointer: Value, offset: Value | int) -> Value:
    return builder.gep(pointer, [I64(offset) if isinstance(offset, int) else offset], inbounds=True)


def load(builder: Any, pointer: Value, kind: Any, *, constant: bool = False) -> Value:
    """`constant` promises that nothing changes the memory during the call, so loops load it once."""
    value = builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)
    if constant:
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def store(builder: Any, pointer: Value, value: Value) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


# The compiler puts itself here. It is built on the types, and their methods are compiled by it.
CALL_PLANNER: list[Callable[[Any, tuple[Type, ...]], Plan]] = []


def plan_call(function: Any, kinds: tuple[Type, ...]) -> Plan:
    """A call of a Python function, which is compiled for these types."""
    return CALL_PLANNER[0](function, kinds)
