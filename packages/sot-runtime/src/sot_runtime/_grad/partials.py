"""The partial derivatives of elementwise functions, as formulas on arrays or on terms."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .terms import Term

# Takes the result and then the operands. None stands for a derivative of zero.
Partial: TypeAlias = Callable[..., Any] | None

_LN2, _LN10, _ERF = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def where(condition: Any, a: Any, b: Any) -> Any:
    if isinstance(condition, Term):
        return condition.writer.where(condition, a, b)
    return np.where(condition, a, b)


def _conj(x: Any) -> Any:
    return x.conj() if hasattr(x, "conj") else x


def _by_base(y: Any, a: Any, b: Any) -> Any:
    return b * a ** (b - (b != 0))


def _by_exponent(y: Any, a: Any, b: Any) -> Any:
    return y * np.log(a + (a == 0))


def _share(y: Any, own: Any, other: Any) -> Any:
    """Equal operands of a maximum or a minimum each get half."""
    return (y == own).astype(y.dtype) / (1 + (own == other).astype(y.dtype))


def _sign(y: Any, x: Any) -> Any:
    if x.dtype.kind == "c":
        raise NotImplementedError
    return 0


_EXTREME = _share, lambda y, a, b: _share(y, b, a)
PARTIALS: dict[str, tuple[Partial, ...]] = {
    "absolute": (lambda y, x: _conj(np.sign(x)),),
    "add": (lambda y, a, b: 1, lambda y, a, b: 1),
    "arccos": (lambda y, x: -1 / np.sqrt(1 - x * x),),
    "arccosh": (lambda y, x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    "arcsin": (lambda y, x: 1 / np.sqrt(1 - x * x),),
    "arcsinh": (lambda y, x: 1 / np.sqrt(1 + x * x),),
    "arctan": (lambda y, x: 1 / (1 + x * x),),
    "arctan2": (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    "arctanh": (lambda y, x: 1 / (1 - x * x),),
    "cbrt": (lambda y, x: 1 / (3 * y * y),),
    "copysign": (lambda y, a, b: np.sign(a) * np.sign(y), None),
    "cos": (lambda y, x: -np.sin(x),),
    "cosh": (lambda y, x: np.sinh(x),),
    "deg2rad": (lambda y, x: math.pi / 180,),
    "divide": (lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    "exp": (lambda y, x: y,),
    "exp2": (lambda y, x: y * _LN2,),
    "expm1": (lambda y, x: np.exp(x),),
    "fabs": (lambda y, x: np.sign(x),),
    "fmod": (lambda y, a, b: 1, lambda y, a, b: np.rint((y - a) / b)),
    "heaviside": (None, lambda y, a, b: (a == 0).astype(y.dtype)),
    "hypot": (lambda y, a, b: a / y, lambda y, a, b: b / y),
    "ldexp": (lambda y, a, b: np.exp2(b.astype(y.dtype)), None),
    "log": (lambda y, x: 1 / x,),
    "log10": (lambda y, x: 1 / (x * _LN10),),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "log2": (lambda y, x: 1 / (x * _LN2),),
    "logaddexp": (lambda y, a, b: np.exp(a - y), lambda y, a, b: np.exp(b - y)),
    "logaddexp2": (lambda y, a, b: np.exp2(a - y), lambda y, a, b: np.exp2(b - y)),
    "maximum": _EXTREME,
    "multiply": (lambda y, a, b: b, lambda y, a, b: a),
    "negative": (lambda y, x: -1,),
    "nextafter": (lambda y, a, b: 1, None),
    "positive": (lambda y, x: 1,),
    "power": (_by_base, _by_exponent),
    "rad2deg": (lambda y, x: 180 / math.pi,),
    "reciprocal": (lambda y, x: -y * y,),
    "sign": (_sign,),
    "sin": (lambda y, x: np.cos(x),),
    "sinh": (lambda y, x: np.cosh(x),),
    "sqrt": (lambda y, x: 0.5 / y,),
    "square": (lambda y, x: 2 * x,),
    "subtract": (lambda y, a, b: 1, lambda y, a, b: -1),
    "tan": (lambda y, x: 1 + y * y,),
    "tanh": (lambda y, x: 1 - y * y,),
    "conjugate": (lambda y, x: 1,),  # of the conjugate adjoint
}
_SAME_AS = {
    **dict.fromkeys(("fmax", "fmin", "minimum"), "maximum"),
    "degrees": "rad2deg",
    "radians": "deg2rad",
    "float_power": "power",
    "remainder": "fmod",
}
PARTIALS.update({name: PARTIALS[other] for name, other in _SAME_AS.items()})


def _special(name: str) -> Any:
    return getattr(sys.modules.get("scipy.special"), name, None)


# Of SciPy's ufuncs, and of the first two in `math` too.
SPECIAL_PARTIALS: dict[str, tuple[Partial, ...]] = {
    "erf": (lambda y, x: _ERF * np.exp(-x * x),),
    "erfc": (lambda y, x: -_ERF * np.exp(-x * x),),
    "expit": (lambda y, x: y * (1 - y),),
    "gamma": (lambda y, x: y * _special("psi")(x),),
    "gammaln": (lambda y, x: _special("psi")(x),),
    "log_expit": (lambda y, x: _special("expit")(-x),),
    "logit": (lambda y, x: 1 / (x * (1 - x)),),
    "ndtr": (lambda y, x: np.exp(-x * x / 2) / math.sqrt(2 * math.pi),),
    "xlogy": (lambda y, a, b: np.log(b), lambda y, a, b: a / b),
}


def partials_of(ufunc: np.ufunc) -> tuple[Partial, ...] | None:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return PARTIALS.get(name)
    return SPECIAL_PARTIALS.get(name) if _special(name) is ufunc else None


def chained(g: Any, partial: Any) -> Any:
    """An adjoint of zero stays zero where the derivative is infinite or undefined. Otherwise what
    `np.where` or a branch threw away would spoil the gradient."""
    if isinstance(partial, int | float):
        return g if partial == 1 else g * partial
    product = g * _conj(partial)
    return where(np.isnan(product) & (g == 0), 0, product)
