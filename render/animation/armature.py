"""A model's nodes and clips, laid out for the posing kernel."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import derived
from serried.kernels.records import Array, allocate
from serried.kernels.thread_pool import ThreadPool
from serried.render.animation.clip import INTERPOLATIONS, Clip, Track
from serried.render.animation.hierarchy import Node, Part
from serried.render.animation.posing import (
    GRAIN,
    AnimationChannel,
    ClipTimes,
    JointPalette,
    Keys,
    Skeleton,
    pose,
)

_MAX_PALETTE_ROWS = 1 << 22
_ROW_IN_NODE = {"position": 0, "rotation": 1, "scale": 2}
IDENTITY = np.eye(4, dtype=np.float32)[:3]


class Blend(NamedTuple):
    """Where some entities are in one pair of clips. None is the rest pose."""

    clip: Clip | None
    previous: Clip | None
    place: Array
    time: Array
    previous_time: Array
    weight: Array
    held: Array = None  # Poses that `previous` is blended with first, and
    previous_weight: Array = ()  # its weight against them.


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
        self.skeleton = Skeleton(
            parents=np.array(parents, np.int32), rest=np.vstack(pieces, dtype=np.float32)
        )
        # The least and the greatest that each row can be in the clips met so far.
        self.low, self.high = (self.skeleton.rest.astype(np.float64) for _ in range(2))
        self.growth = 0  # How often they have widened.
        self._lay_out_palette(parts)
        self._no_keys = Keys()
        # Rigs with the same fingerprint lay their poses out alike.
        self.fingerprint = zlib.crc32(ascii([list(self.number_of), targets]).encode())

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
        self.slots = JointPalette(nodes=np.array(nodes, np.int32), binds=np.vstack(binds))

    def can_mirror(self) -> bool:
        """Whether the clips met so far change the sign of a scale."""
        scales = slice(2, 3 * len(self.number_of), 3)
        return bool(((self.low[scales] < 0) & (self.high[scales] >= 0)).any())

    def weights_row(self, part: Part) -> int:
        """In the palette."""
        if part.node is None or part.mesh.morph_positions is None:
            return -1
        return self.weight_rows[part.node].start + len(self.slots.binds) - 3 * len(self.number_of)

    def keys_of(self, clip: Clip | None) -> Keys:
        return self._no_keys if clip is None else derived(clip, self, lambda: self._bound(clip))

    def _rows_of(self, track: Track) -> range:
        if track.target == "weights" or track.node not in self.number_of:
            return self.weight_rows.get(track.node, range(0))
        row = 3 * self.number_of[track.node] + _ROW_IN_NODE[track.target]
        return range(row, row + 1)

    def _bound(self, clip: Clip) -> Keys:
        channels, times, values = [], [np.zeros(0, np.float32)], [IDENTITY[:0]]
        first_time = first_value = 0
        before = self.low.copy(), self.high.copy()
        for track in clip.tracks:
            if not (rows := self._rows_of(track)):
                continue
            kind = INTERPOLATIONS.index(track.interpolation), track.target == "rotation"
            padded = _padded(track.values, 4 * len(rows)).reshape(-1, len(rows), 4)
            with np.errstate(over="ignore"):
                points = _padded(_bounding_points(track), 4 * len(rows)).reshape(-1, len(rows), 4)
            for at, row in enumerate(rows):
                channels.append((row, first_time, first_value, len(track.times), *kind))
                values.append(padded[:, at])
                first_value += len(padded)
                self.low[row] = np.minimum(self.low[row], points[:, at].min(axis=0))
                self.high[row] = np.maximum(self.high[row], points[:, at].max(axis=0))
            times.append(track.times)
            first_time += len(track.times)
        self.growth += not np.array_equal(before, (self.low, self.high))
        records = allocate(AnimationChannel, len(channels))
        records[:] = np.array(channels, records.dtype)
        return Keys(channels=records, times=np.concatenate(times), values=np.vstack(values))

    def palettes(
        self, blends: Sequence[Blend], count: int, thread_pool: ThreadPool, slots: JointPalette | None = None
    ) -> Array:
        """Of shape (count, rows, 4). The blends' places must cover that count."""
        slots = slots or self.slots
        rows = len(slots.binds) + len(self.skeleton.rest) - 3 * len(self.number_of)
        return self._posed(blends, count, rows, thread_pool, slots)

    def poses(self, blends: Sequence[Blend], count: int, thread_pool: ThreadPool) -> Array:
        """Like `palettes`, but each node's position, rotation and scale, which can be blended further."""
        return self._posed(blends, count, len(self.skeleton.rest), thread_pool, None)

    def _posed(
        self,
        blends: Sequence[Blend],
        count: int,
        rows: int,
        thread_pool: ThreadPool,
        slots: JointPalette | None,
    ) -> Array:
        result, pose_rows = np.empty((count * rows, 4), np.float32), len(self.skeleton.rest)
        for blend in blends if rows else ():
            moments = ClipTimes(
                time=np.asarray(blend.time, np.float32),
                previous_time=np.asarray(blend.previous_time, np.float32),
                weight=np.asarray(blend.weight, np.float32),
                held=result[:0] if blend.held is None else blend.held.reshape(-1, 4),
                previous_weight=np.asarray(blend.previous_weight, np.float32),
                keeps_poses=slots is None,
                place=np.asarray(blend.place, np.int64),
                palettes=result,
                work=np.empty((-(-len(blend.place) // GRAIN) * 2 * pose_rows, 4), np.float32),
            )
            keys = self.keys_of(blend.clip), self.keys_of(blend.previous)
            thread_pool.run(
                pose, self.skeleton, *keys, slots or self.slots, moments, end=len(blend.place), grain=GRAIN
            )
        return result.reshape(count, rows, 4)

    def palette_at(self, clip: Clip | None, time: float, slots: JointPalette | None = None) -> Array:
        return self.palettes([Blend(clip, None, [0], [time], [0], [1])], 1, ThreadPool(1), slots)[0]

    def slot_for(self, node: str) -> JointPalette:
        return JointPalette(nodes=np.array([self.number_of[node]], np.int32), binds=IDENTITY)
