"""Changes to the untyped IR of a user's function, which make ordinary Python mean what its author expects."""

from __future__ import annotations

import functools
import operator
import types as python_types
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import errors, ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.imputils import impl_ret_borrowed
from numba.core.ir_utils import build_definitions, get_definition, guard, mk_unique_var
from numba.core.registry import cpu_target

from serried.kernels.backend import arithmetic
from serried.kernels.backend.builtin import Builtin, Ours, Plan, Type, Value, describe
from serried.kernels.backend.elements import in_place, to_be_stored
from serried.kernels.backend.stand_ins import replacement_for
from serried.kernels.backend.values import VectorType

_UNKNOWN = object()


def _through_optional(planner: Callable[..., Plan]) -> Callable[..., Plan]:
    """Let the owner be a value that may be None, which is then an error at run time."""

    def unwrapping(owner: Type, *others: Type) -> Plan:
        if not isinstance(owner, types.Optional):
            return planner(owner, *others)
        result, emit = planner(owner.type, *others)
        return result, lambda context, builder, value, *rest: emit(
            context, builder, context.cast(builder, value, owner, owner.type), *rest
        )

    return unwrapping


@functools.cache
def _assignment(name: str) -> Builtin:
    @_through_optional
    def planner(owner: Type, value: Type) -> Plan:
        if not isinstance(owner, Ours):
            raise errors.TypingError(f"cannot assign to '{name}' of {describe(owner)}")
        return types.none, owner.assignment(name, value)

    return Builtin(f"assign {name}", planner)


@functools.cache
def _place(name: str) -> Builtin:
    @_through_optional
    def planner(owner: Type) -> Plan:
        if isinstance(owner, Ours):
            return owner.place(name)
        result = cpu_target.typing_context.resolve_getattr(owner, name)
        if result is None:
            raise errors.TypingError(f"{describe(owner)} has no attribute '{name}'")
        return result, lambda context, builder, value: context.get_getattr(owner, name)(
            context, builder, owner, value, name
        )

    return Builtin(f"place {name}", planner)


def _plan_unpacking(source: Type) -> Plan:
    result = types.UniTuple(source.part, source.size) if isinstance(source, VectorType) else source

    def emit(context: Any, builder: Any, value: Value) -> Value:
        return impl_ret_borrowed(context, builder, source, value)

    return result, emit


_unpacking = Builtin("unpack", _plan_unpacking)


