"""Code that launches a fusion group's kernel."""

from __future__ import annotations

from dataclasses import replace

from sot_runtime._lower.kernels import Kernel, LoopNest, build_nest
from sot_runtime._lower.kernels.fastmath import relaxed
from sot_runtime._lower.kernels.nest import statements_of
from sot_runtime._lower.kernels.powers import with_known_powers
from sot_runtime._lower.llvm import pointer_to
from sot_runtime._lower.short import ShortKernel, suits
from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement, CallStatement, Statement, StatementIR, Symbol
from sot_symbolic import ArgSourceCtx, ShapeDimSource

from .fastmath import known_float
from .function import HostFunction, lowers
from .library_paths import check_outputs, may_read_backwards
from .native_calls import require_disjoint
from .small_groups import SmallGroup, is_small


def iteration_shape(h: HostFunction, stmt: Statement, nest: LoopNest) -> list[str]:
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
            raise ValueError(f"no argument of a group has the size {size}")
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


def _vector_copies(group: StatementIR, stmt: CallStatement) -> list[tuple[Symbol, ...]]:
    """Each target and source of a plain copy between two existing arrays of one axis."""
    given = {symbol for symbol in stmt.inputs if type_of(symbol).ndim == 1}
    assigned = [each.inputs for each in statements_of(group) if each.op.name == "assign"]
    return [pair for pair in assigned if given.issuperset(pair)]


def _require_harmless_overlap(
    h: HostFunction, target: Symbol, source: Symbol, stmt: CallStatement
) -> None:
    """NumPy copies such a pair in place if they run the same way, even if they overlap.

    With unequal strides it may then read what it has just written, so that is left to NumPy.
    """
    out, owners = h.out, {h.ownership.owner[target], h.ownership.owner[source]}
    a, b = h.arrays[target].strides[0], h.arrays[source].strides[0]
    if a == b or (len(owners) > 1 and not owners.isdisjoint(h.on_stack)):
        return
    same_way = out.value(f"icmp sge i64 {out.value(f'xor i64 {a}, {b}')}, 0")
    for other in (a, "0"):
        same_way = out.value(f"and i1 {same_way}, {out.value(f'icmp ne i64 {b}, {other}')}")
    examine, onward = out.new_label(), out.new_label()
    out.line(f"br i1 {same_way}, label %{examine}, label %{onward}")
    out.start_block(examine)
    require_disjoint(h, (target, source), stmt)
    out.line(f"br label %{onward}")
    out.start_block(onward)


def check_stores(h: HostFunction, stmt: CallStatement) -> None:
    for target, source in _vector_copies(h.factory[stmt.name], stmt):
        _require_harmless_overlap(h, target, source, stmt)
    check_outputs(h, stmt)


def new_kernel(h: HostFunction, stmt: CallStatement, nest: LoopNest) -> Kernel:
    known = {symbol: known_float(h.values[symbol]) for symbol in nest.scalars}
    constants = {symbol: value for symbol, value in known.items() if value is not None}
    nest = (relaxed if h.options.fastmath else with_known_powers)(nest, constants)
    h.launched.append(kernel := Kernel(h.factory[stmt.name], nest, h.policy))
    return kernel


def _launcher(h: HostFunction, kernel: Kernel) -> tuple[str, int]:
    """The native function that runs the kernel, and its first argument."""
    if not suits(kernel.nest):
        return "sot_launch", kernel.plan_address
    short = ShortKernel(kernel, h.in_loop)
    h.launched.append(short)
    return "sot_launch_short", short.address


def kernel_arguments(h: HostFunction, stmt: Statement, nest: LoopNest) -> list[str]:
    """The words that `sot_launch` describes."""
    rank = len(nest.shape)
    words = [f"i64 {size}" for size in iteration_shape(h, stmt, nest)]
    for load in nest.loads:
        words += _operand(h, load.array, rank)
        words += [f"i64 {h.values[shift]}" for shift in load.shifts or ()]
    for symbol, _ in nest.stores:
        words += _operand(h, symbol, rank)
    return [*words, *map(h.stored, nest.scalars)]


def require_launched(h: HostFunction, status: str, stmt: Statement) -> None:
    """A kernel that failed leaves like one that refused, so its exception meets the handlers."""
    h.require(h.out.value(f"icmp eq i64 {status}, 0"), stmt.snapshot)


def lower_group(h: HostFunction, stmt: CallStatement) -> None:
    nest = build_nest(h.factory[stmt.name])
    check_stores(h, stmt)
    if is_small(nest, h.policy) and not may_read_backwards(h, stmt, nest):
        SmallGroup(h, nest, stmt.snapshot).lower(stmt.outputs)
        return

    outputs = nest.made
    results, scalar = h.reserve(8 * len(outputs)), h.reserve(8)
    if id(stmt) not in h.launchers:
        h.launchers[id(stmt)] = _launcher(h, new_kernel(h, stmt, nest))
    launch, plan = h.launchers[id(stmt)]
    pointers = pointer_to(plan), h.words(kernel_arguments(h, stmt, nest)), results, scalar
    require_launched(h, h.call("i64", launch, *(f"ptr {pointer}" for pointer in pointers)), stmt)
    for index, symbol in enumerate(outputs):
        if is_array(symbol) and symbol not in stmt.outputs:  # reduced only for its warnings
            h.call("void", "sot_array_release", f"ptr {h.word(results, 8 * index, 'ptr')}")
        elif is_array(symbol):
            h.own(symbol, h.word(results, 8 * index, "ptr"))
        else:
            h.values[symbol] = h.from_memory(scalar, type_of(symbol).dtype)
