"""Rules for single complex numbers, Python's and NumPy's, and for `cmath`.

Where a result is not finite the run takes a side exit, so the real operation warns or raises.
"""

from __future__ import annotations

import cmath
import operator
import sys
from functools import partial
from typing import Any

import numpy as np

from ..arrays import arithmetic, array_attributes, elementwise, indexing, slicing
from ..arrays.error_state import may_report_underflow
from ..arrays.fallback_arithmetic import register_arithmetic
from ..core import in_graph
from ..core.complex_values import COMPLEX_CLASSES, in_parts, is_complex
from ..core.held import expected_wide, opened
from ..core.numbers import compute, convert
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import NONE, NULL, TRUE, Composite, Const, Traced, Value, scalar_type
from .complex_formulas import MAX_EXPONENT, ZERO, Parts, formula_for, require_finite

_COMPLEX = np.dtype(complex)
_RECOVERS_INFINITIES = sys.version_info >= (3, 14)
_MAX_GROWTH = Const(700.0)  # `cmath.exp` rescales beyond some 708


def _parts(t: Tracer, value: Value) -> Parts:
    if is_complex(value := in_parts(value)):
        return value.parts[0], value.parts[1]
    return convert(t, value, float), ZERO


def _is_number(value: Value) -> bool:
    return is_complex(in_parts(value)) or scalar_type(value) is not None


def _concerns(*values: Value) -> bool:
    """Whether these are numbers, with a complex one among them, and not all constants."""
    if not all(map(_is_number, values)) or all(isinstance(value, Const) for value in values):
        return False
    return any(is_complex(in_parts(value)) for value in values)


def _real(t: Tracer, value: Value, cls: type) -> Value:
    """A real result of an operation on a number of this class."""
    return value if cls is complex else arithmetic.with_tag(t, value, TRUE)


def part_of(t: Tracer, number: Composite, name: str) -> Value:
    return _real(t, number.parts[name == "imag"], number.cls)


def is_nonzero(t: Tracer, number: Composite) -> Value:
    return compute(t, "or", *(convert(t, part, bool) for part in number.parts))


def _modulus(t: Tracer, number: Composite) -> Value:
    require_finite(t, *number.parts)
    parts = tuple(map(t.operand, number.parts))
    size = _real(t, Traced(t.emit("modulus", *parts)), number.cls)
    t.state.facts["modulus", size] = parts
    return size


def _unary(name: str, t: Tracer, number: Value, /) -> Value | None:
    if not is_complex(number):
        return None
    if name == "abs":
        return _modulus(t, number)
    negated = {"neg": (True, True), "pos": (False, False), "conjugate": (False, True)}.get(name)
    pairs = zip(number.parts, negated or (), strict=False)
    parts = tuple(compute(t, "neg", part) if flips else part for part, flips in pairs)
    return Composite(number.cls, parts) if parts else None


def _equality(t: Tracer, name: str, a: Value, b: Value) -> Value | None:
    classes = t.class_of(a), t.class_of(b)
    rounds = any(isinstance(v, Traced) and v.type.dtype != np.float64 for v in (a, b))
    exact = (*COMPLEX_CLASSES, float, np.float64, int)
    if rounds or not all(cls in exact for cls in classes):
        return None
    if any(isinstance(v, Const) and type(v.value) is int and abs(v.value) > 2**53 for v in (a, b)):
        return None
    tests = (compute(t, name, *pair) for pair in zip(_parts(t, a), _parts(t, b), strict=True))
    answer = compute(t, "and" if name == "eq" else "or", *tests)
    is_numpy = type(classes[0](1) == classes[1](1)) is np.bool_
    return arithmetic.with_tag(t, answer, TRUE) if is_numpy else answer


def _binary(t: Tracer, name: str, a: Value, b: Value) -> Value | None:
    if name in ("eq", "ne"):
        return _equality(t, name, a, b)
    exponent = None
    if name == "pow":
        is_whole = isinstance(b, Const) and type(b.value) in (int, float)
        if not isinstance(b, Const) or not is_whole or b.value not in range(2, MAX_EXPONENT + 1):
            return None
        exponent = int(b.value)
    elif name not in ("add", "sub", "mul", "truediv"):
        return None
    found = formula_for(name, t.class_of(a), t.class_of(b), exponent)
    if found is None or found[1] not in COMPLEX_CLASSES:
        return None
    formula, cls = found
    if cls is not complex and may_report_underflow(t):
        return None
    parts = formula(t, _parts(t, a), _parts(t, b))
    is_plain = name in ("add", "sub") or (name == "mul" and not _RECOVERS_INFINITIES)
    if cls is not complex or not is_plain:
        require_finite(t, *parts)
    return Composite(cls, parts)


def _operator(name: str, in_place: bool, t: Tracer, /, *operands: Value) -> Value | None:
    if not _concerns(*operands):
        return None
    if len(operands) == 1:
        return _unary(name, t, operands[0])
    return _binary(t, name, *map(t.untag, operands))


