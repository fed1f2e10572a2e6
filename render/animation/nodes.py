"""Where an animation has put a node, and the entities that are attached to one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from serried.ecs import Parent, With, World, entity_name
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import as_array, as_ids
from serried.kernels.kernel import kernel
from serried.kernels.maths import cross, dot, length, normalize, rotate
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.render.animation.animator import BoneAttachment
from serried.render.animation.gathering import WorldPlaces
from serried.render.animation.hierarchy import decomposed
from serried.render.animation.poser import (
    Poser,
    by_geometry,
    levels_of,
    require_bone,
    require_finite,
)
from serried.render.components import Visual
from serried.render.geometry import Geometry
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import Interpolation, drawn_transform
from serried.systems.transform.propagation import world_transform
from serried.systems.transform.world_poses import within

_UNMOVED = (0, 0, 0), (0, 0, 0, 1), (1, 1, 1)


class _NodePlaces(KernelArguments):
    matrices = span(Vec4)  # Three rows each: in the model's frame, and afterwards in the world's.
    # The entity's, and afterwards the node's.
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)


@kernel
def _to_world(nodes: _NodePlaces, begin: int, end: int) -> int:
    """Returns how many are sheared, flat or not finite, and so are left to `decomposed`."""
    odd = 0
    for at in range(begin, end):
        a, b, c = nodes.matrices[3 * at], nodes.matrices[3 * at + 1], nodes.matrices[3 * at + 2]
        turn, size = normalize(nodes.rotation[at]), nodes.scale[at]
        x, y = rotate(turn, Vec3(a.x, b.x, c.x) * size), rotate(turn, Vec3(a.y, b.y, c.y) * size)
        z, place = rotate(turn, Vec3(a.z, b.z, c.z) * size), rotate(turn, Vec3(a.w, b.w, c.w) * size)
        place += nodes.position[at]
        for row in range(3):
            nodes.matrices[3 * at + row] = Vec4(x[row], y[row], z[row], place[row])
        size = Vec3(length(x) * (-1.0 if dot(cross(x, y), z) < 0.0 else 1.0), length(y), length(z))
        x, y, z = x / size.x, y / size.y, z / size.z
        odd += not abs(dot(x, y)) + abs(dot(y, z)) + abs(dot(z, x)) + length(place - place) < 2e-5
        # Each of these four is a multiple of the rotation. The longest is the most exact.
        best = Vec4(y.z - z.y, z.x - x.z, x.y - y.x, 1.0 + x.x + y.y + z.z)
        for other in (
            Vec4(1.0 + x.x - y.y - z.z, x.y + y.x, x.z + z.x, y.z - z.y),
            Vec4(x.y + y.x, 1.0 + y.y - x.x - z.z, y.z + z.y, z.x - x.z),
            Vec4(x.z + z.x, y.z + z.y, 1.0 + z.z - x.x - y.y, x.y - y.x),
        ):
            best = other if dot(other, other) > dot(best, best) else best
        best = normalize(best) * (-1.0 if best.w < 0.0 else 1.0)
        nodes.position[at], nodes.scale[at] = place, size
        nodes.rotation[at] = Quat(best.x, best.y, best.z, best.w)
    return odd


class _OneNode:
    """A resource: arguments that stay set, since making them costs far more than posing one entity."""

    def __init__(self) -> None:
        self.pose = np.zeros(10, np.float32)
        self.place = _NodePlaces(
            position=self.pose[None, :3], rotation=self.pose[None, 3:7], scale=self.pose[None, 7:]
        )

    def find(self, world: World, entity: int, node: str, drawn: bool) -> Transform | None:
        """None for what is unusual, or wrong."""
        models = levels_of(world.assets.resolve(world.get(entity, Visual).model, Geometry))
        if not models or type(node) is not str or (number := models[0]._armature.number_of.get(node)) is None:
            return None
        own: Any = (drawn_transform if drawn else world_transform)(world, entity)
        poser = Poser.of(world)
        slot, poser.one[0] = models[0]._armature.slots_for(number), entity
        self.place.matrices = poser.palettes(world, models[0], poser.one, slot, drawn=drawn, of_all=True)[1][
            0
        ]
        self.pose[:3], self.pose[3:7], self.pose[7:] = own.position, own.rotation, own.scale
        if _to_world(self.place, end=1):
            return None
        found = self.pose.copy()
        return Transform(position=found[:3], rotation=found[3:7], scale=found[7:])


def _matrices(world: World, model: Any, ids: Array, nodes: Sequence[str], drawn: bool) -> Array:
    """By entity and node, in the model's frame."""
    slots = model._armature.slots_for(*(model._armature.number_of[model.node(each).name] for each in nodes))
    palettes = Poser.of(world).palettes(world, model, ids, slots, drawn=drawn, of_all=True)[1]
    return palettes[:, : 3 * len(nodes)].reshape(len(ids), -1, 3, 4)


