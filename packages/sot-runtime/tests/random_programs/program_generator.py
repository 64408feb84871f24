"""Seeded random programs, and changing inputs for them.

Each name holds one sort of value, so that most programs run to their end: `v*` are vectors of one
length, `m*` square matrices of that size, `s*` scalars of any class, and `i*` Python ints. Nothing
squares an int, and every loop is bounded, so that all programs are quick.
"""

import random
import re

import numpy as np

PRELUDE = """\
import collections
import math

import numpy as np

Pair = collections.namedtuple("Pair", "first second")
TOTAL = 0.5
SIZES = [3, 4, 5, 8, 17, 20, 33, 70]


class Box:
    def __init__(self, s, v):
        self.s, self.v = s, v

    def step(self, by=1.0):
        self.s = self.s * 0.5 + by
        return self.s

    @property
    def head(self):
        return self.v[0]


def blend(a, b, weight=0.25):
    return a * weight + b * (1 - weight)


def clamp(s, low=-2, *, high=3.0):
    if s < low:
        return low
    return high if s > high else s


def bump(v, at, by):
    v[at] += by
    return v


def find(v, limit):
    for at in range(len(v)):
        if v[at] > limit:
            return at
    return -1


def add_all(*terms):
    total = terms[0]
    for term in terms[1:]:
        total = total + term
    return total


def positive(s):
    if s < -4:
        raise ValueError("too small", s)
    return s


def count(s):
    global TOTAL
    TOTAL = TOTAL * 0.5 + s
    return TOTAL


def halves(v, limit):
    for at in range(limit):
        yield v[at] / 2


"""

PARAMETERS = "v0, v1, m0, s0, s1, i0, i1, flag, items, table, box"
OPENING = ["n = len(v0)", "v2 = v1", "m1 = m0", "s2 = 1.5", "i2 = 2", "seen = []", "notes = {}"]

