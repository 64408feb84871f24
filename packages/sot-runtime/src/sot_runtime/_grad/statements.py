"""Reversing the statements of one block."""

from __future__ import annotations

import operator
from collections.abc import Callable

from sot_infermeta import DataLayout
from sot_runtime._grad_markers import WATCH
from sot_runtime._where import is_library
from sot_sir import ApiStatement, Statement, Symbol

from .activity import Activity
from .adjoints import Adjoints, adjoint_type
from .calls import Call, describe_call
from .draft import DraftBlock, attribute, is_array, is_object, op_name
from .memory import Memory, is_view, written_by
from .region import Position, Region
from .rules import RULES, is_constant
from .rules.indexing import picked_rows
from .running import (
    ADJOINT_HELPERS,
    CustomNote,
    Note,
    Shadows,
    Site,
    apply_custom,
    is_bookkeeping,
    pull,
    refuse,
    refuse_unless_zero,
)
from .step import NoRule, Step
from .tape import Tape, is_whole_slice, push
from .terms import Term, Writer

_OTHER_ROUTE = (
    "this uses a parameter of the differentiated layer by way of a global, a private attribute or "
    "another argument. Reach it through the layer, or use it under no_grad"
)
_BOXES = ("box", "box_either", "box_complex")


def line_of(statement: Statement) -> str:
    frames = statement.stack[::-1]
    at = next((frame for frame in frames if not is_library(frame.filename)), frames[0])
    return f"{at.filename}:{at.line} in {at.function}{'()' * at.function.isidentifier()}"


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
        sparse: dict[Symbol, Symbol],
    ) -> None:
        self._region, self._memory, self._activity, self._tape = region, memory, activity, tape
        self._sparse = sparse  # for each such watched table, the list of what was picked from it
        self.replacements: dict[Position, list[Statement]] = {}
        self._parameters = {region.watch.inputs[each] for each in region.watch.attr("parameters")}
        self._notes: dict[Position, Symbol] = {}

    def reverse(self, a: Adjoints) -> None:
        for position, statement in reversed(list(self._region.statements([a.visit.label]))):
            a.w.stack = statement.stack
            if self._bypasses_the_layer(position, statement):
                self._refuse(a, statement, _OTHER_ROUTE, None)
            if (call := describe_call(statement, self._region.draft.known)) is not None:
                self._call(a, position, statement, call)
            elif not is_view(statement) and op_name(statement) != WATCH.name:
                assert isinstance(statement, ApiStatement)
                self._operation(a, position, statement)

    def _bypasses_the_layer(self, position: Position, statement: Statement) -> bool:
        is_idle = statement is self._region.watch or is_view(statement) or is_constant(statement)
        if not self._parameters or is_idle or position in self._region.paused:
            return False
        return any(self._memory.base(each) in self._parameters for each in statement.inputs)

    def _refuse(self, a: Adjoints, statement: Statement, why: str, adjoint: Term | None) -> None:
        """Raise when the backward code gets here, unless the adjoint makes it harmless."""
        message = f"{line_of(statement)}: {why}"
        if adjoint is None or self._region.request.is_nested:
            a.w.call(refuse, message)
        else:
            a.w.call(refuse_unless_zero, message, adjoint)

    def _operation(self, a: Adjoints, position: Position, statement: ApiStatement) -> None:
        activity, name, target = self._activity, statement.op.name, written_by(statement)
        passes = activity.passes_derivatives(position, statement)
        wanted = [passes and activity.is_active(each) for each in statement.inputs]
        if name in _BOXES:
            self._box(a, position, statement, wanted)
            return
        if target is not None:
            if not (activity.has_active_memory(target) and a.may_be_nonzero(target)):
                return
            g: Term | None = a.w.term(0.0)
        elif len(statement.outputs) != 1 or is_object(result := statement.outputs[0]):
            return
        elif a.is_in_shadows(result) and name in ("unbox", "regroup", "contiguous"):
            self._alias(a, position, statement, wanted)
            return
        else:
            g = a.take(result) if any(wanted) or result in a.known else None
            g = g if any(wanted) else None
        if g is None:
            return

        step = Step(statement, position, a, wanted, g)
        if statement.inputs and is_object(statement.inputs[0]) and name != "draw":
            self._unbox(step)
        elif self._is_sparse(statement):
            self._pick_rows(step)
        else:
            try:
                RULES[name](step)
            except NoRule:
                why = f"there is no derivative rule for {_name_of(statement)}"
                self._refuse(a, statement, why, g if target is None else step.target())

    # Sparse gradients

    def _is_sparse(self, statement: Statement) -> bool:
        if op_name(statement) not in ("gather", "take") or attribute(statement, "axis"):
            return False
        table, *indices = statement.inputs
        is_whole = all(map(_changes_nothing, self._memory.views(table)))
        return len(indices) == 1 and is_whole and self._memory.base(table) in self._sparse

    def stays_sparse(self, base: Symbol, labels: list[int]) -> bool:
        """Whether these blocks do nothing with a sparse table but pick rows from it."""
        passed = (arg for label in labels for arg, _ in self._region.passed(label))
        others = (each for _, each in self._region.statements(labels) if not self._is_sparse(each))
        used = (
            x for each in others if not (is_constant(each) or is_view(each)) for x in each.inputs
        )
        return base in self._sparse and base not in map(self._memory.base, (*passed, *used))

    def _pick_rows(self, step: Step) -> None:
        (index,), rows = picked_rows(step)
        for each in (index, rows):
            push(
                step.w, step.w.term(self._sparse[self._memory.base(step.statement.inputs[0])]), each
            )

    # Objects

    def _box(self, a: Adjoints, position: Position, box: ApiStatement, wanted: list[bool]) -> None:
        w, value, (boxed,) = a.w, box.inputs[0], box.outputs
        if not self._activity.is_active(boxed):
            return
        if is_array(value) and self._activity.is_detached(value):
            if self._memory.is_overwritten(value):
                self.refuse_detached(a, value)
            else:  # or it would share its base's adjoint
                self._replace(position, box, lambda f: f.box(f.copy(f.term(value))))
        if not any(wanted) or a.is_in_shadows(value):
            return
        if not is_array(value) and box.op.name != "box_complex":
            # The object stands for this one use, so it must be no argument or constant.
            self._replace(position, box, lambda f: f.call(operator.mul, _again(f, box), 1))
        operands = a.shadows, a.reference(boxed)
        if box.op.name == "box_complex":
            taken = w.call(Shadows.take, *operands)
            for part, symbol in enumerate(box.inputs):
                if wanted[part]:
                    a.add(symbol, w.emit("complex_part", taken, imag=bool(part)))
        else:
            like = adjoint_type(value).replace(layout=DataLayout.C)
            a.add(value, w.call(Shadows.take, *operands, like=like), is_fresh=True)

    def refuse_detached(self, a: Adjoints, view: Symbol) -> None:
        why = "this view, taken under no_grad, is kept while its array is written; copy it"
        self._refuse(a, self._region.makers[view], why, None)

    def _unbox(self, step: Step) -> None:
        """For any op that reads a number or an array out of an object."""
        w, a, g = step.w, step.adjoints, step.thin
        unit = 1j if step.attr("imag") else 1
        g = step.g if step.statement.op.name == "unbox" else g
        w.call(Shadows.add, a.shadows, a.reference(step.statement.inputs[0]), g, unit)

    def _alias(
        self, a: Adjoints, position: Position, alias: ApiStatement, wanted: list[bool]
    ) -> None:
        if alias.op.name == "unbox" or not self._activity.has_active_memory(alias.outputs[0]):
            return
        if wanted[0]:
            arrays = map(a.reference, (alias.outputs[0], alias.inputs[0]))
            a.w.call(Shadows.hand_back, a.shadows, *arrays)
        else:
            self._refuse(a, alias, "an array that is written later is reshaped under no_grad", None)

    def _replace(
        self, position: Position, statement: Statement, make: Callable[[Writer], Term]
    ) -> None:
        """In the forward code, give the statement's result by other statements."""
        w = Writer(
            self._region.draft,
            DraftBlock(-1),
            statement.snapshot or self._tape.snapshot,
            statement.stack,
        )
        make(w)
        w.rename_result(statement.outputs[0])
        self.replacements[position] = w.block.statements

    # Calls

    def _call(self, a: Adjoints, position: Position, statement: Statement, call: Call) -> None:
        activity, is_paused = self._activity, position in self._region.paused
        touched = [*statement.outputs, *call.written]
        if not any(map(activity.is_active, touched)) or (
            call.is_quiet and is_bookkeeping(call.callee)
        ):
            return
        wanted = tuple(not is_paused and activity.is_active(each) for each in call.operands)
        if call.is_fresh and not any(wanted):
            return
        if call.callee is None or call.callee in ADJOINT_HELPERS:
            why = "the gradient of a gradient cannot be taken through this line"
            self._refuse(a, statement, why if call.callee else "this call cannot be followed", None)
            return
        if position not in self._notes:
            self._notes[position] = self._take_note(position, statement, call, wanted)
        a.w.call(pull, a.reference(self._notes[position]), a.shadows)

    def _take_note(
        self, position: Position, statement: Statement, call: Call, wanted: tuple[bool, ...]
    ) -> Symbol:
        assert call.callee is not None
        site = Site(
            call.callee,
            call.keywords,
            wanted,
            tuple(each in call.written for each in call.operands),
            any(self._memory.may_change(each, position) for each in call.operands),
            position in self._region.paused,
            line_of(statement),
        )
        is_custom = call.callee is apply_custom
        with self._tape.before(position, statement.snapshot) as w:
            note = w.call(
                CustomNote if is_custom else Note, site, *map(w.term, call.operands)
            ).symbol
        if is_custom:
            self._replace(position, statement, lambda f: f.call(getattr, f.term(note), "result"))
        else:
            with self._tape.before(position._replace(index=position.index + 1)) as w:
                w.call(Note.finish, w.term(note), w.term(statement.outputs[0]))
        return note


def _changes_nothing(view: ApiStatement) -> bool:
    order = list(view.attr("axes", ()))
    is_identity = view.op.name in ("alias", "transpose") and order == sorted(order)
    return is_identity or is_whole_slice(view)


def _again(w: Writer, statement: ApiStatement) -> Term:
    return w.emit(statement.op.name, *statement.inputs, **dict(statement.attrs))
