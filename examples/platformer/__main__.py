"""Run with the arrows or A and D, jump with Space, and pause with Escape; or use a pad.

The map is written into a temporary folder, or once into the one that PLATFORMER_MAP names. Edit it in Tiled,
or edit prefabs.txt, and the running game follows.
"""

import os
import tempfile
from pathlib import Path

from examples._launch import launch
from examples.platformer import art, mapmaker
from examples.platformer.areas import BINDINGS, Course

with tempfile.TemporaryDirectory(prefix="platformer-") as temporary:
    path = mapmaker.write(Path(os.environ.get("PLATFORMER_MAP") or temporary))
    print(f"The map is {path}")
    launch(
        "Platformer",
        lambda: Course(path, shows_title=True),
        lambda: Course(path),
        size=(1152, 648),
        assets=art.library(),
        bindings=BINDINGS,
        samples=1,
    )
