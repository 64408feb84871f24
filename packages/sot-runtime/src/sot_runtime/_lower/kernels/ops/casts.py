"""Conversions between dtypes."""

from __future__ import annotations

import platform

import numpy as np

from sot_runtime._lower.llvm import converts_halves, vector_bits

from .complex_numbers import from_parts, interleaved, split
from .lanes import BOOL, DOUBLE, HALF, SINGLE, DType, Lanes

NATIVE_DTYPES: frozenset[DType] = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")

# In a register, each of these is an integer of the same size.
WIDE_DTYPES: frozenset[DType] = frozenset(np.dtype(code) for code in "eFD")

_INT32 = np.dtype(np.int32)
_X86 = platform.machine().lower() in ("x86_64", "amd64")


def can_cast(source: DType, target: DType) -> bool:
    """Whether generated code gives NumPy's results for this cast, whatever the values."""
    if source == HALF:
        return target == HALF or (converts_halves() and can_cast(SINGLE, target))
    if target == HALF:
        return converts_halves() and source in NATIVE_DTYPES
    if target.kind == "c" and target in WIDE_DTYPES:
        return source in NATIVE_DTYPES or (source.kind == "c" and source in WIDE_DTYPES)
    if source.kind == "c":
        return source in WIDE_DTYPES and target.kind == "b"
    if source not in NATIVE_DTYPES or target not in NATIVE_DTYPES:
        return False
    if source.kind == "f" and target.kind in "iu":
        # Out of range, NumPy gives what the processor does. For the wide unsigned types that
        # differs even between its own vector and scalar loops.
        return _X86 and (target.kind == "i" or target.itemsize < 4)
    return True


def _cast_real(source: Lanes, a: str, target: Lanes) -> str:
    if target.dtype.kind == "b":
        return source.truth(a)
    if source.type == target.type:
        return a
    widens = source.dtype.kind == "b" or source.bits < target.bits
    match source.dtype.kind == "f", target.dtype.kind == "f":
        case True, True:
            return source.convert_float("fpext" if widens else "fptrunc", a, target)
        case True, False:
            whole = target if target.bits >= 32 else target.of(_INT32)
            return _cast_real(whole, _float_to_int(source, a, whole), target)
        case False, True if source.dtype.kind == "b":
            return target.select(a, target.constant(1.0), "zeroinitializer")
        case False, True if source.bits < 32:
            whole = source.of(_INT32)
            return whole.convert_float("sitofp", _cast_real(source, a, whole), target)
        case False, True:
            return source.convert_float("sitofp" if source.signed else "uitofp", a, target)
    extend = "sext" if source.signed else "zext"
    return source.convert(extend if widens else "trunc", a, target)


def _float_to_int(source: Lanes, a: str, target: Lanes) -> str:
    converted = source.convert_float("fptosi", a, target)
    if source.strict:
        return converted
    # Out of range the processor gives the least integer, but the optimiser may give anything.
    limit = 1 << (target.bits - 1)
    fits = source.fcmp("olt", source.intrinsic("fabs", a), source.constant(f"{limit}.0"))
    return target.select(fits, converted, target.constant(-limit))


def _to_single(source: Lanes, a: str, singles: Lanes) -> str:
    """A float32 that rounds to the same float16. An integer that it rounds overflows either way."""
    nearest = _cast_real(source, a, singles)
    if source.dtype != DOUBLE:
        return nearest
    # Of an inexact value's two neighbours, the odd one is never a tie for the second rounding.
    sizes = [source.intrinsic("fabs", v) for v in (_cast_real(singles, nearest, source), a)]
    bits, flags = singles.integers(), source.of(BOOL)
    is_over, is_inexact = (
        flags.convert("zext", source.fcmp(p, *sizes), bits) for p in ("ogt", "one")
    )
    truncated = bits.binary("sub", singles.convert("bitcast", nearest, bits), is_over)
    return bits.convert("bitcast", bits.binary("or", truncated, is_inexact), singles)


def _cast_half(source: Lanes, a: str, target: Lanes) -> str:
    if source.strict and target.dtype == HALF and 32 * source.width > max(vector_bits(), 256):
        # LLVM aborts when it has to split a strict conversion to float16 itself.
        count = source.width // 2
        old, new = (Lanes(source.out, x.dtype, count, strict=True) for x in (source, target))
        pieces = (source.shuffle(a, "poison", range(at, at + count)) for at in (0, count))
        low, high = (_cast_half(old, piece, new) for piece in pieces)
        return new.shuffle(low, high, range(source.width))
    halves, singles = source.of(HALF), source.of(SINGLE)
    halves.type = halves.type.replace("i16", "half")
    if target.dtype == HALF:
        narrowed = singles.convert_float("fptrunc", _to_single(source, a, singles), halves)
        return halves.convert("bitcast", narrowed, target)
    widened = halves.convert_float("fpext", source.convert("bitcast", a, halves), singles)
    return cast(singles, widened, target)


def cast(source: Lanes, a: str, target: Lanes) -> str:
    """A conversion that `can_cast` allows."""
    if source.dtype == target.dtype:
        return a
    if HALF in (source.dtype, target.dtype):
        return _cast_half(source, a, target)
    if source.dtype.kind == target.dtype.kind == "c":
        old, new = interleaved(source), interleaved(target)
        converted = _cast_real(old, source.convert("bitcast", a, old), new)
        return new.convert("bitcast", converted, target)
    if source.dtype.kind == "c":
        part, real, imag = split(source, a)
        return part.either(part.truth(real), part.truth(imag))
    if target.dtype.kind == "c":
        real = _cast_real(source, a, source.of(np.finfo(target.dtype).dtype))
        return from_parts(target, real, "zeroinitializer")
    return _cast_real(source, a, target)
