"""The built-in op table. Each rule is followed by its NumPy reference kernel."""

from . import (
    control,
    elementwise,
    generating,
    memory,
    objects,
    picking,
    python_scalars,
    reductions,
    restriding,
    ufuncs,
    views,
)

__all__ = [
    "control",
    "elementwise",
    "generating",
    "memory",
    "objects",
    "picking",
    "python_scalars",
    "reductions",
    "restriding",
    "ufuncs",
    "views",
]
