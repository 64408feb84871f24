"""Ufuncs, casts and assignment, with NumPy's promotion and broadcasting made explicit.

A function here returns None where it has no generated code, and also where NumPy would raise.
The caller then calls NumPy itself.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from sot_infermeta import DataLayout, MetaTensor, all_ops, get_op
from sot_runtime._lower.kernels import can_cast, find_loop
from sot_sir import Symbol

from ..core import numbers
from ..core.complex_values import is_complex
from ..core.held import is_held
from ..core.muting import muted
from ..core.tracer import Tracer
from ..core.values import (
    Const,
    DType,
    Traced,
    Value,
    is_array,
    is_native,
    is_python,
    python_class,
    scalar_type,
)
from .broadcasting import broadcast, model_among, stretched, within

_PLAIN_ON_WIDE = (np.add, np.subtract)  # the others on complex numbers need `wide_arrays`
_COMPLEX = (complex, np.complex64)
_MAX_LOOP_INPUTS = 3
_MAX_MULTIPLIED_POWER = 64
_WHERE_MAKES_ARRAYS = np.lib.NumpyVersion(np.__version__) < "2.5.0"  # of Python's numbers


@cache
def declared_ufuncs() -> frozenset[np.ufunc]:
    return frozenset(op.ufunc for op in all_ops() if op.ufunc is not None)


def type_of(value: Value) -> MetaTensor | None:
    return value.type if isinstance(value, Traced) else scalar_type(value)


def _promotes_as(value: Value, weak: bool) -> Any:
    type_ = type_of(value)
    assert type_ is not None
    tagged = isinstance(value, Traced) and value.tag is not None
    if type_.dtype.kind != "b" and (is_python(type_) or (tagged and weak)):
        return python_class(type_)
    return type_.dtype


def dtype_named(value: Value, is_usable: Callable[[DType], bool] = is_native) -> DType | None:
    """The dtype that a `dtype` argument names."""
    if not isinstance(value, Const) or not isinstance(value.value, type | str | np.dtype):
        return None
    try:
        with muted("raise"):  # a deprecated name is left for NumPy to warn of
            dtype: DType = np.dtype(value.value)
    except (TypeError, ValueError, SyntaxError, Warning):
        return None
    return dtype if is_usable(dtype) else None


def common_dtype(operands: Sequence[Value]) -> DType | None:
    """`np.result_type` of operands that have no tag."""
    if any(type_of(value) is None for value in operands):
        return None
    classes = [_promotes_as(value, weak=False) for value in operands]
    dtype: DType = np.result_type(*(cls() if isinstance(cls, type) else cls for cls in classes))
    return dtype if is_native(dtype) else None


def is_foreign(ufunc: np.ufunc) -> bool:
    """Whether this is another library's ufunc, of a form that a kernel can call."""
    plain = ufunc.signature is None and ufunc.nout == 1 and ufunc.nin <= _MAX_LOOP_INPUTS
    return plain and ufunc not in declared_ufuncs()


def loop_for(
    ufunc: np.ufunc, operands: Sequence[Value], dtype: DType | None = None, weak: bool = False
) -> tuple[DType, ...] | None:
    """The dtypes of NumPy's loop. With `weak`, tagged scalars count as Python's."""
    if any(type_of(value) is None for value in operands):
        return None
    given = (*(_promotes_as(value, weak) for value in operands), None)
    try:
        loop = ufunc.resolve_dtypes(given, signature=(*[None] * ufunc.nin, dtype))
    except TypeError:
        return None
    is_usable = is_held if ufunc in _PLAIN_ON_WIDE else is_native
    return loop if all(map(is_usable, loop)) and find_loop(ufunc, loop) else None


def cast_scalar(t: Tracer, value: Value, dtype: DType) -> Symbol | None:
    """A number as the NumPy scalar that a ufunc's loop is given."""
    if not is_native(dtype):
        return None
    if isinstance(value, Const):
        try:
            with np.errstate(all="raise"):
                return t.graph.constant(dtype.type(value.value))
        except (ArithmeticError, ValueError):
            return None
    assert isinstance(value, Traced)
    type_ = value.type
    if type_.dtype == dtype and not is_python(type_):
        return value.symbol
    if not can_cast(type_.dtype, dtype):
        return None
    if is_python(type_) and dtype.kind == "f":
        value = numbers.convert(t, value, float)  # NumPy takes a Python int by way of a float
    return t.emit("cast", t.operand(value), dtype=dtype)


