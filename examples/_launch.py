"""The command line that the whole games share."""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import serried as sr


def launch(
    title: str, menu: Callable[[], sr.AreaState], play: Callable[[], sr.AreaState], **settings: Any
) -> sr.Game:
    """Start at `menu()` or, given any option, at `play()`. `settings` go to the game."""
    parser = argparse.ArgumentParser(description=title)
    parser.add_argument("--headless", action="store_true", help="open no window")
    parser.add_argument("--ticks", type=int, metavar="N", help="skip the menus, and stop after so many")
    parser.add_argument("--screenshot", metavar="OUT.png", help="skip the menus, and save the last frame")
    options = parser.parse_args()
    if options.ticks is not None and options.ticks < 1:
        parser.error("--ticks takes a number above 0")
    try:
        with sr.Game(title, headless=options.headless, **settings) as game:
            if options.headless or options.ticks or options.screenshot:
                game.set_area(play())
                for _ in range(options.ticks or 60):
                    game.tick()
            else:
                game.start(menu())
            if options.screenshot:
                game.render().save(options.screenshot)
    except sr.SerriedError as error:
        sys.exit(f"{title}: {error}")
    print(f"{title}: {game.ticks:,} ticks")
    return game
