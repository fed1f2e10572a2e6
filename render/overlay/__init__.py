"""Two-dimensional drawing over the scene."""

__all__: list[str] = []
