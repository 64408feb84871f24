"""NumPy functions that the IR leaves as calls, but that are too heavy to leave to the CPU."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sot_infermeta import Out
from sot_runtime._lower.kernels.einsum_orders import read_subscripts

from ..codegen.text import Unsupported
from ..launch import run_reduction, scalar_or_array
from ..session import current
from .products import matmul, summing_products
from .reducing import memory_order, sample


def _require_arrays(operands: Sequence[Any]) -> None:
    for x in operands:
        if type(x) is not np.ndarray or not x.size or not x.ndim or not x.dtype.isnative:
            raise Unsupported("an operand is no array with elements")
        if x.dtype.char not in "ilqILQfdFD":
            raise Unsupported(f"an operand is of {x.dtype}")
        current().memory.admit(x)


def _einsum(subscripts: Any, *operands: Any) -> Any:
    """One reduction over all the axes, with the dtype and layout that NumPy gives to samples."""
    _require_arrays(operands)
    ranks = [x.ndim for x in operands]
    if type(subscripts) is not str or not (read := read_subscripts(subscripts, ranks)):
        raise Unsupported("the subscripts are of another form")
    inputs, output = read
    pairs = list(zip(inputs, operands, strict=True))
    named = {(label, n) for labels, x in pairs for label, n in zip(labels, x.shape, strict=True)}
    sizes = dict(named)
    labels = [*output, *sorted(sizes.keys() - set(output))]
    if len(named) != len(sizes) or (len(labels) == len(output) and len(operands) == 1):
        raise Unsupported("axes broadcast, or the result is a view")
    shape, factors = tuple(sizes[label] for label in labels), []
    for own, x in pairs:
        strides = [x.strides[own.index(label)] if label in own else 0 for label in labels]
        factors.append(np.lib.stride_tricks.as_strided(x, shape, strides))
    model = np.asarray(
        np.einsum(subscripts, *(sample(x.shape, x.strides, x.dtype) for x in operands))
    )
    result = current().memory.fresh(shape[: len(output)], model.dtype, memory_order(model))
    formula = summing_products(model.dtype, *(x.dtype for x in operands))
    run_reduction(formula, shape, range(len(output), len(shape)), result, factors)
    return scalar_or_array(result)


def _matmul(*operands: Any) -> Any:
    _require_arrays(operands)
    (a, b), out = operands, Out[Any]()
    stacks = {x.shape[:-2] for x in operands} - {()}
    if a.dtype != b.dtype or a.shape[-1] != b.shape[-min(b.ndim, 2)] or len(stacks) > 1:
        raise Unsupported("the operands differ in dtype or in shape")
    matmul(a, b, False, out)
    return out.get()


def gpu_version(callee: object, count: int) -> Callable[..., Any] | None:
    """For a call with so many arguments and no keywords. It may raise `Unsupported`."""
    if callee is np.einsum and count > 1:
        return _einsum
    return _matmul if (callee is np.matmul or callee is operator.matmul) and count == 2 else None
