"""Entities, components and systems. It knows nothing of space.

Its aims, in order: a world is never left corrupt; bulk work runs at memory speed; mistakes are named.
Read `storage/` for how data moves, `queries/` for how it is found and `scheduling/` for what a step does.
A feature uses these names and those of `plugin.py`, and nothing else.
"""

from serried.ecs.errors import CompileError, SerriedError, StaleEntityError
from serried.ecs.ids import NO_ENTITY, entity_name
from serried.ecs.messages import Inbox
from serried.ecs.queries.query import Query
from serried.ecs.queries.terms import Added, AnyOf, Changed, Read, Removed, With, Without
from serried.ecs.resources import Time
from serried.ecs.scheduling.commands import Commands
from serried.ecs.scheduling.parameters import Lookup, Reduce
from serried.ecs.scheduling.randomness import Random
from serried.ecs.scheduling.system import NEVER, Options, Stage, System, system
from serried.ecs.schema.asset import Asset
from serried.ecs.schema.asset_table import AssetTable
from serried.ecs.schema.declarations import component, message, relation, resource
from serried.ecs.schema.field_types import (
    EntityId,
    array,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    quat,
    shared_array,
    u8,
    u16,
    u32,
    u64,
    vec2,
    vec3,
    vec4,
)
from serried.ecs.schema.fields import field
from serried.ecs.storage.hierarchy import Parent
from serried.ecs.storage.hooks import Hook
from serried.ecs.world import World

__all__ = [
    "NEVER",
    "NO_ENTITY",
    "Added",
    "AnyOf",
    "Asset",
    "AssetTable",
    "Changed",
    "Commands",
    "CompileError",
    "EntityId",
    "Hook",
    "Inbox",
    "Lookup",
    "Options",
    "Parent",
    "Query",
    "Random",
    "Read",
    "Reduce",
    "Removed",
    "SerriedError",
    "Stage",
    "StaleEntityError",
    "System",
    "Time",
    "With",
    "Without",
    "World",
    "array",
    "component",
    "entity_name",
    "f32",
    "f64",
    "field",
    "i8",
    "i16",
    "i32",
    "i64",
    "message",
    "quat",
    "relation",
    "resource",
    "shared_array",
    "system",
    "u8",
    "u16",
    "u32",
    "u64",
    "vec2",
    "vec3",
    "vec4",
]