def _placed(ids: Array, matrices: Array, frame: Any, subject: str) -> list[Array]:
    """Positions, rotations and scales. `frame` is spoilt."""
    columns: Array = frame.position, frame.rotation, frame.scale
    if _to_world(_NodePlaces(matrices=matrices.reshape(-1, 4), **vars(frame)), end=len(ids)):
        require_finite(ids, matrices.sum(axis=(1, 2), dtype=np.float64), subject)
        columns = decomposed(matrices)
    return [np.ascontiguousarray(column, np.float32) for column in columns]


def node_transform(world: World, entities: Any, node: str, *, drawn: bool = False) -> Transform:
    """Where in the world a node of an entity's model is, as it is posed now; for many entities, as arrays.

    With `drawn`, it is for the moment between the last two steps that is being drawn.
    """
    if isinstance(given := as_ids(entities), int):
        if not world.has_resource(_OneNode):
            world.set_resource(_OneNode())
        if (found := world.resource(_OneNode).find(world, given, node, drawn)) is not None:
            return found
    ids, asked = np.unique(as_array(given), return_inverse=True)
    matrices = np.empty((len(ids), 3, 4), np.float32)
    for geometry, rows in by_geometry(world, ids):
        if not (models := levels_of(geometry)):
            raise InvalidValue(f"entity {entity_name(ids[rows[0]])} shows {geometry}, which has no nodes")
        matrices[rows] = _matrices(world, models[0], ids[rows], [node], drawn)[:, 0]
    frame = (drawn_transform if drawn else world_transform)(world, ids)
    which = asked[0] if isinstance(given, int) else asked
    return Transform(*(each[which] for each in _placed(ids, matrices, frame, f"the place of node '{node}'")))


@kernel
def _offset(bones: WorldPlaces, offsets: WorldPlaces, begin: int, end: int) -> None:
    for at in range(begin, end):
        bones.position[at], bones.rotation[at], bones.scale[at] = within(
            (bones.position[at], bones.rotation[at], bones.scale[at]),
            (offsets.position[at], offsets.rotation[at], offsets.scale[at]),
        )


def _attached(world: World, ids: Array, drawn: bool) -> tuple[Array, Array, Array]:
    """Where they belong, in their parents' frames."""
    parents: Array = world.read(ids, Parent).entity
    own: Any = world.read(ids, BoneAttachment)
    if not (is_shown := world.has(parents, Visual)).all():
        entity = entity_name(ids[is_shown.argmin()])
        raise InvalidValue(
            f"entity {entity} has a BoneAttachment, so its Parent must be one that shows a model"
        )
    matrices = np.empty((len(ids), 3, 4), np.float32)
    for geometry, rows in by_geometry(world, parents):
        bones = own.bone[rows].tolist()
        numbers = {name: at for at, name in enumerate(dict.fromkeys(bones))}
        if not (models := levels_of(geometry)) or not numbers.keys() <= models[0]._armature.number_of.keys():
            for name in numbers:
                require_bone(
                    models[0] if models else None, name, ids[rows[bones.index(name)]], BoneAttachment
                )
        holders, asked = np.unique(parents[rows], return_inverse=True)
        which = np.fromiter(map(numbers.__getitem__, bones), np.int64, len(bones))
        matrices[rows] = _matrices(world, models[0], holders, [*numbers], drawn)[asked, which]
    frame = Transform(*(np.full((len(ids), len(each)), each, np.float32) for each in _UNMOVED))
    position, rotation, scale = _placed(ids, matrices, frame, "the place of its bone")
    offsets = WorldPlaces(position=own.position, rotation=own.rotation, scale=own.scale)
    _offset(WorldPlaces(position=position, rotation=rotation, scale=scale), offsets, end=len(ids))
    return position, rotation, scale


def place_attachments(world: World) -> None:
    if len(ids := world.query(With[BoneAttachment, Parent, Transform]).ids()):
        world.write(ids, Transform(*_attached(world, ids, False)))


def draw_attachments(world: World) -> None:
    """Between steps a bone follows an arc, where a Transform would follow the chord."""
    if world.query(BoneAttachment).may_match() and len(
        ids := world.query(With[BoneAttachment, Parent, Transform]).ids()
    ):
        Interpolation.of(world).draw_at(world, ids, *_attached(world, ids, True)[:2])
