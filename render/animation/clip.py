"""Keyframes for nodes that are known by name, blends of them, and masks."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.kernels.records import Array

T = TypeVar("T")
WIDTHS = {"position": 3, "rotation": 4, "scale": 3, "weights": None}
INTERPOLATIONS = "step", "linear", "cubic"
MAX_SECONDS = 1e12
MAX_BLEND = 1e9
MAX_MEMBERS = 64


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


def _checked_events(events: Any, duration: float) -> tuple[tuple[float, str], ...]:
    if not isinstance(events, list | tuple) or not all(
        isinstance(each, list | tuple) and len(each) == 2 for each in events
    ):
        raise InvalidType(f"a Clip's events are a list of (time, name), not {events!r:.60}")
    found = []
    for time, name in events:
        subject = f"the time of event '{checks.instance('the name of an event', name, str)}'"
        # Keys are float32, so the end that was meant may lie just to either side of the last.
        time = checks.number(subject, time, 0, duration * (1 + 1e-6))
        found.append((duration if time >= duration * (1 - 1e-7) else time, name))
    return tuple(sorted(found, key=lambda each: each[0]))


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
    events: Sequence[
        tuple[float, str]
    ] = ()  # Times and names, for each of which an `AnimationEvent` is sent.
    # An additive layer adds the clip's difference from the start of this one, or else from its own start.
    reference: Clip | None = None

    def check(self) -> None:
        self.tracks = tuple(map(_checked, as_records(Track, self.tracks)))
        if self.length is not None:
            self.length = checks.number("Clip.length", self.length, 0, MAX_SECONDS)
        self._last_key = max([0.0, *(float(track.times[-1]) for track in self.tracks)])
        self.events = _checked_events(self.events, self.duration)
        if isinstance(self.reference, BlendSpace):
            raise InvalidType("a Clip's reference cannot be a BlendSpace")
        if self.reference is not None:
            checks.instance("Clip.reference", self.reference, Clip)

    @property
    def duration(self) -> float:
        """In seconds: `length`, or else the time of the last key."""
        return self._last_key if self.length is None else self.length


class BlendSpace(Clip):
    """Clips at points on a line or a plane, which are mixed by how near `Animator.blend` is to each.

    It plays as a clip does. Its clips keep in phase, so its time is the fraction of a cycle, from 0 to 1.

    >>> sr.BlendSpace(["idle", "walk", "run"], [0, 1.5, 4]).points.shape
    (3, 1)
    """

    clips: Sequence[Clip | str] = ()
    points: Array = ()  # For each clip, a number or a pair.
    tracks: Sequence[Any] = dataclasses.field(default=(), kw_only=True)
    length: float | None = dataclasses.field(default=1.0, kw_only=True)
    events: Sequence[tuple[float, str]] = dataclasses.field(default=(), kw_only=True)
    reference: Clip | None = dataclasses.field(default=None, kw_only=True)  # For clips that have none.

    if TYPE_CHECKING:

        def __init__(
            self,
            clips: Sequence[Clip | str],
            points: Array,
            *,
            events: Any = (),
            reference: Clip | None = None,
        ) -> None: ...

    def check(self) -> None:
        super().check()
        if self.tracks or self.length != 1:
            raise InvalidValue("a BlendSpace has no tracks of its own, and its length is 1")
        if not isinstance(self.clips, list | tuple) or not all(
            isinstance(each, Clip | str) and not isinstance(each, BlendSpace) for each in self.clips
        ):
            raise InvalidType(f"a BlendSpace takes a list of plain Clips or names, not {self.clips!r:.60}")
        self.clips = tuple(self.clips)
        count = checks.whole_number("the number of a BlendSpace's clips", len(self.clips), 1, MAX_MEMBERS)
        is_flat = isinstance(self.points, list | tuple | np.ndarray) and all(map(np.isscalar, self.points))
        given = [[each] for each in self.points] if is_flat else self.points
        self.points = checks.frozen_array("BlendSpace.points", given, np.float32, count, None)
        if self.points.shape[1] not in (1, 2) or abs(self.points).max() > MAX_BLEND:
            raise InvalidValue(f"each point of a BlendSpace is one number or two, of at most {MAX_BLEND:g}")
        if (abs(self.points[:, None] - self.points).max(axis=2) < 1e-6).sum() > count:
            raise InvalidValue("two clips of a BlendSpace are at the same point")


class BoneName(Asset):
    """The kind of a field that names a node. It has no instances: it makes the column hold a number for each
    name, which kernels can read.
    """

    def check(self) -> None:
        raise InvalidType("a bone is given by its name, as a str")


class BoneMask(Asset):
    """How much an `AnimationLayer` moves each node. A node that is not named has its parent's weight, or 0.

    >>> torso_and_arms = sr.BoneMask({"spine": 0.5, "chest": 1, "neck": 0})
    """

    weights: Mapping[str, float]

    def check(self) -> None:
        self.weights = {
            checks.instance("a node's name", name, str): checks.number(f"the weight of '{name}'", each, 0, 1)
            for name, each in checks.instance("BoneMask.weights", self.weights, dict).items()
        }
