"""Where each shot of a step starts, and how it flies."""

from serried.kernels.kernel import kernel
from serried.kernels.maths import look_rotation, normalize, rotate
from serried.kernels.primitives import cos, sin, sqrt
from serried.kernels.records import Bundle, span
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Quat, Vec2, Vec3


class Volley(Bundle):
    # By shot. `muzzle` comes in the gun's frame, and leaves in the world's.
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)
    muzzle = span(Vec3)
    spread = span(f32)
    speed = span(f32)
    carried = span(Vec3)
    ahead = span(Vec3)
    # By pellet.
    shot = span(i64)
    chance = span(Vec2)
    velocity = span(Vec3)
    facing = span(Quat)


@kernel
def scatter_pellets(volley: Volley, begin: int, end: int) -> None:
    """Evenly over the cap of the sphere that the spread cuts."""
    for at in range(len(volley.position)):
        turn = volley.rotation[at] = normalize(volley.rotation[at])
        volley.muzzle[at] = volley.position[at] + rotate(turn, volley.muzzle[at] * volley.scale[at])
        volley.ahead[at] = rotate(turn, Vec3(0.0, 0.0, -1.0))
    for pellet in range(begin, end):
        at, chance = volley.shot[pellet], volley.chance[pellet]
        half = sin(volley.spread[at] * 0.5)
        drop, around = chance.x * 2.0 * half * half, chance.y * 6.2831853
        across = sqrt(drop * (2.0 - drop))
        way = rotate(volley.rotation[at], Vec3(across * cos(around), across * sin(around), drop - 1.0))
        volley.velocity[pellet], volley.facing[pellet] = (
            way * volley.speed[at] + volley.carried[at],
            look_rotation(way),
        )
