"""Programs about Python itself: containers, closures, iterators, objects and the order of effects.

`s*` are numbers, `xs` and `ys` lists of them, `d` and `e` dicts, and `t` a tuple. Arguments may be
one object under two names.
"""

from control_flow import statements
from grammar import Family
from input_generator import NUMBERS

# fmt: off
FORMS = {
    "S": (["s0", "s1", "s2"], []),
    "L": (["xs", "ys", "zs"], []),
    "D": (["d", "e", "g"], []),
    "B": (["box", "other"], []),
    "op": (["+", "-", "+", "/"], ["//", "%"]),
    "cmp": (["<", "<=", ">", ">=", "==", "!="], []),
    "key": (["'a'", "'b'", "'a'", "MODE"], ["'c'", "1", "i0", "(i0, 1)", "1.0", "True", "None"]),
    "at": (["0", "-1", "1", "i0"], []),
    "slice": ([":", "1:", ":-1", "::-1", "::2", "i0:", ":i0"], []),
    "int": (["i0", "1", "2", "i1", "i2", "-3"], [
        "len(<L>)", "len(<D>)", "(<int> + <int>)", "(<int> * 5)", "(<int> // <int>)", "(~<int>)",
        "(<int> % <int>)", "(<int> >> i0)", "(i0 << 62)", "(i0 ** i0)", "int(<number>)", "(-<int>)",
        "round(<number>)", "math.floor(<number>)", "math.gcd(<int>, <int>)", "<L>.count(<number>)",
        "<L>.index(<number>)", "(<int>).bit_length()", "(<test> + <test>)", "len(bag)",
        "pow(<int>, 2, 7)", "math.isqrt(<int>)", "len(<text>)", "(<int> | <int>)", "abs(<int>)",
    ]),
    "number": (["<S>", "<S>", "<int>", "0.5", "<L>[<at>]", "<B>.s", "SCALE"], [
        *["(<number> <op> <number>)"] * 4, "(<number> * 2)", "<D>[<key>]",
        "<D>.get(<key>, <number>)",
        "<D>.pop(<key>, <number>)", "<D>.setdefault(<key>, <number>)", "<L>.pop()", "<L>.pop(<at>)",
        "sum(<numbers>)", "sum(<numbers>, <number>)", "max(<numbers>)", "min(<numbers>, default=0)",
        "max(<numbers>, key=<function>)", "min(<number>, <number>, <number>)", "<tuple>[<at>]",
        "(<number> if <test> else <number>)", "(<number> and <number>)", "(<number> or <number>)",
        "<function>(<number>)", "<function>(<number>)", "<B>.step(<number>)", "<B>.step()", "TOTAL",
        "(<B> + <number>).s", "<B>[<at>]", "getattr(<B>, 'extra', <number>)", "(s2 := <number>)",
        "next(iter(<numbers>), <number>)", "next(it, <number>)", "math.fsum(<numbers>)",
        "functools.reduce(operator.sub, <numbers>, 1)", "blend(*<tuple>)", "round(<number>, i0)",
        "clamp(<number>, **{'high': <number>})", "divmod(<number>, <number>)[<at>]", "<list>[<at>]",
        "math.<math>(<number>)", "math.fmod(<number>, <number>)", "math.pow(<number>, <number>)",
        "(float(<number>) ** <number>)", "abs(complex(<number>, <number>))", "float(<number>)",
        "np.array(<list>).sum()", "<test>", "rows[<at>][<at>]", "math.prod(<tuple>)", "<B>.gain",
    ]),
    "math": ([
        "sqrt", "log", "exp", "ceil", "trunc", "fabs", "isnan", "tanh", "acos", "log2", "isfinite",
    ], []),
    "function": (["HELPER", "note", "abs", "positive", "count", "clamp"], [
        "(lambda p: p <op> <number>)", "(lambda p, q=<number>: p - q)", "scaler(<number>)", "shout",
        "<B>.step", "functools.partial(blend, <number>)", "(note if <test> else count)", "inner",
    ]),
    "test": (["flag", "(<S> <cmp> 1)", "(i0 > 0)", "(MODE == 'a')"], [
        "(<number> <cmp> <number>)", "(<test> and <test>)", "(<test> or <test>)", "(not <L>)",
        "(<key> in <D>)", "(<int> in <L>)", "(<int> in bag)", "(<L> is <L>)", "(<D> is <D>)",
        "(<B> is <B>)", "any(p > 1 for p in <numbers>)", "all(<numbers>)", "bool(<number>)",
        "isinstance(<number>, int)", "(type(<number>) is float)", "hasattr(<B>, 'extra')",
        "(<number> < <number> <= <number>)", "(<D>.get(<key>) is None)", "isinstance(<B>, Crate)",
        "((<int>, <int>) <cmp> (<int>, <int>))", "(<int> in range(i0, 5, 2))",
    ]),
    "text": (["MODE", "'k'"], ['f"{<int>}:{<S>:.2f}"', "str(<number>)", "(MODE + <text>)"]),
    "tuple": (["t", "(<number>, <number>)"], [
        "Pair(<number>, <number>)", "tuple(<numbers>)", "(*t[:1], <number>)", "<tuple>[<slice>]",
        "(t[:2] + <tuple>[:2])", "(<tuple> if <test> else <tuple>)",
    ]),
    "list": (["<L>", "[<number>, <number>]", "[]"], [
        "list(<numbers>)", "<L>[<slice>]", "(<L>[:3] + <list>[:3])", "([<number>] * i0)",
        "<L>.copy()",
        "[<function>(p) for p in <numbers>]", "[p for p in <numbers> if p <cmp> <number>]",
        "sorted(<numbers>)", "sorted(<numbers>, key=<function>, reverse=flag)", "rows[<at>]",
        "(<L> if <test> else <list>)", "[p - q for p in <tuple> for q in <L>[:2]]",
        "(<L> or <list>)",
    ]),
    "numbers": (["<L>[:4]", "<tuple>", "range(i0 + 2)"], [
        "<list>[:9]", "list(<D>.values())", "reversed(<L>[:5])", "map(<function>, <numbers>)",
        "filter(None, <numbers>)", "(p + <number> for p in <numbers>)", "ticks(i0 + 1)",
        "itertools.chain(<numbers>, <numbers>)", "itertools.islice(<numbers>, 2)", "sorted(bag)",
        "itertools.accumulate(<numbers>)", "halves(<L>, 2)", "range(<int> % 4, -2, -2)",
    ]),
    "dict": (["<D>", "{<key>: <number>}", "{}"], [
        "dict(<D>)", "{**<D>, <key>: <number>}", "(<D> | <dict>)", "dict(a=<number>, b=<number>)",
        "{k: <function>(p) for k, p in <D>.items()}", "dict(zip('ab', <numbers>))", "<D>.copy()",
        "dict(enumerate(<numbers>))", "(<D> if <test> else <dict>)",
    ]),
}
STATEMENTS = [
    *["<S> = <number>", "<L> = <list>", "<L>.append(<number>)", "<D>[<key>] = <number>"] * 3,
    "<S> += <number>", "i2 = <int>", "<D> = <dict>", "t = <tuple>", "<S>, <S> = <tuple>",
    "<S>, *<L> = <numbers>", "<L>[<at>] = <number>", "<L>[<at>] += <number>", "<L> += <tuple>",
    "<L>[<slice>] = <tuple>", "del <L>[<at>]", "del <D>[<key>]", "<L>.insert(<at>, <number>)",
    "<L>.extend(<tuple>)", "<L>.reverse()", "<L>.sort()", "<L>.clear()", "<D>.update(<dict>)",
    "<D>[<key>] += <number>", "<D>.clear()", "<B>.s = <number>", "<B>.s -= <number>",
    "<B>.extra = <number>", "del <B>.s", "<B> = Crate(<number>)", "other = box", "<B>.v = <L>",
    "Box.gain = <number>", "bag.add(<int>)", "bag.discard(<int>)", "rows.append(<list>)",
    "rows[<at>].append(<number>)", "rows[<at>] = <L>", "it = iter(<list>)", "note(<text>)",
    "note(<list>)", "note(<dict>)", "flag = <test>", "late = <number>", "del <S>", "<number>",
    "<L>, <L> = <L>, <L>", "assert <test> or <test>, <text>", "print(<number>)",
    "<L>[<at>], <L>[<at>] = <number>, <number>", "<S> = <L>[<at>] = <number>",
    "def inner(p):\n    nonlocal s2\n    s2 = p <op> <S>\n    return <S>\n<S> = inner(<number>)",
    "match <tuple>:\n    case (0, _): <S> = 1\n    case (p0, p1) if p0 > p1: s2 = p1",
    "match <number>:\n    case int(): note(1)\n    case 2.0 | 0.5: <S> = <number>",
]
LOOPS = [
    *["for <S> in <numbers>:"] * 3, "for i2 in range(i0 + 3):", "for _ in range(20):",
    "for i2, <S> in enumerate(<numbers>):", "for <S>, <S> in zip(<numbers>, <numbers>):",
    "for _, <S> in <D>.items():", "for <L> in rows[:3]:", "for <B> in (box, other):",
    "for <S> in itertools.islice(<L>, 6):",
]
# fmt: on

OBJECTS = Family(
    body=statements(FORMS, STATEMENTS, LOOPS, "<number>, <list>"),
    inputs={
        **NUMBERS,
        "MODE": "<mode>",
        "xs": "[<scalar>, <scalar>]<more_items>",
        "ys": "<other_list>",
        "rows": "[<other_list>, <other_list>]",
        "d": "{'a': <scalar>, 'b': <scalar>}",
        "e": "<other_dict>",
        "t": "(<scalar>, <scalar>)",
        "box": "<box>(<scalar>)",
        "other": "<other_box>",
    },
    opening={
        "s2": "1.5",
        "i2": "2",
        "zs": "[1, 2.5]",
        "g": "{'a': 1}",
        "bag": "{1}",
        "it": "iter((1, 2.0))",
        "inner": "lambda p: p + s2",
    },
    results=("s0", "s1", "s2", "i2", "xs", "ys", "zs", "d", "g", "t", "other", "bag", "late"),
)
