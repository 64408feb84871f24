from unittest import mock

import numpy as np
import pytest
from arithmetic_harness import agree, edges, formula, sample

from sot_runtime import jit
from sot_runtime._execute import compiler
from sot_runtime._lower.llvm import converts_halves
from sot_sir import CallStatement

SIZES = [3, 17, 33, 1025]


@pytest.mark.parametrize("dtype", ["c16", "c8", "f2"])
@pytest.mark.parametrize("layout", ["C", "strided", "reversed"])
def test_arithmetic(dtype, layout):
    text = (
        "a * b + 2, (a - b) / b, -a, abs(a) > 1, a**2, b**-1, b**3, np.exp(a / 64), a == b,"
        " np.where(abs(b) > 1, a, 0), a[1:] * b[:-1], np.conjugate(a) * 0.5"
    )
    calls = [(sample(n, dtype, layout), sample(n, dtype, seed=1)) for n in SIZES]
    with np.errstate(over="ignore"):  # NumPy rounds a strided complex64 product in its own way
        agree(formula(text, "a, b"), *calls, generated=dtype != "c8" or layout == "C")


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_real_operands_are_promoted(dtype):
    text = "np.exp(1j * a), z * a, z.conj() * s, a.astype(complex), a + np.complex64(2), z + a[0]"
    calls = [(sample(n, dtype), sample(n, "c8"), 0.1) for n in SIZES]
    agree(formula(text, "a, z, s"), *calls)


def test_a_number_that_changes():
    calls = [(sample(40, "c16"), cls(k, -k)) for k in range(6) for cls in (complex, np.complex128)]
    agree(formula("z * z + c", "z, c"), *calls)


@pytest.mark.parametrize("layout", ["C", "F", "inner"])
def test_writes(layout):
    def step(z, c, n):
        for _ in range(n):
            z -= z * z
            z[1:] += c[:-1]
            z[:, :1] = 0.5j
            np.divide(z, abs(z) + 1, out=z)
            c = c * 0.5
        return z, c

    agree(step, *[(sample(s, "c16", layout), sample(s, "c16"), 3) for s in [(3, 4), (40, 50)]])


@pytest.mark.parametrize("dtype", ["c16", "f2"])
def test_warnings_and_errors(dtype):
    a, b = edges(50, dtype), edges(50, dtype, seed=1)
    function = formula("a * b, a / b, a - b, np.log(a), a < b", "a, b")
    agree(function, (a, b))
    agree(function, (a, b[:7].copy()), may_exit=True, generated=False)
    with np.errstate(all="raise"):
        agree(function, (a, b), may_exit=True)


def test_a_complex_result_does_not_fit_a_real_array():
    def update(a, z):
        a += z

    def store(a, z):
        a[:] = z

    for function in (update, store):
        for a in (sample(5), sample(5, "f2")):
            agree(function, (a, sample(5, "c16")), (a, 1j), generated=False, may_exit=True)


def test_an_expression_is_one_kernel():
    with mock.patch.object(compiler, "compile_program", wraps=compiler.compile_program) as spy:
        jit(lambda z, c: abs(z * z + c - 0.5j) < 2)(sample(99, "c16"), sample(99, "c16"))
    assert sum(isinstance(each, CallStatement) for each in spy.call_args.args[0].statements) == 1


@pytest.mark.parametrize("dtype", ["c16", "c8"])
def test_products_with_temporaries_that_numpy_reuses(dtype):
    def products(a, b):
        named = a + b
        return a * (a + b), (a - b) * (a + b), a * named, (0.3 + 0.7j) * np.exp(a / 99)

    agree(products, *[(sample(n, dtype), sample(n, dtype, seed=1)) for n in (99, 16384, 32768)])


def test_products_outside_numpys_vector_loop():
    shapes = [((2, 9), "C"), ((1, 1), "C"), ((2, 9), "reversed")]
    calls = [(sample(s, "c8", layout), sample(s, "c8", layout, 1)) for s, layout in shapes]
    agree(formula("np.multiply(a, b, out=a)", "a, b"), *calls, generated=False, may_exit=True)


@pytest.mark.skipif(not converts_halves(), reason="the processor has no float16 conversions")
def test_every_float16_converts():
    halves = np.arange(2**16, dtype="u2").view("f2").copy()
    halves[np.isnan(halves)] = np.nan
    text = "h.astype('f4'), h.astype(complex), h * s, h + k, s.astype(np.float16), h.astype(bool)"
    singles, small = sample(2**16, "f4") ** 5, sample(2**16, "i1")
    agree(formula(text, "h, s, k"), (halves, singles, small))


def test_a_warning_names_the_comparison_that_python_mirrors():
    text = "1j < a, 2.0 >= a * 1j, np.float64(2) <= a * 1j, a > 1j"
    agree(formula(text), (np.append(sample(40), np.nan),), may_exit=True)
