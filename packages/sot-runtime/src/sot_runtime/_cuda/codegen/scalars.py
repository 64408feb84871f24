"""Scalar statements in a thread. Where the host would leave compiled code, the thread gives up."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from sot_infermeta import OpCategory, ValueKind
from sot_runtime._lower.kernels.ops import DType, Lanes
from sot_runtime._queries import type_of
from sot_sir import ApiStatement

from . import elements
from .elements import DOUBLE, LIBDEVICE
from .text import BOOL, INT, KernelText, Unsupported

_UFUNCS = {
    "py_add": "add",
    "py_sub": "subtract",
    "py_mul": "multiply",
    "py_truediv": "divide",
    "py_floordiv": "floor_divide",
    "py_mod": "remainder",
    "py_pow": "power",
    "py_lshift": "left_shift",
    "py_rshift": "right_shift",
    "scalar_power": "power",
    "py_and": "bitwise_and",
    "py_or": "bitwise_or",
    "py_xor": "bitwise_xor",
    "py_eq": "equal",
    "py_ne": "not_equal",
    "py_lt": "less",
    "py_le": "less_equal",
    "py_gt": "greater",
    "py_ge": "greater_equal",
    "py_not": "logical_not",
    "py_neg": "negative",
    "py_abs": "absolute",
    "py_invert": "invert",
}
# The ufunc for each function of `math` that differs from it in name.
_MATH = {function: ufunc for ufunc, function in LIBDEVICE.items()}
_OVERFLOWS = {"add": "add", "subtract": "sub", "multiply": "mul"}
_EXACT_INTEGERS = 2**53


class ScalarWriter:
    def __init__(self, out: KernelText, give_up_if: Callable[[str], None], checks: bool) -> None:
        """With `checks`, whatever NumPy would warn of also makes the thread give up."""
        self._out, self._give_up_if, self._checks = out, give_up_if, checks

    def _lanes(self, dtype: DType) -> Lanes:
        return Lanes(self._out, dtype, 1, strict=False)

    def _cast(self, value: str, source: DType, target: DType) -> str:
        return elements.emit(self._out, "cast", [source], target, [value])

    def _require_finite(self, value: str, dtype: DType) -> None:
        x = self._lanes(dtype)
        self._give_up_if(x.fcmp("ueq", x.intrinsic("fabs", value), x.number(math.inf)))

    def _forbid_overflow(self, ufunc: str, dtype: DType, operands: Sequence[str]) -> None:
        x = self._lanes(dtype)
        if ufunc in ("negative", "absolute") and x.signed:
            self._give_up_if(x.compare("eq", operands[0], str(np.iinfo(dtype).min)))
        elif ufunc in _OVERFLOWS:
            name = f"@llvm.{'s' if x.signed else 'u'}{_OVERFLOWS[ufunc]}.with.overflow.{x.type}"
            pair, typed = f"{{{x.type}, i1}}", ", ".join(f"{x.type} {each}" for each in operands)
            self._out.declare(f"declare {pair} {name}({x.type}, {x.type})")
            both = self._out.value(f"call {pair} {name}({typed})")
            self._give_up_if(self._out.value(f"extractvalue {pair} {both}, 1"))

    def _ufunc(
        self, ufunc: str, dtypes: list[DType], result: DType, operands: Sequence[str], checks: bool
    ) -> str:
        value = elements.emit(self._out, ufunc, dtypes, result, operands)
        failures = [elements.must_refuse(self._out, ufunc, dtypes, operands)]
        if checks:
            failures.append(elements.float_error(self._out, ufunc, dtypes, result, operands, value))
        for failure in filter(None, failures):
            self._give_up_if(failure)
        if checks and result.kind in "iu":
            self._forbid_overflow(ufunc, result, operands)
        return value

    def _python(self, ufunc: str, dtype: DType, result: DType, operands: Sequence[str]) -> str:
        x, out = self._lanes(dtype), self._out
        if ufunc in ("divide", "floor_divide", "remainder"):
            self._give_up_if(x.compare("eq", operands[1], "zeroinitializer"))
        if dtype == INT and ufunc == "divide":  # Python rounds the exact quotient
            for each in operands:
                shifted = out.integer("add", each, _EXACT_INTEGERS)
                self._give_up_if(out.integer("icmp ugt", shifted, 2 * _EXACT_INTEGERS))
        if result not in (BOOL, dtype):
            operands, dtype = [self._cast(each, dtype, result) for each in operands], result
        value = self._ufunc(ufunc, [dtype] * len(operands), result, operands, checks=dtype == INT)
        if ufunc.endswith("_shift"):
            self._give_up_if(out.less(operands[1], 0))
        if ufunc == "left_shift":
            undone = elements.emit(out, "right_shift", [INT] * 2, INT, [value, operands[1]])
            self._give_up_if(out.integer("icmp ne", undone, operands[0]))
        elif ufunc == "power" and dtype == INT:
            wide = self._lanes(DOUBLE)
            estimate = wide.libm("pow", *(self._cast(each, INT, DOUBLE) for each in operands))
            self._give_up_if(
                wide.compare("ge", wide.intrinsic("fabs", estimate), wide.number(2**62))
            )
        elif ufunc == "power":
            self._require_finite(value, dtype)
        return value

    def _conversion(self, source: DType, target: DType, operand: str, must_fit: bool) -> str:
        narrows = target.kind in "iu" and source.kind != "b" and not np.can_cast(source, target)
        if source.kind == "f" and narrows:
            whole = self._ufunc("cast", [source], INT, [operand], checks=True)
            return self._conversion(INT, target, whole, must_fit=True)
        value = self._ufunc("cast", [source], target, [operand], self._checks)
        if must_fit and narrows:
            self._give_up_if(
                self._lanes(source).compare("ne", self._cast(value, target, source), operand)
            )
            signed, held = (source, operand) if source.kind == "i" else (target, value)
            if source.kind != target.kind:
                self._give_up_if(self._lanes(signed).negative(held))
        return value

    def write(self, statement: ApiStatement, operands: Sequence[str]) -> str:
        name, out = statement.op.name, self._out
        types = [type_of(symbol) for symbol in statement.inputs]
        dtypes, result = [each.dtype for each in types], type_of(statement.outputs[0]).dtype
        if name == "choose":
            return out.choose(operands[0], operands[1], operands[2], result)
        if name in ("py_min", "py_max"):  # of two that are equal or unordered, the first
            relation = "lt" if name == "py_min" else "gt"
            is_second = self._lanes(result).compare(relation, operands[1], operands[0])
            return out.choose(is_second, operands[1], operands[0], result)
        if name in ("cast", "py_cast"):
            must_fit = name == "py_cast" or types[0].kind is ValueKind.PYTHON_SCALAR
            return self._conversion(dtypes[0], result, operands[0], must_fit)
        if name == "py_math":
            function = statement.attr("name")
            value = elements.emit(out, _MATH.get(function, function), dtypes, result, operands)
            if function == "remainder":
                raise Unsupported("math.remainder has no GPU code")
            self._require_finite(value, result)
            return value
        if name.startswith("py_") and name in _UFUNCS:
            return self._python(_UFUNCS[name], dtypes[0], result, operands)
        if statement.op.category is OpCategory.ELEMENTWISE or name in _UFUNCS:
            return self._ufunc(_UFUNCS.get(name, name), dtypes, result, operands, self._checks)
        raise Unsupported(f"{name} has no GPU code in a loop")
