"""The kernels that blend what an entity plays into one pose, and turn that into matrices.

An entity's own Animator is evaluated first, then each of its layers is laid over that, and then its goals
bend the result. Each node's three rows are at last replaced by those of its matrix in the model's frame.
"""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, inverse, normalize, rotate
from serried.kernels.primitives import address_in, floor_to_int, record_at, scratch, span_at
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import f32, f64, i32, i64, u32
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4
from serried.render.animation.clip import MAX_MEMBERS
from serried.render.animation.ik import Goal, solve
from serried.render.animation.sampling import (
    Keys,
    Motion,
    Skeleton,
    as_quat,
    as_row,
    as_vec3,
    sample,
    slerp,
    weigh,
)

GRAIN = 32
WORK_POSES = 4
BASE, OVERRIDE, ADDITIVE = range(3)


class Playhead(Record):
    """A place in a clip or a blend space."""

    time: f64
    back: f32  # Seconds to take from it.
    speed: f32
    blend: Vec2
    motion: i32  # In `Plays.bound`.
    loop: i32
    # What `measure` finds.
    duration: f64
    rate: f64  # Of `time`, at a speed of 1.
    heaviest: i32


class Play(Record):
    """One Animator. Its two playheads are at twice its own position: the previous, and then the present."""

    entity: i64
    owner: i64  # The entity whose model it poses.
    mode: i32
    order: i32
    next: i32  # The layer that goes over it, or -1.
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
    bound = span(i64)  # The addresses of `Motion`s, and of masks with a weight for each row.
    held = span(u32)
    goals = span(Goal)
    goal_starts = span(i64)  # By play, and one more. It is empty if there are no goals.
    chosen = span(i64)  # The plays to pose.
    keeps_poses: i64  # Whether to give each play's own pose, and no matrices.
    palettes = span(Vec4)
    work = span(Vec4)  # `WORK_POSES` for each block.
    dt: f64


class JointPalette(KernelArguments):
    """The matrices of a palette: each is a node's, times three rows of `binds`."""

    nodes = span(i32)
    binds = span(Vec4)


@inline
def _in_cycle(time: float, duration: float, loop: int) -> tuple[int, float]:
    """The number of whole cycles, and the time within one."""
    cycles = i64(0)
    if loop != 0 and duration > 0.0:
        cycles = i64(floor_to_int(min(max(time / duration, -1e18), 1e18)))
    return cycles, min(max(time - cycles * duration, 0.0), duration)


@inline
def _cover(skeleton: Skeleton, pose: Array) -> Array:
    """A layer's pose is followed by the share that it has in each row. A row with none holds garbage."""
    return span_at(f32, address_in(pose, len(skeleton.rest)), len(skeleton.rest))


@inline
def _mix(skeleton: Skeleton, pose: Array, other: Array, share: float, is_layer: bool) -> None:
    node_rows = 3 * len(skeleton.parents)
    if is_layer:
        cover, other_cover = _cover(skeleton, pose), _cover(skeleton, other)
        for row in range(len(skeleton.rest)):
            kept, added = cover[row] * (1.0 - share), other_cover[row] * share
            cover[row] = kept + added
            if added > 0.0:
                if not kept > 0.0:
                    pose[row] = other[row]
                elif row < node_rows and row % 3 == 1:
                    pose[row] = slerp(pose[row], other[row], added / (kept + added))
                else:
                    pose[row] += (other[row] - pose[row]) * (added / (kept + added))
        return
    for row in range(0, node_rows, 3):
        pose[row] += (other[row] - pose[row]) * share
        pose[row + 1] = slerp(pose[row + 1], other[row + 1], share)
        pose[row + 2] += (other[row + 2] - pose[row + 2]) * share
    for row in range(node_rows, len(skeleton.rest)):
        pose[row] += (other[row] - pose[row]) * share


