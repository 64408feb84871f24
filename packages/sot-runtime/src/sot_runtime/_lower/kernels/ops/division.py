"""Quotients that are rounded to whole numbers, and their remainders."""

from __future__ import annotations

from functools import partial

import numpy as np

from sot_runtime._lower.llvm import has_fma

from .casts import cast
from .lanes import BOOL, DOUBLE, SINGLE, Lanes

DIVISIONS = ("floor_divide", "remainder", "fmod")
_ZERO = "zeroinitializer"
_SMALL_BITS = 50  # integers of this size divide exactly as doubles, with room for a correction


def _in_hardware(op: str, x: Lanes, a: str, b: str) -> str:
    """The divisor must not be zero, and the quotient must not overflow."""
    if not x.signed:
        return x.binary("udiv" if op == "floor_divide" else "urem", a, b)
    remainder = x.binary("srem", a, b)
    if op == "fmod":
        return remainder
    rounded_up = x.both(x.truth(remainder), x.negative(x.binary("xor", remainder, b)))
    if op == "remainder":
        return x.select(rounded_up, x.binary("add", remainder, b), remainder)
    return x.binary("sub", x.binary("sdiv", a, b), x.of(BOOL).convert("zext", rounded_up, x))


def _divide_scalars(op: str, x: Lanes, a: str, b: str) -> str:
    """Division by a divisor that is not zero, where the quotient does not overflow."""
    if op != "fmod" and b.isdigit() and int(b).bit_count() == 1:
        if op == "remainder":
            return x.binary("and", a, str(int(b) - 1))
        return x.binary("ashr" if x.signed else "lshr", a, str(int(b).bit_length() - 1))
    if x.bits < 64 or not b.startswith("%"):  # LLVM turns a constant divisor into a product
        return _in_hardware(op, x, a, b)
    part = "div" if op == "floor_divide" else "rem"
    out, narrow = x.out, x.of(np.dtype(np.uint32))
    small, divide, general, done = (out.new_label() for _ in range(4))
    both_small = x.binary("icmp ult", x.binary("or", a, b), str(1 << 32))
    out.line(f"br i1 {both_small}, label %{small}, label %{general}")

    out.start_block(small)  # an index that wraps around is mostly below its bound already
    out.line(f"br i1 {x.binary('icmp ult', a, b)}, label %{done}, label %{divide}")
    arms = [(a if part == "rem" else "0", small)]

    out.start_block(divide)  # several times faster in 32 bits than in 64
    short = narrow.binary(f"u{part}", x.convert("trunc", a, narrow), x.convert("trunc", b, narrow))
    arms.append((narrow.convert("zext", short, x), divide))
    out.line(f"br label %{done}")

    out.start_block(general)
    arms.append((_in_hardware(op, x, a, b), general))
    out.line(f"br label %{done}")

    out.start_block(done)
    return x.phi(*arms)


def _shifter(real: Lanes) -> tuple[str, str]:
    """A float whose last bits are those of any small integer added to it, and its own bits."""
    value = real.dtype.type(1.5 * 2.0 ** np.finfo(real.dtype).nmant)
    return real.number(value), real.integers().number(value.view(real.integers().dtype))


def _to_real(x: Lanes, a: str, real: Lanes) -> str:
    """Exact for small integers. Only AVX-512 has an instruction for those of 64 bits."""
    (shifter, bits), whole = _shifter(real), real.integers()
    shifted = whole.convert("bitcast", whole.binary("add", cast(x, a, whole), bits), real)
    return real.arithmetic("fsub", shifted, shifter)


def _from_real(real: Lanes, a: str, x: Lanes) -> str:
    (shifter, bits), whole = _shifter(real), real.integers()
    shifted = real.convert("bitcast", real.arithmetic("fadd", a, shifter), whole)
    return cast(whole, whole.binary("sub", shifted, bits), x)


def _as_floats(op: str, x: Lanes, a: str, b: str) -> str:
    """For small integers: their rounded quotient is too exact to reach the next whole number."""
    real, by_zero = x.of(SINGLE if x.bits < 32 else DOUBLE), x.compare("eq", b, _ZERO)
    dividend, divisor = _to_real(x, a, real), _to_real(x, b, real)
    # A lane with no divisor divides 1 by it, which sets the flag that NumPy sets.
    ratio = real.arithmetic("fdiv", real.select(by_zero, real.number(1), dividend), divisor)
    result = real.math("trunc" if op == "fmod" else "floor", real.select(by_zero, _ZERO, ratio))
    if op != "floor_divide":
        rest = real.arithmetic("fsub", dividend, real.arithmetic("fmul", result, divisor))
        result = real.select(by_zero, _ZERO, rest)
    return _from_real(real, result, x)


def _is_large(x: Lanes, a: str) -> str:
    if not x.signed:
        return x.compare("ge", a, x.constant(1 << _SMALL_BITS))
    shifted = x.binary("add", a, x.constant(1 << _SMALL_BITS))
    return x.binary("icmp uge", shifted, x.constant(2 << _SMALL_BITS))


