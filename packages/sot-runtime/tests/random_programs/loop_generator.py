"""Nests of index loops.

Most indices are right and most loops are independent, so that the fast forms of loops run. The rest
wrap, overlap, break, warn or raise somewhere in the middle. `a` and `x` are mostly written, and `b`
and `y` mostly read.
"""

import functools
import textwrap

from grammar import Family, Grammar, chance
from hypothesis import strategies as st
from input_generator import NUMBERS

# `<i>` is the variable of any open loop, `<J>` the innermost one's and `<I>` the outermost one's.
# fmt: off
FORMS = {
    "made": (["np.zeros((n, n))", "m0.copy()", "m0 * 0.5", "np.ones((n, n), <dtype>)"], [
        "m0", "m0.T", "m0[::-1]", "np.zeros((n, n)).T", "np.zeros((n, 2 * n))[:, ::2]",
        "np.where(m0 > 3, np.inf, m0)",
        "np.lib.stride_tricks.as_strided(np.ones(n), (n, n), (0, 8))",
    ]),
    "line": (["np.zeros(n)", "v0", "v0 + 1.0", "np.ones(n, <dtype>)"], [
        "a[1]", "a[:, 0]", "v1", "v1[::-1]", "np.broadcast_to(s0, (n,))",
    ]),
    "dtype": (["np.float64", "np.int64", "np.float32"], ["np.int32", "np.uint8", "bool"]),
    "range": (["range(n)", "range(1, n - 1)", "range(1, n - 1)", "range(n - 2, 0, -1)"], [
        "range(<i>)", "range(<i> + 1, n)", "range(0, n, 2)", "range(n + 1)", "range(-2, n)",
        "range(3)", "range(i0, n, i0 or 3)", "range(order[<i>])", "range(n // 2)",
    ]),
    "few": (["range(n // 4)", "range(3)", "range(<i> % 5)"], ["range(<i>, n, 7)"]),
    "at": (["<i>", "<i>", "<J>", "<J>", "<i> - 1", "<i> + 1"], [
        "0", "-1", "i0", "(<i> + 1) % n", "(<i> - i0) % n", "n - 1 - <i>", "<i> // 2", "<i> - i0",
        "order[<i>]", "order[<i>] - 2", "2 * <i>", "(<i> + <i>) // 2", "<i> + <i> - 1", "c % n",
        "min(<i> + 1, n - 1)", "<i> - 9", "<i> * i1", "<i> - np.int32(1)",
    ]),
    "read": (["b[<at>, <at>]", "b[<i>, <J>]", "y[<at>]", "<own>"], [
        "b[<at>][<at>]", "a[<at>, <at>]", "x[<at>]", "order[<at>]", "b[<J>, <I>]",
    ]),
    "place": (["<own>"], [
        "x[<J>]", "x[<I>]", "a[<I>, <J>]", "a[<J>, <I>]", "a[<at>, <at>]", "x[<at>]", "a[<I>][0]",
        "a[<I>, 1]",
    ]),
    "leaf": (["<read>", "<read>", "<read>", "s0", "t", "0.5", "2", "<i>"], [
        "s", "c", "i1", "1e200", "0.0", "-3", "True", "np.float32(1.5)",
    ]),
    "term": (["<leaf>", "<value>"], []),
    "value": (["<leaf>", "(<term> + <term>)", "(<term> - <leaf>)", "(<leaf> * <term>)"], [
        "(<value> / <leaf>)", "(<value> / (1 + abs(<leaf>)))", "min(<value>, <leaf>)", "(-<leaf>)",
        "max(<leaf>, <value>)", "(<value> if <test> else <leaf>)", "math.sqrt(abs(<value>))",
        "np.sqrt(<leaf>)", "np.exp(<leaf>)", "math.cos(<leaf>)", "(<leaf> ** 2)", "(<leaf> // 3)",
        "(<leaf> % 3)", "int(<leaf>)", "float(<leaf>)", "<dtype>(<leaf>)", "(<i> << 2)", "<test>",
        "(<i> ^ order[<i>])", "(order[<i>] * i1)", "(<i> / <i>)", "clamp(<leaf>)", "(<i> >> i0)",
        "math.hypot(<leaf>, <leaf>)", "math.sqrt(<leaf>)", "(abs(<leaf>) ** 1.5)",
    ]),
    "test": (["(<read> > 0)", "(<leaf> < <leaf>)", "(<i> != <i>)", "(<i> % 3 == 0)"], [
        "flag", "(<test> and <test>)", "(<test> or <test>)", "(<read> > 7)", "(0 < <i> < n - 1)",
        "(<i> == 11)",
    ]),
    "step": (["<place> = <value>", "<place> += <value>", "t = <value>", "t += <value>"], [
        "s += <value>", "s -= <read>", "c += 1", "c += order[<i>]", "s = max(s, <value>)",
        "flag = True", "last = <value>", "<place>, <place> = <read>, <read>", "s = s * 0.5 + t",
    ]),
    "leave": (["continue", "break"], ["return a, x, <i>", "raise ValueError(<i>)"]),
    "steps": (["<step>"] * 5 + ["<step>\n<step>", "if <test>:\n    <step>"] * 2, [
        "if <test>:\n    <step>\nelse:\n    <step>", "<step>\nif <test>:\n    <leave>\n<step>",
        "if <test>:\n    <leave>\n<step>",
        "fuel = 0\nwhile abs(t) < 5 and fuel < 6:\n    t, fuel = t * 1.5 + <leaf>, fuel + 1",
    ]),
    "start": (["t = 0.0", "t = <read>", "t = float(<read>)"], []),
}
# fmt: on


