"""A driver that runs each kernel's own LLVM text on the host, under `simulator.c`.

Device memory is separate from the arrays' own, and starts out as rubbish. So a missing transfer
gives a wrong result, and an access outside an allocation fails the launch.
"""

import contextlib
import ctypes
import functools
import re
import subprocess
import tempfile
import weakref
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sot_runtime._cuda.codegen.text import NAME
from sot_runtime._cuda.driver import Block, Strided
from sot_runtime._lower.llvm import compile_module, pointer_to

_ACCESS = re.compile(
    r"^  (?:%\w+ = )?(load|store|atomicrmw) (.*)ptr addrspace\((\d)\) ([%\w]+)(.*)align (\d+)$",
    re.M,
)
_TYPE = re.compile(r"(?:<(\d+) x )?\b(?:i(\d+)|(float)|(double))\b")
_SHUFFLES = ("up", "down", "idx")


class KernelFault(AssertionError):
    pass


@functools.cache
def _library():
    with tempfile.TemporaryDirectory() as folder:
        built, source = f"{folder}/simulator.so", Path(__file__).with_name("simulator.c")
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", "-o", built, source], check=True)
        library = ctypes.PyDLL(built)
    library.sim_allocated.argtypes = library.sim_is_device_memory.argtypes = c_size_t, c_size_t
    library.sim_freed.argtypes = (c_size_t,)
    library.sim_launch.argtypes = c_void_p, c_void_p, c_int, c_int, c_int
    library.sim_launch.restype = c_char_p
    return library


def _function(name):
    return pointer_to(ctypes.cast(getattr(_library(), f"sim_{name}"), c_void_p).value)


