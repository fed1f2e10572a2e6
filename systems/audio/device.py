"""The sound card, through miniaudio. Its thread calls the mixing kernel directly, and never takes the GIL."""

from __future__ import annotations

import ctypes
import hashlib
import os
import weakref
from typing import Any

from serried.ecs.errors import NoDevice
from serried.kernels import machine_code
from serried.systems.audio.mixer import Mixer
from serried.systems.audio.mixing import mix

# In miniaudio's order of preference. Its "null", which keeps time and plays nothing, is used only by name.
BACKENDS = "wasapi", "dsound", "winmm", "coreaudio", "sndio", "audio4", "oss", "pulseaudio", "alsa", "jack"
PERIOD_MILLISECONDS, PERIODS = 10, 3

# miniaudio's callback. The device's user data holds the kernel's entry point and its arguments.
_CALLBACK = """
define void @SYMBOL(ptr %device, ptr %output, ptr %input, i32 %frames) {
  %field = getelementptr i8, ptr %device, i64 OFFSET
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


def _callback_address(user_data_offset: int) -> int:
    source = _CALLBACK.replace("OFFSET", str(user_data_offset))

    def compile_as(symbol: str) -> machine_code.Compiled:
        import llvmlite.binding as llvm

        machine = machine_code.new_target_machine()
        module = llvm.parse_assembly(source.replace("SYMBOL", symbol))
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        return machine_code.Compiled(machine.emit_object(module), [])

    return machine_code.load(
        hashlib.sha256(source.encode()).hexdigest(), "the sound callback", compile_as
    ).address


class Device:
    """It keeps its mixer alive, and stops before it lets go: on `close`, when it is collected, or at exit."""

    def __init__(self, backends: tuple[str, ...], mixer: Mixer) -> None:
        try:
            from miniaudio import ffi, lib
        except (ImportError, OSError) as error:
            raise NoDevice(f"miniaudio cannot be loaded: {error}") from None
        config = lib.ma_device_config_init(lib.ma_device_type_playback)
        config.sampleRate = mixer.desk.rate
        config.playback.channels = 2
        config.playback.format = lib.ma_format_f32
        config.periodSizeInMilliseconds, config.periods = PERIOD_MILLISECONDS, PERIODS
        data = ffi.new("int64_t[2]")
        callback = _callback_address(ffi.offsetof("ma_device", "pUserData"))
        config.pUserData, config.dataCallback = data, ffi.cast(ffi.typeof(config.dataCallback), callback)
        self._lib, self._process = lib, os.getpid()
        for self.backend in backends:
            context, self._device = ffi.new("ma_context *"), ffi.new("ma_device *")
            choice = ffi.new("ma_backend[1]", [getattr(lib, f"ma_backend_{self.backend}")])
            if lib.ma_context_init(choice, 1, ffi.NULL, context) != lib.MA_SUCCESS:
                continue
            if lib.ma_device_init(context, ffi.addressof(config), self._device) != lib.MA_SUCCESS:
                lib.ma_context_uninit(context)
                continue
            arguments = mix.pack((mixer.desk,))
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
