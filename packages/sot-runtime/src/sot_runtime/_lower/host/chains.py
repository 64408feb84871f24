"""Finds successive groups that can run together, a block of rows at a time.

The launches of such a chain wait until its last step. Until then nothing has shown, so every exit
on the way goes to the chain's start, and the arrays in between need no memory of their own.
Whether the rows do line up is for native/machine/chain.h to find on each run.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from sot_infermeta import DataLayout, Effect, OpCategory, ValueKind
from sot_runtime._lower.kernels.nest import Load, LoopNest, build_nest
from sot_runtime._queries import is_array, op_name, type_of
from sot_sir import (
    ApiStatement,
    CallStatement,
    Statement,
    StatementIR,
    StatementIRFactory,
    Symbol,
    loop_tree,
)
from sot_symbolic import DimExpr

from .function import MAX_SMALL_ELEMENTS

_MAX_STEPS = 24  # `kMaxSteps`
_MAX_INDICES = 3  # `kMostIndices`
_LEAST_IN_A_LOOP = 16384  # elements; smaller groups have a quicker way to launch

# These never touch an array's items.
_ADDRESSING = frozenset(
    """slice select expand transpose reshape alias broadcast diagonal windows stretch dim writeable
    check_disjoint""".split()  # noqa: SIM905
)
_BARRIERS = frozenset({"poll", "enter_error_state", "exit_error_state"})


@dataclass(slots=True, eq=False)
class Chain:
    steps: list[tuple[Statement, LoopNest]] = field(default_factory=list)
    roots: dict[Symbol, Symbol] = field(default_factory=dict)  # of its arrays and their views
    unbacked: list[Symbol] = field(default_factory=list)  # the arrays that nothing else uses

    @property
    def arrays(self) -> list[Symbol]:
        return [symbol for symbol, root in self.roots.items() if symbol == root]

    @property
    def passes_arrays_on(self) -> bool:
        return any(load.array in self.roots for _, nest in self.steps for load in nest.loads)


def _count(shape: tuple[DimExpr, ...], hints: Mapping[str, int]) -> float:
    """The number of elements, or infinity if the hints do not decide it."""
    if not all(name in hints for size in shape for name in size.symbols):
        return math.inf
    try:
        return math.prod(size.evaluate(hints) for size in shape)
    except ZeroDivisionError:
        return math.inf


def _has_rows(symbol: Symbol) -> bool:
    type_ = type_of(symbol)
    is_small = _count(tuple(type_.shape), {}) <= MAX_SMALL_ELEMENTS
    return is_array(symbol) and type_.layout is DataLayout.C and not is_small


def _can_be_step(nest: LoopNest) -> bool:
    if _count(nest.shape, {}) <= MAX_SMALL_ELEMENTS or not all(map(_has_rows, nest.made)):
        return False
    return nest.reduction is None or min(nest.reduction.axes, default=0) > 0


def _nest_of(statement: Statement, chain: Chain, nests: Mapping[str, LoopNest]) -> LoopNest | None:
    """A gather of single items counts as a nest that loads its indices."""
    if isinstance(statement, CallStatement):
        return nests[statement.name]
    if op_name(statement) != "gather":
        return None
    (table, *indices), (result,) = statement.inputs, statement.outputs
    if table in chain.roots or not len(indices) == type_of(table).ndim <= _MAX_INDICES:
        return None
    shape, loads = tuple(type_of(result).shape), tuple(map(Load, indices))
    return LoopNest(shape, loads, (), (), ((result, 0),), (), None)


def _can_run_first(statement: Statement, chain: Chain) -> bool:
    """Whether a statement in the middle of a chain may run before any of its steps."""
    name, effects = op_name(statement), statement.effects
    if name in _ADDRESSING:
        return True
    if effects & (Effect.WRITES | Effect.OPAQUE) or name in _BARRIERS:
        return False
    symbols = (*statement.inputs, *statement.outputs)
    if any(each in chain.roots or type_of(each).kind is ValueKind.OBJECT for each in symbols):
        return False
    assert isinstance(statement, ApiStatement)
    # A scalar leaves where it would warn.
    return Effect.WARNS not in effects or statement.op.category is OpCategory.ELEMENTWISE


def _grow(
    statements: tuple[Statement, ...], start: int, nests: Mapping[str, LoopNest]
) -> tuple[Chain, int]:
    """The longest chain from `start` on, and the place after its last step."""
    chain, end = Chain(), start + 1
    if statements[start].snapshot is None:
        return chain, end
    for place in range(start, len(statements)):
        statement = statements[place]
        if nest := _nest_of(statement, chain, nests):
            if not _can_be_step(nest) or len(nest.made) > len(statement.outputs):
                break
            chain.steps.append((statement, nest))
            chain.roots.update((symbol, symbol) for symbol in nest.made)
            end = place + 1
            shows = any(target not in chain.roots for target, _ in nest.stores)
            if shows or len(chain.steps) == _MAX_STEPS:
                break
        elif op_name(statement) == "empty" and _has_rows(statement.outputs[0]):
            chain.roots[statement.outputs[0]] = statement.outputs[0]
        elif place == start or not _can_run_first(statement, chain):
            break
        elif statement.inputs and statement.inputs[0] in chain.roots:
            root = chain.roots[statement.inputs[0]]
            chain.roots.update((view, root) for view in statement.outputs if is_array(view))
    made = {symbol for statement in statements[start:end] for symbol in statement.outputs}
    chain.roots = {symbol: root for symbol, root in chain.roots.items() if symbol in made}
    return chain, end


def _linked(statements: tuple[Statement, ...], chain: Chain) -> Iterator[Statement]:
    """On the first one's snapshot. The last takes every array, which keeps them all alive."""
    snapshot = statements[0].snapshot
    arrays = [symbol for step, _ in chain.steps for symbol in step.inputs if is_array(symbol)]
    arrays += [symbol for symbol in chain.arrays if symbol not in statements[-1].outputs]
    for statement in statements:
        inputs = statement.inputs + (tuple(arrays) if statement is statements[-1] else ())
        yield statement.rebind(inputs, statement.snapshot and snapshot)


