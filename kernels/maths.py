"""Vector maths, written once for compiled code, for single values and for whole columns.

In Python a vector argument may also be a tuple, or an array whose last axis holds the parts; a number may
be an array with one per row. Given an array, a function returns one.
"""

import functools
import inspect
from collections.abc import Callable
from numbers import Real
from typing import Annotated, Any, TypeVar, get_args

import numpy as np

from serried.kernels.linkage import inline
from serried.kernels.primitives import cos, inner, maximum, select, sin, sqrt
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4, Vector, hamilton_product

F = TypeVar("F", bound=Callable[..., Any])

AnyVector = Annotated[Any, Vec2, Vec3, Vec4]
AnyVec3 = Annotated[Any, Vec3]
AnyQuat = Annotated[Any, Quat]

_all_plain = frozenset((float, int)).issuperset


def _as_vector(value: Any, kinds: tuple[type[Vector], ...], caller: str) -> Vector:
    if isinstance(value, Quat) and kinds[-1].size == 4:
        return value
    parts = np.moveaxis(value, -1, 0) if isinstance(value, np.ndarray) and value.ndim else value
    size = len(parts) if hasattr(parts, "__len__") else 1
    for kind in kinds:
        if kind.size == size:
            return kind(*parts)
    sizes = " or ".join(str(kind.size) for kind in kinds)
    raise TypeError(f"{caller}() takes vectors of {sizes} numbers, not {size}")


def _if_plain(arguments: tuple[Any, ...], kinds: list[dict[int, type[Vector]]]) -> list[Any] | None:
    """The arguments as the body takes them, if they hold only Python's own numbers."""
    plain = []
    for value, by_size in zip(arguments, kinds, strict=False):
        if by_size:
            parts = value._parts if isinstance(value, Vector) else value
            if type(parts) is not tuple or len(parts) not in by_size or not _all_plain(map(type, parts)):
                return None
            if type(value) is not by_size[len(parts)] and type(value) is not Quat:
                value = by_size[len(parts)](*parts)
        elif type(value) is not float and type(value) is not int:
            return None
        plain.append(value)
    return plain


def _first_column(arguments: Any) -> Any:
    parts = (part for each in arguments for part in (each if isinstance(each, Vector) else (each,)))
    return next((part for part in parts if isinstance(part, np.ndarray) and part.ndim), None)


def _in_columns(argument: Any, column: Any) -> Any:
    """One vector for all the rows. With plain numbers as parts, it would take a column for a vector."""
    if not isinstance(argument, Vector):
        return argument
    return type(argument)(
        *(part if np.ndim(part) else np.array([part], np.result_type(part, column)) for part in argument)
    )


def _vector_function(function: F) -> F:
    """Let Python call `function` on tuples and columns. Its body keeps vectors on the left of `*`."""
    signature = inspect.signature(function)
    kinds = {name: get_args(each.annotation)[1:] for name, each in signature.parameters.items()}
    by_size = [{kind.size: kind for kind in each} for each in kinds.values()]

    @functools.wraps(function)
    def in_python(*args: Any, **kwargs: Any) -> Any:
        if len(args) == len(by_size) and not kwargs and (plain := _if_plain(args, by_size)):
            result = function(*plain)
            return type(result)(*map(float, result._parts)) if isinstance(result, Vector) else float(result)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        if function.__name__ == "lerp" and isinstance(given["a"], Real) and isinstance(given["b"], Real):
            return function(**given)
        on_arrays = any(isinstance(value, np.ndarray) for value in given.values())
        for name, value in given.items():
            if kinds[name]:
                given[name] = _as_vector(value, kinds[name], function.__name__)
        if (column := _first_column(given.values())) is not None:
            given = {name: _in_columns(each, column) for name, each in given.items()}
        result = function(**given)
        if not isinstance(result, Vector):
            return result if np.ndim(result) else float(result)
        if on_arrays:
            return np.stack(np.broadcast_arrays(*result), axis=-1)
        if any(np.ndim(part) for part in result):  # One of these functions called another, on columns.
            return result
        return type(result)(*map(float, result))

    in_python.compile_as = inline(function)  # type: ignore[attr-defined]
    return in_python  # type: ignore[return-value]


@_vector_function
def dot(a: AnyVector, b: AnyVector) -> Any:
    """The dot product.

    >>> dot((1, 2, 3), (4, 5, 6))
    32.0
    """
    return inner(a, b)


