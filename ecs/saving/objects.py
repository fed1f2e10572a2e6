"""Python objects in columns, as JSON. Nothing in a file can make code run."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

import numpy as np

from serried.ecs.errors import Missing

_MAX_DEPTH = 100
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class NotPlainData(Exception):
    """From `encode`, for a value that a file cannot hold."""


class Undeclared:
    """In place of a saved asset whose class has gone. That is an error only if something still holds it."""

    def __init__(self, problem: str) -> None:
        self.problem = problem

    def save_state(self) -> dict[str, Any]:
        return {}

    def load_state(self, state: dict[str, Any]) -> None:
        """Its edits go with it."""


def encode(value: Any, refer: Callable[[Any], Any] | None = None, depth: int = 0) -> Any:
    """None, bool, int, float and str stand for themselves; all else is `[tag, contents]`.

    `refer` may give a reference to put in place of a value.
    """
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if depth > _MAX_DEPTH:
        raise NotPlainData(f"a {kind.__name__} that holds itself or is over {_MAX_DEPTH} deep")
    if refer and (reference := refer(value)):
        return reference
    if kind is bytes:
        return ["bytes", base64.b64encode(value).decode()]
    if kind is dict:
        return ["dict", [[encode(each, refer, depth + 1) for each in pair] for pair in value.items()]]
    if kind in _SEQUENCES.values():
        items = [encode(item, refer, depth + 1) for item in value]
        return [kind.__name__, items if kind in (list, tuple) else sorted(items, key=repr)]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf":
        tag = "array" if kind is np.ndarray else "number"
        return [tag, [value.dtype.str, list(value.shape), encode(value.tobytes())]]
    raise NotPlainData(f"a {kind.__name__}")


def decode(stored: Any, shared: list[Any]) -> Any:
    """`shared` holds the objects that a snapshot keeps by reference."""
    if not isinstance(stored, list):
        return stored
    tag, contents = stored
    if tag == "shared":
        if not 0 <= contents < len(shared):
            raise ValueError("it refers to Python objects that only the original snapshot object carries")
        if isinstance(found := shared[contents], Undeclared):
            raise Missing(found.problem)
        return found
    if tag == "bytes":
        return base64.b64decode(contents)
    if tag == "dict":
        return {decode(key, shared): decode(item, shared) for key, item in contents}
    if tag in ("array", "number") and np.dtype(contents[0]).kind in "biuf":
        array = np.frombuffer(decode(contents[2], shared), contents[0]).reshape(contents[1]).copy()
        return array if tag == "array" else array[()]
    return _SEQUENCES[tag](decode(item, shared) for item in contents)
