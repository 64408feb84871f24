"""Rules for Python's builtin functions and for `math`."""

from __future__ import annotations

import math
import operator
from abc import ABCMeta
from functools import partial
from types import UnionType
from typing import Any

import numpy as np

from ..arrays import arithmetic, elementwise
from ..core import in_graph, numbers
from ..core.inputs import class_entry
from ..core.registry import Result, translates
from ..core.stops import Raises
from ..core.tracer import Tracer
from ..core.values import (
    INT,
    NONE,
    NULL,
    Composite,
    Const,
    Cursor,
    Opaque,
    Ref,
    Traced,
    Value,
    constant,
    is_tuple,
    scalar_type,
    tuple_of,
)
from . import iteration, polyfills
from .calls import call, class_attribute, has_own_class, polyfill, user_hook
from .exception_objects import is_virtual_exception
from .iteration import DICT_VIEWS
from .operators import dict_length

# CPython takes these straight from the C library.
_LIBM = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 fabs log log10
log1p log2 sin sinh sqrt tan tanh""".split()  # noqa: SIM905
_LIBM_BINARY = ("atan2", "copysign", "fmod", "pow")


def _is_number(value: Value) -> bool:
    return isinstance(value, Traced) and scalar_type(value) is not None


@translates(len)
def _len(t: Tracer, value: Value, /) -> Result | None:
    if iteration.is_sequence(t, value):
        return iteration.length_of(t, value)
    if isinstance(value, Composite) and value.cls is range:
        return iteration.range_length(t, *map(t.read, value.parts))
    if isinstance(value, Composite) and value.cls in DICT_VIEWS.values():
        value = value.parts[0]
    if isinstance(value, Ref) and t.holds(value, dict):
        return dict_length(t, value)
    if hook := user_hook(t, value, "__len__"):
        return polyfill(t, polyfills.length, hook, value)
    if isinstance(value, Opaque) or (
        isinstance(value, Ref)
        and class_entry(t.class_of(value), "__len__") in (list.__len__, dict.__len__)
    ):
        return in_graph.certain(t, len, INT, value)
    return None


@translates(range)
def _range(t: Tracer, /, *args: Value) -> Value | None:
    numbers_given = [number for arg in args if (number := numbers.as_index(t, arg))]
    if len(numbers_given) != len(args) or not 1 <= len(args) <= 3:
        return None
    parts = [Const(0)] * (len(args) == 1) + numbers_given + [Const(1)] * (len(args) < 3)
    t.check(numbers.compute(t, "ne", parts[2], 0))
    if isinstance(parts[2], Const) and parts[2].value == 0:
        raise Raises
    return Composite(range, tuple(parts))


@translates(slice, lazy=True)
def _slice(t: Tracer, /, *args: Value) -> Value | None:
    parts = (NONE, *args, NONE) if len(args) == 1 else (*args, NONE)[:3]
    return Composite(slice, parts) if 1 <= len(args) <= 3 else None


for _cls in (int, float):
    translates(_cls)(
        partial(lambda cls, t, x, /: numbers.convert(t, x, cls) if _is_number(x) else None, _cls)
    )
translates(operator.index)(lambda t, value, /: numbers.as_index(t, value))


@translates(divmod)
def _divmod(t: Tracer, a: Value, b: Value, /) -> Value | None:
    if not (scalar_type(a) and scalar_type(b)):
        return None
    quotient = arithmetic.operate(t, "floordiv", a, b)
    remainder = quotient and arithmetic.operate(t, "mod", a, b)
    return tuple_of(quotient, remainder) if quotient and remainder else None


def _to_int(ufunc: np.ufunc, t: Tracer, value: Value, /) -> Value | None:
    if not isinstance(value, Traced) or not _is_number(value) or value.type.dtype.kind != "f":
        return None
    whole = elementwise.apply(t, ufunc, value)
    return whole and numbers.convert(t, whole, int)


translates(round)(partial(_to_int, np.rint))
translates(math.floor)(partial(_to_int, np.floor))
translates(math.ceil)(partial(_to_int, np.ceil))


def _libm(name: str, arity: int, t: Tracer, /, *args: Value) -> Value | None:
    if len(args) != arity or not all(map(scalar_type, args)) or not any(map(_is_number, args)):
        return None
    operands = [t.operand(numbers.convert(t, arg, float)) for arg in args]
    return Traced(t.emit("py_math", *operands, name=name))


def _classify(ufunc: np.ufunc, t: Tracer, value: Value, /) -> Value | None:
    found = _is_number(value) and elementwise.apply(t, ufunc, numbers.convert(t, value, float))
    return numbers.convert(t, found, bool) if found else None


for _name in (*_LIBM, *_LIBM_BINARY):
    translates(getattr(math, _name))(partial(_libm, _name, 1 + (_name in _LIBM_BINARY)))
for _name in ("isnan", "isinf", "isfinite"):
    translates(getattr(math, _name))(partial(_classify, getattr(np, _name)))


def _is_subclass(t: Tracer, cls: type, classes: Value) -> bool | None:
    """None where the check would run the user's code."""
    classes = t.read(classes)
    if is_tuple(classes):
        answers = [_is_subclass(t, cls, part) for part in classes.parts]
        return None if None in answers else any(answers)
    if not isinstance(classes, Const) or cls is Cursor:
        return None
    checker = class_entry(type(classes.value), "__instancecheck__")
    if checker is ABCMeta.__instancecheck__:
        return t.inputs.require_subclass(cls, classes.value)
    if isinstance(classes.value, UnionType):
        return _is_subclass(t, cls, constant(classes.value.__args__))
    return classes.value in cls.__mro__ if checker is vars(type)["__instancecheck__"] else None


