"""The sound card, through miniaudio. Its thread calls the mixing kernel directly, and never takes the GIL."""

from __future__ import annotations

import contextlib
import ctypes
import logging
import os
import sys
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

from serried.ecs.errors import NoDevice
from serried.kernels import machine_code
from serried.kernels.code_files import Compiled
from serried.kernels.imports import LINKS
from serried.kernels.targets import Target
from serried.systems.audio.mixer import Mixer
from serried.systems.audio.mixing import mix

# In miniaudio's order of preference. Its "null", which keeps time and plays nothing, is used only by name.
BACKENDS = "wasapi", "dsound", "winmm", "coreaudio", "sndio", "audio4", "oss", "pulseaudio", "alsa", "jack"
PERIOD_MILLISECONDS, PERIODS = 10, 3
_log = logging.getLogger("serried")

# miniaudio's callback. The device's user data holds the kernel's entry point and its arguments.
_CALLBACK = """
@serried.user_data_offset = external global i64
define void @SYMBOL(ptr %device, ptr %output, ptr %input, i32 %frames) {
  %offset = load i64, ptr @serried.user_data_offset
  %field = getelementptr i8, ptr %device, i64 %offset
  %data = load ptr, ptr %field
  %entry = load ptr, ptr %data
  %second = getelementptr i64, ptr %data, i64 1
  %arguments = load i64, ptr %second
  %address = ptrtoint ptr %output to i64
  %count = zext i32 %frames to i64
  %result = call i64 %entry(i64 %arguments, i64 %address, i64 %count)
  ret void
}
"""


class _Callback(machine_code.Unit):
    name = f"{__name__}.callback"

    def key(self) -> str:
        return _CALLBACK

    def compile(self, symbol: str, target: Target) -> Compiled:
        import llvmlite.binding as llvm

        machine = target.machine()
        module = llvm.parse_assembly(_CALLBACK.replace("SYMBOL", symbol))
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        return Compiled(machine.emit_object(module), ["serried.user_data_offset"])


machine_code.register(_callback := _Callback())
_user_data_offset = ctypes.c_int64()  # In `ma_device`. It is miniaudio's to choose, so the code reads it.
LINKS["serried.user_data_offset"] = lambda: ctypes.addressof(_user_data_offset)


@contextlib.contextmanager
def _complaints_logged() -> Iterator[None]:
    """ALSA and JACK print a line for each device that they lack. Those go to the log instead."""
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                caught = stack.enter_context(tempfile.TemporaryFile())
                stack.callback(
                    lambda: _log.debug("%s", os.pread(caught.fileno(), 1 << 16, 0).decode(errors="replace"))
                )
                stack.callback(os.close, saved := os.dup(2))
                stack.callback(os.dup2, saved, 2)
                os.dup2(caught.fileno(), 2)
        yield


class Device:
    """It keeps its mixer alive, and stops before it lets go: on `close`, when it is collected, or at exit."""

    def __init__(self, backends: tuple[str, ...], mixer: Mixer) -> None:
        try:
            from miniaudio import ffi, lib
        except (ImportError, OSError) as error:
            raise NoDevice(f"miniaudio cannot be loaded: {error}") from None
        config = lib.ma_device_config_init(lib.ma_device_type_playback)
        config.sampleRate = mixer.mixer_state.rate
        config.playback.channels = 2
        config.playback.format = lib.ma_format_f32
        config.periodSizeInMilliseconds, config.periods = PERIOD_MILLISECONDS, PERIODS
        data = ffi.new("int64_t[2]")
        _user_data_offset.value = ffi.offsetof("ma_device", "pUserData")
        callback = machine_code.load(_callback).address
        config.pUserData, config.dataCallback = data, ffi.cast(ffi.typeof(config.dataCallback), callback)
        self._lib, self._process = lib, os.getpid()
        for self.backend in backends:
            context, self._device = ffi.new("ma_context *"), ffi.new("ma_device *")
            choice = ffi.new("ma_backend[1]", [getattr(lib, f"ma_backend_{self.backend}")])
            with _complaints_logged():
                if lib.ma_context_init(choice, 1, ffi.NULL, context) != lib.MA_SUCCESS:
                    continue
                if lib.ma_device_init(context, ffi.addressof(config), self._device) != lib.MA_SUCCESS:
                    lib.ma_context_uninit(context)
                    continue
            arguments = mix.pack((mixer.mixer_state,))
            in_use = mixer, data, arguments
            self.close = weakref.finalize(self, _shut, lib, self._device, context, self._process, in_use)
            data[0], data[1] = mix.entry.address, ctypes.addressof(arguments)
            if lib.ma_device_start(self._device) == lib.MA_SUCCESS:
                return
            self.close()
        raise NoDevice("no sound device could be opened")

    @property
    def is_running(self) -> bool:
        return bool(self._lib.ma_device_is_started(self._device))

    @property
    def is_inherited(self) -> bool:
        """A forked process has the device's memory, and not its thread."""
        return os.getpid() != self._process


def _shut(lib: Any, device: Any, context: Any, process: int, in_use: object) -> None:
    if os.getpid() == process:
        lib.ma_device_uninit(device)
        lib.ma_context_uninit(context)
