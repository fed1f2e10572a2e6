"""The kernels that blend what an entity plays into one pose, and turn that into matrices.

An entity's own Animator is evaluated first, then each of its layers is laid over that, and then its goals
bend the result. That much is done in lanes of joints. A joint's matrix waits for its parent's, so matrices
are made in lanes of entities.
"""

from __future__ import annotations

from typing import Any

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, inverse, normalize, rotate
from serried.kernels.primitives import (
    LANES,
    address_in,
    floor_to_int,
    lane_bits,
    maximum,
    record_at,
    scratch,
    select,
    span_at,
)
from serried.kernels.records import Array, KernelArguments, Record, span, wide
from serried.kernels.scalars import f32, f64, i32, i64, u8, u32
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4
from serried.render.animation.clip import MAX_MEMBERS
from serried.render.animation.ik import Goal, solve
from serried.render.animation.sampling import (
    Keys,
    Motion,
    Shares,
    Skeleton,
    as_quat,
    as_row,
    as_vec3,
    cover_of,
    load_rows,
    sample,
    slerp_lanes,
    start_pose,
    store_rows,
    weigh,
)

WORK_POSES = 2 * LANES + 3  # A pose for each lane, as much for their matrices, and three to blend.
BASE, OVERRIDE, ADDITIVE = range(3)


class Playhead(Record):
    """A place in a clip or a blend space."""

    time: f64
    back: f32  # Seconds to take from it.
    speed: f32
    blend: Vec2
    motion: i32  # In `Plays.bound`.
    loop: i32
    is_backward: i32  # Even while it is paused.
    # What `measure` finds.
    before: f64  # The time within the clip,
    cycles: i64  # the whole cycles that the coming step passes,
    after: f64  # and the time at which it ends.
    advanced: f64
    is_finished: u8
    may_send: u8  # Whether it comes near any event.
    heaviest: i32  # Among a blend space's clips, or -1 if none has events.


class Play(Record):
    """One Animator. Its two playheads are at twice its own position: the previous, and then the present."""

    entity: i64
    owner: i64  # The entity whose model it poses.
    mode: i32
    is_running: i32  # Not if its Animator or the owner's Visual is disabled or missing.
    order: i32
    next: i32  # The layer that goes over it, or -1.
    first_goal: i32  # Or -1.
    mask: i32  # In `Plays.bound`, or -1.
    weight: f32  # Of a layer.
    faded: f32  # The weight of the present clip, against the previous.
    previous_weight: f32  # Against the held pose, which lies among these words of `Plays.held`:
    held_start: i32
    held_stop: i32
    # What `measure` finds of root motion, in the model's frame.
    shift: Vec3
    turn: Quat


class Plays(KernelArguments):
    plays = span(Play)
    heads = span(Playhead)
    bound = span(i64)  # By key: the address of a `Motion` or of a mask's `Shares`, or a node.
    held = span(u32)
    goals = span(Goal)
    chosen = span(i64)  # The plays to pose.
    keeps_poses: i64  # Whether to give each play's own pose, and no matrices.
    size: i64  # The rows of each of those.
    palettes = span(Vec4)
    work = span(Vec4)  # `WORK_POSES` for each block.
    grain: i64
    dt: f64


class JointPalette(KernelArguments):
    """The matrices of a palette: each is a node's, times three rows of `binds`."""

    nodes = span(i32)
    binds = span(Vec4)
    needed = span(i32)  # Those nodes and their ancestors, parents first.


class _MatrixLanes(Record):
    x = wide(Vec4)
    y = wide(Vec4)
    z = wide(Vec4)


class _LaneStarts(Record):
    """The first row of each lane's pose, and of its palette."""

    poses = wide(i32)
    palettes = wide(i32)


@inline
def _in_cycle(time: float, duration: float, loop: int) -> tuple[int, float]:
    """The number of whole cycles, and the time within one."""
    cycles = i64(0)
    if loop != 0 and duration > 0.0:
        cycles = i64(floor_to_int(min(max(time / duration, -1e18), 1e18)))
    return cycles, min(max(time - cycles * duration, 0.0), duration)


@inline
def _move_group(skeleton: Skeleton, group: int, pose: Array, other: Array, share: Any, adds: bool) -> None:
    rows = skeleton.groups[group].rows
    own, wanted = load_rows(pose, rows), load_rows(other, rows)
    if skeleton.groups[group].is_rotation:
        moved = slerp_lanes(own, as_row(as_quat(own) * as_quat(wanted)) if adds else wanted, share)
    else:
        moved = own + (wanted if adds else wanted - own) * share
    store_rows(pose, rows, select(share > 0.0, moved, own))


