"""Supplying a system's parameters and calling it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from serried.ecs.errors import InvalidType
from serried.ecs.messages import Inbox
from serried.ecs.queries.query import Query
from serried.ecs.queries.terms import Terms
from serried.ecs.scheduling.commands import Commands
from serried.ecs.scheduling.parameters import PER_ENTITY, Lookup, Parameter, ParameterKind
from serried.ecs.scheduling.randomness import Random, seed_for
from serried.ecs.scheduling.service import Service
from serried.ecs.schema.declarations import schema_of
from serried.kernels.machine_code import Unit

if TYPE_CHECKING:
    from serried.ecs.world import World

_NEED_FINISHING = ParameterKind.COMMANDS, ParameterKind.INBOX, ParameterKind.MESSAGE, ParameterKind.SERVICE


class Runner:
    """One system on one world. A run takes effect whole, as far as its commands and messages go."""

    call: Callable[[], Any]  # The function, with its arguments supplied. `prepare` sets it.

    def __init__(
        self, world: World, name: str, function: Any, parameters: list[Parameter], where: tuple[Any, ...]
    ) -> None:
        self.world, self.name, self.function, self.parameters = world, name, function, parameters
        self.store, self.commands = world._store, Commands(world._store, world._messages)
        self.inboxes: list[Inbox[Any]] = []
        self.queries: list[Query[Any]] = []
        self.services: list[Service] = []
        self.repeat = 0  # Which run of this step it is, for a system whose period is shorter.
        own = tuple(each.annotation for each in parameters if each.kind in PER_ENTITY)
        if where and not own:
            raise InvalidType("`where` filters a system's components, and this one takes none")
        self.query = self.new_query((*own, *where), "") if own else None
        self.holds_views = bool(own) or any(each.kind is ParameterKind.QUERY for each in parameters)
        # Whether a run would visit nothing. None if it never would.
        self.is_idle: Callable[[], bool] | None = None if self.query is None else self.query._is_idle
        # Most of the work around a call is for these, and a system that has none goes without.
        self._is_plain = not any(each.kind in _NEED_FINISHING for each in parameters)

    def new_query(self, terms: tuple[Any, ...], parameter: str) -> Query[Any]:
        self.queries.append(Query(self.world._store, Terms.parse(terms), f"{self.name}.{parameter}"))
        return self.queries[-1]

    def new_inbox(self, parameter: Parameter) -> Inbox[Any]:
        channel = self.world._messages.channel(schema_of(parameter.subject, "message"))
        self.inboxes.append(Inbox(channel, f"{self.name}.{parameter.name}", None, None))
        return self.inboxes[-1]

    def new_service(self, parameter: Parameter) -> Service:
        self.services.append(parameter.subject(self.world, *get_args(parameter.annotation)))
        return self.services[-1]

    def seed(self) -> int:
        return seed_for(self.world._seed, self.name, self.world._store.step, self.repeat)

    def prepare(self) -> None:
        """Check the parameters and subscribe. If it raises, `close` undoes it."""
        raise NotImplementedError

    def unit_to_load(self) -> Unit | None:
        """The machine code that its first run will need."""
        return None

    def run(self) -> Any:
        store = self.store
        already_waiting = len(store.waiting)
        if self._is_plain and not self.holds_views:
            try:
                return self.call()
            except BaseException:
                self._abandon(already_waiting)
                raise
        commands, holds_views = self.commands, self.holds_views
        store.open_loops += holds_views
        commands._runs += 1
        try:
            try:
                result = self.call()
            finally:
                for service in self.services:
                    service.finish()
        except BaseException:
            self._abandon(already_waiting)
            store.open_loops -= holds_views
            raise
        finally:
            commands._runs -= 1
        if self.inboxes:
            self.skip_mail()
        try:
            if holds_views:
                store.close_loop()
        finally:
            if commands._commands or commands._letters:
                commands._commit()
        return result

    def _abandon(self, already_waiting: int) -> None:
        self.commands._abandon()
        self.store.discard(self.store.waiting[already_waiting:])
        del self.store.waiting[already_waiting:]

    def skip_mail(self) -> None:
        for inbox in self.inboxes:
            inbox._next = inbox._channel.due

    def close(self, heirs: Sequence[Runner] = ()) -> None:
        """Its heirs' inboxes and queries of the same names go on from where its own have got to."""
        inboxes = {(each._system, each._channel): each for heir in heirs for each in heir.inboxes}
        queries = {each._name for heir in heirs for each in heir.queries}
        for inbox in self.inboxes:
            inboxes.get((inbox._system, inbox._channel), inbox)._next = inbox._next
            inbox.cancel()
        for query in (each for each in self.queries if each._name not in queries):
            self.world._store.changes.forget(query._name)


class ColumnRunner(Runner):
    """Calls the function once, or, if it takes components, once for each table that has them."""

    def prepare(self) -> None:
        self._arguments: list[Any] = []  # None in place of those that change from run to run.
        self._suppliers: list[tuple[int, Callable[[], Any]]] = []
        for slot, each in enumerate(self.parameters):
            if supplier := self._supplier(each):
                self._suppliers.append((slot, supplier))
            self._arguments.append(None if supplier else self._fixed(each))
        self._view_slots = [at for at, each in enumerate(self.parameters) if each.kind in PER_ENTITY]
        is_fixed = self.query is None and not self._suppliers
        self.call = functools.partial(self.function, *self._arguments) if is_fixed else self._supply_and_call

    def _supplier(self, parameter: Parameter) -> Callable[[], Any] | None:
        if parameter.kind is ParameterKind.RANDOM:
            return lambda: Random(np.random.PCG64(self.seed()))
        if parameter.kind is ParameterKind.OBJECT:
            resources = self.world._resources
            find = resources.objects.get if parameter.optional else resources.get
            return functools.partial(find, parameter.subject)
        if parameter.kind is ParameterKind.SERVICE:
            service = self.new_service(parameter)

            def refreshed() -> Service:
                service.refresh()
                return service

            return refreshed
        return None

    def _fixed(self, parameter: Parameter) -> Any:
        world, kind = self.world, parameter.kind
        if kind is ParameterKind.MESSAGE:
            name = parameter.subject.__name__
            raise InvalidType(
                f"only a compiled system runs once per {name}; over columns take sr.Inbox[{name}]"
            )
        if kind is ParameterKind.REDUCE:
            raise InvalidType(
                "sr.Reduce is for a compiled system; over columns, take the resource and use NumPy"
            )
        if kind is ParameterKind.RESOURCE:
            return world.resource(parameter.subject)
        if kind is ParameterKind.QUERY:
            return self.new_query(parameter.subject, parameter.name)
        if kind is ParameterKind.INBOX:
            return self.new_inbox(parameter)
        if kind is ParameterKind.LOOKUP:
            return Lookup(world, parameter.subject)
        return (
            world
            if kind is ParameterKind.WORLD
            else self.commands
            if kind is ParameterKind.COMMANDS
            else None
        )

    def _supply_and_call(self) -> Any:
        arguments = self._arguments.copy()
        for slot, supply in self._suppliers:
            arguments[slot] = supply()
        if self.query is None:
            return self.function(*arguments)
        loop: Any = iter(self.query)
        try:
            for views in loop:
                for slot, view in zip(self._view_slots, views, strict=True):
                    arguments[slot] = view
                self.function(*arguments)
        finally:
            loop.close()  # A traceback would keep it open.
        return None
