"""`SOT_LOG`, and how a recompile names its cause."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._execute import log

MODE = "a"


@pytest.fixture(autouse=True)
def restore_levels():
    yield
    for logger in log.TOPICS.values():
        logger.setLevel(logging.NOTSET)


def noisy(x):
    print(end="")
    return x + 1


def test_silent_by_default_even_if_the_root_logger_is_not(caplog):
    with caplog.at_level(logging.DEBUG):
        sot.jit(noisy)(1)
    assert caplog.records == []


@pytest.mark.parametrize(
    ("topic", "text"),
    [
        ("breaks", f"{__file__}:{noisy.__code__.co_firstlineno + 1} in noisy(): graph break"),
        ("recompiles", "the type of x was int and is now float"),
        ("ir", "sir "),
        ("timings", "compiled in"),
    ],
)
def test_each_topic_alone(monkeypatch, caplog, topic, text):
    monkeypatch.setenv("SOT_LOG", topic)
    f = sot.jit(noisy)
    assert (f(1), f(1.0)) == (2, 2.0)
    assert {record.name for record in caplog.records} == {f"sot_runtime.{topic}"}
    assert text in caplog.text


def test_an_unknown_topic_is_named(monkeypatch):
    monkeypatch.setenv("SOT_LOG", "breaks,guards")
    with pytest.raises(ValueError, match=r"SOT_LOG.*'breaks,guards'"):
        sot.jit(noisy)


class Settings:
    def __init__(self, flag):
        self.flag = flag

    def __repr__(self):
        raise AssertionError("the log must not run the user's code")


@pytest.mark.parametrize(
    ("function", "first", "second", "cause"),
    [
        (lambda x: x[0], np.ones(2), np.ones(2, "i4"), "dtype of x was float64 and is now int32"),
        (lambda x: len(x), np.ones(2), np.ones(3), "shape of x was (2,) and is now (3,)"),
        (lambda x: len(x), np.ones((2, 2)), np.ones((2, 2)).T, "C order and is now Fortran order"),
        (lambda x: sum(x), (1, 2), (1, 2, 3), "length of x was 2 and is now 3"),
        (lambda x: x["k"] == "a", {"k": "a"}, {"k": "b"}, "x['k'] was 'a' and is now 'b'"),
        (lambda x: not x.flag, Settings(True), Settings(False), "x.flag was True and is now False"),
        (lambda x: x.flag, Settings(1), SimpleNamespace(flag=1), "Settings and is now SimpleN"),
        (lambda x: x(1), lambda v: v, lambda v: -v, "the function x"),
    ],
)
def test_a_recompile_names_the_guard_and_both_values(
    monkeypatch, caplog, function, first, second, cause
):
    monkeypatch.setenv("SOT_LOG", "recompiles")
    f = sot.jit(function)
    assert (f(first), f(second)) == (function(first), function(second))
    assert cause in " ".join(caplog.text.split())


def test_a_global_and_the_error_state_as_causes(monkeypatch, caplog):
    monkeypatch.setenv("SOT_LOG", "recompiles")
    f = sot.jit(lambda x: x / 2 if MODE == "a" else x)
    f(1.0)
    monkeypatch.setitem(globals(), "MODE", "b")
    f(1.0)
    with np.errstate(all="raise"):
        f(1.0)
    assert "MODE was 'a' and is now 'b'" in caplog.records[0].message
    assert "np.errstate" in caplog.records[1].message
