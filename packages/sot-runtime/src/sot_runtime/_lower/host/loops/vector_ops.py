"""Scalar statements on the lanes of a vector. A lane that would leave ends the lockstep."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot_infermeta import ValueKind
from sot_runtime._lower.kernels.float_flags import OVER
from sot_runtime._lower.kernels.ops import DIVISIONS, DType, Lanes, has_vector_code, libm
from sot_runtime._lower.kernels.ops.trigonometry import numpy_calls_libm
from sot_runtime._queries import type_of
from sot_sir import ApiStatement

from ..fastmath import MATH_IN_LINE
from ..function import HostFunction
from ..scalars import AS_UFUNC, evaluate
from .entry import Variable
from .program import Program

BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
ALL, NONE = "splat (i1 1)", "zeroinitializer"

_OVERFLOWING = {"add": "add", "subtract": "sub", "multiply": "mul"}
_SHIFTS = {"py_lshift": "left_shift", "py_rshift": "right_shift"}
_NEARLY_UFUNCS = (*MATH_IN_LINE, "exp", "log", "log2")  # functions of `math`
_ALWAYS = ("cast", "py_cast", "choose", "index", "check", "modulus", *_SHIFTS)


def _ufunc_of(statement: ApiStatement, fastmath: bool) -> str | None:
    name = statement.op.name
    if name == "py_math":
        function: str = statement.attr("name")
        is_same = function in ("sqrt", "fabs") or (
            function in ("sin", "cos") and numpy_calls_libm()
        )
        return function if is_same or (fastmath and function in _NEARLY_UFUNCS) else None
    if name.startswith("py_"):
        return AS_UFUNC.get(name.removeprefix("py_"))
    return name if statement.op.ufunc is not None else None


def calls_numpy(statement: ApiStatement) -> bool:
    """Whether one call of NumPy's loop does all the lanes."""
    dtypes = [type_of(symbol).dtype for symbol in (*statement.inputs, *statement.outputs)]
    if statement.op.ufunc is None or dtypes != [dtypes[0]] * 2 or dtypes[0].kind != "f":
        return False
    return not has_vector_code(statement.op.name, dtypes[:1], dtypes[1])


def has_lanes(statement: ApiStatement, program: Program, fastmath: bool) -> bool:
    """Whether `VectorOps` can write it. Any other statement is done lane by lane."""
    name, dtypes = statement.op.name, [type_of(symbol).dtype for symbol in statement.inputs]
    if name == "py_pow":
        return dtypes[0] == FLOAT and program.constant(statement.inputs[1]) is not None
    if name in ("cast", "py_cast"):
        return has_vector_code("cast", dtypes, type_of(statement.outputs[0]).dtype)
    if name in _ALWAYS or calls_numpy(statement):
        return True
    if (op := _ufunc_of(statement, fastmath)) is None or op == "power":
        return False
    dtypes = [FLOAT, FLOAT] if name == "py_truediv" else dtypes
    return name == "py_math" or has_vector_code(op, dtypes, type_of(statement.outputs[0]).dtype)


