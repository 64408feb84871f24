"""Compiles loop nests, and tells the native driver how to run them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

import numpy as np

from sot_infermeta import get_op
from sot_runtime._lower.kernels.float_flags import FloatPolicy
from sot_runtime._lower.kernels.form import read_form
from sot_runtime._lower.kernels.nest import INSIDE_NUMPY, Load, LoopNest, Reduction
from sot_runtime._lower.kernels.ops import DType, vector_cost
from sot_runtime._lower.kernels.powers import with_quick_negatives
from sot_runtime._lower.kernels.replay import Replayer
from sot_runtime._lower.kernels.schedule import Schedule, schedule
from sot_runtime._lower.kernels.tile import NAME, vector_width, write_tile_module
from sot_runtime._lower.late import CompiledLate
from sot_runtime._lower.llvm import Module, compile_module
from sot_runtime._native import _machine
from sot_runtime._queries import is_array, type_of
from sot_sir import StatementIR

# NumPy converts this many items at a time, and sums each batch apart.
BUFFER_SIZE = 8192
ALWAYS_BATCHES = np.lib.NumpyVersion(np.__version__) < "2.3.0"  # even with nothing to convert

# Rough nanoseconds, which decide only how many threads a launch uses.
_BYTE_COST = 0.03
_NUMPY_LOOP_COST = 1.5
_REDUCTION_COST = 0.15


def find_loop(ufunc: np.ufunc, dtypes: Sequence[DType]) -> tuple[int, int] | None:
    """The address and data of NumPy's inner loop for these dtypes, inputs and then outputs."""
    return _machine.find_loop(ufunc, [dtype.num for dtype in dtypes])


def _required_loop(
    name: str, dtypes: Sequence[DType], function: np.ufunc | None = None
) -> tuple[int, int]:
    ufunc = function or get_op(name).ufunc
    # C's long and long long are different dtypes, even where they are the same in memory.
    alike = [np.dtype(dtype.str) for dtype in dtypes]
    loop = ufunc and (find_loop(ufunc, dtypes) or find_loop(ufunc, alike))
    if not loop:
        raise NotImplementedError(f"no kernel has {name} for {', '.join(map(str, dtypes))}")
    return with_quick_negatives(loop, dtypes[0]) if ufunc is np.power else loop


def _loop_call(
    nest: LoopNest, plan: Schedule, index: int
) -> tuple[tuple[int, int], list[int], int]:
    node = nest.nodes[index]
    arguments = [(i, nest.nodes[i]) for i in (*node.operands, index)]
    loop = _required_loop(node.op, [argument.dtype for _, argument in arguments], node.function)
    slots = [~each.index if each.op == "scalar" else plan.homes[i] for i, each in arguments]
    signed_power = node.op == "power" and node.dtype.kind == "i"
    return loop, slots, node.dtype.itemsize if signed_power else 0


def _without_widening(nest: LoopNest) -> LoopNest:
    """The driver sums narrow integers as they are, so the kernel need not widen them."""
    reduction = nest.reduction
    if reduction is None or reduction.ufunc != "add":
        return nest
    node = nest.nodes[reduction.node]
    if node.op != "cast" or node.dtype.kind not in "iu" or node.dtype.itemsize != 8:
        return nest
    source = nest.nodes[node.operands[0]]
    if source.dtype.kind not in "biu" or source.op == "scalar":
        return nest
    return replace(nest, reduction=replace(reduction, node=node.operands[0]))


