"""cKDTree as it is usually called: on one thread, and for equal spheres as one `query_pairs`."""

from benchmarks.adapters import ckdtree
from benchmarks.scenes import Shapes
from benchmarks.trial import Movable


def pairs(scene: Shapes, threads: int) -> Movable:
    return ckdtree.pairs(scene, threads=1)
