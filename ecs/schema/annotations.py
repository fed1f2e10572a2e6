"""Reading annotations that `from __future__ import annotations` has left as text."""

import inspect
import sys
from typing import Any

from serried.ecs.errors import InvalidType


def resolved_annotations(owner: Any, subject: str) -> dict[str, Any]:
    """Names may be local to a function that is still running, as in a test or a factory."""
    try:
        return inspect.get_annotations(owner, eval_str=True)
    except NameError:
        names: dict[str, Any] = {}
    frame: Any = sys._getframe(1)
    while frame is not None:
        if not frame.f_globals.get("__name__", "").startswith("serried."):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    visible = getattr(owner, "__globals__", None) or getattr(
        sys.modules.get(owner.__module__), "__dict__", {}
    )
    try:
        return inspect.get_annotations(owner, eval_str=True, globals=visible, locals={**names, **visible})
    except NameError as error:
        raise InvalidType(f"{subject} has an annotation that cannot be resolved: {error}") from None