@inline
def _lay_over(skeleton: Skeleton, plays: Plays, play: Play, pose: Array, layer: Array) -> None:
    rows, node_rows, cover = len(skeleton.rest), 3 * len(skeleton.parents), _cover(skeleton, layer)
    weight, adds = play.weight, play.mode == ADDITIVE
    if play.mask >= 0:
        mask = span_at(f32, plays.bound[play.mask], rows)
        for row in range(rows):
            cover[row] *= mask[row]
    for row in range(rows):
        if cover[row] > 0.0:
            share, value = cover[row] * weight, layer[row]
            if row < node_rows and row % 3 == 1:
                value = as_row(as_quat(pose[row]) * as_quat(value)) if adds else value
                pose[row] = value if share >= 1.0 else slerp(pose[row], value, share)
            else:
                pose[row] += (value if adds else value - pose[row]) * share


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
        if is_layer:
            cover = _cover(skeleton, into)
            for row in range(len(cover)):
                cover[row] = 0.0
            for at in range(len(keys.rows)):
                cover[keys.rows[at]] = 1.0
        else:
            rest = skeleton.rest
            for row in range(len(rest)):
                into[row] = rest[row]
        sample(keys, f32(time * clip.duration if motion.is_space else time), into)
        if motion.root >= 0:
            row = 3 * motion.root
            shift, turn = _travel(motion, member, into[row], into[row + 1])
            into[row] -= Vec4(shift.x, shift.y, shift.z, 0.0)
            into[row + 1] = as_row(inverse(turn) * as_quat(into[row + 1]))
        if total > 0.0:
            _mix(skeleton, pose, spare, weights[member] / (total + weights[member]), is_layer)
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
    return x * row.x + y * row.y + z * row.z + Vec4(0.0, 0.0, 0.0, row.w)


@inline
def _to_matrices(skeleton: Skeleton, work: Array) -> None:
    for node in range(len(skeleton.parents)):
        at = 3 * node
        p, q, s = work[at], work[at + 1], work[at + 2]
        twice = Vec4(2.0 * s.x, 2.0 * s.y, 2.0 * s.z, 1.0)
        x = Vec4(0.5 - q.y * q.y - q.z * q.z, q.x * q.y - q.z * q.w, q.x * q.z + q.y * q.w, p.x) * twice
        y = Vec4(q.x * q.y + q.z * q.w, 0.5 - q.x * q.x - q.z * q.z, q.y * q.z - q.x * q.w, p.y) * twice
        z = Vec4(q.x * q.z - q.y * q.w, q.y * q.z + q.x * q.w, 0.5 - q.x * q.x - q.y * q.y, p.z) * twice
        if skeleton.parents[node] < 0:
            work[at], work[at + 1], work[at + 2] = x, y, z
        else:
            for row in range(3):
                work[at + row] = _row_times(work[3 * skeleton.parents[node] + row], x, y, z)


@inline
def _keep(skeleton: Skeleton, pose: Array, is_layer: bool, kept: Array) -> None:
    """It is hashed and saved, so it must hold no garbage."""
    cover = _cover(skeleton, pose)
    for row in range(len(kept)):
        is_set = row < len(cover) and (not is_layer or cover[row] > 0.0)
        kept[row] = pose[row] if is_set else Vec4(0.0, 0.0, 0.0, 0.0)
    for row in range(len(cover) if is_layer else 0):
        _cover(skeleton, kept)[row] = cover[row]


