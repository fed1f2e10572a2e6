"""The real transport, on sockets in memory and on loopback."""

import random
import time

import pytest

import serried as sr
from benchmarks.features import network as benchmark
from serried.systems.network.guest import Guest
from serried.systems.network.host import Host
from serried.systems.network.timeline import Rules
from tests.systems.network.links import DT, Air, Socket, fidget, rink

pytest.importorskip("aioquic")
pytest.importorskip("spake2")

from serried.systems.network import handshake, quic, quic_connection

HOST, MIDDLE = ("127.0.0.1", 1), ("127.0.0.1", 2)


class Street:
    def __init__(self, **weather):
        self.air, self.sockets, self.ends = Air(**{"loss": 0, "delay": 0.01, "jitter": 0, **weather}), {}, []
        self.host = self.open(HOST, "tiger lily")

    def open(self, address, code, host=None):
        link = Socket(self.air, self.sockets, address, host)
        self.ends.append(quic.QuicTransport(link, code, 10, host, lambda: self.air.now))
        return self.ends[-1]

    def run(self, seconds, until=lambda: False):
        for _ in range(round(seconds / 0.02)):
            self.air.run(0.02)
            for each in self.ends:
                each.poll()
                each.flush()
            if until():
                return

    def dial(self, code, host=HOST):
        guest = self.open(("127.0.0.1", 10 + len(self.sockets)), code, host)
        self.run(25, lambda: guest.arrivals)
        return guest.arrivals.popleft()


def test_messages_cross_a_bad_link_whole_and_neither_they_nor_the_code_can_be_read():
    street = Street(loss=0.1, delay=0.075, jitter=0.03)
    near, secret = street.dial(" tiger lily"), b"attack at dawn" + random.Random(0).randbytes(60_000)
    far = street.host.arrivals.popleft()
    far.send_message(secret)
    far.end("that is all")
    street.run(9, lambda: near.ended)
    assert list(near.messages) == [secret] and near.ended == "that is all"
    sent = [data for each in street.sockets.values() for data in each.sent]
    assert max(map(len, sent)) <= 1200 and not any(b"tiger" in each or b"attack" in each for each in sent)


def test_wrong_codes_are_refused_and_then_so_is_every_guess_for_a_while():
    street = Street()
    assert [street.dial(f"guess {n}").ended for n in range(5)] == ["the code is wrong"] * 5
    assert "too many wrong codes" in street.dial("tiger lily").ended and not street.host.arrivals
    street.air.run(11)
    assert street.dial("tiger lily").ended == "" and len(street.host.arrivals) == 1


def test_a_host_that_does_not_know_the_code_is_found_out():
    street = Street()
    street.open(MIDDLE, "a guess")._judge = lambda site, is_right: ""
    assert street.dial("tiger lily", MIDDLE).ended == "the host does not know the code"


def test_someone_in_the_middle_who_passes_the_handshake_on_is_found_out():
    """Each leg of TLS is sound by itself, and the two ends have the same code."""
    hosts, middles = (handshake.new_certificate()[0] for _ in range(2))
    for seen, is_accepted in (hosts, True), (middles, False):
        host, guest = (
            handshake.CodeCheck("tiger lily", hosts, True),
            handshake.CodeCheck("tiger lily", seen, False),
        )
        host.take_offer(guest.offer)
        guest.take_offer(host.offer)
        assert host.accepts(guest.proof) == guest.accepts(host.proof) == is_accepted
        assert not guest.accepts(guest.proof)


def test_the_hosts_certificate_is_of_no_use_without_its_key():
    street = Street()
    street.open(MIDDLE, "tiger lily")._configuration.certificate = street.host._configuration.certificate
    assert street.dial("tiger lily", MIDDLE).ended and not street.ends[1].arrivals


@pytest.mark.parametrize("kind", ["data first", "too long", "bad offer", "silence"])
def test_a_stranger_who_skips_the_handshake_gets_nowhere_and_is_forgotten(kind, monkeypatch):
    def misbehave(self, _, offer, send=quic_connection.PeerConnection._send):
        if self._judge is None and kind != "silence":
            send(
                self,
                *{
                    "data first": (2, b"{}"),
                    "too long": (0, bytes(9000)),
                    "bad offer": (0, b"A" + b"\2" * 32),
                }[kind],
            )

    monkeypatch.setattr(quic_connection.PeerConnection, "_send", misbehave)
    street = Street()
    assert street.dial("tiger lily").ended
    street.run(1)
    assert not street.host.arrivals and not street.host._connections


