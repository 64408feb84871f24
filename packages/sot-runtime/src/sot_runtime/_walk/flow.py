"""What a walker needs to know of a program's control flow."""

from __future__ import annotations

from collections.abc import Iterator

from sot_runtime._lower.kernels import FloatPolicy
from sot_sir import ApiStatement, Block, Loop, Statement, StatementIR, Symbol, loop_tree


def uses(statement: Statement) -> Iterator[Symbol]:
    yield from statement.inputs
    yield from statement.snapshot.values if statement.snapshot else ()


def defined_in(blocks: list[Block]) -> set[Symbol]:
    outputs = (symbol for block in blocks for each in block.statements for symbol in each.outputs)
    return {*outputs, *(symbol for block in blocks for symbol in block.params)}


def after(statement: Statement, policies: tuple[FloatPolicy, ...]) -> tuple[FloatPolicy, ...]:
    """The stack of float policies once the statement has run."""
    if not isinstance(statement, ApiStatement):
        return policies
    if statement.op.name == "enter_error_state":
        watched = policies[-1].watched & ~statement.attr("ignored") | statement.attr("watched")
        interrupts = bool(watched) and (policies[-1].interrupts or statement.attr("interrupts"))
        return *policies, FloatPolicy(watched, interrupts)
    return policies[:-1] if statement.op.name == "exit_error_state" else policies


class Flow:
    def __init__(self, ir: StatementIR, policy: FloatPolicy) -> None:
        self.ir, self.loops = ir, loop_tree(ir)
        self.makers = {
            symbol: statement
            for statement in ir.statements
            if isinstance(statement, ApiStatement)
            for symbol in statement.outputs
        }
        # On entering each block.
        self.policies: dict[int, tuple[FloatPolicy, ...]] = {ir.blocks[0].label: (policy,)}
        for block in ir.blocks:
            policies = self.policies[block.label]
            for statement in block.statements:
                policies = after(statement, policies)
            for target in block.terminator.successors:
                self.policies.setdefault(target, policies)
        self.live_in: dict[int, set[Symbol]] = {block.label: set() for block in ir.blocks}
        while self._widen_liveness():
            pass

    def _widen_liveness(self) -> bool:
        changed = False
        for block in reversed(self.ir.blocks):
            live = self.at_terminator(block)
            for statement in reversed(block.statements):
                live.difference_update(statement.outputs)
                live.update(uses(statement))
            live.difference_update(block.params)
            changed |= live != self.live_in[block.label]
            self.live_in[block.label] = live
        return changed

    def at_terminator(self, block: Block) -> set[Symbol]:
        end = block.terminator
        return set(end.operands).union(*(self.live_in[target] for target in end.successors))

    def deaths(self, block: Block) -> list[set[Symbol]]:
        """For each statement, the symbols that nothing needs after it."""
        live, deaths = self.at_terminator(block), []
        for statement in reversed(block.statements):
            deaths.append({*statement.outputs, *uses(statement)} - live)
            live.difference_update(statement.outputs)
            live.update(uses(statement))
        return deaths[::-1]

    def blocks_in(self, loop: Loop) -> list[Block]:
        """With those of inner loops, and the header first."""
        labels: set[int] = set()
        pending = [loop]
        while pending:
            labels.update((inner := pending.pop()).blocks)
            pending += [self.loops[child] for child in inner.children]
        return [block for block in self.ir.blocks if block.label in labels]

    def op_of(self, symbol: Symbol) -> str | None:
        return self.makers[symbol].op.name if symbol in self.makers else None
