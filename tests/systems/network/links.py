"""A game to play, and networks in memory with a clock of their own: with no QUIC, and under it."""

import collections
import heapq
import itertools
import random

import serried as sr
from serried.systems.network.guest import Guest
from serried.systems.network.host import Host
from serried.systems.network.timeline import Rules

BINDINGS = {"push": {"negative": "A", "positive": "D"}, "fire": "Space", "lean": "Gamepad.LeftX"}
DT = 1 / 60


@sr.component
class Skater:
    place: sr.f32 = 0.0
    shots: sr.i32 = 0


@sr.component
class Puck:
    life: sr.i32 = 9


@sr.resource
class Attendance:
    """A checksum of who came and went at which tick."""

    joins: sr.i64 = 0
    leaves: sr.i64 = 0
    when: sr.i64 = 0


def skate(world: sr.World, devices: sr.Input) -> None:
    for entity in world.query(Skater).ids().tolist():
        keys, skater = devices.of(world.get(entity, sr.Player)), world.get(entity, Skater)
        skater.place += keys.axis("push") + keys.axis("lean")
        if keys.started("fire"):
            skater.shots += 1
            world.spawn(Puck)


def melt(ids: sr.EntityId, puck: Puck, commands: sr.Commands) -> None:
    puck.life -= 1
    commands.despawn(ids[puck.life == 0])


def take_register(
    joins: sr.Inbox[sr.PlayerJoined], leaves: sr.Inbox[sr.PlayerLeft], seen: Attendance, time: sr.Time
) -> None:
    seen.joins, seen.leaves = seen.joins + len(joins), seen.leaves + len(leaves)
    seen.when += time.step * (len(joins) + 1000 * len(leaves))


def rink(players=2, *systems):
    world = sr.World(threads=1)
    world.install(sr.Input(BINDINGS))
    world.spawn_batch(players, Skater, sr.Player(list(range(players))))
    for each in skate, melt, take_register, *systems:
        world.add_system(each)
    return world


def fidget(devices, dice):
    """Returns whether it fired."""
    if dice.random() < 0.15:
        dice.choice([devices.press, devices.release])(dice.choice([sr.Key.A, sr.Key.D]))
    if fires := dice.random() < 0.05:
        devices.tap(sr.Key.SPACE)
    return fires


class Air:
    """It delays, drops, doubles and reorders. The times are one way."""

    def __init__(self, seed=0, delay=0.04, jitter=0.015, loss=0.1):
        self.now, self.dice, self.delay, self.jitter, self.loss = (
            1.0,
            random.Random(seed),
            delay,
            jitter,
            loss,
        )
        self._flying, self._order = [], itertools.count()
        self.while_waiting = []

    def carry(self, deliver, data, is_sure=False):
        copies = 1 if is_sure else (self.dice.random() >= self.loss) * (1 + (self.dice.random() < 0.05))
        for _ in range(copies):
            when = self.now + self.delay + (0 if is_sure else self.dice.uniform(-1, 1) * self.jitter)
            heapq.heappush(self._flying, (when, next(self._order), deliver, data))

    def run(self, seconds):
        self.now += seconds
        while self._flying and self._flying[0][0] <= self.now:
            _, _, deliver, data = heapq.heappop(self._flying)
            deliver(data)


class Wire:
    """One end of a `Connection`."""

    def __init__(self, air):
        self.air, self.other, self.ended, self.heard = air, None, "", air.now
        self.datagrams, self.messages = collections.deque(maxlen=128), collections.deque()

    def _hear(self, data):
        self.datagrams.append(data)
        self.heard = self.air.now

    def send_datagram(self, data):
        assert len(data) <= 1100
        if not self.ended:
            self.air.carry(self.other._hear, data)

    def send_message(self, data):
        self.air.carry(self.other.messages.append, data, is_sure=True)

    def end(self, reason):
        if not self.ended:
            self.ended = reason
            self.air.carry(
                lambda why: setattr(self.other, "ended", self.other.ended or why), reason, is_sure=True
            )


class Station:
    """A `Transport`."""

    port = bytes_sent = bytes_received = 0

    def __init__(self, air):
        self.air, self.arrivals = air, collections.deque()

    def now(self):
        return self.air.now

    def wait(self):
        self.air.run(DT)
        for each in self.air.while_waiting:
            each()

    def poll(self):
        pass

    flush = close = poll


class Table:
    """A host, and the guests that sit down with it."""

    def __init__(self, target, air=None, players=2, start_with=None, delay=2, max_rollback=12, **options):
        self.air, self.dice = air or Air(), random.Random(5)
        self.station = Station(self.air)
        peer = Host(self.station, Rules(players, delay, max_rollback), start_with or players, 1)
        self.seated, self.speeds = {}, {}
        self.host = self._seat(target, peer, self.station, options)

    def _seat(self, target, peer, station, options):
        target.install(network := sr.Network(lambda: (peer, station), options))
        self.seated[network] = target
        return network

    def join(self, target, player=None, spectate=False, **options):
        station, near, far = Station(self.air), Wire(self.air), Wire(self.air)
        near.other, far.other, self.wire = far, near, near
        station.arrivals.append(near)
        self.station.arrivals.append(far)
        return self._seat(target, Guest(station, player, spectate), station, options)

    def play(self, frames, *only, fidgets=True):
        for _ in range(frames):
            self.air.run(DT)
            for network in only or list(self.seated):
                target = self.seated[network]
                if fidgets:
                    fidget(
                        target.input if isinstance(target, sr.Game) else target.resource(sr.Input), self.dice
                    )
                if isinstance(target, sr.Game):
                    target.tick()
                else:
                    network.advance(DT * self.speeds.get(network, 1))

    def finish(self):
        """Bring everyone to one confirmed tick, and return their hashes."""
        last = max(each.tick for each in self.seated) + 5
        for each in self.seated:
            each.last_tick = last
        for _ in range(300):
            self.play(1, fidgets=False)
            if all(each.confirmed == last for each in self.seated):
                return {each.confirmed_hash for each in self.seated}
        raise AssertionError(list(self.seated))


class Socket:
    """As much of a UDP socket as `QuicTransport` uses."""

    def __init__(self, air, sockets, address, peer=None):
        self.air, self.sockets, self.address, self.peer = air, sockets, address, peer
        self.inbox, self.sent, sockets[address] = collections.deque(), [], self

    def getsockname(self):
        return self.address

    def recvfrom(self, size):
        if not self.inbox:
            raise BlockingIOError
        return self.inbox.popleft()

    def sendto(self, data, address):
        self.sent.append(data)
        if address in self.sockets:
            self.air.carry(self.sockets[address].inbox.append, (data, self.address))

    def send(self, data):
        self.sendto(data, self.peer)

    def close(self):
        pass
