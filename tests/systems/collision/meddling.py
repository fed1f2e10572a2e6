"""A crowded world, and every way in which a program can change it.

What an action does depends on its seed and on the world's state, and not on the order of rows.
"""

import itertools

import numpy as np
import pytest

import serried as sr
from tests.systems.convex_oracle import SIGNS
from tests.systems.stage import DT, physics_world

SCENERY = 8  # The layer of the ground that the brute force does not know.
PHASES = "broad_phase", "narrow_phase", "solver", "contact_messages", "fall_asleep"
SHAPES = sr.Sphere, sr.Box, sr.Hull
GROUNDS = sr.HeightShape, sr.VoxelShape
JOINTS = sr.BallJoint, sr.DistanceJoint, sr.FixedJoint, sr.HingeJoint
EXTRAS = sr.Body, sr.Velocity, sr.Sensor, sr.Group, sr.Layers, sr.Surface, sr.Damping, sr.Force, sr.Locks


@sr.component
class Prop:
    """Actions choose among these."""

    is_chosen: bool = False
    shift: sr.vec3 = (0.0, 0.0, 0.0)


@sr.component
class Unrelated:
    number: sr.i32 = 0


@sr.system(compiled=True, every=sr.NEVER)
def shift_chosen(prop: Prop, transform: sr.Transform) -> None:
    if prop.is_chosen:
        transform.position += prop.shift


@sr.system(compiled=True, every=sr.NEVER)
def resize_chosen(prop: Prop, me: sr.EntityId, spheres: sr.Lookup[sr.Sphere]) -> None:
    if prop.is_chosen and me in spheres:
        spheres[me].radius = 0.4 + 0.1 * abs(prop.shift.x)


def _address(array):
    return np.asarray(array).__array_interface__["data"][0]


