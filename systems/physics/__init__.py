"""Moving bodies, and keeping them apart or together.

`plugin` has the systems, each of which is one call of a driver in `pipeline`. In `solver`, `graph` colours
the contacts so that those of one colour share no body, each colour is packed into batches of lanes, and the
passes hold the arithmetic. `islands` puts bodies to sleep, and `waking` wakes them.
"""

from serried.systems.physics.bodies.impulses import MassProperties, apply_impulse, mass_properties
from serried.systems.physics.joints.components import (
    BallJoint,
    DistanceJoint,
    FixedJoint,
    HingeJoint,
    IgnoreCollision,
    JointBroken,
    JointEffort,
    JointState,
    SliderJoint,
    WheelJoint,
)
from serried.systems.physics.plugin import Physics
from serried.systems.physics.push_out import PushOut, make_movable
from serried.systems.physics.settings import PhysicsSettings

__all__ = [
    "BallJoint",
    "DistanceJoint",
    "FixedJoint",
    "HingeJoint",
    "IgnoreCollision",
    "JointBroken",
    "JointEffort",
    "JointState",
    "MassProperties",
    "Physics",
    "PhysicsSettings",
    "PushOut",
    "SliderJoint",
    "WheelJoint",
    "apply_impulse",
    "make_movable",
    "mass_properties",
]
