"""What a rollback costs; and, as a command, a whole game between four processes over a bad link.

    python -m benchmarks.features.network [--ticks 10000] [--python COMMAND]

The game runs in real time, on 127.0.0.1. Each guest's packets pass through a relay that delays, drops,
doubles and reorders them from a seed. A third of the way, one guest is killed and started again. `--python`
gives the last guest another interpreter, such as one under qemu.
"""

import argparse
import contextlib
import heapq
import itertools
import platform
import random
import select
import shlex
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import serried as sr
from benchmarks.timing import seconds

FRAME, ROLLED_BACK, AWAKE, STILL = 1 / 60, 8, 1000, 50_000
HERE, CODE, PLAYERS = "127.0.0.1", "benchmark", 4
ONE_WAY, JITTER, LOSS, DOUBLING, IP_AND_UDP = 0.075, 0.030, 0.10, 0.03, 28
KEYS = sr.Key.W, sr.Key.A, sr.Key.S, sr.Key.D
BINDINGS = {
    "move": [{"left": "A", "right": "D", "up": "W", "down": "S"}, "Gamepad.LeftStick"],
    "jump": "Space",
}


def crowd(are_bodies: bool) -> sr.World:
    """Balls that roll and collide between rows of boxes, which are static or asleep."""
    world, dice = sr.World(), np.random.default_rng(0)
    world.install(sr.Physics())
    world.spawn(sr.Transform((0, -1, 0)), sr.Box((900, 1, 900)))
    spots = np.mgrid[0:250, 0:1, 0:200].reshape(3, -1).T * (1.5, 0, 6) + (-187, 0.5, -600)
    world.spawn_batch(STILL, sr.Transform(spots), sr.Box(0.5), *[sr.Body] * are_bodies)
    for _ in range(40):
        world.step()
    spots = np.mgrid[0:50, 0:1, 0:20].reshape(3, -1).T * (2, 0, 6) + (-50, 0.5, -57)
    push = dice.uniform(-1, 1, (AWAKE, 3)) * (1, 0, 0.1) + (3, 0, 0)
    world.spawn_batch(AWAKE, sr.Transform(spots), sr.Sphere(0.5), sr.Body, sr.Velocity(push))
    return world


def figures() -> Iterator[tuple[str, float, float | None]]:
    for kind in "static", "sleeping":
        world = crowd(kind == "sleeping")
        history, times = sr.plugin.WorldHistory(world), {"frame": list[float](), "rewind": list[float]()}
        digests = [history.mark(0)]
        for tick in range(1, 50):

            def frame(tick: int = tick, world: sr.World = world, history: Any = history) -> None:
                first = max(tick - 1 - ROLLED_BACK, 0)
                times["rewind"].append(seconds(lambda: history.rewind(first)))  # noqa: B023
                for each in range(first + 1, tick + 1):
                    world.step()
                    digest = history.mark(each)
                    assert each == tick or digest == digests[each]  # noqa: B023
                digests.append(digest)  # noqa: B023
                history.forget_before(first)

            times["frame"].append(seconds(frame))
        assert world.query(sr.Body, sr.Without[sr.Asleep]).count() == AWAKE
        scene = f"{AWAKE:,} awake bodies among {STILL:,} {kind} ones"
        yield (
            f"roll back 8 ticks and take a new one, with hashes: {scene}",
            statistics.median(times["frame"][12:]),
            FRAME,
        )
        yield "of that, the rewind", statistics.median(times["rewind"][12:]), None
        yield "for comparison, nine steps", statistics.median(9 * seconds(world.step) for _ in range(9)), None


def steer(world: sr.World, devices: sr.Input) -> None:
    for ball in world.query(sr.Player).ids().tolist():
        keys = devices.of(world.get(ball, sr.Player))
        x, y = keys.vector("move")
        world.get(ball, sr.Velocity).linear += sr.Vec3(0.2 * x, 3 * keys.started("jump"), -0.2 * y)


def come_and_go(world: sr.World, joined: sr.Inbox[sr.PlayerJoined], left: sr.Inbox[sr.PlayerLeft]) -> None:
    for leaver in left:
        balls = world.query(sr.Player).ids()
        world.despawn(balls[world.read(balls, sr.Player).number == leaver.number])
    for each in joined:
        world.spawn(
            sr.Transform((2 * each.number - 3, 3, 0)), sr.Sphere(0.5), sr.Body, sr.Player(each.number)
        )


def pit() -> sr.World:
    world = sr.World(threads=1)
    world.install(sr.Input(BINDINGS))
    world.install(sr.Physics())
    world.add_system(steer)
    world.add_system(come_and_go)
    walls = [(0, -20, 0), (0, 30, 0), (26, 0, 0), (-26, 0, 0), (0, 0, 26), (0, 0, -26)]
    world.spawn_batch(6, sr.Transform(walls), sr.Box(20))
    spots = np.mgrid[-2:2, 0:1, -1:2].reshape(3, -1).T * 2 + (1, 0.5, 0)
    world.spawn_batch(len(spots), sr.Transform(spots), sr.Box(0.4), sr.Body)
    return world


def work_controls(keys: sr.Input, player: int, tick: int, dice: random.Random) -> None:
    """Odd players work a stick, which changes at every tick, and even ones the keys."""
    if player % 2:
        keys.tilt(sr.GamepadAxis.LEFT_X, np.sin(tick / 17))
        keys.tilt(sr.GamepadAxis.LEFT_Y, dice.uniform(-1, 1))
    elif dice.random() < 0.1:
        dice.choice([keys.press, keys.release])(dice.choice(KEYS))
    if dice.random() < 0.01:
        keys.tap(sr.Key.SPACE)


