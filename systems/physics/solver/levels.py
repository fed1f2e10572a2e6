"""Extra substeps for the islands that need them.

A contact or a joint is a spring whose stiffness is its bodies' mass times the square of the rate of substeps.
So it gives way under a far heavier load, and small bodies sink by more of their size. An island in which that
shows gets a level: its substeps are doubled so many times. The level follows from the island's own forces in
the last step, so nothing elsewhere affects it.
"""

from __future__ import annotations

from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import (
    clear_record,
    highest_bit,
    maximum,
    minimum,
    reserve,
    run,
    walking,
)
from serried.kernels.records import Array, Record, Workspace, pointer, span
from serried.kernels.scalars import f32, f64, i32, i64, u8
from serried.systems.collision.contacts.records import (
    CRUSHED,
    LEVEL_BITS,
    LEVEL_SHIFT,
    LEVELS,
    SUNK,
    UNEVEN,
    UNSOLVED,
    Contacts,
    Edges,
    Link,
    manifolds_of,
    thinner_of,
)
from serried.systems.collision.narrow.dispatch import NarrowPhase, link_of
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.tables import TableLayouts
from serried.systems.physics.bodies.riders import Riders
from serried.systems.physics.bodies.runs import MovingTables, Runs
from serried.systems.physics.bodies.state import inverse_masses, mass_of
from serried.systems.physics.joints.store import Joints
from serried.systems.physics.solver.manifold_batches import total

# A small island is as stiff as its worst edge asks, while its edges times its factor of substeps fit in this.
_BUDGET = 1024
_SWAY_STRAIN = 0.004  # Of faces. A stack buckles, so past this it takes substeps in proportion.
_HEAP_STRAIN = 0.005  # The most that is allowed on average, in an island of any size.
_MARGIN = 1.5
_MOST_WANTED = f32(4**LEVELS)
_UNEVEN = 16.0  # A ratio of masses past which a contact is doubted before it has sunk.
_UNEVEN_BLOW = 1.5  # Or past which it is, in a step in which it closes.
_BLOW = 2.0  # In slops a step.
_MOST_UNEVEN_EDGES = 128  # In an island that gets extra iterations.
_ITERATED = 1 << LEVELS
_FRACTION = 256.0  # Sums are of integers, so that their order does not matter.
_DOUBTED = SUNK | CRUSHED | UNEVEN | LEVEL_BITS


class _Island(Record):
    """What an edge wants is a factor of stiffness, which is the square of one of substeps."""

    edges: i32
    flags: u8  # Those of its edges together, without their levels.
    level: u8  # At first, the highest in the last step.
    worst: f32
    total: i64
    mass: f64
    supports: i32  # Its edges to what is not dynamic.
    is_counted: i32  # Whether the body at this index is in the `mass` of its island.


class Levels(Workspace):
    riders = pointer(Riders)
    highest: i64  # That the settings allow.
    gravity: f32
    has_uneven: i64  # Whether any edge `is_uneven` in this step.
    top: i64  # That is in use in this step.
    compliance: f32  # How far a contact gives at level 0, for each unit of acceleration that it bears.
    # By entity index.
    roots = span(i32)
    islands = span(_Island)  # At their roots.


@inline
def root_of(roots: Array, index: int) -> int:
    """In a union-find forest, with path halving."""
    while roots[index] != index:
        roots[index] = roots[roots[index]]
        index = i64(roots[index])
    return index


@inline
def _island_of(levels: Levels, link: Link) -> _Island:
    return levels.islands[root_of(levels.roots, max(link.a, link.b))]


@kernel
def _separate(levels: Levels, edges: Edges, begin: int, end: int) -> None:
    """Make an island of each body."""
    for at in range(begin, end):
        link = edges.links[at]
        for index in (link.a, link.b):
            if link.color != UNSOLVED and index >= 0:
                levels.roots[index] = index
                clear_record(levels.islands[index])


@kernel
def _unite(levels: Levels, edges: Edges, begin: int, end: int) -> None:
    """Join the islands at the ends of each edge, and count it."""
    for at in range(begin, end):
        link = edges.links[at]
        if link.color != UNSOLVED:
            a, b = root_of(levels.roots, max(link.a, link.b)), min(link.a, link.b)
            b = root_of(levels.roots, b) if b >= 0 else a
            levels.roots[max(a, b)] = min(a, b)
            levels.islands[min(a, b)].edges = levels.islands[a].edges + levels.islands[b].edges * (a != b) + 1


