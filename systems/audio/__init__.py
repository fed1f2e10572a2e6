"""Sound."""

from serried.systems.audio.sound import Sound

__all__ = ["Sound"]
