"""What lives in a voxel world, and what it reports."""

from serried.ecs import array, component, f32, field, i32, message, resource, u8, vec3
from serried.systems.transform.components import Transform

MAX_DISTANCE = 64
MAX_HALF_EXTENT = 32.0
MAX_STEP_HEIGHT = 16.0
Cell = array(i32, 3)


@resource
class VoxelSettings:
    """It can be changed at any time, and is saved with the world."""

    gravity: vec3 = field((0.0, -9.81, 0.0), min=-1e4, max=1e4)


@component(requires=(Transform,))
class RenderDistance:
    """The chunks within this many of the entity are loaded and drawn."""

    chunks: i32 = field(8, min=0, max=MAX_DISTANCE)


@component(requires=(Transform,))
class VoxelBody:
    """A box around the entity's position that falls, and slides along voxels. It never turns or scales."""

    half_extents: vec3 = field((0.4, 0.9, 0.4), min=0.001, max=MAX_HALF_EXTENT)
    velocity: vec3 = field((0.0, 0.0, 0.0), min=-1e5, max=1e5)
    step_height: f32 = field(0.0, min=0, max=MAX_STEP_HEIGHT)  # It walks up ledges as high as this.
    gravity_scale: f32 = field(1.0, min=-1e3, max=1e3)
    friction: f32 = field(0.0, min=0, max=1e6)  # The speed that it loses in a second on the ground.
    grounded: bool = False
    touching: u8 = 0  # A bit for each of its faces that was stopped in the last step: -x, +x, -y, +y, -z, +z.


@message
class VoxelCollision:
    """To a `VoxelBody`, when one of its faces starts to touch."""

    voxel: Cell = (0, 0, 0)  # type: ignore[valid-type]
    normal: Cell = (0, 0, 0)  # type: ignore[valid-type]
    id: u8 = 0
    speed: f32 = 0.0  # Into the face.