# `<sort>` expands to one of the sort's forms. The first list of each holds those that end quickly.
# fmt: off
EXPRESSIONS = {
    "V": (["v0", "v1", "v2"], []),
    "M": (["m0", "m1"], []),
    "S": (["s0", "s1", "s2"], []),
    "I": (["i0", "i1", "i2"], []),
    "op": (["+", "-", "*", "+", "-", "*", "/"], []),
    "cmp": (["<", "<=", ">", ">=", "==", "!="], []),
    "key": (["'a'", "'b'"], []),
    "axis": (["0", "1", "-1"], []),
    "dtype": (["np.float64", "np.float32", "np.int64", "np.int32", "np.uint8", "bool"], []),
    "number": (["0", "1", "2", "-3", "0.5", "2.0", "-1.25", "0.0", "1e200", "200", "True"], []),
    "at": (["0", "1", "-1", "-2", "<I> % n", "<I> % n", "n - 1"], [
        "<int> % n", "<int> % 3", "<I>",
    ]),
    "span": (["1:", ":-1"], []),
    "int": (["<I>", "<I>", "n", "1", "2", "-1", "3"], [
        "(<int> + <int>)", "(<int> - <int>)", "(<int> * 3)", "(<int> // 2)", "(<int> % 5)",
        "(<int> // <int>)", "(<int> & <int>)", "(<int> ^ <int>)", "(<int> << 31)", "(<int> >> 1)",
        "abs(<int>)", "(-<int>)", "min(<int>, <int>)", "max(<int>, <int>)", "len(seen)",
        "len(items)", "len(notes)", "len(<vector>[<int>:<int>])", "find(<vector>, <scalar>)",
        "int(<test>)", "int(<vector>.argmax())", "(<int> if <test> else <int>)", "<matrix>.size",
        "int(clamp(<scalar>))", "(<int> or <int>)", "divmod(<int>, 3)[1]",
    ]),
    "scalar": (["<S>", "<S>", "<S>", "<number>", "<V>[<at>]", "<V>[<at>]", "<I>"], [
        "(<scalar> + <scalar>)", "(<scalar> - <scalar>)", "(<scalar> * <number>)",
        "(<scalar> / <scalar>)", "(<V>[<at>] <op> <scalar>)", "(<scalar> // 2)", "(<scalar> % 3)",
        "(float(<scalar>) ** 2)", "abs(<scalar>)", "(-<scalar>)", "float(<scalar>)",
        "<dtype>(<scalar>)", "min(<scalar>, <scalar>)", "max(<scalar>, <scalar>)",
        "math.sqrt(abs(<scalar>))", "math.cos(<scalar>)", "np.sqrt(<scalar>)", "np.exp(<scalar>)",
        "<vector>.sum()", "<vector>.max()", "np.min(<vector>)", "<vector>.mean()", "<vector>.std()",
        "<matrix>.sum()", "(<vector> @ <vector>)", "<vector>[<at>]", "<matrix>[<at>, <at>]",
        "<M>[<at>][<at>]", "(<scalar> if <test> else <scalar>)", "(<scalar> or <scalar>)",
        "clamp(<scalar>)", "clamp(<scalar>, high=<scalar>)", "blend(<scalar>, <scalar>)",
        "positive(<scalar>)", "count(<scalar>)", "TOTAL", "box.s", "box.head", "box.step(<scalar>)",
        "items[0]", "items[-1]", "table[<key>]", "notes.get(<key>, <scalar>)", "sum(seen)",
        "(seen[-1] if seen else <scalar>)", "Pair(<scalar>, <scalar>).second",
        "add_all(<scalar>, *(<scalar>, <scalar>))", "sum(halves(<V>, 3))", "<test>",
        "sum([e * <scalar> for e in (0.5, 2.0)])", "(lambda e: e + <scalar>)(<scalar>)",
        "np.linalg.norm(<vector>)", "np.dot(<vector>, <vector>)", "round(<scalar>)",
        "<vector>[<V> > 0].sum()", "np.count_nonzero(<matrix>)", "np.trace(<matrix>)",
        "<vector>.prod()", "max(e for e in <vector>)", "<matrix>[<M> > <scalar>].mean()",
    ]),
    "test": (["flag", "(<S> <cmp> <number>)", "(<I> % 2 == 0)", "(<V>[<at>] > 0)"], [
        "(<scalar> <cmp> <scalar>)", "(<int> <cmp> <int>)", "(<test> and <test>)",
        "(<test> or <test>)", "(not <test>)", "(<vector> <cmp> <scalar>).any()",
        "np.all(<vector> <cmp> <vector>)", "(<V> is <V>)", "(<V> is box.v)", "(<key> in notes)",
        "isinstance(<scalar>, float)", "(0 <= <int> < n)", "(<V>.dtype == np.float64)",
    ]),
    "view": (["<V>", "<V>", "<V>", "box.v"], [
        "<view>[::-1]", "<view>[:]", "<grid>[<at>]", "<grid>[:, <at>]", "table['v']",
        "(<view> if <test> else <view>)", "np.asarray(<view>)", "bump(<view>, <at>, 1)",
        "<view>.reshape(-1)", "<view>.ravel()",
    ]),
    "order": (["np.arange(n)[::-1]", "(np.arange(n) // 2)"], [
        "np.argsort(<vector>)", "(<order> - <I>)", "<order>[<order>]",
    ]),
    "grid": (["<M>"], ["<grid>.T", "<grid>[::-1]", "<grid>[:, ::-1]", "<grid>[...]"]),
    "vector": (["<view>"], [
        "<view>", "<view>", "(<vector> <op> <vector>)", "(<vector> <op> <vector>)",
        "(<vector> <op> <scalar>)", "(<scalar> <op> <vector>)", "(<vector> // <scalar>)",
        "(<vector> % <vector>)", "(<vector> ** 2)", "(<vector> <cmp> <vector>)", "(-<vector>)",
        "abs(<vector>)", "np.sqrt(<vector>)", "np.exp(<vector>)", "np.tanh(<vector>)",
        "np.floor(<vector>)", "np.maximum(<vector>, <scalar>)", "np.minimum(<vector>, <vector>)",
        "np.where(<vector> > <scalar>, <vector>, <scalar>)", "np.clip(<vector>, -1, <scalar>)",
        "np.roll(<vector>, <int>, 0)", "<vector>.copy()", "<vector>.astype(<dtype>)", "np.zeros(n)",
        "np.ones(n, <dtype>)", "np.full(n, <scalar>)", "np.arange(n)", "np.zeros_like(<vector>)",
        "np.cumsum(<vector>)", "np.sort(<vector>)", "<matrix>.sum(axis=<axis>)",
        "<matrix>.max(axis=<axis>)", "<matrix>.mean(<axis>)", "(<matrix> @ <vector>)",
        "<matrix>[<at>]", "blend(<vector>, <vector>, weight=<scalar>)", "<vector>[::-1]",
        "add_all(<vector>, <scalar>, <vector>)", "np.add(<vector>, <scalar>, out=<view>)",
        "np.concatenate([<vector>[1:], <vector>[:1]])", "<vector>[np.arange(n) // 2]",
        "np.array(<vector>)", "np.diagonal(<matrix>)", "<vector>[<order>]", "np.flip(<vector>)",
        "<matrix>[<order>, <order>]", "<matrix>.argmin(<axis>)", "<matrix>.var(axis=<axis>)",
        "np.diff(np.append(<vector>, <scalar>))", "np.pad(<vector>, 1)[2:]", "np.cumprod(<vector>)",
        "np.tile(<vector>, 2)[1:n + 1]", "np.repeat(<vector>, 2)[:n]", "np.round(<vector>, 1)",
        "np.linspace(<scalar>, <scalar>, n)", "np.bincount(<order>, <vector>, n)",
        "np.searchsorted(np.arange(n), <vector>)", "np.interp(<vector>, np.arange(n), <vector>)",
        "np.stack([<vector>, <vector>]).sum(0)", "np.isclose(<vector>, <scalar>)",
        "np.maximum.accumulate(<vector>)", "(<vector> * 1j).imag", "np.take(<vector>, <order>)",
        "np.divide(<vector>, <vector>, out=np.zeros(n), where=<V> > 0)", "np.sign(<vector>)",
    ]),
    "matrix": (["<grid>"], [
        "<grid>", "(<matrix> <op> <matrix>)", "(<matrix> <op> <vector>)", "<matrix>.T",
        "(<matrix> <op> <scalar>)", "(<vector>[:, None] <op> <vector>)", "np.abs(<matrix>)",
        "np.where(<matrix> > 0, <vector>, <matrix>)", "np.roll(<matrix>, <int>, axis=<axis>)",
        "<matrix>.copy()", "<matrix>.astype(<dtype>)", "np.zeros((n, n))", "np.ones_like(<matrix>)",
        "(<matrix> - <matrix>.max(axis=<axis>, keepdims=True))", "np.outer(<vector>, <vector>)",
        "<matrix>.reshape(-1).reshape(n, n)", "(<matrix> @ <matrix>)", "<matrix>[<order>]",
        "<matrix>[:, <order>]", "np.cumsum(<matrix>, axis=<axis>)", "np.diag(<vector>)",
        "np.vstack([<matrix>[1:], <vector>])", "(np.eye(n) * <scalar>)", "np.triu(<matrix>)",
    ]),
}
STATEMENTS = [
    *["<V> = <vector>", "<S> = <scalar>"] * 4, *["<I> = <int>", "<view>[<at>] = <scalar>"] * 3,
    "<M> = <matrix>", "<M> = <matrix>", "<V> = <view>", "<V> = <view>", "<V> <op>= <vector>",
    "<V> <op>= <scalar>", "<M> <op>= <vector>", "<M> += <matrix>", "<S> += <scalar>", "<I> += 1",
    "<S> -= <scalar>", "<view>[<span>] = <vector>[<span>]", "<V>[<span>] += <V>[<span>]",
    "<view>[:] = <vector>", "<view>[::2] = <scalar>", "<view>[<int>:<int>] = <scalar>",
    "<V>[<at>] <op>= <scalar>", "<grid>[<at>, <at>] = <scalar>", "<grid>[<at>] = <vector>",
    "<grid>[<span>, <span>] = <matrix>[<span>, <span>]", "<grid>[...] = <matrix>",
    "<V>[<V> > <scalar>] = <scalar>", "<V>, <V> = <V>, <V>", "<S>, <S> = <scalar>, <scalar>",
    "<V>[<at>], <V>[<at>] = <V>[<at>], <V>[<at>]", "<view>.fill(<number>)",
    "seen.append(<scalar>)", "seen.append(<scalar>)", "items.append(<scalar>)", "seen = items",
    "items[<axis>] = <scalar>", "seen = [<scalar>, <scalar>]", "<S> = seen.pop() if seen else 0",
    "notes[<key>] = <scalar>", "table[<key>] = <scalar>", "table['v'] = <vector>",
    "notes.pop(<key>, None)", "notes = table", "box.s = <scalar>", "box.s += <scalar>",
    "box.v = <vector>", "box = Box(<scalar>, <vector>)", "box.step()", "count(<scalar>)",
    "flag = <test>", "late = <scalar>", "<vector>", "assert <test> or <test> or <test>, <scalar>",
    "<view>[<order>] = <vector>", "<V>[<order>] += <scalar>", "np.add.at(<view>, <order>, <V>)",
    "<grid>[<order>, <at>] = <vector>", "<M>[<V> > 0] = <vector>", "np.copyto(<view>, <vector>)",
    "print(<scalar>)", "print(len(seen), box.s, TOTAL, <V>[0])",
]
LOOPS = [
    *["for <I> in range(n):", "for <I> in range(<I> % 4):", "for _ in range(3):"] * 2,
    "for <I> in range(n - 1, 0, -2):", "for <S> in <vector>:", "for <V> in <grid>:",
    "for <I>, <S> in enumerate(<view>):", "for <S>, <S> in zip(<view>, items[:3]):",
    "for <S> in (<scalar>, <scalar>):", "for <V> in [<vector>, <vector>]:", "for <S> in seen[:4]:",
    "for <S> in halves(<V>, 3):", "for <S> in reversed(<view>):",
]
# fmt: on


