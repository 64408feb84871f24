"""Finding float errors in the host function from its values, as it never reads the flags.

An error shows as an infinity or a NaN that the operands do not explain. The usual path only tests
that the last results of a run of operations are finite. The explanation is sought out of line.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sot_runtime._lower.kernels import emit_op, llvm_type
from sot_runtime._lower.kernels.float_flags import DIVIDE, INVALID, OVER, UNDER
from sot_runtime._lower.kernels.ops import DType, Lanes, literal
from sot_runtime._lower.kernels.ops.lanes import BOOL
from sot_runtime._lower.llvm import FunctionText

_NEVER_FLAG = frozenset(
    """absolute ceil conjugate copysign fabs floor fmax fmin maximum minimum negative positive rint
    sign trunc where""".split()  # noqa: SIM905
)
# For each of these, how many of its first operands make the result infinite or NaN if they are.
_PROPAGATES = {"add": 2, "subtract": 2, "multiply": 2, "divide": 1, "square": 1, "sqrt": 1}
_PROPAGATES["fused"] = 4  # a sum of products
_NEVER_DIVIDE = frozenset({"add", "subtract", "multiply", "square", "fused", "cast", "packed sums"})
# NumPy's loops for these raise flags that no unexplained result shows.
_LOG_SUMS = ("logaddexp", "logaddexp2")  # at a NaN, and if the operands' difference overflows
_INFINITE_SECOND = ("power", "nextafter")  # even if the second operand explains an infinity
_IRREGULAR = frozenset({*_LOG_SUMS, *_INFINITE_SECOND, "floor_divide", "difference"})
_HIDDEN_UNDERFLOW = (*_LOG_SUMS, "nextafter")
_SERIES = ("sin", "cos", "exp")  # on float32, the powers of a small operand underflow
_NEVER_UNDERFLOW = ("add", "subtract", "fused", "difference")
_FUSING_DISTANCE = 16  # in operations
_NARROW = 4  # lanes

Typed = tuple[str, DType]


@dataclass(frozen=True, slots=True)
class _Operation:
    name: str
    result: Typed
    operands: tuple[Typed, ...]
    width: int


def _padded(width: int) -> int:
    """Vectors join cheaply only if their width is a power of two."""
    return 1 << (width - 1).bit_length()


def _last_of(operations: Sequence[_Operation]) -> list[_Operation]:
    """Those that do not pass an infinity or a NaN on to another."""
    passed_on = {
        value
        for operation in operations
        for value, _ in operation.operands[: _PROPAGATES.get(operation.name, 0)]
    }
    return [operation for operation in operations if operation.result[0] not in passed_on]


class FloatWatch:
    def __init__(self, out: FunctionText, watched: int, fuses: bool = False) -> None:
        self._out, self.watched = out, watched
        self._fuses = fuses  # whether a product and a sum may be one operation
        self.pending: list[_Operation] = []
        self.mask: str | None = None  # the lanes that count, if not all do

    def add(self, name: str, result: Typed, operands: Sequence[Typed], width: int) -> None:
        floats = tuple(operand for operand in operands if operand[1].kind == "f")
        narrows = any(dtype.itemsize > result[1].itemsize for _, dtype in floats)
        silent = name in _NEVER_FLAG or (name == "cast" and not narrows)
        if self.watched and result[1].kind == "f" and not silent:
            if self._fuses and name in ("add", "subtract"):
                name, floats = "fused", tuple(x for term in floats for x in self._factors(term))
            self.pending.append(_Operation(name, result, floats, width))
            if name in _LOG_SUMS and self.watched & OVER:
                difference = self._apply("subtract", width, *floats)
                self.pending.append(_Operation("difference", difference, floats, width))

    def _factors(self, term: Typed) -> tuple[Typed, ...]:
        """Stop watching a product, since reading it would keep it from being fused."""
        for place in range(1, min(len(self.pending), _FUSING_DISTANCE) + 1):
            operation = self.pending[-place]
            if operation.result == term and operation.name in ("multiply", "square"):
                return self.pending.pop(-place).operands
        return (term,)

    def _apply(self, op: str, width: int, *operands: Typed) -> Typed:
        values, dtypes = zip(*operands, strict=True)
        dtype = dtypes[0] if op in ("fabs", "subtract") else BOOL
        result = emit_op(self._out, op, dtypes, dtype, values, width, plain=True)
        assert result is not None
        return result, dtype

    def _any(self, flags: Typed, width: int) -> Typed:
        if width == 1:
            return flags
        if self.mask is not None:
            flags = self._apply("logical_and", width, flags, (self.mask, BOOL))
        bits = self._out.value(f"bitcast <{width} x i1> {flags[0]} to i{width}")
        return self._out.value(f"icmp ne i{width} {bits}, 0"), BOOL

    def _either(self, flags: Sequence[Typed], width: int = 1) -> Typed:
        found = flags[0] if flags else ("zeroinitializer", BOOL)
        for other in flags[1:]:
            found = self._apply("logical_or", width, found, other)
        return found

    def _unexplained(self, operation: _Operation, symptom: Typed, *causes: str) -> Typed:
        """The lanes with `symptom` in which no operand has any of `causes`."""
        width = operation.width
        found = [self._apply(cause, width, x) for cause in causes for x in operation.operands]
        clean = self._apply("logical_not", width, self._either(found, width))
        return self._apply("logical_and", width, symptom, clean)

    def _errors(self, operation: _Operation) -> Typed:
        """The lanes that have an error."""
        errors, name, width = [], operation.name, operation.width
        if self.watched & INVALID and name != "difference":
            is_nan = self._apply("isnan", width, operation.result)
            errors.append(
                self._unexplained(operation, is_nan, *["isnan"] * (name not in _LOG_SUMS))
            )
        infinite = OVER if name in _NEVER_DIVIDE else DIVIDE | OVER
        if self.watched & (infinite | INVALID * (name == "floor_divide")):
            if name in _INFINITE_SECOND:
                operation = replace(operation, operands=operation.operands[:1])
            # An infinity that comes of a zero is a division by zero, and no overflow.
            causes = ["isinf"] if self.watched & DIVIDE else ["isinf", "logical_not"]
            errors.append(
                self._unexplained(operation, self._apply("isinf", width, operation.result), *causes)
            )
        return self._either(errors, width)

    def _joined(self, parts: Sequence[Typed], width: int) -> Typed:
        """Values of `width` lanes as one vector. Their number is a power of two."""
        dtype, total = parts[0][1], _padded(width) * len(parts)
        element = llvm_type(dtype)
        if width == 1:
            vector = "poison"
            for lane, (value, _) in enumerate(parts):
                into = f"<{total} x {element}> {vector}"
                vector = self._out.value(f"insertelement {into}, {element} {value}, i32 {lane}")
            return vector, dtype
        if len(parts) == 1:
            order = [min(lane, width - 1) for lane in range(total)]
            return Lanes(self._out, dtype, width, False).shuffle(
                parts[0][0], "poison", order
            ), dtype
        middle, x = len(parts) // 2, Lanes(self._out, dtype, total // 2, False)
        first, second = (self._joined(half, width)[0] for half in (parts[:middle], parts[middle:]))
        return x.shuffle(first, second, range(total)), dtype

    def _packed(self, operations: Sequence[_Operation]) -> list[_Operation]:
        """Narrow operations of a kind side by side, which leaves LLVM far less to compile."""
        alike: dict[tuple[object, ...], list[_Operation]] = {}
        for each in operations:
            dtypes = (dtype for _, dtype in (each.result, *each.operands))
            apart = id(each) if each.name in _IRREGULAR else None
            alike.setdefault((apart, each.width, *dtypes), []).append(each)
        packed = []
        for group in alike.values():
            width = group[0].width
            while self.mask is None and width <= _NARROW and len(group) >= 4:
                count = 8 if len(group) >= 8 else 4
                taken, group = group[:count], group[count:]
                name = "packed sums" if all(x.name in _NEVER_DIVIDE for x in taken) else "packed"
                rows = [(x.result, *x.operands) for x in taken]
                result, *operands = (self._joined(x, width) for x in zip(*rows, strict=True))
                packed.append(_Operation(name, result, tuple(operands), _padded(width) * count))
            packed += group
        return packed

    def _is_below(self, number: Typed, width: int, bound: np.floating[Any]) -> Typed:
        text = literal(bound, number[1])
        limit = text if width == 1 else f"splat ({llvm_type(number[1])} {text})"
        return self._apply("less", width, self._apply("fabs", width, number), (limit, number[1]))

    def _underflow(self, operation: _Operation) -> Typed:
        if operation.name in _HIDDEN_UNDERFLOW:
            return "true", BOOL
        dtype, width = operation.result[1], operation.width
        is_tiny = self._is_below(operation.result, width, np.finfo(dtype).tiny)
        if operation.name in _SERIES and dtype == np.float32:
            is_small = self._is_below(operation.operands[0], width, np.finfo(dtype).eps)
            is_tiny = self._either([is_tiny, is_small], width)
        return self._any(self._unexplained(operation, is_tiny, "logical_not"), width)

    def take_vectors(self) -> list[Typed]:
        """Leave the vector operations to the caller: none has erred if these results are finite."""
        if self.watched & UNDER:
            return []
        vectors = [operation for operation in self.pending if operation.width > 1]
        self.pending = [operation for operation in self.pending if operation.width == 1]
        return [operation.result for operation in _last_of(vectors)]

    def emit(self, exit_label: str) -> None:
        out, operations = self._out, self.pending
        self.pending = []
        suspect = []
        for operation in _last_of(operations):
            finite = self._apply("isfinite", operation.width, operation.result)
            suspect.append(
                self._any(self._apply("logical_not", operation.width, finite), operation.width)
            )
        underflows = [
            self._underflow(operation)
            for operation in operations
            if self.watched & UNDER and operation.name not in _NEVER_UNDERFLOW
        ]
        examine, onward = out.new_label(), out.new_label()
        calm = self._apply("logical_not", 1, self._either(suspect + underflows))
        out.line(f"br i1 {calm[0]}, label %{onward}, label %{examine}, !prof !0")
        out.start_block(examine)
        errors = [self._any(self._errors(each), each.width) for each in self._packed(operations)]
        out.line(
            f"br i1 {self._either(errors + underflows)[0]}, label %{exit_label}, label %{onward}"
        )
        out.start_block(onward)
