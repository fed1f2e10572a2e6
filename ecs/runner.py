"""Supplying a system's parameters and calling it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from serried.ecs.commands import Commands
from serried.ecs.errors import InvalidType
from serried.ecs.messages import Inbox
from serried.ecs.parameters import Kind, Lookup, Parameter
from serried.ecs.query import Query
from serried.ecs.randomness import Random, seed_for
from serried.ecs.schema import schema_of
from serried.ecs.service import Service
from serried.ecs.terms import Terms

if TYPE_CHECKING:
    from serried.ecs.world import World

PER_ENTITY = Kind.COMPONENT, Kind.ENTITY


class Runner:
    """One system on one world. A run takes effect whole, as far as its commands and messages go."""

    def __init__(
        self, world: World, name: str, function: Any, parameters: list[Parameter], where: tuple[Any, ...]
    ) -> None:
        self.world, self.name, self.function, self.parameters = world, name, function, parameters
        self.commands = Commands(world._store, world._post)
        self.inboxes: list[Inbox[Any]] = []
        self.queries: list[Query[Any]] = []
        self.services: list[Service] = []
        self.repeat = 0  # Which run of this step it is, for a system whose period is shorter.
        own = tuple(each.annotation for each in parameters if each.kind in PER_ENTITY)
        if where and not own:
            raise InvalidType("`where` filters a system's components, and this one takes none")
        self.query = self.new_query((*own, *where), "") if own else None
        self.holds_views = bool(own) or any(each.kind is Kind.QUERY for each in parameters)

    def new_query(self, terms: tuple[Any, ...], parameter: str) -> Query[Any]:
        self.queries.append(Query(self.world._store, Terms.parse(terms), f"{self.name}.{parameter}"))
        return self.queries[-1]

    def new_inbox(self, parameter: Parameter) -> Inbox[Any]:
        channel = self.world._post.channel(schema_of(parameter.subject, "message"))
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

    def call(self) -> Any:
        raise NotImplementedError

    def is_idle(self) -> bool:
        return self.query is not None and self.query._is_idle()

    def run(self) -> Any:
        store = self.world._store
        store.open_loops += self.holds_views
        already_waiting = len(store.waiting)
        self.commands._runs += 1
        try:
            try:
                result = self.call()
            finally:
                for service in self.services:
                    service._finish()
        except BaseException:
            self.commands._abandon()
            store.discard(store.waiting[already_waiting:])
            del store.waiting[already_waiting:]
            store.open_loops -= self.holds_views
            raise
        finally:
            self.commands._runs -= 1
        self.skip_mail()
        try:
            if self.holds_views:
                store.close_loop()
        finally:
            self.commands._commit()
        return result

    def skip_mail(self) -> None:
        for inbox in self.inboxes:
            inbox._next = inbox._channel.due

    def close(self) -> None:
        for inbox in self.inboxes:
            inbox.cancel()
        for query in self.queries:
            self.world._store.changes.forget(query._name)


class ColumnRunner(Runner):
    """Calls the function once, or, if it takes components, once for each table that has them."""

    def prepare(self) -> None:
        self.suppliers = [self._supplier(each) for each in self.parameters]
        self.view_slots = [at for at, each in enumerate(self.parameters) if each.kind in PER_ENTITY]

    def _supplier(self, parameter: Parameter) -> Callable[[], Any]:
        world, kind = self.world, parameter.kind
        fixed: Any = None
        if kind is Kind.RANDOM:
            return lambda: Random(np.random.PCG64(self.seed()))
        if kind is Kind.OBJECT:
            find: Any = world._resources.objects.get if parameter.optional else world.resource
            return lambda: find(parameter.subject)
        if kind is Kind.SERVICE:
            service = self.new_service(parameter)

            def refreshed() -> Service:
                service.refresh()
                return service

            return refreshed
        if kind is Kind.MESSAGE:
            name = parameter.subject.__name__
            raise InvalidType(
                f"only a compiled system runs once per {name}; over columns take sr.Inbox[{name}]"
            )
        if kind is Kind.RESOURCE:
            fixed = world.resource(parameter.subject)
        elif kind is Kind.QUERY:
            fixed = self.new_query(parameter.subject, parameter.name)
        elif kind is Kind.INBOX:
            fixed = self.new_inbox(parameter)
        elif kind is Kind.LOOKUP:
            fixed = Lookup(world, parameter.subject)
        elif kind in (Kind.COMMANDS, Kind.WORLD):
            fixed = world if kind is Kind.WORLD else self.commands
        return lambda: fixed

    def call(self) -> Any:
        arguments = [supply() for supply in self.suppliers]
        if self.query is None:
            return self.function(*arguments)
        loop: Any = iter(self.query)
        try:
            for views in loop:
                for slot, view in zip(self.view_slots, views, strict=True):
                    arguments[slot] = view
                self.function(*arguments)
        finally:
            loop.close()  # A traceback would keep it open.
        return None
