"""Running a compiled system: filling in its frame, and reading back its commands and its failures."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.compiled import frame
from serried.ecs.compiled.assignments import writable_fields
from serried.ecs.compiled.raising import raised_at
from serried.ecs.compiled.reductions import Reductions, reduced_fields
from serried.ecs.compiled.unit import SystemUnit, compiled_parameters
from serried.ecs.ids import INDEX_MASK, NO_ENTITY, entity_name
from serried.ecs.queries.query import Chunk
from serried.ecs.queries.refs import not_there
from serried.ecs.scheduling.parameters import Parameter, ParameterKind
from serried.ecs.scheduling.runner import Runner
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.ecs.storage.occupancy import TableSelection
from serried.ecs.storage.table import Archetype
from serried.ecs.tracking.writes import ColumnSet
from serried.kernels import machine_code
from serried.kernels.records import Array, address_of, allocate

_GRAIN, _SEARCHING_GRAIN = 2048, 256  # A visit costs far more if it looks at other entities.
_ALL_VISITS = 1 << 62  # The one block of a system that is not parallel.
_REALLOC = ctypes.cast(ctypes.pythonapi.PyMem_RawRealloc, ctypes.c_void_p).value or 0
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


class _Segment(NamedTuple):
    """Visits to a chunk, or to no entity. `rows` and `messages` have an element for each visit."""

    chunk: Chunk | None
    rows: Array | None
    messages: Array | None


class _LookupWrites:
    """The columns that a system can assign through one `Lookup`."""

    def __init__(self, runner: Runner, schema: Schema, fields: list[Field]) -> None:
        self._selection = TableSelection(runner.store.occupancy, lambda table: schema in table.schemas)
        self._tables: list[Archetype] = []
        self._columns = ColumnSet((), fields)

    def columns(self) -> ColumnSet:
        if (tables := self._selection.tables()) is not self._tables:
            self._tables, self._columns = tables, ColumnSet(tables, self._columns.fields)
        return self._columns


def _by_index(chunk: Chunk) -> Chunk:
    """Among many worlds the order of rows depends on the neighbours, and that of indices does not."""
    rows = np.arange(chunk.table.count) if chunk.rows is None else chunk.rows
    return chunk._replace(rows=rows[np.argsort(chunk.table.ids[rows] & INDEX_MASK, stable=True)])


class CompiledRunner(Runner):
    def __init__(self, *given: Any, parallel: bool) -> None:
        super().__init__(*given)
        self.parallel, self.holds_views = parallel, True
        self._entry: machine_code.Entry | None = None
        self.call, self.is_idle = self._call, self._has_nothing_to_visit
        self._segments: list[_Segment] = []
        self._whole_tables: list[Chunk] | None = None  # The query's list, while the segments are just that.

    def prepare(self) -> None:
        self.parameters = compiled_parameters(self.function, self.parameters, self.parallel)
        messages = [each for each in self.parameters if each.kind is ParameterKind.MESSAGE]
        self.inbox = self.new_inbox(messages[0]) if messages else None
        self.slots: dict[ParameterKind, list[tuple[int, Parameter]]] = {kind: [] for kind in ParameterKind}
        for slot, each in enumerate(self.parameters, frame.PARAMETERS):
            self.slots[each.kind].append((slot, each))
        self._components = [each.subject.__schema__ for _, each in self.slots[ParameterKind.COMPONENT]]
        self._lookups, self._takes_random = (
            self.slots[ParameterKind.LOOKUP],
            bool(self.slots[ParameterKind.RANDOM]),
        )
        self._takes_commands = bool(self.slots[ParameterKind.COMMANDS])
        self._written = {each.subject for each in self.parameters if not each.read_only}
        self._order_shows = self._takes_commands or any(not each.read_only for _, each in self._lookups)
        self._grain = _SEARCHING_GRAIN if self._lookups or self.slots[ParameterKind.SERVICE] else _GRAIN
        self.finders = {each.name: frame.Finder() for _, each in self._lookups}
        self._services = {slot: self.new_service(each) for slot, each in self.slots[ParameterKind.SERVICE]}
        self.frame = (ctypes.c_int64 * (frame.PARAMETERS + len(self.parameters)))()
        self.frame[frame.REALLOC] = _REALLOC
        self.frame[frame.GRAIN] = self._grain if self.parallel else _ALL_VISITS
        self._numbering = frame.Numbering(width=frame.COMPONENTS + len(self._components))
        self.frame[frame.NUMBERING] = self._numbering.address
        self._grow_blocks(1)
        reduced = reduced_fields(self.parameters)
        self._reductions = Reductions(reduced, self.world._resources) if reduced else None

    def unit_to_load(self) -> SystemUnit | None:
        return None if self._entry else SystemUnit(self.function, self.parameters, self.parallel)

    def _grow_blocks(self, count: int) -> None:
        self.blocks = allocate(frame.Block, count)
        self._block_bytes = self.blocks.view(np.uint8)
        self.frame[frame.BLOCKS] = address_of(self.blocks)

    def _has_nothing_to_visit(self) -> bool:
        """The first run compiles, with or without entities, so that a mistake shows at once."""
        if self._entry is None:
            return False
        if self.query is not None and self.query._is_idle():
            return True
        has_no_mail = self.inbox is not None and not len(self.inbox)
        # A query with a history still has to look, so that it does not see old changes later.
        return has_no_mail and not (self.query and self.query._terms.history)

    def _load(self) -> machine_code.Entry:
        unit = SystemUnit(self.function, self.parameters, self.parallel)
        found, self.log = unit.dependencies, unit.log
        self.classes, self.names = found.classes, frozenset(found.users_names)
        entry = machine_code.load(unit)
        for array in found.arrays:  # The code may hold a copy, so an edit is refused and not ignored.
            while isinstance(array, np.ndarray):
                array.flags.writeable, array = False, array.base  # type: ignore[assignment]
        return entry

    def _start(self) -> machine_code.Entry:
        """Compile, and fill in the words that never change."""
        entry = self._load()
        self._learn_assignments(entry)
        for slot, each in self.slots[ParameterKind.RESOURCE]:
            schema = each.subject.__schema__
            self.frame[slot] = self.world._resources.row(schema).addresses(schema)
        for slot, each in self._lookups:
            self.frame[slot] = self.finders[each.name].address
        for slot, each in self.slots[ParameterKind.MESSAGE]:
            schema = each.subject.__schema__
            self.frame[slot] = self.world._messages.channel(schema).addresses(schema)
        self._entry = entry
        return entry

    def _learn_assignments(self, entry: machine_code.Entry) -> None:
        fields = writable_fields(self.parameters)
        flags = np.zeros(len(fields), np.bool_)
        entry.call(self.frame, address_of(flags), frame.WHICH_ARE_ASSIGNED)
        assigned = {field for field, flag in zip(fields, flags, strict=True) if flag}

        def assigned_through(*slots: tuple[int, Parameter]) -> list[Field]:
            return [field for field in writable_fields([each for _, each in slots]) if field in assigned]

        self._assigned = assigned_through(*self.slots[ParameterKind.COMPONENT])
        self._lookup_writes = [
            _LookupWrites(self, each.subject.__schema__, found)
            for slot, each in self._lookups
            if (found := assigned_through((slot, each)))
        ]

    def _call(self) -> None:
        entry = self._entry or self._start()
        if self._takes_random:
            self.frame[frame.SEED] = self.seed()
        for slot, service in self._services.items():
            service.refresh()
            self.frame[slot] = service.for_compiled_code(self.names).address
        copies: list[Array] = []
        for _, each in self._lookups:
            self._aim(each, copies)
        self._plan()
        recorded = self._visit(entry) if self._segments else b""
        if self.query is not None and self.query._terms.history:
            self.query._overlook_own_writes()
        if recorded:
            self.log.replay(recorded, self.commands)

    def _aim(self, lookup: Parameter, copies: list[Array]) -> None:
        """A parallel system looks up copies of what it writes, which `copies` keeps alive."""
        store, schema = self.world._store, lookup.subject.__schema__
        directory, column_tables = store.directory, store.column_tables(schema)
        if self.parallel and lookup.subject in self._written:
            column_tables = column_tables.copy()
            for table in store.occupancy.settled():
                if schema in table.schemas:
                    columns = [table.expose(field).copy() for field in schema.fields]
                    copies += [*columns, np.array([*map(address_of, columns), 0], np.int64)]
                    column_tables[table.number] = address_of(copies[-1])
        off = self.world.tables.disabled_flags(schema)
        self.finders[lookup.name].update(
            live=directory.live, table=directory.table, row=directory.row, off=off, addresses=column_tables
        )

    def _plan(self) -> None:
        """Say what to visit. Over whole tables, the segments serve until the set of those changes."""
        query, inbox = self.query, self.inbox
        if query is None:
            if inbox is not None or not self._segments:
                self._set_segments([_Segment(None, None, None if inbox is None else inbox._rows())])
            return
        chunks = query._chunks()
        is_reordered = self._order_shows and self.store.directory.partition.worlds > 0
        if chunks is self._whole_tables and not is_reordered:
            return
        query._mark_seen()
        ordered = map(_by_index, chunks) if is_reordered else chunks
        if inbox is None:
            self._set_segments([_Segment(chunk, chunk.rows, None) for chunk in ordered])
            if not is_reordered and query._takes_whole_tables():
                self._whole_tables = chunks
        elif len(mail := inbox._rows()):
            to = inbox.to
            self._set_segments([_Segment(chunk, *self._deliveries(chunk, mail, to)) for chunk in ordered])
        else:
            self._set_segments([])

    def _set_segments(self, segments: list[_Segment]) -> None:
        self._whole_tables, self._segments = None, []
        words: list[int] = []
        for segment in segments:
            chunk, rows, messages = segment
            listed = rows if messages is None else messages
            visits = len(listed) if listed is not None else frame.EVERY_ROW if chunk else 1
            if visits:
                self._segments.append(segment)
                words += (
                    chunk.table.column_table if chunk else 0,
                    visits,
                    0 if rows is None else address_of(rows),
                    0 if messages is None else address_of(messages),
                )
                for schema in self._components:
                    words.append(chunk.table.addresses(schema) if chunk and schema in chunk.present else 0)
        self._words = np.array(words, np.int64)
        self.frame[frame.SEGMENTS], self.frame[frame.SEGMENT_COUNT] = (
            address_of(self._words),
            len(self._segments),
        )
        if self.parallel:
            self._numbering.update(words=self._words, starts=np.empty(len(self._segments), np.int64))
        self._columns: ColumnSet | None = None  # Those of whole tables that it can assign, once a watch asks.

    def _note_writes(self) -> None:
        writes = self.store.writes
        for each in self._lookup_writes:
            writes.note_columns(each.columns())
        if not self._assigned:
            return
        if self._whole_tables is not None:
            self._columns = self._columns or ColumnSet((c.table for c in self._whole_tables), self._assigned)
            return writes.note_columns(self._columns)
        for chunk, rows, _ in self._segments:
            if chunk:
                writes.note_rows(chunk.table, rows, self._assigned)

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

    def _visit(self, entry: machine_code.Entry) -> bytes:
        """Run the loop, and return the commands that it recorded."""
        if self.store.writes.logs:
            self._note_writes()  # Only now, since a service may take from a watch as it refreshes.
        if self.parallel:
            count = frame.number_visits(self._numbering, end=len(self._segments))
            if len(self.blocks) * self._grain < count:
                self._grow_blocks(2 * count // self._grain)
            failed = self.world.thread_pool.run_entry(entry, self.frame, 0, count, self._grain) < 0
        else:
            failed = entry.call(self.frame, 0, _ALL_VISITS) < 0
        refusal = self._reductions.finish(self.blocks, failed) if self._reductions else None
        if not (failed or refusal or (self._takes_commands and np.count_nonzero(self._block_bytes))):
            return b""
        blocks, recorded = self.blocks.copy(), []
        self.blocks[:] = 0
        for address, size in blocks[["log", "log_size"]][blocks["log"] != 0].tolist():
            recorded.append(ctypes.string_at(address, size))
            _free(address)
        if failed:
            raise self._failure(blocks[blocks["exception"] != 0][0])
        if refusal:
            raise refusal
        return b"".join(recorded)

    def _failure(self, block: Any) -> BaseException:
        (chunk, rows, _), visit = self._segments[block["failed_segment"]], block["failed_visit"]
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
