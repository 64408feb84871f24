"""What `grad`, `no_grad` and `custom_vjp` promise, and how they fail."""

import math
import pickle
import sys
import threading
from collections import namedtuple

import numpy as np
import pytest
import scipy.special
from finite_differences import agrees

import sot_runtime as sot

X = np.linspace(0.1, 2, 20)


def squares(x, scale=1.0):
    return scale * np.sum(x * x)


def line_of(function, offset):
    return rf"{__file__}:{function.__code__.co_firstlineno + offset} "


def test_conventions():
    def both(a, b, *, power):
        return (a * b) ** power, {"sum": a + b}

    assert sot.grad(both, has_aux=True)(2.0, 3.0, power=2) == (36.0, {"sum": 5.0})
    assert sot.grad(both, (1, 0), has_aux=True)(2.0, 3.0, power=2)[0] == (24.0, 36.0)
    assert sot.value_and_grad(both, [-1], True)(2.0, 3.0, power=1) == ((6.0, {"sum": 5.0}), (2.0,))


@pytest.mark.parametrize(
    "x",
    [1.5, np.float32(1.5), np.array(1.5), X.astype("f"), X[::-2], X.reshape(4, 5).T, X[:0], X[:1]],
)
def test_a_gradient_has_its_arguments_type(x):
    gradient = sot.grad(squares)(x)
    assert type(gradient) is type(x)
    np.testing.assert_array_equal(
        gradient, 2 * x, strict=not isinstance(x, np.ndarray) or x.ndim > 0
    )


def test_containers_keep_their_structure_and_unused_parts_get_zeros():
    Point = namedtuple("Point", "x y")
    found = sot.grad(lambda p: p["a"][0].y * 3)({"a": [Point(X, 2.0), None], "b": ()})
    assert type(found["a"][0]) is Point and found["a"][0].y == 3.0
    assert (found["a"][1], found["b"]) == (None, ())
    np.testing.assert_array_equal(found["a"][0].x, np.zeros(20))
    assert sot.grad(lambda x: 1.0)(2.0) == 0.0


def test_gradients_are_separate_arrays():
    a, b = sot.grad(lambda a, b: np.sin(a + b).sum(), (0, 1))(X, X)
    assert not np.shares_memory(a, b) and a.flags.writeable


def test_one_array_as_two_arguments():
    a, b = sot.grad(lambda a, b: np.median(a) + 2 * np.median(b), (0, 1))(X, X)
    assert (a.sum(), b.sum()) == (1, 2)
    assert sot.grad(lambda a, b: math.fsum([a, b, b]), (0, 1))(*[1.5] * 2) == (1, 2)


def test_new_values_and_new_gradient_objects_do_not_recompile():
    def f(x, scale):
        return scale * np.sum(x**3)

    for size in range(20, 30):
        sot.grad(f)(np.ones(size), size / 2)
    counted = sot.stats(sot.grad(f))
    assert (counted.calls, counted.compiles) == (10, 1)


def test_there_is_no_limit_on_versions():
    def f(xs):
        return sum(xs) * xs[0]

    assert [sot.grad(f)([1.0] * n)[0] for n in range(1, 36)] == list(range(2, 37))


def test_inside_and_around_jit():
    @sot.jit(fullgraph=True)
    def descend(x, steps):
        for _ in range(steps):
            x = x - 0.1 * sot.grad(squares)(x, scale=2.0)
        return x

    np.testing.assert_allclose(descend(X, 30), X * 0.6**30)
    np.testing.assert_array_equal(sot.grad(sot.jit(squares))(X), 2 * X)
    np.testing.assert_array_equal(sot.jit(sot.grad(squares), fullgraph=True, verify=True)(X), 2 * X)
    assert "squares" in str(sot.explain(sot.grad(squares), X))


