"""The passes for ball joints with no motor and no limit, which ropes, nets and cloth have by the thousand."""

from __future__ import annotations

from typing import Any

from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, rotate
from serried.kernels.primitives import maximum, minimum, select, sqrt
from serried.kernels.vectors import Vec3
from serried.systems.physics.bodies.inertia import times
from serried.systems.physics.bodies.state import Bodies
from serried.systems.physics.joints.rows import JointBatch, JointBatches, gentle_rate

Lanes = Any


@inline
def point_impulse(batch: JointBatch) -> Lanes:
    return Vec3(batch.impulses[0], batch.impulses[1], batch.impulses[2])


@inline
def _keep(batch: JointBatch, impulse: Lanes) -> None:
    batch.impulses[0], batch.impulses[1], batch.impulses[2] = impulse


@inline
def _effect(batch: JointBatch, way: Vec3) -> Lanes:
    """What an impulse adds to the speed at which the two points part."""
    rows = batch.point
    spin_a = times(batch.diagonal_a, batch.products_a, cross(rows.arm_a, way))
    spin_b = times(batch.diagonal_b, batch.products_b, cross(rows.arm_b, way))
    return (batch.linear_a + batch.linear_b) * way + cross(spin_a, rows.arm_a) + cross(spin_b, rows.arm_b)


@inline
def lay_out_point(
    batch: JointBatch, shift: Lanes, turn_a: Lanes, turn_b: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Returns the impulse on a, its moment on a, and minus its moment on b."""
    rows, ones, arm_a, arm_b = (
        batch.point,
        Vec3(1.0, 1.0, 1.0),
        rotate(turn_a, batch.arm_a),
        rotate(turn_b, batch.arm_b),
    )
    rows.gap, batch.count = batch.apart + shift + (arm_a - arm_b), 3
    arm_b += rows.gap  # As in `lay_out`.
    rows.arm_a, rows.arm_b = arm_a, arm_b
    turning = (dot(arm_a, arm_a) - arm_a * arm_a) * dot(batch.diagonal_a, ones) + (
        dot(arm_b, arm_b) - arm_b * arm_b
    ) * dot(batch.diagonal_b, ones)
    floors = (turning + dot(batch.linear_a + batch.linear_b, ones)) * 1e-6
    x, y, z = (
        _effect(batch, Vec3(1.0, 0.0, 0.0)),
        _effect(batch, Vec3(0.0, 1.0, 0.0)),
        _effect(batch, Vec3(0.0, 0.0, 1.0)),
    )
    first = select(x.x > floors.x, 1.0 / x.x, 0.0)
    yx, zx = x.y * first, x.z * first
    pivot, mixed = y.y - yx * x.y, y.z - yx * x.z
    second = select(pivot > floors.y, 1.0 / pivot, 0.0)
    pivot = z.z - zx * x.z - mixed * second * mixed
    third = select(pivot > floors.z, 1.0 / pivot, 0.0)
    rows.shares, rows.factors, (p, q, r) = (
        Vec3(first, second, third),
        Vec3(yx, zx, mixed * second),
        point_impulse(batch),
    )
    impulse = Vec3(select(first > 0.0, p, 0.0), select(second > 0.0, q, 0.0), select(third > 0.0, r, 0.0))
    _keep(batch, impulse)
    return along_point(batch, impulse)


@inline
def along_point(batch: JointBatch, impulse: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return impulse, cross(batch.point.arm_a, impulse), cross(batch.point.arm_b, impulse)


@inline
def _impulse_for(batch: JointBatch, rate: Lanes) -> Lanes:
    rows = batch.point
    yx, zx, zy = rows.factors
    y = rate.y - yx * rate.x
    z = (rate.z - zx * rate.x - zy * y) * rows.shares.z
    y = y * rows.shares.y - zy * z
    return Vec3(rate.x * rows.shares.x - yx * y - zx * z, y, z)


@inline
def solve_point(
    bodies: Bodies, batches: JointBatches, batch: JointBatch, motion: Any, is_biased: bool
) -> tuple[Lanes, Lanes, Lanes]:
    """Returns the change in what `lay_out_point` does."""
    rows, soft, impulse = batch.point, batches.soft, point_impulse(batch)
    rate = motion[0] - motion[1] + (cross(motion[2], rows.arm_a) - cross(motion[3], rows.arm_b))
    if is_biased:
        worst = maximum(maximum(abs(rows.gap.x), abs(rows.gap.y)), maximum(abs(rows.gap.z), 1e-20))
        bias_rate = minimum(soft.bias_rate, batches.max_speed / worst)
        if bodies.level:
            closing = _impulse_for(batch, rows.gap)
            borne = dot(impulse, impulse) / maximum(dot(closing, closing), 1e-30)
            bias_rate = minimum(bias_rate, gentle_rate(bodies, batches, batch, motion, worst, sqrt(borne)))
        rate = (rate + rows.gap * bias_rate) * soft.mass_scale
    change = -_impulse_for(batch, rate) - impulse * (soft.impulse_scale if is_biased else 0.0)
    _keep(batch, impulse + change)
    return along_point(batch, change)
