"""Opening a GPU, and saying clearly why that cannot be done."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass, field

from .driver import Driver

_INSTALL = "install sot-runtime with its `cuda` extra"
_OR_CPU = "or pass device='cpu'"


@dataclass(frozen=True, slots=True)
class Gpu:
    driver: Driver
    description: str
    # Held while a program runs, since all share the driver's stream and pinned memory.
    lock: threading.RLock = field(default_factory=threading.RLock)
    process: int = field(default_factory=os.getpid)


opened: dict[int, Gpu] = {}
_opening = threading.Lock()


def _unavailable(cause: str, fix: str) -> RuntimeError:
    return RuntimeError(f"CUDA is not available: {cause}. To fix it, {fix}, {_OR_CPU}.")


def _open(index: int) -> Gpu:
    try:
        from cuda.pathfinder import BitcodeLibNotFoundError, DynamicLibNotFoundError

        from . import nvidia
        from .codegen import ptx
    except ImportError as error:
        raise _unavailable(f"cuda-core cannot be imported ({error})", _INSTALL) from None
    try:
        count = nvidia.count_devices()
    except DynamicLibNotFoundError:
        raise _unavailable("no NVIDIA driver is installed", "install one") from None
    except Exception as error:
        fix = "check that `nvidia-smi` lists a GPU and that CUDA_VISIBLE_DEVICES does not hide it"
        raise _unavailable(f"the driver finds no usable GPU ({error})", fix) from None
    if index >= count:
        fix = f"name one from 'cuda:0' to 'cuda:{count - 1}'" if count else "attach a GPU"
        raise _unavailable(f"there is no GPU {index}, as the driver lists {count}", fix)
    try:
        ptx.libdevice()
    except BitcodeLibNotFoundError:
        raise _unavailable("NVIDIA's libdevice was not found", _INSTALL) from None
    try:
        driver = nvidia.NvidiaDriver(index)
    except Exception as error:
        fix = "choose a free GPU of compute capability 7.5 or later"
        raise _unavailable(f"GPU {index} cannot be used ({error})", fix) from None
    return Gpu(driver, driver.description)


def open_gpu(index: int) -> Gpu:
    if index not in opened:
        with _opening:
            if index not in opened:
                opened[index] = _open(index)
    if opened[index].process != os.getpid():
        fix = "start processes with multiprocessing's 'spawn' method"
        raise _unavailable("this process was forked after the GPU had been used", fix)
    return opened[index]


def describe_gpu() -> str:
    """The first GPU, or why there is none."""
    try:
        return open_gpu(0).description
    except RuntimeError as error:
        return str(error)
