import pytest

import serried as sr
from tests.levels.test_text import SAVED_AS

BINDINGS = """
version = 1

[actions]
jump = ["Space", "Gamepad.A"]
"café" = "Mouse.Left"
move = [
    { left = "A", right = "D", up = "W", down = "S" },
    "Gamepad.LeftStick",
]

[schemes.second]
    jump = "Enter"
"""
MEANT = {
    "jump": [sr.Key.SPACE, sr.GamepadButton.A],
    "café": sr.MouseButton.LEFT,
    "move": [{"left": "A", "right": "D", "up": "W", "down": "S"}, "Gamepad.LeftStick"],
    "second/jump": sr.Key.ENTER,
}
WAYS = SAVED_AS | {
    "comments": lambda text: text.replace("\n", "  # a = b\n").encode(),
    "lower case": lambda text: text.lower().encode(),
    "upper case": lambda text: text.upper().encode(),
    "blanks in names": lambda text: text.replace('"Space"', '" Space "').encode(),
}


@pytest.mark.parametrize("way", WAYS)
def test_bindings_read_the_same_however_they_were_saved(way, tmp_path):
    (tmp_path / "keys.toml").write_bytes(WAYS[way](BINDINGS))
    assert sr.Bindings.load(tmp_path / "keys.toml") == sr.Bindings(MEANT)
