"""Powers, divisions and `math` on single numbers."""

import math

import numpy as np
import pytest
from arithmetic_harness import agree, formula, sample

EXPONENTS = "2, 3, 4, 7, 0.5, 1.5, -0.5, -1.5, -1, -2, -3, 1, 0, 1.7"


def looped(text, names="x"):
    """A function that fills a table with these results for each of its arrays' items."""
    source = f"""def looped(table, *columns):
        for i in range(len(table)):
            {names}, = [column[i] for column in columns]
            for j, result in enumerate([{text}]):
                table[i, j] = result"""
    exec(source, namespace := {"np": np, "math": math})
    return namespace["looped"]


def test_powers_round_as_the_c_library_does(count=20_000):
    x = np.concatenate([abs(sample(count)), sample(100) ** 2 * 1e30, [1, 2, 4, np.inf, np.nan]])
    text = ", ".join(f"x ** {exponent}" for exponent in EXPONENTS.split(", "))
    agree(looped(text), (np.zeros((len(x), 14)), x))
    x = np.concatenate([sample(count), [0.0, -0.0, -np.inf]])
    text = "x ** 2, float(x) ** 3, math.pow(x, 4), np.float32(x) ** 3, np.float32(x) ** 2"
    agree(looped(text), (np.zeros((len(x), 5)), x))


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8"])
def test_a_power_that_promotes_both_scalars_rounds_as_the_ufunc_does(dtype):
    n, x = (np.arange(3000) % 19 + 1).astype(dtype), abs(sample(3000)) % 9
    text = """n ** 1.5, n ** 0.5, n ** float(x), float(x) ** n, n ** np.float32(x),
        np.float32(x) ** n, n ** x, x ** n, np.uint64(n) ** np.int8(n % 20), n ** -1.0"""
    agree(looped(text, "n, x"), (np.zeros((3000, 10)), n, x))


def test_hypot_rounds_as_python_does(count=20_000):
    x, y = (np.append(sample(count, seed=n), [0, 1e300, np.inf, np.nan, 1e-320]) for n in (0, 1))
    text = "math.hypot(x, y), math.hypot(x, 3, y), math.dist((x, 1), (2, y))"
    agree(looped(text, "x, y"), (np.zeros((len(x), 3)), x, y))


def test_float_divisions():
    x, y = sample(2000) * 1e3 ** (np.arange(2000) % 8), sample(2000, seed=1)
    text = "x % y, x // y, float(x) % 0.1, float(x) // -3.0, math.fmod(x, y), np.fmod(x, 2)"
    agree(looped(text, "x, y"), (np.zeros((2000, 6)), x, y))


def test_functions_of_ints():
    text = """n % 8, n // 8, n % -8, n // 7, np.fmod(n, 8), n.bit_length(), n.bit_count(),
        math.gcd(n, 360), math.isqrt(abs(n)), math.floor(n), round(n), (n % 5) ** (n % 27),
        (n % 1000 - 500) ** 5, (-2) ** (n % 64), 2 ** -(n % 5), math.log(abs(n) + 1, 3),
        math.radians(n), math.degrees(n), math.trunc(n * 0.3)"""
    numbers = [*sample(60, "i8").tolist(), 0, -1, 63, (2**31 + 5) ** 2 - 1, (2**31 + 5) ** 2]
    agree(eval(f"lambda n: ({text})", globals()), *((n,) for n in numbers if abs(n) < 2**63))


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("a ** b", [(2, 3), (2, 63), (3, 100), (2, -1), (0, -1)]),
        ("a ** 0.5 + b ** -1", [(2.0, 1.0), (-2.0, 1.0), (-0.0, 1.0), (2.0, 0.0)]),
        ("a ** 3, b ** 2", [(np.float32(2), 1.0), (np.float32(1e30), 1.0), (np.float32(2), 1e200)]),
        ("np.fmod(a, b)", [(np.int8(7), np.int8(2)), (np.int8(7), np.int8(0))]),
    ],
)
def test_errors_are_pythons_and_numpys(text, calls):
    agree(formula(text, "a, b"), *calls, may_exit=True, generated=False)


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8"])
def test_constant_divisors_and_exponents_of_arrays(dtype):
    def function(a, b):
        b //= 4
        return a % 8, a // 64, a % 1, a % 7, a**3, a**10, np.power(a, 5, dtype="i8"), a // 3

    agree(function, (sample(100, dtype), sample(100, dtype)), (sample(5, dtype), sample(5, dtype)))
