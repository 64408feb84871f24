from unittest import mock

import numpy as np
import pytest
from arithmetic_harness import agree, edges, formula, sample

from sot_runtime import jit
from sot_runtime._execute import compiler
from sot_runtime._lower.kernels import ALWAYS_BATCHES
from sot_sir import CallStatement

SIZES = [3, 8, 9, 17, 33, 129, 1000, 20_001]
TOTALS = "a.sum({0}), a.prod({0}), a.max({0}), a.any({0}), np.count_nonzero(a, {0})"
MOMENTS = "a.mean({0}), a.var({0}), np.std(a, {0}, ddof=1), np.average(a, {0})"
NAN_FORMS = (
    "np.nansum(a, {0}), np.nanprod(a, {0}), np.nanmax(a, {0}), np.nanmin(a, {0}),"
    " np.nanmean(a, {0}), np.nanvar(a, {0}), np.nanstd(a, {0}, ddof=1)"
)
POSITIONS = "a.argmax({0}), np.argmin(a, {0}), a.cumsum({0})"


def quietly(function, *calls, **options):
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        agree(function, *calls, **options)


def with_gaps(array):
    array[np.indices(array.shape).sum(0) % 4 == 1] = np.nan
    return array


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?"])
def test_whole_vectors(dtype):
    text = f"{TOTALS}, {MOMENTS}, {POSITIONS}, np.cumprod(a)".format("None")
    quietly(formula(text), *[(sample(n, dtype),) for n in SIZES[2:]])


@pytest.mark.parametrize("layout", ["C", "F", "strided", "inner", "reversed"])
@pytest.mark.parametrize("axis", [0, -1])
def test_one_axis(layout, axis):
    shapes = [(3, 9), (130, 17), (17, 300)][layout != "C" :]
    text = f"{TOTALS}, {MOMENTS}, np.ptp(a, {axis}, keepdims=True)".format(axis)
    quietly(formula(text), *[(sample(shape, "f4", layout),) for shape in shapes])


@pytest.mark.parametrize(
    ("dtype", "layout", "axes"),
    [("f8", "C", (0, 2)), ("f8", "F", 1), ("f4", "F", (0, 2)), ("i4", "strided", (2, 0))],
)
def test_several_axes(dtype, layout, axes):
    function = formula(f"a.sum({axes}), np.add.reduce(a, {axes}, keepdims=True)")
    calls = [(sample(shape, dtype, layout),) for shape in [(2, 3, 4), (19, 21, 140)]]
    agree(function, *calls, generated=not ALWAYS_BATCHES)


def test_conversions_are_summed_in_numpys_batches():
    function = formula(
        "a.sum(dtype=np.float64), b.mean(), b.sum(dtype='f4'), b.sum(dtype='i1')", "a, b"
    )
    agree(function, *[(sample(n, "f4"), sample(n, "i8")) for n in (8192, 8193, 40_000)])


@pytest.mark.parametrize(("shape", "axis"), [(30, None), ((5, 6), 0), ((40, 150), 1)])
def test_nan_forms(shape, axis):
    text = NAN_FORMS + ", np.nanargmax(a, {0}), np.nanargmin(a, {0}), np.nancumsum(a, {0})"
    quietly(formula(text.format(axis)), (with_gaps(sample(shape)),))


@pytest.mark.parametrize("dtype", ["f8", "i2", "u8", "?"])
def test_positions_and_running_totals(dtype):
    function = formula(", ".join(POSITIONS.format(axis) for axis in (None, 0, 1, 2)))
    make = edges if dtype == "f8" else sample
    quietly(function, *[(make(shape, dtype),) for shape in [(2, 3, 4), (17, 20, 40)]])


def test_other_ufuncs_reduce_and_accumulate():
    names = ["maximum", "fmin", "bitwise_and", "bitwise_xor", "logical_xor"]
    text = ", ".join(
        f"np.{n}.reduce(a), np.{n}.accumulate(a, 1), np.{n}.accumulate(a)" for n in names
    )
    agree(formula(text), (sample((3, 4), "i4"),), (sample((20, 50), "i4"),))
    agree(formula("np.maximum.accumulate(a), np.minimum.accumulate(a)"), (with_gaps(sample(99)),))


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_norms_differences_and_traces(dtype):
    norms = (
        "np.linalg.norm(a, axis=1), np.linalg.norm(a, 1, 0), np.linalg.norm(a, np.inf, -1, True)"
    )
    rest = "np.linalg.norm(a, axis=(0, 1)), np.diff(a), np.diff(a, 2, 0), a.trace()"
    agree(formula(f"{norms}, {rest}"), *[(sample(shape, dtype),) for shape in [(3, 4), (50, 20)]])


def test_norm_of_a_vector():
    agree(formula("np.linalg.norm(a)"), (sample(3),), (sample(3, "f4"),))


@pytest.mark.parametrize(
    "text",
    [
        *("a.var()", "a.std(ddof=2)", "a.mean()", "np.nanmean(a)", "np.nanmax(a)", "np.nanvar(a)"),
        *(
            "np.nanargmin(a)",
            "a.argmax()",
            "a.cumsum()",
            "np.diff(a)",
            "np.ptp(a)",
            "np.average(a)",
        ),
    ],
)
def test_warnings_and_errors_are_numpys(text):
    arrays = [np.full(20, np.nan), np.full(20, 1e308), np.full(20, np.inf), edges(20)]
    function = formula(text.replace("(a)", "(a[:n])").replace("a.", "a[:n]."), "a, n")
    agree(function, *[(a, n) for a in arrays for n in (0, 2, 20)], may_exit=True)


@pytest.mark.parametrize("text", ["a.sum((0, 0))", "a.argmax(2)", "a.cumsum((0,))", "a.sum([0])"])
def test_bad_axes(text):
    agree(formula(text), (sample((3, 3)),), generated=False, may_exit=True)


@pytest.mark.parametrize("size", [3, 20])
def test_an_unused_sum_still_warns(size):
    function = formula("(a.sum(axis=1), 1)[1]")
    agree(function, (sample((size, size)),))
    agree(function, (np.full((size, size), 1e308),), may_exit=True)


def test_the_terms_of_a_mean_are_not_stored():
    with mock.patch.object(compiler, "compile_program", wraps=compiler.compile_program) as spy:
        jit(lambda a, b: ((a - b) ** 2).mean())(sample(99), sample(99))
    (group,) = [s for s in spy.call_args.args[0].statements if isinstance(s, CallStatement)]
    assert [output.type.ndim for output in group.outputs] == [0]


def test_a_mean_reports_underflow_when_asked():
    def tiny(a):
        with np.errstate(under="warn"):
            return a.mean()

    agree(tiny, (np.array([5e-324, 0, 0]),), generated=False, may_exit=True)


def test_short_lists_and_strided_traces():
    text = "np.argmin([a[0, 1], s, 3]), np.mean((s, a[1, 1])), np.trace(a[1:, ::2], 1)"
    agree(formula(text, "a, s"), (sample((5, 9), "f4"), 0.1), (sample((40, 50)), -99))


@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_whole_reductions_that_round_nothing_take_any_layout(dtype):
    text = "abs(a.T).max(), (a.T[::2] > 0).sum(), np.ptp(a[:, ::3].T / 2), (b := -a.T).min(), b"
    agree(formula(text), *[(sample(shape, dtype),) for shape in [(3, 4), (300, 70)]])
