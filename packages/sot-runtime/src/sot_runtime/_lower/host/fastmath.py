"""What `fastmath` changes in the host function."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence

from sot_runtime._lower.kernels.ops import DType, Lanes, fast

from .function import HostFunction

_CONTRACTED = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "square": "fmul"}
_FLOAT_LITERAL = re.compile(r"(?:splat \(\w+ )?0x([0-9A-F]{16})\)?")
# For one value, the C library's `exp`, `log` and `pow` have less latency than ours.
MATH_IN_LINE = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "expm1", "log1p", "log10")


def known_float(value: str) -> float | None:
    literal = _FLOAT_LITERAL.fullmatch(value)
    return struct.unpack(">d", bytes.fromhex(literal[1]))[0] if literal else None


def is_whole_power(h: HostFunction, exponent: str) -> bool:
    return h.options.fastmath and known_float(exponent) in fast.WHOLE_EXPONENTS


def relaxed_value(
    h: HostFunction,
    op: str,
    dtypes: Sequence[DType],
    operands: Sequence[str],
    width: int,
    uniform: Sequence[bool],
) -> str | None:
    """Write an operation that `fastmath` changes, or else nothing."""
    if not (h.options.fastmath and fast.applies_to(dtypes)):
        return None
    x = Lanes(h.out, dtypes[0], width, strict=False)
    if op in _CONTRACTED:  # LLVM fuses a product that has one use
        return x.binary(f"{_CONTRACTED[op]} contract", operands[0], operands[-1])
    faster = fast.faster(op, dtypes, known_float(operands[-1]), any(uniform[1:]))
    return None if faster == op else fast.emit(faster, x, operands)
