"""Writing statements as NumPy expressions, so that a derivative reads as its formula."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sot_infermeta import DataLayout, MetaTensor, ValueKind, get_op
from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Jump, Snapshot, SourceFrame, Symbol
from sot_symbolic import DimExpr

from .draft import OBJECT, Draft, DraftBlock

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Term | int | float"
Size: TypeAlias = "Term | int"
_BOOL = np.dtype(bool)


def is_wide(dtype: DType) -> bool:
    """Whether numbers of this dtype have no scalars in compiled code, but only arrays."""
    return dtype.kind == "c" or dtype == np.float16


class Term(NDArrayOperatorsMixin):
    """A value whose operators write statements. It is fetched only if one of them needs it."""

    def __init__(self, writer: Writer, type_: MetaTensor, fetch: Callable[[], Symbol]) -> None:
        self.writer, self.type, self._fetch = writer, type_, fetch

    @cached_property
    def symbol(self) -> Symbol:
        return self._fetch()

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> tuple[DimExpr, ...]:
        return self.type.shape

    @property
    def ndim(self) -> int:
        return self.type.ndim

    @property
    def is_array(self) -> bool:
        return self.type.kind is ValueKind.ARRAY

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Term:
        return self.writer.apply(ufunc, operands)

    def __bool__(self) -> bool:
        raise TypeError("only the run knows this value")

    def size(self, axis: int) -> Size:
        known = self.shape[axis].constant
        return self.writer.emit("dim", self, axis=axis % self.ndim) if known is None else known

    @property
    def sizes(self) -> list[Size]:
        return [self.size(axis) for axis in range(self.ndim)]

    def transposed(self, axes: Iterable[int]) -> Term:
        order = tuple(map(int, axes))
        is_same = order == tuple(range(self.ndim))
        return self if is_same else self.writer.emit("transpose", self, axes=order)

    @property
    def mT(self) -> Term:
        return self.transposed([*range(self.ndim - 2), self.ndim - 1, self.ndim - 2])

    def expanded(self, *axes: int) -> Term:
        """With new axes of size 1, at these places of the result."""
        result, rank = self, self.ndim + len(axes)
        for axis in sorted(axis % rank for axis in axes):
            result = self.writer.emit("expand", result, axis=axis)
        return result

    def selected(self, axis: int, index: Size) -> Term:
        return self.writer.emit("select", self, index, axis=axis % self.ndim)

    def sliced(self, axis: int, start: Size, length: Size, step: int = 1) -> Term:
        return self.writer.emit("slice", self, start, length, step, axis=axis % self.ndim)

    def flipped(self, axis: int) -> Term:
        size, w = self.size(axis), self.writer
        last = w.emit("py_max", w.emit("py_sub", size, 1), 0)
        flipped = self.sliced(axis, last, size, -1)
        return w.redeclared(flipped, self.shape)

    def in_c_order(self) -> Term:
        is_already = not self.is_array or self.type.layout is DataLayout.C
        return self if is_already else self.writer.copy(self)

    def reshaped(self, sizes: Sequence[Size], shape: Sequence[DimExpr] | None = None) -> Term:
        typed = None if shape is None else MetaTensor(self.dtype, shape)
        return self.writer.emit("reshape", self.in_c_order(), *sizes, typed=typed)

    def astype(self, dtype: DType) -> Term:
        """As an array or a NumPy scalar. A complex number loses its imaginary part."""
        w, x = self.writer, self
        if x.is_array and not x.ndim:
            x = w.emit("load", x)
        if x.dtype.kind == "c" and dtype.kind != "c":
            x = x.part(imaginary=False)
        if x.dtype == dtype and x.type.kind is not ValueKind.PYTHON_SCALAR:
            return x
        if not x.is_array and is_wide(dtype):
            x = w.emit("cell", x.astype(np.dtype(float)), dtype=np.dtype(float))
        return w.emit("cast", x, dtype=dtype)

    def part(self, imaginary: bool) -> Term:
        real = np.finfo(self.dtype).dtype
        return self.writer.emit("reinterpret", self, dtype=real, offset=real.itemsize * imaginary)

    def conj(self) -> Term:
        return self.writer.apply(np.conjugate, [self]) if self.dtype.kind == "c" else self

    def reduced(self, axes: Iterable[int], ufunc: str = "add", keepdims: bool = False) -> Term:
        """Without `keepdims`, the reduction of every axis is a scalar, or else a wide cell."""
        left, result, w = sorted(axes), self, self.writer
        if is_wide(self.dtype) and left:
            result = w.emit(
                "reduce_strided",
                self,
                ufunc=ufunc,
                axes=tuple(left),
                keepdims=True,
                dtype=self.dtype,
            )
            for axis in () if keepdims else reversed(left[len(left) == self.ndim :]):
                result = result.selected(axis, 0)
            return result
        while left:  # one run of neighbouring axes at a time
            run = [left.pop()]
            while left and left[-1] == run[0] - 1:
                run.insert(0, left.pop())
            source = result if result.ndim == 1 else result.in_c_order()
            result = w.emit(
                "reduce", source, ufunc=ufunc, axes=tuple(run), keepdims=keepdims, batch=0
            )
        return result


class Writer:
    """Appends to `block`, with the source position and the snapshot that it currently has."""

    def __init__(
        self,
        draft: Draft,
        block: DraftBlock,
        snapshot: Snapshot | None,
        stack: tuple[SourceFrame, ...],
    ) -> None:
        self.draft, self.block, self.snapshot, self.stack = draft, block, snapshot, stack

    def term(self, value: Term | Symbol | int | float | np.generic) -> Term:
        if isinstance(value, Term):
            return value
        symbol = value if isinstance(value, Symbol) else self.draft.constant(value)
        return Term(self, type_of(symbol), lambda: symbol)

    def emit(
        self, name: str, /, *operands: Any, typed: MetaTensor | None = None, **attrs: Any
    ) -> Term:
        """Add a statement. One with no result gives its first operand."""
        op, inputs = get_op(name), tuple(self.term(each).symbol for each in operands)
        types = (typed,) if typed else op.infer(list(map(type_of, inputs)), attrs)
        outputs = tuple(map(self.draft.new_symbol, types))
        statement = ApiStatement(op, inputs, outputs, tuple(attrs.items()), self.stack)
        snapshot = self.snapshot if statement.can_leave else None
        self.block.statements.append(statement.rebind(inputs, snapshot))
        return self.term((*outputs, *inputs, self.draft.constant(0))[0])

    def define(self, symbol: Symbol, value: Term) -> None:
        """Give a symbol that is already in use this value, which is of its dtype and shape."""
        kind = type_of(symbol).kind
        if value.is_array:
            self.emit("alias", value)
        elif kind is value.type.kind:
            self.emit("choose", True, value, value)
        else:
            self.emit("py_cast", value, dtype=value.dtype)
        self.rename_result(symbol)

    def rename_result(self, symbol: Symbol) -> None:
        last = self.block.statements.pop()
        assert isinstance(last, ApiStatement)
        self.block.statements.append(replace(last, outputs=(symbol,)))

    def redeclared(self, array: Term, shape: Sequence[DimExpr]) -> Term:
        """The same array, under other names for its sizes. They may differ by a constant, as a
        loop's do from trip to trip, and only a block's parameter can say that."""
        if array.shape == tuple(shape):
            return array
        symbol = array.symbol
        onward = self.draft.new_block([self.draft.new_symbol(array.type.replace(shape=shape))])
        self.block.terminator, self.block = Jump(onward.label, (symbol,)), onward
        return self.term(onward.params[0])

    # Elementwise

    def number(self, value: Operand, dtype: DType) -> Term:
        if isinstance(value, Term):
            return value.astype(dtype)
        if is_wide(dtype):
            boxed = self.draft.constant(dtype.type(value), boxed=True)
            return self.emit("cell", boxed, dtype=dtype)
        return self.term(dtype.type(value))

    def _elementwise(self, name: str, operands: Sequence[Term], **attrs: Any) -> Term:
        """The forward code has checked that the sizes agree, whatever their names."""
        rank = max(each.ndim for each in operands)
        shape = [
            min(
                (each.shape[-back] for each in operands if each.ndim >= back),
                key=lambda size: (size == 1, size.constant is None),
            )
            for back in range(rank, 0, -1)
        ]
        types = [
            each.type.replace(
                shape=[b if a != 1 else a for a, b in zip(each.shape, own, strict=True)]
            )
            for each in operands
            for own in [shape[rank - each.ndim :]]
        ]
        return self.emit(name, *operands, typed=get_op(name).infer(types, attrs)[0], **attrs)

    def apply(self, ufunc: np.ufunc, operands: Sequence[Operand]) -> Term:
        given = [each.dtype if isinstance(each, Term) else type(each) for each in operands]
        *dtypes, _ = ufunc.resolve_dtypes((*given, None))
        typed = list(map(self.number, operands, dtypes))
        if getattr(np, ufunc.__name__, None) is ufunc:
            return self._elementwise(ufunc.__name__, typed)
        return self._elementwise("ufunc", typed, function=ufunc)

    def where(self, condition: Term, a: Operand, b: Operand) -> Term:
        dtype = np.result_type(*(each.dtype if isinstance(each, Term) else each for each in (a, b)))
        operands = condition.astype(_BOOL), self.number(a, dtype), self.number(b, dtype)
        if any(each.is_array for each in operands):
            return self._elementwise("where", operands)
        return self.emit("choose", *operands)

    # Memory

    def allocate(self, name: str, like: MetaTensor, sizes: Sequence[Size]) -> Term:
        """`empty` or `zeros`, in a layout on which every view of `like` can be taken."""
        if like.layout is not DataLayout.F:
            typed = MetaTensor(like.dtype, like.shape)
            return self.emit(name, *sizes, typed=typed, dtype=like.dtype)
        reverse = self.allocate(name, MetaTensor(like.dtype, like.shape[::-1]), sizes[::-1])
        return reverse.transposed(reversed(range(like.ndim)))

    def assign(self, target: Term, value: Operand) -> Term:
        source = self.number(value, target.dtype)
        while source.ndim > max(target.ndim, 1):
            source = source.selected(0, 0)
        if not target.ndim:
            return self.emit(
                "store", target, self.emit("load", source, 0) if source.ndim else source
            )
        return self.emit("assign", target, source)

    def copy(self, array: Term, layout: DataLayout = DataLayout.C) -> Term:
        if array.ndim and array.type.layout is layout is DataLayout.C:
            return self.emit("cast", array, dtype=array.dtype)
        return self.assign(
            self.allocate("empty", array.type.replace(layout=layout), array.sizes), array
        )

    # Objects

    def box(self, value: Any) -> Term:
        if not isinstance(value, Term):
            return self.term(self.draft.constant(value, boxed=True))
        return value if value.type == OBJECT else self.emit("box", value)

    def unbox(self, boxed: Term, like: MetaTensor) -> Term:
        return boxed if like == OBJECT else self.emit("unbox", boxed, like=like.replace(value=None))

    def call(self, function: Any, *args: Any, like: MetaTensor = OBJECT) -> Term:
        """Call Python while the compiled code runs. What is not a term is passed as a constant."""
        operands = map(self.box, (function, *args))
        return self.unbox(self.emit("call", *operands, keywords=(), traced=False), like)
