"""Our use of NVIDIA's packages, as far as it can be checked without a GPU."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gpu_harness import assemble

import sot_runtime as sot
from sot_runtime._cuda.codegen import elements, ptx
from sot_runtime._cuda.codegen.text import KernelText

pathfinder = pytest.importorskip("cuda.pathfinder")
pytest.importorskip("cuda.core")


@pytest.mark.slow
def test_cuda_core_takes_every_call_that_the_driver_makes():
    script = Path(__file__).with_name("mock_libcuda.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "checked\n")


def test_the_cublas_signatures_are_those_of_its_header():
    from sot_runtime._cuda.cublas import SIGNATURES, load_library

    header = Path(pathfinder.find_nvidia_header_directory("cublas"), "cublas_api.h").read_text()
    numbers = {"cublasOperation_t": ctypes.c_int, "int64_t": ctypes.c_int64}
    numbers["long long int"] = ctypes.c_longlong
    for name, declared in SIGNATURES.items():
        parameters = re.search(rf"\b{name}\(([^)]*)\)", header)[1].split(",")
        types, names = zip(*(each.strip().rsplit(" ", 1) for each in parameters), strict=True)
        for type_, ours in zip(types, declared, strict=True):
            is_pointer = type_.endswith(("*", "Handle_t", "Stream_t"))
            assert ours is (ctypes.c_void_p if is_pointer else numbers[type_]), name
        if "gemm" in name:
            order = "transa transb m n k alpha A lda strideA B ldb strideB beta C ldc strideC"
            assert names == ("handle", *order.split(), "batchCount")
    assert load_library().cublasGetStatusString(3) == b"the resource allocation failed"


def test_ptx_rounds_each_operation_and_moves_vectors(gpu):
    a = np.ones(1 << 17, np.float32)
    sot.jit(lambda a: np.sqrt(a * a + a) / a, device="cuda")(a)
    assemble(gpu.kernels)
    (code,) = (ptx.to_ptx(text).decode() for text in gpu.kernels)
    assert re.search(r"ld\.global\S*\.v[24]", code) and re.search(r"st\.global\S*\.v[24]", code)
    assert all(f"{name}.rn.f32" in code for name in ("mul", "add", "sqrt", "div"))
    assert "fma" not in code


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [elements.SINGLE, elements.DOUBLE], ids=str)
def test_libdevice_has_every_function_that_we_name(dtype):
    out = KernelText()
    address, value = out.parameter(), out.scalar_parameter(dtype)
    for name in elements.LIBDEVICE:
        count = getattr(np, name, np.sin).nin
        value = elements.emit(out, name, [dtype] * count, dtype, [value] * count)
    out.store(address, value, dtype)
    assemble([text := out.finish()])
    assert b".extern" not in ptx.to_ptx(text)
