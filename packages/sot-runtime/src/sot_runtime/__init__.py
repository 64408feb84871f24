"""A drop-in JIT for NumPy: add `@jit` to ordinary Python, and get the same results faster."""

from sot_runtime._api import explain, jit, stats
from sot_runtime._errors import GraphBreakError

__all__ = ["GraphBreakError", "explain", "jit", "stats", "to_static"]

to_static = jit


def __getattr__(name: str) -> object:
    if name == "dist":  # importing it starts MPI
        return __import__(f"{__name__}.dist", fromlist=["*"])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
