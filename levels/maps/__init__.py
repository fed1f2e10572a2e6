"""Reading the maps of Tiled and LDtk."""

__all__: list[str] = []
