"""Capsules that walk: `surroundings` gathers what is near one, `sweeps` moves it, and `mover` decides how."""

from serried.systems.character.components import Character
from serried.systems.character.plugin import Characters

__all__ = ["Character", "Characters"]
