"""Rules for `super`, `functools.partial` and the callables that `operator` makes."""

from __future__ import annotations

import functools
import operator
from functools import partial
from types import CellType

from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import NULL, Composite, Const, Ref, Value, tuple_of
from . import containers
from .calls import is_placeholder


def _contents(t: Tracer, value: Value) -> Value:
    cell = t.read(value)
    assert isinstance(cell, Ref) and t.holds(cell, CellType)
    return containers.get_entry(t, cell, "cell_contents")


@translates(super)
def _super(t: Tracer, owner: Value = NULL, instance: Value = NULL, /) -> Value | None:
    frame = t.state.frame
    slots = frame.code.slots
    if owner is NULL and "__class__" in slots.names and frame.code.original.co_argcount:
        owner = t.read(_contents(t, frame.locals[slots.names.index("__class__")]))
        instance = t.read(_contents(t, frame.locals[0]) if 0 in slots.cells else frame.locals[0])
    if not isinstance(owner, Const) or not isinstance(owner.value, type):
        return None
    is_class = isinstance(instance, Const) and isinstance(instance.value, type)
    if not is_class and not isinstance(instance, Ref):
        return None
    cls = instance.value if isinstance(instance, Const) else t.class_of(instance)
    return Composite(super, (owner, instance)) if owner.value in cls.__mro__ else None


@translates(functools.partial, lazy=True)
def _partial(t: Tracer, function: Value, /, *args: Value, **kwargs: Value) -> Value | None:
    if t.inputs.class_attribute(t.class_of(function), "__call__") is NULL:
        return None
    if any(is_placeholder(t, value) for value in (*args, *kwargs.values())):
        return None
    return Composite(functools.partial, (function, tuple_of(*args), containers.new_dict(t, kwargs)))


def _getter(cls: type, t: Tracer, /, *args: Value, **kwargs: Value) -> Value | None:
    names = args if cls is operator.attrgetter else args[:1] if cls is operator.methodcaller else ()
    for name in names:
        if not isinstance(name, Const) or type(name.value) is not str or "." in name.value:
            return None
    if not args or (kwargs and cls is not operator.methodcaller):
        return None
    return Composite(cls, (args[0], tuple_of(*args[1:]), containers.new_dict(t, kwargs)))


for _cls in (operator.itemgetter, operator.attrgetter, operator.methodcaller):
    translates(_cls)(partial(_getter, _cls))
