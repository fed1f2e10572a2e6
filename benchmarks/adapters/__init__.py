"""One module for each engine, which only that engine's worker imports.

An adapter defines the functions for the workloads that it takes part in:

    pairs(shapes, threads) -> Movable               answers "pairs", as rows of the scene
    simulation(room, threads) -> Trial              a run is a step; answers "position" and "velocity"
    tumbling(heap, threads) -> Trial                likewise, with every body awake; and "rotation"
    ordinary(layout, threads) -> Trial              a run is a step; answers "position" and "rotation"
    sleeping(heap) -> (Trial, Trial)                a step with all asleep, and one with a body awake
    acts_at_rest(props, sleepers) -> {act: Trial}   answers whether each of its claims held
    ray_at_rest(props) -> Trial                     likewise
    tagged_bodies(position, table) -> Trial         a run is a step; answers "position"
    tagged_movers(position, table), after_despawning(survivors, table)    likewise
    rays(rays, threads) -> Trial                    answers "distance", which is inf for a miss
    mixing(choir) -> {row: Trial}                   a run mixes a second; answers "mix"
    instanced_frames(cubes), object_frames(cubes)   a Trial whose run is a frame, and the adapter's name
    battle(units, seed, threads) -> Trial           a run is a step; answers "shots", "health" and "position"
    move(crowd) -> Trial                            a run is a step; answers "position"
    flock(positions, velocities, sight) -> Trial    a run is a step; answers "position" and "seen"
    characters(heights, spots, walks, crates) -> Trial
    cycle(crowd, bulk) -> Cycle
    field_reads(litres, order) -> {row: Trial}      a run reads each entity once; answers "litres"
    level(crowd, folder) -> Trial                   a run loads a file; answers its fields
    voxel_mesh(ids) -> Trial                        answers "areas", by direction, and "triangles"
    many_worlds(trays, threads, runs)               yields the seconds of each run, and the positions
    rewinding(room, steps) -> {row: Trial}          a run takes a snapshot, or restores one
    idle_systems(count) -> {row: Trial}             a run is a step; answers "litres"
"""

from typing import NamedTuple


class Engine(NamedTuple):
    """Where an engine's code is, and how it is drawn."""

    adapter: str
    package: str
    colour: str


ENGINES = {
    "serried": Engine("serried", "serried", "#d55e00"),
    "rapier": Engine("rapier", "rapier3d", "#0072b2"),
    "jolt": Engine("jolt", "culverin", "#009e73"),
    "ckdtree": Engine("ckdtree", "scipy", "#7b52ab"),
    "ckdtree-serial": Engine("ckdtree_serial", "scipy", "#cc79a7"),
    "esper": Engine("esper", "esper", "#e6b400"),
    "openal": Engine("openal", "cyal", "#56b4e9"),
    "numpy": Engine("numpy_mesher", "numpy", "#4d77cf"),
    "pygfx": Engine("pygfx", "pygfx", "#0072b2"),
    "panda3d": Engine("panda3d", "panda3d", "#009e73"),
    "mujoco": Engine("mujoco", "mujoco", "#0072b2"),
    "pybullet": Engine("pybullet", "pybullet", "#009e73"),
    "numba": Engine("bare_numba", "numba", "#555555"),
}
