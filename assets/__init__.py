"""Loading assets from files, and finding them by name."""

from serried.assets.library import Assets, LoadGroup, UnloadGroup
from serried.assets.loader import Progress
from serried.assets.shelf import Shelf

__all__ = ["Assets", "LoadGroup", "Progress", "Shelf", "UnloadGroup"]
