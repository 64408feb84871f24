"""A fusion group as one launch."""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from sot_infermeta import OpCategory, get_op
from sot_runtime._lower.kernels import LoopNest, Node, build_nest
from sot_runtime._lower.kernels.nest import statements_of
from sot_runtime._queries import is_array, type_of
from sot_sir import StatementIR, Symbol
from sot_symbolic import ArgSourceCtx, ShapeDimSource

from .codegen.formula import Formula
from .codegen.text import Unsupported
from .launch import Input, Rolled, assign, run_map, run_reduction, scalar_or_array, words_of
from .routines.reducing import memory_order, new_totals, sample
from .session import current

_NEST_FIELDS = "shape loads scalars nodes results stores reduction order_sources copies"


def _named(node: Node) -> Node:
    """Of other libraries' ufuncs, only SciPy's can be known by their names."""
    if node.function is None:
        return node
    name = node.function.__name__
    if getattr(sys.modules.get("scipy.special"), name, None) is not node.function:
        raise Unsupported(f"the ufunc {name} has no GPU code")
    return Node(name, node.operands, node.dtype)


def _nest_of(group: StatementIR) -> LoopNest:
    for statement in statements_of(group):
        if statement.op.category not in (OpCategory.ELEMENTWISE, OpCategory.REDUCTION):
            raise Unsupported(f"{statement.op.name} cannot be fused on the GPU")
    nest = build_nest(group)
    if any(getattr(nest, f.name) for f in fields(nest) if f.name not in _NEST_FIELDS.split()):
        raise Unsupported("this kind of loop nest has no GPU code")
    return nest


class Group:
    """Raises `Unsupported`, when it is made or when it is run, before it has changed anything."""

    def __init__(self, group: StatementIR, slots: Mapping[Symbol, int], checks: bool) -> None:
        self._nest = nest = _nest_of(group)
        reduction = nest.reduction
        self._formula = Formula(
            tuple(map(_named, nest.nodes)),
            tuple(node for _, node in (*nest.results, *nest.stores)),
            (reduction.ufunc, reduction.node) if reduction else None,
            checks and any(each.op.name != "assign" for each in statements_of(group)),
        )
        self._slots = slots
        self._arrays = [symbol for symbol in group.inputs if is_array(symbol)]
        self._sources = ArgSourceCtx([(each, type_of(each).shape) for each in self._arrays])
        self._sizes = [self._size_source(size) for size in nest.shape]
        self._loads = [
            (slots[load.array], load.shifts and [slots[shift] for shift in load.shifts])
            for load in nest.loads
        ]
        self._scalars = [(slots[symbol], type_of(symbol).dtype) for symbol in nest.scalars]
        self._results = [
            (symbol, slots[symbol], type_of(symbol).dtype) for symbol, _ in nest.results
        ]
        self._stores = [slots[symbol] for symbol, _ in nest.stores]
        self._orders = functools.lru_cache(64)(self._find_orders)
        self._in_c_order = not any(models for _, models in nest.order_sources) and not reduction
        self._reduced = next((s.inputs[0] for s in group.statements[-1:] if reduction), None)

    def _size_source(self, size: Any) -> int | tuple[int, int]:
        """A constant, or the slot and the axis of the argument that `ArgSource` names."""
        if size.constant is not None:
            return int(size.constant)
        source = self._sources.get_dim_expr_source(size)
        if not isinstance(source, ShapeDimSource):
            raise Unsupported(f"no operand has the size {size}")
        return self._slots[self._arrays[source.tensor.source.index]], source.axis

    def _find_orders(
        self, shape: tuple[int, ...], layouts: tuple[tuple[tuple[int, ...], ...], ...]
    ) -> dict[Symbol, list[int]]:
        """The order in memory that NumPy would give the axes of each array."""
        samples = {s: sample(*layout) for s, layout in zip(self._arrays, layouts, strict=True)}
        sizes = [min(size, 2) for size in shape]
        for symbol, sources in self._nest.order_sources:
            models = [
                samples[each][(None,) * (len(shape) - type_of(each).ndim)] for each in sources
            ]
            if not models or not shape:
                samples[symbol] = np.empty(sizes)
            elif symbol in self._nest.copies:
                samples[symbol] = np.empty_like(models[0])
            else:
                (samples[symbol],) = get_op("arranged").run(
                    [*sizes, *models], {"dtype": np.float64}
                )
        return {symbol: memory_order(each) for symbol, each in samples.items()}

    def __call__(self, values: list[Any]) -> None:
        memory, formula, reduction = current().memory, self._formula, self._nest.reduction
        shape = tuple([n if isinstance(n, int) else values[n[0]].shape[n[1]] for n in self._sizes])
        orders: Mapping[Any, list[int]] = {}
        if len(shape) > 1 and 0 not in shape and not self._in_c_order:
            arrays = [values[self._slots[symbol]] for symbol in self._arrays]
            orders = self._orders(shape, tuple([(each.shape, each.strides) for each in arrays]))
        inputs: list[Input] = [
            Rolled(values[slot], tuple([values[by] for by in shifts])) if shifts else values[slot]
            for slot, shifts in self._loads
        ]
        scalars = [word for slot, dtype in self._scalars for word in words_of(dtype, values[slot])]
        results = [memory.fresh(shape, dtype, orders.get(s)) for s, _, dtype in self._results]
        targets = stores = [values[slot] for slot in self._stores]
        if stores and formula.may_refuse:  # it must do so before any write
            targets = [memory.fresh(shape, each.dtype) for each in stores]

        if reduction is None:
            run_map(formula, shape, inputs, results + targets, scalars)
        else:
            axes, dtype = [a % len(shape) for a in reduction.axes], type_of(reduction.symbol).dtype
            totals = new_totals(shape, axes, reduction.keepdims, dtype, orders.get(self._reduced))
            run_reduction(formula, shape, axes, totals, inputs, results + targets, scalars)
            total = totals if is_array(reduction.symbol) else scalar_or_array(totals)
            values[self._slots[reduction.symbol]] = total
        if targets is not stores:
            for store, target in zip(stores, targets, strict=True):
                assign(store, target)
        for (_, slot, _), result in zip(self._results, results, strict=True):
            values[slot] = result