class _Rewriter:
    def __init__(self, function_ir: Any) -> None:
        self.ir = function_ir
        statements = [statement for block in function_ir.blocks.values() for statement in block.body]
        stores = [each for each in statements if isinstance(each, ir.SetAttr | ir.SetItem)]
        # `a.b.c = x` stores into a temporary that holds `a.b`, which must then be the memory and no copy.
        self.places = {store.target.name for store in stores if store.target.is_temp}
        # Across a branch, as in `a.b.c += x if y else z`, that temporary is handed on under other names.
        copies = [c for c in statements if isinstance(c, ir.Assign) and type(c.value) is ir.Var]
        sources = [(c.target.name, c.value.name) for c in copies if c.value.is_temp]
        while more := {source for target, source in sources if target in self.places} - self.places:
            self.places |= more
        self.before: list[Any] = []

    def run(self) -> None:
        for block in self.ir.blocks.values():
            self.scope = block.scope
            block.body = [new for statement in block.body for new in self.rewritten(statement)]
        self.ir._definitions = build_definitions(self.ir.blocks)

    def rewritten(self, statement: Any) -> Iterator[Any]:
        self.before, self.loc = [], statement.loc
        if isinstance(statement, ir.SetAttr):
            self.variable(self.call(_assignment(statement.attr), statement.target, statement.value))
            yield from self.before
            return
        if isinstance(statement, ir.SetItem):
            passed = self.variable(self.call(to_be_stored, statement.target, statement.value))
            statement = ir.SetItem(statement.target, statement.index, passed, statement.loc)
        if isinstance(statement, ir.Assign):
            statement = ir.Assign(self.expression(statement), statement.target, statement.loc)
        yield from self.before
        yield statement

    def variable(self, value: Any) -> Any:
        variable = self.scope.define(mk_unique_var("$serried"), self.loc)
        self.before.append(ir.Assign(value, variable, self.loc))
        return variable

    def constant(self, value: Any) -> Any:
        return ir.Global(getattr(value, "name", "constant"), value, self.loc)

    def call(self, function: Builtin, *arguments: Any) -> Any:
        return ir.Expr.call(self.variable(self.constant(function)), list(arguments), (), self.loc)

    def known_value(self, value: Any) -> Any:
        """The Python object that a global, a closure variable or a module's attribute stands for."""
        if isinstance(value, ir.Var):
            value = guard(get_definition, self.ir, value)
        if isinstance(value, ir.Global | ir.FreeVar):
            return value.value
        if isinstance(value, ir.Expr) and value.op == "getattr":
            owner = self.known_value(value.value)
            if isinstance(owner, python_types.ModuleType):
                return getattr(owner, value.attr, _UNKNOWN)
        return _UNKNOWN

    def expression(self, assignment: Any) -> Any:
        value = assignment.value
        known = value.value if isinstance(value, ir.Const) else self.known_value(value)
        if not isinstance(value, ir.Var) and callable(known) and (replacement := replacement_for(known)):
            return self.constant(replacement)
        if not isinstance(value, ir.Expr):
            return value
        if (exact := self.arithmetic(value)) is not None:
            return exact
        if value.op == "getattr" and assignment.target.name in self.places:
            return self.call(_place(value.attr), value.value)
        if value.op == "getiter":
            return ir.Expr.getiter(self.variable(self.call(_unpacking, value.value)), self.loc)
        if value.op == "exhaust_iter":
            return ir.Expr.exhaust_iter(
                self.variable(self.call(_unpacking, value.value)), value.count, self.loc
            )
        if value.op == "call" and not value.vararg and callable(callee := self.known_value(value.func)):
            replacement = replacement_for(callee)
            if replacement and replacement.signature:
                return self.with_positional_arguments(value, replacement)
        return value

    def is_negative(self, variable: Any) -> bool:
        """Whether it is written with a minus sign, or is a constant below zero."""
        found = guard(get_definition, self.ir, variable)
        known = found.value if isinstance(found, ir.Const | ir.Global | ir.FreeVar) else None
        return (
            known < 0
            if type(known) is int
            else getattr(found, "op", "") == "unary" and found.fn is operator.neg
        )

    def arithmetic(self, value: Any) -> Any:
        """A call that computes the expression as Python would, or None."""
        if value.op == "unary" and value.fn in arithmetic.UNARY:
            return self.call(arithmetic.as_python(value.fn), value.value)
        if value.op == "call" and not (value.vararg or value.kws):
            callee = self.known_value(value.func)
            return (
                self.call(arithmetic.as_python(callee), *value.args)
                if arithmetic.is_numeric(callee)
                else None
            )
        if value.op not in ("binop", "inplace_binop"):
            return None
        operation, left = value.fn if value.op == "binop" else value.immutable_fn, value.lhs
        if operation in arithmetic.COMPARISONS:
            # numba drops a branch whose test is of constants alone.
            ends = [guard(get_definition, self.ir, each) for each in (left, value.rhs)]
            if all(isinstance(each, ir.Const | ir.Global | ir.FreeVar) for each in ends):
                return None
        elif operation not in arithmetic.BINARY:
            return None
        if operation is operator.pow and self.is_negative(value.rhs):
            return self.call(
                arithmetic.as_python(operation),
                left,
                self.variable(self.call(arithmetic.as_python(float), value.rhs)),
            )
        return self.call(
            arithmetic.as_python(operation) if value.op == "binop" else in_place(operation, value.fn),
            left,
            value.rhs,
        )

    def with_positional_arguments(self, call: Any, callee: Builtin) -> Any:
        try:
            bound = callee.signature.bind(*call.args, **dict(call.kws))
        except TypeError as error:
            raise errors.TypingError(f"{callee.name}(): {error}", loc=self.loc) from None
        bound.apply_defaults()
        given = [*bound.args, *bound.kwargs.values()]
        variables = [
            each if isinstance(each, ir.Var) else self.variable(self.constant(each)) for each in given
        ]
        return ir.Expr.call(call.func, variables, (), self.loc)


@register_pass(mutates_CFG=False, analysis_only=False)
class SerriedRewrites(FunctionPass):
    _name = "serried_rewrites"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        _Rewriter(state.func_ir).run()
        return True


@register_pass(mutates_CFG=False, analysis_only=True)
class NoRoundedUnsigned(FunctionPass):
    """numba makes a float of a variable that may hold a uint64 or a signed int, and so drops its low bits."""

    _name = "serried_no_rounded_unsigned"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for each in block.find_insts(ir.Assign):
                sources = (
                    each.value.incoming_values if getattr(each.value, "op", "") == "phi" else [each.value]
                )
                kinds = [state.typemap[source.name] for source in sources if isinstance(source, ir.Var)]
                if types.uint64 in kinds and isinstance(state.typemap[each.target.name], types.Float):
                    problem = "a variable keeps one type, and this may be a u64 or another number"
                    raise errors.TypingError(f"{problem}; make both np.uint64() or np.int64()", loc=each.loc)
        return False
