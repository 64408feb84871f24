import numpy as np
import pytest
from arithmetic_harness import agree, described, edges, formula, sample

from sot_runtime import jit, stats

SIZES = [5, 17, 31, 64, 1025]


@pytest.mark.parametrize("name", ["divide", "log", "arctanh", "add"])
def test_masked_elements_neither_change_nor_warn(name):
    operands = ", ".join("ab"[: getattr(np, name).nin])
    function = formula(f"np.{name}({operands}, out=(c,), where=(b > 0) & (b < 1))", "a, b, c")
    pairs = [(edges(n), sample(n)) for n in SIZES]
    agree(function, *[(b, b, a) for a, b in pairs])
    agree(function, *[(a, a, b) for a, b in pairs[2:]])


def test_dtype_chooses_the_loop():
    text = "np.add(a, 1, dtype='f4'), np.multiply(a, b, dtype=float), np.add(a, a, dtype='i1')"
    agree(formula(text, "a, b"), *[(sample(n, "i2"), sample(n, "f4")) for n in SIZES])
    agree(formula("np.add(a, 1.5, dtype=int)"), (sample(5),), generated=False, may_exit=True)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_clip_floats(dtype):
    text = "a.clip(0.0, 1), np.clip(a, -1, -0.0), a.clip(min=s), a.clip(b, 2), np.clip(a[0], s, 1)"
    agree(formula(text, "a, b, s"), *[(edges(n, dtype), edges(n, dtype, 1), 0.0) for n in SIZES])


def test_clip_integers_and_odd_bounds():
    text = (
        "a.clip(-300, 300), a.clip(3, 300), np.clip(a, 9, 3), a.clip(0.5, 9), a.clip(1, 9, out=a)"
    )
    is_refused = np.lib.NumpyVersion(np.__version__) < "2.1.0"  # as 300 is no uint8
    agree(
        formula(text),
        *[(sample(n, "u1"),) for n in SIZES],
        generated=not is_refused,
        may_exit=is_refused,
    )
    function = formula("np.clip(a, s, 100)", "a, s")
    agree(function, (sample(40), np.nan), (sample(40, "i1"), -999), may_exit=True)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_round_select_and_modf(dtype):
    text = (
        "a.round(), np.round(a, 2), np.around(a, -1), np.round(a[0], 1), np.modf(a),"
        " np.select([a < 0, a < 1], [-a, 2.5], default=1.0)"
    )
    agree(formula(text), *[(sample(n, dtype) * 10,) for n in SIZES])
    agree(formula("np.modf(a), a.round()"), (edges(70, dtype),))
    agree(formula(text), (edges(70, dtype),), may_exit=True)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
def test_closeness(dtype):
    text = (
        "np.isclose(a, b), np.isclose(a, b, 0.5, 0.1, equal_nan=True), np.isclose(a, 1),"
        " np.allclose(a, a), np.allclose(a, b), np.array_equal(a, b), np.array_equal(a, a[1:])"
    )
    make = sample if dtype == "i4" else edges
    with np.errstate(over="ignore"):
        agree(formula(text, "a, b"), *[(make(n, dtype), make(n, dtype, seed=1)) for n in (9, 99)])


@pytest.mark.parametrize("dtype", ["i8", "i1", "u4"])
def test_integer_division_and_powers(dtype):
    function = formula("a // b, a % b, np.divmod(a, b), a ** e, a[0] ** e[1], a**3", "a, b, e")
    calls = [
        (sample(n, dtype), sample(n, dtype, seed=1) | 2, sample(n, dtype) & 7) for n in (6, 50)
    ]
    agree(function, *calls)
    troubled = [(a, b * 0, e) for a, b, e in calls] + [(a, b, ~e) for a, b, e in calls]
    agree(function, *troubled, may_exit=True)


def test_small_casts_to_integers():
    function = formula("a.astype(int), a.astype('i1')")
    agree(function, (sample(7) * 100,))
    agree(function, (edges(7),), (np.full(7, 3e9),), may_exit=True)


def test_outer():
    function = formula("np.subtract.outer(a, b), np.less.outer(b, a)", "a, b")
    agree(function, (sample(3), sample(4, "i4")), (sample((20, 3)), sample(30, "f4", "strided")))


def test_overflow_into_a_narrower_output_names_the_ufunc():
    def update(a, b):
        a += b
        return (b + b).astype(np.float32)

    agree(update, (np.ones(40, "f4"), np.full(40, 1e300)))


def test_sizes_that_turn_out_to_be_one_broadcast():
    def scale(m, v, start, stop):
        m /= m[:, start:stop] + 100
        m[0] = v[start:stop]
        return m * v[start:stop]

    for n in (5, 40):
        agree(scale, *[(sample((6, n)), sample(n), *ends) for ends in [(2, 3), (0, n), (-2, -1)]])
    agree(scale, (sample((6, 5)), sample(5), 1, 3), generated=False, may_exit=True)


def test_other_libraries_ufuncs():
    special = pytest.importorskip("scipy.special")

    def mixed(a, b):
        return special.erf(a * 2) + special.betainc(b, 2.0, 0.25), special.gammaln(b[0])

    agree(mixed, *[(sample(n), abs(sample(n, seed=1))) for n in SIZES])
    for function in (lambda a: special.gammaln(a), lambda a: special.gammaln(a[0])):
        with special.errstate(singular="raise"):
            agree(function, (np.zeros(40),), (np.ones(40),), may_exit=True)


def test_copies_of_a_broadcast_view_have_numpys_layout():
    function = formula("a.astype('f4'), np.roll(a, 1, 0), a + np.float64(1), a.astype('f4') * 2")
    compiled = jit(function)
    for view in (np.broadcast_to(sample(30, "i4"), (20, 30)), np.broadcast_to(1, (20, 30))):
        assert described(compiled(view)) == described(function(view))
    assert stats(compiled).compiles


def test_a_row_copied_from_a_column_that_crosses_it():
    def copy(m, other):
        other[0] = m[:, 0]
        m[1] = m[:, -1]

    agree(copy, *[(sample((n, n)), sample((n, n), seed=1)) for n in (4, 40)], may_exit=True)


def test_remainder_of_the_least_integer():
    agree(formula("a % b", "a, b"), (np.array([-128, 7, 9], "i1"), np.array([-1, -1, -2], "i1")))


def test_arrays_of_no_axes_are_strong_operands():
    def mixed(a, s, k):
        a *= s
        return a + k, np.maximum(a, s), -s, s * 2, divmod(a, 3)

    agree(mixed, *[(sample(n, "f4"), np.array(0.1), np.array(3, "i2")) for n in (5, 50)])
    agree(mixed, (sample(5), np.array(1e308), np.array(3)), may_exit=True)
