"""`Network`: the plugin that makes a local game one between machines."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypedDict, Unpack

from serried.ecs import World, checks
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue, suggest
from serried.ecs.extras import require
from serried.ecs.files import PathLike
from serried.ecs.plugin import role_of, schema_of
from serried.systems.input import Input
from serried.systems.network.actions import SharedActions
from serried.systems.network.differences import Mismatch
from serried.systems.network.errors import NetworkError
from serried.systems.network.guest import MAX_DELAY, MAX_ROLLBACK, Guest
from serried.systems.network.host import Host
from serried.systems.network.peer import Match, Peer
from serried.systems.network.simulation import Simulation, describe
from serried.systems.network.sync_test import SyncTest
from serried.systems.network.timeline import Rules
from serried.systems.network.transport import Transport
from serried.systems.network.wire import MAX_PLAYERS

# What is each machine's own: its cameras, its GUI, and which of its devices and windows a player has.
_LOCAL = [
    f"serried.{name}"
    for name in (
        *("Camera", "Node", "Canvas", "Cursor", "Clicked", "Edited", "Submitted", "Cancelled"),
        *("Listener.@enabled", "Player.keyboard", "Player.gamepad", "Player.scheme", "Player.window"),
    )
]
_MOST_DUE, _MOST_EXTRA = 5, 16  # Steps in one call: for the clock, and to catch up.
_LINGER = 5.0
_ALMOST_ONE = 0.999


class NetworkOptions(TypedDict, total=False):
    """What `Network.host`, `join` and `sync_test` all take. Every machine must give the same."""

    game: str
    version: str
    files: PathLike
    actions: Iterable[str]
    values: Mapping[str, Callable[[], Any]]
    local: Iterable[type]


def _transport(address: str, port: int, code: str, timeout: float, is_host: bool) -> Transport:
    if not checks.instance("the code", code, str).strip():
        raise InvalidValue("the code must not be empty")
    port, timeout = (
        checks.whole_number("the port", port, 1 - is_host, 65535),
        checks.number("`timeout`", timeout, 2, 600),
    )
    for package in "aioquic", "spake2":
        require(package, extra="network")
    from serried.systems.network.quic import QuicTransport, open_socket

    link, place = open_socket(checks.instance("the address", address, str), port, is_host)
    (transport := QuicTransport(link, code, timeout, None if is_host else place)).keep_alive()
    return transport


def _rules(players: int, delay: int, max_rollback: int) -> Rules:
    return Rules(
        checks.whole_number("`players`", players, 2, MAX_PLAYERS),
        checks.whole_number("`delay`", delay, 1, MAX_DELAY),
        checks.whole_number("`max_rollback`", max_rollback, 0, MAX_ROLLBACK),
    )


class Network:
    """Made by `host`, `join` or `sync_test`, and installed on a world or a game, which it then steps.

    >>> world, network = sr.World(), sr.Network.sync_test()
    >>> world.install(sr.Input({"jump": "Space"}))
    >>> world.install(network)
    >>> network.advance(0.05), network.present
    (3, (0, 1))
    """

    def __init__(self, make: Callable[[], Any], options: NetworkOptions) -> None:
        for name in options.keys() - (known := NetworkOptions.__annotations__.keys()):
            raise InvalidType(f"a Network has no option `{name}`.{suggest(name, known)}")
        if not all(map(callable, options.get("values", {}).values())):
            raise InvalidType("each of `values` is a function that returns a number, or two")
        local = (schema_of(each, role_of(each) or "component").name for each in options.get("local", ()))
        self._options, self._unhashed = options, (*_LOCAL, *local)
        made: tuple[Peer, Transport | None] = make()
        self._peer, self._transport = made
        self._simulation: Simulation | None = None
        self._dt = self._owed = 0.0
        self._is_closed, self._is_advancing, self._waiting = False, False, ""
        self.last_tick: int | None = None  # No step is taken past it.
        self.watched: int | None = 0  # Whose camera a spectator sees. Set it to None to keep a split screen.

    @staticmethod
    def host(
        port: int,
        code: str,
        *,
        players: int = 2,
        address: str = "0.0.0.0",
        start_with: int | None = None,
        delay: int = 3,
        max_rollback: int = 12,
        spectators: int = 4,
        timeout: float = 10.0,
        **options: Unpack[NetworkOptions],
    ) -> Network:
        """Listen on a UDP port, as player 0. The game starts once `start_with` are in, or else all."""
        rules = _rules(players, delay, max_rollback)
        first = checks.whole_number("`start_with`", players if start_with is None else start_with, 1, players)
        watchers = checks.whole_number("`spectators`", spectators, 0, 32)

        def make() -> tuple[Peer, Transport]:
            transport = _transport(address, port, code, timeout, True)
            return Host(transport, rules, first, watchers), transport

        return Network(make, options)

    @staticmethod
    def join(
        address: str,
        code: str,
        *,
        player: int | None = None,
        spectate: bool = False,
        timeout: float = 10.0,
        **options: Unpack[NetworkOptions],
    ) -> Network:
        """Connect to "ADDRESS:PORT", as the lowest free player unless `player` says which, or to watch."""
        name, _, port = checks.instance("the address", address, str).strip().rpartition(":")
        if not (name and port.isdecimal() and len(port) <= 5):
            raise InvalidValue(f"the address must end in a port, as in '192.0.2.7:7777', not {address!r:.80}")
        seat = None if player is None else checks.whole_number("`player`", player, 1, MAX_PLAYERS - 1)

        def make() -> tuple[Peer, Transport]:
            transport = _transport(name.strip("[]"), int(port), code, timeout, False)
            return Guest(transport, seat, bool(spectate)), transport

        return Network(make, options)

    @staticmethod
    def sync_test(*, players: int = 2, ticks: int = 8, **options: Unpack[NetworkOptions]) -> Network:
        """No network: everyone plays here, and each tick is taken `ticks` times more. A difference raises."""
        rules = _rules(players, 1, checks.whole_number("`ticks`", ticks, 1, MAX_ROLLBACK))
        return Network(lambda: (SyncTest(rules), None), options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<network game at tick {self.tick:,}{f', {self._waiting}' if self._waiting else ''}>"

    def install(self, world: World) -> None:
        if self._simulation is None:
            self._simulation = Simulation(world)
            world.hooks.after_step.append(self._check_step)
        elif type(self._simulation) is Simulation:
            raise InvalidState("a Network plays one world; make another for this one")
        world.set_resource(self)

    def _check_step(self, world: World) -> None:
        if not (self._is_advancing or self._is_closed):
            raise InvalidState(
                "a Network takes this world's steps: call network.advance(), or install it on the Game"
            )

    @property
    def is_closed(self) -> bool:
        """Whether it has ended, by `close` or by an error. The world then steps by itself again."""
        return self._is_closed

    @property
    def player(self) -> int | None:
        """This machine's number. It is None for a spectator, and until the host has given one."""
        return self._peer.player

    @property
    def present(self) -> tuple[int, ...]:
        """The numbers of those who take part in this tick. It is the same on every machine."""
        return timeline.present if (timeline := self._peer.timeline) else ()

    @property
    def tick(self) -> int:
        """How many ticks are complete, with those that rest on a prediction."""
        return timeline.tick if (timeline := self._peer.timeline) else 0

    @property
    def confirmed(self) -> int:
        """How many of those had everyone's true input, and are final."""
        return timeline.confirmed if (timeline := self._peer.timeline) else 0

    @property
    def confirmed_hash(self) -> str:
        """Of the state after `confirmed` ticks, without what is each machine's own."""
        return f"{timeline.digest(timeline.confirmed):016x}" if (timeline := self._peer.timeline) else ""

    @property
    def waiting(self) -> str:
        """Why the game stands still, such as "waiting for player 2"; or "" if it does not."""
        return self._waiting

    @property
    def fraction(self) -> float:
        """As a `Pacer`'s: how much of the next tick has gone by."""
        return min(self._owed, _ALMOST_ONE)

    @property
    def port(self) -> int:
        """This machine's own. A host that asks for port 0 is given a free one."""
        return self._transport.port if self._transport else 0

    @property
    def desyncs(self) -> list[Mismatch]:
        """For the host, how each guest that it dropped for being out of step differed."""
        return list(self._peer.desyncs)

    @property
    def statistics(self) -> dict[str, int]:
        """So far: "repeated" steps, "dropped" packets, and the bytes "sent" and "received" on the wire."""
        timeline, transport = self._peer.timeline, self._transport
        return {
            "repeated": timeline.repeated if timeline else 0,
            "dropped": self._peer.dropped,
            "sent": transport.bytes_sent if transport else 0,
            "received": transport.bytes_received if transport else 0,
        }

    def _begin(self, dt: float) -> None:
        if self._simulation is not None:
            self._simulation.cross_barrier()
        if (simulation := self._simulation) is None or not simulation.world.has_resource(Input):
            raise InvalidState(
                "install the Network, and an sr.Input with the game's actions, on a world first"
            )
        options, world = self._options, simulation.world
        actions = SharedActions(world.resource(Input), options.get("actions"), options.get("values", {}))
        facts = {
            "game": str(options.get("game", simulation.name)),
            "version": str(options.get("version", "")),
        }

        def description() -> dict[str, Any]:
            folder = options.get("files")
            return describe(world, folder, **facts, rate=round(1 / dt, 9), actions=actions.names)

        self._peer.begin(Match(simulation, actions, dt, self._unhashed, description))
        self._dt = dt

    def advance(self, seconds: float, dt: float = 1 / 60) -> int:
        """Exchange inputs, correct the world, and take the steps due after so many seconds. Returns how many.

        `sr.run`, a `Pacer` and a `Game` call it for you. It never blocks.
        """
        seconds, peer = checks.number("`seconds`", seconds, 0), self._peer
        if self._is_closed:
            raise InvalidState("this network game has ended")
        if not self._dt:
            self._begin(checks.number("`dt`", dt, 1e-4, 10))
        elif dt != self._dt:
            raise InvalidValue(f"a network game keeps one `dt`, which is {self._dt:g} and not {dt!r}")
        assert self._simulation is not None
        self._simulation.world.require_idle("advance a network game")
        self._is_advancing = True
        try:
            peer.receive()
            taken = self._take_steps(seconds)
            if self._is_closed:  # By the game, in a step.
                return taken
            peer.send()
            if self.confirmed != self.last_tick:
                peer.check_alive()
        except NetworkError:
            self.close()
            raise
        finally:
            self._is_advancing = False
        return taken

    def _take_steps(self, seconds: float) -> int:
        peer, simulation = self._peer, self._simulation
        assert simulation is not None
        due, self._owed = divmod(self._owed + seconds * peer.speed / self._dt + 1e-9, 1)
        wanted = min(int(due), _MOST_DUE) + min(peer.behind(), _MOST_EXTRA)
        last = math.inf if self.last_tick is None else self.last_tick
        if peer.timeline and not isinstance(peer, SyncTest):
            peer.timeline.watched = self.watched if None in (self.watched, peer.player) else peer.player
        for taken in range(wanted):
            self._waiting = peer.obstacle()
            if self._waiting or self.tick >= last or self._is_closed or simulation.has_ended:
                self._owed = 1.0  # The next step is due as soon as it can be taken.
                return taken
            peer.step(taken == wanted - 1)
        return wanted

    def close(self) -> None:
        """Leave the game, after a few seconds at most for the others to get what they lack."""
        was_closed, self._is_closed = self._is_closed, True
        if self._peer.timeline and not was_closed:
            if self._transport is None:
                self._peer.leave()
            self._peer.timeline.abandon()
        if was_closed or (transport := self._transport) is None:
            return
        peer, deadline = self._peer, transport.now() + _LINGER
        try:
            while self._dt and not peer.has_delivered() and transport.now() < deadline:
                peer.hear()
                peer.send()
                transport.wait()
        finally:
            peer.leave()
            transport.close()


def use_simulation(network: Network, simulation: Simulation) -> None:
    """For a `Game`, before it installs the network on its first world."""
    if network._simulation is not None:
        raise InvalidState("this Network is already installed")
    network._simulation = simulation
