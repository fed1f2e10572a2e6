"""Loading assets from files, and finding them by name."""

from serried.assets.library import Assets, LoadGroup, UnloadGroup

__all__ = ["Assets", "LoadGroup", "UnloadGroup"]
