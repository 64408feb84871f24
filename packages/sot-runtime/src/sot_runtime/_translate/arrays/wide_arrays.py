"""Elementwise arithmetic on complex and float16 arrays, which kernels hold but registers do not."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import WIDE_DTYPES, can_cast, find_loop

from ..core import numbers
from ..core.held import expected_wide, is_held, opened
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    OBJECT,
    Composite,
    Const,
    DType,
    Opaque,
    Traced,
    Value,
    is_array,
    is_native,
    is_none,
    is_python,
    python_class,
    scalar_type,
)
from . import arithmetic, elementwise, products, slicing, temporaries
from .array_arguments import assume, element_count, flag, given, only_if
from .array_building import long_axes
from .error_state import may_report_underflow
from .fallback_arithmetic import register_arithmetic
from .formulas import all_or_nothing

_SCALAR_DTYPES: dict[type | None, DType] = {dtype.type: dtype for dtype in WIDE_DTYPES}
_SCALAR_DTYPES[complex] = np.dtype(complex)


def _number_class(value: Value) -> type | None:
    """The class of a complex or float16 number."""
    cls = type(value.value) if isinstance(value, Const) else getattr(value, "cls", None)
    return cls if isinstance(value, Const | Opaque | Composite) and cls in _SCALAR_DTYPES else None


def _is_pythons(value: Value) -> bool:
    type_ = scalar_type(value)
    return is_python(type_) if type_ else _number_class(value) is complex


def _opened(t: Tracer, value: Value) -> Value:
    kind = expected_wide(t, value)
    return t.untag(value) if kind is None else opened(t, value, kind)


def _promotes_as(value: Value) -> Any:
    if (cls := _number_class(value)) is not None:
        return complex if cls is complex else _SCALAR_DTYPES[cls]
    type_ = given(elementwise.type_of(value))
    return python_class(type_) if is_python(type_) and type_.dtype.kind != "b" else type_.dtype


def _operand(t: Tracer, value: Value, dtype: DType) -> Value:
    """A number that no register holds becomes an array of one element, which broadcasts."""
    if is_array(value) or is_native(dtype):
        only_if(not _number_class(value))
        return value
    if isinstance(value, Opaque | Composite):
        only_if(_SCALAR_DTYPES[value.cls] == dtype)
        return Traced(t.emit("cell", t.box(value), dtype=dtype))
    return Traced(given(elementwise.cell(t, value, dtype)))


def _concerns(t: Tracer, values: Sequence[Value]) -> bool:
    """Whether these are numbers and arrays, with some array and something wide among them."""
    wide_arrays = [expected_wide(t, value) is not None for value in values]
    wide = [
        is_wide or bool(_number_class(v)) for is_wide, v in zip(wide_arrays, values, strict=True)
    ]
    known = all(w or elementwise.type_of(v) for w, v in zip(wide, values, strict=True))
    return known and any(wide) and (any(wide_arrays) or any(map(is_array, values)))


def _combine(
    t: Tracer, op: str, values: Sequence[Value], dtypes: Sequence[DType], onto: Traced | None = None
) -> Traced:
    operands = [_operand(t, value, dtype) for value, dtype in zip(values, dtypes, strict=True)]
    return given(elementwise.combine(t, op, operands, dtypes, onto))


def _require_vector_loop(t: Tracer, values: Sequence[Value], out: Traced | None) -> None:
    """NumPy rounds a complex product otherwise for one element, and for some reversed outputs."""
    only_if(out is None or out.type.layout is DataLayout.C)
    arrays = [out] if out else [value for value in values if is_array(value)]
    spanning = max(arrays, key=long_axes)
    assume(t, numbers.compute(t, "ne", element_count(t, spanning), 1))


def _in_numpys_order(t: Tracer, a: Value, temporary: Value, dtype: DType) -> list[Value]:
    assert is_array(temporary)
    own = np.dtype(_promotes_as(a))
    if own.kind != "c" or temporary.type.dtype != dtype or not np.can_cast(own, dtype):
        return [a, temporary]
    if is_array(a) and [n == 1 for n in a.type.shape] != [n == 1 for n in temporary.type.shape]:
        return [a, temporary]
    least = temporaries.REUSED_BYTES // dtype.itemsize
    swaps = numbers.compute(t, "ge", element_count(t, temporary), least)
    if flag(swaps) is not None:
        return [temporary, a] if flag(swaps) else [a, temporary]
    dtypes = [np.dtype(bool), dtype, dtype]
    pairs = ((temporary, a), (a, temporary))
    return [_combine(t, "where", [swaps, *pair], dtypes) for pair in pairs]


def _is_reused(t: Tracer, a: Value, b: Value) -> bool:
    """Whether `b` is a temporary of the kind that NumPy writes `a * b` into, and `a` is not."""

    def is_fresh(value: Value) -> bool:
        return isinstance(value, Opaque) and ("fresh", value.symbol) in t.state.facts

    kind = expected_wide(t, a)
    if kind is not None and isinstance(a, Opaque) and a.symbol not in t.inputs.sources:
        owns_memory = is_fresh(a) or a.symbol.type == OBJECT  # as the result of most calls does
        holds_result = (other := expected_wide(t, b)) and np.can_cast(other.dtype, kind.dtype)
        if owns_memory and holds_result and temporaries.is_unnamed(t, a):
            return False
    return is_fresh(b) and temporaries.is_unnamed(t, b) and temporaries.order_matters()


@all_or_nothing
def _apply(
    function: np.ufunc, t: Tracer, /, *operands: Value, out: Value = NONE, reuses: Value = NONE
) -> Value | None:
    """`reuses` is the second operand if NumPy may swap it with the first."""
    values, target = [_opened(t, value) for value in operands], _opened(t, out)
    if len(values) != function.nin or not any(map(is_array, values)):
        return None
    try:
        loop = function.resolve_dtypes((*map(_promotes_as, values), None))
    except TypeError:
        return None
    if not all(map(is_held, loop)) or not find_loop(function, loop):
        return None
    onto = target if is_array(target) else None
    if not is_none(out) and (onto is None or not np.can_cast(loop[-1], onto.type.dtype)):
        return None
    if function in (np.multiply, np.square) and loop[-1].kind == "c":
        _require_vector_loop(t, values, onto)
        if loop[-1] == np.complex64 and any(
            is_array(value) and value.type.layout is not DataLayout.C for value in values
        ):
            return None
    if not is_none(reuses):
        values = _in_numpys_order(t, values[0], values[1], loop[-1])
    result = _combine(t, function.__name__, values, loop[:-1], onto)
    if onto is None:
        t.state.facts["fresh", result.symbol] = True
        return result
    return out if elementwise.assign(t, onto, result) else None


def _ufunc(function: np.ufunc, t: Tracer, /, *operands: Value, out: Value = NONE) -> Value | None:
    if len(operands) == function.nin + 1 and is_none(out):
        operands, out = operands[:-1], operands[-1]
    concerned = operands if is_none(out) else (*operands, out)
    return _apply(function, t, *operands, out=out) if _concerns(t, concerned) else None


def _operator(name: str, in_place: bool, t: Tracer, /, *operands: Value) -> Value | None:
    function, first = arithmetic.UFUNCS[name], operands[0]
    kind = expected_wide(t, first)
    out = first if in_place and (kind is not None or is_array(first)) else NONE
    if not _concerns(t, operands):
        return None
    if name == "pow" and kind is not None and (type_ := scalar_type(operands[1])):
        # NumPy has short cuts for a few exponents, which round differently.
        known = t.specialise_while_few(operands[1]) if is_python(type_) else operands[1]
        if known is None or (isinstance(known, Traced) and known.tag):
            return None
        if arithmetic.power_is_in_doubt(known):
            return None
        if shortcut := arithmetic.power_shortcut(known):
            function, operands = shortcut, (first,)
    if name in numbers.MIRRORED and _is_pythons(t.untag(first)):
        # Python hands the comparison to the array, and a warning names what the array is asked.
        function, operands = arithmetic.UFUNCS[numbers.MIRRORED[name]], operands[::-1]
    if name == "mul" and is_none(out) and _is_reused(t, *operands):
        return _apply(function, t, *operands, reuses=operands[1])
    return _apply(function, t, *operands, out=out)


@all_or_nothing
def _product(t: Tracer, a: Value, b: Value, /) -> Value | None:
    """Of complex arrays, unless it is a number, which no register holds."""
    kinds = [expected_wide(t, a), expected_wide(t, b)]
    dtypes = {kind and kind.dtype for kind in kinds}
    only_if(dtypes in ({np.dtype(np.complex64)}, {np.dtype(np.complex128)}))
    only_if(any(given(kind).ndim > 1 for kind in kinds))
    result = given(products.product(t, _opened(t, a), _opened(t, b)))
    assert isinstance(result, Traced)
    t.state.facts["fresh", result.symbol] = True
    return result


@all_or_nothing
def _blend(t: Tracer, condition: Value, a: Value, b: Value) -> Value | None:
    values = [_opened(t, a), _opened(t, b)]
    classes = map(_promotes_as, values)
    dtype = np.result_type(*(cls() if isinstance(cls, type) else cls for cls in classes))
    return _combine(t, "where", [condition, *values], [np.dtype(bool), dtype, dtype])


def _where(t: Tracer, condition: Value, a: Value, b: Value, /) -> Value | None:
    fits = is_array(condition) and _concerns(t, [condition, a, b])
    return _blend(t, condition, a, b) if fits else None


def _view(t: Tracer, array: Value, index: Value) -> Traced | None:
    whole = _opened(t, array)
    if not is_array(whole) or slicing.is_element(t, whole, index):
        return None
    view = slicing.get_item(t, whole, index)
    return view if isinstance(view, Traced) else None


@all_or_nothing
def _fill(t: Tracer, target: Traced, value: Value) -> Value | None:
    source = _operand(t, _opened(t, value), target.type.dtype)
    fits = is_array(source) and _converts(t, source.type.dtype, target.type.dtype)
    return NONE if fits and elementwise.assign(t, target, source) else None


def _set_item(t: Tracer, array: Value, index: Value, value: Value, /) -> Value | None:
    if expected_wide(t, array := t.read(array)) is None:
        return None
    value = t.read(value)
    is_number = isinstance(value, Const | Opaque) and not expected_wide(t, value)
    if not _concerns(t, [array, value]) or (is_number and not _fits(t, array, value)):
        return None
    target = _view(t, array, t.read(index))
    return target and _fill(t, target, value)


def _fits(t: Tracer, array: Value, number: Value) -> bool:
    """NumPy complains of a complex number that is stored in a real array."""
    cls = _number_class(number)
    return cls is None or np.can_cast(
        _SCALAR_DTYPES[cls], given(expected_wide(t, array)).dtype, "same_kind"
    )


def _converts(t: Tracer, source: DType, target: DType) -> bool:
    # NumPy and the processor disagree on whether rounding up to the least normal half underflows.
    in_doubt = target == np.float16 and source != target and may_report_underflow(t)
    return is_held(target) and can_cast(source, target) and not in_doubt


def _astype(t: Tracer, array: Value, /, dtype: Value) -> Value | None:
    source = expected_wide(t, array) or (array.type if is_array(array) else None)
    target = elementwise.dtype_named(dtype, is_held)
    if source is None or target is None or (is_native(source.dtype) and is_native(target)):
        return None
    if not _converts(t, source.dtype, target):
        return None
    return Traced(t.emit("cast", t.operand(_opened(t, array)), dtype=target))


def _conjugate(t: Tracer, array: Value, /) -> Value | None:
    kind = expected_wide(t, array)  # the method of a real array returns that array
    return _apply(np.conjugate, t, array) if kind and kind.dtype.kind == "c" else None


register_arithmetic(_ufunc, _operator)
translates(np.matmul, operator.matmul, fallback=True)(_product)
translates(np.where, fallback=True)(_where)
translates(operator.setitem, lazy=True, fallback=True)(_set_item)
method(np.ndarray, "astype", fallback=True)(_astype)
method(np.ndarray, "conj", "conjugate", fallback=True)(_conjugate)
