"""Past each limit of docs/limits.md a call still gives the plain result, soon, and says why."""

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._execute import driver
from sot_runtime._translate import budget
from sot_runtime._translate.python.calls import MAX_INLINE_DEPTH
from sot_runtime._translate.python.iteration import MAX_UNROLLED


def function_of(source):
    exec(source, scope := {"np": np})
    return scope["f"]


def nested_calls(depth, each="g{0}(x)"):
    helpers = (f"def g{n + 1}(x): return {each.format(n)}\n" for n in range(depth))
    return function_of(f"def g0(x): return x * 0.5 + 1\n{''.join(helpers)}f = g{depth}")


def assert_is_refused(function, args, why):
    with pytest.raises(sot.GraphBreakError, match=why):
        sot.jit(function, fullgraph=True)(*args)
    compiled = sot.jit(function)
    assert compiled(*args) == compiled(*args) == function(*args)
    assert why in " ".join(str(sot.explain(function, *args)).split())
    return sot.stats(compiled)


def test_too_much_bytecode_is_not_even_decoded(monkeypatch):
    function = function_of("def f(x):\n" + "  x = x * 0.5 + 1\n" * 40_000 + "  return x")
    monkeypatch.setattr(driver, "translate_call", None)
    stats = assert_is_refused(function, [1.5], "bytes of bytecode")
    assert (stats.compiles, stats.fallbacks) == (0, 2)


@pytest.mark.parametrize(
    ("limit", "why"),
    [("MAX_INSTRUCTIONS", "once inlined and unrolled"), ("MAX_IN_ALL_ATTEMPTS", "not settled")],
)
def test_nothing_of_too_long_a_translation_is_compiled(limit, why, monkeypatch):
    monkeypatch.setattr(budget, limit, 2000)
    sizes, install = [], driver.compiler.install

    def spy(translation, *rest):
        sizes.append(len(list(translation.ir.statements)))
        return install(translation, *rest)

    monkeypatch.setattr(driver.compiler, "install", spy)
    stats = assert_is_refused(nested_calls(10, "g{0}(g{0}(x))"), [1.5], why)
    assert (stats.compiles, stats.breaks) == (1, 2) and set(sizes) == {0}


def test_the_depth_of_inlining():
    within = nested_calls(MAX_INLINE_DEPTH - 1)
    assert sot.jit(within, fullgraph=True)(1.5) == within(1.5)
    assert assert_is_refused(nested_calls(MAX_INLINE_DEPTH + 2), [1.5], "deep").breaks


@pytest.mark.parametrize("count", [10 * MAX_UNROLLED, 1000 * MAX_UNROLLED])
def test_a_long_list_is_not_unrolled(count):
    def total(items):
        result = 0.0
        for item in items:
            result += item
        return result

    compiled, items = sot.jit(total, fullgraph=True), [0.5] * count
    assert compiled(items) == compiled(items + items[:5]) - 2.5 == count / 2
    assert sot.stats(compiled).compiles == 1