def _checked(access):
    kind, before, space, pointer, after, alignment = access.groups()
    if space == "3":
        check = f"{_function('shared')}(ptr {pointer}, i32 {int(kind == 'store')})"
    else:
        count, bits, single, _ = _TYPE.search(before + after).groups()
        size = int(count or 1) * (int(bits) // 8 if bits else 4 if single else 8)
        check = f"{_function('global')}(ptr {pointer}, i64 {size}, i64 {alignment})"
    return f"  call void {check}\n{access[0]}"


@functools.cache
def _host_code(text):
    """The kernel, with the simulator in place of CUDA and the C library in place of libdevice."""
    count = len(re.findall(r"i64 %p\d+", re.search(r"^define .*", text, re.M)[0]))
    text = _ACCESS.sub(_checked, re.sub(r"^declare .*@llvm\.nvvm.*", "", text, flags=re.M))
    text = re.sub(r' addrspace\(\d\)| ptx_kernel| syncscope\("device"\)', "", text)
    for index, mode in enumerate(_SHUFFLES):
        call = f"{_function('shuffle')}(i32 {index}, "
        text = text.replace(f"@llvm.nvvm.shfl.sync.{mode}.i32(", call)
    text = text.replace("@llvm.nvvm.read.ptx.sreg.tid.x", _function("thread"))
    text = text.replace("@llvm.nvvm.read.ptx.sreg.ctaid.x", _function("block"))
    text = text.replace("@llvm.nvvm.barrier0", _function("barrier"))
    entry = [f"define void @entry(ptr %words) {{\n  %all = load [{count} x i64], ptr %words"]
    entry += [f"  %w{i} = extractvalue [{count} x i64] %all, {i}" for i in range(count)]
    entry += [f"  call void @{NAME}({', '.join(f'i64 %w{i}' for i in range(count))})"]
    text = "\n".join([text, *entry, "  ret void\n}\n"])
    return compile_module(text, ["entry"], optimize=False), count


def _array_at(address, shape, strides, dtype):
    first = np.frombuffer((ctypes.c_char * dtype.itemsize).from_address(address), dtype)
    return as_strided(first, shape, strides)


class DeviceArray:
    """Another library's array on the simulated device."""

    def __init__(self, strided):
        self.strided = strided

    def __dlpack_device__(self):
        return 2, 0

    def get(self):
        return _array_at(*self.strided[:4]).copy()


class Simulator:
    def __init__(self):
        self.capacity, self.used = 1 << 32, 0
        self.edit = lambda text: text  # to plant a fault
        self._backwards = False
        self._captured = None

    def _require_device(self, address, size, expected=True):
        if _library().sim_is_device_memory(address, size) != expected:
            raise KernelFault(f"{size} bytes at {address:#x} are on the wrong side")

    def _do(self, work):
        work() if self._captured is None else self._captured.append(work)

    def _free(self, address, size):
        _library().sim_freed(address)
        self.used -= size

    def activate(self):
        pass

    def visit(self):
        return contextlib.nullcontext()

    def allocate(self, size):
        assert self._captured is None
        if self.used + size > self.capacity:
            raise MemoryError(f"CUDA: the GPU has no room for {size:,} more bytes")
        store = np.full(size + 256, 0xA5, np.uint8)
        address = -(-store.ctypes.data // 256) * 256
        assert _library().sim_allocated(address, size)
        self.used += size
        weakref.finalize(store, self._free, address, size)
        return Block(address, size, store)

    def upload(self, target, source, size):
        assert self._captured is None
        self._require_device(target, size)
        self._require_device(source, size, False)
        ctypes.memmove(target, source, size)

    def download(self, target, source, size):
        assert self._captured is None
        self._require_device(source, size)
        self._require_device(target, size, False)
        ctypes.memmove(target, source, size)

    def copy(self, target, source, size):
        def work():
            self._require_device(target, size)
            self._require_device(source, size)
            assert abs(target - source) >= size
            ctypes.memmove(target, source, size)

        self._do(work)

    def zero(self, target, size):
        def work():
            self._require_device(target, size)
            ctypes.memset(target, 0, size)

        self._do(work)

    def launch(self, text, blocks, words):
        code, count = _host_code(self.edit(text))
        assert len(words) == count and 0 < blocks < 2**31
        # cuda-core passes a bool or a NumPy scalar in its own width, which may be less than a word.
        assert all(type(word) is int for word in words)
        parameters, cooperates = np.array(words, np.int64), "shfl" in text or "barrier" in text

        def work():
            # Threads run forwards and backwards in turn, so that no result may rely on their order.
            self._backwards = not self._backwards
            arguments = parameters.ctypes.data, blocks, cooperates, self._backwards
            if fault := _library().sim_launch(code.addresses["entry"], *arguments):
                raise KernelFault(fault.decode())

        self._do(work)

    def multiply(self, product):
        """As cuBLAS documents `gemmStridedBatched`, with its rule for leading dimensions."""
        dtype, m, n, k, batch, *matrices = product

        def view(matrix, shape):
            rows, columns = shape[::-1] if matrix.transposed else shape
            assert matrix.leading >= max(rows, 1)
            strides = np.array([matrix.batch_stride, 1, matrix.leading]) * dtype.itemsize
            last = int(strides @ [batch - 1, rows - 1, columns - 1])
            self._require_device(matrix.address, last + dtype.itemsize)
            stored = _array_at(matrix.address, (batch, rows, columns), strides, dtype)
            return stored.mT if matrix.transposed else stored

        def work():
            a, b, c = map(view, matrices, [(m, k), (k, n), (m, n)])
            with np.errstate(all="ignore"):
                c[...] = a @ b

        self._do(work)

    def capture(self, issue):
        self._captured = captured = []
        try:
            issue()
        finally:
            self._captured = None

        def launch_graph():
            for work in captured:
                work()

        return launch_graph

    def synchronize(self):
        assert self._captured is None

    def borrow(self, array):
        return array.strided

    def lend(self, array):
        return DeviceArray(array)

    def to_device(self, array):
        block = self.allocate(max(array.nbytes, 1))
        array = np.asarray(array, order="C")
        self.upload(block.address, array.ctypes.data, array.nbytes)
        return DeviceArray(
            Strided(block.address, array.shape, array.strides, array.dtype, True, block)
        )
