"""What can be told, before it runs, of a call that stays inside the graph."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from sot_runtime._queries import op_name
from sot_sir import MethodStatement, Statement, Symbol

from .draft import attribute
from .running import Callee, find_rule

_IN_PLACE = "iadd iand iconcat ifloordiv ilshift imatmul imod imul ior ipow irshift isub itruediv"
_WRITE_THEIR_FIRST = frozenset(
    {
        *(np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask),
        *(
            setattr,
            operator.setitem,
            operator.ixor,
            *(getattr(operator, x) for x in _IN_PLACE.split()),
        ),
        *("byteswap", "fill", "partition", "put", "setfield", "sort"),
    }
)
# These have no signature in some versions of NumPy.
_PLACES_OF_OUT: dict[Callee, int] = {np.dot: 2, np.concatenate: 2, "reduce": 4, "accumulate": 4}


@dataclass(frozen=True, slots=True)
class Call:
    callee: Callee | None  # a function or a method's name, unless only the run knows it
    operands: tuple[Symbol, ...]  # a method's receiver is the first
    keywords: tuple[str, ...]
    is_quiet: bool  # one of the translator's own, which has no frame
    written: tuple[Symbol, ...]
    is_fresh: bool  # whether the result shares nothing with the operands, which stay as they are


@lru_cache(maxsize=1024)
def _place_of_out(callee: Callee) -> int | None:
    if isinstance(callee, np.ufunc):
        return callee.nin
    if callee in _PLACES_OF_OUT:
        return _PLACES_OF_OUT[callee]
    function: Callable[..., Any] | None = None if isinstance(callee, str) else callee
    if isinstance(callee, str):
        function = getattr(np.random.Generator, callee, None) or getattr(np, callee, None)
        if function in _PLACES_OF_OUT:
            return _PLACES_OF_OUT[function]
    try:
        parameters = inspect.signature(function).parameters.values()  # type: ignore[arg-type]
        return [each.name for each in parameters if each.kind < each.VAR_POSITIONAL].index("out")
    except (TypeError, ValueError):
        return None


def _written(callee: Callee, operands: Sequence[Symbol], keywords: Sequence[str]) -> list[Symbol]:
    count = len(operands) - len(keywords)
    named = dict(zip(keywords, operands[count:], strict=True))
    written = [named["out"]] if "out" in named else []
    if (place := _place_of_out(callee)) is not None:
        written += operands[
            place : count if isinstance(callee, np.ufunc) else min(place + 1, count)
        ]
    overwrites = "overwrite_input" in named or (
        callee is np.nan_to_num and ("copy" in named or count > 1)
    )
    if overwrites or callee in _WRITE_THEIR_FIRST:
        written += operands[:1]
    return [*written, *operands[1:2]] if callee == "at" else written


def _contracts(callee: Callee, operands: Sequence[Symbol]) -> bool:
    """With one array, `einsum` may give a view."""
    return callee is np.einsum and len(operands) > 2


def describe_call(statement: Statement, known: Mapping[Symbol, Any]) -> Call | None:
    callee: Callee | None
    if isinstance(statement, MethodStatement):
        callee, operands, is_quiet = statement.name, statement.inputs, False
        keywords = statement.keywords
    elif op_name(statement) == "call":
        callee, operands = known.get(statement.inputs[0]), statement.inputs[1:]
        keywords, is_quiet = attribute(statement, "keywords"), not attribute(statement, "traced")
    else:
        return None
    if callee is None:
        return Call(None, statement.inputs, keywords, is_quiet, statement.inputs, False)
    # The translator's own stores go into dicts and instances, never into arrays.
    written = [] if is_quiet else _written(callee, operands, keywords)
    written = [each for each in written if known.get(each, ...) is not None]
    rule = find_rule(callee, len(operands) - len(keywords), keywords)
    is_fresh = (
        rule is not None
        and not written
        and (rule.is_fresh or _contracts(callee, operands[: len(operands) - len(keywords)]))
    )
    return Call(callee, operands, keywords, is_quiet, tuple(written), is_fresh)
