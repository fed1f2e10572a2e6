"""`@system`, its options, and a system once it is on a world."""

from __future__ import annotations

import contextlib
import enum
import inspect
import math
import typing
import weakref
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, overload

from serried.ecs.errors import InvalidType, InvalidValue, SerriedError, suggest
from serried.ecs.queries.query import Query
from serried.ecs.queries.terms import FILTERS, AnyOf, With
from serried.ecs.scheduling.parameters import PER_ENTITY, ParameterKind, parameters_of
from serried.ecs.scheduling.runner import ColumnRunner, Runner
from serried.kernels import machine_code
from serried.kernels.machine_code import Unit

if TYPE_CHECKING:
    from serried.ecs.world import World

F = TypeVar("F", bound=Callable[..., Any])

NEVER = 0  # As a system's `every`: it runs only when `world.run_system` is called.
_MAX_RUNS_PER_STEP = 10_000
_MARKED_COMPILED: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()


class Stage(enum.IntEnum):
    """The parts of a step, in order. Any other integer is a stage too."""

    FIRST = 100
    PRE_UPDATE = 200
    UPDATE = 300
    PHYSICS = 400
    POST_UPDATE = 500
    LAST = 600


class Options(TypedDict, total=False):
    """The keywords of `sr.system` and of `add_system`."""

    compiled: bool
    parallel: bool
    where: Any
    name: str
    stage: int
    before: Any
    after: Any
    priority: float
    when: Any
    every: int
    period: float | None
    while_paused: bool


@overload
def system(function: F, /) -> F: ...
@overload
def system(**options: Unpack[Options]) -> Callable[[F], F]: ...
def system(function: Any = None, /, **options: Any) -> Any:
    """Mark a function as a system, with options that `world.add_system` may override.

    - `compiled`: the function is written for one entity, and becomes a loop in machine code.
    - `parallel`: the same, on all of the world's threads.
    - `where`: a filter or several, such as `sr.Without[Frozen]`.
    - `stage`, `before`, `after`, `priority` (lower first): its place in the step.
    - `when`: a function, with parameters like a system's, that says whether to run; or `sr.With[A]` or
      `sr.AnyOf[A, B]`, to run it only while some entity matches, which costs next to nothing while none does.
    - `every` (so many steps, or `sr.NEVER`) or `period` (seconds): its rate.
    - `while_paused`: it goes on running while its game is paused.
    """

    def mark(marked: Any) -> Any:
        if not callable(marked):
            raise InvalidType(f"@system goes on a function, not on {marked!r}")
        _check(options)
        is_method = inspect.isfunction(marked) and marked.__code__.co_varnames[:1] == ("self",)
        marked.__system__ = options, None if is_method else parameters_of(marked)
        if (
            inspect.isfunction(marked)
            and not is_method
            and (options.get("compiled") or options.get("parallel"))
        ):
            _MARKED_COMPILED[marked] = None
        return marked

    return mark if function is None else mark(function)


def compiled_systems(*others: tuple[Any, Options]) -> list[tuple[Any, Unit]]:
    """For compiling ahead: each function that is marked as compiled or is given with options, and its code.

    A marked one that cannot be compiled is left out, since adding it to a world will say why.
    """
    from serried.ecs.compiled.unit import SystemUnit

    def unit_of(function: Any, options: Options) -> tuple[Any, Unit]:
        declared, parameters = getattr(function, "__system__", ({}, None))
        is_parallel = bool({**declared, **options}.get("parallel"))
        return function, SystemUnit(function, parameters or parameters_of(function), is_parallel)

    units = [unit_of(*each) for each in others]
    for function in list(_MARKED_COMPILED):
        with contextlib.suppress(SerriedError):
            units.append(unit_of(function, {}))
    return units


def _check(options: dict[str, Any]) -> None:
    for name in options.keys() - Options.__annotations__.keys():
        raise InvalidType(f"a system has no option '{name}'.{suggest(name, Options.__annotations__)}")
    every, period = options.get("every", 1), options.get("period")
    if not isinstance(every, int) or every < 0:
        raise InvalidValue(f"`every` is a whole number of steps, or sr.NEVER, not {every!r}")
    if period is not None and not (isinstance(period, int | float) and 0 < period < math.inf and every <= 1):
        raise InvalidValue(f"`period` is a positive number of seconds, in place of `every`, not {period!r}")
    for name, kind in ("stage", int), ("priority", int | float), ("name", str):
        if name in options and not (isinstance(options[name], kind) and options[name] == options[name]):
            raise InvalidType(f"a system's `{name}` cannot be {options[name]!r}")
    if options.get("when") is not None and not callable(options["when"]):
        raise InvalidType(
            f"`when` is a function that returns whether to run, or sr.With[...], not {options['when']!r}"
        )


def _several(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, tuple | list) else (given,)


