"""Serried: a game and simulation engine. These are all the public names; import it as `sr`."""

from serried.ecs.commands import Commands
from serried.ecs.errors import CompileError, SerriedError, StaleEntityError
from serried.ecs.field_types import (
    EntityId,
    array,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    quat,
    u8,
    u16,
    u32,
    u64,
    vec2,
    vec3,
    vec4,
)
from serried.ecs.fields import field
from serried.ecs.hierarchy import Parent
from serried.ecs.ids import NO_ENTITY, entity_name
from serried.ecs.messages import Inbox
from serried.ecs.parameters import Lookup
from serried.ecs.query import Query
from serried.ecs.randomness import Random
from serried.ecs.resources import Time
from serried.ecs.schema import component, message, resource
from serried.ecs.system import NEVER, Stage, System, system
from serried.ecs.terms import Added, AnyOf, Changed, Read, Removed, With, Without
from serried.ecs.world import World
from serried.kernels.maths import (
    axis_angle,
    clamp_length,
    compose,
    cross,
    distance,
    dot,
    inverse,
    length,
    lerp,
    normalize,
    rotate,
)
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4
from serried.systems.collision.components import Body, Box, Group, Layers, Sensor, Sphere, Surface
from serried.systems.collision.overlaps import (
    Overlaps,
    contains_point,
    overlap_box,
    overlap_sphere,
    overlapping_pairs,
)
from serried.systems.collision.rays import RayHits, raycast
from serried.systems.collision.reports import ContactBegin, ContactEnd, ContactList, ContactStay, contacts
from serried.systems.physics.plugin import Physics
from serried.systems.physics.settings import PhysicsSettings
from serried.systems.transform.components import Transform, Velocity, WorldTransform
from serried.systems.transform.propagation import Transforms, world_transform

__version__ = "0.1.0"

__all__ = [
    "NEVER",
    "NO_ENTITY",
    "Added",
    "AnyOf",
    "Body",
    "Box",
    "Changed",
    "Commands",
    "CompileError",
    "ContactBegin",
    "ContactEnd",
    "ContactList",
    "ContactStay",
    "EntityId",
    "Group",
    "Inbox",
    "Layers",
    "Lookup",
    "Overlaps",
    "Parent",
    "Physics",
    "PhysicsSettings",
    "Quat",
    "Query",
    "Random",
    "RayHits",
    "Read",
    "Removed",
    "Sensor",
    "SerriedError",
    "Sphere",
    "Stage",
    "StaleEntityError",
    "Surface",
    "System",
    "Time",
    "Transform",
    "Transforms",
    "Vec2",
    "Vec3",
    "Vec4",
    "Velocity",
    "With",
    "Without",
    "World",
    "WorldTransform",
    "array",
    "axis_angle",
    "clamp_length",
    "component",
    "compose",
    "contacts",
    "contains_point",
    "cross",
    "distance",
    "dot",
    "entity_name",
    "f32",
    "f64",
    "field",
    "i8",
    "i16",
    "i32",
    "i64",
    "inverse",
    "length",
    "lerp",
    "message",
    "normalize",
    "overlap_box",
    "overlap_sphere",
    "overlapping_pairs",
    "quat",
    "raycast",
    "resource",
    "rotate",
    "system",
    "u8",
    "u16",
    "u32",
    "u64",
    "vec2",
    "vec3",
    "vec4",
    "world_transform",
]
