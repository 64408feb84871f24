import collections
import copy
import dataclasses
import gc
import re
import weakref
from pathlib import Path

import numpy as np
import pytest
from sir_writer import BOOL, FLOAT, INT, N, Writer, array

import sot_sir
from sot_infermeta import get_op
from sot_sir import (
    ApiStatement,
    Block,
    Branch,
    CallStatement,
    Dominators,
    InductionVariable,
    IRError,
    Jump,
    LayerStatement,
    Leave,
    MethodStatement,
    Reference,
    Return,
    SIRRuntimeCache,
    Snapshot,
    SourceFrame,
    StatementIR,
    StatementIRBuilder,
    StatementIRFactory,
    Symbol,
    loop_tree,
)


def test_the_readme_example_prints_what_the_readme_shows(capsys):
    readme = (Path(__file__).parent.parent / "README.md").read_text()
    code, shown = re.search(r"```python\n(.*?)```\n\n```text\n(.*?)```", readme, re.S).groups()
    exec(code, {})
    assert capsys.readouterr().out == shown
    assert [name for name in sot_sir.__all__ if f"`{name}" not in readme] == []


def test_free_symbols_come_in_natural_order_and_layers_count_twice():
    x1, x2, x10, made, kept = map(Symbol, ["x1", "x2", "x10", "made", "kept"])
    builder = StatementIRBuilder("f")
    builder.add_statement(MethodStatement("dot", [x10, x2], [made]))
    builder.add_statement(LayerStatement(Reference(abs), [made], [], snapshot=Snapshot([kept], 0)))
    builder.add_output(made)
    builder.add_output(x1)
    ir = builder.build()
    assert ir.analyse_inputs() == (kept, x1, x2, x10)
    assert (len(ir), ir.graph_size(), ir.outputs) == (2, 3, (made, x1))


def test_a_built_ir_never_changes():
    builder = StatementIRBuilder("f")
    ir = builder.build()
    builder.add_statement(CallStatement("g", (), ()))
    assert ir and len(ir) == 0
    assert copy.copy(ir) is ir and copy.deepcopy(ir) is ir
    with pytest.raises(dataclasses.FrozenInstanceError):
        ir.name = "g"


def test_equality_sees_types_and_bits_but_not_positions():
    def constant(value, line=1):
        stack = [SourceFrame("f.py", line, "f")]
        return ApiStatement(get_op("constant"), (), [Symbol("c")], {"value": value}, stack)

    assert constant(float("nan")) == constant(float("nan"), line=2)
    assert len({constant(value) for value in (1, 1.0, True, 0.0, -0.0, np.float64(1))}) == 6
    with pytest.raises(KeyError, match="no attribute 'axis'"):
        constant(1).attr("axis")
    blocks = [Block(0, (), (), Return())]
    assert Symbol("x", INT) == Symbol("x", FLOAT)
    assert StatementIR("f", [Symbol("x", INT)], blocks) != StatementIR("f", [Symbol("x")], blocks)


def test_abandoned_blocks_are_dropped():
    builder = StatementIRBuilder("f")
    abandoned, second = builder.new_block(), builder.new_block()
    builder.terminate(Jump(abandoned))
    builder.switch_to(second)
    with pytest.raises(IRError, match=r"block 1 .* has no terminator"):
        builder.build()
    builder.terminate(Leave(Snapshot((), None)))
    builder.switch_to(0)
    builder.terminate(Jump(second))
    assert [block.label for block in builder.build().blocks] == [0, second]


@pytest.mark.parametrize(
    ("misuse", "error", "cause"),
    [
        (lambda b: b.add_input("x"), TypeError, "must be a Symbol"),
        (lambda b: [b.add_input(Symbol("x")) for _ in "12"], IRError, "already an input"),
        (lambda b: b.add_statement(None), TypeError, "expected a Statement"),
        (lambda b: b.terminate(None), TypeError, "expected a Jump"),
        (lambda b: b.switch_to(-1), IRError, "no block -1"),
        (lambda b: (b.terminate(Jump(7)), b.build()), IRError, "no block 7"),
        (lambda b: (b.terminate(Jump(0)), b.add_output(Symbol("x"))), IRError, "not a Return"),
        (lambda b: StatementIR("f", (), ()), IRError, "at least one block"),
        (lambda b: StatementIR("f", (), b.build().blocks * 2), IRError, "two blocks"),
    ],
)
def test_misuse_of_the_builder_names_its_cause(misuse, error, cause):
    with pytest.raises(error, match=cause):
        misuse(StatementIRBuilder("f"))


def test_the_factory_clears_generated_names_only():
    factory = StatementIRFactory()
    factory.create("SIR_0").add_input(Symbol("x"))
    generated = factory.create()
    factory.update(generated.build())
    assert (list(factory), factory["SIR_0"].inputs) == (["SIR_0", "SIR_1"], (Symbol("x"),))
    with pytest.raises(IRError, match="already exists"):
        factory.create("SIR_0")
    factory.clear()
    assert factory.create().name == "SIR_2" and "SIR_0" in factory
    with pytest.raises(KeyError, match="no IR is named 'SIR_1'"):
        factory["SIR_1"]


