"""Keeps to the way that NumPy takes through a function such as `exp`.

Its loop calls a vector routine, unless an array runs backwards or the output lies among an input's
elements. Then it calls the C library, which rounds differently.
"""

from __future__ import annotations

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import LoopNest
from sot_runtime._lower.kernels.nest import statements_of
from sot_runtime._lower.kernels.ops import has_vector_code
from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement, CallStatement, Symbol

from .extents import lie_apart
from .function import HostFunction


def _calls_library(stmt: ApiStatement) -> bool:
    if stmt.op.ufunc is None or (result := type_of(stmt.outputs[0]).dtype).kind != "f":
        return False
    return not has_vector_code(stmt.op.name, [type_of(x).dtype for x in stmt.inputs], result)


def _doubtful_strides(h: HostFunction, array: Symbol) -> list[str]:
    """Those that may be negative."""
    if type_of(array).layout in (DataLayout.C, DataLayout.F):
        return []
    return [stride for stride in h.arrays[array].strides if not stride.isdigit()]


def may_read_backwards(h: HostFunction, call: CallStatement, nest: LoopNest) -> bool:
    """A kernel hands NumPy's loop such an operand as it lies, but registers cannot."""
    loaded = {load.array for load in nest.loads}
    callers = filter(_calls_library, statements_of(h.factory[call.name]))
    return any(_doubtful_strides(h, x) for stmt in callers for x in loaded & set(stmt.inputs))


def check_outputs(h: HostFunction, call: CallStatement) -> None:
    """Leave where the `out` of such a function would decide its way."""
    statements = statements_of(h.factory[call.name])
    makers = {stmt.outputs[0]: stmt for stmt in statements if _calls_library(stmt)}
    for assign in statements if makers else ():
        if assign.op.name != "assign" or (target := assign.inputs[0]) not in call.inputs:
            continue
        maker = makers.get(assign.inputs[1])
        if maker is None or not maker.stack or maker.stack[-1] is not assign.stack[-1]:
            continue
        for stride in _doubtful_strides(h, target):
            h.require(h.out.value(f"icmp sge i64 {stride}, 0"), call.snapshot)
        for operand in filter(is_array, maker.inputs):
            if operand != target and operand in call.inputs:
                _require_same_or_apart(h, target, operand, call)


def _require_same_or_apart(h: HostFunction, a: Symbol, b: Symbol, call: CallStatement) -> None:
    owners = {h.ownership.owner[a], h.ownership.owner[b]}
    if len(owners) > 1 and not owners.isdisjoint(h.on_stack):
        return
    is_same = h.out.value(f"icmp eq ptr {h.arrays[a].data}, {h.arrays[b].data}")
    h.require(h.out.value(f"or i1 {is_same}, {lie_apart(h, a, b)}"), call.snapshot)
