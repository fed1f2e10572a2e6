"""The pairs of a geometry and a material that a world uses, found by the numbers in its columns."""

from __future__ import annotations

import itertools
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
        self.is_displaced = any("displace" in (each.shader or "") for each in materials)
        self.radius *= 1 + self.is_displaced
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
        # Each keeps its place in the table for as long as it is used, since instances name it by that.
        self._places: dict[int, tuple[tuple[int, int], Look]] = {}
        self.version = self.edits = 0  # Of the table, and of the assets of looks that cast shadows.
        self.table = LookTable()
        self._lay_out()

    def _geometry(self, number: int) -> Any:
        if number <= shape_looks.FIRST:
            return self._shape_meshes[number]
        return self._built_in[number] if number in self._built_in else self._world.assets[number]

    def _look_for(self, numbers: tuple[int, int], known: Look | None = None) -> Look:
        geometry, material = numbers
        subject = self._geometry(geometry)
        override = self._materials[material] if material in self._materials else self._world.assets[material]
        if known and known.subject is subject and known.override is override and known.is_current():
            return known
        return Look(subject, override, material == AS_SPRITE, self._plain)

    def add(self, wanted: set[tuple[int, int]]) -> None:
        free = (place for place in itertools.count() if place not in self._places)
        lacking = sorted(wanted.difference(numbers for numbers, _ in self._places.values()))
        self._places |= {next(free): (numbers, self._look_for(numbers)) for numbers in lacking}
        self._lay_out()

    def keep(self, used: set[int]) -> None:
        if len(used) < len(self._places):
            self._places = {place: each for place, each in self._places.items() if place in used}
            self._lay_out()

    def refresh(self) -> set[int]:
        """Follow the assets. Returns the places of those that have changed."""
        changed = {}
        for place, (numbers, known) in self._places.items():
            if (look := self._look_for(numbers, known)) is not known:
                changed[place] = numbers, look
        if changed:
            self.edits += any(
                numbers[0] != LINES and numbers[1] != AS_SPRITE for numbers, _ in changed.values()
            )
            self._places |= changed
            self._lay_out()
        return set(changed)

    def _lay_out(self) -> None:
        places, looks = list(self._places), [look for _, look in self._places.values()]
        self.version += 1
        self.levels = [(look, at) for look in looks for at in range(len(look.levels))]
        self.are_any_lit = any(look.is_lit for look in looks)
        self.are_any_timed = any(look.is_timed for look in looks)
        records = np.zeros(len(looks), LookRecord.dtype)
        records["key"] = [look_key(*numbers) for numbers, _ in self._places.values()]
        records["is_displaced"] = [look.is_displaced for look in looks]
        records["centre"] = np.reshape([look.centre for look in looks], (-1, 3))
        records["radius"] = [look.radius for look in looks]
        records["levels"] = [len(look.levels) for look in looks]
        records["frames"] = [len(look.frame_sizes) for look in looks]
        records["first"] = records["levels"].cumsum() - records["levels"]
        records["first_frame"] = records["frames"].cumsum() - records["frames"]
        ends = [min(look.levels[at].end / max(look.radius, 1e-20), 3e38) for look, at in self.levels]
        self.table.update(
            records=allocate(LookRecord, count := max(places, default=-1) + 1),
            slots=np.full(4 << len(looks).bit_length(), -1, np.int32),
            used=np.zeros(count, np.uint8),
            level_ends=np.array(ends, np.float32),
            frame_sizes=np.concatenate([np.zeros((0, 2)), *(look.frame_sizes for look in looks)], dtype="f4"),
        )
        self.table.records[places] = records
        index_looks(self.table, end=count)
