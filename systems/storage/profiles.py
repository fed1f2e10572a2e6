"""Each player's own settings, bindings and save slots, in a game's storage."""

from __future__ import annotations

from collections.abc import Iterator

from serried.ecs import World, checks
from serried.ecs.errors import InvalidValue
from serried.systems.input.bindings import Bindings
from serried.systems.storage.held_writes import StorageWrite
from serried.systems.storage.storage import Storage


class Profile:
    """`settings` and `slots` have the calls of `Storage`. A name is never part of a path, so any will do."""

    def __init__(self, storage: Storage, name: str) -> None:
        self.name = name
        self.settings: Storage = storage._within(name, "settings")
        self.slots: Storage = storage._within(name, "slots")
        self._own = storage._within(name, "own")

    def __repr__(self) -> str:
        return f"<profile {self.name!r}>"

    def save_bindings(self, bindings: Bindings) -> None:
        """Keep bindings for `load_bindings`."""
        self._own.set(
            "bindings",
            {action: bindings[action] for action in checks.instance("bindings", bindings, Bindings)},
        )

    def load_bindings(self) -> Bindings:
        """Those that were saved, to `update` the defaults with; at first there are none."""
        return Bindings(self._own.get("bindings", {}))

    def save_world(self, slot: str, world: World) -> None:
        """As `World.save` does. In a callback, go through `Game.after_tick`."""
        data = checks.instance("what is saved", world, World).to_bytes(
            f"{self.slots.path}:{self.name}:{slot}"
        )
        self.slots.set(slot, data)

    def load_world(self, slot: str, world: World, *, skip_unknown: bool = False) -> None:
        """Replace a world's state with what `save_world` put in a slot, as `World.load` does."""
        checks.instance("what is loaded into", world, World).require_idle("load")
        source = f"the slot '{slot}' of profile '{self.name}' in {self.slots.path}"
        if not isinstance(data := self.slots.get(slot), bytes):
            raise InvalidValue(f"{source} holds {data!r:.40}, and not a saved world")
        world.from_bytes(data, source, skip_unknown=skip_unknown)


class Profiles:
    """The players in a `Storage`: `profiles[name]` makes one if there is none. It is a plugin likewise."""

    def __init__(self, storage: Storage) -> None:
        self._storage = checks.instance("the storage of profiles", storage, Storage)
        self._names = storage._within("profiles")

    def __repr__(self) -> str:
        return f"<profiles {list(self)!r:.200}>"

    def install(self, world: World) -> None:
        world.set_resource(self)

    def __getitem__(self, name: str) -> Profile:
        if name not in self:
            self._names.set(name, None)
        return Profile(self._storage, name)

    def __contains__(self, name: str) -> bool:
        return self._names.has(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.names())

    def delete(self, name: str) -> None:
        """Remove a profile, with its settings, bindings and slots."""
        profile = Profile(self._storage, name)
        parts = (
            StorageWrite(each._space, None, None) for each in (profile.settings, profile.slots, profile._own)
        )
        self._storage._writes.add(*parts, StorageWrite(*self._names._entry(name), None))
