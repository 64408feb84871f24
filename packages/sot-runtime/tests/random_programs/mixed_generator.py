"""Programs that mix arrays, scalars, containers and control flow.

Each name holds one sort of value, so that most programs run to their end: `v*` are vectors of one
length, `m*` square matrices of that size, `s*` scalars of any class, and `i*` Python ints. Nothing
squares an int, and every loop is bounded, so that all programs are quick.
"""

from control_flow import statements
from grammar import Family
from input_generator import NUMBERS

# fmt: off
FORMS = {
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
    "scalar": (["<S>", "<S>", "<S>", "<number>", "<V>[<at>]", "<V>[<at>]", "<I>", "SCALE"], [
        "HELPER(<scalar>)", "RNG.random()", "RNG.integers(5)", "note(<scalar>)",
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
    "view": (["<V>", "<V>", "<V>", "<V>", "box.v", "WEIGHTS"], [
        "<view>[::-1]", "<view>[:]", "<grid>[<at>]", "<grid>[:, <at>]", "table['v']",
        "(<view> if <test> else <view>)", "np.asarray(<view>)", "bump(<view>, <at>, 1)",
        "<view>.reshape(-1)", "<view>.ravel()",
    ]),
    "order": (["np.arange(n)[::-1]", "(np.arange(n) // 2)"], [
        "np.argsort(<vector>)", "(<order> - <I>)", "<order>[<order>]",
    ]),
    "grid": (["<M>"], ["<grid>.T", "<grid>[::-1]", "<grid>[:, ::-1]", "<grid>[...]"]),
    "vector": (["<view>"], [
        "HELPER(<vector>)", "RNG.normal(size=n)", "(<vector> <op> SCALE)",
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
    "print(<scalar>)", "print(len(seen), box.s, TOTAL, <V>[0])", "<V> = shout(<vector>)",
    "<S> = shout(<scalar>) + <scalar>", "note(<scalar>)", "WEIGHTS[<at>] = <scalar>",
]
LOOPS = [
    *["for <I> in range(n):", "for <I> in range(<I> % 4):", "for _ in range(3):"] * 2,
    "for <I> in range(n - 1, 0, -2):", "for <S> in <vector>:", "for <V> in <grid>:",
    "for <I>, <S> in enumerate(<view>):", "for <S>, <S> in zip(<view>, items[:3]):",
    "for <S> in (<scalar>, <scalar>):", "for <V> in [<vector>, <vector>]:", "for <S> in seen[:4]:",
    "for <S> in halves(<V>, 3):", "for <S> in reversed(<view>):",
]
# fmt: on

MIXED = Family(
    body=statements(FORMS, STATEMENTS, LOOPS, "<scalar>, <view>"),
    inputs={
        "size": "<size>",
        "m0": "array((size, size), <how>)",
        "v0": "<first_vector>",
        "v1": "<other_vector>",
        "WEIGHTS": "<other_vector>",
        **NUMBERS,
        "items": "[<scalar>, <scalar>]<more_items>",
        "table": "{'a': <scalar>, 'b': <scalar>, 'v': <other_vector>}",
        "box": "<box>(<scalar>, <other_vector>)",
    },
    opening={
        "n": "len(v0)",
        "v2": "v1",
        "m1": "m0",
        "s2": "1.5",
        "i2": "2",
        "seen": "[]",
        "notes": "{}",
    },
    results=("v0", "v1", "v2", "m1", "s0", "s1", "s2", "i0", "i2", "seen", "notes", "box", "late"),
)
