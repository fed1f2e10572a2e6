"""Thousands of small, independent worlds in one set of tables."""

from serried.systems.worlds.worlds import InWorld, Worlds

__all__ = ["InWorld", "Worlds"]
