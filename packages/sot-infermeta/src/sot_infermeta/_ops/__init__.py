"""The built-in op table. Each rule is followed by its NumPy reference kernel."""

from . import control, elementwise, memory, objects, python_scalars, reductions, ufuncs, views

__all__ = [
    "control",
    "elementwise",
    "memory",
    "objects",
    "python_scalars",
    "reductions",
    "ufuncs",
    "views",
]
