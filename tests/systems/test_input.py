import json
from pathlib import Path

import numpy as np
import pytest

import serried as sr
from serried import GamepadAxis, GamepadButton, Key, MouseButton

HERE = Path(__file__).parent
TOML = """version = 1

[actions]
jump = ["Space", "Gamepad.A"]
steer = [{ negative = "A", positive = "D" }, "Gamepad.LeftX"]
move = [{ up = "W", down = "S", left = "A", right = "D" }, "Gamepad.LeftStick"]
look = ["Mouse.Move", { x = "Gamepad.RightX", y = "-Gamepad.RightY", scale = 10 }]
fire = "Gamepad.RightTrigger"
back = "-Mouse.Wheel"

[schemes.second]
jump = "Enter"
"""


class Rig:
    def __init__(self, *arguments, **options):
        self.world, self.input = sr.World(), sr.Input(*arguments, **options)
        self.world.install(self.input)

    def states(self, what, reader=None):
        self.world.step()
        return "".join(
            word[0] for word in ("started", "down", "released") if getattr(reader or self.input, word)(what)
        )


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "keys.toml").write_text(TOML)
    return Rig(tmp_path / "keys.toml")


@pytest.mark.parametrize("button", [Key.Q, MouseButton.RIGHT, GamepadButton.START])
def test_edges_follow_a_plain_model_whatever_comes_between_steps(button):
    rig, rng, is_down = Rig(), np.random.default_rng(0), False
    for _ in range(200):
        started = released = False
        for presses in rng.random(rng.integers(4)) < 0.5:
            (rig.input.press if presses else rig.input.release)(button)
            started, released, is_down = (
                started or (presses and not is_down),
                released or (is_down and not presses),
                presses,
            )
        assert rig.states(button) == "s" * int(started) + "d" * int(is_down) + "r" * int(released)


def test_an_action_is_down_from_its_first_control_to_its_last(rig):
    keys, seen = rig.input, []
    for act, button in (
        (keys.press, Key.SPACE),
        (keys.press, GamepadButton.A),
        (keys.release, Key.SPACE),
        (keys.release, GamepadButton.A),
        (keys.tap, Key.SPACE),
    ):
        act(button)
        seen.append(rig.states("JUMP"))
    assert seen == ["sd", "d", "d", "r", "sr"]


def test_sticks_have_a_round_dead_zone_and_reach_one(rig):
    for tilt, expected in (
        ((0.1, 0.1), (0, 0)),
        ((0.575, 0), (0.5, 0)),
        ((0.6, -0.8), (0.6, -0.8)),
        ((1, 1), (0.5**0.5,) * 2),
    ):
        rig.input.tilt(GamepadAxis.LEFT_X, tilt[0], pad=2)
        rig.input.tilt(GamepadAxis.LEFT_Y, tilt[1], pad=2)
        rig.world.step()
        assert tuple(rig.input.vector("move")) == pytest.approx(expected)
        assert rig.input.axis(GamepadAxis.LEFT_X, pad=0) == 0


def test_composites_cancel_and_keep_diagonals_at_length_one(rig):
    for key in Key.W, Key.A:
        rig.input.press(key)
    rig.world.step()
    assert (
        tuple(rig.input.vector("move")) == pytest.approx((-(0.5**0.5), 0.5**0.5))
        and rig.input.axis("steer") == -1
    )
    rig.input.press(Key.D)
    rig.world.step()
    assert rig.input.vector("move") == (0, 1)


def test_a_trigger_and_the_wheel_serve_as_buttons(rig):
    pulls = [
        (rig.input.tilt(GamepadAxis.RIGHT_TRIGGER, pull), rig.states("fire"))[1]
        for pull in (0.45, 0.55, 0.45, 0.3)
    ]
    assert pulls == ["", "sd", "d", "r"]
    assert [(rig.input.scroll(notches), rig.states("back"))[1] for notches in (1, -1)] == ["", "sr"]
    assert rig.input.wheel == (0, -1)


