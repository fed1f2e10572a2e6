"""Which entities show terrain, and where."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.field_types import EntityId
from serried.ecs.ids import entity_name
from serried.ecs.terms import Read, Without
from serried.ecs.world import World
from serried.kernels.records import Array
from serried.render.components import Visibility, Visual
from serried.render.scene.inheritance import inherited_visibility
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.scenery import HeightShape, VoxelShape
from serried.systems.terrain.components import Terrain
from serried.systems.transform.interpolation import drawn_transform

_HOLDERS = (
    ("data", (EntityId, Read[Terrain], Read[Visual] | None)),
    ("voxels", (EntityId, Read[VoxelShape], Read[Visual], Without[Terrain])),
    ("heightmap", (EntityId, Read[HeightShape], Read[Visual], Without[Terrain])),
)


class Placements(NamedTuple):
    """A row for each entity. All but `data` are named as the scene's columns are."""

    entity: Array
    data: Array  # The number of its volume.
    material: Array
    color: Array
    casts_shadow: Array
    position: Array
    rotation: Array
    scale: Array
    layers: Array
    max_distance: Array

    def take(self, rows: Array) -> Placements:
        return Placements(*(column[rows] for column in self))


def placements(world: World) -> Placements | None:
    """Each `Terrain`, and each `Visual` that shows a `VoxelShape` or `HeightShape`. A model hides either."""
    tables: list[Any] = []
    for name, terms in _HOLDERS:
        for ids, holder, visual in world.query(*terms):
            data, count = getattr(holder, name), len(ids)
            if visual is None:
                tables.append(
                    (ids, data, np.zeros(count, "i4"), np.ones((count, 4), "f4"), np.ones(count, "u1"))
                )
            else:
                tables.append(
                    (
                        ids,
                        data * (visual.model == 0),
                        visual.material,
                        visual.color,
                        visual.casts_shadow.view("u1"),
                    )
                )
    if not tables:
        return None
    ids, *looks = (np.concatenate(each) for each in zip(*tables, strict=True))
    pose = drawn_transform(world, ids)
    if not (
        is_usable := np.isfinite(np.hstack([pose.position, pose.rotation, pose.scale])).all(axis=1)
    ).all():
        raise InvalidValue(
            f"entity {entity_name(ids[is_usable.argmin()])}: its Transform has NaN or infinity"
        )
    limits = np.full(len(ids), ALL_LAYERS, np.uint32), np.full(len(ids), np.inf, np.float32)
    layers, distance = inherited_visibility(world, ids) if world.query(Visibility).count() else limits
    return Placements(*(ids, *looks, pose.position, pose.rotation, pose.scale, layers, distance))
