"""Recording and submitting passes through wgpu's C interface.

Its Python classes check and convert every argument of every call, which was half of a small frame's time.
"""

from __future__ import annotations

from typing import Any

from wgpu.backends.wgpu_native._api import libf
from wgpu.backends.wgpu_native._ffi import ffi, lib

from serried.kernels.records import address_of

_NO_OFFSETS, _POINTER = (0, ffi.NULL), ffi.typeof("void *")
_INDEX_FORMATS = {"uint16": lib.WGPUIndexFormat_Uint16, "uint32": lib.WGPUIndexFormat_Uint32}


class Attachments:
    """What a pass draws into. With no `clear` colour, or with `keeps_depth`, it adds to what is there."""

    def __init__(
        self,
        color: Any = None,
        depth: Any = None,
        *,
        resolve: Any = None,
        clear: tuple[float, ...] | None = None,
        keeps_depth: bool = False,
        stores_depth: bool = False,
    ) -> None:
        self.descriptor = descriptor = ffi.new("WGPURenderPassDescriptor *")
        self._alive = [color, depth, resolve]
        if color is not None:
            self._alive.append(target := ffi.new("WGPURenderPassColorAttachment *"))
            target.view, target.depthSlice = color._internal, lib.WGPU_DEPTH_SLICE_UNDEFINED
            target.resolveTarget = ffi.NULL if resolve is None else resolve._internal
            target.loadOp = lib.WGPULoadOp_Load if clear is None else lib.WGPULoadOp_Clear
            target.storeOp, target.clearValue = lib.WGPUStoreOp_Store, clear or (0, 0, 0, 0)
            descriptor.colorAttachmentCount, descriptor.colorAttachments = 1, target
        if depth is not None:
            self._alive.append(target := ffi.new("WGPURenderPassDepthStencilAttachment *"))
            target.view, descriptor.depthStencilAttachment = depth._internal, target
            target.depthLoadOp = lib.WGPULoadOp_Load if keeps_depth else lib.WGPULoadOp_Clear
            target.depthStoreOp = lib.WGPUStoreOp_Store if stores_depth else lib.WGPUStoreOp_Discard


class PassCommands:
    """The calls of a pass, or of a part of one that can be used again. The methods are named as in WebGPU."""

    __slots__ = "alive", "calls", "draws"

    def __init__(self) -> None:
        self.calls: list[tuple[Any, tuple[Any, ...]]] = []
        self.alive: list[Any] = []  # What the calls point at.
        self.draws = 0

    def include(self, other: PassCommands) -> None:
        self.calls += other.calls
        self.alive.append(other)
        self.draws += other.draws

    def set_pipeline(self, pipeline: Any) -> None:
        self.alive.append(pipeline)
        self.calls.append((lib.wgpuRenderPassEncoderSetPipeline, (pipeline._internal,)))

    def set_bind_group(self, index: int, group: Any, offset: int | None = None) -> None:
        self.alive.append(group)
        offsets = _NO_OFFSETS if offset is None else (1, (offset,))
        self.calls.append((lib.wgpuRenderPassEncoderSetBindGroup, (index, group._internal, *offsets)))

    def set_vertex_buffer(self, slot: int, buffer: Any) -> None:
        self.alive.append(buffer)
        arguments = slot, buffer._internal, 0, lib.WGPU_WHOLE_SIZE
        self.calls.append((lib.wgpuRenderPassEncoderSetVertexBuffer, arguments))

    def set_index_buffer(self, buffer: Any, kind: str) -> None:
        self.alive.append(buffer)
        arguments = buffer._internal, _INDEX_FORMATS[kind], 0, lib.WGPU_WHOLE_SIZE
        self.calls.append((lib.wgpuRenderPassEncoderSetIndexBuffer, arguments))

    def set_area(self, pixels: tuple[int, ...]) -> None:
        """The viewport and the scissor."""
        self.calls.append((lib.wgpuRenderPassEncoderSetViewport, (*pixels, 0.0, 1.0)))
        self.calls.append((lib.wgpuRenderPassEncoderSetScissorRect, pixels))

    def draw(self, vertices: int, instances: int = 1, first: int = 0, first_instance: int = 0) -> None:
        self.calls.append((lib.wgpuRenderPassEncoderDraw, (vertices, instances, first, first_instance)))
        self.draws += 1

    def draw_indexed(self, indices: int, instances: int, first_instance: int) -> None:
        self.calls.append((lib.wgpuRenderPassEncoderDrawIndexed, (indices, instances, 0, 0, first_instance)))
        self.draws += 1


RenderPass = tuple[Attachments, PassCommands]


def encoded(device: Any, passes: list[RenderPass]) -> Any:
    """A command buffer, for `submit`. Whatever is wrong with a call is raised when the encoder finishes."""
    encoder = libf.wgpuDeviceCreateCommandEncoder(device._internal, ffi.NULL)
    try:
        for attachments, recording in passes:
            handle = lib.wgpuCommandEncoderBeginRenderPass(encoder, attachments.descriptor)
            try:
                for function, arguments in recording.calls:
                    function(handle, *arguments)
            finally:
                lib.wgpuRenderPassEncoderEnd(handle)
                lib.wgpuRenderPassEncoderRelease(handle)
        return ffi.gc(libf.wgpuCommandEncoderFinish(encoder, ffi.NULL), lib.wgpuCommandBufferRelease)
    finally:
        lib.wgpuCommandEncoderRelease(encoder)


def submit(queue: Any, commands: Any) -> None:
    libf.wgpuQueueSubmit(queue._internal, 1, [commands])


def write_buffer(queue: Any, buffer: Any, offset: int, data: Any, size: int) -> None:
    """From bytes or a contiguous array.

    NumPy is slow to describe records as a buffer, so that goes by address.
    """
    source = data if type(data) is bytes else ffi.cast(_POINTER, address_of(data))
    libf.wgpuQueueWriteBuffer(queue._internal, buffer._internal, offset, source, size)


_LEAST_BUFFER = ffi.new("WGPUBufferDescriptor *", {"usage": lib.WGPUBufferUsage_CopyDst})


def probe(device: Any) -> None:
    """Raises if the device is lost. wgpu only logs a loss, so this asks for the least that it can make."""
    lib.wgpuBufferRelease(libf.wgpuDeviceCreateBuffer(device._internal, _LEAST_BUFFER))
