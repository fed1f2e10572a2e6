"""Models with hierarchies of nodes, and the clips that move them."""

__all__: list[str] = []
