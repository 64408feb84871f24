"""Sets, deques, the dicts of `collections`, `heapq` and `bisect`, as calls inside the graph.

Nothing is noted of what such a container holds, so nothing can go stale. Keys must be plain.
Values that are only stored can be anything.
"""

from __future__ import annotations

import bisect
import heapq
from collections import Counter, OrderedDict, defaultdict, deque
from functools import partial
from typing import Any

from ..core import in_graph
from ..core.kinds import Empty, ListKind
from ..core.registry import Result, method, translates
from ..core.standard_library import FACTORIES
from ..core.tracer import Tracer
from ..core.values import NONE, Const, Cursor, Opaque, Ref, Value
from . import containers, iteration, polyfills
from .calls import polyfill


def _construct(cls: type, t: Tracer, /, *args: Value, **kwargs: Value) -> Result | None:
    if (
        args
        and (iteration.is_stepwise(t, args[0]) or t.holds(args[0], Cursor))
        and not in_graph.is_plain(t, args[0])
    ):
        return polyfill(t, polyfills.with_list, Const(cls), *args, **kwargs)
    data = list(args)
    if cls is defaultdict and args:
        factory = data.pop(0)
        if not isinstance(factory, Const) or not any(factory.value is f for f in FACTORIES):
            return None
    if not all(in_graph.is_plain(t, value) for value in (*data, *kwargs.values())):
        return None
    symbol = t.call(Const(cls), args, kwargs)
    if cls in (set, frozenset, deque):
        t.graph.kinds[symbol] = ListKind(in_graph.element_kind(t, data[0]) if data else Empty)
    return Opaque(symbol, cls)


for _cls in (set, frozenset, deque, defaultdict, OrderedDict, Counter):
    translates(_cls)(partial(_construct, _cls))


def _add(name: str, t: Tracer, container: Value, item: Value, /) -> Value | None:
    if not isinstance(container, Opaque) or (name == "add" and not in_graph.is_plain(t, item)):
        return None
    t.call_method(container, name, [item], {})
    in_graph.note_elements(t, container.symbol, [item])
    return NONE


def _take(name: str, t: Tracer, container: Value, /) -> Value:
    return in_graph.element_of(t, t.call_method(container, name, [], {}), container)


for _cls, _name in ((set, "add"), (deque, "append"), (deque, "appendleft")):
    method(_cls, _name)(partial(_add, _name))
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
    symbol = t.call(Const(function), [items, *args], {})
    in_graph.note_elements(t, t.box(items), args[:1])
    return in_graph.element_of(t, symbol, items)


for _function in (
    *(heapq.heapify, heapq.heappop, heapq.heappush, heapq.heappushpop, heapq.heapreplace),
    *(bisect.insort_left, bisect.insort_right),
):
    translates(_function)(partial(_on_list, _function))
