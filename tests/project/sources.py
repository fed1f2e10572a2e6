"""The text of each module of the engine, by the name that it is imported under."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["package-dir"]
SOURCES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]): path.read_text("utf-8")
    for package, folder in FOLDERS.items()
    for path in (ROOT / folder).rglob("*.py")
}
