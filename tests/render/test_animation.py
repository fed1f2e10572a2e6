import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation, Slerp

import serried as sr
from serried.render.animation.animator import HeldPose
from serried.systems.transform.interpolation import Interpolation

Node, Part, Skin, Track = sr.Model.Node, sr.Model.Part, sr.Model.Skin, sr.Clip.Track
TARGETS = "position", "rotation", "scale", "weights"


def random_values(rng, target, *shape):
    if target == "rotation":
        return (
            Rotation.from_quat(rng.normal(size=(np.prod(shape, dtype=int), 4))).as_quat().reshape(*shape, 4)
        )
    low, high, width = {"position": (-1, 1, 3), "scale": (0.6, 1.3, 3), "weights": (-0.5, 1, 5)}[target]
    return rng.uniform(low, high, (*shape, width))


def creature(seed):
    """Random points on a random skeleton, with every kind of track."""
    rng = np.random.default_rng(seed)
    names = [f"bone{at}" for at in range(5)]
    nodes = [
        Node(name, names[rng.integers(at)] if at else None, *(random_values(rng, each) for each in TARGETS))
        for at, name in enumerate(names)
    ]
    mesh = sr.Mesh(
        rng.normal(size=(12, 3)),
        np.arange(12)[:, None],
        joints=rng.integers(0, 4, (12, 4)),
        weights=rng.dirichlet(np.ones(4), 12),
        morph_positions=rng.normal(size=(5, 12, 3)) * 0.3,
    )
    binds = [matrix(*(random_values(rng, each) for each in TARGETS[:3])) for _ in range(4)]
    clips = {}
    for clip in "ab":
        tracks = []
        for name, target in ((name, target) for name in names for target in TARGETS if rng.random() < 0.6):
            how = str(rng.choice(["step", "linear", "cubic"]))
            shape = (4, 3) if how == "cubic" else (4,)
            tracks.append(
                Track(
                    name, target, np.cumsum(rng.uniform(0.1, 0.5, 4)), random_values(rng, target, *shape), how
                )
            )
        clips[clip] = sr.Clip(tracks, length=2)
    parts = [Part(mesh, None, "bone2", Skin(names[:0:-1], binds)), Part(mesh, None, "bone4")]
    return sr.Model(parts, nodes[::-1], clips)


def matrix(position, rotation, scale):
    return np.vstack(
        [np.column_stack([Rotation.from_quat(rotation).as_matrix() * scale, position]), [0, 0, 0, 1]]
    )


def between(target, times, values, time):
    if target == "rotation":
        return Slerp(times, Rotation.from_quat(values))(time).as_quat()
    return np.array([np.interp(time, times, column) for column in np.transpose(values)])


def sampled(model, clip, time):
    pose = {(node.name, target): getattr(node, target) for node in model.nodes for target in TARGETS}
    for node, target, times, values, how in model.clips[clip].tracks if clip else ():
        times, values = times.astype(float), values.astype(float)
        now = np.clip(time, times[0], times[-1])
        key = np.searchsorted(times, now, "right") - 1
        if how == "cubic":
            key = min(key, len(times) - 2)
            slopes = [values[key, 2], values[key + 1, 0]]
            pose[node, target] = CubicHermiteSpline(times[key : key + 2], values[key : key + 2, 1], slopes)(
                now
            )
        else:
            pose[node, target] = values[key] if how == "step" else between(target, times, values, now)
    return pose


def mixed(old, new, weight):
    return {key: between(key[1], [0, 1], [old[key], new[key]], weight) for key in old}


def node_matrix(model, pose, name):
    parent = model.node(name).parent
    local = matrix(*(pose[name, target] for target in TARGETS[:3]))
    return local if parent is None else node_matrix(model, pose, parent) @ local


def vertices(model, pose):
    found = []
    for mesh, _, node, skin in model.parts:
        for at, point in enumerate(mesh.positions):
            point = np.append(point + np.dot(pose[node, "weights"], mesh.morph_positions[:, at]), 1)
            carrier = node_matrix(model, pose, node)
            if skin:
                carrier = sum(
                    weight * node_matrix(model, pose, skin.joints[joint]) @ skin.inverse_binds[joint]
                    for joint, weight in zip(mesh.joints[at], mesh.weights[at], strict=True)
                )
            found.append((carrier @ point)[:3])
    return np.array(found)


