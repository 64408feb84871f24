"""Puts native/machine/powers.cpp in front of NumPy's loop for `power`, where that is SVML's."""

from functools import cache

import numpy as np

from sot_runtime._lower.kernels.ops import DType
from sot_runtime._native import _machine


@cache
def _has_exact_path_for_negatives() -> bool:
    """SVML misrounds a fifth of the cubes of positive numbers, and hardly any of negative ones."""
    bases = np.linspace(1, 2, 256, dtype=np.float32)
    cubes = (bases.astype(np.float64) ** 3).astype(np.float32)
    misrounded = [np.count_nonzero(np.power(sign * bases, 3) != sign * cubes) for sign in (1, -1)]
    return bool(misrounded[0] > 16 and misrounded[1] < 4)


def with_quick_negatives(loop: tuple[int, int], dtype: DType) -> tuple[int, int]:
    address, data = loop
    if dtype.char in "fd" and not data and _has_exact_path_for_negatives():
        return _machine.SYMBOLS[f"sot_power_{dtype.name}"], address
    return loop
