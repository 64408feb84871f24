"""Operators and identity, dispatched on the classes of the operands."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from types import MethodType, UnionType

import numpy as np

from ..arrays import arithmetic, products
from ..core import numbers
from ..core.in_graph import MAX_KNOWN_ITEMS, sequence_items
from ..core.registry import Result, translates
from ..core.routes import class_entry
from ..core.stops import Break, Raises, Restart
from ..core.tracer import Tracer
from ..core.values import (
    FALSE,
    NULL,
    TRUE,
    Composite,
    Const,
    Cursor,
    Ref,
    Traced,
    Value,
    is_array,
    is_none,
    is_tuple,
    literal,
    scalar_type,
    tuple_of,
)
from . import containers, polyfills
from .calls import call, call_method, class_attribute, polyfill, user_hook
from .truth_rules import truth

_UNARY = ("neg", "pos", "abs", "invert")


def _on_sequences(t: Tracer, name: str, a: Value, b: Value) -> Value | None:
    if name == "mul" and scalar_type(a) is not None:
        a, b = b, a
    if (first := sequence_items(t, a)) is None:
        return None
    if name == "mul" and (count := numbers.as_index(t, b)) and t.class_of(b) is int:
        if isinstance(count, Const) and len(first) * count.value <= MAX_KNOWN_ITEMS:
            return containers.sequence_like(t, a, first * count.value)
        return (
            None
            if is_tuple(a)
            else containers.list_from(t, t.call_quietly(operator.mul, *t.box_all([a, b])), a)
        )
    if is_tuple(a) != is_tuple(b) or (second := sequence_items(t, b)) is None:
        return None
    if name == "add":
        return containers.sequence_like(t, a, first + second)
    if name not in ("eq", "ne"):
        return None
    equal: Value = Const(len(first) == len(second))
    for pair in zip(map(t.read, first), map(t.read, second), strict=False):
        types = [scalar_type(part) for part in pair]
        if not all(type_ is not None and type_.dtype.kind != "f" for type_ in types):
            return None  # containers test identity first, which tells for NaN
        same = arithmetic.operate(t, "eq", *pair)
        if same is None:
            return None
        equal = numbers.compute(t, "and", equal, truth(t, same))
    return equal if name == "eq" else numbers.compute(t, "not", equal)


def _is_instance(t: Tracer, value: Value, name: str) -> bool:
    """Whether the class of `value` may define the operator `name` in Python."""
    if is_tuple(value):
        forms = (
            (name, numbers.MIRRORED[name])
            if name in numbers.MIRRORED
            else (name, f"r{name}", f"i{name}")
        )
        return any(user_hook(t, value, f"__{form}__") for form in forms)
    return isinstance(value, Ref) and t.record(value).cls not in (list, dict, tuple, Cursor)


def _on_instances(t: Tracer, name: str, in_place: bool, a: Value, b: Value) -> Result | None:
    """Python's protocol: which special methods are tried, and in what order."""
    classes = t.class_of(a), t.class_of(b)
    if any(issubclass(cls, np.ndarray | np.generic) for cls in classes[:1]):
        return None
    reflected = f"__{numbers.MIRRORED.get(name, 'r' + name)}__"
    attempts = [(f"__{name}__", classes[0], a, b), (reflected, classes[1], b, a)]
    if classes[0] is classes[1] and name not in numbers.MIRRORED:
        attempts.pop()
    elif classes[0] is not classes[1] and issubclass(classes[1], classes[0]):
        overrides = class_entry(classes[1], reflected) is not class_entry(classes[0], reflected)
        attempts = attempts[::-1] if overrides or name in numbers.MIRRORED else attempts
    if in_place:
        attempts.insert(0, (f"__i{name}__", classes[0], a, b))

    tried: list[Value] = []
    for hook_name, cls, this, other in attempts:
        hook = class_attribute(t, cls, hook_name)
        is_default = isinstance(hook, Const) and hook.value is vars(object).get(hook_name)
        if is_default and name == "ne" and (equal := user_hook(t, this, "__eq__")):
            hook = Composite(MethodType, (t.inputs.fixed(polyfills.not_equal), equal))
        elif (
            hook is NULL
            or is_default
            or (cls in (bool, int, float) and not issubclass(t.class_of(other), int | float))
        ):
            continue
        elif not user_hook(t, this, hook_name) and (not tried or issubclass(cls, Sequence)):
            if (
                name in ("eq", "ne")
                and cls in (str, type(None))
                and not issubclass(t.class_of(other), cls)
            ):
                continue
            return None
        tried.append(tuple_of(hook, this, other))
    function = getattr(operator, f"__{'i' * in_place}{name}__")
    return polyfill(t, polyfills.operate, tuple_of(*tried), Const(function), a, b)


