"""The host function: control flow, scalars, small arrays and launches, as one LLVM function.

Every reference that it holds is also in a slot, so that however it leaves, the runtime can hand
the values back and release them without more code.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sot_infermeta import Effect
from sot_runtime._lower.kernels import FloatPolicy
from sot_runtime._lower.llvm import compile_module, vector_bits
from sot_runtime._native import _machine
from sot_runtime._options import Options
from sot_runtime._queries import is_array, is_object, type_of
from sot_sir import (
    ApiStatement,
    Block,
    Branch,
    CallStatement,
    Jump,
    Leave,
    MethodStatement,
    Return,
    Statement,
    StatementIR,
    StatementIRFactory,
    Symbol,
)

from . import arrays, error_state, scalars, scans  # noqa: F401  (they fill LOWERINGS)
from .chain_launches import lower_step
from .chains import find_chains
from .exits import Exits
from .function import METADATA, HostFunction, lower_statement, value_type
from .groups import lower_group
from .loops import Program, plan_express_loops, write_express_loop
from .objects import lower_method_call, unbox_scalar

_VISIBLE = Effect.WRITES | Effect.OPAQUE


@dataclass(frozen=True, slots=True)
class Attachment:
    """What a program keeps alive. `tokens` holds the token of each exit's snapshot."""

    tokens: tuple[object, ...]
    code: tuple[object, ...]


class _Writer:
    def __init__(
        self,
        ir: StatementIR,
        factory: StatementIRFactory,
        policy: FloatPolicy,
        options: Options,
        hints: Mapping[str, int],
    ) -> None:
        ir, self._chains = find_chains(ir, factory, hints)
        self.h = HostFunction(ir, factory, policy, options)
        for chain, _ in self._chains.values():
            self.h.unbacked.update((symbol, i) for i, symbol in enumerate(chain.unbacked))
        self.ir, self.ownership = ir, self.h.ownership
        self._program = Program(ir, factory)
        self._express = plan_express_loops(self._program, options, self._chains)
        self._incoming: dict[Symbol, list[str]] = {}
        self._phis: dict[Symbol, int] = {}  # the line of each, to be finished at the end
        self._policies = {ir.blocks[0].label: self.h.policies}  # on entering each block
        self.exits: Exits

    def write(self) -> str:
        h, out = self.h, self.h.out
        for index, symbol in enumerate(self.ir.inputs):
            self._input(symbol, index)
        out.line(f"br label %B{self.ir.blocks[0].label}")
        for block in self.ir.blocks:
            self._block(block)
        self.exits = Exits(h)
        for symbol, line in self._phis.items():
            out.lines[line] += ", ".join(self._incoming[symbol])
        out.lines[:0] = h.stack_space
        parameters = ", ".join(
            f"ptr noalias %{n}" for n in ("inputs", "constants", "slots", "words")
        )
        width = f'"min-legal-vector-width"="{vector_bits()}"'
        body = out.render(f"define i64 @host({parameters}) nounwind {width}")
        return "\n".join([*sorted(out.declarations), body, METADATA])

    def _input(self, symbol: Symbol, index: int) -> None:
        h = self.h
        h.given[symbol] = "input", index
        if symbol not in self.ownership.computed_with:
            return
        source = h.word("%inputs", 8 * index, "ptr")
        if is_array(symbol):
            h.own(symbol, h.non_null(h.call("ptr", "sot_array_wrap", f"ptr {source}")))
        else:  # the guards have checked its type
            h.values[symbol] = (
                source if is_object(symbol) else unbox_scalar(h, source, type_of(symbol))[1]
            )

    def _block(self, block: Block) -> None:
        h, out = self.h, self.h.out
        out.start_block(f"B{block.label}")
        h.use_policies(self._policies[block.label])
        h.in_loop = block.label in self._program.loop_of
        for symbol in block.params:
            h.values[symbol] = out.value(f"phi {value_type(type_of(symbol))} ")
            self._phis[symbol] = len(out.lines) - 1
        for symbol in block.params:
            if symbol in self.ownership.slots:
                h.own(symbol, h.values[symbol])
        for plan in self._express.get(block.label, ()):
            write_express_loop(h, plan)
        unused, *deaths = self.ownership.deaths(block)
        h.release(unused)
        for statement, dying in zip(block.statements, deaths, strict=True):
            self._statement(statement)
            h.release(dying)
        h.settle_floats()
        self._terminator(block)

    def _statement(self, statement: Statement) -> None:
        h = self.h
        if statement.effects & _VISIBLE or statement.snapshot not in (None, h.watch_snapshot):
            h.settle_floats()
        if id(statement) in self._chains:
            lower_step(h, statement, *self._chains[id(statement)])
        elif isinstance(statement, CallStatement):
            lower_group(h, statement)
        elif isinstance(statement, MethodStatement):
            lower_method_call(h, statement)
        else:
            assert isinstance(statement, ApiStatement)
            lower_statement(h, statement)

    def _terminator(self, block: Block) -> None:
        h, out, live = self.h, self.h.out, self.ownership.at_terminator(block)
        match block.terminator:
            case Jump(target, args):
                self._edge(live, target, args)
            case Branch(condition, if_true, if_false):
                labels = out.new_label(), out.new_label()
                out.line(f"br i1 {h.values[condition]}, label %{labels[0]}, label %{labels[1]}")
                for label, target in zip(labels, (if_true, if_false), strict=True):
                    out.start_block(label)
                    self._edge(live, target, ())
            case Return((result,)):
                out.line(f"store ptr {h.retain(result)}, ptr %words")
                out.line("ret i64 -1")
            case Leave(snapshot):
                out.line(f"br label %{h.exit_label(snapshot)}")

    def _edge(self, live: set[Symbol], target: int, args: tuple[Symbol, ...]) -> None:
        h = self.h
        if self._policies.setdefault(target, h.policies) != h.policies:
            raise ValueError(f"block {target} is reached under two error states")
        values = h.pass_on(live, target, args)
        for param, value in zip(self.ir.block(target).params, values, strict=True):
            self._incoming.setdefault(param, []).append(f"[{value}, %{h.out.current_label}]")
        h.out.line(f"br label %B{target}")


def compile_program(
    ir: StatementIR,
    factory: StatementIRFactory,
    policy: FloatPolicy,
    options: Options,
    hints: Mapping[str, int],
) -> _machine.Program:
    """Machine code for an optimised IR that returns one object. It takes `ir.inputs` as objects."""
    writer = _Writer(ir, factory, policy, options, hints)
    text, h, ownership = writer.write(), writer.h, writer.ownership
    module = compile_module(text, ["host"], optimize=True)
    attachment = Attachment(
        tuple(snapshot.token for snapshot in h.exit_labels), (module, *h.launched)
    )
    slots = ownership.array_slots, len(ownership.slots) - ownership.array_slots
    address = module.addresses["host"]
    return _machine.Program(
        address, h.constants, slots, writer.exits.word_count, writer.exits.leaves, attachment
    )
