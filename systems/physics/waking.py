"""Waking the sleepers that something has disturbed.

Each entity that is not awake has a signature: a hash of all that physics reads of it. Only those that have
been synced since the last step are compared with the signatures of that step. So a write that changes nothing
wakes nothing, a query leaves no trace, and a save remembers what was disturbed before it.
"""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK, column_at, schema_of
from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.primitives import extend, span_at, walking
from serried.kernels.records import Workspace, pointer, span
from serried.kernels.scalars import i32, i64, u8
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.output import Output, pairs_in
from serried.systems.collision.broad.traversal import Overlapping
from serried.systems.collision.contacts.dormant import Dormant, bring_back
from serried.systems.collision.contacts.records import Contacts
from serried.systems.collision.lists import Lists, Nodes, link, unlink
from serried.systems.collision.proxies import ASLEEP, DYNAMIC, SENSOR, bounding_box, group_of, may_touch
from serried.systems.collision.scene import (
    COMPONENTS,
    OF_ASLEEP,
    OF_BODY,
    OF_FORCE,
    OF_GRAVITY_SCALE,
    OF_LOCKS,
    OF_VELOCITY,
    TOUCHED,
    CollisionScene,
    mixed,
    owner_of,
)
from serried.systems.collision.tables import enabled_of, layout_of, value_of
from serried.systems.physics.islands import Islands, is_moving
from serried.systems.physics.joints.store import Joints, refresh_joints_of

# The columns of a sleeper that no proxy holds: the component, the field, and its size in bytes.
_SIGNED = tuple(
    (component, position, field.type.size)
    for component in (OF_VELOCITY, OF_BODY, OF_FORCE, OF_GRAVITY_SCALE, OF_LOCKS)
    for position, field in enumerate(schema_of(COMPONENTS[component]).fields)
)


class Sleepers(Workspace):
    scene = pointer(CollisionScene)
    joints = pointer(Joints)
    count: i64
    members = pointer(Lists)  # Entity indices, by the index in their island's name.
    seen = span(i64)  # By entity index: its signature at the last step.
    volumes_seen = span(i32)  # Likewise `CollisionScene.volumes`, whose numbers hold only in this process.
    gravity: Vec3  # As they last knew it.
    woken = span(i64)  # Their ids. They leave `members` at once, and Python takes `Asleep` off.
    woken_count: i64
    # Boxes in which the ground has been edited.
    centres = span(Vec3)
    reaches = span(Vec3)


@inline
def _signature(sleepers: Sleepers, index: int) -> int:
    tables, state = sleepers.scene.tables, 0
    enabled = enabled_of(tables, index)
    if enabled >> OF_ASLEEP & 1:
        state = mixed(1, tables.places.live[index])
        for at in range(len(_SIGNED)):
            component, position, size = _SIGNED[at]
            if enabled >> component & 1:
                cell = (
                    column_at(layout_of(tables, index).column_tables[component], position)
                    + size * tables.places.row[index]
                )
                state = mixed(state, at)
                for byte in range(size):
                    state = mixed(state, span_at(u8, cell, size)[byte])
    return sleepers.scene.sums[index] + state


@inline
def _leave(sleepers: Sleepers, index: int) -> None:
    sleepers.count -= sleepers.members.keys[index] >= 0
    unlink(sleepers.members, index)


@driver
def follow_touched(sleepers: Sleepers, has_joints: int, unused: int) -> None:
    """Bring the islands' members and the joints up to date with what has been synced."""
    scene, tables = sleepers.scene, sleepers.scene.tables
    for at in range(scene.touched_count[0]):
        index = i64(scene.touched[at])
        _leave(sleepers, index)
        if enabled_of(tables, index) >> OF_ASLEEP & 1:
            island = value_of(i64, tables, index, OF_ASLEEP, 0) & INDEX_MASK
            link(sleepers.members, island if island < len(sleepers.members.heads) else index, index)
            sleepers.count += 1
        if has_joints:
            refresh_joints_of(sleepers.joints, index)


@driver
def note_fallen(sleepers: Sleepers, islands: Islands, begin: int, count: int) -> None:
    """Take note of how things stand for those that have just fallen asleep."""
    for at in range(count):
        sleepers.seen[islands.falling[at] & INDEX_MASK] = _signature(
            sleepers, islands.falling[at] & INDEX_MASK
        )