@translates(isinstance)
def _isinstance(t: Tracer, value: Value, classes: Value, /) -> Value | None:
    cls = t.class_of(value)
    answer = _is_subclass(t, cls, classes)
    return Const(answer) if answer or (answer is not None and has_own_class(t, cls)) else None


@translates(issubclass)
def _issubclass(t: Tracer, cls: Value, classes: Value, /) -> Value | None:
    is_class = isinstance(cls, Const) and isinstance(cls.value, type)
    answer = _is_subclass(t, cls.value, classes) if isinstance(cls, Const) and is_class else None
    return None if answer is None else Const(answer)


def _text(function: Any, t: Tracer, value: Value, /, *spec: Value) -> Result | None:
    """`str`, `repr` or `format` of an instance."""
    if not isinstance(value, Ref) or any(
        not (isinstance(s, Const) and s.value == "") for s in spec
    ):
        return None
    cls = t.class_of(value)
    names = {format: ("__format__", "__str__", "__repr__"), str: ("__str__", "__repr__")}
    for name in names.get(function, ("__repr__",)):
        hook = class_attribute(t, cls, name)
        if name != "__format__" and user_hook(t, value, name):
            return polyfill(t, polyfills.text, hook, value, Const(name))
        if not isinstance(hook, Const) or hook.value is not vars(object)[name]:
            break
    is_message = isinstance(hook, Const) and hook.value is BaseException.__str__
    args = (
        t.record(value).entries["args"] if is_message and is_virtual_exception(t, value) else NONE
    )
    if not is_tuple(args):
        return None
    return call(t, Const(str), args.parts if len(args.parts) < 2 else [args], {})


for _function in (str, repr, format):
    translates(_function)(partial(_text, _function))


@translates(type)
def _type(t: Tracer, value: Value, /) -> Value | None:
    return None if (cls := t.class_of(value)) is Cursor else Const(cls)


@translates(callable)
def _callable(t: Tracer, value: Value, /) -> Value:
    return Const(class_attribute(t, t.class_of(value), "__call__") is not NULL)
