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
from serried.kernels import machine_code
from serried.kernels.fingerprint import Dependencies, source_digest
from serried.kernels.records import Array, address_of, allocate

_GRAIN = 2048
_NONE_OFF = np.zeros(0, np.uint8)
_REALLOC = ctypes.cast(ctypes.pythonapi.PyMem_RawRealloc, ctypes.c_void_p).value or 0
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))
_NOT_IN_COMPILED_CODE = {
    Kind.WORLD: "sr.Commands to change the world, or sr.Lookup[...] to find a component",
    Kind.QUERY: "sr.Lookup[...] to find another entity's component",
    Kind.INBOX: "the message class itself; the system then runs once per message",
    Kind.OBJECT: "a class marked @sr.component or @sr.resource",
}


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
        self.kinds = {each.kind for each in self.parameters}
        self.finders = {each.name: frame.Finder() for each in self.parameters if each.kind is Kind.LOOKUP}
        self.services = {p.name: self.new_service(p) for p in self.parameters if p.kind is Kind.SERVICE}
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
        self.frame[frame.BLOCKS] = address_of(self.blocks)

    def is_idle(self) -> bool:
        """The first run compiles, with or without entities, so that a mistake shows at once."""
        return self._entry is not None and super().is_idle()

    def _load(self) -> machine_code.Entry:
        shape = [(each.kind.name, each.subject, each.optional, each.read_only) for each in self.parameters]
        generator = source_digest(Path(__file__).parent), Stream, frame.find
        services = [each._compiled_as for each in self.services.values()]
        found = Dependencies(self.function, shape, self.parallel, generator, services)
        named = [vars(cls)["__schema__"] for cls in found.classes if role_of(cls) in ("component", "message")]
        self.classes, self.names = found.classes, frozenset(found.users_names)
        self.log = CommandLog(named if Kind.COMMANDS in self.kinds else [])

        def compile_as(symbol: str) -> machine_code.Compiled:
            from serried.ecs.compiled.loop import compile_loop

            return compile_loop(self.function, self.parameters, self.log, self.parallel, symbol)

        return machine_code.load(found.key, f"system '{self.name}'", compile_as)

    def call(self) -> None:
        if self._entry is None:
            self._entry = self._load()
        if Kind.RANDOM in self.kinds:
            self.frame[frame.SEED] = self.seed()
        copies: list[Array] = []
        for slot, each in enumerate(self.parameters, frame.PARAMETERS):
            if each.kind is Kind.RESOURCE:
                schema = each.subject.__schema__
                self.frame[slot] = self.world._resources.row(schema).addresses(schema)
            elif each.kind is Kind.LOOKUP:
                self.frame[slot] = self._finder(each, copies).address
            elif each.kind is Kind.SERVICE:
                self.services[each.name].refresh()
                self.frame[slot] = self.services[each.name]._for_compiled_code(self.names).address
            elif each.kind is Kind.MESSAGE and self.inbox is not None:
                self.frame[slot] = self.inbox._channel.addresses(each.subject.__schema__)
        recorded: list[bytes] = []
        for chunk, rows, messages in self._visits():
            self._visit(chunk, rows, messages, recorded)
        if recorded:
            self.log.replay(b"".join(recorded), self.commands)

    def _finder(self, parameter: Parameter, copies: list[Array]) -> frame.Finder:
        store, schema = self.world._store, parameter.subject.__schema__
        writes = any(p.subject is schema.cls and not p.read_only for p in self.parameters)
        finder, directory = self.finders[parameter.name], store.directory
        if len(addresses := finder.addresses) == len(store.tables):
            addresses[:] = 0
        else:
            addresses = np.zeros(len(store.tables), np.int64)
        for table in store.tables:
            if schema in table.schemas and self.parallel and writes:
                copies += [table.expose(field).copy() for field in schema.fields]
                columns = copies[len(copies) - len(schema.fields) :]
                copies.append(np.array([*map(address_of, columns), 0], np.int64))
                addresses[table.number] = address_of(copies[-1])
            elif schema in table.schemas:
                addresses[table.number] = table.addresses(schema)
        off = store.switches.off[schema].view(np.uint8) if schema in store.switches.off else _NONE_OFF
        finder.update(
            live=directory.live, table=directory.table, row=directory.row, off=off, addresses=addresses
        )
        return finder

    def _visits(self) -> Iterator[tuple[Chunk | None, Array | None, Array | None]]:
        """Chunks, the rows to visit and, for a system that takes a message, the message of each visit."""
        mail = None if self.inbox is None else self.inbox._rows()
        if self.query is None:
            yield None, None, mail
            return
        chunks = self.query._chunks()
        self.query._mark_seen()
        for chunk in chunks:
            if self.inbox is None or mail is None:
                yield chunk, chunk.rows, None
            elif len(mail):
                yield chunk, *self._deliveries(chunk, mail, self.inbox.to)
        self.query._overlook_own_writes()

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
            for slot, each in enumerate(self.parameters, frame.PARAMETERS):
                if each.kind is Kind.COMPONENT:
                    schema = each.subject.__schema__
                    words[slot] = chunk.table.addresses(schema) if schema in chunk.present else 0
        grain = words[frame.GRAIN] = _GRAIN if self.parallel else count
        if len(self.blocks) * grain < count:
            self._grow_blocks(2 * count // grain)
        failed = self.world._team.run_entry(self._entry, words, 0, count, grain) < 0
        if failed or Kind.COMMANDS in self.kinds:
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
        for each in self.parameters:
            if each.kind is Kind.LOOKUP and self.finders[each.name].address == block["failed_lookup"]:
                error = not_there(self.world._store, int(block["missing_entity"]), each.subject.__schema__)
                hint = f" ({subject or 'it'} looked it up in '{each.name}'; test `id in {each.name}` first)"
                return type(error)(f"{error}{hint}")
        raised = raised_at(int(block["exception"]), self.classes)
        if subject:
            raised.add_note(f"for {subject}")
        return raised
