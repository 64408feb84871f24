"""Code that launches the kernels of a chain of groups."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, reduce

from sot_runtime._lower.kernels.nest import LoopNest
from sot_runtime._lower.llvm import pointer_to
from sot_runtime._native import _machine
from sot_runtime._queries import type_of
from sot_sir import CallStatement, Statement

from .chains import Chain
from .function import HostFunction
from .groups import check_stores, iteration_shape, kernel_arguments, new_kernel, require_launched

_gather_plan = cache(_machine.gather_plan)


def _plan_and_arguments(h: HostFunction, step: Statement, nest: LoopNest) -> tuple[str, str]:
    words = kernel_arguments(h, step, nest)
    if isinstance(step, CallStatement):
        return pointer_to(new_kernel(h, step, nest).plan_address), h.words(words)
    table = step.inputs[0]
    plan = _gather_plan(type_of(table).dtype.itemsize, len(nest.loads), len(nest.shape))
    return pointer_to(plan.address), h.words(words + h.describe(table))


def _launch_chain(h: HostFunction, stmt: Statement, chain: Chain) -> None:
    """Fills the tables of `ChainArray` and `ChainStep`."""
    numbers = {symbol: number for number, symbol in enumerate(chain.arrays)}
    arrays, steps = list[str](), list[str]()
    for symbol in numbers:
        array = h.arrays[symbol]
        row = reduce(h.multiply, array.shape[1:], str(type_of(symbol).dtype.itemsize))
        unbacked = int(symbol in chain.unbacked)
        arrays += [f"ptr {array.data}", *(f"i64 {n}" for n in (array.shape[0], row, unbacked))]
    for step, nest in chain.steps:
        given = [*(load.array for load in nest.loads), *(symbol for symbol, _ in nest.stores)]
        operands = [*given, *nest.made]
        roots = [numbers[chain.roots[each]] if each in chain.roots else -1 for each in operands]
        table = h.table([f"i64 {root}" for root in roots])
        steps += [f"ptr {each}" for each in (*_plan_and_arguments(h, step, nest), table)]
    arguments = f"ptr {h.words(arrays)}", f"i64 {len(numbers)}", f"ptr {h.words(steps)}"
    require_launched(
        h, h.call("i64", "sot_launch_chain", *arguments, f"i64 {len(chain.steps)}"), stmt
    )


def lower_step(h: HostFunction, stmt: Statement, chain: Chain, number: int) -> None:
    """Define the step's results. The chain's last step computes those of all."""
    step, nest = chain.steps[number]
    if isinstance(step, CallStatement):
        check_stores(h, replace(step, snapshot=stmt.snapshot))
    shape = iteration_shape(h, step, nest)
    for symbol, _ in nest.results:
        h.allocate(symbol, shape, stmt.snapshot)
    if reduction := nest.reduction:
        sizes = ["1" if axis in reduction.axes else size for axis, size in enumerate(shape)]
        kept = [size for axis, size in enumerate(shape) if axis not in reduction.axes]
        h.allocate(reduction.symbol, sizes if reduction.keepdims else kept, stmt.snapshot)
    if number == len(chain.steps) - 1:
        h.settle_floats()
        _launch_chain(h, stmt, chain)
