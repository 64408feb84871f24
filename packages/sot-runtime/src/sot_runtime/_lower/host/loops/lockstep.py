"""One trip's code for many trips at once. Branches become masks, and inner loops stay loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from sot_runtime._lower.kernels import llvm_type
from sot_runtime._lower.kernels.ops import Lanes
from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Block, Branch, Jump, Loop, Symbol

from ..function import lower_statement
from .body import Body, indices_of
from .costs import cost_of
from .divergence import EVERY_LANE, Divergence, Path, lanes_of
from .entry import Run, Variable
from .vector_memory import VectorMemory, iota
from .vector_ops import ALL, INT, NONE, VectorOps, has_lanes

_CHEAPER_THAN_A_BRANCH = 12
_MOST_UNROLLED = 64  # statements
_FIRST_NODE, _UNROLL = 1000, '!{!"llvm.loop.unroll.full"}'  # LLVM's metadata
_FAR = 1 << 62


class _Arrivals:
    """The lanes that have come to a block, and whether there are any."""

    def __init__(self, run: Run, ops: VectorOps) -> None:
        self.flag, self.mask = Variable(run.h, "i1"), Variable(run.h, ops.flags.type)

    def clear(self) -> None:
        self.flag.set("0")
        self.mask.set(NONE)


class Lockstep:
    """A value that is the same in all lanes, or rises evenly, is held as the first lane's."""

    def __init__(self, run: Run, divergence: Divergence, ops: VectorOps, fuel: Variable) -> None:
        self._run, self._h, self._body = run, run.h, run.body
        self._divergence, self._ops, self._fuel = divergence, ops, fuel
        self.memory = VectorMemory(run, ops)
        self.bounds: dict[ApiStatement, float] = {}  # on results, in place of their own checks
        self._vectors: dict[Symbol, str] = {}
        self._arrivals = {block.label: _Arrivals(run, ops) for block in self._body.blocks}
        self._flags: dict[Path, str] = {EVERY_LANE: "1"}
        self._masks: dict[Path, str] = {EVERY_LANE: ALL}
        self._passed: set[tuple[int, bool]] = set()
        self._open: list[int] = []
        self._incoming = {
            param: self._variable(param, divergence.varies(param))
            for block in self._body.blocks[1:]
            for param in block.params
        }
        self.following = {param: self._variable(param, True) for param in self._body.carried}
        # Values that are used beyond their block, which may have been skipped.
        self._kept: defaultdict[int, dict[Symbol, Variable]] = defaultdict(dict)
        for symbol, home in divergence.homes.items():
            if symbol not in self._body.forms and divergence.users[symbol] - {home}:
                self._kept[home][symbol] = self._variable(symbol, divergence.varies(symbol))

    def _variable(self, symbol: Symbol, varies: bool) -> Variable:
        return Variable(
            self._h, self._lanes(symbol).type if varies else llvm_type(type_of(symbol).dtype)
        )

    def _lanes(self, symbol: Symbol) -> Lanes:
        return self._ops.lanes(type_of(symbol).dtype)

    def _table(self, symbol: Symbol) -> dict[Symbol, str]:
        return self._vectors if self._divergence.varies(symbol) else self._h.values

    def define(self, symbol: Symbol, value: str) -> None:
        self._table(symbol)[symbol] = value

    def _vector(self, symbol: Symbol) -> str:
        if (slope := self._divergence.slope(symbol)) is None:
            return self._vectors[symbol]
        first = self._ops.splat(self._h.values[symbol], type_of(symbol).dtype)
        if slope == 0:
            return first
        x, wide = self._lanes(symbol), self._ops.lanes(INT)
        gains = wide.binary("mul", self._ops.splat(self._run.value(slope), INT), iota(x.width))
        return x.binary("add", first, gains if x.bits == 64 else wide.convert("trunc", gains, x))

    def write(self, trip: str) -> None:
        """The header's parameters must be defined. Their next values end up in `following`."""
        self._run.define_forms(trip)
        self.memory.begin(trip)
        kept = [variable for each in self._kept.values() for variable in each.values()]
        for variable in (*kept, *self._incoming.values(), *self.following.values()):
            variable.set(NONE)  # so that nothing is carried over from the last trips
        self._region(self._body.loop)
        self._ops.mask = ALL
        self._ops.refuse_strays()

    # Control

    def _region(self, loop: Loop, after: str | None = None) -> None:
        loop_of = self._body.program.loop_of
        members = [
            b for b in self._body.blocks if loop_of[b.label] is loop or b.label in loop.children
        ]
        for block in members:
            self._arrivals[block.label].clear()
        self._open.append(loop.header)
        for block in members:
            if block.label in loop.children:
                self._inner_loop(loop_of[block.label])
            else:
                self._block(block)
            if after is not None and block.label == loop.header:
                self._leave_at_once(block, after)
        self._open.pop()

    def _leave_at_once(self, header: Block, after: str) -> None:
        """If the header ends its loop for all lanes together, the rest needs no test."""
        divergence, end, out = self._divergence, header.terminator, self._h.out
        inside = [to for to in divergence.targets(header) if divergence.is_around(header.label, to)]
        if len(inside) == 1 and isinstance(end, Branch) and divergence.is_uniform(end.condition):
            path, onward = divergence.paths[inside[0]], out.new_label()
            out.line(
                f"br i1 {self._arrivals[inside[0]].flag.get()}, label %{onward}, label %{after}"
            )
            out.start_block(onward)
            self._flags[divergence.entries.get(inside[0], path)] = "1"

    def _reach(self, label: int, path: Path) -> None:
        """Work out the path's flag and mask, unless an earlier block has."""
        arrivals = self._arrivals[label]
        if path not in self._flags:
            if lanes_of(path) == path:
                self._masks[path] = arrivals.mask.get()
                self._flags[path] = self._ops.any(self._masks[path])
            else:
                self._flags[path] = arrivals.flag.get()

    @contextmanager
    def _only_if(self, flag: str, labels: list[int]) -> Iterator[str]:
        """Code that may be skipped, or left for the label that is yielded. The values of these
        blocks are fetched again there."""
        out = self._h.out
        inside, after = out.new_label(), out.new_label()
        out.line(f"br i1 {flag}, label %{inside}, label %{after}")
        out.start_block(inside)
        yield after
        out.line(f"br label %{after}")
        out.start_block(after)
        for label in labels:
            for symbol, variable in self._kept[label].items():
                self.define(symbol, variable.get())

    def _inner_loop(self, loop: Loop) -> None:
        h, out, header = self._h, self._h.out, loop.header
        entry, path = self._divergence.entries[header], self._divergence.paths[header]
        arrivals, blocks = self._arrivals[header], self._body.program.blocks_in(loop)
        self._reach(header, entry)
        with self._only_if(self._flags[entry], [block.label for block in blocks]) as after:
            arrivals.mask.set(self._masks[lanes_of(entry)])
            top, again = out.new_label(), out.new_label()
            out.line(f"br label %{top}")
            out.start_block(top)
            self._flags[path], self._masks[path] = "1", arrivals.mask.get()
            self._region(loop, after)
            is_divergent = header in self._divergence.divergent
            goes_on = self._ops.any(arrivals.mask.get()) if is_divergent else arrivals.flag.get()
            out.line(f"br i1 {goes_on}, label %{again}, label %{after}")
            out.start_block(again)
            if not is_divergent and self._is_tiny(loop):
                out.declare(
                    f"{(node := f'!{_FIRST_NODE + header}')} = distinct !{{{node}, {_UNROLL}}}"
                )
                out.line(f"br label %{top}, !llvm.loop {node}")
            else:  # a lane that Python would never have reached may never stop
                self._fuel.set(left := out.value(f"sub i64 {self._fuel.get()}, 1"))
                h.require(out.value(f"icmp ne i64 {left}, 0"), None)
                out.line(f"br label %{top}")
            out.start_block(out.new_label())

    def _is_tiny(self, loop: Loop) -> bool:
        program = self._body.program
        if loop.children or not loop.induction_variables:
            return False
        inner = Body(program, loop)
        return inner.most_trips <= 8 and inner.most_trips * len(list(inner)) <= _MOST_UNROLLED

    def _block(self, block: Block) -> None:
        h, ops, divergence, label = self._h, self._ops, self._divergence, block.label
        path, statements = divergence.paths[label], self._body.statements[label]
        self._reach(label, path)
        flag, ops.mask = self._flags[path], self._masks[lanes_of(path)]
        is_harmless = lanes_of(path) == path and (
            all(divergence.slope_from_operands(statement) is None for statement in statements)
            and sum(map(cost_of, statements)) <= _CHEAPER_THAN_A_BRANCH
        )
        for symbol, variable in self._kept[label].items():
            if symbol not in divergence.outliving:
                variable.set(NONE)
        with self._only_if("1" if is_harmless else flag, [label]):
            h.watch.mask = None if ops.mask == ALL else ops.mask
            for param in block.params if label != self._body.loop.header else ():
                self.define(param, self._incoming[param].get())
            for statement in statements:
                self._statement(statement)
            self._settle_floats()
            h.watch.mask = None
            self._terminator(block, flag if is_harmless else "1")
            for symbol, variable in self._kept[label].items():
                value = self._table(symbol)[symbol]
                if symbol in divergence.outliving:
                    self._vectors[symbol] = value = ops.merged(
                        self._lanes(symbol), value, variable.get()
                    )
                variable.set(value)

    def _settle_floats(self) -> None:
        """In a nest, it takes too much code to tell an error from an infinity that was given."""
        for value, dtype in self._h.watch.take_vectors() if self._body.loop.children else ():
            self._ops.keep_finite(self._ops.lanes(dtype), value)
        self._h.settle_floats()

    def _arrive(self, label: int, flag: str, mask: str) -> None:
        arrivals = self._arrivals[label]
        arrivals.flag.set(self._h.out.value(f"or i1 {arrivals.flag.get()}, {flag}"))
        arrivals.mask.set(self._ops.flags.either(arrivals.mask.get(), mask))

    def _terminator(self, block: Block, flag: str) -> None:
        out, ops, end = self._h.out, self._ops, block.terminator
        successors, targets = self._body.successors(block), self._divergence.targets(block)
        if isinstance(end, Jump):
            self._pass(end)
        if not isinstance(end, Branch) or len(successors) == 1:
            self._arrive(successors[0], flag, ops.mask)
            return
        for target, negation in zip(successors, (0, 1), strict=True):
            if self._divergence.is_uniform(end.condition):
                holds = out.value(f"xor i1 {self._h.values[end.condition]}, {negation}")
                type_, taken = ops.flags.type, out.value(f"and i1 {flag}, {holds}")
                mask = out.value(f"select i1 {holds}, {type_} {ops.mask}, {type_} {NONE}")
            else:
                holds = ops.flags.binary(
                    "xor", self._vector(end.condition), ops.flags.constant(negation)
                )
                taken = ops.any(mask := ops.masked(holds))
            if target not in targets:
                self._h.require(out.value(f"xor i1 {taken}, true"), None)
            elif len(targets) == 1:
                self._arrive(target, flag, ops.mask)
            else:
                self._arrive(target, taken, mask)

    def _pass(self, jump: Jump) -> None:
        is_latch, edge = (
            jump.target == self._body.loop.header,
            (jump.target, jump.target in self._open),
        )
        variables = self.following if is_latch else self._incoming
        for param, arg in zip(self._h.ir.block(jump.target).params, jump.args, strict=True):
            if param not in variables:
                continue
            if not is_latch and not self._divergence.varies(param):
                value = self._h.values[arg]
            elif edge in self._passed:
                value = self._ops.merged(
                    self._lanes(param), self._vector(arg), variables[param].get()
                )
            else:  # any other lanes come later, if at all
                value = self._vector(arg)
            variables[param].set(value)
        self._passed.add(edge)

    # Statements

    def _statement(self, statement: ApiStatement) -> None:
        name, slope = statement.op.name, self._divergence.slope_from_operands(statement)
        if name == "store":
            self.memory.store(statement, self._vector(statement.inputs[1]))
        elif slope is None:
            value = self._load(statement) if name == "load" else self._on_lanes(statement)
            self._vectors.update(dict.fromkeys(statement.outputs, value))
        else:
            self._on_first_lane(statement, slope.constant or 0)
            for result in filter(self._divergence.varies, statement.outputs):
                self._vectors[result] = self._spread(result, slope.constant or 0)

    def _spread(self, symbol: Symbol, step: int) -> str:
        x, first = (
            self._lanes(symbol),
            self._ops.splat(self._h.values[symbol], type_of(symbol).dtype),
        )
        if not step:
            return first
        return x.binary("add", first, x.binary("mul", x.constant(step), iota(x.width)))

    def _on_first_lane(self, statement: ApiStatement, step: int) -> None:
        h, ops = self._h, self._ops
        if not step or statement.op.name != "index":
            lower_statement(h, statement)
            if step:  # so that no other lane overflows either
                moved = h.out.value(f"add i64 {h.values[statement.outputs[0]]}, {_FAR}")
                h.require(h.out.value(f"icmp sge i64 {moved}, 0"), None)
            return
        index, size = statement.inputs
        h.values[statement.outputs[0]] = h.values[index]
        if ops.mask != ALL:
            ops.refuse(ops.lanes(INT).binary("icmp uge", self._vector(index), self._vector(size)))
            return
        last = h.out.value(f"add i64 {h.values[index]}, {step * (ops.width - 1)}")
        for end in (h.values[index], last):
            h.require(h.out.value(f"icmp ult i64 {end}, {h.values[size]}"), None)

    def _load(self, statement: ApiStatement) -> str:
        array, indices = statement.inputs[0], indices_of(statement)
        if cell := self._body.cell(statement):
            return self.memory.load_cell(cell)
        slopes = [
            slope for index in indices if (slope := self._divergence.slope(index)) is not None
        ]
        if len(slopes) == len(indices):
            return self.memory.load_evenly(array, [self._h.values[i] for i in indices], slopes)
        return self.memory.gather(array, [self._vector(index) for index in indices])

    def _on_lanes(self, statement: ApiStatement) -> str:
        ops, values = self._ops, [self._vector(symbol) for symbol in statement.inputs]
        if statement in self.bounds:
            x, bound = self._lanes(statement.outputs[0]), self.bounds[statement]
            instruction = "add" if statement.op.name.endswith("add") else "sub"
            if x.dtype.kind == "f":
                return ops.keep_below(x, x.arithmetic(f"f{instruction}", *values), bound)
            ops.keep_within(value := x.binary(instruction, *values), -int(bound), int(bound))
            return value
        if has_lanes(statement, self._body.program, self._h.options.fastmath):
            return ops.write(statement, values)
        return self._lane_by_lane(statement, values)

    def _lane_by_lane(self, statement: ApiStatement, values: list[str]) -> str:
        h, (result,) = self._h, statement.outputs
        pairs = dict(zip(statement.inputs, values, strict=True))
        differing = [symbol for symbol in pairs if not self._divergence.is_uniform(symbol)]

        def one_lane(_: Lanes, *picked: str) -> str:
            whole, h.values = h.values, h.values | dict(zip(differing, picked, strict=True))
            lower_statement(h, statement)
            h.settle_floats()
            value, h.values = h.values[result], whole
            return value

        self._settle_floats()
        operands = [(self._lanes(symbol), pairs[symbol]) for symbol in differing]
        return self._lanes(result).patched(NONE, self._ops.mask, one_lane, *operands)
