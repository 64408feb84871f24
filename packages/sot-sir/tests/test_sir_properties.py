"""Every pass keeps what a program does, and printed programs parse back."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from sir_programs import RandomProgram, arguments

from sot_infermeta import Effect, ValueKind, get_op
from sot_sir import (
    ApiStatement,
    Block,
    CallStatement,
    LayerStatement,
    Left,
    Reference,
    Return,
    StatementIR,
    StatementIRFactory,
    Symbol,
    check,
    eliminate_common_subexpressions,
    eliminate_dead_code,
    fold_constants,
    fuse,
    interpret,
    optimize,
    parse,
    simplify_blocks,
    to_text,
)


def observe(values, args, memory):
    """Bits, types, identity and sharing: all that a caller can tell of a run."""
    seen = [*args[:4], *args[-1], *values]
    arrays = [value for value in seen if isinstance(value, np.ndarray)]
    return {
        "memory": memory.tobytes(),
        "values": [(type(value), np.shape(value), np.asarray(value).tobytes()) for value in seen],
        "identity": [[one is other for one in arrays] for other in arrays],
        "sharing": [[np.shares_memory(one, other) for one in arrays] for other in arrays],
    }


def run(ir, seed, factory=None):
    """The token that the run left by, if any, its error's type, and what it made."""
    args, memory = arguments(seed)
    try:
        with np.errstate(all="ignore"):
            return None, None, observe(interpret(ir, args, factory), args, memory)
    except Left as left:
        return left.snapshot.token, type(left.error), observe(left.values, args, memory)


def states_at(ir, token, seed):
    """What the original program holds each time that it reaches a statement on that snapshot."""
    args, memory = arguments(seed)
    states = []
    recorder = Reference(lambda *values: states.append(observe(values, args, memory)))
    blocks = []
    for block in ir.blocks:
        statements = []
        for statement in block.statements:
            if statement.snapshot is not None and statement.snapshot.token == token:
                statements.append(LayerStatement(recorder, statement.snapshot.values, ()))
            statements.append(statement)
        blocks.append(replace(block, statements=statements))
    with np.errstate(all="ignore"), contextlib.suppress(Left):
        interpret(replace(ir, blocks=blocks), args)
    return states


def as_a_back_end_runs_it(group):
    """The group on private copies of its arrays: all loads, then all stores in reverse order."""
    copies = {
        x: Symbol(f"{x}.copy", x.type) for x in group.inputs if x.type.kind is ValueKind.ARRAY
    }
    loads = [
        ApiStatement(get_op("cast"), (x,), (copy,), {"dtype": x.type.dtype})
        for x, copy in copies.items()
    ]
    body = [s.rebind(tuple(copies.get(x, x) for x in s.inputs), None) for s in group.statements]
    targets = dict.fromkeys(s.inputs[0] for s in group.statements if s.op.name == "assign")
    stores = [
        ApiStatement(get_op("assign"), (x, copies[x]), ()) for x in reversed(targets) if x in copies
    ]
    block = Block(0, (), [*loads, *body, *stores], Return(group.outputs))
    return StatementIR(group.name, group.inputs, [block])


def check_groups(ir, factory, fuse_writes):
    for statement in ir.statements:
        if isinstance(statement, ApiStatement):
            assert statement.op.name not in ("assign", "reduce", "roll")
            assert statement.op.ufunc in (None, np.matmul) or not statement.outputs[0].type.ndim
        if isinstance(statement, CallStatement):
            group = factory[statement.name]
            names = [member.op.name for member in group.statements]
            assert (group.inputs, group.outputs) == (statement.inputs, statement.outputs)
            assert all(member.snapshot is None and member.stack for member in group.statements)
            assert "reduce" not in names[:-1]
            if {"reduce", "assign"} <= set(names):
                assert group.statements[-1].outputs[0].type.dtype.kind != "f" or (
                    group.statements[-1].attr("ufunc") in ("maximum", "minimum")
                )
            assert fuse_writes or "assign" not in names or names == ["assign"]
            written = set()
            for member in group.statements:
                if member.op.name == "roll":
                    assert member.inputs[0] in set(group.inputs) - written
                if Effect.WRITES in member.effects:
                    written.add(member.inputs[0])


@pytest.mark.parametrize(
    "rewrite",
    [simplify_blocks, fold_constants, eliminate_common_subexpressions, eliminate_dead_code],
)
def test_a_scalar_pass_changes_nothing_that_can_be_seen(rewrite):
    changed = 0
    for seed in range(30):
        ir = RandomProgram(seed).ir
        rewritten = rewrite(ir)
        check(rewritten)
        changed += rewritten != ir
        for trial in (seed, seed + 1000):
            assert run(rewritten, trial) == run(ir, trial), f"seed {seed}\n{ir}\n{rewritten}"
    assert changed >= 3


def compare_fused(seed, rewrite):
    """Whether each trial ran to its end. Fusion may leave earlier, but only in a true state."""
    ir = RandomProgram(seed).ir
    factory = StatementIRFactory()
    options = {"fuse_writes": seed % 5 != 0, "keep_warnings": seed % 2 == 0}
    fused = rewrite(ir, factory, **options)
    check(fused, factory)
    check_groups(fused, factory, options["fuse_writes"])
    for name in list(factory):
        factory.update(as_a_back_end_runs_it(factory[name]))

    finished = []
    for trial in (seed, seed + 1000):
        expected, actual = run(ir, trial), run(fused, trial, factory)
        if actual != expected:
            token, error, state = actual
            assert token is not None and error is type(None), f"seed {seed}\n{ir}\n{fused}"
            assert state in states_at(ir, token, trial), f"seed {seed}\n{ir}\n{fused}"
        finished.append(actual[0] is None)
    return finished


@pytest.mark.parametrize(("rewrite", "seeds"), [(fuse, range(40)), (optimize, range(100, 250))])
def test_fused_programs_finish_alike_or_leave_in_a_state_that_the_original_had(rewrite, seeds):
    finished = [outcome for seed in seeds for outcome in compare_fused(seed, rewrite)]
    assert 0.5 < np.mean(finished) < 0.95


def test_printed_programs_parse_back():
    for seed in range(25):
        ir = RandomProgram(seed).ir
        factory = StatementIRFactory()
        for program in (ir, optimize(ir, factory), *(factory[name] for name in factory)):
            objects = []
            text = to_text(program, objects)
            parsed = parse(text, objects)
            assert parsed == program
            assert hash(parsed) == hash(program)
            assert to_text(parsed, objects) == text
