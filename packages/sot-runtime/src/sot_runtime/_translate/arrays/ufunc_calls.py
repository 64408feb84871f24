"""Rules for calls of ufuncs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    TRUE,
    Const,
    DType,
    Traced,
    Value,
    is_array,
    is_none,
    is_tuple,
    tuple_of,
)
from . import elementwise
from .array_arguments import array_of, flag, given, only_if
from .array_building import as_array, converted, expand, is_ordered, write
from .formulas import all_or_nothing, formula, ufunc, where

_SAME_KIND = Const("same_kind")


@cache
def _harmless_operand(function: np.ufunc, dtype: DType) -> Const | None:
    """A number on which `function` raises no flag."""
    for number in (1, 0, 2):
        try:
            with np.errstate(all="raise"):
                function(*[np.full(1, number, dtype)] * function.nin)
        except FloatingPointError:
            continue
        return Const(dtype.type(number))
    return None


@formula
def _masked(
    t: Tracer,
    function: np.ufunc,
    operands: Sequence[Value],
    out: Traced,
    mask: Traced,
    dtype: DType | None,
) -> Value | None:
    """The elements outside the mask are computed too, from operands that cannot warn."""
    loop = given(elementwise.loop_for(function, operands, dtype))
    # The loop of `power` rounds differently if its exponent is a scalar.
    if function is np.power or loop[-1] != out.type.dtype or len(set(loop[:-1])) > 1:
        return None
    filler = given(_harmless_operand(function, loop[0]))
    kept = [where(t, mask, converted(t, value, loop[0]), filler) for value in operands]
    blend = where(t, mask, ufunc(t, function, *kept), out)
    return out if elementwise.assign(t, out, blend) else None


@formula  # NumPy names an overflow in a cast after the cast or the ufunc, by the array's size
def _with_casts(
    t: Tracer,
    function: np.ufunc,
    operands: Sequence[Value],
    out: Traced | None,
    dtype: DType | None,
) -> Value | None:
    return elementwise.apply(t, function, *operands, out=out, dtype=dtype)


@formula
def _forced_into(
    t: Tracer, function: np.ufunc, operands: Sequence[Value], out: Traced
) -> Value | None:
    return write(t, out, array_of(ufunc(t, function, *operands)))


def _ufunc(
    function: np.ufunc,
    t: Tracer,
    /,
    *operands: Value,
    out: Value = NONE,
    where: Value = TRUE,
    dtype: Value = NONE,
    casting: Value = _SAME_KIND,
) -> Value | None:
    if is_tuple(out) and len(out.parts) == 1:
        out = t.read(out.parts[0])
    elif len(operands) == function.nin + 1 and out is NONE:
        operands, out = operands[:-1], operands[-1]
    target = out if is_array(out) else None
    if len(operands) != function.nin or (target is None and not is_none(out)):
        return None
    if target is None and all(isinstance(value, Const) for value in operands):
        return None
    asked = None if is_none(dtype) else elementwise.dtype_named(dtype)
    rule = casting.value if isinstance(casting, Const) else None
    if (asked is None and not is_none(dtype)) or rule not in ("same_kind", "unsafe"):
        return None
    if flag(where) is not True:
        if target is None or not is_array(where) or where.type.dtype.kind != "b":
            return None
        return _masked(t, function, list(map(t.untag, operands)), target, where, asked)
    if asked is not None:
        return _with_casts(t, function, list(map(t.untag, operands)), target, asked)
    result = elementwise.apply(t, function, *operands, out=target)
    if result is None and rule == "unsafe" and target is not None:
        return _forced_into(t, function, list(map(t.untag, operands)), target)
    return result


for _each in elementwise.declared_ufuncs():
    if _each is not np.matmul:
        translates(_each)(partial(_ufunc, _each))


@method(np.ufunc, "__call__")
def _other_ufunc(
    t: Tracer, function: Value, /, *operands: Value, out: Value = NONE
) -> Value | None:
    if not isinstance(function, Const) or not elementwise.is_foreign(function.value):
        return None
    return _ufunc(function.value, t, *operands, out=out)


@method(np.ufunc, "outer")
@all_or_nothing
def _outer(t: Tracer, function: Value, a: Value, b: Value, /) -> Value | None:
    if not isinstance(function, Const) or function.value.nin != 2:
        return None
    left, right = as_array(t, a), as_array(t, b)
    # Which of its operands the loop of `power` sees as a scalar depends on NumPy's buffering.
    only_if(function.value is not np.power and is_ordered(left) and is_ordered(right))
    last = range(left.type.ndim, left.type.ndim + right.type.ndim)
    return elementwise.apply(t, function.value, expand(t, left, last), right)


@translates(np.divmod, divmod, fallback=True)
@formula
def _divmod(t: Tracer, a: Value, b: Value, /) -> Value | None:
    if not is_array(a) and not is_array(b):
        return None
    return tuple_of(ufunc(t, np.floor_divide, a, b), ufunc(t, np.remainder, a, b))


@translates(np.modf)
@formula
def _modf(t: Tracer, x: Value, /) -> Value | None:
    if not is_array(x) or x.type.dtype.kind != "f" or not is_ordered(x):
        return None
    whole, infinite = ufunc(t, np.trunc, x), ufunc(t, np.isinf, x)
    finite = where(t, infinite, Const(0), x)
    fraction = ufunc(t, np.subtract, finite, ufunc(t, np.trunc, finite))
    return tuple_of(ufunc(t, np.copysign, fraction, x), whole)
