"""The separation of any two convex parts.

It comes from GJK while their cores are apart, and else from a polytope that is expanded within the set of all
`a - b` (van den Bergen, "Proximity queries and penetration depth computation on 3D game objects", 2001).
"""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, length, normalize
from serried.kernels.primitives import record_at, scratch, select, sqrt
from serried.kernels.records import Array, Record, fixed
from serried.kernels.scalars import f32, i32
from serried.kernels.vectors import Vec3
from serried.systems.collision.geometry.clipping import facing
from serried.systems.collision.geometry.convex import (
    CLOUD,
    CURVED,
    FLAT,
    ZERO,
    Convex,
    HullView,
    beyond_polygon,
    largest,
    support,
    turned,
)
from serried.systems.collision.geometry.gjk import Gap, measure_cores
from serried.systems.collision.geometry.sat import Separation, clamped, gap_along

_MOST_CORNERS, _MOST_FACES, _MOST_RIM = 64, 128, 192
_LIFT, _SHALLOW = 20.0, 600.0  # In tolerances.


class _Face(Record):
    normal: Vec3
    distance: f32
    p: i32
    q: i32
    r: i32


class _Polytope(Record):
    corners = fixed(Vec3, _MOST_CORNERS)
    faces = fixed(_Face, _MOST_FACES)
    rim = fixed(i32, _MOST_RIM)


@inline
def _set_face(face: _Face, corners: Array, p: int, q: int, r: int) -> None:
    normal = normalize(cross(corners[q] - corners[p], corners[r] - corners[p]))
    face.p, face.q, face.r, face.normal = p, q, r, normal
    face.distance = dot(normal, corners[p]) if dot(normal, normal) > 0.5 else 3e38


@inline
def _next_direction(corners: Array, count: int) -> Vec3:
    """One in which the first corners have no extent."""
    edge = corners[1] - corners[0]
    if count == 2:
        return normalize(
            cross(edge, select(abs(edge.z) < 0.9 * length(edge), Vec3(0.0, 0.0, 1.0), Vec3(0.0, 1.0, 0.0)))
        )
    return normalize(cross(edge, corners[2] - corners[0]))


@inline
def _grow(faces: Array, count: int, corners: Array, tip: int, rim: Array, least: float) -> int:
    """Replace the faces that the new corner sees. Returns the number of faces, or 0 if there is no room."""
    kept = edges = 0
    for at in range(count):
        face = faces[at]
        if dot(face.normal, corners[tip] - corners[face.p]) <= least and face.distance < 3e38:
            same = faces[kept]
            same.normal, same.distance, same.p, same.q, same.r = (
                face.normal,
                face.distance,
                face.p,
                face.q,
                face.r,
            )
            kept += 1
            continue
        p, q, r = face.p, face.q, face.r
        for _ in range(3):
            twin = 0
            while twin < edges and rim[twin] != q << 8 | p:
                twin += 1
            if twin < edges:
                edges -= 1
                rim[twin] = rim[edges]
            elif edges < _MOST_RIM:
                rim[edges] = p << 8 | q
                edges += 1
            p, q, r = q, r, p
    if kept + edges > _MOST_FACES:
        return 0
    for at in range(edges):
        _set_face(faces[kept + at], corners, rim[at] >> 8, rim[at] & 255, tip)
    return kept + edges


@inline
def _shallowest(a: Convex, b: Convex, is_level: int, tolerance: float) -> Vec3:
    """Every direction tried is a way out, so the best so far is an answer whenever it has to stop."""
    polytope = scratch(_Polytope, 1)[0]
    corners, faces, rim = polytope.corners, polytope.faces, polytope.rim
    offset = a.centre - b.centre
    direction = normalize(-offset) if dot(offset, offset) > 1e-20 else Vec3(0.0, 1.0, 0.0)
    best, least, count, face_count, is_second_try, reached = direction, 3e38, 0, 0, False, 0.0
    while count < _MOST_CORNERS:
        corner = offset + support(a, direction) - support(b, -direction)
        if is_level:  # As if they were deep in z.
            depth = 4.0 * length(corner - offset) if count == 0 else abs(corners[0].z)
            corner = Vec3(corner.x, corner.y, -depth if direction.z < 0.0 else depth)
        height = dot(corner, direction)
        if height < least:
            best, least = direction, height
        if count and height - reached <= tolerance:
            if count > 3 or is_second_try:
                break
            direction, reached, is_second_try = -direction, -reached, True
            continue
        corners[count], count, is_second_try = corner, count + 1, False
        if count < 4:
            direction = -direction if count == 1 else _next_direction(corners, count)
            reached = dot(corners[0], direction)
            continue
        if count == 4:
            if dot(cross(corners[1] - corners[0], corners[2] - corners[0]), corner - corners[0]) > 0.0:
                corners[1], corners[2] = corners[2], corners[1]
            for at in range(3):
                _set_face(faces[at], corners, at, 3, (at + 1) % 3)
            _set_face(faces[3], corners, 0, 1, 2)
        face_count = 4 if count == 4 else _grow(faces, face_count, corners, count - 1, rim, 0.25 * tolerance)
        reached = 3e38
        for at in range(face_count):
            if faces[at].distance < reached:
                direction, reached = faces[at].normal, faces[at].distance
        if least - reached <= tolerance:
            break
    return best


