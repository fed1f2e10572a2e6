"""Which fields a system's code can assign. A parameter that lacks `Read` is often only read."""

from __future__ import annotations

from typing import Any

from serried.ecs.scheduling.parameters import Parameter, ParameterKind
from serried.ecs.schema.fields import Field

_MARKS = "serried_assigned_fields"


def writable_fields(parameters: list[Parameter]) -> list[Field]:
    """Those in tables that the signature allows it to assign."""
    writable = (
        p for p in parameters if p.kind in (ParameterKind.COMPONENT, ParameterKind.LOOKUP) and not p.read_only
    )
    return [field for each in writable for field in each.subject.__schema__.fields]


def mark_assigned(context: Any, field: Field) -> None:
    """The mark goes on the function that is being lowered, which a later system may call as it is."""
    vars(context.active_code_library).setdefault(_MARKS, set()).add(field)


def assigned_in(library: Any) -> set[Field]:
    """By a compiled function, or by any that it calls."""
    libraries = [library]
    for caller in libraries:
        libraries += [each for each in dict.fromkeys(caller._linking_libraries) if each not in libraries]
    return {field for each in libraries for field in getattr(each, _MARKS, ())}
