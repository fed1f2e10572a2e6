import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import serried as sr
from serried import gui
from tests.render.desktop import running

SIZE = 768, 432
Key, Pad, LEFT = sr.Key, sr.GamepadButton, sr.MouseButton.LEFT


class Rig:
    def __init__(self, *canvas, bindings=None):
        self.world, self.keys, self.heard = sr.World(), sr.Input(bindings), []
        self.world.install(self.keys)
        self.world.install(gui.Controls())
        self.keys.resize(SIZE)
        self.canvas = self.world.spawn(*canvas or (gui.Canvas, gui.Column(align=gui.Align.START)))
        for kind in gui.Clicked, gui.Edited, gui.Submitted, gui.Cancelled:
            self.world.subscribe(kind, lambda m, kind=kind: self.heard.append((kind, m.to, m.player)))

    def add(self, *parts, to=None):
        return gui.add(self.world, self.canvas if to is None else to, *parts)

    def rect(self, node, size=SIZE, player=None):
        return gui.locate(self.world, node, size, player)

    def tap(self, *buttons, pad=0):
        for each in buttons:
            self.keys.tap(each, pad)
        self.world.step()

    def point(self, node, across=0.5, player=None, window=0):
        x, y, width, height = self.rect(node, player=player)
        self.keys.point_mouse(x + width * across, y + height / 2, window)

    def click(self, node, **options):
        self.point(node, **options)
        self.tap(LEFT)

    def messages(self):
        self.world.step()
        heard, self.heard[:] = list(self.heard), []
        return heard

    def selected(self, player=0):
        cursors = self.world.read(self.world.query(gui.Cursor).ids(), gui.Cursor)
        return int(cursors.selected[cursors.player == player][0])

    def picture(self, size=SIZE, **options):
        self.world.resource(sr.Background).color = "black"
        return sr.Renderer(self.world, samples=1).render(size, **options).color


def box(width, height, **more):
    return gui.Node(size=(width, height), **more)


def bounds_of(picture, color):
    ys, xs = np.nonzero((picture == color).all(axis=2))
    return xs.min(), ys.min(), xs.max() + 1 - xs.min(), ys.max() + 1 - ys.min()


def test_anchored_nodes_keep_to_their_corners_as_the_canvas_grows():
    rig = Rig(gui.Canvas, gui.Node(padding=(1, 2, 3, 4)))
    corner = rig.add(box(100, 50, anchor=(1, 1), offset=(-10, -20)))
    strip = rig.add(box(0, 30, anchor=(0, 0), stretch=(0.5, 0)))
    assert rig.rect(corner) == (768 - 3 - 110, 432 - 4 - 70, 100, 50)
    assert rig.rect(corner, (2000, 864)) == (2000 - 2 * 113, 864 - 2 * 74, 200, 100)
    assert rig.rect(strip) == (1, 2, 382, 30)


@pytest.mark.parametrize("seed", range(8))
def test_rows_and_columns_share_out_their_room_as_the_closed_form_does(seed):
    rng, axis = np.random.default_rng(seed), seed % 2
    rig = Rig(gui.Canvas, (gui.Row, gui.Column)[axis](gap=5))
    lengths, shares = rng.integers(1, 50, 6), rng.integers(0, 4, 6) + np.eye(6)[0]
    pairs = zip(lengths, shares, strict=True)
    nodes = [rig.add(gui.Node(size=np.eye(2)[axis] * a, stretch=np.eye(2)[axis] * b)) for a, b in pairs]
    rects = np.array([rig.rect(each) for each in nodes])
    expected = lengths + (SIZE[axis] - lengths.sum() - 25) * shares / shares.sum()
    assert abs(rects[:, 2 + axis] - expected).max() < 1 and (rects[:, 3 - axis] == SIZE[1 - axis]).all()
    assert (rects[:, axis] + rects[:, 2 + axis]).tolist() == [*(rects[1:, axis] - 5), SIZE[axis]]


@pytest.mark.parametrize(
    ("align", "lefts", "top"),
    [(0, [0, 40], 0), (1, [349, 389], 206), (2, [698, 738], 412), (3, [0, 738], 206)],
)
def test_a_row_aligns_and_justifies(align, lefts, top):
    rig = Rig(gui.Canvas, gui.Row(10, gui.Align(align), gui.Align(align)))
    assert [rig.rect(each)[:2] for each in (rig.add(box(30, 20)), rig.add(box(30, 20)))] == [
        (x, top) for x in lefts
    ]


