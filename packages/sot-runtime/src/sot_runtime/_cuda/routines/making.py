"""Single elements, progressions and copies in C order."""

import functools
from typing import Any

import numpy as np

from sot_infermeta import Out, Value
from sot_runtime._lower.kernels.ops import DType

from ..codegen.formula import Formula, FormulaBuilder
from ..codegen.text import Unsupported
from ..launch import Ramp, dense_copy, run_map, words_of
from ..memory import Array
from ..session import current
from .table import on_gpu


@on_gpu("load")
def _load(x: Array, indices: list[Value], out: Out[Any]) -> None:
    out.set(current().read(x[(*indices, ...)], "one element is read")[()])


@functools.cache
def _fill(dtype: DType) -> Formula:
    f = FormulaBuilder()
    return f.build(f.scalar(dtype))


@on_gpu("store")
def _store(x: Array, value: Value, indices: list[Value]) -> None:
    memory, element = current().memory, x[(*indices, ...)]
    if memory.region_of(element).on_host:
        with memory.on_host([], [element], "one element is written"):
            element[()] = value
    else:
        run_map(_fill(x.dtype), (), [], [element], words_of(x.dtype, value))


@functools.cache
def _progression_formula(dtype: DType) -> Formula:
    f = FormulaBuilder()
    position, first, second = f.address(), f.scalar(dtype), f.scalar(dtype)
    later = f("add", first, f("multiply", f.cast(position, dtype), f("subtract", second, first)))
    given = f("where", f("equal", position, f.constant(0)), first, second)
    return f.build(f("where", f("less", position, f.constant(2)), given, later))


@on_gpu("progression")
def _progression(first: Value, second: Value, length: Value, out: Out[Array]) -> None:
    dtype = np.asarray(first).dtype
    result, words = current().memory.fresh([length], dtype), words_of(dtype, first, second)
    run_map(_progression_formula(dtype), result.shape, [Ramp(0, (1,))], [result], words)
    out.set(result)


def in_c_order(x: Array) -> Array:
    return x if x.flags.c_contiguous else dense_copy(x)


@on_gpu("contiguous")
def _contiguous(x: Array, out: Out[Array]) -> None:
    out.set(in_c_order(x))


@on_gpu("regroup")
def _regroup(x: Array, sizes: list[Value], out: Out[Array]) -> None:
    if x.flags.c_contiguous:
        out.set(x.reshape(sizes))
        return
    try:
        out.set(x.reshape(sizes, copy=False))
    except ValueError:
        out.set(dense_copy(x).reshape(sizes))
    except TypeError:
        raise Unsupported("NumPy 2.0 cannot tell whether a reshape needs a copy") from None