@kernel
def pose(skeleton: Skeleton, slots: JointPalette, plays: Plays, begin: int, end: int) -> None:
    rows, node_rows, stride = len(skeleton.rest), 3 * len(skeleton.parents), skeleton.stride
    first, size = address_in(plays.work, begin // GRAIN * WORK_POSES * stride), 16 * stride
    result, layer = span_at(Vec4, first, stride), span_at(Vec4, first + size, stride)
    previous, spare = span_at(Vec4, first + 2 * size, stride), span_at(Vec4, first + 3 * size, stride)
    for each in range(begin, end):
        at = lowest = plays.chosen[each]
        while at >= 0:
            play = plays.plays[at]
            is_layer, own = play.mode != BASE, result if at == lowest else layer
            for side in range(0 if play.faded < 1.0 else 1, 2):
                into = own if side else previous
                _evaluate(skeleton, plays, plays.heads[2 * at + side], is_layer, into, spare)
                other = first + 2 * size if side else _held_pose(skeleton, plays, play)
                share = 1.0 - (play.faded if side else play.previous_weight)
                if other != 0 and share > 0.0:
                    _mix(skeleton, into, span_at(Vec4, other, stride), share, is_layer)
            if at != lowest:
                _lay_over(skeleton, plays, play, result, layer)
            at = i64(play.next)
        if plays.keeps_poses:
            is_layer = plays.plays[lowest].mode != BASE
            count = stride if is_layer else rows
            _keep(skeleton, result, is_layer, span_at(Vec4, address_in(plays.palettes, each * count), count))
            continue
        if len(plays.goal_starts):
            for goal in range(plays.goal_starts[lowest], plays.goal_starts[lowest + 1]):
                solve(skeleton, plays.goals[goal], result)
        _to_matrices(skeleton, result)
        nodes, binds, palettes = slots.nodes, slots.binds, plays.palettes
        out = each * (len(binds) + rows - node_rows)
        for slot in range(len(nodes)):
            x, y, z, row = binds[3 * slot], binds[3 * slot + 1], binds[3 * slot + 2], 3 * i64(nodes[slot])
            palettes[out + 3 * slot] = _row_times(result[row], x, y, z)
            palettes[out + 3 * slot + 1] = _row_times(result[row + 1], x, y, z)
            palettes[out + 3 * slot + 2] = _row_times(result[row + 2], x, y, z)
        for row in range(node_rows, rows):
            palettes[out + len(binds) + row - node_rows] = result[row]


@inline
def _then(first: tuple[Vec3, Quat], second: tuple[Vec3, Quat]) -> tuple[Vec3, Quat]:
    return first[0] + rotate(first[1], second[0]), normalize(first[1] * second[1])


@inline
def _undone(travel: tuple[Vec3, Quat]) -> tuple[Vec3, Quat]:
    return -rotate(inverse(travel[1]), travel[0]), inverse(travel[1])


@inline
def _stride(motion: Motion, member: int, head: Playhead, seconds: float) -> tuple[Vec3, Quat]:
    """How one clip moves the model's origin in that time, in the frame of the root's parent."""
    clip, rows = motion.members[member], scratch(Vec4, 6)
    _, before = _in_cycle(head.time, motion.duration, head.loop)
    cycles, after = _in_cycle(before + seconds * head.speed * head.rate, motion.duration, head.loop)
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


@kernel
def measure(plays: Plays, begin: int, end: int) -> None:
    """How fast each playhead moves and, where there is root motion, how far it goes in the coming step."""
    weights = scratch(f32, MAX_MEMBERS)
    for at in range(begin, end):
        play, shift, sine, cosine = plays.plays[at], Vec3(0.0, 0.0, 0.0), f32(0.0), f32(0.0)
        for side in range(2):
            head = plays.heads[2 * at + side]
            motion = record_at(Motion, plays.bound[head.motion])
            head.rate, head.duration, head.heaviest = weigh(motion, head.blend, weights), motion.duration, 0
            share = play.faded if side else (1.0 - play.faded) * play.previous_weight
            for member in range(len(motion.members)):
                if weights[member] > weights[head.heaviest]:
                    head.heaviest = member
                weight = weights[member] * share
                if motion.root >= 0 and weight > 0.0:
                    moved, turn = _stride(motion, member, head, plays.dt)
                    shift += (motion.x * moved.x + motion.y * moved.y + motion.z * moved.z) * weight
                    signed = -weight if turn.w < 0.0 else weight
                    sine += dot(Vec3(turn.x, turn.y, turn.z), motion.up) * signed
                    cosine += turn.w * signed - weight
        play.shift, play.turn = shift, normalize(Quat(0.0, sine, 0.0, 1.0 + cosine))
