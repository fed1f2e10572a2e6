"""The graphics device, and the copies of textures on it. Importing this imports wgpu."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import wgpu

from serried.ecs.errors import InvalidValue, NoDevice
from serried.ecs.plugin import derived
from serried.kernels.records import Array
from serried.render.c_types import parse_typedefs_quickly
from serried.render.mipmaps import bled, mip_chain, premultiplied
from serried.render.sampling import SMOOTH, Sampling, sampling_of
from serried.render.texture import WRAPS, CubeTexture, Texture, has_alpha

T = TypeVar("T")
_HOW_TO_GET_ONE = (
    "Install or update your graphics driver. With no GPU, a software driver serves: on Debian and Ubuntu, "
    "`sudo apt install mesa-vulkan-drivers libvulkan1`; on Fedora, `sudo dnf install mesa-vulkan-drivers`."
)
_RESET_SECONDS = 10  # How long a driver may have no adapter while it starts again.
_RAISED_LIMITS = "max-buffer-size", "max-storage-buffer-binding-size", "max-texture-dimension-2d"
_FOR_FILTERING: dict[str, Any] = {"srgb": bled, "premultiplied": premultiplied}


class Sampled(NamedTuple):
    view: Any
    sampler: Any


class Gpu:
    def __init__(self, adapter: Any) -> None:
        from serried.render.drawing import commands  # It loads the native library, which may fail.

        self._commands = commands
        self.name = f"{adapter.info['device']} ({adapter.info['backend_type']})"
        self.is_software = adapter.info["adapter_type"] == "CPU"
        self.adapter = adapter
        self.limits = {name: adapter.limits[name] for name in _RAISED_LIMITS}
        self.device = adapter.request_device_sync(required_limits=self.limits)
        self.queue = self.device.queue
        self.uploaded_bytes = 0
        self._shared: dict[Hashable, Any] = {}

    def is_lost(self) -> bool:
        try:
            self._commands.probe(self.device)
        except wgpu.GPUError:
            return True
        return False

    def submit(self, passes: Any) -> None:
        """A list of attachments and recordings, or one of wgpu's encoders.

        wgpu ends the process if it is handed work for a lost device, so that is asked first.
        """
        is_ours = isinstance(passes, list)
        commands = self._commands.encoded(self.device, passes) if is_ours else passes.finish()
        if self.is_lost():
            raise NoDevice(f"{self.name} was lost while it drew a frame")
        self._commands.submit(self.queue, commands if is_ours else commands._internal)

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something that lasts as long as the device: a pipeline, a layout or a sampler."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def buffer(self, subject: str, size: int, usage: str) -> Any:
        """An empty buffer that can be written to."""
        limit = self.limits["max-storage-buffer-binding-size" if "STORAGE" in usage else "max-buffer-size"]
        if size > limit:
            raise InvalidValue(f"{subject} would take {size:,} bytes, and {self.name} allows {limit:,}")
        return self.device.create_buffer(
            label=subject, size=max(-(-size // 4) * 4, 64), usage=f"{usage}|COPY_DST"
        )

    def buffer_of(self, subject: str, data: Array, usage: str) -> Any:
        self.write(made := self.buffer(subject, data.nbytes, usage), data)
        return made

    def write(self, buffer: Any, data: Array | bytes, offset: int = 0) -> None:
        data = data if isinstance(data, bytes) else np.ascontiguousarray(data)
        if size := len(data) if isinstance(data, bytes) else data.nbytes:
            self._commands.write_buffer(self.queue, buffer, offset, data, size)
            self.uploaded_bytes += size

    def texture(self, subject: str, size: tuple[int, ...], **options: Any) -> Any:
        limit = self.limits["max-texture-dimension-2d"]
        if max(size[:2]) > limit:
            raise InvalidValue(f"{subject} is {size[0]} x {size[1]}, and {self.name} allows {limit} a side")
        return self.device.create_texture(label=subject, size=(*size, 1)[:3], **options)

    def write_pixels(self, texture: Any, pixels: Array, origin: tuple[int, int, int], level: int = 0) -> None:
        place = {"texture": texture, "mip_level": level, "origin": origin}
        layout = {"bytes_per_row": pixels[0].nbytes}
        self.queue.write_texture(place, np.ascontiguousarray(pixels), layout, (*pixels.shape[1::-1], 1))
        self.uploaded_bytes += pixels.nbytes

    def read_pixels(self, texture: Any, dtype: Any, channels: int) -> Array:
        """It waits for all that was submitted."""
        width, height, _ = texture.size
        # Rows of a multiple of 256 bytes are copied whole, and not one by one in Python.
        stride = -(-width * channels * np.dtype(dtype).itemsize // 256) * 256
        data = self.queue.read_texture({"texture": texture}, {"bytes_per_row": stride}, (width, height, 1))
        return np.frombuffer(data, dtype).reshape(height, -1, channels)[:, :width].copy()

    def bind(self, layout: Any, *resources: Any) -> Any:
        """A bind group of buffers, their ranges, views and samplers, numbered from 0."""
        entries = [
            {"binding": at, "resource": {"buffer": each} if isinstance(each, wgpu.GPUBuffer) else each}
            for at, each in enumerate(resources)
        ]
        return self.device.create_bind_group(layout=layout, entries=entries)

    def sampled(self, texture: Texture | CubeTexture, encoding: str = "srgb", is_2d: bool = False) -> Sampled:
        """A texture's copy here, made once, and its sampler. `is_2d` is for sprites and the overlay.

        `encoding` is "srgb" for colours that alpha hides, "opaque" for colours that it does not, "linear"
        for other data, or "premultiplied" for bytes times alpha.
        """
        if encoding == "opaque" and not has_alpha(texture):
            encoding = "srgb"  # They are the same, so one copy serves.
        views: dict[str, Any] = derived(texture, self, dict)
        if encoding not in views:
            views[encoding] = self._upload(texture, encoding)
        return Sampled(views[encoding], self.sampler(sampling_of(texture, is_2d)))

    def _upload(self, texture: Texture | CubeTexture, encoding: str) -> Any:
        is_srgb = encoding in ("srgb", "opaque")
        if isinstance(texture, CubeTexture):
            layers, mipmaps, dimension = texture.faces, True, "cube"
        else:
            layers, mipmaps, dimension = [texture.pixels], texture.mipmaps, "2d"
        height, width, _ = layers[0].shape
        made = self.texture(
            repr(texture),
            (width, height, len(layers)),
            format="rgba8unorm-srgb" if is_srgb else "rgba8unorm",
            usage="TEXTURE_BINDING|COPY_DST|RENDER_ATTACHMENT",  # A camera may draw into it.
            mip_level_count=max(width, height).bit_length() if mipmaps else 1,
        )
        for layer, pixels in enumerate(layers):
            if encoding in _FOR_FILTERING and has_alpha(texture):
                pixels = _FOR_FILTERING[encoding](pixels)
            images = mip_chain(pixels, is_srgb, encoding == "srgb") if mipmaps else [pixels]
            for level, image in enumerate(images):
                self.write_pixels(made, image, (0, 0, layer), level)
        return made.create_view(dimension=dimension)

    def sampler(self, sampling: Sampling = SMOOTH) -> Any:
        def make() -> Any:
            mag_filter, min_filter, mipmap_filter, wrap = sampling
            is_trilinear = mag_filter == min_filter == mipmap_filter == "linear"
            return self.device.create_sampler(
                address_mode_u=WRAPS[wrap[0]],
                address_mode_v=WRAPS[wrap[1]],
                mag_filter=mag_filter,
                min_filter=min_filter,
                mipmap_filter=mipmap_filter or "nearest",
                # At 0 the picture would always count as magnified, and `min_filter` would go unused.
                lod_max_clamp=32 if mipmap_filter else 0.25,
                max_anisotropy=8 if is_trilinear and not self.is_software else 1,
            )

        return self.shared(sampling, make)


def the_gpu() -> Gpu:
    """Like the cores, it belongs to the process. One that was lost, as in a driver's reset, is replaced."""
    if _opened().is_lost():
        _opened.cache_clear()
        deadline = time.monotonic() + _RESET_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(NoDevice):
                return _opened()
            time.sleep(0.25)
    return _opened()


