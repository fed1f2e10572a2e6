"""Typed messages, kept in columns and delivered at the start of the next step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.ids import INDEX_MASK, NO_ENTITY, as_ids
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Rejection
from serried.ecs.schema.values import Values, checked, detached
from serried.ecs.storage.structure import Structure
from serried.ecs.storage.table import Columns
from serried.kernels.records import Array

T = TypeVar("T")


class Addressed:
    """A base for messages, which only tells a type checker of their field `to`."""

    if TYPE_CHECKING:
        to: Any


class PendingMessages(NamedTuple):
    """Checked messages on their way to a channel: one as cells, or `count` as arrays."""

    schema: Schema
    count: int | None  # type: ignore[assignment]
    values: Values

    def detached(self) -> PendingMessages:
        return self if self.count is None else self._replace(values=detached(self.values))


class MessageChannel(Columns):
    """The messages of one type. They are numbered as sent, and row 0 holds number `first`.

    Those before `due` have been delivered, and those from `fresh` to `due` were delivered in this step.
    A row is reused once every system that subscribes has read it.
    """

    def __init__(self, schema: Schema, store: Structure) -> None:
        super().__init__(schema.fields, store.assets)
        self.schema, self.store = schema, store
        self.by_recipient: tuple[Array, Array] | None = None  # The fresh rows' `to`, sorted, and those rows.
        self.first = self.fresh = self.due = 0
        self.inboxes: dict[Inbox[Any], None] = {}  # A set, in the order of subscribing.

    def rows_of(self, rows: Array) -> dict[str, Array]:
        return {field.name: column.array.take(rows, axis=0) for field, column in self.columns.items()}

    def fresh_rows_for(self, entity: int) -> Array:
        """One sort serves every entity's inbox."""
        if self.by_recipient is None:
            start = self.fresh - self.first
            to = self.columns[self.schema.fields[-1]].array[start : self.due - self.first]
            self.by_recipient = to[order := to.argsort(stable=True)], order + start
        to, rows = self.by_recipient
        everyone, first, stop = to.searchsorted([NO_ENTITY + 1, entity, entity + 1]).tolist()
        return np.sort(np.concatenate([rows[:everyone], rows[first:stop]])) if everyone else rows[first:stop]

    def deliver(self) -> None:
        self.by_recipient = None
        keep_from = min([self.due, *(inbox._next for inbox in self.inboxes if inbox._keeps_mail)])
        self.fresh, self.due = self.due, self.first + self.count
        if dropped := keep_from - self.first:
            for column in self.columns.values():
                column.rows[: self.count - dropped] = column.rows[dropped : self.count]
            self.first = keep_from
            self.resize(self.count - dropped)

    def drop(self, is_dropped: Array) -> None:
        self.by_recipient = None
        kept_before = self.first + np.concatenate([[0], np.cumsum(~is_dropped)])
        for inbox in self.inboxes:
            inbox._next = int(kept_before[max(inbox._next - self.first, 0)])
        self.fresh, self.due = kept_before[[self.fresh - self.first, self.due - self.first]].tolist()
        rows = np.flatnonzero(~is_dropped)
        for column in self.columns.values():
            column.rows[: len(rows)] = column.rows[rows]
        self.resize(len(rows))


class Inbox(Generic[T]):
    """Delivered messages. Each field, and `to`, is an array; iterating gives them one at a time.

    As a system's parameter, `sr.Inbox[Damage]` holds all that the system has not yet seen. From
    `world.subscribe` it holds those of the latest step.
    """

    def __init__(
        self,
        channel: MessageChannel,
        system: str | None,
        callback: Callable[[T], object] | None,
        entity: int | None,
    ) -> None:
        self._channel, self._system, self._callback, self._entity = channel, system, callback, entity
        self._keeps_mail = system is not None or callback is not None
        self._next = channel.due  # The number of the first unread message, if it keeps mail.
        # What a step does is undone by a restore. What the program does between steps is not.
        self._began_in_step = self._can_return = False
        channel.inboxes[self] = None

    def _start(self) -> int:
        return self._next if self._system is not None else self._channel.fresh

    def _rows(self) -> Array:
        channel = self._channel
        if self._entity is None:
            return np.arange(self._start() - channel.first, channel.due - channel.first)
        return channel.fresh_rows_for(self._entity)

    def _message(self, row: int) -> T:
        columns = self._channel.columns
        return self._channel.schema.instance(
            {field.name: column.copy_of(row) for field, column in columns.items()}
        )

    def __len__(self) -> int:
        return self._channel.due - self._start() if self._entity is None else len(self._rows())

    def __iter__(self) -> Iterator[T]:
        return iter([self._message(row) for row in self._rows().tolist()])

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._channel.schema.by_name:
            raise self._channel.schema.unknown_field(name)
        return self._channel.columns[self._channel.schema.by_name[name]].array.take(self._rows(), axis=0)

    def __repr__(self) -> str:
        return f"<inbox of {len(self)} {self._channel.schema}>"

    def one_by_one(self, wanted: Array) -> Iterator[T]:
        """Those where `wanted` is true. Each is read once it is given, even if the system then raises."""
        for row in self._rows()[wanted].tolist():
            self._next = self._channel.first + row + 1
            yield self._message(row)

    def cancel(self) -> None:
        """Stop listening. Calling it twice is harmless."""
        self._stop(can_return=getattr(self._channel.store.world(), "_stepping", False))

    def _stop(self, *, can_return: bool) -> None:
        self._can_return = can_return and (self._can_return or self in self._channel.inboxes)
        if self in self._channel.inboxes:
            del self._channel.inboxes[self]
            self._channel, self._next = MessageChannel(self._channel.schema, self._channel.store), 0


