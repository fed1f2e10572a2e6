"""The results of queries that each find any number of entities."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.kernels.kernel import Kernel, inline, kernel
from serried.kernels.primitives import scratch
from serried.kernels.records import Array, Bundle, Record, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3
from serried.systems.collision.stretches import starts_of

MOST_FINDINGS = 50_000_000
GRAIN = 256
_MOST_GUESSED = 1 << 22


class Finding(Record):
    query: i32
    distance: f32
    entity: i64
    normal: Vec3
    shape: i32


class Findings(Bundle):
    """In `stretches`, one for each `GRAIN` queries."""

    limit: i64
    has_repeats: i64  # An entity may be found once for each of its shapes.
    by_distance: i64
    total = span(i64)
    starts = span(i64)  # By block, and one more.
    counts = span(i64)
    found = span(Finding)
    # The results, and where each block's go.
    places = span(i64)
    query = span(i64)
    entity = span(i64)
    distance = span(f32)
    normal = span(Vec3)
    shape = span(i32)


class Found(NamedTuple):
    query: Array
    entity: Array
    distance: Array
    normal: Array
    shape: Array


@inline
def note(
    findings: Findings, count: int, query: int, entity: int, distance: float, normal: Vec3, shape: int
) -> int:
    """Returns the block's new count."""
    at = findings.starts[query // GRAIN] + count
    if at < findings.starts[query // GRAIN + 1]:
        finding = findings.found[at]
        finding.query, finding.entity, finding.distance, finding.normal = query, entity, distance, normal
        finding.shape = shape
    return count + 1


@inline
def _copy(source: Finding, target: Finding) -> None:
    target.query, target.entity = source.query, source.entity
    target.distance, target.normal, target.shape = source.distance, source.normal, source.shape


@inline
def _sort(found: Array, first: int, stop: int, by_distance: bool) -> None:
    """Shell's sort, by entity and distance in either order."""
    stride, held = 1, scratch(Finding, 1)[0]
    while 9 * stride < stop - first:
        stride = 3 * stride + 1
    while stride:
        for start in range(first + stride, stop):
            _copy(found[start], held)
            at, entity, distance = start, held.entity, held.distance
            while at - stride >= first:
                before = found[at - stride]
                takes_distance = before.distance != distance if by_distance else before.entity == entity
                if before.distance <= distance if takes_distance else before.entity <= entity:
                    break
                _copy(before, found[at])
                at -= stride
            _copy(held, found[at])
        stride //= 3


@kernel
def _tidy(findings: Findings, begin: int, end: int) -> None:
    """Sort each query's findings, and keep the nearest for each entity."""
    found = findings.found
    for block in range(begin, end):
        first = kept = findings.starts[block]
        last = first + findings.counts[block]
        while first < last:
            stop, start = first + 1, kept
            while stop < last and found[stop].query == found[first].query:
                stop += 1
            if findings.has_repeats:
                _sort(found, first, stop, False)
            for at in range(first, stop):
                if kept == start or found[at].entity != found[kept - 1].entity:
                    _copy(found[at], found[kept])
                    kept += 1
            _sort(found, start, kept, findings.by_distance != 0)
            first = stop
        findings.counts[block] = kept - findings.starts[block]


@kernel
def _pack(findings: Findings, begin: int, end: int) -> None:
    for block in range(begin, end):
        for at in range(findings.counts[block]):
            finding, row = findings.found[findings.starts[block] + at], findings.places[block] + at
            findings.query[row], findings.entity[row] = finding.query, finding.entity
            findings.distance[row] = finding.distance
            if len(findings.normal):
                findings.normal[row], findings.shape[row] = finding.normal, finding.shape


class Finder:
    """It keeps memory between calls, and nothing that affects a result."""

    def __init__(self) -> None:
        self._findings, self._room = Findings(total=np.zeros(1, np.int64)), 4 * GRAIN

    def run(
        self,
        team: Team,
        job: Kernel,
        *bundles: Bundle,
        count: int,
        has_repeats: bool = False,
        by_distance: bool = True,
        with_normals: bool = False,
    ) -> Found:
        """`job` takes the bundles and a `Findings`. If a stretch overflows, it runs a second time."""
        findings, blocks = self._findings, -(-count // GRAIN)
        findings.update(limit=MOST_FINDINGS, has_repeats=has_repeats, by_distance=by_distance)
        findings.counts = np.zeros(blocks, np.int64)
        room = np.full(blocks, min(self._room, max(_MOST_GUESSED // max(blocks, 1), GRAIN)))
        while True:
            findings.total[0], findings.starts = 0, starts_of(room)
            findings.reserve(int(findings.starts[-1]), "found")
            team.run(job, *bundles, findings, end=count, grain=GRAIN)
            if findings.total[0] > MOST_FINDINGS:
                raise InvalidValue(
                    f"the query finds more than {MOST_FINDINGS:,} overlaps, which is the limit"
                )
            if (findings.counts <= room).all():
                break
            room = findings.counts.copy()
            self._room = int(room.max()) * 5 // 4
        team.run(_tidy, findings, end=blocks, grain=4)
        findings.places = starts_of(findings.counts)
        total = int(findings.places[-1])
        found = Found(
            np.empty(total, np.int64),
            np.empty(total, np.int64),
            np.empty(total, np.float32),
            np.empty((total * with_normals, 3), np.float32),
            np.empty(total * with_normals, np.int32),
        )
        findings.update(**found._asdict())
        team.run(_pack, findings, end=blocks, grain=16)
        return found
