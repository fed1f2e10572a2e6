"""For developing a game: the inspector, traces and replays."""

from serried.tools.inspector.inspector import Inspector
from serried.tools.replay import Mismatch, Replay
from serried.tools.trace import Trace

__all__ = ["Inspector", "Mismatch", "Replay", "Trace"]