class _Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.lines = []
        # Each program draws on a part of the grammar, so that its features meet often.
        self.share = self.rng.choice([0.25, 0.5, 1.0])
        self.forms = {sort: self.some(deep) for sort, (_, deep) in EXPRESSIONS.items()}
        self.statements = self.some(STATEMENTS)

    def some(self, forms):
        return [form for form in forms if self.rng.random() < self.share] or forms

    def expand(self, form, depth=2):
        def choose(match):
            goes_deeper = depth > 0 and self.forms[match[1]] and self.rng.random() < 0.6
            forms = self.forms[match[1]] if goes_deeper else EXPRESSIONS[match[1]][0]
            return self.expand(self.rng.choice(forms), depth - 1)

        return re.sub(r"<(\w+)>", choose, form)

    def line(self, indent, form):
        self.lines.append("    " * indent + self.expand(form))

    def block(self, indent, loops, length=None):
        for _ in range(length or self.rng.randint(1, 3)):
            self.statement(indent, loops)

    def statement(self, indent, loops):
        draw = self.rng.random() if indent < 4 and len(self.lines) < 14 else 1.0
        if draw < 0.13:
            self.line(indent, "if <test>:")
            self.block(indent + 1, loops)
            if self.rng.random() < 0.3:
                leaving = ["break", "continue"] * loops + ["return <scalar>, <view>"]
                self.line(indent + 1, self.rng.choice(leaving))
            elif self.rng.random() < 0.6:
                self.line(indent, "else:")
                self.block(indent + 1, loops)
        elif draw < 0.25 and loops < 2:
            self.line(indent, self.rng.choice(LOOPS))
            self.block(indent + 1, loops + 1)
            if self.rng.random() < 0.1:
                self.line(indent, "else:")
                self.block(indent + 1, loops)
        elif draw < 0.28 and loops < 2:
            self.line(indent, f"fuel{loops} = 4")
            self.line(indent, f"while fuel{loops} and <test>:")
            self.line(indent + 1, f"fuel{loops} -= 1")
            self.block(indent + 1, loops + 1)
        elif draw < 0.30:
            self.line(indent, "try:")
            self.block(indent + 1, loops)
            self.line(indent, self.rng.choice(["except Exception:", "finally:"]))
            self.block(indent + 1, loops, 1)
        elif draw < 0.31:
            self.line(indent, "with np.errstate(all='ignore'):")
            self.block(indent + 1, loops)
        else:
            self.line(indent, self.rng.choice(self.statements))


