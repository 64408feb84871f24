"""Reversing the statements of one block."""

from __future__ import annotations

from sot_runtime._grad_markers import WATCH
from sot_runtime._queries import is_object, op_name
from sot_sir import ApiStatement, Statement

from .activity import Activity
from .adjoints import Adjoints
from .memory import Memory, is_view, written_by
from .objects import Objects
from .refusals import write_refusal
from .region import Position, Region
from .rules import RULES, is_constant
from .sparse import SparseTables
from .step import NoRule, Step
from .tape import Tape
from .terms import Term

_OTHER_ROUTE = (
    "this uses a parameter of the differentiated layer by way of a global, a private attribute or "
    "another argument. Reach it through the layer, or use it under no_grad"
)
_BOXES = ("box", "box_either", "box_complex")


def _name_of(statement: ApiStatement) -> str:
    function = statement.attr("function", None)
    ufunc = statement.attr("ufunc", None) or statement.attr("update", None)
    method = {"scatter": "at", "reduce_segments": "reduceat", "reduce_strided": "reduce"}
    name = statement.op.name
    return function.__name__ if function else f"{ufunc}.{method.get(name, name)}" if ufunc else name


class Statements:
    def __init__(
        self,
        region: Region,
        memory: Memory,
        activity: Activity,
        tape: Tape,
        sparse: SparseTables,
    ) -> None:
        self._region, self._memory, self._activity = region, memory, activity
        self.sparse, self.objects = sparse, Objects(region, memory, activity, tape)
        self._parameters = {region.watch.inputs[each] for each in region.watch.attr("parameters")}

    def reverse(self, a: Adjoints) -> None:
        for position, statement in reversed(list(self._region.statements([a.visit.label]))):
            a.w.stack = statement.stack
            if self._bypasses_the_layer(position, statement):
                write_refusal(a, statement, _OTHER_ROUTE, None)
            if (call := self._region.call_of(statement)) is not None:
                self.objects.reverse_call(a, position, statement, call)
            elif not is_view(statement) and op_name(statement) != WATCH.name:
                assert isinstance(statement, ApiStatement)
                self._operation(a, position, statement)

    def _bypasses_the_layer(self, position: Position, statement: Statement) -> bool:
        is_idle = statement is self._region.watch or is_view(statement) or is_constant(statement)
        if not self._parameters or is_idle or position in self._region.paused:
            return False
        return any(self._memory.base(each) in self._parameters for each in statement.inputs)

    def _operation(self, a: Adjoints, position: Position, statement: ApiStatement) -> None:
        activity, name, target = self._activity, statement.op.name, written_by(statement)
        passes = activity.passes_derivatives(position, statement)
        wanted = [passes and activity.is_active(each) for each in statement.inputs]
        if name in _BOXES:
            self.objects.reverse_box(a, position, statement, wanted)
            return
        if target is not None:
            if not (activity.has_active_memory(target) and a.may_be_nonzero(target)):
                return
            g: Term | None = a.w.term(0.0)
        elif len(statement.outputs) != 1 or is_object(result := statement.outputs[0]):
            return
        elif a.is_in_shadows(result) and name in ("unbox", "regroup", "contiguous"):
            self.objects.reverse_alias(a, position, statement, wanted)
            return
        else:
            g = a.take(result) if any(wanted) or result in a.known else None
            g = g if any(wanted) else None
        if g is None:
            return

        step = Step(statement, position, a, wanted, g)
        if statement.inputs and is_object(statement.inputs[0]) and name != "draw":
            self.objects.reverse_unbox(step)
        elif self.sparse.is_pick(statement):
            self.sparse.add_rows(step)
        else:
            try:
                RULES[name](step)
            except NoRule:
                why = f"there is no derivative rule for {_name_of(statement)}"
                write_refusal(a, statement, why, g if target is None else step.target())
