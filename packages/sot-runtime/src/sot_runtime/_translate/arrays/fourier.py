"""Rules for `np.fft`, which call NumPy's own loops and share a batch among threads."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from sot_runtime._lower.kernels.library import fourier_precision

from ..core.held import expected_wide, opened
from ..core.numbers import compute, convert, size_of
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import NONE, Const, DType, Traced, Value, is_none, tuple_of
from .array_arguments import (
    array_of,
    distinct_axes,
    integer,
    integers,
    known_axis,
    listed,
    only_if,
    option,
    require,
)
from .array_building import ONE, converted, emitted, in_c_order, is_ordered
from .formulas import formula, ufunc

_LAST, _LAST_TWO = Const(-1), tuple_of(Const(-2), Const(-1))
_DOUBLE, _LONGEST = np.dtype(np.float64), 2**40


def _signal(t: Tracer, value: Value) -> Traced:
    kind = expected_wide(t, value)
    array = array_of(value) if kind is None else opened(t, value, kind)
    only_if(array.type.dtype != np.float16 and is_ordered(array))
    return array


@cache
def _widens_singles() -> bool:
    """Whether NumPy computes in double precision when the factor is its plain int 1."""
    signal = np.linspace(1, 2, 50, dtype=np.float32)
    return np.array_equal(np.fft.fft(signal), np.fft.fft(signal.astype(float)).astype(np.complex64))


def _factor(t: Tracer, points: Value, norm: Value, is_forward: bool, real: DType) -> Traced:
    scaled = option(norm, None, "backward", "ortho", "forward") or "backward"
    if scaled == ("backward" if is_forward else "forward"):
        return converted(t, ONE, _DOUBLE if _widens_singles() else real)
    divisor = converted(t, convert(t, points, float), real)
    return ufunc(t, np.reciprocal, ufunc(t, np.sqrt, divisor) if scaled == "ortho" else divisor)


def _transform(t: Tracer, name: str, array: Traced, n: Value, axis: int, norm: Value) -> Traced:
    dtype, size = array.type.dtype, size_of(t, array, axis)
    only_if(name != "rfft" or dtype.kind != "c")
    require(t, size, "gt", 0)
    whole = compute(t, "mul", compute(t, "sub", size, 1), 2) if name == "irfft" else size
    points = whole if is_none(n) else integer(t, n)
    require(t, points, "gt", 0)
    require(t, points, "lt", _LONGEST)
    complex_ = np.result_type(dtype, 1j)
    real = np.finfo(complex_).dtype
    factor = _factor(t, points, norm, not name.startswith("i"), real)
    result_dtype = real if name == "irfft" else complex_
    factor = converted(t, factor, fourier_precision(name, [dtype, factor.type.dtype, result_dtype]))
    precision = factor.type.dtype
    taken = precision if name == "rfft" else np.result_type(precision, 1j)
    operands = in_c_order(t, converted(t, array, taken)), factor, points
    result = emitted(t, "fourier", *operands, name=name, axis=axis)
    return converted(t, result, result_dtype)


def _along_one(
    name: str, t: Tracer, /, a: Value, n: Value = NONE, axis: Value = _LAST, norm: Value = NONE
) -> Value:
    array = _signal(t, a)
    return _transform(t, name, array, n, known_axis(t, axis, array.type.ndim), norm)


def _along_several(
    name: str, t: Tracer, /, a: Value, s: Value = NONE, axes: Value = NONE, norm: Value = NONE
) -> Value:
    array = _signal(t, a)
    rank = array.type.ndim
    only_if(is_none(s) or not is_none(axes))
    along = list(range(rank)) if is_none(axes) else distinct_axes(t, _sequence(t, axes), rank)
    lengths = [NONE] * len(along) if is_none(s) else integers(t, _sequence(t, s))
    only_if(len(lengths) == len(along))
    steps = list(zip(lengths, along, strict=True))[::-1]
    names = [name] * len(steps)
    if "r" in name:
        only_if(len(steps) <= 2)  # NumPy has changed the order in which it takes more
        names[1:] = [name.replace("r", "")] * len(names[1:])
    plan = list(zip(names, steps, strict=True))
    for each, (n, axis) in reversed(plan) if name == "irfft" else plan:
        array = _transform(t, each, array, n, axis, norm)
    return array


def _sequence(t: Tracer, value: Value) -> Value:
    only_if(listed(t, value))
    return value


def _along_two(
    name: str, t: Tracer, /, a: Value, s: Value = NONE, axes: Value = _LAST_TWO, norm: Value = NONE
) -> Value:
    return _along_several(name, t, a, s, axes, norm)


for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _rule in {"": _along_one, "2": _along_two, "n": _along_several}.items():
        translates(getattr(np.fft, _name + _suffix))(partial(formula(_rule), _name))