def test_the_mouse_moves_only_under_a_lock_that_a_click_takes(rig):
    keys = rig.input

    def movement():
        keys.move_mouse(3, 4)
        rig.world.step()
        return tuple(keys.mouse_movement)

    keys.tap(MouseButton.LEFT)
    assert movement() == (0, 0)
    keys.pointer_lock = True
    assert movement() == (0, 0)
    keys.tap(MouseButton.LEFT)
    assert movement() == (3, 4) and keys.vector("look") == (3, -4) and not keys.started(MouseButton.LEFT)
    keys.lose_focus()
    assert movement() == (0, 0) and not keys.is_pointer_locked


def test_each_player_reads_only_their_own_devices_and_scheme(rig):
    players = sr.Player(), sr.Player(scheme="second"), sr.Player(keyboard=False, gamepad=1)
    for button, pad, expected in (
        (Key.SPACE, 0, 0),
        (Key.ENTER, 0, 1),
        (GamepadButton.A, 1, 2),
        (GamepadButton.A, 0, None),
    ):
        rig.input.tap(button, pad)
        rig.world.step()
        assert [rig.input.of(each).started("jump") for each in players] == [at == expected for at in range(3)]


def test_rebinding_takes_effect_at_once_and_is_saved(rig, tmp_path):
    rig.input.tap(Key.DIGIT_1)
    rig.world.step()
    rig.input.bindings.bind("jump", *rig.input.all_started)
    assert rig.input.started("jump")
    rig.input.bindings.save(tmp_path / "mine.toml")
    assert (
        sr.Bindings.load(tmp_path / "mine.toml")
        == rig.input.bindings
        != sr.Bindings.load(tmp_path / "keys.toml")
    )
    with pytest.raises(KeyError, match="Did you mean 'jump'"):
        rig.input.down("jmup")


def test_every_control_survives_a_file(tmp_path):
    everything = sr.Bindings({"all": [*Key, *MouseButton, *GamepadButton, *GamepadAxis], 'é "odd"': []})
    everything.save(tmp_path / "all.toml")
    assert sr.Bindings.load(tmp_path / "all.toml") == everything


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "mess", [str.upper, str.lower, lambda text: text.replace("\n", " \t\r\n\r\n"), str.strip]
)
def test_a_bindings_file_reads_the_same_however_it_was_saved(tmp_path, encoding, mess):
    (tmp_path / "é keys.toml").write_bytes(mess(TOML).encode(encoding))
    assert sr.Bindings.load(tmp_path / "é keys.toml") == sr.Bindings.load(HERE / "version_1_bindings.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Space"', '"Spcae"', ":4: action 'jump'.*Did you mean 'Space'"),
        ('"Enter"', "7", ":12: action 'second/jump'"),
        ("negative", "negitive", ":5: .*Did you mean 'negative'"),
        ("[actions]", "[action]", ":3: .*Did you mean 'actions'"),
        ("version = 1", "version = 2", ":1: it has version 2"),
        ('fire = "', "fire = ", ":8: "),
        ('"Mouse.Move"', '"-Mouse.Move"', ":7: .*two axes"),
        ('positive = "D"', 'Negative = "D"', ":5: .*twice"),
        ('"Space"', '"-"', ":4: .*'Minus'"),
        ("back", "Jump", ":9: .*twice"),
        ('"Enter"', "[" * 5000, "deeply"),
    ],
)
def test_a_mistake_in_a_bindings_file_names_its_line(tmp_path, old, new, message):
    (tmp_path / "keys.toml").write_text(TOML.replace(old, new))
    with pytest.raises(sr.SerriedError, match=f"keys.toml.*{message}"):
        sr.Bindings.load(tmp_path / "keys.toml")


