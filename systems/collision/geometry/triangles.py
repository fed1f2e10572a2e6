"""The triangles or voxel faces within a box, for any kind of surface, which lists them a batch at a time."""

from __future__ import annotations

from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, normalize
from serried.kernels.primitives import invoke, record_at
from serried.kernels.records import KernelArguments, Record, fixed
from serried.kernels.scalars import i32, i64
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.geometry.convex import box_reach, is_finite, largest, safe_scale, turned

BATCH = 24
STACK = 1024  # A search of a tree holds at most seven nodes of each level.
UNLIMITED = 1 << 62


class TriangleSource(KernelArguments):
    """A `Triangles`, a `Heightmap` or a `Voxels`."""

    data: i64  # The address of the asset's own argument struct.
    lister: (
        i64  # A link to a kernel that takes that and a `TriangleWalk`, and returns whether it has finished.
    )
    is_inside: i64  # If it has an inside, a link to a kernel that takes it and a `Gap`, and judges `point_a`.
    # For ground, a link to a kernel that takes it and a `Gap` with up as its `normal`. For a buried `point_a`
    # it gives the `normal` and the `distance` by which that is to come out. Else 0.
    way_out: i64


class Triangle(Record):
    corners = fixed(Vec3, 4)  # Anticlockwise about the normal. A triangle's fourth is its third again.
    normal: Vec3
    count: i32


class TriangleWalk(Record):
    """`for triangle in walking(TriangleWalk, surface, position, rotation, scale, reach)`.

    The box is about the origin, on the world's axes, so `position` is the entity's less the box's centre, and
    the corners come relative to that too. A triangle lasts until the next.
    """

    low: Vec3  # The box, in the asset's frame.
    high: Vec3
    count: i64  # In this batch.
    at: i64
    is_done: i64
    work: i64  # Cells and nodes looked at.
    budget: i64  # Past this much work it gives up.
    outer: i64  # Where a lister left off. Both start at zero.
    inner: i64
    batch = fixed(Triangle, BATCH)
    stack = fixed(i32, STACK)

    @inline
    def start(self, surface: int, position: Vec3, rotation: Quat, scale: Vec3, reach: Vec3) -> None:
        centre = turned(inverse(rotation), -position) / safe_scale(scale)
        half = box_reach(inverse(rotation), reach) / abs(safe_scale(scale))
        half += (largest(half) + abs(centre)) * 1e-6
        self.low, self.high = centre - half, centre + half
        self.count = self.at = self.work = self.outer = self.inner = 0
        self.is_done, self.budget = not is_finite(centre + half), UNLIMITED

    @inline
    def advance(
        self, surface: int, position: Vec3, rotation: Quat, scale: Vec3, reach: Vec3
    ) -> tuple[bool, Triangle]:
        while self.at < self.count or not (self.is_done or self.work > self.budget):
            if self.at == self.count:
                source, self.at, self.count = record_at(TriangleSource, surface), 0, 0
                self.is_done = invoke(source.lister, source.data, self, 0, 0)
            else:
                self.at += 1
                if _place(self.batch[self.at - 1], position, rotation, scale):
                    return True, self.batch[self.at - 1]
        return False, self.batch[0]


@inline
def _place(triangle: Triangle, position: Vec3, rotation: Quat, scale: Vec3) -> bool:
    """Into the frame of the box. False if it is left with no area."""
    corners, last = triangle.corners, triangle.count - 1
    if scale.x * scale.y * scale.z < 0.0:
        corners[1], corners[last] = corners[last], corners[1]
    normal = cross((corners[1] - corners[0]) * scale, (corners[2] - corners[0]) * scale)
    for at in range(triangle.count):
        corners[at] = position + turned(rotation, corners[at] * scale)
    corners[3], triangle.normal = corners[last], turned(rotation, normalize(normal))
    return dot(normal, normal) > 0.0


@inline
def add_triangle(walk: TriangleWalk, a: Vec3, b: Vec3, c: Vec3) -> None:
    triangle = walk.batch[walk.count]
    triangle.corners[0], triangle.corners[1], triangle.corners[2] = a, b, c
    triangle.count = 3
    walk.count += 1
