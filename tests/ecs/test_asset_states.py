"""Assets that are edited in place are part of a world's state, however it holds them."""

import numpy as np
import pytest

import serried as sr


class Tally(sr.Asset):
    most: int = 9

    def check(self):
        self._marks = np.zeros(1, np.int64)

    def save_state(self):
        return {"marks": self._marks}

    def load_state(self, state):
        if state["marks"][0] > self.most:
            raise ValueError("too many marks")
        self._marks[:] = state["marks"]


@sr.component
class Tallied:
    tally: Tally | str | None = None


def world_with(**shelved):
    world, assets = sr.World(), sr.Assets()
    world.install(assets)
    for name, tally in shelved.items():
        assets.others.save(name, tally)
    return world


def tally_of(world, entity):
    return world.assets.resolve(world.get(entity, Tallied).tally, Tally)


@pytest.mark.parametrize("way", ["whole", "shelved", "by name"])
def test_an_edit_is_undone_by_a_restore_and_is_in_a_save_and_the_hash(way, tmp_path):
    tally = Tally()
    world = world_with() if way == "whole" else world_with(score=tally)
    first, second = world.spawn_batch(2, Tallied("score" if way == "by name" else tally))
    tally._marks[:] = 3
    snapshot, digest = world.snapshot(), world.state_hash()
    world.save(tmp_path / "a.save")
    tally._marks[:] = 4
    assert world.state_hash() != digest
    world.restore(snapshot)
    assert tally_of(world, first) is tally and tally._marks[0] == 3
    (other := world_with(score=Tally())).load(tmp_path / "a.save")
    assert tally_of(other, first) is tally_of(other, second) and tally_of(other, first)._marks[0] == 3
    assert other.state_hash() == world.state_hash() == digest


def test_a_state_that_is_refused_or_has_no_asset_changes_nothing(tmp_path):
    world = world_with(a=Tally(), b=Tally())
    for entity in world.spawn_batch(2, Tallied(["a", "b"])):
        tally_of(world, entity)._marks[:] = 5
    world.save(tmp_path / "a.save")
    willing = Tally()
    for other, complaint in (
        (world_with(a=willing, b=Tally(most=4)), "too many marks"),
        (world_with(a=willing), "no Tally is called 'b'"),
    ):
        with pytest.raises(sr.SerriedError, match=complaint):
            other.load(tmp_path / "a.save")
        assert willing._marks[0] == 0 and len(other) == 0


def test_a_name_that_leads_nowhere_is_saved_as_a_name():
    world = sr.World()
    entity = world.spawn(Tallied("later"))
    world.restore(world.snapshot())
    assert world.get(entity, Tallied).tally == "later"
