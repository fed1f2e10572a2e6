"""Buffer views that meshoptimizer compressed, as KHR_meshopt_compression specifies them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import i64, u8, u32

_MODES = "ATTRIBUTES", "TRIANGLES", "INDICES"
# Places in `_IndexStream.state`. The last two count what each FIFO has been given.
_CURSOR, _IS_DAMAGED, _NEXT, _LAST, _OTHER_LAST, _EDGES, _VERTICES = range(7)
_WORD = 0xFFFFFFFF


class _IndexStream(KernelArguments):
    data = span(u8)
    stop: i64  # Where the tail begins.
    state = span(i64)
    edges = span(i64)  # The latest 16 pairs, in a ring.
    vertices = span(i64)  # The latest 16.
    indices = span(u32)


@inline
def _byte(stream: _IndexStream) -> int:
    at = stream.state[_CURSOR]
    stream.state[_CURSOR] = at + 1
    return i64(stream.data[at]) if at < stream.stop else 0


@inline
def _varint(stream: _IndexStream) -> int:
    value = 0
    for group in range(5):
        byte = _byte(stream)
        value |= (byte & 127) << 7 * group
        if byte < 128:
            break
    return value & _WORD


@inline
def _moved(stream: _IndexStream, baseline: int, zigzag: int) -> int:
    stream.state[baseline] = (stream.state[baseline] + ((zigzag >> 1) ^ -(zigzag & 1))) & _WORD
    return stream.state[baseline]


@inline
def _recent(stream: _IndexStream, fifo: int, age: int) -> int:
    """Where an entry is in its ring."""
    stream.state[_IS_DAMAGED] |= i64(age >= stream.state[fifo])
    return (stream.state[fifo] - 1 - age) & 15


@inline
def _push_edge(stream: _IndexStream, a: int, b: int) -> None:
    at = 2 * (stream.state[_EDGES] & 15)
    stream.edges[at], stream.edges[at + 1] = a, b
    stream.state[_EDGES] += 1


@inline
def _push_vertex(stream: _IndexStream, vertex: int, code: int) -> None:
    if code == 0 or code == 15:
        stream.vertices[stream.state[_VERTICES] & 15] = vertex
        stream.state[_VERTICES] += 1


@inline
def _vertex(stream: _IndexStream, code: int, age: int) -> int:
    """Code 0 is the next new one, 15 is one that is spelt out, and the others are in the FIFO."""
    if code == 0:
        stream.state[_NEXT] += 1
        return stream.state[_NEXT] - 1
    if code == 15:
        return _moved(stream, _LAST, _varint(stream))
    return stream.vertices[_recent(stream, _VERTICES, age)]


@kernel
def _decode_triangles(stream: _IndexStream, begin: int, end: int) -> None:
    for triangle in range(begin, end):
        edge, code = i64(stream.data[1 + triangle]) >> 4, i64(stream.data[1 + triangle]) & 15
        if edge < 15:
            at = 2 * _recent(stream, _EDGES, edge)
            a, b = stream.edges[at], stream.edges[at + 1]
            if code == 13 or code == 14:
                c, code = _moved(stream, _LAST, code - 12), 15
            else:
                c = _vertex(stream, code, code)
        else:
            both = i64(stream.data[stream.stop + code]) if code < 14 else _byte(stream)
            if code >= 14 and both == 0:
                stream.state[_NEXT] = 0
            a = _vertex(stream, 15 if code == 15 else 0, 0)
            second, code = both >> 4, both & 15
            b = _vertex(stream, second, second - 1)
            c = _vertex(stream, code, code - 1)
            _push_edge(stream, b, a)
            _push_vertex(stream, a, 0)
            _push_vertex(stream, b, second)
        _push_edge(stream, c, b)
        _push_edge(stream, a, c)
        _push_vertex(stream, c, code)
        first = 3 * triangle
        stream.indices[first], stream.indices[first + 1], stream.indices[first + 2] = u32(a), u32(b), u32(c)


@kernel
def _decode_sequence(stream: _IndexStream, begin: int, end: int) -> None:
    for at in range(begin, end):
        value = _varint(stream)
        stream.indices[at] = u32(_moved(stream, _LAST + (value & 1), value >> 1))


def _indices(data: Array, count: int, are_triangles: bool) -> Array:
    header, tail, codes = (0xE1, 16, count // 3) if are_triangles else (0xD1, 4, 0)
    if are_triangles and count % 3:
        raise InvalidValue(f"its `count` is {count:,}, and triangles need a multiple of 3")
    if len(data) < 1 + (codes if are_triangles else count) + tail or data[0] != header:
        raise InvalidValue("its meshopt data is cut short, or of an unknown version")
    state, edges, vertices = (np.zeros(size, np.int64) for size in (7, 32, 16))
    state[_CURSOR], indices, stop = 1 + codes, np.empty(count, np.uint32), len(data) - tail
    stream = _IndexStream(data=data, stop=stop, state=state, edges=edges, vertices=vertices, indices=indices)
    _decode_triangles(stream, end=codes) if are_triangles else _decode_sequence(stream, end=count)
    if state[_IS_DAMAGED] or state[_CURSOR] != stop:
        raise InvalidValue("its meshopt data is damaged")
    return indices


def _attributes(data: bytes, count: int, stride: int) -> Array:
    import imagecodecs

    try:
        return imagecodecs.meshopt_decode(data, (count, stride), np.uint8, items=stride)
    except (RuntimeError, ValueError) as error:
        raise InvalidValue(f"its meshopt data is damaged ({error})") from None


def _rounded(values: Array, dtype: np.dtype[np.integer]) -> Array:
    """From fractions of the type's largest number."""
    limits = np.iinfo(dtype)
    return np.rint(np.nan_to_num(values) * limits.max).clip(limits.min, limits.max).astype(dtype)


