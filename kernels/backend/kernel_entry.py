"""The C entry point of a `@kernel`."""

from typing import Any

from numba.core import types

from serried.kernels.backend.builtin import BYTES, I32, I64, Value, at_offset, load
from serried.kernels.backend.compiler import compiling
from serried.kernels.backend.linker import link_entry
from serried.kernels.backend.memory import RecordType
from serried.kernels.code_files import Compiled
from serried.kernels.frontend.functions import translate
from serried.kernels.targets import Target


def _struct(builder: Any, arguments: Value, position: int, cls: Any) -> Value:
    """Told its size, LLVM may read its fields ahead of the loops and branches that use them."""
    pointer = load(builder, at_offset(builder, arguments, 8 * position), BYTES)
    pointer.set_metadata("dereferenceable", builder.module.add_metadata([I64(cls.dtype.itemsize)]))
    return pointer


def compile_kernel(
    function: Any,
    argument_types: tuple[type, ...],
    symbol: str,
    target: Target,
    vectorise: bool,
    is_driver: bool,
) -> Compiled:
    with compiling():
        records = (RecordType(cls, is_writable=is_driver) for cls in argument_types)
        translated = translate(function, (*records, types.int64, types.int64))

        def emit_body(context: Any, builder: Any, arguments: Value, begin: Value, end: Value) -> None:
            first = builder.inttoptr(arguments, BYTES)
            structs = [_struct(builder, first, *each) for each in enumerate(argument_types)]
            status, result = translated.try_call(context, builder, *structs, begin, end)
            if translated.result == types.none:
                result = I64(0)
            else:
                result = context.cast(builder, result, translated.result, types.int64)
            builder.ret(builder.select(builder.icmp_signed("!=", status, I32(0)), I64(-1), result))

        return link_entry(symbol, target, emit_body, vectorise=vectorise, unroll=vectorise)
