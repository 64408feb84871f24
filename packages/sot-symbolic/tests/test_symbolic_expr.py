import copy
import pickle

import pytest

from sot_symbolic import (
    Add,
    Broadcast,
    DimExpr,
    Div,
    ExpressionLimitError,
    Max,
    Min,
    Mod,
    Mul,
    Negative,
)

m, n = DimExpr.symbol("m"), DimExpr.symbol("n")


@pytest.mark.parametrize(
    ("built", "text"),
    [
        (n + m + n - m, "2*n"),
        (3 - n, "3 - n"),
        (-n - m - 1, "-m - n - 1"),
        ((n + 1) * (n - 1), "n*n - 1"),
        (-(n // 2), "-(n // 2)"),
        ((4 * n + 6) // 2, "2*n + 3"),
        ((2 * n + 1) // 4, "n // 2"),
        (n // 2 // 3, "n // 6"),
        (m * n // n, "m"),
        ((m * n + m) // (n + 1), "m"),
        ((4 * n + 7) % 4, "3"),
        (n % 8 % 4, "n % 4"),
        (7 // n + 7 % n, "7 // n + 7 % n"),
        (Max(Max(n - 2, 0) - 2, 0), "Max(n - 4, 0)"),
        (Max(n - Min(n, 4), 0), "Max(n - 4, 0)"),
        (Min(n + 1, Min(m, n)), "Min(m, n)"),
        (Broadcast(n, Broadcast(1, m), n), "Broadcast(m, n)"),
        (Broadcast(n, 1), "n"),
        (Broadcast(n, 3), "3"),
        (Broadcast(0, 1), "0"),
    ],
)
def test_canonical_forms(built, text):
    assert str(built) == text
    assert DimExpr.parse(text) == built


def test_operations_are_classes_with_operands():
    for kind in (Add, Mul, Div, Mod, Max, Min, Broadcast):
        assert type(kind(m, n)) is kind
        assert kind(m, n).operands == (m, n)
        assert kind(m, n).symbols == {"m", "n"}
        assert DimExpr.parse(f"{kind.__name__}(m, n)") == kind(m, n)
    assert type(Negative(n)) is Negative
    assert Negative(Negative(n)) == n


def test_a_constant_is_its_int():
    for value in (-1, 0, 1, 2**70):
        expr = n + value - n
        assert (expr, expr.constant, int(expr), bool(expr)) == (value, value, value, bool(value))
        assert {value: "found"}[expr] == "found"
    assert n != 1
    assert n != "n"
    assert n.constant is None
    assert n - 1 != n - 2  # -1 and -2 hash alike


def test_substitution_is_simultaneous():
    assert (m - 2 * n).substitute({"m": n, "n": m}) == n - 2 * m
    assert Max(m, n).substitute({m: n + 1}) == n + 1


def test_ranges():
    assert n.range() == (None, None)
    assert (n * n + 1).range() == (1, None)
    assert (n % 4 - Max(m, 0)).range() == (None, 3)
    assert (n // m).range({"n": (0, 10), "m": (2, None)}) == (0, 5)
    assert (n * n * m).range({"n": (2**1000, None), "m": (1, 2)}).lower == 2**2000


def test_copies_are_equal():
    expr = Max(n // 2, m * n) - 3
    assert pickle.loads(pickle.dumps(expr)) == expr
    assert copy.deepcopy(expr) == expr


def test_keywords_and_operations_are_valid_names():
    assert DimExpr.parse("lambda + Max(Max, in)").symbols == {"lambda", "Max", "in"}


@pytest.mark.parametrize(
    ("misuse", "error", "cause"),
    [
        (lambda: DimExpr(), TypeError, "DimExpr.of"),
        (lambda: DimExpr.of(1.0), TypeError, "float"),
        (lambda: n + 1.5, TypeError, "float"),
        (lambda: Max(), TypeError, "at least one"),
        (lambda: DimExpr.symbol("n\n"), ValueError, "must match"),
        (lambda: DimExpr.symbol(3), TypeError, "int"),
        (lambda: DimExpr.parse(None), TypeError, "NoneType"),
        (lambda: n // 0, ZeroDivisionError, "zero"),
        (lambda: (m % n).evaluate({"m": 1, "n": 0}), ZeroDivisionError, "m % n"),
        (lambda: Broadcast(0, 2), ValueError, "0 and 2"),
        (lambda: Broadcast(m, n).evaluate({"m": 2, "n": 3}), ValueError, "2 and 3"),
        (lambda: (m + n).evaluate({"m": 1}), KeyError, "symbol n"),
        (lambda: n.evaluate({"n": 1.5}), TypeError, "float"),
        (lambda: n.substitute({n + 1: 2}), TypeError, "only a symbol"),
        (lambda: n.range({"n": (2, 1)}), ValueError, "above the upper"),
    ],
)
def test_misuse_names_its_cause(misuse, error, cause):
    with pytest.raises(error, match=cause):
        misuse()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "found the end"),
        ("n +", "found the end"),
        ("(n", r"expected '\)'"),
        ("n m", "'m' at column 3"),
        ("n / 2", "'/' at column 3"),
        ("1.5", "'.' at column 2"),
        ("n ** 2", "column 4"),
        ("\N{SUPERSCRIPT TWO}", "column 1"),
        ("Max()", "column 5"),
        ("Div(n)", "Div takes 2"),
        ("open(n)", "unknown operation 'open'"),
    ],
)
def test_malformed_text(text, cause):
    with pytest.raises(ValueError, match=cause):
        DimExpr.parse(text)


@pytest.mark.parametrize(
    ("piece", "cause"),
    [("(", "deep"), ("Max(1, ", "deep"), ("-", "tokens"), ("n + ", "tokens"), ("9", "bits")],
)
def test_oversized_text_is_refused(piece, cause):
    with pytest.raises(ExpressionLimitError, match=cause):
        DimExpr.parse(piece * 100_000 + "1")


@pytest.mark.parametrize(
    ("grow", "cause"),
    [
        (lambda x: x // m, "deep"),
        (lambda x: x // m + x % m, "nodes"),
        (lambda x: x * x + m, "nodes"),
        (lambda x: x * 3, "bits"),
    ],
)
def test_runaway_growth_is_refused_and_the_last_form_still_works(grow, cause):
    expr = n
    with pytest.raises(ExpressionLimitError, match=cause):
        for _ in range(100_000):
            expr = grow(expr)
    assert DimExpr.parse(str(expr)) == expr
    assert expr.substitute({"m": 1, "n": 1}) == expr.evaluate({"m": 1, "n": 1})
