"""What the translator knows about each Python value. Values are immutable.

Whatever the program can mutate is a `Ref` to a `Record` in the state's heap, so that copying a
state at a branch is cheap.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from sot_infermeta import MetaTensor, ValueKind
from sot_runtime._lower.kernels import NATIVE_DTYPES
from sot_runtime._native import _frames
from sot_sir import Symbol

DType: TypeAlias = np.dtype[Any]

BOOL, FLOAT, OBJECT = map(MetaTensor.of, (False, 0.0, None))
INT = MetaTensor.of(0).replace(value=None)

MAX_RANK = 8
MAX_STATIC_SIZE = 16  # sizes up to this start as constants, so that loops over them unroll

_PYTHON_CLASSES: dict[str, type] = {"b": bool, "i": int, "f": float}
_NATIVE_CODES = frozenset(np.dtype(dtype.str).char for dtype in NATIVE_DTYPES)


class Value:
    __slots__ = ()


@dataclass(frozen=True, slots=True, eq=False)
class Const(Value):
    """Known while translating: immutable, or guarded by identity."""

    value: Any


@dataclass(frozen=True, slots=True)
class Unread(Value):
    """An object from outside that nothing has looked at, and that no guard covers."""

    symbol: Symbol


@dataclass(frozen=True, slots=True)
class Traced(Value):
    """A scalar or an array that lives in native code.

    With a `tag` it is a NumPy scalar only when the tag is true, and otherwise the Python number
    of the same representation.
    """

    symbol: Symbol
    tag: Symbol | None = None

    @property
    def type(self) -> MetaTensor:
        assert self.symbol.type is not None
        return self.symbol.type


@dataclass(frozen=True, slots=True)
class Opaque(Value):
    """A Python object at run time, of a class whose operations run none of the user's code.

    The class is None for the result of a call that has not been seen yet. `origins` names such
    calls, so that the real result can type them. If it is expected to be of one of several kinds,
    those are its `alternatives`, and reading it splits the path.
    """

    symbol: Symbol
    cls: type | None = None
    origins: frozenset[Hashable] = frozenset()
    alternatives: tuple[Any, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Composite(Value):
    """A tuple, slice, range, bound method or dict view. `whole` is the real object, if any."""

    cls: type
    parts: tuple[Value, ...]
    name: str = ""  # of the builtin method or the dict view
    whole: Symbol | None = None


@dataclass(frozen=True, slots=True)
class Ref(Value):
    id: int


@dataclass(frozen=True, slots=True)
class Maybe(Value):
    """A local that is bound on some paths only."""

    bound: Symbol
    value: Value


class Cursor:
    """Stands for the class of every iterator that the translator steps through itself."""


@dataclass(frozen=True, slots=True)
class Record:
    """The contents of a list, dict, cell, function, instance or iterator.

    Once the real object exists (`symbol`), each write goes to it at once and is also noted here.
    An `external` record notes only the writes, unless it is `complete`: the rest is read from the
    object as it was on entry. The `items` of a list are None when only the run knows them.
    """

    cls: type
    entries: Mapping[Any, Value] = field(default_factory=dict)
    items: tuple[Value, ...] | None = ()
    static: Any = None
    symbol: Symbol | None = None
    external: bool = False
    complete: bool = True


RUN_TIME = "run-time"  # marks the record of a dict whose keys only the run knows

NULL = Const(_frames.NULL)  # an empty slot, or an entry that is absent
NONE = Const(None)
TRUE, FALSE = Const(True), Const(False)


def constant(value: object) -> Value:
    if type(value) is tuple:
        return Composite(tuple, tuple(map(constant, value)))
    if isinstance(value, slice | range):
        return Composite(type(value), tuple(map(Const, (value.start, value.stop, value.step))))
    return Const(value)


def tuple_of(*parts: Value) -> Composite:
    return Composite(tuple, parts)


def is_tuple(value: Value) -> TypeGuard[Composite]:
    return isinstance(value, Composite) and issubclass(value.cls, tuple)


def is_array(value: Value) -> TypeGuard[Traced]:
    return isinstance(value, Traced) and value.type.kind is ValueKind.ARRAY


def is_none(value: Value) -> bool:
    return isinstance(value, Const) and value.value is None


def is_native(dtype: DType) -> bool:
    """Whether generated code handles this dtype."""
    return dtype.char in _NATIVE_CODES and dtype.isnative and dtype.metadata is None


def is_traced(type_: MetaTensor) -> bool:
    """Whether a value of this type lives in native code."""
    in_range = type_.kind is not ValueKind.ARRAY or 0 < type_.ndim <= MAX_RANK
    return in_range and is_native(type_.dtype)


def scalar_type(value: Value) -> MetaTensor | None:
    """The type of a number that fits a register, or None for anything else."""
    if isinstance(value, Traced):
        return None if is_array(value) else value.type
    if isinstance(value, Const) and isinstance(value.value, int | float | np.generic):
        found = MetaTensor.of(value.value)
        return found if is_native(found.dtype) else None
    return None


def is_python(type_: MetaTensor) -> bool:
    return type_.kind is ValueKind.PYTHON_SCALAR


def python_class(type_: MetaTensor) -> type:
    """The Python number with the representation of `type_`."""
    return _PYTHON_CLASSES[type_.dtype.kind]


def numpy_scalar(dtype: DType) -> MetaTensor:
    return MetaTensor(dtype, kind=ValueKind.NUMPY_SCALAR)


def literal(value: object) -> Hashable:
    """Equal for interchangeable constants: 1, 1.0 and True differ, as do 0.0 and -0.0."""
    if type(value) in (bool, int, float, complex, str, bytes) or isinstance(value, np.number):
        return id(type(value)), repr(value)
    return id(value)
