"""A drop-in JIT for NumPy: add `@jit` to ordinary Python, and get the same results faster."""

import importlib
from typing import TYPE_CHECKING

from sot_runtime._api import explain, jit, stats
from sot_runtime._errors import GraphBreakError

if TYPE_CHECKING:
    from sot_runtime import nn
    from sot_runtime._gradients import custom_vjp, grad, is_grad_enabled, no_grad, value_and_grad
    from sot_runtime._layer import Layer

__all__ = [
    "GraphBreakError",
    "Layer",
    "custom_vjp",
    "explain",
    "grad",
    "is_grad_enabled",
    "jit",
    "nn",
    "no_grad",
    "stats",
    "to_static",
    "value_and_grad",
]

to_static = jit


def __getattr__(name: str) -> object:
    """These wait until they are used, since they load NumPy, and `dist` starts MPI."""
    if name in ("dist", "nn"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{'_layer' if name == 'Layer' else '_gradients'}")
    return globals().setdefault(name, getattr(module, name))
