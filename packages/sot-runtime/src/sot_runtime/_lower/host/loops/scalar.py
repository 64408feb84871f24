"""An express loop that takes one trip at a time."""

from __future__ import annotations

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import llvm_type
from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Block, Branch, Jump

from ..function import LIKELY, lower_statement, memory_type
from ..lanes import address
from .body import Body, Cell, Form, indices_of
from .carried import Flow
from .entry import Run, Variable, variables_for


def _on_next_trip(cell: Cell) -> Cell:
    return Cell(
        cell.array, tuple(Form(each.start + each.slope, each.slope) for each in cell.indices)
    )


def _always_differ(one: Cell, other: Cell | None) -> bool:
    pairs = zip(one.indices, other.indices, strict=True) if other else ()
    return any(a.slope == b.slope and (a.start - b.start).constant for a, b in pairs)


class ScalarPlan:
    least_trips = 2

    def __init__(self, body: Body) -> None:
        self.body = body
        self.kept = self._cells_to_keep()
        # A counter that starts small cannot overflow. With no check, LLVM can drop its branch.
        self.counting: set[ApiStatement] = set()
        flow = Flow(body)
        for param in body.carried:
            if counter := flow.as_counter(param):
                body.keep_small(param)
                self.counting.update(counter.terms)

    def _cells_to_keep(self) -> dict[Cell, Cell]:
        """Elements that stay in a register: as one trip reads each and the last stored it."""
        body, kept = self.body, {}
        stores = [(s.inputs[0], body.cell(s)) for s in body if s.op.name == "store"]
        for read in dict.fromkeys(body.cell(s) for s in body if s.op.name == "load"):
            if read is None or type_of(read.array).layout not in (DataLayout.C, DataLayout.F):
                continue  # two elements of another array may be the same memory
            written = _on_next_trip(read)
            rivals = [cell for array, cell in stores if array == read.array and cell != written]
            others = [array for array in body.stored if array != read.array]
            if (
                (read.array, written) in stores
                and all(_always_differ(each, cell) for cell in rivals for each in (read, written))
                and body.keep_apart(read.array, others, likely=True)
            ):
                kept[read] = written
        return kept

    def write(self, run: Run) -> None:
        _Writer(self, run).write()


class _Writer:
    """A trip that meets anything unusual undoes its stores, and the careful loop takes it again."""

    def __init__(self, plan: ScalarPlan, run: Run) -> None:
        self._plan, self._run, self._body, self._h = plan, run, plan.body, run.h
        h, blocks = run.h, plan.body.blocks
        self._labels = {block.label: h.out.new_label() for block in blocks}
        self._latch, self._undo = h.out.new_label(), h.out.new_label()
        joining = (param for block in blocks[1:] for param in block.params)
        self._params = variables_for(h, joining) | run.params
        # For each store, where it has written on this trip, and what was there.
        self._log = {
            id(s): (Variable(h, "ptr"), Variable(h, memory_type(dtype)), memory_type(dtype))
            for s in plan.body
            if s.op.name == "store" and (dtype := type_of(s.inputs[0]).dtype) is not None
        }
        self._registers = {
            cell: Variable(h, llvm_type(type_of(cell.array).dtype))
            for cell in dict.fromkeys([*plan.kept, *plan.kept.values()])
        }

    def _fetch(self, cell: Cell, trip: str) -> None:
        h, indices = self._h, [self._run.at(form, trip) for form in cell.indices]
        pointer = address(h, h.arrays[cell.array], indices)
        self._registers[cell].set(h.from_memory(pointer, type_of(cell.array).dtype))

    def write(self) -> None:
        h, out, run, kept = self._h, self._h.out, self._run, self._plan.kept
        for cell in kept:
            self._fetch(cell, "0")
        top, nowhere = f"scalar{out.new_label()}", h.reserve(8)
        out.line(f"br label %{top}")
        out.start_block(top)
        trip = run.taken.get()
        run.define_forms(trip)
        for place, _, _ in self._log.values():
            place.set(nowhere)
        for read, written in kept.items():
            if written != read:
                self._fetch(written, trip)  # for a path that does not store it
        h.diversion = self._undo
        out.line(f"br label %{self._labels[self._body.loop.header]}")
        for block in self._body.blocks:
            self._block(block)

        out.start_block(self._latch)
        for read, written in kept.items():
            self._registers[read].set(self._registers[written].get())
        run.taken.set(following := out.value(f"add nuw nsw i64 {trip}, 1"))
        is_last = out.value(f"icmp eq i64 {following}, {run.count}")
        out.line(f"br i1 {is_last}, label %{run.end}, label %{top}")

        out.start_block(self._undo)
        for place, old, type_ in reversed(self._log.values()):
            out.line(f"store {type_} {old.get()}, ptr {place.get()}")
        out.line(f"br label %{run.end}")

    def _block(self, block: Block) -> None:
        h, body, end = self._h, self._body, block.terminator
        h.out.start_block(self._labels[block.label])
        for param in block.params:
            if param not in body.forms:
                h.values[param] = self._params[param].get()
        for statement in body.statements[block.label]:
            self._statement(statement)
        h.settle_floats()

        if isinstance(end, Jump):
            for param, arg in zip(h.ir.block(end.target).params, end.args, strict=True):
                if param not in body.forms:
                    self._params[param].set(h.values[arg])
        targets = [self._target(label) for label in body.successors(block)]
        if not isinstance(end, Branch) or len(targets) == 1:
            h.out.line(f"br label %{targets[0]}")
        else:
            weights = f", {LIKELY}" * (targets[1] == self._undo)
            arms = ", ".join(f"label %{target}" for target in targets)
            h.out.line(f"br i1 {h.values[end.condition]}, {arms}{weights}")

    def _target(self, label: int) -> str:
        return (
            self._latch if label == self._body.loop.header else self._labels.get(label, self._undo)
        )

    def _statement(self, statement: ApiStatement) -> None:
        h, name = self._h, statement.op.name
        cell = self._body.cell(statement) if name in ("load", "store") else None
        register = self._registers.get(cell) if cell else None
        if name == "store":
            h.settle_floats()  # while there may be nothing to undo
            place, old, type_ = self._log[id(statement)]
            indices = [h.values[index] for index in indices_of(statement)]
            place.set(pointer := address(h, h.arrays[statement.inputs[0]], indices))
            old.set(h.word(pointer, 0, type_))
            h.out.line(f"store {h.stored(statement.inputs[1])}, ptr {pointer}")
            if register is not None:
                register.set(h.values[statement.inputs[1]])
        elif register is not None:
            h.values[statement.outputs[0]] = register.get()
        elif statement in self._plan.counting:
            a, b = (h.values[symbol] for symbol in statement.inputs)
            instruction = "add" if name.endswith("add") else "sub"
            h.values[statement.outputs[0]] = h.out.value(f"{instruction} nsw i64 {a}, {b}")
        else:
            lower_statement(h, statement)
