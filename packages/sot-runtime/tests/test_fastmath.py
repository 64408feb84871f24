"""`fastmath=True`: the error bounds of docs/fastmath.md, special values and warnings."""

import itertools
import math
import warnings
from fractions import Fraction

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._lower.kernels.ops import fast
from sot_runtime._lower.llvm import has_fma

pytestmark = pytest.mark.skipif(not has_fma(), reason="fastmath changes nothing without an FMA")

# In units of the last place.
BOUNDS = {
    **dict.fromkeys(["exp", "exp2", "log", "hypot", "arccos"], 1.5),
    **dict.fromkeys(["log2", "log1p", "sin", "cos", "arctan", "arctan2"], 2),
    **dict.fromkeys(["expm1", "log10", "cosh"], 2.5),
    **dict.fromkeys(["power", "sinh", "tanh", "arcsin"], 3),
    **dict.fromkeys(["tan", "cbrt"], 4),
}
WIDER = {np.float32: np.float64, np.float64: np.longdouble}
each_function = pytest.mark.parametrize("name", fast.FUNCTIONS)
each_dtype = pytest.mark.parametrize("dtype", WIDER)


def compiled(function):
    return sot.jit(function, fastmath=True, fullgraph=True)


def compiled_ufunc(ufunc):
    return compiled((lambda x: ufunc(x)) if ufunc.nin == 1 else (lambda x, y: ufunc(x, y)))


def assert_stayed_compiled(function):
    stats = sot.stats(function)
    assert stats.compiles and not (stats.side_exits or stats.fallbacks)


def samples(rng, dtype, count):
    info = np.finfo(dtype)
    sizes = 2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.001, count)
    spans = 1, 2, 10, 1.1 * np.log(info.max), 1e5
    parts = [sizes * rng.choice([-1, 1], count), *(rng.uniform(-s, s, count) for s in spans)]
    parts += [np.arange(count) * (np.pi / 2), 1 + rng.normal(0, 1e-3, count)]
    return np.concatenate(parts).astype(dtype)


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 1000, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def worst_error(got, exact):
    """In units of the last place. Infinities, NaNs and the signs of zeros must be right."""
    if exact.dtype.itemsize == got.dtype.itemsize:
        pytest.skip("there is no wider type to compare with")
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        errors = np.abs(got - exact) / np.spacing(np.abs(rounded))
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))
    return errors[finite].max()


def check_bound(name, dtype, count):
    ufunc, rng = getattr(np, name), np.random.default_rng(0)
    grid = np.array(list(itertools.product(special_values(dtype), repeat=ufunc.nin))).T
    operands = [np.concatenate([samples(rng, dtype, count), special]) for special in grid]
    function = compiled_ufunc(ufunc)
    with np.errstate(all="ignore"):
        if name == "power":  # also exponents that keep the result in range
            bases = np.abs(operands[0])
            exponents = rng.uniform(-1, 1, len(bases)) * np.log(np.finfo(dtype).max) / np.log(bases)
            operands = np.hstack([operands, [bases, exponents]]).astype(dtype)
        got, plain = function(*operands), ufunc(*operands)
        exact = ufunc(*(operand.astype(WIDER[dtype]) for operand in operands))
    assert worst_error(got, exact) <= BOUNDS[name]
    assert not np.array_equal(got, plain, equal_nan=True), "NumPy's own loop ran"
    assert_stayed_compiled(function)


@each_function
@each_dtype
def test_error_bounds(name, dtype):
    check_bound(name, dtype, 2000)


@pytest.mark.slow
@each_function
@each_dtype
def test_error_bounds_on_many_operands(name, dtype):
    check_bound(name, dtype, 250_000)


def warnings_of(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args)
    return [str(each.message) for each in caught]