class VectorOps:
    def __init__(self, h: HostFunction, program: Program, width: int) -> None:
        self._h, self._program, self.width = h, program, width
        self.mask = ALL  # the lanes that count. The others hold anything.
        self.flags = self.lanes(BOOL)
        self._strays: dict[DType, Variable] = {}  # not zero in lanes that have not stayed finite

    def lanes(self, dtype: DType) -> Lanes:
        return Lanes(self._h.out, dtype, self.width, strict=False)

    def splat(self, value: str, dtype: DType) -> str:
        x = self.lanes(dtype)
        if not value.startswith("%"):
            return x.constant(value)
        first = x.out.value(f"insertelement {x.type} poison, {x.element} {value}, i64 0")
        return x.shuffle(first, "poison", [0] * self.width)

    def any(self, flags: str) -> str:
        bits = self._h.out.value(f"bitcast {self.flags.type} {flags} to i{self.width}")
        return self._h.out.value(f"icmp ne i{self.width} {bits}, 0")

    def masked(self, flags: str) -> str:
        return flags if self.mask == ALL else self.flags.both(flags, self.mask)

    def merged(self, x: Lanes, ours: str, others: str) -> str:
        return ours if self.mask == ALL else x.select(self.mask, ours, others)

    def refuse(self, flags: str) -> None:
        self._h.require(self._h.out.value(f"xor i1 {self.any(self.masked(flags))}, true"), None)

    def keep_within(self, value: str, low: int, high: int) -> None:
        x = self.lanes(INT)
        moved = x.binary("sub", value, x.constant(low))
        self.refuse(x.binary("icmp ugt", moved, x.constant(high - low)))

    def keep_below(self, x: Lanes, value: str, size: float) -> str:
        self.refuse(x.fcmp("uge", x.intrinsic("fabs", value), x.number(size)))
        return value

    def keep_finite(self, x: Lanes, value: str) -> str:
        """This is only noted, until `refuse_strays`."""
        bits = x.integers()
        if x.dtype not in self._strays:
            self._strays[x.dtype] = Variable(self._h, bits.type)
        nan_or_zero = x.convert("bitcast", x.arithmetic("fsub", value, value), bits)
        strays = self._strays[x.dtype]
        strays.set(bits.binary("or", strays.get(), self.merged(bits, nan_or_zero, NONE)))
        return value

    def refuse_strays(self) -> None:
        for dtype, strays in self._strays.items():
            self.refuse(self.lanes(dtype).integers().truth(strays.get()))
        self.forget_strays()

    def forget_strays(self) -> None:
        for strays in self._strays.values():
            strays.set(NONE)

    def write(self, statement: ApiStatement, values: Sequence[str]) -> str:
        name, dtypes = statement.op.name, [type_of(symbol).dtype for symbol in statement.inputs]
        x = self.lanes(dtypes[-1])
        if name == "check":
            self.refuse(x.invert(values[0]))
            return NONE
        result = type_of(statement.outputs[0]).dtype
        match name:
            case "choose":
                return x.select(*values)
            case "modulus":
                return libm.modulus(x, *(self.merged(x, value, x.number(1)) for value in values))
            case "index":
                index, size = values
                position = x.select(x.negative(index), x.binary("add", index, size), index)
                self.refuse(x.binary("icmp uge", position, size))
                return position
            case "py_lshift" | "py_rshift":
                return self._shift(x, _SHIFTS[name], *values)
            case "py_pow":
                exponent = float(self._program.constant(statement.inputs[1]))
                base = self.merged(x, values[0], x.number(1))
                return self.keep_finite(x, libm.power(x, base, exponent))
            case "cast" | "py_cast":
                self._check_cast(statement, x, values[0], result)
                op: str | None = "cast"
            case _:
                op = _ufunc_of(statement, self._h.options.fastmath)
        assert op is not None
        if name == "py_truediv" and dtypes[0] == INT:
            for value in values:
                self.keep_within(value, -(2**53), 2**53)
            values = [self._apply("cast", [INT], FLOAT, [value]) for value in values]
            x, dtypes = self.lanes(FLOAT), [FLOAT, FLOAT]
        is_python = name.startswith("py_")
        if op in ("divide", *DIVISIONS) and (is_python or result.kind in "iu"):
            values = self._safe_division(x, *values)
        elif (
            result.kind in "iu"
            and dtypes[0] == result
            and (is_python or self._h.policy.watched & OVER)
        ):
            self._check_overflow(op, x, values)
        value = self._apply(op, dtypes, result, values)
        if name == "py_math":
            self.keep_finite(x, value)
        elif not is_python and statement.snapshot is not None:
            operands = list(zip(values, dtypes, strict=True))
            self._h.watch.add(op, (value, result), operands, self.width)
        return value

    def _apply(self, op: str, dtypes: Sequence[DType], result: DType, values: Sequence[str]) -> str:
        return evaluate(self._h, op, dtypes, result, values, self.width)

    def _shift(self, x: Lanes, op: str, value: str, count: str) -> str:
        self.refuse(x.negative(count))
        shifted = self._apply(op, [INT, INT], INT, [value, count])
        if op == "left_shift":
            restored = self._apply("right_shift", [INT, INT], INT, [shifted, count])
            self.refuse(x.compare("ne", restored, value))
        return shifted

    def _check_cast(self, statement: ApiStatement, x: Lanes, value: str, target: DType) -> None:
        is_python = type_of(statement.inputs[0]).kind is ValueKind.PYTHON_SCALAR
        if target.kind not in "iu" or target == x.dtype:
            return
        if x.dtype.kind == "f":
            self.keep_below(x, value, np.iinfo(target).max)
            if target.kind == "u":
                self.refuse(x.negative(value))
        elif statement.op.name == "py_cast" and x.dtype == np.uint64:
            self.refuse(x.integers().negative(value))
        elif is_python and x.dtype == INT:
            limits = np.iinfo(target)
            self.keep_within(value, limits.min, min(limits.max, 2**63 - 1))

    def _safe_division(self, x: Lanes, a: str, b: str) -> list[str]:
        self.refuse(x.compare("eq", b, NONE))
        if x.signed:
            self.refuse(self._is_least(x, a))
        return [a, self.merged(x, b, x.number(1))]

    def _is_least(self, x: Lanes, value: str) -> str:
        return x.compare("eq", value, x.constant(-(1 << x.bits - 1)))

    def _check_overflow(self, op: str, x: Lanes, values: Sequence[str]) -> None:
        if op == "multiply" and x.bits == 64:  # LLVM would test the lanes one by one
            floats = self.lanes(FLOAT)
            a, b = (self._apply("cast", [x.dtype], FLOAT, [value]) for value in values)
            self.keep_below(floats, floats.arithmetic("fmul", a, b), 0.999 * np.iinfo(x.dtype).max)
        elif op in _OVERFLOWING:
            name = f"llvm.{'us'[x.signed]}{_OVERFLOWING[op]}.with.overflow.{x.suffix}"
            pair_type = f"{{{x.type}, {self.flags.type}}}"
            x.out.declare(f"declare {pair_type} @{name}({x.type}, {x.type})")
            operands = ", ".join(f"{x.type} {value}" for value in values)
            pair = x.out.value(f"call {pair_type} @{name}({operands})")
            self.refuse(x.out.value(f"extractvalue {pair_type} {pair}, 1"))
        elif op in ("negative", "absolute") and x.signed:
            self.refuse(self._is_least(x, values[0]))
        elif op == "negative":
            self.refuse(x.truth(values[0]))
