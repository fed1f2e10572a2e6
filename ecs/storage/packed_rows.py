"""One entity's new values, packed end to end, from where one native call puts them in their columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from serried.ecs.schema.fields import Field, Rejection
from serried.ecs.schema.packing import Packer
from serried.ecs.storage.cells import column_at, copy_cell
from serried.ecs.storage.table import Archetype
from serried.kernels.linkage import inline
from serried.kernels.records import KernelArguments, Record, address_of, span
from serried.kernels.scalars import i64


class _PackedCell(Record):
    position: i64  # In the column table.
    address: i64
    size: i64


class PackedCells(KernelArguments):
    cells = span(_PackedCell)
    column_table: i64
    table: i64  # Its number.


@inline
def unpack(packed: PackedCells, row: int) -> None:
    for at in range(len(packed.cells)):
        cell = packed.cells[at]
        copy_cell(cell.address, column_at(packed.column_table, cell.position) + row * cell.size, cell.size)


def _asset_packer(table: Archetype, field: Field) -> Packer:
    number_of = table.assets._one
    return lambda value: field.packed(number_of(field, value))


class PackedRow:
    """Some fields of one table. Those that hold objects are left to the caller."""

    def __init__(self, table: Archetype, fields: Iterable[Field]) -> None:
        self.objects, self._defaults = [each for each in fields if each.is_object], b""
        self._places: dict[Field, slice] = {}
        for field in (each for each in fields if not each.is_object):
            self._places[field] = slice(len(self._defaults), len(self._defaults) + field.type.size)
            self._defaults += field.default_cell + bytes(-field.type.size % 8)
        memory = np.zeros(len(self._defaults), np.uint8)
        cells = [
            (table.positions[f], address_of(memory) + at.start, f.type.size) for f, at in self._places.items()
        ]
        self.arguments = PackedCells(cells=np.array(cells, _PackedCell.dtype), table=table.number)
        self.arguments.column_table, self._bytes = table.column_table, memory.data
        quick = {f: (at, _asset_packer(table, f) if f.asset else f.packed) for f, at in self._places.items()}
        self._by_class = {s.cls: {f.name: quick[f] for f in s.fields if f in quick} for s in table.schemas}

    def pack_instances(self, instances: tuple[Any, ...]) -> bool:
        """False unless they are plain instances with the usual spellings of good values."""
        memory, by_class = self._bytes, self._by_class
        memory[:] = self._defaults
        try:
            for instance in instances:
                fields, given = by_class[type(instance)], instance.__dict__
                for name in given:
                    place, packed = fields[name]
                    memory[place] = packed(given[name])  # type: ignore[assignment]  # None is a TypeError.
        except (KeyError, TypeError, Rejection):
            return False
        return True

    def pack_cells(self, cells: dict[Field, Any]) -> None:
        self._bytes[:] = self._defaults
        for field, cell in cells.items():
            if not field.is_object:
                self._bytes[self._places[field]] = cell
