"""Attribute values, and how they are checked against a declared type."""

import operator
import types
import typing
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, SupportsIndex

import numpy as np

from sot_symbolic import DimExpr

from ._layout import DataLayout
from ._place import Backend, Place

_NUMBERS = (bool, int, float, complex)


@dataclass(frozen=True, slots=True, init=False, eq=False)
class Scalar:
    """One number of any type, compared by type and bits.

    Before a program runs, a number held in a tensor is a `DimExpr` (an integer) or None.
    """

    value: bool | int | float | complex | DimExpr | None
    from_tensor: bool

    def __init__(self, value: object, from_tensor: bool = False) -> None:
        if isinstance(value, np.ndarray | np.generic):
            if value.size != 1:
                raise ValueError(f"a Scalar needs one element, got shape {value.shape}")
            value = value.item()
        if isinstance(value, DimExpr):
            value = _int_if_constant(value)
        elif type(value) not in _NUMBERS and not (value is None and from_tensor):
            raise TypeError(f"a Scalar holds a number, not {type(value).__name__}")
        object.__setattr__(self, "value", value)
        object.__setattr__(self, "from_tensor", from_tensor)

    @property
    def is_known(self) -> bool:
        return type(self.value) in _NUMBERS

    def _number(self) -> Any:
        if not self.is_known:
            raise ValueError("the value of this Scalar is not known until the program runs")
        return self.value

    def __bool__(self) -> bool:
        return bool(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def _key(self) -> tuple[type, object]:
        value = self.value
        inexact = isinstance(value, float | complex)
        return type(value), np.array(value).tobytes() if inexact else value

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Scalar) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())


@dataclass(frozen=True, slots=True, init=False)
class IntArray(Sequence[int | DimExpr]):
    """A sequence of integers, such as a shape. One that is not yet known is a `DimExpr`."""

    values: tuple[int | DimExpr, ...]
    from_tensor: bool = field(compare=False)

    def __init__(
        self, values: Iterable[SupportsIndex | DimExpr] = (), from_tensor: bool = False
    ) -> None:
        object.__setattr__(self, "values", tuple(map(_array_item, values)))
        object.__setattr__(self, "from_tensor", from_tensor)

    @property
    def is_known(self) -> bool:
        return all(isinstance(item, int) for item in self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[int | DimExpr]:
        return iter(self.values)

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]


def _int_if_constant(expr: DimExpr) -> int | DimExpr:
    return expr if expr.constant is None else expr.constant


def _array_item(item: SupportsIndex | DimExpr) -> int | DimExpr:
    if isinstance(item, DimExpr):
        return _int_if_constant(item)
    if isinstance(item, bool) or not hasattr(item, "__index__"):
        raise TypeError(f"an IntArray holds integers, not {type(item).__name__}")
    return operator.index(item)


_LISTABLE = (bool, int, float, str, Scalar)
_SINGLE = (np.dtype, Backend, DataLayout, Place, IntArray)


@dataclass(frozen=True, slots=True)
class AttrType:
    """An attribute's declared type: `item`, or a `container` of them, and perhaps None."""

    item: type
    container: type | None = None
    optional: bool = False

    @property
    def is_standard(self) -> bool:
        """Whether an annotation of this type means an attribute with no `Attr[...]` around it."""
        return self.item in _LISTABLE or (self.item in _SINGLE and self.container is None)

    def accepts(self, value: object) -> bool:
        if value is None and self.optional:
            return True
        if self.container is None:
            return self._accepts_item(value)
        return isinstance(value, list | tuple) and all(map(self._accepts_item, value))

    def _accepts_item(self, value: object) -> bool:
        return isinstance(value, self.item) and not (self.item is int and type(value) is bool)

    def convert(self, value: object) -> object:
        """Turn a plain spelling (2 for a Scalar, "f4" for a dtype) into the declared type.

        Anything else is returned as it is, for `accepts` to reject.
        """
        if self.container is None:
            return self._convert_item(value)
        if isinstance(value, list | tuple):
            return self.container(map(self._convert_item, value))
        return value

    def _convert_item(self, value: Any) -> object:
        item = self.item
        if isinstance(value, item):
            return value
        if item is Scalar and isinstance(value, int | float | complex | np.number | np.bool_):
            return Scalar(value)
        if item is IntArray and isinstance(value, list | tuple | range | np.ndarray):
            return IntArray(value)
        if item is np.dtype and isinstance(value, str | type):
            return np.dtype(value)
        if item is int and isinstance(value, np.integer):
            return int(value)
        if item is float and (type(value) is int or isinstance(value, np.floating)):
            return float(value)
        return value

    def __str__(self) -> str:
        name = self.item.__name__ if self.container is None else f"list[{self.item.__name__}]"
        return f"{name} | None" if self.optional else name


def union_members(annotation: object) -> tuple[tuple[Any, ...], bool]:
    """The alternatives of an annotation other than None, and whether None is one."""
    if typing.get_origin(annotation) not in (typing.Union, types.UnionType):
        return (annotation,), False
    members = typing.get_args(annotation)
    return tuple(m for m in members if m is not types.NoneType), types.NoneType in members


def split_container(annotation: object) -> tuple[type | None, Any]:
    """Split `list[T]`, `Sequence[T]` or `tuple[T, ...]` into a container class and `T`."""
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (list, Sequence) and len(args) == 1:
        return list, args[0]
    if origin is tuple and len(args) == 2 and args[1] is ...:
        return tuple, args[0]
    return None, annotation


@cache
def attr_type(annotation: Any) -> AttrType:
    members, optional = union_members(annotation)
    container, item = split_container(members[0])
    item = object if item is Any else typing.get_origin(item) or item
    if len(members) != 1 or not isinstance(item, type):
        raise TypeError(f"{annotation!r} is not an attribute type")
    return AttrType(item, container, optional)


def type_name(value: object) -> str:
    """The type of a value as an annotation would spell it."""
    if isinstance(value, list | tuple) and value:
        return f"list[{' | '.join(sorted({type(item).__name__ for item in value}))}]"
    return "dtype" if isinstance(value, np.dtype) else type(value).__name__
