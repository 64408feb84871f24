"""Running a function without a trace: on copies of its arguments, and with its globals put back."""

from __future__ import annotations

import copy
import functools
import gc
import io
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from sot_infermeta import DistTensor
from sot_runtime._layer import Layer
from sot_runtime._native import _frames
from sot_runtime._where import is_library

Array: TypeAlias = np.ndarray[Any, Any]
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
_HOLDERS = (*_CONTAINERS, CellType, MethodType, SimpleNamespace, functools.partial, Layer)
_WRAPPERS = (classmethod, staticmethod, property)
_CODE = (FunctionType, _frames.JitFunction, type, ModuleType)
_ABSENT = object()
_ALIGNMENT = 64


def _is_users(value: type | ModuleType) -> bool:
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    if module is None or module.__name__ == "__main__":
        return True
    return not is_library(getattr(module, "__file__", None) or "<frozen >")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _variables(function: FunctionType) -> Iterator[tuple[dict[str, Any], str]]:
    """The globals that a function could name, in its module and in the user's other modules."""
    names = set() if is_library(function.__code__.co_filename) else {*_names_in(function.__code__)}
    named = map(function.__globals__.get, names)
    others = [vars(each) for each in named if isinstance(each, ModuleType) and _is_users(each)]
    return ((namespace, name) for namespace in (function.__globals__, *others) for name in names)


def _held_by(value: Any, through_code: bool) -> Iterable[Any]:
    if not isinstance(value, _CODE):
        is_open = isinstance(value, _HOLDERS + _WRAPPERS) or _is_users(type(value))
        return gc.get_referents(value) if is_open else ()
    if not through_code or isinstance(value, ModuleType):
        return ()
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if _is_users(value) else ()
    if isinstance(value, _frames.JitFunction):
        return [value._function]
    named = [namespace.get(name) for namespace, name in _variables(value)]
    return [*named, value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]


def _reachable(roots: Iterable[Any], *, through_code: bool) -> Iterable[Any]:
    """What the roots hold, without looking inside the objects of libraries."""
    found, work = {}, list(roots)
    while work:
        if type(value := work.pop()) not in (int, float, str) and id(value) not in found:
            found[id(value)] = value
            work += _held_by(value, through_code)
    return found.values()


def reaches_shards(function: Callable[..., Any], arguments: Iterable[Any]) -> bool:
    held = _reachable([function, *arguments], through_code=True)
    return any(issubclass(type(each), DistTensor) for each in held)


# Copies of the arguments


def _copy_together(arrays: Sequence[Array], low: int, high: int) -> Iterator[Array]:
    """Copies that overlap as these arrays do, with the same strides and alignment."""
    memory = np.zeros(high - low + _ALIGNMENT, np.uint8)
    shift = (low - memory.ctypes.data) % _ALIGNMENT - low
    for array in arrays:
        twin = np.ndarray(
            array.shape, array.dtype, memory, array.ctypes.data + shift, array.strides
        )
        twin[...] = array
        twin.flags.writeable = array.flags.writeable
        yield twin


def _array_copies(arrays: Iterable[Array]) -> dict[int, Any]:
    groups: list[tuple[int, int, list[Array]]] = []
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if groups and low < groups[-1][1]:
            low, reach, members = groups.pop()
            groups.append((low, max(high, reach), [*members, array]))
        else:
            groups.append((low, high, [array]))
    copies: dict[int, Any] = {}
    for low, high, members in groups:
        copies.update(zip(map(id, members), _copy_together(members, low, high), strict=True))
    return copies


def copy_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Deep copies of named values, which share memory and objects as the originals do."""
    held = _reachable(arguments.values(), through_code=False)
    arrays = [each for each in held if type(each) is np.ndarray and not each.dtype.hasobject]
    memo = _array_copies(array for array in arrays if array.nbytes)
    memo.update((id(each), each) for each in held if isinstance(each, ModuleType | io.IOBase))
    copies = {}
    for name, value in arguments.items():
        try:
            copies[name] = copy.deepcopy(value, memo)
        except (TypeError, copy.Error) as error:
            raise TypeError(f"the call is made on copies, and {name} has none: {error}") from None
    return copies


# State outside the arguments


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list | deque) else container.update)(contents)


def _rebind(namespace: dict[str, Any], name: str, value: object) -> None:
    if value is _ABSENT:
        namespace.pop(name, None)
    else:
        namespace[name] = value


def _attributes(value: Any) -> list[str]:
    """Those that Python code can set, apart from what a `__dict__` holds."""
    if isinstance(value, CellType):
        return ["cell_contents"]
    if isinstance(value, np.random.BitGenerator):
        return ["state"]
    classes = filter(_is_users, type(value).__mro__)
    members = (each for cls in classes for each in vars(cls).values())
    return [each.__name__ for each in members if isinstance(each, MemberDescriptorType)]


def _undoers(value: Any) -> Iterator[tuple[Any, ...]]:
    """Calls that give `value` its present state back."""
    if isinstance(value, np.random.Generator):
        value = value.bit_generator
    if issubclass(type(value), DistTensor):
        value = (value if value.base is None else value.base).local
    if isinstance(value, np.ndarray):
        if value.flags.writeable:
            yield np.copyto, np.asarray(value), np.array(value)
    elif isinstance(value, np.random.RandomState):
        yield value.set_state, value.get_state(legacy=False)
    elif isinstance(value, random.Random):
        yield value.setstate, value.getstate()
    elif isinstance(value, list | dict | set | deque):
        yield _refill, value, dict(value) if isinstance(value, dict) else list(value)
    elif isinstance(value, FunctionType):
        for namespace, name in _variables(value):
            yield _rebind, namespace, name, namespace.get(name, _ABSENT)
    elif isinstance(value, type):
        for name, entry in vars(value).items() if _is_users(value) else ():
            if isinstance(entry, int | float | np.generic | np.ndarray) and name[0] != "_":
                yield setattr, value, name, entry
    elif not isinstance(value, _CODE):
        if _is_users(type(value)) and hasattr(value, "__dict__"):
            yield _refill, vars(value), dict(vars(value))
        for name in _attributes(value):
            try:
                yield object.__setattr__, value, name, object.__getattribute__(value, name)
            except (AttributeError, ValueError):  # it is empty
                continue


def checkpoint(function: Callable[..., Any], arguments: Iterable[Any]) -> Callable[[], None]:
    """Note what a call could change outside its arguments, and give what puts that back."""
    code = [each for each in _reachable(arguments, through_code=False) if isinstance(each, _CODE)]
    # With the hidden generator behind `random.random`.
    roots = [function, *code, random.seed.__self__]  # type: ignore[attr-defined]
    undo = [call for value in _reachable(roots, through_code=True) for call in _undoers(value)]
    undo.append((np.random.set_state, np.random.get_state(legacy=False)))

    def restore() -> None:
        for action, *operands in undo:
            action(*operands)

    return restore
