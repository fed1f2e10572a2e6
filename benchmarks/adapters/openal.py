"""OpenAL Soft, as the `cyal` wheel ships it, on a loopback device and with its cubic resampler."""

import ctypes
import importlib.util
import os
from ctypes import c_char_p, c_float, c_int, c_uint, c_void_p
from pathlib import Path

import numpy as np

from benchmarks.trial import Trial
from benchmarks.workloads.sound import RATE, RECORDED_RATE, Choir


def mixing(scene: Choir) -> dict[str, Trial]:
    os.environ["ALSOFT_DRIVERS"] = "null"  # It need not look for a sound card.
    package = importlib.util.find_spec("cyal")
    assert package and package.origin
    al = ctypes.CDLL(str(next(Path(package.origin).parent.glob("*[Oo]pen[Aa][Ll]*"))))
    al.alcLoopbackOpenDeviceSOFT.restype = al.alcCreateContext.restype = al.alGetProcAddress.restype = (
        c_void_p
    )
    device = c_void_p(al.alcLoopbackOpenDeviceSOFT(None))
    names = (
        "FORMAT_CHANNELS_SOFT",
        "STEREO_SOFT",
        "FORMAT_TYPE_SOFT",
        "FLOAT_SOFT",
        "FREQUENCY",
        "MONO_SOURCES",
    )
    *layout, frequency, sources = (al.alcGetEnumValue(device, f"ALC_{name}".encode()) for name in names)
    attributes = (c_int * 9)(*layout, frequency, RATE, sources, len(scene.pitch), 0)
    al.alcMakeContextCurrent(c_void_p(al.alcCreateContext(device, attributes)))

    def enum(name: str) -> int:
        return int(al.alGetEnumValue(f"AL_{name}".encode()))

    name_of = ctypes.CFUNCTYPE(c_char_p, c_int, c_int)(al.alGetProcAddress(b"alGetStringiSOFT"))
    count = al.alGetInteger(enum("NUM_RESAMPLERS_SOFT"))
    cubic = next(at for at in range(count) if b"Cubic" in name_of(enum("RESAMPLER_NAME_SOFT"), at))
    for samples, pitch, volume in zip(scene.recordings, scene.pitch, scene.volume, strict=True):
        buffer, source = c_uint(), c_uint()
        al.alGenBuffers(1, ctypes.byref(buffer))
        data = c_void_p(samples.ctypes.data)
        al.alBufferData(buffer, enum("FORMAT_MONO_FLOAT32"), data, samples.nbytes, RECORDED_RATE)
        al.alGenSources(1, ctypes.byref(source))
        for name, value in ("BUFFER", buffer.value), ("LOOPING", 1), ("SOURCE_RESAMPLER_SOFT", cubic):
            al.alSourcei(source, enum(name), value)
        al.alSourcef(source, enum("PITCH"), c_float(pitch))
        al.alSourcef(source, enum("GAIN"), c_float(volume))
        al.alSourcePlay(source)
    assert not al.alGetError()
    mix = np.zeros((RATE, 2), np.float32)
    return {
        "sound": Trial(
            lambda: al.alcRenderSamplesSOFT(device, c_void_p(mix.ctypes.data), RATE), lambda: {"mix": mix}
        )
    }