def program(seed):
    """The source of a function `f`, to follow `PRELUDE`."""
    writer = _Writer(seed)
    writer.block(1, 0, writer.rng.randint(2, 7))
    names = ["v0", "v1", "v2", "m1", "s0", "s1", "s2", "i0", "i2", "seen", "notes", "box"]
    if any("late =" in line for line in writer.lines):
        names.append("late")
    returned = [name for name in names if writer.rng.random() < 0.6]
    opening = ["    " + line for line in OPENING]
    closing = f"    return [{', '.join(returned)}]\n"
    return "\n".join([f"def f({PARAMETERS}):", *opening, *writer.lines, closing])


def _array(rng, shape, dtype, layout):
    def filled(shape):
        values = rng.integers(-4, 9, shape) if rng.random() < 0.3 else rng.normal(1, 3, shape)
        return (np.abs(values) if dtype == "u1" else values).astype(dtype)

    if layout == "strided":
        return filled([2 * size for size in shape])[(slice(None, None, 2),) * len(shape)]
    return {"C": np.asarray, "F": np.asfortranarray, "reversed": np.flip}[layout](filled(shape))


def arguments(seed, call, box_class, sizes):
    """The same objects' worth of data for the same `seed` and `call`.

    Calls 2k and 2k + 1 differ in values and in what aliases what, so that they share a version if
    its guards allow. Types, layouts and sizes change from one pair to the next.
    """
    kinds, rng = random.Random(f"{seed} {call // 2}"), np.random.default_rng([seed, call])
    n = kinds.choice(sizes)

    def array(*shape):
        dtype = kinds.choice(["f8"] * 12 + ["f4", "f4", "i8", "i8", "i4", "u1", "?"])
        return _array(rng, shape, dtype, kinds.choice(["C"] * 4 + ["F", "strided", "reversed"]))

    def scalar():
        cls = kinds.choice([float] * 6 + [int, int, np.float64, np.float64, np.float32, np.int64])
        return cls(rng.choice([rng.normal(0, 3), rng.normal(0, 3), 0.0, 2.0]))

    v0, v1, longer, m0 = array(n), array(n), array(n + 1), array(n, n)
    v0, v1 = [(v0, v1), (v0, v0), (v0, v0[:]), (longer[1:], longer[:-1]), (m0[1], v1)][
        rng.choice(5, p=[0.6, 0.1, 0.1, 0.1, 0.1])
    ]
    held = [array(n), v0, v1]
    box = box_class(scalar(), held[rng.integers(3)])
    table = {"a": scalar(), "b": scalar(), "v": held[rng.integers(3)]}
    items = [scalar() for _ in range(kinds.choice([2, 3]))]
    i0, i1 = int(rng.integers(-2, 3)), int(rng.choice([0, 1, 2, 7, -3, 2**62]))
    return v0, v1, m0, scalar(), scalar(), i0, i1, bool(rng.integers(2)), items, table, box
