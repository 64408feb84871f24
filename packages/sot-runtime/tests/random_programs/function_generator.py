"""NumPy's functions and their options, on arrays of any rank, size, dtype and layout.

`b` and `c` mostly broadcast to the shape of `a`. `mask` has that shape, and `picks` holds positions
along its first axis.
"""

from grammar import Family, Grammar
from hypothesis import strategies as st
from input_generator import NUMBERS


def _each(form, names):
    return [form.replace("NAME", name) for name in names.split()]


# fmt: off
FORMS = {
    "A": (["a", "a", "b", "c"], []),
    "axis": (["0", "-1", "0", "-1", "1"], []),
    "axes": (["<axis>", "<axis>", "None"], ["(0, -1)", "()", "i0"]),
    "dtype": ([
        "np.float64", "np.float32", "np.int64", "np.int32", "np.uint8", "bool", "np.int8", "float",
        "np.uint64", "np.int16", "np.uint32", "complex", "np.float16", "b.dtype",
    ], []),
    "small": (["1", "2", "0", "-1", "3", "i0"], []),
    "count": (["1", "2", "2", "3", "0", "abs(i0)"], []),
    "number": (["2", "s0", "0.5", "0", "-1", "i0", "s0", "SCALE"], [
        "300", "-0.0", "1e300", "True", "np.nan", "np.inf", "i1", "np.float32(0.1)", "np.int8(-3)",
        "3", "-2.5", "2**40", "np.uint64(7)", "1j", "<x>.sum()", "<A>.flat[0]", "<flat>[-1]",
    ]),
    "y": (["<x>", "<x>", "<number>"], []),
    "op": (["+", "-", "*", "/"], ["//", "%", "**", "&", "|", "^", "<<", ">>"]),
    "cmp": (["<", "<=", ">", ">=", "==", "!="], []),
    # NumPy 2.4 itself writes the last three wrongly into a strided array of bools.
    "unary": (["<storing_unary>"] * 34 + ["isnan", "isinf", "isfinite"], []),
    "storing_unary": ([
        "negative", "abs", "sqrt", "square", "sign", "floor", "ceil", "rint", "trunc", "exp", "log",
        "sin", "cos", "tanh", "reciprocal", "logical_not", "invert",
        "conj", "fabs", "deg2rad", "positive", "log1p", "bitwise_count", "arccos", "cbrt", "real",
        "imag", "fix", "sinc", "nan_to_num", "isneginf", "round", "spacing", "degrees",
    ], []),
    "binary": ([
        "add", "subtract", "multiply", "divide", "maximum", "minimum", "floor_divide", "remainder",
        "fmod", "power", "hypot", "logical_and", "logical_xor", "less", "equal", "gcd", "lcm",
        "heaviside", "left_shift", "right_shift", "bitwise_xor", "fmax", "logaddexp", "float_power",
    ], []),
    "folding": ([
        "add", "multiply", "maximum", "minimum", "logical_or", "bitwise_and", "subtract",
    ], []),
    "method": (["sum", "max", "min", "mean", "prod", "any", "all", "std", "var"], []),
    "reduction": (["<method>"], [
        "nansum", "nanmax", "nanmin", "nanmean", "nanstd", "nanprod", "ptp", "median",
        "count_nonzero", "average", "linalg.norm", "nanvar",
    ]),
    "keep": (["", "", ", keepdims=True"], []),
    "order": (["'C'", "'F'", "'K'", "'A'"], []),
    "slice": ([":", "1:", ":-1", "::-1", "::2", "1:-1"], [
        "i0:", ":i0", "<small>:<small>", "::i0 or 2", "-2::-2", "i1:", "5:1:-1", "i0:i1:3",
    ]),
    "index": (["<slice>", "<small>", "..., <slice>", "mask", "picks"], [
        "<slice>, <slice>", "..., <small>", "None", "..., None", "<slice>, None", "picks, ...",
        "<slice>, <small>", "<small>, <slice>", "picks, <small>", "picks, picks % 2", "[0, -1]",
        ":, picks % 2", "picks[:, None]", "picks, None, <slice>", "...", "()", "<test>",
        "picks - 1",
        "<slice>, [0, 0]", "picks[:, None], [0, -1]", "0, ..., picks % 2", "mask.any(-1)", "flag",
        "..., mask.any(0)", "np.nonzero(mask)", "picks.astype(np.uint8)", "np.int8(1)",
    ]),
    "test": (["mask", "(<A> <cmp> <number>)"], [
        "(<x> <cmp> <y>)", "(<test> & <test>)", "(~<test>)", "np.isclose(<x>, <y>)",
    ]),
    "flat": (["<A>.ravel()"], [
        "<x>.ravel()", "<x>.flatten()", "<x>.reshape(-1)", "<A>[mask]", "<x>.ravel(<order>)",
        "np.arange(<count>, 9, np.real(<number>) % 3 + 1)",
        "np.linspace(<number>, <number>, <count>)",
    ]),
    "view": (["<A>"], [
        "<A>", "<view>[<slice>]", "<view>[..., <slice>]", "<view>.T", "np.flip(<view>, <axes>)",
        "<view>.real", "<view>.reshape(-1)", "<view>[None]", "np.asarray(<view>)",
    ]),
    "pad": (["", ", mode='edge'", ", mode='wrap'", ", mode='reflect'", ", mode='symmetric'",
             ", constant_values=<number>", ", mode='maximum'", ", mode='mean'"], []),
    "x": (["<A>", "<A>", "<view>"], ["<arithmetic>", *["<value>"] * 8]),
    "arithmetic": ([
        *["(<x> <op> <y>)", "(<y> <op> <x>)", "np.<unary>(<x>)", "np.<binary>(<y>, <y>)"] * 3,
        "<x>.astype(<dtype>)", "<x>.astype(<dtype>)", "<test>", "np.where(<test>, <y>, <y>)",
        "np.clip(<x>, <y>, <y>)", "<x>.clip(max=<y>)", "np.round(<x>, <small>)", "(-<x>)",
        "np.<binary>(<x>, <y>, dtype=<dtype>)", "np.divmod(<x>, <y>)[<axis>]", "abs(<x>)",
        "np.modf(<x>)[<axis>]", "np.ldexp(<x>, <small>)", "np.copysign(<x>, <small>)", "(~<x>)",
        "np.select([<test>, <test>], [<x>, <x>], <number>)", "np.polyval([1, <number>, 2], <x>)",
        "np.nan_to_num(<x>, nan=<number>, posinf=9)", "<dtype>(<y>)", "(<x> ** <small>)",
        "np.<binary>.outer(<flat>[:5], <flat>[:4])", "(<x> <op> [<number>])", "(<x> ** 0.5)",
    ], []),
    "reduced": ([
        *["<x>.<method>(<axes><keep>)", "np.<reduction>(<x>, axis=<axes><keep>)"] * 3,
        "<x>.<method>()", "<x>.sum(<axes>, dtype=<dtype>)", "<x>.mean(<axes>, dtype=<dtype>)",
        "<A>.<method>(<axes>, where=mask)", "<x>.max(<axes>, initial=<number>)",
        "<A>.sum(<axes>, where=mask, initial=<number>)", "<x>.var(<axes>, ddof=<count>)",
        *_each("np.NAME(<x>, <axis><keep>)", "argmax argmin nanargmax"), "<x>.argmax()",
        *_each("np.NAME(<x>, <axis>)", "cumsum cumprod nancumsum sort"), "<x>.cumsum()",
        "np.cumsum(<x>, <axis>, <dtype>)", "np.<folding>.reduce(<x>, <axes>)",
        "np.trace(<x>, <small>)",
        "np.<folding>.accumulate(<x>, <axis>)", "np.<folding>.reduceat(<flat>, picks)",
        "np.average(<A>, <axis>, weights=<A>)", "np.linalg.norm(<x>, <small>, <axis>)",
        "np.trapezoid(<x>, dx=<number>, axis=<axis>)", "np.argsort(<x>, <axis>, kind='stable')",
        "np.cumulative_sum(<x>, axis=<axis>, include_initial=True)", "np.array_equal(<x>, <x>)",
        "np.allclose(<x>, <y>)",
    ], []),
    "arranged": ([
        *["<A>[<index>]"] * 5, "<x>[<index>]", "<x>[<index>]", "<x>.copy(<order>)",
        *_each("np.NAME([<x>, <x>])", "concatenate stack hstack vstack dstack column_stack array"),
        *_each("np.NAME(<x>)", "squeeze atleast_1d atleast_2d atleast_3d ascontiguousarray copy"),
        *_each("np.NAME(<x>)", "asfortranarray fliplr ones_like zeros_like array matrix_transpose"),
        *_each("np.NAME(<x>, <small>)", "diag diagonal tril triu rot90 roll expand_dims"),
        "np.concatenate((<x>, <x>), <axes>)", "np.stack((<x>, <x>), <axis>)", "np.append(<x>, <y>)",
        "np.roll(<x>, <small>, <axes>)", "np.repeat(<x>, <count>, <axis>)", "np.tile(<x>, <count>)",
        "np.repeat(<A>, picks % 3, 0)", "np.tile(<x>, (2, <count>))", "np.pad(<x>, <count><pad>)",
        "np.pad(<x>, (<count>, <count>)<pad>)", "np.moveaxis(<x>, <axis>, <axis>)",
        "<x>.swapaxes(<axis>, <axis>)", "<x>.reshape(<count>, -1)", "<x>.reshape(a.shape[::-1])",
        "<x>.reshape(-1, 1, order=<order>)", "np.broadcast_to(<y>, a.shape)", "<flat>",
        "np.array_split(<x>, <count>, <axis>)[-1]", "np.split(<x>, [<small>], <axis>)[<axis>]",
        "np.full_like(<x>, <number>)", "np.full(a.shape, <y>, <dtype>)", "np.asarray(<x>, <dtype>)",
        "np.zeros_like(<x>, <dtype>, <order>)", "np.eye(<count>, 3, <small>, <dtype>)",
        "<x>.astype(<dtype>, order=<order>, copy=False)", "np.block([<x>, <x>])",
        "np.meshgrid(<flat>[:4], <flat>[:3])[<axis>]", "picks.view(np.uint64)",
        "np.lib.stride_tricks.sliding_window_view(<x>, <count>, <axis>)",
    ], []),
    "other": ([
        *_each("np.NAME(<x>, <x>.T)", "dot matmul"),
        *_each("np.NAME(<A>, <A>)", "inner vdot cross"),
        "(<flat> @ <flat>)", "np.outer(<flat>[:9], <flat>[:20])", "np.kron(<flat>[:3], <A>)",
        "np.tensordot(<A>, <A>, (0, 0))", "np.einsum('...i,...i', <x>, <x>)",
        "np.einsum('ij,kj->ik', <A>, <A>)", "np.einsum('ij->j', <x>)",
        "np.diff(<x>, <count>, <axis>)",
        "np.diff(<x>, axis=<axis>, prepend=<number>)", "np.gradient(<x>, <number>, axis=<axis>)",
        "np.ediff1d(<x>)", "np.take(<x>, picks, <axis>)",
        "np.take(<x>, picks + <small>, mode='clip')",
        "np.take(<x>, picks * <small>, 0, mode='wrap')", "np.compress(mask.ravel(), <x>)",
        "np.take_along_axis(<A>, mask.astype(int), <axis>)", "np.unique(<x>)",
        *_each("np.NAME(<x>)", "flatnonzero argwhere"), "np.nonzero(<x>)[<axis>]",
        "np.searchsorted(np.sort(<flat>), <y>)", "np.digitize(<x>, [-1, 0, 2.5], flag)",
        "np.searchsorted(np.sort(<flat>), <y>, 'right')", "np.bincount(picks, minlength=<count>)",
        "np.bincount(picks, <flat>[: len(picks)])", "np.interp(<y>, [0, 1, 4], [<number>, 2, -1])",
        "np.histogram(<x>, <count>, (-2, 5))[<axis>]", "np.histogram(<x>, 4)[<axis>]",
        "np.convolve(<flat>, <flat>[:3], 'same')", "np.correlate(<flat>, <flat>[:<count>], 'full')",
        "np.fft.rfft(<x>, axis=<axis>)", "np.fft.ifft(<x>, <count>)", "np.linalg.det(<x>)",
        "np.linalg.matrix_power(<x>, <count>)", "np.unravel_index(picks, a.shape)[-1]",
        "np.apply_along_axis(HELPER, <axis>, <x>)", "np.array([<number>, <number>])",
    ], []),
    "statement": ([
        *["r = <value>"] * 12, "c = <value>", "c = <value>", "<view>[<index>] = <number>",
        "<A>[<index>] = <x>[<index>]", "<A>[<index>] <op>= <number>", "<A> <op>= <y>",
        "<A> <op>= <y>",
        "<view>[...] = <y>", "np.<binary>(<y>, <y>, out=<view>)",
        "np.<storing_unary>(<x>, <view>)",
        "np.<binary>(<y>, <y>, out=<A>, where=mask, casting='unsafe')", "<view>.fill(<number>)",
        "np.<folding>.at(<A>, picks, <number>)", "np.putmask(<A>, mask, <y>)",
        "a[mask] = <x>[mask]",
        "np.copyto(<view>, <y>, 'unsafe', <test>)", "np.fill_diagonal(<A>, <number>)",
        "np.put_along_axis(a, mask.astype(int), <y>, <axis>)", "a[picks] <op>= <x>[picks]",
        "<x>.<method>(0, out=<A>[0, ...])", "np.cumsum(a[None] * s0, <axis>, out=a[None])",
        "np.clip(<x>, <y>, <y>, out=<A>)", "np.take(<x>, picks, 0, out=<A>[:len(picks)])",
        "for _ in range(abs(i0) + 1):\n    c = <arithmetic>", "r = [e for e in <x>[:3]]",
        "r = <x>.shape, <x>.size, <x>.dtype, len(<x>)", "r = <flat>[<small>] <op> <number>",
        "r = np.<unary>(<flat>[0]), np.<binary>(<flat>[-1], <number>)", "r = <flat>[0].item()",
        "<A> <op>= <y>\n<header>\nr = <A> <op> <y>", "r = <A>[...]\n<header>\n<A>[...] = <number>",
        "<view>.flat[<small>] = <number>", "<view>.sort(<axis>, 'stable')", "r = <question>",
    ], []),
    "header": ([
        "<A>.flags.writeable = False", "<A>.setflags(write=flag)", "<A>.real = <number>",
        "<A>.byteswap(True)", "<A>.put(0, <number>)",
    ], []),
    "question": ([
        "np.shares_memory(<x>, a)", "<view>.flags.c_contiguous", "<x> is <A>",
        "<x>.flags.writeable", "np.result_type(<y>, <y>)", "type(<y>).__name__", "bool(<x>)",
    ], []),
    "value": (["<arithmetic>", "<reduced>", "<arranged>", "<other>"], []),
}
# fmt: on

_GRAMMAR = Grammar(FORMS, odds=30)
FUNCTIONS = Family(
    body=st.lists(_GRAMMAR.text("<statement>", 6), min_size=1, max_size=2),
    inputs={
        "shape": "<shape>",
        "a": "array(shape, <how>)",
        "b": "<like_a>",
        "c": "<like_a>",
        "mask": "array(shape, '?', <layout>)",
        "picks": "DATA.integers(max([*shape, 1][0], 1), size=[*shape, 1][0])",
        **NUMBERS,
    },
    opening={"r": "None"},
    results=("r", "c"),
)
