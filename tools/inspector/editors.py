"""A widget for each type of field."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np
from imgui_bundle import imgui

from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import Field

_ON_ENTER = imgui.InputTextFlags_.enter_returns_true.value
_UNROUNDED = imgui.SliderFlags_.no_round_to_format.value
_SHOWN = 300  # Characters of a value that cannot be edited.


def edit(field: Field, value: Any) -> tuple[bool, Any]:
    """Whether the user has changed it, and to what. The world checks the new value."""
    kind, label = field.type, field.name
    if kind.choices and issubclass(kind.choices, enum.IntEnum):
        members = list(kind.choices)
        changed, at = imgui.combo(label, members.index(value), [each.name for each in members])
        return changed, members[at]
    if kind.holds is str:
        return imgui.input_text(label, str(value).encode(errors="replace").decode())
    if kind.holds or (kind.shape and not kind.vector):
        imgui.label_text(label, ascii(value)[:_SHOWN])
        return False, value
    if kind.asset:
        changed, name = imgui.input_text(label, str(getattr(value, "name", value) or value or ""), _ON_ENTER)
        return changed, name or None
    if kind.name == "color":
        changed, parts = imgui.color_edit4(label, list(value))
        return changed, list(parts)
    if kind.vector:
        drag = getattr(imgui, f"drag_float{kind.shape[0]}")
        return drag(label, list(value), _speed(value), format="%.5g", flags=_UNROUNDED)
    if kind.dtype.kind == "b":
        return imgui.checkbox(label, value)
    if kind.dtype == np.float32:
        return imgui.drag_float(label, value, _speed([value]), format="%.5g", flags=_UNROUNDED)
    # As text, since imgui's numbers have 32 bits.
    changed, text = imgui.input_text(label, str(value if kind.dtype.kind == "f" else int(value)), _ON_ENTER)
    try:
        return changed, value if not changed else float(text) if kind.dtype.kind == "f" else int(text, 0)
    except ValueError:
        raise InvalidValue(f"{field.label} takes a number, not '{text:.40}'") from None


def _speed(parts: Any) -> float:
    """Of dragging, for each pixel."""
    return max([0.01, *(abs(each) / 200 for each in parts if np.isfinite(each))])
