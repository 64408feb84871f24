"""What statements refer to: symbols, live objects, source positions and snapshots."""

from __future__ import annotations

import struct
import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from sot_infermeta import MetaTensor, ValueKind

T = TypeVar("T")

_SCALAR_KINDS = (ValueKind.PYTHON_SCALAR, ValueKind.NUMPY_SCALAR)


@dataclass(frozen=True, slots=True, eq=False)
class Symbol:
    """A value that is assigned once. Symbols with the same name are the same symbol."""

    name: str
    type: MetaTensor | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbol) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Symbol({self.name!r})"

    def __str__(self) -> str:
        return self.name


class Reference(Generic[T]):
    """A weak or strong hold on a live object. Calling it gives the object."""

    __slots__ = ("_identity", "_strong", "_weak")

    def __init__(self, value: T, weak: bool = False) -> None:
        self._identity = id(value)
        self._weak = weakref.ref(value) if weak else None
        self._strong = () if weak else (value,)

    @property
    def is_weak(self) -> bool:
        return self._weak is not None

    @property
    def alive(self) -> bool:
        return self._weak is None or self._weak() is not None

    def __call__(self) -> T:
        for held in self._strong:
            return held
        value = self._weak() if self._weak else None
        if value is None:
            raise ReferenceError("the object behind this weak Reference no longer exists")
        return value

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        # Two live objects never share an address, but a dead one's may have been reused.
        return (
            isinstance(other, Reference)
            and self._identity == other._identity
            and self.is_weak == other.is_weak
            and self.alive
            and other.alive
        )

    def __hash__(self) -> int:
        return self._identity

    def __repr__(self) -> str:
        target = type(self()).__name__ if self.alive else "dead"
        return f"<Reference {'weak' if self.is_weak else 'strong'} {target}>"


@dataclass(frozen=True, slots=True)
class SourceFrame:
    """One frame of a statement's call stack. `site` belongs to the producer of the IR."""

    filename: str
    line: int
    function: str
    site: object = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True, eq=False)
class Snapshot:
    """What is handed back when the IR is left early. The token is compared by identity."""

    values: tuple[Symbol, ...]
    token: object

    def __post_init__(self) -> None:
        if type(self.values) is not tuple:
            object.__setattr__(self, "values", tuple(self.values))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Snapshot)
            and self.token is other.token
            and self.values == other.values
        )

    def __hash__(self) -> int:
        return id(self.token)


def is_array(symbol: Symbol) -> bool:
    return symbol.type is not None and symbol.type.kind is ValueKind.ARRAY


def is_scalar(symbol: Symbol) -> bool:
    return symbol.type is not None and symbol.type.kind in _SCALAR_KINDS


def known_int(symbol: Symbol) -> int | None:
    """The value of a Python int whose type says what it is."""
    if symbol.type is None or symbol.type.value is None:
        return None
    return symbol.type.value.constant


def literal_key(value: object) -> Hashable:
    """A key that is equal for values of one type and the same bits: 1, 1.0 and True all differ.

    Anything that is not plain data is keyed by identity, so no user's `__eq__` ever runs.
    """
    kind = type(value)
    if kind is int or kind is str or kind is bool or value is None:
        return kind, value
    if kind is float:
        return kind, struct.pack("d", value)
    if isinstance(value, tuple) and kind is tuple:
        return kind, tuple(map(literal_key, value))
    if isinstance(value, np.dtype) and is_plain_dtype(value):
        return np.dtype, value.char
    if isinstance(value, np.generic) and is_plain_scalar(value):
        return np.generic, value.dtype.char, value.tobytes()
    if kind is MetaTensor:
        return kind, value
    return id(value)


def is_plain_dtype(dtype: np.dtype[np.generic]) -> bool:
    """Whether the dtype's character code says everything about it."""
    return dtype.kind in "biufcO" and dtype.isnative and dtype.metadata is None


def is_plain_scalar(value: np.generic) -> bool:
    return value.dtype.char in "?bBhHiIlLqQefd" and type(value) is value.dtype.type
