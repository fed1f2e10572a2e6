"""The project's performance targets, held against a run."""

import numpy as np

from benchmarks.results import Results, Target
from benchmarks.units import count, duration, figure, memory
from benchmarks.workload import HEADLINE_SIZE, OURS
from benchmarks.workloads import archetypes, draw, gas, mixed_gas, ordinary, pile, resting, stacks, voxels

MILLION = 1_000_000
PHYSICS_PEERS = ("rapier", "jolt")
# Two equal costs, timed in turns, may differ by this factor.
NOISE = 1.1
# Rapier's time over ours.
SCENE_RATIOS = {
    "scene-10-mixed": 1,
    "scene-100-mixed": 1.5,
    "scene-1k-mixed": 2.5,
    "scene-10k-mixed": 3.5,
    "scene-5k-hulls": 1.5,
    "scene-5k-on-mesh": 2.5,
    "scene-50k-props": 1.5,
    "scene-50k-asleep": 0.5,
    "scene-400-chains": 2,
    "scene-many-pyramids": 2.5,
    "scene-large-pyramid": 2,
    "scene-convex-pile": 1.5,
    "scene-joint-grid": 1.5,
    "scene-large-world": 1,
}


def judge(results: Results) -> list[Target]:
    """Every target, in the order of the workloads."""
    return [
        _faster(results, "pairs-uniform", 20, ("ckdtree",)),
        _faster(results, "pairs-mixed", 10, ("ckdtree",)),
        _faster(results, "pairs-clustered", 20, ("ckdtree",)),
        _faster(results, "gas", 15, PHYSICS_PEERS),
        _gas_energy(results),
        _relative(results, mixed_gas.CAPSULE, mixed_gas.SPHERES, 1.1, "without its one capsule"),
        _relative(results, mixed_gas.BOXES, mixed_gas.SPHERES, 3, "of spheres"),
        _faster(results, "pile", 8, PHYSICS_PEERS),
        _under(results, "pile", 1 / 60, HEADLINE_SIZE),
        _pile_quality(results),
        _faster(results, "mixed-pile", 1.5, PHYSICS_PEERS, stacks.PILE_SIZE),
        _firmer(results, "mixed-pile", stacks.PILE_SIZE, stacks.MEAN_DEPTH, stacks.MAX_DEPTH),
        _faster(results, "pyramids", 1.5, PHYSICS_PEERS, stacks.PYRAMID_SIZE),
        _firmer(results, "pyramids", stacks.PYRAMID_SIZE, stacks.MAX_DEPTH, stacks.DRIFT),
        _under(results, "sleeping", 1e-3),
        *(
            _faster(results, scene.name, SCENE_RATIOS[scene.name], (ordinary.PEER,), scene.bodies)
            for scene in ordinary.SCENES
        ),
        *(_relative(results, *resting.rows(act), 2, "among 1k") for act in resting.ACTS),
        _under(results, "resting-ray", 30e-6),
        _relative(results, *archetypes.PHYSICS, 2, "in one table"),
        _extra(results, *archetypes.SYSTEM, 50e-6, "in one table"),
        _relative(results, *archetypes.EMPTIED, NOISE, "without them"),
        _faster(results, "rays", 10, PHYSICS_PEERS),
        _under(results, "flock", 1 / 60, HEADLINE_SIZE),
        _under(results, "characters", 1 / 60),
        _within(results, "move", 1.2, "numba", MILLION),
        _faster(results, "move", 100, ("esper",), MILLION),
        _faster(results, "cycle-bulk", 50, ("esper",)),
        _within(results, "cycle-single", 2, "esper", HEADLINE_SIZE),
        _under(results, "field", 1e-6),
        _under(results, "idle", 5e-6),
        _under(results, "idle, compiled", 5e-6),
        _under(results, "draw, CPU time", 2.5e-3, HEADLINE_SIZE),
        _under(results, "draw, CPU time", 0.5e-3, 1000),
        _faster(results, "draw", 1, ("pygfx",)),
        _faster(results, "objects", 20, ("pygfx",), draw.OBJECTS),
        _faster(results, "objects", 3, ("panda3d",), draw.OBJECTS),
        _relative(results, "facade, on_step", "facade, plain loop", 2, "of a plain loop"),
        _under(results, "facade", 1e-3),
        _under(results, "facade, mask test", 3e-6),
        _under(results, "gui", 0.2e-3),
        _under(results, "battle", 1 / 60),
        _under(results, "sound", 0.1),
        _under(results, "sound, every effect", 0.1),
        _under(results, "sound, idle step", 10e-6),
        _under(results, "sound lag, GIL held", 0.03),
        _under(results, "sound lag, 100k bodies", 0.03),
        *_level(results),
        *_voxels(results),
        _faster(results, "worlds", 20, ("pybullet",), 4096),
        _faster(results, "worlds", 3, ("mujoco",), 4096),
        *(_under(results, row, 5e-3) for row in ("snapshot", "restore", "snapshot, pile", "restore, pile")),
        _scaling(results, "gas"),
        _memory(results, "gas", 1),
        _scaling(results, "pile"),
        _memory(results, "pile", 1.2),
        _under(results, "startup", 1.5),
        _under(results, "startup, empty cache", 20),
    ]


