"""Kinds: what an object that a call returns is expected to be. Each run checks the expectation."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from sot_infermeta import DataLayout, DistTensor, MetaTensor, ValueKind
from sot_symbolic import DimExpr

from .standard_library import OPAQUE_CLASSES
from .values import INT, MAX_STATIC_SIZE, is_python, python_class

ANY_SIZE = DimExpr.symbol("any")
MAX_TUPLE = 64
_SAMPLED_ITEMS = 16
_MAX_DEPTH = 4
_MAX_ALTERNATIVES = 4

# Classes whose operations run none of the user's code.
_PLAIN = frozenset({str, bytes, complex, int, float, bool, type(None), type(...), range, slice})
_TUPLE_HOOKS = (
    *("__bool__", "__contains__", "__getattr__", "__getattribute__", "__getitem__", "__iter__"),
    *("__len__", "__array__", "__array_function__", "__array_ufunc__"),
)
_PLAIN_IN_NUMPY = ("Generator", "RandomState", "finfo", "iinfo", "flagsobj", "_CopyMode", "memmap")


@dataclass(frozen=True, slots=True)
class TupleKind:
    cls: type
    parts: tuple[Kind, ...]


class Empty:
    """The element of a list that has none."""


@dataclass(slots=True, eq=False)
class Contents:
    """All that has been seen to go into a container, and what each place that reads it expects."""

    items: Kind = Empty
    keys: Kind = Empty
    readers: dict[Hashable, Kind] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ListKind:
    """Also describes what any other run-time container or iterator gives."""

    element: Kind  # the likeliest, which is `Empty` until an element has been seen
    found: bool = False  # taken out of a container, so it may be known by another route too
    cls: type = list  # or dict
    contents: Contents = field(default_factory=Contents, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Either:
    """Kinds that differ in their class, or in a tuple's length."""

    alternatives: tuple[Kind, ...]


# A type stands for any instance of a plain class, and None for anything at all.
Kind: TypeAlias = MetaTensor | TupleKind | ListKind | Either | type | None


