"""Which shapes touch. One `world`, kept from step to step, serves the step, the queries and the characters.

`sync` keeps its `proxies` in step with the tables. `broad` pairs them, `narrow` turns pairs into `contacts`
by the `geometry` of their `shapes`, and `queries` searches their trees.
"""

from serried.systems.collision.components import (
    Asleep,
    Body,
    Conveyor,
    Damping,
    Force,
    GravityScale,
    Group,
    Impulse,
    Layers,
    Locks,
    OneWay,
    Sensor,
    Surface,
)
from serried.systems.collision.contacts.events import (
    ContactBegin,
    ContactEnd,
    ContactList,
    ContactStay,
    contacts,
)
from serried.systems.collision.queries.nearby import Nearby, nearest, neighbours
from serried.systems.collision.queries.neighbours import Neighbours
from serried.systems.collision.queries.overlap import (
    Overlaps,
    contains_point,
    overlap_box,
    overlap_capsule,
    overlap_sphere,
)
from serried.systems.collision.queries.pairs import overlapping_pairs
from serried.systems.collision.queries.point_grid import Neighbour
from serried.systems.collision.queries.rays.casts import AllHits, RayHits, raycast, raycast_all, raycast_any
from serried.systems.collision.queries.shape_cast import box_cast, capsule_cast, closest_point, sphere_cast
from serried.systems.collision.queries.shape_distance import ShapeGaps, shape_distance
from serried.systems.collision.queries.space import Hit, Space
from serried.systems.collision.shapes.box import Box
from serried.systems.collision.shapes.capsule import Capsule
from serried.systems.collision.shapes.cylinder import Cylinder
from serried.systems.collision.shapes.decomposition import convex_parts
from serried.systems.collision.shapes.heightmap import HeightShape
from serried.systems.collision.shapes.hull import Hull
from serried.systems.collision.shapes.mesh import MeshShape
from serried.systems.collision.shapes.plane import Plane
from serried.systems.collision.shapes.polygon import polygon_parts, polyline_strip
from serried.systems.collision.shapes.polyhedron import Polyhedron
from serried.systems.collision.shapes.sphere import Sphere
from serried.systems.collision.shapes.triangle_mesh import Triangles
from serried.systems.collision.shapes.voxels import VoxelShape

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
    "Conveyor",
    "Cylinder",
    "Damping",
    "Force",
    "GravityScale",
    "Group",
    "HeightShape",
    "Hit",
    "Hull",
    "Impulse",
    "Layers",
    "Locks",
    "MeshShape",
    "Nearby",
    "Neighbour",
    "Neighbours",
    "OneWay",
    "Overlaps",
    "Plane",
    "Polyhedron",
    "RayHits",
    "Sensor",
    "ShapeGaps",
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
    "convex_parts",
    "nearest",
    "neighbours",
    "overlap_box",
    "overlap_capsule",
    "overlap_sphere",
    "overlapping_pairs",
    "polygon_parts",
    "polyline_strip",
    "raycast",
    "raycast_all",
    "raycast_any",
    "shape_distance",
    "sphere_cast",
]
