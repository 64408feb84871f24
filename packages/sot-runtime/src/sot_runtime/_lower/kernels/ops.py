"""LLVM text for elementwise operations, giving the bits that NumPy's loops give.

A kernel's text is strict: it uses constrained intrinsics, because LLVM may otherwise drop or invent
floating-point flags, and its function must have the `strictfp` attribute. The host function reads
no flags, so its text is plain.
"""

from __future__ import annotations

import platform
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from sot_runtime._lower.llvm import FunctionText, converts_halves

DType: TypeAlias = np.dtype[Any]

NATIVE_DTYPES: frozenset[DType] = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")

# Kernels also move these, as integers of the same size, and NumPy's loops compute on them.
WIDE_DTYPES: frozenset[DType] = frozenset(np.dtype(code) for code in "eFD")

_BOOL = np.dtype(bool)
_INT32 = np.dtype(np.int32)
_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)
_X86 = platform.machine().lower() in ("x86_64", "amd64")


def llvm_type(dtype: DType) -> str:
    """The type of one element in a register. A bool is `i1` there and `i8` in memory."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def can_cast(source: DType, target: DType) -> bool:
    """Whether generated code gives NumPy's results for this cast, whatever the values."""
    if source == _HALF:
        return target == _HALF or (converts_halves() and can_cast(_SINGLE, target))
    if target == _HALF:  # by way of float32, so only if that rounds nothing
        return converts_halves() and source in NATIVE_DTYPES and np.can_cast(source, _SINGLE)
    if target.kind == "c" and target in WIDE_DTYPES:
        return source in NATIVE_DTYPES or (source.kind == "c" and source in WIDE_DTYPES)
    if source not in NATIVE_DTYPES or target not in NATIVE_DTYPES:
        return False
    if source.kind == "f" and target.kind in "iu":
        # Out of range, NumPy gives what the processor does. For the wide unsigned types that
        # differs even between its own vector and scalar loops.
        return _X86 and (target.kind == "i" or target.itemsize < 4)
    return True


