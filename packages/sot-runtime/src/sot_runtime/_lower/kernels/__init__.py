"""The CPU back end for fusion groups.

A group becomes a loop nest (`nest`), whose nodes are arranged in stages (`schedule`) and written
as one function over a tile (`tile`, `ops`). The native driver runs that function by a plan
(`kernel`), and calls back to have NumPy give any warnings (`replay`).
"""

from sot_runtime._lower.kernels.float_flags import FloatPolicy
from sot_runtime._lower.kernels.kernel import (
    ALWAYS_BATCHES,
    BUFFER_SIZE,
    Kernel,
    find_loop,
)
from sot_runtime._lower.kernels.nest import (
    INSIDE_NUMPY,
    Load,
    LoopNest,
    Node,
    Reduction,
    build_nest,
)
from sot_runtime._lower.kernels.ops import NATIVE_DTYPES, WIDE_DTYPES, can_cast, emit_op, llvm_type

__all__ = [
    "ALWAYS_BATCHES",
    "BUFFER_SIZE",
    "INSIDE_NUMPY",
    "NATIVE_DTYPES",
    "WIDE_DTYPES",
    "FloatPolicy",
    "Kernel",
    "Load",
    "LoopNest",
    "Node",
    "Reduction",
    "build_nest",
    "can_cast",
    "emit_op",
    "find_loop",
    "llvm_type",
]
