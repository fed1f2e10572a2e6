"""Keyframes for nodes that are known by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.kernels.records import Array

T = TypeVar("T")
WIDTHS = {"position": 3, "rotation": 4, "scale": 3, "weights": None}
INTERPOLATIONS = "step", "linear", "cubic"
MAX_SECONDS = 1e12


class Track(NamedTuple):
    """The keys of one property of one node. A cubic key is three values: slope in, value, slope out."""

    node: str
    target: str  # "position", "rotation", "scale", or the "weights" of morph targets.
    times: Array
    values: Array
    interpolation: str = "linear"


def as_record(cls: type[T], value: Any) -> T:
    """A named tuple, from one or from the plain tuple that a save holds."""
    try:
        if isinstance(value, tuple):
            return cls(*value)
    except TypeError:
        pass
    raise InvalidType(f"expected a {cls.__name__}, not {value!r:.60}")


def as_records(cls: type[T], values: Any) -> list[T]:
    if not isinstance(values, list | tuple):
        raise InvalidType(f"expected a list of {cls.__name__}s, not {values!r:.60}")
    return [as_record(cls, each) for each in values]


def unit_rotations(subject: str, rotations: Array) -> Array:
    """Those of length 1 keep their bits, so that checking twice changes nothing."""
    lengths = np.linalg.norm(rotations.astype(np.float64), axis=1, keepdims=True)
    if not lengths.all():
        raise InvalidValue(f"{subject} has a quaternion of length zero")
    units = np.where(abs(lengths - 1) < 1e-6, rotations, rotations / lengths)
    return checks.frozen_array(subject, units, np.float32, None, 4)


def _checked(track: Track) -> Track:
    node = checks.instance("a Track's node", track.node, str)
    subject = f"the {checks.choice('a target', track.target, WIDTHS)} track of '{node}'"
    is_cubic = checks.choice("an interpolation", track.interpolation, INTERPOLATIONS) == "cubic"
    times = checks.frozen_array(f"`times` of {subject}", track.times, np.float32, None)
    if not len(times) or (times[1:] < times[:-1]).any() or abs(times).max() > MAX_SECONDS:
        raise InvalidValue(f"{subject} needs one or more times, in rising order")
    shape = (len(times), 3) if is_cubic else (len(times),)
    values = checks.frozen_array(subject, track.values, np.float32, *shape, WIDTHS[track.target])
    if track.target == "rotation":
        units = unit_rotations(subject, values[:, 1] if is_cubic else values)
        values = values if is_cubic else units
    return track._replace(times=times, values=values)


class Clip(Asset):
    """An animation. It fits any model that has nodes of these names, and leaves out the tracks of others.

    >>> sr.Clip([sr.Clip.Track("lid", "position", [0, 2], [(0, 0, 0), (0, 1, 0)])]).duration
    2.0
    """

    if TYPE_CHECKING:
        Track: ClassVar[Any]
    else:
        Track = Track

    tracks: Sequence[Any]
    length: float | None = None  # In seconds, if it does not end with its last key.

    def check(self) -> None:
        self.tracks = tuple(map(_checked, as_records(Track, self.tracks)))
        if self.length is not None:
            self.length = checks.number("Clip.length", self.length, 0, MAX_SECONDS)
        self._last_key = max([0.0, *(float(track.times[-1]) for track in self.tracks)])

    @property
    def duration(self) -> float:
        """In seconds: `length`, or else the time of the last key."""
        return self._last_key if self.length is None else self.length
