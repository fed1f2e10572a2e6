"""The pairs of shapes that may touch: small ones by a grid, large ones by a tree, and each with the other."""

from __future__ import annotations

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.ids import entity_name
from serried.kernels.records import Array
from serried.kernels.team import Team
from serried.systems.collision import grid, tree
from serried.systems.collision.grouping import grouped
from serried.systems.collision.pair_buffer import PairBuffer, TooManyPairs
from serried.systems.collision.shapes import DYNAMIC, PASSIVE, Shapes
from serried.systems.collision.sorting import Sorter

STEP_PAIR_LIMIT, QUERY_PAIR_LIMIT = 8_000_000, 50_000_000  # And 16 for each shape.
# What one search of the tree costs, in the grid's tests of a run.
_TREE_SEARCH = 12
# A grid is not worth making for so few shapes, or where there are so many passive shapes to each seeking one.
_FEW, _MOSTLY_PASSIVE = 200, 64
_SMALL_WORLD = 512  # Up to so many shapes, testing every two is quicker than a tree.


class BroadPhase:
    """It keeps memory between calls, and nothing that affects a result."""

    def __init__(self, base_limit: int) -> None:
        self.found = PairBuffer()
        self._base_limit = base_limit
        self._grid, self._tree, self._seekers = grid.Grid(), tree.Tree(), tree.Seekers()
        self._sorter = Sorter()

    def find_pairs(self, shapes: Shapes, team: Team) -> PairBuffer:
        self.found.clear(limit=self._base_limit + 16 * shapes.count)
        try:
            if shapes.worlds:
                self._search_worlds(shapes, team)
            elif shapes.count > 1:
                self._search(shapes, team)
        except TooManyPairs as error:
            raise self._overcrowded(shapes, error.example) from None
        return self.found

    def find_pairs_between(self, shapes: Shapes, some: Array, others: Array, team: Team) -> PairBuffer:
        """Of one shape from each list. If there are worlds, each of `some` must be in one."""
        self.found.clear(limit=self._base_limit + 16 * shapes.count)
        fewer, more = (others, some) if shapes.worlds else sorted((some, others), key=len)
        try:
            if len(fewer):
                tree.build(self._tree, shapes, fewer.astype(np.int32), team)
                self._search_tree("others", shapes, more.astype(np.int32), team)
        except TooManyPairs as error:
            raise self._overcrowded(shapes, error.example) from None
        return self.found

    def _search(self, shapes: Shapes, team: Team) -> None:
        if shapes.count <= _FEW:
            return self._pair_in_tree(shapes, np.arange(shapes.count, dtype=np.int32), team)
        is_passive = shapes.pickiness[: shapes.count] == PASSIVE
        seeking = shapes.count - np.count_nonzero(is_passive)
        if seeking * _MOSTLY_PASSIVE > shapes.count:
            self._search_grid(shapes, team)
        elif seeking:
            self._pair_in_tree(shapes, np.flatnonzero(~is_passive).astype(np.int32), team)
            self._search_tree("others", shapes, np.flatnonzero(is_passive).astype(np.int32), team)

    def _search_worlds(self, shapes: Shapes, team: Team) -> None:
        order, starts = grouped(self._sorter, shapes, np.arange(shapes.count, dtype=np.int32), team)
        shared, own, sizes = order[: starts[1]], order[starts[1] :], np.diff(starts[1:]).astype(np.int64)
        if len(loose := shared[shapes.records["flags"][shared] & DYNAMIC != 0]):
            raise InvalidValue(
                f"entity {entity_name(shapes.records['entity'][loose[0]])} has a Body and is in none of the "
                "Worlds, so all of them would push it. Put it in the template, or make it with worlds.spawn()"
            )
        if len(shared):
            self._pair_in_tree(shapes, shared, team, "shared")
        if (sizes * sizes).sum() > _SMALL_WORLD * len(own):
            if len(shared):
                self._search_tree("others", shapes, own, team)
            self._pair_in_tree(shapes, own, team)
        elif len(own):
            grid.fill_groups(self._grid, shapes, order, starts[1:], team)
            by_world, grain = (
                (grid.pairs_by_group, shapes, self._grid, self._tree),
                -(-1024 // shapes.world_size),
            )
            self.found.search("worlds", team, *by_world, end=len(sizes), grain=grain)

    def _search_grid(self, shapes: Shapes, team: Team) -> None:
        cells, search = self._grid, self.found.search
        small = grid.build(cells, shapes, team)
        search("small", team, grid.pairs_within, shapes, cells, end=small, grain=1024)
        if not (large := shapes.count - small):
            return
        self._pair_in_tree(shapes, cells.large, team)
        if grid.cost_of_large(shapes, cells, end=large) <= _TREE_SEARCH * small:
            grain = 1 if large <= 32 and small > 2048 else 64
            search("large to small", team, grid.pairs_with_large, shapes, cells, end=large, grain=grain)
        else:
            self._search_tree("others", shapes, cells.shape[:small], team)

    def _pair_in_tree(self, shapes: Shapes, members: Array, team: Team, name: str = "members") -> None:
        tree.build(self._tree, shapes, members, team)
        self._search_tree(name, shapes, members, team)

    def _search_tree(self, name: str, shapes: Shapes, seekers: Array, team: Team) -> None:
        self._seekers.update(indices=seekers, are_members=name != "others")
        in_tree = tree.pairs_with_tree, shapes, self._seekers, self._tree
        self.found.search(name, team, *in_tree, end=len(seekers), grain=1024 if name == "others" else 256)

    def _overcrowded(self, shapes: Shapes, example: int) -> InvalidValue:
        shape = shapes.records[example]
        place = ", ".join(f"{part:g}" for part in shape["centre"])
        return InvalidValue(
            f"{shapes.count:,} shapes make more than {self.found.limit:,} pairs, which is the limit. Many "
            f"overlap entity {entity_name(shape['entity'])} at ({place}): were they spawned with no position?"
        )
