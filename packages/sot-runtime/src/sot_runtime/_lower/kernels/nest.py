"""A fusion group as one loop nest: what it loads, computes and stores, for any target."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement, SourceFrame, StatementIR, Symbol
from sot_symbolic import DimExpr

# The innermost frame of a step whose warnings only NumPy can word and place: one inside a composite
# function, or one that runs out of turn. A kernel with such a step refuses where it would warn.
INSIDE_NUMPY = SourceFrame("<numpy>", 0, "<numpy>")


@dataclass(frozen=True, slots=True)
class Load:
    """An input array, rolled by one shift for each of its axes if `shifts` is given."""

    array: Symbol
    shifts: tuple[Symbol, ...] | None = None


@dataclass(frozen=True, slots=True)
class Node:
    """One value per element. `op` is "load", "scalar", "cast", "where", the name of one of
    NumPy's ufuncs, or "ufunc" for the other library's `function`."""

    op: str
    operands: tuple[int, ...]
    dtype: np.dtype[Any]
    index: int = 0  # which load or scalar
    function: np.ufunc | None = None


@dataclass(frozen=True, slots=True)
class Reduction:
    symbol: Symbol
    node: int
    ufunc: str
    axes: tuple[int, ...]
    keepdims: bool
    batch: int = 0

    @property
    def rounds(self) -> bool:
        """Whether the order of the terms shows in the result. Only then can it raise a flag."""
        return self.ufunc in ("add", "multiply") and type_of(self.symbol).dtype.kind == "f"


@dataclass(frozen=True, slots=True)
class LoopNest:
    """Every load happens before any store. Nodes come after their operands."""

    shape: tuple[DimExpr, ...]
    loads: tuple[Load, ...]
    scalars: tuple[Symbol, ...]
    nodes: tuple[Node, ...]
    results: tuple[tuple[Symbol, int], ...]
    stores: tuple[tuple[Symbol, int], ...]
    reduction: Reduction | None
    # Each array that the group makes, in order, with the arrays from which NumPy would choose its
    # memory order. An array that is known to be in C order has none.
    order_sources: tuple[tuple[Symbol, tuple[Symbol, ...]], ...] = ()
    copies: frozenset[Symbol] = frozenset()  # those made by `astype` or `roll`, not by a ufunc

    @property
    def made(self) -> list[Symbol]:
        """The results, and then what the reduction gives."""
        reduced = [self.reduction.symbol] if self.reduction else []
        return [symbol for symbol, _ in self.results] + reduced

    def constant(self, index: int, constants: Mapping[Symbol, float]) -> float | None:
        """The value of a node, if it is one of these scalars."""
        node = self.nodes[index]
        return constants.get(self.scalars[node.index]) if node.op == "scalar" else None


def statements_of(group: StatementIR) -> tuple[ApiStatement, ...]:
    return cast("tuple[ApiStatement, ...]", tuple(group.statements))


class _NestBuilder:
    def __init__(self) -> None:
        self.loads: dict[Load, int] = {}
        self.scalars: dict[Symbol, int] = {}
        self.nodes: dict[Node, int] = {}
        self.contents: dict[Symbol, int] = {}  # the node that each array holds by now
        self.order_sources: dict[Symbol, tuple[Symbol, ...]] = {}
        self.uncast: dict[Symbol, Symbol] = {}  # a ufunc goes by its operands' own strides
        self.stores: dict[Symbol, int] = {}
        self.reduction: Reduction | None = None

    def node(
        self, op: str, operands: tuple[int, ...], like: Symbol, index: int = 0, function: Any = None
    ) -> int:
        node = Node(op, operands, type_of(like).dtype, index, function)
        return self.nodes.setdefault(node, len(self.nodes))

    def load(self, load: Load) -> int:
        return self.node("load", (), load.array, self.loads.setdefault(load, len(self.loads)))

    def read(self, symbol: Symbol) -> int:
        if symbol in self.contents:
            return self.contents[symbol]
        if is_array(symbol):
            return self.load(Load(symbol))
        return self.node("scalar", (), symbol, self.scalars.setdefault(symbol, len(self.scalars)))

    def add(self, stmt: ApiStatement) -> None:
        name, first = stmt.op.name, stmt.inputs[0]
        if name == "assign":
            self.assign(first, stmt.inputs[1])
            return
        (result,) = stmt.outputs
        if name == "reduce":
            axes = tuple(cast("tuple[int, ...]", stmt.attr("axes")))
            ufunc, keepdims = str(stmt.attr("ufunc")), bool(stmt.attr("keepdims"))
            batch = stmt.attr("batch", 0)
            self.reduction = Reduction(result, self.read(first), ufunc, axes, keepdims, batch)
            return
        if name != "roll":
            operands, function = tuple(map(self.read, stmt.inputs)), stmt.attr("function", None)
            self.contents[result] = self.node(name, operands, result, function=function)
        elif first in self.contents:
            raise ValueError(f"{first.name} is rolled after its group has written it")
        else:
            self.contents[result] = self.load(Load(first, tuple(stmt.inputs[1:])))
        in_c_order = type_of(result).layout is DataLayout.C
        sources = tuple(self.uncast.get(each, each) for each in stmt.inputs if is_array(each))
        self.order_sources[result] = () if in_c_order else sources
        if stmt.attr("implicit", False):
            self.uncast[result] = sources[0]

    def assign(self, target: Symbol, source: Symbol) -> None:
        node = self.read(source)
        if not is_array(source):
            # Some of NumPy's loops treat a scalar and an array filled with it differently.
            node = self.node("cast", (node,), target)
        self.contents[target] = node
        if target not in self.order_sources:
            self.stores[target] = node


def _copies(statements: tuple[ApiStatement, ...]) -> frozenset[Symbol]:
    return frozenset(
        stmt.outputs[0]
        for stmt in statements
        if stmt.op.name in ("cast", "roll") and not stmt.attr("implicit", False)
    )


def build_nest(group: StatementIR) -> LoopNest:
    statements = statements_of(group)
    builder = _NestBuilder()
    for stmt in statements:
        builder.add(stmt)
    first = statements[0]
    spanning = first.inputs[0] if first.op.name in ("assign", "reduce") else first.outputs[0]
    return LoopNest(
        shape=tuple(type_of(spanning).shape),
        loads=tuple(builder.loads),
        scalars=tuple(builder.scalars),
        nodes=tuple(builder.nodes),
        results=tuple(
            (out, builder.contents[out]) for out in group.outputs if out in builder.order_sources
        ),
        stores=tuple(builder.stores.items()),
        reduction=builder.reduction,
        order_sources=tuple(builder.order_sources.items()),
        copies=_copies(statements),
    )
