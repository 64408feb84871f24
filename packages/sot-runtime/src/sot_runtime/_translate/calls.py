"""Calls: by a rule, inside the graph, inlined, or not at all."""

from __future__ import annotations

import functools
import inspect
from abc import ABCMeta
from collections.abc import Mapping, Sequence
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType

import numpy as np

from sot_runtime._decode import Code, decode, suspends
from sot_runtime._native import _frames

from . import containers, in_graph, library, standard_library
from .kinds import is_named_tuple
from .registry import FUNCTIONS, METHODS, Result
from .state import Frame
from .stops import Break, Raises, Restart
from .tracer import Tracer
from .values import NULL, Composite, Const, Record, Ref, Unread, Value, is_none, tuple_of

MAX_INLINE_DEPTH = 48
_UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")


def class_attribute(t: Tracer, cls: type, name: str) -> Value:
    """What `cls` or a base holds under `name`, read, or NULL."""
    return t.read(t.inputs.class_attribute(cls, name))


def is_generated(t: Tracer, function: Value) -> bool:
    """Whether `function` is one of those that `namedtuple` gives each class."""
    function = t.read(function)
    if not isinstance(function, Ref) or not t.holds(function, FunctionType):
        return False
    module = str(t.record(function).static[1].get("__name__"))
    return module == "collections" or module.startswith("namedtuple_")


def _opaque(name: str) -> Break:
    return Break("opaque-call", f"what {name} reads and writes cannot be seen")


