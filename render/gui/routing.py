"""Sifts a step's events in their order. What a canvas takes never becomes part of the devices' state."""

from __future__ import annotations

from collections.abc import Iterator

from serried.ecs import NO_ENTITY, World, entity_name
from serried.ecs.errors import Missing
from serried.render.gui.components import HeldControl, Takes
from serried.render.gui.interaction import Interaction, make_cursor
from serried.render.gui.layout import LayoutBox
from serried.render.gui.pages import Page, Pages, Seat
from serried.systems.input.bindings import codes_of, is_bound
from serried.systems.input.controls import (
    GamepadAxis,
    GamepadButton,
    Key,
    MouseAxis,
    MouseButton,
    is_axis,
    is_on_gamepad,
)
from serried.systems.input.devices import Button, Event, note_what_is_down
from serried.systems.input.input import Input, devices_of

_DELAY, _INTERVAL = 0.4, 0.08  # Of a key that repeats, in seconds.
# An action named `gui_up` and so on takes the place of these. A negative code is an axis's lower half.
_COMMANDS: dict[str, tuple[int, ...]] = {
    "up": (Key.UP, GamepadButton.DPAD_UP, GamepadAxis.LEFT_Y),
    "down": (Key.DOWN, GamepadButton.DPAD_DOWN, -GamepadAxis.LEFT_Y),
    "left": (Key.LEFT, GamepadButton.DPAD_LEFT, -GamepadAxis.LEFT_X),
    "right": (Key.RIGHT, GamepadButton.DPAD_RIGHT, GamepadAxis.LEFT_X),
    "accept": (Key.ENTER, Key.KP_ENTER, Key.SPACE, GamepadButton.A),
    "cancel": (Key.ESCAPE, GamepadButton.B),
    "next": (Key.TAB, GamepadButton.RIGHT_BUMPER),
    "previous": (GamepadButton.LEFT_BUMPER,),
}
_WHILE_TYPING: dict[int, str] = {
    **{key: key.name.lower() for key in (Key.LEFT, Key.RIGHT, Key.HOME, Key.END, Key.BACKSPACE, Key.DELETE)},
    Key.ENTER: "accept",
    Key.KP_ENTER: "accept",
    Key.ESCAPE: "cancel",
    Key.TAB: "next",
    GamepadButton.X: "backspace",
}
_SHIFTS = {(Key.LEFT_SHIFT, 0), (Key.RIGHT_SHIFT, 0)}


def _owns(seat: Seat, code: int, pad: int) -> bool:
    return seat.gamepad in (None, pad) if is_on_gamepad(code) else seat.keyboard


