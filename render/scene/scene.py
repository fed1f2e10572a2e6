"""A world's instances, brought up to date for each frame."""

from __future__ import annotations

import numpy as np

from serried.ecs import World
from serried.kernels.primitives import LANES
from serried.kernels.records import Array
from serried.render.components import Visibility, Visual
from serried.render.scene.instances import (
    HIDDEN,
    PAGE,
    UNKNOWN_LOOK,
    DrawRows,
    Instances,
    gather_solids,
    gather_sprites,
)
from serried.render.scene.looks import Looks
from serried.render.scene.shape_looks import Columns
from serried.render.scene.sources import sources
from serried.render.sprites import Sprite
from serried.render.voxels.scenery import TerrainInstances
from serried.systems.collision.diagnosis import fault_among
from serried.systems.transform.interpolation import Interpolation
from serried.systems.transform.past import Past

_GRAIN = 16 * PAGE
_GAP = 8  # Clean pages that are worth uploading to save a call.


class RenderScene:
    def __init__(self, world: World) -> None:
        world.register(Visual, Sprite)
        self.world, self.looks, self.instances = world, Looks(world), Instances(count=0)
        self._rows: list[DrawRows] = []  # One per source, kept because most of its fields stay the same.
        self._no_past, self.scenery = Past(), TerrainInstances(world)

    def update(self) -> None:
        instances = self.instances
        instances.has_limits = bool(self.world.query(Visibility).count())
        found = list(sources(self.world, self.looks.lines, self.scenery, bool(instances.has_limits)))
        instances.count = count = sum(len(each["entity"]) for each in found)
        if len(instances.spots) < count + LANES:
            instances.reserve(
                count + LANES, "spots", "forms", "style", "layers", "max_distance", "x", "y", "z", "radius"
            )
            instances.dirty_spots, instances.dirty_forms = np.ones(
                (2, len(instances.spots) // PAGE + 1), np.uint8
            )
        instances.radius[count : count + LANES] = HIDDEN
        self._rows[len(found) :] = [DrawRows() for _ in range(len(found) - len(self._rows))]
        if self.looks.refresh(self._gather(found)):
            self._gather(found)
        self.scenery.hide_distant(instances)

    def _gather(self, found: list[Columns]) -> set[tuple[int, int]]:
        """Returns looks that the table may lack."""
        table, wanted, first = self.looks.table, set(), 0
        table.used[:] = 0
        past = Interpolation.of(self.world).past(self.world)
        for rows, columns in zip(self._rows, found, strict=True):
            rows.update(first=first, **{name: each for name, each in columns.items() if name != "is_blended"})
            job, count = gather_sprites if len(rows.frame) else gather_solids, len(rows.entity)
            structs = rows, self._no_past if columns["is_blended"] else past, table, self.instances
            tally = self.world.thread_pool.run(job, *structs, end=count, grain=_GRAIN)
            if tally % UNKNOWN_LOOK:
                raise fault_among(self.world, rows.entity)
            if tally:
                wanted |= _looks_in(rows)
            first += count
        return wanted

    def entities(self) -> Array:
        """By instance."""
        return np.concatenate([np.zeros(0, np.int64), *(rows.entity for rows in self._rows)])

    def orders(self) -> Array:
        """By instance, its `Sprite.order`; None if all are 0."""
        if not any(rows.order.any() for rows in self._rows):
            return None
        orders = np.zeros(self.instances.count, np.int32)
        for rows in self._rows:
            orders[rows.first : rows.first + len(rows.order)] = rows.order
        return orders

    def take_changes(self, dirty: Array) -> list[tuple[int, int]]:
        """The ranges of instances whose pages are flagged, which they then no longer are."""
        dirty = dirty[: -(-self.instances.count // PAGE)]
        (pages,) = dirty.nonzero()
        if not len(pages):
            return []
        # The rest of the last page may hold records that were never sent, so all of it goes.
        dirty[:] = 0
        breaks = np.flatnonzero(pages[1:] - pages[:-1] > _GAP).tolist()
        runs = zip([0, *(at + 1 for at in breaks)], [*breaks, -1], strict=True)
        return [(int(pages[first]) * PAGE, (int(pages[last]) + 1) * PAGE) for first, last in runs]

    def bounds(self, more: tuple[Array, Array] | None = None) -> tuple[Array, float]:
        """The centre and radius of a sphere around all that is shown, and around `more` centres and radii."""
        instances, count = self.instances, self.instances.count
        shown = (instances.radius[:count] >= 0) & (
            (instances.layers[:count] != 0) | (not instances.has_limits)
        )
        centres = np.array([axis[:count][shown] for axis in (instances.x, instances.y, instances.z)], float)
        radii = instances.radius[:count][shown]
        if more is not None:
            centres, radii = np.hstack([centres, more[0].T]), np.append(radii, more[1])
        if not len(radii):
            return np.zeros(3), 1.0
        middle = ((centres - radii).min(axis=1) + (centres + radii).max(axis=1)) / 2
        radius = float((np.linalg.norm(centres.T - middle, axis=1) + radii).max())
        return middle, max(radius, 1e-6, 1e-6 * float(np.abs(middle).max()))  # As far as float32 can tell.


def _looks_in(rows: DrawRows) -> set[tuple[int, int]]:
    geometry = rows.shape if len(rows.shape) else rows.model
    geometry, material, model = np.broadcast_arrays(geometry, rows.material, rows.model)
    is_drawn = (model == 0) & (geometry != 0) if rows.only_bare else (geometry != 0) | bool(len(rows.frame))
    pairs = np.unique(np.column_stack([geometry, material])[is_drawn].view(np.int64)).view(np.int32)
    return set(zip(pairs[::2].tolist(), pairs[1::2].tolist(), strict=True))
