"""Sets, deques, the dicts of `collections`, `heapq` and `bisect`, on the real objects.

Nothing is known of what such a container holds, so nothing can go stale. Keys must be plain.
Values that are only stored can be anything.
"""

from __future__ import annotations

import bisect
import heapq
import operator
from collections import Counter, OrderedDict, defaultdict, deque
from functools import partial
from typing import Any

from ..core import in_graph, numbers
from ..core.contents import element_of, note_elements
from ..core.kinds import Contents, Empty, Kind, ListKind, kind_of
from ..core.registry import Result, method, translates
from ..core.standard_library import FACTORIES
from ..core.tracer import Tracer
from ..core.values import NONE, Const, Cursor, Opaque, Ref, Traced, Value
from . import containers, iteration, polyfills
from .accessors import access, by_key, stored
from .calls import polyfill

_TAKERS = (heapq.heappop, heapq.heappushpop, heapq.heapreplace)


def _is_listed_first(cls: type, t: Tracer, source: Value) -> bool:
    if not (iteration.is_stepwise(t, source) or t.holds(source, Cursor)):
        return False
    takes_entries = issubclass(cls, dict) and iteration.is_mapping(t, source)
    return not takes_entries and not in_graph.is_plain(t, source)


def _construct(cls: type, t: Tracer, /, *args: Value, **kwargs: Value) -> Result | None:
    if args and _is_listed_first(cls, t, args[0]):
        return polyfill(t, polyfills.with_list, Const(cls), *args, **kwargs)
    data = list(args)
    if cls is defaultdict and args:
        factory = data.pop(0)
        if not isinstance(factory, Const) or not any(factory.value is f for f in FACTORIES):
            return None
    if not all(in_graph.is_plain(t, value) for value in (*data, *kwargs.values())):
        return None
    is_empty = not data and not kwargs
    symbol = t.call_quietly(cls, *t.box_all(args)) if is_empty else t.call(Const(cls), args, kwargs)
    element: Kind = Empty
    if cls in (set, frozenset, deque) and data:
        element = str if t.class_of(data[0]) is str else in_graph.element_kind(t, data[0])
    elif cls is Counter or (cls is defaultdict and args):
        element = kind_of(args[0].value() if cls is defaultdict else 0)  # type: ignore[attr-defined]
    t.graph.kinds[symbol] = ListKind(element, contents=Contents(element))
    return Opaque(symbol, cls)


for _cls in (set, frozenset, deque, defaultdict, OrderedDict, Counter):
    translates(_cls)(partial(_construct, _cls))


def _add(name: str, t: Tracer, container: Value, item: Value, /) -> Value | None:
    container = t.read(container)
    if not isinstance(container, Opaque) or (name == "add" and not in_graph.is_plain(t, item)):
        return None
    if name == "add":
        by_key(t, "set_add", container, item)
    else:
        t.call_quietly(getattr(deque, name), *t.box_all([container, item]))
    note_elements(t, container, [item])
    return NONE


def _take(name: str, t: Tracer, container: Value, /) -> Value:
    taker = getattr(t.class_of(container), name)
    return element_of(t, t.call_quietly(taker, t.box(container)), container)


@translates(operator.getitem, fallback=True)
def _deque_item(t: Tracer, queue: Value, index: Value, /) -> Value | None:
    is_deque = isinstance(queue, Opaque) and queue.cls is deque
    if not is_deque or (position := numbers.as_index(t, index)) is None:
        return None
    return element_of(t, access(t, "deque_item", queue, t.operand(position)), queue)


for _cls, _name in ((set, "add"), (deque, "append"), (deque, "appendleft")):
    method(_cls, _name, lazy=True)(partial(_add, _name))
for _cls, _name in ((set, "pop"), (deque, "pop"), (deque, "popleft")):
    method(_cls, _name)(partial(_take, _name))


def _on_list(function: Any, t: Tracer, items: Value, /, *args: Value) -> Value | None:
    """A function that edits a list of plain things in place."""
    if not isinstance(items, Ref) or not t.holds(items, list):
        return None
    if not all(in_graph.is_plain(t, value) for value in (items, *args)):
        return None
    containers.before_edit(t, items)
    containers.to_run_time(t, items)
    if function is heapq.heappush and len(args) == 1:
        symbol = access(t, "heap_push", items, stored(t, args[0]))
    elif function is heapq.heappop and not args:
        symbol = access(t, "heap_pop", items)
    else:
        symbol = t.call(Const(function), [items, *args], {})
    note_elements(t, items, args[:1])
    return element_of(t, symbol, items) if function in _TAKERS else NONE


def _search(name: str, t: Tracer, items: Value, item: Value, /) -> Value | None:
    if not (t.holds(items, list) and in_graph.is_plain(t, items) and in_graph.is_plain(t, item)):
        return None
    t.shared_reads += 1
    return Traced(access(t, name, items, t.box(item)))


for _name in ("bisect_left", "bisect_right"):
    translates(getattr(bisect, _name))(partial(_search, _name))


for _function in (*_TAKERS, heapq.heapify, heapq.heappush, bisect.insort_left, bisect.insort_right):
    translates(_function)(partial(_on_list, _function))
