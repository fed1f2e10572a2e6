"""Naming the entity and field at fault, once a kernel has reported that there is one.

Arithmetic on a column in place is not checked, so this is where a NaN made by a system comes to light.
"""

import numpy as np

from serried.ecs import World, entity_name
from serried.ecs.errors import InvalidValue, SerriedError
from serried.ecs.plugin import Rejection, schema_of
from serried.kernels.records import Array
from serried.systems.collision.components import (
    MAX_SIZE,
    MAX_SPEED,
    Body,
    Conveyor,
    Damping,
    Force,
    GravityScale,
    Impulse,
    OneWay,
    Surface,
)
from serried.systems.collision.shapes.kinds import SHAPES
from serried.systems.collision.shapes.plane import Plane
from serried.systems.transform.components import Transform, Velocity

_CHECKED = *SHAPES, Body, Surface, Conveyor, OneWay, Force, Impulse, Damping, GravityScale


def fault_among(world: World, suspects: Array) -> SerriedError:
    """The error for the first bad value of these entities or their ancestors."""
    family = world.lineage(suspects)[0]
    for component in Transform, Velocity, *_CHECKED:
        ids = family[world.is_enabled(family, component)]
        values = world.read(ids, component)  # This raises for a number that is no asset's.
        try:
            for field in schema_of(component).fields:
                if field.asset:
                    continue
                column = field.convert(getattr(values, field.name), len(ids))
                if component is Plane and not (is_aimed := column.any(axis=1)).all():
                    raise Rejection(field, InvalidValue, "must not be zero", int(is_aimed.argmin()))
                if component is Velocity:
                    speeds = np.linalg.norm(column.astype(np.float64), axis=1)
                    if (speeds > MAX_SPEED * 0.999).any():
                        reason = f"is {speeds.max():.3g} long, past the limit of {MAX_SPEED:g}"
                        raise Rejection(field, InvalidValue, reason, int(speeds.argmax()))
        except Rejection as rejection:
            return rejection.about_entities(ids)
    scales = np.abs(world.read(family[world.has(family, Transform)], Transform).scale).max(axis=1)
    worst = family[world.has(family, Transform)][scales.argmax()]
    return InvalidValue(
        f"entity {entity_name(worst)}: with Transform.scale, offsets and spin applied, a shape is larger "
        f"than {MAX_SIZE:g} m or faster than {MAX_SPEED:g} m/s"
    )