class MessageBus:
    def __init__(self, store: Structure) -> None:
        self._store = store
        self.channels: dict[Schema, MessageChannel] = {}
        store.hooks.rewind(self._subscribers, self._rewind)

    def _subscribers(self) -> list[Inbox[Any]]:
        return [
            each for channel in self.channels.values() for each in channel.inboxes if each._system is None
        ]

    def _rewind(self, kept: list[Inbox[Any]] | None) -> None:
        known, is_alive = dict.fromkeys(kept or ()), self._store.directory.is_alive
        for inbox in self._subscribers():
            is_new = kept is not None and inbox._began_in_step and inbox not in known
            if is_new or (inbox._entity and not is_alive(inbox._entity)):
                inbox._stop(can_return=True)
        for inbox in known:
            channel = self.channels[inbox._channel.schema]
            if inbox._can_return:
                inbox._channel, inbox._next, inbox._can_return = channel, channel.due, False
                channel.inboxes[inbox] = None
        places = {inbox: at for at, inbox in enumerate(known)}
        for channel in self.channels.values() if known else ():
            channel.inboxes = dict.fromkeys(
                sorted(channel.inboxes, key=lambda each: places.get(each, len(places)))
            )

    def channel(self, schema: Schema) -> MessageChannel:
        if schema not in self.channels:
            self._store.register(schema)
            self.channels[schema] = MessageChannel(schema, self._store)
        return self.channels[schema]

    def letter(self, message: Any, to: Any, count: int | None) -> PendingMessages:
        """A recipient may be dead: it can die before delivery anyway."""
        recipients = None if to is None else as_ids(to)
        if type(recipients) is int and NO_ENTITY != recipients <= INDEX_MASK:
            raise self._store.directory.stale(recipients)
        if isinstance(recipients, np.ndarray):
            if (not_ids := (recipients <= INDEX_MASK) & (recipients != NO_ENTITY)).any():
                raise self._store.directory.stale(int(recipients[not_ids][0]))
            count = len(recipients) if count is None else count
        if count is not None and not (isinstance(count, int | np.integer) and 0 <= count < 1 << 28):
            raise InvalidValue(f"send cannot make {count!r} messages")
        try:
            (schema,), values = checked((message,), count, self._store.assets, "message")
            if recipients is not None:
                field = schema.fields[-1]
                values[field] = field.cell(recipients) if count is None else field.convert(recipients, count)
        except Rejection as rejection:
            raise rejection.about("send" if rejection.row is None else f"send, row {rejection.row}") from None
        self.channel(schema)
        return PendingMessages(schema, count, values)

    def accept(self, letter: PendingMessages) -> None:
        channel = self.channels[letter.schema]
        start = channel.count
        channel.resize(start + (1 if letter.count is None else int(letter.count)))
        if letter.count is None:
            channel.fill_one(start, letter.schema.fields, letter.values)
        else:
            channel.fill(slice(start, channel.count), letter.schema.fields, letter.values)

    def forget_entities(self, is_reset: Array) -> None:
        """Drop the messages to these, by entity index."""
        for channel in self.channels.values():
            to = channel.expose(channel.schema.fields[-1])
            if (is_dropped := is_reset.take(to & INDEX_MASK, mode="clip")).any():
                channel.drop(is_dropped)

    def deliver(self) -> None:
        """Make all that was sent readable, and call the subscribers that are functions."""
        for channel in self.channels.values():
            if channel.count:
                break
        else:
            return
        channels = [channel for channel in self.channels.values() if channel.count]
        is_alive = self._store.directory.is_alive
        for channel in channels:
            for inbox in [box for box in channel.inboxes if box._entity and not is_alive(box._entity)]:
                inbox.cancel()
            channel.deliver()
        for channel in sorted(channels, key=lambda each: each.schema.name):
            if listeners := [inbox for inbox in channel.inboxes if inbox._callback]:
                self._call(channel, listeners)

    def _call(self, channel: MessageChannel, listeners: list[Inbox[Any]]) -> None:
        by_entity: dict[int | None, list[Inbox[Any]]] = {}
        for inbox in listeners:
            by_entity.setdefault(inbox._entity, []).append(inbox)
        rows = np.arange(min(inbox._next for inbox in listeners), channel.due) - channel.first
        to = channel.columns[channel.schema.fields[-1]].array[rows]
        if None not in by_entity:
            wanted = np.isin(to, np.array([NO_ENTITY, *by_entity]))
            rows, to = rows[wanted], to[wanted]
        is_alive = self._store.directory.is_alive
        for row, entity in zip(rows.tolist(), to.tolist(), strict=True):
            for inbox in (
                listeners if entity == NO_ENTITY else by_entity.get(None, []) + by_entity.get(entity, [])
            ):
                is_owed = inbox._channel is channel and inbox._next <= channel.first + row
                if is_owed and inbox._callback and (inbox._entity is None or is_alive(inbox._entity)):
                    # Move on first: a callback that raises does not get the same message again.
                    inbox._next = channel.first + row + 1
                    inbox._callback(inbox._message(row))
        for inbox in listeners:
            if inbox._channel is channel:
                inbox._next = channel.due
