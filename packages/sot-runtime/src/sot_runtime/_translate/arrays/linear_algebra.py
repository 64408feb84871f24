"""Rules for the functions of `np.linalg` that are one of its loops, or a few products."""

from __future__ import annotations

from functools import partial

import numpy as np

from sot_runtime._lower.kernels.library import find_linalg_loop, linalg_loop_name

from ..core.numbers import size_of
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import FLOAT, Composite, Const, Traced, Value
from .array_arguments import array_of, declining, given, known_integer, only_if, require
from .array_building import as_array, common_size, converted, copied, select
from .formulas import all_or_nothing
from .products import batch_sizes, product, run_batch

_MAX_EXPONENT = 64
_SIGN_AND_LOGARITHM = type(np.linalg.slogdet(np.ones((0, 0))))


def _by_loop(name: str, t: Tracer, *arguments: Value) -> Traced:
    operands = [as_array(t, each) for each in arguments]
    a, b = operands[0], operands[-1]
    rank = a.type.ndim
    only_if(rank >= 2 and find_linalg_loop(linalg_loop_name(name, b.type.ndim)))
    batch = batch_sizes(t, operands)
    order = common_size(t, [(a, rank - 2), (a, rank - 1), (b, max(b.type.ndim - 2, 0))])
    core = [order, size_of(t, b, b.type.ndim - 1)][: b.type.ndim]
    for size in core:
        require(t, size, "gt", 0)
    doubles = [converted(t, each, FLOAT.dtype) for each in operands]
    sizes = batch + {"det": [], "slogdet": [Const(2)]}.get(name, core)
    result = run_batch(t, "linalg", doubles, sizes, name=name)
    is_single = all(each.type.dtype == np.float32 for each in operands)
    return converted(t, result, a.type.dtype) if is_single else result


@declining
def _of_one(name: str, t: Tracer, a: Value, /) -> Value:
    return _by_loop(name, t, a)


for _name in ("inv", "det", "cholesky"):
    translates(getattr(np.linalg, _name))(partial(_of_one, _name))


@translates(np.linalg.solve)
@declining
def _solve(t: Tracer, a: Value, b: Value, /) -> Value:
    return _by_loop("solve", t, a, b)


@translates(np.linalg.slogdet)
@declining
def _slogdet(t: Tracer, a: Value, /) -> Value:
    both = _by_loop("slogdet", t, a)
    parts = [select(t, both, both.type.ndim - 1, position) for position in range(2)]
    return Composite(_SIGN_AND_LOGARITHM, tuple(copied(t, x) if x.type.ndim else x for x in parts))


@translates(np.linalg.matrix_power)
@all_or_nothing
def _matrix_power(t: Tracer, /, a: Value, n: Value) -> Value:
    """By NumPy's own chain of products."""
    only_if(isinstance(n, Const))
    matrix, exponent = array_of(a), known_integer(t, n)
    rank = matrix.type.ndim
    only_if(rank >= 2 and 0 < exponent <= _MAX_EXPONENT)
    common_size(t, [(matrix, rank - 2), (matrix, rank - 1)])

    def times(left: Value, right: Value) -> Value:
        return given(product(t, left, right))

    if exponent == 3:
        return times(times(matrix, matrix), matrix)
    square: Value = matrix
    result = None
    for bit in range(exponent.bit_length()):
        square = times(square, square) if bit else square
        if exponent >> bit & 1:
            result = square if result is None else times(result, square)
    return given(result)
