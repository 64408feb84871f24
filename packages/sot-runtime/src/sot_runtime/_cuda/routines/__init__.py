"""The GPU's kernels for ops other than fusion groups. Each takes its op's parameters by name."""

from . import making, masks, picking, products, reducing, scattering, searching  # noqa: F401
from .library import gpu_version
from .table import kernel_for

__all__ = ["gpu_version", "kernel_for"]