class System:
    """A system on a world. You may set `enabled` and `while_paused`; the other attributes are for reading.

    `runs`, `last_seconds` and `total_seconds` say how often it ran and how long that took.
    """

    def __init__(self, world: World, function: Any, name: str, overrides: dict[str, Any]) -> None:
        declared, parameters = getattr(function, "__system__", ({}, None))
        if parameters is None or hasattr(function, "__self__"):
            parameters = parameters_of(function)
        options = {**declared, **overrides}
        _check(options)
        self.name, self.function, self.enabled = name, function, True
        self.stage: int = options.get("stage", Stage.UPDATE)
        self.while_paused = bool(options.get("while_paused"))
        self.runs, self.last_seconds, self.total_seconds = 0, 0.0, 0.0
        self._priority = options.get("priority", 0)
        self._before, self._after = _several(options.get("before", ())), _several(options.get("after", ()))
        self._every, self._period = options.get("every", 1), options.get("period")
        self._steps_waited, self._seconds_waited = 0, 0.0
        self._by_hand = 0, 0  # A step, and how many times it has drawn random numbers by hand in that.
        self._world, self._overrides = world, overrides
        self.is_compiled = bool(options.get("compiled") or options.get("parallel"))
        self._runners: list[Runner] = []
        self._needs: Query[Any] | None
        try:
            self._make_runners(parameters, options)
        except SerriedError as error:
            self._close()
            raise type(error)(f"system '{name}': {error}") from None

    def _make_runners(self, parameters: Any, options: dict[str, Any]) -> None:
        given = self._world, self.name, self.function, parameters, _several(options.get("where", ()))
        if self.is_compiled:
            from serried.ecs.compiled.runner import CompiledRunner

            self._runners.append(CompiledRunner(*given, parallel=bool(options.get("parallel"))))
        else:
            self._runners.append(ColumnRunner(*given))
        when, self._needs = options.get("when"), None
        if typing.get_origin(when) in FILTERS:
            if typing.get_origin(when) not in (With, AnyOf):
                raise InvalidType("as a condition, a filter is sr.With[...] or sr.AnyOf[...]")
            when, self._needs = None, self._world.query(when)
        if when is not None:
            asked = parameters_of(when)
            if any(each.kind in PER_ENTITY for each in asked):
                raise InvalidType("a condition is asked once, so it takes sr.Query[...], not components")
            self._runners.append(ColumnRunner(self._world, f"{self.name}:when", when, asked, ()))
        for runner in self._runners:
            runner.prepare()
        self._runner, self._condition = self._runners[0], self._runners[1] if when else None
        self._is_always_due = self._every == 1 and self._period is None and not (when or self._needs)

    def __repr__(self) -> str:
        return f"<system '{self.name}': {self.runs} runs, the last in {self.last_seconds * 1e3:.3f} ms>"

    def reload(self) -> None:
        """Read its function's code, parameters and options again, or raise and stay as it is.

        It keeps its name, its unread messages and what its queries have seen.
        """
        self._world.require_idle("reload a system")
        changes, schedule = self._world._store.changes, self._world._schedule
        looks, readers = (
            dict(changes.last_look),
            {of: set(each) for of, each in changes.removal_readers.items()},
        )
        try:
            fresh = System(self._world, self.function, self.name, self._overrides)
            try:
                if (unit := fresh._runner.unit_to_load()) is not None:
                    machine_code.load(unit)
            except BaseException:
                fresh._close()
                raise
        except BaseException:
            changes.last_look, changes.removal_readers = looks, readers
            raise
        for runner in self._runners:
            runner.close(fresh._runners)
        kept = "enabled", "runs", "total_seconds", "_steps_waited", "_seconds_waited", "_by_hand"
        vars(self).update({name: each for name, each in vars(fresh).items() if name not in kept})
        schedule._order = None

    def _close(self) -> None:
        self.enabled = False
        for runner in self._runners:
            runner.close()

    def _step(self, dt: float) -> None:
        """While it is off, time and messages pass it by. While it waits for its turn, they accumulate."""
        if (needs := self._needs) and self._every and (needs._is_idle() or not needs.count()):
            if self._runner.inboxes:
                self._runner.skip_mail()
        elif self.enabled and not self._every:
            if self._condition:
                self._condition.skip_mail()
        elif not self.enabled or (self._condition and not self._condition.run()):
            for runner in self._runners:
                runner.skip_mail()
        elif self._every == 1 and self._period is None:
            self._run()
        else:
            steps, seconds = self._steps_waited + 1, self._seconds_waited + dt
            covered = self._period or seconds
            # The allowance lets sixty steps of 1/60 make a whole second.
            due = seconds / self._period + 1e-9 if self._period else steps >= self._every
            if due >= _MAX_RUNS_PER_STEP + 1:
                raise InvalidValue(f"a step of {dt} s would run it more than {_MAX_RUNS_PER_STEP:,} times")
            runs = int(due)
            try:
                self._world._set_dt(covered)
                for self._runner.repeat in range(runs):
                    self._run()
            finally:
                self._runner.repeat = 0
                self._world._set_dt(dt)
            self._steps_waited, self._seconds_waited = 0 if runs else steps, seconds - runs * covered

    def _run_by_hand(self) -> None:
        """Each such run draws numbers of its own."""
        runner, step, scheduled = self._runner, self._world._store.step, self._runner.repeat
        if any(each.kind is ParameterKind.RANDOM for each in runner.parameters):
            self._by_hand = step, self._runs_by_hand() + 1
        runner.repeat = -self._by_hand[1]
        try:
            self._run()
        finally:
            runner.repeat = scheduled

    def _runs_by_hand(self) -> int:
        return self._by_hand[1] * (self._by_hand[0] == self._world._store.step)

    def _run(self) -> None:
        started, runner = perf_counter(), self._runner
        if runner.is_idle is None or not runner.is_idle():
            runner.run()
        elif runner.inboxes:
            runner.skip_mail()
        self.last_seconds = seconds = perf_counter() - started
        self.total_seconds += seconds
        self.runs += 1
        if note := self._world.hooks.on_span:
            note(("system", self.name, started, seconds, self._world._store.step))
