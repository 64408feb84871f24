"""What a kernel does for each element, whatever the shape and the strides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sot_runtime._lower.kernels import Node
from sot_runtime._lower.kernels.ops import DType

from .text import BOOL, INT

_TESTS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


@dataclass(frozen=True, slots=True, eq=False)
class Formula:
    """Nodes over numbered operands and scalars. The operands that are stored to come last.

    Besides a loop nest's own, a node's `op` may be:

    - "address": where operand `index` is at this element, which need not be memory;
    - "constant": the integer `index`;
    - "identity " and a ufunc: what changes nothing in a reduction by it;
    - "fetch": the element at an address;
    - "exponent": the biased exponent of a float64;
    - "search": how many of the sorted (address, stride, count) are before a key, or with `index`
      not after it;
    - "refuse": raises the launch's flag if its operand is true;
    - "put", or "atomic " and an LLVM operation: writes (address, value) if a third is true.
    """

    nodes: tuple[Node, ...]
    stores: tuple[int, ...] = ()
    reduction: tuple[str, int] | None = None  # the ufunc and its node
    refuses_float_errors: bool = False

    @property
    def may_refuse(self) -> bool:
        return self.refuses_float_errors or any(
            node.op == "refuse" or (node.op == "power" and node.dtype.kind == "i")
            for node in self.nodes
        )


class FormulaBuilder:
    """Terms are the numbers of nodes. Operands and scalars are numbered as they are asked for."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._operands = self._scalars = 0

    def _node(self, op: str, operands: tuple[int, ...], dtype: Any, index: int = 0) -> int:
        self._nodes.append(Node(op, operands, np.dtype(dtype), index))
        return len(self._nodes) - 1

    def load(self, dtype: Any) -> int:
        self._operands += 1
        return self._node("load", (), dtype, self._operands - 1)

    def address(self) -> int:
        self._operands += 1
        return self._node("address", (), INT, self._operands - 1)

    def scalar(self, dtype: Any = INT) -> int:
        self._scalars += 1
        return self._node("scalar", (), dtype, self._scalars - 1)

    def constant(self, value: int, dtype: Any = INT) -> int:
        return self._node("constant", (), dtype, value)

    def identity(self, ufunc: str, dtype: DType) -> int:
        return self._node(f"identity {ufunc}", (), dtype)

    def cast(self, term: int, dtype: Any) -> int:
        return self._node("cast", (term,), dtype)

    def fetch(self, address: int, dtype: DType) -> int:
        return self._node("fetch", (address,), dtype)

    def exponent(self, term: int) -> int:
        return self._node("exponent", (term,), INT)

    def search(self, table: tuple[int, int, int], key: int, right: bool) -> int:
        return self._node("search", (*table, key), INT, int(right))

    def __call__(self, op: str, *terms: int) -> int:
        """A ufunc, a `where` or an effect."""
        if op in _TESTS or op.startswith(("is", "logical_")):
            return self._node(op, terms, BOOL)
        return self._node(op, terms, self._nodes[terms[op == "where"]].dtype)

    def build(self, *stores: int, reduction: tuple[str, int] | None = None) -> Formula:
        return Formula(tuple(self._nodes), stores, reduction)
