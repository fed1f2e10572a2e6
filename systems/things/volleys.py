"""What guns fire in a step, and how each pellet of it flies."""

from serried.kernels.kernel import kernel
from serried.kernels.maths import look_rotation, rotate
from serried.kernels.primitives import cos, scratch, sin, sqrt
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.splitmix import Stream
from serried.kernels.vectors import Quat, Vec3
from serried.systems.things.locality import SPREADING, WorldClocks
from serried.systems.things.work_lists import WorkList


class _Salvo(Record):
    """What one gun fires in a step, in the world's frame."""

    entity: i64
    base: i64
    team: i32
    shots: i32
    pellets: i32  # In all.
    spread: f32
    speed: f32
    muzzle: Vec3
    rotation: Quat
    ahead: Vec3
    carried: Vec3
    kick: Vec3


class Salvos(WorkList, KernelArguments):
    used = span(i64)
    records = span(_Salvo)


class Volley(KernelArguments):
    """A resource of scratch memory: some salvos, and a row for each of their pellets."""

    salvos = span(_Salvo)
    gun = span(i64)
    source = span(i64)
    team = span(i32)
    position = span(Vec3)
    rotation = span(Quat)
    velocity = span(Vec3)


@kernel
def scatter_pellets(volley: Volley, clocks: WorldClocks, begin: int, end: int) -> None:
    """Evenly over the cap of the sphere that the spread cuts."""
    stream, row = scratch(Stream, 1)[0], 0
    for at in range(begin, end):
        salvo = volley.salvos[at]
        half = sin(salvo.spread * 0.5)
        clocks.start(stream, salvo.entity, SPREADING)
        for _ in range(salvo.pellets):
            drop, around = f32(stream.random()) * 2.0 * half * half, f32(stream.random()) * 6.2831853
            across = sqrt(drop * (2.0 - drop))
            way = rotate(salvo.rotation, Vec3(across * cos(around), across * sin(around), drop - 1.0))
            volley.gun[row], volley.source[row], volley.team[row] = salvo.entity, salvo.base, salvo.team
            volley.position[row], volley.rotation[row] = salvo.muzzle, look_rotation(way)
            volley.velocity[row] = way * salvo.speed + salvo.carried
            row += 1
