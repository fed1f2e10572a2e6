"""Makes the manual's pictures: `python -m manual.pictures [NAME ...]`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parent.parent
# Each picture's command, and its width.
PICTURES = {
    "demo": ("serried demo --headless --steps 150", 1280),
    "voxel_world": ("examples.voxel_world --headless --ticks 90", 640),
    "tank_battle": ("examples.tank_battle --headless --ticks 420", 640),
    "rally": ("examples.rally --headless --ticks 80", 640),
    "maze": ("examples.maze --headless --ticks 75", 640),
    "platformer": ("examples.platformer --headless --ticks 40", 640),
}


def make(name: str) -> None:
    command, width = PICTURES[name]
    with tempfile.TemporaryDirectory() as folder:
        shot, environment = Path(folder, "shot.png"), os.environ | {"SERRIED_DATA_DIR": folder}
        arguments = [sys.executable, "-m", *command.split(), "--screenshot", str(shot)]
        subprocess.run(arguments, cwd=ROOT, env=environment, check=True)
        with Image.open(shot) as picture:
            picture.thumbnail((width, width))
            picture.save(ROOT / "docs" / "pictures" / f"{name}.jpg", quality=85)


if __name__ == "__main__":
    for each in sys.argv[1:] or PICTURES:
        make(each)
