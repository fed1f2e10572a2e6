"""Play over a network, by rollback."""

from serried.systems.network.errors import Desync, NetworkError
from serried.systems.network.network import Network, NetworkOptions
from serried.systems.network.timeline import PlayerJoined, PlayerLeft

__all__ = ["Desync", "Network", "NetworkError", "NetworkOptions", "PlayerJoined", "PlayerLeft"]
