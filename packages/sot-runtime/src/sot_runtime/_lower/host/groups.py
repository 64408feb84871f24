"""Code that launches a fusion group's kernel."""

from __future__ import annotations

from dataclasses import replace

from sot_runtime._lower.kernels import LoopNest, build_nest
from sot_runtime._lower.kernels.nest import is_array, type_of
from sot_sir import ApiStatement, CallStatement, Symbol
from sot_symbolic import ArgSourceCtx, ShapeDimSource

from .function import RAISE, HostFunction, lowers
from .small_groups import SmallGroup, is_small


def _iteration_shape(h: HostFunction, stmt: CallStatement, nest: LoopNest) -> list[str]:
    """Each size is read from the argument that `ArgSource` names, which is settled here, once."""
    arrays = [symbol for symbol in stmt.inputs if is_array(symbol)]
    context = ArgSourceCtx([(symbol, type_of(symbol).shape) for symbol in arrays])
    sizes = []
    for size in nest.shape:
        if size.constant is not None:
            sizes.append(str(size.constant))
            continue
        source = context.get_dim_expr_source(size)
        if not isinstance(source, ShapeDimSource):
            raise ValueError(f"no argument of {stmt.name} has the size {size}")
        sizes.append(h.arrays[arrays[source.tensor.source.index]].shape[source.axis])
    return sizes


def _operand(h: HostFunction, symbol: Symbol, rank: int) -> list[str]:
    array, shape = h.arrays[symbol], type_of(symbol).shape
    strides = [
        "0" if size == 1 else stride for size, stride in zip(shape, array.strides, strict=True)
    ]
    return [f"ptr {array.data}", *(f"i64 {n}" for n in ["0"] * (rank - len(shape)) + strides)]


@lowers("stretch")
def _stretch(h: HostFunction, stmt: ApiStatement) -> None:
    """Only a group reads this view, so it never needs a handle."""
    (source, size), (result,), axis = stmt.inputs, stmt.outputs, stmt.attr("axis")
    base = h.arrays[source]
    shape, strides = list(base.shape), list(base.strides)
    repeats = h.out.value(f"icmp eq i64 {shape[axis]}, 1")
    strides[axis] = h.out.value(f"select i1 {repeats}, i64 0, i64 {strides[axis]}")
    shape[axis] = h.values[size]
    h.arrays[result] = replace(base, shape=tuple(shape), strides=tuple(strides))


def lower_group(h: HostFunction, stmt: CallStatement) -> None:
    group = h.factory[stmt.name]
    nest = build_nest(group)
    if is_small(nest, h.policy):
        SmallGroup(h, nest, stmt.snapshot).lower()
        return

    rank = len(nest.shape)
    words = [f"i64 {size}" for size in _iteration_shape(h, stmt, nest)]
    for load in nest.loads:
        words += _operand(h, load.array, rank)
        words += [f"i64 {h.values[shift]}" for shift in load.shifts or ()]
    for symbol, _ in nest.stores:
        words += _operand(h, symbol, rank)
    words += map(h.stored, nest.scalars)

    outputs = [symbol for symbol, _ in nest.results]
    outputs += [nest.reduction.symbol] if nest.reduction else []
    results, scalar = h.reserve(8 * len(outputs)), h.reserve(8)
    plan = h.plan_address(h.kernels.add(group, nest))
    arguments = (f"ptr {pointer}" for pointer in (plan, h.words(words), results, scalar))
    status = h.call("i64", "sot_launch", *arguments)
    h.unless(h.out.value(f"icmp sge i64 {status}, 0"), RAISE)
    h.require(h.out.value(f"icmp eq i64 {status}, 0"), stmt.snapshot)
    for index, symbol in enumerate(outputs):
        if is_array(symbol):
            h.own(symbol, h.word(results, 8 * index, "ptr"))
        else:
            h.values[symbol] = h.from_memory(scalar, type_of(symbol).dtype)
