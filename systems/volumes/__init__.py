"""Voxels and heights as data, which colliders, meshers and terrain share."""

__all__: list[str] = []
