import threading

import numpy as np
import pytest
from array_harness import agree, sample

S, M, V = sample(3, 3), sample(70, 90), sample(90)

NATIVE = [
    ("a @ a, a @ a.T, a[0] @ a, a @ a[:, 0], a[0] @ a[1], a[:1] @ a, a[:, :1] @ a[:1]", S),
    ("a @ a.T, a.T @ a, a @ b, b @ a.T, b @ b, a[:, ::2] @ b[::-2], a[1:, :9] @ a[:9]", M, V),
    ("a @ a.T, a @ b, a[:, :0] @ b[:0], a[:0] @ b", M.astype("f4"), V.astype("f4")),
    ("a @ b, b @ a[0, 0, 0], a @ b[0], b[0, 0] @ a", sample(2, 1, 4, 4), sample(3, 4, 4)),
    ("a @ a.T, a @ b, np.dot(a, a.T), (a > 0) @ (b > 0)", M.astype("i4"), V),
    ("a @ a.T", np.array([[np.nan, 1.0], [np.inf, 2.0]])[:1]),
    ("np.dot(a, b), b.dot(a.T), np.dot(b, b), a.dot(a.T), a.T.dot(a), a.T.dot(a[:, 0] * 2)", M, V),
    ("np.dot(a, a), np.dot(a.T, a), np.dot(a.T, a[0]), np.dot(a[0], a.T), np.dot(a, (a * 2).T)", S),
    ("s = b.copy()\nfor i in range(len(b)):\n s[i] = np.dot(a[0, :i], b[:i])\nreturn s", M, V),
    ("np.dot(a[:b] * 0, -a[:b]), np.dot(a[:1] * 0, -a[:1]), np.dot(a[:0], a[:0])", V, 1),
    ("np.outer(a, b), np.outer([1, 2], a.T)", S, V),
    (
        "np.cross(a[0], a[1]), np.cross(b, a[0]), np.cross(b, b[::-1]), np.cross(a, [0, 0, 1])",
        S,
        sample(40, 3),
    ),
    ("np.linalg.inv(a), np.linalg.det(a), np.linalg.solve(a, a[0])", S),
    (
        "np.linalg.solve(a.T, a[:, :2])",
        S,
    ),
    ("np.linalg.inv(a), np.linalg.det(a), np.linalg.solve(a, b)", sample(20, 3, 3), S),
    ("np.linalg.inv(a), np.linalg.det(a), np.linalg.solve(a, b)", S.astype("f4"), np.arange(3)),
    ("np.linalg.inv(a), np.linalg.det(a * 0), np.linalg.inv(a[:1, :1])", sample(30, 30)),
]

LEFT_TO_NUMPY = [
    ("a @ a", M),
    ("a @ a", S * 1e200),
    ("a @ 2", S),
    ("np.dot(a[:1, 0] * 0, -a[:1, 0]), np.dot(a[::-1], a)", S),
    ("np.cross(a, a)", sample(4)),
    ("np.linalg.inv(a * 0)", S),
    ("np.linalg.inv(a)", np.stack([S, S * 0, S])),
    ("np.linalg.solve(a * 0, a[0])", S),
    ("np.linalg.det(a * 1e200)", S),
    ("np.linalg.inv(a)", M),
]

DRAWS = """x = [a.random(), a.standard_normal(), a.standard_exponential(), a.exponential(b)]
y = [a.normal(), a.normal(1, b), a.uniform(), a.uniform(-b, b), a.integers(7)]
z = [a.integers(-2**62, 2**62), a.integers(3, 4), a.integers(5, size=3), a.normal(size=(2, 3))]
return x, y, z, a.random(5000), a.uniform(0, b, 0)"""


@pytest.mark.parametrize("case", NATIVE, ids=lambda case: case[0])
def test_a_rule_gives_what_numpy_gives(case):
    agree(*case)


@pytest.mark.parametrize("case", LEFT_TO_NUMPY, ids=lambda case: case[0])
def test_what_is_beyond_a_rule_is_left_to_numpy(case):
    agree(*case, native=False)


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_draws_continue_the_generators_stream(bits):
    agree(DRAWS, np.random.Generator(bits(1)), 2.5)


def test_unused_draws_in_a_loop_advance_two_generators():
    source = "s = 0.0\nfor i in range(c):\n a.random()\n s += a.normal() * b.integers(9)\nreturn s"
    agree(source, np.random.default_rng(1), np.random.default_rng(2), 100)


@pytest.mark.parametrize(
    "call",
    [
        "normal(0, -b)",
        "exponential(-0.0)",
        "uniform(0, b * np.inf)",
        "uniform(b, 0)",
        "integers(3, 3)",
        "random(-1)",
    ],
)
def test_a_bad_parameter_raises_after_the_earlier_draws(call):
    agree(f"a.random()\nreturn a.{call}", np.random.default_rng(1), 1.0, native=False)


def test_a_draw_waits_for_the_generators_lock():
    generator, drawn = np.random.default_rng(1), []
    compiled = agree("a.random()", generator)
    thread = threading.Thread(target=lambda: drawn.append(compiled(generator)))
    with generator.bit_generator.lock:
        thread.start()
        thread.join(0.05)
        assert not drawn
    thread.join()
    assert drawn == [np.random.default_rng(1).random()]
