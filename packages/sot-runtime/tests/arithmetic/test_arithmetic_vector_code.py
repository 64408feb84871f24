"""Generated vectors against NumPy's loops: the same bits, and in each lane no flag missed."""

import ctypes
import platform

import numpy as np
import pytest
from arithmetic_harness import agree, edges, formula, sample

from sot_runtime._lower.kernels.ops import emit_op, has_vector_code, llvm_type, may_flag
from sot_runtime._lower.llvm import FunctionText, compile_module, converts_halves

WIDTH = 4
X86_FLAGS = {"invalid value": 1, "divide by zero": 4, "overflow": 8, "underflow": 16}
DIVISIONS = ["floor_divide", "remainder", "fmod"]
FAMILIES = {
    "integer-division": (DIVISIONS, ["bb", "BB", "hh", "ii", "II", "ll", "LL"]),
    "float-division": (DIVISIONS, ["ff", "dd"]),
    "scaling": (["radians", "degrees"], "fd"),
    "ldexp": (["ldexp"], ["fi", "di", "dl"]),
    "pairs": (["hypot", "heaviside"], ["ff"]),
    "bits": (["bitwise_count"], "bHlL"),
    "divisors": (["gcd", "lcm"], ["bb", "HH", "ii", "ll", "LL"]),
    "powers": (["power"], ["BB", "LL"]),
    "trigonometry": (["sin", "cos"], "d"),
    "exponentials": (["exp"], "d"),
    "phases": (["exp"], "D"),
    "complex-pairs": (["multiply", "divide", "equal", "not_equal", "logical_xor"], ["FF", "DD"]),
    "complex": (["square", "conjugate", "rint", "isnan", "isinf", "isfinite", "logical_not"], "FD"),
    "half-pairs": (["add", "multiply", "divide", "less", "maximum", "minimum", "fmax"], ["ee"]),
    "half-more": ([*DIVISIONS, "copysign", "heaviside", "hypot", "logical_and", "fmin"], ["ee"]),
    "half": (["sqrt", "rint", "reciprocal", "negative", "absolute", "isinf"], "e"),
    "half-signs": (["sign", "signbit", "positive", "radians", "degrees"], "e"),
}


def edge_values(dtype):
    if dtype.kind == "c":
        info = np.finfo(dtype)
        parts = np.array([0, -0.0, -1.5, info.max, info.tiny, np.inf, np.nan], info.dtype)
        return np.stack(np.meshgrid(parts, parts), axis=-1).view(dtype).ravel()
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.1, 1, 3, 2.0**info.nmant, info.max, info.tiny, info.smallest_subnormal]
        return np.array([sign * n for n in (*sizes, np.inf, np.nan) for sign in (1.0, -1.0)], dtype)
    info = np.iinfo(dtype)
    sizes = [0, 1, 3, 127, 150, 1023, 1075, 2**32, 2**50 - 1, 2**50, info.max, info.min]
    return np.array([n for s in sizes for n in (s, -s) if info.min <= n <= info.max], dtype)


