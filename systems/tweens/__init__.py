"""Fields that move toward a value over time."""

__all__: list[str] = []