@inline
def _doubt(island: _Island, flags: int) -> bool:
    """Returns whether its forces are now worth a look."""
    island.flags |= (flags & ~LEVEL_BITS) >> 8
    island.level = max(island.level, (flags & LEVEL_BITS) >> LEVEL_SHIFT)
    return _is_doubted(island)


@inline
def _is_doubted(island: _Island) -> bool:
    return (
        island.level > 0
        or island.flags & CRUSHED >> 8 != 0
        or (island.flags != 0 and 2 * island.edges <= _BUDGET)
    )


@inline
def _want(island: _Island, worst: float, mean: float) -> None:
    island.worst = max(island.worst, worst)
    island.total += i64(min(mean, _MOST_WANTED) * _FRACTION)


@inline
def _add_up(levels: Levels, tables: TableLayouts, edges: Edges) -> None:
    for at in range(edges.count):
        link = edges.links[at]
        if link.color != UNSOLVED and _is_doubted(_island_of(levels, link)):
            island = _island_of(levels, link)
            for index in link.a, link.b:
                if index < 0:
                    island.supports += 1
                elif not levels.islands[index].is_counted:
                    island.mass, levels.islands[index].is_counted = island.mass + mass_of(tables, index), True


@inline
def _weight_on_each(levels: Levels, island: _Island) -> float:
    """Of its supports. To wait until a spring is pressed, and stiffen it then, would fling its load."""
    return levels.gravity * f32(island.mass) / f32(island.supports) if island.supports else 0.0


@kernel
def _spread_of_masses(moving: MovingTables, begin: int, end: int) -> int:
    """Whether any two bodies differ by `_UNEVEN_BLOW`."""
    lightest, heaviest = 3e38, 0.0
    for movers in walking(Runs, moving, begin, end):
        for row in range(len(movers.mass)):
            lightest, heaviest = minimum(movers.mass[row], lightest), maximum(movers.mass[row], heaviest)
    return heaviest > _UNEVEN_BLOW * lightest


@kernel
def _doubt_uneven(
    scene: CollisionScene, narrow: NarrowPhase, contacts: Contacts, begin: int, end: int
) -> int:
    """Returns how many contacts are between a heavy body and a light one."""
    count, tables, shapes = 0, scene.tables, scene.shapes
    for row in range(begin, end):
        is_solved, link = link_of(narrow, contacts, row)
        if is_solved and min(link.a, link.b) >= 0:
            a, b = mass_of(tables, link.a), mass_of(tables, link.b)
            pair, contact = narrow.candidates.pairs[row], contacts.records[row]
            speed = abs(
                dot(shapes.records[pair.a].velocity - shapes.records[pair.b].velocity, contact.normal)
            )
            is_blow = speed * shapes.dt > max(contact.gap, _BLOW * shapes.slop)
            if max(a, b) > (_UNEVEN_BLOW if is_blow else _UNEVEN) * min(a, b):
                contacts.loads[row].flags, count = contacts.loads[row].flags | UNEVEN, count + 1
    return count


@inline
def _level_for(wanted: float) -> int:
    level = 0
    while level < LEVELS - 1 and wanted > f32(1 << 2 * level):
        level += 1
    return level


