import re
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from array_harness import agree, function_of, sample

import sot_runtime as sot
from sot_runtime._lower.llvm import has_fma
from sot_runtime._translate.core import library

SCRIPT = Path(__file__).parents[4] / "ci" / "coverage_table.py"


@pytest.fixture(scope="module")
def table():
    if not SCRIPT.exists():
        pytest.skip("the script is in the repository, and not in this package's sdist")
    return runpy.run_path(str(SCRIPT))


def test_every_public_callable_compiles_or_has_a_reason(table):
    tiers = table["tiers"]()
    assert {"numpy", "numpy.linalg", "numpy.fft", "numpy.ndarray"} <= tiers.keys()
    assert tiers["numpy"]["load"] == "does I/O"
    assert not [(owner, name) for owner in tiers for name, tier in tiers[owner].items() if not tier]


def names_by_speed(page):
    """For each module, the names that have a rule, and the text about the others."""
    parts = [part.partition("- **In the graph") for part in page.split("\n### ")[1:]]
    return [(set(re.findall("`(.*?)`", ruled)), rest) for ruled, _, rest in parts]


def test_the_coverage_page_is_current(table):
    page = table["PAGE"].read_text()
    if f"{table['HEADING']} {table['VERSION']}\n" not in page:
        pytest.skip("the page describes another version of NumPy")
    # Which ufuncs have code of their own depends on the processor and its C library.
    page, current = (names_by_speed(text) for text in (page, table["render"]()))
    assert page == current, "run ci/coverage_table.py"


@pytest.mark.parametrize("code", "?bBhHiIlLfd")
def test_arithmetic_and_logic_have_code_of_their_own(table, code):
    names = """add multiply divide square absolute maximum minimum
        equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor
        logical_not""".split()  # noqa: SIM905
    names += ["floor_divide", "remainder", "fmod"] * (code not in "fd" or has_fma())
    names += ["subtract", "negative", "sign"] * (code != "?")
    if code in "fd":
        names += ["sqrt", "reciprocal", "floor", "ceil", "trunc", "rint", "copysign", "isnan"]
    else:
        names += ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]
    assert not [name for name in names if not table["is_generated"](getattr(np, name), code)]


def test_no_function_of_the_global_generator_is_tried_on_samples():
    functions = [getattr(np.random, name) for name in np.random.__all__]
    assert all(library.is_random(each) for each in functions if library.is_pure(each))
    assert library.is_pure(np.random.normal)


@pytest.mark.parametrize(
    "source",
    [
        "np.random.seed(3)\nx = np.random.rand(2), np.random.randint(9)\nnp.random.shuffle(a)",
        "b.shuffle(a, axis=1)\nx = b.permutation(a), b.choice(9), b.gamma(2.0, size=3)",
        "x = np.sort(a), np.fft.rfft(a), np.unique(a > 0), np.einsum('ij,kj', a, a), a.argsort()",
        "x = np.polyfit(a[0], a[1], 1), np.linalg.svd(a)[1], np.strings.isalpha('a')",
    ],
)
def test_a_call_in_the_graph_is_made_once_and_quietly(source, capfd):
    agree(f"{source}\nreturn x", sample(3, 20), np.random.default_rng(0), native=False)
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("source", ["np.bmat('a, a')", "np.r_['a; a']"])
def test_a_matrix_in_a_string_sees_the_callers_variables(source):
    function, square = function_of(source), sample(2, 2)
    assert np.array_equal(sot.jit(function)(square), function(square))


@pytest.mark.parametrize(
    "call",
    [
        "np.indices((300, 300, 300))",
        "np.mgrid[0:1:1e-7]",
        "np.kron(b, b)",
        "np.tri(np.int64(9000))",
    ],
)
def test_a_costly_call_that_is_never_reached_is_never_made(call):
    compiled = sot.jit(function_of(f"if a[0] > 1e9:\n return {call}\nreturn a * 2"))
    tracemalloc.start()
    try:
        compiled(sample(3), np.ones((15, 15, 15)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sot.stats(compiled).compiles == 1
    assert peak < 20_000_000
