"""The driver for a real GPU, on NVIDIA's `cuda-core`."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from cuda.bindings.driver import cuCtxGetCurrent, cuCtxSetCurrent
from cuda.core import (
    Buffer,
    Device,
    Event,
    Kernel,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    ObjectCode,
    StreamOptions,
    launch,
)
from cuda.core.utils import StridedMemoryView

from .codegen import ptx
from .codegen.text import BLOCK, NAME
from .cublas import Cublas
from .driver import Block, Product, Strided

STAGE_BYTES = 4 << 20  # the host fills one pinned stage while the device empties the other


@dataclass(slots=True)
class _Stage:
    buffer: Buffer
    address: int
    free: Event


@contextmanager
def _memory_errors(size: int) -> Iterator[None]:
    """`cuda-core` has no public class for the driver's errors."""
    try:
        yield
    except Exception as error:
        if "OUT_OF_MEMORY" not in str(error):
            raise
        raise MemoryError(f"CUDA: the GPU has no room for {size:,} more bytes") from None


@functools.lru_cache(1024)
def _configuration(blocks: int) -> LaunchConfig:
    return LaunchConfig(grid=blocks, block=BLOCK)


def count_devices() -> int:
    return len(Device.get_all_devices())


class NvidiaDriver:
    def __init__(self, index: int) -> None:
        self._device = device = Device(index)
        major, minor = device.compute_capability
        self.description = f"{device.name}, compute capability {major}.{minor}"
        if 10 * major + minor < ptx.ARCHITECTURE:
            raise RuntimeError(f"{self.description} is too old")
        self._kernels: dict[str, Kernel] = {}
        with self.visit():
            # CuPy and PyTorch work on the null stream by default. Waiting for it keeps the memory
            # of a result that they have dropped from being reused while they still read it.
            self._stream = device.create_stream(options=StreamOptions(nonblocking=False))
            self._stages = itertools.cycle([self._new_stage(), self._new_stage()])

    def _new_stage(self) -> _Stage:
        buffer = LegacyPinnedMemoryResource().allocate(STAGE_BYTES, stream=self._stream)
        return _Stage(buffer, int(buffer.handle), self._stream.record())

    @functools.cached_property
    def _cublas(self) -> Cublas:
        return Cublas()

    def activate(self) -> None:
        self._device.set_current()

    @contextmanager
    def visit(self) -> Iterator[None]:
        """CuPy and PyTorch take the thread's context for their own current device."""
        _, before = cuCtxGetCurrent()
        self.activate()
        try:
            yield
        finally:
            cuCtxSetCurrent(before)

    def allocate(self, size: int) -> Block:
        with _memory_errors(size):
            buffer = self._device.allocate(size, stream=self._stream)
        return Block(int(buffer.handle), size, buffer)

    def upload(self, target: int, source: int, size: int) -> None:
        for start in range(0, size, STAGE_BYTES):
            stage, count = next(self._stages), min(STAGE_BYTES, size - start)
            stage.free.sync()
            ctypes.memmove(stage.address, source + start, count)
            self.copy(target + start, stage.address, count)
            self._stream.record(stage.free)

    def download(self, target: int, source: int, size: int) -> None:
        def request(start: int) -> _Stage:
            stage = next(self._stages)
            self.copy(stage.address, source + start, min(STAGE_BYTES, size - start))
            self._stream.record(stage.free)
            return stage

        following = request(0)
        for start in range(0, size, STAGE_BYTES):
            stage = following
            if start + STAGE_BYTES < size:
                following = request(start + STAGE_BYTES)
            stage.free.sync()
            ctypes.memmove(target + start, stage.address, min(STAGE_BYTES, size - start))

    def copy(self, target: int, source: int, size: int) -> None:
        given = Buffer.from_handle(source, size)
        Buffer.from_handle(target, size).copy_from(given, stream=self._stream)

    def zero(self, target: int, size: int) -> None:
        Buffer.from_handle(target, size).fill(0, stream=self._stream)

    def launch(self, text: str, blocks: int, words: Sequence[int]) -> None:
        if (kernel := self._kernels.get(text)) is None:
            kernel = self._kernels[text] = ObjectCode.from_ptx(ptx.to_ptx(text)).get_kernel(NAME)
        launch(self._stream, _configuration(blocks), kernel, *words)

    def multiply(self, product: Product) -> None:
        self._cublas.multiply(product, int(self._stream.handle))

    def capture(self, issue: Callable[[], None]) -> Callable[[], None]:
        # On a stream of its own, as other threads' use of the null stream would spoil a capture.
        stream, builder = self._stream, self._device.create_graph_builder().begin_building()
        self._stream = builder.stream
        try:
            issue()
        finally:
            self._stream = stream
            builder.end_building()
        return functools.partial(builder.complete().launch, stream)

    def synchronize(self) -> None:
        self._stream.sync()

    def borrow(self, array: object) -> Strided:
        view = StridedMemoryView.from_any_interface(array, int(self._stream.handle))
        if view.size and view.device_id != self._device.device_id:
            raise RuntimeError(
                f"CUDA: an argument is on GPU {view.device_id}, but the function runs on GPU "
                f"{self._device.device_id}. Move it, or pass device='cuda:{view.device_id}'"
            )
        dtype, shape = np.dtype(view.dtype), tuple(view.shape)
        steps = view.strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        strides = tuple(step * dtype.itemsize for step in steps)
        return Strided(view.ptr, shape, strides, dtype, not view.readonly, view)

    def lend(self, array: Strided) -> object:
        size = array.dtype.itemsize
        spans = ((n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True))
        buffer = Buffer.from_handle(array.address, max(sum(spans), 0) + size, owner=array.owner)
        steps = tuple(stride // size for stride in array.strides)
        return StridedMemoryView.from_buffer(
            buffer, array.shape, steps, dtype=array.dtype, is_readonly=not array.writeable
        )