def observed(rig):
    rig.world.step()
    keys = rig.input
    return (
        keys.down(Key.W),
        keys.all_started,
        *keys.mouse_movement,
        *keys.mouse_position,
        keys.text,
        keys.axis(GamepadAxis.LEFT_X),
    )


def play(rig):
    keys = rig.input
    keys.pointer_lock = True
    keys.press(Key.W)
    keys.tilt(GamepadAxis.LEFT_X, 1, pad=1)
    rig.world.step()
    recording = keys.record()
    acts = [
        lambda: keys.point_mouse(5, 6),
        lambda: keys.tap(MouseButton.LEFT),
        lambda: (keys.move_mouse(0.1, 2), keys.type_text("é")),
        lambda: None,
        lambda: (keys.release(Key.W), keys.disconnect(1), keys.tap(Key.E)),
    ]
    return recording, [(act(), observed(rig))[1] for act in acts]


def test_a_recording_replays_the_same_and_shuts_out_the_real_devices(tmp_path):
    recording, seen = play(Rig())
    recording.save(tmp_path / "run.json")
    for path in tmp_path / "run.json", HERE / "version_1_recording.json":
        other = Rig()
        other.input.pointer_lock = True
        other.input.replay(sr.Recording.load(path))
        assert [(other.input.tap(Key.X), observed(other))[1] for _ in seen] == seen
        other.input.tap(Key.X)
        assert not other.input.is_replaying and other.states(Key.X) == "sr"


@pytest.mark.parametrize(
    ("old", "new"),
    [('"version": 1', '"version": 9'), ("87", "5"), ('"turn"', '"x"'), ("}", ""), ("0.1", "NaN")],
)
def test_a_damaged_recording_is_refused_by_name(tmp_path, old, new):
    (tmp_path / "run.json").write_text((HERE / "version_1_recording.json").read_text().replace(old, new))
    with pytest.raises(sr.SerriedError, match=r"run\.json"):
        sr.Recording.load(tmp_path / "run.json")


@pytest.mark.parametrize(
    "event",
    [
        [-1, "blur"],
        [5, "blur"],
        [0, "connect", 99],
        [0, "size", 0, 0],
        [0, "axis", 87, 0, 1.0],
        [0, "axis", 3000, 0, 9.0],
        [0, "press", -87, 0],
        [0, "press", 87, 3],
    ],
)
def test_an_event_that_no_device_could_send_is_refused(tmp_path, event):
    document = json.loads((HERE / "version_1_recording.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(document | {"events": [event]}))
    with pytest.raises(sr.SerriedError, match=rf"run\.json.*{event[1]}"):
        sr.Recording.load(tmp_path / "run.json")


def test_keys_go_by_their_common_names_too():
    common = sr.Bindings({"go": ["ArrowUp", "Left Arrow", "Spacebar", "Right Ctrl"]})
    (exact := sr.Bindings()).bind("go", [Key.UP, Key.LEFT, Key.SPACE, Key.RIGHT_CONTROL])
    assert common == exact


def test_a_binding_of_the_mouse_and_a_key_is_bounded_only_while_the_mouse_is_still():
    rig = Rig({"fly": {"up": "W", "right": "D", "x": "Mouse.WheelX"}})
    rig.input.press(Key.W)
    rig.input.press(Key.D)
    rig.world.step()
    assert sr.length(rig.input.vector("fly")) == pytest.approx(1)
    rig.input.scroll(0, x=4)
    rig.world.step()
    assert rig.input.vector("fly") == (5, 1)


def test_timers_on_any_entity_send_messages():
    world = sr.World()
    world.install(sr.Timers())
    inbox, ids = (
        world.subscribe(sr.TimerFired),
        world.spawn_batch(2, sr.Timer(steps=[1, 2], period=[0, 2], index=[7, 8])),
    )
    heard = [(world.step(), list(zip(inbox.to, inbox.index, strict=True)))[1] for _ in range(5)]
    assert heard == [[], [(ids[0], 7)], [(ids[1], 8)], [], [(ids[1], 8)]]
