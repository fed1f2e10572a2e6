"""One index of the shapes and the teams in each step, which all that look or cast rays share."""

from __future__ import annotations

from typing import Any, ClassVar

from serried.ecs import Stage, World, system
from serried.ecs.plugin import Service
from serried.kernels.records import KernelArguments
from serried.systems.collision.queries.neighbours import Neighbours
from serried.systems.collision.queries.space import Space
from serried.systems.things.health import Team
from serried.systems.things.locality import StepSeeds, draw_step_seeds

# After a game's own systems, which work the controls, and after the AI's steering.
SETTLING = Stage.UPDATE + 50  # What removes entities and edits voxels.
LOOKING = SETTLING + 2  # What shares the shared queries.


class SharedQueries:
    """A plugin and a resource. Within the stage `LOOKING`, each view is refreshed only once."""

    def __init__(self) -> None:
        self._views: dict[type, Any] = {}
        self.fresh: set[type] | None = None

    def install(self, world: World) -> None:
        world.set_resource(self)
        world.set_resource(StepSeeds())
        for each in draw_step_seeds, open_shared_queries, close_shared_queries:
            world.add_system(each)

    def view(self, world: World, kind: type, *subjects: Any) -> Any:
        if kind not in self._views:
            self._views[kind] = kind(world, *subjects)
        elif self.fresh is None or kind not in self.fresh:
            self._views[kind].refresh()
        if self.fresh is not None:
            self.fresh.add(kind)
        return self._views[kind]

    def space(self, world: World) -> Space:
        return self.view(world, Space)


@system(stage=LOOKING - 1)
def open_shared_queries(queries: SharedQueries) -> None:
    queries.fresh = set()


@system(stage=LOOKING + 1)
def close_shared_queries(queries: SharedQueries) -> None:
    queries.fresh = None


class _Shared(Service):
    recipe: ClassVar[tuple[Any, ...]]

    def __init__(self, world: World) -> None:
        self._world = world

    def refresh(self) -> None:
        self._view = self._world.resource(SharedQueries).view(self._world, *self.recipe)

    def for_compiled_code(self, names: frozenset[str]) -> KernelArguments:
        return self._view.for_compiled_code(names)


class SharedSpace(_Shared):
    """A compiled system's `Space`."""

    compiled_as, recipe = Space.compiled_as, (Space,)
    raycast: Any


class SharedTeams(_Shared):
    """A compiled system's `Neighbours[Team]`."""

    compiled_as, recipe = Neighbours.compiled_as, (Neighbours, Team)
    within: Any
