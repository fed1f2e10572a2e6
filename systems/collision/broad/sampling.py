"""A quick look at where shapes are and how large, from which a grid or a tree chooses its layout."""

import functools

import numpy as np

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import scratch
from serried.kernels.records import Array, Record, fixed
from serried.kernels.scalars import f32, i64

_SAMPLES = 512
_QUICK_SAMPLES = 256


@functools.lru_cache(maxsize=16)
def _picks(count: int) -> Array:
    """Spread by the golden ratio, since a fixed stride could fall in step with a lattice."""
    if count <= _SAMPLES:
        return np.arange(count)
    return (np.arange(_SAMPLES) * 0.6180339887498949 % 1 * count).astype(np.intp)


def sorted_sample(bounds: Array, count: int, among: Array | None = None) -> Array:
    """Some of the first `count` bounds, or of those listed: rows of x, y, z and radius, each sorted."""
    return np.sort(
        bounds.take(_picks(count) if among is None else among.take(_picks(count)), axis=0).T, axis=1
    )


class Sample(Record):
    """The same for a kernel, which asks for quantiles and has no need to sort."""

    count: i64
    values = fixed(f32, 4 * _QUICK_SAMPLES)


@inline
def take_sample(sample: Sample, bounds: Array, members: Array, count: int) -> None:
    sample.count = min(count, _QUICK_SAMPLES)
    for at in range(sample.count):
        picked = bounds[
            members[at if count == sample.count else (at * 0x9E3779B9 & 0xFFFFFFFF) * count >> 32]
        ]
        for part in range(4):
            sample.values[part * _QUICK_SAMPLES + at] = picked[part]


@kernel
def _select(sample: Sample, first: int, wanted: int) -> None:
    """Hoare's selection, with a partition that does not branch. Afterwards `wanted` holds its value."""
    values, stop = sample.values, first + sample.count
    while stop - first > 1:
        pivot, ends = values[(first + stop) >> 1], scratch(i64, 2)
        cut = first
        for takes_equals in range(2):
            for at in range(cut, stop):
                value = values[at]
                values[at], values[cut] = values[cut], value
                cut += (value < pivot) | (takes_equals != 0) & (value <= pivot)
            ends[takes_equals] = cut
            if wanted < cut:
                break
        if wanted < ends[0]:
            stop = ends[0]
        elif wanted < ends[1] or ends[1] == first:
            return
        else:
            first = ends[1]


@inline
def quantile(sample: Sample, part: int, share: float) -> float:
    """Of x, y, z or the radius."""
    wanted = part * _QUICK_SAMPLES + i64(share * f32(sample.count - 1) + 0.5)
    _select(sample, begin=part * _QUICK_SAMPLES, end=wanted)
    return sample.values[wanted]


@inline
def largest_radius(sample: Sample, limit: float) -> float:
    """Of those up to a limit."""
    found = 0.0
    for at in range(3 * _QUICK_SAMPLES, 3 * _QUICK_SAMPLES + sample.count):
        found = max(found, sample.values[at] if sample.values[at] <= limit else 0.0)
    return found
