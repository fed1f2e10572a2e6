"""Endless worlds of voxels."""

__all__: list[str] = []
