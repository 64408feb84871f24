"""Matrix products by cuBLAS."""

from __future__ import annotations

import ctypes
from ctypes import c_int, c_int64, c_longlong, c_void_p
from typing import Any

import numpy as np
from cuda.pathfinder import load_nvidia_dynamic_lib

from .driver import Product

_LETTERS = {"f": "S", "d": "D", "F": "C", "D": "Z"}
_ALLOCATION_FAILED = 3
_MATRIX = (c_void_p, c_int64, c_longlong)
_GEMM = (
    c_void_p,
    c_int,
    c_int,
    *[c_int64] * 3,
    c_void_p,
    *_MATRIX * 2,
    c_void_p,
    *_MATRIX,
    c_int64,
)
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cublasCreate_v2": (c_void_p,),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    **{f"cublas{letter}gemmStridedBatched_64": _GEMM for letter in _LETTERS.values()},
}


def load_library() -> ctypes.CDLL:
    library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    for name, parameters in SIGNATURES.items():
        getattr(library, name).argtypes = parameters
    library.cublasGetStatusString.restype = ctypes.c_char_p
    return library


class Cublas:
    """A handle in the default mode, which never rounds float32 operands to TF32."""

    def __init__(self) -> None:
        self._library, self._handle = load_library(), c_void_p()
        self._call("cublasCreate_v2", ctypes.byref(self._handle))

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            error = MemoryError if status == _ALLOCATION_FAILED else RuntimeError
            why = self._library.cublasGetStatusString(status).decode()
            raise error(f"CUDA: {name} failed: {why}")

    def multiply(self, product: Product, stream: int) -> None:
        factors = np.array([1, 0], product.dtype)
        one, zero = factors.ctypes.data, factors.ctypes.data + factors.itemsize
        a, b, c = ((x.address, x.leading, x.batch_stride) for x in product[-3:])
        self._call("cublasSetStream_v2", self._handle, stream)
        self._call(
            f"cublas{_LETTERS[product.dtype.char]}gemmStridedBatched_64",
            self._handle,
            *(product.a.transposed, product.b.transposed, product.m, product.n, product.k),
            *(one, *a, *b, zero, *c, product.batch),
        )
