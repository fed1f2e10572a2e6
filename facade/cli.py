"""The `serried` command."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Callable, Sequence

from serried import SerriedError, __version__, level_command, map_viewer, viewer
from serried.build import build_game
from serried.demo import run_demo
from serried.doctor import examine
from serried.levels.maps.reading import is_map
from serried.new import create_game

_MAX_DEMO_ENTITIES = 10_000_000


def _whole_number(limit: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            number = int(text.replace(",", ""))
        except ValueError:
            number = 0
        if not 1 <= number <= limit:
            raise argparse.ArgumentTypeError(f"expected a whole number from 1 to {limit:,}, not '{text}'")
        return number

    return parse


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if abs(seconds := float(text)) <= 1e9:
            return seconds
    raise argparse.ArgumentTypeError(f"expected a number of seconds, not '{text}'")


def _view(given: argparse.Namespace) -> None:
    if is_map(given.model):
        map_viewer.view(given.model, level_command.map_options(given), given.time, given.screenshot)
    else:
        viewer.view(given.model, given.clip, given.time, given.screenshot)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="serried", description="A game and simulation engine for Python.")
    parser.add_argument("--version", action="version", version=f"serried {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="step a box of colliding spheres, and show how fast")
    entities, steps = _whole_number(_MAX_DEMO_ENTITIES), _whole_number(10**9)
    demo.add_argument("--entities", type=entities, default=100_000, metavar="N", help="default: 100,000")
    demo.add_argument("--steps", type=steps, metavar="N", help="of 1/60 s; with no window, 600 by default")
    demo.add_argument("--headless", action="store_true", help="open no window")
    demo.add_argument("--screenshot", metavar="OUT.png", help="save a picture of the last step")
    demo.set_defaults(
        run=lambda given: run_demo(given.entities, given.steps, given.headless, given.screenshot)
    )
    view = commands.add_parser(
        "view", help="show a glTF, GLB, OBJ, STL or PLY model and play its first clip, or a Tiled or LDtk map"
    )
    view.add_argument("model", metavar="FILE")
    view.add_argument("--clip", metavar="NAME", help="play this one")
    view.add_argument(
        "--time", type=_seconds, default=0.0, metavar="SECONDS", help="into the clip; default: 0"
    )
    view.add_argument("--screenshot", metavar="OUT.png", help="write a picture, and open no window")
    level_command.add_map_options(view)
    view.set_defaults(run=_view)
    level_command.add_command(commands)
    new = commands.add_parser("new", help="start a game, in a new folder")
    new.add_argument("name", metavar="NAME")
    new.set_defaults(run=lambda given: create_game(given.name))
    build = commands.add_parser("build", help="make a game's stand-alone folder, in dist")
    build.add_argument("folder", nargs="?", default=".", metavar="FOLDER", help="the one with main.py")
    build.add_argument(
        "--add", action="append", default=[], metavar="PATH", help="ship this too, besides assets"
    )
    build.add_argument("--sign", metavar="IDENTITY", help="on macOS, sign it for notarisation")
    build.set_defaults(run=lambda given: build_game(given.folder, given.add, given.sign))
    doctor = commands.add_parser(
        "doctor", help="report the adapter, sound, threads and kernels, and compile those if need be"
    )
    doctor.add_argument("--no-warm", action="store_true", help="leave out the kernels")
    doctor.set_defaults(run=lambda given: examine(warm=not given.no_warm))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return options.run(options) or 0
    except (SerriedError, MemoryError) as error:
        print(f"serried: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