def cast(t: Tracer, value: Value, dtype: DType) -> Symbol | None:
    if not is_array(value):
        return cast_scalar(t, value, dtype)
    if value.type.dtype == dtype:
        return value.symbol
    if not can_cast(value.type.dtype, dtype):
        return None
    if value.type.layout is DataLayout.ANY:  # only then can the layout tell the two kinds apart
        return t.emit("cast", value.symbol, dtype=dtype, implicit=True)
    return t.emit("cast", value.symbol, dtype=dtype)


def element(t: Tracer, value: Value, dtype: DType) -> Symbol | None:
    """A number as `array[i] = value` converts it, which refuses what does not fit."""
    type_ = scalar_type(value)
    if type_ is None:
        return None
    if dtype.kind in "iu" and type_.dtype != dtype:
        value = numbers.convert(t, value, int)
    return cast_scalar(t, value, dtype)


def cell(t: Tracer, value: Value, dtype: DType) -> Symbol | None:
    """A number as a complex or float16 array of one element."""
    number = None
    classes = (int, float, np.bool_, np.integer, np.floating, *_COMPLEX * (dtype.kind == "c"))
    if isinstance(value, Const) and isinstance(value.value, classes):
        try:
            with np.errstate(all="raise"):
                number = t.graph.constant(dtype.type(value.value), boxed=True)
        except (ArithmeticError, TypeError):
            return None
    elif is_complex(value) and dtype == np.complex128:
        number = t.box(value)
    elif scalar_type(value) and dtype.kind == "c":
        number = cast_scalar(t, value, np.finfo(dtype).dtype)
    return number and t.emit("cell", number, dtype=dtype)


def combine(
    t: Tracer,
    op: str,
    operands: Sequence[Value],
    dtypes: Sequence[DType],
    onto: Traced | None = None,
    **attrs: Any,
) -> Traced | None:
    """The elementwise `op` on `operands` cast to `dtypes`. The result must fit `onto`."""
    arrays = [value for value in operands if is_array(value)]
    shape = None
    if len(arrays) + (onto is not None) > 1 and (model := onto or model_among(t, arrays)):
        operands = [stretched(t, value, model) for value in operands]
        arrays = [value for value in operands if is_array(value)]
    if arrays:
        shape = broadcast(t, [onto, *arrays], True) if onto else broadcast(t, arrays)
        if shape is None:
            return None
        if onto is not None and not any(a.type.shape == shape for a in arrays):
            shape = broadcast(t, arrays)
    symbols = []
    for value, dtype in zip(operands, dtypes, strict=True):
        if (symbol := cast(t, value, dtype)) is None:
            return None
        symbols.append(symbol)
    if shape is None:
        return Traced(t.emit(op, *symbols, **attrs))
    # The sizes are checked, so the rule is asked about operands that plainly agree.
    types = [within(Traced(symbol).type, shape) for symbol in symbols]
    return Traced(t.emit(op, *symbols, typed=get_op(op).infer(types, attrs)[0], **attrs))


def apply(
    t: Tracer,
    ufunc: np.ufunc,
    *operands: Value,
    out: Traced | None = None,
    dtype: DType | None = None,
) -> Value | None:
    """`ufunc(*operands, out=out, dtype=dtype)` for operands that have been read."""
    foreign = is_foreign(ufunc)
    if not foreign and (ufunc not in declared_ufuncs() or ufunc.signature is not None):
        return None
    loop = loop_for(ufunc, operands, dtype)
    tagged = any(isinstance(value, Traced) and value.tag for value in operands)
    if tagged and loop != loop_for(ufunc, operands, dtype, weak=True):
        return apply(t, ufunc, *map(t.untag, operands), out=out, dtype=dtype)
    if loop is None or not _is_generated(ufunc, loop, operands):
        return None
    if out is not None and not (
        np.can_cast(loop[-1], out.type.dtype, "same_kind") and can_cast(loop[-1], out.type.dtype)
    ):
        return None
    if foreign:
        result = combine(t, "ufunc", operands, loop[:-1], out, function=ufunc)
    elif (known := _whole_operand(ufunc, operands, loop)) is not None:
        result = _with_whole_operand(t, ufunc, operands[0], known, loop[0], out)
    else:
        result = combine(t, ufunc.__name__, operands, loop[:-1], out)
    if result is not None and out is not None and not is_array(result):
        result = Traced(cast_scalar(t, result, out.type.dtype) or result.symbol)  # it may wrap
    if result is None or out is None:
        return result
    return out if assign(t, out, result) else None


