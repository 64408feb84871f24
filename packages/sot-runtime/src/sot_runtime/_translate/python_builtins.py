"""Rules for Python's builtin functions and for `math`."""

from __future__ import annotations

import math
import operator
from functools import partial

import numpy as np

from . import arithmetic, containers, elementwise, iteration, numbers
from .calls import class_attribute
from .iteration import DICT_VIEWS, cursor, known_items
from .operators import truth
from .registry import Result, translates
from .stops import Raises
from .tracer import Tracer
from .values import (
    NONE,
    NULL,
    Composite,
    Const,
    Cursor,
    Ref,
    Traced,
    Value,
    is_tuple,
    scalar_type,
    tuple_of,
)

# CPython takes these straight from the C library.
_LIBM = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 fabs log log10
log1p log2 sin sinh sqrt tan tanh""".split()  # noqa: SIM905
_LIBM_BINARY = ("atan2", "copysign", "fmod", "pow")
_ZERO, _NOTHING = Const(0), tuple_of()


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
        return Const(len(containers.all_entries(t, t.record(value))))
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


translates(iter)(lambda t, value, /: iteration.iterate(t, value))
translates(reversed)(lambda t, value, /: iteration.iterate_backward(t, value))
translates(zip)(
    lambda t, /, *values: cursor(t, "zip", *(iteration.iterate(t, value) for value in values))
)


@translates(enumerate)
def _enumerate(t: Tracer, /, iterable: Value, start: Value = _ZERO) -> Value | None:
    first = numbers.as_index(t, start)
    return first and cursor(t, "enumerate", iteration.iterate(t, iterable), first)


@translates(next, lazy=True)
def _next(t: Tracer, iterator: Value, default: Value = NULL, /) -> Value | None:
    if not iteration.is_native_iterator(t, iterator):
        return None
    item = iteration.advance(t, iterator) or default
    if item is NULL:
        raise Raises
    return item


@translates(tuple)
def _tuple(t: Tracer, value: Value = _NOTHING, /) -> Value | None:
    if isinstance(value, Composite) and value.cls is tuple:
        return value
    items = known_items(t, value)
    return None if items is None else tuple_of(*items)


@translates(list)
def _list(t: Tracer, value: Value = _NOTHING, /) -> Value | None:
    items = known_items(t, value)
    return None if items is None else containers.new_list(t, items)


@translates(dict, lazy=True)
def _dict(t: Tracer, source: Value = _NOTHING, /, **named: Value) -> Value | None:
    source = t.read(source)
    if isinstance(source, Ref) and t.holds(source, dict):
        return containers.new_dict(t, containers.all_entries(t, t.record(source)) | named)
    if (items := known_items(t, source)) is None:
        return None
    pairs = [pair.parts for pair in map(t.read, items) if is_tuple(pair) and len(pair.parts) == 2]
    if len(pairs) < len(items):
        return None
    return containers.new_dict(t, {containers.key_of(t, k): v for k, v in pairs} | named)


def _numeric_items(t: Tracer, iterable: Value) -> list[Value] | None:
    """Items that need no call each: a call's result cannot be used within the instruction."""
    items = known_items(t, iterable)
    if items is None or t.expected:
        return None
    items = list(map(t.read, items))
    return items if all(elementwise.type_of(item) for item in items) else None


def _extreme(name: str, t: Tracer, /, *args: Value) -> Value | None:
    items = _numeric_items(t, args[0] if len(args) == 1 else tuple_of(*args))
    types = [type_ for item in items or () if (type_ := scalar_type(item))]
    if not items or len(types) < len(items) or all(isinstance(item, Const) for item in items):
        return None
    if len(items) > 4 and len({type_.dtype for type_ in types}) > 1:
        return None  # each choice between unlike numbers is a branch
    best = items[0]
    for item in items[1:]:
        if all(type_.value is not None for type_ in types):
            best = numbers.compute(t, name, best, item)
            continue
        better = arithmetic.operate(t, "gt" if name == "max" else "lt", item, best)
        if better is None:
            return None
        best = arithmetic.select(t, truth(t, better), item, best)
    return best


translates(max)(partial(_extreme, "max"))
translates(min)(partial(_extreme, "min"))


@translates(sum)
def _sum(t: Tracer, iterable: Value, /, start: Value = _ZERO) -> Value | None:
    if (items := _numeric_items(t, iterable)) is None:
        return None
    total: Value | None = start
    for item in items:
        total = total and arithmetic.operate(t, "add", total, item)
    return total


def _quantifier(combine: str, t: Tracer, iterable: Value, /) -> Value | None:
    items = None if t.holds(iterable, Cursor) else _numeric_items(t, iterable)
    if items is None or not all(map(scalar_type, items)):
        return None
    answer: Value = Const(combine == "and")
    for item in items:
        answer = numbers.compute(t, combine, answer, truth(t, item))
    return answer


translates(all)(partial(_quantifier, "and"))
translates(any)(partial(_quantifier, "or"))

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


def _classes(t: Tracer, value: Value) -> tuple[type, ...] | None:
    """Classes whose instance check runs none of the user's code."""
    value = t.read(value)
    if is_tuple(value):
        groups = [_classes(t, part) for part in value.parts]
        return None if None in groups else tuple(cls for group in groups for cls in group or ())
    is_class = isinstance(value, Const) and type(value.value) is type
    return (value.value,) if isinstance(value, Const) and is_class else None


@translates(isinstance)
def _isinstance(t: Tracer, value: Value, classes: Value, /) -> Value | None:
    known, cls = _classes(t, classes), t.class_of(value)
    return None if known is None or cls is Cursor else Const(issubclass(cls, known))


@translates(type)
def _type(t: Tracer, value: Value, /) -> Value | None:
    return None if (cls := t.class_of(value)) is Cursor else Const(cls)


@translates(callable)
def _callable(t: Tracer, value: Value, /) -> Value:
    return Const(class_attribute(t, t.class_of(value), "__call__") is not NULL)