def _faster(
    results: Results, row: str, factor: float, peers: tuple[str, ...], size: int = HEADLINE_SIZE
) -> Target:
    name, goal = f"{row}, {count(size)}", f"{factor}x as fast as {' and '.join(peers)}"
    ours = results.timing(row, size, OURS)
    theirs = [timing for peer in peers if (timing := results.timing(row, size, peer))]
    if ours is None or not theirs:
        return Target(name, goal, "", None)
    best = min(theirs, key=lambda timing: timing.time)
    ratio = best.time / ours.time
    measured = f"{figure(ratio)}x {best.engine}"
    if ratio >= factor and len(theirs) < len(peers):
        # The absent peer might have been the faster one.
        return Target(name, goal, f"{measured}, the only peer run", None)
    return Target(name, goal, measured, ratio >= factor)


def _within(results: Results, row: str, factor: float, peer: str, size: int) -> Target:
    name, goal = f"{row}, {count(size)}", f"at most {factor}x the time of {peer}"
    ours, theirs = results.timing(row, size, OURS), results.timing(row, size, peer)
    if ours is None or theirs is None:
        return Target(name, goal, "", None)
    ratio = ours.time / theirs.time
    return Target(name, goal, f"{figure(ratio)}x", ratio <= factor)


def _relative(results: Results, row: str, baseline: str, factor: float, words: str) -> Target:
    """One of our rows against another. `words` describe the baseline."""
    goal = f"at most {factor}x the time {words}"
    ours, base = results.timing(row, None, OURS), results.timing(baseline, None, OURS)
    if ours is None or base is None:
        return Target(row, goal, "", None)
    return Target(row, goal, f"{figure(ours.time / base.time)}x", ours.time <= factor * base.time)


def _extra(results: Results, row: str, baseline: str, limit: float, words: str) -> Target:
    goal = f"under {duration(limit)} more than {words}"
    ours, base = results.timing(row, None, OURS), results.timing(baseline, None, OURS)
    if ours is None or base is None:
        return Target(row, goal, "", None)
    extra = ours.time - base.time
    return Target(row, goal, f"{duration(abs(extra))} {'less' if extra < 0 else 'more'}", extra < limit)


def _under(results: Results, row: str, limit: float, size: int | None = None) -> Target:
    goal = f"under {duration(limit)}"
    ours = results.timing(row, size, OURS)
    if ours is None:
        return Target(row, goal, "", None)
    return Target(row, goal, duration(ours.time), ours.time < limit)


