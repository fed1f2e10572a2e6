"""The pairs of a geometry and a material that a world uses, found by the numbers in its columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import Asset, World
from serried.ecs.errors import InvalidType
from serried.kernels.records import Array, allocate
from serried.render.geometry import Draw, Geometry, LevelsOfDetail
from serried.render.material import MAPS, Material
from serried.render.mesh import Mesh
from serried.render.scene import shape_looks
from serried.render.scene.instances import LookRecord, LookTable, index_looks, look_key
from serried.render.sprites import texture_and_frames
from serried.render.texture import Picture

# Numbers that are not the world's: a geometry, besides those of `shape_looks`,
LINES = -1
# and materials.
AS_SPRITE, UNLIT = -1, -2


class DetailLevel(NamedTuple):
    geometry: Geometry | None  # None for a sprite.
    draws: Sequence[Draw]  # Each has its material.
    end: float
    frames: Array = None  # A sprite's, in pixels.


class Look:
    def __init__(self, subject: Any, override: Material | None, is_sprite: bool, plain: Material) -> None:
        self.subject, self.override = subject, override
        # A column can be written in place with any number.
        kind: Any = Picture | None if is_sprite else Geometry
        if not isinstance(subject, kind) or not isinstance(override, Material | None):
            raise InvalidType(
                f"a {'Sprite' if is_sprite else 'Visual'} cannot show {subject} with {override}"
            )
        self.frame_sizes: Array = np.ones((1, 2))
        if is_sprite:
            texture, frames = (
                (None, np.array([[0, 0, 1, 1]])) if subject is None else texture_and_frames(subject)
            )
            material = Material(unlit=True, double_sided=True, transparency="blend", color_map=texture)
            self.centre, self.radius, self.frame_sizes = np.zeros(3), math.sqrt(0.5), frames[:, 2:]
            self.levels = [DetailLevel(None, [Draw(None, material)], math.inf, frames)]
        else:
            self.centre, self.radius = subject._reach()
            geometries, ends = [subject], [math.inf]
            if isinstance(subject, LevelsOfDetail):
                geometries, ends = list(subject.levels), [*subject.distances.tolist(), math.inf]
            self.levels = [
                DetailLevel(
                    each, [d._replace(material=override or d.material or plain) for d in each._draws()], end
                )
                for each, end in zip(geometries, ends, strict=False)
            ]
        materials: list[Any] = [draw.material for level in self.levels for draw in level.draws]
        if any("displace" in (each.shader or "") for each in materials):
            self.radius *= 2
        self.is_lit = not all(each.unlit for each in materials)
        self.is_timed = any(each.shader for each in materials)
        used = [subject, *materials, *(level.geometry for level in self.levels)]
        used += [draw.mesh for level in self.levels for draw in level.draws]
        used += [getattr(each, name) for each in materials for name in (*MAPS, "cube_map")]
        self._assets: list[Asset] = [each for each in dict.fromkeys(used) if each is not None]
        self._versions = [each.version for each in self._assets]
        self.on_gpu: dict[int, Any] = {}  # By bucket, for the passes to fill in.

    def is_current(self) -> bool:
        return self._versions == [each.version for each in self._assets]


class Looks:
    def __init__(self, world: World) -> None:
        self._world = world
        self._plain = Material()
        self._materials = {0: None, AS_SPRITE: None, UNLIT: Material(unlit=True)}
        self.lines = Mesh(np.zeros((0, 3)), np.zeros((0, 2), int))
        self._built_in: dict[int, Any] = {0: None, LINES: self.lines}
        self._shape_meshes = shape_looks.ShapeMeshes(world)
        self._by_numbers: dict[tuple[int, int], Look] = {}
        self.table = LookTable()
        self._lay_out()

    def _geometry(self, number: int) -> Any:
        if number <= shape_looks.FIRST:
            return self._shape_meshes[number]
        return self._built_in[number] if number in self._built_in else self._world.assets[number]

    def refresh(self, wanted: set[tuple[int, int]]) -> bool:
        """Keep those that were just used, as their assets are now, and add `wanted`.

        Returns whether the instances have to be gathered again.
        """
        used = self.table.used.tolist()
        kept = [numbers for numbers, is_used in zip(self._by_numbers, used, strict=True) if is_used]
        fresh = {}
        for numbers in (*kept, *sorted(wanted.difference(kept))):
            geometry, material = numbers
            subject = self._geometry(geometry)
            override = (
                self._materials[material] if material in self._materials else self._world.assets[material]
            )
            look = self._by_numbers.get(numbers)
            if not (look and look.subject is subject and look.override is override and look.is_current()):
                look = Look(subject, override, material == AS_SPRITE, self._plain)
            fresh[numbers] = look
        if fresh == self._by_numbers:
            return False
        before, self._by_numbers = (self.table.records.tobytes(), self.table.frame_sizes.tobytes()), fresh
        self._lay_out()
        return before != (self.table.records.tobytes(), self.table.frame_sizes.tobytes())

    def _lay_out(self) -> None:
        looks = list(self._by_numbers.values())
        self.levels = [(look, at) for look in looks for at in range(len(look.levels))]
        self.are_any_lit = any(look.is_lit for look in looks)
        self.are_any_timed = any(look.is_timed for look in looks)
        records = allocate(LookRecord, len(looks))
        records["key"] = [look_key(*numbers) for numbers in self._by_numbers]
        records["centre"] = np.reshape([look.centre for look in looks], (-1, 3))
        records["radius"] = [look.radius for look in looks]
        records["levels"] = [len(look.levels) for look in looks]
        records["frames"] = [len(look.frame_sizes) for look in looks]
        records["first"] = records["levels"].cumsum() - records["levels"]
        records["first_frame"] = records["frames"].cumsum() - records["frames"]
        ends = [min(look.levels[at].end / max(look.radius, 1e-20), 3e38) for look, at in self.levels]
        self.table.update(
            records=records,
            slots=np.full(4 << len(looks).bit_length(), -1, np.int32),
            used=np.ones(len(looks), np.uint8),
            level_ends=np.array(ends, np.float32),
            frame_sizes=np.concatenate([np.zeros((0, 2)), *(look.frame_sizes for look in looks)], dtype="f4"),
        )
        index_looks(self.table, end=len(looks))
