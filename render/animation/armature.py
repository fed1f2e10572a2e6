"""A model's nodes and clips, laid out for the posing kernel."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import derived
from serried.kernels.maths import compose, cross, dot, inverse, normalize
from serried.kernels.primitives import LANES
from serried.kernels.records import Array, allocate, numbers_in_lanes
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.render.animation.clip import INTERPOLATIONS, MAX_SECONDS, BlendSpace, Clip, Track
from serried.render.animation.hierarchy import Node, Part
from serried.render.animation.posing import BASE, WORK_POSES, JointPalette, Play, Playhead, Plays, pose
from serried.render.animation.sampling import (
    BLOCK,
    BoundClip,
    KeyLanes,
    KeyRun,
    Keys,
    Motion,
    RowGroup,
    Shares,
    Skeleton,
)

_MAX_PALETTE_ROWS = 1 << 22
_ROW_IN_NODE = {"position": 0, "rotation": 1, "scale": 2}
IDENTITY = np.eye(4, dtype=np.float32)[:3]


class Root(NamedTuple):
    """The settings of a `RootMotion`."""

    bone: str
    turn: bool
    vertical: bool


def _padded(values: Array, width: int) -> Array:
    result = np.zeros((*values.shape[:-1], width), np.float32)
    result[..., : values.shape[-1]] = values[..., :width]
    return result


def _bounding_points(track: Track) -> Array:
    """The track stays within their hull. For a cubic they are the control points of its Bezier form."""
    if track.interpolation != "cubic":
        return track.values
    slope_in, values, slope_out = track.values.astype(np.float64).transpose(1, 0, 2)
    thirds = np.diff(track.times)[:, None] / 3
    return np.vstack([values, values[:-1] + slope_out[:-1] * thirds, values[1:] - slope_in[1:] * thirds])


def _difference(track: Track, reference: Array) -> Track:
    if track.target == "rotation":  # A product with a constant is linear, so it suits slopes too.
        turned = compose(inverse(Quat(*reference.tolist())), track.values.reshape(-1, 4))
        return track._replace(values=turned.reshape(track.values.shape))
    values = _padded(track.values, len(reference))
    values[(slice(None), 1) if track.interpolation == "cubic" else ...] -= reference
    return track._replace(values=values)


def _in_lanes(numbers: Any) -> Array:
    return np.asarray(numbers, np.int32)[numbers_in_lanes(len(numbers))]


def _skeleton(parents: Sequence[int], rest: Array) -> Skeleton:
    nodes, blocks = 3 * np.arange(len(parents)), -(-len(rest) // BLOCK)
    turning = _in_lanes(nodes + 1)
    rows = np.vstack([turning, _in_lanes([*nodes, *(nodes + 2), *range(3 * len(nodes), len(rest))])])
    groups, whole, memory = (
        allocate(RowGroup, len(rows)),
        allocate(Shares, len(rows) + 1),
        allocate(Vec4, blocks * BLOCK),
    )
    groups["rows"], groups["is_rotation"][: len(turning)], whole["each"], memory[: len(rest)] = (
        rows,
        1,
        1,
        rest,
    )
    skeleton = Skeleton(
        parents=np.array(parents, np.int32), rest=memory[: len(rest)], groups=groups, whole=whole
    )
    skeleton.update(blocks=blocks, stride=blocks * BLOCK + len(rows) * LANES // 4)
    return skeleton


def _laid_out(runs: Mapping[tuple[bytes, str, bool], Mapping[int, Array]]) -> Keys:
    """From each row's values, by the times, the interpolation, and whether they are rotations."""
    records, times, first_time = allocate(KeyRun, len(runs)), [IDENTITY[0, :0]], 0
    # Each of these is for the runs that are taken row by row, and then for those in lanes.
    values, rows, counts = ([IDENTITY[:0]], [allocate(KeyLanes, 0)["values"]]), ([], []), [0, 0]  # type: ignore[var-annotated]
    for at, ((stamps, interpolation, is_rotation), run) in enumerate(runs.items()):
        times.append(np.frombuffer(stamps, np.float32))
        own, targets = np.stack([*run.values()], axis=1), np.array([*run])
        if in_lanes := is_rotation and interpolation == "linear" and len(run) > 2:
            own = own[:, _in_lanes(range(len(run)))].swapaxes(2, 3)
            targets = _in_lanes(targets)
        kind = INTERPOLATIONS.index(interpolation), is_rotation, in_lanes
        records[at] = first_time, len(times[-1]), counts[in_lanes], len(rows[in_lanes]), len(targets), *kind
        values[in_lanes].append(own.reshape(-1, *own.shape[2:]))
        rows[in_lanes].extend(targets)
        first_time, counts[in_lanes] = first_time + len(times[-1]), counts[in_lanes] + len(own) * len(targets)
    keys = Keys(
        runs=records,
        times=np.concatenate(times),
        rows=np.array(rows[0], np.int32),
        values=np.vstack(values[0]),
    )
    keys.update(groups=allocate(RowGroup, len(rows[1])), lanes=allocate(KeyLanes, counts[1]))
    keys.groups["rows"], keys.lanes["values"] = np.reshape(rows[1], (-1, LANES)), np.vstack(values[1])
    return keys