@inline
def _from_outside(a: Convex, b: Convex, cores: Gap, hint: Vec3, tolerance: float, deepest: float) -> Vec3:
    """The way out of a shallow overlap, or zero.

    GJK finds it far sooner, once B is lifted clear along `hint`.
    """
    centre, lift = b.centre, _LIFT * tolerance
    for _ in range(4):
        depth = -gap_along(a, b, hint) - (a.radius + b.radius)
        if not depth < deepest:
            break
        b.centre, cores.normal = centre + hint * max(depth + lift, 0.0), hint
        is_flat = measure_cores(a, b, cores, begin=True) == 3  # The lift cannot have tilted that.
        b.centre, is_settled = centre, is_flat or depth + lift <= 0.0 or dot(cores.normal, hint) > 0.9999
        cores.point_b -= hint * max(depth + lift, 0.0)
        if is_settled or cores.distance == 0.0:
            return cores.normal
        hint = cores.normal
    return ZERO


@inline
def _size(convex: Convex) -> float:
    if convex.form == CLOUD:
        return record_at(HullView, convex.hull).radius * largest(abs(convex.scale))
    return (
        length(convex.points[1] - convex.points[0])
        if convex.form == FLAT
        else largest(convex.half) + convex.radius
    )


@kernel
def of_any(a: Convex, b: Convex, found: Separation, is_level: int, unused: int) -> None:
    """Any two parts with support points."""
    cores, tolerance, normal = scratch(Gap, 1)[0], found.tolerance, ZERO
    if found.hint != ZERO and not is_level:
        normal = _from_outside(a, b, cores, found.hint, tolerance, _SHALLOW * tolerance)
    is_exact = True
    if normal == ZERO:
        measure_cores(a, b, cores)
        is_exact = cores.distance > tolerance
        normal = cores.normal if is_exact else _shallowest(a, b, is_level, 0.25 * tolerance)
        if not is_exact and CURVED in (a.form, b.form):
            _from_outside(a, b, cores, normal, tolerance, 3e38)  # For the witness.
    found.witness = cores.point_b - b.centre
    # Rounding tilts a normal that should be a face's, and across a wide floor that is a large error.
    best, gap, found_as = normal, -3e38, normal
    for choice in range(3):
        if choice:
            convex, side = (b, -1.0) if choice == 1 else (a, 1.0)
            is_wide = (
                convex.form != CLOUD or not is_exact or _size(convex) > 4.0 * _size(a if choice == 1 else b)
            )
            normal = facing(convex, found_as * side)[0] * side if is_wide else ZERO
        if dot(normal, found_as) > 0.9:
            this = gap_along(a, b, normal)
            if this > gap - 0.5 * tolerance:
                best, gap = normal, this
    found.normal, found.gap = best, gap


@kernel
def of_triangle_and_capsule(a: Convex, b: Convex, found: Separation, is_level: int, unused: int) -> None:
    """The nearest of the core's ends to the polygon, and of the core to each edge."""
    along, offset, reach = turned(b.rotation, Vec3(0.0, 1.0, 0.0)), b.centre - a.centre, b.half.y
    height, rise = dot(offset - a.points[0], a.normal), dot(along, a.normal)
    at = select(height * rise > 0.0, -reach, reach)
    away = beyond_polygon(a.points, a.count, a.normal, offset + along * at)
    is_through, least = abs(height) <= abs(rise) * reach, dot(away, away)
    if is_through:
        hole = beyond_polygon(a.points, a.count, a.normal, offset - along * (height / rise))
        least = least if dot(hole, hole) > found.tolerance * found.tolerance else 0.0
    if least > 0.0 and (is_through or least > 1.00001 * (height + rise * at) * (height + rise * at)):
        other = beyond_polygon(a.points, a.count, a.normal, offset - along * at)
        away, at, least = (other, -at, dot(other, other)) if dot(other, other) < least else (away, at, least)
        for corner in range(a.count):
            start = a.points[corner - 1 if corner else a.count - 1]
            edge, apart = a.points[corner] - start, offset - start
            squared, cosine, on_edge, on_core = (
                dot(edge, edge),
                dot(edge, along),
                dot(apart, edge),
                dot(apart, along),
            )
            share = max(min((on_edge - cosine * on_core) / max(squared - cosine * cosine, 1e-20), 1.0), 0.0)
            place = clamped(share * cosine - on_core, reach)
            other = apart + along * place - edge * max(min((on_edge + place * cosine) / squared, 1.0), 0.0)
            away, at, least = (
                (other, place, dot(other, other)) if dot(other, other) < least else (away, at, least)
            )
    if least <= found.tolerance * found.tolerance:
        of_any(a, b, found, begin=is_level)
        return
    found.normal, found.gap, found.witness = away / sqrt(least), sqrt(least) - b.radius, along * at
    if abs(height) - abs(rise) * reach > sqrt(least) - 0.5 * found.tolerance:  # The face is as good.
        found.normal, found.gap = (
            select(height < 0.0, -a.normal, a.normal),
            abs(height) - abs(rise) * reach - b.radius,
        )
