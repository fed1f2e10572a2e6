"""Expressions, and the conditions of branches."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import operator
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import errors, types

from serried.kernels.backend.arithmetic import plan_as_numba
from serried.kernels.backend.builtin import I64, Builtin, Ours, Plan, Type, describe
from serried.kernels.backend.calls import link_table
from serried.kernels.backend.methods import Method
from serried.kernels.backend.stand_ins import replacement_for
from serried.kernels.frontend.flow import BlockLabel, ControlFlow, Operand
from serried.kernels.linkage import Linked

OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not,
}  # fmt: skip
_AT_RUN_TIME = object()
_RESULT = "the result"  # The variable that holds the value of a conditional expression.

_plan = functools.cache(plan_as_numba)


def _literal(node: ast.expr) -> Any:
    """Arithmetic on literals alone is done in Python, and so in double precision."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.BinOp | ast.UnaryOp) and type(node.op) in OPERATORS:
        parts = (
            [_literal(node.left), _literal(node.right)]
            if isinstance(node, ast.BinOp)
            else [_literal(node.operand)]
        )
        if all(type(each) in (int, float) for each in parts):
            return OPERATORS[type(node.op)](*parts)
    return _AT_RUN_TIME


class Expressions:
    def __init__(self, function: Any, flow: ControlFlow) -> None:
        self.flow, self.context, self.builder = flow, flow.context, flow.builder
        code = function.__code__
        self._locals, self._globals = frozenset(code.co_varnames), function.__globals__
        self._cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self._float = np.float64 if getattr(function, "is_double", False) else np.float32

    def value(self, node: ast.expr) -> Operand:
        if (known := self.known(node)) is not _AT_RUN_TIME:
            return self.constant(known)
        match node:
            case ast.Name(name):
                return self.flow.read(name)
            case ast.Attribute(owner, name):
                return self.attribute(self.value(owner), name)
            case ast.Subscript(owner, index):
                return self.item(self.value(owner), self.value(index))
            case ast.BinOp(left, operation, right):
                return self.apply(OPERATORS[type(operation)], self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return Operand(
                    types.boolean, self.builder.not_(self.cast(self.value(operand), types.boolean))
                )
            case ast.UnaryOp(operation, operand):
                return self.apply(OPERATORS[type(operation)], self.value(operand))
            case ast.Call():
                return self._call(node)
            case ast.Tuple(items):
                return self._tuple([self.value(each) for each in items])
            case ast.Compare():
                return self._comparison(node)
            case ast.BoolOp(operation, operands):
                return self._first_decisive(
                    isinstance(operation, ast.Or), map(self.value, operands), len(operands)
                )
            case ast.IfExp():
                return self._choice(node)
        raise errors.TypingError(f"a kernel cannot use `{ast.unparse(node)}`")

    def known(self, node: ast.expr) -> Any:
        """The Python object behind a literal, a global, a closure variable or a module's attribute."""
        if isinstance(node, ast.Name) and node.id not in self._locals:
            if node.id in self._cells:
                return self._cells[node.id].cell_contents
            for names in self._globals, vars(builtins):
                if node.id in names:
                    return names[node.id]
            raise errors.TypingError(f"name '{node.id}' is not defined")
        if isinstance(node, ast.Attribute) and isinstance(owner := self.known(node.value), ModuleType):
            return getattr(owner, node.attr)
        return _literal(node)

    def constant(self, known: Any) -> Operand:
        if type(known) is int and known < 1 << 63:
            return Operand(types.literal(known), I64(known))
        if type(known) is tuple and known and all(isinstance(each, Linked) for each in known):
            return self.emit(link_table(known).plan(()))
        if isinstance(known, str):
            return Operand(types.literal(known), None)
        if callable(known):
            kind = replacement_for(known) or self.context.typing_context.resolve_value_type(known)
            return Operand(kind, self.context.get_dummy_value())
        known = self._float(known) if type(known) is float else known
        kind = self.context.typing_context.resolve_value_type(known)
        return Operand(kind, self.context.get_constant_generic(self.builder, kind, known))

    def emit(self, plan: Plan, *operands: Operand) -> Operand:
        value = plan[1](self.context, self.builder, *(each.value for each in operands))
        return Operand(plan[0], self.context.get_dummy_value() if value is None else value)

    def cast(self, operand: Operand, kind: Type) -> Any:
        return self.context.cast(self.builder, operand.value, types.unliteral(operand.type), kind)

    def apply(self, function: Any, *operands: Operand) -> Operand:
        return self.emit(_plan(function, *(types.unliteral(each.type) for each in operands)), *operands)

    def attribute(self, owner: Operand, name: str) -> Operand:
        if isinstance(owner.type, types.BaseNamedTuple) and name in owner.type.fields:
            return self.part(owner, owner.type.fields.index(name))
        if not isinstance(owner.type, Ours):
            raise errors.TypingError(f"{describe(owner.type)} has no attribute '{name}'")
        return self.emit(owner.type.attribute(name), owner)

    def part(self, whole: Operand, at: int) -> Operand:
        """Of a tuple or a vector."""
        kind = whole.type[at] if isinstance(whole.type, types.BaseTuple) else whole.type.part
        return Operand(kind, self.builder.extract_value(whole.value, at))

    def item(self, owner: Operand, index: Operand) -> Operand:
        if isinstance(owner.type, types.BaseTuple) and isinstance(index.type, types.IntegerLiteral):
            return self.part(owner, range(len(owner.type))[index.type.literal_value])
        plan = owner.type.item(types.unliteral(index.type)) if isinstance(owner.type, Ours) else None
        return self.emit(plan, owner, index) if plan else self.apply(operator.getitem, owner, index)

    def branch_on(self, test: ast.expr, yes: BlockLabel, no: BlockLabel) -> None:
        flow = self.flow
        match test:
            case ast.Constant(truth):
                flow.jump(yes if truth else no)
            case ast.UnaryOp(ast.Not(), operand):
                self.branch_on(operand, no, yes)
            case ast.BoolOp(operation, [*leading, last]):
                for each in leading:
                    undecided = flow.label()
                    self.branch_on(
                        each, *((yes, undecided) if isinstance(operation, ast.Or) else (undecided, no))
                    )
                    flow.enter(undecided)
                self.branch_on(last, yes, no)
            case _:
                flow.branch(self.cast(self.value(test), types.boolean), yes, no)

    def _choice(self, node: ast.IfExp) -> Operand:
        flow = self.flow
        yes, no, after = flow.label(), flow.label(), flow.label()
        self.branch_on(node.test, yes, no)
        for label, chosen in (yes, node.body), (no, node.orelse):
            if flow.enter(label):
                flow.assign(_RESULT, self.value(chosen))
                flow.jump(after)
        flow.enter(after)
        return flow.read(_RESULT)

    def _first_decisive(self, is_or: bool, operands: Any, count: int) -> Operand:
        """`and` or `or`. The iterator emits each operand as it is asked for it."""
        if count == 1:
            return next(operands)
        flow = self.flow
        after = flow.label()
        for _ in range(count - 1):
            flow.assign(_RESULT, operand := next(operands))
            undecided = flow.label()
            flow.branch(
                self.cast(operand, types.boolean), *((after, undecided) if is_or else (undecided, after))
            )
            flow.enter(undecided)
        flow.assign(_RESULT, next(operands))
        flow.jump(after)
        flow.enter(after)
        return flow.read(_RESULT)

    def _comparison(self, node: ast.Compare) -> Operand:
        def links() -> Any:
            left = self.value(node.left)
            for operation, each in zip(node.ops, node.comparators, strict=True):
                if isinstance(operation, ast.In) and isinstance(each, ast.Tuple):
                    matches = (self.apply(operator.eq, left, self.value(item)) for item in each.elts)
                    yield self._first_decisive(True, matches, len(each.elts))
                elif type(operation) in OPERATORS:
                    yield self.apply(OPERATORS[type(operation)], left, left := self.value(each))
                else:
                    raise errors.TypingError(f"a kernel cannot use `{ast.unparse(node)}`")

        return self._first_decisive(False, links(), len(node.ops))

    def _tuple(self, items: list[Operand], cls: Any = None) -> Operand:
        kinds = [types.unliteral(each.type) for each in items]
        kind = types.BaseTuple.from_types(kinds, cls) if cls else types.Tuple(kinds)
        return Operand(kind, self.context.make_tuple(self.builder, kind, [each.value for each in items]))

    def _call(self, node: ast.Call) -> Operand:
        known = self.known(node.func)
        callee = self.value(node.func)
        given = [self.value(each) for each in node.args]
        named = {each.arg or "**": self.value(each.value) for each in node.keywords}
        if isinstance(callee.type, Method):
            kinds = {name: types.unliteral(each.type) for name, each in named.items()}
            plan = callee.type.planner(*(types.unliteral(each.type) for each in given), **kinds)
            assert plan
            return self.emit(plan, callee, *given, *named.values())
        if isinstance(callee.type, types.NamedTupleClass):
            return self._tuple(self._in_order(known.__name__, inspect.signature(known), given, named), known)
        if isinstance(callee.type, Builtin) and callee.type.signature:
            given = self._in_order(callee.type.name, callee.type.signature, given, named)
        elif named:
            raise errors.TypingError(f"{ast.unparse(node.func)}() takes no keyword arguments here")
        if isinstance(callee.type, Builtin):
            return self.emit(callee.type.plan(tuple(each.type for each in given)), *given)
        if isinstance(callee.type, types.NumberClass):
            return Operand(callee.type.instance_type, self.cast(given[0], callee.type.instance_type))
        if known in (min, max):
            return functools.reduce(functools.partial(self._extreme, known), given)
        if known is _AT_RUN_TIME:
            raise errors.TypingError(f"{describe(callee.type)} cannot be called")
        return self.apply(known, *given)

    def _in_order(
        self, name: str, signature: Any, given: list[Operand], named: dict[str, Operand]
    ) -> list[Operand]:
        try:
            bound = signature.bind(*given, **named)
        except TypeError as error:
            raise errors.TypingError(f"{name}(): {error}") from None
        bound.apply_defaults()
        return [
            each if isinstance(each, Operand) else self.constant(each)
            for each in (*bound.args, *bound.kwargs.values())
        ]

    def _extreme(self, function: Any, best: Operand, other: Operand) -> Operand:
        kind = self.flow.unified(function.__name__, best.type, other.type)
        best, other = (Operand(kind, self.cast(each, kind)) for each in (best, other))
        is_better = self.apply(operator.lt if function is min else operator.gt, other, best)
        return Operand(kind, self.builder.select(is_better.value, other.value, best.value))
