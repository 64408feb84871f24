"""Calls: by a rule, inside the graph, inlined, or not at all."""

from __future__ import annotations

import functools
import inspect
import operator
from abc import ABCMeta
from collections.abc import Mapping, Sequence
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from sot_runtime._decode import Code, decode, suspends
from sot_runtime._native import _frames
from sot_runtime._where import is_library

from ..core import in_graph, library, standard_library
from ..core.contents import element_of
from ..core.kinds import is_named_tuple
from ..core.recipes import CONFIGURED_CALLABLES
from ..core.registry import FUNCTIONS, METHODS, Result
from ..core.state import Frame
from ..core.stops import Break, Raises, Restart, Unsupported
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    NULL,
    Composite,
    Const,
    Cursor,
    Record,
    Ref,
    Traced,
    Unread,
    Value,
    is_none,
    is_tuple,
    tuple_of,
)
from . import containers, generators, polyfills
from .exception_objects import is_simple_exception, is_virtual_exception, new_exception, set_field

MAX_INLINE_DEPTH = 48
_HEAP_TYPE = 1 << 9
_MAX_RECURSION_DEPTH, _MAX_RECURSIVE_CALLS = 20, 100
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE
_INHERITED_METHODS = frozenset(
    """__contains__ __delitem__ __getitem__ __len__ __setitem__ append clear get insert items keys
    pop setdefault values""".split()  # noqa: SIM905
)
_UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")


def class_attribute(t: Tracer, cls: type, name: str) -> Value:
    """What `cls` or a base holds under `name`, read, or NULL."""
    found = t.read(t.inputs.class_attribute(cls, name))
    is_data = found is not NULL and not t.holds(found, FunctionType)
    t.shared_reads += bool(is_data and cls.__flags__ & _HEAP_TYPE)
    return found


def user_hook(t: Tracer, owner: Value, name: str) -> Value | None:
    """The special method `name` of an instance, if it is written in Python."""
    is_instance = isinstance(owner, Ref) and t.record(owner).cls not in (list, dict, Cursor)
    if not (is_instance or (is_tuple(owner) and owner.cls is not tuple)):
        return None
    hook = class_attribute(t, t.class_of(owner), name)
    return hook if t.holds(hook, FunctionType) or t.holds(hook, _frames.JitFunction) else None


def has_own_class(t: Tracer, cls: type) -> bool:
    """False for proxies and mocks, whose `__class__` claims another."""
    if not cls.__flags__ & _HEAP_TYPE:
        return True
    found = t.inputs.class_attribute(cls, "__class__")
    return (
        isinstance(found, Unread)
        and t.inputs.require_identity(found.symbol) is vars(object)["__class__"]
    )


def polyfill(t: Tracer, function: object, /, *args: Value, **kwargs: Value) -> Result:
    return call(t, t.inputs.fixed(function), args, kwargs)


def is_placeholder(t: Tracer, value: Value) -> bool:
    """Whether this leaves a gap among the arguments of a `partial`, as one can from 3.14."""
    if not hasattr(functools, "Placeholder"):
        return False
    cls = type(functools.Placeholder)
    if isinstance(value, Unread) and type(t.inputs.example(value.symbol)) is not cls:
        t.inputs.require_not_of_class(value.symbol, cls)
        return False
    return isinstance(value, Unread | Ref) and t.class_of(value) is cls


