"""Runs the real driver class, and the installed `cuda-core`, over a mock of libcuda.

The mock implements the driver's C interface with the simulator. It takes over the process, so this
file is a script: `test_gpu_nvidia.py` runs it.
"""

import ctypes
import functools
import os
import subprocess
import sys
import tempfile
import traceback
from ctypes import CFUNCTYPE, c_int, c_size_t, c_uint, c_void_p

import numpy as np
from gpu_harness import LAST_BITS, compare
from gpu_simulator import Simulator, _library

import sot_runtime as sot
from sot_runtime._cuda.codegen import ptx
from sot_runtime._cuda.driver import Matrix, Product

_SHIM = """
int (*resolve)(const char *, void **);
int cuGetProcAddress_v2(const char *name, void **function, int v, long flags, int *status) {
  if (status) *status = 0;
  return resolve(name, function);
}
"""
_OUT_OF_MEMORY, _NOT_SUPPORTED = 2, 801
_MEMORY_TYPE = _DEVICE_MEMORY = 2
_HANDLE = 0x1000  # for every object that the mock need not tell apart
_ATTRIBUTES = {75: 9, 76: 0, 115: 1}  # the compute capability, and that there are memory pools


def put(address, value, type_=c_size_t):
    type_.from_address(address).value = value


def word(address, index=0):
    return c_size_t.from_address(address + 8 * index).value


class MockDriver:
    """Each method is the function of that name in `cuda.h`."""

    def __init__(self):
        self.gpu, self.texts, self.memory, self.objects = Simulator(), {}, {}, {}
        self.context, self.capturing, self.captured = 0, None, []
        self.graph_launches, self.waits = 0, 0

    def new(self, at, value=None):
        handle = 2 * _HANDLE + 16 * len(self.objects)
        self.objects[handle] = value
        put(at, handle)

    def on_stream(self, stream, work):
        self.captured.append(work) if stream == self.capturing else work()

    def cuDriverGetVersion(self, version):
        put(version, 13000, c_int)

    def cuDeviceGetCount(self, count):
        put(count, 1, c_int)

    def cuDeviceGet(self, device):
        put(device, 0, c_int)

    cuCtxGetDevice = cuDeviceGet

    def cuDeviceGetName(self, name):
        ctypes.memmove(name, b"Mock\0", 5)

    def cuDeviceGetAttribute(self, value, attribute):
        put(value, _ATTRIBUTES.get(c_uint(attribute).value, 0), c_int)

    def cuDevicePrimaryCtxRetain(self, handle):
        put(handle, _HANDLE)

    cuDeviceGetMemPool = cuEventCreate = cuDevicePrimaryCtxRetain

    def cuCtxSetCurrent(self, context):
        self.context = context

    def cuCtxGetCurrent(self, context):
        put(context, self.context)

    def cuStreamGetCtx(self, stream, context):
        put(context, _HANDLE)

    def cuCtxGetStreamPriorityRange(self, least, greatest):
        put(least, 0, c_int)
        put(greatest, -1, c_int)

    def cuStreamCreateWithPriority(self, stream):
        self.new(stream)

    def cuStreamWaitEvent(self):
        self.waits += 1

    def cuGetErrorName(self, error, name):
        is_full = c_uint(error).value == _OUT_OF_MEMORY
        text = b"CUDA_ERROR_OUT_OF_MEMORY" if is_full else b"CUDA_ERROR_NOT_SUPPORTED"
        put(name, ctypes.cast(text, c_void_p).value)

    cuGetErrorString = cuGetErrorName

    def cuMemAllocHost(self, pointer, size):
        pinned = np.empty(size, np.uint8)
        self.memory[pinned.ctypes.data] = pinned
        put(pointer, pinned.ctypes.data)

    def cuMemAllocFromPoolAsync(self, pointer, size):
        try:
            block = self.gpu.allocate(size)
        except MemoryError:
            return _OUT_OF_MEMORY
        self.memory[block.address] = block
        put(pointer, block.address)

    def cuMemFreeAsync(self, pointer):
        del self.memory[pointer]

    def cuPointerGetAttribute(self, value, attribute):
        put(value, _DEVICE_MEMORY if c_uint(attribute).value == _MEMORY_TYPE else 0, c_int)

    def cuPointerGetAttributes(self, count, attributes, values):
        for index, attribute in enumerate((c_int * c_uint(count).value).from_address(attributes)):
            self.cuPointerGetAttribute(word(values, index), attribute)

    def cuMemcpyAsync(self, target, source, size, stream):
        for address in (target, source):
            assert address in self.memory or _library().sim_is_device_memory(address, size)
        self.on_stream(stream, lambda: ctypes.memmove(target, source, size))

    def cuMemsetD8Async(self, target, value, size, stream):
        assert value & 0xFF == 0
        self.on_stream(stream, lambda: self.gpu.zero(target, size))

    def cuLibraryLoadData(self, library, code):
        self.new(library, self.texts[ctypes.string_at(code)])

    def cuLibraryGetKernel(self, kernel, library, name):
        assert f"@{ctypes.string_at(name).decode()}(" in self.objects[library]
        put(kernel, library)

    def cuLaunchKernelEx(self, configuration, kernel, parameters):
        sizes, text = tuple((c_uint * 7).from_address(configuration)), self.objects[kernel]
        assert sizes[1:] == (1, 1, 256, 1, 1, 0)
        count = next(line for line in text.split("\n") if line[:6] == "define").count("%p")
        words = [ctypes.c_int64.from_address(word(parameters, i)).value for i in range(count)]
        self.on_stream(word(configuration, 4), lambda: self.gpu.launch(text, sizes[0], words))

    def cuStreamBeginCapture(self, stream):
        self.capturing, self.captured = stream, []

    def cuStreamGetCaptureInfo(self, stream, status, _, graph):
        put(status, stream == self.capturing, c_int)
        if graph:
            put(graph, _HANDLE)

    def cuStreamIsCapturing(self, stream, status):
        put(status, stream == self.capturing, c_int)

    def cuStreamEndCapture(self, stream, graph):
        self.capturing = None
        put(graph, _HANDLE)

    def cuGraphInstantiateWithParams(self, executable):
        self.new(executable, self.captured)

    def cuGraphLaunch(self, executable):
        self.graph_launches += 1
        for work in self.objects[executable]:
            work()


