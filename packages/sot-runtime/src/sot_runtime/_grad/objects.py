"""Reversing what goes through Python objects: boxing, unboxing and calls."""

from __future__ import annotations

import operator
from collections.abc import Callable

from sot_infermeta import DataLayout
from sot_runtime._queries import is_array
from sot_sir import ApiStatement, Statement, Symbol

from .activity import Activity
from .adjoints import Adjoints, adjoint_type
from .calls import Call
from .draft import DraftBlock
from .memory import Memory
from .refusals import line_of, write_refusal
from .region import Position, Region
from .running import (
    ADJOINT_HELPERS,
    CustomNote,
    Note,
    Shadows,
    Site,
    apply_custom,
    is_bookkeeping,
    pull,
)
from .step import Step
from .tape import Tape
from .terms import Term, Writer


class Objects:
    def __init__(self, region: Region, memory: Memory, activity: Activity, tape: Tape) -> None:
        self._region, self._memory, self._activity, self._tape = region, memory, activity, tape
        self.replacements: dict[Position, list[Statement]] = {}  # for the forward code
        self._notes: dict[Position, Symbol] = {}

    def reverse_box(
        self, a: Adjoints, position: Position, box: ApiStatement, wanted: list[bool]
    ) -> None:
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
        write_refusal(a, self._region.makers[view], why, None)

    def reverse_unbox(self, step: Step) -> None:
        """For any op that reads a number or an array out of an object."""
        w, a, g = step.w, step.adjoints, step.thin
        unit = 1j if step.attr("imag") else 1
        g = step.g if step.statement.op.name == "unbox" else g
        w.call(Shadows.add, a.shadows, a.reference(step.statement.inputs[0]), g, unit)

    def reverse_alias(
        self, a: Adjoints, position: Position, alias: ApiStatement, wanted: list[bool]
    ) -> None:
        if alias.op.name == "unbox" or not self._activity.has_active_memory(alias.outputs[0]):
            return
        if wanted[0]:
            arrays = map(a.reference, (alias.outputs[0], alias.inputs[0]))
            a.w.call(Shadows.hand_back, a.shadows, *arrays)
        else:
            write_refusal(
                a, alias, "an array that is written later is reshaped under no_grad", None
            )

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

    def reverse_call(
        self, a: Adjoints, position: Position, statement: Statement, call: Call
    ) -> None:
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
            write_refusal(
                a, statement, why if call.callee else "this call cannot be followed", None
            )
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


def _again(w: Writer, statement: ApiStatement) -> Term:
    return w.emit(statement.op.name, *statement.inputs, **dict(statement.attrs))
