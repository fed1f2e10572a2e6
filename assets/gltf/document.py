"""A glTF file's JSON and buffers, with errors that say where in it they arose."""

from __future__ import annotations

import base64
import binascii
import contextlib
import importlib.util
import json
import os
import struct
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from serried.assets.decoder_process import DecoderProcess
from serried.assets.gltf.meshopt import decode_meshopt
from serried.assets.packages import beside
from serried.ecs import checks
from serried.ecs.errors import InvalidValue, Missing, SerriedError
from serried.ecs.extras import require
from serried.ecs.files import decoded, read_bytes

T = TypeVar("T")
MAX_BYTES = 1 << 31  # Of a file, and of all that is decoded from it.
DRACO, BASIS, VARIANTS = "KHR_draco_mesh_compression", "KHR_texture_basisu", "KHR_materials_variants"
_MESHOPT = "KHR_meshopt_compression", "EXT_meshopt_compression"
CODECS = {DRACO: "DracoPy", BASIS: "alktx2"} | dict.fromkeys(_MESHOPT, "imagecodecs")  # And their packages.
_EXTENSIONS = (
    *CODECS,
    VARIANTS,
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_lights_punctual",
    "KHR_materials_clearcoat",
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_transmission",
    "KHR_materials_unlit",
    "KHR_materials_volume",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
)
_JSON_KINDS = {dict: "an object", list: "an array", str: "text", bool: "true or false", int: "a whole number"}
_REQUIRED: Any = object()


def member(owner: dict[str, Any], key: str, kind: type, default: Any = _REQUIRED) -> Any:
    """A property of a JSON object. A null counts as absent, and a whole number is never negative."""
    value: Any = owner.get(key)
    if value is None:
        if default is _REQUIRED:
            raise InvalidValue(f"it lacks `{key}`")
        return default
    if kind is float:
        return checks.number(
            f"`{key}`", value if type(value) is not int or abs(value) < 1e30 else 1e31, -1e30, 1e30
        )
    if kind is int and type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not kind or (isinstance(value, int) and value < 0):
        raise InvalidValue(f"`{key}` must be {_JSON_KINDS[kind]}, not {value!r:.40}")
    return value


def members(owner: dict[str, Any], key: str, kind: type) -> list[Any]:
    """An array of one kind, which is empty if it is absent."""
    label = f"{key}[...]"
    return [member({label: each}, label, kind) for each in member(owner, key, list, [])]


def extension(owner: dict[str, Any], name: str) -> Any:
    return member(member(owner, "extensions", dict, {}), name, dict, None)


@contextlib.contextmanager
def inside(place: str) -> Iterator[None]:
    try:
        yield
    except SerriedError as error:
        error.args = (f"{place}: {str(error).removeprefix(f'{place}: ')}",)
        raise


def _chunks(data: bytes) -> tuple[bytes, memoryview | None]:
    """A GLB's JSON, and its binary chunk if it has one."""
    if len(data) < 20:
        raise InvalidValue("it is cut short within its header")
    version, length = struct.unpack_from("<II", data, 4)
    if version != 2:
        raise InvalidValue(f"it is glTF {version}, and only version 2 is supported")
    if length > len(data):
        raise InvalidValue(f"it is cut short: its header promises {length:,} bytes, and it has {len(data):,}")
    found: dict[bytes, memoryview] = {}
    at = 12
    while at + 8 <= length and len(found) < 2:
        size, kind = struct.unpack_from("<I4s", data, at)
        if (at := at + 8 + size) > length:
            raise InvalidValue("one of its chunks runs past its end")
        found.setdefault(kind, memoryview(data)[at - size : at])
    if b"JSON" not in found:
        raise InvalidValue("it has no JSON chunk")
    return bytes(found[b"JSON"]).rstrip(b"\0"), found.get(b"BIN\0")


