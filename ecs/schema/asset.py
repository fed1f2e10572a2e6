"""The base of things that many entities share: meshes, materials, sounds."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

from serried.ecs.errors import UnknownField, suggest

T = TypeVar("T")


@dataclass_transform(eq_default=False)
class Asset:
    """Something that entities share. A field annotated with a subclass holds one, its name, or None.

    A subclass is a dataclass whose fields are plain data, arrays and other assets. Its `check` method runs
    after they are set, and may convert them. Assigning a field later checks it again, and raises `version`.
    One that is edited in place joins snapshots by having `save_state` and `load_state`, as a resource does.
    """

    if TYPE_CHECKING:

        @property
        def version(self) -> int: ...
        @property
        def name(self) -> str | None: ...

    else:
        version = 0
        name = None  # What a library calls it.

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        self.check()
        vars(self)["version"] = 1

    def check(self) -> None:
        """Raise if the fields are unusable."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{'' if self.name is None else f' {self.name!r}'}>"

    def __setattr__(self, name: str, value: Any) -> None:
        if self.version and not name.startswith("_"):
            self.update(**{name: value})
        else:
            object.__setattr__(self, name, value)

    def update(self, **fields: Any) -> None:
        """Change several fields together, or raise and change nothing."""
        known = asset_fields(self)
        for name in fields.keys() - known.keys():
            raise UnknownField(f"'{type(self).__name__}' has no field '{name}'.{suggest(name, known)}")
        fresh = type(self)(**known | fields)
        object.__setattr__(self, "__dict__", vars(fresh) | {"name": self.name, "version": self.version + 1})


def asset_fields(asset: Any) -> dict[str, Any]:
    """By name, as its class takes them."""
    return {each.name: getattr(asset, each.name) for each in dataclasses.fields(asset)}


def give_name(asset: Asset, name: str | None) -> None:
    """For a library. Columns that hold the asset are then saved with its name."""
    vars(asset)["name"] = name


def derived(asset: Asset, owner: object, make: Callable[[], T]) -> T:
    """What `owner` has made of an asset, such as its copy on the GPU. It lasts until either changes or goes.

    It must not refer to the asset or the owner, or it would keep them alive.
    """
    made = vars(asset).get("_derived")
    if made is None:
        made = vars(asset)["_derived"] = weakref.WeakKeyDictionary()
    if owner not in made:
        made[owner] = make()
    return made[owner]


def forget_derived(asset: Asset) -> None:
    """For an asset that has been edited in place."""
    vars(asset).pop("_derived", None)


def name_in_saves(cls: type) -> str:
    """The engine's have a prefix, which leaves the plain ones to users."""
    return ("serried." if cls.__module__.startswith("serried.") else "") + cls.__name__


def asset_classes(base: type[Asset] = Asset) -> Iterator[type[Asset]]:
    for cls in base.__subclasses__():
        yield cls
        yield from asset_classes(cls)
