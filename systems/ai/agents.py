"""`NavAgent`, and the record in which kernels see one."""

from __future__ import annotations

from typing import Annotated, Any

from serried.ecs import NO_ENTITY, EntityId, array, component, f32, field, i32, i64, vec2, vec3
from serried.kernels import scalars
from serried.kernels.records import KernelArguments, Record, fixed, span
from serried.kernels.vectors import Quat, Vec2, Vec3
from serried.systems.ai.navigation import PathState
from serried.systems.navmesh.components import NavIgnored
from serried.systems.navmesh.mesh import NavMesh
from serried.systems.things.movement import Drive

MOST_CORNERS = 16
WAITING, FOLLOWING, ARRIVED, NO_WAY = map(int, PathState)
# What moves an agent.
ITSELF, CHARACTER, DRIVE = range(3)
# What the last of its corners is.
GOAL, HALFWAY, LINK = range(3)
# How much it needs a search.
CONTENT, OUTDATED, LOST = range(3)


@component
class NavPath:
    """The next corners of an agent's way, up to the first link, and how it stands among its neighbours."""

    corners: Annotated[Any, array(f32, MOST_CORNERS, 3)] = 0
    count: i32 = 0
    passed: i32 = 0
    ending: i32 = GOAL
    need: i32 = CONTENT
    age: i32 = 0  # Steps since the search.
    planned: vec3 = (0.0, 0.0, 0.0)  # The goal, and
    checksum: i64 = 0  # the mesh, that it is for.
    settled: f32 = 0.0  # How far from the goal it was when it arrived.
    next_link: EntityId = NO_ENTITY
    landing: vec3 = (0.0, 0.0, 0.0)  # That link's far end.
    jump: f32 = 0.0
    flight: f32 = 0.0  # The seconds that are left on the link.
    heading: vec2 = (0.0, 0.0)  # The velocity that it wished for, along x and z.
    rank: i64 = 0  # Its right of way: its own, or that of whoever it follows or makes way for.
    hindered: f32 = 0.0  # Seconds for which it has made little headway.
    yielding: f32 = 0.0  # Seconds for which it will still make way.


@component(requires=(Drive, NavPath, NavIgnored))
class NavAgent:
    """Walks over a `NavMesh` to `target`, or else to `goal`, and avoids other agents.

    A `Character`, a `Walker` or a `Body` is steered by its `Drive`. Any other is moved along the floor.
    """

    mesh: NavMesh | str | None = None
    goal: vec3 = (0.0, 0.0, 0.0)
    target: EntityId = NO_ENTITY  # While it lives, its position is written to `goal`.
    speed: f32 = field(3.5, min=0, max=1e4)
    reach: f32 = field(0.25, min=0)  # This near the goal, it has arrived.
    turn_speed: f32 = field(10.0, min=0)
    lift: f32 = field(0.0, min=0, max=1e4)  # The height of the entity's origin above its feet.
    avoids: bool = True
    priority: i32 = field(0, min=-1000, max=1000)  # In a narrow place, the lower makes way.
    state: PathState = PathState.WAITING
    velocity: vec3 = (0.0, 0.0, 0.0)
    link: EntityId = NO_ENTITY  # The `NavLink` that it is crossing.


class CrowdMember(Record):
    """An agent for the length of a step. Most fields are those of `NavAgent` and `NavPath`."""

    # What neighbours read.
    position: Vec3
    velocity: Vec3
    heading: Vec2
    radius: scalars.f32
    speed: scalars.f32
    rank: scalars.i64
    hindered: scalars.f32
    yielding: scalars.f32
    state: scalars.i32
    avoids: scalars.i32
    link: scalars.i64
    goal: Vec3
    priority: scalars.i32
    # What it decides, which is kept apart until all have decided.
    chosen: Vec3
    new_heading: Vec2
    new_rank: scalars.i64
    is_pressed: scalars.i32
    is_crowded_out: scalars.i32
    entity: scalars.i64
    world: scalars.i64
    search: scalars.i64  # The address of its mesh's `PathSearch`.
    mover: scalars.i32
    polygon: scalars.i32
    floor: Vec3  # The nearest point of the mesh.
    urge: Vec3  # From its `Steering`.
    wish: Vec2
    rotation: Quat
    is_grounded: scalars.i32
    reach: scalars.f32
    turn_speed: scalars.f32
    lift: scalars.f32
    count: scalars.i32
    passed: scalars.i32
    ending: scalars.i32
    need: scalars.i32
    age: scalars.i32
    planned: Vec3
    checksum: scalars.i64
    settled: scalars.f32
    next_link: scalars.i64
    landing: Vec3
    jump: scalars.f32
    flight: scalars.f32
    corners = fixed(Vec3, MOST_CORNERS)


class Crowd(KernelArguments):
    dt: scalars.f32
    gravity: scalars.f32
    searches: scalars.i64
    members = span(CrowdMember)
    slots = span(scalars.i32)  # By entity index: its place among those.
    queue = span(scalars.i64)  # Those that need a search, by world, and the neediest first.
