"""How plain Python becomes machine code, and how that code runs on several threads.

Only `frontend/` and `backend/` import numba, and only when something has to be compiled. Otherwise a program
loads object code and never pays for the compiler.
"""

from serried.kernels.maths import (
    axis_angle,
    clamp_length,
    compose,
    cross,
    distance,
    dot,
    inverse,
    length,
    lerp,
    look_rotation,
    normalize,
    rotate,
)
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4

__all__ = [
    "Quat",
    "Vec2",
    "Vec3",
    "Vec4",
    "axis_angle",
    "clamp_length",
    "compose",
    "cross",
    "distance",
    "dot",
    "inverse",
    "length",
    "lerp",
    "look_rotation",
    "normalize",
    "rotate",
]