def test_a_grid_fits_its_cells_and_a_hidden_node_takes_no_room():
    rig = Rig()
    grid = rig.add(gui.Grid(3, gap=2))
    cells = [rig.add(box(20, 10 + at), to=grid) for at in range(5)]
    assert rig.rect(grid) == (0, 0, 64, 12 + 2 + 14) and rig.rect(cells[4]) == (22, 14, 20, 14)
    rig.world.get(cells[0], gui.Node).visible = False
    rig.world.disable(cells[1], gui.Node)
    assert rig.rect(cells[4]) == (44, 0, 20, 14)
    with pytest.raises(sr.SerriedError, match="is hidden"):
        rig.rect(cells[0])


def test_wrapped_text_pushes_down_what_follows():
    rig, words = Rig(), "several words that need more than one line"
    column = rig.add(gui.Column(0), box(100, 0))
    rig.add(gui.Label(words, wrap=True), to=column)
    below = rig.add(box(5, 5), to=column)
    assert rig.rect(below)[1] == np.ceil(sr.Graphics().measure(words, width=100)[1]) > 50


def test_siblings_keep_the_order_of_adding_when_indices_are_reused():
    rig = Rig()
    spare = rig.world.spawn_batch(2, sr.Transform)
    nodes = [rig.add(box(5, 5))]
    rig.world.despawn(spare)
    nodes += [rig.add(box(5, 5)) for _ in range(3)]
    assert [rig.rect(each)[1] for each in nodes] == [0, 13, 26, 39]


def test_a_click_needs_press_and_release_on_one_enabled_button_and_is_kept_from_the_game():
    rig = Rig()
    first, second, off = (
        rig.add(gui.Button),
        rig.add(gui.Button),
        rig.add(gui.Button, gui.Node(enabled=False)),
    )
    for target, expected in (second, [(gui.Clicked, second, 0)]), (off, []):
        rig.click(target)
        assert not rig.keys.all_started and not rig.keys.released(LEFT) and rig.messages() == expected
    rig.point(first)
    rig.keys.press(LEFT)
    rig.point(second)
    rig.keys.release(LEFT)
    rig.keys.point_mouse(700, 400)
    rig.tap(LEFT)
    assert rig.keys.started(LEFT) and rig.messages() == []


def test_the_top_panel_shields_what_is_below():
    rig = Rig()
    button = rig.add(gui.Button)
    cover = rig.world.spawn(gui.Canvas, gui.Panel, gui.Node(order=1))
    rig.click(button)
    assert rig.messages() == []
    rig.world.get(cover, gui.Node).order = -1
    rig.click(button)
    assert rig.messages() == [(gui.Clicked, button, 0)]


def test_the_selector_walks_a_grid_wraps_and_leaves_what_dies():
    rig = Rig(gui.Canvas, gui.Grid(3))
    cells = [rig.add(gui.Button, gui.Node(enabled=at != 7)) for at in range(9)]
    walk = [(Key.RIGHT, 1), (Pad.DPAD_DOWN, 4), (Key.LEFT, 3), (Key.DOWN, 6), (Key.RIGHT, 8), (Key.DOWN, 2)]
    for button, cell in *walk, (Key.TAB, 3), (Pad.LEFT_BUMPER, 2), (Key.UP, 8):
        rig.tap(button)
        assert rig.selected() == cells[cell] and not rig.keys.all_started
    rig.keys.press(Key.LEFT_SHIFT)
    rig.tap(Key.TAB, Key.W)
    assert rig.selected() == cells[6] and rig.keys.started(Key.W)
    rig.world.despawn(cells[6])
    rig.tap(Pad.A, Key.ESCAPE)
    assert set(rig.messages()) == {(gui.Clicked, cells[0], 0), (gui.Cancelled, rig.canvas, 0)}


def test_a_held_stick_moves_once_and_then_repeats():
    rig = Rig()
    buttons = [rig.add(gui.Button) for _ in range(8)]
    for tilt in -0.6, -0.45, -0.9:
        rig.keys.tilt(sr.GamepadAxis.LEFT_Y, tilt)
        rig.world.step(0.1)
    assert rig.selected() == buttons[1] and rig.keys.axis(sr.GamepadAxis.LEFT_Y) == 0
    for _ in range(3):
        rig.world.step(0.1001)
    assert rig.selected() == buttons[3]
    rig.keys.disconnect(0)
    rig.world.step(0.1)
    assert rig.selected() == buttons[3]


