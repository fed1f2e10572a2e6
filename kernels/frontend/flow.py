"""Variables in static single assignment form. A phi is made only when its variable is read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import errors, types

from serried.kernels.backend.builtin import Type, Value, describe


class Operand(NamedTuple):
    type: Type
    value: Value


@dataclass(eq=False)
class BlockLabel:
    """A block, and each way into it with the variables as they are there."""

    block: Any
    loop: object = None  # The statement, if it heads a loop.
    edges: list[tuple[Any, Variables]] = field(default_factory=list)


@dataclass(eq=False)
class _Phi:
    label: BlockLabel
    name: str
    made: Operand | None = None


Variables = dict[str, Operand | _Phi]
# The types that variables turned out to need at the heads of loops, by loop and name.
LoopTypes = dict[tuple[object, str], Type]


class ControlFlow:
    def __init__(self, context: Any, builder: Any, variables: Variables, loop_types: LoopTypes) -> None:
        self.context, self.builder, self.variables, self.loop_types = context, builder, variables, loop_types
        self._open_phis: list[_Phi] = []

    @property
    def is_reachable(self) -> bool:
        return not self.builder.block.is_terminated

    def label(self, loop: object = None) -> BlockLabel:
        return BlockLabel(self.builder.append_basic_block(), loop)

    def jump(self, label: BlockLabel) -> None:
        if self.is_reachable:
            label.edges.append((self.builder.block, self.variables))
            self.builder.branch(label.block)

    def branch(self, condition: Value, yes: BlockLabel, no: BlockLabel) -> None:
        for label in yes, no:
            label.edges.append((self.builder.block, self.variables))
        self.builder.cbranch(condition, yes.block, no.block)

    def enter(self, label: BlockLabel, assigned: set[str] | None = None) -> bool:
        """Go on from a label, if anything leads there. `assigned` is what a loop's body may change."""
        self.builder.position_at_end(label.block)
        if not label.edges:
            self.builder.unreachable()
            return False
        first, *others = (variables for _, variables in label.edges)
        differing = set(assigned or ()) & first.keys()
        for other in others:
            differing.update(
                name for name in first.keys() | other.keys() if first.get(name) is not other.get(name)
            )
        self.variables = first | {name: _Phi(label, name) for name in differing}
        return True

    def assign(self, name: str, operand: Operand) -> None:
        self.variables[name] = operand

    def read(self, name: str) -> Operand:
        if name not in self.variables:
            raise errors.TypingError(f"'{name}' may have no value yet; give it one before the loop")
        return self._operand(self.variables[name])

    def unified(self, name: str, *kinds: Type) -> Type:
        distinct = list(dict.fromkeys(map(types.unliteral, kinds)))
        if (found := self.context.typing_context.unify_types(*distinct)) is None:
            raise errors.TypingError(f"'{name}' cannot be both {' and '.join(map(describe, distinct))}")
        return found

    def _operand(self, held: Operand | _Phi) -> Operand:
        if isinstance(held, Operand):
            return held
        if held.made is None:
            label, name = held.label, held.name
            # What comes round a loop may depend on this very phi, so it is looked at last.
            known = label.edges[:1] if label.loop else label.edges
            kinds = [self._operand(variables[name]).type for _, variables in known if name in variables]
            kind = self.loop_types.get((label.loop, name)) or self.unified(name, *kinds)
            kind = self.unified(name, kind, *kinds)
            phi = ir.PhiInstr(label.block, self.context.get_value_type(kind), "")
            label.block.instructions.insert(0, phi)
            if self.builder.block is label.block:
                self.builder.position_at_end(label.block)
            held.made = Operand(kind, phi)
            self._open_phis.append(held)
        return held.made

    def close(self) -> bool:
        """Give the phis their values. False if a loop needs wider types, and so another pass."""
        is_settled = True
        for each in self._open_phis:
            assert each.made
            kind, phi = each.made
            for block, variables in each.label.edges:
                if each.name not in variables:
                    phi.add_incoming(ir.Constant(phi.type, None), block)
                    continue
                given = self._operand(variables[each.name])
                if each.label.loop and (wider := self.unified(each.name, kind, given.type)) != kind:
                    self.loop_types[each.label.loop, each.name], is_settled = wider, False
                    break
                self.builder.position_before(block.terminator)
                phi.add_incoming(self.context.cast(self.builder, given.value, given.type, kind), block)
        return is_settled
