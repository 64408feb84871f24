"""Single complex numbers, Python's and NumPy's."""

import cmath

import numpy as np
import pytest
from arithmetic_harness import agree, sample

OPERATORS = """a + b, a - b, a * b, a / b, a**2, a**3, b**5, -a, a.conjugate(), a.real, b.imag,
    abs(a), abs(a) < 2, x >= abs(b), a == b, a != 0, bool(a), a + x, x - a, x * a, a / x, a * i,
    1j * x, complex(x, i), np.complex128(a), np.exp(a / 9), np.sqrt(a), np.abs(b), np.angle(a),
    np.conj(a), cmath.exp(a / 9), cmath.phase(b), cmath.rect(x, i), cmath.sqrt(a)"""


def collecting(text, converted="a[i], b[i], x[i]"):
    source = f"""def collecting(first, second, reals):
        results = []
        for i in range(len(first)):
            a, b, x = first, second, reals
            a, b, x = {converted}
            results.append(({text}))
        return results"""
    exec(source, namespace := {"np": np, "cmath": cmath})
    return namespace["collecting"]


@pytest.mark.parametrize(
    "converted",
    [
        "a[i], b[i], x[i]",
        "complex(a[i]), complex(b[i]), float(x[i])",
        "complex(a[i]), b[i], x[i]",
    ],
)
def test_operators(converted):
    a, b, x = sample(200, "c16"), sample(200, "c16", seed=1), sample(200)
    a[:6] = [0, complex(-0.0, 0), complex(0, -0.0), 2, 1.2 + 1.6j, b[5]]
    x[6:40] = [np.nextafter(abs(z), n % 3 * abs(z)) for n, z in enumerate(b[6:40])]
    agree(collecting(OPERATORS, converted), (a, b, x))


@pytest.mark.parametrize("convert", ["complex", ""])
@pytest.mark.parametrize("text", ["a * b - b", "a / b", "a**2, abs(b)", "np.exp(a), cmath.exp(b)"])
def test_errors_are_pythons_and_numpys(text, convert):
    odd = [0, 1e308 + 1.7e308j, complex(np.inf, 1), complex(1, np.nan), 800]
    calls = [
        (np.full(20, a, complex), np.full(20, b, complex), np.ones(20)) for a in odd for b in odd
    ]
    function = collecting(text, f"{convert}(a[i]), {convert}(b[i]), 1")
    agree(function, *calls, may_exit=True, generated=False)


def test_elements_are_written():
    def sweep(u, shift):
        total = 0
        for i in range(1, len(u)):
            u[i, 0] -= u[i - 1, -1] / shift
            u[i, 1] = i
            total += u[i, 0]
        return total, sum(z * z.conjugate() for z in u[:, 0])

    layouts = ("C", "strided", "F", "C", "C")
    agree(sweep, *((sample((40, 2), "c16", layout), n + 2j) for n, layout in enumerate(layouts)))