def test_toggles_and_sliders_take_the_mouse_and_keys():
    rig = Rig()
    slider, toggle = rig.add(gui.Slider(0, -10, 10, 2), box(216, 20)), rig.add(gui.Toggle("a"))
    value = rig.world.get(slider, gui.Slider)
    rig.tap(Key.RIGHT, Key.RIGHT, Key.LEFT)
    assert value.value == 2
    rig.keys.point_mouse(8 + 42, 10)
    rig.keys.press(LEFT)
    rig.world.step(1)
    assert value.value == -6
    rig.keys.point_mouse(700, 400)
    rig.keys.release(LEFT)
    rig.tap(Key.RIGHT)
    assert value.value == 10 and rig.messages() == [(gui.Edited, slider, 0)] * 5
    for is_on, work in (True, lambda: rig.click(toggle)), (False, lambda: rig.tap(Key.SPACE)):
        work()
        assert rig.world.get(toggle, gui.Toggle).on == is_on


def test_a_field_edits_as_a_list_of_letters_does_and_the_game_sees_no_key():
    rig, rng, model, caret = Rig(), np.random.default_rng(0), [], 0
    field = rig.add(gui.TextField(max_length=9))
    rig.keys.tap(Key.SPACE)
    rig.keys.type_text(" ")
    for _ in range(60):
        for key in rng.choice(
            [Key.W, Key.W, Key.W, Key.LEFT, Key.RIGHT, Key.BACKSPACE, Key.DELETE, Key.HOME, Key.END], 4
        ):
            rig.keys.tap(Key(key))
            if key == Key.W:
                rig.keys.type_text(letter := str(rng.choice(list("ab é"))))
                if len(model) < 9:
                    model.insert(caret, letter)
                    caret += 1
            elif key == Key.DELETE or (key == Key.BACKSPACE and caret):
                caret -= key == Key.BACKSPACE
                del model[caret : caret + 1]
            moves = {
                Key.LEFT: max(caret - 1, 0),
                Key.RIGHT: min(caret + 1, len(model)),
                Key.HOME: 0,
                Key.END: len(model),
            }
            caret = moves.get(key, caret)
        rig.world.step()
        assert rig.world.get(field, gui.TextField).text == "".join(model)
        assert not rig.keys.all_started and not rig.keys.text
    rig.messages()
    rig.tap(Key.ENTER, Key.W)
    assert rig.keys.all_started == [Key.W] and rig.messages() == [(gui.Submitted, field, 0)]


def test_a_click_places_the_caret_and_a_pad_spells():
    rig = Rig()
    field = rig.add(gui.TextField("mm"))
    rig.keys.point_mouse(8 + sr.Graphics().measure("m")[0], 10)
    rig.keys.tap(LEFT)
    rig.keys.type_text("-\n")
    rig.tap(Pad.DPAD_RIGHT, Pad.DPAD_RIGHT, Pad.DPAD_UP, Pad.DPAD_UP, Pad.DPAD_RIGHT, Pad.X, Pad.B)
    assert rig.world.get(field, gui.TextField).text == "m-mC"


def test_a_list_scrolls_by_wheel_bar_and_selector_and_hides_what_is_outside():
    rig = Rig()
    scroll = rig.add(gui.Scroll, gui.Column(0), box(110, 100))
    rows = [rig.add(gui.Button, box(0, 20), to=scroll) for _ in range(20)]
    state = rig.world.get(scroll, gui.Scroll)
    rig.click(rows[7])
    assert rig.keys.started(LEFT) and rig.messages() == []
    rig.tap(*[Key.DOWN] * 7)
    assert state.offset == 60 and rig.rect(rows[7]) == (0, 80, 100, 20)
    rig.point(scroll)
    rig.keys.scroll(-100)
    rig.world.step()
    assert state.offset == 300 and rig.keys.wheel.y == 0
    rig.click(scroll, across=0.97)
    assert state.offset == 150


