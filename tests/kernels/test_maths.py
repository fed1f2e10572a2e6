import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import serried as sr

ROWS = 50


@sr.component
class Operands:
    a: sr.vec3
    b: sr.vec3
    p: sr.quat
    q: sr.quat
    k: sr.f32


@sr.component
class Results:
    numbers: sr.vec3
    cross: sr.vec3
    normalize: sr.vec3
    clamp_length: sr.vec3
    lerp: sr.vec3
    rotate: sr.vec3
    axis_angle: sr.vec4
    inverse: sr.vec4
    compose: sr.vec4


def calculate(given: Operands, results: Results):
    results.numbers[0] = sr.dot(given.a, given.b)
    results.numbers[1] = sr.length(given.a)
    results.numbers[2] = sr.distance(given.a, given.b)
    calculate_vectors(given, results)


def calculate_columns(given: Operands, results: Results):
    numbers = sr.dot(given.a, given.b), sr.length(given.a), sr.distance(given.a, given.b)
    results.numbers = np.stack(numbers, axis=1)
    calculate_vectors(given, results)


def calculate_vectors(given, results):
    results.cross = sr.cross(given.a, given.b)
    results.normalize = sr.normalize(given.a)
    results.clamp_length = sr.clamp_length(given.a, given.k)
    results.lerp = sr.lerp(given.a, given.b, given.k)
    results.rotate = sr.rotate(given.p, given.a)
    results.axis_angle = sr.axis_angle(given.b, given.k)
    results.inverse = sr.inverse(given.p)
    results.compose = sr.compose(given.p, given.q)


@pytest.mark.parametrize("style", ["values", "columns", "compiled"])
def test_each_style_agrees_with_numpy_and_scipy(style):
    rng = np.random.default_rng(5)
    (a, b), k = rng.normal(size=(2, ROWS, 3)), rng.uniform(0.1, 3, (ROWS, 1))
    a[0] = 0
    p, q = (Rotation.from_quat(each) for each in rng.normal(size=(2, ROWS, 4)))
    world = sr.World()
    ids = world.spawn_batch(ROWS, Operands(a, b, p.as_quat(), q.as_quat(), k[:, 0]), Results)
    if style == "values":
        for one in ids:
            calculate(world.get(one, Operands), world.get(one, Results))
    else:
        world.add_system(
            calculate if style == "compiled" else calculate_columns, compiled=style == "compiled"
        )
        world.step()
    size = np.linalg.norm(a, axis=1, keepdims=True)
    unit = a / np.maximum(size, 1e-30)
    expected = {
        "numbers": np.c_[(a * b).sum(axis=1), size, np.linalg.norm(a - b, axis=1)],
        "cross": np.cross(a, b),
        "normalize": unit,
        "clamp_length": unit * np.minimum(size, k),
        "lerp": a * (1 - k) + b * k,
        "rotate": p.apply(a),
        "axis_angle": Rotation.from_rotvec(b / np.linalg.norm(b, axis=1, keepdims=True) * k).as_quat(),
        "inverse": p.as_quat() * (-1, -1, -1, 1),
        "compose": (p * q).as_quat(),
    }
    found = world.read(ids, Results)
    for name, right in expected.items():
        np.testing.assert_allclose(getattr(found, name), right, atol=1e-5, err_msg=name)


def test_vector_arithmetic_makes_new_values():
    first = second = sr.Vec3(1, 2, 3)
    second += (1, 1, 1)
    assert (first, second, 6 / first, -first) == ((1, 2, 3), (2, 3, 4), (6, 3, 2), (-1, -2, -3))


def test_vectors_of_the_wrong_size_are_refused():
    for call in (
        lambda: sr.Vec3(1, 2),
        lambda: sr.Vec3(1, 2, 3) + sr.Vec4(1, 2, 3, 4),
        lambda: sr.cross((1, 2), (3, 4)),
    ):
        with pytest.raises(TypeError):
            call()


def test_a_vector_takes_an_array_for_a_vector_and_two_numbers_for_a_step_in_x_and_y():
    vector = sr.Vec3(1, 2, 3)
    assert vector + np.array([1, 0, 2]) == (2, 2, 5)
    assert vector * np.array([2, 1, 0]) == (2, 2, 0)
    assert (vector - np.eye(3)).tolist() == [[0, 2, 3], [1, 1, 3], [1, 2, 2]]
    assert (vector + sr.Vec2(1, 1), vector - (1, 1)) == ((2, 3, 3), (0, 1, 3))
    with pytest.raises(TypeError, match="with 2 numbers"):
        vector * (1, 1)
    turn = sr.axis_angle((0, 1, 0), 0.5)
    assert np.allclose(turn * np.array(turn), sr.axis_angle((0, 1, 0), 1.0))


@pytest.mark.parametrize("rows", [0, 1, 3, 4])
def test_a_column_that_is_as_long_as_a_vector_is_still_a_column(rows):
    numbers = np.linspace(0.1, 0.9, rows, dtype=np.float32)
    vectors = np.random.default_rng(0).normal(size=(rows, 3)).astype(np.float32)
    for function, column in [
        (lambda each: sr.axis_angle((0, 1, 2), each), numbers),
        (lambda each: sr.lerp((0, 1, 2), (3, 5, 4), each), numbers),
        (lambda each: sr.clamp_length((0, 1, 2), each), numbers),
        (lambda each: sr.rotate(sr.Quat(0, 0.6, 0, 0.8), each), vectors),
        (lambda each: sr.look_rotation((1, 2, 3), each), vectors),
        (sr.look_rotation, vectors),
    ]:
        together = function(column)
        assert len(together) == rows
        assert all(
            np.allclose(a, function(b), atol=1e-5) for a, b in zip(together, column.tolist(), strict=True)
        )