class _Lanes:
    """Writes instructions on values of one dtype and width."""

    def __init__(self, out: FunctionText, dtype: DType, width: int, strict: bool) -> None:
        self.out, self.dtype, self.width, self.strict = out, dtype, width, strict
        self.bits = 8 * dtype.itemsize
        self.signed = dtype.kind == "i"
        self.element = llvm_type(dtype)
        self.type = self.element if width == 1 else f"<{width} x {self.element}>"
        element_suffix = f"f{self.bits}" if dtype.kind == "f" else self.element
        self.suffix = element_suffix if width == 1 else f"v{width}{element_suffix}"

    def of(self, dtype: DType) -> _Lanes:
        return _Lanes(self.out, dtype, self.width, self.strict)

    def constant(self, value: float | str) -> str:
        return str(value) if self.width == 1 else f"splat ({self.element} {value})"

    def binary(self, instruction: str, a: str, b: str) -> str:
        return self.out.value(f"{instruction} {self.type} {a}, {b}")

    def invert(self, a: str) -> str:
        return self.binary("xor", a, self.constant(-1))

    def select(self, condition: str, a: str, b: str) -> str:
        mask = self.of(_BOOL).type
        return self.out.value(f"select {mask} {condition}, {self.type} {a}, {self.type} {b}")

    def convert(self, instruction: str, a: str, target: _Lanes) -> str:
        return self.out.value(f"{instruction} {self.type} {a} to {target.type}")

    def call(self, name: str, result: _Lanes, operands: Sequence[str], *metadata: str) -> str:
        types = [self.type] * len(operands) + ["metadata"] * len(metadata)
        values = [*operands, *(f'!"{text}"' for text in metadata)]
        self.out.declare(f"declare {result.type} @llvm.{name}({', '.join(types)})")
        arguments = ", ".join(f"{kind} {value}" for kind, value in zip(types, values, strict=True))
        attribute = " strictfp" * self.strict
        return self.out.value(f"call {result.type} @llvm.{name}({arguments}){attribute}")

    def intrinsic(self, name: str, *operands: str) -> str:
        return self.call(f"{name}.{self.suffix}", self, operands)

    def constrained(self, name: str, result: _Lanes, operands: Sequence[str], *modes: str) -> str:
        name = f"experimental.constrained.{name}"
        return self.call(name, result, operands, *modes, "fpexcept.strict")

    def arithmetic(self, instruction: str, a: str, b: str) -> str:
        if not self.strict:
            return self.binary(instruction, a, b)
        return self.constrained(f"{instruction}.{self.suffix}", self, (a, b), "round.tonearest")

    def math(self, name: str, a: str, *, rounds: bool = False) -> str:
        if not self.strict:
            return self.intrinsic(name, a)
        modes = ["round.tonearest"] * rounds
        return self.constrained(f"{name}.{self.suffix}", self, (a,), *modes)

    def convert_float(self, instruction: str, a: str, target: _Lanes) -> str:
        if not self.strict:
            return self.convert(instruction, a, target)
        modes = ["round.tonearest"] * (instruction in ("sitofp", "uitofp", "fptrunc"))
        name = f"{instruction}.{target.suffix}.{self.suffix}"
        return self.constrained(name, target, (a,), *modes)

    def fcmp(self, predicate: str, a: str, b: str) -> str:
        if not self.strict:
            return self.binary(f"fcmp {predicate}", a, b)
        return self.constrained(f"fcmp.{self.suffix}", self.of(_BOOL), (a, b), predicate)

    def compare(self, relation: str, a: str, b: str) -> str:
        if self.dtype.kind == "f":
            return self.fcmp("une" if relation == "ne" else f"o{relation}", a, b)
        sign = "" if relation in ("eq", "ne") else "s" if self.signed else "u"
        return self.binary(f"icmp {sign}{relation}", a, b)

    def truth(self, a: str) -> str:
        return a if self.dtype.kind == "b" else self.compare("ne", a, "zeroinitializer")

    def negative(self, a: str) -> str:
        return self.compare("lt", a, "zeroinitializer")


def _cast(source: _Lanes, a: str, target: _Lanes) -> str:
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
            return _cast(whole, _float_to_int(source, a, whole), target)
        case False, True if source.dtype.kind == "b":
            return target.select(a, target.constant(1.0), "zeroinitializer")
        case False, True if source.bits < 32:
            whole = source.of(_INT32)
            return whole.convert_float("sitofp", _cast(source, a, whole), target)
        case False, True:
            return source.convert_float("sitofp" if source.signed else "uitofp", a, target)
    extend = "sext" if source.signed else "zext"
    return source.convert(extend if widens else "trunc", a, target)


def _float_to_int(source: _Lanes, a: str, target: _Lanes) -> str:
    converted = source.convert_float("fptosi", a, target)
    if source.strict:
        return converted
    # Out of range the processor gives the least integer, but the optimiser may give anything.
    limit = 1 << (target.bits - 1)
    fits = source.fcmp("olt", source.intrinsic("fabs", a), source.constant(f"{limit}.0"))
    return target.select(fits, converted, target.constant(-limit))


def _compare_mixed(x: _Lanes, y: _Lanes, relation: str, a: str, b: str) -> str:
    """Compare an int64 with a uint64, in either order."""
    unsigned, flags = (y if x.signed else x), x.of(_BOOL)
    below_zero = x.negative(a) if x.signed else y.negative(b)
    holds = relation in (("lt", "le", "ne") if x.signed else ("gt", "ge", "ne"))
    return flags.select(below_zero, flags.constant(int(holds)), unsigned.compare(relation, a, b))