class GltfDocument:
    def __init__(self, path: Path, decoder: DecoderProcess, variant: str | None = None) -> None:
        self.path, self.decoder, self._spent = path, decoder, 0
        self._made: dict[Any, Any] = {}
        self._lists: dict[str, list[dict[str, Any]]] = {}
        data = read_bytes(path, MAX_BYTES)
        text, self._binary = _chunks(data) if data.startswith(b"glTF") else (data, None)
        if text.startswith(b"version https://git-lfs"):
            raise InvalidValue("it is a Git LFS pointer, and not the model; run `git lfs pull`")
        try:
            self.root = json.loads(decoded(text, os.fspath(path)))
        except json.JSONDecodeError as error:
            raise InvalidValue(f"{path}:{error.lineno}: it is not valid JSON ({error.msg})") from None
        except (RecursionError, ValueError):
            raise InvalidValue("it is neither a GLB file nor the JSON of glTF") from None
        if not isinstance(self.root, dict) or not isinstance(self.root.get("asset"), dict):
            raise InvalidValue("it is JSON, but not glTF: it lacks `asset`")
        if (version := str(self.root["asset"].get("version"))).partition(".")[0] != "2":
            raise InvalidValue(f"it is glTF {version:.20}, and only version 2 is supported")
        self.required = members(self.root, "extensionsRequired", str)
        if lacking := [each for each in self.required if each not in _EXTENSIONS]:
            raise InvalidValue(
                f"it requires {', '.join(lacking)}, which is not supported. Export it with that turned off"
            )
        self.variant = None if variant is None else self._variant_called(variant)

    def _variant_called(self, name: str) -> int:
        given = members(extension(self.root, VARIANTS) or {}, "variants", dict)
        names = [member(each, "name", str, "") for each in given]
        if checks.instance("`variant`", name, str) not in names:
            raise Missing(f"it has no variant '{name}'. It has {', '.join(map(repr, names)) or 'none':.400}.")
        return names.index(name)

    def decodes(self, codec: str, *, has_fallback: bool) -> bool:
        """False if its library is missing, and the file can do without."""
        if not has_fallback or codec in self.required:
            require(CODECS[codec], extra="codecs")
        return importlib.util.find_spec(CODECS[codec]) is not None

    def all(self, kind: str) -> list[dict[str, Any]]:
        if kind not in self._lists:
            self._lists[kind] = members(self.root, kind, dict)
        return self._lists[kind]

    def item(self, kind: str, index: int) -> dict[str, Any]:
        if index >= len(self.all(kind)):
            raise InvalidValue(f"it refers to {kind}[{index}], and there are {len(self.all(kind))}")
        return self.all(kind)[index]

    def made(self, kind: str, index: int, make: Callable[[GltfDocument, dict[str, Any]], T]) -> T:
        """What `make` makes of an item, once."""
        item = self.item(kind, index)
        with inside(f"{kind}[{index}]"):
            return self.once((kind, index, make), lambda: make(self, item))

    def once(self, key: Any, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def names(self, kind: str) -> list[str]:
        """One for each item, all different. A repeat is numbered, as in "arm.1"; no name gives "node3"."""
        given = [member(each, "name", str, "") for each in self.all(kind)]
        taken, unclaimed, names, repeats = set(given), set(given) - {""}, [], dict[str, int]()
        for at, own in enumerate(given):
            name = stem = own or f"{kind[:-1]}{at}"
            if own in unclaimed:
                unclaimed.remove(own)
            else:
                while name in taken:
                    repeats[stem] = repeats.get(stem, 0) + 1
                    name = f"{stem}.{repeats[stem]}"
            taken.add(name)
            names.append(name)
        return names

    def spend(self, size: int) -> None:
        """A small file can ask for the same data over and over, or for zeros without end."""
        self._spent += size
        if self._spent > MAX_BYTES:
            raise InvalidValue(f"the model would take more than {MAX_BYTES:,} bytes of memory")

    def fetch(self, uri: str) -> bytes:
        if uri[:5].lower() != "data:":
            path = beside(self.path, urllib.parse.unquote(uri))
            # Some exporters do not escape a percent sign.
            data = read_bytes(path if os.path.exists(path) else beside(self.path, uri), MAX_BYTES)
        else:
            kind, _, payload = uri.partition(",")
            try:
                data = urllib.parse.unquote_to_bytes(payload)
                data = base64.b64decode(data + b"==") if kind.lower().endswith(";base64") else data
            except (binascii.Error, UnicodeError):
                raise InvalidValue("its data URI is not valid base64") from None
        self.spend(len(data))
        return data

    def view(self, index: int) -> memoryview:
        return self.made("bufferViews", index, _view)


def _buffer(document: GltfDocument, buffer: dict[str, Any]) -> memoryview:
    uri, length = member(buffer, "uri", str, None), member(buffer, "byteLength", int)
    data = document._binary if uri is None else memoryview(document.fetch(uri))
    if data is None:
        raise InvalidValue("it lacks `uri`, and the file has no binary chunk")
    if len(data) < length:
        raise InvalidValue(f"it promises {length:,} bytes, and has {len(data):,}")
    return data


def _view(document: GltfDocument, view: dict[str, Any]) -> memoryview:
    for name in _MESHOPT:
        if (packed := extension(view, name)) is None:
            continue
        index = member(view, "buffer", int)
        if document.decodes(name, has_fallback=not index or "uri" in document.item("buffers", index)):
            with inside(name):
                count, stride = member(packed, "count", int), member(packed, "byteStride", int)
                document.spend(count * stride)
                mode, filter_name = member(packed, "mode", str), member(packed, "filter", str, "NONE")
                data = bytes(_slice(document, packed))
                return memoryview(decode_meshopt(data, mode, count, stride, filter_name))
    return _slice(document, view)


def _slice(document: GltfDocument, view: dict[str, Any]) -> memoryview:
    data = document.made("buffers", member(view, "buffer", int), _buffer)
    start, length = member(view, "byteOffset", int, 0), member(view, "byteLength", int)
    if start + length > len(data):
        raise InvalidValue(f"it ends at byte {start + length:,} of a buffer of {len(data):,}")
    return data[start : start + length]
