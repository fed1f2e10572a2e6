"""Scripts: generators that wait, for cut-scenes and other sequences."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator
from types import GeneratorType
from typing import Any, NamedTuple

from serried.ecs import Stage, Time, World, checks, system
from serried.ecs.errors import InvalidType
from serried.systems.callbacks.handles import Handles
from serried.systems.timers.pace import Pace

_ALLOWANCE = 1e-9  # So that sixty steps of 1/60 make a second.


class _Seconds(NamedTuple):
    seconds: float


class _Condition(NamedTuple):
    holds: Callable[[], object]


def wait(seconds: float) -> object:
    """For a script to yield: it goes on after so many seconds."""
    return _Seconds(checks.number("the seconds of a wait", seconds, 0))


def wait_until(condition: Callable[[], object]) -> object:
    """For a script to yield: it goes on in the first later step in which `condition()` is true."""
    if not callable(condition):
        raise InvalidType(f"wait_until takes a function, such as a lambda, not {condition!r:.60}")
    return _Condition(condition)


class Script:
    """A running generator. A script may yield another, to wait for its end."""

    def __init__(self, steps: Generator[Any, None, object] | None, name: str) -> None:
        self._steps, self.name = steps, name
        self.while_paused = self.disposable = False
        self._owner: Any = None
        self._turn = 0  # How often it has been resumed.
        self._left: float | None = None  # Of a wait in seconds. Below 0, it is what the last one overshot by.
        self._conditions: list[Callable[[], object]] = []

    def __repr__(self) -> str:
        return f"<script {self.name}, {'done' if self.is_done else 'running'}>"

    @property
    def is_done(self) -> bool:
        """Whether it has returned, raised or been cancelled."""
        return self._steps is None

    def cancel(self) -> None:
        """Stop it where it waits, and run its `finally` blocks. Calling it twice is harmless."""
        steps, self._steps = self._steps, None
        if steps is not None and not steps.gi_running:  # type: ignore[attr-defined]
            steps.close()

    def _advance(self, dt: float) -> None:
        if self._left is not None:
            self._left -= dt
            if self._left > _ALLOWANCE:
                return
        if self._conditions and not all(each() for each in self._conditions):
            return
        late = 0.0 if self._conditions else max(self._left or 0.0, -dt)
        self._turn, self._left, self._conditions = self._turn + 1, None, []
        steps = self._steps
        assert steps is not None
        try:
            wanted = next(steps)
            while not self.is_done and not self._await(wanted, late):
                advice = "sr.wait(...), sr.wait_until(...), a tween, a script, a list of those, or nothing"
                wanted = steps.throw(InvalidType(f"a script yields {advice}, not {wanted!r:.60}"))
        except StopIteration:
            self._steps = None
        if self.is_done:
            steps.close()

    def _await(self, wanted: Any, late: float) -> bool:
        """False if it is nothing that can be waited for."""
        if isinstance(wanted, _Seconds):
            self._left = max(wanted.seconds + late, -1.0 if self._left is None else self._left)
        elif isinstance(wanted, _Condition):
            self._conditions.append(wanted.holds)
        elif hasattr(wanted, "is_done"):
            self._conditions.append(lambda: wanted.is_done)
        elif isinstance(wanted, list | tuple):
            return all(self._await(each, late) for each in wanted)
        else:
            return wanted is None
        return True


class Scripts:
    """The plugin that resumes scripts, in `Stage.PRE_UPDATE`. Every area of a `Game` has it already.

    >>> def countdown():
    ...     yield sr.wait(2)
    ...     print("go")
    >>> world, scripts = sr.World(), sr.Scripts()
    >>> world.install(scripts)
    >>> script = scripts.start(countdown())
    >>> for _ in range(3):
    ...     world.step(1)
    go
    """

    def __init__(self) -> None:
        self._scripts: list[Script] = []

    def __repr__(self) -> str:
        return "Scripts()"

    def install(self, world: World) -> None:
        self._handles, self._pace = Handles.of(self, world), Pace.of(world)
        world.set_resource(self)
        world.hooks.rewind(self._keep, self._rewind)
        world.add_system(run_scripts)

    def start(
        self,
        steps: Generator[Any, Any, object],
        owner: int | None = None,
        *,
        while_paused: bool = False,
        disposable: bool = False,
    ) -> Script:
        """It runs up to its first `yield` when scripts next run, and ends with the entity `owner`.

        With `while_paused` it keeps the player's time. A saved game leaves out one that is `disposable`.
        """
        handles = Handles.installed(self)
        if type(steps) is not GeneratorType:
            hint = f"; call it, as in {steps.__name__}()" if inspect.isgeneratorfunction(steps) else ""
            raise InvalidType(f"a script is what a function with `yield` returns, not {steps!r:.60}{hint}")
        script = Script(steps, steps.__qualname__)
        script.while_paused, script.disposable = bool(while_paused), bool(disposable)
        script._owner = None if owner is None else handles.handle(owner)
        self._scripts.append(script)
        return script

    @property
    def running(self) -> list[Script]:
        """In the order in which they were started."""
        return [each for each in self._scripts if not (each.is_done or self._is_orphan(each))]

    def _is_orphan(self, script: Script) -> bool:
        return script._owner is not None and self._handles.is_leaving(script._owner)

    def cancel_all(self) -> None:
        """Cancel every script."""
        for script in list(self._scripts):
            script.cancel()

    def _advance(self, dt: float) -> None:
        pace = self._pace
        for script in self._scripts[:]:
            try:
                if self._is_orphan(script):
                    script.cancel()
                elif not script.is_done and (script.while_paused or not pace.is_paused):
                    script._advance((pace.real_dt or dt) if script.while_paused else dt)
            except Exception as error:
                script.cancel()
                error.add_note(f"in the script {script.name}")
                raise
        self._scripts = [each for each in self._scripts if not each.is_done]

    def _keep(self) -> dict[Script, tuple[int, float | None]]:
        return {each: (each._turn, each._left) for each in self._scripts}

    def _rewind(self, kept: dict[Script, tuple[int, float | None]] | None) -> None:
        """A generator cannot go back, so only a wait that has not ended since is rewound."""
        for script in list(self._scripts):
            if kept is None or script not in kept:
                script.cancel()
            elif kept[script][0] == script._turn:
                script._left = kept[script][1]


@system(stage=Stage.PRE_UPDATE, while_paused=True)
def run_scripts(scripts: Scripts, time: Time) -> None:
    if scripts._scripts:
        scripts._advance(time.dt)