@functools.cache
def _grammar(open_loops, own, odds):
    loops = list(open_loops or "1")
    names = {"i": loops, "I": loops[:1], "J": loops[-1:], "own": [own]}
    return Grammar(FORMS | {sort: (forms, []) for sort, forms in names.items()}, odds)


@st.composite
def _nest(draw):
    """The outer `owning` loops pick an element, and those inside them work out its value."""
    depth, owning = draw(st.sampled_from([(1, 1)] * 4 + [(2, 1), (2, 2), (2, 2), (3, 2)]))
    own, odds = "x[i]" if owning == 1 else "a[i, j]", draw(st.sampled_from([10, 25, 45]))

    def text(level, form):
        drawn = draw(_grammar("ijk"[:level], own, odds).text(form, 4))
        return textwrap.indent(drawn, "    " * level)

    lines = []
    for level in range(depth):
        trips = "<few>" if level == 2 else "<range>"
        lines.append(text(level, f"for {'ijk'[level]} in {trips}:"))
        if level + 1 == owning:
            lines.append(text(owning, "<start>"))
    lines.append(text(depth, "<steps>"))
    if draw(chance(60)):
        lines.append(text(owning, "<place> = t + <value>"))
    if draw(chance(12)):
        repeated = textwrap.indent("\n".join([*lines, "a, b, x, y = b, a, y, x"]), "    ")
        lines = ["for _ in range(2):", repeated]
    made = [text(0, form) for form in ("a = <made>", "x = <line>") if draw(chance(20))]
    return [*made, "\n".join(lines)]


LOOPS = Family(
    body=_nest(),
    inputs={
        "size": "<loop_size>",
        "m0": "array((size, size), <how>)",
        "v0": "<first_vector>",
        "v1": "<other_vector>",
        "u": "array((size, size), <usual_how>)",
        "a": "u",
        "b": "<other_grid>",
        "x": "v0",
        "y": "<other_vector>",
        "order": "np.arange(size) * 7 % max(size, 1)",
        **{name: NUMBERS[name] for name in ("s0", "i0", "i1", "flag")},
    },
    opening={"n": "len(x)", "s": "0.0", "t": "1.0", "c": "0", "last": "0.5"},
    results=("a", "x", "s", "c", "last", "flag", "t"),
)
