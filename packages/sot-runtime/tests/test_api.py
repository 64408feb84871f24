"""`jit`, `stats`, `GraphBreakError` and the environment."""

import inspect

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._native import _machine


def scale(x: np.ndarray, /, by: float = 2.0, *, shift: float = 0.0) -> np.ndarray:
    """Scale, then shift."""
    return x * by + shift


def noisy(x):
    y = x + 1
    print("halfway")
    return y * 2


def counters(function):
    s = sot.stats(function)
    return s.calls, s.compiles, s.breaks, s.side_exits, s.fallbacks


def test_the_public_names():
    assert set(sot.__all__) == {
        *("jit", "to_static", "explain", "stats", "GraphBreakError", "Layer", "nn"),
        *("grad", "value_and_grad", "custom_vjp", "no_grad", "is_grad_enabled"),
    }


@pytest.mark.parametrize(
    "decorate",
    [sot.jit, sot.to_static, sot.jit(), sot.jit(fullgraph=True), sot.to_static(device="cpu")],
)
def test_every_way_to_decorate_compiles(decorate):
    f = decorate(scale)
    assert counters(f) == (0, 0, 0, 0, 0)
    assert f(np.arange(3.0)).tolist() == [0, 2, 4]
    assert f(np.arange(3.0), by=3.0, shift=1.0).tolist() == [1, 4, 7]
    assert counters(f) == (2, 1, 0, 0, 0)


def test_name_docstring_and_signature_are_kept():
    f = sot.jit(scale)
    assert (f.__name__, f.__doc__, f.__module__) == ("scale", scale.__doc__, __name__)
    assert inspect.signature(f) == inspect.signature(scale)
    assert f.__wrapped__ is scale


def test_methods_of_every_kind():
    class Model:
        gain = 2.0

        def __init__(self, bias):
            self.bias = bias

        @sot.jit
        def method(self, x):
            return x + self.bias

        @sot.jit
        @classmethod
        def of_class(cls, x):
            return x * cls.gain

        @staticmethod
        @sot.jit
        def static(x):
            return -x

        def undecorated(self, x):
            return x - self.bias

    model = Model(1.0)
    bound = sot.jit(model.undecorated)
    methods = [model.method, Model(5.0).method, model.of_class, model.static, bound]
    assert [method(3.0) for method in methods] == [4.0, 8.0, 6.0, -3.0, 2.0]
    assert [sot.stats(method).compiles for method in methods] == [1] * 5


def test_a_call_that_does_not_fit_raises_pythons_own_error():
    with pytest.raises(TypeError) as plain:
        scale(1.0, 2.0, 3.0)
    with pytest.raises(TypeError) as compiled:
        sot.jit(scale)(1.0, 2.0, 3.0)
    assert str(compiled.value) == str(plain.value)


def test_a_print_counts_as_a_break(capsys):
    f = sot.jit(noisy)
    assert [f(1.0), f(2.0)] == [4.0, 6.0]
    assert capsys.readouterr().out == "halfway\n" * 2
    assert counters(f) == (2, 2, 2, 0, 0)  # one compile for each side of the break


def test_under_fullgraph_a_print_raises_and_names_its_line(capsys):
    with pytest.raises(sot.GraphBreakError) as error:
        sot.jit(noisy, fullgraph=True)(1.0)
    assert f"{__file__}:{noisy.__code__.co_firstlineno + 2} in noisy()" in str(error.value)
    assert 'print("halfway")' in str(error.value)
    assert capsys.readouterr().out == ""


def test_a_side_exit_is_allowed_under_fullgraph():
    f = sot.jit(lambda n: n * n, fullgraph=True)
    assert [f(3), f(2**40)] == [9, 2**80]
    assert counters(f) == (2, 1, 0, 1, 0)


@pytest.mark.parametrize(
    ("misuse", "error", "named"),
    [
        (lambda: sot.jit(scale, fullgraph="yes"), TypeError, "fullgraph.*'yes'"),
        (lambda: sot.jit(device="tpu"), ValueError, "device.*'tpu'"),
        (lambda: sot.jit(nopython=True), TypeError, "nopython"),
        (lambda: sot.jit(True), TypeError, "needs a function, not bool"),
        (lambda: sot.stats(scale), TypeError, "jit returned"),
    ],
)
def test_misuse_is_named(misuse, error, named):
    with pytest.raises(error, match=named):
        misuse()


@pytest.mark.parametrize(
    ("name", "value"),
    [("SOT_DISABLE", "maybe"), *(("SOT_NUM_THREADS", v) for v in ("0", "-1", "two", "1.5", "257"))],
)
def test_a_bad_environment_value_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name}.*'{value}'"):
        sot.jit(scale)


@pytest.mark.parametrize(("value", "compiles"), [("1", 0), ("True", 0), ("0", 1), ("", 1)])
def test_sot_disable(monkeypatch, value, compiles):
    monkeypatch.setenv("SOT_DISABLE", value)
    f = sot.jit(scale)
    assert f(2.0) == 4.0
    assert sot.stats(f).compiles == compiles


def test_the_thread_count_is_set_and_changes_no_result(monkeypatch):
    def total(x):
        return (x * x + 1).sum()

    x, before = np.random.default_rng(0).normal(size=1_000_003), _machine.get_threads()
    try:
        for count in (1, 3):
            monkeypatch.setenv("SOT_NUM_THREADS", str(count))
            assert sot.jit(total, fullgraph=True)(x) == total(x)
            assert _machine.get_threads() == count
    finally:
        _machine.set_threads(before)
