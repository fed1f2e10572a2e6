"""Blend spaces, layers, events, root motion, goals and attachments."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import serried as sr
from serried.systems.transform.interpolation import Interpolation
from tests.render.test_animation import (
    between,
    creature,
    knob,
    matrix,
    mixed,
    node_matrix,
    sampled,
    slider,
    vertices,
)

Node, Part, Track = sr.Model.Node, sr.Model.Part, sr.Clip.Track
BONES = [f"bone{at}" for at in range(5)]


@pytest.fixture
def world():
    world = sr.World(threads=2)
    world.install(sr.Animations())
    return world


def assert_posed(world, entity, model, pose):
    for name in BONES:
        assert np.allclose(
            sr.node_transform(world, entity, name).position, node_matrix(model, pose, name)[:3, 3], atol=2e-4
        )
    centre, radius = model._reach()
    assert np.linalg.norm(vertices(model, pose) - centre, axis=1).max() <= radius


def still(*place):
    return sr.Clip([Track("knob", "position", [0], [place])])


def test_a_line_of_clips_blends_its_neighbours_in_phase(world):
    model = creature(3)
    model.clips["b"].length = 1
    space = sr.BlendSpace(["a", model.clips["b"], "a"], [1, 3, 7])
    ids = world.spawn_batch(5, sr.Visual(model))
    sr.play_clip(world, ids, space, blend=[-5, 1.5, 3, 6, 9])
    world.step(0.7)
    for entity, of_b in zip(ids, (0, 0.25, 1, 0.25, 0), strict=True):
        phase = 0.7 / (2 * (1 - of_b) + of_b)
        assert world.get(entity, sr.Animator).time == pytest.approx(phase)
        assert_posed(
            world, entity, model, mixed(sampled(model, "a", 2 * phase), sampled(model, "b", phase), of_b)
        )


def test_a_plane_of_clips_is_exact_at_each_and_smooth_between(world):
    points = [(0, 0), (1, 0), (-1, 0), (0, 2), (0, -1)]
    space = sr.BlendSpace([still(x, y, 1) for x, y in points], points)
    path = np.vstack([points, [(0.25, 0), (0, 0.5), (9, 0)], np.linspace((-3, -2), (2, 3), 500)])
    ids = world.spawn_batch(len(path), sr.Visual(slider()), sr.Animator(space, blend=path))
    found = knob(world, ids)
    assert np.allclose(found[:8, :2], [*points, (0.25, 0), (0, 0.5), (1, 0)], atol=1e-6)
    assert np.allclose(found[:, 2], 1) and abs(np.diff(found[8:], axis=0)).max() < 0.03
    sr.play_clip(world, ids[0], space, blend=(0, 1))
    sr.play_clip(world, ids[0], sr.BlendSpace([still(4, 0, 0), still(8, 0, 0)], [0, 1]), fade=1, blend=0.5)
    world.step(0.5)  # The space that fades out keeps its own point.
    assert knob(world, ids[0]) == pytest.approx([3, 0.5, 0.5])


def layered(model, under, clip, time, weights, reference=None):
    pose, own = dict(under), sampled(model, clip, time)
    for key in ((track.node, track.target) for track in model.clips[clip].tracks):
        value = own[key]
        if reference and key[1] == "rotation":
            start, zero, now = map(Rotation.from_quat, (under[key], reference[key], value))
            value = (start * zero.inv() * now).as_quat()
        elif reference:
            value = np.add(under[key], value) - reference[key]
        pose[key] = between(key[1], [0, 1], [under[key], value], weights[key[0]])
    return pose


def below(model, name, top):
    return name is not None and (name == top or below(model, model.node(name).parent, top))


@pytest.mark.parametrize("seed", range(4))
def test_layers_replace_or_add_in_their_order_and_within_their_masks(world, seed):
    model = creature(seed)
    one = world.spawn(sr.Visual(model), sr.Animator("a", 0.3))
    mask = sr.BoneMask({"bone0": 0.5, "bone2": 1})
    adding = [
        world.spawn(sr.AnimationLayer(one, mask, 0.8, True, 2), sr.Animator("a", 0.9)) for _ in range(3)
    ]
    world.spawn(sr.AnimationLayer(one, "bone1", 0.7), sr.Animator("b", 0.5))
    world.step(0.1)
    pose = layered(
        model, sampled(model, "a", 0.4), "b", 0.6, {n: 0.7 * below(model, n, "bone1") for n in BONES}
    )
    weights, under = {n: 0.8 if below(model, n, "bone2") else 0.4 for n in BONES}, pose
    for _ in adding:
        pose = layered(model, pose, "a", 1.0, weights, sampled(model, "a", 0))
    assert_posed(world, one, model, pose)
    world.despawn(adding[0])
    world.disable(adding[1], sr.AnimationLayer)
    model.clips["a"].reference = sr.Clip([])  # The rest pose.
    assert_posed(world, one, model, layered(model, under, "a", 1.0, weights, sampled(model, None, 0)))
    world.despawn(one)
    assert len(world) == 0


def test_a_layer_fades_in_over_what_is_below_and_out_when_it_has_finished(world):
    one = world.spawn(sr.Visual(slider()), sr.Animator("right"))
    layer = world.spawn(sr.AnimationLayer(one, fade_out=0.5))
    sr.play_clip(world, layer, "up", fade=0.5, speed=2, loop=False)
    for step, share in enumerate([0.5, 1, 1, 1, 0.5, 0, 0], 1):
        world.step(0.25)
        assert knob(world, one) == pytest.approx([step / 4 * (1 - share), min(step / 2, 2) * share, 0])
    assert world.get(layer, sr.Animator).clip is None


@pytest.mark.parametrize("additive", [False, True])
def test_interrupting_fades_on_layers_makes_no_jump_and_is_saved(world, tmp_path, additive):
    rng, model = np.random.default_rng(1), creature(4)
    ids = world.spawn_batch(40, sr.Visual(model), sr.Animator("a", rng.random(40)))
    layers = world.spawn_batch(40, sr.AnimationLayer(ids, sr.BoneMask({"bone0": 0.9}), additive=additive))
    both, clips = np.concatenate([ids, layers]), ["a", "b", None, sr.BlendSpace(["a", "b"], [-1, 2])]
    for _ in range(20):
        before = sr.node_transform(world, ids, "bone4").position
        for chosen in both[rng.random(80) < 0.4], int(ids[0]), int(layers[0]):
            sr.play_clip(world, chosen, clips[rng.integers(4)], fade=rng.uniform(0.1, 0.6), restart=True)
        assert np.allclose(sr.node_transform(world, ids, "bone4").position, before, atol=1e-4)
        world.step(rng.uniform(0.01, 0.1))
    world.spawn(sr.LookAt(ids[0], "bone1"), sr.Transform((1, 2, 3)))
    world.spawn(sr.Parent(ids[0]), sr.BoneAttachment("bone4"))
    world.add(ids[::2], sr.RootMotion("bone0"))
    world.save(tmp_path / "a.save")
    (other := sr.World(threads=1)).install(sr.Animations())
    other.load(tmp_path / "a.save")
    for each in world, other:
        sr.play_clip(each, both, "b", fade=1, restart=True)
        each.step(0.05)
    assert other.state_hash() == world.state_hash()
    assert np.array_equal(*(sr.node_transform(each, ids, "bone4").position for each in (world, other)))


def test_a_layer_waits_while_its_target_is_hidden(world):
    one = world.spawn(sr.Visual(slider()))
    world.spawn(sr.AnimationLayer(one), sr.Animator("up", 0.5))
    world.disable(one, sr.Visual)
    world.step(1)
    world.enable(one, sr.Visual)
    assert knob(world, one).tolist() == [0, 0.5, 0]


def test_a_pose_follows_what_a_filtered_loop_has_just_written(world):
    ids = world.spawn_batch(3, sr.Visual(slider()), sr.Animator("up"))
    world.disable(ids[1], sr.Animator)
    for (animator,) in world.query(sr.Animator):
        animator.time[:] = 1
        assert knob(world, ids).tolist() == [[0, 1, 0], [0, 0, 1], [0, 1, 0]]


def heard(world, steps, dt):
    found = []
    for _ in range(steps):
        world.step(dt)
        sent = world.pending(sr.AnimationEvent)
        found += zip(sent.to.tolist(), sent.name.tolist(), strict=True)
    return found


@pytest.mark.parametrize("dt", [Fraction(1, 8), Fraction(1, 2), Fraction(11, 2)])
def test_events_are_sent_once_and_in_order_for_each_pass(world, dt):
    events = [(0, "start"), (0.5, "a"), (1.3, "b"), (2, "end")]
    speeds, loops, steps = [1, -1, 3, 1, -1, 0], [True, True, True, False, False, True], 20
    ids = world.spawn_batch(6, sr.Visual(slider()))
    for entity, speed, loop in zip(ids, speeds, loops, strict=True):
        sr.play_clip(world, entity, sr.Clip([], 2, events), speed=speed, loop=loop)
    found = heard(world, steps, float(dt))
    for entity, speed, loop in zip(ids, speeds, loops, strict=True):
        cycle = events if speed > 0 else [(2 - time, name) for time, name in reversed(events)]
        played = steps * dt * abs(speed)
        expected = [
            name
            for turn in range(200 if loop else 1)
            for time, name in cycle
            if 2 * turn + time < played or (time == 2 and 2 * turn + time == played)
        ]
        assert [name for to, name in found if to == entity] == expected


def test_a_blend_sends_each_footstep_once_however_its_point_moves(world):
    walk = sr.Clip([], 1, [(0.2, "left"), (0.7, "right")])
    run = sr.Clip([], 0.5, [(0.2, "left"), (0.4, "right")])
    rng, found, cycles = np.random.default_rng(0), [], np.zeros(20)
    ids = world.spawn_batch(20, sr.Visual(slider()), sr.Animator(sr.BlendSpace([walk, run], [0, 1])))
    for _ in range(200):
        world.write(ids, sr.Animator(blend=rng.random((20, 1))))
        found += heard(world, 1, 0.03)
        cycles += world.read(ids, sr.Animator).advanced
    for entity, turns in zip(ids, cycles, strict=True):
        names = [name for to, name in found if to == entity]
        assert names == (["left", "right"] * 20)[: len(names)]
        least, most = (sum(math.ceil(turns - phase) for phase in each) for each in ((0.4, 0.8), (0.2, 0.7)))
        assert least <= len(names) <= most


def test_a_fade_sends_the_new_clips_events_and_a_layer_sends_to_its_target(world):
    walk, run = (sr.Clip([], 1, [(0.5, name)]) for name in ("walk", "run"))
    one = world.spawn(sr.Visual(slider()), sr.Animator(walk))
    sr.play_clip(world, one, run, fade=1)
    layers = world.spawn_batch(2, sr.AnimationLayer(one, weight=[1, 0]), sr.Animator(walk, 0.25))
    assert heard(world, 1, 0.75) == [(one, "walk"), (one, "run")]
    assert world.pending(sr.AnimationEvent).layer.tolist() == [layers[0], sr.NO_ENTITY]


def walker(turn=0.0):
    """Its hips hang from a turned and scaled node, as exporters leave them. They follow an arc, and bob."""
    frame = matrix((1, 0, 2), Rotation.from_rotvec([-1.2, 0.3, 0.5]).as_quat(), 0.5)
    rotation, times = Rotation.from_matrix(frame[:3, :3] * 2), np.linspace(0, 1, 9)
    places = np.column_stack([0.3 + turn * times**2, 1 + 0.1 * np.sin(times * np.pi), -2 * times, times**0])
    turns = rotation.inv() * Rotation.from_rotvec(np.outer(times * turn, (0, 1, 0)))
    tracks = [
        Track("hips", "position", times, (places @ np.linalg.inv(frame).T)[:, :3]),
        Track("hips", "rotation", times, turns.as_quat()),
    ]
    nodes = [
        Node("rig", None, (1, 0, 2), rotation.as_quat(), 0.5),
        Node("hips", "rig"),
        Node("nose", "hips", (1, 1, 1)),
    ]
    return sr.Model(
        [Part(sr.Mesh.cube(), node="nose")], nodes, {"walk": sr.Clip(tracks), "idle": sr.Clip([], 1)}
    )


def test_root_motion_moves_the_entity_and_leaves_every_bone_where_the_clip_has_it(world):
    place = sr.Transform((3, 1, 0), Rotation.from_rotvec([0.2, 1, 0]).as_quat(), 2)
    carrier = world.spawn(sr.Transform((1, 2, 3), Rotation.from_rotvec([1, 0, 1]).as_quat(), 3))
    plain, moved = world.spawn_batch(
        2, sr.Visual(walker(1.0)), sr.Animator("walk"), place, sr.Parent(carrier)
    )
    world.add(moved, sr.RootMotion("hips"))
    for _ in range(7):
        world.step(0.13)
        assert np.allclose(*sr.node_transform(world, [plain, moved], "nose").position, atol=1e-4)
    hips, own = sr.node_transform(world, moved, "hips"), sr.world_transform(world, moved)
    inside = np.linalg.solve(matrix(own.position, own.rotation, own.scale), [*hips.position, 1])
    assert inside[[0, 2]] == pytest.approx([0.3, 0], abs=1e-4)


@pytest.mark.parametrize("speed", [1, -1])
@pytest.mark.parametrize("steps", [1, 50])
def test_root_motion_adds_up_over_loops_at_any_length_of_step(world, speed, steps):
    one = world.spawn(sr.Visual(walker(1.0)), sr.Animator("walk", speed=speed), sr.RootMotion("hips"))
    for _ in range(steps):
        world.step(5 / steps)
    cycle = matrix((1.3, 0, -2), Rotation.from_rotvec([0, 1, 0]).as_quat(), 1) @ matrix(
        (-0.3, 0, 0), (0, 0, 0, 1), 1
    )
    place = world.read(one, sr.Transform)
    assert np.allclose(
        matrix(place.position, place.rotation, 1), np.linalg.matrix_power(cycle, 5 * speed), atol=1e-4
    )


def test_root_motion_walks_a_character_until_a_wall_stops_it(world):
    world.install(sr.Characters())
    world.spawn(sr.Plane())
    world.spawn(sr.Transform((0, 0, -4)), sr.Box((9, 9, 0.5)))
    heroes = world.spawn_batch(
        2, sr.Transform([(0, 1.05, 0), (3, 1.05, 0)]), sr.Character(), sr.Capsule(0.5, 0.5)
    )
    bodies = world.spawn_batch(2, sr.Visual(walker()), sr.Parent(heroes), sr.RootMotion("hips"))
    sr.play_clip(world, bodies, sr.BlendSpace(["idle", "walk"], [0, 1]), blend=[1, 0.25], fade=0.5)
    for _ in range(30):
        world.step(1 / 30)
    assert world.read(heroes, sr.Transform).position[:, 2] == pytest.approx([-1.5, -0.375], abs=1e-3)
    for _ in range(45):
        world.step(1 / 30)
    assert world.get(heroes[0], sr.Transform).position.z == pytest.approx(-3, abs=0.02)
    assert not world.read(bodies, sr.Transform).position.any()


def test_root_motion_drives_a_velocity_and_turns_another_mover_about_the_model(world):
    body = world.spawn(
        sr.Visual(walker()), sr.Animator("walk"), sr.RootMotion("hips"), sr.Velocity((9, -3, 9))
    )
    lifted = world.spawn(sr.Visual(walker()), sr.Animator("walk"), sr.RootMotion("hips", vertical=True))
    alone, cart = world.spawn(sr.Transform((4, 0, 1))), world.spawn(sr.Transform())
    rider = world.spawn(sr.Transform((4, 0, 1)), sr.Parent(cart))
    world.add(
        [alone, rider],
        sr.Visual(walker(1.0)),
        sr.Animator("walk"),
        sr.RootMotion("hips", mover=[alone, cart]),
    )
    world.step(0.5)
    assert np.allclose(world.read(body, sr.Velocity).linear, (0, -3, -2), atol=1e-5)
    assert np.allclose(
        world.read([body, lifted], sr.Transform).position, [(0, 0, 0), (0, 0.1, -1)], atol=1e-5
    )
    assert np.allclose(*sr.node_transform(world, [alone, rider], "nose").position, atol=1e-5)
    assert world.get(rider, sr.Transform).position == (4, 0, 1)


def limb(seed, mirror=1):
    rng, names = np.random.default_rng(seed), [None, "body", "hip", "knee", "foot", "toe"]
    nodes = [
        Node(
            name,
            parent,
            rng.normal(size=3),
            Rotation.random(random_state=rng).as_quat(),
            rng.uniform(0.7, 1.4),
        )
        for parent, name in itertools.pairwise(names)
    ]
    nodes[0] = nodes[0]._replace(scale=(mirror, 1, 1))
    return sr.Model([Part(sr.Mesh.cube(0.1), node="toe")], nodes)


def joints(world, ids, *names):
    return [sr.node_transform(world, ids, name).position.astype(float) for name in names]


@pytest.mark.parametrize(("seed", "mirror"), [(0, 1), (1, 1), (2, -1)])
def test_a_limb_reaches_its_goal_or_points_at_it_and_bends_toward_its_pole(world, seed, mirror):
    rng, model = np.random.default_rng(seed), limb(seed, mirror)
    facing = Rotation.random(random_state=rng)
    ids = world.spawn_batch(100, sr.Visual(model), sr.Transform((1, 2, 3), facing.as_quat(), 2))
    hip, knee, foot, toe = joints(world, ids, "hip", "knee", "foot", "toe")
    a, b, sole = sr.length(knee - hip), sr.length(foot - knee), toe - foot
    ways, poles = sr.normalize(rng.normal(size=(100, 3))), rng.normal(size=(100, 3))
    spans, turns = rng.uniform(0.02, 1.3, 100) * (a + b), Rotation.random(100, rng)
    goals = sr.Transform(hip + ways * spans[:, None], turns.as_quat())
    world.spawn_batch(100, sr.TwoBoneIK(ids, "foot", pole=poles, align=True), goals)
    world.step()
    new_hip, knee, foot, toe = joints(world, ids, "hip", "knee", "foot", "toe")
    assert np.allclose(foot, hip + ways * np.clip(spans, abs(a - b), a + b)[:, None], atol=2e-3)
    assert np.allclose(new_hip, hip, atol=1e-5) and np.allclose(sr.length(knee - hip), a, atol=1e-4)
    assert np.allclose(toe - foot, (turns * facing.inv()).apply(sole), atol=1e-3)
    is_bent = (abs(a - b) * 1.05 < spans) & (spans < (a + b) * 0.95)
    sides = [sr.normalize(np.cross(ways, each)[is_bent]) for each in (knee - hip, facing.apply(poles))]
    assert is_bent.sum() > 10 and np.allclose(*sides, atol=1e-3)
    centre, radius = model._reach()
    assert sr.length(facing.inv().apply(toe - (1, 2, 3)) / 2 - centre).max() <= radius
    assert world.has(ids, sr.Animator).all()


def test_a_goal_where_the_limb_already_is_changes_nothing_and_a_straight_limb_bends(world):
    one = world.spawn(sr.Visual(limb(5)))
    before = joints(world, one, "knee", "foot", "toe")
    world.spawn(sr.TwoBoneIK(one, "foot"), sr.Transform(before[1]))
    assert np.allclose(joints(world, one, "knee", "foot", "toe"), before, atol=1e-4)
    leg = sr.Model([], [Node("hip"), Node("knee", "hip", (0, -1, 0)), Node("foot", "knee", (0, -1, 0))])
    ids = world.spawn_batch(4, sr.Visual(leg))
    goals = [(0, -1.2, 0), (0, 0, 0), (0, 5, 0), (5, 0, 0)]
    world.spawn_batch(4, sr.TwoBoneIK(ids, "foot", weight=[1, 1, 1, 0.5]), sr.Transform(goals))
    knee, foot = joints(world, ids, "knee", "foot")
    assert np.allclose(foot, [*goals[:2], (0, 2, 0), (2**0.5, -(2**0.5), 0)], atol=2e-3)
    assert knee[0] == pytest.approx([0, -0.6, -0.8], abs=1e-5)


def test_one_of_a_crowd_is_posed_as_it_is_with_the_rest_and_a_level_may_lack_a_bone(world):
    rng, model, far = np.random.default_rng(0), creature(2), slider()
    ids = world.spawn_batch(
        300, sr.Visual(sr.LevelsOfDetail([model, far], [9])), sr.Animator("a", rng.random(300))
    )
    world.spawn_batch(
        300, sr.AnimationLayer(rng.permutation(ids), "bone1"), sr.Animator("b", rng.random(300))
    )
    looks = world.spawn_batch(
        300, sr.LookAt(rng.permutation(ids), "bone0"), sr.Transform(rng.normal(size=(300, 3)))
    )
    world.step()
    start, together = world.snapshot(), sr.node_transform(world, ids, "bone4").position
    assert np.array_equal(
        together[::23], [sr.node_transform(world, each, "bone4").position for each in ids[::23]]
    )
    assert (far._pose(world, ids)[1] == far._rest_palette()).all()
    world.disable(looks, sr.LookAt)
    assert not np.allclose(sr.node_transform(world, ids, "bone4").position, together)
    world.restore(start)
    assert np.array_equal(sr.node_transform(world, ids, "bone4").position, together)


def test_a_bone_faces_what_it_looks_at_as_far_as_its_limit_and_weight_allow(world):
    rng, ids = np.random.default_rng(0), world.spawn_batch(50, sr.Visual(limb(3)))
    foot, toe = joints(world, ids, "foot", "toe")
    forward, ways = sr.normalize(toe - foot), sr.normalize(rng.normal(size=(50, 3)))
    ways[0], weights = -forward[0], rng.choice([1, 0.5], 50)
    world.spawn_batch(50, sr.LookAt(ids, "foot", weights, forward, 2.0), sr.Transform(foot + 3 * ways))
    now = sr.normalize(joints(world, ids, "toe")[0] - foot)
    whole = np.arccos(np.clip(sr.dot(forward, ways), -1, 1))
    turned = np.minimum(whole, 2) * weights
    assert np.allclose(sr.dot(now, forward), np.cos(turned), atol=1e-4)
    assert np.allclose(sr.dot(now, ways), np.cos(whole - turned), atol=1e-4)


def mill():
    spin = sr.Clip([Track("sail", "rotation", range(5), sr.axis_angle((0, 0, 1), np.arange(5) * np.pi / 2))])
    return sr.Model([], [Node("sail"), Node("tip", "sail", (2, 0, 0))], {"spin": spin})


def test_an_attached_entity_is_on_its_bone_after_a_step_and_between_steps(world):
    world.install(sr.Transforms())
    one = world.spawn(sr.Visual(mill()), sr.Animator("spin"), sr.Transform(scale=2))
    flag = world.spawn(sr.Parent(one), sr.BoneAttachment("tip", position=(1, 0, 0)))
    between_steps = Interpolation.of(world)
    for step in range(3):
        between_steps.remember(world)
        world.get(one, sr.Transform).position.z += 1
        world.step(1.5)
        state = world.state_hash()
        for fraction in 0, 0.3, 0.999, 1:
            between_steps.fraction, angle = fraction, (step + fraction) * 0.75 * np.pi
            drawn = sr.drawn_transform(world, flag)
            assert np.allclose(
                drawn.position, (6 * np.cos(angle), 6 * np.sin(angle), step + fraction), atol=1e-4
            )
            assert np.allclose(
                sr.rotate(drawn.rotation, (1, 0, 0)), (np.cos(angle), np.sin(angle), 0), atol=1e-4
            )
        assert np.allclose(world.read(flag, sr.WorldTransform).position, drawn.position)
        assert world.state_hash() == state


def test_between_steps_an_attached_entity_is_drawn_over_its_bone(gpu, world):
    one = world.spawn(sr.Visual(mill()), sr.Animator("spin"))
    flag = world.spawn(sr.Visual(sr.Mesh.sphere(0.4)), sr.Parent(one), sr.BoneAttachment("tip"))
    world.spawn(sr.Camera(orthographic=True, height=6), sr.Transform((0, 0, 5)))
    renderer, between_steps = sr.Renderer(world, samples=1), Interpolation.of(world)
    between_steps.remember(world)
    world.step(1.5)
    for fraction in 0.2, 0.5, 1:
        between_steps.fraction, angle = fraction, fraction * 0.75 * np.pi
        middle = np.argwhere(renderer.render((60, 60), entities=True).entity == flag).mean(axis=0) - 29.5
        assert middle == pytest.approx([-20 * np.sin(angle), 20 * np.cos(angle)], abs=0.5)


def test_a_goal_brings_a_part_into_sight_with_what_is_attached_to_it(gpu, world):
    arm = sr.Model([Part(sr.Mesh.cube(), node="tip")], [Node("sail"), Node("tip", "sail", (0, 0, -50))])
    one, renderer = world.spawn(sr.Visual(arm), sr.Transform((50, 0, 0))), sr.Renderer(world)
    flag = world.spawn(sr.Visual(sr.Mesh.cube()), sr.Parent(one), sr.BoneAttachment("tip", (0, 1.2, 0)))
    world.spawn(sr.Camera(orthographic=True, height=3.6), sr.Transform((0, 0, 5)))
    world.step()
    assert renderer.pick((4, 4), (9, 9)) == sr.NO_ENTITY
    world.spawn(sr.LookAt(one, "sail"))
    world.step()
    assert [renderer.pick((4, y), (9, 9)) for y in (4, 1)] == [one, flag]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda w, e: w.spawn(sr.AnimationLayer(e, "sial")), "no node 'sial' for its AnimationLayer.*'sail'"),
        (lambda w, e: w.spawn(sr.AnimationLayer(e), sr.Animator("spni")), "Did you mean 'spin'"),
        (lambda w, e: w.spawn(sr.TwoBoneIK(e, "tip")), "a parent and a grandparent"),
        (lambda w, e: w.spawn(sr.LookAt(e, "top")), "no node 'top' for its LookAt"),
        (
            lambda w, e: w.spawn(sr.Parent(e), sr.BoneAttachment("top")),
            "no node 'top' for its BoneAttachment",
        ),
        (lambda w, e: w.spawn(sr.Parent(w.spawn()), sr.BoneAttachment("tip")), "shows a model"),
        (lambda w, e: w.add(e, sr.RootMotion("hips")), "no node 'hips' for its RootMotion"),
        (lambda w, e: w.add(e, sr.RootMotion("sail", mover=w.spawn())), "has no Transform"),
        (lambda w, e: sr.play_clip(w, e, sr.BlendSpace(["spni"], [0])), "Did you mean 'spin'"),
        (lambda w, e: sr.play_clip(w, e, "spin", blend=(1, 2, 3)), "`blend` must have shape"),
        (lambda w, e: sr.BlendSpace(["a", "b"], [1, 1]), "at the same point"),
        (lambda w, e: sr.BlendSpace(["a", "b"], [1]), "must have shape"),
        (lambda w, e: sr.BlendSpace([sr.BlendSpace(["a"], [0])], [1]), "plain Clips"),
        (lambda w, e: sr.Clip([], 1, [(2, "late")]), "event 'late' must be from 0 to 1"),
        (lambda w, e: sr.BoneMask({"arm": 2}), "from 0 to 1"),
    ],
)
def test_a_mistake_is_named(world, spoil, reason):
    one = world.spawn(sr.Visual(mill()), sr.Animator("spin"))
    with pytest.raises(sr.SerriedError, match=reason):
        spoil(world, one)
        world.step()