class Router:
    def __init__(self, world: World, pages: Pages, devices: Input, now: float) -> None:
        self._world, self._pages, self._input, self._now = world, pages, devices, now
        state = self._state = devices_of(devices)
        self._position, self._window, self._size = state.position, state.window, state.size
        self._physically_down = set(state.physically_down)
        self._took_key = False  # Then the letter that it types is taken as well.
        self._places = self._settled()

    def _settled(self) -> list[tuple[Page, Seat]]:
        """The top canvas first. Each player has a cursor on each, and sees none below a modal one."""
        places, blocked, is_stale = [], set(), False
        for page in reversed(self._pages.current()):
            if page.canvas.takes == Takes.NOTHING:
                continue
            for number, seat in {seat.number: seat for seat in page.seats}.items():
                if number not in page.cursors:
                    make_cursor(self._world, page, seat)
                    is_stale = True
                    continue
                cursor, stops = page.cursors[number][1], page.layout().stops
                if cursor.editing != NO_ENTITY or (stops and cursor.selected not in stops):
                    hand = Interaction(self._world, page, seat)
                    hand.settle()
                    is_stale |= (
                        hand.cursor.selected != cursor.selected or hand.cursor.editing != cursor.editing
                    )
            places += [(page, seat) for seat in page.seats if seat.number not in blocked]
            if page.canvas.takes == Takes.EVERYTHING:
                blocked |= {seat.number for seat in page.seats}
        return self._settled() if is_stale else places

    def sift(self, events: list[Event]) -> list[Event]:
        """Those that are left for the game."""
        left = list(self._releases())
        for event in events:
            if not self._takes(event):
                left.append(event)
            elif event[0] == "axis":
                left.append((*event[:3], 0.0))
            self._places = self._settled()
        for at in range(len(self._places)):
            page, seat = self._places[at]
            held = self._world.get(page.cursors[seat.number][0], HeldControl)
            if held.code and held.repeat_at <= self._now:
                self._repeat(Interaction(self._world, page, seat))
                self._places = self._settled()
        return left

    def _hands(self) -> Iterator[Interaction]:
        return (Interaction(self._world, page, seat) for page, seat in self._places)

    def _releases(self) -> Iterator[Event]:
        """The game lets go of what was held when a modal canvas came up, or a field began to be edited."""
        state = self._state
        for code, pad in sorted(state.down):
            if not is_axis(code) and self._is_withheld(code, pad):
                yield "release", code, pad
        for (code, pad), tilt in state.tilts.items():
            if tilt and self._is_withheld(code, pad):
                yield "axis", code, pad, 0.0
        if state.is_locked and self._is_withheld(MouseAxis.X, 0):
            yield "lock", 0

    def _is_withheld(self, code: int, pad: int) -> bool:
        for page, seat in self._places:
            if _owns(seat, code, pad):
                if page.cursors[seat.number][1].editing != NO_ENTITY and not _is_mouse(code):
                    return True
                if page.canvas.takes == Takes.EVERYTHING and not self._passes(page, seat, code):
                    return True
        return False

    def _codes(self, action: str, seat: Seat) -> list[int]:
        return codes_of(self._input.bindings, action, seat.scheme)

    def _passes(self, page: Page, seat: Seat, code: int) -> bool:
        try:
            return any(abs(code) in map(abs, self._codes(action, seat)) for action in page.canvas.passes)
        except Missing as error:
            raise Missing(f"entity {entity_name(page.root.id)}: Canvas.passes: {error}") from None

    def _command(self, hand: Interaction, code: int) -> str | None:
        command, seat = None, hand.seat
        if hand.cursor.editing != NO_ENTITY and (code in _WHILE_TYPING or not is_on_gamepad(code)):
            command = _WHILE_TYPING.get(code)
        elif not self._passes(hand.page, seat, code):
            for name, codes in _COMMANDS.items():
                has_action = is_bound(self._input.bindings, f"gui_{name}", seat.scheme)
                if code in (self._codes(f"gui_{name}", seat) if has_action else codes):
                    command = command or name
        is_backward = code == Key.TAB and command == "next" and self._physically_down & _SHIFTS
        return "previous" if is_backward else command

    def _focused(self, code: int, pad: int) -> list[Interaction]:
        """For each player who owns a control, the canvas that it works. Those who are typing come first."""
        found: dict[Seat, Interaction] = {}
        hands = [hand for hand in self._hands() if _owns(hand.seat, code, pad)]
        for hand in sorted(hands, key=lambda hand: hand.cursor.editing == NO_ENTITY):
            takes = hand.page.canvas.takes
            has_selector = takes == Takes.EVERYTHING or (takes == Takes.SELECTOR and hand.page.layout().stops)
            if has_selector or hand.cursor.editing != NO_ENTITY:
                found.setdefault(hand.seat, hand)
        return list(found.values())

    def _takes(self, event: Event) -> bool:
        took_key = self._took_key
        self._took_key &= event[0] == "release"
        were_down = set(self._physically_down)
        note_what_is_down(self._physically_down, event)
        match event:
            case ("size", width, height):
                self._size = width, height
            case ("point", x, y, window):
                self._position, self._window = (x, y), window
                self._point()
            case ("press", code, pad) if _is_mouse(code):
                return self._click(code) or self._is_withheld(code, pad)
            case ("press", code, pad):
                return self._is_withheld(code, pad) | self._press(code, pad)
            case ("release", code, pad):
                self._release(code, pad)
            case ("axis", code, pad, _):
                return self._is_withheld(code, pad) | self._tilt(code, pad, were_down)
            case ("scroll", _, notches):
                if found := self._under_pointer():
                    found[0].turn_wheel(found[1], notches)
                return bool(found) or self._is_withheld(MouseAxis.WHEEL, 0)
            case ("text", text):
                typists = [hand for hand in self._focused(Key.A, 0) if hand.cursor.editing != NO_ENTITY]
                if typists and not took_key:
                    typists[0].insert(text)
                return took_key or self._is_withheld(Key.A, 0)
            case ("blur",):
                for hand in self._hands():
                    if not is_on_gamepad(hand.held.code):
                        hand.hold(0)
        return False

    def _press(self, code: int, pad: int) -> bool:
        for hand in self._focused(code, pad):
            is_typing = hand.cursor.editing != NO_ENTITY
            if command := self._command(hand, code):
                self._took_key = not is_typing and code < Key.ESCAPE
                hand.hold(code)
                hand.held.repeat_at = self._now + _DELAY
                hand.carry_out(command, is_on_gamepad(code))
                return True
            if is_typing:
                return True
        return False

    def _release(self, code: int, pad: int) -> None:
        for hand in self._hands():
            if hand.held.code == code and _owns(hand.seat, code, pad):
                hand.held.code = 0
                found = self._under_pointer() if code == MouseButton.LEFT else None
                hand.let_go(found[1] if found else None)

    def _tilt(self, code: int, pad: int, were_down: set[Button]) -> bool:
        hands = self._focused(code, pad)
        for half, _ in were_down - self._physically_down:
            self._release(half, pad)
        for half, _ in self._physically_down - were_down:
            if not any(is_axis(hand.held.code) for hand in hands):  # A stick goes one way at a time.
                self._press(half, pad)
        return any(self._command(hand, code) or self._command(hand, -code) for hand in hands)

    def _repeat(self, hand: Interaction) -> None:
        code = hand.held.code
        pads = [pad for each, pad in self._physically_down if each == code and _owns(hand.seat, code, pad)]
        if pads and code == MouseButton.LEFT:
            return
        # It may have come up while the canvas was hidden or covered.
        if not pads or not any(each.page is hand.page for each in self._focused(code, pads[0])):
            hand.hold(0)
            return
        command, hand.held.repeat_at = self._command(hand, code), self._now + _INTERVAL
        if command and command not in ("accept", "cancel"):
            hand.carry_out(command, is_on_gamepad(code))

    def _under_pointer(self) -> tuple[Interaction, LayoutBox, tuple[float, float]] | None:
        for page, seat in () if self._state.is_locked and self._state.wants_lock else self._places:
            view = page.view(seat, self._size) if seat.keyboard and seat.window == self._window else None
            if view and (box := view.layout.at(point := view.to_logical(self._position))):
                return Interaction(self._world, page, seat), box, point
        return None

    def _point(self) -> None:
        found = self._under_pointer()
        for hand in self._hands():
            if hand.held.code == MouseButton.LEFT and hand.seat.window == self._window:
                if view := hand.page.view(hand.seat, self._size):
                    hand.drag(view.layout, view.to_logical(self._position))
            elif hand.seat.keyboard:
                is_over = found and (found[0].page, found[0].seat.number) == (hand.page, hand.seat.number)
                hand.hover(found[1] if found and is_over else None)

    def _click(self, code: int) -> bool:
        found = self._under_pointer()
        if code != MouseButton.LEFT:
            return bool(found)
        caret = found[0].cursor.caret if found and found[0].cursor.editing == found[1].widget.id else None
        for hand in self._hands():
            if hand.seat.keyboard:
                hand.cursor.editing = NO_ENTITY
        if found:
            hand, box, point = found
            hand.hold(code)
            hand.press(box, point, caret)
            self._point()
        return bool(found)


def _is_mouse(code: int) -> bool:
    return MouseButton.LEFT <= code <= MouseButton.FORWARD or abs(code) >= MouseAxis.X
