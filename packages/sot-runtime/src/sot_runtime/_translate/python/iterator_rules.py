"""Rules for the builtins that make or consume iterators, and for `itertools`.

Known items are handled at once. Whatever has to run the user's code goes to a polyfill.
"""

from __future__ import annotations

import functools
import itertools
from functools import partial
from types import GeneratorType
from typing import Any

from sot_infermeta import MetaTensor
from sot_runtime._decode import Opcode

from ..arrays import arithmetic, elementwise
from ..core import in_graph, numbers
from ..core.contents import element_of
from ..core.registry import Result, method, translates
from ..core.stops import Raises
from ..core.tracer import Tracer
from ..core.values import (
    FALSE,
    NONE,
    NULL,
    TRUE,
    Composite,
    Const,
    Cursor,
    Opaque,
    Ref,
    Value,
    is_array,
    is_none,
    is_python,
    is_traced,
    is_tuple,
    scalar_type,
    tuple_of,
)
from . import containers, generators, iteration, polyfills, summing
from .calls import call, class_attribute, polyfill, user_hook
from .iteration import cursor, is_stepwise, known_items
from .truth_rules import truth

_ZERO, _ONE, _EMPTY = Const(0), Const(1), tuple_of()
_NOT_GIVEN = Const(polyfills.NotGiven)


def _start(t: Tracer, generator: Any, iterables: tuple[Value, ...], *args: Value) -> Result | None:
    if not all(iteration.is_iterable(t, iterable) for iterable in iterables):
        return None
    return polyfill(t, polyfills.started, t.inputs.fixed(generator), tuple_of(*iterables), *args)


def _needs_loop(t: Tracer, iterable: Value) -> bool:
    """Whether its items can only be had one by one."""
    stepwise = is_stepwise(t, iterable) and not in_graph.is_plain(t, iterable)
    return stepwise or t.holds(iterable, Cursor)


# Making iterators


@translates(iter)
def _iter(t: Tracer, value: Value, /) -> Result | None:
    if hook := user_hook(t, value, "__iter__"):
        # Only a loop, or a polyfill's, may be handed a stand-in for the user's iterator.
        frame = t.state.frame
        if frame.instruction.opcode is not Opcode.CALL or frame.is_hidden:
            return polyfill(t, polyfills.loop_over, hook, value)
        return None
    return value if iteration.suspension_of(t, value) else iteration.iterate(t, value)


@translates(polyfills.is_user_iterator)
def _is_user_iterator(t: Tracer, value: Value, /) -> Value:
    return Const(user_hook(t, value, "__next__") is not None)


@translates(polyfills.checked_iterator)
def _checked_iterator(t: Tracer, value: Value, /) -> Value:
    if not t.holds(value, Cursor) and class_attribute(t, t.class_of(value), "__next__") is NULL:
        raise Raises
    return value


translates(reversed)(lambda t, value, /: iteration.iterate_backward(t, value))


@translates(zip)
def _zip(t: Tracer, /, *values: Value, strict: Value = FALSE) -> Result | None:
    if not isinstance(strict, Const):
        return None
    if any(is_stepwise(t, value) for value in values):
        return None if strict.value else _start(t, polyfills.zip_, values)
    if strict.value:  # if the lengths differ, CPython runs the loop and raises at its end
        lengths = [iteration.fixed_length(t, value) for value in values]
        for length in lengths:
            if length is None or lengths[0] is None:
                return None
            t.check(numbers.compute(t, "eq", length, lengths[0]))
    return cursor(t, "zip", *(iteration.iterate(t, value) for value in values))


@translates(enumerate)
def _enumerate(t: Tracer, /, iterable: Value, start: Value = _ZERO) -> Result | None:
    if (first := numbers.as_index(t, start)) is None:
        return None
    if is_stepwise(t, iterable):
        return _start(t, polyfills.enumerate_, (iterable,), first)
    return cursor(t, "enumerate", iteration.iterate(t, iterable), first)


@translates(map)
def _map(t: Tracer, function: Value, first: Value, /, *rest: Value) -> Result | None:
    if rest:
        return polyfill(t, polyfills.map_many, function, first, *rest)
    return _start(t, polyfills.map_, (first,), function)


translates(filter)(lambda t, test, items, /: _start(t, polyfills.filter_, (items,), test, TRUE))
translates(itertools.filterfalse)(
    lambda t, test, items, /: _start(t, polyfills.filter_, (items,), test, FALSE)
)
for _name in ("starmap", "takewhile", "dropwhile"):
    translates(getattr(itertools, _name))(
        partial(
            lambda made, t, f, items, /: _start(t, made, (items,), f), getattr(polyfills, _name)
        )
    )