def _on_dicts(t: Tracer, a: Value, b: Value) -> Value | None:
    tables = [x for x in (a, b) if isinstance(x, Ref) and t.holds(x, dict)]
    if len(tables) < 2:
        return None
    first, second = (containers.all_entries(t, t.record(table)) for table in tables)
    return containers.new_dict(t, first | second)


def _has_reflected_sum(t: Tracer, value: Value) -> bool:
    """Python tries that before it joins sequences, even for `+=`."""
    cls = t.class_of(value)
    return cls not in (list, tuple) and class_attribute(t, cls, "__radd__") is not NULL


def binary(name: str, in_place: bool, t: Tracer, a: Value, b: Value, /) -> Result | None:
    if isinstance(a, Const) and isinstance(b, Const):
        is_union = name == "or" and all(
            type(x.value) in (type, UnionType, type(None)) for x in (a, b)
        )
        return Const(a.value | b.value) if is_union and a.value is not None else None  # else folded
    if (is_none(a) and scalar_type(b)) or (is_none(b) and scalar_type(a)):
        if name not in ("eq", "ne"):
            raise Raises
        if t.class_of(b if is_none(a) else a) in (bool, int, float):
            return Const(name == "ne")
    if _is_instance(t, a, name) or (_is_instance(t, b, name) and not t.holds(a, list)):
        return _on_instances(t, name, in_place, a, b)
    if in_place and name == "add" and t.holds(a, list) and _has_reflected_sum(t, b):
        if scalar_type(b) or t.class_of(b) is np.ndarray:
            return None  # NumPy makes an array, and leaves the list as it is
        raise Break("opaque-operand", f"a {t.class_of(b).__name__} is added to a list")
    if in_place and isinstance(a, Ref):
        if (name, t.class_of(a)) in (("add", list), ("or", dict)):
            done = call_method(t, a, "extend" if name == "add" else "update", [b], {})
            return a if isinstance(done, Value) else polyfill(t, polyfills.extended, a, b)
        raise Break("opaque-operand", f"a {t.class_of(a).__name__} is updated in place")
    if name == "matmul":
        return None if in_place else products.product(t, a, b)
    if name == "or" and (merged := _on_dicts(t, a, b)):
        return merged
    out = a if in_place and is_array(a) else None
    return arithmetic.operate(t, name, a, b, out=out) or _on_sequences(t, name, a, b)


def _unary(name: str, t: Tracer, value: Value, /) -> Result | None:
    if hook := user_hook(t, value, f"__{name}__"):
        return call(t, hook, [value], {})
    return None if isinstance(value, Const) else arithmetic.operate(t, name, value)


for _name in (*arithmetic.UFUNCS, "matmul"):
    if _name in _UNARY:
        translates(getattr(operator, _name))(partial(_unary, _name))
        continue
    translates(getattr(operator, f"__{_name}__"))(partial(binary, _name, False))
    if _name not in numbers.COMPARISONS:
        translates(getattr(operator, f"i{_name}"))(partial(binary, _name, True))
translates(abs)(partial(_unary, "abs"))
translates(pow)(partial(binary, "pow", False))


@translates(operator.is_, lazy=True)
def identical(t: Tracer, left: Value, right: Value, /) -> Value:
    a, b = t.read(left), t.read(right)
    if isinstance(a, Composite) and isinstance(b, Composite) and not (a.whole and b.whole):
        if t.blended & {a, b}:
            t.experience.tells_tuples_apart = True
            raise Restart
        t.compared |= {a, b}
        if a is b or (a.parts and not any(isinstance(x, Const) for x in (a.parts[0], b.parts[0]))):
            return Const(a is b)
    if isinstance(a, Ref) and isinstance(b, Ref):
        first, second = t.record(a), t.record(b)
        if a == b or first.symbol is None or second.symbol is None:
            return Const(a == b)
        if first.external and second.external:
            t.inputs.require_relation(first.symbol, "is not", second.symbol)
            return FALSE
    elif isinstance(a, Const) and isinstance(b, Const):
        # Text is guarded by its value, so equal text may or may not be one object.
        if type(a.value) not in (str, bytes, complex) or literal(a.value) != literal(b.value):
            return Const(a.value is b.value)
    elif isinstance(a, Traced) and a == b:
        return TRUE
    elif any(isinstance(x, Const) and type(x.value) is not bool for x in (a, b)):
        known, other = (a, b) if isinstance(a, Const) else (b, a)
        if scalar_type(known) is None and t.class_of(known) is not t.class_of(other):
            return FALSE
    return Traced(t.emit("same", *t.box_all([left, right])))


translates(operator.is_not, lazy=True)(
    lambda t, a, b, /: numbers.compute(t, "not", identical(t, a, b))
)