def random_values(rng, dtype, count):
    if dtype.kind == "c":
        return random_values(rng, np.finfo(dtype).dtype, 2 * count).view(dtype)
    words = rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    # Sizes change slowly, so that whole vectors take each path.
    steps = np.repeat(rng.integers(0, 8 * dtype.itemsize, count // 8), 8)
    if dtype.kind != "f":
        return words >> steps.astype(dtype)
    values = rng.standard_normal(count) * 2.0 ** (steps - 4 * dtype.itemsize)
    return np.where(steps % 5 > 1, values, np.round(values) * 0.1).astype(dtype)


def function_text(name, op, dtypes, result):
    """A function of one vector from each array, which returns the flags that it raised."""
    out = FunctionText()
    out.declare("declare i32 @feclearexcept(i32)\ndeclare i32 @fetestexcept(i32)")
    out.value("call i32 @feclearexcept(i32 61) strictfp")
    operands = [
        out.value(f"load <{WIDTH} x {llvm_type(dtype)}>, ptr {array}, align 1")
        for dtype, array in zip(dtypes, ("%a", "%b"), strict=False)
    ]
    value, stored = emit_op(out, op, dtypes, result, operands, WIDTH), llvm_type(result)
    if result.kind == "b":
        value, stored = out.value(f"zext <{WIDTH} x i1> {value} to <{WIDTH} x i8>"), "i8"
    out.line(f"store <{WIDTH} x {stored}> {value}, ptr %result, align 1")
    out.line(f"ret i32 {out.value('call i32 @fetestexcept(i32 61) strictfp')}")
    return out.render(f"define i32 @{name}(ptr %result, ptr %a, ptr %b) strictfp"), out.declarations


def run(address, operands, result_dtype):
    function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(address)
    result = np.empty(len(operands[0]), result_dtype)
    rows = [
        range(x.ctypes.data, x.ctypes.data + x.nbytes, WIDTH * x.itemsize)
        for x in (result, operands[0], operands[-1])
    ]
    return result, list(map(function, *rows))


def bits(array):
    parts = array.view(array.real.dtype)
    parts = np.where(parts != parts, np.nan, parts) if parts.dtype.kind == "f" else parts
    return parts.view(f"u{parts.itemsize}").reshape(len(array), -1)


def numpy_flags(ufunc, operands):
    flags = []

    def note(kind, _):
        flags[-1] |= X86_FLAGS[kind]

    with np.errstate(all="call", call=note):
        for rows in zip(*(x.reshape(-1, WIDTH) for x in operands), strict=True):
            flags.append(0)
            ufunc(*rows)
    return flags


@pytest.mark.parametrize("family", FAMILIES)
def test_vector_code_has_numpys_bits_and_flags(family, count=4000):
    ops, signatures = FAMILIES[family]
    loops = [
        (op, *getattr(np, op).resolve_dtypes((*map(np.dtype, signature), None)))
        for op in ops
        for signature in signatures
    ]
    loops = [(op, dtypes, result) for op, *dtypes, result in loops]
    if not all(has_vector_code(*loop) for loop in loops):
        pytest.skip("this processor or C library leaves some of these to NumPy's loops")
    texts = [function_text(f"f{number}", *loop) for number, loop in enumerate(loops)]
    declarations = set().union(*(lines for _, lines in texts))
    names = [f"f{number}" for number in range(len(loops))]
    text = "\n".join([*sorted(declarations), *(body for body, _ in texts)])
    module, rng = compile_module(text, names, optimize=False), np.random.default_rng(0)

    for name, (op, dtypes, result) in zip(names, loops, strict=True):
        ufunc, address = getattr(np, op), module.addresses[name]
        edges = [np.repeat(grid, WIDTH) for grid in np.meshgrid(*map(edge_values, dtypes))]
        for operands in ([random_values(rng, dtype, count) for dtype in dtypes], edges):
            actual, flags = run(address, operands, result)
            with np.errstate(all="ignore"):
                wrong = (bits(actual) != bits(ufunc(*operands))).any(axis=1)
            assert not wrong.any(), (op, [x[wrong][:4] for x in (*operands, actual)])
        if platform.machine() == "x86_64":
            expected = np.array(numpy_flags(ufunc, edges))
            expected &= ~(X86_FLAGS["underflow"] * (result == np.float16))  # never generated
            missed = expected & ~(np.array(flags) * may_flag(op, dtypes, result))
            assert not missed.any(), (op, [x[::WIDTH][missed > 0][:4] for x in edges], missed.max())


def test_sines_round_as_the_c_library_does(count=100_000):
    """Its error is greatest for results just over 1/8, and reduction is hardest near zeros."""
    rng = np.random.default_rng(0)
    turns = rng.integers(-(2**20), 2**20, count) >> rng.integers(0, 20, count)
    offsets = [rng.uniform(-0.8, 0.8, count), rng.uniform(0.11, 0.26, count)]
    offsets.append(2.0 ** rng.uniform(-70, 30, count))
    angles = np.concatenate([turns * (np.pi / 2) + offset for offset in offsets])
    text = "np.sin(a), np.cos(a), np.exp(1j * a), np.exp(a * (2e-7 + 1j))"
    agree(formula(text), (angles,), (angles[:5],))


def test_exponentials_round_as_the_c_library_does(count=100_000):
    """Near a multiple of log(2) the last place changes, and halfway between the series is worst."""
    rng = np.random.default_rng(0)
    halves = rng.integers(-2200, 2000, count) >> rng.integers(0, 11, count)
    offsets = rng.normal(size=count) * 2.0 ** rng.uniform(-70, 0, count)
    powers = np.append(halves * (np.log(2) / 2) + offsets, rng.uniform(-20, 20, count))
    agree(formula("np.exp(a)"), (powers,), (powers[:5],))


@pytest.mark.parametrize("exponent", [3, 4, 7.0, 8, -2, -3, -8, 1.5, 7.5, -0.5, -1.5])
def test_known_powers_round_and_warn_as_numpy_does(exponent, count=50_000):
    rng = np.random.default_rng(0)
    wide = rng.uniform(1, 2, count) * 2.0 ** rng.integers(-70, 70, count)
    calls = [sample(count), abs(sample(count)), wide, np.floor(wide % 999), edges(3000), edges(5)]
    agree(formula(f"a ** {exponent}"), *((bases,) for bases in calls))


@pytest.mark.skipif(not converts_halves(), reason="the processor has no float16 conversions")
def test_conversions_to_float16_round_once():
    halves = np.arange(0x7C00, dtype="u2").view("f2").astype("f8")
    ties = (halves + np.append(halves[1:], 65536)) / 2
    near = np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, 1e9), [1e300, np.nan]])
    wholes = np.append(np.arange(-70_000, 70_000, 3), 2**62)
    agree(formula("a.astype(np.float16)"), (near,), (wholes,), (wholes[20_000:30_000],))
