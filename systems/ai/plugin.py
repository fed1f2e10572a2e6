"""The `Minds` plugin."""

from __future__ import annotations

import functools
import weakref

from serried.ecs import Stage, World, checks
from serried.systems.ai.crowd import CrowdMemory, adopt_meshes, run_agents
from serried.systems.ai.flowing import FlowAgents, follow_flows
from serried.systems.ai.navigation import PathBudget, Travellers, follow_paths
from serried.systems.ai.perception import perceive
from serried.systems.ai.steering import keep_apart, steer
from serried.systems.ai.utility import choose_actions
from serried.systems.things.shared_queries import LOOKING, SharedQueries


class Minds:
    """The plugin that runs every component of `sr.ai`. `searches` is the most A* paths made in a step.

    Entities choose before `Stage.UPDATE`, and steer and look after it, so a game's systems come between.
    """

    def __init__(self, searches: int = 32) -> None:
        self._searches = checks.whole_number("`searches`", searches, 1, 2**31 - 1)

    def __repr__(self) -> str:
        return f"Minds(searches={self._searches})"

    def __saved_as__(self) -> tuple[dict[str, int], None]:
        return {"searches": self._searches}, None

    def install(self, world: World) -> None:
        for each in PathBudget(self._searches), FlowAgents(), Travellers(), CrowdMemory():
            world.set_resource(each)
        if not world.has_plugin(SharedQueries):
            world.install(SharedQueries())
        world.add_system(choose_actions, stage=Stage.UPDATE - 10)
        world.add_system(perceive, stage=LOOKING, priority=-1)
        for urge in follow_flows, follow_paths, keep_apart, steer, run_agents:
            world.add_system(urge, stage=Stage.UPDATE + 40)
        world.hooks.after_restore.append(functools.partial(adopt_meshes, weakref.ref(world)))