def test_noise_and_replayed_packets_leave_a_connection_working_and_keep_nothing():
    street, dice = Street(), random.Random(0)
    near, host = street.dial("tiger lily"), street.sockets[HOST]
    far, guest = street.host.arrivals.popleft(), list(street.sockets.values())[-1]
    for port in range(100, 1600):
        data = bytearray(dice.choice([*guest.sent, dice.randbytes(dice.choice([0, 9, 1200]))]))
        for _ in range(dice.randrange(3) * bool(data)):
            data[dice.randrange(min(len(data), 60))] = dice.randrange(256)
        host.inbox.append((bytes(data), dice.choice([guest.address, ("127.0.0.1", port)])))
    street.run(0.1)
    near.send_datagram(b"still here")
    street.run(0.1)
    assert list(far.datagrams) == [b"still here"] and len(street.host._connections) == 1


def test_a_silent_peer_times_out_with_no_queue_and_an_absent_host_is_reported():
    street = Street()
    street.dial("tiger lily")
    far, _ = street.host.arrivals.popleft(), street.ends.pop()
    for _ in range(110):
        for _ in range(10):
            far.send_datagram(bytes(1000))
        street.run(0.1)
    assert far.ended == "nothing has been heard from the other end" and len(far.quic._datagrams_pending) < 30
    assert "no host answers" in street.dial("tiger lily", MIDDLE).ended


def test_three_play_on_loopback_to_one_hash_and_hear_when_the_host_leaves():
    host = sr.Network.host(0, "tiger lily", players=3, address="127.0.0.1")
    with host, sr.Network.join(place := f"127.0.0.1:{host.port}", "tiger lily") as one:
        with pytest.raises(sr.NetworkError, match="cannot listen"):
            sr.Network.host(host.port, "tiger lily", address="127.0.0.1")
        with sr.Network.join(place, "tiger lily") as two:
            worlds, dice, deadline = (
                {each: rink(3) for each in (host, one, two)},
                random.Random(0),
                time.time() + 60,
            )
            for network, world in worlds.items():
                world.install(network)
                network.last_tick = 60
            while min(each.confirmed for each in worlds) < 60 and time.time() < deadline:
                for network, world in worlds.items():
                    fidget(world.resource(sr.Input), dice)
                    network.advance(DT)
                time.sleep(0.004)
            assert {(each.confirmed, each.confirmed_hash) for each in worlds} == {(60, host.confirmed_hash)}
            for _ in range(4):  # For the acknowledgements.
                time.sleep(0.04)
                for network in worlds:
                    network.advance(0)
            one.close()
            host.close()
            two.last_tick = None
            with pytest.raises(sr.NetworkError, match="the host has left"):
                for _ in range(20):
                    two.advance(DT)


def test_four_processes_end_with_one_hash_over_a_bad_link_though_one_is_killed():
    lines, _ = benchmark.match(420)
    ends = {line.partition(", with ")[2] for line in lines}
    assert len(ends) == 1 and ends.pop().startswith("4 present: tick 420 hash "), lines


def test_a_guest_among_four_uses_under_10_kb_a_second_in_all_from_its_first_packet():
    """By the link's own clock, so that the figure does not depend on how busy this machine is."""
    street = Street(delay=benchmark.ONE_WAY, jitter=benchmark.JITTER, loss=benchmark.LOSS)
    ends = [street.host, *(street.open(("127.0.0.1", 10 + n), "tiger lily", HOST) for n in range(3))]
    games, dice, start = [], random.Random(0), street.air.now
    for number, end in enumerate(ends):
        peer = Guest(end, number, False) if number else Host(end, Rules(4, 4, 20), 4, 0)
        (world := benchmark.pit()).install(network := sr.Network(lambda made=(peer, end): made, {}))
        games.append((network, world.resource(sr.Input)))
    while street.air.now < start + 8:
        street.air.run(DT)
        for number, (network, keys) in enumerate(games):
            network.advance(DT)
            benchmark.work_controls(keys, number, network.tick, dice)
    for network, _ in games[1:]:
        used = network.statistics["sent"] + network.statistics["received"] / (1 - benchmark.LOSS)
        assert network.confirmed > 300 and len(network.present) == 4 and used / 8 < 10_000


def test_a_game_that_is_busy_and_sends_nothing_is_still_heard():
    street = Street()
    street.dial("tiger lily")
    far = street.host.arrivals.popleft()
    for _ in range(30):
        far.send_datagram(b"inputs")
        street.run(0.4)
    assert not (far.ended or far.datagrams) and street.air.now - far.heard < 1
