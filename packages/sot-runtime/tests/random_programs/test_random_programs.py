"""A few random programs. To try more, and to shrink a failure, run program_comparison.py."""

import pytest
from grid_generator import grid_program
from loop_generator import loop_program
from program_comparison import compare
from program_generator import program

import sot_runtime as sot


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_behaves_as_in_plain_python(seed):
    difference, counters = compare(program(seed), seed)
    assert difference is None, program(seed)
    assert counters.compiles > 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("generate", [loop_program, grid_program])
def test_random_loops_and_grids_behave_as_in_plain_python(generate, seed):
    difference, counters = compare(generate(seed), seed)
    assert difference is None, generate(seed)
    assert counters.compiles > 0


@pytest.mark.parametrize(
    "wrong",
    [
        "return v0.copy()",
        "v1[0] += 1; return v0",
        "box.s = 7; return v0",
        "print(); return v0",
        "np.ones(1) / 0; return v0",
    ],
)
def test_the_comparison_sees_a_wrong_compiler(monkeypatch, wrong):
    header = program(0).splitlines()[0]

    def miscompile(function, jit=sot.jit):
        exec(f"{header} {wrong}", function.__globals__)
        return jit(function.__globals__["f"])

    monkeypatch.setattr(sot, "jit", miscompile)
    assert compare(f"{header} return v0", 0)[0] is not None
