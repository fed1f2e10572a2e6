"""Loading assets from files, and finding them by name."""

__all__: list[str] = []
