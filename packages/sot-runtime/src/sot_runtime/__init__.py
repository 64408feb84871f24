"""A drop-in JIT for NumPy: add `@jit` to ordinary Python, and get the same results faster."""

from sot_runtime._api import explain, jit, stats
from sot_runtime._errors import GraphBreakError

__all__ = ["GraphBreakError", "explain", "jit", "stats", "to_static"]

to_static = jit