def play(player: int, port: int, ticks: int) -> None:
    """One process."""
    pit().step()  # So that the others do not wait for the compiler.
    if player:
        network = sr.Network.join(f"{HERE}:{port}", CODE, player=player)
    else:
        network = sr.Network.host(0, CODE, players=PLAYERS, address=HERE, delay=4, max_rollback=20)
        print(network.port, flush=True)
    world, dice, last = pit(), random.SystemRandom(), time.monotonic()
    world.install(network)
    keys, network.last_tick, waited = world.resource(sr.Input), ticks, 0.0
    with network:
        while network.confirmed < ticks:
            time.sleep(FRAME / 2)
            passed, last, before = (now := time.monotonic()) - last, now, network.confirmed
            waited += passed * bool(network.waiting and network.tick)
            # A short game waits for the one who was killed.
            is_holding = not player and len(network.present) < PLAYERS and 0 < ticks - network.tick < 200
            if network.advance(passed / (1 + 9 * is_holding)):
                work_controls(keys, player, network.tick, dice)
            if not player and before < ticks // 3 <= network.confirmed:
                print("a third", flush=True)
    repeated = network.statistics["repeated"]
    facts = f"{sys.platform} {platform.machine()}, {repeated:,} steps again, {waited:.1f} s waiting"
    print(f"{facts}, with {len(network.present)} present:", "tick", ticks, "hash", network.confirmed_hash)


class Relay:
    """The link between one guest and the host."""

    def __init__(self, host_port: int, seed: int) -> None:
        self.sides = [socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in range(2)]
        for each in self.sides:
            each.bind((HERE, 0))
        self.port, self.peers = self.sides[0].getsockname()[1], [None, (HERE, host_port)]
        self.dice, self.order, self.flying = random.Random(seed), itertools.count(), list[Any]()
        self.bytes, self.first, self.last = [0, 0], 0.0, 0.0  # From the guest, and from the host.

    def carry(self, readable: list[socket.socket]) -> None:
        now = time.monotonic()
        for side in (side for side, each in enumerate(self.sides) if each in readable):
            with contextlib.suppress(ConnectionError):
                data, self.peers[side] = self.sides[side].recvfrom(2048)
                self.bytes[side], self.first, self.last = (
                    self.bytes[side] + len(data) + IP_AND_UDP,
                    self.first or now,
                    now,
                )
                for _ in range((self.dice.random() >= LOSS) * (1 + (self.dice.random() < DOUBLING))):
                    due = now + ONE_WAY + self.dice.uniform(-JITTER, JITTER)
                    heapq.heappush(self.flying, (due, next(self.order), 1 - side, data))
        while self.flying and self.flying[0][0] <= now:
            _, _, side, data = heapq.heappop(self.flying)
            self.sides[side].sendto(data, self.peers[side])


def match(ticks: int, other_python: list[str] | None = None) -> tuple[list[str], list[tuple[float, float]]]:
    """Each player's last line; and for each guest, the bytes a second that it sent and was sent."""
    with contextlib.ExitStack() as stack:

        def start(player: int, port: int) -> Any:
            python = other_python if other_python and player == PLAYERS - 1 else [sys.executable]
            command = [
                *python,
                "-m",
                "benchmarks.features.network",
                f"--ticks={ticks}",
                "--as",
                str(player),
                str(port),
            ]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            return process

        def link(player: int) -> Any:
            relays[player] = relay = Relay(port, seed=len(spent))
            spent.append(relay)
            for each in relay.sides:
                stack.callback(each.close)
            return start(player, relay.port)

        host, relays, spent = start(0, 0), dict[int, Relay](), list[Relay]()
        port = int(host.stdout.readline())
        processes = [host, *map(link, range(1, PLAYERS))]
        (a_third := threading.Thread(target=host.stdout.readline, daemon=True)).start()
        deadline = time.monotonic() + 300 + 10 * ticks * FRAME
        while {each.poll() for each in processes} in ({None}, {None, 0}) and time.monotonic() < deadline:
            readable = select.select(
                [each for relay in relays.values() for each in relay.sides], [], [], 0.002
            )[0]
            for relay in relays.values():
                relay.carry(readable)
            if not a_third.is_alive() and len(spent) < PLAYERS:
                processes[1].kill()
                processes[1] = link(1)
        lines = [each.stdout.read().strip() if each.poll() == 0 else "failed" for each in processes]
    rates = [tuple(each / (relay.last - relay.first) for each in relay.bytes) for relay in relays.values()]
    return lines, rates  # type: ignore[return-value]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ticks", type=int, default=10_000)
    parser.add_argument("--python", type=shlex.split, metavar="COMMAND")
    parser.add_argument("--as", dest="role", type=int, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.role:
        return play(options.role[0], options.role[1], options.ticks)
    lines, rates = match(options.ticks, options.python)
    for player, (line, rate) in enumerate(zip(lines, [None, *rates], strict=True)):
        print(f"player {player}: {line}" + (f"; {rate[0]:,.0f} B/s up, {rate[1]:,.0f} down" if rate else ""))
    ends = {line.partition(", with ")[2] for line in lines}
    if len(ends) > 1 or not ends.pop().startswith(f"{PLAYERS} present") or max(map(sum, rates)) >= 10_000:
        sys.exit("They did not all end with one hash, at under 10 kB/s each.")


if __name__ == "__main__":
    main()