def slider():
    """The x of its node is the time in "right", and its y the time in "up"."""
    ends = {"right": (2, 0, 0), "up": (0, 2, 0)}
    clips = {
        name: sr.Clip([Track("knob", "position", [0, 2], [(0, 0, 0), end])]) for name, end in ends.items()
    }
    return sr.Model([Part(sr.Mesh.cube(0.5), node="knob")], [Node("knob", position=(0, 0, 1))], clips)


@pytest.fixture
def world():
    world = sr.World(threads=2)
    world.install(sr.Animations())
    return world


def knob(world, entities, **options):
    return sr.node_transform(world, entities, "knob", **options).position


@pytest.mark.parametrize("seed", range(6))
def test_posed_vertices_match_the_reference_and_stay_within_reach(seed):
    model = creature(seed)
    centre, radius = model._reach()
    for clip, time in (None, 0), ("a", 0), ("a", 0.63), ("b", 0.41), ("b", 1.01), ("b", 5):
        expected = vertices(model, sampled(model, clip, time))
        assert np.allclose(model.to_mesh(clip, time).positions, expected, atol=1e-4)
        assert np.linalg.norm(expected - centre, axis=1).max() <= radius


@pytest.mark.parametrize("seed", range(3))
def test_each_vertex_is_drawn_where_the_reference_puts_it(gpu, world, seed):
    model, size, height = creature(seed), 256, 32
    places = np.array([(-6, 6, 0), (6, 6, 0), (-6, -6, 0), (6, -6, 0)])
    ids = world.spawn_batch(4, sr.Visual(model), sr.Transform(places))
    world.spawn(sr.Camera(orthographic=True, height=height))
    sr.play_clip(world, ids[1:], "a", time=[0.1, 0.5, 0.3])
    sr.play_clip(world, ids[3], "b", fade=1, speed=2)
    world.step(0.3)
    fading = mixed(sampled(model, "a", 0.6), sampled(model, "b", 0.6), 0.3)
    poses = sampled(model, None, 0), sampled(model, "a", 0.4), sampled(model, "a", 0.8), fading
    frame = sr.Renderer(world, samples=1).render((size, size), entities=True)
    for entity, place, pose in zip(ids, places, poses, strict=True):
        expected = (vertices(model, pose) + place)[:, :2] * (1, -1) * size / height + size / 2
        drawn = np.argwhere(frame.entity == entity)[:, ::-1] + 0.5
        apart = abs(drawn[:, None] - expected).max(axis=2)
        assert max(apart.min(axis=0).max(), apart.min(axis=1).max()) < 0.51


def test_a_node_is_found_in_the_world_as_it_is_posed(world):
    model, turn = creature(7), Rotation.from_rotvec([1, 2, 0]).as_quat()
    carrier = world.spawn(sr.Transform((5, 0, 0), turn, 2))
    ids = world.spawn_batch(100, sr.Visual(model), sr.Parent(carrier))
    sr.play_clip(world, ids[1:], "b", time=np.arange(1, 100) / 50)
    asked = [70, 0, 33, 70]
    for name in "bone0", "bone4":
        found = sr.node_transform(world, ids[asked], name)
        for row, at in enumerate(asked):
            pose = sampled(model, "b" if at else None, at / 50)
            expected = matrix((5, 0, 0), turn, 2) @ node_matrix(model, pose, name)
            assert np.allclose(found.position[row], expected[:3, 3], atol=1e-4)
            if name == "bone0":  # Deeper ones are sheared, which a Transform cannot be.
                assert np.allclose(
                    matrix(found.position[row], found.rotation[row], found.scale[row]), expected, atol=1e-4
                )
    together = sr.node_transform(world, ids, "bone4").position
    assert np.array_equal(together, [sr.node_transform(world, each, "bone4").position for each in ids])


def test_clips_loop_end_reverse_and_pause_each_at_its_own_time(world):
    model = slider()
    options = {
        "speed": [1, 3, -1, 3, -3, 1],
        "loop": [True] * 3 + [False] * 3,
        "playing": [True] * 5 + [False],
    }
    ids = world.spawn_batch(6, sr.Visual(model), sr.Animator("right", 0.5, **options))
    for _ in range(4):
        world.step(0.25)
    after = world.read(ids, sr.Animator)
    assert after.time.tolist() == knob(world, ids)[:, 0].tolist() == [1.5, 1.5, 1.5, 2, 0, 0.5]
    assert after.finished.tolist() == [False, False, False, True, True, False]
    sr.play_clip(world, ids[0], "up", speed=-1, loop=False)
    world.step(0.5)
    assert knob(world, ids[0]).tolist() == [0, 1.5, 0]


