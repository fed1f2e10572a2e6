"""From the tables to the solver's slots, and back. What needs an inertia tensor is passed on to `rigid`."""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import axis_angle, dot, length, normalize
from serried.kernels.primitives import prefetch, walking
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.collision.geometry.convex import ZERO, is_finite, is_rotation
from serried.systems.collision.proxies import is_sane_speed
from serried.systems.collision.scene import blame
from serried.systems.collision.tables import parent_of, world_pose
from serried.systems.physics.bodies.rigid import load_rigid, store_rigid
from serried.systems.physics.bodies.runs import Runs
from serried.systems.physics.bodies.state import Bodies, advance_row, is_plain, packed, slot_in, vector_of

_AHEAD = 16


@inline
def _fetch(bodies: Bodies, slot: int) -> None:
    prefetch(bodies.linear, slot)
    prefetch(bodies.angular, slot)
    prefetch(bodies.shift, slot)


@inline
def _note_frame(bodies: Bodies, index: int) -> bool:
    inertia, parent = bodies.inertias[index], parent_of(bodies.scene.tables, index)
    _, rotation, inertia.frame_scale = (
        world_pose(bodies.scene.tables, parent)
        if parent >= 0
        else (ZERO, Quat(0.0, 0.0, 0.0, 1.0), ZERO + 1.0)
    )
    inertia.frame = normalize(rotation)
    return is_rotation(rotation) and is_finite(inertia.frame_scale)


@kernel
def load_bodies(bodies: Bodies, begin: int, end: int) -> int:
    """Returns how many rows are unusable."""
    unusable, has_rigid, arms = 0, False, bodies.scene.shapes.arms
    for movers in walking(Runs, bodies.moving, begin, end):
        for row in range(len(movers.entity)):
            _fetch(bodies, slot_in(bodies, movers, min(row + _AHEAD, len(movers.entity) - 1)))
            linear, angular, index = movers.linear[row], movers.angular[row], movers.entity[row] & INDEX_MASK
            mass, slot = movers.mass[row] if len(movers.mass) else 1.0, slot_in(bodies, movers, row)
            is_usable = is_sane_speed(linear) & is_sane_speed(angular) & is_finite(movers.position[row])
            if dot(angular, angular) > 0.0:
                is_usable &= is_rotation(movers.rotation[row])
            if len(movers.linear_damping) and len(movers.mass):
                is_usable &= movers.linear_damping[row] >= 0.0 and movers.angular_damping[row] >= 0.0
            if not (
                is_usable and 1e-9 <= mass <= 1e18 and (not movers.is_child or _note_frame(bodies, index))
            ):
                unusable += blame(bodies.scene, movers.entity[row])
            has_rigid |= (0 < slot < bodies.rigid_slots) or not is_plain(bodies, movers, row, slot)
            if slot:
                arm = arms[index] if arms[index] > 1e-6 else 0.0
                bodies.linear[slot] = packed(linear, 1.0 / mass)
                bodies.angular[slot] = packed(angular, 2.5 / (mass * arm * arm) if arm else 0.0)
                bodies.shift[slot] = Vec4(0.0, 0.0, 0.0, arm)
    return load_rigid(bodies, begin=begin, end=end) if has_rigid and not unusable else unusable


@inline
def _turn(half: Vec3) -> Quat:
    """By twice this vector, and not of unit length. For a small one, a series for x / tan(x) is exact."""
    squared = dot(half, half)
    if squared > 0.09:
        return axis_angle(half, 2.0 * length(half))
    return Quat(half.x, half.y, half.z, 1.0 - squared * (1 / 3 + squared * (1 / 45 + squared * (2 / 945))))


@kernel
def store_bodies(bodies: Bodies, begin: int, end: int) -> None:
    """A plain sphere is turned by its last spin."""
    has_rigid = False
    for movers in walking(Runs, bodies.moving, begin, end):
        gain = bodies.gravity * (bodies.dt if len(movers.mass) else 0.0)
        # What the substeps would add up to, so that coming near another body does not change a path.
        fall = gain * (0.5 * (bodies.dt + bodies.substep))
        for row in range(len(movers.entity)):
            _fetch(bodies, slot_in(bodies, movers, min(row + _AHEAD, len(movers.entity) - 1)))
            slot = slot_in(bodies, movers, row)
            if not is_plain(bodies, movers, row, slot):
                has_rigid = True
                continue
            if slot:
                shift, movers.linear[row] = vector_of(bodies.shift[slot]), vector_of(bodies.linear[slot])
                movers.angular[row] = vector_of(bodies.angular[slot])
            else:
                shift = movers.linear[row] * bodies.dt + fall
                movers.linear[row] += gain
            spin = movers.angular[row]
            is_turned = dot(spin, spin) > 0.0
            turn = _turn(spin * (0.5 * bodies.dt)) if is_turned else Quat(0.0, 0.0, 0.0, 1.0)
            advance_row(bodies, movers, row, shift, turn, is_turned)
    if has_rigid:
        store_rigid(bodies, begin=begin, end=end)
