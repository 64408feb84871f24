"""Seeded random nests of index loops, for the arguments of `program_generator`.

Most indices are right and most loops are independent, so that the fast forms of loops run. The rest
wrap, overlap, break, warn or raise somewhere in the middle. `a` and `x` are mostly written, and `b`
and `y` mostly read.
"""

import random
import re

from program_generator import PARAMETERS

# `<sort>` expands to one of the sort's forms: mostly the first list's, and sometimes the second's.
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
    "value": (["<leaf>", "(<value> + <value>)", "(<value> - <leaf>)", "(<leaf> * <value>)"], [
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
}
# fmt: on
VARIABLES = "ijk"


class _Writer:
    def __init__(self, seed):
        self.rng, self.lines, self.open = random.Random(f"loops {seed}"), [], ""
        self.oddness = self.rng.choice([0.08, 0.2, 0.4])
        self.own = "x[i]"  # the element that belongs to this trip

    def expand(self, form, depth=4):
        def choose(match):
            sort, loops = match[1], self.open or "1"
            if sort in "iIJ":
                return {"i": self.rng.choice(loops), "I": loops[0], "J": loops[-1]}[sort]
            if sort == "own":
                return self.own
            usual, odd = FORMS[sort]
            forms = odd if self.rng.random() < self.oddness * (1 + (sort == "value")) else usual
            return self.expand(self.rng.choice(forms) if depth > 0 else usual[0], depth - 1)

        return re.sub(r"<(\w+)>", choose, form)

    def line(self, indent, form):
        self.lines.append("    " * indent + self.expand(form))

    def steps(self, indent):
        for _ in range(self.rng.randint(1, 2)):
            draw = self.rng.random()
            if draw < 0.25:
                self.line(indent, "if <test>:")
                self.line(indent + 1, "<leave>" if draw < 0.06 else "<step>")
                if draw > 0.17:
                    self.line(indent, "else:")
                    self.line(indent + 1, "<step>")
            elif draw < 0.31:
                self.line(indent, "fuel = 0")
                self.line(indent, "while abs(t) < 5 and fuel < 6:")
                self.line(indent + 1, "t, fuel = t * 1.5 + <leaf>, fuel + 1")
                self.line(indent, "t += fuel")
            else:
                self.line(indent, "<step>")

    def loop(self, indent, depth, owning):
        """`owning` loops pick an element, and those inside them work out its value."""
        self.line(indent, f"for {VARIABLES[len(self.open)]} in <range>:")
        self.open = VARIABLES[: len(self.open) + 1]
        if len(self.open) == owning:
            self.line(indent + 1, self.rng.choice(["t = 0.0", "t = <read>", "t = float(<read>)"]))
        if len(self.open) < depth:
            self.loop(indent + 1, depth, owning)
        else:
            self.steps(indent + 1)
        if len(self.open) == owning and self.rng.random() < 0.7:
            self.line(indent + 1, "<place> = t + <value>")
        self.open = self.open[:-1]


def loop_program(seed):
    """The source of a function `f`, to follow `PRELUDE`."""
    writer = _Writer(seed)
    for line in ("n = len(v0)", "a = table['a'] = <made>", "x = table['x'] = <line>"):
        writer.line(1, line)
    writer.line(1, "b, y, order = m0, v1, np.arange(n) * 7 % n")
    writer.line(1, "s, t, c, last = 0.0, 1.0, 0, 0.5")
    depth, owning = writer.rng.choice([(1, 1), (1, 1), (2, 1), (2, 2), (2, 2), (3, 2)])
    writer.own = "x[i]" if owning == 1 else "a[i, j]"
    if repeats := writer.rng.random() < 0.2:
        writer.line(1, "for _ in range(2):")
    writer.loop(1 + repeats, depth, owning)
    if repeats:
        writer.line(2, "a, b, x, y = b, a, y, x")
    results = [name for name in ("s", "c", "last", "flag", "t") if writer.rng.random() < 0.7]
    writer.line(1, f"return [{', '.join(results)}]")
    sizes = [5, 18, 27, 40] if depth == 3 else [5, 18, 33, 70, 75] + [300] * (depth == 1)
    return "\n".join([f"def f({PARAMETERS}):", *writer.lines, f"SIZES = {sizes}\n"])