def call(t: Tracer, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Result:
    callee = t.read(callee)
    if isinstance(callee, Const):
        return _call_known(t, callee.value, args, kwargs)
    if isinstance(callee, Composite) and callee.cls is MethodType:
        return call(t, callee.parts[0], [callee.parts[1], *args], kwargs)
    if isinstance(callee, Composite) and callee.cls is BuiltinMethodType:
        return call_method(t, callee.parts[0], callee.name, args, kwargs)
    cls = t.class_of(callee)
    if not isinstance(callee, Ref):
        raise _opaque(f"a {cls.__name__}")
    if cls is FunctionType:
        return _inline(t, callee, args, kwargs)
    symbol = t.record(callee).symbol
    if cls is _frames.JitFunction and symbol is not None:
        return call(t, t.inputs.attribute(symbol, "_function"), args, kwargs)
    if cls is functools.partial and symbol is not None:
        function, first, named = (
            t.inputs.attribute(symbol, n) for n in ("func", "args", "keywords")
        )
        leading = t.read(first)
        if isinstance(leading, Composite):
            entries = containers.all_entries(t, t.record(containers.external(t, named)))
            return call(t, function, [*leading.parts, *args], {**entries, **kwargs})
    hook = class_attribute(t, cls, "__call__")
    if not t.holds(hook, FunctionType):
        raise _opaque(f"a {cls.__name__}")
    return call(t, hook, [callee, *args], kwargs)


def _call_known(
    t: Tracer, function: object, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Result:
    rule = FUNCTIONS.get(id(function))
    heap = t.state.heap
    if rule is not None and (result := rule(t, args, kwargs)) is not None:
        return result
    t.state.heap = heap  # a rule that declines may have stepped an iterator
    if library.is_pure(function):
        return in_graph.call(t, function, *args, **kwargs)
    if isinstance(function, type) and (made := _instantiate(t, function, args, kwargs)):
        return made
    raise _opaque(f"{getattr(function, '__qualname__', type(function).__name__)}()")


def call_method(
    t: Tracer, receiver: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Result:
    """Call a method of a builtin or NumPy class."""
    receiver = t.read(receiver)
    cls = t.class_of(receiver)
    rule = METHODS.get((tuple if issubclass(cls, tuple) else cls, name))
    heap = t.state.heap
    if rule is not None and (result := rule(t, [receiver, *args], kwargs)) is not None:
        return result
    t.state.heap = heap
    if isinstance(receiver, Ref):
        pure = cls is list and name in ("index", "count")
    else:
        pure = name in _UFUNC_METHODS if cls is np.ufunc else library.is_pure_method(name)
    if not pure:
        raise _opaque(f"{cls.__name__}.{name}()")
    return in_graph.call_method(t, receiver, name, args, kwargs)


def _instantiate(
    t: Tracer, cls: type, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Result | None:
    if type(cls) not in (type, ABCMeta) or inspect.isabstract(cls):
        return None
    allocator, initialiser = (
        t.inputs.class_attribute(cls, "__new__"),
        class_attribute(t, cls, "__init__"),
    )
    assert isinstance(allocator, Unread)
    is_default = isinstance(initialiser, Const) and initialiser.value is object.__init__
    if is_named_tuple(cls) and t.inputs.require_class(allocator.symbol) is staticmethod:
        function = t.read(t.inputs.attribute(allocator.symbol, "__func__"))
        if not (is_default and isinstance(function, Ref) and is_generated(t, function)):
            return None
        code = t.record(function).static[0]
        return Composite(cls, tuple(_bind(t, function, code, [Const(cls), *args], kwargs)[1:]))
    if t.inputs.require_identity(allocator.symbol) is not object.__new__:
        return None
    if class_attribute(t, cls, "__del__") is not NULL:
        return None
    if is_default:
        return None if args or kwargs else t.allocate(Record(cls))
    if not isinstance(initialiser, Ref) or not t.holds(initialiser, FunctionType):
        return None
    instance = t.allocate(Record(cls))
    frame = _inline(t, initialiser, [instance, *args], kwargs)
    # The caller holds the instance meanwhile, and drops what `__init__` returns.
    t.state.push(instance)
    t.state.frame = t.state.frame._replace(discards=True)
    return frame


def _default(t: Tracer, function: Ref, code: CodeType, slot: int) -> Value:
    if slot >= code.co_argcount:
        table = t.read(containers.get_entry(t, function, "__kwdefaults__"))
        is_table = isinstance(table, Ref) and t.holds(table, dict)
        return containers.get_entry(t, table, code.co_varnames[slot]) if is_table else NULL  # type: ignore[arg-type]
    defaults = t.read(containers.get_entry(t, function, "__defaults__"))
    parts = defaults.parts if isinstance(defaults, Composite) else ()
    return parts[slot - code.co_argcount] if code.co_argcount - slot <= len(parts) else NULL


def _bind(
    t: Tracer, function: Ref, code: CodeType, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> list[Value]:
    """The parameters' values. A call that does not fit is left to CPython, which raises."""
    positional, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    slots: list[Value] = list(args[:positional])
    slots += [NULL] * (named - len(slots))
    by_name = {code.co_varnames[slot]: slot for slot in range(code.co_posonlyargcount, named)}
    extra = {}
    for name, value in kwargs.items():
        if name not in by_name:
            extra[name] = value
        elif slots[by_name[name]] is NULL:
            slots[by_name[name]] = value
        else:
            raise Raises
    for slot in range(named):
        if slots[slot] is NULL:
            slots[slot] = _default(t, function, code, slot)
    starred, double_starred = (
        code.co_flags & inspect.CO_VARARGS,
        code.co_flags & inspect.CO_VARKEYWORDS,
    )
    if NULL in slots or (args[positional:] and not starred) or (extra and not double_starred):
        raise Raises
    if starred:
        slots.append(tuple_of(*args[positional:]))
    if double_starred:
        slots.append(containers.new_dict(t, extra))
    return slots


def new_frame(t: Tracer, function: Ref, code: Code, parameters: Sequence[Value]) -> Frame:
    """The frame of a call, as CPython's prologue leaves it."""
    slots = [*parameters, *[NULL] * (code.slots.first_free - len(parameters))]
    for slot in code.slots.cells:
        slots[slot] = t.allocate(Record(CellType, {"cell_contents": slots[slot]}))
    if len(code.slots.names) > len(slots):
        closure = t.read(containers.get_entry(t, function, "__closure__"))
        assert isinstance(closure, Composite) and not is_none(closure)
        slots += closure.parts
    return Frame(code, t.record(function).static[1], 0, tuple(slots))


def _inline(t: Tracer, function: Ref, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Frame:
    original, namespace = t.record(function).static
    name = f"{original.co_qualname}()"
    if suspends(original):
        raise Break("generator", f"{name} is a generator, which CPython runs")
    if original in t.experience.recursive:
        raise Break("recursion", f"{name} is recursive")
    if not standard_library.is_worth_inlining(namespace):
        raise _opaque(name)
    code = decode(original)
    if not code.understood:
        raise Break("unsupported-code", f"{name} uses a statement that is not compiled")
    if any(frame.code is code for frame in t.state.frames) and not _wraps(t, code):
        t.experience.recursive.add(original)
        raise Restart
    if len(t.state.callers) >= MAX_INLINE_DEPTH:
        raise Break("call-depth", f"calls are nested more than {MAX_INLINE_DEPTH} deep")
    return new_frame(t, function, code, _bind(t, function, original, args, kwargs))


def _wraps(t: Tracer, code: Code) -> bool:
    """Whether a second entry may be another closure of the same code, as with nested decorators."""
    is_closure = code.slots.first_free < len(code.slots.names)
    return is_closure and sum(frame.code is code for frame in t.state.frames) < 3