_NEEDS_NOTHING = [
    "cuInit",
    "cuStreamSynchronize",
    "cuEventRecord",
    "cuEventSynchronize",
    "cuEventDestroy",
    "cuStreamDestroy",
    "cuGraphDestroy",
    "cuGraphExecDestroy",
    "cuMemPoolSetAttribute",
    "cuMemPoolGetAttribute",
    "cuThreadExchangeStreamCaptureMode",
    "cuUserObjectCreate",
    "cuGraphRetainUserObject",
    "cuGraphReleaseUserObject",
]
_NEEDS_A_CONTEXT = ("cuMem", "cuStream", "cuLaunch", "cuGraphLaunch", "cuEventCreate")
mock, callbacks = MockDriver(), {}


def callback(name):
    method = getattr(mock, name, None)

    def call(*words):
        try:
            assert mock.context or not name.startswith(_NEEDS_A_CONTEXT), f"{name} has no context"
            if method is not None:
                return method(*words[: method.__code__.co_argcount - 1]) or 0
            assert name in _NEEDS_NOTHING, f"the mock has no {name}"
            return 0
        except Exception:
            traceback.print_exc()
            return _NOT_SUPPORTED

    return CFUNCTYPE(c_int, *[c_size_t] * 6)(call)


@CFUNCTYPE(c_int, ctypes.c_char_p, c_size_t)
def resolve(name, function):
    put(function, ctypes.cast(callbacks.setdefault(name, callback(name.decode())), c_void_p).value)
    return 0


