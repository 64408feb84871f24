"""Seeded random array statements on grids, for the arguments of `program_generator`.

They are of the kinds that fuse, chain or go to native routines: stencils, row-wise steps, masks,
gathers and small products, mostly repeated in a loop. `u`, `w` and `m0` are n by n, `r` and `v0`
have length n, and `p` and `q` are 3 by 3 and 3 long.
"""

import random
import re

from program_generator import PARAMETERS

# `<sort>` expands to one of the sort's forms. The first list of each holds those that end quickly.
# fmt: off
FORMS = {
    "G": (["u", "w", "u", "w", "m0"], []),
    "R": (["r", "v0", "v1"], []),
    "op": (["+", "-", "*", "+", "-", "/"], []),
    "axis": (["0", "1", "-1"], []),
    "part": (["1:-1", "2:", ":-2", "1:-1", "-2:0:-1"], []),
    "third": ([":3", "-3:", "0:5:2", "2::-1"], []),
    "dtype": (["np.float64", "np.float32", "np.int32", "np.uint8", "np.int64", "np.int16"], []),
    "reduce": (["sum", "sum", "max", "min", "mean", "var"], []),
    "number": (["0.25", "2", "s0", "step", "-1.5"], [
        "<grid>.<reduce>()", "<R>[step]", "(<q> @ <q>)", "<row>.<reduce>()", "<G>[<mask>].sum()",
        "np.count_nonzero(<mask>)", "(<G>[step, :step] @ <G>[:step, 1])",
        "np.argmax(<row>)", "1e200",
    ]),
    "mask": (["(<G> > 0)", "(<G> < <G>.T)"], [
        "(<grid> > <number>)", "(<mask> & <mask>)", "(~<mask>)", "np.roll(<mask>, 1, <axis>)",
    ]),
    "picks": (["order", "order[::-1]", "(order // 2)"], ["(order - i0)", "<G>.argmax(<axis>)"]),
    "inner": (["<G>[<part>, <part>]"], [
        "(<inner> <op> <inner>)", "(<inner> + <inner> + <inner>)", "(<number> * <inner>)",
        "<grid>[<part>, <part>]", "<G>.T[<part>, <part>]", "(<inner> * <R>[<part>])",
        "np.diff(<G>, 2, 0)[:, <part>]", "np.maximum(<inner>, <inner>)",
        "np.lib.stride_tricks.sliding_window_view(<G>, (3, 3)).<reduce>(axis=(2, 3))",
    ]),
    "grid": (["<G>", "<G>", "<G>.T", "<G>[::-1]"], [
        "(<grid> <op> <grid>)", "(<grid> <op> <grid>)", "(<grid> <op> <number>)",
        "(<grid> <op> <row>)", "(<row>[:, None] <op> <grid>)", "np.roll(<grid>, 1, <axis>)",
        "np.roll(<grid>, (i0, -1), (0, 1))", "np.where(<mask>, <grid>, <number>)", "(<grid> ** 2)",
        "(<grid> - <grid>.<reduce>(<axis>, keepdims=True))", "np.exp(-abs(<grid>))",
        "np.sin(<grid>)",
        "(<G> / <G>.sum(<axis>, keepdims=True))", "np.pad(<inner>, 1)", "np.sqrt(abs(<grid>))",
        "np.pad(<grid>, 1, mode='edge')[2:, 1:-1]", "np.pad(<grid>, 1, mode='wrap')[:-2, 2:]",
        "np.concatenate([<grid>[1:], <grid>[:1]])", "np.hstack([<G>[:, -1:], <grid>[:, :-1]])",
        "<grid>[<picks>]", "<grid>[:, <picks>]", "<grid>.astype(<dtype>)", "(<mask> * <grid>)",
        "np.outer(<row>, <row>)", "np.cumsum(<grid>, <axis>)", "np.clip(<grid>, -2, 2)",
        "(<G>[:, None, :3] - <G>[None, :, :3]).<reduce>(-1)", "np.stack([<grid>, <grid>]).sum(0)",
        "(<G>[:, <third>] @ <G>[<third>])", "np.sort(<grid>, <axis>)", "(<grid> % 3)",
    ]),
    "row": (["<R>", "<G>[step]", "<G>[:, -1]"], [
        "<grid>.<reduce>(<axis>)", "<grid>.<reduce>(<axis>)", "(<row> <op> <row>)",
        "<row>[<picks>]",
        "(<row> <op> <number>)", "(<grid> @ <row>)", "<grid>[<picks>, <picks>]", "np.tanh(<row>)",
        "np.bincount(order // 2, <row>, n)", "<mask>.sum(<axis>)", "np.roll(<row>, step)",
        "np.einsum('ij,ij->i', <grid>, <grid>)", "np.linalg.norm(<grid>, axis=<axis>)",
        "(<G>[:, <third>] @ <q>)", "<grid>.argmin(<axis>)",
    ]),
    "p": (["p", "p.T", "<G>[<third>, <third>]"], [
        "(<p> @ <p>)", "(<p> <op> <p>)", "np.outer(<q>, <q>)", "(<p> * <number>)", "np.eye(3)",
    ]),
    "q": (["q", "<R>[<third>]", "p[1]"], [
        "(<p> @ <q>)", "np.dot(<q>, <p>)", "(<q> <op> <q>)", "np.cross(<q>, <q>)",
        "<p>.sum(<axis>)",
        "np.array([<number>, q[0], 1.0])", "np.linalg.solve(<p> + 9 * np.eye(3), <q>)",
    ]),
}
STATEMENTS = [
    *["<G>[<part>, <part>] = <inner>", "u = <grid>", "w = <grid>"] * 3, "r = <row>", "r = <row>",
    "<G>[<part>, <part>] += <inner>", "<G> <op>= <grid>", "<G>[...] = <grid>", "u, w = w, u",
    "<G>[0] = <row>", "<G>[:, -1] = <G>[:, -2]", "<G>[::2, 1::2] *= <number>", "<R> += <row>",
    "<G>[<mask>] = <number>", "chosen = <mask>; u[chosen] = u[chosen] * 2 + <G>[chosen]",
    "<G>[<picks>] = <grid>", "<G>[<picks>, <picks>] += <row>", "np.add.at(r, <picks>, <row>)",
    "<G>[step + 1 :] -= np.outer(<G>[step + 1 :, step], <G>[step])", "s0 = <number>", "p = <p>",
    "q = <q>", "<R>[<third>] = <q>", "<G>[<third>, <third>] -= <p>", "items.append(<row>)",
    "np.multiply(<grid>, <grid>, out=<G>)", "u = np.exp(u - u.max(1, keepdims=True))",
]
OPENING = [
    "n = len(v0)", "step, order, r = 1, np.arange(n) * 7 % n, v0 * 1.0",
    "u, w = m0 * 0.5, np.outer(v0, v1) + 0.5", "p, q = u[:3, :3].copy(), r[:3].copy()",
    "table['u'], table['w'] = u, w",
]
# fmt: on


def grid_program(seed):
    """The source of a function `f`, to follow `PRELUDE`."""
    rng = random.Random(f"grids {seed}")

    def expand(form, depth):
        def choose(match):
            short, long = FORMS[match[1]]
            goes_deeper = depth > 0 and long and rng.random() < 0.7
            return expand(rng.choice(long if goes_deeper else short), depth - 1)

        return re.sub(r"<(\w+)>", choose, form)

    body = [expand(rng.choice(STATEMENTS), rng.randint(1, 3)) for _ in range(rng.randint(2, 5))]
    if rng.random() < 0.6:
        body = ["for step in range(n % 3 + 2):", *(f"    {line}" for line in body)]
    results = [name for name in ("u", "w", "r", "p", "q", "s0") if rng.random() < 0.6]
    lines = [f"    {line}" for line in (*OPENING, *body, f"return [{', '.join(results)}]")]
    return "\n".join([f"def f({PARAMETERS}):", *lines, "SIZES = [6, 19, 45, 130, 210]\n"])
