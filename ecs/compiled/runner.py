"""Running a compiled system: filling in its frame, and reading back its commands and its failures."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from serried.ecs.compiled import frame
from serried.ecs.compiled.command_log import CommandLog
from serried.ecs.compiled.raising import raised_at
from serried.ecs.errors import InvalidType
from serried.ecs.ids import INDEX_MASK, NO_ENTITY, entity_name
from serried.ecs.parameters import Kind, Parameter
from serried.ecs.query import Chunk
from serried.ecs.randomness import Stream
from serried.ecs.refs import not_there
from serried.ecs.runner import Runner
from serried.ecs.schema import role_of
from serried.ecs.writes import ColumnSet
from serried.kernels import machine_code
from serried.kernels.fingerprint import Dependencies, source_digest
from serried.kernels.records import Array, address_of, allocate

_GRAIN, _SEARCHING_GRAIN = 2048, 256  # A visit costs far more if it looks at other entities.
_NONE_OFF = np.zeros(0, np.uint8)
_REALLOC = ctypes.cast(ctypes.pythonapi.PyMem_RawRealloc, ctypes.c_void_p).value or 0
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))
_NOT_IN_COMPILED_CODE = {
    Kind.WORLD: "sr.Commands to change the world, or sr.Lookup[...] to find a component",
    Kind.QUERY: "sr.Lookup[...] to find another entity's component",
    Kind.INBOX: "the message class itself; the system then runs once per message",
    Kind.OBJECT: "a class marked @sr.component or @sr.resource",
}


def _by_index(chunk: Chunk) -> Chunk:
    """Among many worlds the order of rows depends on the neighbours, and that of indices does not."""
    rows = np.arange(chunk.table.count) if chunk.rows is None else chunk.rows
    return chunk._replace(rows=rows[np.argsort(chunk.table.ids[rows] & INDEX_MASK, stable=True)])


class CompiledRunner(Runner):
    def __init__(self, *given: Any, parallel: bool) -> None:
        super().__init__(*given)
        self.parallel, self.holds_views = parallel, True
        self._entry: machine_code.Entry | None = None

    def prepare(self) -> None:
        if not inspect.isfunction(self.function):
            raise InvalidType(f"only a plain function can be compiled, not {self.function!r}")
        for each in self.parameters:
            if each.kind in _NOT_IN_COMPILED_CODE:
                advice = _NOT_IN_COMPILED_CODE[each.kind]
                raise InvalidType(f"compiled code cannot use parameter '{each.name}'. Take {advice}.")
        messages = [each for each in self.parameters if each.kind is Kind.MESSAGE]
        if len(messages) > 1 or (messages and self.parallel):
            raise InvalidType("a system that runs per message takes one kind of message, and is not parallel")
        self.inbox = self.new_inbox(messages[0]) if messages else None
        self.parameters = [self._restricted(each) for each in self.parameters]
        self.slots: dict[Kind, list[tuple[int, Parameter]]] = {kind: [] for kind in Kind}
        for slot, each in enumerate(self.parameters, frame.PARAMETERS):
            self.slots[each.kind].append((slot, each))
        self._components = [(slot, each.subject.__schema__) for slot, each in self.slots[Kind.COMPONENT]]
        self._lookups, self._takes_random = self.slots[Kind.LOOKUP], bool(self.slots[Kind.RANDOM])
        self._takes_commands = bool(self.slots[Kind.COMMANDS])
        self._written = {each.subject for each in self.parameters if not each.read_only}
        self._order_shows = self._takes_commands or any(not each.read_only for _, each in self._lookups)
        self._grain = _SEARCHING_GRAIN if self._lookups or self.slots[Kind.SERVICE] else _GRAIN
        self.finders = {each.name: frame.Finder() for _, each in self._lookups}
        self._services = {slot: self.new_service(each) for slot, each in self.slots[Kind.SERVICE]}
        self.frame = (ctypes.c_int64 * (frame.PARAMETERS + len(self.parameters)))()
        self.frame[frame.REALLOC] = _REALLOC
        self._grow_blocks(1)

    def _restricted(self, parameter: Parameter) -> Parameter:
        is_shared = self.parallel and parameter.kind in (Kind.RESOURCE, Kind.LOOKUP)
        return (
            parameter._replace(read_only=True) if is_shared or parameter.kind is Kind.MESSAGE else parameter
        )

    def _grow_blocks(self, count: int) -> None:
        self.blocks = allocate(frame.Block, count)
        self._block_bytes = self.blocks.view(np.uint8)
        self.frame[frame.BLOCKS] = address_of(self.blocks)

    def is_idle(self) -> bool:
        """The first run compiles, with or without entities, so that a mistake shows at once."""
        if self._entry is None:
            return False
        has_no_mail = self.inbox is not None and not len(self.inbox)
        # A query with a history still has to look, so that it does not see old changes later.
        return super().is_idle() or (has_no_mail and not (self.query and self.query._terms.history))

    def _load(self) -> machine_code.Entry:
        shape = [(each.kind.name, each.subject, each.optional, each.read_only) for each in self.parameters]
        generator = source_digest(Path(__file__).parent), Stream, frame.find
        services = [each._compiled_as for each in self.services]
        found = Dependencies(self.function, shape, self.parallel, generator, services)
        named = [vars(cls)["__schema__"] for cls in found.classes if role_of(cls) in ("component", "message")]
        self.classes, self.names = found.classes, frozenset(found.users_names)
        self.log = CommandLog(named if self._takes_commands else [])

        def compile_as(symbol: str) -> machine_code.Compiled:
            from serried.ecs.compiled.loop import compile_loop

            return compile_loop(self.function, self.parameters, self.log, self.parallel, symbol)

        return machine_code.load(found.key, f"system '{self.name}'", compile_as)

    def _start(self) -> None:
        """Compile, and fill in the words that never change."""
        self._entry = self._load()
        for slot, each in self.slots[Kind.RESOURCE]:
            schema = each.subject.__schema__
            self.frame[slot] = self.world._resources.row(schema).addresses(schema)
        for slot, each in self._lookups:
            self.frame[slot] = self.finders[each.name].address
        for slot, each in self.slots[Kind.MESSAGE]:
            schema = each.subject.__schema__
            self.frame[slot] = self.world._post.channel(schema).addresses(schema)

    def call(self) -> None:
        if self._entry is None:
            self._start()
        if self._takes_random:
            self.frame[frame.SEED] = self.seed()
        for slot, service in self._services.items():
            service.refresh()
            self.frame[slot] = service._for_compiled_code(self.names).address
        copies: list[Array] = []
        for _, each in self._lookups:
            self._aim(each, copies)
        store = self.world._store
        # Only now, since a service may take from a watch as it refreshes.
        for _, each in self._lookups if store.writes.logs else ():
            if not each.read_only:
                store.writes.note_columns(ColumnSet(store.tables, each.subject.__schema__.fields))
        recorded: list[bytes] = []
        for chunk, rows, messages in self._visits():
            self._visit(chunk, rows, messages, recorded)
        if recorded:
            self.log.replay(b"".join(recorded), self.commands)

    def _aim(self, lookup: Parameter, copies: list[Array]) -> None:
        """A parallel system looks up copies of what it writes, which `copies` keeps alive."""
        store, schema = self.world._store, lookup.subject.__schema__
        directory, books = store.directory, store.books(schema)
        if self.parallel and lookup.subject in self._written:
            books = books.copy()
            for number in np.flatnonzero(books).tolist():
                columns = [store.tables[number].expose(field).copy() for field in schema.fields]
                copies += [*columns, np.array([*map(address_of, columns), 0], np.int64)]
                books[number] = address_of(copies[-1])
        off = store.switches.off[schema].view(np.uint8) if schema in store.switches.off else _NONE_OFF
        self.finders[lookup.name].update(
            live=directory.live, table=directory.table, row=directory.row, off=off, addresses=books
        )

    def _visits(self) -> Iterator[tuple[Chunk | None, Array | None, Array | None]]:
        """Chunks, the rows to visit and, for a system that takes a message, the message of each visit."""
        mail = None if self.inbox is None else self.inbox._rows()
        if self.query is None:
            yield None, None, mail
            return
        chunks = self.query._chunks()
        self.query._mark_seen()
        for chunk in map(_by_index, chunks) if self._order_shows and self._has_worlds() else chunks:
            if self.inbox is None or mail is None:
                yield chunk, chunk.rows, None
            elif len(mail):
                yield chunk, *self._deliveries(chunk, mail, self.inbox.to)
        self.query._overlook_own_writes()

    def _has_worlds(self) -> bool:
        return self.world._store.directory.partition.worlds > 0

    def _deliveries(self, chunk: Chunk, mail: Array, to: Array) -> tuple[Array, Array]:
        """In the order of sending. A message to everyone visits every row."""
        directory = self.world._store.directory
        indices = np.where(directory.are_alive(to), to & INDEX_MASK, 0)
        is_here = (directory.live[indices] == to) & (to != NO_ENTITY)
        is_here &= directory.table[indices] == chunk.table.number
        rows = directory.row[indices].astype(np.int64)
        if chunk.rows is not None:
            is_here &= np.isin(rows, chunk.rows)
        to_all = to == NO_ENTITY
        if not to_all.any():
            return rows[is_here], mail[is_here]
        every_row = np.arange(chunk.table.count) if chunk.rows is None else chunk.rows
        repeats = np.where(to_all, len(every_row), is_here)
        rows = np.repeat(rows, repeats)
        rows[np.repeat(to_all, repeats)] = np.tile(every_row, np.count_nonzero(to_all))
        return rows, np.repeat(mail, repeats)

    def _visit(self, chunk: Chunk | None, rows: Array, messages: Array, recorded: list[bytes]) -> None:
        words = self.frame
        listed = messages if messages is not None else rows
        count = len(listed) if listed is not None else chunk.table.count if chunk else 1
        if not count or self._entry is None:
            return
        words[frame.ROWS] = 0 if rows is None else address_of(rows)
        words[frame.MESSAGE_ROWS] = 0 if messages is None else address_of(messages)
        if chunk:
            words[frame.IDS] = address_of(chunk.table.id_column.array)
            for slot, schema in self._components:
                words[slot] = chunk.table.addresses(schema) if schema in chunk.present else 0
            if (writes := self.world._store.writes).logs:
                written = [each for _, each in self.slots[Kind.COMPONENT] if not each.read_only]
                fields = [field for each in written for field in each.subject.__schema__.fields]
                writes.note_columns(ColumnSet([chunk.table], fields))
        grain = words[frame.GRAIN] = self._grain if self.parallel else count
        if len(self.blocks) * grain < count:
            self._grow_blocks(2 * count // grain)
        failed = self.world._team.run_entry(self._entry, words, 0, count, grain) < 0
        if failed or (self._takes_commands and np.count_nonzero(self._block_bytes)):
            blocks = self.blocks.copy()
            self.blocks[:] = 0
            for address, size in blocks[["log", "log_size"]][blocks["log"] != 0].tolist():
                recorded.append(ctypes.string_at(address, size))
                _free(address)
            if failed:
                raise self._failure(blocks[blocks["exception"] != 0][0], chunk, rows)

    def _failure(self, block: Any, chunk: Chunk | None, rows: Array) -> BaseException:
        visit = block["failed_visit"]
        subject = (
            f"entity {entity_name(chunk.table.ids[visit if rows is None else rows[visit]])}" if chunk else ""
        )
        for _, each in self._lookups:
            if self.finders[each.name].address == block["failed_lookup"]:
                error = not_there(self.world._store, int(block["missing_entity"]), each.subject.__schema__)
                hint = f" ({subject or 'it'} looked it up in '{each.name}'; test `id in {each.name}` first)"
                return type(error)(f"{error}{hint}")
        raised = raised_at(int(block["exception"]), self.classes)
        if subject:
            raised.add_note(f"for {subject}")
        return raised