def _extreme(relation: str) -> Callable[..., str]:
    def emit(x: _Lanes, a: str, b: str) -> str:
        keep_first = x.compare(relation, a, b)
        if x.dtype.kind == "f":
            keep_first = x.of(_BOOL).binary("or", keep_first, x.fcmp("uno", a, a))
        return x.select(keep_first, a, b)

    return emit


def _shift(x: _Lanes, instruction: str, a: str, count: str) -> str:
    in_range = x.binary("icmp ult", count, x.constant(x.bits))
    if instruction == "ashr":
        return x.binary("ashr", a, x.select(in_range, count, x.constant(x.bits - 1)))
    return x.select(in_range, x.binary(instruction, a, count), "zeroinitializer")


def _sign(x: _Lanes, a: str) -> str:
    positive = x.compare("gt", a, "zeroinitializer")
    if x.dtype.kind != "f":
        return x.select(x.negative(a), x.constant(-1), x.of(_BOOL).convert("zext", positive, x))
    rest = x.select(x.fcmp("uno", a, a), a, "zeroinitializer")
    return x.select(positive, x.constant(1.0), x.select(x.negative(a), x.constant(-1.0), rest))


def _signbit(x: _Lanes, a: str) -> str:
    bits = x.of(np.dtype(f"i{x.dtype.itemsize}"))
    return bits.negative(x.convert("bitcast", a, bits))


def _against_infinity(x: _Lanes, predicate: str, a: str) -> str:
    return x.fcmp(predicate, x.intrinsic("fabs", a), x.constant("0x7FF0000000000000"))


def _floor_division(x: _Lanes, part: str, a: str, b: str) -> str:
    """The quotient ("div") or remainder ("rem"), rounded down."""
    if not x.signed:
        return x.binary(f"u{part}", a, b)
    remainder = x.binary("srem", a, b)
    signs_differ = x.negative(x.binary("xor", remainder, b))
    rounded_up = x.of(_BOOL).binary("and", x.truth(remainder), signs_differ)
    if part == "rem":
        return x.select(rounded_up, x.binary("add", remainder, b), remainder)
    return x.binary("sub", x.binary("sdiv", a, b), x.of(_BOOL).convert("zext", rounded_up, x))


def _divide_scalars(x: _Lanes, part: str, a: str, b: str) -> str:
    """Floor division by a divisor that is not zero, where the quotient does not overflow."""
    if x.bits < 64 or not b.startswith("%"):  # LLVM turns a constant divisor into a product
        return _floor_division(x, part, a, b)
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
    arms.append((_floor_division(x, part, a, b), general))
    out.line(f"br label %{done}")

    out.start_block(done)
    return out.value(f"phi {x.type} " + ", ".join(f"[{value}, %{arm}]" for value, arm in arms))


def _same(x: _Lanes, a: str) -> str:
    return a


def _instruction(name: str) -> Callable[..., str]:
    return lambda x, a, b: x.binary(name, a, b)


def _logical(name: str) -> Callable[..., str]:
    return lambda x, a, b: x.of(_BOOL).binary(name, x.truth(a), x.truth(b))


_RELATIONS = {
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}

