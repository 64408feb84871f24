"""Loops whose trips work on rows, columns and windows.

Most write only their own part of `a` or `x`, so that threads share them. The rest read another
trip's part, overlap, warn, raise or break somewhere in the middle.
"""

from grammar import Family, Grammar
from hypothesis import strategies as st
from input_generator import NUMBERS

# fmt: off
FORMS = {
    "op": (["+", "-", "*", "+"], ["/"]),
    "reduce": (["sum", "sum", "max", "mean"], ["argmin", "std", "prod"]),
    "at": (["i", "i", "i", "i - 1"], ["0", "order[i]", "n - 1 - i", "(i + 1) % n", "i + i0"]),
    "own": (["a[i]", "a[i]", "a[:, i]"], ["a.T[i]", "a[n - 1 - i]", "a[<at>]", "a[::-1][i]"]),
    "row": (["b[<at>]", "b[:, <at>]", "y", "(<row> <op> <number>)", "(<row> <op> <row>)"], [
        "<own>", "<row>[order]", "np.sort(<row>)", "np.cumsum(<row>)", "np.sqrt(<row>)", "x",
        "(b @ <row>)", "(b * <row>).<reduce>(1)", "b[i:i + 3].<reduce>(0)", "np.roll(<row>, i)",
        "np.where(<row> > 0, <row>, <number>)", "np.exp(-abs(<row>))", "np.arange(n)",
        "np.argsort(<row>, kind='stable')", "np.convolve(<row>, y[:3], 'same')", "<row>[::-1]",
        "np.searchsorted(order, <row>)", "np.bincount(order // 2, <row>, n)", "np.zeros(n)",
    ]),
    "number": (["y[i]", "s0", "i", "0.5", "<row>.<reduce>()", "(<row> @ <row>)"], [
        "(b[i, :i] @ y[:i])", "b[i:i + 4, :5].<reduce>()", "y[order[i:]].sum()", "x[<at>]",
        "np.linalg.norm(<row>)", "np.count_nonzero(<row> > 1)", "y[b[i] > 0].sum()", "1e200",
        "(b[:3, :3] @ b[i, :3])[1]", "np.nonzero(<row> > 2)[0].size", "a[i, <at>]",
    ]),
    "step": (["<own>[...] = <row>", "x[i] = <number>", "<own>[:] += <row>", "x[i] += <number>"], [
        "<own>[:i] *= <number>", "<own>[<row> > 0] = <number>", "<own>[order] = <row>",
        "last = <number>", "x[<at>] = <number>", "a[i, 1:] = a[i, :-1]", "s += <number>",
        "work = <row> * 1.0\nfor j in range(n):\n    work[j] += work[j - 1]\n<own>[:] = work",
        "work = <row> * 1.0\nfor j in range(i % 4):\n    work = work <op> <row>\n<own>[:] = work",
        "for j in range(n):\n    a[i, j] = b[j] @ <row>",
        "if <number> > 1:\n    work = <row> + 0.0\nelse:\n    work = <row> * 2.0\n<own>[:] = work",
        "if y[i] > 7:\n    break", "if y[i] < 0:\n    continue",
    ]),
    "range": (["range(n)", "range(1, n - 1)"], ["range(n - 1, -1, -1)", "range(n + 1)"]),
    "loop": (["for i in <range>:\n    <step>", "for i in <range>:\n    <step>\n    <step>"], []),
}
# fmt: on

ROWS = Family(
    body=st.lists(Grammar(FORMS, odds=30).text("<loop>", 5), min_size=1, max_size=1),
    inputs={
        "size": "<grid_size>",
        "m0": "array((size, size), <how>)",
        "v0": "array(size, <usual_how>)",
        "u": "array((size, size), <usual_how>)",
        "a": "u",
        "b": "<other_grid>",
        "x": "v0",
        "y": "<other_vector>",
        "order": "np.arange(size) * 7 % size",
        **{name: NUMBERS[name] for name in ("s0", "i0")},
    },
    opening={"n": "len(x)", "s": "0.0", "last": "0.5"},
    results=("a", "x", "s", "last"),
)
