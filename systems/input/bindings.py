"""Actions by name, and the TOML files that bind them to controls."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from serried.ecs import checks
from serried.ecs.errors import InvalidType, InvalidValue, Missing, SerriedError, suggest
from serried.ecs.files import PathLike, read_text, write_atomically
from serried.systems.input.controls import BY_NUMBER, Control, control_named, is_axis, plain, spelling

VERSION = 1
MAX_FILE_SIZE = 1 << 20
# Each part of a composite: the axis that it adds to, and its sign.
_PARTS = {
    "right": (0, 1),
    "left": (0, -1),
    "up": (1, 1),
    "down": (1, -1),
    "positive": (0, 1),
    "negative": (0, -1),
}
_WHOLE_AXES = {"x": 0, "y": 1}
_PAIRS = {
    "gamepadleftstick": {"x": "Gamepad.LeftX", "y": "Gamepad.LeftY"},
    "gamepadrightstick": {"x": "Gamepad.RightX", "y": "Gamepad.RightY"},
    "gamepaddpad": {side: f"Gamepad.Dpad{side}" for side in ("up", "down", "left", "right")},
    "mousemove": {"x": "Mouse.X", "y": "Mouse.Y"},
}


class Term(NamedTuple):
    code: int  # A button, or half of an axis: the lower half is the axis's number, negated.
    axis: int
    sign: int


class Binding(NamedTuple):
    terms: tuple[Term, ...]
    scale: float
    given: Any  # As a file spells it.


def _terms_of(control: Any, axis: int = 0, sign: int = 1, *, whole: bool = True) -> list[Term]:
    """A leading + or - takes one half of an axis, or in `x` and `y` inverts it."""
    text = control.strip() if isinstance(control, str) else ""
    if not isinstance(control, str | Control):
        raise InvalidType(f"expected a key, a button, an axis or the name of one, not {control!r:.60}")
    way = -1 if text.startswith("-") else 1
    code = int(control_named(text) if isinstance(control, str) else control)
    if not is_axis(code):
        return [Term(code, axis, sign * way)]
    return [Term(code * way, axis, sign), *[Term(-code * way, axis, -sign)] * whole]


def _spelled(given: Any) -> Any:
    return spelling(BY_NUMBER[given]) if isinstance(given, Control) else given


def as_binding(given: Any) -> Binding:
    if not isinstance(given, Mapping):
        is_half = isinstance(given, str) and given.strip()[:1] in ("+", "-")
        if isinstance(given, str) and plain(given) in _PAIRS:
            if is_half:
                raise InvalidValue(f"'{given}' has two axes; to invert one, give `x` and `y` by themselves")
            return as_binding(_PAIRS[plain(given)])._replace(given=given)
        return Binding(tuple(_terms_of(given, whole=not is_half)), 1.0, _spelled(given))
    parts = {str(name).strip().casefold(): _spelled(each) for name, each in given.items()}
    if len(parts) < len(given):
        raise InvalidValue("a binding has one of its parts twice")
    terms = []
    for name, control in parts.items():
        if checks.choice("a part of a binding", name, (*_PARTS, *_WHOLE_AXES, "scale")) in _PARTS:
            terms += _terms_of(control, *_PARTS[name], whole=False)
        elif name in _WHOLE_AXES:
            terms += _terms_of(control, _WHOLE_AXES[name])
    if not terms:
        raise InvalidValue("a binding names no control")
    scale = checks.number("scale", parts.get("scale", 1))
    return Binding(tuple(terms), scale, parts | {"scale": scale} if "scale" in parts else parts)


def _hint(action: str) -> str:
    try:
        control = control_named(action)
    except SerriedError:
        return ""
    return f" For the control of that name, give sr.{type(control).__name__}.{control.name}."


def _name(action: Any) -> str:
    return checks.instance("an action's name", action, str).strip().casefold()


class Bindings:
    """Which controls serve each action. The case of a name does not matter.

    >>> bindings = sr.Bindings({"jump": ["Space", sr.GamepadButton.A]})
    >>> bindings.bind("steer", {"negative": "A", "positive": "D"})
    >>> bindings["jump"]
    ['Space', 'Gamepad.A']
    """

    def __init__(self, actions: Mapping[str, Any] | None = None) -> None:
        self._actions: dict[str, tuple[Binding, ...]] = {}
        if not isinstance(actions, Mapping | None):
            raise InvalidType(f"bindings are a dict of actions, or the path of a file, not {actions!r:.60}")
        for action, given in (actions or {}).items():
            self.bind(action, given)

    def bind(self, action: str, *controls: Any) -> None:
        """Replace all that the action had, with controls or one list of them. It takes effect at once."""
        if len(controls) == 1 and isinstance(controls[0], list | tuple):
            controls = tuple(controls[0])
        try:
            self._actions[_name(action)] = tuple(map(as_binding, controls))
        except SerriedError as error:
            raise type(error)(f"action '{action}': {error}") from None

    def update(self, other: Bindings) -> None:
        """Take the other's actions, as a player's own over the defaults."""
        self._actions |= checks.instance("the bindings", other, Bindings)._actions

    def __getitem__(self, action: str) -> list[Any]:
        return [dict(each.given) if isinstance(each.given, dict) else each.given for each in self._of(action)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._actions)

    def __contains__(self, action: str) -> bool:
        return _name(action) in self._actions

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bindings) and self._meaning() == other._meaning()

    def __repr__(self) -> str:
        return f"Bindings({ {action: self[action] for action in self} })"

    def _meaning(self) -> Any:
        return {
            name: [(sorted(each.terms), each.scale) for each in bound]
            for name, bound in self._actions.items()
        }

    def _has(self, action: str, scheme: str) -> bool:
        return action in self or bool(scheme and f"{scheme}/{action}" in self)

    def _of(self, action: str, scheme: str = "") -> tuple[Binding, ...]:
        found = self._actions.get(_name(f"{scheme}/{action}")) if scheme else self._actions.get(action)
        if found is None and (found := self._actions.get(_name(action))) is None:
            raise Missing(f"there is no action '{action}'.{suggest(action, self._actions) or _hint(action)}")
        return found

    @staticmethod
    def load(path: PathLike) -> Bindings:
        """Read a TOML file."""
        text, source = read_text(path, MAX_FILE_SIZE).replace("\xa0", " "), os.fsdecode(path)
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            line = re.search(r"line (\d+)", str(error))
            number = line[1] if line else len(text.splitlines())
            raise InvalidValue(f"{source}:{number}: {str(error).partition(' (at ')[0]}") from None
        except (RecursionError, ValueError):
            raise InvalidValue(f"{source}: it nests too deeply, or has a number that is too long") from None
        loaded, place = Bindings(), [""]
        try:
            for action, given in _actions_in(document, place):
                if action in loaded:
                    raise InvalidValue(f"action '{action}' is there twice")
                loaded.bind(action, given)
        except SerriedError as error:
            raise type(error)(f"{source}:{_line_of(text, place)}: {error}") from None
        return loaded

    def save(self, path: PathLike) -> None:
        """Write a TOML file that `load` reads."""
        import tomli_w

        document = {"version": VERSION, "actions": {name: self[name] for name in self}}
        write_atomically(path, [tomli_w.dumps(document).encode()])


def codes_of(bindings: Bindings, action: str, scheme: str) -> list[int]:
    """Those of all the controls that an action is bound to."""
    return [term.code for each in bindings._of(action, scheme) for term in each.terms]


def is_bound(bindings: Bindings, action: str, scheme: str) -> bool:
    return bindings._has(action, scheme)


def _actions_in(document: dict[str, Any], place: list[str]) -> Iterator[tuple[str, Any]]:
    """It keeps in `place` the keys that lead to where it is."""
    for key, value in document.items():
        place[:] = [key]
        if (
            section := checks.choice("a section", key.casefold(), ("version", "actions", "schemes"))
        ) == "version":
            if checks.number("the version", value) != VERSION:
                raise InvalidValue(f"it has version {value!r:.20}, and this release reads version {VERSION}")
            continue
        tables = checks.instance(f"[{key}]", value, dict) if section == "schemes" else {"": value}
        for scheme, actions in tables.items():
            place[1:] = [scheme]
            for action, given in checks.instance(f"[{key}]", actions, dict).items():
                place[2:] = [action]
                yield f"{scheme}/{action}" if scheme else action, given


def _line_of(text: str, keys: list[str]) -> int:
    """tomllib keeps no places, so each key is looked for after the one that holds it."""
    text, at = re.sub(r"#.*", "", text), 0
    for key in filter(None, keys):
        pattern = re.compile(rf"(?<![\w-]){re.escape(key)}[\"']?\s*[=.\]]")
        at = found.start() if (found := pattern.search(text, at)) else at
    return text.count("\n", 0, at) + 1
