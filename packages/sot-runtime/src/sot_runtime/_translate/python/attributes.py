"""Reading and writing attributes, by Python's rules of look-up."""

from __future__ import annotations

import math
import sys
import threading
from enum import Enum
from types import (
    BuiltinMethodType,
    DynamicClassAttribute,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from sot_guards import MISSING
from sot_runtime._decode import is_lazy_import
from sot_runtime._native import _frames

from ..arrays import array_attributes
from ..core import in_graph, library
from ..core.complex_values import is_complex
from ..core.kinds import is_named_tuple, is_numpy_class, is_plain_class
from ..core.registry import Result, translates
from ..core.routes import class_entry
from ..core.stops import Break, Raises
from ..core.tracer import Tracer
from ..core.values import (
    BOOL,
    NONE,
    NULL,
    TRUE,
    Composite,
    Const,
    Cursor,
    Opaque,
    Ref,
    Traced,
    Unread,
    Value,
    constant,
)
from . import complex_rules, containers, polyfills
from .calls import call, class_attribute, has_own_class, is_generated, polyfill
from .exception_objects import FIELDS, is_virtual_exception, set_field
from .python_methods import FROM_KEYS

_METHOD_TYPES = (MethodDescriptorType, WrapperDescriptorType)
_BINDS_LIKE_A_FUNCTION = (FunctionType, _frames.JitFunction, *_METHOD_TYPES)
_LAZY_IN_NUMPY = ("char", "dtypes", "exceptions", "fft", "polynomial", "random", "strings")
_CONSTANT_MODULES = (math, np)
_CLASS_NAMES = ("__name__", "__qualname__", "__module__", "__doc__")
_FUNCTION_FIELDS = (*_CLASS_NAMES, "__defaults__", "__kwdefaults__")
_ENUM_FIELDS = {"Enum.name": "_name_", "Enum.value": "_value_"}
# These have no look-up of their own.
_ORDINARY_BASES = (object, SimpleNamespace, list, dict, int, float, str, tuple)


def _unseen(cls: type, name: str) -> Break:
    return Break("opaque-attribute", f"{cls.__name__}.{name} is looked up by code that is not seen")


def _builtin_method(owner: Value, name: str) -> Composite:
    return Composite(BuiltinMethodType, (owner,), name)


def _uses_default(t: Tracer, cls: type, hook: str) -> bool:
    found = class_attribute(t, cls, hook)
    owner = getattr(found.value, "__objclass__", None) if isinstance(found, Const) else None
    return owner in _ORDINARY_BASES or (
        isinstance(owner, type)
        and issubclass(owner, BaseException)
        and owner.__module__ == "builtins"
    )


def _of_module(t: Tracer, module: ModuleType, name: str) -> Value:
    is_ours = module is sys.modules[__name__.partition(".")[0]] and name in module.__all__
    if is_ours or (module is np and name in _LAZY_IN_NUMPY):
        getattr(module, name)  # loads a submodule, which has no other effect
    found = containers.get_entry(t, containers.external(t, t.inputs.fixed(vars(module))), name)
    if isinstance(found, Unread) and is_lazy_import(t.inputs.example(found.symbol)):
        t.inputs.require_class(found.symbol)
        found = NULL
    if found is NULL:
        raise _unseen(ModuleType, name)
    is_float = isinstance(found, Unread) and type(t.inputs.example(found.symbol)) is float
    if isinstance(found, Unread) and is_float and module in _CONSTANT_MODULES:
        t.shared_reads -= 1
        return Const(t.inputs.require_identity(found.symbol))
    return found


def _bind(t: Tracer, found: Value, instance: Value | None, cls: type) -> Result | None:
    """Apply the descriptor protocol to what a class holds. None if that needs CPython."""
    if not isinstance(found, Unread):
        return found
    kind = t.inputs.require_class(found.symbol)
    if kind in _BINDS_LIKE_A_FUNCTION:
        return found if instance is None else Composite(MethodType, (found, instance))
    if kind is staticmethod:
        return t.inputs.attribute(found.symbol, "__func__")
    if kind is classmethod:
        function = t.inputs.attribute(found.symbol, "__func__")
        # Up to 3.12, it would pass the look-up on to a property or another descriptor.
        is_plain = t.inputs.require_class(function.symbol) in _BINDS_LIKE_A_FUNCTION
        return Composite(MethodType, (function, Const(cls))) if is_plain else None
    if kind is property and instance is not None:
        return call(t, t.inputs.attribute(found.symbol, "fget"), [instance], {})
    if (
        issubclass(kind, DynamicClassAttribute)
        and isinstance(instance, Ref)
        and issubclass(cls, Enum)
    ):
        getter = t.inputs.attribute(found.symbol, "fget").symbol
        name = getattr(t.inputs.require_identity(getter), "__qualname__", None)
        return _of_instance(t, instance, _ENUM_FIELDS[name]) if name in _ENUM_FIELDS else None
    return found if class_entry(kind, "__get__") is MISSING else None


def _is_slot(t: Tracer, cls: type, name: str, found: Value) -> bool:
    """Whether a class holds one of its `__slots__` under its own name, by which records keep it."""
    if not isinstance(found, Unread):
        return False
    if t.inputs.require_class(found.symbol) is not MemberDescriptorType:
        return False
    member = t.inputs.require_identity(found.symbol)
    owner = member.__objclass__
    return member.__name__ == name and owner in cls.__mro__ and "__slots__" in vars(owner)


def _storage(t: Tracer, ref: Ref, is_slot: bool = False) -> Ref | None:
    """Where an instance keeps an attribute: in its own record, in its dict, or nowhere."""
    record = t.record(ref)
    if is_slot:
        return ref
    if not record.cls.__dictoffset__:
        return None
    if record.external and record.symbol is not None:
        return containers.instance_dict(t, record.symbol)
    return ref


def _is_data_descriptor(t: Tracer, found: Value) -> bool:
    if not isinstance(found, Unread):
        return False
    kind = t.inputs.require_class(found.symbol)
    return any(class_entry(kind, hook) is not MISSING for hook in ("__set__", "__delete__"))


def _of_function(t: Tracer, ref: Ref, name: str) -> Value:
    record = t.record(ref)
    if record.external and name in _FUNCTION_FIELDS:
        return containers.get_entry(t, ref, name)
    if class_entry(FunctionType, name) is not MISSING or (record.symbol and not record.external):
        raise _unseen(FunctionType, name)
    storage = _storage(t, ref) if record.external else None
    return NULL if storage is None else containers.get_entry(t, storage, name)


def _of_super(t: Tracer, proxy: Composite, name: str) -> Result:
    owner, instance = proxy.parts
    assert isinstance(owner, Const)
    cls = instance.value if isinstance(instance, Const) else t.class_of(instance)
    order = t.inputs.require_identity(
        t.inputs.attribute(t.inputs.fixed(cls).symbol, "__mro__").symbol
    )
    for base in order[order.index(owner.value) + 1 :]:
        found = t.inputs.class_attribute(base, name)
        if name in vars(base):
            bound = _bind(t, found, None if isinstance(instance, Const) else instance, cls)
            if bound is not None:
                return bound
            break
        if isinstance(found, Unread):  # so that it is noticed if this base gets one of its own
            t.inputs.require_identity(found.symbol)
    raise _unseen(super, name)


def _of_instance(t: Tracer, ref: Ref, name: str) -> Result:
    cls = t.record(ref).cls
    if cls is FunctionType:
        return _of_function(t, ref, name)
    if not _uses_default(t, cls, "__getattribute__"):
        raise _unseen(cls, name)
    if is_virtual_exception(t, ref) and name in FIELDS:
        return t.record(ref).entries[name]
    if is_virtual_exception(t, ref) and name == "value" and issubclass(cls, StopIteration):
        args = t.record(ref).entries["args"]
        return (*args.parts, NONE)[0] if isinstance(args, Composite) else NONE
    found = t.inputs.class_attribute(cls, name)
    is_slot = _is_slot(t, cls, name, found)
    if is_slot or not _is_data_descriptor(t, found):
        storage = _storage(t, ref, is_slot)
        own = NULL if storage is None else containers.get_entry(t, storage, name)
        if own is not NULL:
            return own
        if found is NULL or is_slot:
            fallback = t.inputs.class_attribute(cls, "__getattr__")
            return NULL if fallback is NULL else call(t, fallback, [ref, Const(name)], {})
    elif (fallback := t.inputs.class_attribute(cls, "__getattr__")) is not NULL:
        assert isinstance(found, Unread)
        if t.inputs.require_class(found.symbol) is property:
            getter = t.inputs.attribute(found.symbol, "fget")
            return polyfill(t, polyfills.with_fallback, getter, fallback, ref, Const(name))
    if (bound := _bind(t, found, ref, cls)) is None:
        raise _unseen(cls, name)
    return bound


def _of_class(t: Tracer, cls: type, name: str) -> Result:
    if name in _CLASS_NAMES and class_entry(type(cls), name) is vars(type)[name]:
        return t.inputs.attribute(t.inputs.fixed(cls).symbol, name)
    if (
        hasattr(class_entry(type(cls), name), "__set__")
        or class_entry(type(cls), "__getattribute__") is not type.__getattribute__
    ):
        raise _unseen(cls, name)
    if cls is dict and name == "fromkeys":
        return Const(FROM_KEYS)
    found = t.inputs.class_attribute(cls, name)
    if found is NULL and class_entry(type(cls), name) is class_entry(type(cls), "__getattr__"):
        return NULL
    if found is NULL or (bound := _bind(t, found, None, cls)) is None:
        raise _unseen(cls, name)
    return bound


def _of_plain(t: Tracer, owner: Value, cls: type, name: str) -> Value:
    """An attribute of a builtin or NumPy object, whose class cannot be changed."""
    entry = class_entry(cls, name)
    if entry is MISSING and not cls.__dictoffset__ and cls is not threading.local:
        return NULL
    if callable(entry) and not isinstance(entry, type):
        return _builtin_method(owner, name)
    if found := array_attributes.get(t, owner, name):
        return found
    if is_complex(owner) and name in ("real", "imag"):
        return complex_rules.part_of(t, owner, name)
    if isinstance(owner, Composite) and name in ("start", "stop", "step"):
        return owner.parts[("start", "stop", "step").index(name)]
    if isinstance(owner, Const):
        if (found_now := getattr(owner.value, name, MISSING)) is MISSING:
            return NULL
        if is_plain_class(type(found_now)) or library.is_fixture(found_now):
            return constant(found_now)
    if isinstance(owner, Ref):
        raise _unseen(cls, name)
    return in_graph.call(t, getattr, owner, Const(name))


def _of_named_tuple(t: Tracer, owner: Composite, name: str) -> Result:
    fields: Any = getattr(owner.cls, "_fields", ())
    found = t.inputs.class_attribute(owner.cls, name)
    kind = t.inputs.require_class(found.symbol) if isinstance(found, Unread) else object
    if name in fields and kind.__name__ == "_tuplegetter":
        part: Value = owner.parts[fields.index(name)]
        return part
    if name == "_replace" and is_generated(t, found):
        return _builtin_method(owner, name)
    if (bound := _bind(t, found, owner, owner.cls)) is None:
        raise _unseen(owner.cls, name)
    return bound


def look_up(t: Tracer, owner: Value, name: str) -> Result:
    """`owner.name`, or NULL if there is no such attribute."""
    owner = t.untag(t.read(owner))
    cls = t.class_of(owner)
    if name == "__class__" and has_own_class(t, cls):
        return Const(cls)
    if isinstance(owner, Const) and cls is ModuleType:
        return _of_module(t, owner.value, name)
    if isinstance(owner, Const) and isinstance(owner.value, type):
        return _of_class(t, owner.value, name)
    if isinstance(owner, Composite) and is_named_tuple(cls):
        return _of_named_tuple(t, owner, name)
    if isinstance(owner, Composite) and cls is super:
        return _of_super(t, owner, name)
    if cls is Cursor:
        raise _unseen(type(iter(())), name)
    if isinstance(owner, Ref) and cls not in (list, dict, GeneratorType):
        return _of_instance(t, owner, name)
    if isinstance(owner, Ref | Traced | Opaque) or is_plain_class(cls) or cls in (tuple, np.ufunc):
        return _of_plain(t, owner, cls, name)
    raise _unseen(cls, name)


def _name(t: Tracer, name: Value) -> str | None:
    known = t.specialise(name)
    return known.value if known is not None and type(known.value) is str else None


@translates(getattr, lazy=True)
def _getattr(t: Tracer, owner: Value, name: Value, default: Value = NULL, /) -> Result | None:
    if (text := _name(t, name)) is None:
        return None
    if default is not NULL and t.class_of(owner) is threading.local:
        return in_graph.call(t, getattr, owner, name, default)
    found = look_up(t, owner, text)
    if default is not NULL and (not isinstance(found, Value) or t.expected):
        # The code that computes it may raise AttributeError.
        return polyfill(t, polyfills.attribute_or, owner, Const(text), default)
    if found is NULL and default is NULL:
        raise Raises
    return default if found is NULL else found


@translates(hasattr)
def _hasattr(t: Tracer, owner: Value, name: Value, /) -> Result | None:
    if (text := _name(t, name)) is None:
        return None
    if t.class_of(owner) is threading.local:
        return in_graph.certain(t, hasattr, BOOL, owner, name)
    found = look_up(t, owner, text)
    if isinstance(found, Value) and not t.expected:
        return Const(found is not NULL)
    return polyfill(t, polyfills.has_attribute, owner, Const(text))


@translates(delattr)
def _delattr(t: Tracer, owner: Value, name: Value, /) -> Value | None:
    if not isinstance(owner, Ref) or (text := _name(t, name)) is None:
        return None
    cls = t.record(owner).cls
    if not _uses_default(t, cls, "__delattr__") or t.inputs.class_attribute(cls, text) is not NULL:
        return None
    if (storage := _storage(t, owner)) is None or cls in (FunctionType, Cursor):
        return None
    containers.delete_entry(t, storage, text)
    return NONE


@translates(object.__setattr__, lazy=True)
def _set_directly(t: Tracer, owner: Value, name: Value, value: Value, /) -> Result | None:
    owner, text = t.read(owner), _name(t, name)
    if not isinstance(owner, Ref) or text is None:
        return None
    cls = t.record(owner).cls
    if cls in (FunctionType, Cursor, GeneratorType) or is_numpy_class(cls):
        return None
    if is_virtual_exception(t, owner) and text in FIELDS[1:]:
        set_field(t, owner, text, value)
        if text == "__cause__":
            set_field(t, owner, "__suppress_context__", TRUE)
        return NONE
    found = t.inputs.class_attribute(cls, text)
    is_slot = _is_slot(t, cls, text, found)
    if not is_slot and _is_data_descriptor(t, found):
        assert isinstance(found, Unread)
        if t.inputs.require_class(found.symbol) is not property:
            return None
        return call(t, t.inputs.attribute(found.symbol, "fset"), [owner, value], {})
    if (storage := _storage(t, owner, is_slot)) is None:
        return None
    containers.set_entry(t, storage, text, value)
    return NONE


@translates(setattr, lazy=True)
def _setattr(t: Tracer, owner: Value, name: Value, value: Value, /) -> Result | None:
    owner = t.read(owner)
    if t.class_of(owner) is threading.local:
        t.call(Const(setattr), [owner, name, value], {})
        return NONE
    if isinstance(owner, Traced | Opaque) and (text := _name(t, name)) is not None:
        return array_attributes.assign(t, owner, text, value)
    if not isinstance(owner, Ref):
        return None
    cls = t.record(owner).cls
    if _uses_default(t, cls, "__setattr__"):
        return _set_directly(t, owner, name, value)
    return call(t, class_attribute(t, cls, "__setattr__"), [owner, name, value], {})
