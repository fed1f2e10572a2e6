"""How a network game ends, when it is not by choice."""

from serried.ecs.errors import SerriedError
from serried.systems.network.differences import Mismatch


class NetworkError(SerriedError, ConnectionError):
    """The host refused this player, could not be reached, or has gone."""


class Desync(NetworkError):
    """Two runs of the same tick gave different states. `mismatch` says where they first differ."""

    def __init__(self, message: str, mismatch: Mismatch) -> None:
        super().__init__(message)
        self.mismatch = mismatch


class Malformed(ValueError):
    """What a peer sent makes no sense. It never reaches the game."""
