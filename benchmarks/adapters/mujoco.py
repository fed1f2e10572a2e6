"""MuJoCo, through its threaded `rollout`, which runs every step of every world in one call."""

from collections.abc import Iterator

import mujoco
import numpy as np
from mujoco.rollout import Rollout

from benchmarks.scenes import DT, RADIUS, Array, Room
from benchmarks.timing import seconds
from benchmarks.workloads.worlds import Trays

# Of its three solvers, each with dense and with sparse matrices, this is the fastest on the scene.
_SOLVER = 'solver="Newton" jacobian="sparse"'


def _model(room: Room) -> mujoco.MjModel:
    """Planes stand for the walls, since they are its cheapest shape."""
    x, _, z = room.extent
    walls = (
        ("0 0 0", "0 1 0"),
        ("0 0 0", "1 0 0"),
        ("0 0 0", "0 0 1"),
        (f"{x} 0 0", "-1 0 0"),
        (f"0 0 {z}", "0 0 -1"),
    )
    planes = "".join(f'<geom type="plane" size="0 0 1" pos="{at}" zaxis="{facing}"/>' for at, facing in walls)
    balls = f'<body><freejoint/><geom size="{RADIUS}" mass="1"/></body>' * room.position.shape[1]
    option = f'<option timestep="{DT}" gravity="0 {room.gravity} 0" {_SOLVER}/>'
    default = f'<default><geom friction="{room.friction}"/></default>'
    bodies = f"<worldbody>{planes}{balls}</worldbody>"
    return mujoco.MjModel.from_xml_string(f"<mujoco>{option}{default}{bodies}</mujoco>")


def many_worlds(scene: Trays, threads: int, runs: int) -> Iterator[tuple[float, Array]]:
    room, model = scene.room, _model(scene.room)
    count, bodies, _ = room.position.shape
    pose, motion = np.zeros((count, bodies, 7)), np.zeros((count, bodies, 6))
    pose[..., :3], pose[..., 3], motion[..., :3] = room.position, 1, room.velocity
    start = np.c_[np.zeros(count), pose.reshape(count, -1), motion.reshape(count, -1)]
    states, data = (
        np.ones((count, scene.steps, start.shape[1])),
        [mujoco.MjData(model) for _ in range(threads)],
    )
    with Rollout(nthread=threads) as pool:
        for _ in range(runs):
            took = seconds(lambda: pool.rollout(model, data, start, nstep=scene.steps, state=states))
            yield took, states[:, -1, 1 : 1 + model.nq].reshape(pose.shape)[..., :3]