translates(itertools.pairwise)(lambda t, items, /: _start(t, polyfills.pairwise, (items,)))
translates(itertools.chain)(lambda t, /, *each: _start(t, polyfills.chain, (tuple_of(*each),)))
translates(itertools.accumulate)(
    lambda t, /, iterable, func=NONE, *, initial=NONE: _start(
        t, polyfills.accumulate, (iterable,), func, initial
    )
)


@translates(itertools.count)
def _count(t: Tracer, /, start: Value = _ZERO, step: Value = _ONE) -> Result | None:
    types = [scalar_type(value) for value in (start, step)]
    if not all(type_ and is_python(type_) and type_.dtype.kind != "b" for type_ in types):
        return None
    return polyfill(t, polyfills.count, start, step)


@translates(itertools.repeat)
def _repeat(t: Tracer, value: Value, /, times: Value = NULL) -> Result | None:
    count = NONE if times is NULL else numbers.as_index(t, times)
    return None if count is None else polyfill(t, polyfills.repeat, value, count)


@translates(itertools.islice)
def _islice(t: Tracer, iterable: Value, /, *bounds: Value) -> Result | None:
    if not 1 <= len(bounds) <= 3:
        return None
    given = (NONE, *bounds, NONE) if len(bounds) == 1 else (*bounds, NONE)[:3]
    limits = []
    for value, default, least in zip(given, (0, 2**63 - 1, 1), (0, 0, 1), strict=True):
        if (limit := Const(default) if is_none(value) else numbers.as_index(t, value)) is None:
            return None
        t.check(numbers.compute(t, "ge", limit, least))
        limits.append(limit)
    return _start(t, polyfills.islice, (iterable,), *limits)


def _combinatoric(function: Any, t: Tracer, /, *args: Value, **kwargs: Value) -> Result | None:
    if function is itertools.product and not kwargs and 1 <= len(args) <= 3:
        fixed = [isinstance(a, Composite) and a.cls in (range, tuple) for a in args]
        if all(fixed):
            return polyfill(t, polyfills.product, _EMPTY, *args)
    if not all(in_graph.is_plain(t, value) for value in (*args, *kwargs.values())):
        return None
    return Opaque(t.call(Const(function), args, kwargs), function)


for _name in ("product", "combinations", "combinations_with_replacement", "permutations"):
    translates(getattr(itertools, _name))(partial(_combinatoric, getattr(itertools, _name)))


# Consuming them


@translates(next, lazy=True)
def _next(t: Tracer, iterator: Value, default: Value = NULL, /) -> Result | None:
    iterator = t.read(iterator)
    if iteration.is_native_iterator(t, iterator):
        if (item := iteration.advance(t, iterator) or default) is NULL:
            raise Raises(StopIteration)
        return item
    if default is not NULL:
        steps = iteration.suspension_of(t, iterator) or isinstance(iterator, Opaque)
        return polyfill(t, polyfills.next_or, iterator, default) if steps else None
    if isinstance(iterator, Opaque):
        return element_of(t, t.call(Const(next), [iterator], {}), iterator)
    if hook := user_hook(t, iterator, "__next__"):
        return call(t, hook, [iterator], {})
    return generators.send(t, iterator) if t.holds(iterator, GeneratorType) else None


def _listing(
    function: Any, t: Tracer, iterable: Value, /, *args: Value, **kwargs: Value
) -> Result | None:
    """A function that takes all the items before it does anything with them."""
    if not _needs_loop(t, iterable):
        return None
    return polyfill(t, polyfills.with_list, Const(function), iterable, *args, **kwargs)


@translates(tuple)
def _tuple(t: Tracer, value: Value = _EMPTY, /) -> Result | None:
    if isinstance(value, Composite) and value.cls is tuple:
        return value
    items = known_items(t, value)
    return _listing(tuple, t, value) if items is None else tuple_of(*items)


@translates(list)
def _list(t: Tracer, value: Value = _EMPTY, /) -> Result | None:
    if (items := known_items(t, value)) is not None:
        return containers.new_list(t, items)
    return polyfill(t, polyfills.to_list, value) if _needs_loop(t, value) else None


@translates(dict, lazy=True)
def _dict(t: Tracer, source: Value = _EMPTY, /, **named: Value) -> Result | None:
    source = t.read(source)
    if isinstance(source, Ref) and t.holds(source, dict):
        return containers.new_dict(t, containers.all_entries(t, t.record(source)) | named)
    if (items := known_items(t, source)) is None:
        return None if iteration.is_mapping(t, source) else _listing(dict, t, source, **named)
    pairs = [pair.parts for pair in map(t.read, items) if is_tuple(pair) and len(pair.parts) == 2]
    if len(pairs) < len(items):
        return None
    table = containers.new_dict(t, {})
    for key, value in (*pairs, *((Const(name), value) for name, value in named.items())):
        containers.store_item(t, table, key, value)
    return table


