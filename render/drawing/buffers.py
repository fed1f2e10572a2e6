"""Storage buffers that follow an array, and are written only when it has changed."""

from __future__ import annotations

from typing import Any

from serried.kernels.records import Array
from serried.render.gpu import Gpu


class Mirror:
    def __init__(self, gpu: Gpu, subject: str, usage: str = "STORAGE") -> None:
        self._gpu, self._subject, self._usage = gpu, subject, usage
        self.buffer: Any = gpu.buffer(subject, 96, usage)  # At least one of any record.
        self._sent = b""

    def fit(self, size: int) -> bool:
        """Returns whether the buffer was replaced, and so is empty."""
        if size <= self.buffer.size:
            return False
        roomy = min(size * 5 // 4, max(self._gpu.limits["max-storage-buffer-binding-size"], size))
        self.buffer, self._sent = self._gpu.buffer(self._subject, roomy, self._usage), b""
        return True

    def send(self, data: Array | bytes) -> None:
        if (contents := data if isinstance(data, bytes) else data.tobytes()) != self._sent:
            self.fit(len(contents))
            self._sent = contents
            self._gpu.write(self.buffer, contents)
