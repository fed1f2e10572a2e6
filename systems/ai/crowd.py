"""The system that runs every `NavAgent`."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Parent, Read, Time, With, World, entity_name, system
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK, schema_of
from serried.kernels.records import Array
from serried.systems.ai.agents import CHARACTER, DRIVE, ITSELF, Crowd, NavAgent, NavPath
from serried.systems.ai.avoidance import avoid
from serried.systems.ai.following import make_wishes, move_agents, plan_paths, review_paths
from serried.systems.ai.navigation import PathBudget
from serried.systems.ai.steering import Steering
from serried.systems.character.components import Character
from serried.systems.collision.components import Body
from serried.systems.collision.diagnosis import fault_among
from serried.systems.collision.queries.point_grid import GridBuilder, PointGrid
from serried.systems.navmesh.mesh import NavMesh
from serried.systems.physics.settings import PhysicsSettings
from serried.systems.things.locality import worlds_of
from serried.systems.things.lookups import by_asset, having
from serried.systems.things.movement import Drive, Walker
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform

_ORDERS = "goal", "speed", "reach", "turn_speed", "lift", "avoids", "priority"
_RESULTS = "state", "velocity", "link"
_PATH = tuple(each.name for each in schema_of(NavPath).fields)
_MOVERS = Character | None, Read[Walker] | None, Read[Body] | None, Read[Steering] | None
_GRAIN = 256


class CrowdMemory:
    """A resource that holds nothing that affects a result."""

    def __init__(self) -> None:
        self.crowd, self.grid = Crowd(), PointGrid()
        self.builder = GridBuilder(self.grid)


def adopt_meshes(reference: weakref.ref[World]) -> None:
    """After a load, so that the meshes that it brought can answer at once."""
    if (world := reference()) is None:
        return
    for (agent,) in world.query(Read[NavAgent]):
        for number in np.unique(agent.mesh).tolist():
            if isinstance(mesh := world.assets.entry(number), NavMesh):
                mesh._tiles_in(world)


def _aim_and_bake(world: World) -> dict[int, Any]:
    """Returns the tiles of each mesh in use, by its number."""
    meshes = {}
    for ids, agent, parent in world.query(EntityId, NavAgent, Read[Parent] | None):
        if parent is not None:
            raise InvalidValue(f"entity {entity_name(ids[0])} is a NavAgent, so it cannot have a Parent")
        if len(rows := np.flatnonzero(agent.target != NO_ENTITY)):
            rows = rows[having(world, agent.target[rows], Transform)]
            agent.goal[rows] = world_transform(world, agent.target[rows]).position
        for mesh, rows in by_asset(world, agent.mesh):
            meshes[int(agent.mesh[rows[0]])] = mesh._tiles_in(world)
    for tiles in meshes.values():
        tiles.sync()
    return meshes


def _gather(members: Array, rows: Any, views: tuple[Any, ...], searches: Array) -> None:
    ids, agent, path, transform, drive, character, walker, body, steering = views
    for view, names in (agent, _ORDERS + _RESULTS), (path, _PATH), (transform, ("position", "rotation")):
        for name in names:
            members[name] = getattr(view, name)[rows]
    members["entity"], members["search"] = ids[rows], searches[rows]
    members["urge"] = 0 if steering is None else drive.velocity[rows]
    members["mover"] = CHARACTER if character is not None else ITSELF if walker is body is None else DRIVE
    members["is_grounded"] = True if character is None else character.grounded[rows]
    if walker is not None or body is not None:
        members["turn_speed"] = 0


def _scatter(world: World, members: Array, rows: Any, views: tuple[Any, ...]) -> None:
    _, agent, path, transform, drive, character, walker, body, _ = views
    for view, names in (agent, _RESULTS), (path, _PATH):
        for name in names:
            getattr(view, name)[rows] = members[name]
    velocity, leaps = members["velocity"], (members["link"] != NO_ENTITY) & (members["jump"] > 0)
    drive.velocity[rows] = velocity * ~leaps[:, None] if character is not None else velocity
    if walker is body is None:
        transform.rotation[rows] = members["rotation"]
    if character is not None:
        if walker is None:
            character.walk[rows] = drive.velocity[rows]
        leapers = np.arange(len(agent.state))[rows][leaps]
        character.walk[leapers], character.drift[leapers] = 0, velocity[leaps]
    elif walker is body is None:
        transform.position[rows] = members["position"]
    elif leaps.any():
        world.write(members["entity"][leaps], Velocity(linear=velocity[leaps]))


@system(when=With[NavAgent])
def run_agents(
    world: World, memory: CrowdMemory, budget: PathBudget, settings: PhysicsSettings, time: Time
) -> None:
    if time.dt <= 0:
        return
    crowd, pool, meshes = memory.crowd, world.thread_pool, _aim_and_bake(world)
    addresses = np.zeros(world.assets.limit, np.int64)
    addresses[list(meshes)] = [tiles.search.address for tiles in meshes.values()]
    query, parts, count = world.query(EntityId, NavAgent, NavPath, Transform, Drive, *_MOVERS), [], 0
    crowd.reserve(query.count(), "members")
    for views in query:
        searches = addresses[views[1].mesh]
        rows = slice(None) if searches.all() else np.flatnonzero(searches)
        part = crowd.members[count : count + np.count_nonzero(searches)]
        _gather(part, rows, views, searches)
        parts.append((part, rows))
        count += len(part)
    members = crowd.members[:count]
    ids, positions = members["entity"].copy(), members["position"].copy()
    if not memory.builder.build(ids, positions, np.zeros_like(positions), world):
        raise fault_among(world, ids)
    crowd.reserve(world.index_limit, "slots")
    crowd.slots[ids & INDEX_MASK] = np.arange(count)
    crowd.update(dt=time.dt, gravity=max(-settings.gravity.y, 1e-3), searches=int(budget.searches))
    if pool.run(review_paths, crowd, end=count, grain=_GRAIN):
        needy, members["world"] = np.flatnonzero(members["need"]), worlds_of(world, ids)
        keys = ids[needy], -members["age"][needy], -members["need"][needy], members["world"][needy]
        crowd.queue = needy[np.lexsort(keys)]
        plan_paths(crowd, end=len(needy))
    pool.run(make_wishes, crowd, end=count, grain=8 * _GRAIN)
    pool.run(avoid, memory.grid, crowd, end=count, grain=_GRAIN)
    pool.run(move_agents, crowd, end=count, grain=_GRAIN)
    for (part, rows), views in zip(parts, query, strict=True):
        _scatter(world, part, rows, views)
