"""Every attribute that an area's states reach, as text to compare between two runs of a tick."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import NotPlainData, digest_of
from serried.game.saving.value_writer import ATOMS, ValueWriter
from serried.systems.network.differences import Attribute

if TYPE_CHECKING:
    from serried.game.area import Area


class _Lister(ValueWriter):
    """What a save would refuse is passed over."""

    def value(self, thing: Any, depth: int = 0) -> Any:
        try:
            return super().value(thing, depth)
        except NotPlainData:
            return None

    def _contents(self, number: int, thing: Any) -> list[Any]:
        if type(thing) is set:  # Objects in it are in the order of their addresses.
            return ["set", len(thing), sorted(repr(each) for each in thing if type(each) in ATOMS)]
        try:
            return super()._contents(number, thing)
        except NotPlainData:
            return ["unknown", None, None]

    def listed(self, states: list[tuple[int, object]]) -> Iterator[Attribute]:
        owners = {}
        for entity, state in states:
            match self.root("", state):
                case ["@", number]:
                    owners[number] = entity, type(state).__name__
        self.finish()
        for number, (kind, made, contents) in enumerate(self.objects):
            root, path = self._path_to(self._places[number], number)
            owner = owners.get(root, (NO_ENTITY, "a state"))
            if isinstance(contents, dict):
                for name, each in contents.items():
                    yield Attribute(*owner, f"{path}.{name}", repr(each))
            else:
                yield Attribute(*owner, path, digest_of({kind: [made, contents]}))


def attributes_in(area: Area) -> list[Attribute]:
    """A thing comes after what holds it, so the first difference is the outermost."""
    states = (each for each in area._other_states() if each[1] is not None)
    return list(_Lister(area).listed([(NO_ENTITY, area.state), *states]))
