"""Layers of tiles, for 2D levels."""

__all__: list[str] = []
