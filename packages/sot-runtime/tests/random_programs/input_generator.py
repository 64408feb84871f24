"""The forms of a program's inputs. They call `array` and `number` of `program_prelude`."""

from grammar import Grammar

# fmt: off
_FORMS = {
    "size": (["3", "4", "5", "8", "17", "20", "33", "70"], ["0", "1", "2", "2", "16", "64"]),
    "loop_size": (["5", "18", "27", "33", "40"], ["0", "1", "2", "16", "65"]),
    "grid_size": (["6", "19", "45", "19", "45"], ["130", "210"]),
    "dtype": (["'f8'"] * 5 + ["'f4'", "'f4'", "'i8'", "'i8'", "'i4'", "'u1'", "'?'"], [
        "'i1'", "'i2'", "'u2'", "'u4'", "'u8'", "'q'", "'f2'", "'c16'", "'c16'", "'c8'",
    ]),
    "layout": (["'C'", "'C'", "'C'", "'owned'", "'F'", "'strided'", "'reversed'"], [
        "'F'", "'permuted'", "'permuted'", "'strided'", "'frozen'", "'repeated'", "'swapped'",
    ]),
    "values": (["'real'", "'real'", "'whole'"], ["'extreme'"]),
    "how": (["<dtype>, <layout>, <values>"], []),
    "usual_how": (["'f8'"], ["<how>"]),
    "first_vector": (["array(size, <how>)"] * 8 + ["m0[-1] if size else array(0)"], []),
    "other_vector": (["array(size, <how>)"] * 5 + ["v0", "shifted(v0)"], [
        "array(size, <how>)", "v0[:]", "v0[::-1]", "shifted(v0)", "array(size + 1)", "array(1)",
    ]),
    "other_grid": (["array((size, size), <usual_how>)"], ["u", "u.T", "shifted(u)", "u[::-1]"]),
    "scalar": (["number()"] * 5 + ["number(int)", "number(int)", "number(np.float64)"], [
        "number(np.float32)", "number(np.int64)", "number(np.int8)", "number(bool)", "math.inf",
        "number(np.float64)", "math.nan", "-0.0", "1e308", "2**53 + 1", "np.uint8(200)",
        "number(np.bool_)", "np.uint64(3)", "array(())", "number(np.float16)", "number() + 2j",
    ]),
    "large_int": (["integer(0, 4)", "integer(-3, 8)"], ["2**62", "-(2**63)", "2**64", "True"]),
    "flag": (["False", "True"], []),
    "more_items": ([""], [" + [number()]", " * 20", "[:0]"]),
    "other_list": (["[<scalar>, <scalar>]<more_items>", "[number(), number()]", "xs"], []),
    "other_dict": (["{'b': <scalar>, 'a': <scalar>}", "{'a': number(), 1: 2}", "d"], ["{}"]),
    "box": (["Box"], ["Crate"]),
    "other_box": (["<box>(<scalar>)", "box"], []),
    "mode": (["'a'", "'b'"], ["'c'"]),
    "helper": (["abs", "scaler(number())", "scaler(2)", "note", "lambda e: e - 1"], []),
    "errors": (["'warn'"], ["'under'", "'ignore'", "'raise'", "'error'"]),
    "exits": (["'rare'"], ["'often'"]),
    "length": (["3", "2", "4", "5", "7", "17", "20"], ["0", "1", "1", "33", "130"]),
    "shape": (["(<length>,)", "(<length>, <length>)", "(<length>, <length>)"], [
        "(<length>, 3, <length>)", "(2, <length>, <length>)", "(4, 4)", "(18, 18)", "()",
        "(2, 1, 3, <length>)", "(9000,)",
    ]),
    "like_a": (["array(shape, <how>)"] * 3 + ["array(shape[-1:], <how>)"], [
        "a", "shifted(a)", "np.flip(a)", "array((*shape[:-1], 1), <how>)", "array((), <how>)",
        "array(shape, a.dtype)",
    ]),
}
# fmt: on

INPUTS = Grammar(_FORMS, odds=22)
NUMBERS = {
    "s0": "<scalar>",
    "s1": "<scalar>",
    "i0": "integer()",
    "i1": "<large_int>",
    "flag": "<flag>",
    "SCALE": "<scalar>",
    "HELPER": "<helper>",
}
# NumPy's error state, and whether a side exit is compiled from its first use.
SETTINGS = {"ERRORS": "<errors>", "EXITS": "<exits>"}
