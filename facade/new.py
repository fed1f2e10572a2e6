"""`serried new`: a folder with a game that works."""

from __future__ import annotations

import json
import shutil
from importlib import resources

from serried.ecs.errors import InvalidValue
from serried.ecs.files import on_disk, write_atomically

_MAX_TITLE = 60
_SHELVES = "images", "models", "sounds", "fonts"
_README = """# {title}

| Command | Effect |
|---|---|
| `python main.py` | plays it. With `pip install "serried[inspector]"`, F12 opens the inspector |
| `python -m pytest` | runs the tests, with no window |
| `serried build` | makes a stand-alone copy in `dist`. It needs `pip install "serried[build]"` |
"""
_TEST = """import serried as sr
from main import Level, Menu, new_game


def test_the_hero_collects_a_coin():
    with new_game(headless=True) as game:
        game.set_area(Menu())
        game.input.tap(sr.Key.ENTER)
        for _ in range(3):
            game.tick()
        area = game.current_area
        assert isinstance(area.state, Level)
        area.find_first_entity("coin").teleport((60, 0))
        game.input.press(sr.Key.RIGHT)
        for _ in range(20):
            game.tick()
        assert area.state.score >= 1
"""


def create_game(name: str) -> None:
    with on_disk("create", name) as folder:
        title = folder.resolve().name
        if not (name.strip() and title.strip() and title.isprintable() and len(title) <= _MAX_TITLE):
            raise InvalidValue(f"a game's name has 1 to {_MAX_TITLE} printable characters, not {name!r:.80}")
        if (existed := folder.exists()) and (not folder.is_dir() or any(folder.iterdir())):
            raise InvalidValue(f"{folder} is already there, and is not an empty folder; choose another name")
        program = (resources.files("serried.starter") / "main.py").read_text("utf-8")
        files = {
            "main.py": program.replace('"New game"', json.dumps(title, ensure_ascii=False)),
            "test_game.py": _TEST,
            "README.md": _README.format(title=title),
            ".gitignore": "__pycache__/\ndist/\n",
            "assets/README.txt": f"Files go in {', '.join(_SHELVES)}, and are known by their bare names.\n",
        }
        try:
            for each in _SHELVES:
                (folder / "assets" / each).mkdir(parents=True)
            for each, text in files.items():
                write_atomically(folder / each, [text.encode()])
        except BaseException:
            if not existed:
                shutil.rmtree(folder, ignore_errors=True)
            raise
    print(f'Created {folder}. Play it with:\n\n    python "{folder / "main.py"}"')
