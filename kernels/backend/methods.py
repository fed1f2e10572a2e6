"""Methods of our types."""

from __future__ import annotations

import inspect
from typing import Any

from numba import typeof
from numba.core import errors, types, typing

from serried.kernels.backend.builtin import Ours, Plan, Planner, Type, Value, lowered, plan_call, registered

# numba keeps types weakly, so what was planned while typing is kept here for lowering.
_CALLS: dict[tuple[Type, ...], Any] = {}


@lowered
class Method(Ours, types.Callable):
    """A method bound to its owner, whose value it shares.

    `planner(*types, **types)` gives code that takes the owner, then the arguments in the order written.
    """

    def __init__(self, owner: Ours, name: str, planner: Planner, keywords: tuple[str, ...] = ()) -> None:
        self.owner, self.method_name, self.planner, self.keywords = owner, name, planner, keywords
        super().__init__(f"{owner}.{name}")

    @property
    def key(self) -> Any:
        return self.owner, self.method_name, self.keywords

    def llvm_type(self) -> Any:
        return self.owner.llvm_type()

    def get_call_type(self, context: Any, args: tuple[Type, ...], kws: Any) -> Any:
        args, named = tuple(map(types.unliteral, args)), {k: types.unliteral(v) for k, v in dict(kws).items()}
        # Lowering sees only the types, so the receiver's type carries the keywords.
        key = Method(self.owner, self.method_name, self.planner, tuple(named)), *args, *named.values()
        if key not in _CALLS:
            plan = self.planner(*args, **named)
            assert plan is not None
            result, emit = plan
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
            names = *(f"_{at}" for at in range(len(args))), *named
            pysig = inspect.Signature([inspect.Parameter(name, kind) for name in names])
            signature = typing.signature(result, *key[1:], recvr=key[0]).replace(pysig=pysig)
            _CALLS[key] = signature, registered(emit)
        return _CALLS[key][0]

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return _CALLS[tuple(signature.args)][1]


def bound(owner: Ours, name: str, planner: Planner) -> Plan:
    return Method(owner, name, planner), lambda context, builder, value: value


def python_method(owner: Ours, function: Any) -> Plan:
    """A method written in Python, compiled for this owner."""

    def planner(*positional: Type, **named: Type) -> Plan:
        given = [owner, *positional, *named.values()]
        after = len(positional) + 1
        try:
            slots = inspect.signature(function).bind(
                *([at] for at in range(after)), **{name: [after + at] for at, name in enumerate(named)}
            )
        except TypeError as error:
            raise errors.TypingError(f"{function.__name__}(): {error}") from None
        slots.apply_defaults()
        # Each source is a position in the call, in a list, or a default value.
        sources = list(slots.arguments.values())
        kinds = tuple(given[each[0]] if isinstance(each, list) else typeof(each) for each in sources)
        result, call = plan_call(function, kinds)

        def emit(context: Any, builder: Any, *values: Value) -> Value:
            arguments = [
                values[each[0]]
                if isinstance(each, list)
                else context.get_constant_generic(builder, kind, each)
                for each, kind in zip(sources, kinds, strict=True)
            ]
            return call(context, builder, *arguments)

        return result, emit

    return bound(owner, function.__name__, planner)
