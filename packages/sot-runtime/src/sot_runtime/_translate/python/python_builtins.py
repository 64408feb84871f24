"""Rules for Python's builtin functions."""

from __future__ import annotations

from abc import ABCMeta
from functools import partial
from types import UnionType
from typing import Any

from ..core import in_graph, numbers
from ..core.registry import Result, translates
from ..core.routes import class_entry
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
    Value,
    constant,
    is_tuple,
)
from . import accessors, iteration, polyfills
from .calls import call, class_attribute, has_own_class, polyfill, user_hook
from .exception_objects import is_virtual_exception
from .iteration import DICT_VIEWS
from .truth_rules import dict_length


@translates(len)
def _len(t: Tracer, value: Value, /) -> Result | None:
    if iteration.is_sequence(t, value):
        return iteration.length_of(t, value)
    if isinstance(value, Composite) and value.cls is range:
        return iteration.range_length(t, *iteration.range_parts(t, value))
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
        return accessors.length(t, value) or in_graph.certain(t, len, INT, value)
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


def _is_subclass(t: Tracer, cls: type, classes: Value, hook: str) -> bool | None:
    """None where the metaclass's `hook` would run the user's code."""
    classes = t.read(classes)
    if is_tuple(classes):
        answers = [_is_subclass(t, cls, part, hook) for part in classes.parts]
        return None if None in answers else any(answers)
    if not isinstance(classes, Const) or cls is Cursor:
        return None
    checker = class_entry(type(classes.value), hook)
    if checker is vars(ABCMeta)[hook]:
        return t.inputs.require_subclass(cls, classes.value)
    if isinstance(classes.value, UnionType):
        return _is_subclass(t, cls, constant(classes.value.__args__), hook)
    return classes.value in cls.__mro__ if checker is vars(type)[hook] else None


@translates(isinstance)
def _isinstance(t: Tracer, value: Value, classes: Value, /) -> Value | None:
    cls = t.class_of(value)
    answer = _is_subclass(t, cls, classes, "__instancecheck__")
    return Const(answer) if answer or (answer is not None and has_own_class(t, cls)) else None


@translates(issubclass)
def _issubclass(t: Tracer, cls: Value, classes: Value, /) -> Value | None:
    if not isinstance(cls, Const) or not isinstance(cls.value, type):
        return None
    answer = _is_subclass(t, cls.value, classes, "__subclasscheck__")
    return None if answer is None else Const(answer)


def _text(function: Any, t: Tracer, value: Value, /, *spec: Value) -> Result | None:
    """`str`, `repr` or `format` of an instance."""
    if not isinstance(value, Ref) or len(spec) > (function is format):
        return None
    if any(not (isinstance(s, Const) and s.value == "") for s in spec):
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
    return None if (cls := t.class_of(value)) in (Cursor, iteration.ANY_ITERATOR) else Const(cls)


@translates(callable)
def _callable(t: Tracer, value: Value, /) -> Value:
    return Const(class_attribute(t, t.class_of(value), "__call__") is not NULL)