def is_numpy_class(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "numpy"


def is_plain_class(cls: type) -> bool:
    if cls in _PLAIN:
        return True
    return is_numpy_class(cls) and (
        issubclass(cls, np.generic | np.dtype) or cls.__name__ in _PLAIN_IN_NUMPY
    )


def is_named_tuple(cls: type) -> bool:
    """Whether `cls` has named fields, and otherwise behaves as a tuple."""
    return (
        issubclass(cls, tuple)
        and hasattr(cls, "_fields")
        and not cls.__dictoffset__
        and all(getattr(cls, name, None) is getattr(tuple, name, None) for name in _TUPLE_HOOKS)
    )


def is_data_table(keys: Iterable[Any]) -> bool:
    """A dict with names for keys is more likely a record, whose entries are best known."""
    return not any(isinstance(key, str) for key in itertools.islice(keys, _SAMPLED_ITEMS))


def kind_of(value: Any, static_size: int = 1, depth: int = 0) -> Kind:
    """The kind of a real object. Sizes from 1 to `static_size` are expected to stay."""
    cls = type(value)
    if depth > _MAX_DEPTH:
        return None
    if cls is np.ndarray or issubclass(cls, DistTensor):
        if value.dtype.hasobject:
            return None
        shape = [size if 1 <= size <= static_size else ANY_SIZE for size in value.shape]
        layout = DataLayout.of(value) if cls is np.ndarray else value.layout
        return MetaTensor(value.dtype, shape, layout)
    if cls is list:
        return contents_of(value, static_size, depth)
    if cls is dict and is_data_table(value):
        return replace(contents_of(value, static_size, depth), cls=dict)
    if cls is tuple or is_named_tuple(cls):
        if len(value) > MAX_TUPLE:
            return None
        return TupleKind(cls, tuple(kind_of(part, static_size, depth + 1) for part in value))
    if cls in OPAQUE_CLASSES:
        return cls
    if not is_plain_class(cls):
        return None
    found = MetaTensor.of(value)
    if found.kind is ValueKind.OBJECT:
        return cls
    return INT if cls is int else found


def likeliest(kinds: Iterable[Kind]) -> Kind:
    """A kind for them all. If they differ but are all plain, the last one."""
    element: Kind = Empty
    for kind in kinds:
        both_plain = is_plain_kind(element) and is_plain_kind(kind)
        common = common_kind(element, kind)
        element = kind if both_plain and not is_plain_kind(common) else common
    return element


def _sampled(items: Iterable[Any], static_size: int, depth: int) -> list[Kind]:
    count = _SAMPLED_ITEMS if depth < 2 else 2
    if type(items) is list or type(items) is tuple:
        items = [*items[:: len(items) // count + 1], *items[-1:]]
    return [kind_of(item, static_size, depth + 1) for item in itertools.islice(items, count + 1)]


def contents_of(items: Iterable[Any], static_size: int = 1, depth: int = 0) -> ListKind:
    """The elements of a dict are its values."""
    keys = _sampled(items, static_size, depth) if isinstance(items, dict) else []
    kinds = _sampled(items.values() if isinstance(items, dict) else items, static_size, depth)
    return ListKind(likeliest(kinds), contents=Contents(either(*kinds), either(*keys)))


def class_of_kind(kind: Kind) -> type:
    if isinstance(kind, MetaTensor):
        if kind.kind is ValueKind.ARRAY:
            return np.ndarray
        return python_class(kind) if is_python(kind) else kind.dtype.type
    if isinstance(kind, TupleKind | ListKind):
        return kind.cls
    assert isinstance(kind, type)
    return kind


def alternatives_of(kind: Kind) -> tuple[Kind, ...]:
    if isinstance(kind, Either):
        return kind.alternatives
    return () if kind is None or kind is Empty else (kind,)


def _unified(a: Kind, b: Kind) -> Kind:
    if isinstance(a, TupleKind) and isinstance(b, TupleKind):
        return TupleKind(b.cls, tuple(map(either, a.parts, b.parts)))
    if isinstance(a, ListKind) and isinstance(b, ListKind):
        keeper = a if b.element is Empty and a.element is not Empty else b
        return replace(keeper, element=likeliest([a.element, b.element]), found=a.found or b.found)
    return common_kind(a, b) or (a if a is int else b)  # an int that does not fit 64 bits


def either(*kinds: Kind) -> Kind:
    """A kind for each class among them. What is unknown adds nothing, and the oldest give way."""
    found: dict[Hashable, Kind] = {}
    for kind in itertools.chain.from_iterable(map(alternatives_of, kinds)):
        key = class_of_kind(kind), len(kind.parts) if isinstance(kind, TupleKind) else None
        found[key] = _unified(found[key], kind) if key in found else kind
    if len(found) > 1:
        return Either(tuple(found.values())[-_MAX_ALTERNATIVES:])
    return next(iter(found.values()), None if None in kinds else Empty)


def classes_in(kind: Kind) -> frozenset[Hashable]:
    """What tells the alternatives apart, down through tuples."""
    return frozenset(
        (each.cls, *map(classes_in, each.parts))
        if isinstance(each, TupleKind)
        else class_of_kind(each)
        for each in alternatives_of(kind)
    )


def unshared(kind: Kind) -> Kind:
    if isinstance(kind, Either):
        return Either(tuple(map(unshared, kind.alternatives)))
    return replace(kind, found=True) if isinstance(kind, ListKind) else kind


def weakest_layout(a: DataLayout, b: DataLayout) -> DataLayout:
    claims = (a, b, DataLayout.ORDERED, DataLayout.ANY)
    return next(claim for claim in claims if a.implies(claim) and b.implies(claim))


def common_kind(a: Kind, b: Kind) -> Kind:
    """A kind that describes both, or None."""
    if a is Empty or b is Empty:
        return b if a is Empty else a
    if isinstance(a, MetaTensor) and isinstance(b, MetaTensor):
        if (a.kind, a.dtype, a.ndim) != (b.kind, b.dtype, b.ndim):
            return None
        shape = [p if p == q else ANY_SIZE for p, q in zip(a.shape, b.shape, strict=True)]
        return a.replace(shape=shape, layout=weakest_layout(a.layout, b.layout))
    if isinstance(a, TupleKind) and isinstance(b, TupleKind):
        if a.cls is not b.cls or len(a.parts) != len(b.parts):
            return None
        return TupleKind(a.cls, tuple(map(common_kind, a.parts, b.parts)))
    if isinstance(a, ListKind) and isinstance(b, ListKind) and a.cls is b.cls:
        return replace(b, element=common_kind(a.element, b.element), found=a.found or b.found)
    return a if a is b else None


def is_plain_kind(kind: Kind) -> bool:
    if isinstance(kind, Either):
        return all(map(is_plain_kind, kind.alternatives))
    if isinstance(kind, TupleKind):
        return all(map(is_plain_kind, kind.parts))
    return is_plain_kind(kind.element) if isinstance(kind, ListKind) else kind is not None


def kind_of_type(type_: MetaTensor) -> MetaTensor:
    """Forget the symbols, which mean something only where the value was made."""
    shape = [
        size if 1 <= (size.constant or 0) <= MAX_STATIC_SIZE else ANY_SIZE for size in type_.shape
    ]
    return type_.replace(shape=shape, value=None)
