"""A save from mid-simulation opens whole and goes on. No bits are pinned, since tuning may move them."""

from pathlib import Path

import numpy as np
import pytest

import serried as sr
from serried.systems.collision.contacts.cache import ContactCache
from serried.systems.physics.sleep import Sleep
from tests.systems.stage import DT, G, physics_world, position, run, velocity

GOLDEN = Path(__file__).with_name("version_1_physics.save")
# Each body weighs 2 kg. Those that are awake cannot sleep, since they have a force of a micronewton.
SLEEPERS = {"lower": "plane", "upper": "lower", "pill": "mesh", "rock": "heights", "doomed": "voxels"}
AWAKE = {"ball": "slab", "crate": "voxels", "dumbbell": "plane"}


@sr.component(name="physics_save.Label")
class Label:
    text: str = ""


def blank_world():
    world = physics_world(gravity=(0, 0, 0))
    world.install(sr.Characters())
    return world


def labelled(world):
    ids = world.query(Label).ids()
    return dict(zip(world.read(ids, Label).text, ids.tolist(), strict=True))


@pytest.fixture
def opened():
    """It was saved after two seconds, just as the voxel under "doomed" was dug away."""
    world = blank_world()
    world.load(GOLDEN)
    return world, labelled(world)


def test_it_has_its_settings_and_every_shape(opened):
    world, ids = opened
    settings = world.resource(sr.PhysicsSettings)
    assert settings.gravity == pytest.approx((0, -G, 0)) and settings.substeps == 5
    tops = {"upper": 2, "pill": 4, "rock": 4, "crate": 4, "ball": 2, "dumbbell": 1}
    for name, top in tops.items():
        x, _, z = position(world, ids[name])
        hit = sr.raycast(world, (x + (name == "dumbbell"), 9, z), (0, -1, 0))
        assert (hit.entity, hit.distance) == (ids[name], pytest.approx(9 - top, abs=0.005))
    kinds = sr.Plane, sr.MeshShape, sr.HeightShape, sr.VoxelShape, sr.Box, sr.Capsule, sr.Hull, sr.Sphere
    holders = "plane", "mesh", "heights", "voxels", "slab", "pill", "rock", "ball"
    assert all(world.has(ids[name], kind) for name, kind in zip(holders, kinds, strict=True))


def test_its_contacts_bear_the_weights_before_any_step(opened):
    world, ids = opened
    found = sr.contacts(world)
    rows = {pair: row for row, pair in enumerate(zip(found.a.tolist(), found.b.tolist(), strict=True))}
    assert len(rows) == len(SLEEPERS | AWAKE) + 1 and found.sensor[rows[ids["zone"], ids["ball"]]]
    for body, support in (SLEEPERS | AWAKE).items():
        row = rows[ids[support], ids[body]]
        assert found.impulse[row] == pytest.approx((4 if body == "lower" else 2) * G * DT, rel=0.02)
        assert found.normal[row] == pytest.approx((0, 1, 0), abs=1e-3)
    state = world.resource(ContactCache).save_state()
    assert state["push"].sum() + state["manifold pushes"].sum() == pytest.approx(18 * G, rel=0.01)
    assert sorted(world.query(sr.Asleep).ids()) == sorted(ids[name] for name in SLEEPERS)


def test_what_rested_rests_on_and_the_edit_is_not_forgotten(opened):
    world, ids = opened
    news = []
    for kind in sr.ContactBegin, sr.ContactEnd:
        world.subscribe(kind, news.append)
    resting = [ids[name] for name in SLEEPERS | AWAKE if name != "doomed"]
    before = position(world, resting)
    for _ in range(20):
        world.step(DT)
        assert abs(velocity(world, resting)).max() < 0.005
    assert {each.to for each in news} == {ids["doomed"], ids["voxels"]}
    run(world, 70)
    assert position(world, resting) == pytest.approx(before, abs=1e-3)
    assert position(world, ids["doomed"])[1] == pytest.approx(0.3, abs=0.005)
    assert world.has(resting[:4], sr.Asleep).all()


def test_its_joints_measure_from_their_first_poses(opened):
    world, ids = opened
    joints = [ids[name] for name in ("fixed", "ball joint", "hinge", "slider", "rod")]
    for seconds in 2, 3:
        state = world.read(joints, sr.JointState)
        assert state.position == pytest.approx(
            np.array([0, 1, 4, 0.5, 0]) * seconds + [0, 0, 0, 0, 2], abs=0.02
        )
        assert state.force[:4, 1] == pytest.approx([2 * G] * 4, rel=0.02)
        run(world, 60)
    expected = [(60, 5, 0), (63, 5, 0), (66, 5, 0), (71, 5, 0)]
    assert position(world, joints[:4]) == pytest.approx(np.array(expected), abs=0.01)
    assert np.linalg.norm(position(world, joints[4]) - (80, 7, 0)) == pytest.approx(2, abs=0.005)


def test_its_characters_ride_and_fall_on(opened):
    world, ids = opened
    pair = [ids["rider"], ids["diver"]]
    assert world.read(pair, sr.Character).ground.tolist() == [ids["platform"], sr.NO_ENTITY]
    world.step(DT)
    expected = [(0, 0, 1.5), (0, -G * (2 + DT / 2), 0)]
    assert world.read(pair, sr.Character).velocity == pytest.approx(np.array(expected), abs=0.01)


def test_version_1_is_written_again_as_version_2_with_nothing_lost(opened, tmp_path):
    world, _ = opened
    world.save(tmp_path / "again.save")
    (again := blank_world()).load(tmp_path / "again.save")
    state = again.resource(ContactCache).save_state()
    assert state["format"].tolist() == [2] and not (state["apart"].any() or state["manifold digest"].any())
    for each in world, again:
        run(each, 30)
    assert again.state_hash() == world.state_hash()


def test_version_2_opens_whole_and_rests_on():
    """It is version 1 two seconds later, with a sleeping cylinder, and a box that hovers near a hull."""
    (world := blank_world()).load(GOLDEN.with_name("version_2_physics.save"))
    ids, found = labelled(world), sr.contacts(world)
    state = world.resource(ContactCache).save_state()
    assert state["apart"].any() and state["manifold digest"].any() and state["kinds"].max() == 8
    assert world.get(ids["drum"], sr.Cylinder).half_height == 0.75 and world.has(ids["drum"], sr.Asleep)
    supports = SLEEPERS | AWAKE | {"drum": "plane"}
    del supports["doomed"]
    for body, support in supports.items():
        [impulse] = found.impulse[(found.a == ids[support]) & (found.b == ids[body])]
        assert impulse == pytest.approx((4 if body == "lower" else 2) * G * DT, rel=0.02)
    resting, news = [ids[name] for name in supports], []
    for kind in sr.ContactBegin, sr.ContactEnd:
        world.subscribe(kind, news.append)
    before = position(world, resting)
    for _ in range(20):
        world.step(DT)
        assert abs(velocity(world, resting)).max() < 0.005
    assert position(world, resting) == pytest.approx(before, abs=1e-3) and not news


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (ContactCache, "kinds", 9),
        (ContactCache, "holders", -1),
        (ContactCache, "holders", 0),
        (ContactCache, "push", np.nan),
        (ContactCache, "manifold contact", 99),
        (ContactCache, "manifold count", 5),
        (Sleep, "calm", -1),
    ],
)
def test_damaged_state_is_refused(opened, owner, name, value):
    resource = opened[0].resource(owner)
    state = resource.save_state()
    state[name] = np.full_like(state[name], value)
    with pytest.raises(ValueError, match=r"damaged|twice"):
        resource.load_state(state)
