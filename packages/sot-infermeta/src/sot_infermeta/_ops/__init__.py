"""The built-in op table. Each rule is followed by its NumPy reference kernel."""

from . import (
    along_axes,
    arranging,
    complex_scalars,
    containers,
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
    "along_axes",
    "arranging",
    "complex_scalars",
    "containers",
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
