"""A compiled system apart from any world: what its machine code depends on, and how to make it."""

from __future__ import annotations

import functools
import inspect
from pathlib import Path
from typing import Any

from serried.ecs.compiled import frame
from serried.ecs.compiled.command_log import CommandLog
from serried.ecs.errors import InvalidType
from serried.ecs.scheduling.parameters import Parameter, ParameterKind
from serried.ecs.schema.declarations import role_of
from serried.kernels import machine_code
from serried.kernels.code_files import Compiled
from serried.kernels.fingerprint import Dependencies, source_digest
from serried.kernels.splitmix import Stream
from serried.kernels.targets import Target

_NOT_IN_COMPILED_CODE = {
    ParameterKind.WORLD: "sr.Commands to change the world, or sr.Lookup[...] to find a component",
    ParameterKind.QUERY: "sr.Lookup[...] to find another entity's component",
    ParameterKind.INBOX: "the message class itself; the system then runs once per message",
    ParameterKind.OBJECT: "a class marked @sr.component or @sr.resource",
}


def compiled_parameters(function: Any, parameters: list[Parameter], parallel: bool) -> list[Parameter]:
    """Checked, and with those that it may not write marked so."""
    if not inspect.isfunction(function):
        raise InvalidType(f"only a plain function can be compiled, not {function!r}")
    for each in parameters:
        if each.kind in _NOT_IN_COMPILED_CODE:
            advice = _NOT_IN_COMPILED_CODE[each.kind]
            raise InvalidType(f"compiled code cannot use parameter '{each.name}'. Take {advice}.")
    messages = sum(each.kind is ParameterKind.MESSAGE for each in parameters)
    if messages > 1 or (messages and parallel):
        raise InvalidType("a system that runs per message takes one kind of message, and is not parallel")
    shared = (
        (ParameterKind.MESSAGE, ParameterKind.RESOURCE, ParameterKind.LOOKUP)
        if parallel
        else (ParameterKind.MESSAGE,)
    )
    return [each._replace(read_only=True) if each.kind in shared else each for each in parameters]


class SystemUnit(machine_code.Unit):
    """It stands for the function with its globals as they are now."""

    def __init__(self, function: Any, parameters: list[Parameter], parallel: bool) -> None:
        self.function, self.parallel = function, parallel
        self.parameters = compiled_parameters(function, parameters, parallel)
        module, name = function.__globals__.get("__name__", ""), function.__code__.co_qualname
        is_engines = machine_code.is_engines(module)
        self.name = (
            f"{module}.{name}{', parallel' * parallel}" if is_engines else f"system '{function.__name__}'"
        )

    @functools.cached_property
    def dependencies(self) -> Dependencies:
        shape = [(each.kind.name, each.subject, each.optional, each.read_only) for each in self.parameters]
        generator = source_digest(Path(__file__).parent), Stream, frame.find, frame.segment_of
        services = [
            each.subject.compiled_as for each in self.parameters if each.kind is ParameterKind.SERVICE
        ]
        return Dependencies(self.function, shape, self.parallel, generator, services)

    @functools.cached_property
    def log(self) -> CommandLog:
        if not any(each.kind is ParameterKind.COMMANDS for each in self.parameters):
            return CommandLog([])
        named = (cls for cls in self.dependencies.classes if role_of(cls) in ("component", "message"))
        return CommandLog([vars(cls)["__schema__"] for cls in named])

    def key(self) -> str:
        return self.dependencies.key

    def compile(self, symbol: str, target: Target) -> Compiled:
        from serried.ecs.compiled.loop import compile_loop

        return compile_loop(self.function, self.parameters, self.log, self.parallel, symbol, target)
