"""A short cut through cffi, for the types that wgpu names.

cffi runs a C parser over all of a library's typedefs for each new spelling of a type. For wgpu that is 20 ms
a time: over a second at the start, and a stall whenever a game first does something new.
"""

import re
from typing import Any

from cffi import model

_SIMPLE = re.compile(r"(\w+) *(\*|\[\])?")


def parse_typedefs_quickly(ffi: Any) -> None:
    parser, in_full = ffi._parser, ffi._parser.parse_type

    def parse_type(spelling: str) -> Any:
        match = _SIMPLE.fullmatch(spelling)
        if not match or (declared := parser._declarations.get(f"typedef {match[1]}")) is None:
            return in_full(spelling)
        kind, qualifiers = declared
        if match[2] == "*":
            return parser._get_type_pointer(kind, qualifiers)
        return model.ArrayType(kind, None) if match[2] else kind

    parser.parse_type = parse_type
