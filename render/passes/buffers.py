"""Storage buffers that follow an array, and are written only when it has changed."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.kernels.records import Array
from serried.render.gpu import Gpu


class Mirror:
    def __init__(self, gpu: Gpu, subject: str, usage: str = "STORAGE") -> None:
        self._gpu, self._subject, self._usage = gpu, subject, usage
        self.buffer: Any = gpu.buffer(subject, 64, usage)
        self._sent = np.zeros(0, np.uint32)

    def fit(self, size: int) -> bool:
        """Returns whether the buffer was replaced, and so is empty."""
        if size <= self.buffer.size:
            return False
        roomy = min(size * 5 // 4, max(self._gpu.limits["max-storage-buffer-binding-size"], size))
        self.buffer, self._sent = self._gpu.buffer(self._subject, roomy, self._usage), self._sent[:0]
        return True

    def send(self, data: Array) -> None:
        words = np.ascontiguousarray(data).reshape(-1).view(np.uint32)
        self.fit(words.nbytes)
        if len(words) != len(self._sent):
            self._sent = words.copy()
        elif (words == self._sent).all():
            return
        else:
            self._sent[:] = words
        self._gpu.write(self.buffer, words)
