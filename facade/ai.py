"""`sr.ai`: perception, choice, steering and paths, in bulk. The `Minds` plugin runs them."""

from serried.systems.ai.agents import NavAgent
from serried.systems.ai.flowing import Flow
from serried.systems.ai.grids import FlowField, NavGrid
from serried.systems.ai.navigation import Navigator, PathState
from serried.systems.ai.perception import Perception
from serried.systems.ai.plugin import Minds
from serried.systems.ai.steering import Arrive, Flee, Seek, Separate, Steering, Wander
from serried.systems.ai.utility import Choices, Chose, Factor, Option, Utility
from serried.systems.navmesh.components import NavIgnored, NavLink
from serried.systems.navmesh.mesh import NavMesh

__all__ = [
    "Arrive",
    "Choices",
    "Chose",
    "Factor",
    "Flee",
    "Flow",
    "FlowField",
    "Minds",
    "NavAgent",
    "NavGrid",
    "NavIgnored",
    "NavLink",
    "NavMesh",
    "Navigator",
    "Option",
    "PathState",
    "Perception",
    "Seek",
    "Separate",
    "Steering",
    "Utility",
    "Wander",
]
