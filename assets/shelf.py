"""The assets of one kind, by name."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Generic, TypeVar

from serried.assets.loader import Loader, LoadJob
from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidType, InvalidValue, Missing, SerriedError, suggest
from serried.ecs.files import on_disk
from serried.ecs.plugin import asset_fields, forget_derived, give_name

A = TypeVar("A", bound=Asset)
Reader = Callable[..., Any]


def _release(value: Any, seen: set[int]) -> None:
    """Drop the copies on the GPU of an asset and its pieces, but not of those that are on a shelf."""
    if id(value) in seen or (isinstance(value, Asset) and value.name is not None):
        return
    if isinstance(value, Asset):
        seen.add(id(value))
        forget_derived(value)
        value = asset_fields(value)
    if isinstance(value, dict | tuple | list):
        for each in value.values() if isinstance(value, dict) else value:
            _release(each, seen)


def _checked_name(name: Any) -> str:
    if not checks.instance("an asset's name", name, str):
        raise InvalidValue("an asset's name cannot be empty")
    return str(name)


class Shelf(Generic[A]):
    """`assets.models`, `assets.sounds` and the like. Any thread may use it."""

    def __init__(self, label: str, kind: type[A], read: Reader | None, folder: Path, loader: Loader) -> None:
        self._label, self._kind, self._read, self._folder, self._loader = label, kind, read, folder, loader
        self._neighbours: dict[str, Shelf[Any]] = {}
        self._ready: dict[str, A] = {}
        self._loading: dict[str, LoadJob] = {}
        self._indexed: dict[str, tuple[Any, dict[str, Any]]] = {}  # A file, and its options.
        self._failures: dict[str, Exception] = {}

    def __repr__(self) -> str:
        return f"<{len(self)} {self._label}, {len(self._ready)} loaded>"

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __iter__(self) -> Iterator[str]:
        """The names, sorted."""
        with self._loader.lock:
            return iter(sorted({*self._ready, *self._indexed, *filter(self._is_loading, self._loading)}))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.has(name)

    def __getitem__(self, name: str) -> A:
        return self.get(name)

    def has(self, name: str) -> bool:
        """Whether it is loaded, being loaded or indexed."""
        with self._loader.lock:
            return _checked_name(name) in self._ready or name in self._indexed or self._is_loading(name)

    def is_loaded(self, name: str) -> bool:
        """Whether `get` would return it at once."""
        with self._loader.lock:
            return _checked_name(name) in self._ready and not self._is_loading(name)

    def _is_loading(self, name: str) -> bool:
        return (job := self._loading.get(name)) is not None and not job.future.cancelled()

    def index(self, name: str, file: Any, **options: Any) -> None:
        """Note where an asset is, and leave it there until it is asked for."""
        self._indexed[_checked_name(name)] = self._source(file, options)
        self._failures.pop(name, None)

    def load(self, name: str, file: Any = None, **options: Any) -> Future[A]:
        """Read a file in the background. If that fails, an asset that had the name keeps it.

        With no file, it is the one that is indexed under the name, and is read only if it has to be.
        """
        with self._loader.lock:
            if file is None and not options:
                if self._is_loading(_checked_name(name)):
                    return self._loading[name].future
                if name in self._ready:
                    future: Future[A] = Future()
                    future.set_result(self._ready[name])
                    return future
            if file is None:
                if _checked_name(name) not in self._indexed:
                    raise self._missing(name)
                file, options = self._indexed[name][0], self._indexed[name][1] | options
            job = self._begin(_checked_name(name), *self._source(file, options))
        self._loader.start(job)
        return job.future

    def save(self, name: str, asset: A) -> A:
        """Keep an asset under a name, in place of any that had it. Nothing is written to disk."""
        checks.instance(f"an asset among the {self._label}", asset, self._kind)
        with self._loader.lock:
            if self._ready.get(_checked_name(name)) is not asset:
                replaced = self._ready.get(name)
                if asset.name is None:
                    give_name(asset, name)
                self._ready[name] = asset
                self._let_go(name, replaced)
            self._loading.pop(name, None)
            self._failures.pop(name, None)
        return asset

    def get(self, name: str) -> A:
        """The asset. It waits for a load in flight, and reads an indexed file if it has to."""
        _checked_name(name)
        for job in () if self.has(name) else self._loader.others():
            if job.is_open_ended and not self.has(name):
                job.finish()
        while True:
            with self._loader.lock:
                if self._is_loading(name):
                    job = self._loading[name]
                elif name in self._ready:
                    return self._ready[name]
                elif name in self._failures:
                    raise _copied(self._failures[name])
                elif name in self._indexed:
                    job = self._begin(name, *self._indexed[name])
                else:
                    raise self._missing(name)
            job.finish()

    def _get_if_known(self, name: str) -> A | None:
        """Worlds ask in every frame, so the usual answers take no lock."""
        is_pending = name in self._loading
        if not is_pending and (asset := self._ready.get(name)) is not None:
            return asset
        is_known = (is_pending and self.has(name)) or name in self._indexed or name in self._failures
        return self.get(name) if is_known else self._ready.get(name)

    def unload(self, name: str) -> None:
        """Let go of an asset, and of its memory on the GPU. An indexed one stays indexed."""
        with self._loader.lock:
            if not (self.has(name) or name in self._failures):
                raise self._missing(name)
            self._failures.pop(name, None)
            job = self._loading.pop(name, None)
            self._let_go(name, self._ready.pop(name, None))
        if job:
            job.future.cancel()

    def _let_go(self, name: str, asset: A | None) -> None:
        if asset is not None and asset.name == name:
            shelves = self._neighbours.values()
            others = (key for shelf in shelves for key, each in shelf._ready.items() if each is asset)
            give_name(asset, next(others, None))
            _release(asset, set())

    def _source(self, file: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if self._read is None:
            raise InvalidType(f"{self._label} come from no file; make one, and `save` it")
        known = list(inspect.signature(self._read).parameters)[1:]
        for option in options.keys() - known:
            hint = suggest(option, known) or (f" They have {', '.join(known)}." if known else "")
            raise InvalidType(f"{self._label} have no option '{option}'.{hint}")
        if options.get("pick") is not None and not callable(options["pick"]):
            raise InvalidType(f"`pick` is a function of a kind and a name, not {options['pick']!r:.60}")
        if self._label == "cube_textures" and isinstance(file, list | tuple):
            return [self._path(each) for each in file], options
        return self._path(file), options

    def _path(self, file: Any) -> Path:
        with on_disk("load", file) as path:
            return self._folder / path

    def _begin(self, name: str, file: Any, options: dict[str, Any]) -> LoadJob:
        def work(job: LoadJob) -> A:
            assert self._read is not None
            try:
                made = self._read(file, **options)
                asset, extras = made if isinstance(made, tuple) else (made, [])
                with self._loader.lock:
                    if self._loading.get(name) is job:  # It was not unloaded or replaced meanwhile.
                        self.save(name, asset)
                        for label, extra_name, extra in extras:
                            self._neighbours[label].save(extra_name, extra)
                return asset
            except BaseException as error:
                source = ", ".join(map(os.fspath, file)) if isinstance(file, list) else os.fspath(file)
                if isinstance(error, SerriedError) and source not in str(error):
                    error.args = (f"{source}: {error}",)
                with self._loader.lock:
                    if self._loading.get(name) is job:
                        del self._loading[name]
                        if isinstance(error, Exception):
                            self._failures[name] = _copied(error)
                raise

        self._loading[name] = self._loader.add(work, options.get("pick") is not None)
        return self._loading[name]

    def _missing(self, name: str) -> Missing:
        elsewhere = [label for label, shelf in self._neighbours.items() if shelf.has(name)]
        hint = suggest(name, self) or (f" It is among the {elsewhere[0]}." if elsewhere else "")
        return Missing(f"'{name}' is not among the {self._label}.{hint}")


def _copied(error: Exception) -> Exception:
    """Those who catch one of ours add to its message, and its traceback holds the whole file."""
    return copy.copy(error) if isinstance(error, SerriedError) else error
