"""Gradients of tables that only have rows picked from them."""

from __future__ import annotations

from sot_runtime._queries import op_name
from sot_sir import ApiStatement, Statement, Symbol

from .draft import attribute
from .memory import Memory, is_view
from .region import Region
from .rules import is_constant
from .rules.indexing import picked_rows
from .step import Step
from .tape import is_whole_slice, push


class SparseTables:
    """`picks` has, for each table, the run-time list of row numbers and rows that it is given."""

    def __init__(self, region: Region, memory: Memory, picks: dict[Symbol, Symbol]) -> None:
        self._region, self._memory, self._picks = region, memory, picks

    def is_pick(self, statement: Statement) -> bool:
        if op_name(statement) not in ("gather", "take") or attribute(statement, "axis"):
            return False
        table, *indices = statement.inputs
        is_whole = all(map(_changes_nothing, self._memory.views(table)))
        return len(indices) == 1 and is_whole and self._memory.base(table) in self._picks

    def stays_sparse(self, base: Symbol, labels: list[int]) -> bool:
        """Whether these blocks do nothing with a sparse table but pick rows from it."""
        passed = (arg for label in labels for arg, _ in self._region.passed(label))
        others = (each for _, each in self._region.statements(labels) if not self.is_pick(each))
        used = (
            x for each in others if not (is_constant(each) or is_view(each)) for x in each.inputs
        )
        return base in self._picks and base not in map(self._memory.base, (*passed, *used))

    def add_rows(self, step: Step) -> None:
        (index,), rows = picked_rows(step)
        for each in (index, rows):
            push(
                step.w, step.w.term(self._picks[self._memory.base(step.statement.inputs[0])]), each
            )


def _changes_nothing(view: ApiStatement) -> bool:
    order = list(view.attr("axes", ()))
    is_identity = view.op.name in ("alias", "transpose") and order == sorted(order)
    return is_identity or is_whole_slice(view)