@each_function
@each_dtype
def test_special_values_warn_as_in_numpy(name, dtype):
    ufunc = getattr(np, name)
    function = compiled_ufunc(ufunc)
    for values in itertools.product(special_values(dtype), repeat=ufunc.nin):
        operands = [np.full(100, value) for value in values]
        assert warnings_of(function, *operands) == warnings_of(ufunc, *operands), values
    assert_stayed_compiled(function)


def test_errors_raise():
    function = compiled(lambda x: np.exp(x) * 2 + np.log(x))
    for value, error in [(1000, "overflow encountered in exp"), (-1, "invalid value .* in log")]:
        with np.errstate(all="raise"), pytest.raises(FloatingPointError, match=error):
            function(np.full(100, float(value)))


@each_dtype
def test_round_results_are_exact(dtype):
    def inverses(twos, tens, cubes, counts):
        return np.log2(twos), np.log10(tens), np.cbrt(cubes), np.exp2(counts), 2**counts

    counts = np.resize(np.arange(11, dtype=dtype), 100)
    twos, tens = (np.array([base ** int(n) for n in counts], dtype) for base in (2, 10))
    got = compiled(inverses)(twos, tens, counts * counts * counts, counts)
    np.testing.assert_array_equal(got, [counts, counts, counts, twos, twos])


@each_dtype
def test_ranges_are_kept(dtype):
    function = compiled(lambda x: (np.sin(x), np.cos(x), np.tanh(x), np.exp(-np.abs(x))))
    rng = np.random.default_rng(0)
    near_peaks = rng.integers(-20, 20, 5000) * (np.pi / 2) + 10 ** rng.uniform(-12, -2, 5000)
    got = function(np.append(near_peaks, 0).astype(dtype))
    assert np.abs(got).max() == 1
    assert [each[-1] for each in got] == [0, 1, 0, 1]