def test_references():
    x, y = np.zeros(2), np.zeros(2)
    weak, strong = Reference(x, weak=True), Reference(y)
    assert weak() is x and weak == Reference(x, weak=True) and strong != Reference(x)
    del x, y
    assert strong().shape == (2,) and not weak.alive and Reference(None)() is None
    with pytest.raises(ReferenceError):
        weak()


def test_the_runtime_cache_keeps_no_array_alive_unless_told_to():
    pair = collections.namedtuple("Pair", "left right")
    cache, x, y = SIRRuntimeCache(), np.zeros(2), np.ones(2)
    cache.set_origin_inputs("f", [pair(x, 1.5), {"key": (x,)}])
    cache.set_origin_outputs("f", Reference(y))
    cache.set_free_vars("f", {"n": 3})
    inputs = cache.get_origin_inputs("f")
    assert inputs[0].left is x and inputs[1]["key"][0] is x and "f" in cache
    watcher = weakref.ref(x)
    del inputs, x, y
    gc.collect()
    assert watcher() is None
    assert cache.get_origin_outputs("f").all() and cache.get_free_vars("f") == {"n": 3}
    with pytest.raises(ReferenceError, match="inputs of 'f'"):
        cache.get_origin_inputs("f")
    cache.clear()
    with pytest.raises(KeyError, match="no free variables"):
        cache.get_free_vars("f")


def test_the_runtime_cache_refuses_deep_nesting():
    nested = []
    for _ in range(100_000):
        nested = [nested]
    with pytest.raises(ValueError, match="more than 64 deep"):
        SIRRuntimeCache().set_origin_inputs("f", nested)


def test_the_loop_tree_and_its_induction_variables():
    w = Writer()
    x, step = w.input("x", array(N)), w.input("step", INT)
    seen = {}

    def outer(i, down, doubled):
        seen.update(i=i, down=down)
        w.loop(4, [], lambda j: [])
        w.loop(4, [], lambda j: [])
        return w("py_sub", down, step), w("py_add", doubled, doubled)

    w.loop(w("dim", x, axis=0), [step, step], outer)
    top, first, second = loop_tree(w.finish()).values()
    assert (top.parent, top.depth, top.children) == (None, 1, (first.header, second.header))
    assert (first.parent, first.depth, len(first.blocks), len(top.blocks)) == (top.header, 2, 2, 4)
    counter, down = top.induction_variables
    assert (counter.symbol, counter.step.type.value, counter.sign) == (seen["i"], 1, 1)
    assert down == InductionVariable(seen["down"], step, step, -1)


def graph(successors):
    flag = Symbol("flag", BOOL)
    ends = [lambda: Return(), Jump, lambda a, b: Branch(flag, a, b)]
    blocks = [
        Block(k, (), (), ends[len(targets)](*targets)) for k, targets in enumerate(successors)
    ]
    return StatementIR("graph", [flag], blocks)


def test_dominators_and_loops_agree_with_their_definitions():
    def reach(successors, start, without):
        seen, pending = set(), [start]
        while pending:
            if (label := pending.pop()) not in seen and label != without:
                seen.add(label)
                pending += successors[label]
        return seen

    generator, irreducible = np.random.default_rng(0), 0
    for _ in range(400):
        successors = [generator.integers(7, size=size).tolist() for size in (2, 2, 2, 1, 1, 2, 0)]
        ir, labels = graph(successors), reach(successors, 0, None)
        below = {label: labels - reach(successors, 0, label) for label in labels}
        forward = [
            [t for t in targets if k not in below.get(t, ())]
            for k, targets in enumerate(successors)
        ]
        if any(k in reach(forward, t, None) for k in labels for t in forward[k]):
            irreducible += 1
            with pytest.raises(IRError, match="irreducible"):
                Dominators(ir)
            continue
        dominators, loops = Dominators(ir), loop_tree(ir)
        assert {a: {b for b in labels if dominators.dominates(a, b)} for a in labels} == below
        bodies = {}
        for header, loop in reversed(loops.items()):
            bodies[header] = set(loop.blocks).union(*[bodies[child] for child in loop.children])
            latches = {k for k in below[header] if header in successors[k]}
            inside = {k for k in below[header] if reach(successors, k, header) & latches}
            assert (set(loop.latches), bodies[header]) == (latches, inside | {header})
    assert 20 < irreducible < 300


def test_deep_nesting_needs_no_recursion():
    depth = 5000
    headers = [[k + 1] for k in range(depth)]
    latches = [[depth - 1 - k, depth + k + 1] for k in range(depth)]
    ir = graph([*headers, *latches, []])
    sot_sir.check(sot_sir.optimize(ir, StatementIRFactory()))
    assert loop_tree(ir)[depth - 1].depth == depth