def _uses(statements: tuple[Statement, ...]) -> Counter[Symbol]:
    uses = Counter(symbol for statement in statements for symbol in statement.inputs)
    snapshots = {id(each.snapshot): each.snapshot for each in statements}
    uses.update(symbol for each in snapshots.values() if each for symbol in each.values)
    return uses


def find_chains(
    ir: StatementIR, factory: StatementIRFactory, hints: Mapping[str, int]
) -> tuple[StatementIR, dict[int, tuple[Chain, int]]]:
    """The IR as the host function must run it, and each step's chain and number, by its id.

    `hints` holds the sizes of one call. They choose only between ways to the same result.
    """
    groups = [each.name for each in ir.statements if isinstance(each, CallStatement)]
    if not groups:
        return ir, {}
    nests = {name: build_nest(factory[name]) for name in groups}
    looping = {label for loop in loop_tree(ir).values() for label in loop.blocks}
    blocks, found = [], []
    for block in ir.blocks:
        statements, start = list[Statement](), 0
        while start < len(block.statements):
            chain, end = _grow(block.statements, start, nests)
            span, start = block.statements[start:end], end
            sizes = (_count(nest.shape, hints) for _, nest in chain.steps)
            is_large = any(_LEAST_IN_A_LOOP <= size < math.inf for size in sizes)
            pays = is_large or block.label not in looping
            if pays and len(chain.steps) > 1 and chain.passes_arrays_on:
                originals, span = span, tuple(_linked(span, chain))
                found.append((chain, span, originals))
            statements += span
        blocks.append(replace(block, statements=tuple(statements)))
    if not found:
        return ir, {}

    ir = StatementIR(ir.name, ir.inputs, tuple(blocks))
    uses = _uses(tuple(ir.statements))
    uses.update(symbol for block in blocks for symbol in block.terminator.operands)
    steps = {}
    for chain, span, originals in found:
        numbers = {id(step): number for number, (step, _) in enumerate(chain.steps)}
        for linked, original in zip(span, originals, strict=True):
            if id(original) in numbers:
                steps[id(linked)] = chain, numbers[id(original)]
        inside = _uses(span)
        kept = {root for symbol, root in chain.roots.items() if uses[symbol] > inside[symbol]}
        chain.unbacked = [array for array in chain.arrays if array not in kept]
    return ir, steps