# Each table maps a ufunc to a function of the operands' lanes and the operands.
_ANY_KIND: dict[str, Callable[..., str]] = {
    "logical_and": _logical("and"),
    "logical_or": _logical("or"),
    "logical_xor": _logical("xor"),
    "logical_not": lambda x, a: x.of(_BOOL).invert(x.truth(a)),
    "maximum": _extreme("gt"),
    "minimum": _extreme("lt"),
    "positive": _same,
    "conjugate": _same,
}
_EXACT: dict[str, Callable[..., str]] = {
    **_ANY_KIND,
    "bitwise_and": _instruction("and"),
    "bitwise_or": _instruction("or"),
    "bitwise_xor": _instruction("xor"),
    "invert": _Lanes.invert,
    "fmax": _extreme("gt"),
    "fmin": _extreme("lt"),
    "floor": _same,
    "ceil": _same,
    "trunc": _same,
    "isnan": lambda x, a: x.of(_BOOL).constant(0),
    "isinf": lambda x, a: x.of(_BOOL).constant(0),
    "isfinite": lambda x, a: x.of(_BOOL).constant(1),
}
_BOOLEAN: dict[str, Callable[..., str]] = {
    **_EXACT,
    "add": _instruction("or"),
    "multiply": _instruction("and"),
    "absolute": _same,
}
_INTEGER: dict[str, Callable[..., str]] = {
    **_EXACT,
    "add": _instruction("add"),
    "subtract": _instruction("sub"),
    "multiply": _instruction("mul"),
    "square": lambda x, a: x.binary("mul", a, a),
    "negative": lambda x, a: x.binary("sub", "zeroinitializer", a),
    "absolute": lambda x, a: x.select(x.negative(a), x.binary("sub", "zeroinitializer", a), a),
    "sign": _sign,
    "left_shift": lambda x, a, b: _shift(x, "shl", a, b),
    "right_shift": lambda x, a, b: _shift(x, "ashr" if x.signed else "lshr", a, b),
}
_FLOAT: dict[str, Callable[..., str]] = {
    **_ANY_KIND,
    "add": lambda x, a, b: x.arithmetic("fadd", a, b),
    "subtract": lambda x, a, b: x.arithmetic("fsub", a, b),
    "multiply": lambda x, a, b: x.arithmetic("fmul", a, b),
    "divide": lambda x, a, b: x.arithmetic("fdiv", a, b),
    "square": lambda x, a: x.arithmetic("fmul", a, a),
    "reciprocal": lambda x, a: x.arithmetic("fdiv", x.constant(1.0), a),
    "negative": lambda x, a: x.out.value(f"fneg {x.type} {a}"),
    "absolute": lambda x, a: x.intrinsic("fabs", a),
    "fabs": lambda x, a: x.intrinsic("fabs", a),
    "copysign": lambda x, a, b: x.intrinsic("copysign", a, b),
    "sign": _sign,
    "signbit": _signbit,
    "sqrt": lambda x, a: x.math("sqrt", a, rounds=True),
    "floor": lambda x, a: x.math("floor", a),
    "ceil": lambda x, a: x.math("ceil", a),
    "trunc": lambda x, a: x.math("trunc", a),
    "rint": lambda x, a: x.math("rint", a, rounds=True),
    "isnan": lambda x, a: x.fcmp("uno", a, a),
    "isinf": lambda x, a: _against_infinity(x, "oeq", a),
    "isfinite": lambda x, a: _against_infinity(x, "olt", a),
}
_BY_KIND = {"b": _BOOLEAN, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT}
# Rounding flags a signalling NaN.
_FLAGGING = ("add", "subtract", "multiply", "divide", "square", "reciprocal", "sqrt")
_FLAGGING += ("floor", "ceil", "trunc", "rint")  # type: ignore[assignment]
_DIVISIONS = {"floor_divide": "div", "remainder": "rem"}


def _parts(x: _Lanes) -> _Lanes:
    """Complex lanes as twice as many real ones."""
    return _Lanes(x.out, np.finfo(x.dtype).dtype, 2 * x.width, x.strict)


def _cast_half(source: _Lanes, a: str, target: _Lanes) -> str | None:
    halves, singles = source.of(_HALF), source.of(_SINGLE)
    halves.type = halves.type.replace("i16", "half")
    if target.dtype == _HALF:
        narrowed = singles.convert_float("fptrunc", _cast(source, a, singles), halves)
        return halves.convert("bitcast", narrowed, target)
    widened = halves.convert_float("fpext", source.convert("bitcast", a, halves), singles)
    if target.dtype.kind == "c":
        return _emit_wide(singles, "cast", target, [widened])
    return _cast(singles, widened, target)