@functools.cache
def _opened() -> Gpu:
    if os.name == "posix" and not os.environ.get("XDG_RUNTIME_DIR"):
        # Else Mesa's choice among devices asks Wayland, which complains on stderr.
        os.environ.setdefault("NODEVICE_SELECT", "1")
    try:
        from wgpu.backends.wgpu_native._ffi import ffi
    except OSError as error:
        raise NoDevice(f"wgpu's native library cannot be loaded on this system: {error}") from None
    parse_typedefs_quickly(ffi)
    try:
        return Gpu(_adapter(os.environ.get("SERRIED_ADAPTER", "").strip().lower()))
    except NoDevice:
        raise
    except RuntimeError as error:
        raise NoDevice(f"no graphics adapter was found. {_HOW_TO_GET_ONE}") from error


def _adapter(wanted: str) -> Any:
    """The best that can draw, among those with `wanted` in their names."""
    if not wanted and _can_draw(best := wgpu.gpu.request_adapter_sync(power_preference="high-performance")):
        return best
    adapters = wgpu.gpu.enumerate_adapters_sync()
    named = [each for each in adapters if wanted in each.summary.lower()]
    if usable := [each for each in named if _can_draw(each)]:
        return min(usable, key=lambda each: each.info["adapter_type"] == "CPU")
    if named:
        advice = "Name another in SERRIED_ADAPTER." if any(map(_can_draw, adapters)) else _HOW_TO_GET_ONE
        raise NoDevice(f"{named[0].summary} cannot draw: it takes Vulkan, Metal or Direct3D 12. {advice}")
    known = "; ".join(each.summary for each in adapters) or f"none. {_HOW_TO_GET_ONE}"
    raise NoDevice(f"SERRIED_ADAPTER asks for '{wanted}', and the adapters are: {known}")


def _can_draw(adapter: Any) -> bool:
    """OpenGL cannot view one texture both with and without the sRGB curve, as `Targets` does."""
    return not adapter.info["backend_type"].startswith("OpenGL")
