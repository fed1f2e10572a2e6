"""The shapes that can be static or kinematic, and not dynamic."""

from serried.ecs.field_types import vec3
from serried.ecs.fields import field
from serried.ecs.schema import component
from serried.systems.collision.components import MAX_SIZE, Box, Capsule, Hull, Sphere
from serried.systems.collision.triangles import Triangles
from serried.systems.transform.components import Transform
from serried.systems.volumes import Heightmap, Voxels


@component(requires=(Transform,))
class Plane:
    """All that is behind a plane through the entity's origin."""

    normal: vec3 = field((0.0, 1.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)


@component(requires=(Transform,))
class MeshShape:
    """Triangles in the entity's frame, which stop bodies from both sides."""

    triangles: Triangles | str | None = None


@component(requires=(Transform,))
class HeightShape:
    """Ground in the entity's frame."""

    heightmap: Heightmap | str | None = None


@component(requires=(Transform,))
class VoxelShape:
    """The solid voxels, each a unit cube in the entity's frame."""

    voxels: Voxels | str | None = None


# Every kind of shape, in the order of their records.
SHAPES = Box, Capsule, Hull, Plane, MeshShape, HeightShape, VoxelShape, Sphere
