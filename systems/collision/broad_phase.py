"""The pairs of shapes that may touch: small ones by a grid, large ones by a tree, and each with the other."""

from __future__ import annotations

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.ids import entity_name
from serried.kernels.team import Team
from serried.systems.collision import grid, tree
from serried.systems.collision.pair_buffer import PairBuffer, TooManyPairs
from serried.systems.collision.shapes import Shapes

# What one search of the tree costs, in the grid's tests of a run.
_TREE_SEARCH = 12


class BroadPhase:
    """It keeps memory between calls, and nothing that affects a result."""

    def __init__(self, base_limit: int) -> None:
        self.found = PairBuffer()
        self._base_limit = base_limit
        self._grid, self._tree, self._seekers = grid.Grid(), tree.Tree(), tree.Seekers()

    def find_pairs(self, shapes: Shapes, team: Team) -> PairBuffer:
        self.found.clear(limit=self._base_limit + 16 * shapes.count)
        try:
            if shapes.count > 1:
                self._search(shapes, team)
        except TooManyPairs:
            raise self._overcrowded(shapes) from None
        return self.found

    def _search(self, shapes: Shapes, team: Team) -> None:
        cells, search = self._grid, self.found.search
        small = grid.build(cells, shapes, team)
        search("small", team, grid.pairs_within, shapes, cells, end=small, grain=1024)
        if not (large := shapes.count - small):
            return
        tree.build(self._tree, shapes, cells.large, team)
        in_tree = tree.pairs_with_tree, shapes, self._seekers, shapes, self._tree
        self._seekers.update(indices=cells.large, are_members=True)
        search("large", team, *in_tree, end=large, grain=256)
        if grid.cost_of_large(shapes, cells, end=large) <= _TREE_SEARCH * small:
            grain = 1 if large <= 32 and small > 2048 else 64
            search("large to small", team, grid.pairs_with_large, shapes, cells, end=large, grain=grain)
        else:
            self._seekers.update(indices=cells.shape, are_members=False)
            search("small to large", team, *in_tree, end=small, grain=1024)

    def _overcrowded(self, shapes: Shapes) -> InvalidValue:
        cells = self._grid
        fullest = cells.starts[np.diff(cells.starts[: cells.size + 1]).argmax()]
        shape = shapes.records[cells.shape[fullest] if fullest < cells.starts[cells.size] else cells.large[0]]
        place = ", ".join(f"{part:g}" for part in shape["centre"])
        return InvalidValue(
            f"{shapes.count:,} shapes make more than {self.found.limit:,} pairs, which is the limit. Many "
            f"overlap entity {entity_name(shape['entity'])} at ({place}): were they spawned with no position?"
        )
