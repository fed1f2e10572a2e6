"""The collision world is kept between steps, and its history must never show."""

import numpy as np
import pytest

import serried as sr
from tests.systems.collision.brute_force import GRAZE, as_set, distances, pairs_of, ray_distances, solids_of
from tests.systems.collision.meddling import ACTIONS, GROUNDS, SCENERY, Meddler


class Questions:
    """Rays and balls, most of them aimed at shapes."""

    def __init__(self, solids, rng, count):
        targets = rng.choice(solids.centre, count) + rng.normal(size=(count, 3)) * 0.3
        self.directions = sr.normalize(rng.normal(size=(count, 3)) - (0, 1, 0)).astype(float)
        self.origins, self.centres, self.radius = targets - 3 * self.directions, targets, rng.uniform(0, 2)
        self.mask, self.sensors = int(rng.choice([1, 2, 3, 3])), bool(rng.integers(2))

    def ask(self, asked, layers=0):
        filters = {"mask": self.mask | layers, "sensors": self.sensors}
        hits = sr.raycast(asked, self.origins, self.directions, **filters)
        return hits, sr.overlap_sphere(asked, self.centres, self.radius, **filters)

    def bits(self, asked, layers=0):
        hits, overlaps = self.ask(asked, layers)
        return [each.tobytes() for each in (*vars(hits).values(), overlaps.query, overlaps.entity)]

    def check(self, asked, solids):
        hits, overlaps = self.ask(asked)
        seen = solids.where((solids.member & self.mask != 0) & (self.sensors | ~solids.is_sensor))
        soonest, latest = (ray_distances(seen, self.origins, self.directions, by) for by in (GRAZE, -GRAZE))
        assert (hits.distance <= latest.min(axis=1, initial=np.inf)).all()
        of_the_hit = np.where(seen.owner == hits.entity[:, None], soonest, np.inf)
        assert (hits.distance >= of_the_hit.min(axis=1, initial=np.inf)).all()
        gaps = distances(seen, self.centres[:, None]) - self.radius
        must, may = (as_set(q, seen.owner[n]) for q, n in (np.nonzero(gaps < by) for by in (-GRAZE, GRAZE)))
        assert must <= as_set(overlaps.query, overlaps.entity) <= may


class Examiner:
    """Three worlds take the same actions.

    `watched` is asked things and rewound; `copy` was restored from it lately; `untouched` is never looked at.
    """

    def __init__(self, seed, count, folder):
        self.rng, self.path, self.side = np.random.default_rng(seed), folder / "world.save", 0.9 * count**0.5
        self.watched, self.untouched, self.copy = Meddler(self.side), Meddler(self.side), None
        for each in self.watched, self.untouched:
            each.populate(seed, count)
        self.watched.look = lambda chance=1.0: self.rng.random() < chance and self.look()
        self.spaces = []

    def look(self, space=None):
        world, solids = self.watched.world, solids_of(self.watched.world)
        questions = Questions(solids, self.rng, self.rng.choice([1, 3, 24]))
        questions.check(space or world, solids)
        if self.rng.random() < 0.4:
            (must, may), pairs = pairs_of(solids), sr.overlapping_pairs(space or world)
            ground = [world.query(sr.EntityId, sr.Read[k]).ids() for k in GROUNDS]
            pairs = pairs[~np.isin(pairs, np.concatenate(ground)).any(axis=1)]
            assert must <= as_set(*pairs.T) <= may and len(as_set(*pairs.T)) == len(pairs)
        return questions

    def hold_a_space(self):
        """A new one, or an old one that has been refreshed."""
        if len(self.spaces) > self.rng.integers(3):
            space = self.spaces.pop(0)[0]
            space.refresh()
        else:
            space = sr.Space(self.watched.world)
        questions = self.look(space)
        self.spaces.append((space, questions, questions.bits(space)))

    def check_spaces(self):
        for space, questions, bits in self.spaces:
            assert questions.bits(space) == bits
        del self.spaces[: self.rng.random() < 0.3]

    def make_a_copy(self):
        self.compare_the_copy()
        self.copy = Meddler(self.side)
        self.watched.world.save(self.path)
        self.copy.world.load(self.path)
        self.compare_the_copy()

    def compare_the_copy(self):
        if self.copy:
            world, copy = self.watched.world, self.copy.world
            questions = Questions(solids_of(world), self.rng, 24)
            assert questions.bits(copy, SCENERY) == questions.bits(world, SCENERY)
            assert as_set(*sr.overlapping_pairs(copy).T) == as_set(*sr.overlapping_pairs(world).T)
            assert copy.state_hash() == world.state_hash()

    def stray_and_return(self):
        """A snapshot holds a hull's polyhedron by reference, so an edit to that would outlast it."""
        snapshot = self.watched.world.snapshot()
        for name in self.rng.choice(ACTIONS, self.rng.integers(6)):
            if name != "edit_hull" and name != "change_amid_a_step":
                self.watched.act(name, self.rng.integers(1 << 32))
        self.watched.world.restore(snapshot)

    def advance(self):
        name, seed = self.rng.choice(ACTIONS), self.rng.integers(1 << 32)
        for each in filter(None, (self.watched, self.untouched, self.copy)):
            each.act(name, seed)
        chances = {self.look: 0.4, self.hold_a_space: 0.08, self.check_spaces: 0.15, self.make_a_copy: 0.04}
        for check, chance in (chances | {self.compare_the_copy: 0.05, self.stray_and_return: 0.03}).items():
            if self.rng.random() < chance:
                check()


@pytest.mark.parametrize(("seed", "count"), [(0, 12), (11, 80), (15, 60), (4, 500)])
def test_a_kept_world_agrees_with_brute_force_a_copy_and_a_twin(seed, count, tmp_path, spoilt_memory):
    examiner = Examiner(seed, count, tmp_path)
    for _ in range(150):
        examiner.advance()
    examiner.compare_the_copy()
    assert examiner.watched.world.state_hash() == examiner.untouched.world.state_hash()
