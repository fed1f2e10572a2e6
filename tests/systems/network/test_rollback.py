import random

import numpy as np
import pytest

import serried as sr
from serried.systems.network import wire
from serried.systems.network.errors import Malformed
from tests.systems.network.links import DT, Air, Attendance, Skater, Table, fidget, rink


def skaters(world):
    return world.read(np.sort(world.query(Skater).ids()), Skater)


@pytest.mark.parametrize("players", [2, 8])
def test_a_game_over_a_bad_link_ends_as_the_same_inputs_do_with_none(players):
    worlds, delay = [rink(players) for _ in range(players)], 2
    table = Table(worlds[0], players=players, delay=delay)
    networks = [table.host, *(table.join(each) for each in worlds[1:])]
    dice, pushes, shots = random.Random(players), np.zeros((players, 400)), np.zeros((players, 400), int)

    for number, world in enumerate(worlds):

        def note_and_fidget(world, number=number):
            """What the devices held in a step is the input `delay` steps later."""
            if not world.is_replaying:
                devices, tick = world.resource(sr.Input), world.step_count - 1 + delay
                pushes[number, tick] = devices.down(sr.Key.D) - devices.down(sr.Key.A)
                shots[number, tick] = devices.started(sr.Key.SPACE)
                fidget(devices, dice)

        world.hooks.after_step.append(note_and_fidget)
    table.play(900 // (players + 2), fidgets=False)
    assert len(table.finish()) == 1 and [each.player for each in networks] == list(range(players))
    last = table.host.tick
    assert last > 60 and all(each.statistics["repeated"] > 20 for each in networks)
    for world in worlds:
        assert skaters(world).place.tolist() == pushes[:, :last].sum(axis=1).tolist()
        assert skaters(world).shots.tolist() == shots[:, :last].sum(axis=1).tolist()
        assert world.state_hash() == worlds[0].state_hash()


def test_a_late_joiner_and_a_spectator_catch_up_and_one_who_crashed_comes_back():
    table = Table(rink(3), players=3, start_with=2)
    first = table.join(rink(3))
    table.play(50)
    assert table.host.present == (0, 1)
    late, watcher = table.join(rink(3)), table.join(rink(3), spectate=True)
    table.play(70)
    assert (late.player, watcher.player, watcher.present) == (2, None, (0, 1, 2))
    del table.seated[first]
    table.play(40)
    assert table.host.waiting == late.waiting == "waiting for player 1"
    assert table.host.tick - table.host.confirmed == 12
    again = table.join(rink(3))
    table.play(190)
    assert again.player == 1 and len(table.finish()) == 1 and watcher.statistics["repeated"] == 0
    seen = {
        (each.joins, each.leaves, each.when)
        for each in (w.resource(Attendance) for w in table.seated.values())
    }
    assert len(seen) == 1 and seen.pop()[:2] == (4, 1)


def test_a_stall_of_ten_seconds_is_waited_out_with_nothing_piling_up_and_a_longer_one_is_not():
    table = Table(rink())
    guest = table.join(rink())
    table.play(30)
    table.play(600, table.host)
    assert table.host.waiting == "waiting for player 1" and table.host.tick < 50
    table.play(60)
    assert table.host.tick > 70 and not table.host.waiting and table.host.present == (0, 1)
    table.air.run(1)
    table.play(20, table.host)
    table.air.run(61)
    table.play(20, table.host)
    assert table.host.present == (0,)
    with pytest.raises(sr.NetworkError, match="held the game up for 60 seconds"):
        table.play(30)
    assert guest.is_closed


@pytest.mark.parametrize("speed", [1.03, 0.97])
def test_a_clock_that_runs_fast_or_slow_stays_with_the_hosts(speed):
    table = Table(rink(), Air(loss=0))
    table.speeds[guest := table.join(rink())] = speed
    table.play(600, fidgets=False)
    assert abs(guest.tick - table.host.tick) <= 3 and table.host.tick > 580


def extra(world: sr.World) -> None:
    pass


def with_ground(height):
    world = rink()
    world.spawn(sr.Transform, sr.Terrain(sr.Heightmap(np.full((2, 2), height))))
    return world


@pytest.mark.parametrize(
    ("world", "options", "reason"),
    [
        (lambda: with_ground(0), {"game": "golf"}, "the game differs: the host has '', and you have 'golf'"),
        (lambda: with_ground(0), {"version": "2"}, "the game's version differs"),
        (lambda: with_ground(0), {"actions": ["fire"]}, "the list of actions differs"),
        (lambda: rink(2, extra), {}, "the system 'extra' is only yours"),
        (lambda: with_ground(1), {}, "the asset 'Heightmap' differs"),
        (lambda: with_ground(0), {"player": 5}, "number is from 1 to 1"),
    ],
)
def test_another_game_is_refused_at_the_door_with_the_reason(world, options, reason):
    table = Table(with_ground(0))
    table.join(world(), **options)
    with pytest.raises(sr.NetworkError, match=reason):
        table.play(20)
    assert table.host.waiting == "waiting for 1 more to join"


def test_files_are_compared_whatever_their_line_ends_and_a_full_game_says_so(tmp_path):
    for name, text in {"host": b"a\nb", "same": b"a\r\nb", "other": b"a\nc"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "level.txt").write_bytes(text)
    table = Table(rink(), files=tmp_path / "host")
    table.join(rink(), files=tmp_path / "same")
    for folder, reason in ("other", r"the file 'level\.txt' differs"), ("same", "the game is full"):
        refused = table.join(rink(), files=tmp_path / folder)
        with pytest.raises(sr.NetworkError, match=reason):
            table.play(270, fidgets=False)
        del table.seated[refused]
    assert table.host.present == (0, 1)


def test_a_desync_is_named_by_its_first_tick_entity_and_field_and_the_rest_play_on():
    def cheat(world: sr.World, time: sr.Time) -> None:
        if world is odd and time.step == 25:
            world.get(victim, Skater).shots += 7

    table, odd = Table(rink(3, cheat), players=3), rink(3, cheat)
    victim = int(odd.query(Skater).ids()[1])
    bad, _ = table.join(odd), table.join(rink(3, cheat))
    with pytest.raises(sr.Desync, match=r"step 25: entity 1v1 differs in Skater\.shots") as caught:
        table.play(90)
    assert caught.value.mismatch[:4] == (25, victim, "Skater", "shots")
    del table.seated[bad]
    table.play(40)
    assert table.host.desyncs == [caught.value.mismatch] and table.host.present == (0, 2)
    assert len(table.finish()) == 1


def test_the_sync_test_passes_a_sound_game_and_finds_hidden_state():
    calls = []

    def count_globally(skater: Skater, time: sr.Time) -> None:
        if time.step == 12:
            calls.append(1)
            skater.shots += len(calls)

    def read_a_key(skater: Skater, devices: sr.Input) -> None:
        skater.place += devices.down(sr.Key.D)

    def run(*systems):
        world, dice = rink(2, *systems), random.Random(1)
        world.install(network := sr.Network.sync_test(ticks=4))
        for _ in range(40):
            fidget(world.resource(sr.Input), dice)
            network.advance(DT)
        return network

    assert run().statistics["repeated"] == 1 + 2 + 3 + 37 * 4
    with pytest.raises(sr.Desync, match=r"step 12: entity 0v1 differs in Skater\.shots"):
        run(count_globally)
    with pytest.raises(sr.Desync, match=r"Skater\.place"):
        run(read_a_key)


def test_values_and_sticks_travel_and_each_machine_shows_its_own_camera():
    aims = []

    def aim(world: sr.World, devices: sr.Input) -> None:
        aims[:] = [tuple(devices.vector("aim", pad=1)), devices.axis("lean")]

    worlds = rink(2, aim), rink(2, aim)
    for world in worlds:
        world.install(sr.Cameras())
        for entity in world.query(sr.Player).ids().tolist():
            world.write(entity, sr.Player(camera=world.spawn(sr.Camera, sr.Listener)))
    table = Table(worlds[0], values={"aim": lambda: 0})
    table.join(worlds[1], values={"aim": lambda: (1234.5, -2)})
    worlds[1].resource(sr.Input).tilt(sr.GamepadAxis.LEFT_X, -0.575)
    table.play(40, fidgets=False)
    assert len(table.finish()) == 1 and aims == [(1234.5, -2), pytest.approx(-0.5, abs=0.005)]
    for number, world in enumerate(worlds):
        cameras = np.sort(world.query(sr.Camera).ids())
        assert (world.read(cameras, sr.Camera).window == 0).tolist() == [number == 0, number == 1]
        assert world.query(sr.Listener).ids().tolist() == [cameras[number]]


def test_a_guest_cannot_move_another_player_or_send_the_future_or_an_impossible_value():
    table = Table(host := rink(3), Air(loss=0), players=3)
    table.join(rink(3))
    line, _ = table.wire, table.join(rink(3))
    table.play(30, fidgets=False)
    pushing, tick = bytes([1, 2, 8, 127]), table.host.tick

    def forge(stream, first, frame):
        (data,) = wire.packet_bytes(
            wire.InputPacket(tick, 0, -1, [0] * 4, [wire.Run(stream, first, [frame] * 40)])
        )
        line.send_datagram(data)

    for stream, frame in (
        (0, pushing),
        (2, pushing),
        (1, b""),
        (1, bytes([1, 2, 8, 128])),
        (1, bytes([1, 9, 1])),
    ):
        forge(stream, tick - 10, frame)
    forge(1, tick + 1000, pushing)
    table.play(60, fidgets=False)
    assert (
        table.host.statistics["dropped"] >= 5 and len(table.finish()) == 1 and not skaters(host).place.any()
    )


def damaged(data, dice):
    data = bytearray(data)
    for _ in range(dice.randrange(1, 4)):
        at = dice.randrange(len(data) + 1)
        data[at : at + dice.randrange(3)] = dice.choice(
            [b"", b"\xff" * dice.randrange(12), dice.randbytes(1)]
        )
    return bytes(data)


def test_the_parsers_return_what_was_written_and_refuse_the_rest():
    dice, refused = random.Random(0), 0
    for _ in range(1500):
        tick = dice.choice([0, 70, 1 << 33])
        size = dice.choice([5, 9, 48, 49])
        alike = [bytes(dice.choices([0, 255], [12, 1], k=size)) for _ in range(4)]
        items = dice.choices([b"", b"\0", dice.randbytes(size), *alike], k=dice.randrange(1, 9))
        runs = [
            wire.Run(stream, tick + dice.randrange(9), items) for stream in sorted(dice.sample(range(4), 2))
        ]
        packet = wire.InputPacket(
            tick, dice.randint(-99, 99), -1, [dice.randint(0, tick + 9) for _ in range(4)], runs
        )
        (data,) = wire.packet_bytes(packet)
        assert wire.parse_packet(data, 4) == packet
        message = wire.message_bytes("hello", dice.randbytes(5), tick=tick)
        for parse, given in (wire.parse_packet, data), (wire.parse_message, message):
            try:
                parse(damaged(given, dice), 4 if given is data else 5)
            except Malformed:
                refused += 1
    assert 1500 < refused < 3000
    for bomb in wire.message_bytes("state", bytes(1 << 22)), b"\0\0\1\0" + b"[" * 65536:
        with pytest.raises(Malformed):
            wire.parse_message(bomb, 1000)


def test_packets_have_the_layout_of_version_1():
    items = [b"\0", b"\0", b"\1\2\x08\x7f", b"\1\2\x09\x7e"]
    packet = wire.InputPacket(300, -5, -1, [299, 303], [wire.Run(1, 298, items)])
    head = "d804 09 01 01 06 02 03 08 0200 01 08 0102087f"
    assert wire.packet_bytes(packet) == [bytes.fromhex(f"{head} 19 097e")]
    with pytest.raises(Malformed, match="out of range"):  # A change to the fifth byte of four.
        wire.parse_packet(bytes.fromhex(f"{head} 21 00"), 2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("victim", ["host", "guest"])
def test_a_peer_that_sends_rubbish_can_only_end_its_own_connection(victim, seed):
    table, dice = Table(rink(), start_with=1), random.Random(seed)
    table.play(5)
    for _ in range(4):
        guest = table.join(rink())
        line = table.wire if victim == "host" else table.wire.other
        for name, chance in ("send_datagram", 0.5), ("send_message", 0.3):
            send = getattr(line, name)
            setattr(line, name, lambda d, s=send, c=chance: s(damaged(d, dice) if dice.random() < c else d))
        try:
            table.play(45)
        except sr.NetworkError:
            assert guest.is_closed
        table.wire.end("the test is over")
        del table.seated[guest]
        table.play(5)
    before = table.host.tick
    table.play(40)
    assert table.host.tick == before + 40


def test_a_flood_of_packets_is_dropped():
    table = Table(rink(), Air(loss=0))
    table.join(rink())
    table.play(20)
    (data,) = wire.packet_bytes(wire.InputPacket(0, 0, -1, [0] * 3, []))
    for _ in range(10):
        table.wire.other.datagrams.extend([data] * 5000)
        table.play(1)
    table.play(20)
    assert 600 < table.host.statistics["dropped"] < 1280 and len(table.finish()) == 1


def test_a_pacer_steps_a_world_through_its_network_until_that_is_closed():
    world, pacer = rink(), sr.Pacer(rate=50)
    world.install(network := sr.Network.sync_test())
    assert (pacer.advance(world, 0.05), network.tick, pacer.fraction) == (2, 2, pytest.approx(0.5))
    network.close()
    assert (pacer.advance(world, 0.02), network.tick, world.step_count) == (1, 2, 3)


def test_mistakes_are_named():
    world = rink()
    with pytest.raises(sr.SerriedError, match="must end in a port"):
        sr.Network.join("127.0.0.1", "code")
    with pytest.raises(sr.SerriedError, match="code must not be empty"):
        sr.Network.host(0, " ", address="127.0.0.1")
    with pytest.raises(sr.SerriedError, match="Did you mean 'version'"):
        sr.Network.sync_test(verson="1")
    with pytest.raises(sr.SerriedError, match="install the Network"):
        sr.Network.sync_test().advance(1)
    world.install(network := sr.Network.sync_test(actions=["fire"]))
    with pytest.raises(sr.SerriedError, match=r"call network\.advance"):
        world.step()
    with pytest.raises(sr.SerriedError, match="'push' is not among them"):
        network.advance(DT)
