"""Array statements on grids.

They are of the kinds that fuse, chain or go to native routines: stencils, row-wise steps, masks,
gathers and small products, mostly repeated in a loop. `u`, `w` and `m0` are n by n, `r` and `v0`
have length n, and `p` and `q` are 3 by 3 and 3 long.
"""

from grammar import Family, Grammar
from hypothesis import strategies as st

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
# fmt: on

_GRAMMAR = Grammar(
    FORMS
    | {
        "simple": (STATEMENTS, []),
        "statement": (
            ["<simple>", "<simple>", "for step in range(n % 3 + 2):\n    <simple>\n    <simple>"],
            [],
        ),
    },
    odds=70,
    depths={"simple": 3},
)
GRIDS = Family(
    body=st.lists(_GRAMMAR.text("<statement>", 0), min_size=1, max_size=2),
    inputs={
        "size": "<grid_size>",
        "m0": "array((size, size), <how>)",
        "v0": "<first_vector>",
        "v1": "<other_vector>",
        "u": "array((size, size), <usual_how>)",
        "w": "<other_grid>",
        "r": "array(size, <usual_how>)",
        "p": "array((3, 3), <usual_how>)",
        "q": "array(3, <usual_how>)",
        "order": "np.arange(size) * 7 % size",
        "n": "size",
        "s0": "<scalar>",
        "i0": "integer()",
        "items": "[]",
    },
    opening={"step": "1"},
    results=("u", "w", "r", "p", "q", "s0"),
)