@driver
def _wake_island(sleepers: Sleepers, dormant: Dormant, latest: Contacts, island: int, unused: int) -> None:
    """By the index in its name, which may be -1 for none."""
    for index in walking(Nodes, sleepers.members, island if island >= 0 else len(sleepers.members.heads)):
        _leave(sleepers, index)
        extend(sleepers, sleepers.woken_count + 1, "woken")
        sleepers.woken[sleepers.woken_count] = sleepers.scene.tables.places.live[index]
        sleepers.woken_count += 1
        for node in walking(Nodes, dormant.ends, index):
            bring_back(dormant, latest, node >> 1)


@driver
def _wake_near(sleepers: Sleepers, dormant: Dormant, latest: Contacts, proxy: int, box: int) -> None:
    """Those that a proxy may touch or, if that is -1, that are in an edited box."""
    scene, shapes = sleepers.scene, sleepers.scene.shapes
    centre, reach = (
        bounding_box(shapes, proxy) if proxy >= 0 else (sleepers.centres[box], sleepers.reaches[box])
    )
    group = group_of(shapes, shapes.records[proxy].entity) if proxy >= 0 else 0
    for other in walking(Overlapping, scene.still, centre, reach + 2.001 * shapes.margin, group):
        if shapes.records[other].flags & ASLEEP and (proxy < 0 or may_touch(shapes, proxy, other)):
            _wake_island(
                sleepers,
                dormant,
                latest,
                begin=sleepers.members.keys[shapes.records[other].entity & INDEX_MASK],
            )


@inline
def _wake_around(sleepers: Sleepers, dormant: Dormant, latest: Contacts, index: int) -> None:
    """An entity that has changed wakes its island, those that it touched, and those that it is near now."""
    shapes = sleepers.scene.shapes
    _wake_island(sleepers, dormant, latest, begin=sleepers.members.keys[index])
    while index < len(dormant.ends.heads) and dormant.ends.heads[index] >= 0:
        row = dormant.ends.heads[index] >> 1
        bring_back(dormant, latest, row)
        _wake_island(sleepers, dormant, latest, begin=dormant.islands[row] & INDEX_MASK)
    for proxy in walking(Nodes, shapes.owned, index if sleepers.count else len(shapes.owned.heads)):
        if not (shapes.records[proxy].flags & (DYNAMIC | SENSOR) or is_moving(shapes, proxy)):
            _wake_near(sleepers, dormant, latest, begin=proxy)


@driver
def wake_changed(sleepers: Sleepers, dormant: Dormant, latest: Contacts, wakes_all: int, unused: int) -> None:
    """Use up `CollisionScene.touched` and the edited boxes."""
    scene, tables = sleepers.scene, sleepers.scene.tables
    for island in range(len(sleepers.members.heads) if wakes_all and sleepers.count else 0):
        _wake_island(sleepers, dormant, latest, begin=island)
    for box in range(len(sleepers.centres) if sleepers.count else 0):
        _wake_near(sleepers, dormant, latest, begin=-1, end=box)
    for at in range(scene.touched_count[0]):
        index = i64(scene.touched[at])
        signature, is_replaced = (
            _signature(sleepers, index),
            scene.volumes[index] != sleepers.volumes_seen[index],
        )
        if sleepers.count or dormant.live:
            if signature != sleepers.seen[index]:
                _wake_around(sleepers, dormant, latest, index)
            if is_replaced and enabled_of(tables, index):
                _wake_around(sleepers, dormant, latest, owner_of(tables, index))
        sleepers.seen[index], scene.marks[index] = signature, scene.marks[index] & ~TOUCHED
        sleepers.volumes_seen[index] = scene.volumes[index]
    scene.touched_count[0] = 0


@driver
def wake_paired(
    sleepers: Sleepers, found: Output, dormant: Dormant, latest: Contacts, begin: int, end: int
) -> None:
    """Those that something awake may touch. The second of each of these pairs is still."""
    shapes, pairs = sleepers.scene.shapes, pairs_in(found)
    for at in range(begin, end):
        a, b = shapes.records[pairs[at].a], shapes.records[pairs[at].b]
        if (
            b.flags & ASLEEP
            and not a.flags & SENSOR
            and (a.flags & DYNAMIC or is_moving(shapes, pairs[at].a))
        ):
            _wake_island(sleepers, dormant, latest, begin=sleepers.members.keys[b.entity & INDEX_MASK])
