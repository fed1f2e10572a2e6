"""Property tests: a game's two quick overlap tests are held to `sr.shape_distance`, and one is wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import given, settings

import serried as sr
from serried import testing

Placed = tuple[sr.Transform, sr.Box]


def by_bounding_spheres(a: Placed, b: Placed) -> bool:
    """Whether two boxes may touch."""
    reach = sum(np.linalg.norm(box.half_extents) for _, box in (a, b))
    return bool(np.linalg.norm(np.subtract(a[0].position, b[0].position)) <= reach)


def by_bounding_boxes(a: Placed, b: Placed) -> bool:
    """The same, but it forgets that boxes turn."""
    reach = np.add(a[1].half_extents, b[1].half_extents)
    return bool((abs(np.subtract(a[0].position, b[0].position)) <= reach).all())


def check(may_touch: Callable[[Placed, Placed], bool]) -> None:
    world = sr.World()

    @settings(max_examples=300, derandomize=True, database=None, deadline=None)
    @given(testing.poses(), testing.boxes(), testing.poses(), testing.boxes())
    def never_misses_an_overlap(pose_a: Any, box_a: Any, pose_b: Any, box_b: Any) -> None:
        a, b = world.spawn(pose_a, box_a), world.spawn(pose_b, box_b)
        depth = -sr.shape_distance(world, a, b).distance.item()
        world.despawn([a, b])
        assert depth < 1e-4 or may_touch((pose_a, box_a), (pose_b, box_b)), f"misses a depth of {depth:.3f} m"

    never_misses_an_overlap()


def main() -> None:
    for may_touch in by_bounding_spheres, by_bounding_boxes:
        try:
            check(may_touch)
            print(f"{may_touch.__name__} misses nothing.")
        except AssertionError as failure:
            print(f"{may_touch.__name__} {failure}.")


if __name__ == "__main__":
    main()
