"""The same battle for two machines: `--host PORT --code TEXT`, and `--join ADDRESS:PORT --code TEXT`."""

import argparse
import random
import sys

import serried as sr
from examples.tank_battle.battle import Battle
from examples.tank_battle.menus import Title
from examples.tank_battle.rules import BINDINGS, Setup

KEYS = sr.Key.W, sr.Key.W, sr.Key.S, sr.Key.A, sr.Key.D, sr.Key.Q, sr.Key.E, sr.Key.SPACE
OPTIONS = argparse.ArgumentParser(
    "tank_battle", description="Over a network", add_help=False, allow_abbrev=False
)
SIDE = OPTIONS.add_mutually_exclusive_group()
SIDE.add_argument("--host", type=int, metavar="PORT", help="wait for another player on this UDP port")
SIDE.add_argument("--join", metavar="ADDRESS:PORT", help="join a host")
OPTIONS.add_argument("--code", metavar="TEXT", help="a password, which both must give")
OPTIONS.add_argument("--bind", default="0.0.0.0", metavar="ADDRESS", help="host on this address alone")


def play_at_random(game: sr.Game, network: sr.Network, ticks: int) -> None:
    dice, network.last_tick, done = random.SystemRandom(), ticks, -1
    while network.confirmed < ticks:
        if network.tick > done and game.headless and dice.random() < 0.2:
            (game.input.press if dice.random() < 0.6 else game.input.release)(dice.choice(KEYS))
        done = network.tick
        game.tick()


def main() -> None:
    parser = argparse.ArgumentParser("tank_battle", parents=[OPTIONS])
    parser.add_argument("--headless", action="store_true", help="open no window, and drive at random")
    parser.add_argument("--ticks", type=int, metavar="N", help="stop after so many, and print their hash")
    parser.add_argument("--screenshot", metavar="OUT.png", help="save the last frame")
    options = parser.parse_args()
    if options.code is None or (options.host is None and options.join is None):
        parser.error("give --code, and either --host or --join")
    if options.ticks is not None and options.ticks < 1:
        parser.error("--ticks takes a number above 0")
    try:
        if options.join is None:
            network = sr.Network.host(
                options.host, options.code, address=options.bind, delay=4, max_rollback=8
            )
            print(f"Tank battle: hosting on UDP port {network.port}", flush=True)
        else:
            network = sr.Network.join(options.join, options.code)
        with network, sr.Game("Tank battle", headless=options.headless, bindings=BINDINGS) as game:
            game.install(network)
            # A rollback takes several steps in one frame, so the armies are smaller.
            game.set_area(Battle(Setup(players=2, army=250), Title))
            if options.headless or options.ticks or options.screenshot:
                play_at_random(game, network, options.ticks or 60)
            else:
                game.start()
            network.close()
            if options.screenshot:
                game.render().save(options.screenshot)
    except sr.SerriedError as error:
        sys.exit(f"Tank battle: {error}")
    print(f"tick {network.confirmed} hash {network.confirmed_hash}")
