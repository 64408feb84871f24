"""Guessing the kind of a pure call's result, by making the call on small made-up arguments.

A good guess lets translation go on without waiting for a run. A bad one is caught by the check
that follows every such call, and is then replaced by the kind of the real result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Number
from typing import Any

import numpy as np

from sot_infermeta import DataLayout, MetaTensor, ValueKind
from sot_symbolic import DimExpr

from . import library
from .kinds import Empty, Kind, ListKind, TupleKind, common_kind, kind_of
from .muting import muted
from .tracer import Tracer
from .values import (
    MAX_STATIC_SIZE,
    Composite,
    Const,
    Opaque,
    Ref,
    Traced,
    Value,
    is_python,
    python_class,
)

_LARGEST_INT = 512  # anything larger could be a size, and make the guess costly
_LARGEST_SIZE = 64
_LARGEST_ARRAY = 1 << 17
_LARGEST_SCALE = 1 << 21
# The result of these may be as large as the product of their operands' sizes.
_MULTIPLYING = ("diagflat", "dot", "einsum", "inner", "kron", "meshgrid", "outer", "tensordot")
# LAPACK prints a complaint about the samples that this hands it.
_NEVER_TRIED = (np.polyfit,)


class _NoSample(Exception):
    pass


class _Sampler:
    """The two variants differ in every size and value that is not known to be fixed."""

    def __init__(self, t: Tracer, variant: int) -> None:
        self.t, self.variant = t, variant
        self.disordered = self.strided = False
        self.arrays: list[Any] = []
        self.numbers: list[Any] = []  # those that could multiply the size of the result

    def size(self, size: DimExpr) -> int:
        known = size.constant
        return (6, 12)[self.variant] if known is None or known > _LARGEST_SIZE else known

    def of_type(self, type_: MetaTensor) -> Any:
        if type_.value is not None:
            hint = self.t.graph.hint(type_.value)
            is_size = any(name.startswith("s") for name in type_.value.symbols)
            if hint is None or is_size or abs(hint) > _LARGEST_INT:
                return (6, 12)[self.variant] if is_size else 1 + self.variant
            self.numbers.append(hint + self.variant)
            return hint + self.variant
        if type_.kind is not ValueKind.ARRAY:
            return (python_class(type_) if is_python(type_) else type_.dtype.type)(
                (0.5, 2.75)[self.variant] if type_.dtype.kind in "fc" else 1 - self.variant
            )
        shape = [self.size(size) for size in type_.shape]
        if math.prod(shape) > _LARGEST_ARRAY or type_.dtype.kind not in "biufc":
            raise _NoSample
        self.disordered |= not type_.layout.implies(DataLayout.ORDERED)
        self.strided |= type_.layout is not DataLayout.C
        self.arrays.append(self._contents(shape, type_.dtype.kind).astype(type_.dtype))
        return self.arrays[-1]

    def _contents(self, shape: list[int], kind: str) -> Any:
        ramp = np.arange(math.prod(shape)).reshape(shape)
        if self.variant:
            return np.zeros(shape)
        if kind not in "fc":
            return np.asarray(1 - ramp % 2)
        if len(shape) > 1 and shape[-1] == shape[-2]:
            return 1 + (ramp + 1) * np.eye(shape[-1])  # positive definite
        return np.asarray(ramp + 1.0)

    def of_kind(self, kind: Kind) -> Any:
        if isinstance(kind, MetaTensor):
            plain_int = is_python(kind) and kind.dtype.kind == "i"
            return 1 + self.variant if plain_int else self.of_type(kind)
        if isinstance(kind, TupleKind):
            return tuple.__new__(kind.cls, map(self.of_kind, kind.parts))
        if isinstance(kind, ListKind) and kind.cls is list and kind.element is not Empty:
            return [self.of_kind(kind.element)] * (6, 12)[self.variant]
        if kind in (str, int, complex):
            return kind(1)
        raise _NoSample

    def of_value(self, value: Value) -> Any:
        match value := self.t.read(value):
            case Const(int() | np.integer() as number) if abs(int(number)) > _LARGEST_INT:
                small = (6, 12)[self.variant]
                return small if isinstance(number, int) else number.dtype.type(small)
            case Const():
                self.numbers += [value.value] if isinstance(value.value, Number) else []
                return value.value
            case Traced():
                return self.of_type(value.type)
            case Opaque():
                return self.of_kind(self.t.graph.kinds.get(value.symbol, value.cls))
            case Composite() if value.cls in (slice, range):
                return value.cls(*map(self.of_value, value.parts))
            case Composite() if issubclass(value.cls, complex):
                return self.of_kind(kind_of(value.cls()))
            case Composite():
                return tuple.__new__(value.cls, map(self.of_value, value.parts))
        assert isinstance(value, Ref)
        record = self.t.record(value)
        if record.items is not None:
            return list(map(self.of_value, record.items))
        return self.of_kind(self.t.graph.kinds.get(record.symbol) if record.symbol else None)

    def is_costly(self, function: Any, args: Sequence[Any]) -> bool:
        """Whether the call could take long. The program itself may never make it."""
        factors = [abs(int(n)) for n in self.numbers if isinstance(n, Integral)]
        if function is np.arange or any(map(library.is_index_trick, args)):  # a span over a step
            sizes = [abs(complex(n)) for n in self.numbers if not isinstance(n, Integral)]
            factors += [int(min(max(n, 1 / n), 2 * _LARGEST_SCALE)) for n in sizes if n > 0]
        counts = [array.size for array in self.arrays]
        multiplies = getattr(function, "__name__", None) in _MULTIPLYING or any(
            isinstance(arg, np.ufunc) for arg in args
        )
        counts *= 2 if function is np.diagflat else 1
        factors += counts if multiplies else [max(counts, default=1)]
        return math.prod(filter(None, factors)) > _LARGEST_SCALE

    def loosened(self, kind: Kind, result: Any) -> Kind:
        """The samples are all in C order, so claim less where the real arguments may not be."""
        if isinstance(kind, TupleKind):
            return TupleKind(kind.cls, tuple(map(self.loosened, kind.parts, result)))
        if isinstance(kind, ListKind) and kind.cls is list and result:
            return ListKind(self.loosened(kind.element, result[0]))
        if not isinstance(kind, MetaTensor) or not isinstance(result, np.ndarray):
            return kind
        is_view = any(np.may_share_memory(result, array) for array in self.arrays)
        if (self.strided and is_view) or (self.disordered and kind.ndim > 1):
            return kind.replace(layout=DataLayout.ORDERED if kind.ndim == 1 else DataLayout.ANY)
        return kind


def guess_kind(
    t: Tracer, function: Callable[..., Any], args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Kind:
    """A size is expected to be fixed only if two different sets of arguments both give it."""
    if any(function is each for each in _NEVER_TRIED):
        return None
    kinds = []
    for variant in range(2):
        sampler = _Sampler(t, variant)
        try:
            positional = list(map(sampler.of_value, args))
            keywords = {name: sampler.of_value(value) for name, value in kwargs.items()}
        except (_NoSample, ValueError):
            return None
        if sampler.is_costly(function, positional):
            return None
        try:
            with muted("ignore"):
                result = function(*positional, **keywords)
        except Exception:
            continue
        kinds.append((sampler, result))
    if not kinds:
        return None
    # One result alone cannot tell a fixed size from one that follows a sample's.
    static_size = MAX_STATIC_SIZE if len(kinds) == 2 else 5
    found = [sampler.loosened(kind_of(result, static_size), result) for sampler, result in kinds]
    return common_kind(found[0], found[-1]) or found[0]
