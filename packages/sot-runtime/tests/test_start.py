"""What a process loads and compiles before its first result, and how that grows with a program."""

import cProfile
import gc
import os
import pstats
import subprocess
import sys

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._lower import llvm


def printed_by(source, **environment):
    command, environment = [sys.executable, "-c", source], os.environ | environment
    return subprocess.run(command, env=environment, check=True, capture_output=True).stdout.split()


LOADS = """
import sys
import sot_runtime as sot
print("llvmlite" in sys.modules)
sot.jit(lambda: None)
print("llvmlite" in sys.modules)
"""


def test_the_compiler_is_loaded_by_the_first_jit_that_needs_it():
    assert printed_by(LOADS) == [b"False", b"True"]
    assert printed_by(LOADS, SOT_DISABLE="1") == [b"False", b"False"]


COMPILES = """
import numpy as np, sot_runtime as sot
from sot_runtime._lower import llvm

def emit(*args, real=llvm._Compiler.emit):
    print("compiled")
    return real(*args)

def relax(a, b):
    for i in range(1, len(a)):
        b[i, :i] += 0.5 * a[i, :i]
    return np.exp(a) + b.T, (a * b).sum(axis=1), a[:5, :5] @ b[:5, :5]

llvm._Compiler.emit = emit
a, function = np.random.default_rng(0).random((40, 40)), sot.jit(relax, fullgraph=True)
for operand in (a, a[::-1]):
    np.testing.assert_equal(function(operand, a.copy()), relax(operand, a.copy()))
"""


def test_a_second_process_compiles_nothing(tmp_path):
    cache = str(tmp_path / "cache")
    assert len(printed_by(COMPILES, SOT_CACHE_DIR=cache, PYTHONHASHSEED="1")) > 3
    assert printed_by(COMPILES, SOT_CACHE_DIR=cache, PYTHONHASHSEED="2") == []


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_rests_only_while_compiling(enabled, monkeypatch):
    seen, real = [], llvm.Loader.load
    monkeypatch.setattr(llvm.Loader, "load", lambda *a: seen.append(gc.isenabled()) or real(*a))
    function = sot.jit(lambda x: (x + 1, gc.isenabled()))
    try:
        (gc.enable if enabled else gc.disable)()
        assert function(1.0) == (2.0, enabled)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
    assert seen and not any(seen)


# The line that each program repeats.
STEPS = {
    "scalars": "s = s * 0.5 + a[k] * {i}.5",
    "arrays": "a = a * {i}.5 + b",
    "locals": "a = v{i} = a * 0.5 + b",
    "stores": "a[1:] = b[:-1] * {i}.5",
    "branches": "if a[k] > {i}.5: s += b[k]",
    "loops": "for i in range(k): s += a[i] * {i}.5",
}


class Lowered(BaseException):
    """Stops a compilation before LLVM's share of it."""


def work_to_lower(step, count, monkeypatch):
    """The number of Python calls, and the length of the text for LLVM."""

    def emit(compiler, text, *options):
        raise Lowered(text.count("\n"))

    monkeypatch.setattr(llvm._Compiler, "emit", emit)
    monkeypatch.setenv("SOT_CACHE_DIR", os.devnull)
    body = "".join(f"    {step.format(i=i)}\n" for i in range(count))
    exec(f"def f(a, b, s, k):\n{body}    return a, s", scope := {})
    function = sot.jit(scope["f"], fullgraph=True)
    with cProfile.Profile() as profile, pytest.raises(Lowered) as stop:
        function(np.zeros(100), np.ones(100), 1.0, 20)
    return np.array([pstats.Stats(profile).total_calls, *stop.value.args])


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_work_is_linear_in_the_size_of_the_program(step, monkeypatch):
    work_to_lower(step, 2, monkeypatch)  # fills the caches
    small, large = (work_to_lower(step, count, monkeypatch) for count in (6, 60))
    assert (large < 12 * small).all()


def long_formula(x, scales):
    total = x * scales[0]
    for i in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10):
        total = np.minimum(total, 1.0) + x * scales[i]
    return total


@pytest.mark.parametrize("x", [np.float64(1e10), np.array([1, 1e10, 2])], ids=["scalar", "small"])
def test_operations_that_are_examined_together_each_show_their_errors(x):
    function = sot.jit(long_formula, fullgraph=True)
    for place in range(11):
        scales = np.ones(11)
        scales[place] = np.inf  # no error, since the operand explains the result
        exits = sot.stats(function).side_exits
        np.testing.assert_equal(function(x, scales), long_formula(x, scales))
        assert sot.stats(function).side_exits == exits
        scales[place] = 1e300
        with pytest.warns(RuntimeWarning, match="overflow"):
            function(x, scales)