@each_dtype
def test_whole_powers(dtype):
    def powers(x):
        return x**-4, x**-3, x**-2, x**3, x**4, x**5, x**6, x**7, x**8

    x = np.append(np.random.default_rng(0).uniform(-9, 9, 5000), [0, -0.0, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        got, exact = compiled(powers)(x := x.astype(dtype)), powers(x.astype(WIDER[dtype]))
    for exponent, *pair in zip([-4, -3, -2, 3, 4, 5, 6, 7, 8], got, exact, strict=True):
        assert worst_error(*pair) <= (exponent if exponent > 0 else -2 * exponent)


def test_a_scalar_exponent_keeps_numpys_short_cuts():
    function = compiled(lambda x, p: x**p)
    x = np.append(np.random.default_rng(0).normal(size=100), [-0.0, -np.inf])
    with np.errstate(all="ignore"):
        for exponent in (2.0, 0.5, 1.0, -1.0, 0.0):
            np.testing.assert_array_equal(function(x, exponent), x**exponent)
        np.testing.assert_allclose(function(x, 1.7), x**1.7, rtol=1e-15)
    assert_stayed_compiled(function)


def sums_of_products(a, b, c):
    return a * b + c, c + b * b, a * a - c, c - b * c


def rounded_once(a, b, c):
    exact = (sums_of_products(*map(Fraction, each)) for each in zip(a, b, c, strict=True))
    return np.array([[float(value) for value in row] for row in exact]).T


@pytest.mark.parametrize("size", [8, 200], ids=["registers", "kernel"])
def test_a_product_and_a_sum_round_once_and_only_on_request(size):
    a, b, c = np.random.default_rng(1).normal(size=(3, size))
    plain, fused = sums_of_products(a, b, c), rounded_once(a, b, c)
    assert not np.array_equal(plain, fused)
    # In turn, so that neither may get the other's code from memory or from the disk.
    for fastmath in (False, True, False):
        function = sot.jit(sums_of_products, fastmath=fastmath, fullgraph=True)
        np.testing.assert_array_equal(function(a, b, c), fused if fastmath else plain)


def test_a_scalar_loop_fuses_and_warns():
    def fill(a, b, c, out):
        for i in range(len(a)):
            out[0, i], out[1, i], out[2, i], out[3, i] = sums_of_products(a[i], b[i], c[i])

    function, out = compiled(fill), np.empty((4, 50))
    a, b, c = np.random.default_rng(1).normal(size=(3, 50))
    function(a, b, c, out)
    np.testing.assert_array_equal(out, rounded_once(a, b, c))
    a[30] = 1e200
    assert warnings_of(function, a, b, c, out) == warnings_of(fill, a, b, c, out) != []


@pytest.mark.parametrize("size", [8, 200], ids=["registers", "kernel"])
def test_a_product_that_is_used_twice_is_not_fused(size):
    x, y = np.random.default_rng(0).normal(size=(2, size))
    assert not compiled(lambda x, y: x * y - x * y)(x, y).any()


def test_functions_of_scalars_and_small_arrays():
    def orbit(x, v):
        total = 0.0
        for i in range(len(x)):
            total += math.sin(x[i]) ** 4 + np.tanh(x[i]) ** 2 + math.log10(1 + x[i] ** 2)
        return total, np.exp(v) + np.cos(v) ** 3 + np.arctan2(v, 2.0) + v**1.5

    function, rng = compiled(orbit), np.random.default_rng(0)
    x, v = rng.normal(size=40), rng.random(3)
    for got, want in zip(function(x, v), orbit(x, v), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-14)
    assert_stayed_compiled(function)
    v[1] = 1000
    assert warnings_of(function, x, v) == ["overflow encountered in exp"]
    x[5] = np.inf
    with pytest.raises(ValueError, match=r"domain|finite"):
        function(x, v)


def test_an_element_does_not_depend_on_its_place():
    function = compiled(lambda x: np.sin(x) * np.log(np.abs(x)) + x)
    x = np.random.default_rng(0).normal(size=100_001)
    x[::7] *= 1e300  # lanes for the C library, among the others
    whole = function(x)
    np.testing.assert_array_equal(function(x[::-3]), whole[::-3])
    np.testing.assert_array_equal(function(x[5:105]), whole[5:105])


def test_other_dtypes_are_as_in_numpy():
    def formula(x):
        return np.exp(x) * x + x**3

    for dtype in (np.float16, np.complex128):
        x = np.random.default_rng(0).normal(size=100).astype(dtype)
        np.testing.assert_array_equal(compiled(formula)(x), formula(x))
    integers = np.arange(100)
    np.testing.assert_array_equal(
        compiled(lambda n: n * n + n**3)(integers), integers**2 + integers**3
    )


def test_short_slices_in_a_loop():
    def sweep(a, out):
        for i in range(1, len(a)):
            out[i, :i] = np.exp(a[i, :i]) * a[i - 1, :i] + np.sin(a[:i, i]) ** 3

    a, function = np.random.default_rng(0).random((40, 40)), compiled(sweep)
    got, want = np.zeros((2, 40, 40))
    function(a, got), sweep(a, want)
    np.testing.assert_allclose(got, want, rtol=2e-15)
    assert not np.array_equal(got, want)
    a[30, 5] = 1000
    assert warnings_of(function, a, got) == warnings_of(sweep, a, want) != []


def test_a_loop_sums_in_another_order_within_the_bound():
    def total_of(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i]
        return total

    function, rng = compiled(total_of), np.random.default_rng(0)
    x = rng.normal(size=5000) * 10 ** rng.uniform(-6, 6, 5000)
    got = function(x)
    assert got != total_of(x)
    assert abs(got - math.fsum(x)) <= len(x) * np.finfo(float).eps / 2 * np.abs(x).sum()
    assert np.signbit(function(-np.zeros(5000))) == np.signbit(total_of(-np.zeros(5000)))
    for special in (np.inf, np.nan):
        x[2500] = special
        np.testing.assert_equal(function(x), special)
