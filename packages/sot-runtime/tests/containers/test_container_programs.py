"""Programs on Python's containers compile whole, and their loops call nothing through CPython."""

import copy
from unittest import mock

import numpy as np
import pytest
from container_programs import PROGRAMS

from sot_runtime import jit, stats
from sot_runtime._execute import compiler
from sot_sir import ApiStatement, MethodStatement, loop_tree

# Each does work in proportion to what it is given.
BULK_METHODS = {"orbits": {"__setitem__"}}


def generic_calls_in_loops(ir):
    labels = {label for loop in loop_tree(ir).values() for label in loop.blocks}
    statements = [each for label in labels for each in ir.block(label).statements]
    calls = (s for s in statements if isinstance(s, ApiStatement) and s.op.name == "call")
    methods = {s.name for s in statements if isinstance(s, MethodStatement)}
    return methods | {s.stack[-1].line for s in calls if s.attr("traced")}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    function, make_arguments = PROGRAMS[name]
    compiled, arguments = (
        jit(function, fullgraph=True),
        make_arguments(np.random.default_rng(0), 30),
    )
    with mock.patch.object(compiler, "compile_program", wraps=compiler.compile_program) as spy:
        for _ in range(2):
            ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
            with np.printoptions(floatmode="unique", threshold=10**6):
                assert repr((compiled(*ours), ours)) == repr((function(*theirs), theirs))
    counts = stats(compiled)
    assert (counts.side_exits, counts.fallbacks) == (0, 0)
    assert 1 <= counts.compiles <= 3
    assert generic_calls_in_loops(spy.call_args.args[0]) <= BULK_METHODS.get(name, set())
