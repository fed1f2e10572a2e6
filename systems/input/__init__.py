"""Input."""

__all__: list[str] = []
