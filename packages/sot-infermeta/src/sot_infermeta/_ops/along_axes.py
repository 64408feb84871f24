"""Ops that sort, transform or summarise whole runs of an array by NumPy's own code."""

import importlib
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._context import Out
from .._errors import Refused
from .._layout import DataLayout
from .._meta_tensor import MetaTensor
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .operands import (
    Array,
    require_array,
    require_ints,
    require_same_dtype,
    require_scalar,
    wrong_operand,
)
from .picking import require_vector
from .shapes import size_of

OTHER, C = OpCategory.OTHER, DataLayout.C
_MAKES = Effect.READS | Effect.ALLOCATES | Effect.EXITS
_TRANSFORMS = ("fft", "ifft", "rfft", "irfft")


@declare("sort", OTHER, _MAKES)
def sort(x: MetaTensor, stable: bool, positions: bool, out: Out[MetaTensor]) -> None:
    require_array(x)
    if not x.ndim:
        raise wrong_operand("x", "an array with an axis", x)
    out.set(MetaTensor(np.intp if positions else x.dtype, x.shape, C, x.place))


@sort.kernel()
def _sort(x: Array, stable: bool, positions: bool, out: Out[Array]) -> None:
    function: Any = np.argsort if positions else np.sort
    out.set(np.ascontiguousarray(function(x, stable=stable)))


@declare("fourier", OTHER, _MAKES | Effect.WARNS)
def fourier(
    x: MetaTensor,
    factor: MetaTensor,
    points: MetaTensor,
    name: str,
    axis: int,
    out: Out[MetaTensor],
) -> None:
    require_array(x)
    require_scalar(factor, "factor")
    if name not in _TRANSFORMS:
        raise ValueError(f"name must be one of {', '.join(_TRANSFORMS)}, not {name!r}")
    complex_ = np.result_type(factor.dtype, 1j)
    wanted = factor.dtype if name == "rfft" else complex_
    if x.dtype != wanted:
        raise wrong_operand("x", f"of {wanted}", x)
    shape, length = list(x.shape), size_of(points)
    shape[normalize_axis_index(axis, x.ndim)] = length // 2 + 1 if name == "rfft" else length
    out.set(MetaTensor(factor.dtype if name == "irfft" else complex_, shape, C, x.place))


@fourier.kernel()
def _fourier(x: Array, factor: Value, points: Value, name: str, axis: int, out: Out[Array]) -> None:
    shape = list(x.shape)
    shape[axis] = points // 2 + 1 if name == "rfft" else points
    result = np.empty(shape, x.real.dtype if name == "irfft" else np.result_type(x, 1j))
    parity = ("_n_odd" if points % 2 else "_n_even") if name == "rfft" else ""
    function = getattr(importlib.import_module("numpy.fft._pocketfft_umath"), name + parity)
    out.set(function(x, factor, axes=[axis, (), axis], out=result))


@declare("reduce_segments", OTHER, _MAKES | Effect.WARNS)
def reduce_segments(x: MetaTensor, starts: MetaTensor, ufunc: str, out: Out[MetaTensor]) -> None:
    require_vector(x, "x")
    require_vector(starts, "starts", np.int64)
    out.set(MetaTensor(x.dtype, starts.shape, C, x.place))


@reduce_segments.kernel()
def _reduce_segments(x: Array, starts: Array, ufunc: str, out: Out[Array]) -> None:
    if ((starts < 0) | (starts >= len(x))).any():
        raise Refused(f"a segment starts outside an array of size {len(x)}")
    out.set(getattr(np, ufunc).reduceat(x, starts, dtype=x.dtype.type))


@declare("histogram", OTHER, _MAKES)
def histogram(x: MetaTensor, edges: MetaTensor, out: Out[MetaTensor]) -> None:
    require_vector(x, "x", np.float64)
    require_vector(edges, "edges", np.float64)
    out.set(MetaTensor(np.intp, (edges.shape[0] - 1,), C, x.place))


@histogram.kernel()
def _histogram(x: Array, edges: Array, out: Out[Array]) -> None:
    out.set(np.histogram(x, edges)[0])


@declare("correlate", OTHER, Effect.READS | Effect.ALLOCATES)
def correlate(
    x: MetaTensor, window: MetaTensor, before: MetaTensor, count: MetaTensor, out: Out[MetaTensor]
) -> None:
    require_vector(x, "x")
    require_vector(window, "window")
    require_same_dtype(x, window)
    require_ints([before], "before")
    out.set(MetaTensor(x.dtype, (size_of(count),), C, x.place))


@correlate.kernel()
def _correlate(x: Array, window: Array, before: Value, count: Value, out: Out[Array]) -> None:
    first = len(window) - 1 - before
    out.set(np.correlate(x, window, "full")[first : first + count].copy())
