"""Values of a space with a row for each world: arrays, or dicts and tuples of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from serried.ecs import checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.kernels.records import Array

_LEAVES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


def check_space(subject: str, space: Any) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            check_space(subject, part)
    elif not isinstance(space, _LEAVES):
        raise InvalidType(
            f"{subject} must be a Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them, "
            f"not {space!r:.60}"
        )


def mapped(function: Callable[..., Any], subject: str, space: Any, *values: Any) -> Any:
    """Call `function(subject, space, *arrays)` on each leaf."""
    if isinstance(space, spaces.Dict):
        if not all(isinstance(each, Mapping) and each.keys() == space.keys() for each in values):
            raise InvalidValue(f"{subject} must be a dict with the keys {', '.join(map(repr, space))}")
        return {
            key: mapped(function, f"{subject}[{key!r}]", part, *(each[key] for each in values))
            for key, part in space.items()
        }
    if isinstance(space, spaces.Tuple):
        if not all(isinstance(each, tuple | list) and len(each) == len(space) for each in values):
            raise InvalidValue(f"{subject} must be a tuple of {len(space)}")
        return tuple(
            mapped(function, f"{subject}[{at}]", part, *(each[at] for each in values))
            for at, part in enumerate(space)
        )
    return function(subject, space, *values)


def checked(subject: str, space: Any, value: Any, *leading: int) -> Any:
    """A copy, of the space's shapes and types. As is Gymnasium's custom, a Box's bounds do not bind."""

    def leaf(subject: str, space: Any, value: Any) -> Array:
        array = checks.frozen_array(subject, value, space.dtype, *leading, *space.shape).copy()
        if not isinstance(space, spaces.Box):
            low = getattr(space, "start", 0)
            count = 2 if isinstance(space, spaces.MultiBinary) else getattr(space, "nvec", None)
            if len(wrong := array[(array < low) | (array >= low + (space.n if count is None else count))]):
                raise InvalidValue(f"{subject} has {wrong[0]}, which is not in {space}")
        return array

    return mapped(leaf, subject, space, value)


def row_of(space: Any, batch: Any, index: int) -> Any:
    return mapped(lambda _, __, array: array[index].copy(), "", space, batch)


def merged(space: Any, is_new: Array, new: Any, old: Any) -> Any:
    def leaf(_: str, space: Any, new: Array, old: Array) -> Array:
        return np.where(is_new.reshape(-1, *[1] * len(space.shape)), new, old)

    return mapped(leaf, "", space, new, old)