def _octahedral(rows: Array) -> Array:
    stored = rows.view(f"<i{rows.shape[1] // 4}")
    across = stored[:, :2] / stored[:, 2:3].astype(np.float32)
    up = 1 - abs(across).sum(axis=1, keepdims=True)
    vectors = np.hstack([across - np.copysign(np.minimum(up, 0), across), up])
    vectors /= np.sqrt((vectors * vectors).sum(axis=1, keepdims=True))
    return np.hstack([_rounded(vectors, stored.dtype), stored[:, 3:]])


def _quaternion(rows: Array) -> Array:
    stored = rows.view("<i2")
    three = stored[:, :3] / (stored[:, 3:] | 3).astype(np.float32) * np.float32(0.5**0.5)
    largest = np.sqrt(np.maximum(1 - (three * three).sum(axis=1, keepdims=True), 0))
    order = (np.arange(4) - (stored[:, 3:] & 3)) % 4
    return _rounded(np.take_along_axis(np.hstack([largest, three]), order, 1), stored.dtype)


def _exponential(rows: Array) -> Array:
    stored = rows.view("<i4")
    return np.ldexp((stored << 8 >> 8).astype("<f4"), stored >> 24)


def _color(rows: Array) -> Array:
    """YCoCg. The highest bit of the alpha that is set marks how many bits there are."""
    stored = rows.view(f"<u{rows.shape[1] // 4}")
    luma, alpha = stored[:, ::3].astype(np.int32).T
    orange, green = rows.view(f"<i{stored.itemsize}")[:, 1:3].astype(np.int32).T
    full = (1 << np.frexp(alpha)[1]) - 1
    alpha = (alpha & full >> 1) << 1 | alpha & 1
    channels = np.column_stack([luma + orange - green, luma + green, luma - orange - green, alpha])
    return _rounded(channels / full[:, None], stored.dtype)


_ANY_STRIDE = range(4, 257, 4)
_FILTERS: dict[str, tuple[Callable[[Array], Array], range]] = {
    "NONE": (lambda rows: rows, _ANY_STRIDE),
    "OCTAHEDRAL": (_octahedral, range(4, 9, 4)),
    "QUATERNION": (_quaternion, range(8, 9)),
    "EXPONENTIAL": (_exponential, _ANY_STRIDE),
    "COLOR": (_color, range(4, 9, 4)),
}


def decode_meshopt(data: bytes, mode: str, count: int, stride: int, filter_name: str) -> bytes:
    undo, strides = _FILTERS[checks.choice("`filter`", filter_name, _FILTERS)]
    is_attributes = checks.choice("`mode`", mode, _MODES) == "ATTRIBUTES"
    if stride not in (strides if is_attributes else (2, 4) if filter_name == "NONE" else ()):
        raise InvalidValue(f"{mode} with the filter {filter_name} cannot have a `byteStride` of {stride}")
    if not count:
        return b""
    if not is_attributes:
        stored = np.frombuffer(bytearray(data), np.uint8)
        return bytes(_indices(stored, count, mode == "TRIANGLES").astype(f"<u{stride}").tobytes())
    with np.errstate(all="ignore"):
        return bytes(undo(_attributes(data, count, stride)).tobytes())
