"""Play over a network, by rollback."""

__all__: list[str] = []