def test_a_pad_scrolls_a_list_of_text_and_then_leaves_it():
    rig = Rig()
    scroll, button = rig.add(gui.Scroll, box(100, 100)), rig.add(gui.Button)
    rig.add(box(50, 170), to=scroll)
    rig.tap(Pad.DPAD_DOWN, Pad.DPAD_DOWN)
    assert (rig.world.get(scroll, gui.Scroll).offset, rig.selected()) == (70, scroll)
    rig.tap(Pad.DPAD_DOWN)
    assert rig.selected() == button


def test_players_have_their_own_cursors_even_on_one_keyboard():
    rig = Rig(bindings={"second/gui_down": "S", "second/gui_accept": "E"})
    rig.world.spawn_batch(3, sr.Player([0, 1, 2], [True, True, False], [-1, -1, 3], ["", "second", ""]))
    buttons = [rig.add(gui.Button) for _ in range(4)]
    rig.tap(Key.DOWN, Key.S, Key.S, Key.E)
    rig.tap(Pad.DPAD_UP, Pad.A, pad=3)
    rig.tap(Pad.A, pad=1)
    assert rig.keys.started(Pad.A, pad=1) and [rig.selected(each) for each in range(3)] == buttons[1:]
    assert rig.messages() == [(gui.Clicked, buttons[2], 1), (gui.Clicked, buttons[3], 2)]


def test_a_modal_canvas_takes_all_from_its_player_alone_and_frees_the_pointer():
    rig = Rig(bindings={"pause": "P"})
    rig.world.spawn_batch(2, sr.Player([0, 1], [True, False], [0, 1]))
    below, keys, stick = rig.add(gui.Button), rig.keys, sr.GamepadAxis.RIGHT_X
    keys.pointer_lock = True
    rig.click(below)
    assert not keys.is_pointer_locked and len(rig.messages()) == 1
    keys.point_mouse(700, 400)
    keys.press(Key.W)
    for pad in 0, 1:
        keys.tilt(stick, 1, pad)
    rig.tap(LEFT)
    assert keys.is_pointer_locked and keys.down(Key.W)
    modal = rig.world.spawn(gui.Canvas(players=(0,), takes=gui.Takes.EVERYTHING, passes=("pause",)))
    keys.type_text("q")
    keys.scroll(1)
    rig.tap(Key.Q, Key.P, Key.ENTER, LEFT, Pad.X)
    assert keys.all_started == [Key.P] and keys.released(Key.W) and not (keys.is_pointer_locked or keys.text)
    assert (keys.axis(stick, 0), keys.axis(stick, 1), rig.messages()) == (0, 1, [])
    rig.world.despawn(modal)
    rig.tap(Key.Q)
    assert keys.started(Key.Q)


@pytest.mark.parametrize(
    ("takes", "seen"), [(gui.Takes.NOTHING, [LEFT, Key.ENTER]), (gui.Takes.POINTER, [Key.ENTER])]
)
def test_a_display_leaves_the_game_its_input(takes, seen):
    rig = Rig(gui.Canvas(takes=takes))
    rig.point(rig.add(gui.Button))
    rig.tap(LEFT, Key.ENTER)
    assert rig.keys.all_started == seen


def test_a_gui_is_saved_and_its_input_replays_to_the_same_hash(tmp_path):
    rig = Rig()
    field, toggle = rig.add(gui.TextField), rig.add(gui.Toggle)
    rig.tap(Key.ENTER)
    rig.world.save(tmp_path / "menu.save")
    recording = rig.keys.record()
    rig.keys.type_text("Ada")
    rig.tap(Key.TAB)
    rig.click(toggle)
    other = Rig()
    other.world.load(tmp_path / "menu.save")
    other.keys.replay(recording)
    other.world.step(), other.world.step()
    assert other.world.get(field, gui.TextField).text == "Ada" and other.world.get(toggle, gui.Toggle).on
    assert other.world.state_hash() == rig.world.state_hash()


def test_a_menu_loads_from_a_level_of_prefabs(tmp_path):
    (tmp_path / "prefabs.txt").write_text("Wide : Control\n  Button\n  Node\n    size 200 40\n")
    entry = "{0} : [Wide]\n  Button\n    action {0}\n  Node\n    order {1}\n  Parent\n    entity Menu\n"
    menu = "Menu : Gui\n  Canvas\n    players [0]\n    takes everything\n  serried.Column\n"
    (tmp_path / "menu.txt").write_text(menu + entry.format("Quit", 2) + entry.format("Play", 1))
    rig = Rig(sr.Transform)
    level = sr.Level(rig.world, tmp_path / "menu.txt", sr.Prefabs(tmp_path / "prefabs.txt"))
    rig.tap(Key.ENTER)
    assert rig.rect(level["Quit"]) == (284, 48, 200, 40) and rig.world.pending(
        gui.Clicked
    ).action.tolist() == ["Play"]


