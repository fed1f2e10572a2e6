"""What lasts from run to run, apart from worlds: plain values, and each player's profile."""

from serried.systems.storage.profiles import Profile, Profiles
from serried.systems.storage.storage import Storage

__all__ = ["Profile", "Profiles", "Storage"]