@translates(sorted)
def _sorted(
    t: Tracer, iterable: Value, /, *, key: Value = NONE, reverse: Value = FALSE
) -> Result | None:
    if is_none(key):
        return _listing(sorted, t, iterable, reverse=reverse)
    return polyfill(t, polyfills.sorted_, iterable, key, reverse)


@translates(polyfills.sort_by)
def _sort_by(t: Tracer, items: Value, keys: Value, reverse: Value, /) -> Value:
    in_graph.require_plain(t, "sorting", [keys, reverse])
    symbol = t.call(Const(polyfills.sort_by), [items, keys, reverse], {})
    return containers.run_time_list(t, symbol, in_graph.element_kind(t, items))


@method(str, "join")
def _join(t: Tracer, separator: Value, iterable: Value, /) -> Result | None:
    if not _needs_loop(t, iterable):
        return None
    return polyfill(t, polyfills.with_list, Composite(type(len), (separator,), "join"), iterable)


def _numeric_items(t: Tracer, iterable: Value) -> list[Value] | None:
    """Items that need no call each: a call's result cannot be used within the instruction."""
    heap = t.state.heap
    items = [t.read(item) for item in known_items(t, iterable) or () if not t.expected]
    if items and all(elementwise.type_of(item) for item in items):
        return items
    t.state.heap = heap
    return None


def _holds_numbers(t: Tracer, iterable: Value) -> bool:
    """Whether it is a run-time list over which our loop is faster than CPython's."""
    if not isinstance(iterable, Ref) or not t.holds(iterable, list):
        return False
    kind = in_graph.element_kind(t, iterable)
    is_number = isinstance(kind, MetaTensor) and not kind.ndim and is_traced(kind)
    return is_number and in_graph.list_items(t, iterable) is None


def _is_looped(t: Tracer, iterable: Value) -> bool:
    if _holds_numbers(t, iterable):
        return True
    return _needs_loop(t, iterable) or is_array(iterable) or not in_graph.is_plain(t, iterable)


def _choose(name: str, t: Tracer, items: list[Value]) -> Value | None:
    types = [type_ for item in items if (type_ := scalar_type(item))]
    if len(types) < len(items) or (len(items) > 4 and len({x.dtype for x in types}) > 1):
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


def _extreme(
    function: Any, t: Tracer, /, *args: Value, key: Value = NONE, default: Value = _NOT_GIVEN
) -> Result | None:
    if not args or (len(args) > 1 and default is not _NOT_GIVEN):
        return None
    iterable, heap = args[0] if len(args) == 1 else tuple_of(*args), t.state.heap
    if is_none(key) and (items := _numeric_items(t, iterable)):
        if (best := _choose(function.__name__, t, items)) is not None:
            return best
        t.state.heap = heap
    if not iteration.is_iterable(t, iterable) or (is_none(key) and not _is_looped(t, iterable)):
        return None
    return polyfill(t, polyfills.extreme, Const(function), iterable, key, default)


translates(max)(partial(_extreme, max))
translates(min)(partial(_extreme, min))


def _may_be_python(value: Value, kinds: str) -> bool:
    type_ = scalar_type(value)
    return type_ is not None and type_.dtype.kind in kinds and arithmetic.tag_of(value) is not TRUE


@translates(sum)
def _sum(t: Tracer, iterable: Value, /, start: Value = _ZERO) -> Result | None:
    heap, items = t.state.heap, _numeric_items(t, iterable)
    kinds = "fib" if _may_be_python(start, "f") else "f"
    compensated = polyfills.SUM_IS_COMPENSATED and any(
        _may_be_python(x, kinds) for x in items or ()
    )
    arrays = any(map(is_array, items or ()))  # each addition needs an exit of its own
    if items and not (compensated or arrays):
        total: Value | None = start
        for item in items:
            total = None if total is None else arithmetic.operate(t, "add", total, item)
        if total is not None:
            return total
    t.state.heap = heap
    is_special = issubclass(t.class_of(start), str | bytes | bytearray | complex)
    if (
        is_special
        or not iteration.is_iterable(t, iterable)
        or not (arrays or _is_looped(t, iterable))
    ):
        return None
    loop = summing.compensated_sum if polyfills.SUM_IS_COMPENSATED else polyfills.sum_
    return polyfill(t, loop, iterable, start)


def _quantifier(loop: Any, t: Tracer, iterable: Value, /) -> Result | None:
    if isinstance(iterable, Opaque) or not iteration.is_iterable(t, iterable):
        return None
    return polyfill(t, loop, iterable)


translates(all)(partial(_quantifier, polyfills.all_))
translates(any)(partial(_quantifier, polyfills.any_))
translates(functools.reduce)(
    lambda t, function, iterable, initial=_NOT_GIVEN, /: polyfill(
        t, polyfills.reduce, Const(functools.reduce), function, iterable, initial
    )
)