def _emit_wide(x: _Lanes, op: str, result: _Lanes, operands: Sequence[str]) -> str | None:
    if op == "cast" and x.dtype == result.dtype:
        return operands[0]
    if op == "cast" and _HALF in (x.dtype, result.dtype):
        return _cast_half(x, operands[0], result)
    if op == "where":
        parts, mask = _parts(result), x.of(_BOOL).type
        order = ", ".join(f"i32 {lane // 2}" for lane in range(parts.width))
        pair = f"{mask} {x.truth(operands[0])}, {mask} poison"
        doubled = x.out.value(f"shufflevector {pair}, <{parts.width} x i32> <{order}>")
        a, b = (result.convert("bitcast", operand, parts) for operand in operands[1:])
        return parts.convert("bitcast", parts.select(doubled, a, b), result)
    if result.dtype.kind != "c" or op not in ("cast", "add", "subtract", "negative"):
        return None
    parts = _parts(result)
    if x.dtype.kind == "c":
        values = [x.convert("bitcast", operand, _parts(x)) for operand in operands]
        value = _cast(_parts(x), values[0], parts) if op == "cast" else _FLOAT[op](parts, *values)
    else:
        real = x.of(parts.dtype)
        order = ", ".join(f"i32 {lane}, i32 {x.width}" for lane in range(x.width))
        pair = f"{real.type} {_cast(x, operands[0], real)}, {real.type} zeroinitializer"
        value = x.out.value(f"shufflevector {pair}, <{parts.width} x i32> <{order}>")
    return parts.convert("bitcast", value, result)


def emit_op(
    out: FunctionText,
    op: str,
    dtypes: Sequence[DType],
    result_dtype: DType,
    operands: Sequence[str],
    width: int,
    plain: bool = False,
) -> str | None:
    """Write one operation and return its value, or write nothing if it needs NumPy's loop.

    Vectors are strict unless `plain`. At width 1, integer `floor_divide` and `remainder`
    start new blocks, and the caller must have ruled out a zero divisor and overflow.
    """
    x = _Lanes(out, dtypes[0], width, strict=width > 1 and not plain)
    is_plain_select = op == "where" and result_dtype.kind != "c"
    if not is_plain_select and not WIDE_DTYPES.isdisjoint([*dtypes, result_dtype]):
        return _emit_wide(x, op, x.of(result_dtype), operands)
    if op == "cast":
        possible = can_cast(x.dtype, result_dtype)
        return _cast(x, operands[0], x.of(result_dtype)) if possible else None
    if op == "where":
        return x.of(result_dtype).select(x.truth(operands[0]), operands[1], operands[2])
    if any(dtype != x.dtype for dtype in dtypes):
        if op in _RELATIONS and {dtype.str[1:] for dtype in dtypes} == {"i8", "u8"}:
            return _compare_mixed(x, x.of(dtypes[1]), _RELATIONS[op], *operands)
        return None
    if op in _RELATIONS:
        return x.compare(_RELATIONS[op], *operands)
    if op in _DIVISIONS and width == 1 and x.dtype.kind in "iu":
        return _divide_scalars(x, _DIVISIONS[op], *operands)
    emit = _BY_KIND[x.dtype.kind].get(op)
    return None if emit is None else emit(x, *operands)


def has_vector_code(op: str, dtypes: Sequence[DType], result_dtype: DType) -> bool:
    return emit_op(FunctionText(), op, dtypes, result_dtype, ["%x"] * len(dtypes), 2) is not None


def may_flag(op: str, dtypes: Sequence[DType], result_dtype: DType) -> bool:
    """Whether the vector code of `op` can set a float flag. It sets at least those NumPy does."""
    if op == "cast":
        return dtypes[0].kind in "fc" and dtypes[0] != result_dtype
    return op in _FLAGGING and result_dtype.kind in "fc"


def vector_cost(op: str, dtypes: Sequence[DType]) -> float:
    """Rough nanoseconds for one vector."""
    return 5.0 if op in ("divide", "reciprocal", "sqrt") else 0.25
