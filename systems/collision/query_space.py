"""What the queries share: the shapes as they stand, a tree over them, and the kernels for their kinds."""

from __future__ import annotations

import weakref
from typing import Any, TypeVar

import numpy as np

from serried.ecs.errors import InvalidType
from serried.ecs.world import World
from serried.kernels.records import Array, Bundle
from serried.systems.collision import probing, scenery_trials, tree
from serried.systems.collision.broad_phase import QUERY_PAIR_LIMIT, BroadPhase
from serried.systems.collision.clearance import separate
from serried.systems.collision.collector import Collector
from serried.systems.collision.findings import Finder
from serried.systems.collision.gjk import measure_cores
from serried.systems.collision.probing import GAP, INSIDE, RAY, SWEEP, Scene
from serried.systems.collision.searches import Probes
from serried.systems.collision.shapes import (
    BOX,
    CAPSULE,
    HEIGHTS,
    HULL,
    KIND_BITS,
    MESH,
    PLANE,
    SENSOR,
    SPHERE,
    VOXELS,
    Shapes,
)

B = TypeVar("B", bound=Bundle)
# Sorting the tree costs about as much as this many searches of an unsorted one.
WORTH_SORTING = 16
_CONVEX = SPHERE, BOX, CAPSULE, HULL, PLANE
_TRIALS = {
    RAY: {
        SPHERE: probing.ray_at_sphere,
        BOX: probing.ray_at_box,
        CAPSULE: probing.sweep_convex,
        HULL: probing.ray_at_hull,
        PLANE: probing.sweep_convex,
        MESH: scenery_trials.ray_at_mesh,
        HEIGHTS: scenery_trials.ray_at_heights,
        VOXELS: scenery_trials.ray_at_voxels,
    },
    SWEEP: dict.fromkeys(_CONVEX, probing.sweep_convex)
    | {MESH: scenery_trials.body_at_mesh}
    | dict.fromkeys((HEIGHTS, VOXELS), scenery_trials.sweep_cells),
    GAP: dict.fromkeys(_CONVEX, probing.measure_convex)
    | {MESH: scenery_trials.body_at_mesh}
    | dict.fromkeys((HEIGHTS, VOXELS), scenery_trials.measure_cells),
}
_TRIALS[INSIDE] = _TRIALS[GAP] | {MESH: scenery_trials.inside_mesh, HEIGHTS: scenery_trials.under_heights}
_A_POINT = {
    "directions": np.zeros((1, 3), np.float32),
    "half_extents": np.zeros((1, 3), np.float32),
    "radii": np.zeros(1, np.float32),
    "rotations": np.array([(0, 0, 0, 1)], np.float32),
    "max_distance": np.zeros(1, np.float32),
}


class QuerySpace:
    """A resource of scratch memory, apart from the step's so that a query can run between its phases."""

    def __init__(self, world: World) -> None:
        self.world, self.team = world, world._team
        self.collector, self.broad_phase, self.tree = Collector(), BroadPhase(QUERY_PAIR_LIMIT), tree.Tree()
        self.shapes, self.finder = self.collector.shapes, Finder()
        self.scene = Scene(shapes=self.shapes.address, trials=np.zeros(len(_TRIALS) << KIND_BITS, np.int64))
        self.is_held = False  # Whether queries leave the shapes as they were last collected.
        self.crowds: dict[type, Any] = {}
        self._built_from: tuple[Array, ...] | None = None
        self._searches = 0
        self._bundles: dict[type, Any] = {}
        self._ready: set[tuple[int, int, bool]] = set()

    @classmethod
    def of(cls, world: Any) -> QuerySpace:
        """Of a world, or of a `Space`."""
        if isinstance(held := getattr(world, "_query_space", None), cls):
            return held
        if not isinstance(world, World):
            raise InvalidType(f"a query takes the world first, not {world!r:.80}")
        if not world.has_resource(cls):
            world.set_resource(cls(weakref.proxy(world)))  # A cycle would keep all its memory for longer.
        return world.resource(cls)

    def bundle(self, kind: type[B]) -> B:
        """Kept from call to call, since making one costs more than a small query."""
        if kind not in self._bundles:
            self._bundles[kind] = kind()
        return self._bundles[kind]

    def collected(self) -> Shapes:
        if not self.is_held:
            self.scene.nodes = self.tree.nodes[:0]  # If collecting fails, no search reaches the records.
            self.collector.collect(self.world)
            if self.collector.has_parts or len(self.scene.live):
                self.scene.live = self.world._store.directory.live[
                    : None if self.collector.has_parts else 0
                ].copy()
        return self.shapes

    def indexed(self, searches: int) -> Shapes:
        self.collected()
        self.index(searches)
        return self.shapes

    def index(self, searches: int) -> None:
        """Fit `tree` to the collected shapes. It is kept for as long as they stay where they are."""
        shapes = self.shapes
        if self.is_held or not shapes.count:
            return
        extents = tuple(
            each.view(np.int64) for each in (shapes.bounds[: shapes.count], shapes.boxes[: shapes.box_count])
        )
        if shapes.worlds:  # Two shapes in the same place may be in different worlds.
            extents += (shapes.records["entity"][: shapes.count],)
        if self._built_from is None or not all(map(np.array_equal, extents, self._built_from)):
            self._built_from, self._searches = None, 0
        becomes_worth_it = self._searches < WORTH_SORTING <= self._searches + searches
        self._searches += searches
        if self._built_from is None or becomes_worth_it:
            members = np.arange(shapes.count, dtype=np.int32)
            tree.build(self.tree, shapes, members, self.team, sort=self._searches >= WORTH_SORTING)
            self._built_from = tuple(each.copy() for each in extents)
            self.scene.is_forest = len(self.tree.roots)
        self.scene.nodes = self.tree.nodes

    def make_ready(self, question: int, is_round: bool, kinds: int = -1) -> Scene:
        """Load the trials for those of these kinds that are present. A round body is a sphere or a point."""
        scene, kinds = self.scene, kinds & self.shapes.present
        if (question, kinds, is_round) not in self._ready:
            for kind, trial in _TRIALS[question].items():
                if kinds >> kind & 1:
                    scene.trials[question << KIND_BITS | kind] = trial.entry.address
            if question != RAY or kinds & (1 << CAPSULE | 1 << PLANE):
                scene.separate = separate.entry.address
            if question != RAY and (kinds >> HULL & 1 or not is_round):
                scene.cores = measure_cores.entry.address
            if question != RAY and kinds >> VOXELS & 1:
                scene.buried = scenery_trials.buried_in_voxels.entry.address
            self._ready.add((question, kinds, is_round))
        return scene

    def probes(self, question: int, count: int, sensors: bool, given: dict[str, Array]) -> Probes:
        """From checked arguments, with the shapes indexed and the trials loaded."""
        fields = _A_POINT | given
        for name in fields.keys() & ("centres", "points"):
            fields["origins"] = fields.pop(name)
        if "half_heights" in fields:
            fields["half_extents"] = fields.pop("half_heights")[:, None] * np.array([0, 1, 0], np.float32)
        self.indexed(count)
        self.make_ready(question, is_round=fields["half_extents"] is _A_POINT["half_extents"])
        probes = self.bundle(Probes)
        probes.update(**fields, question=question, excluded=0 if sensors else SENSOR, takes_any=False)
        return probes
