"""Builtins that call back into the user's code, written in Python so that they can be inlined.

These really run when a side exit is taken inside one, so each behaves like its original. Their
frames are hidden from the user's tracebacks.
"""

import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

__sot_hidden__ = True

Function = Callable[..., Any]
SUM_IS_COMPENSATED = sum([1.0, 1e100, 1.0, -1e100]) == 2.0
_CLOSE_GIVES_RESULT = sys.version_info >= (3, 13)


class NotGiven:
    """The class itself stands for an argument that was left out."""


# Consumers


def to_list(iterable: Iterable[Any]) -> list[Any]:
    items = []
    for item in iterable:
        items.append(item)
    return items


def with_list(function: Function, iterable: Iterable[Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(to_list(iterable), *args, **kwargs)


def from_keys(keys: Iterable[Any], value: Any) -> dict[Any, Any]:
    table = {}
    for key in keys:
        table[key] = value
    return table


def extend(items: list[Any], iterable: Iterable[Any]) -> None:
    for item in iterable:
        items.append(item)


def extended(items: list[Any], iterable: Iterable[Any]) -> list[Any]:
    extend(items, iterable)
    return items


def first_items(iterable: Iterable[Any], count: int) -> tuple[Any, ...]:
    items: list[Any] = []
    for item in iterable:
        if len(items) == count:  # from 3.14, unpacking a longer tuple would also tell its length
            raise ValueError(f"too many values to unpack (expected {count})")
        items.append(item)
    return tuple(items)


def next_or(iterator: Iterator[Any], default: Any) -> Any:
    for item in iterator:
        return item
    return default


def sum_(iterable: Iterable[Any], total: Any) -> Any:
    for item in iterable:
        total = total + item
    return total


def any_(iterable: Iterable[Any]) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def all_(iterable: Iterable[Any]) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def extreme(original: Function, iterable: Iterable[Any], key: Function | None, default: Any) -> Any:
    iterator = iter(iterable)
    for best in iterator:  # noqa: B007
        break
    else:
        return original(()) if default is NotGiven else default
    score = best if key is None else key(best)
    for item in iterator:
        other = item if key is None else key(item)
        if other > score if original is max else other < score:
            best, score = item, other
    return best


def sort_by(items: list[Any], keys: list[Any], reverse: bool) -> list[Any]:
    order = sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)
    return [items[index] for index in order]


def sorted_(iterable: Iterable[Any], key: Function, reverse: bool) -> list[Any]:
    items = to_list(iterable)
    return sort_by(items, to_list(map(key, items)), reverse)


def sort(items: list[Any], key: Function | None, reverse: bool) -> None:
    items[:] = sorted(items, key=key, reverse=reverse)


def reduce(original: Function, function: Function, iterable: Iterable[Any], total: Any) -> Any:
    iterator = iter(iterable)
    if total is NotGiven:
        for total in iterator:  # noqa: B007
            break
        else:
            return original(function, ())
    for item in iterator:
        total = function(total, item)
    return total


# Iterators. Each is started by `started`, which raises at once if given no iterable.


def started(generator: Function, iterables: tuple[Any, ...], /, *args: Any) -> Any:
    iterators = []
    for iterable in iterables:
        iterators.append(iter(iterable))
    return generator(*args, *iterators)


def zip_(*iterators: Iterator[Any]) -> Iterator[Any]:
    while True:
        items: tuple[Any, ...] = ()
        for iterator in iterators:
            for item in iterator:
                items += (item,)
                break
            else:
                return
        yield items


def enumerate_(count: int, iterator: Iterator[Any]) -> Iterator[Any]:
    for item in iterator:
        yield count, item
        count += 1


def map_(function: Function, iterator: Iterator[Any]) -> Iterator[Any]:
    for item in iterator:
        yield function(item)


def starmap(function: Function, iterator: Iterator[Any]) -> Iterator[Any]:
    for args in iterator:
        yield function(*args)


def map_many(function: Function, *iterables: Iterable[Any]) -> Iterator[Any]:
    return starmap(function, zip(*iterables))  # noqa: B905


def filter_(test: Function | None, wanted: bool, iterator: Iterator[Any]) -> Iterator[Any]:
    for item in iterator:
        if bool(item if test is None else test(item)) == wanted:
            yield item


def takewhile(test: Function, iterator: Iterator[Any]) -> Iterator[Any]:
    for item in iterator:
        if not test(item):
            return
        yield item


def dropwhile(test: Function, iterator: Iterator[Any]) -> Iterator[Any]:
    dropping = True
    for item in iterator:
        if not (dropping and test(item)):
            dropping = False
            yield item


def count(value: Any, step: Any) -> Iterator[Any]:
    while True:
        yield value
        value = value + step


def repeat(value: Any, times: int | None) -> Iterator[Any]:
    while times is None:
        yield value
    for _ in range(times):
        yield value


def chain(iterator: Iterator[Iterable[Any]]) -> Iterator[Any]:
    for iterable in iterator:
        for item in iterable:  # noqa: UP028
            yield item


def islice(start: int, stop: int, step: int, iterator: Iterator[Any]) -> Iterator[Any]:
    for index in range(max(start, stop)):
        for item in iterator:  # noqa: B007
            break
        else:
            return
        if index >= start and (index - start) % step == 0:
            yield item


def accumulate(function: Function | None, initial: Any, iterator: Iterator[Any]) -> Iterator[Any]:
    total = initial
    if total is None:
        for total in iterator:  # noqa: B007
            break
        else:
            return
    yield total
    for item in iterator:
        total = total + item if function is None else function(total, item)
        yield total


def pairwise(iterator: Iterator[Any]) -> Iterator[Any]:
    for previous in iterator:
        for item in iterator:
            yield previous, item
            previous = item
        return


def product(prefix: tuple[Any, ...], first: Iterable[Any], *rest: Iterable[Any]) -> Iterator[Any]:
    for a in first:
        if not rest:
            yield (*prefix, a)
            continue
        for b in rest[0]:
            if len(rest) == 1:
                yield (*prefix, a, b)
                continue
            for c in rest[1]:
                yield (*prefix, a, b, c)


def stepped(iterator: Any) -> Iterator[Any]:
    """Stands in a `for` loop for an iterator that has a `__next__` written in Python."""
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def looped(iterator: Any) -> Iterator[Any]:
    return stepped(iterator) if is_user_iterator(iterator) else checked_iterator(iterator)


def is_user_iterator(value: object) -> bool:
    return hasattr(getattr(type(value), "__next__", None), "__code__")


def checked_iterator(value: Any) -> Any:
    if not hasattr(type(value), "__next__"):
        raise TypeError(f"iter() returned non-iterator of type '{type(value).__name__}'")
    return value


def loop_over(hook: Function, iterable: Any) -> Iterator[Any]:
    return looped(hook(iterable))


# Operators


def operate(attempts: tuple[Any, ...], function: Function, a: Any, b: Any) -> Any:
    for hook, this, other in attempts:
        result = hook(this, other)
        if result is not NotImplemented:
            return result
    if function is operator.eq:
        return a is b
    if function is operator.ne:
        return a is not b
    raise _refusal(function, a, b)


def _refusal(function: Function, *operands: object) -> TypeError:
    """CPython's own error, from namesakes of the operands, whose hooks must not run again."""
    try:
        function(*[type(type(operand).__name__, (), {})() for operand in operands])
    except TypeError as error:
        return TypeError(*error.args)
    raise AssertionError(f"{function.__name__} accepts any operands")


def not_equal(equal: Function, a: Any, b: Any) -> Any:
    result = equal(a, b)
    return result if result is NotImplemented else not result


def contains(hook: Function, container: Any, item: Any) -> bool:
    return bool(hook(container, item))


def length(hook: Function, sized: Any) -> int:
    size = operator.index(hook(sized))
    if size < 0:
        raise ValueError("__len__() should return >= 0")
    if size > 2**63 - 1:  # `sys.maxsize`, as a constant that needs no guard
        raise OverflowError("cannot fit 'int' into an index-sized integer")
    return size


def truth(hook: Function, value: Any, is_length: bool) -> bool:
    answer = length(hook, value) > 0 if is_length else hook(value)
    if type(answer) is not bool:
        raise TypeError(f"__bool__ should return bool, returned {type(answer).__name__}")
    return answer


def text(hook: Function, value: Any, name: str) -> str:
    result = hook(value)
    if not isinstance(result, str):
        raise TypeError(f"{name} returned non-string (type {type(result).__name__})")
    return result


def falsehood(value: Any) -> bool:
    return not bool(value)


def with_fallback(getter: Function, fallback: Function, owner: Any, name: str) -> Any:
    try:
        return getter(owner)
    except AttributeError:
        pass
    return fallback(owner, name)


def attribute_or(owner: Any, name: str, default: Any) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        return default


def has_attribute(owner: Any, name: str) -> bool:
    try:
        getattr(owner, name)
    except AttributeError:
        return False
    return True


def get_items(keys: tuple[Any, ...], owner: Any) -> Any:
    items: tuple[Any, ...] = ()
    for key in keys:
        items += (owner[key],)
    return items[0] if len(keys) == 1 else items


def get_attributes(names: tuple[str, ...], owner: Any) -> Any:
    items: tuple[Any, ...] = ()
    for name in names:
        items += (getattr(owner, name),)
    return items[0] if len(names) == 1 else items


def call_method(call: tuple[Any, ...], kwargs: dict[str, Any], owner: Any) -> Any:
    return getattr(owner, call[0])(*call[1:], **kwargs)


# Generators


def close(generator: Any) -> Any:
    try:
        generator.throw(GeneratorExit())
    except GeneratorExit:
        return None
    except StopIteration as stop:
        return stop.value if _CLOSE_GIVES_RESULT else None
    raise RuntimeError("generator ignored GeneratorExit")
