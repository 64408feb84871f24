"""Finding the scalar loops whose trips could run in any order."""

from __future__ import annotations

from dataclasses import dataclass

from sot_runtime._walk.flow import Flow, defined_in
from sot_sir import ApiStatement, Block, Branch, InductionVariable, Leave, Loop, Symbol


@dataclass(frozen=True, slots=True)
class Independent:
    """A counted loop in which each trip writes its own slices of some arrays.

    The caller must still check that the written arrays share no memory with the others.
    """

    loop: Loop
    blocks: list[Block]
    counter: InductionVariable
    stop: Symbol
    rises: bool  # whether it runs while the counter is below the stop, or above
    written: frozenset[Symbol]
    # The `index` results that tell the trips apart, which they do only if they wrap no index.
    distinguishing: frozenset[Symbol]


def _statements(blocks: list[Block], *names: str) -> list[ApiStatement]:
    every = (each for block in blocks for each in block.statements)
    return [each for each in every if isinstance(each, ApiStatement) and each.op.name in names]


def _element(flow: Flow, access: ApiStatement, inside: set[Symbol]) -> tuple[Symbol, list[Symbol]]:
    """The array and the indices of a load or a store, seen through the loop's own `select`s."""
    array, indices = access.inputs[0], list(access.inputs[1 + (access.op.name == "store") :])
    while array in inside and flow.op_of(array) == "select":
        select = flow.makers[array]
        indices.insert(select.attr("axis") % (len(indices) + 1), select.inputs[1])
        array = select.inputs[0]
    return array, indices


def _follows_counter(flow: Flow, index: Symbol, counter: Symbol, inside: set[Symbol]) -> object:
    """If the index is the counter plus an invariant: a key that is equal for equal ones."""
    source = flow.makers[index].inputs[0] if flow.op_of(index) == "index" else index
    if source == counter:
        return source
    if flow.op_of(source) in ("py_add", "py_sub"):
        operands = set(flow.makers[source].inputs)
        if len(operands) == 2 and operands & inside == {counter}:
            return flow.op_of(source), flow.makers[source].inputs
    return None


def independent(flow: Flow, loop: Loop) -> Independent | None:
    blocks = flow.blocks_in(loop)
    header, inside, labels = blocks[0], defined_in(blocks), {block.label for block in blocks}
    counters, end = {each.symbol: each for each in loop.induction_variables}, header.terminator
    if counters.keys() != set(header.params) or not isinstance(end, Branch):
        return None
    if end.if_false in labels or flow.op_of(end.condition) not in ("py_lt", "py_gt"):
        return None
    test = flow.makers[end.condition]
    counter, stop = test.inputs
    if header.statements != (test,) or counter not in counters or stop in inside:
        return None
    targets = {target for block in blocks[1:] for target in block.terminator.successors} - labels
    if not all(isinstance(flow.ir.block(target).terminator, Leave) for target in targets):
        return None  # a `break` or a `return` makes a trip depend on all before it

    accesses = [_element(flow, each, inside) for each in _statements(blocks, "load", "store")]
    written = {_element(flow, each, inside)[0] for each in _statements(blocks, "store")}
    if not written or any(array in inside for array, _ in accesses):
        return None
    distinguishing: set[Symbol] = set()
    for target in written:
        for along in zip(*(indices for array, indices in accesses if array == target), strict=True):
            keys = {_follows_counter(flow, index, counter, inside) for index in along}
            if len(keys) == 1 and None not in keys:
                distinguishing.update(along)
                break
        else:
            return None
    rises = test.op.name == "py_lt"
    return Independent(
        loop, blocks, counters[counter], stop, rises, frozenset(written), frozenset(distinguishing)
    )


def shareable_inner(flow: Flow, outer: Independent) -> Independent | None:
    """An inner loop whose trips threads can share, each repeating the rest of the outer trip."""
    for inner in filter(None, (independent(flow, flow.loops[h]) for h in outer.loop.children)):
        labels, inside = {block.label for block in inner.blocks}, defined_in(inner.blocks)
        rest = [block for block in outer.blocks if block.label not in labels]
        used = {symbol for block in rest for each in block.statements for symbol in each.inputs}
        used.update(symbol for block in rest for symbol in block.terminator.operands)
        made = defined_in(outer.blocks)
        touched = {_element(flow, each, made)[0] for each in _statements(rest, "load", "store")}
        # Two views of one array must not hide a dependence between the inner trips.
        accesses = _statements(inner.blocks, "load", "store")
        pairs = {(_element(flow, a, made)[0], _element(flow, a, inside)[0]) for a in accesses}
        views = [root for root, _ in pairs if root in outer.written]
        if len(views) == len(set(views)) and not (used & inside or touched & outer.written):
            return inner
    return None