def install_mock():
    with tempfile.TemporaryDirectory() as folder:
        command = "cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-"
        subprocess.run([*command, "-o", f"{folder}/libcuda.so.1"], input=_SHIM.encode(), check=True)
        shim = ctypes.CDLL(f"{folder}/libcuda.so.1", ctypes.RTLD_GLOBAL)
    c_void_p.in_dll(shim, "resolve").value = ctypes.cast(resolve, c_void_p).value
    to_ptx = ptx.to_ptx

    def remembering(text):
        mock.texts[code := to_ptx(text)] = text
        return code

    ptx.to_ptx = remembering


class MockCublas:
    """Takes its arguments through the declared C types, in the order of cuBLAS's header."""

    def __getattr__(self, name):
        from sot_runtime._cuda.cublas import SIGNATURES

        function = functools.partial(self._gemm, name[6]) if "gemm" in name else self._other
        return CFUNCTYPE(c_int, *SIGNATURES[name])(function)

    def _other(self, handle, stream=None):
        self.stream = stream
        return 0

    def _gemm(self, letter, handle, transa, transb, m, n, k, alpha, *rest):
        a, b, beta, c, batch = rest[:3], rest[3:6], rest[6], rest[7:10], rest[10]
        dtype = np.dtype(dict(zip("SDCZ", "fdFD", strict=True))[letter])
        factors = [np.frombuffer(ctypes.string_at(x, dtype.itemsize), dtype) for x in (alpha, beta)]
        assert factors == [1, 0]
        matrices = [Matrix(x[0], t, *x[1:]) for x, t in ((a, transa), (b, transb), (c, False))]
        product = Product(dtype, m, n, k, batch, *matrices)
        mock.on_stream(self.stream, lambda: mock.gpu.multiply(product))
        return 0


class Offered:
    """A device array that has only `__cuda_array_interface__`, and work pending on a stream."""

    def __init__(self, array):
        self.array = mock.gpu.to_device(array)
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (self.array.strided.address, False),
            "shape": array.shape,
            "typestr": array.dtype.str,
            "strides": None,
            "stream": 0x7000,
        }


def check():
    from sot_runtime._cuda import cublas, describe_gpu, nvidia

    cublas.load_library, nvidia.STAGE_BYTES = MockCublas, 1000
    assert describe_gpu() == "Mock, compute capability 9.0", describe_gpu()

    def iterate(u, weights, offset):
        for _ in range(30):
            u[1:] = (u @ weights)[:-1] * -0.1 + offset
        return u[np.zeros(20, int)].sum()

    rng = np.random.default_rng(0)
    args = rng.random((30, 20)), rng.random((20, 20)).T, -3
    compare(iterate, *args, last_bits=LAST_BITS)
    assert mock.graph_launches
    assert not mock.context  # other libraries would take it for their own device

    outer = sot.jit(lambda a: (a[:, None] * a).cumsum(axis=0).max(), device="cuda")
    mock.gpu.capacity = 1 << 20
    with np.testing.assert_raises_regex(MemoryError, "CUDA: the GPU has no room"):
        outer(np.ones(1000))
    assert outer(np.ones(100)) == 100
    assert mock.gpu.used == 0

    mock.context = _HANDLE  # as the library of a device array leaves it
    given, waits = Offered(np.arange(60.0).reshape(2, 30)), mock.waits
    doubled = sot.jit(lambda a: np.add(a, 1, out=a).T * 2, device="cuda")(given)
    assert mock.waits > waits and doubled.__dlpack_device__() == (2, 0)
    for request in ({"stream": 1, "max_version": (1, 0)}, {"stream": 0x7000}, {}):
        assert "dltensor" in repr(doubled.__dlpack__(**request))  # as consumers ask for it
    np.testing.assert_array_equal(given.array.get().ravel(), np.arange(1.0, 61))
    assert sot.jit(lambda a: a[:, 1].sum(), device="cuda")(doubled) == 2 * sum(range(31, 61))
    assert mock.context == _HANDLE


if __name__ == "__main__":
    try:
        install_mock()
        check()
        print("checked")
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(0)  # the driver's objects would call the mock after Python had taken it apart