def _reduction_plan(nest: LoopNest, reduction: Reduction, plan: Schedule) -> _machine.ReductionPlan:
    dtype, name, axes = type_of(reduction.symbol).dtype, reduction.ufunc, reduction.axes
    first_axis = axes[0] if axes else 0
    if axes != tuple(range(first_axis, first_axis + len(axes))):
        raise NotImplementedError(f"a kernel reduces adjacent axes, not {axes}")
    identity = getattr(np, name).identity
    if identity is not None:
        identity = int.from_bytes(np.array(identity).astype(dtype).tobytes(), sys.byteorder)
    decisive = {"logical_or": 1, "logical_and": 0}.get(name)
    sums_floats = name == "add" and dtype.kind == "f"
    return _machine.ReductionPlan(
        loop=_required_loop(name, [dtype] * 3),
        slot=plan.homes[reduction.node],
        typenum=dtype.num,
        slot_typenum=nest.nodes[reduction.node].dtype.num,
        first_axis=first_axis,
        end_axis=first_axis + len(axes),
        keepdims=reduction.keepdims,
        gives_array=is_array(reduction.symbol),
        identity=identity,
        ufunc=name,
        decisive=None if plan.computes else decisive,
        batch=reduction.batch or (BUFFER_SIZE if ALWAYS_BATCHES and sums_floats else 0),
    )


def _order_steps(nest: LoopNest) -> list[tuple[list[int], int, bool]]:
    """`OrderStep`s in native/machine/plan.h."""
    results = {symbol: number for number, (symbol, _) in enumerate(nest.results)}
    if not any(sources for symbol, sources in nest.order_sources if symbol in results):
        return []
    given: list[Load] = [*nest.loads, *(Load(symbol) for symbol, _ in nest.stores)]
    places = {load.array: slot for slot, load in enumerate(given)}
    places.update((symbol, ~step) for step, (symbol, _) in enumerate(nest.order_sources))
    return [
        ([places[source] for source in sources], results.get(symbol, -1), symbol in nest.copies)
        for symbol, sources in nest.order_sources
    ]


def _cost(nest: LoopNest, plan: Schedule) -> float:
    operands = len(nest.loads) + len(nest.stores) + len(nest.results)
    generated = sum(
        vector_cost(nest.nodes[index].op, [nest.nodes[index].dtype])
        for stage in plan.stages
        for index in stage.computed
    )
    return (
        _BYTE_COST * sum(plan.itemsizes[:operands])
        + generated / vector_width(nest, plan)
        + _NUMPY_LOOP_COST * len(plan.calls)
        + (_REDUCTION_COST if nest.reduction else 0)
    )


# By their text, so that identical kernels share code.
_modules: WeakValueDictionary[str, Module] = WeakValueDictionary()


class Kernel(CompiledLate):
    """Pass `plan_address` to `sot_launch`, and keep this object meanwhile."""

    def __init__(self, group: StatementIR, nest: LoopNest, policy: FloatPolicy) -> None:
        super().__init__()
        if any(stmt.stack[-1:] == (INSIDE_NUMPY,) for stmt in group.statements):
            policy = FloatPolicy(policy.watched, interrupts=True)
        nest = _without_widening(nest)
        plan = schedule(nest, keep_flags=policy.watched != 0)
        reduction = _reduction_plan(nest, nest.reduction, plan) if nest.reduction else None
        rounds = nest.reduction is not None and nest.reduction.rounds
        foreign = any(node.function for node in nest.nodes)
        self.nest, self.schedule = nest, plan
        self._replayer = Replayer(group, nest)
        self._plan = _machine.Plan(
            computes=plan.computes,
            ndim=len(nest.shape),
            width=vector_width(nest, plan) if plan.computes else 1,
            # Another library's loop may use the GIL and its thread's settings: no workers.
            cost=0 if foreign else _cost(nest, plan),
            foreign=foreign,
            rolled=[int(load.shifts is not None) for load in nest.loads],
            n_stores=len(nest.stores),
            n_scalars=len(nest.scalars),
            itemsizes=plan.itemsizes,
            result_types=[type_of(symbol).dtype.num for symbol, _ in nest.results],
            order_steps=_order_steps(nest),
            calls=[_loop_call(nest, plan, index) for index in plan.calls],
            reduction=reduction,
            watched=policy.watched if plan.raises_flags or rounds else 0,
            interrupts=policy.interrupts,
            replayer=self._replayer,
            compiler=self,
        )

    @property
    def plan_address(self) -> int:
        return self._plan.address

    def _compile(self, description: bytes) -> Module:
        text = write_tile_module(self.nest, self.schedule, read_form(description))
        if (module := _modules.get(text)) is None:
            module = _modules[text] = compile_module(text, [NAME], optimize=False)
        return module
