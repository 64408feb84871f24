"""Calls of Python objects from a program, and the arrays that the host needs for them."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinFunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from .memory import Array
from .session import ON_CPU, current

__sot_hidden__ = True

_MAX_OBJECTS = 100_000  # to look through; beyond that, every array goes to the host
_CONTAINERS = (list, tuple, dict, deque)
_ITERABLES: list[Any] = [[], (), range(0), {}, {}.values(), {}.items()]
_ITERATORS = frozenset(type(iter(each)) for each in _ITERABLES)
_HOLDS_NO_ARRAY = (
    *(int, float, complex, str, bytes, NoneType, range, slice, type(...), type, ModuleType),
    *(np.number, np.bool_, np.dtype, np.ufunc, np.random.Generator, np.random.RandomState),
)
# These pass arrays around without looking at their elements, always or in a container.
_ALWAYS_BLIND = frozenset(map(id, (type, len, id, isinstance, getattr, hasattr)))
_BLIND_IN_CONTAINERS = frozenset(
    map(id, (operator.getitem, operator.setitem, operator.delitem, iter, next, list, tuple))
)
_BLIND_METHODS = (
    *("append", "appendleft", "clear", "copy", "get", "insert", "items", "keys", "pop", "popleft"),
    *("setdefault", "values", "__delitem__", "__getitem__", "__setitem__"),
)


def _is_blind(callee: Any, args: Sequence[Any]) -> bool:
    first, owner = type(args[0]) if args else None, getattr(callee, "__self__", None)
    if id(callee) in _ALWAYS_BLIND or (callee is dict and not args):
        return True
    if callee is setattr or callee is object.__setattr__:
        return first is not np.ndarray
    if id(callee) in _BLIND_IN_CONTAINERS:
        return first in _ITERATORS or (first in _CONTAINERS and not _fills_a_slice(args))
    is_method = type(owner) in _CONTAINERS and callee.__name__ in _BLIND_METHODS
    return is_method and not _fills_a_slice([owner, *args])


def _fills_a_slice(args: Sequence[Any]) -> bool:
    return len(args) == 3 and type(args[1]) is slice


def _arrays_in(callee: Any, args: Sequence[Any]) -> list[Array] | None:
    """The arrays that a call can reach, or None if it may be any."""
    is_builtin = type(callee) in (BuiltinFunctionType, np.ufunc, type(str.join))
    module = str(getattr(callee, "__module__", "")).partition(".")[0]
    if not is_builtin and module not in ("builtins", "numpy"):
        return None
    arrays: list[Array] = []
    pending: list[Any] = [getattr(callee, "__self__", None), *args]
    for _ in range(_MAX_OBJECTS):
        if not pending:
            return arrays
        value = pending.pop()
        if type(value) is np.ndarray and not value.dtype.hasobject:
            arrays.append(value)
        elif type(value) in _CONTAINERS:
            pending += value.values() if type(value) is dict else value
        elif not isinstance(value, _HOLDS_NO_ARRAY):
            break
    return None


def call_on_host(
    call: Callable[[], Any], callee: Any, args: Sequence[Any], named: Mapping[str, Any]
) -> Any:
    """Make the call once the host has what it reads, and note what it writes."""
    if _is_blind(callee, args):
        return call()
    session, name = current(), getattr(callee, "__name__", type(callee).__name__)
    why = f"{name}() has no GPU kernel"
    if (arrays := _arrays_in(callee, [*args, *named.values()])) is None:
        session.memory.give_all_to_host(f"{name}() could read any array")
        return call()
    if arrays:
        session.report(ON_CPU, 0, why)
    written = [array for array in arrays if array.flags.writeable]
    with session.memory.on_host(arrays, written, why):
        result = call()
        # NumPy's functions return the array that they write, unless they return nothing.
        if result is not None:
            returned = result if type(result) is tuple else (result,)
            written[:] = [array for array in written if any(array is each for each in returned)]
    return result
