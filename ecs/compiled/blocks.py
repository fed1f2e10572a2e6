"""Code that reaches the fields of the running `Block`."""

from typing import Any

from serried.ecs.compiled.frame import Block
from serried.kernels.backend.builtin import Value, at_offset, store
from serried.kernels.records import offset_of


def block_field(builder: Any, block: Value, name: str) -> Value:
    return at_offset(builder, block, offset_of(Block, name))


def note_in(builder: Any, block: Value, **fields: Value) -> None:
    for name, value in fields.items():
        store(builder, block_field(builder, block, name), value)
