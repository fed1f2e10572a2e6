"""Following the program's source files while it runs."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import os
import sys
import sysconfig
import time
import tokenize
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

from serried.ecs import World
from serried.ecs.plugin import Schedule
from serried.render.overlay.graphics import Graphics
from serried.render.windows.patching import CodePatch, SourceVersion

_log = logging.getLogger("serried")
_SECONDS_BETWEEN_LOOKS = 0.1
_NOTICE_SECONDS = 1.5
_MOST_PATCHES = 32  # That can be taken back.
_Stamp = tuple[int, int] | None


def _stamp_of(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:  # An editor may be about to rename another file into its place.
        return None
    return status.st_mtime_ns, status.st_size


def _text_of(path: str) -> str:
    with tokenize.open(path) as file:
        return file.read()


class _WatchedModule:
    def __init__(self, module: ModuleType, path: str) -> None:
        self.module, self.path = module, path
        self.stamp = self.last_seen = _stamp_of(path)
        self._text = _text_of(path)
        self.is_behind = False  # Its file has an edit that was refused or taken back.

    @functools.cached_property
    def running(self) -> SourceVersion:
        return SourceVersion(self.path, self._text)

    def has_settled_anew(self) -> bool:
        """An edit counts once two looks agree, since an editor may empty a file before it writes it."""
        earlier, self.last_seen = self.last_seen, _stamp_of(self.path)
        if is_new := self.last_seen not in (None, self.stamp) and self.last_seen == earlier:
            self.stamp = self.last_seen
        return is_new


class Reloader:
    """It watches the modules that are not Python's, the engine's or an installed library's."""

    def __init__(self, on_change: Callable[[], object] = lambda: None) -> None:
        self._on_change = on_change
        self._watched: dict[str, _WatchedModule] = {}
        self._known: set[str] = set()
        self._patches: list[CodePatch] = []
        self._next_look = self._notice_ends = 0.0
        self._notice = ""
        self.mistake: str | None = None
        self._find_modules()

    @staticmethod
    def if_wanted(is_wanted: bool | None, has_window: bool, *given: Callable[[], object]) -> Reloader | None:
        """A program that `serried build` made has no source to follow."""
        is_usual = has_window and not getattr(sys, "frozen", False)
        return Reloader(*given) if (is_usual if is_wanted is None else is_wanted) else None

    def _find_modules(self) -> None:
        library = Path(sysconfig.get_path("stdlib"))
        for name in sys.modules.keys() - self._known:
            self._known.add(name)
            module = sys.modules.get(name)
            path = vars(module).get("__file__") if type(module) is ModuleType else None
            if not (isinstance(path, str) and path.endswith(".py")) or name.partition(".")[0] == "serried":
                continue
            if "-packages" in path or Path(path).is_relative_to(library):
                continue
            if module and all(each.module is not module for each in self._watched.values()):
                with contextlib.suppress(OSError, SyntaxError, ValueError):
                    self._watched[name] = _WatchedModule(module, path)

    def poll(self, world: World | None) -> None:
        """Between steps. All the files of one reload are taken, or none."""
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        if len(sys.modules) != len(self._known):
            self._find_modules()
        if not (saved := [each for each in self._watched.values() if each.has_settled_anew()]):
            return
        patch, due = CodePatch(), [each for each in self._watched.values() if each in saved or each.is_behind]
        try:
            self._apply(patch, due)
            self._refresh(world, patch)
        except (Exception, SystemExit) as error:
            self._take_back(world, patch, error)
        else:
            self._patches = [*self._patches[1 - _MOST_PATCHES :], patch]
            self.mistake, self._notice_ends = None, time.monotonic() + _NOTICE_SECONDS
            self._notice = f"Reloaded {', '.join(Path(each.path).name for each in due)}"

    def _apply(self, patch: CodePatch, due: list[_WatchedModule]) -> None:
        for each in due:
            each.is_behind = True
        for each, new in [(each, SourceVersion(each.path, _text_of(each.path))) for each in due]:
            old, each.running = each.running, new
            patch.on_revert(functools.partial(vars(each).update, running=old, is_behind=True))
            patch.apply(each.module, old, new)
            each.is_behind = False
        for each in self._watched.values() if any(patch.rebound.values()) else ():
            patch.follow_imports(each.module, each.running)

    def _refresh(self, world: World | None, patch: CodePatch) -> None:
        """Machine code holds its callees and constants, so each compiled system is looked at again."""
        if frontend := sys.modules.get("serried.kernels.frontend.functions"):
            frontend.translate.cache_clear()  # It knows a function by its identity.
        for each in Schedule.unordered(world) if world else ():
            function = inspect.unwrap(getattr(each.function, "__func__", each.function))
            is_watched = getattr(function, "__module__", None) in self._watched
            if is_watched and (each.is_compiled or function in patch.redeclared):
                each.reload()
        _ = world and world.systems  # It raises if they can no longer be put in order.
        self._on_change()

    def _take_back(self, world: World | None, patch: CodePatch, error: BaseException) -> None:
        _log.error("the new code has a mistake, so the old code goes on", exc_info=error)
        paths = {each.path for each in self._watched.values()}
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in paths]
        places = [f"{Path(each.filename).name}:{each.lineno}: {each.line}" for each in frames[-3:]]
        self.mistake = "\n".join([*places, "".join(traceback.format_exception_only(error)).rstrip()])
        patch.revert()
        self._refresh(world, patch)

    @contextlib.contextmanager
    def guarding(self, world: Callable[[], World | None]) -> Iterator[None]:
        """An error takes back the latest reload, and is raised only if none is left to blame."""
        try:
            yield
        except Exception as error:
            if not self._patches:
                raise
            self._take_back(world(), self._patches.pop(), error)

    def draw(self, graphics: Graphics) -> None:
        width, height = graphics.size
        size = height / 30
        if self.mistake is not None:
            text = f"{self.mistake[:1500]}\nThe old code goes on. Mend the file and save it again."
            _, tall = graphics.measure(text, size=size, width=width - 2 * size)
            graphics.rect(0, 0, width, tall + 2 * size, "#8b1a1a")
            graphics.text(text, size, size, size=size, width=width - 2 * size)
        elif time.monotonic() < self._notice_ends:
            wide, tall = graphics.measure(self._notice, size=size)
            graphics.rect(width - wide - size, 0, wide + size, tall + size, "#1a5c2e")
            graphics.text(self._notice, width - wide - size / 2, size / 2, size=size)


def guarded(
    reloader: Reloader | None, world: Callable[[], World | None]
) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if reloader is None else reloader.guarding(world)
