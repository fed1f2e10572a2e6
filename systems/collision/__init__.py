"""Which shapes touch. The step and the queries share one path: collect, pair up, then measure.

`collector` gathers the tables into `shapes`, `broad_phase` pairs them with a `grid` and a `tree`, and
`narrow_phase` turns pairs into `contacts` by the `geometry` of each kind of pair.
"""

from serried.systems.collision.casts import box_cast, capsule_cast, closest_point, sphere_cast
from serried.systems.collision.components import (
    Asleep,
    Body,
    Box,
    Capsule,
    Damping,
    Force,
    GravityScale,
    Group,
    Hull,
    Impulse,
    Layers,
    Locks,
    Sensor,
    Sphere,
    Surface,
)
from serried.systems.collision.crowds import Neighbours
from serried.systems.collision.nearby import Nearby, nearest, neighbours
from serried.systems.collision.overlaps import (
    Overlaps,
    contains_point,
    overlap_box,
    overlap_capsule,
    overlap_sphere,
)
from serried.systems.collision.pairs import overlapping_pairs
from serried.systems.collision.polyhedron import Polyhedron
from serried.systems.collision.rays import AllHits, RayHits, raycast, raycast_all, raycast_any
from serried.systems.collision.reports import ContactBegin, ContactEnd, ContactList, ContactStay, contacts
from serried.systems.collision.scenery import HeightShape, MeshShape, Plane, VoxelShape
from serried.systems.collision.space import Space
from serried.systems.collision.triangles import Triangles

__all__ = [
    "AllHits",
    "Asleep",
    "Body",
    "Box",
    "Capsule",
    "ContactBegin",
    "ContactEnd",
    "ContactList",
    "ContactStay",
    "Damping",
    "Force",
    "GravityScale",
    "Group",
    "HeightShape",
    "Hull",
    "Impulse",
    "Layers",
    "Locks",
    "MeshShape",
    "Nearby",
    "Neighbours",
    "Overlaps",
    "Plane",
    "Polyhedron",
    "RayHits",
    "Sensor",
    "Space",
    "Sphere",
    "Surface",
    "Triangles",
    "VoxelShape",
    "box_cast",
    "capsule_cast",
    "closest_point",
    "contacts",
    "contains_point",
    "nearest",
    "neighbours",
    "overlap_box",
    "overlap_capsule",
    "overlap_sphere",
    "overlapping_pairs",
    "raycast",
    "raycast_all",
    "raycast_any",
    "sphere_cast",
]
