"""What a field can hold, and the annotations that say so."""

from __future__ import annotations

import enum
import functools
import math
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from serried.ecs.errors import InvalidType
from serried.ecs.schema.asset import Asset
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4, Vector

_MAX_ARRAY_ELEMENTS, _MAX_SHARED_ELEMENTS = 1 << 16, 1 << 26


@dataclass(frozen=True)
class FieldType:
    """One row of a column: `shape` elements of `dtype`."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()
    vector: type[Vector] | None = None
    choices: type[enum.IntEnum | enum.IntFlag] | None = None
    holds: type | None = None  # For a column of Python objects, the class that was declared.
    asset: type[Asset] | None = None  # The column holds numbers from the world's `AssetTable`.
    parse: Callable[[Any], Any] | None = None  # Takes other spellings of a value; it may raise ValueError.
    is_shared: bool = False  # From `shared_array`.

    @functools.cached_property
    def size(self) -> int:
        """In bytes."""
        return self.dtype.itemsize * math.prod(self.shape)


def _number(name: str, dtype: Any) -> FieldType:
    return FieldType(name, np.dtype(dtype))


def _vector(cls: type[Vector]) -> FieldType:
    return FieldType(cls.__name__.lower(), np.dtype(np.float32), (cls.size,), vector=cls)


ENTITY = _number("EntityId", np.int64)  # The `FieldType` of one entity's id.

# A type checker sees Any: a field is a number in a compiled system and an array in a column system.
f32 = Annotated[Any, _number("f32", np.float32)]  # A float of 32 bits.
f64 = Annotated[Any, _number("f64", np.float64)]  # A float of 64 bits.
i8 = Annotated[Any, _number("i8", np.int8)]  # A signed integer of 8 bits.
i16 = Annotated[Any, _number("i16", np.int16)]  # A signed integer of 16 bits.
i32 = Annotated[Any, _number("i32", np.int32)]  # A signed integer of 32 bits.
i64 = Annotated[Any, _number("i64", np.int64)]  # A signed integer of 64 bits.
u8 = Annotated[Any, _number("u8", np.uint8)]  # An unsigned integer of 8 bits.
u16 = Annotated[Any, _number("u16", np.uint16)]  # An unsigned integer of 16 bits.
u32 = Annotated[Any, _number("u32", np.uint32)]  # An unsigned integer of 32 bits.
u64 = Annotated[Any, _number("u64", np.uint64)]  # An unsigned integer of 64 bits.
vec2 = Annotated[Any, _vector(Vec2)]  # A `Vec2` of float32; in a view, an array of shape (n, 2).
vec3 = Annotated[Any, _vector(Vec3)]  # A `Vec3` of float32; in a view, an array of shape (n, 3).
vec4 = Annotated[Any, _vector(Vec4)]  # A `Vec4` of float32; in a view, an array of shape (n, 4).
quat = Annotated[Any, _vector(Quat)]  # A `Quat` of float32; in a view, an array of shape (n, 4).
EntityId = Annotated[Any, ENTITY]  # A field that names an entity; or, in a query or a system, its id.

_PYTHON_NUMBERS = {float: f64, int: i64, bool: Annotated[Any, _number("bool", np.bool_)]}
_PLAIN_OBJECTS = object, str, bytes, list, tuple, dict, set


def array(element: Any, *shape: int) -> Any:
    """The annotation of a fixed array: `weights: sr.array(sr.f32, 8)`, or `sr.array(sr.u8, 4, 4)`.

    Under a type checker, spell it `Annotated[np.ndarray, sr.array(sr.f32, 8)]`.
    """
    return _array("array", element, shape, _MAX_ARRAY_ELEMENTS)


def shared_array(element: Any, *shape: int) -> Any:
    """The annotation of a large array in a resource: `cells: sr.shared_array(sr.f32, 512, 512)`.

    Python gets the NumPy array itself, and may write into it. It has up to 2 ** 26 numbers.
    """
    return _array("shared_array", element, shape, _MAX_SHARED_ELEMENTS)


def _array(call: str, element: Any, shape: tuple[int, ...], limit: int) -> Any:
    each, is_shared = field_type_of(element), call == "shared_array"
    if each is None or each.holds or each.choices or each.asset or each.is_shared:
        raise InvalidType(f"{call}() holds numbers, vectors or entity ids, not {element!r}")
    is_valid = shape and all(isinstance(length, int) and length > 0 for length in shape)
    if not is_valid or math.prod(shape) * (math.prod(each.shape) if is_shared else 1) > limit:
        hint = "" if is_shared or not is_valid else ". A resource can have a larger sr.shared_array()"
        raise InvalidType(f"{call}() takes positive lengths, to {limit:,} in all, not {shape}{hint}")
    name = f"{each.name}{list(shape)}"
    return Annotated[Any, FieldType(name, each.dtype, (*shape, *each.shape), is_shared=is_shared)]


def field_type_of(annotation: Any) -> FieldType | None:
    """What a field with this annotation holds, if it can have it."""
    origin = typing.get_origin(annotation)
    if origin is Annotated:
        base, *notes = typing.get_args(annotation)
        return next(filter(None, map(field_type_of, (*notes, base))), None)
    if isinstance(annotation, FieldType):
        return annotation
    if origin in (typing.Union, types.UnionType):
        # `Mesh | str | None` says to a type checker what `Mesh` means.
        kinds = [each for each in typing.get_args(annotation) if each not in (str, int, types.NoneType)]
        only = field_type_of(kinds[0]) if len(kinds) == 1 else None
        return only if only and only.asset else None
    cls = origin or (object if annotation is Any else annotation)
    if not isinstance(cls, type):
        return None
    if cls in _PLAIN_OBJECTS:
        return FieldType(cls.__name__, np.dtype(object), holds=cls)
    if cls in _PYTHON_NUMBERS:
        return field_type_of(_PYTHON_NUMBERS[cls])
    if issubclass(cls, enum.IntEnum | enum.IntFlag):
        return FieldType(cls.__name__, np.dtype(np.int32), choices=cls)
    if issubclass(cls, Asset):
        return FieldType(cls.__name__, np.dtype(np.int32), asset=cls)
    if issubclass(cls, Vector):
        return _vector(cls)
    if issubclass(cls, np.integer) or cls in (np.float32, np.float64, np.bool_):
        dtype = np.dtype(cls)
        return _number("bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}", dtype)
    return None
