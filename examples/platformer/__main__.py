"""Run with the arrows or A and D, and jump with Space; or use a pad.

The courses are painted into a temporary folder, or once into the one that PLATFORMER_COURSES names. Edit one
in a paint program, or edit prefabs.txt, and the running game follows.
"""

import os
import tempfile
from pathlib import Path

from examples._launch import launch
from examples.platformer import art, courses
from examples.platformer.areas import BINDINGS, Course, Title

with tempfile.TemporaryDirectory(prefix="platformer-") as temporary:
    folder = Path(os.environ.get("PLATFORMER_COURSES") or temporary)
    pictures = courses.paint(folder)
    print(f"The courses are in {folder}")
    launch(
        "Platformer",
        lambda: Title(pictures),
        lambda: Course(pictures),
        assets=art.library(),
        bindings=BINDINGS,
        samples=1,
    )
