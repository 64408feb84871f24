"""Complex arithmetic on the parts, step for step as CPython and NumPy's scalars do it.

Their steps depend on their version and their compiler. On constants a formula folds, so it is first
tried on samples, and used only if it gives every bit of the real results.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias, cast

import numpy as np

from ..core.muting import muted
from ..core.numbers import choose, compute
from ..core.stops import Raises
from ..core.tracer import Tracer
from ..core.values import Const, Value

Parts: TypeAlias = tuple[Value, Value]
Formula: TypeAlias = Callable[..., Parts]

ZERO, _ONE = Const(0.0), Const(1.0)
INFINITY = Const(float("inf"))
MAX_EXPONENT = 16
_NUMBERS = (0.0, -0.0, 1 / 3, -2.7, 0.9)


def require_finite(t: Tracer, *numbers: Value) -> None:
    total = compute(t, "abs", numbers[0])
    for number in numbers[1:]:
        total = compute(t, "add", total, compute(t, "abs", number))
    if not isinstance(finite := compute(t, "lt", total, INFINITY), Const) or not finite.value:
        t.check(finite)


def _partwise(name: str, t: Tracer, a: Parts, b: Parts) -> Parts:
    return compute(t, name, a[0], b[0]), compute(t, name, a[1], b[1])


def _product(t: Tracer, a: Parts, b: Parts) -> Parts:
    straight, crossed = _partwise("mul", t, a, b), _partwise("mul", t, a, (b[1], b[0]))
    return compute(t, "sub", *straight), compute(t, "add", *crossed)


def _quotient(by_reciprocal: bool, t: Tracer, a: Parts, b: Parts) -> Parts:
    """Smith's method. Where the divisor's larger part is imaginary, the parts change places."""
    upright = compute(t, "ge", *(compute(t, "abs", part) for part in b))

    def ordered(first: Value, second: Value) -> Parts:
        return choose(t, upright, first, second), choose(t, upright, second, first)

    (large, small), (p, q) = ordered(*b), ordered(*a)
    ratio = compute(t, "truediv", small, large)
    divisor = compute(t, "add", large, compute(t, "mul", small, ratio))
    require_finite(t, divisor)
    real = compute(t, "add", p, compute(t, "mul", q, ratio))
    imag = compute(t, "sub", *ordered(q, compute(t, "mul", p, ratio)))
    name, by = (
        ("mul", compute(t, "truediv", _ONE, divisor)) if by_reciprocal else ("truediv", divisor)
    )
    return _partwise(name, t, (real, imag), (by, by))


def _with_real(name: str, is_first: bool, t: Tracer, a: Parts, b: Parts) -> Parts:
    """From 3.14, CPython gives a real operand no imaginary part. `is_first` tells which it is."""
    real = compute(t, name, a[0], b[0])
    if name in ("add", "sub"):
        return real, a[1] if not is_first else b[1] if name == "add" else compute(t, "neg", b[1])
    return real, compute(t, name, a[0], b[1]) if is_first else compute(t, name, a[1], b[0])


def _by_squaring(exponent: int, t: Tracer, a: Parts, _: Parts) -> Parts:
    result: Parts = _ONE, ZERO
    for place, bit in enumerate(reversed(f"{exponent:b}")):
        a = _product(t, a, a) if place else a
        result = _product(t, result, a) if bit == "1" else result
    return result


def _numpy_power(exponent: int, t: Tracer, a: Parts, b: Parts) -> Parts:
    result = _product(t, a, a) if exponent < 4 else _by_squaring(exponent, t, a, b)
    result = _product(t, a, result) if exponent == 3 else result
    is_zero = compute(t, "and", *_partwise("eq", t, a, (ZERO, ZERO)))
    return choose(t, is_zero, ZERO, result[0]), choose(t, is_zero, ZERO, result[1])


def _candidates(name: str, first: type, exponent: int | None, is_numpy: bool) -> list[Formula]:
    if exponent is not None:
        return [partial(_numpy_power if is_numpy else _by_squaring, exponent)]
    special: dict[str, Formula] = {"mul": _product, "truediv": partial(_quotient, is_numpy)}
    usual = special.get(name) or partial(_partwise, name)
    return [usual] if is_numpy else [usual, partial(_with_real, name, first is not complex)]


def _samples(cls: type) -> list[Any]:
    if issubclass(cls, complex):
        return [cls(complex(*pair)) for pair in itertools.product(_NUMBERS, repeat=2)]
    return list(map(cls, _NUMBERS if issubclass(cls, float | np.floating) else (0, 3, 49)))


def _agrees(formula: Formula, a: Any, b: Any, result: Any) -> bool:
    operands = [(Const(float(number.real)), Const(float(number.imag))) for number in (a, b)]
    try:
        parts = formula(cast("Tracer", None), *operands)
    except Raises:
        return False
    return repr(complex(*(cast("Const", part).value for part in parts))) == repr(complex(result))


@cache
def formula_for(
    name: str, first: type, second: type, exponent: int | None = None
) -> tuple[Formula, type] | None:
    """The formula for an operator on numbers of these classes, and the class of its result."""
    seconds = _samples(second) if exponent is None else [second(exponent)]
    pairs = itertools.product(_samples(first), seconds)
    function = getattr(operator, name)
    with muted("ignore"):
        cases = [(a, b, function(a, b)) for a, b in pairs if b or name != "truediv"]
    cls = type(cases[0][2])
    for formula in _candidates(name, first, exponent, cls is not complex):
        if all(_agrees(formula, *case) for case in cases):
            return formula, cls
    return None
