"""What each guard assumes, in the user's terms, so that a recompile can name its cause.

Nothing here runs the user's code, not even a `__repr__`, or keeps the user's objects alive.
"""

from __future__ import annotations

import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import sot_guards as guards
from sot_infermeta import DistTensor
from sot_runtime._native import _frames
from sot_runtime._where import Where

if TYPE_CHECKING:
    from .routes import Source

_PRINTABLE = (type(None), bool, int, float, complex, str, bytes)
_HIDDEN_STEPS = ("__dict__", "__code__", "__globals__", "contents", "keys", "parts")
_LAYOUTS = {"C": "C order", "F": "Fortran order", "unusable": "unaligned or byte-swapped"}


class Assumed(NamedTuple):
    """A guard while it is being translated."""

    guard: guards.GuardNodeBase
    aspect: str
    sources: Sequence[Source]
    where: Where | None


class Subject(NamedTuple):
    name: str
    node: guards.ExprNodeBase
    was: str


class Assumption(NamedTuple):
    guard: guards.GuardNodeBase
    aspect: str
    subjects: tuple[Subject, ...]
    where: Where | None


class Miss(NamedTuple):
    """An assumption that a call did not meet."""

    aspect: str
    subject: str
    was: str
    now: str
    where: Where | None


def _brief(value: Any) -> str:
    cls = type(value)
    if value is guards.MISSING or value is _frames.NULL:
        return "undefined"
    if cls is int and value.bit_length() > 63:
        return "an int too large for int64"
    if cls in _PRINTABLE:
        return reprlib.repr(value)
    if cls is tuple:
        return f"({', '.join([*map(_brief, value[:6]), *['...'] * (len(value) > 6)])})"
    if cls is CodeType:
        return f"{value.co_name} of line {value.co_firstlineno}"
    if issubclass(cls, np.dtype) or (issubclass(cls, np.generic) and cls.__module__ == "numpy"):
        return str(value)
    if issubclass(cls, type):
        return f"class {_class_name(value)}"
    if cls in (FunctionType, ModuleType, np.ufunc, type(len)):
        return str(getattr(value, "__name__", "a module"))
    return f"a {_class_name(cls)}"


def _class_name(cls: type) -> str:
    return str(vars(type)["__name__"].__get__(cls))  # a metaclass could compute it


def _describe(aspect: str, value: Any) -> str:
    if aspect == "class" and not (type(value) is int and value.bit_length() > 63):
        return _class_name(type(value))
    if aspect == "length" and type(value) in (tuple, list, dict):
        return str(len(value))
    if type(value) is np.ndarray and aspect == "layout":
        return _LAYOUTS.get(guards.array_layout(value), "strided")
    if type(value) is np.ndarray and aspect in ("dtype", "shape"):
        return value.dtype.name if aspect == "dtype" else str(value.shape)
    if issubclass(type(value), DistTensor) and aspect == "sharding":
        return f"{value.sharding}, in blocks of {value.local_shape}"
    return _brief(value)


def _name(source: Source, sources: Mapping[Hashable, Source]) -> str:
    """The expression that the user would write."""
    is_fixed = isinstance(source.path[0], tuple) and source.path[0][0] == "object"
    split = 1 if is_fixed else 2
    root = sources[source.path[:split]]
    if not is_fixed:
        name = root.node.stringify().replace("<stack>", "a value in mid-expression")
    else:
        name = "" if type(root.example) is dict else _brief(root.example).removeprefix("class ")
    is_namespace = not name
    steps = source.path[split:]
    for at, step in enumerate(steps):
        if isinstance(step, tuple):
            key = step[1]
            is_variable = is_namespace and type(key) is str
            name += f"{'.' * bool(name)}{key}" if is_variable else f"[{_brief(key)}]"
        elif isinstance(step, int) and at and steps[at - 1] == "__closure__":
            function = sources[source.path[: split + at - 1]].example
            name = function.__code__.co_freevars[step]
        elif isinstance(step, int):
            name += f"[{step}]"
        elif step not in _HIDDEN_STEPS:
            name += f".{step}"
        is_namespace = step == "__dict__"
    return name or "the globals"


def describe_all(assumed: Iterable[Assumed], sources: Iterable[Source]) -> list[Assumption]:
    by_path: dict[Hashable, Source] = {source.path: source for source in sources}
    described = []
    for guard, aspect, about, where in assumed:
        if about and about[0].path[-1] in ("keys", "__code__"):
            aspect = "keys" if about[0].path[-1] == "keys" else "code"
        aspect = "class" if aspect == "range" else aspect  # of ints: it checks their class too
        subjects = [Subject(_name(s, by_path), s.node, _describe(aspect, s.example)) for s in about]
        described.append(Assumption(guard, aspect, tuple(subjects), where))
    return described


def _now(aspect: str, subject: Subject, frame: guards.FrameProxy) -> str:
    try:
        return _describe(aspect, subject.node.eval(frame))
    except (AttributeError, LookupError, TypeError):
        return "undefined"


def first_miss(assumptions: Sequence[Assumption], slots: Sequence[Any]) -> Miss | None:
    """The first assumption that these values break. With none, NumPy's error state has changed."""
    frame = guards.FrameProxy.from_slots(slots)
    for guard, aspect, subjects, where in assumptions:
        if guards.GuardTree([[guard]]).lookup(frame) is None:
            names = " and ".join(subject.name for subject in subjects)
            was = " and ".join(subject.was for subject in subjects)
            now = " and ".join(_now(aspect, subject, frame) for subject in subjects)
            return Miss(aspect, names, was, now, where)
    return None
