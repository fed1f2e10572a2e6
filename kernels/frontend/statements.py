"""Assignments, branches, loops and returns."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from numba.core import errors, types

from serried.kernels.backend.builtin import I64, Ours, describe, on_stack
from serried.kernels.backend.values import size_of
from serried.kernels.backend.walks import Walk
from serried.kernels.frontend.expressions import OPERATORS, Expressions
from serried.kernels.frontend.flow import BlockLabel, ControlFlow, Operand


def _assigned_in(loop: ast.stmt) -> set[str]:
    return {
        each.id for each in ast.walk(loop) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    }


class Statements(Expressions):
    def __init__(self, function: Any, flow: ControlFlow) -> None:
        super().__init__(function, flow)
        self.line = 0
        self.returns: list[tuple[Any, Operand]] = []  # Their blocks are left open until the type is known.
        self._loops: list[tuple[BlockLabel, BlockLabel]] = []  # Where `continue` and `break` go.

    def run(self, body: list[ast.stmt]) -> None:
        for statement in body:
            if self.flow.is_reachable:
                self.line = statement.lineno
                self._run_one(statement)

    def _run_one(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(items)) if len(targets) == len(items):
                for target, operand in zip(targets, [self.value(each) for each in items], strict=True):
                    self._assign(target, operand)
            case ast.Assign(targets, given):
                operand = self.value(given)
                for target in targets:
                    self._assign(target, operand)
            case ast.AnnAssign(target, _, ast.expr() as given):
                self._assign(target, self.value(given))
            case ast.AugAssign(target, operation, given):
                read, write = self._place(target)
                write(self.apply(OPERATORS[type(operation)], read(), self.value(given)))
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Expr(given):
                self.value(given)
            case ast.If():
                self._if(statement)
            case ast.While(test, orelse=[]):
                self._loop(statement, lambda body, after: self.branch_on(test, body, after))
            case ast.For(orelse=[]):
                self._for(statement)
            case ast.Continue() | ast.Break():
                self.flow.jump(self._loops[-1][isinstance(statement, ast.Break)])
            case ast.Return(result):
                self.leave(self.value(result or ast.Constant(None)))
            case _:
                raise errors.TypingError(f"a kernel cannot use `{ast.unparse(statement).splitlines()[0]}`")

    def leave(self, result: Operand) -> None:
        self.returns.append((self.builder.block, result))
        self.flow.enter(self.flow.label())

    def _assign(self, target: ast.expr, operand: Operand) -> None:
        if not isinstance(target, ast.Tuple):
            return self._place(target)[1](operand)
        size = len(operand.type) if isinstance(operand.type, types.BaseTuple) else size_of(operand.type)
        if size != len(target.elts):
            raise errors.TypingError(f"{describe(operand.type)} cannot be unpacked into {len(target.elts)}")
        for at, each in enumerate(target.elts):
            self._assign(each, self.part(operand, at))

    def _place(self, target: ast.expr) -> tuple[Callable[[], Operand], Callable[[Operand], Any]]:
        """How to read it, and how to write it."""
        if isinstance(target, ast.Name):
            return lambda: self.flow.read(target.id), lambda operand: self.flow.assign(target.id, operand)
        if not isinstance(target, ast.Attribute | ast.Subscript):
            raise errors.TypingError(f"a kernel cannot assign to `{ast.unparse(target)}`")
        owner = self._owner(target.value)
        index = [self.value(target.slice)] if isinstance(target, ast.Subscript) else []

        def write(operand: Operand) -> None:
            kind = types.unliteral(operand.type)
            if not isinstance(owner.type, Ours):
                emit = None
            elif isinstance(target, ast.Attribute):
                emit = owner.type.assignment(target.attr, kind)
            else:
                emit = owner.type.item_assignment(types.unliteral(index[0].type), kind)
            if emit is None:
                raise errors.TypingError(f"cannot assign to `{ast.unparse(target)}`")
            self.emit((types.none, emit), owner, *index, operand)

        if isinstance(target, ast.Attribute):
            return lambda: self.attribute(owner, target.attr), write
        return lambda: self.item(owner, *index), write

    def _owner(self, node: ast.expr) -> Operand:
        """In `a.b.c = x`, `a.b` has to be the memory and no copy."""
        if not isinstance(node, ast.Attribute):
            return self.value(node)
        outer = self.value(node.value)
        if isinstance(outer.type, Ours):
            return self.emit(outer.type.place(node.attr), outer)
        return self.attribute(outer, node.attr)

    def _if(self, statement: ast.If) -> None:
        flow = self.flow
        yes, after = flow.label(), flow.label()
        no = flow.label() if statement.orelse else after
        self.branch_on(statement.test, yes, no)
        for label, body in (yes, statement.body), (no, statement.orelse):
            if body and flow.enter(label):
                self.run(body)
                flow.jump(after)
        flow.enter(after)

    def _loop(
        self,
        statement: ast.For | ast.While,
        test: Callable[[BlockLabel, BlockLabel], Any],
        start_turn: Callable[[], Any] = lambda: None,
        counter: str = "",
    ) -> None:
        flow = self.flow
        head, body, after = flow.label(statement), flow.label(), flow.label()
        flow.jump(head)
        flow.enter(head, _assigned_in(statement) | {counter})
        test(body, after)
        if flow.enter(body):
            start_turn()
            self._loops.append((head, after))
            self.run(statement.body)
            self._loops.pop()
            flow.jump(head)
        flow.enter(after)

    def _for(self, statement: ast.For) -> None:
        source, builder = statement.iter, self.builder
        if isinstance(source, ast.Call) and self.known(source.func) is range:
            given = [self.cast(self.value(each), types.int64) for each in source.args]
            start, stop, step = [*([I64(0)] * (len(given) == 1)), *given, I64(1)][:3]
            return self._count(statement, start, stop, step, lambda at: at)
        items = self.value(source)
        if isinstance(items.type, Walk):
            return self._walk(statement, items)
        if not isinstance(items.type, types.UniTuple):
            raise errors.TypingError(f"a kernel cannot loop over {describe(items.type)}")

        def chosen(at: Operand) -> Operand:
            value = self.part(items, 0).value
            for each in range(1, len(items.type)):
                is_it = builder.icmp_signed("==", at.value, I64(each))
                value = builder.select(is_it, self.part(items, each).value, value)
            return Operand(items.type.dtype, value)

        self._count(statement, I64(0), I64(len(items.type)), I64(1), chosen)

    def _count(
        self, statement: ast.For, start: Any, stop: Any, step: Any, item: Callable[[Operand], Operand]
    ) -> None:
        flow, builder, counter = self.flow, self.builder, f"the count at depth {len(self._loops)}"

        def test(body: BlockLabel, after: BlockLabel) -> None:
            at = flow.read(counter).value
            is_short = builder.icmp_signed("<", at, stop)
            if getattr(step, "constant", 0) <= 0:
                goes_up = builder.icmp_signed(">", step, I64(0))
                is_short = builder.select(goes_up, is_short, builder.icmp_signed(">", at, stop))
            flow.branch(is_short, body, after)

        def start_turn() -> None:
            at = flow.read(counter)
            flow.assign(counter, Operand(types.int64, builder.add(at.value, step, flags=["nsw"])))
            self._assign(statement.target, item(at))

        flow.assign(counter, Operand(types.int64, start))
        self._loop(statement, test, start_turn, counter)

    def _walk(self, statement: ast.For, items: Operand) -> None:
        walk, builder = items.type, self.builder
        given = [Operand(None, on_stack(builder, walk.cls.dtype.itemsize))]
        given += [Operand(kind, builder.extract_value(items.value, at)) for at, kind in enumerate(walk.kinds)]
        self.emit(walk.plan("start"), *given)
        found: list[Operand] = []

        def test(body: BlockLabel, after: BlockLabel) -> None:
            found.append(self.emit(walk.plan("advance"), *given))
            self.flow.branch(self.cast(self.part(found[0], 0), types.boolean), body, after)

        self._loop(statement, test, lambda: self._assign(statement.target, self.part(found[0], 1)))
