"""Gives a kernel's warnings, by having NumPy redo its statements on the elements that flagged."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from sot_runtime._lower.kernels.nest import Load, LoopNest, statements_of
from sot_runtime._queries import type_of
from sot_sir import ApiStatement, StatementIR, Symbol

__sot_hidden__ = True

# For each load, the bytes of the same elements.
Batch: TypeAlias = Sequence[bytes]
# Batches, each with the statements and kinds of error that it is the first to show.
Kept: TypeAlias = list[tuple[set[tuple[int, str]], Batch]]


class Replayer:
    """The driver calls this with the witnesses of one launch, which also owns `kept`."""

    def __init__(self, group: StatementIR, nest: LoopNest) -> None:
        self._statements = statements_of(group)
        self._nest = nest

    def sift(self, kept: Kept, batch: Batch, scalars: bytes) -> None:
        """Keep a batch only if it shows a new error, which bounds the memory. It never warns."""
        kinds: list[str] = []
        errors: set[tuple[int, str]] = set()
        with np.errstate(all="call", call=lambda kind, flags: kinds.append(kind)):
            for number in self._run(batch, scalars):
                errors.update((number, kind) for kind in kinds)
                kinds.clear()
        if new := errors.difference(*(earlier for earlier, _ in kept)):
            kept.append((new, batch))

    def replay(self, kept: Kept, batch: Batch, scalars: bytes) -> None:
        """Run each statement once on all the witnesses, so that it warns as it would have."""
        batches = [*(earlier for _, earlier in kept), *([batch] if batch else [])]
        if batches or not self._nest.loads:
            joined = [b"".join(parts) for parts in zip(*batches, strict=True)]
            for _ in self._run(joined, scalars):
                pass

    def _narrows_into_output(self, number: int) -> bool:
        """Whether this statement is the cast of a ufunc's result to its `out`, as in `f4 += f8`.

        NumPy reports a flag from that under the ufunc's name.
        """
        if number + 1 >= len(self._statements):
            return False
        ufunc, cast, assign = self._statements[number - 1 : number + 2]
        is_chain = cast.inputs == ufunc.outputs and assign.inputs[1:] == cast.outputs
        if not (
            is_chain and ufunc.op.ufunc and (cast.op.name, assign.op.name) == ("cast", "assign")
        ):
            return False
        return bool(cast.stack) and cast.stack[-1] is ufunc.stack[-1]

    def _run(self, batch: Batch, scalars: bytes) -> Iterator[int]:
        """Run the statements, yielding each one's number after it."""
        loads = {
            load: np.frombuffer(column, type_of(load.array).dtype)
            for load, column in zip(self._nest.loads, batch, strict=True)
        }
        size = max(map(len, loads.values()), default=1)
        values: dict[Symbol, Any] = {
            symbol: np.frombuffer(scalars, type_of(symbol).dtype, 1, 8 * word)[0]
            for word, symbol in enumerate(self._nest.scalars)
        }
        values.update((load.array, column) for load, column in loads.items() if load.shifts is None)
        for number, stmt in enumerate(self._statements):
            name, first = stmt.op.name, stmt.inputs[0]
            if name == "assign":
                values[first] = np.full(size, values[stmt.inputs[1]])
            elif name == "roll":
                values[stmt.outputs[0]] = loads[Load(first, tuple(stmt.inputs[1:]))]
            elif self._narrows_into_output(number + 1):
                operands = [values[symbol] for symbol in stmt.inputs]
                output = np.empty(size, type_of(self._statements[number + 1].outputs[0]).dtype)
                values[stmt.outputs[0]] = apply_with_numpy(stmt, [*operands, output])
            elif name != "reduce":
                values[stmt.outputs[0]] = apply_with_numpy(
                    stmt, [values[symbol] for symbol in stmt.inputs]
                )
            yield number


def apply_with_numpy(stmt: ApiStatement, operands: list[Any]) -> Any:
    function: Callable[..., Any]
    if stmt.op.name == "cast":
        function, operands = operands[0].astype, [type_of(stmt.outputs[0]).dtype]
    else:
        function = stmt.op.ufunc or stmt.attr("function", np.where)
    site = cast("Any", stmt.stack[-1].site) if stmt.stack else None
    return function(*operands) if site is None else site.call(function, *operands)
