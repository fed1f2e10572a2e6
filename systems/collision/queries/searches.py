"""Probes through the tree: for the nearest shape, for all, and for the nearest few."""

from serried.ecs.ids import NO_ENTITY
from serried.kernels.kernel import inline, kernel
from serried.kernels.primitives import scratch, walking
from serried.kernels.records import Bundle, span
from serried.kernels.scalars import f32, i64, u32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.broad.output import Output, finish, room_left
from serried.systems.collision.geometry.convex import each
from serried.systems.collision.queries.results import GRAIN, new_finding
from serried.systems.collision.scene import Scene, SceneDescent
from serried.systems.collision.shapes.kinds import try_shape
from serried.systems.collision.shapes.routines import MISS, Probe, aim


class Probes(Bundle):
    """Of what is asked, an array of length one stands for every probe."""

    question: i64
    excluded: i64
    takes_any: i64
    k: i64
    origins = span(Vec3)
    directions = span(Vec3)
    half_extents = span(Vec3)
    radii = span(f32)
    rotations = span(Quat)
    max_distance = span(f32)
    mask = span(u32)
    ignore = span(i64)
    # The answers.
    entity = span(i64)
    part = span(i64)
    distance = span(f32)
    point = span(Vec3)
    normal = span(Vec3)


@inline
def _load(probe: Probe, probes: Probes, row: int) -> None:
    probe.origin, probe.direction = each(probes.origins, row), each(probes.directions, row)
    probe.half, probe.radius = each(probes.half_extents, row), each(probes.radii, row)
    probe.rotation, probe.limit = each(probes.rotations, row), each(probes.max_distance, row)
    probe.mask, probe.ignore = each(probes.mask, row), each(probes.ignore, row)
    probe.excluded, probe.takes_any = probes.excluded, probes.takes_any


@kernel
def find_first(scene: Scene, probe: Probe, question: int, end: int) -> int:
    """Answer one probe, and say whether it hit. Of shapes as near, the lowest id wins."""
    aim(scene.shapes, probe, question)
    best = 0
    for index in walking(SceneDescent, scene, probe.sight):
        if try_shape(scene.shapes, probe, question, index):
            tried, entity, key = (
                probe.tried,
                scene.shapes.records[index].entity,
                i64(scene.shapes.records[index].part),
            )
            if tried.distance < probe.distance or (
                tried.distance == probe.distance
                and (entity < probe.entity or (entity == probe.entity and key < best))
            ):
                best = key
                probe.entity, probe.part, probe.distance = entity, scene.shapes.holders[index], tried.distance
                probe.point, probe.normal = probe.origin + tried.point, tried.normal + 0.0
                # With a little to spare, rounding cannot hide a tie.
                probe.sight.limit = (
                    -1.0 if probe.takes_any else min(probe.sight.limit, tried.distance * 1.00001)
                )
    return probe.entity != NO_ENTITY


@kernel
def first_of_each(scene: Scene, probes: Probes, begin: int, end: int) -> None:
    """`find_first`, for many."""
    probe = scratch(Probe, 1)[0]
    for row in range(begin, end):
        _load(probe, probes, row)
        find_first(scene, probe, begin=probes.question)
        probes.entity[row], probes.part[row], probes.distance[row] = probe.entity, probe.part, probe.distance
        probes.point[row], probes.normal[row] = probe.point, probe.normal


@kernel
def all_of_each(scene: Scene, probes: Probes, findings: Output, begin: int, end: int) -> None:
    """Every shape within each probe's limit."""
    probe, count, room = scratch(Probe, 1)[0], 0, room_left(findings)
    for row in range(begin, end):
        if count > room:
            break
        _load(probe, probes, row)
        aim(scene.shapes, probe, probes.question)
        for index in walking(SceneDescent, scene, probe.sight):
            if try_shape(scene.shapes, probe, probes.question, index):
                shape, tried = scene.shapes.records[index], probe.tried
                finding, count = new_finding(findings, count, row, shape.entity, tried.distance), count + 1
                finding.normal, finding.part, finding.key = (
                    tried.normal + 0.0,
                    scene.shapes.holders[index],
                    shape.part,
                )
    finish(findings, begin // GRAIN, count)


@inline
def _rank(probes: Probes, first: int, entity: int, distance: float) -> None:
    """Into a sorted row, in place of its last or of the same entity's other shape."""
    entities, distances, at = probes.entity, probes.distance, first
    while at < first + probes.k - 1 and entities[at] != entity and distances[at] < MISS:
        at += 1
    if distance > distances[at] or (distance == distances[at] and entity > entities[at]):
        return
    while at > first and (
        distances[at - 1] > distance or (distances[at - 1] == distance and entities[at - 1] > entity)
    ):
        entities[at], distances[at], at = entities[at - 1], distances[at - 1], at - 1
    entities[at], distances[at] = entity, distance


@kernel
def nearest_of_each(scene: Scene, probes: Probes, begin: int, end: int) -> None:
    """The answers have `k` to a row, and start as misses."""
    probe, k = scratch(Probe, 1)[0], probes.k
    for row in range(begin, end):
        _load(probe, probes, row)
        aim(scene.shapes, probe, probes.question)
        for index in walking(SceneDescent, scene, probe.sight):
            if try_shape(scene.shapes, probe, probes.question, index):
                _rank(probes, row * k, scene.shapes.records[index].entity, probe.tried.distance)
                probe.sight.limit = min(probe.sight.limit, probes.distance[row * k + k - 1])
