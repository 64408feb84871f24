"""The ufuncs on complex numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from sot_runtime._lower.llvm import has_fma

from .lanes import BOOL, DType, Lanes


def interleaved(x: Lanes) -> Lanes:
    """Complex lanes as twice as many real ones."""
    return Lanes(x.out, np.finfo(x.dtype).dtype, 2 * x.width, x.strict)


def split(x: Lanes, a: str) -> tuple[Lanes, str, str]:
    """The lanes of the parts, the real parts and the imaginary ones."""
    pairs = interleaved(x)
    both = x.convert("bitcast", a, pairs)
    real, imag = (
        pairs.shuffle(both, "poison", range(part, pairs.width, 2))
        if x.width > 1
        else x.out.value(f"extractelement {pairs.type} {both}, i32 {part}")
        for part in range(2)
    )
    return x.of(pairs.dtype), real, imag


def from_parts(x: Lanes, real: str, imag: str) -> str:
    pairs, both = interleaved(x), "poison"
    if x.width > 1:
        order = [lane // 2 + lane % 2 * x.width for lane in range(pairs.width)]
        both = x.of(pairs.dtype).shuffle(real, imag, order)
    else:
        for lane, part in enumerate((real, imag)):
            item = f"{pairs.element} {part}"
            both = x.out.value(f"insertelement {pairs.type} {both}, {item}, i32 {lane}")
    return pairs.convert("bitcast", both, x)


def select(x: Lanes, condition: str, a: str, b: str) -> str:
    if x.width == 1:
        return x.select(condition, a, b)
    pairs = interleaved(x)
    doubled = x.of(BOOL).shuffle(condition, "poison", [lane // 2 for lane in range(pairs.width)])
    return _on_pairs(lambda pairs, a, b: pairs.select(doubled, a, b))(x, a, b)


def _on_pairs(emit: Callable[..., str]) -> Callable[..., str]:
    def on_complex(x: Lanes, *operands: str) -> str:
        pairs = interleaved(x)
        value = emit(pairs, *(x.convert("bitcast", operand, pairs) for operand in operands))
        return pairs.convert("bitcast", value, x)

    return on_complex


def _negate_part(pairs: Lanes, a: str, part: int) -> str:
    order = [lane + pairs.width * (lane % 2 == part) for lane in range(pairs.width)]
    return pairs.shuffle(a, pairs.negated(a), order)


@cache
def _products_are_fused(dtype: DType) -> bool | None:
    """How NumPy's loop multiplies, which depends on the processor. None if in an unknown way."""
    step = 2.0 ** -(np.finfo(dtype).nmant // 2 + 2)  # a product of two 1 + step loses its square
    a = np.full(4, complex(1 + step, 1 + step), dtype)
    kept = {*(a * a).real, *np.square(a).real, *-(a * a.conj()).imag}
    return True if kept == {step**2} and has_fma() else False if kept == {0} else None


def _multiply(x: Lanes, a: str, b: str) -> str | None:
    if (fused := _products_are_fused(x.dtype)) is None:
        return None

    def emit(pairs: Lanes, a: str, b: str) -> str:
        lanes = range(pairs.width)
        real, imag = (pairs.shuffle(a, "poison", [i & ~1 | part for i in lanes]) for part in (0, 1))
        swapped = pairs.shuffle(b, "poison", [lane ^ 1 for lane in lanes])
        cross = _negate_part(pairs, pairs.arithmetic("fmul", imag, swapped), 0)
        if fused:
            return pairs.fma(real, b, cross)
        return pairs.arithmetic("fadd", pairs.arithmetic("fmul", real, b), cross)

    return _on_pairs(emit)(x, a, b)


@cache
def divides_as_written(dtype: DType) -> bool:
    """Whether NumPy's compiler left the steps of Smith's method unfused."""
    turns = np.arange(1, 33)
    a, b = np.exp(turns * 1j).astype(dtype), (np.exp(turns * 2.3j) * turns).astype(dtype)
    a, b = a[abs(b.real) > abs(b.imag)], b[abs(b.real) > abs(b.imag)]
    ratio = b.imag / b.real
    scale = 1 / (b.real + b.imag * ratio)
    expected = (a.real + a.imag * ratio) * scale + 1j * ((a.imag - a.real * ratio) * scale)
    return np.array_equal([a / b, list(map(dtype.type.__truediv__, a, b))], [expected] * 2)


def _divide(x: Lanes, a: str, b: str) -> str | None:
    """Smith's method. Where the divisor's larger part is imaginary, the parts change places."""
    if not divides_as_written(x.dtype):
        return None
    (part, a_real, a_imag), (_, b_real, b_imag) = split(x, a), split(x, b)
    sizes = part.intrinsic("fabs", b_real), part.intrinsic("fabs", b_imag)
    if x.strict:  # NumPy's comparison signals on a NaN
        upright = part.constrained(f"fcmps.{part.suffix}", part.of(BOOL), sizes, "oge")
    else:
        upright = part.compare("ge", *sizes)

    def ordered(first: str, second: str) -> tuple[str, str]:
        return part.select(upright, first, second), part.select(upright, second, first)

    (large, small), (p, q) = ordered(b_real, b_imag), ordered(a_real, a_imag)
    divides = part.either(part.truth(large), part.truth(small))
    ratio = part.arithmetic("fdiv", small, part.select(divides, large, part.number(1)))
    p_share, q_share, small_share = (part.arithmetic("fmul", v, ratio) for v in (p, q, small))
    divisor = part.select(divides, part.arithmetic("fadd", large, small_share), "zeroinitializer")
    scale = part.arithmetic("fdiv", part.number(1), divisor)
    sums = part.arithmetic("fadd", p, q_share), part.arithmetic("fsub", *ordered(q, p_share))
    real, imag = (
        part.arithmetic("fmul", part.select(divides, total, own), scale)
        for total, own in zip(sums, (a_real, a_imag), strict=True)
    )
    return from_parts(x, real, imag)


def _relation(relation: str, join: Callable[..., str]) -> Callable[..., str]:
    def emit(x: Lanes, a: str, b: str) -> str:
        (part, *first), (_, *second) = split(x, a), split(x, b)
        return join(part, *(part.compare(relation, *p) for p in zip(first, second, strict=True)))

    return emit


def _test(predicate: str, join: Callable[..., str]) -> Callable[..., str]:
    def emit(x: Lanes, a: str) -> str:
        part, *values = split(x, a)
        sizes = (part.intrinsic("fabs", value) for value in values)
        return join(part, *(part.fcmp(predicate, size, part.number(np.inf)) for size in sizes))

    return emit


# `absolute` is left to NumPy's loop, which has vectors, and another formula for reversed arrays.
UFUNCS: dict[str, Callable[..., str | None]] = {
    "add": _on_pairs(lambda pairs, a, b: pairs.arithmetic("fadd", a, b)),
    "subtract": _on_pairs(lambda pairs, a, b: pairs.arithmetic("fsub", a, b)),
    "negative": _on_pairs(Lanes.negated),
    "conjugate": _on_pairs(lambda pairs, a: _negate_part(pairs, a, 1)),
    "positive": lambda x, a: a,
    "rint": _on_pairs(lambda pairs, a: pairs.math("rint", a, rounds=True)),
    "multiply": _multiply,
    "square": lambda x, a: _multiply(x, a, a),
    "divide": _divide,
    "equal": _relation("eq", Lanes.both),
    "not_equal": _relation("ne", Lanes.either),
    "isnan": _test("uno", Lanes.either),
    "isinf": _test("oeq", Lanes.either),
    "isfinite": _test("olt", Lanes.both),
}
