"""Reading and writing files, with errors that name them."""

from __future__ import annotations

import codecs
import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from serried.ecs.errors import FileFailure, FileMissing, InvalidType, InvalidValue

PathLike = str | os.PathLike[str]
# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@contextlib.contextmanager
def on_disk(action: str, path: Any) -> Iterator[Path]:
    """Turn what the system refuses into "cannot ACTION PATH: why"."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InvalidType(f"{action} takes the path of a file, not {path!r:.80}")
    try:
        yield Path(os.fsdecode(path))
    except FileFailure:
        raise
    except OSError as error:
        kind = FileMissing if isinstance(error, FileNotFoundError) else FileFailure
        failure = kind(f"cannot {action} {os.fsdecode(path)}: {error.strerror or error}")
        failure.errno = error.errno
        raise failure from None


def _require_plain_file(path: Path) -> None:
    """A pipe or a device would block, or never end."""
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "something other than a file has that name")


def write_atomically(path: Any, pieces: Iterable[Any]) -> None:
    """A crash or a full disk leaves the file that was there."""
    with on_disk("save", path) as given:
        target = Path(os.path.realpath(given))  # Replace what a link points at, not the link.
        _require_plain_file(target)
        partial = target.parent / f".{uuid.uuid4().hex}.partial"
        try:
            with partial.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            with contextlib.suppress(OSError):
                shutil.copymode(target, partial)
            os.replace(partial, target)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()
        # The new name must reach the disk too. Windows cannot open a folder.
        with contextlib.suppress(OSError):
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def read_bytes(path: Any, limit: int) -> bytes:
    with on_disk("read", path) as source:
        _require_plain_file(source)
        if (size := source.stat().st_size) > limit:
            raise InvalidValue(f"{source} has {size:,} bytes, and the limit is {limit:,}")
        return source.read_bytes()


def read_text(path: Any, limit: int) -> str:
    return decoded(read_bytes(path, limit), os.fsdecode(path))


def decoded(data: bytes, source: str) -> str:
    """Text as editors save it: UTF-8, UTF-16, UTF-32 or Windows-1252. Any line ending becomes \\n."""
    encodings = [name for mark, name in _MARKS if data.startswith(mark)][:1]
    # UTF-16 with no mark has many zeros. One or two are damage.
    if not encodings and 16 * (start := data[:400]).count(0) > len(start):
        encodings = ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    for encoding in encodings or ["utf-8-sig", "cp1252"]:
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode(encoding)):
                return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InvalidValue(f"{source} is not a text file; save it as UTF-8")
