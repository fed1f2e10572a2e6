"""`game.resources`."""

from typing import Any

from serried.systems.storage.storage import NO_DEFAULT, missing_key


class Resources:
    """Whatever a game's areas share."""

    def __init__(self) -> None:
        self._values: dict[Any, Any] = {}

    def __repr__(self) -> str:
        return f"<resources {list(self._values)!r:.200}>"

    def set(self, key: Any, value: Any) -> None:
        """Keep any object under a key."""
        self._values[key] = value

    def get(self, key: Any, default: Any = NO_DEFAULT) -> Any:
        """The value. A missing key raises, unless there is a `default`."""
        if (value := self._values.get(key, default)) is NO_DEFAULT:
            raise missing_key("game.resources", key, self.names())
        return value

    def has(self, key: Any) -> bool:
        """Whether the key is set."""
        return key in self._values

    def delete(self, key: Any) -> None:
        """Remove a key, if it is there."""
        self._values.pop(key, None)

    def clear(self) -> None:
        """Delete every key."""
        self._values.clear()

    def names(self) -> list[Any]:
        """The keys, in the order in which they were first set."""
        return list(self._values)
