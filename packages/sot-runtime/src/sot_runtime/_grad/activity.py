"""Which values depend on a watched one and also bear on the result. Only those get adjoints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sot_runtime._grad_markers import WATCH
from sot_runtime._queries import closure, is_array, is_object, op_name, type_of
from sot_sir import Statement, Symbol

from .memory import Memory, is_view, written_by
from .region import Position, Region
from .rules import is_constant
from .running import has_constant_result

# These only hand on what they are given, even under `no_grad`.
CARRYING_OPS = ("box", "box_either", "box_complex", "unbox", "pack", "access")


class Activity:
    def __init__(self, region: Region, memory: Memory) -> None:
        self._region, self._memory = region, memory
        onward: defaultdict[Symbol, set[Symbol]] = defaultdict(set)
        backward: defaultdict[Symbol, set[Symbol]] = defaultdict(set)
        for sources, targets in self._flows():
            for target in map(self._node, filter(_has_derivative, targets)):
                for source in map(self._node, filter(self._carries, sources)):
                    onward[source].add(target)
                    backward[target].add(source)
        self._varied = closure(map(self._node, region.watch.outputs), onward.__getitem__)
        results = (pull.inputs[0] for pull in region.pulls.values())
        useful = closure(map(self._node, results), backward.__getitem__)
        self._active = self._varied & useful

    def _node(self, symbol: Symbol) -> Symbol:
        is_shared = is_object(symbol) or (is_array(symbol) and self._memory.is_entangled(symbol))
        return self._memory.family(symbol) if is_shared else self._memory.base(symbol)

    def _flows(self) -> Iterator[tuple[Iterable[Symbol], Iterable[Symbol]]]:
        for position, statement in self._region.statements():
            if self.passes_derivatives(position, statement):
                target = written_by(statement)
                yield statement.inputs, statement.outputs if target is None else [target]
        for label in self._region.order:
            yield from (([arg], [param]) for arg, param in self._region.passed(label))

    def passes_derivatives(self, position: Position, statement: Statement) -> bool:
        if is_view(statement) or op_name(statement) == WATCH.name:
            return False
        if (call := self._region.call_of(statement)) is not None:
            is_paused = position in self._region.paused and call.is_fresh
            return not is_paused and not (call.is_fresh and has_constant_result(call.callee))
        if op_name(statement) in CARRYING_OPS:
            return True
        return position not in self._region.paused and not is_constant(statement)

    def is_detached(self, symbol: Symbol) -> bool:
        """Whether it is a view that was taken under `no_grad`."""
        homes, paused = self._region.homes, self._region.paused
        return any(homes[view.outputs[0]] in paused for view in self._memory.views(symbol))

    def _carries(self, symbol: Symbol) -> bool:
        is_known = symbol in self._region.draft.known
        return _has_derivative(symbol) and not is_known and not self.is_detached(symbol)

    def is_varied(self, symbol: Symbol) -> bool:
        return self._carries(symbol) and self._node(symbol) in self._varied

    def is_active(self, symbol: Symbol) -> bool:
        return self._carries(symbol) and self.has_active_memory(symbol)

    def has_active_memory(self, symbol: Symbol) -> bool:
        """True also of a view that carries no derivative, through which a write erases one."""
        return self._node(symbol) in self._active


def _has_derivative(symbol: Symbol) -> bool:
    return type_of(symbol).dtype.kind in "fcO"
