"""Primitives that Draco compressed."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from serried.assets.gltf.document import DRACO, GltfDocument, extension, inside, member
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array


def _arrays(document: GltfDocument, view: int) -> dict[int, Array]:
    listing, *pieces = document.decoder.decode("Draco", bytes(document.view(view)))
    document.spend(sum(map(len, pieces)))
    return {
        key: np.frombuffer(piece, dtype).reshape(shape)
        for (key, dtype, shape), piece in zip(json.loads(listing), pieces, strict=True)
    }


def decode_draco(document: GltfDocument, primitive: dict[str, Any]) -> dict[str, Array]:
    """What stands in for its accessors' data, by the names of its attributes and as "indices"."""
    if (given := extension(primitive, DRACO)) is None:
        return {}
    positions = document.item("accessors", member(primitive["attributes"], "POSITION", int))
    if not document.decodes(DRACO, has_fallback="bufferView" in positions):
        return {}
    with inside(DRACO):
        view, ids = member(given, "bufferView", int), member(given, "attributes", dict)
        arrays = document.once((DRACO, view), lambda: _arrays(document, view))
        for name in ids:
            if member(ids, name, int) not in arrays:
                raise InvalidValue(f"its data has no attribute {ids[name]}, for {name:.40}")
    found = {name: arrays[key].reshape(len(arrays[key]), -1) for name, key in ids.items()}
    return found | ({"indices": arrays[-1].reshape(-1, 1)} if -1 in arrays else {})