def test_bad_values_are_named_and_can_be_mended():
    rig = Rig(gui.Canvas(players=("one",)))
    deepest = first = rig.add(gui.Button)
    for _ in range(2):
        with pytest.raises(sr.SerriedError, match=r"entity 0v.*Canvas.players"):
            rig.world.step()
    rig.world.get(rig.canvas, gui.Canvas).players = ()
    for (node,) in rig.world.query(gui.Node, sr.With[gui.Button]):
        node.offset[...] = np.nan
    with pytest.raises(sr.SerriedError, match=r"entity 1v.*Node.offset"):
        rig.world.step()
    rig.world.get(first, gui.Node).offset = 0, 0
    rig.world.step()
    for _ in range(64):
        deepest = rig.add(to=deepest)
    with pytest.raises(sr.SerriedError, match="more than 64 deep"):
        rig.world.step()


def test_an_unknown_action_in_passes_names_its_canvas():
    rig = Rig(gui.Canvas(passes=("puase",), takes=gui.Takes.EVERYTHING), bindings={"pause": "P"})
    with pytest.raises(sr.SerriedError, match=r"entity 0v1: Canvas.passes: .*mean 'pause'"):
        rig.tap(Key.P)


def test_random_trees_under_random_input_raise_nothing(gpu):
    rig, rng = Rig(), np.random.default_rng(1)
    kinds = [gui.Row, gui.Column, gui.Grid, gui.Scroll, gui.Panel, gui.Label("a b", wrap=True), gui.Button]
    kinds += [
        gui.Image,
        gui.Bar(-1),
        gui.Toggle,
        gui.Slider(5, 1, 1),
        gui.Slider(0, 1, -1, 0.3),
        gui.TextField,
    ]
    buttons = [
        Key.UP,
        Key.DOWN,
        Key.LEFT,
        Key.TAB,
        Key.ENTER,
        Key.ESCAPE,
        Key.BACKSPACE,
        LEFT,
        Pad.A,
        Pad.DPAD_UP,
    ]
    nodes, renderer = [rig.canvas], sr.Renderer(rig.world, samples=1)
    for step in range(150):
        node = gui.Node(
            rng.choice([0, 0, 1, 60], 2), stretch=rng.choice([0, 0, 1], 2), padding=rng.choice([0, 9])
        )
        parts = {
            getattr(each, "__schema__", None): each for each in (kinds[at] for at in rng.integers(13, size=2))
        }
        nodes.append(rig.add(node, *parts.values(), to=int(rng.choice(nodes[:: 1 + step % 9]))))
        if step % 8 == 7:
            rig.world.despawn(rng.choice(nodes[1:]))
            nodes = [each for each in nodes if rig.world.is_alive(each)]
            renderer.render((int(rng.integers(1, 200)), 90))
        for _ in range(3):
            rig.keys.point_mouse(*rng.uniform(0, 200, 2))
            (rig.keys.press, rig.keys.release)[rng.integers(2)](buttons[rng.integers(10)])
        rig.keys.scroll(rng.normal())
        rig.keys.type_text("x")
        rig.world.step(0.2)
    assert len({kind for kind, _, _ in rig.messages()}) >= 3


