"""Levels and prefabs as data."""

__all__: list[str] = []
