"""Loading compressed meshes, and a scene of many nodes or instances."""

from __future__ import annotations

import base64
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import serried as sr
from benchmarks.timing import median_seconds
from serried.assets.gltf.meshopt import decode_meshopt


def _median(work: Callable[[], int], answer: int) -> float:
    found: list[int] = []
    seconds = median_seconds(lambda: found.append(work()), 3)
    assert set(found) == {answer}, found
    return seconds


def _level(nodes: list[dict[str, Any]], copies: int, entities: int) -> float:
    data = np.random.default_rng(0).uniform(-99, 99, (copies, 3)).astype("<f4").tobytes()
    document = {
        "asset": {"version": "2.0"},
        "buffers": [{"byteLength": len(data), "uri": "data:;base64," + base64.b64encode(data).decode()}],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "type": "VEC3", "count": n} for n in (3, copies)
        ],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "nodes": nodes,
    }
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "level.gltf")).write_text(json.dumps(document), encoding="utf-8")
        return _median(lambda: len(sr.GltfLevel(sr.World(), path, colliders="box")), entities)


def figures() -> Iterator[tuple[str, float, float | None]]:
    forest = {"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 1}}}}
    yield "a glTF level of 100,000 instances", _level([forest], 100_000, 100_001), None
    props = [{"mesh": 0, "translation": [at, 0, 0]} for at in range(5000)]
    yield "a glTF level of 5,000 nodes", _level(props, 3, 5000), None
    count = 1_000_000
    strip = b"\xe1\xf0" + bytes(count - 1 + 16)  # Each triangle after the first adds one vertex.

    def last_index() -> int:
        return int.from_bytes(decode_meshopt(strip, "TRIANGLES", 3 * count, 4, "NONE")[-4:], "little")

    yield "1,000,000 meshopt triangles", _median(last_index, count + 1), None