@inline
def _mix(
    skeleton: Skeleton, pose: Array, other: Array, other_cover: Array, share: float, is_layer: bool
) -> None:
    """In a layer, a row without keys has no say. Otherwise it counts as being at rest."""
    cover = cover_of(skeleton, pose)
    for group in range(len(cover)):
        added = other_cover[group].each * share
        cover[group].each = total = cover[group].each * (1.0 - share) + added
        part = added / maximum(total, 1e-30) if is_layer else skeleton.whole[group].each * share
        if lane_bits(total > 0.0) or share >= 1.0:
            _move_group(skeleton, group, pose, other, part, False)


@inline
def _lay_over(skeleton: Skeleton, plays: Plays, play: Play, pose: Array, layer: Array) -> None:
    cover = cover_of(skeleton, layer)
    mask = span_at(Shares, plays.bound[play.mask], len(cover)) if play.mask >= 0 else skeleton.whole
    for group in range(len(cover)):
        share = cover[group].each * mask[group].each * play.weight
        if lane_bits(share > 0.0):
            _move_group(skeleton, group, pose, layer, share, play.mode == ADDITIVE)


@inline
def _travel(motion: Motion, member: int, position: Vec4, rotation: Vec4) -> tuple[Vec3, Quat]:
    """How far the root has moved and turned since the start of a clip, in its parent's frame."""
    start, up = motion.members[member], motion.up
    shift, turn = as_vec3(position) - start.position, Quat(0.0, 0.0, 0.0, 1.0)
    if not motion.vertical:
        shift -= up * dot(shift, up)
    if motion.turns:  # The twist of a swing-twist decomposition.
        whole = as_quat(rotation) * inverse(start.rotation)
        axis = up * dot(Vec3(whole.x, whole.y, whole.z), up)
        if dot(axis, axis) + whole.w * whole.w > 1e-10:
            turn = normalize(Quat(axis.x, axis.y, axis.z, whole.w))
    return shift, turn


@inline
def _evaluate(
    skeleton: Skeleton, plays: Plays, head: Playhead, is_layer: bool, pose: Array, spare: Array
) -> None:
    motion, weights = record_at(Motion, plays.bound[head.motion]), scratch(f32, MAX_MEMBERS)
    rate, total = weigh(motion, head.blend, weights), f32(0.0)
    _, time = _in_cycle(head.time - head.back * rate, motion.duration, head.loop)
    for member in range(len(motion.members)):
        if not weights[member] > 0.0:
            continue
        into, clip = spare if total > 0.0 else pose, motion.members[member]
        keys = record_at(Keys, clip.keys)
        start_pose(skeleton, keys, into)
        sample(keys, f32(time * clip.duration if motion.is_space else time), into)
        if motion.root >= 0:
            row = 3 * motion.root
            shift, turn = _travel(motion, member, into[row], into[row + 1])
            into[row] -= Vec4(shift.x, shift.y, shift.z, 0.0)
            into[row + 1] = as_row(inverse(turn) * as_quat(into[row + 1]))
        if total > 0.0:
            _mix(
                skeleton,
                pose,
                spare,
                cover_of(skeleton, spare),
                weights[member] / (total + weights[member]),
                is_layer,
            )
        total += weights[member]


@inline
def _held_pose(skeleton: Skeleton, plays: Plays, play: Play) -> int:
    """Its address, or 0. One that was held for another model or another kind of layer does not count."""
    words = 4 * (len(skeleton.rest) if play.mode == BASE else skeleton.stride)
    for at in range(play.held_start, play.held_stop - words):
        if i64(plays.held[at]) == skeleton.fingerprint ^ play.mode:
            return address_in(plays.held, at + 1)
    return 0


@inline
def _row_times(row: Vec4, x: Vec4, y: Vec4, z: Vec4) -> Vec4:
    """A row of the product of two affine matrices."""
    part = x * row.x + y * row.y + z * row.z
    return Vec4(part.x, part.y, part.z, part.w + row.w)


@inline
def _from_row(rows: Array, first: int) -> Array:
    return span_at(Vec4, address_in(rows, first), len(rows) - first)


