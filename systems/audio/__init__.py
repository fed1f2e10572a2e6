"""Sound."""

__all__: list[str] = []
