"""Windows, and the pacing of their frames."""

from serried.render.windows.pacing import Pacer, run
from serried.render.windows.window import Window

__all__ = ["Pacer", "Window", "run"]