@inline
def _fill_palettes(
    skeleton: Skeleton, slots: JointPalette, poses: Array, starts: _LaneStarts, room: int, palettes: Array
) -> None:
    parents, nodes, binds = skeleton.parents, slots.nodes, slots.binds
    matrices, node_rows = span_at(_MatrixLanes, room, len(parents)), 3 * len(parents)
    for at in range(len(slots.needed)):
        node = i64(slots.needed[at])
        p = load_rows(_from_row(poses, 3 * node), starts.poses)
        q = load_rows(_from_row(poses, 3 * node + 1), starts.poses)
        s = load_rows(_from_row(poses, 3 * node + 2), starts.poses) * 2.0
        x = Vec4(
            (0.5 - q.y * q.y - q.z * q.z) * s.x,
            (q.x * q.y - q.z * q.w) * s.y,
            (q.x * q.z + q.y * q.w) * s.z,
            p.x,
        )
        y = Vec4(
            (q.x * q.y + q.z * q.w) * s.x,
            (0.5 - q.x * q.x - q.z * q.z) * s.y,
            (q.y * q.z - q.x * q.w) * s.z,
            p.y,
        )
        z = Vec4(
            (q.x * q.z - q.y * q.w) * s.x,
            (q.y * q.z + q.x * q.w) * s.y,
            (0.5 - q.x * q.x - q.y * q.y) * s.z,
            p.z,
        )
        own = matrices[node]
        if parents[node] < 0:
            own.x, own.y, own.z = x, y, z
        else:
            above = matrices[parents[node]]
            own.x = _row_times(above.x, x, y, z)
            own.y = _row_times(above.y, x, y, z)
            own.z = _row_times(above.z, x, y, z)
    for slot in range(len(nodes)):
        own, row = matrices[nodes[slot]], 3 * slot
        a, b, c = binds[row], binds[row + 1], binds[row + 2]
        store_rows(_from_row(palettes, row), starts.palettes, _row_times(own.x, a, b, c))
        store_rows(_from_row(palettes, row + 1), starts.palettes, _row_times(own.y, a, b, c))
        store_rows(_from_row(palettes, row + 2), starts.palettes, _row_times(own.z, a, b, c))
    for row in range(node_rows, len(skeleton.rest)):
        weights = load_rows(_from_row(poses, row), starts.poses)
        store_rows(_from_row(palettes, len(binds) + row - node_rows), starts.palettes, weights)


@inline
def _blend_plays(skeleton: Skeleton, plays: Plays, lowest: int, result: Array, room: int) -> None:
    stride, at = skeleton.stride, lowest
    layer, previous = span_at(Vec4, room, stride), span_at(Vec4, room + 16 * stride, stride)
    spare = span_at(Vec4, room + 32 * stride, stride)
    while at >= 0:
        play = plays.plays[at]
        is_layer, own = play.mode != BASE, result if at == lowest else layer
        for side in range(0 if play.faded < 1.0 else 1, 2 if play.faded > 0.0 else 1):
            into = own if side or not play.faded > 0.0 else previous
            _evaluate(skeleton, plays, plays.heads[2 * at + side], is_layer, into, spare)
            address = address_in(previous, 0) if side else _held_pose(skeleton, plays, play)
            share = 1.0 - (play.faded if side else play.previous_weight)
            if address != 0 and share > 0.0:
                other = span_at(Vec4, address, stride)
                cover = cover_of(skeleton, other) if side or is_layer else skeleton.whole
                _mix(skeleton, into, other, cover, share, is_layer)
        if at != lowest:
            _lay_over(skeleton, plays, play, result, layer)
        at = i64(play.next)


