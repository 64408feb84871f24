"""Quicker ways to NumPy's `power`, which is the C library's or, with AVX-512, SVML's."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from sot_runtime._lower.kernels.nest import LoopNest, Node
from sot_runtime._lower.kernels.ops import DType, known_powers
from sot_runtime._native import _machine
from sot_sir import Symbol


def with_known_powers(nest: LoopNest, constants: Mapping[Symbol, float]) -> LoopNest:
    def rewritten(node: Node) -> Node:
        if node.op != "power" or node.dtype != np.float64:
            return node
        return replace(node, op=known_powers.op_for(nest.constant(node.operands[1], constants)))

    return replace(nest, nodes=tuple(map(rewritten, nest.nodes)))


@cache
def _has_exact_path_for_negatives() -> bool:
    """SVML misrounds a fifth of the cubes of positive numbers, and hardly any of negative ones."""
    bases = np.linspace(1, 2, 256, dtype=np.float32)
    cubes = (bases.astype(np.float64) ** 3).astype(np.float32)
    misrounded = [np.count_nonzero(np.power(sign * bases, 3) != sign * cubes) for sign in (1, -1)]
    return bool(misrounded[0] > 16 and misrounded[1] < 4)


def with_quick_negatives(loop: tuple[int, int], dtype: DType) -> tuple[int, int]:
    """Puts native/machine/powers.cpp in front of the loop, if that is SVML's."""
    address, data = loop
    if dtype.char in "fd" and not data and _has_exact_path_for_negatives():
        return _machine.SYMBOLS[f"sot_power_{dtype.name}"], address
    return loop
