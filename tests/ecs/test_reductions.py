"""`shared_array` and `Reduce`, against NumPy."""

import math

import numpy as np
import pytest

import serried as sr


@sr.component
class Particle:
    place: sr.vec3 = (0.0, 0.0, 0.0)
    mass: sr.f32 = 1.0
    charge: sr.i64 = 0


@sr.resource
class Totals:
    mass: sr.f64 = 0.0
    moment: sr.vec3 = (0.0, 0.0, 0.0)
    lightest: sr.f32 = math.inf
    most: sr.i16 = -9999
    charge: sr.i64 = 0
    counts: sr.array(sr.u32, 40) = 0
    density: sr.shared_array(sr.f32, 600, 500) = 0.0


@sr.system(parallel=True)
def measure(particle: sr.Read[Particle], totals: sr.Reduce[Totals]):
    totals.mass.add(particle.mass)
    totals.moment.add(particle.place * particle.mass)
    totals.lightest.min(particle.mass)
    totals.most.max(particle.charge)
    totals.charge.add(particle.charge)
    totals.counts[int(particle.place.z * 40) - 40].add(1)
    totals.density[int(particle.place.x * 600), int(particle.place.y * 500)].add(particle.mass)


def cloud(threads, count=30_000):
    world, rng = sr.World(threads=threads), np.random.default_rng(0)
    given = Particle(
        rng.uniform(0, 0.99, (count, 3)), rng.uniform(1, 9, count), rng.integers(-900, -5, count)
    )
    ids = world.spawn_batch(count, given)
    world.add(ids[::3], sr.Transform)
    return world, world.read(ids, Particle)


def test_sums_extremes_and_histograms_are_right_and_have_the_same_bits_on_any_threads():
    hashes = set()
    for threads in 1, 2, 5:
        world, each = cloud(threads)
        world.add_system(measure)
        world.step()
        hashes.add(world.state_hash())
    totals, (x, y, z) = world.resource(Totals), each.place.astype(float).T
    assert len(hashes) == 1 and totals.mass == pytest.approx(math.fsum(each.mass), rel=1e-14)
    assert np.allclose(totals.moment, each.mass.astype(float) @ each.place, rtol=1e-6)
    assert (totals.lightest, totals.most, totals.charge) == (each.mass.min(), -6, each.charge.sum())
    assert totals.counts.tolist() == np.bincount((z * 40).astype(int), minlength=40).tolist()
    expected = np.zeros((600, 500))
    np.add.at(expected, ((x * 600).astype(int), (y * 500).astype(int)), each.mass)
    assert np.allclose(totals.density, expected, rtol=1e-6)


def test_a_shared_array_is_live_in_python_and_in_compiled_code_and_is_saved(tmp_path):
    @sr.system(compiled=True)
    def stamp(particle: Particle, totals: Totals):
        particle.mass = totals.density[599, 499]
        totals.density[0, 1] += 1

    world, _ = cloud(1, 10)
    (grid := world.resource(Totals).density)[599, 499] = 7
    snapshot = world.snapshot()
    world.add_system(stamp)
    world.step()
    assert grid[0, 1] == 10 and (world.read(world.query(Particle).ids(), Particle).mass == 7).all()
    world.save(tmp_path / "a")
    (other := sr.World()).load(tmp_path / "a")
    world.restore(snapshot)
    assert grid.sum() == 7 and other.resource(Totals).density.sum() == 17
    world.resource(Totals).density = 0
    assert not grid.any()


@pytest.mark.parametrize(
    ("wrong", "error", "words"),
    [
        (Particle((2, 0, 0)), IndexError, "Totals.density is out of range"),
        (Particle(mass=math.inf), ValueError, "Totals.moment cannot take NaN"),
    ],
)
def test_a_bad_value_names_its_entity_and_the_run_adds_nothing(wrong, error, words):
    world, _ = cloud(2, 5000)
    culprit = world.spawn(wrong)
    world.add_system(measure)
    with pytest.raises(error, match=f"(?s){words}.*{sr.entity_name(culprit)}"):
        world.step()
    assert world.resource(Totals).mass == 0
    world.despawn(culprit)
    world.step()
    assert world.resource(Totals).counts.sum() == 5000


@pytest.mark.parametrize(("charges", "field"), [([40_000], "most"), ([-(2**62)] * 3, "charge")])
def test_a_result_that_does_not_fit_is_refused(charges, field):
    world = sr.World()
    world.spawn_batch(len(charges), Particle(charge=charges))
    world.add_system(measure)
    with pytest.raises(ValueError, match=f"system 'measure'.*Totals.{field} must be from"):
        world.step()
    assert world.resource(Totals).most == -9999


def test_misuse_is_explained():
    def assigns(totals: sr.Reduce[Totals]):
        totals.mass = 1

    def rounds(totals: sr.Reduce[Totals]):
        totals.charge.add(0.5)

    def lacks_an_index(totals: sr.Reduce[Totals]):
        totals.density[3].add(1)

    for function, words in (assigns, r"\.mass\.add"), (rounds, "a float"), (lacks_an_index, "an index"):
        (world := sr.World()).add_system(function, compiled=True)
        with pytest.raises(sr.CompileError, match=words):
            world.step()
    with pytest.raises(TypeError, match="for a compiled system"):
        sr.World().add_system(assigns)
    with pytest.raises(TypeError, match="only a resource"):
        sr.component(type("Huge", (), {"__annotations__": {"cells": sr.shared_array(sr.u8, 4)}}))
    with pytest.raises(TypeError, match="67,108,864"):
        sr.shared_array(sr.vec4, 8192, 8192)