def test_each_viewport_and_window_shows_the_views_of_its_players(gpu):
    rig = Rig(gui.Canvas(size=(100, 100), players=(0, 1, 2)))
    rig.world.install(sr.Cameras())
    for number, window in enumerate((0, 0, 1)):
        rig.world.spawn(sr.Player(number, number != 0, window=window, camera=rig.world.spawn(sr.Camera)))
    linked = rig.add(gui.Panel("red"), gui.Style(radius=0), box(10, 10, anchor=(1, 1)))
    rig.world.spawn(gui.Canvas(players=(2,)), gui.Panel("blue"), gui.Node(order=-1))
    rig.world.step()
    first, second = rig.picture((400, 200)), rig.picture((400, 200), window=1)
    assert [bounds_of(half, (255, 0, 0)) for half in np.hsplit(first, 2)] == [(180, 180, 20, 20)] * 2
    assert bounds_of(second, (255, 0, 0)) == (380, 180, 20, 20) == rig.rect(linked, (400, 200), 2)
    assert not first[0, 0].any() and second[0, 0].tolist() == [0, 0, 255]
    rig.world.add(linked, gui.Button)
    for player, window in (0, 0), (1, 0), (2, 1):
        rig.click(linked, player=player, window=window)
    assert rig.messages() == [(gui.Clicked, linked, 1), (gui.Clicked, linked, 2)]


def test_pixel_art_is_scaled_by_whole_numbers_and_borders_keep_their_size(gpu):
    rig = Rig(gui.Canvas(size=(40, 30), pixel_perfect=True))
    art = np.random.default_rng(0).integers(1, 256, (3, 3, 3), np.uint8)
    texture = sr.Texture(art, smooth=False)
    rig.add(gui.Image(texture), gui.Node(anchor=(0, 0)))
    rig.add(gui.Panel("white", texture, border=1), box(10, 6, anchor=(0, 0), offset=(5, 5)))
    picture = rig.picture((150, 110))
    assert (picture[:9, :9] == art.repeat(3, 0).repeat(3, 1)).all()
    assert (picture[15:33, 15:45] == art.repeat([3, 12, 3], 0).repeat([3, 24, 3], 1)).all()
    texture.pixels = art[::-1]
    assert (rig.picture((150, 110))[0, 0] == art[2, 0]).all()


def test_a_button_shows_the_sprite_of_its_state(gpu):
    rig, colors = (
        Rig(gui.Canvas(takes=gui.Takes.POINTER)),
        np.uint8([[[200, 0, 0], [0, 200, 0], [0, 0, 200], [9, 9, 9]]]),
    )
    sheet = sr.SpriteSheet.grid(sr.Texture(colors, smooth=False), (1, 1))
    button, seen = rig.add(gui.Button(image=sheet), box(40, 40)), []
    node, own = rig.world.get(button, gui.Node), sr.Texture(np.full((1, 1, 3), 77, np.uint8))
    for change in (
        lambda: None,
        lambda: rig.point(button),
        lambda: rig.keys.press(LEFT),
        lambda: setattr(node, "enabled", False),
        lambda: rig.world.write(button, gui.Button(disabled_image=own)),
    ):
        change()
        rig.world.step()
        seen.append(rig.picture()[216, 384].tolist())
    assert seen == [*colors[0].tolist(), [77] * 3]


def test_every_way_of_writing_shows_and_an_unchanged_gui_uploads_nothing(gpu):
    rig = Rig(gui.Canvas, gui.Style(radius=0))
    scroll = rig.add(gui.Scroll, box(110, 20))
    bar, label = (
        rig.add(gui.Bar(0.5, "lime"), box(100, 50), to=scroll),
        rig.add(gui.Label, gui.Node(anchor=0)),
    )
    renderer, before = sr.Renderer(rig.world, samples=1), rig.world.snapshot()
    assert bounds_of(renderer.render(SIZE).color, (0, 255, 0)) == (329, 206, 50, 20)
    for (bars,) in rig.world.query(gui.Bar):
        bars.fraction[:] = 0.25
    rig.world.get(label, gui.Label).text = "Score"
    picture = renderer.render(SIZE).color
    assert bounds_of(picture, (0, 255, 0))[2] == 25 and picture[:20, :50].max() > 200
    uploaded = gpu.uploaded_bytes
    renderer.render(SIZE)
    assert gpu.uploaded_bytes - uploaded == renderer.statistics.uploaded_bytes
    rig.world.despawn(bar)
    rig.world.restore(before)
    assert bounds_of(renderer.render(SIZE).color, (0, 255, 0))[2] == 50


def test_every_players_ring_shows_on_a_shared_control(gpu):
    rig = Rig()
    rig.add(gui.Button, box(60, 30))
    for number, color in enumerate(("red", "blue")):
        rig.world.spawn(sr.Player(number))
        rig.world.spawn(gui.Cursor(number, color=color), sr.Parent(rig.canvas))
    rig.world.step()
    assert rig.picture()[:4, 30].tolist() == [[255, 0, 0]] * 2 + [[0, 0, 255]] * 2