def _call_configured(
    t: Tracer, callee: Composite, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Result:
    first, rest, named = callee.parts
    rest, table = t.read(rest), t.read(named)
    assert isinstance(rest, Composite) and isinstance(table, Ref)
    if callee.cls is functools.partial:
        if any(is_placeholder(t, part) for part in rest.parts):
            raise _opaque("a partial with a Placeholder")
        return call(
            t, first, [*rest.parts, *args], {**containers.all_entries(t, t.record(table)), **kwargs}
        )
    if len(args) != 1 or kwargs:
        raise Raises
    given = tuple_of(first, *rest.parts)
    if callee.cls is operator.methodcaller:
        return polyfill(t, polyfills.call_method, given, table, args[0])
    getter = polyfills.get_items if callee.cls is operator.itemgetter else polyfills.get_attributes
    return polyfill(t, getter, given, args[0])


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
    if isinstance(callee, Composite) and callee.cls in CONFIGURED_CALLABLES:
        return _call_configured(t, callee, args, kwargs)
    cls = t.class_of(callee)
    if not isinstance(callee, Ref):
        raise _opaque(f"a {cls.__name__}")
    record = t.record(callee)
    symbol = record.symbol if record.external else None
    if cls is FunctionType and symbol is not None and id(t.inputs.example(symbol)) in FUNCTIONS:
        return _call_known(t, t.inputs.require_identity(symbol), args, kwargs)
    if cls is FunctionType:
        return _inline(t, callee, args, kwargs)
    if cls is _frames.JitFunction and symbol is not None:
        is_for_gpu = t.inputs.require_value(t.inputs.attribute(symbol, "_insists").symbol)
        if is_for_gpu and not t.experience.on_gpu:
            raise Break("opaque-call", "the function that is called runs on a GPU")
        return call(t, t.inputs.attribute(symbol, "_function"), args, kwargs)
    if cls is functools.partial and symbol is not None:
        parts = tuple(t.inputs.attribute(symbol, name) for name in ("func", "args", "keywords"))
        if is_tuple(t.read(parts[1])):
            return _call_configured(t, Composite(cls, parts), args, kwargs)
    if cls is BuiltinMethodType and symbol is not None:
        raise _opaque(f"{t.inputs.example(symbol).__qualname__}()")
    hook = class_attribute(t, cls, "__call__")
    if not (t.holds(hook, FunctionType) or t.holds(hook, _frames.JitFunction)):
        raise _opaque(f"a {cls.__name__}")
    return call(t, hook, [callee, *args], kwargs)


def _call_known(
    t: Tracer, function: object, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Result:
    rule, operands = FUNCTIONS.get(id(function)), args
    if rule is None and type(function) is np.ufunc:
        rule, operands = METHODS.get((np.ufunc, "__call__")), [Const(function), *args]
    heap = t.state.heap
    if rule is not None and (result := rule(t, operands, kwargs)) is not None:
        return result
    t.state.heap = heap  # a rule that declines may have stepped an iterator
    if isinstance(function, MethodDescriptorType | WrapperDescriptorType) and args:
        if (result := _call_unbound(t, function, args, kwargs)) is not None:
            return result
    elif library.is_pure(function):
        return in_graph.call(t, function, *args, **kwargs)
    if isinstance(function, FunctionType) and standard_library.is_worth_inlining(
        function.__globals__
    ):
        return _inline(t, t.inputs.function(function), args, kwargs)
    if isinstance(function, type) and (made := _instantiate(t, function, args, kwargs)):
        return made
    raise _opaque(f"{getattr(function, '__qualname__', type(function).__name__)}()")


def _call_unbound(
    t: Tracer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Result | None:
    """A method of a builtin class, taken from the class or through `super`."""
    owner, name, receiver = function.__objclass__, function.__name__, t.read(args[0])
    cls = t.class_of(receiver)
    if not issubclass(cls, owner):
        raise Raises
    if name == "__init__" and isinstance(receiver, Ref) and not kwargs:
        if owner is object and len(args) == 1:
            return NONE
        if issubclass(owner, BaseException) and is_virtual_exception(t, receiver):
            set_field(t, receiver, "args", tuple_of(*args[1:]))
            return NONE
    if cls is owner and not name.startswith("_"):
        return call_method(t, receiver, name, args[1:], kwargs)
    # Nothing is noted of what a subclass of list or dict holds, so its base can be left to work.
    if cls is owner or owner not in (list, dict) or name not in _INHERITED_METHODS:
        return None
    if class_attribute(t, cls, "__missing__") is not NULL:
        return None
    in_graph.require_plain(t, f"{name}()", [*args[1:], *kwargs.values()])
    return element_of(t, t.call(Const(function), args, kwargs), receiver)


def call_method(
    t: Tracer, receiver: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Result:
    """Call a method of a builtin or NumPy class."""
    receiver = t.read(receiver)
    cls = t.class_of(receiver)
    rule = METHODS.get((tuple if issubclass(cls, tuple) else cls, name))
    heap = t.state.heap
    try:
        if rule is not None and (result := rule(t, [receiver, *args], kwargs)) is not None:
            return result
    except Break as stop:
        if cls is not dict or isinstance(stop, Unsupported):
            raise
    t.state.heap = heap  # a rule that declines may have stepped an iterator
    if isinstance(receiver, Ref) and cls is dict and not kwargs:
        if (result := containers.dict_in_graph(t, receiver, name, args)) is not None:
            return result
        pure = False
    elif isinstance(receiver, Ref):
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
    is_exception = is_simple_exception(cls)
    if t.inputs.require_identity(allocator.symbol) is not object.__new__ and not is_exception:
        return None
    if class_attribute(t, cls, "__del__") is not NULL:
        return None
    if (
        isinstance(initialiser, Ref)
        and t.holds(initialiser, FunctionType)
        and t.record(initialiser).static[0] in t.experience.bad_initialisers
    ):
        return None
    instance = new_exception(t, cls, args) if is_exception else t.allocate(Record(cls))
    if not isinstance(initialiser, Ref) or not t.holds(initialiser, FunctionType):
        only_keeps_args = is_exception and isinstance(initialiser, Const)
        return instance if not kwargs and (only_keeps_args or (is_default and not args)) else None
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


def _inline(t: Tracer, function: Ref, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Result:
    original, namespace = t.record(function).static
    name = f"{original.co_qualname}()"
    if original.co_flags & _ASYNCHRONOUS:
        raise Break("coroutine", f"{name} is asynchronous, so CPython runs it")
    if t.experience.recursive and decode(original).original in t.experience.recursive:
        raise Break("recursion", f"{name} is recursive, to a depth that is not known or not small")
    if not standard_library.is_worth_inlining(namespace):
        raise _opaque(name)
    is_own = "__sot_hidden__" in namespace or str(namespace.get("__name__")).startswith("numpy")
    if not (t.experience.inlines_libraries or is_own) and is_library(original.co_filename):
        raise _opaque(name)
    code = decode(original)
    if not code.understood:
        raise Break("unsupported-code", f"{name} uses a statement that is not compiled")
    if len(t.state.callers) >= MAX_INLINE_DEPTH:
        raise Break("call-depth", f"calls are nested more than {MAX_INLINE_DEPTH} deep")
    parameters = _bind(t, function, original, args, kwargs)
    if any(frame.code is code and not frame.is_hidden for frame in t.state.frames):
        parameters = _recurse(t, code, parameters)
    frame = new_frame(t, function, code, parameters)
    return generators.create(t, frame) if suspends(original) else frame


def _recurse(t: Tracer, code: Code, parameters: list[Value]) -> list[Value]:
    """Recursion is inlined in the hope that known ints or Python structure will end it."""
    t.recursive_calls += 1
    depth = sum(frame.code is code for frame in t.state.frames)
    if t.recursive_calls > _MAX_RECURSIVE_CALLS or depth > _MAX_RECURSION_DEPTH:
        t.experience.recursive.add(code.original)
        raise Restart
    read = [t.read(value) if isinstance(value, Unread) else value for value in parameters]
    ints = [isinstance(value, Traced) and value.type.value is not None for value in read]
    return [
        (is_int and t.specialise(value)) or value for value, is_int in zip(read, ints, strict=True)
    ]
