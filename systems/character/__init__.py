"""The character controller."""

__all__: list[str] = []
