"""Reading and writing files, with errors that name them."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import re
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from serried.ecs.errors import FileFailure, FileMissing, InvalidType, InvalidValue

PathLike = str | os.PathLike[str]
_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_MOST_SWEPT = 10_000  # Names looked at in one save, so that filling a folder does not take quadratic time.
_GRACE_SECONDS = 10
_PAUSES = 0.01, 0.02, 0.05, 0.1, *[0.2] * 14  # Three seconds in all.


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


if sys.platform == "win32":
    # An open file can be neither deleted nor renamed. So a writer is exposed only between closing its file
    # and renaming it, and then the file is fresh.

    def _hold(file: BinaryIO, stack: contextlib.ExitStack) -> None:
        """Having the file open is enough."""

    def _remove_if_abandoned(partial: Path) -> None:
        if time.time() - partial.stat().st_mtime > _GRACE_SECONDS:
            partial.unlink()

else:
    import fcntl

    def _hold(file: BinaryIO, stack: contextlib.ExitStack) -> None:
        """Lock the file until the stack unwinds or the process dies, even if it is closed before."""
        stack.callback(os.close, descriptor := os.dup(file.fileno()))
        with contextlib.suppress(OSError):  # Where there are no locks, nothing is swept either.
            fcntl.flock(descriptor, fcntl.LOCK_EX)

    def _remove_if_abandoned(partial: Path) -> None:
        with partial.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            partial.unlink()


def _sweep(folder: Path) -> None:
    """Remove the partial files of writers that were killed."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in itertools.islice(entries, _MOST_SWEPT):
            if _PARTIAL.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                with contextlib.suppress(OSError):
                    _remove_if_abandoned(Path(entry))


def _discard(partial: Path) -> None:
    with contextlib.suppress(OSError):
        partial.unlink()


def _new_partial(folder: Path, stack: contextlib.ExitStack) -> tuple[Path, BinaryIO]:
    """An empty file that no sweep removes while the stack lasts."""
    while True:
        partial = folder / f".{uuid.uuid4().hex}.partial"
        stack.callback(_discard, partial)
        _hold(file := stack.enter_context(partial.open("wb")), stack)
        if partial.exists():  # Else a sweep came between its making and its lock.
            return partial, file


def _replace(partial: Path, target: Path) -> None:
    """Windows refuses while another program, such as a virus scanner or a backup, has either file open."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        with contextlib.suppress(PermissionError):
            return os.replace(partial, target)
        time.sleep(pause)
    os.replace(partial, target)


def write_atomically(path: Any, pieces: Iterable[Any]) -> None:
    """A crash or a full disk leaves the file that was there. The next save to the folder tidies up."""
    with on_disk("save", path) as given:
        target = Path(os.path.realpath(given))  # Replace what a link points at, not the link.
        _require_plain_file(target)
        _sweep(target.parent)
        with contextlib.ExitStack() as stack:
            partial, file = _new_partial(target.parent, stack)
            with file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            with contextlib.suppress(OSError):
                shutil.copymode(target, partial)
            _replace(partial, target)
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
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    with contextlib.suppress(UnicodeDecodeError):
        # It names none for text with control characters, which a parser can report by their line.
        if "\0" not in (text := data.decode(encoding or "utf-8")):
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InvalidValue(f"{source} is not a text file; save it as UTF-8")


def inflated(data: bytes, compression: str, most: int) -> bytes:
    """From "zlib", "gzip" or "zstd". It stops at `most` bytes, however many the data holds."""
    if compression == "zstd":
        import zstandard

        with contextlib.suppress(zstandard.ZstdError):
            return zstandard.ZstdDecompressor().stream_reader(data).read(most)
    elif compression in ("zlib", "gzip"):
        with contextlib.suppress(zlib.error):
            stream = zlib.decompressobj(32 + zlib.MAX_WBITS)  # It takes either header.
            found = stream.decompress(data, most)
            if stream.eof or len(found) == most:
                return found
    else:
        raise InvalidValue(f"the compression {compression!r:.40} is none of zlib, gzip and zstd")
    raise InvalidValue(f"its data is not {compression}, or is damaged")