def _flag_overflow(x: Lanes, a: str, b: str) -> None:
    real, least = x.of(SINGLE), x.constant(np.iinfo(x.dtype).min)
    overflows = x.both(x.compare("eq", a, least), x.compare("eq", b, x.constant(-1)))
    huge = real.select(overflows, real.number(np.finfo(SINGLE).max), _ZERO)
    real.arithmetic("fadd", huge, huge)


def _of_large(op: str, x: Lanes, a: str, b: str) -> str:
    """An estimate that falls just short of the quotient leaves a small dividend."""
    real, large = x.of(DOUBLE), _is_large(x, b)
    small = x.select(large, x.constant(1), b)
    divisor = _to_real(x, x.select(x.truth(small), small, x.constant(1)), real)
    ratio = real.arithmetic("fdiv", cast(x, a, real), divisor)
    short = real.arithmetic("fmul", ratio, real.number(1 - 2.0**-50))
    estimate = real.convert_float("fptosi" if x.signed else "fptoui", short, x)
    estimate = x.select(x.truth(small), estimate, _ZERO)
    rest = x.select(x.truth(small), x.binary("sub", a, x.binary("mul", estimate, small)), _ZERO)
    result = _as_floats(op, x, rest, small)
    if op == "floor_divide":
        result = x.binary("add", estimate, result)
        if x.signed:
            _flag_overflow(x, a, b)
    return x.patched(result, large, partial(_in_hardware, op), (x, a), (x, b))


def divide_integers(op: str, x: Lanes, a: str, b: str) -> str:
    """Only strict code deals with a zero divisor and with overflow, as only it sets flags."""
    if x.width == 1:
        return _divide_scalars(op, x, a, b)
    if x.bits == 64:
        large = x.either(_is_large(x, a), _is_large(x, b))
        return x.branch(large, lambda: _of_large(op, x, a, b), lambda: _as_floats(op, x, a, b))
    if op == "floor_divide" and x.signed:
        _flag_overflow(x, a, b)
    return _as_floats(op, x, a, b)


def _fmod(x: Lanes, a: str, b: str) -> str:
    """The rounded quotient is right or one too large, and either way the FMA rounds nothing."""
    if not has_fma():
        return x.libm("fmod", a, b)
    dividend, divisor = x.intrinsic("fabs", a), x.intrinsic("fabs", b)
    quotient = x.math("trunc", x.arithmetic("fdiv", dividend, divisor))
    rest = x.fma(x.negated(quotient), divisor, dividend)
    rest = x.arithmetic("fadd", rest, x.select(x.negative(rest), divisor, _ZERO))
    beyond = x.either(
        x.compare("ge", quotient, x.number(2.0 ** np.finfo(x.dtype).nmant)),
        x.compare("eq", divisor, x.number(np.inf)),
    )
    signed = x.intrinsic("copysign", rest, a)
    return x.patched(signed, beyond, lambda one, *pair: one.libm("fmod", *pair), (x, a), (x, b))


def _wraps(x: Lanes, rest: str, b: str) -> str:
    """Whether what `fmod` left lies on the other side of zero from the divisor."""
    return x.both(x.truth(rest), x.of(BOOL).binary("xor", x.negative(rest), x.negative(b)))


def _floor_divide(x: Lanes, a: str, b: str) -> str:
    """As NumPy and Python do it: take the remainder off, and round what then divides nearly."""
    by_zero, one = x.compare("eq", b, _ZERO), x.number(1)
    rest = _fmod(x, x.select(by_zero, _ZERO, a), x.select(by_zero, one, b))
    ratio = x.arithmetic("fdiv", x.select(by_zero, a, x.arithmetic("fsub", a, rest)), b)
    wraps = _wraps(x, rest, b)
    near = x.arithmetic("fsub", x.select(by_zero, _ZERO, ratio), x.select(wraps, one, _ZERO))
    floor = x.math("floor", near)
    rounds_up = x.compare("gt", x.arithmetic("fsub", near, floor), x.number(0.5))
    whole = x.arithmetic("fadd", floor, x.select(rounds_up, one, _ZERO))
    bits = x.integers()
    sign = bits.binary("xor", x.convert("bitcast", a, bits), x.convert("bitcast", b, bits))
    return x.select(
        by_zero, ratio, x.intrinsic("copysign", whole, bits.convert("bitcast", sign, x))
    )


def divide_floats(op: str, x: Lanes, a: str, b: str) -> str | None:
    if x.width > 1 and not has_fma():
        return None
    if op == "floor_divide":
        return _floor_divide(x, a, b)
    rest = _fmod(x, a, b)
    if op == "fmod":
        return rest
    wrapped = x.arithmetic("fadd", rest, x.select(_wraps(x, rest, b), b, _ZERO))
    return x.intrinsic("copysign", wrapped, b)
