"""Code for `**` on scalars, and for the functions of `math`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from sot_runtime._lower.kernels.ops import DType, Lanes, libm
from sot_runtime._lower.kernels.ops.lanes import DOUBLE, INT
from sot_runtime._lower.llvm import has_fma
from sot_sir import ApiStatement, Snapshot

from .fastmath import MATH_IN_LINE, is_whole_power, known_float
from .function import HostFunction, lowers
from .scalars import checked, evaluate, operands_of

_GENERATED = ("sqrt", "fabs", "copysign", "fmod")


def _without_error(
    h: HostFunction, dtype: DType, value: str, operands: Sequence[str], at: Snapshot | None
) -> str:
    """Leave on a NaN or an infinity that the operands do not explain."""
    x = Lanes(h.out, dtype, 1, strict=False)

    def is_infinite(a: str) -> str:
        return x.compare("eq", x.intrinsic("fabs", a), x.number(math.inf))

    def explained() -> str:
        any_nan = reduce(x.either, (x.fcmp("uno", a, a) for a in operands))
        passed_on = x.both(is_infinite(value), reduce(x.either, map(is_infinite, operands)))
        h.require(x.either(any_nan, passed_on), at)
        return value

    x.branch(
        x.fcmp("ueq", x.intrinsic("fabs", value), x.number(math.inf)), explained, lambda: value
    )
    return value


def _whole_power(h: HostFunction, base: str, exponent: str, at: Snapshot | None) -> str:
    """By squaring. The result needs the last square, so that overflows only if it does."""
    out, x = h.out, Lanes(h.out, INT, 1, strict=False)
    if exponent.isdigit():
        value = "1"
        for bit in f"{int(exponent):b}":
            value = checked(h, "mul", INT, value, value, at)
            value = checked(h, "mul", INT, value, base, at) if bit == "1" else value
        return value
    h.require(x.compare("ge", exponent, "0"), at)
    before, loop, latch, done = out.current_label, *(out.new_label() for _ in range(3))
    following = [out.new_name() for _ in range(3)]
    out.line(f"br label %{loop}")
    out.start_block(loop)
    value, square, bits = (
        x.phi((first, before), (name, latch))
        for first, name in zip(("1", base, exponent), following, strict=True)
    )
    value = checked(
        h, "mul", INT, value, x.select(x.truth(x.binary("and", bits, "1")), square, "1"), at
    )
    bits, onward = x.binary("lshr", bits, "1"), out.new_label()
    out.line(f"br i1 {x.truth(bits)}, label %{onward}, label %{done}")
    out.start_block(onward)
    square = checked(h, "mul", INT, square, square, at)
    out.line(f"br label %{latch}")
    out.start_block(latch)
    for name, each in zip(following, (value, square, bits), strict=True):
        out.line(f"{name} = bitcast i64 {each} to i64")
    out.line(f"br label %{loop}")
    out.start_block(done)
    return value


def _real_power(x: Lanes, base: str, exponent: str) -> str:
    if x.dtype != DOUBLE or (known := known_float(exponent)) is None:
        return x.libm("pow", base, exponent)
    return libm.power(x, base, known)


@lowers("py_pow", "scalar_power")
def _power(h: HostFunction, stmt: ApiStatement) -> str:
    values, _, dtype = operands_of(h, stmt)
    if dtype == INT:
        return _whole_power(h, values[0], values[1], stmt.snapshot)
    if is_whole_power(h, values[1]):
        value = evaluate(h, "power", [dtype] * 2, dtype, values)
    else:
        value = _real_power(Lanes(h.out, dtype, 1, strict=False), *values)
    return _without_error(h, dtype, value, values, stmt.snapshot)


def _hypot(h: HostFunction, x: Lanes, values: Sequence[str]) -> str:
    def in_python(_: Lanes, *coordinates: str) -> str:
        boxed = [
            h.non_null(h.call("ptr", "PyFloat_FromDouble", f"double {c}")) for c in coordinates
        ]
        arguments = h.words([f"ptr {each}" for each in boxed])
        callee, count = h.object_constant(math.hypot), f"i64 {len(boxed)}"
        result = h.call(
            "ptr", "PyObject_Vectorcall", f"ptr {callee}", f"ptr {arguments}", count, "ptr null"
        )
        value = h.call("double", "PyFloat_AsDouble", f"ptr {h.non_null(result)}")
        for each in (*boxed, result):
            h.call("void", "Py_DecRef", f"ptr {each}")
        return value

    return libm.norm(x, values, in_python) if has_fma() else in_python(x, *values)


@lowers("py_math")
def _math(h: HostFunction, stmt: ApiStatement) -> str:
    name, values, x = stmt.attr("name"), operands_of(h, stmt)[0], Lanes(h.out, DOUBLE, 1, False)
    if name == "hypot":  # it overflows in silence
        return _hypot(h, x, values)
    if name in _GENERATED or (h.options.fastmath and name in MATH_IN_LINE):
        value = evaluate(h, name, [DOUBLE] * len(values), DOUBLE, values)
    else:
        value = _real_power(x, *values) if name == "pow" else x.libm(name, *values)
    return _without_error(h, DOUBLE, value, values, stmt.snapshot)
