"""The program that `DecoderProcess` runs. It imports none of the engine, so that it starts quickly.

A message is a count of byte strings, and then each one after its length.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import struct
import sys
from typing import IO

_LENGTH = struct.Struct("<Q")
_MOST_MEMORY = 4 << 30


def send(pipe: IO[bytes], pieces: list[bytes]) -> None:
    pipe.write(_LENGTH.pack(len(pieces)))
    for piece in pieces:
        pipe.writelines((_LENGTH.pack(len(piece)), piece))
    pipe.flush()


def receive(pipe: IO[bytes]) -> list[bytes]:
    def exactly(size: int) -> bytes:
        if size > _MOST_MEMORY or len(data := pipe.read(size)) < size:
            raise EOFError
        return data

    def number() -> int:
        return int(_LENGTH.unpack(exactly(_LENGTH.size))[0])

    return [exactly(number()) for _ in range(number())]


def _draco(data: bytes) -> list[bytes]:
    """The id, type and shape of each array, as JSON, and then their bytes. The triangles' id is -1."""
    mesh = importlib.import_module("DracoPy").decode(data)
    arrays = {each["unique_id"]: each["data"] for each in mesh.attributes if each["data"] is not None}
    if hasattr(mesh, "faces"):
        arrays[-1] = mesh.faces
    listing = [(key, each.dtype.str, each.shape) for key, each in arrays.items()]
    return [json.dumps(listing).encode(), *(each.tobytes() for each in arrays.values())]


def _basis(data: bytes) -> list[bytes]:
    """Each face as a TGA file, which is the quickest of the formats that the library gives."""
    decode = importlib.import_module("alktx2").decode_ktx2_to_bytes
    return [decode(data, format="tga", face=face)[0] for face in range(data[36])]


def answer(codec: bytes, data: bytes) -> list[bytes]:
    """What went wrong, or nothing; and then the results."""
    try:
        return [b"", *{b"Draco": _draco, b"Basis Universal": _basis}[codec](data)]
    except Exception as error:
        return [(str(error) or type(error).__name__).encode(errors="replace")]


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The libraries print.
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    with contextlib.suppress(EOFError):
        while True:
            send(replies, answer(*receive(sys.stdin.buffer)))


if __name__ == "__main__":
    _serve()
