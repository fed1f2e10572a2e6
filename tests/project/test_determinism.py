"""One scene with every shape, joint and mover has one hash on every platform, at any number of threads."""

import pytest

from benchmarks.everything import everything

# It changes with any change to the physics. Then check the new one with `run.py windows` and `run.py arm`.
GOLDEN = "d5158d4c12e0742ba8288fc7665b33c4"


@pytest.mark.parametrize("threads", [1, 3])
def test_a_scene_with_everything_gives_the_golden_hash(threads):
    world = everything(threads, with_system=True)
    for _ in range(180):
        world.step()
    assert world.state_hash() == GOLDEN
