"""Moving bodies, and keeping them apart or together.

The solver takes substeps with soft contacts, warm starts and speculative contacts (Catto, "Solver2D", 2024).
`graph` colours the contacts so that those of one colour share no body, `batches` packs each colour into
lanes, `passes` holds the arithmetic, `bodies` moves data from and to the tables, and `solver` runs it all.
That much serves plain spheres. `inertia`, `rigid` and the `manifold_` and `joint_` files serve the rest.
"""

from serried.systems.physics.impulses import MassProperties, apply_impulse, mass_properties
from serried.systems.physics.joints import (
    BallJoint,
    DistanceJoint,
    FixedJoint,
    HingeJoint,
    JointBroken,
    JointState,
    SliderJoint,
)
from serried.systems.physics.plugin import Physics
from serried.systems.physics.settings import PhysicsSettings

__all__ = [
    "BallJoint",
    "DistanceJoint",
    "FixedJoint",
    "HingeJoint",
    "JointBroken",
    "JointState",
    "MassProperties",
    "Physics",
    "PhysicsSettings",
    "SliderJoint",
    "apply_impulse",
    "mass_properties",
]
