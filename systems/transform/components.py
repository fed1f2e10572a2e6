"""Position, orientation and motion. Metres, seconds and radians; right-handed, y up, -z forward."""

from serried.ecs import component, quat, vec3


@component
class Transform:
    """An entity's place: in the world or, if it has a `Parent`, in the parent's frame."""

    position: vec3 = (0.0, 0.0, 0.0)
    rotation: quat = (0.0, 0.0, 0.0, 1.0)
    scale: vec3 = (1.0, 1.0, 1.0)


@component
class Fixture:
    """A child that is given no `WorldTransform`, so that any number of them cost nothing in a step."""


@component(frozen=True)
class WorldTransform:
    """A child's place in the world as of the last step. The `Transforms` plugin adds and updates it."""

    position: vec3 = (0.0, 0.0, 0.0)
    rotation: quat = (0.0, 0.0, 0.0, 1.0)
    scale: vec3 = (1.0, 1.0, 1.0)


@component
class Velocity:
    """Metres and radians per second, along the world's axes. The `Physics` plugin moves an entity by it."""

    linear: vec3 = (0.0, 0.0, 0.0)
    angular: vec3 = (0.0, 0.0, 0.0)