def _ufunc(function: np.ufunc, t: Tracer, /, *operands: Value) -> Value | None:
    """NumPy's own loop, on one element."""
    if len(operands) != 1 or not _concerns(*operands) or may_report_underflow(t):
        return None
    result = next((types[-1] for types in function.types if types.startswith("D->")), "")
    if result not in ("D", "d", "?") or function in (np.square, np.reciprocal):
        return None
    parts = _parts(t, operands[0])
    require_finite(t, *parts)
    value = t.emit(function.__name__, t.emit("complex_of", *map(t.operand, parts)))
    if result != "D":
        return Traced(value)
    real, imag = (Traced(t.emit("complex_part", value, imag=imag)) for imag in (False, True))
    require_finite(t, real, imag)
    return Composite(np.complex128, (real, imag))


register_arithmetic(_ufunc, _operator)


def _construct(cls: type, t: Tracer, real: Value, imag: Value = NULL, /) -> Value | None:
    given = [real] if imag is NULL else [real, imag]
    if all(isinstance(value, Const) for value in given) or not all(map(_is_number, given)):
        return None
    if imag is NULL:
        return Composite(cls, _parts(t, real))
    if cls is not complex or not (scalar_type(real) and scalar_type(imag)):
        return None
    return Composite(cls, (convert(t, real, float), convert(t, imag, float)))


for _cls in COMPLEX_CLASSES:
    translates(_cls)(partial(_construct, _cls))
    method(_cls, "conjugate")(partial(_unary, "conjugate"))
method(np.complex128, "conj")(partial(_unary, "conjugate"))
for _name in ("real", "imag"):
    translates(getattr(np, _name), fallback=True)(
        partial(lambda name, t, z, /: part_of(t, z, name) if is_complex(z) else None, _name)
    )


@translates(np.angle, fallback=True)
def _angle(t: Tracer, z: Value, /) -> Value | None:
    return elementwise.apply(t, np.arctan2, *z.parts[::-1]) if is_complex(z) else None


# cmath


def _math(t: Tracer, name: str, *operands: Value) -> Value:
    return Traced(t.emit("py_math", *map(t.operand, operands), name=name))


@translates(cmath.rect)
def _rect(t: Tracer, size: Value, angle: Value, /) -> Value | None:
    if not (scalar_type(size) and scalar_type(angle)):
        return None
    size, angle = convert(t, size, float), convert(t, angle, float)
    require_finite(t, size, angle)
    return Composite(
        complex, tuple(compute(t, "mul", size, _math(t, f, angle)) for f in ("cos", "sin"))
    )


@translates(cmath.exp)
def _exp(t: Tracer, z: Value, /) -> Value | None:
    if not _concerns(z):
        return None
    real, imag = _parts(t, z)
    t.check(compute(t, "lt", compute(t, "abs", real), _MAX_GROWTH))
    return _rect(t, _math(t, "exp", real), imag)


@translates(cmath.phase)
def _phase(t: Tracer, z: Value, /) -> Value | None:
    if not is_complex(z):
        return None
    require_finite(t, *z.parts)
    angle = _math(t, "atan2", *z.parts[::-1])
    is_normal = compute(t, "ge", compute(t, "abs", angle), Const(sys.float_info.min))
    t.check(compute(t, "or", is_normal, compute(t, "eq", z.parts[1], ZERO)))  # or it may raise
    return angle


def _call(function: Any, t: Tracer, /, *args: Value) -> Value | None:
    if not all(map(_is_number, args)) or all(isinstance(value, Const) for value in args):
        return None
    return in_graph.result_of(t, t.call_quietly(function, *t.box_all(args)), function, args, {})


for _function in filter(callable, vars(cmath).values()):
    if getattr(_function, "__module__", None) == "cmath":
        translates(_function, fallback=True)(partial(_call, _function))


# Elements of arrays


def _planes(t: Tracer, array: Value, index: Value) -> list[Traced] | None:
    """The real and the imaginary parts of an array, if the index picks one complex128 of it."""
    kind = expected_wide(t, array)
    if kind is None or kind.dtype != _COMPLEX:
        return None
    whole = opened(t, array, kind)
    if not slicing.is_element(t, whole, index):
        return None
    planes = [array_attributes.get(t, whole, name) for name in ("real", "imag")]
    return [plane for plane in planes if isinstance(plane, Traced)]


@translates(operator.getitem, fallback=True)
def get_element(t: Tracer, array: Value, index: Value, /) -> Value | None:
    parts = [indexing.get_item(t, plane, index) for plane in _planes(t, array, index) or ()]
    if not parts or not all(parts):
        return None
    return Composite(np.complex128, tuple(convert(t, part, float) for part in parts if part))


@translates(operator.setitem, lazy=True, fallback=True)
def _set_element(t: Tracer, array: Value, index: Value, value: Value, /) -> Value | None:
    if expected_wide(t, array := t.read(array)) is None or not _is_number(value := t.read(value)):
        return None
    if not (planes := _planes(t, array, index := t.read(index))):
        return None
    pairs = zip(planes, _parts(t, value), strict=True)
    return NONE if all(indexing.set_item(t, plane, index, part) for plane, part in pairs) else None
