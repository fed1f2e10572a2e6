"""Entities that are made of voxels or heights."""

from serried.ecs import NO_ENTITY, EntityId, component, f32, field, i32, message
from serried.systems.transform.components import Transform
from serried.systems.volumes.volume import Volume


@component(requires=(Transform,))
class Terrain:
    """Voxels or a heightmap in the entity's frame. It is drawn, and `Terrains` gives it a collider.

    With a `Body`, its `SparseVoxels` move as one rigid thing.
    """

    data: Volume | None = None


@component
class TerrainPart:
    """One of the boxes that a moving `Terrain` collides as."""


@component(requires=(Terrain,))
class Crumbling:
    """A piece of this voxel terrain that loses the ground becomes an entity with a `Terrain` and a `Body`.

    Solid voxels hold together by their faces. On a `Body`, the largest piece stays and the others come off.
    """

    ground_level: i32 = 0  # Voxels at this y or lower, in its own frame, are the ground.
    density: f32 = field(1000.0, min=1e-6, max=1e9)
    max_voxels: i32 = field(50_000, min=1, max=1 << 24)  # A larger piece holds itself up.


@message
class Crumbled:
    """To a `Crumbling` entity, for each piece that comes off it."""

    debris: EntityId = NO_ENTITY
    count: i32 = 0