def test_a_cross_fade_runs_both_clips_and_then_drops_the_old(world):
    one = world.spawn(sr.Visual(slider()), sr.Animator("right", 0.5))
    for elapsed in 0.25, 0.5, 0.75, 1, 1.25:
        sr.play_clip(world, one, "up", fade=1)  # Asking again changes nothing.
        world.step(0.25)
        weight = min(elapsed, 1)
        assert knob(world, one) == pytest.approx([(0.5 + elapsed) * (1 - weight), elapsed * weight, 0])
    assert world.get(one, sr.Animator).previous is None
    sr.play_clip(world, one, None, fade=1)
    world.step(0.25)
    assert knob(world, one) == pytest.approx([0, 1.5 * 0.75, 0.25])
    sr.play_clip(world, one, "right", fade=1)
    assert knob(world, one) == pytest.approx([0, 1.5 * 0.75, 0.25])
    world.step(0.25)  # "up" showed more than the rest pose, so it plays on.
    assert knob(world, one) == pytest.approx([0.25 * 0.25, 1.75 * 0.75 * 0.75, 0.25 * 0.75])
    sr.play_clip(world, one, "right", time=1)
    sr.play_clip(world, one, world.get(one, sr.Visual).model.clips["right"])
    assert knob(world, one).tolist() == [1, 0, 0]
    sr.play_clip(world, one, "right", restart=True)
    assert knob(world, one).tolist() == [0, 0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_however_often_a_fade_is_interrupted_no_node_jumps(world, seed):
    rng, model = np.random.default_rng(seed), creature(seed)
    shown = [model, sr.LevelsOfDetail([model, slider()], [9])] * 20
    ids = world.spawn_batch(40, sr.Visual(shown), sr.Animator("a", rng.random(40)))
    for _ in range(30):
        before = sr.node_transform(world, ids, "bone4").position
        for clip in rng.choice(["a", "b", None], 2):
            sr.play_clip(world, ids[rng.random(40) < 0.4], clip, fade=rng.uniform(0.1, 0.6), restart=True)
        assert np.allclose(sr.node_transform(world, ids, "bone4").position, before, atol=1e-4)
        world.step(rng.uniform(0.01, 0.1))
    assert world.has(ids, HeldPose).any()
    for _ in range(2):
        world.step(1)
    assert not world.has(ids, HeldPose).any()


def interrupted(world, shown):
    """Its knob is at (0.25, 0.25, 0), of which half is held and half plays on."""
    one = world.spawn(sr.Visual(shown), sr.Animator("right"))
    sr.play_clip(world, one, "up", fade=1)
    world.step(0.5)
    sr.play_clip(world, one, None, fade=1)
    return one


def test_an_interrupted_fade_is_rewound_and_saved_with_the_world(world, tmp_path):
    one = interrupted(world, slider())
    snapshot, other = world.snapshot(), sr.World()
    world.save(tmp_path / "a.save")
    other.install(sr.Animations())
    other.load(tmp_path / "a.save")
    world.step(0.25)
    sr.play_clip(world, one, "right", fade=1)
    world.restore(snapshot)
    for each in world, other:
        each.step(0.5)
        assert knob(each, one) == pytest.approx([0.125, 0.25, 0.5])
    assert other.state_hash() == world.state_hash()


def test_a_system_can_interrupt_fades_inside_its_loop(world):
    one = interrupted(world, slider())
    world.step(0.25)
    before = knob(world, one)
    for (ids,) in world.query(sr.EntityId, sr.With[sr.Animator]):
        sr.play_clip(world, ids, "right", fade=1)
    assert knob(world, one) == pytest.approx(before)


def test_a_pose_that_was_held_for_another_model_is_passed_over(world):
    one, model = interrupted(world, slider()), slider()
    world.get(one, sr.Visual).model = sr.Model(model.parts, [Node("stem"), *model.nodes], model.clips)
    assert knob(world, one) == pytest.approx([0, 0.5, 0])


def test_each_level_of_detail_is_drawn_in_its_own_held_pose(gpu, world):
    near = slider()
    far = sr.Model(near.parts, [Node("stem"), *near.nodes], near.clips)
    one = interrupted(world, sr.LevelsOfDetail([near, far], [1e-3]))
    world.spawn(sr.Camera(orthographic=True, height=4), sr.Transform((0, 0, 5)))
    frame = sr.Renderer(world, samples=1).render((64, 64), entities=True)
    assert np.argwhere(frame.entity == one).mean(axis=0).tolist() == [31.5 - 4, 31.5 + 4]


@pytest.mark.parametrize("is_double_sided", [False, True])
@pytest.mark.parametrize("rest", [1, -1])
def test_a_part_keeps_its_outside_when_a_clip_mirrors_it(gpu, world, is_double_sided, rest):
    ball = Part(sr.Mesh.sphere(), sr.Material(double_sided=is_double_sided), "ball")
    flip = sr.Clip([Track("ball", "scale", [0], [(-rest, 1, 1)])])
    model = sr.Model([ball], [Node("ball", scale=(rest, 1, 1))])
    one, renderer = world.spawn(sr.Visual(model)), sr.Renderer(world, shadow_resolution=0)
    world.spawn(sr.Camera(), sr.Transform((0, 0, 2)))
    before = renderer.render((32, 32)).color.astype(int)
    for clip in flip, None:
        sr.play_clip(world, one, clip)
        world.step()
        assert abs(renderer.render((32, 32)).color - before).mean() < 0.5
    a, b, c = (mesh := model.to_mesh(flip)).positions[mesh.indices.T]
    assert (a * np.cross(b, c)).sum() > 0  # Its volume, so its faces are still anticlockwise.


def test_between_steps_a_clip_moves_evenly_through_its_wrap_and_its_end(world):
    ids = world.spawn_batch(3, sr.Visual(slider()), sr.Animator("right", 1.75, loop=[True, False, True]))
    sr.play_clip(world, ids[2], "up", fade=0.5)
    Interpolation.of(world).remember(world)
    world.step(0.5)
    for fraction in 0, 0.25, 0.75, 1:
        Interpolation.of(world).fraction = fraction
        looped, ended, faded = knob(world, ids, drawn=True)
        assert (looped[0], ended[0]) == pytest.approx(((1.75 + fraction / 2) % 2, 1.75 + fraction / 4))
        assert faded == pytest.approx([looped[0] * (1 - fraction), fraction**2 / 2, 0])


def test_a_clip_from_the_library_can_bring_a_model_into_sight(gpu, world):
    world.install(assets := sr.Assets())
    assets.animations.save(
        "enter",
        sr.Clip([Track("knob", "position", [0], [(50, 0, 0)]), Track("tail", "scale", [0], [(1, 1, 1)])]),
    )
    assets.models.save("slider", sr.LevelsOfDetail([slider(), slider()], [1e-3]))
    one = world.spawn(sr.Visual("slider"), sr.Transform((-50, 0, 0)))
    world.spawn(sr.Camera(), sr.Transform((0, 0, 5)))
    renderer = sr.Renderer(world)
    assert renderer.pick((4, 4), (9, 9)) == sr.NO_ENTITY
    sr.play_clip(world, one, "enter")
    world.step()
    assert renderer.pick((4, 4), (9, 9)) == one


def test_a_crowd_at_different_times_costs_the_draw_calls_of_one(gpu, world):
    model, renderer, calls = slider(), sr.Renderer(world, shadow_resolution=0), []
    for count in 1, 500:
        world.spawn_batch(count, sr.Visual(model), sr.Animator("right", np.linspace(0, 2, count)))
        renderer.render((8, 8))
        calls.append(renderer.statistics.draw_calls)
    assert calls[0] == calls[1] and renderer.statistics.drawn == 501


def test_a_subtree_is_in_its_nodes_frame_or_in_place():
    cube, move = sr.Mesh.cube(2), [(0, 0, 0), (0, 0, 4)]
    nodes = [
        Node("body", position=(10, 0, 0)),
        Node("arm", "body", (0, 5, 0)),
        Node("hand", "arm", (1, 0, 0)),
    ]
    clip = sr.Clip([Track("arm", "position", [0, 3], move), Track("hand", "position", [0, 1], move)])
    model = sr.Model([Part(cube, node="body"), Part(cube, node="hand")], nodes, {"wave": clip})
    arm, placed = model.subtree("arm"), model.subtree("arm", in_place=True)
    assert arm.parts[0].mesh is cube and arm.clips["wave"].duration == 3
    meshes = arm.to_mesh(), arm.to_mesh("wave", 3), placed.to_mesh(), placed.to_mesh("wave", 3)
    assert [each.bounds.mean(axis=0).tolist() for each in meshes] == [
        [1, 0, 0],
        [0, 0, 4],
        [11, 5, 0],
        [10, 0, 8],
    ]
    skinned = creature(0)
    assert np.allclose(
        skinned.subtree("bone2").to_mesh("a", 1).positions[:12], skinned.to_mesh("a", 1).positions[:12]
    )


def test_a_model_follows_changes_to_its_meshes_and_clips():
    model = slider()
    model.to_mesh("up", 2)
    model.clips["up"].tracks = [Track("knob", "weights", [0], [[2]])]
    model.parts[0].mesh.morph_positions = np.ones((1, *model.parts[0].mesh.positions.shape))
    assert model.to_mesh("up", 2).bounds[1].tolist() == [2.25, 2.25, 3.25]


def test_a_save_in_mid_fade_plays_on_to_the_same_bits(world, tmp_path):
    ids = world.spawn_batch(3, sr.Visual(creature(1)), sr.Animator("a", [0, 0.3, 0.9]))
    sr.play_clip(world, ids, creature(2).clips["b"], fade=1)
    world.step(0.3)
    world.save(tmp_path / "a.save")
    (other := sr.World(threads=1)).install(sr.Animations())
    other.load(tmp_path / "a.save")
    for each in world, other:
        each.step(0.2)
    assert other.state_hash() == world.state_hash()
    assert np.array_equal(*(sr.node_transform(each, ids, "bone4").position for each in (world, other)))


def test_sprite_animations_step_loop_end_and_reverse(world):
    ids = world.spawn_batch(
        3, sr.SpriteAnimation(first=4, count=3, rate=[10, 10, -10], loop=[True, False, True])
    )
    frames = []
    for _ in range(24):
        world.step(1 / 60)
        frames.append(world.read(ids, sr.Sprite).frame.tolist())
    assert frames[4::6] == [[4, 4, 6], [5, 5, 5], [6, 6, 4], [4, 6, 6]] and frames[5] == [5, 5, 5]
    assert world.read(ids, sr.SpriteAnimation).finished.tolist() == [False, True, False]


def test_a_wrong_clip_or_time_names_the_entity_and_changes_nothing(world):
    one = world.spawn(sr.Visual(slider()), sr.Animator("up"))
    before = world.state_hash()
    with pytest.raises(KeyError, match=r"entity 0v1: .*no clip 'rihgt'.* Did you mean 'right'"):
        sr.play_clip(world, one, "rihgt")
    for options in {"fade": -1}, {"speed": [1, 2]}, {"time": np.nan}, {"loop": "yes"}:
        with pytest.raises(sr.SerriedError):
            sr.play_clip(world, one, "right", **options)
    with pytest.raises(KeyError, match="Did you mean 'knob'"):
        sr.node_transform(world, one, "nob")
    assert world.state_hash() == before
    for (animator,) in world.query(sr.Animator):
        animator.time *= np.nan
    for call in world.step, lambda: knob(world, one):
        with pytest.raises(ValueError, match=r"entity 0v1: .*Animator.* is not finite"):
            call()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: sr.Model([], [Node("a"), Node("a")]), "two nodes"),
        (lambda: sr.Model([], [Node("a", "a")]), "its own ancestor"),
        (lambda: sr.Model([], [Node("a", rotation=(0, 0, 0, 0))]), "length zero"),
        (lambda: sr.Model([Part(sr.Mesh.cube(), node="hed")], [Node("head")]), "Did you mean 'head'"),
        (lambda: sr.Model([Part(sr.Mesh.cube(), skin=Skin([], []))]), "no joints"),
        (lambda: sr.Model(sr.Mesh.cube()), "a list of Parts"),
        (lambda: sr.Clip([Track("a", "position", [1, 0], np.zeros((2, 3)))]), "rising order"),
        (lambda: sr.Clip([Track("a", "scale", [0], [(1, 1, 1)], "cubic")]), r"shape \(1, 3, 3\)"),
        (lambda: sr.Clip([Track("a", "translation", [0], [(1, 1, 1)])]), "one of 'position'"),
    ],
)
def test_a_model_or_clip_that_makes_no_sense_is_refused(make, reason):
    with pytest.raises(sr.SerriedError, match=reason):
        make()