def test_higher_orders():
    assert sot.grad(sot.grad(sot.grad(lambda x: x**4 + math.sin(x))))(1.0) == 24 - math.cos(1)
    assert sot.grad(lambda x: x * sot.grad(lambda y: x + y)(1.0))(1.0) == 1.0
    assert sot.grad(sot.grad(lambda x: (x - 1) ** 2))(1.0) == 2.0


def test_methods_pickles_and_tracers():
    class Model:
        def loss(self, x):
            return 3 * x

        slope = sot.grad(loss, 1)

    assert Model().slope(1.0) == sot.grad(Model().loss)(1.0) == 3
    earlier = sys.gettrace()
    sys.settrace(lambda *event: None)
    try:
        assert pickle.loads(pickle.dumps(sot.grad(squares)))(2.0) == 4
    finally:
        sys.settrace(earlier)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sot.grad(squares)(3), TypeError, "argument 0 is of type int"),
        (lambda: sot.grad(squares)(np.arange(3)), TypeError, "argument 0 is an array of int64"),
        (lambda: sot.grad(squares)(X.astype("e")), TypeError, "float32 or float64"),
        (lambda: sot.grad(squares)(X * 1j), TypeError, "an array of complex128"),
        (
            lambda: sot.grad(squares, 1)(X, {"a": [1.0, "b"]}),
            TypeError,
            r"1\['a'\]\[1\] is of type str",
        ),
        (lambda: sot.grad(squares, 1)(X), TypeError, "argnums has 1"),
        (lambda: sot.grad(squares, (0, 0))(X), ValueError, "twice"),
        (lambda: sot.grad(squares)([1.0] * 5000), ValueError, "at most 4096"),
        (lambda: sot.grad(squares, 0.5), TypeError, "argnums must be"),
        (lambda: sot.grad(3), TypeError, "needs a function"),
        (lambda: sot.grad(squares)(X, X), TypeError, line_of(squares, 0) + r".*shape \(20,\)"),
        (lambda: sot.grad(lambda x: 1)(X), TypeError, "scalar for grad, not int"),
        (lambda: sot.grad(lambda x: x * 1j)(1.0), TypeError, "not complex"),
        (lambda: sot.grad(squares, has_aux=True)(X), TypeError, "a pair"),
        (lambda: sot.grad(lambda x: x[99])(X), IndexError, "out of bounds"),
        (lambda: sot.grad(lambda x: 1 / x)(0.0), ZeroDivisionError, "division"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert sot.is_grad_enabled()


def breaks(x):
    y = x * 2
    print(y)
    return y.sum()


def overflows(x, count=70):
    scale = 1
    for _ in range(count):
        scale *= 2
    return x.sum() / scale


def has_no_rule(x):
    y = x * 2
    z = scipy.special.j0(y)
    return z.sum()


def calls_with_no_rule(x):
    y = x * 2
    z = np.unwrap(np.i0(y))
    return z.sum()


def sorts_in_place(x):
    y = -x
    y.sort()
    return y[0]


def goes_through_bytes(x):
    y = x * 2
    z = np.frombuffer(y.tobytes())
    return z.sum()


def iterates_flat(x):
    total = 0.0
    for each in x.flat:
        total += each
    return total


@pytest.mark.parametrize(
    ("function", "offset"),
    [
        (breaks, 2),
        (overflows, 3),
        (has_no_rule, 2),
        (calls_with_no_rule, 2),
        (sorts_in_place, 2),
        (goes_through_bytes, 2),
        (iterates_flat, 2),
    ],
)
def test_what_would_lose_a_derivative_raises_at_its_line(function, offset):
    for _ in range(2):
        with pytest.raises(sot.GraphBreakError, match=line_of(function, offset)):
            sot.grad(function)(X)


def test_a_caught_refusal_is_raised_again():
    def f(x):
        try:
            print(x)
        except Exception:
            return x * 2
        return x

    with pytest.raises(sot.GraphBreakError, match=line_of(f, 2)):
        sot.grad(f)(1.0)


def test_no_rule_is_needed_off_the_differentiated_path():
    def f(x, data, verbose):
        if verbose:
            print(x)
        return (x * np.i0(data))[np.argsort(scipy.special.j0(x))].sum(), np.i0(x)

    np.testing.assert_array_equal(sot.grad(f, has_aux=True)(X, X, False)[0], np.i0(X))


def test_written_arguments_must_not_overlap():
    def f(a, b):
        a[1:] *= 2
        return a @ b

    x = X.copy()
    with pytest.raises(sot.GraphBreakError, match="shares memory"):
        sot.grad(f)(x, x)
    np.testing.assert_array_equal(x, X)


def test_float_errors_only_show_if_they_would_raise():
    assert np.isnan(sot.value_and_grad(lambda x: np.log(x))(-1.0)[0])
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        sot.grad(lambda x: np.log(x))(-1.0)


def test_values_made_under_no_grad_are_constants():
    @sot.no_grad()
    def frozen(x):
        return x * 1

    def f(x, s):
        y, before = x * 1, s * s
        with sot.no_grad():
            again, view, middle = s * s, x[::-1], np.median(x)
            y[:5] = x[:5]
        return (x * view + y + frozen(x)).sum() + before + again + s * s + middle + np.median(view)

    by_x, by_s = sot.grad(f, (0, 1))(X, 3.0)
    np.testing.assert_array_equal(by_x, X[::-1] + (np.arange(20) >= 5))
    assert by_s == 12


def test_the_mode_is_guarded_and_local_to_the_thread():
    @sot.jit(fullgraph=True)
    def modes():
        before = sot.is_grad_enabled()
        with sot.no_grad():
            inside = sot.is_grad_enabled()
        return before, inside, sot.is_grad_enabled()

    seen = [modes()]
    with sot.no_grad():
        seen.append(modes())
        thread = threading.Thread(target=lambda: seen.append(modes()))
        thread.start()
        thread.join()
        assert sot.grad(lambda x: x * sot.is_grad_enabled())(2.0) == 1
        assert not sot.is_grad_enabled()
    assert seen == [(True, False, True), (False, False, False), (True, False, True)]
    assert sot.stats(modes).compiles == 2


@sot.custom_vjp
def bessel(x, order):
    return scipy.special.jv(order, x)


bessel.defvjp(
    lambda x, order: (bessel(x, order), (x, order)),
    lambda saved, g: (g * scipy.special.jvp(saved[1], saved[0]), None),
)


def test_custom_rules():
    def f(x, s):
        for order in range(20):
            x += bessel(x, order) * bessel(s, 0)
        return x.sum()

    agrees(f, X, 0.3)
    compiled = sot.jit(lambda x: sot.grad(f)(x.copy(), 0.3))
    np.testing.assert_array_equal(compiled(X), sot.grad(f)(X.copy(), 0.3))
    assert sot.jit(lambda x: bessel(x, 1), fullgraph=True)(0.5) == scipy.special.jv(1, 0.5)


def test_a_custom_rule_may_return_its_argument():
    clipped = sot.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))
    gradient = sot.grad(lambda x: (5 * clipped(x) + x).sum())(X)
    np.testing.assert_array_equal(gradient, np.full(20, 2.0))


@pytest.mark.parametrize(
    ("rules", "error", "message"),
    [
        (None, sot.GraphBreakError, "defvjp"),
        ((lambda x: x, lambda _, g: (g,)), TypeError, "result, residuals"),
        ((lambda x: (x, 0), lambda _, g: g), TypeError, "a tuple of 1"),
        ((lambda x: (x, 0), lambda _, g: (g[1:],)), ValueError, r"shape \(19,\)"),
    ],
)
def test_bad_custom_rules(rules, error, message):
    custom = sot.custom_vjp(lambda x: x)
    if rules:
        custom.defvjp(*rules)
    with pytest.raises(error, match=message):
        sot.grad(lambda x: custom(x).sum())(X)
