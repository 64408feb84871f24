"""Where a kernel finds each tensor and each size among its arguments."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._expr import DimExpr, DimLike
from ._solver import Solver
from ._sources import (
    DataDimSource,
    DimSource,
    InTensorSource,
    NativeIrValueSource,
    OutTensorSource,
    PackedIrValueSource,
    ShapeDimSource,
    TensorSource,
)

_Sizes: TypeAlias = Sequence[DimLike]
_Tensor: TypeAlias = tuple[Hashable, _Sizes] | tuple[Hashable, _Sizes, _Sizes]


class Packed:
    """One argument that is a list of tensors."""

    __slots__ = ("members",)

    def __init__(self, members: Iterable[_Tensor]) -> None:
        self.members = tuple(members)


@dataclass(frozen=True, slots=True)
class DimRecipe:
    """How to compute a size: read each of `sources`, then evaluate `formula`."""

    formula: DimExpr
    sources: tuple[tuple[str, DimSource], ...]  # one for each of the formula's symbols

    def evaluate(self, inputs: Sequence[Any], outputs: Sequence[Any] = ()) -> int:
        """The size, for the arguments of one call."""
        values = {name: source.read(inputs, outputs) for name, source in self.sources}
        return self.formula.evaluate(values)


class ArgSourceCtx:
    """An index of a kernel's arguments. Inputs win over outputs, and earlier over later.

    An argument is `(key, shape)`, or `(key, shape, data)` where `data` lists the sizes that the
    tensor's contents hold, or a `Packed` of those. A key is anything hashable.
    """

    def __init__(
        self, inputs: Iterable[_Tensor | Packed], outputs: Iterable[_Tensor | Packed] = ()
    ) -> None:
        self._dims: dict[DimExpr, DimSource] = {}
        self._inputs = self._index(inputs, InTensorSource)
        self._outputs = self._index(outputs, OutTensorSource)

    def get_input_tensor_source(self, key: Hashable) -> TensorSource | None:
        return self._inputs.get(key)

    def get_output_tensor_source(self, key: Hashable) -> TensorSource | None:
        return self._outputs.get(key)

    def get_dim_expr_source(self, expr: DimLike) -> DimSource | None:
        """Where exactly this size can be read, if anywhere."""
        return self._dims.get(DimExpr.of(expr))

    def has_direct_or_indirect_dim_expr_source(self, expr: DimLike) -> bool:
        """Whether the size is a constant, can be read, or follows from sizes that can."""
        return self.get_dim_expr_recipe(expr) is not None

    def get_dim_expr_recipe(self, expr: DimLike) -> DimRecipe | None:
        """How to compute the size. It reads outputs only if the inputs do not suffice."""
        expr = DimExpr.of(expr)
        formula = self._input_solver.solve(expr)
        if formula is None:
            formula = self._full_solver.solve(expr)
        if formula is None:
            return None
        sources = ((name, self._by_name[name]) for name in sorted(formula.symbols))
        return DimRecipe(formula, tuple(sources))

    @functools.cached_property
    def _by_name(self) -> dict[str, DimSource]:
        return {_name(source): source for source in self._dims.values()}

    @functools.cached_property
    def _input_solver(self) -> Solver:
        return self._solver(InTensorSource)

    @functools.cached_property
    def _full_solver(self) -> Solver:
        return self._solver(InTensorSource, OutTensorSource)

    def _solver(self, *sides: type) -> Solver:
        usable = (item for item in self._dims.items() if isinstance(item[1].tensor, sides))
        return Solver({expr: DimExpr.symbol(_name(source)) for expr, source in usable})

    def _index(
        self,
        arguments: Iterable[_Tensor | Packed],
        side: type[InTensorSource] | type[OutTensorSource],
    ) -> dict[Hashable, TensorSource]:
        sources: dict[Hashable, TensorSource] = {}
        held: dict[DimExpr, DimSource] = {}
        for source, tensor in _tensors(arguments):
            match tensor:
                case (key, shape, *data) if len(data) <= 1:
                    sources.setdefault(key, source)
                case _:
                    raise TypeError(
                        f"argument {source.index} must be (key, shape), (key, shape, data) "
                        "or a Packed of those"
                    )
            place = side(source)
            for axis, size in enumerate(_sizes(shape, source)):
                self._dims.setdefault(size, ShapeDimSource(place, axis))
            for axis, size in enumerate(_sizes(data[0] if data else (), source)):
                held.setdefault(size, DataDimSource(place, axis))
        self._dims = held | self._dims  # a shape is cheaper to read than contents on a device
        return sources


def _tensors(arguments: Iterable[_Tensor | Packed]) -> Iterator[tuple[TensorSource, Any]]:
    for index, argument in enumerate(arguments):
        if isinstance(argument, Packed):
            for member, tensor in enumerate(argument.members):
                yield PackedIrValueSource(index, member), tensor
        else:
            yield NativeIrValueSource(index), argument


def _sizes(sizes: _Sizes, source: TensorSource) -> list[DimExpr]:
    try:
        return [DimExpr.of(size) for size in sizes]
    except TypeError as error:
        raise TypeError(f"argument {source.index} needs a sequence of sizes: {error}") from None


def _name(dim: DimSource) -> str:
    source = dim.tensor.source
    side = "in" if isinstance(dim.tensor, InTensorSource) else "out"
    member = f"_{source.member}" if isinstance(source, PackedIrValueSource) else ""
    kind = "shape" if isinstance(dim, ShapeDimSource) else "data"
    return f"{side}{source.index}{member}_{kind}{dim.axis}"