@kernel
def pose(skeleton: Skeleton, slots: JointPalette, plays: Plays, begin: int, end: int) -> None:
    stride, size, starts = skeleton.stride, plays.size, scratch(_LaneStarts, 1)[0]
    work = _from_row(plays.work, begin // plays.grain * WORK_POSES * stride)
    for first in range(begin, end, LANES):
        count = min(LANES, end - first)
        for lane in range(count):
            at, result = plays.chosen[first + lane], span_at(Vec4, address_in(work, lane * stride), stride)
            _blend_plays(skeleton, plays, at, result, address_in(work, 2 * LANES * stride))
            if plays.keeps_poses:
                for row in range(size):
                    plays.palettes[(first + lane) * size + row] = result[row]
            goal = i64(plays.plays[at].first_goal)
            while goal >= 0:
                solve(skeleton, plays.goals[goal], result)
                goal = i64(plays.goals[goal].next)
        if not plays.keeps_poses:
            for lane in range(LANES):
                starts.poses[lane], starts.palettes[lane] = (
                    min(lane, count - 1) * stride,
                    min(lane, count - 1) * size,
                )
            palettes = _from_row(plays.palettes, first * size)
            _fill_palettes(skeleton, slots, work, starts, address_in(work, LANES * stride), palettes)


@inline
def _then(first: tuple[Vec3, Quat], second: tuple[Vec3, Quat]) -> tuple[Vec3, Quat]:
    return first[0] + rotate(first[1], second[0]), normalize(first[1] * second[1])


@inline
def _undone(travel: tuple[Vec3, Quat]) -> tuple[Vec3, Quat]:
    return -rotate(inverse(travel[1]), travel[0]), inverse(travel[1])


@inline
def _stride(motion: Motion, member: int, head: Playhead) -> tuple[Vec3, Quat]:
    """How one clip moves the model's origin in a step, in the frame of the root's parent."""
    clip, rows = motion.members[member], scratch(Vec4, 6)
    before, cycles, after = head.before, head.cycles, head.after
    for at in range(3):
        time = before if at == 0 else after if at == 1 else motion.duration
        into = span_at(Vec4, address_in(rows, 2 * at), 2)
        into[0], into[1] = Vec4(clip.position.x, clip.position.y, clip.position.z, 0.0), as_row(clip.rotation)
        sample(record_at(Keys, clip.root_keys), f32(time * clip.duration if motion.is_space else time), into)
    travel, cycle = (
        _undone(_travel(motion, member, rows[0], rows[1])),
        _travel(motion, member, rows[4], rows[5]),
    )
    if cycles < 0:
        cycle, cycles = _undone(cycle), -cycles
    while cycles > 0:  # A power, by squaring.
        if cycles & 1:
            travel = _then(travel, cycle)
        cycle, cycles = _then(cycle, cycle), cycles >> 1
    shift, turn = _then(travel, _travel(motion, member, rows[2], rows[3]))
    lever = motion.origin - clip.position
    return shift + (rotate(turn, lever) - lever), turn


@inline
def _advance(motion: Motion, head: Playhead, step: float, is_present: bool) -> None:
    _, before = _in_cycle(head.time, motion.duration, head.loop)
    cycles, after = _in_cycle(before + step, motion.duration, head.loop)
    head.before, head.cycles, head.after = before, cycles, after
    head.advanced = after - before if is_present and not head.loop else step
    head.is_finished = not head.loop and (after <= 0.0 if head.is_backward else after >= motion.duration)
    may_send = cycles != 0 and len(motion.marks) > 0
    for at in range(len(motion.marks)):
        may_send |= min(before, after) <= motion.marks[at] <= max(before, after)
    head.may_send = may_send and head.advanced != 0.0


@kernel
def measure(plays: Plays, begin: int, end: int) -> None:
    """Where the coming step takes each playhead and, if there is root motion, the model."""
    weights = scratch(f32, MAX_MEMBERS)
    for at in range(begin, end):
        play, shift, sine, cosine = plays.plays[at], Vec3(0.0, 0.0, 0.0), f32(0.0), f32(0.0)
        for side in range(2):
            head = plays.heads[2 * at + side]
            motion = record_at(Motion, plays.bound[head.motion])
            _advance(motion, head, plays.dt * head.speed * weigh(motion, head.blend, weights), side == 1)
            head.heaviest = 0 if motion.is_space and len(motion.marks) else -1
            share = play.faded if side else (1.0 - play.faded) * play.previous_weight
            for member in range(len(motion.members)):
                if head.heaviest >= 0 and weights[member] > weights[head.heaviest]:
                    head.heaviest = member
                weight = weights[member] * share
                if motion.root >= 0 and weight > 0.0:
                    moved, turn = _stride(motion, member, head)
                    shift += (motion.x * moved.x + motion.y * moved.y + motion.z * moved.z) * weight
                    signed = -weight if turn.w < 0.0 else weight
                    sine += dot(Vec3(turn.x, turn.y, turn.z), motion.up) * signed
                    cosine += turn.w * signed - weight
        play.shift, play.turn = shift, normalize(Quat(0.0, sine, 0.0, 1.0 + cosine))
