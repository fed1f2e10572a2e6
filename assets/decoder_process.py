"""Running the Draco and Basis Universal decoders apart: damaged data can stall them or exhaust memory."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading

from serried.assets import decoder_program
from serried.ecs.errors import InvalidState, InvalidValue

_SECONDS, _SECONDS_PER_BYTE = 30.0, 1e-5


class DecoderProcess(contextlib.AbstractContextManager["DecoderProcess"]):
    """It starts when it is first needed, and ends with the `with` block."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def decode(self, codec: str, data: bytes) -> list[bytes]:
        # A stand-alone game has no interpreter to start, and its files are its author's own.
        ask = decoder_program.answer if getattr(sys, "frozen", False) or not sys.executable else self._ask
        failure, *results = ask(codec.encode(), data)
        if failure:
            raise InvalidValue(f"its {codec} data is damaged or too large ({failure.decode():.200})")
        return results

    def _ask(self, codec: bytes, data: bytes) -> list[bytes]:
        process = self._process = self._process or _started()
        assert process.stdin and process.stdout
        watchdog = threading.Timer(_SECONDS + _SECONDS_PER_BYTE * len(data), process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            decoder_program.send(process.stdin, [codec, data])
            return decoder_program.receive(process.stdout)
        except (OSError, EOFError):
            self.__exit__()
            return [b"the decoder crashed, or took too long"]
        finally:
            watchdog.cancel()

    def __exit__(self, *_: object) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with contextlib.suppress(OSError):
                process.__exit__(None, None, None)


def _started() -> subprocess.Popen[bytes]:
    settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    try:
        return subprocess.Popen(
            [sys.executable, "-P", decoder_program.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | settings,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise InvalidState(f"cannot start a process to decode it: {error}") from None
