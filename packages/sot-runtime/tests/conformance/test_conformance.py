"""Each `case_*(jit)` under cases/ must observe the same with `jit` as without.

A case builds its own state, wraps functions with `jit`, calls them and returns what it saw. Plain
CPython is the oracle, so no case stores an expected value. Floats must match to the bit (NaN
payloads aside), and printed text and warnings are compared too. A `case_whole_*` must also compile
with no graph break.
"""

import contextlib
import dataclasses
import importlib.util
import io
import re
import sys
import warnings
from collections import deque
from pathlib import Path

import numpy as np
import pytest

import sot_runtime as sot

HERE = Path(__file__).parent
CASES = [
    f"{path.stem}::{name}"
    for path in sorted(HERE.glob("cases/*.py"))
    for name in re.findall(r"^def (case_\w+)", path.read_text(), re.MULTILINE)
]
NOT_WHOLE = re.findall(r"^[^#\s]+", (HERE / "not_whole.txt").read_text(), re.MULTILINE)


def same_numbers(want, got):
    if want.dtype.kind == "c":
        return same_numbers(want.real, got.real) and same_numbers(want.imag, got.imag)
    if not np.array_equal(want, got, equal_nan=want.dtype.kind in "fmM"):
        return False
    return want.dtype.kind != "f" or np.all((np.signbit(want) == np.signbit(got)) | np.isnan(want))


def assert_same(want, got, at):
    assert repr(type(got)) == repr(type(want)), at  # by name: each run defines its own classes
    if isinstance(want, np.ndarray | np.generic | float | complex):
        a, b = np.asarray(want), np.asarray(got)
        assert (b.dtype, b.shape) == (a.dtype, a.shape), at
        if a.dtype.kind in "OV" or np.ma.isMaskedArray(want):
            assert_same(want.tolist(), got.tolist(), at)
        else:
            assert same_numbers(a, b), f"{at}: {got!r}, but plain gives {want!r}"
    elif isinstance(want, dict):
        assert_same(list(want.items()), list(got.items()), f"{at}.items()")
    elif isinstance(want, list | tuple | deque):
        assert len(got) == len(want), at
        for index, pair in enumerate(zip(want, got, strict=True)):
            assert_same(*pair, f"{at}[{index}]")
    elif dataclasses.is_dataclass(want):
        assert_same(vars(want), vars(got), at)
    else:
        assert got == want, at


def observe(case, jit, monkeypatch):
    """Run a case from a freshly loaded module, so that its globals start clean."""
    stem, name = case.split("::")
    path = HERE / "cases" / f"{stem}.py"
    spec = importlib.util.spec_from_file_location(stem, path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, stem, module)
    spec.loader.exec_module(module)
    with (
        warnings.catch_warnings(record=True) as caught,
        contextlib.redirect_stdout(io.StringIO()) as printed,
        np.errstate(),
    ):
        warnings.simplefilter("always")
        result = getattr(module, name)(jit)
    assert result is not None
    warned = {
        (w.category.__name__, w.lineno if Path(w.filename) == path else 0)
        for w in caught
        if Path(w.filename) == path or issubclass(w.category, RuntimeWarning)
    }
    return {"result": result, "printed": printed.getvalue(), "warned": sorted(warned)}


@pytest.mark.parametrize("case", CASES)
def test_case(case, monkeypatch):
    whole = "::case_whole_" in case and case not in NOT_WHOLE
    counters = []  # not the functions: some cases check that those are freed

    def jit(function):
        compiled = sot.jit(function, fullgraph=whole)
        counters.append(getattr(compiled, "__func__", compiled)._driver.journal.counters)
        return compiled

    want = observe(case, lambda function: function, monkeypatch)
    got = observe(case, jit, monkeypatch)
    for key in want:
        assert_same(want[key], got[key], key)
    if whole:
        assert any(counted.compiles for counted in counters)


def test_the_exemptions_name_whole_cases():
    assert set(NOT_WHOLE) <= {case for case in CASES if "::case_whole_" in case}


@pytest.mark.parametrize(
    ("want", "got"),
    [
        (0.0, -0.0),
        (1.0, np.float64(1)),
        (np.ones(2), np.ones(2, np.float32)),
        (np.ones(2), np.nextafter(np.ones(2), 2)),
        ([1, (2, 3)], [1, (2, 4)]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
    ],
)
def test_the_comparison_sees_small_differences(want, got):
    with pytest.raises(AssertionError):
        assert_same(want, got, "result")
