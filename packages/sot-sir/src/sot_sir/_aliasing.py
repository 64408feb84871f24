"""Which arrays may share memory."""

from __future__ import annotations

import enum
from collections import defaultdict
from dataclasses import dataclass

from sot_infermeta import DataLayout, Effect, OpCategory

from ._flow import incoming_arguments
from ._ir import StatementIR
from ._statements import ApiStatement, Statement
from ._values import Symbol, is_array, known_int

_UNKNOWN = 1  # the root of memory that arrives inside an object, which may be any memory
_MAX_PICKS = 8
_DISTINCT_ELEMENT_VIEWS = frozenset({"slice", "select", "expand", "transpose", "reshape", "alias"})
# These may repeat elements, so that two of their rows can be the same memory.
_REPEATING_VIEWS = frozenset({"stretch", "broadcast", "windows"})


class Overlap(enum.Enum):
    NEVER = "never"
    CALLER_DECIDES = "caller decides"  # only if the caller passes arguments that overlap
    POSSIBLE = "possible"


@dataclass(frozen=True, slots=True)
class _Origin:
    base: Symbol  # the array, not itself a view statement's result, that this one is a view of
    picks: tuple[tuple[str, int, int], ...] = ()  # array, axis and index of each constant select


class AliasAnalysis:
    """Every array's roots: the allocations and inputs whose memory it may lie in."""

    def __init__(self, ir: StatementIR) -> None:
        self._origins: dict[str, _Origin] = {}
        self._masks: dict[str, int] = {}  # a base's roots, one bit each
        self._roots: list[Symbol] = []
        self._position: dict[str, int] = {}
        self._allocated: set[str] = set()
        self._repeating: set[str] = set()
        for symbol in filter(is_array, ir.inputs):
            self._add_base(symbol, self._new_root(symbol))
        self._inputs_mask = (2 << len(self._roots)) - 2
        for block in ir.blocks:
            for param in filter(is_array, block.params):
                self._add_base(param, 0)
            for statement in block.statements:
                for output in filter(is_array, statement.outputs):
                    self._add_result(statement, output)
        self._flow_through_params(ir)

    def roots(self, array: Symbol) -> frozenset[Symbol] | None:
        """The inputs and allocations that `array` may be part of, or None if it could be any."""
        mask = self._mask(array)
        if mask & _UNKNOWN:
            return None
        return frozenset(root for bit, root in enumerate(self._roots, 1) if mask >> bit & 1)

    def overlap(self, first: Symbol, second: Symbol) -> Overlap:
        """Whether two arrays may share memory, at a point where both are in scope."""
        one, other = self._origin(first), self._origin(second)
        if one.base == other.base:
            if not _differ_in_a_pick(one, other):
                return Overlap.POSSIBLE
            # Rows of a strided array from outside can still overlap, as sliding windows do.
            base = one.base.type
            contiguous = base is not None and base.layout in (DataLayout.C, DataLayout.F)
            if contiguous or not self._mask(first) & (self._inputs_mask | _UNKNOWN):
                return Overlap.NEVER
            return Overlap.CALLER_DECIDES

        # An allocation shares nothing with what existed before it, such as its last trip's result.
        later = max(one.base.name, other.base.name, key=lambda name: self._position.get(name, -1))
        if later in self._allocated:
            return Overlap.NEVER
        first_mask, second_mask = self._mask(first), self._mask(second)
        if first_mask & second_mask or (first_mask | second_mask) & _UNKNOWN:
            return Overlap.POSSIBLE
        if first_mask & self._inputs_mask and second_mask & self._inputs_mask:
            return Overlap.CALLER_DECIDES
        return Overlap.NEVER

    def _origin(self, array: Symbol) -> _Origin:
        return self._origins.get(array.name) or _Origin(array)

    def _mask(self, array: Symbol) -> int:
        return self._masks.get(self._origin(array).base.name, _UNKNOWN)

    def _new_root(self, symbol: Symbol) -> int:
        self._roots.append(symbol)
        return 1 << len(self._roots)

    def _add_base(self, symbol: Symbol, mask: int) -> None:
        self._position[symbol.name] = len(self._position)
        self._masks[symbol.name] = mask

    def _add_result(self, statement: Statement, output: Symbol) -> None:
        effects = statement.effects
        if not isinstance(statement, ApiStatement) or Effect.OPAQUE in effects:
            self._add_base(output, _UNKNOWN)
        elif statement.op.category is OpCategory.VIEW:
            self._add_view(statement, output)
        elif Effect.ALLOCATES in effects:
            self._add_base(output, self._new_root(output))
            self._allocated.add(output.name)
        else:
            self._add_base(output, 0 if statement.op.name == "undefined" else _UNKNOWN)

    def _add_view(self, statement: ApiStatement, output: Symbol) -> None:
        if statement.op.name in _REPEATING_VIEWS:
            self._origins[output.name] = self._origin(statement.inputs[0])
            self._repeating.add(output.name)
            return
        if statement.op.name not in _DISTINCT_ELEMENT_VIEWS:
            self._add_base(output, _UNKNOWN)
            return
        parent = statement.inputs[0]
        origin = self._origin(parent)
        if parent.name in self._repeating:
            self._repeating.add(output.name)
        elif statement.op.name == "select" and parent.type is not None:
            index = known_int(statement.inputs[1])
            if index is not None and index >= 0:
                pick = (parent.name, statement.attr("axis") % parent.type.ndim, index)
                origin = _Origin(origin.base, (*origin.picks, pick)[-_MAX_PICKS:])
        self._origins[output.name] = origin

    def _flow_through_params(self, ir: StatementIR) -> None:
        masks = self._masks
        receivers: defaultdict[str, list[str]] = defaultdict(list)
        for name, arguments in incoming_arguments(ir).items():
            if name in masks:
                for argument in arguments:
                    receivers[self._origin(argument).base.name].append(name)
        # Sweeps in program order, so that a chain of joins settles in one.
        changed = set(receivers)
        while changed:
            sweep = sorted(changed, key=lambda name: self._position.get(name, -1))
            for source in sweep:
                changed.discard(source)
                mask = masks.get(source, _UNKNOWN)
                for name in receivers.get(source, ()):
                    if mask & ~masks[name]:
                        masks[name] |= mask
                        changed.add(name)


def _differ_in_a_pick(one: _Origin, other: _Origin) -> bool:
    return any(
        ours[:2] == theirs[:2] and ours[2] != theirs[2]
        for ours in one.picks
        for theirs in other.picks
    )
