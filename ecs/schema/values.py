"""From the components that a user gives to checked values for each field.

For one entity a value is a cell: the bytes of its row, or its object. For many it is an array that
broadcasts over their rows. A field that is left out keeps its value, or starts at its default.
"""

from __future__ import annotations

from typing import Any

from serried.ecs.errors import InvalidType, InvalidValue
from serried.ecs.schema.asset_table import AssetTable
from serried.ecs.schema.declarations import Schema, schema_of
from serried.ecs.schema.fields import Field

Values = dict[Field, Any]


def checked(
    instances: tuple[Any, ...], count: int | None, assets: AssetTable, role: str = "component"
) -> tuple[frozenset[Schema], Values]:
    """Raises `Rejection`. A class stands for its defaults; a view or a reference for a copy of its values."""
    schemas, values = [], {}
    for instance in instances:
        schema = getattr(instance, "__schema__", None)
        if schema is not None and type(instance) is schema.cls and schema.role == role:
            given = instance.__dict__
        else:
            schema, given = _unusual(instance, role)
        schemas.append(schema)
        for name, value in given.items():
            if (field := schema.by_name.get(name)) is None:
                raise schema.unknown_field(name)
            if field.asset:
                value = assets._numbered(field, value)
            if count is None:
                values[field] = field.packed(value) or field.cell(value)
            else:
                values[field] = field.convert(value, count)
    if len(schemas) == 1:
        return schemas[0].alone, values
    distinct = frozenset(schemas)
    if len(distinct) < len(schemas):
        raise InvalidValue(f"{max(schemas, key=schemas.count)} is given twice; an entity has one of each")
    return distinct, values


def _unusual(instance: Any, role: str) -> tuple[Schema, dict[str, Any]]:
    if isinstance(instance, type):
        return schema_of(instance, role), {}
    if not hasattr(instance, "__schema__"):
        raise InvalidType(
            f"expected a {role}, an instance of a class marked @sr.{role}, not {instance!r:.80}"
        )
    schema = schema_of(
        type(instance) if isinstance(instance, instance.__schema__.cls) else instance.__schema__.cls, role
    )
    return schema, {name: getattr(instance, name) for name in schema.by_name}


def detached(values: Values, *, only_views: bool = False) -> Values:
    """Contiguous values that later edits cannot reach: the caller's, or with `only_views` the engine's."""
    return {
        field: value if only_views and value.base is None and value.flags.c_contiguous else value.copy()
        for field, value in values.items()
    }


def subset(values: Values, which: Any) -> Values:
    """The bulk values of some of the entities."""
    return {f: value[which] if value.ndim > len(f.type.shape) else value for f, value in values.items()}
