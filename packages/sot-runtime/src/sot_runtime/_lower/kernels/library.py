"""Finding NumPy's own code for linear algebra, Fourier transforms and random draws."""

import ctypes
import importlib
from collections.abc import Sequence
from functools import cache

import numpy as np

from sot_runtime._lower.kernels.kernel import find_loop
from sot_runtime._lower.kernels.ops import DType

_LINALG = importlib.import_module("numpy.linalg._umath_linalg")

# The C function behind each method of `Generator`, and its native `Form`.
SAMPLERS = {
    "random": ("random_standard_uniform", 0),
    "standard_normal": ("random_standard_normal", 0),
    "standard_exponential": ("random_standard_exponential", 0),
    "exponential": ("random_exponential", 1),
    "normal": ("random_normal", 2),
    "uniform": ("random_uniform", 3),
    "integers": ("random_bounded_uint64_fill", 4),
}


@cache
def find_sampler(method: str) -> int | None:
    """The address of a method's C function, which NumPy exports for extensions to use."""
    try:
        library = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
        return ctypes.cast(library[SAMPLERS[method][0]], ctypes.c_void_p).value
    except (OSError, AttributeError):
        return None


def linalg_ufunc(name: str) -> np.ufunc:
    ufunc: np.ufunc = getattr(_LINALG, name)
    return ufunc


def linalg_loop_name(function: str, last_rank: int) -> str:
    """The ufunc behind a function of `np.linalg`, given the rank of its last operand."""
    return "solve1" if last_rank == 1 else {"cholesky": "cholesky_lo"}.get(function, function)


def find_linalg_loop(name: str) -> tuple[int, int] | None:
    ufunc = linalg_ufunc(name)
    return find_loop(ufunc, [np.dtype(np.float64)] * ufunc.nargs)


def _transform(name: str) -> np.ufunc:
    ufunc: np.ufunc = getattr(importlib.import_module("numpy.fft._pocketfft_umath"), name)
    return ufunc


def find_fourier_loop(name: str, dtypes: Sequence[DType]) -> tuple[int, int] | None:
    return find_loop(_transform(name), dtypes)


def fourier_precision(name: str, dtypes: Sequence[DType]) -> DType:
    """The real dtype in which NumPy transforms, given those of the signal, factor and result."""
    return _transform("rfft_n_even" if name == "rfft" else name).resolve_dtypes(tuple(dtypes))[1]