@_vector_function
def cross(a: AnyVec3, b: AnyVec3) -> Any:
    """The right-handed cross product.

    >>> cross((1, 0, 0), (0, 1, 0))
    Vec3(0.0, 0.0, 1.0)
    """
    return Vec3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@_vector_function
def length(vector: AnyVector) -> Any:
    """The Euclidean length.

    >>> length(np.array([[3, 4, 0], [0, 0, 2]]))
    array([5., 2.])
    """
    return sqrt(inner(vector, vector))


@_vector_function
def distance(a: AnyVector, b: AnyVector) -> Any:
    """The distance between two points."""
    return sqrt(inner(a - b, a - b))


@_vector_function
def normalize(vector: AnyVector) -> Any:
    """The same direction at length 1. A zero vector stays zero.

    >>> normalize((0, 0, 0))
    Vec3(0.0, 0.0, 0.0)
    """
    squared = inner(vector, vector)
    return vector / sqrt(select(squared > 0.0, squared, 1.0))


@_vector_function
def clamp_length(vector: AnyVector, limit: Any) -> Any:
    """The vector, shortened to `limit` if it is longer."""
    size = sqrt(inner(vector, vector))
    return vector * select(size > limit, limit / maximum(size, 1e-20), 1.0)


@_vector_function
def lerp(a: AnyVector, b: AnyVector, fraction: Any) -> Any:
    """The point `fraction` of the way from `a` to `b`, which may be plain numbers."""
    return a + (b - a) * fraction


@_vector_function
def axis_angle(axis: AnyVec3, angle: Any) -> Any:
    """The rotation by `angle` radians about `axis`, anticlockwise when the axis points at you."""
    size = sqrt(inner(axis, axis))
    turn = axis * (sin(angle * 0.5) / maximum(size, 1e-20))
    return Quat(turn.x, turn.y, turn.z, select(size > 0.0, cos(angle * 0.5), 1.0))


@_vector_function
def look_rotation(forward: AnyVec3, up: AnyVec3 = (0.0, 1.0, 0.0)) -> Any:
    """The rotation that points -z along `forward`, with y as near to `up` as it can be.

    >>> round(rotate(look_rotation((3, 0, 0)), (0, 0, -1)).x, 6)
    1.0
    """
    back = normalize(select(inner(forward, forward) > 0.0, -forward, Vec3(0.0, 0.0, 1.0)))
    side = cross(up, back)
    spare = select(abs(back.x) < 0.9, Vec3(1.0, 0.0, 0.0), Vec3(0.0, 0.0, 1.0))
    side = select(inner(side, side) > 1e-10 * inner(up, up), side, spare)
    x = normalize(side - back * inner(side, back))
    y = cross(back, x)
    # Each is the answer times one of its own parts; the longest loses least to rounding.
    by_w = Quat(y.z - back.y, back.x - x.z, x.y - y.x, 1.0 + x.x + y.y + back.z)
    by_x = Quat(1.0 + x.x - y.y - back.z, x.y + y.x, back.x + x.z, by_w.x)
    by_y = Quat(by_x.y, 1.0 - x.x + y.y - back.z, y.z + back.y, by_w.y)
    by_z = Quat(by_x.z, by_y.z, 1.0 - x.x - y.y + back.z, by_w.z)
    return normalize(select(back.z < 0.0, select(x.x > y.y, by_x, by_y), select(x.x < -y.y, by_z, by_w)))


@_vector_function
def rotate(rotation: AnyQuat, vector: AnyVec3) -> Any:
    """Turn a vector by a unit quaternion.

    >>> round(rotate(axis_angle((0, 1, 0), np.pi / 2), (1, 0, 0)).z, 6)
    -1.0
    """
    axis = Vec3(rotation.x, rotation.y, rotation.z)
    twice = cross(axis, vector) * 2.0
    return vector + twice * rotation.w + cross(axis, twice)


@_vector_function
def inverse(rotation: AnyQuat) -> Any:
    """The rotation that undoes a unit quaternion."""
    return Quat(-rotation.x, -rotation.y, -rotation.z, rotation.w)


@_vector_function
def compose(outer: AnyQuat, first: AnyQuat) -> Any:
    """Turn by `first` and then by `outer`. It is `outer * first`, for columns too."""
    return hamilton_product(outer, first)
