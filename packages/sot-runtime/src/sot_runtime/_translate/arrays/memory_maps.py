"""Memory-mapped arrays.

A `np.memmap` is `Opaque`, so that NumPy makes the results that keep its class. The operations here
give a plain array or a number whatever the class, so they use the rules for any array.
"""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from ..core import in_graph
from ..core.held import mapped_memory
from ..core.registry import FUNCTIONS, METHODS, Result, Rules, method, translates
from ..core.tracer import Tracer
from ..core.values import NONE, Opaque, Value, is_array
from . import arithmetic, elementwise, indexing, slicing
from .array_building import emitted

_METHODS = ("all", "any", "clip", "max", "mean", "min", "prod", "std", "sum", "var")
_FUNCTIONS = ("amax", "amin", "copy", "count_nonzero", "diff", "where", *_METHODS)


def _retry(rules: Rules, t: Tracer, /, *args: Value, **kwargs: Value) -> Result | None:
    memory = {each: mapped_memory(t, each) for each in (*args, *kwargs.values())}
    if not any(memory.values()) or not all(in_graph.is_plain(t, each) for each in memory):
        return None
    named = {name: memory[value] or value for name, value in kwargs.items()}
    result = rules.usual()(t, [memory[value] or value for value in args], named)
    return next((each for each, array in memory.items() if array and array == result), result)


def _as_plain(
    function: Any, t: Tracer, value: Value, /, *dtype: Value, **named: Value
) -> Result | None:
    """Where it makes no copy, it gives a new view of the base class."""
    if (array := mapped_memory(t, value)) is None:
        return None
    return FUNCTIONS[id(function)].usual()(t, [emitted(t, "alias", array), *dtype], named)


translates(np.array, fallback=True)(partial(_as_plain, np.array))
translates(np.asarray, fallback=True)(partial(_as_plain, np.asarray))


@translates(operator.getitem, fallback=True)
def get_item(t: Tracer, container: Value, index: Value, /) -> Value | None:
    if (array := mapped_memory(t, container)) is None:
        return None
    if (view := slicing.get_item(t, array, index)) is None:
        return indexing.get_item(t, array, index)
    if not is_array(view):
        return view
    # NumPy makes the object, and what is computed from it reads the same memory.
    made = in_graph.call(t, operator.getitem, container, index)
    assert isinstance(made, Opaque)
    t.expected[made.symbol] = t.expected[made.symbol] or np.memmap
    t.state.facts["opened", made.symbol] = view.symbol
    return made


@translates(operator.setitem, lazy=True, fallback=True)
def _set_item(t: Tracer, container: Value, index: Value, value: Value, /) -> Value | None:
    container = t.read(container)
    if not is_array(target := mapped_memory(t, container) or container):
        return None
    source = mapped_memory(t, t.read(value))
    concerns = source or target is not container
    return NONE if concerns and indexing.set_item(t, target, index, source or value) else None


def _operators() -> list[Any]:
    names = [
        f"__{prefix}{name}__" for name in (*arithmetic.UFUNCS, "matmul") for prefix in ("", "i")
    ]
    return [abs, *(getattr(operator, name) for name in names if hasattr(operator, name))]


for _each in (*elementwise.declared_ufuncs(), *_operators(), *(getattr(np, n) for n in _FUNCTIONS)):
    translates(_each, fallback=True)(partial(_retry, FUNCTIONS.setdefault(id(_each), Rules())))
for _name in _METHODS:
    method(np.memmap, _name)(partial(_retry, METHODS.setdefault((np.ndarray, _name), Rules())))