@inline
def _level_of(levels: Levels, island: _Island) -> int:
    """It drops only with a `_MARGIN` to spare, or a load near a threshold would shake the island."""
    if not _is_doubted(island):
        return 0
    affordable, mean = (
        highest_bit(max(_BUDGET // island.edges, 1)),
        f32(island.total) / (_FRACTION * f32(island.edges)),
    )
    needed = max(min(_level_for(island.worst), affordable), _level_for(mean))
    kept = max(min(_level_for(_MARGIN * island.worst), affordable), _level_for(_MARGIN * mean))
    return min(max(needed, min(kept, island.level)), levels.highest)


@kernel
def _weigh(
    levels: Levels, narrow: NarrowPhase, contacts: Contacts, joints: Joints, begin: int, end: int
) -> int:
    """Note what the edges of doubted islands want. Returns whether there are any."""
    scene, is_any = joints.scene, False
    for row in range(contacts.count):
        if contacts.loads[row].flags & _DOUBTED:
            is_solved, link = link_of(narrow, contacts, row)
            is_any |= is_solved and _doubt(_island_of(levels, link), contacts.loads[row].flags & _DOUBTED)
    for at in range(joints.edges.count):
        if joints.doubts[at] and joints.edges.links[at].color != UNSOLVED:
            is_any |= _doubt(_island_of(levels, joints.edges.links[at]), i64(joints.doubts[at]) << 8)
    for at in range(levels.riders.edges.count):
        link, mass = levels.riders.edges.links[at], levels.riders.mass[at]
        _island_of(levels, link).mass += mass
        is_any |= _doubt(
            _island_of(levels, link), SUNK | UNEVEN * (mass > _UNEVEN * mass_of(scene.tables, link.a))
        )
    if not is_any:
        return False
    for edges in joints.edges, narrow.manifolds, narrow.points:
        _add_up(levels, scene.tables, edges)
    for row in range(contacts.count):
        is_solved, link = link_of(narrow, contacts, row)
        if is_solved and _is_doubted(_island_of(levels, link)):
            island, pair = _island_of(levels, link), narrow.candidates.pairs[row]
            (first, stop), force = manifolds_of(contacts, row), contacts.loads[row].normal_force
            for at in range(first, stop):
                force += total(contacts.manifolds[at].normal_forces)
            give = inverse_masses(scene.tables, link) * levels.compliance
            give /= thinner_of(scene.shapes, pair.a, pair.b)
            # A load that comes on at once swings to twice its size, and that is no reason to stiffen.
            strain = max(0.5 * force, _weight_on_each(levels, island)) * give
            sway = strain / _SWAY_STRAIN if stop > first and contacts.manifolds[first].count > 2 else 0.0
            _want(island, max(sway * sway, strain / _HEAP_STRAIN), force * give / _HEAP_STRAIN)
    for at in range(joints.edges.count):
        link, stretch = joints.edges.links[at], joints.data[at].stretch
        if link.color != UNSOLVED and _is_doubted(_island_of(levels, link)):
            island = _island_of(levels, link)
            hanging = _weight_on_each(levels, island) * inverse_masses(scene.tables, link) * joints.compliance
            _want(island, max(stretch, hanging), 0.5 * stretch)
    return True


@kernel
def _label(levels: Levels, edges: Edges, begin: int, end: int) -> int:
    """Give each edge its island's level. Returns a bit for each that is in use, and `_ITERATED`."""
    top = 0
    for at in range(begin, end):
        link = edges.links[at]
        level = edges.levels[at] = (
            _level_of(levels, _island_of(levels, link)) if link.color != UNSOLVED else 0
        )
        top, edges.is_uneven[at] = top | 1 << level, False
        if link.color != UNSOLVED and _island_of(levels, link).flags & UNEVEN >> 8:
            edges.is_uneven[at] = _island_of(levels, link).edges <= _MOST_UNEVEN_EDGES
            top |= _ITERATED * edges.is_uneven[at]
    return top


@driver
def choose_levels(
    levels: Levels,
    moving: MovingTables,
    narrow: NarrowPhase,
    contacts: Contacts,
    joints: Joints,
    is_strained: int,
    unused: int,
) -> None:
    """While the links still name entities. Most steps find nothing to do."""
    levels.top, levels.has_uneven, riders = 0, False, levels.riders.edges
    is_strained |= riders.count
    for at in range(joints.edges.count):
        is_strained |= joints.doubts[at]
    if contacts.count and _spread_of_masses(moving, end=moving.count):
        is_strained |= run(
            narrow.pool, _doubt_uneven, joints.scene, narrow, contacts, end=contacts.count, grain=2048
        )
    if not is_strained:
        return
    reserve(levels, len(joints.scene.sums), "roots", "islands")
    for edges in joints.edges, narrow.manifolds, narrow.points, riders:
        _separate(levels, edges, end=edges.count)
    for edges in joints.edges, narrow.manifolds, narrow.points, riders:
        _unite(levels, edges, end=edges.count)
    if not _weigh(levels, narrow, contacts, joints):
        return
    for edges in joints.edges, narrow.manifolds, narrow.points, riders:
        reserve(edges, edges.count, "levels", "is_uneven")
        used = _label(levels, edges, end=edges.count)
        levels.top, levels.has_uneven = (
            max(levels.top, highest_bit(used & ~_ITERATED | 1)),
            levels.has_uneven | (used >= _ITERATED),
        )
    for row in range(contacts.count):
        (first, stop), load = manifolds_of(contacts, row), contacts.loads[row]
        level = (
            narrow.points.levels[row]
            if row < narrow.points.count
            else narrow.manifolds.levels[first]
            if stop > first
            else u8(0)
        )
        load.flags = load.flags & ~LEVEL_BITS | i64(level) << LEVEL_SHIFT
    for at in range(joints.edges.count):
        joints.data[at].level = joints.edges.levels[at]
