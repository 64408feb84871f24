"""Random text for `DimExpr.parse`. To search for longer, raise `max_examples`."""

import contextlib

from hypothesis import example, given, settings
from hypothesis import strategies as st

from sot_symbolic import DimExpr

seeded = settings(max_examples=300, derandomize=True, database=None, deadline=None)

NAMES = st.sampled_from(["a", "b", "c"])
NUMBERS = st.one_of(st.integers(0, 12), st.sampled_from([2**31, 2**63, 10**30])).map(str)
TOKENS = st.one_of(
    NAMES,
    NUMBERS,
    st.sampled_from([*"+-*%(),(() /.\n", "//", "**", "lambda", "\u0663", "1_0", "9" * 5000]),
    st.sampled_from(["Max(", "Min(", "Broadcast(", "Div(", "Mod(", "Negative(", "Add(", "Mul("]),
    st.characters(),
)


def _compound(parts):
    operators = st.sampled_from(["+", " - ", "*", " // ", "%"])
    return st.one_of(
        st.tuples(parts, operators, parts).map("".join),
        st.tuples(parts, operators, parts).map("({0[0]}{0[1]}{0[2]})".format),
        st.tuples(st.sampled_from("+-"), parts).map("".join),
        st.tuples(st.sampled_from(["Max", "Min"]), parts, parts).map(
            "{0[0]}({0[1]}, {0[2]})".format
        ),
    )


EXPRESSIONS = st.recursive(NAMES | NUMBERS, _compound, max_leaves=12)


@st.composite
def damaged(draw):
    text = draw(EXPRESSIONS)
    start = draw(st.integers(0, len(text)))
    inserted = "".join(draw(st.lists(TOKENS, max_size=4)))
    return text[:start] + inserted + text[start + draw(st.integers(0, 3)) :]


@seeded
@given(EXPRESSIONS, st.fixed_dictionaries(dict.fromkeys("abc", st.integers(-9, 40))))
def test_an_expression_has_the_value_that_python_gives_it(text, point):
    with contextlib.suppress(ZeroDivisionError):
        expected = eval(text, {"Max": max, "Min": min}, point)
        try:
            assert DimExpr.parse(text).evaluate(point) == expected
        except ZeroDivisionError as error:
            raise AssertionError("only we divide by zero") from error


@seeded
@given(damaged() | st.lists(TOKENS).map("".join))
@example("(" * 100_000)
@example("-" * 100_000 + "a")
@example("*".join(f"(a{i} + b{i})" for i in range(40)))
@example("a" + " // b" * 2000)
def test_any_text_is_refused_briefly_or_prints_as_it_parses(text):
    try:
        expr = DimExpr.parse(text)
    except (ValueError, ZeroDivisionError) as error:
        assert 0 < len(str(error)) < 300
    else:
        assert DimExpr.parse(str(expr)) == expr
