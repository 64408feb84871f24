"""Kinds: what an object that a call returns is expected to be. Each run checks the expectation."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from sot_infermeta import DataLayout, MetaTensor, ValueKind
from sot_symbolic import DimExpr

from .standard_library import OPAQUE_CLASSES
from .values import INT, MAX_STATIC_SIZE

ANY_SIZE = DimExpr.symbol("any")
MAX_TUPLE = 64
_SAMPLED_ITEMS = 16
_MAX_DEPTH = 4

# Classes whose operations run none of the user's code.
_PLAIN = frozenset({str, bytes, complex, int, float, bool, type(None), type(...), range, slice})
_PLAIN_IN_NUMPY = ("Generator", "RandomState", "finfo", "iinfo", "flagsobj", "_CopyMode")


@dataclass(frozen=True, slots=True)
class TupleKind:
    cls: type
    parts: tuple[Kind, ...]


@dataclass(frozen=True, slots=True)
class ListKind:
    """Also describes what any other run-time container or iterator gives."""

    element: Kind  # `Empty` until an element has been seen
    found: bool = (
        False  # taken out of a container, so it may be a list that is known by another route
    )


class Empty:
    """The element of a list that has none."""


# A type stands for any instance of a plain class, and None for anything at all.
Kind: TypeAlias = MetaTensor | TupleKind | ListKind | type | None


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
    overrides = ("__getitem__", "__iter__", "__len__", "__contains__", "__getattribute__")
    return (
        issubclass(cls, tuple)
        and hasattr(cls, "_fields")
        and not cls.__dictoffset__
        and all(getattr(cls, name) is getattr(tuple, name) for name in overrides)
    )


def kind_of(value: Any, static_size: int = 1, depth: int = 0) -> Kind:
    """The kind of a real object. Sizes from 1 to `static_size` are expected to stay."""
    cls = type(value)
    if depth > _MAX_DEPTH:
        return None
    if cls is np.ndarray:
        if value.dtype.hasobject:
            return None
        shape = [size if 1 <= size <= static_size else ANY_SIZE for size in value.shape]
        return MetaTensor(value.dtype, shape, DataLayout.of(value))
    if cls is list:
        return contents_of(value, static_size, depth)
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
        element = common_kind(element, kind) or (kind if both_plain else None)
    return element


def contents_of(items: Iterable[Any], static_size: int = 1, depth: int = 0) -> ListKind:
    sampled = itertools.islice(items, _SAMPLED_ITEMS if depth < 2 else 2)
    return ListKind(likeliest(kind_of(item, static_size, depth + 1) for item in sampled))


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
    if isinstance(a, ListKind) and isinstance(b, ListKind):
        return ListKind(common_kind(a.element, b.element), a.found or b.found)
    return a if a is b else None


def is_plain_kind(kind: Kind) -> bool:
    if isinstance(kind, TupleKind):
        return all(map(is_plain_kind, kind.parts))
    return is_plain_kind(kind.element) if isinstance(kind, ListKind) else kind is not None


def kind_of_type(type_: MetaTensor) -> MetaTensor:
    """Forget the symbols, which mean something only where the value was made."""
    shape = [
        size if 1 <= (size.constant or 0) <= MAX_STATIC_SIZE else ANY_SIZE for size in type_.shape
    ]
    return type_.replace(shape=shape, value=None)
