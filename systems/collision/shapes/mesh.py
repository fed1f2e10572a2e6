"""Triangle meshes."""

from serried.ecs import component
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, normalize
from serried.kernels.primitives import lowest_bit, record_at, scratch, walking
from serried.kernels.records import Array
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.broad.traversal import Traversal, TreeQuery, overlapped, reciprocal
from serried.systems.collision.geometry.convex import (
    FLAT,
    ZERO,
    box_reach,
    is_finite,
    largest,
    set_flat,
    turned,
)
from serried.systems.collision.geometry.gjk import Gap
from serried.systems.collision.geometry.triangles import (
    BATCH,
    Triangle,
    TriangleSource,
    TriangleWalk,
    add_triangle,
)
from serried.systems.collision.proxies import Shapes
from serried.systems.collision.shapes.routines import (
    MISS,
    AssetShape,
    ShapeKind,
    ShapeQuery,
    measure_part,
    ray_hit,
    sweep_part,
)
from serried.systems.collision.shapes.surfaces import (
    describe_surface,
    hit_in_frame,
    is_buried,
    is_within,
    placing,
    view_surface,
)
from serried.systems.collision.shapes.triangle_mesh import MeshView, Triangles
from serried.systems.transform.components import Transform


@component(requires=(Transform,))
class MeshShape:
    """Triangles in the entity's frame, which stop bodies from both sides. A closed `Sensor` is a volume."""

    triangles: Triangles | str | None = None


@kernel
def _list_triangles(mesh: MeshView, walk: TriangleWalk, begin: int, end: int) -> int:
    """Those whose boxes meet the walk's."""
    centre, reach, depth = 0.5 * walk.low + 0.5 * walk.high, 0.5 * walk.high - 0.5 * walk.low, walk.inner
    if not walk.outer:
        walk.stack[0], walk.outer, depth = 0, 1, 1
    while depth and walk.count <= BATCH - 8:
        depth -= 1
        node = mesh.nodes[walk.stack[depth]]
        bits = overlapped(node, centre, reach)
        while bits:
            child = node.child[lowest_bit(bits)]
            bits &= bits - 1
            walk.work += 4
            if child >= 0:
                walk.stack[depth] = child
                depth += 1
            else:
                a, b, c = mesh.corners[3 * ~child], mesh.corners[3 * ~child + 1], mesh.corners[3 * ~child + 2]
                add_triangle(walk, a, b, c)
    walk.inner = depth
    return depth == 0


@inline
def _look_into_mesh(
    shapes: Shapes, query: ShapeQuery, index: int, tree_query: TreeQuery
) -> tuple[MeshView, Vec3]:
    """Its frame is turned with the mesh and not scaled, so distances hold. Also gives the direction."""
    address, position, rotation, scale = placing(shapes, query, index)
    heading = turned(inverse(rotation), query.direction)
    tree_query.origin, tree_query.slowness = turned(inverse(rotation), -position), reciprocal(heading)
    tree_query.reach, tree_query.scale = box_reach(inverse(rotation), query.tree_query.reach), scale
    tree_query.limit, tree_query.is_swept, tree_query.root = (
        query.tree_query.limit,
        query.tree_query.is_swept,
        0,
    )
    return record_at(MeshView, record_at(TriangleSource, address).data), heading


@inline
def _triangle(mesh: MeshView, at: int, tree_query: TreeQuery) -> tuple[Vec3, Vec3, Vec3]:
    corners, scale, origin = mesh.corners, tree_query.scale, tree_query.origin
    a, b, c = corners[3 * at] * scale, corners[3 * at + 1] * scale, corners[3 * at + 2] * scale
    return a - origin, b - origin, c - origin


@inline
def _to_triangle(a: Vec3, b: Vec3, c: Vec3, heading: Vec3) -> float:
    """Two triangles get the same number for the edge between them, so no ray slips through."""
    depths = Vec3(dot(a, heading), dot(b, heading), dot(c, heading))
    a, b, c = a - heading * depths.x, b - heading * depths.y, c - heading * depths.z
    weights = Vec3(dot(cross(b, c), heading), dot(cross(c, a), heading), dot(cross(a, b), heading))
    distance = dot(weights, depths) / (weights.x + weights.y + weights.z)
    return distance if (largest(weights) <= 0.0 or largest(-weights) <= 0.0) and distance >= 0.0 else MISS


