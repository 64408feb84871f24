"""Subscripts and `in`, dispatched on the class of the container."""

from __future__ import annotations

import operator

import numpy as np

from ..arrays import arithmetic, indexing
from ..core import in_graph, numbers
from ..core.in_graph import list_items, sequence_items
from ..core.registry import METHODS, Result, translates
from ..core.stops import Break, Raises
from ..core.tracer import Tracer
from ..core.values import (
    BOOL,
    FALSE,
    NONE,
    NULL,
    Const,
    Opaque,
    Ref,
    Traced,
    Value,
    is_array,
    is_none,
    scalar_type,
    tuple_of,
)
from . import accessors, containers, iteration, polyfills, tables, text_rules
from .calls import call, call_method, class_attribute, polyfill, user_hook
from .truth_rules import truth


@translates(operator.contains)
def contains(t: Tracer, container: Value, item: Value, /) -> Result:
    if isinstance(container, Ref) and t.holds(container, dict):
        try:
            key = containers.dict_key(t, container, item)
            return Const(containers.get_entry(t, container, key) is not NULL)
        except Break:
            in_graph.require_plain(t, "a dict", [item])
            t.shared_reads += 1
            return tables.has_key(t, container, item)
    if isinstance(container, Opaque) and in_graph.is_plain(t, item):
        if container.cls in tables.TABLES:
            return tables.has_key(t, container, item)
        if container.cls in (set, frozenset):
            return Traced(accessors.by_key(t, "set_has", container, item))
    if has_part := text_rules.has_part(t, container, item):
        return has_part
    if (hook := user_hook(t, container, "__contains__")) and not t.state.frame.instruction.arg:
        return polyfill(t, polyfills.contains, hook, container, item)
    items = sequence_items(t, container)
    type_ = scalar_type(item)
    if items is None or type_ is None or type_.dtype.kind == "f":
        return in_graph.certain(t, operator.contains, BOOL, container, item)
    found: Value = FALSE
    for other in map(t.read, items):
        same = arithmetic.operate(t, "eq", item, other) if scalar_type(other) else None
        if same is None:
            return in_graph.certain(t, operator.contains, BOOL, container, item)
        found = numbers.compute(t, "or", found, truth(t, same))
    return found


def _subscript_hook(t: Tracer, owner: Value, name: str) -> Value | None:
    if (
        isinstance(owner, Ref)
        and t.record(owner).cls is not list
        and issubclass(t.record(owner).cls, list | dict)
    ):
        return class_attribute(t, t.record(owner).cls, name)
    return user_hook(t, owner, name)


def _subscript(t: Tracer, index: Value) -> int | slice | None:
    """An index of a list or a tuple, if it is known."""
    known = t.specialise(index)
    if known is None:
        t.wish_unrolled()
        return None
    if isinstance(known.value, slice):
        parts = (known.value.start, known.value.stop, known.value.step)
        usable = all(part is None or isinstance(part, int | np.integer) for part in parts)
        return known.value if usable and known.value.step != 0 else None
    return int(known.value) if isinstance(known.value, int | np.integer) else None


@translates(operator.getitem)
def get_item(t: Tracer, container: Value, index: Value, /) -> Result | None:
    if is_none(container):
        raise Raises
    if is_array(container):
        return indexing.get_item(t, container, index)
    if isinstance(container, Ref) and t.holds(container, dict):
        return call_method(t, container, "__getitem__", [index], {})
    if hook := _subscript_hook(t, container, "__getitem__"):
        return call(t, hook, [container, index], {})
    rule = (
        METHODS.get((type(container.value), "__getitem__"))
        if isinstance(container, Const)
        else None
    )
    if rule is not None:
        return rule(t, [container, index], {})
    if isinstance(container, Opaque | Const) or not iteration.is_sequence(t, container):
        return None
    if (position := numbers.as_index(t, index)) is not None:
        return iteration.item_at(t, container, position)
    items = sequence_items(t, container)
    if items is not None and isinstance(known := _subscript(t, index), slice):
        return containers.sequence_like(t, container, items[known])
    if t.holds(container, list) and (ends := accessors.bounds(t, index)):
        return containers.list_from(
            t, accessors.access(t, "list_slice", container, *ends), container
        )
    return None


@translates(operator.setitem, lazy=True)
def set_item(t: Tracer, container: Value, index: Value, value: Value, /) -> Result | None:
    container = t.read(container)
    if is_array(container):
        return NONE if indexing.set_item(t, container, index, value) else None
    if not isinstance(container, Ref):
        return None
    if t.holds(container, dict):
        containers.store_item(t, container, index, value)
        return NONE
    if t.holds(container, list) and (position := numbers.as_index(t, index)) is not None:
        at = _subscript(t, position) if list_items(t, container) is not None else None
        edit = (lambda items: items.__setitem__(at, value)) if isinstance(at, int) else None
        return containers.edit_list(t, container, "__setitem__", [position, value], edit, [value])
    if t.holds(container, list) and t.class_of(index) is slice:
        span, items = _subscript(t, index), iteration.known_items(t, value)
        if isinstance(span, slice) and items is not None:
            new = tuple_of(*items)
            return containers.edit_list(
                t,
                container,
                "__setitem__",
                [index, new],
                lambda old: old.__setitem__(span, new.parts),
                items,
            )
        in_graph.require_plain(t, "a slice of a list", [index, value])
        return containers.edit_list(t, container, "__setitem__", [index, value], None)
    if hook := _subscript_hook(t, container, "__setitem__"):
        return call(t, hook, [container, index, value], {})
    raise Break("opaque-operand", f"an item of a {t.class_of(container).__name__} is assigned")


@translates(operator.delitem)
def delete_item(t: Tracer, container: Value, index: Value, /) -> Result | None:
    if not isinstance(container, Ref):
        return None
    if t.holds(container, dict):
        return call_method(t, container, "__delitem__", [index], {})
    if hook := _subscript_hook(t, container, "__delitem__"):
        return call(t, hook, [container, index], {})
    if t.holds(container, list) and (at := _subscript(t, index)) is not None:
        return containers.edit_list(
            t, container, "__delitem__", [index], lambda items: items.__delitem__(at)
        )
    raise Break("opaque-operand", f"an item of a {t.class_of(container).__name__} is deleted")
