"""Each operation against NumPy, on the values at which its dtype misbehaves."""

import ctypes
import itertools

import numpy as np
import pytest
from kernel_harness import DTYPES, Group, RefusedError, assert_same, check, edge_values

from sot_infermeta import all_ops
from sot_runtime._lower.kernels import NATIVE_DTYPES, can_cast, emit_op, find_loop, llvm_type
from sot_runtime._lower.llvm import FunctionText, compile_module

UFUNCS = sorted(
    {op.ufunc for op in all_ops() if op.ufunc and not op.ufunc.signature}, key=lambda u: u.__name__
)


def loops_of(ufunc):
    """The operand and result dtypes of each of its native loops."""
    for types in dict.fromkeys(types.replace("->", "") for types in ufunc.types):
        if set(types) <= set("?bBhHiIlLfd") or types in ("qQ?", "Qq?"):
            *operands, result = map(np.dtype, types)
            yield operands, result


def all_pairs(dtypes):
    return [grid.ravel() for grid in np.meshgrid(*map(edge_values, dtypes))]


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_vector_code_matches_numpy(ufunc):
    for dtypes, _ in loops_of(ufunc):
        operands = all_pairs(dtypes)
        if ufunc is np.power and dtypes[0].kind == "i":
            operands[1] = np.maximum(operands[1], 0)
        if ufunc in (np.fmax, np.fmin):  # between two zeros, NumPy's choice varies by position
            operands = [x + x.dtype.type(0) for x in operands]
        check(ufunc, *operands)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_match_numpy(source):
    targets = [target for target in DTYPES if can_cast(source, target)]
    assert np.dtype(np.float32) in targets
    check(lambda x: tuple(x.astype(target) for target in targets), edge_values(source))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_where_takes_any_condition_and_scalars(dtype):
    condition, a = all_pairs([dtype, dtype])
    check(np.where, condition, a, a[::-1])
    check(np.where, condition.astype(bool), a[-1], a)


@pytest.mark.parametrize("exponent", [2.0, 0.5, -1.0, 0.0, 1.0, 3.0, 1.7])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_power_takes_numpys_paths_for_one_exponent(exponent, dtype, rng):
    x = np.concatenate([edge_values(np.dtype(dtype)), rng.random(500).astype(dtype)])
    check(np.power, x, x.dtype.type(exponent))
    check(np.power, x, np.array([exponent], dtype))
    for length in (300, 9000):
        check(np.power, np.resize(x, (3, length)), np.full((3, 1), exponent, dtype))


@pytest.mark.parametrize("ufunc", [np.exp, np.log, np.sin, np.tanh])
def test_reversed_arrays_round_as_in_numpy(ufunc, rng):
    check(ufunc, rng.random(5000)[::-1])
    check(ufunc, rng.random((50, 300))[::-1, ::-1])
    for length in (300, 9000):
        check(ufunc, rng.random((4, length))[:, ::-1])


def test_negative_integer_exponent_refuses_before_writing(threads):
    def raise_in_place(x, exponents):
        x **= exponents

    x, exponents = np.full(100_000, 3), np.full(100_000, 2)
    group = Group(raise_in_place, x, exponents)
    exponents[-1] = -1
    with pytest.raises(RefusedError):
        group(x, exponents)
    assert (x == 3).all()
    exponents[-1] = 2
    group(x, exponents)
    assert (x == 9).all()


def test_long_long_is_native_too():
    x = np.arange(-20, 20, dtype="q")
    check(lambda a: (a // 3, a * a), x)


def test_bools_are_true_whatever_their_byte():
    x = np.arange(200, dtype=np.uint8).view(bool)
    check(lambda a: (~a, a.astype(np.int32)), x)


def scalar_function(name, op, dtypes, result):
    """A function that applies width-1 code to element `i` of its arrays, or None."""
    out, operands = FunctionText(), []

    def element(array, dtype):
        stored = "i8" if dtype.kind == "b" else llvm_type(dtype)
        return stored, out.value(f"getelementptr {stored}, ptr {array}, i64 %i")

    for array, dtype in zip(("%a", "%b"), dtypes, strict=False):
        stored, address = element(array, dtype)
        value = out.value(f"load {stored}, ptr {address}")
        operands.append(out.value(f"trunc i8 {value} to i1") if dtype.kind == "b" else value)
    value = emit_op(out, op, dtypes, result, operands, 1)
    if value is None:
        return None
    if result.kind == "b":
        value = out.value(f"zext i1 {value} to i8")
    stored, address = element("%result", result)
    out.line(f"store {stored} {value}, ptr {address}")
    out.line("ret void")
    return out.render(f"define void @{name}(i64 %i, ptr %result, ptr %a, ptr %b)"), out.declarations


def test_scalar_code_matches_numpy():
    cases = [(u.__name__, *loop) for u in UFUNCS for loop in loops_of(u)]
    cases = [case for case in cases if case[1][0].char not in "BhHI"]  # like the other integers
    cases += [("cast", [a], b) for a, b in itertools.product(DTYPES, repeat=2)]
    written = {f"f{i}": scalar_function(f"f{i}", *case) for i, case in enumerate(cases)}
    written = {name: text for name, text in written.items() if text}
    declarations = set().union(*(lines for _, lines in written.values()))
    text = "\n".join([*declarations, *(body for body, _ in written.values())])
    module = compile_module(text, list(written), optimize=True)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * 3)
    assert {"add", "remainder", "floor_divide", "cast"} <= {cases[int(n[1:])][0] for n in written}

    for name, address in module.addresses.items():
        op, dtypes, result = cases[int(name[1:])]
        operands = all_pairs(dtypes)
        if op in ("floor_divide", "remainder", "fmod") and result.kind in "iu":
            a, b = operands
            defined = (b != 0) & ~((a == np.iinfo(a.dtype).min) & (b == -1))
            operands = [a[defined], b[defined]]
        if op == "power":
            operands[1] = np.maximum(operands[1], 0)
        with np.errstate(all="ignore"):
            expected = operands[0].astype(result) if op == "cast" else getattr(np, op)(*operands)
        actual, function = np.empty_like(expected), signature(address)
        pointers = [x.ctypes.data for x in (actual, operands[0], operands[-1])]
        for i in range(len(actual)):
            function(i, *pointers)
        assert_same(actual, expected)


def test_find_loop_needs_exact_dtypes():
    f8, i8 = np.dtype("f8"), np.dtype("i8")
    assert find_loop(np.exp, [f8, f8])[0] != find_loop(np.log, [f8, f8])[0]
    assert find_loop(np.matmul, [f8] * 3) is not None
    assert find_loop(np.exp, [i8, f8]) is None
    assert find_loop(np.exp, [f8]) is None
    with pytest.raises(TypeError, match="ufunc"):
        find_loop(len, [f8, f8])


def test_other_dtypes_are_not_native():
    for dtype in map(np.dtype, ["f2", "c16", ">f8", "O"]):
        assert dtype not in NATIVE_DTYPES
    for dtype in map(np.dtype, ["c16", ">f8", "O"]):  # kernels can widen a float16
        assert not can_cast(dtype, np.dtype("f8"))