def _whole_operand(ufunc: np.ufunc, operands: Sequence[Value], loop: Sequence[DType]) -> int | None:
    """A constant exponent or divisor of integers, for which there are cheaper operations."""
    last = operands[-1]
    if loop[0].kind not in "iu" or not is_array(operands[0]) or not isinstance(last, Const):
        return None
    number = int(last.value)
    if ufunc is np.power:
        return number if 1 < number <= _MAX_MULTIPLIED_POWER else None
    is_shift = ufunc in (np.floor_divide, np.remainder) and number.bit_count() == 1
    return number if is_shift and 0 < number <= np.iinfo(loop[0]).max else None


def _with_whole_operand(
    t: Tracer, ufunc: np.ufunc, array: Value, number: int, dtype: DType, onto: Traced | None
) -> Traced | None:
    def step(op: str, a: Value | None, b: Value | None) -> Traced | None:
        return combine(t, op, [a, b], [dtype, dtype], onto) if a and b else None

    if ufunc is np.remainder:
        return step("bitwise_and", array, Const(number - 1))
    if ufunc is np.floor_divide:
        return step("right_shift", array, Const(number.bit_length() - 1))
    assert isinstance(array, Traced)
    power: Traced | None = array
    for bit in f"{number:b}"[1:]:
        power = step("multiply", power, power)
        power = step("multiply", power, array) if bit == "1" else power
    return power


def _is_generated(ufunc: np.ufunc, loop: Sequence[DType], operands: Sequence[Value]) -> bool:
    if loop[0].kind == "f":
        return True
    if ufunc is np.power:  # its loop raises on a negative exponent
        exponent = operands[1]
        return not isinstance(exponent, Const) or bool(exponent.value >= 0)
    # The flags of NumPy's integer loops do not show in a scalar's result.
    return any(map(is_array, operands)) or ufunc is not np.reciprocal


def require_writeable(t: Tracer, array: Traced) -> None:
    t.check(Traced(t.emit("writeable", array.symbol)))


def assign(t: Tracer, target: Traced, value: Value) -> bool:
    """`target[...] = value`. False if nothing was done."""
    value = stretched(t, value, target)
    if is_array(value):
        if broadcast(t, [target, value], onto_first=True) is None:
            return False
        source = cast(t, value, target.type.dtype)
    elif is_native(target.type.dtype):
        source = element(t, value, target.type.dtype)
    else:
        source = cell(t, value, target.type.dtype)
    if source is None:
        return False
    require_writeable(t, target)
    t.emit("assign", target.symbol, source)
    return True


def by_way_of_array(t: Tracer, value: Value, dtype: DType) -> Value:
    """A Python int that NumPy first puts in an array, and so rounds to float32 only once."""
    type_ = scalar_type(value)
    if dtype != np.float32 or type_ is None or not is_python(type_) or type_.dtype.kind != "i":
        return value
    if isinstance(value, Const):
        return Const(np.int64(value.value))
    return Traced(t.emit("cast", t.operand(value), dtype=type_.dtype))


def where(t: Tracer, condition: Value, a: Value, b: Value) -> Traced | None:
    operands = [condition, t.untag(a), t.untag(b)]
    if not any(map(is_array, operands)) or any(type_of(value) is None for value in operands):
        return None
    if (dtype := common_dtype(operands[1:])) is None:
        return None
    if _WHERE_MAKES_ARRAYS:
        operands[1:] = [by_way_of_array(t, value, dtype) for value in operands[1:]]
    return combine(t, "where", operands, (np.dtype(bool), dtype, dtype))