@kernel
def ray_at_mesh(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """The nearest triangle, from either side."""
    if is_buried(shapes, query, index):
        return ray_hit(query, 0.0, query.direction)
    tree_query = scratch(TreeQuery, 1)[0]
    mesh, heading = _look_into_mesh(shapes, query, index, tree_query)
    nearest, normal = MISS, heading
    for at in walking(Traversal, mesh.nodes, tree_query):
        a, b, c = _triangle(mesh, at, tree_query)
        distance = _to_triangle(a, b, c, heading)
        if distance <= tree_query.limit:
            nearest, normal = distance, cross(b - a, c - a)
            tree_query.limit = -1.0 if query.takes_any else distance
    return hit_in_frame(shapes, query, index, nearest, normalize(normal) * tree_query.scale)


@kernel
def _encloses(mesh: MeshView, tree_query: TreeQuery, begin: int, end: int) -> int:
    """From inside a closed one, a ray crosses it an odd number of times."""
    heading, crossings = Vec3(0.2903742, 0.8271539, 0.4811436), 0
    tree_query.slowness, tree_query.is_swept, tree_query.limit = (
        reciprocal(heading),
        True,
        3e38 if mesh.is_closed else 0.0,
    )
    for at in walking(Traversal, mesh.nodes, tree_query):
        a, b, c = _triangle(mesh, at, tree_query)
        distance = _to_triangle(a, b, c, heading)
        if distance < MISS and (distance == 0.0 or dot(cross(b - a, c - a), a) == 0.0):
            return True
        crossings += distance <= tree_query.limit
    return crossings & 1


@kernel
def inside_mesh(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """Or on its surface."""
    tree_query = scratch(TreeQuery, 1)[0]
    return _encloses(_look_into_mesh(shapes, query, index, tree_query)[0], tree_query) > 0 and is_within(
        query
    )


@kernel
def _is_inside(mesh: MeshView, asked: Gap, begin: int, end: int) -> int:
    """For a point in the mesh's own frame."""
    tree_query = scratch(TreeQuery, 1)[0]
    tree_query.origin, tree_query.reach, tree_query.scale, tree_query.root = (
        asked.point_a,
        ZERO,
        ZERO + 1.0,
        0,
    )
    return mesh.is_closed != 0 and is_finite(asked.point_a) and _encloses(mesh, tree_query) > 0


@inline
def _set_triangle(
    query: ShapeQuery, mesh: MeshView, at: int, tree_query: TreeQuery, turn: Quat, corners: Array
) -> None:
    a, b, c = _triangle(mesh, at, tree_query)
    corners[0], corners[1], corners[2] = turned(turn, a), turned(turn, b), turned(turn, c)
    set_flat(query.convex, corners, 3, turned(turn, normalize(cross(b - a, c - a))))


@kernel
def body_at_mesh(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """It serves both `SWEEP` and `GAP`."""
    if is_buried(shapes, query, index):
        return ray_hit(query, 0.0, query.direction) if query.tree_query.is_swept else True
    tree_query, corners, is_found = scratch(TreeQuery, 1)[0], scratch(Triangle, 1)[0].corners, False
    mesh, rotation = _look_into_mesh(shapes, query, index, tree_query)[0], placing(shapes, query, index)[2]
    for at in walking(Traversal, mesh.nodes, tree_query):
        _set_triangle(query, mesh, at, tree_query, rotation, corners)
        if dot(query.convex.normal, query.convex.normal) > 0.5 and (
            sweep_part(query, ZERO, tree_query.limit)
            if tree_query.is_swept
            else measure_part(query, tree_query.limit)
        ):
            is_found, distance = True, query.tried.distance
            tree_query.limit = -1.0 if query.takes_any or distance == 0.0 else distance
    return is_found


def _kernel_view(triangles: Triangles) -> tuple[AssetShape, object]:
    return view_surface(triangles, _list_triangles, triangles._digest, is_inside=_is_inside)


KIND = ShapeKind(
    MeshShape, 5, FLAT, describe_surface, ray_at_mesh, body_at_mesh, body_at_mesh, inside_mesh, _kernel_view
)
