"""Matrix products: by cuBLAS, or as a reduction where it has no routine or would be wasteful."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from sot_infermeta import Out
from sot_runtime._lower.kernels.ops import DType

from ..codegen.formula import Formula, FormulaBuilder
from ..codegen.text import Unsupported
from ..driver import Matrix, Product
from ..launch import dense_copy, run_reduction, scalar_or_array
from ..memory import Array
from ..session import current
from .table import on_gpu


@functools.cache
def summing_products(dtype: DType, *factors: DType) -> Formula:
    f = FormulaBuilder()
    terms = [f.cast(f.load(each), dtype) for each in factors]
    return f.build(reduction=("add", functools.reduce(functools.partial(f, "multiply"), terms)))


def _batch_stride(x: Array) -> int | None:
    """The one stride that steps through all the batch axes, if there is one."""
    axes = [(n, stride) for n, stride in zip(x.shape[:-2], x.strides, strict=False) if n > 1]
    if any(outer != n * inner for (_, outer), (n, inner) in itertools.pairwise(axes)):
        return None
    return axes[-1][1] if axes else 0


def _as_transpose(x: Array) -> Matrix | None:
    """BLAS goes by columns, so it is given the transposes, in the other order."""
    size, batch, address = x.itemsize, _batch_stride(x), current().memory.readable(x)
    if batch is None or batch < 0 or any(offset % size for offset in (address, *x.strides)):
        return None
    for transposed, view in ((False, x), (True, x.mT)):
        (rows, columns), (down, across) = view.shape[-2:], view.strides[-2:]
        leading = down // size if rows > 1 else columns
        if (across == size or columns == 1) and leading >= columns:
            return Matrix(address, transposed, leading, batch // size)
    return None


def multiply_stacks(a: Array, b: Array, result: Array) -> None:
    """The operands have the batch axes of the result, which is new and in C order."""
    session, (m, k), n = current(), a.shape[-2:], b.shape[-1]
    if not a.size or not b.size:
        raise Unsupported("an array has no elements")
    if a.dtype.char not in "fdFD" or m == n == 1:
        shape, factors = (*result.shape, k), [a[..., None, :], b.mT[..., None, :, :]]
        run_reduction(
            summing_products(a.dtype, a.dtype, b.dtype), shape, [result.ndim], result, factors
        )
        return
    operands = [x if _as_transpose(x) else dense_copy(x) for x in (b, a)]
    first, second = map(_as_transpose, operands)
    assert first is not None and second is not None
    target = Matrix(session.memory.writable(result), False, n, m * n)
    product = Product(a.dtype, n, m, k, math.prod(result.shape[:-2]), first, second, target)
    session.queue.issue(session.queue.driver.multiply, product)
    session.memory.written(result)


@on_gpu("matmul")
def matmul(a: Array, b: Array, as_dot: bool, out: Out[Any]) -> None:
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    result = current().memory.fresh(shape, a.dtype)
    if batch:
        left, right = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (left, right))
    multiply_stacks(left, right, result.reshape(*batch, left.shape[-2], right.shape[-1]))
    out.set(scalar_or_array(result))
