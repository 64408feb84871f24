"""Writing by positions that are data, with the same result on every run.

Threads meet only in operations on integers, whose order does not matter.
"""

import functools
from collections.abc import Sequence

import numpy as np

from sot_infermeta import Out, Refused, Value
from sot_runtime._lower.kernels.ops import DType

from ..codegen.formula import Formula, FormulaBuilder
from ..codegen.text import BOOL, INT, Unsupported
from ..launch import Input, Ramp, dense_copy, may_overlap, run_map, scalar_or_array, words_of
from ..memory import Array
from ..session import current
from .picking import (
    picked_address,
    picking_from,
    require_in_range,
    spread_over_rest,
    wrapped_positions,
)
from .reducing import reduced
from .table import on_gpu

_DOUBLE = np.dtype(np.float64)
_EXPONENT_BIAS = 1022  # a double is smaller than two to its exponent less this


def _atomic(update: str, dtype: DType) -> str:
    extremes = {"maximum": "max", "minimum": "min"}
    name = "u" * (dtype.kind == "u") + extremes[update] if update in extremes else update[:3]
    return f"atomic {name}"


def _add_in_fixed_point(f: FormulaBuilder, stage: str, value: int, places: Sequence[int]) -> None:
    """Each term becomes two integers, scaled by the largest that goes to its place."""
    wide = f.cast(value, _DOUBLE)
    is_finite = f("isfinite", wide)
    if stage == "scale":
        target, exponents = places
        f("atomic max", exponents, f.exponent(wide), is_finite)
        # Infinities and NaNs give one sum in any order.
        f("atomic fadd", target, value, f("logical_not", is_finite))
        return
    (exponents, *sums), bits = places, f.scalar()
    excess = f("subtract", f.fetch(exponents, INT), f.constant(_EXPONENT_BIAS))
    rest = f("ldexp", wide, f("subtract", bits, excess))
    for place in sums:
        whole = f("trunc", rest)
        f("atomic add", place, f.cast(whole, INT), is_finite)
        rest = f("ldexp", f("subtract", rest, whole), bits)


@functools.cache
def _scattering(stage: str, dtype: DType, count: int, targets: int, is_array: bool) -> Formula:
    f = FormulaBuilder()
    positions, always = wrapped_positions(f, count, refuses=False), f.constant(1, BOOL)
    value = f.load(dtype) if is_array else f.scalar(dtype)
    number, places = f.address(), [picked_address(f, positions) for _ in range(targets)]
    if stage == "assign":
        f("put", places[0], value, always)
    elif stage == "claim":
        f("atomic max", places[0], number, always)
    elif stage == "assign last":
        f("put", places[0], value, f("equal", f.fetch(places[1], INT), number))
    elif stage in ("scale", "sum"):
        _add_in_fixed_point(f, stage, value, places)
    else:
        f(_atomic(stage, dtype), places[0], value, always)
    return f.build()


@functools.cache
def _settling(dtype: DType) -> Formula:
    f = FormulaBuilder()
    old, exponent, high, low, bits = f.load(dtype), *(f.load(INT) for _ in range(3)), f.scalar()
    fraction = f("ldexp", f.cast(low, _DOUBLE), f("negative", bits))
    scale = f("subtract", f("subtract", exponent, f.constant(_EXPONENT_BIAS)), bits)
    total = f("ldexp", f("add", f.cast(high, _DOUBLE), fraction), scale)
    new = f.cast(f("add", f.cast(old, _DOUBLE), total), dtype)
    return f.build(f("where", f("logical_or", high, low), new, old))


def scatter_in_range(x: Array, values: object, indices: list[Array], update: str) -> None:
    """Besides a `scatter`'s updates there is "assign distinct", for places that do not repeat."""
    memory, (shape, spread) = current().memory, spread_over_rest(x, indices)
    arrays = [values] if isinstance(values, np.ndarray) else []
    numbers = Ramp(0, (1, *[0] * (len(shape) - 1)))

    def run(stage: str, targets: Sequence[Array], *more: int) -> None:
        inputs: list[Input] = [*spread, *arrays, numbers]
        scalars = [*x.shape[: len(indices)], *([] if arrays else words_of(x.dtype, values))]
        for target in targets:
            start, strides = picking_from(target, indices)
            inputs.append(start)
            scalars += strides
        formula = _scattering(stage, x.dtype, len(indices), len(targets), bool(arrays))
        run_map(formula, shape, inputs, (), [*scalars, *more])
        for target in targets:
            memory.written(target)

    if update == "assign distinct" or (update == "assign" and not (arrays and len(arrays[0]) > 1)):
        run("assign", [x])
    elif update == "assign":  # of the values for one place, the last must win
        claims = memory.zeros(x.shape, INT)
        run("claim", [claims])
        run("assign last", [x, claims])
    elif x.dtype.kind in "iu" and x.itemsize >= 4 and update != "multiply":
        run(update, [x])
    elif x.dtype.char in "fd" and update == "add":
        sums, bits = [memory.zeros(x.shape, INT) for _ in range(3)], 62 - shape[0].bit_length()
        run("scale", [x, sums[0]])
        run("sum", sums, bits)
        run_map(_settling(x.dtype), x.shape, [x, *sums], [x], [bits])
    else:
        raise Unsupported(f"{update}.at of {x.dtype} has no GPU code")


@functools.cache
def _negating(dtype: DType) -> Formula:
    f = FormulaBuilder()
    return f.build(f("negative", f.load(dtype)))


def _negated(values: Value) -> Value:
    if not isinstance(values, np.ndarray):
        return -values
    result = current().memory.fresh(values.shape, values.dtype)
    run_map(_negating(values.dtype), values.shape, [values], [result])
    return result


def apart_from(target: Array, operand: Value) -> Value:
    is_shared = isinstance(operand, np.ndarray) and may_overlap(operand, target)
    return dense_copy(operand) if is_shared else operand


@on_gpu("scatter")
def _scatter(x: Array, values: Value, indices: list[Array], update: str) -> None:
    require_in_range(x, indices)
    values, *indices = (apart_from(x, each) for each in (values, *indices))
    if update == "subtract" and x.dtype.kind == "f":
        values, update = _negated(values), "add"
    if indices[0].size:
        scatter_in_range(x, values, indices, update)


@on_gpu("bincount")
def _bincount(x: Array, length: Value, weights: list[Array], out: Out[Array]) -> None:
    least, most = (int(scalar_or_array(reduced(name, x, [0]))) for name in ("minimum", "maximum"))
    if min(least, length) < 0:
        raise Refused("a bin or the length is negative")
    counts = current().memory.zeros([max(most + 1, length)], _DOUBLE if weights else INT)
    scatter_in_range(counts, weights[0] if weights else 1, [x], "add")
    out.set(counts)
