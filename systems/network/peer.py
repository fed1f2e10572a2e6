"""What the host, a guest and the sync test share: a timeline, and a player who feeds it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from serried.systems.input import Reader
from serried.systems.network.actions import AT_REST, SharedActions
from serried.systems.network.differences import Mismatch
from serried.systems.network.simulation import Simulation
from serried.systems.network.timeline import Timeline

SEND_INTERVAL = 1 / 30  # More often, and the packets' own heads would be most of the traffic.
KEPT_FOR_DESYNCS = 120  # Ticks. A desync that is found later than this is named by its tick alone.
MAX_BACKLOG = 1 << 14  # The ticks by which a joiner or a spectator may be behind.


class Match(NamedTuple):
    """What this machine brings, once its world is ready."""

    simulation: Simulation
    actions: SharedActions
    dt: float
    unhashed: Collection[str]
    description: Callable[[], dict[str, Any]]


def names_of(players: list[int]) -> str:
    return f"player{'s' * (len(players) > 1)} {', '.join(map(str, players))}"


def digest_bytes(digest: int) -> bytes:
    return (digest >> 32).to_bytes(4, "little")


class Peer:
    timeline: Timeline | None = None
    player: int | None = None
    speed = 1.0  # Of its clock.
    dropped = 0

    def __init__(self) -> None:
        self.desyncs: list[Mismatch] = []

    def begin(self, match: Match) -> None:
        raise NotImplementedError

    def receive(self) -> None:
        """Take in what has arrived, and correct the world by it."""

    def hear(self) -> None:
        """Take in only what the others have acknowledged, and leave the world alone."""

    def send(self) -> None:
        """If it is time to."""

    def obstacle(self) -> str:
        """Why the next step cannot be taken, if it cannot."""
        assert self.timeline is not None
        return f"waiting for {names_of(awaited)}" if (awaited := self.timeline.awaited()) else ""

    def behind(self) -> int:
        """How many steps it should take besides those that its clock calls for."""
        return 0

    def step(self, is_drawn: bool) -> None:
        raise NotImplementedError

    def check_alive(self) -> None:
        """Raise if the game cannot go on."""

    def has_delivered(self) -> bool:
        """Whether the others have all that they need from this machine to get as far as it has."""
        return True

    def leave(self) -> None:
        """Tell the others."""

    def _feed(self, player: int, reader: Reader | None) -> None:
        """What the devices did in the last step is the input for a later one."""
        assert self.timeline is not None
        timeline, stream = self.timeline, self.timeline.streams[player]
        if stream.end < (end := timeline.tick + timeline.rules.delay):
            stream.fill(end - 1, AT_REST)
            stream.append(AT_REST if reader is None else timeline.actions.sample(reader))
