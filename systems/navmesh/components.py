"""What the entities of a world add to its navigation meshes, and keep out of them."""

from serried.ecs import component, f32, field, vec3


@component
class NavLink:
    """A way from `start` to `end` that the floor does not give, such as a jump or a door.

    Both are in the world's frame. A link with an end that is off the mesh is not used.
    """

    start: vec3 = field((0.0, 0.0, 0.0), min=-1e6, max=1e6)
    end: vec3 = field((0.0, 0.0, 0.0), min=-1e6, max=1e6)
    both_ways: bool = True
    open: bool = True
    jump: f32 = field(0.0, min=0, max=1e3)  # How far above the higher end an agent leaps. With 0 it walks.
    cost: f32 = field(0.0, min=0, max=1e6)  # Metres that are added to its length, when ways are compared.


@component
class NavIgnored:
    """Keeps an entity's shapes, and those of its parts, out of navigation meshes."""
