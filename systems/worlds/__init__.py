"""Thousands of small, independent worlds in one set of tables."""

from serried.systems.worlds.layout import InWorld
from serried.systems.worlds.worlds import Worlds

__all__ = ["InWorld", "Worlds"]
