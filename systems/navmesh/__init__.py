"""Navigation meshes, and the agents that walk on them."""

__all__: list[str] = []
