"""All that a feature may use of the core, besides its public names. docs/plugins.md is the guide."""

from serried.ecs.ids import INDEX_MASK, MAX_ENTITIES, Partition, as_array, as_ids
from serried.ecs.messages import Addressed
from serried.ecs.partitions import PartitionContents, Partitions
from serried.ecs.queries.refs import owner_of
from serried.ecs.saving.api import digest_of, hashed_document
from serried.ecs.saving.container import Damaged, pack, unpack
from serried.ecs.saving.history import WorldHistory
from serried.ecs.saving.objects import NotPlainData, decode, encode
from serried.ecs.scheduling.randomness import seed_for
from serried.ecs.scheduling.schedule import Schedule
from serried.ecs.scheduling.service import Service
from serried.ecs.scheduling.system import compiled_systems
from serried.ecs.schema.asset import asset_fields, derived, forget_derived, give_name
from serried.ecs.schema.declarations import Schema, all_declared, role_of, schema_of
from serried.ecs.schema.field_types import ENTITY, FieldType, field_type_of
from serried.ecs.schema.fields import Field, FieldOptions, Rejection
from serried.ecs.storage.cells import column_at, copy_cell, row_count
from serried.ecs.storage.directory import EntityLocations, is_living
from serried.ecs.storage.hierarchy import PARENT, PARENT_FIELD, Links
from serried.ecs.storage.hooks import Hooks
from serried.ecs.storage.table import Table
from serried.ecs.tables import Tables
from serried.ecs.tracking.writes import Watch, Written

__all__ = [
    "ENTITY",
    "INDEX_MASK",
    "MAX_ENTITIES",
    "PARENT",
    "PARENT_FIELD",
    "Addressed",
    "Damaged",
    "EntityLocations",
    "Field",
    "FieldOptions",
    "FieldType",
    "Hooks",
    "Links",
    "NotPlainData",
    "Partition",
    "PartitionContents",
    "Partitions",
    "Rejection",
    "Schedule",
    "Schema",
    "Service",
    "Table",
    "Tables",
    "Watch",
    "WorldHistory",
    "Written",
    "all_declared",
    "as_array",
    "as_ids",
    "asset_fields",
    "column_at",
    "compiled_systems",
    "copy_cell",
    "decode",
    "derived",
    "digest_of",
    "encode",
    "field_type_of",
    "forget_derived",
    "give_name",
    "hashed_document",
    "is_living",
    "owner_of",
    "pack",
    "role_of",
    "row_count",
    "schema_of",
    "seed_for",
    "unpack",
]