def _gas_energy(results: Results) -> Target:
    name, goal = f"gas energy, {count(HEADLINE_SIZE)}", f"within 1% over {gas.LONG_RUN_STEPS} steps"
    change = results.figures("gas", HEADLINE_SIZE, OURS).get(gas.LONG_RUN_ENERGY)
    if change is None:
        return Target(name, goal, "", None)
    return Target(name, goal, f"{change:+.3g}%", abs(change) <= 1)


def _pile_quality(results: Results) -> Target:
    name, goal = f"pile depth, {count(HEADLINE_SIZE)}", "no deeper than rapier, none escaped"
    ours, theirs = (results.figures("pile", HEADLINE_SIZE, engine) for engine in (OURS, "rapier"))
    if not ours or not theirs:
        return Target(name, goal, "", None)
    depths = {"mean": pile.MEAN_DEPTH, "max": pile.MAX_DEPTH}
    parts = [f"{word} {figure(ours[key])}% to {figure(theirs[key])}%" for word, key in depths.items()]
    met = ours["escaped"] == 0 and all(ours[key] <= theirs[key] for key in depths.values())
    return Target(name, goal, ", ".join([*parts, f"{ours['escaped']} escaped"]), met)


def _firmer(results: Results, row: str, size: int, *measures: str) -> Target:
    name, goal = f"{row} quality", "no worse than the faster peer"
    timings = [timing for peer in PHYSICS_PEERS if (timing := results.timing(row, size, peer))]
    if not (timings and (ours := results.figures(row, size, OURS))):
        return Target(name, goal, "", None)
    theirs = results.figures(row, size, min(timings, key=lambda timing: timing.time).engine)
    measured = ", ".join(f"{key} {figure(ours[key])} to {figure(theirs[key])}" for key in measures)
    return Target(name, goal, measured, all(ours[key] <= theirs[key] for key in measures))


def _scaling(results: Results, row: str, most: int = 15) -> Target:
    name, goal = f"{row}, {count(MILLION)}", f"at most {most}x the time of {count(HEADLINE_SIZE)}"
    small, large = results.timing(row, HEADLINE_SIZE, OURS), results.timing(row, MILLION, OURS)
    if small is None or large is None:
        return Target(name, goal, "", None)
    ratio = large.time / small.time
    return Target(name, goal, f"{figure(ratio)}x", ratio <= most)


def _memory(results: Results, row: str, gigabytes: float) -> Target:
    name, goal = f"{row} memory, {count(MILLION)}", f"under {gigabytes} GB"
    ours = results.timing(row, MILLION, OURS)
    if ours is None:
        return Target(name, goal, "", None)
    return Target(name, goal, memory(ours.peak_bytes), ours.peak_bytes < gigabytes * 1e9)


def _level(results: Results) -> list[Target]:
    targets = []
    for size, limit in (HEADLINE_SIZE, 2), (MILLION, 20):
        ours = results.timing("level", size, OURS)
        measured, met = (duration(ours.time), ours.time < limit) if ours else ("", None)
        targets.append(Target(f"level, {count(size)}", f"under {duration(limit)}", measured, met))
    return [*targets, _scaling(results, "level", 10)]


def _voxels(results: Results) -> list[Target]:
    frames = results.timing("voxel-stream", None, OURS)
    slow = float(np.percentile(frames.seconds, 99)) if frames else None
    growth = results.figures("voxel-walk", voxels.WALK_METRES, OURS).get(voxels.GROWTH)
    return [
        _under(results, "voxel-mesh", 0.3e-3),
        _faster(results, "voxel-mesh", 10, ("numpy",), voxels.SIDE**3),
        _under(results, "voxel fill", 2),
        _under(results, "voxel fill, at 60 Hz", 2),
        Target(
            "voxel-stream",
            "99% of frames under 2 ms",
            *((duration(slow), slow < 2e-3) if slow else ("", None)),
        ),
        Target(
            "voxel-walk",
            "grows by under 5 MB",
            *(("", None) if growth is None else (f"{growth:.1f} MB", growth < 5)),
        ),
        _under(results, "voxel-bodies", 1 / 60),
    ]