class SinglePose:
    """Poses one motion from plain numbers, with none of the cost of reading columns."""

    def __init__(self) -> None:
        self.plays = plays = Plays(plays=allocate(Play, 1), heads=allocate(Playhead, 2), grain=1)
        plays.update(chosen=np.zeros(1, np.int64), bound=np.zeros(1, np.int64))
        self._fields = {name: plays.plays[name] for name in ("mode", "faded", "previous_weight", "held_stop")}
        self._fields |= {name: plays.heads[name] for name in ("time", "loop", "blend")}
        self._prepared: Any = None
        plays.plays["next"] = plays.plays["first_goal"] = -1

    def prepare(self, skeleton: Skeleton, rows: int, keeps_pose: bool) -> None:
        if self._prepared != (wanted := (skeleton.stride, rows, keeps_pose)):
            self.plays.update(palettes=np.empty((rows, 4), np.float32), size=rows, keeps_poses=keeps_pose)
            self.plays.work, self._prepared = np.empty((WORK_POSES * skeleton.stride, 4), np.float32), wanted

    def run(
        self,
        skeleton: Skeleton,
        slots: JointPalette,
        motion: Motion,
        time: float,
        loop: bool = False,
        blend: Any = None,
        mode: int = BASE,
        held: bytes = b"",
        share: float = 1.0,
    ) -> None:
        """The motion has that `share` against a held pose."""
        fields, plays, side = self._fields, self.plays, int(share >= 1)
        plays.bound[0], fields["time"][side], fields["loop"][side] = motion.address, time, loop
        fields["mode"][0], fields["faded"][0] = mode, side
        if blend is not None:
            fields["blend"][side] = tuple(blend)
        if not side:
            fields["previous_weight"][0], fields["held_stop"][0] = share, len(held) // 4
            plays.held = np.frombuffer(held, np.uint32, len(held) // 4)
        pose(skeleton, slots, plays, end=1)


class Armature:
    def __init__(self, nodes: Sequence[Node], parts: Sequence[Part]) -> None:
        self.number_of = {node.name: at for at, node in enumerate(nodes)}
        rest = np.reshape([(*node.position, 0, *node.rotation, *node.scale, 0) for node in nodes], (-1, 4))
        targets: dict[str, int] = {}
        for mesh, _, name, _ in parts:
            if name is not None and mesh.morph_positions is not None:
                targets[name] = max(targets.get(name, 0), len(mesh.morph_positions))
        self.weight_rows: dict[str, range] = {}
        pieces, row = [rest], len(rest)
        for name, count in targets.items():
            rows = self.weight_rows[name] = range(row, row := row - (-count // 4))
            pieces.append(
                _padded(np.array(nodes[self.number_of[name]].weights), 4 * len(rows)).reshape(-1, 4)
            )
        parents = [-1 if node.parent is None else self.number_of[node.parent] for node in nodes]
        self.skeleton = _skeleton(parents, np.vstack(pieces, dtype=np.float32))
        self.skeleton.fingerprint = zlib.crc32(ascii([list(self.number_of), targets]).encode())
        # The least and the greatest that each row is in the clips met so far, and that additive ones add.
        self._range = np.array([self.skeleton.rest] * 2, np.float64)
        self._added, self._additive_layers = np.zeros_like(self._range), 1
        self.growth = 0  # How often they have widened.
        self._lay_out_palette(parts)
        self._few_slots: dict[tuple[int, ...], JointPalette] = {}
        self._no_clip = Clip([])
        self.masks: dict[str, Array] = {}  # By the name of the topmost node.

    @property
    def low(self) -> Array:
        return self._range[0] + self._added[0] * self._additive_layers

    @property
    def high(self) -> Array:
        return self._range[1] + self._added[1] * self._additive_layers

    def _widen(self, limits: Array, rows: Any, points: Array) -> None:
        low, high = (
            np.minimum(limits[0, rows], points.min(axis=0)),
            np.maximum(limits[1, rows], points.max(axis=0)),
        )
        self.growth += not np.array_equal(limits[:, rows], (low, high))
        limits[:, rows] = low, high

    def allow_turning(self, node: int) -> None:
        if self._range[1, 3 * node + 1, 0] < 2:  # Beyond any rotation, so it marks those that are done.
            self._widen(self._range, 3 * node + 1, np.array([[-2] * 4, [2] * 4]))

    def allow_additive_layers(self, count: int) -> None:
        if count > self._additive_layers:
            self._additive_layers, self.growth = count, self.growth + 1

    def _lay_out_palette(self, parts: Sequence[Part]) -> None:
        nodes: list[int] = []
        binds, first_rows = [IDENTITY[:0]], {None: -1}
        self.matrix_rows = []
        for _, _, node, skin in parts:
            key: Array = node if skin is None else (skin.joints, skin.inverse_binds.tobytes())
            if key not in first_rows:
                first_rows[key] = 3 * len(nodes)
                nodes += [self.number_of[name] for name in ([key] if skin is None else skin.joints)]
                binds.append(IDENTITY if skin is None else skin.inverse_binds[:, :3].reshape(-1, 4))
                if 3 * len(nodes) > _MAX_PALETTE_ROWS:
                    raise InvalidValue(
                        f"a Model's skins have at most {_MAX_PALETTE_ROWS // 3:,} joints in all"
                    )
            self.matrix_rows.append(first_rows[key])
        self.slots = self._slots(nodes, np.vstack(binds))

    def can_mirror(self) -> bool:
        """Whether the clips met so far change the sign of a scale."""
        scales = slice(2, 3 * len(self.number_of), 3)
        return bool(((self.low[scales] < 0) & (self.high[scales] >= 0)).any())

    def weights_row(self, part: Part) -> int:
        """In the palette."""
        if part.node is None or part.mesh.morph_positions is None:
            return -1
        return self.weight_rows[part.node].start + len(self.slots.binds) - 3 * len(self.number_of)

    def _rows_of(self, track: Track) -> range:
        if track.target == "weights" or track.node not in self.number_of:
            return self.weight_rows.get(track.node, range(0))
        row = 3 * self.number_of[track.node] + _ROW_IN_NODE[track.target]
        return range(row, row + 1)

    def keys_of(self, clip: Clip) -> Keys:
        return derived(clip, self.skeleton, lambda: self._keys(clip.tracks))

    def _keys(self, tracks: Sequence[Track], reference: Array = None, first_row: int = 0) -> Keys:
        """With a `reference` pose, the keys are differences from that."""
        runs: dict[tuple[bytes, str, bool], dict[int, Array]] = {}
        for track in {(each.node, each.target): each for each in tracks}.values():
            if not (rows := self._rows_of(track)):
                continue
            is_rotation, width = track.target == "rotation", 4 * len(rows)
            if track.interpolation != "cubic" and (track.values == track.values[0]).all():
                track = Track(track.node, track.target, np.zeros(1, np.float32), track.values[:1], "step")
            with np.errstate(over="ignore"):
                if reference is not None:
                    track = _difference(track, reference[rows].reshape(-1))
                points = _padded(_bounding_points(track), width).reshape(-1, len(rows), 4)
            if reference is None:
                self._widen(self._range, rows, points)
            else:
                self._widen(self._added, rows, points - (0, 0, 0, is_rotation))
            values = _padded(track.values, width).reshape(-1, len(rows), 4)
            run = runs.setdefault((track.times.tobytes(), track.interpolation, is_rotation), {})
            run.update({row - first_row: values[:, at] for at, row in enumerate(rows)})
        keys = _laid_out(runs)
        keyed = np.array([row for run in runs.values() for row in run], np.int64)
        cover = self._shares(np.bincount(keyed, minlength=len(self.skeleton.rest)))
        keys.covered = np.flatnonzero(cover["each"].any(axis=1)).astype(np.int32)
        keys.cover = cover[keys.covered]
        return keys

    def _shares(self, by_row: Array) -> Array:
        shares = allocate(Shares, len(self.skeleton.groups))
        shares["each"] = by_row[self.skeleton.groups["rows"]]
        return shares

    def motion(
        self,
        clip: Clip | None,
        members: Sequence[Clip] = (),
        additive: bool = False,
        root: Root | None = None,
    ) -> Motion:
        """`members` are the clips that those of a blend space stand for. It is kept until any changes."""
        clip = clip or self._no_clip
        made: dict[Any, tuple[Any, Motion]] = derived(clip, self, dict)
        sources = [*map(self.keys_of, members)] if members else []
        if additive:
            sources += [self.keys_of(each.reference) for each in (clip, *members) if each.reference]
        if (found := made.get((additive, root))) is None or found[0] != sources:
            found = made[additive, root] = sources, self._motion(clip, members or [clip], additive, root)
        return found[1]

    def _motion(self, clip: Clip, members: Sequence[Clip], additive: bool, root: Root | None) -> Motion:
        records, is_space = allocate(BoundClip, len(members)), isinstance(clip, BlendSpace)
        motion = Motion(members=records, duration=clip.duration, is_space=is_space, root=-1)
        marks = [time for time, _ in clip.events]
        if isinstance(clip, BlendSpace):
            records["point"] = _padded(clip.points, 2)
            marks += [time / each.duration for each in members if each.duration for time, _ in each.events]
        motion.marks = np.array(marks, np.float64)
        keys = [
            self._keys(each.tracks, self._start_of(each.reference or clip.reference or each))
            if additive
            else self.keys_of(each)
            for each in members
        ]
        records["keys"], records["duration"] = [each.address for each in keys], [m.duration for m in members]
        if root and root.bone in self.number_of:
            keys += self._take_root(motion, members, root)
        vars(motion)["kept_alive"] = keys
        return motion

    def _take_root(self, motion: Motion, members: Sequence[Clip], root: Root) -> list[Keys]:
        """The root's ancestors are taken to be at rest."""
        node, keys = self.number_of[root.bone], []
        frame, parent = IDENTITY, int(self.skeleton.parents[node])
        if parent >= 0:
            frame = self.palette_at(None, 0, self.slots_for(parent))[:3]
        (x, y, z), place = (Vec3(*each) for each in frame[:, :3].T.tolist()), Vec3(*frame[:, 3].tolist())
        if not (volume := dot(x, cross(y, z))):
            raise InvalidValue(f"node '{root.bone}' cannot give root motion: an ancestor has a scale of zero")
        across = cross(y, z), cross(z, x), cross(x, y)  # Over the volume, the rows of the inverse.
        motion.update(root=node, turns=root.turn, vertical=root.vertical, x=x, y=y, z=z)
        motion.up = normalize(Vec3(*(each.y for each in across)))  # A mirror reverses it, as it does a turn.
        motion.origin = Vec3(*(-dot(each, place) / volume for each in across))
        for record, clip in zip(motion.members, members, strict=True):
            own = [t for t in clip.tracks if t.node == root.bone and t.target in ("position", "rotation")]
            keys.append(self._keys(own, first_row=3 * node))
            position, record["rotation"] = self._start_of(clip)[3 * node : 3 * node + 2]
            record["position"], record["root_keys"] = position[:3], keys[-1].address
            for track in (each for each in own if each.target == "position"):
                # What is left of its travel lies along `up`.
                rise = dot(_bounding_points(track) - position[:3], motion.up)[:, None] * np.array(motion.up)
                self._widen(self._range, 3 * node, position + _padded(rise, 4))
        return keys

    def mask(self, weights: Mapping[str, float]) -> Array:
        by_node = [0.0] * (len(self.number_of) + 1)
        for (name, at), parent in zip(self.number_of.items(), self.skeleton.parents.tolist(), strict=True):
            by_node[at] = weights.get(name, by_node[parent])
        morphs = [by_node[self.number_of[name]] for name, rows in self.weight_rows.items() for _ in rows]
        return self._shares(np.array([*np.repeat(by_node[:-1], 3), *morphs]))

    def palette_rows(self, slots: JointPalette) -> int:
        return len(slots.binds) + len(self.skeleton.rest) - 3 * len(self.number_of)

    def palette_at(self, clip: Clip | None, time: float, slots: JointPalette | None = None) -> Array:
        return self._at(clip, time, slots or self.slots, self.palette_rows(slots or self.slots), False)

    def _start_of(self, clip: Clip) -> Array:
        return self._at(clip, 0, self.slots, len(self.skeleton.rest), True)

    def _at(self, clip: Clip | None, time: float, slots: JointPalette, rows: int, keeps_pose: bool) -> Array:
        """`time` is not held to the clip's length."""
        motion = self._motion(clip or self._no_clip, [clip or self._no_clip], False, None)
        motion.duration = MAX_SECONDS
        (single := SinglePose()).prepare(self.skeleton, rows, keeps_pose)
        single.run(self.skeleton, slots, motion, time)
        return single.plays.palettes

    def slots_for(self, *nodes: int) -> JointPalette:
        if nodes not in self._few_slots:
            if len(self._few_slots) > len(self.number_of):
                self._few_slots.clear()
            self._few_slots[nodes] = self._slots(nodes, np.tile(IDENTITY, (len(nodes), 1)))
        return self._few_slots[nodes]

    def _slots(self, nodes: Sequence[int], binds: Array) -> JointPalette:
        needed, parents = {-1}, self.skeleton.parents
        for node in nodes:
            while node not in needed:
                needed.add(node)
                node = parents.item(node)
        return JointPalette(
            nodes=np.array(nodes, np.int32), binds=binds, needed=np.array(sorted(needed)[1:], np.int32)
        )
