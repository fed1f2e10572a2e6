"""A tween is an entity, so it is saved and rewound with the world."""

from __future__ import annotations

from serried.ecs import NO_ENTITY, EntityId, component, f32, f64, field, i32, i64, message, resource, u8, vec4
from serried.ecs.plugin import Field, Schema, seed_for

# The values of `Tweening.state`. The last three last only within a step.
WAITING, RUNNING, BEGINNING, FINISHED, DROPPED = range(5)
# The bits of `Tweening.flags`, above the four that say which of the numbers it writes.
LANES, YOYO, REAL_TIME, RELATIVE, HAS_START = 15, 16, 32, 64, 128


@component
class Tweening:
    """Moves up to four float32 of one field, or one number of any other type.

    Such a number is the sum of the first three parts of `start` or `end`, which holds any float64 in range.
    """

    target: EntityId = NO_ENTITY  # None for a resource.
    key: i64 = 0  # Stands for the class and the field. See `key_of`.
    first: i32 = field(0, min=0)  # Among the field's numbers.
    start: vec4 = (0.0, 0.0, 0.0, 0.0)
    end: vec4 = (0.0, 0.0, 0.0, 0.0)
    angle: f32 = 0.0  # Between them, for a rotation.
    time: f64 = 0.0  # Into this loop. It is negative during the delay.
    seconds: f32 = field(0.0, min=0)
    loops: i32 = field(1, min=0)  # That are left, with this one; 0 has no end.
    ease: u8 = 0
    flags: u8 = 0
    state: u8 = WAITING
    is_returning: bool = False
    after: EntityId = NO_ENTITY  # It waits for as long as this is alive.
    order: i64 = 0  # Of two that begin together on one number, the higher wins.


@resource
class TweenCount:
    """How many calls have made tweens."""

    made: i64 = 0


@message
class TweenFinished:
    """Sent to an entity when a tween of it has run to its end. `tween` is one of that `Tween`'s `ids`."""

    tween: EntityId = NO_ENTITY


def key_of(schema: Schema, field: Field) -> int:
    """A number, so that a column holds it, and made from the names, so that a save does."""
    return seed_for(schema.role, schema.name, field.name)


def keys_of(schema: Schema, field: Field) -> set[int]:
    """With those of its earlier names."""
    names = field.name, *field.options.renamed_from
    return {
        seed_for(schema.role, owner, name) for owner in (schema.name, *schema.old_names) for name in names
    }


def can_be_tweened(schema: Schema, field: Field) -> bool:
    kind = field.type
    is_number = kind.dtype.kind in "iuf" and not (
        kind.choices or kind.asset or kind.name.startswith("EntityId")
    )
    return is_number and not schema.frozen
