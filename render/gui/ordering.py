"""The `order` that comes after a node's children, without reading them all for each one that is added."""

from __future__ import annotations

from serried.ecs import Parent, World
from serried.ecs.plugin import PARENT, PARENT_FIELD, Watch, schema_of
from serried.render.gui.components import Node

_NODE = schema_of(Node)
_FIELDS = PARENT_FIELD, _NODE.by_name["order"]
_FEW = 64  # Fewer children than this are simply read, and more changes than this start the cache afresh.


class SiblingOrders:
    """A cache of the tables: for each parent of many nodes, the child that comes last."""

    def __init__(self) -> None:
        self._last: dict[int, tuple[int, int]] = {}  # By parent: that child's order, and its id.
        self._watch: Watch | None = None  # A world with no long list pays for none.

    @staticmethod
    def of(world: World) -> SiblingOrders:
        if not world.has_resource(SiblingOrders):
            world.set_resource(SiblingOrders())
        return world.resource(SiblingOrders)

    def next_under(self, world: World, parent: int) -> int:
        """One more than the highest order among the parent's children, and at least 0."""
        self._catch_up(world)
        parent = world.tables.one(parent)
        if (last := self._last.pop(parent, None)) is None or _place_of(world, last[1]) != (parent, last[0]):
            children = world.children(parent)
            children = children[world.has(children, Node)]
            orders = world.read(children, Node).order
            if len(children) < _FEW:
                return int(orders.max(initial=-1)) + 1
            last = int(orders.max()), int(children[orders.argmax()])
        if self._watch is None:
            self._watch = world.tables.watch({_NODE, PARENT})
        self._last[parent] = last
        return max(last[0], -1) + 1

    def _catch_up(self, world: World) -> None:
        """Note who has overtaken a last child. One that has fallen back or left is found out when used."""
        if self._watch is None or (written := self._watch.take()) is None:
            return
        is_in_bulk = any(field in _FIELDS for _, field in written.columns)
        if written.everything or is_in_bulk or len(written.indices) > _FEW:
            self._last.clear()
            return
        for entity in world.tables.live[written.indices].tolist():
            if (place := _place_of(world, entity)) and place[0] in self._last:
                parent, order = place
                self._last[parent] = max(self._last[parent], (order, entity))


def _place_of(world: World, entity: int) -> tuple[int, int] | None:
    """Its parent and its order, if it is a node with a parent."""
    if not (world.is_alive(entity) and world.has(entity, Node) and world.has(entity, Parent)):
        return None
    return world.read(entity, Parent).entity, world.read(entity, Node).order