class Meddler:
    def __init__(self, side, threads=None):
        """Things lie within `side` metres of the origin."""
        self.world = world = physics_world(threads=threads, sleep_speed=0.6, sleep_time=0.05)
        self.side, self.kept, self.rng, self.due = side, [], None, {}
        world.add_system(shift_chosen)
        world.add_system(resize_chosen)
        for after, before in itertools.pairwise(PHASES):
            order = {"stage": sr.Stage.PHYSICS, "after": after, "before": before}
            world.add_system(self._interlude(after), name=f"after {after}", **order)
        self.mail = [world.subscribe(kind) for kind in (sr.ContactBegin, sr.ContactEnd)]

    def _interlude(self, phase):
        def interlude() -> None:
            if phase in self.due:
                self.due.pop(phase)()
            self.look(chance=0.06)

        return interlude

    def populate(self, seed, count):
        world, side, self.rng = self.world, self.side, np.random.default_rng(seed)
        world.spawn(sr.Transform((0, -1, 0)), sr.Box((200, 1, 200)))
        for x, ground in (-side, self._heights()), (side - 6, self._voxels()):
            world.spawn(sr.Transform((x, 0.05, 0)), ground, sr.Layers(member=SCENERY))
        for _ in range(count):
            self._spawn_one()

    def act(self, name, seed):
        self.rng = np.random.default_rng(seed)
        getattr(self, name)()

    # Choices.

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def some(self, *kinds, most=3):
        """Of the props that have these components, on or off."""
        ids = np.sort(self.world.query(sr.EntityId, sr.Read[Prop]).ids())
        for kind in kinds:
            ids = ids[self.world.has(ids, kind)]
        count = len(ids) // 2 if most > 1 and self.rng.random() < 0.04 else self.rng.integers(1, most + 1)
        return self.rng.permutation(ids)[:count]

    def _place(self):
        x, z = self.rng.uniform(-self.side, self.side, 2)
        return x, self.pick(0.5, 0.5, 0.6, 1.5), z

    def _cuboid(self):
        return SIGNS * self.rng.uniform(0.3, 0.6, 3)

    def _heights(self):
        return sr.HeightShape(sr.Heightmap(self.rng.uniform(0, 0.05, (7, 7))))

    def _voxels(self):
        voxels = sr.SparseVoxels()
        voxels[0:6, -1:0, 0:6] = 1
        return sr.VoxelShape(voxels)

    def _new(self, kind):
        rng, offset = self.rng, self.pick((0, 0, 0), (0, 0, 0), (0, 0, 0), (0.2, 0, -0.1))
        return {
            sr.Sphere: lambda: sr.Sphere(rng.uniform(0.3, 0.6), offset),
            sr.Box: lambda: sr.Box(rng.uniform(0.3, 0.6, 3), offset, bool(rng.random() < 0.1)),
            sr.Hull: lambda: sr.Hull(sr.Polyhedron(self._cuboid()), offset),
            sr.Body: lambda: sr.Body(rng.uniform(1, 3)),
            sr.Velocity: lambda: sr.Velocity(*rng.normal(size=(2, 3)) * self.pick(0, 1)),
            sr.Layers: lambda: sr.Layers(self.pick(1, 2, 3), self.pick(9, 11, 11, 2)),
            sr.Surface: lambda: sr.Surface(rng.uniform(0.3, 1), self.pick(0, 0.3)),
            sr.Damping: lambda: sr.Damping(1, 4),
            sr.Force: lambda: sr.Force(rng.normal(size=3) * self.pick(0, 1)),
            sr.Locks: lambda: sr.Locks(angular=True),
        }.get(kind, kind)()

    def _value(self):
        """A component, one of its fields, and a value for it."""
        rng = self.rng
        return self.pick(
            *[(sr.Transform, "position", self._place())] * 3,
            (sr.Transform, "rotation", sr.normalize(rng.normal(size=4))),
            (sr.Transform, "scale", rng.uniform(0.7, 1.3, 3) * self.pick(1, 1, (1, -1, 1))),
            (sr.Sphere, "radius", rng.uniform(0.2, 0.8)),
            (sr.Sphere, "offset", rng.uniform(-0.3, 0.3, 3) * self.pick(0, 1)),
            (sr.Box, "half_extents", rng.uniform(0.2, 0.8, 3)),
            (sr.Box, "aligned", self.pick(False, True)),
            (sr.Velocity, "linear", rng.normal(size=3) * self.pick(0, 2)),
            (sr.Body, "mass", rng.uniform(1, 3)),
            (sr.Layers, "member", self.pick(1, 2, 3)),
            (sr.Surface, "friction", rng.uniform(0.3, 1)),
        )

    # Entities and components.

    def _spawn_one(self):
        role = self.pick((), (), (sr.Body,), (sr.Body, sr.Damping), (sr.Body, sr.Locks), (sr.Body, sr.Layers))
        role = role if self.rng.random() < 0.85 else self.pick((sr.Velocity,), (sr.Sensor,), (sr.Group,))
        shape = self.pick(*[(sr.Sphere,), (sr.Box,)] * 4, (sr.Hull,), (sr.Sphere, sr.Box), ())
        entity = self.world.spawn(Prop(), sr.Transform(self._place()), *map(self._new, role + shape))
        while self.rng.random() < 0.15:
            beside = sr.Transform(self.rng.uniform(-1, 1, 3) * (1, 0.1, 1))
            entity = self.world.spawn(Prop(), beside, self._new(self.pick(*SHAPES)), sr.Parent(entity))

    def spawn(self):
        for _ in range(self.pick(1, 1, 3, 12)):
            self._spawn_one()

    def despawn(self):
        self.world.despawn(self.some())

    def replace(self):
        """The newcomer gets the same index, and stands in the same place."""
        for entity in self.some(sr.Transform, sr.Box, most=1).tolist():
            alike = [self.world.read(entity, kind) for kind in (sr.Transform, sr.Box)]
            alike += [sr.Body()] * self.world.has(entity, sr.Body)
            self.world.despawn(entity)
            self.world.spawn(Prop(), *alike)

    def add(self):
        self.world.add(self.some(), self._new(self.pick(*SHAPES, *EXTRAS, Unrelated, Unrelated)))

    def remove(self):
        kind = self.pick(*SHAPES, *EXTRAS, Unrelated, sr.Parent, sr.Asleep)
        self.world.remove(self.some(kind), *[sr.Body] * (kind is sr.Velocity), kind)

    def disable(self):
        kind = self.pick(*SHAPES, *EXTRAS, sr.Transform, sr.Asleep)
        self.world.disable(self.some(kind), kind)

    def enable(self):
        for kind in *SHAPES, *EXTRAS, sr.Transform, sr.Asleep:
            if self.rng.random() < 0.7:
                ids = np.sort(self.world.query(sr.EntityId).ids())
                self.world.enable(ids[self.world.has(ids, kind)][:: self.pick(1, 1, 1, 2)], kind)

    def take_away_and_return(self):
        world, kind = self.world, self.pick(*SHAPES, *GROUNDS, sr.Body, sr.Group, sr.Asleep)
        for entity in [self._ground(kind)] if kind in GROUNDS else self.some(kind, most=1).tolist():
            if self.rng.random() < 0.5:
                world.disable(entity, kind)
                self.look()
                world.enable(entity, kind)
            else:
                before = world.read(entity, kind)
                world.remove(entity, kind)
                self.look()
                world.add(entity, before)

    def reparent(self):
        world, children, parents = self.world, self.some(most=1).tolist(), self.some(most=1).tolist()
        for child, parent in zip(children, parents, strict=True):
            if parent != child and parent not in world.descendants(child):
                world.add(child, sr.Parent(parent))
                world.write(child, sr.Transform(position=self.rng.uniform(-1, 1, 3) * (1, 0.1, 1)))

    def join(self):
        """To the nearest other prop, or to the world."""
        for body in self.some(sr.Body, most=1).tolist():
            ids = np.sort(self.world.query(sr.EntityId, sr.Read[Prop]).ids())
            places = sr.world_transform(self.world, ids).position
            gaps = np.linalg.norm(places - places[ids == body], axis=1) + 1e9 * (ids == body)
            other = self.pick(int(ids[gaps.argmin()]), sr.NO_ENTITY)
            joint = self.world.spawn(self.pick(*JOINTS)(body, other, break_force=self.pick(30, 3000)))
            self.world.step(DT)  # A new joint must not name an entity that is gone.
            if self.world.is_alive(joint) and self.rng.random() < 0.3:
                self.world.despawn(joint)

    # Writes.

    def write_by_id(self):
        kind, name, value = self._value()
        self.world.write(self.some(kind, most=1 if name == "position" else 3), kind(**{name: value}))

    def write_by_reference(self):
        kind, name, value = self._value()
        for entity in self.some(kind, most=1).tolist():
            setattr(self.world.get(entity, kind), name, value)

    def write_in_a_loop(self):
        kind, name, value = self._value()
        chosen = self.some(kind, most=1)
        for ids, view in self.world.query(sr.EntityId, kind):
            getattr(view, name)[np.isin(ids, chosen)] = value

    def add_in_place(self):
        chosen, shift, uses_out = self.some(), self.rng.uniform(0, 0.3, 3), self.pick(False, True)
        for ids, transform in self.world.query(sr.EntityId, sr.Transform):
            shifts = np.float32(np.isin(ids, chosen)[:, None] * shift)
            if uses_out:
                np.add(transform.position, shifts, out=transform.position)
            else:
                transform.position += shifts

    def write_and_revert(self):
        kind, name, value = self._value()
        for entity in self.some(kind, most=1).tolist():
            before = self.world.read(entity, kind)
            setattr(self.world.get(entity, kind), name, value)
            self.look()
            self.world.write(entity, before)

    def look(self, chance=1.0):
        """For a test to replace."""

    def keep_columns(self):
        for kind, name, _ in [self._value() for _ in range(4)]:
            wrap = self.pick(memoryview, lambda column: column[:])
            self.kept += [wrap(getattr(view, name)) for (view,) in self.world.query(kind)]

    def drop_columns(self):
        self.kept.clear()

    def write_through_kept(self):
        """Or by id, if nothing that was kept reaches the entity's row."""
        for kind, name, value in [self._value() for _ in range(3)]:
            for entity in self.some(kind, most=1).tolist():
                cells = [
                    (kept, row)
                    for ids, view in self.world.query(sr.EntityId, sr.Read[kind])
                    for row in np.flatnonzero(ids == entity)
                    for kept in self.kept
                    if row < len(kept) and _address(kept) == _address(getattr(view, name))
                ]
                if cells:
                    np.asarray(cells[0][0])[cells[0][1]] = value
                else:
                    self.world.write(entity, kind(**{name: value}))

    def run_compiled(self):
        self.world.write(chosen := self.some(), Prop(True, self.rng.uniform(0, 1, 3)))
        self.world.run_system(self.pick(shift_chosen, resize_chosen))
        self.world.write(chosen, Prop(False))

    def strike(self):
        ids = self.some(sr.Body)
        for kind in sr.Body, sr.Velocity, sr.Transform:
            ids = ids[self.world.is_enabled(ids, kind)]
        sr.apply_impulse(self.world, ids, self.rng.normal(size=3), angular=self.rng.normal(size=3) * 0.1)

    # Assets.

    def _ground(self, kind):
        return int(self.world.query(sr.EntityId, sr.Read[kind]).ids()[0])

    def swap_asset(self):
        if self.rng.random() < 0.6:
            self.world.write(self.some(sr.Hull), sr.Hull(sr.Polyhedron(self._cuboid())))
        else:
            ground = self.pick(self._heights, self._voxels)()
            self.world.write(self._ground(type(ground)), ground)

    def edit_hull(self):
        for entity in self.some(sr.Hull, most=1).tolist():
            self.world.get(entity, sr.Hull).polyhedron.update(points=self._cuboid())

    def edit_ground(self):
        world, (x, z), height = self.world, self.rng.integers(0, 6, 2).tolist(), self.rng.uniform(0, 0.5)
        if self.rng.random() < 0.5:
            world.get(self._ground(sr.HeightShape), sr.HeightShape).heightmap[z : z + 2, x : x + 2] = height
        else:
            world.get(self._ground(sr.VoxelShape), sr.VoxelShape).voxels[x, self.pick(-1, 0), z] = z % 2

    # Time.

    def step(self):
        for _ in range(self.pick(1, 1, 1, 2, 12)):
            self.world.step(DT)

    def change_amid_a_step(self):
        self.due[self.pick(*PHASES[:-1])] = getattr(self, self.pick(*CHANGES))
        self.world.step(DT)

    def change_settings(self):
        settings = self.world.resource(sr.PhysicsSettings)
        settings.gravity, settings.sleep = (0, self.pick(-9, -10), 0), self.pick(True, True, True, False)
        self.world.step(self.pick(0, DT / 2, 2 * DT))
        settings.sleep = True

    def spoil_and_mend(self):
        """The step fails, and moves nothing."""
        for entity in self.some(sr.Sphere, most=1).tolist():
            if self.world.is_enabled(entity, sr.Sphere) and self.world.is_enabled(entity, sr.Transform):
                kind, name = self.pick((sr.Sphere, "radius"), (sr.Transform, "position"))
                before = self.world.read(entity, kind)
                for ids, view in self.world.query(sr.EntityId, kind):
                    getattr(view, name)[ids == entity] = np.nan
                with pytest.raises(sr.SerriedError, match=f"{kind.__name__}.{name}"):
                    self.world.step(DT)
                self.world.write(entity, before)


CHANGES = (
    *("spawn", "spawn", "despawn", "replace", "add", "add", "remove", "remove", "disable", "enable"),
    *(
        "reparent",
        "take_away_and_return",
        "write_by_id",
        "write_by_reference",
        "write_in_a_loop",
        "add_in_place",
    ),
    *("write_and_revert", "keep_columns", "drop_columns", "write_through_kept", "write_through_kept"),
    *("run_compiled", "strike", "swap_asset", "edit_hull", "edit_ground"),
)
ACTIONS = *CHANGES, "join", "change_settings", "spoil_and_mend", *["step"] * 9, *["change_amid_a_step"] * 4
