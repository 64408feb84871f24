"""When compiled code is reused, and what compiling costs. These count; they do not time."""

import sys
import warnings

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._execute import compiler
from sot_runtime._execute.driver import MAX_VERSIONS


def python_calls(function, *args):
    """The names of the Python functions that run during a call."""
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return names


def relax(x, trips):
    total = 0.0
    for i in range(trips):
        x = x * 0.5 + 1
        total += x[i % len(x)]
    return total


def increment(x):
    return x + 1.0


@pytest.mark.parametrize(
    ("function", "args"),
    [(increment, [np.ones(8)]), (increment, [np.ones(5000)]), (relax, [np.ones(40), 100])],
)
def test_a_warm_call_runs_no_python(function, args):
    compiled = sot.jit(function)
    compiled(*args)
    assert python_calls(function, *args) == [function.__name__]
    assert python_calls(compiled, *args) == []


def test_a_new_trip_count_does_not_recompile():
    f = sot.jit(relax, fullgraph=True)
    for trips in (5, 0, 1, 2, 33, 1000):
        assert f(np.arange(40.0), trips) == relax(np.arange(40.0), trips)
    assert sot.stats(f).compiles == 1


@pytest.mark.parametrize("count", ["trips", "{trips}"], ids=["argument", "literal"])
def test_the_ir_does_not_grow_with_the_trip_count(monkeypatch, count):
    sizes, install = [], compiler.install

    def measuring(translation, *rest):
        sizes.append(sum(len(block.statements) for block in translation.ir.blocks))
        return install(translation, *rest)

    monkeypatch.setattr(compiler, "install", measuring)
    source = f"def f(x, trips):\n for i in range({count}):\n  x = x * 0.5 + i\n return x"
    for trips in (100, 100_000):
        namespace = {}
        exec(source.format(trips=trips), namespace)
        sot.jit(namespace["f"], fullgraph=True)(np.ones(4), trips)
    few, many = sizes
    assert few == many


@pytest.mark.parametrize("lengths", [range(1, 101), range(100, 0, -1), range(2, 1002, 10)])
def test_a_hundred_lengths_cost_at_most_three_compiles(lengths):
    def centre(x, y):
        return x * y - x.sum()

    f = sot.jit(centre, fullgraph=True)
    for n in lengths:
        args = np.arange(float(n)), np.full(n, 0.5)
        assert np.array_equal(f(*args), centre(*args))
    assert sot.stats(f).compiles <= 3


def test_a_hundred_floats_cost_one_compile():
    def gate(x, level):
        return x * level if level > 0 else x - level

    f, x = sot.jit(gate, fullgraph=True), np.arange(8.0)
    for level in np.linspace(-1, 1, 100).tolist():
        assert np.array_equal(f(x, level), gate(x, level))
    assert sot.stats(f).compiles == 1


def test_a_version_is_kept_when_another_is_added():
    f = sot.jit(increment, fullgraph=True)
    for dtype in [np.float64, np.float32] * 3:
        assert f(np.ones(4, dtype)).dtype == dtype
    assert sot.stats(f).compiles == 2


def instances_of_new_classes(count):
    return [type("Kind", (), {"number": number})() for number in range(count)]


def test_the_limit_on_versions_is_warned_of_once():
    f, instances = sot.jit(lambda o: o.number + 1), instances_of_new_classes(MAX_VERSIONS + 5)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert list(map(f, instances)) == list(range(1, len(instances) + 1))
    (warning,) = caught
    assert f"{MAX_VERSIONS} compiled versions" in str(warning.message)
    assert warning.filename == __file__
    assert (sot.stats(f).compiles, sot.stats(f).fallbacks) == (MAX_VERSIONS, 5)
    assert python_calls(f, instances[0]) == []


def test_under_fullgraph_the_limit_on_versions_raises():
    f = sot.jit(lambda o: o.number + 1, fullgraph=True)
    *fitting, extra = instances_of_new_classes(MAX_VERSIONS + 1)
    for instance in fitting:
        f(instance)
    with pytest.raises(sot.GraphBreakError, match="compiled versions"):
        f(extra)


def test_under_a_trace_function_the_plain_function_runs():
    f, lines = sot.jit(increment), []
    f(1.0)

    def trace(frame, event, _):
        if event == "line":
            lines.append((frame.f_code, frame.f_lineno))
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        result = f(1.0)
    finally:
        sys.settrace(before)
    assert result == 2.0
    assert lines == [(increment.__code__, increment.__code__.co_firstlineno + 1)]
    assert python_calls(f, 1.0) == []


def test_a_list_that_is_empty_on_one_path_is_typed_by_the_others():
    @sot.jit
    def picked(sizes, room):
        chosen = []
        for at in range(len(sizes)):
            if sizes[at] < room:
                chosen.append(at)
                room -= sizes[at]  # no longer a Python int, so the loop has two versions
        return np.array(sorted(chosen))

    assert picked(np.arange(40, dtype=np.int32), 7).tolist() == [0, 1, 2, 3]
    assert sot.stats(picked).compiles == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: (x * 1j) ** (n / 4),
        lambda x, n: x[0, ...] ** (n / 4),
        lambda x, n: np.linalg.norm(x, n / 4),
        lambda x, n: x[::n] + 1,
    ],
)
def test_a_number_that_is_worth_knowing_does_not_use_up_the_versions(function):
    compiled, x = sot.jit(function, fullgraph=True), np.linspace(0.5, 2, 100)
    for n in range(1, 2 * MAX_VERSIONS):
        assert np.array_equal(compiled(x, n), function(x, n))
    assert 1 <= sot.stats(compiled).compiles <= 10
    assert not sot.stats(compiled).fallbacks