PROGRAM = """
import select, sys
import serried as sr
from serried import gui

class Menu(sr.AreaState):
    def on_create(self, area):
        global world, field, button
        world = area.world
        game.window._glfw.set_window_pos(game.window._handle, 50, 50)
        game.window._glfw.set_window_pos(game.open_window("second", (200, 100))._handle, 900, 500)
        world.spawn_batch(2, sr.Player([0, 1], window=[0, 1]))
        style = gui.Style(color="lime", radius=0)
        canvases = [world.spawn(gui.Canvas((200, 100), (n,)), style) for n in (0, 1)]
        field = gui.add(world, canvases[0], gui.TextField)
        button = gui.add(world, canvases[1], gui.Button(action="go"), gui.Node(size=(54, 24)))
        world.subscribe(gui.Clicked, lambda click: log.append((click.action, click.player)))

    def on_step(self):
        log.extend([*(each.name for each in game.input.all_started), *game.input.text])
        if select.select([sys.stdin], [], [], 0.005)[0]:
            print(eval(sys.stdin.readline()), flush=True)

game, log = sr.Game("first", size=(400, 200), samples=1), []
game.start(Menu())
"""


def test_real_events_work_a_gui_in_each_window_of_a_game(display):
    with running(display, "-c", PROGRAM) as program:
        program.until("game.ticks > 2")
        program.until(lambda: int((program.screen() == (38, 255, 38)).all(axis=2).sum()), 50 * 20)
        program.xdotool("mousemove", "--window", program.focus("first"), 200, 100, "click", 1)
        program.xdotool("type", "Hi there")
        program.xdotool("key", "BackSpace", "Return", "F5")
        program.until("world.get(field, gui.TextField).text, log", ("Hi ther", ["F5"]))
        program.xdotool("mousemove", "--window", program.focus("second"), 100, 50, "click", 1)
        program.until("log", ["F5", ("go", 1)])


def test_the_example_runs(gpu, tmp_path):
    options = "-m", "examples.menu", "--headless", "--ticks", "2", "--screenshot", tmp_path / "menu.png"
    subprocess.run([sys.executable, *options], cwd=Path(__file__).parents[2], check=True)
    assert (tmp_path / "menu.png").stat().st_size > 10_000


def test_adding_to_a_long_list_reads_few_of_its_rows(monkeypatch):
    world, looked_at, children = sr.World(), [], sr.World.children
    column = world.spawn(gui.Canvas, gui.Column)
    monkeypatch.setattr(sr.World, "children", lambda *of: looked_at.extend(got := children(*of)) or got)
    for order in range(1000):
        row = gui.add(world, column, gui.Row)
        gui.add(world, row, gui.Label("name"))
        world.get(row, gui.Node).size = 100, 20
        assert world.get(row, gui.Node).order == order
    assert len(looked_at) < 3000


def test_a_node_is_added_last_whatever_was_done_to_a_long_list():
    world, rng = sr.World(), np.random.default_rng(0)
    lists = [world.spawn(gui.Canvas, gui.Column) for _ in range(2)]
    for at in range(300):
        gui.add(world, lists[at % 2], gui.Label)
    earlier = world.snapshot()

    def reverse(_):
        for (node,) in world.query(gui.Node):
            node.order[:] = 500 - node.order

    edits = [
        world.despawn,
        lambda row: world.remove(row, sr.Parent),
        lambda row: world.add(row, sr.Parent(lists[0])),
        lambda row: world.write(row, gui.Node(order=int(rng.integers(-50, 900)))),
        lambda row: setattr(world.get(row, gui.Node), "order", int(rng.integers(900))),
        lambda _: world.spawn(gui.Node(order=int(rng.integers(900))), sr.Parent(lists[1])),
        lambda _: world.restore(earlier),
        reverse,
    ]
    for _ in range(400):
        rows = world.children(parent := lists[rng.integers(2)])
        last = rows[world.read(rows, gui.Node).order.argmax()]
        edits[rng.integers(len(edits))](int(rng.choice([last, rng.choice(rows)])))
        wanted = world.read(world.children(parent), gui.Node).order.max(initial=-1) + 1
        assert world.get(gui.add(world, parent, gui.Label), gui.Node).order == wanted
