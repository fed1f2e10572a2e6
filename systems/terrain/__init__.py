"""Noise, terrain and overworlds."""

__all__: list[str] = []
