"""The table of routines, with a row for each kind of shape.

To add a kind, write its file and list it here.
"""

from serried.kernels.linkage import inline
from serried.kernels.primitives import invoke
from serried.systems.collision.proxies import KIND_MASK, Shapes
from serried.systems.collision.shapes import (
    box,
    capsule,
    cylinder,
    heightmap,
    hull,
    mesh,
    plane,
    sphere,
    voxels,
)
from serried.systems.collision.shapes.routines import ShapeQuery
from serried.systems.volumes.volume import Volume

KINDS = tuple(each.KIND for each in (sphere, box, capsule, hull, plane, mesh, heightmap, voxels, cylinder))
if [kind.code for kind in KINDS] != list(range(len(KINDS))):
    raise ImportError("the kinds of shape must be listed in the order of their codes, with none left out")

SHAPES = tuple(kind.component for kind in KINDS)
FORMS = tuple(kind.form for kind in KINDS)
WITH_ASSETS = sum(1 << kind.code for kind in KINDS if kind.view_asset)
WITH_VOLUMES = sum(1 << kind.code for kind in KINDS if issubclass(kind.asset or object, Volume))
DESCRIBERS = tuple(kind.describe for kind in KINDS)
_ROUTINES = tuple(each for k in KINDS for each in (k.ray_cast, k.shape_cast, k.distance, k.contains))


@inline
def ask_shape(shapes: Shapes, query: ShapeQuery, question: int, index: int) -> bool:
    return (
        invoke(_ROUTINES[4 * (shapes.records[index].flags & KIND_MASK) + question], shapes, query, index, 0)
        > 0
    )


@inline
def try_shape(shapes: Shapes, query: ShapeQuery, question: int, index: int) -> bool:
    """Put a query's question to one shape, unless the query cannot see it."""
    shape = shapes.records[index]
    if not shape.member & query.mask or shape.flags & query.excluded or shape.entity == query.ignore:
        return False
    return ask_shape(shapes, query, question, index)
