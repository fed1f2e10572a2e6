"""For developing a game: the inspector, traces and replays."""

from serried.systems.network.differences import Mismatch
from serried.tools.inspector.inspector import Inspector
from serried.tools.replay import Replay
from serried.tools.trace import Trace

__all__ = ["Inspector", "Mismatch", "Replay", "Trace"]
