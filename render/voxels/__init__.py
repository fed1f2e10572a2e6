"""Drawing voxels and terrain."""

__all__: list[str] = []
