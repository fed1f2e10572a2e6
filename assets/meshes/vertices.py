"""From the conventions of these files to those of a `Mesh`."""

from __future__ import annotations

import numpy as np

from serried.kernels.records import Array


def flipped(uvs: Array) -> Array:
    """In these files v runs upward."""
    return uvs * (1, -1) + (0, 1)


def unit_normals(normals: Array) -> tuple[Array, Array]:
    """And which are usable. Exporters write zeros or NaN where they have none."""
    lengths = np.linalg.norm(normals, axis=1)
    is_usable = np.isfinite(lengths) & (lengths > 0)
    return np.where(is_usable[:, None], normals / lengths[:, None], 0), is_usable


def fractions(colors: Array) -> Array:
    """Colours that are written as floats run to 1, or with some exporters to 255."""
    return np.clip(colors / 255 if colors.max(initial=0) >= 2 else colors, 0, 1)
