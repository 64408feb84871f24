"""Rules for strings that only the run knows."""

from __future__ import annotations

import operator
from functools import partial

from ..core import in_graph, numbers
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import BOOL, INT, Const, Opaque, Traced, Value, is_python, scalar_type
from .accessors import access, bounds, is_text

_TESTS = """endswith isalnum isalpha isdigit islower isspace isupper startswith""".split()  # noqa: SIM905
_SEARCHES = ("count", "find", "index", "rfind")
_EDITS = ("lower", "lstrip", "replace", "rstrip", "strip", "upper")


def _are_data(*values: Value) -> bool:
    """Whether they are all strings or Python's numbers, and not all known."""
    simple = (is_text(v) or ((type_ := scalar_type(v)) and is_python(type_)) for v in values)
    return all(simple) and not all(isinstance(value, Const) for value in values)


def _are_texts(*values: Value) -> bool:
    return all(map(is_text, values)) and _are_data(*values)


@translates(operator.getitem, fallback=True)
def _get_item(t: Tracer, text: Value, index: Value, /) -> Value | None:
    if not is_text(text) or (isinstance(text, Const) and in_graph.is_literal(t, index)):
        return None
    if (position := numbers.as_index(t, index)) is not None:
        return Opaque(access(t, "text_item", text, t.operand(position)), str)
    ends = bounds(t, index)
    return Opaque(access(t, "text_slice", text, *ends), str) if ends else None


def _compare(name: str, t: Tracer, a: Value, b: Value, /) -> Value | None:
    if not _are_texts(a, b):
        return None
    return numbers.compute(t, name, Traced(access(t, "text_order", a, t.box(b))), 1)


for _name in numbers.COMPARISONS:
    translates(getattr(operator, _name), fallback=True)(partial(_compare, _name))


@translates(operator.add, operator.iadd, fallback=True)
def _concatenate(t: Tracer, a: Value, b: Value, /) -> Value | None:
    is_run_time = _are_texts(a, b)
    return Opaque(t.call_quietly(operator.add, t.box(a), t.box(b)), str) if is_run_time else None


def has_part(t: Tracer, text: Value, part: Value) -> Value | None:
    return Traced(access(t, "text_has", text, t.box(part))) if _are_texts(text, part) else None


@translates(ord)
def _ord(t: Tracer, text: Value, /) -> Value | None:
    return Traced(access(t, "text_code", text)) if _are_texts(text) else None


@translates(chr)
def _chr(t: Tracer, code: Value, /) -> Value | None:
    return Opaque(t.call_quietly(chr, t.box(code)), str) if _are_data(code) else None


def _call_method(name: str, t: Tracer, text: Value, /, *args: Value) -> Value | None:
    if not _are_data(text, *args):
        return None
    result = t.call_quietly(getattr(str, name), *t.box_all([text, *args]))
    if name in _EDITS:
        return Opaque(result, str)
    return Traced(t.emit("unbox", result, like=BOOL if name in _TESTS else INT))


for _name in (*_TESTS, *_SEARCHES, *_EDITS):
    method(str, _name)(partial(_call_method, _name))
