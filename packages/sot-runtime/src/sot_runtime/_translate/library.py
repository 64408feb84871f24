"""Which callables belong to NumPy and the standard library, and which of those are pure.

"Pure" here means that the call cannot run the user's code or touch the user's Python containers
when its arguments are plain. It may still write arrays, warn, raise or draw random numbers.
"""

import sys
from types import BuiltinFunctionType, MethodDescriptorType, ModuleType, WrapperDescriptorType
from typing import Any

import numpy as np

from .standard_library import PURE_IDS

_PURE_MODULES = frozenset(
    {
        "numpy",
        "numpy.fft",
        "numpy.lib.scimath",
        "numpy.lib.stride_tricks",
        "numpy.linalg",
        "numpy.random",
        "numpy.strings",
    }
)
# These change settings or shapes, do I/O, edit lists, or take or make callables and iterators.
_IMPURE_NAMES = frozenset(
    """apply_along_axis apply_over_axes dump fromfile fromfunction fromiter frompyfunc fromregex
    genfromtxt get_printoptions geterr geterrcall info load loadtxt nested_iters piecewise
    printoptions resize save savetxt savez savez_compressed set_printoptions setbufsize seterr
    seterrcall setfield setflags show_config show_runtime shuffle test tofile
    default_rng spawn""".split()  # noqa: SIM905
)
_INDEX_TRICKS = (np.r_, np.c_, np.s_, np.mgrid, np.ogrid, np.index_exp)


def _module_of(value: object) -> str:
    name = getattr(value, "__module__", None) if callable(value) else None
    return name if isinstance(name, str) else ""


def _is_published(value: Any) -> bool:
    """Whether `value` is what its module calls by its name, unlike a wrapper that copied both."""
    module = sys.modules.get(_module_of(value))
    return module is not None and vars(module).get(getattr(value, "__name__", "")) is value


def is_numpy_function(value: object) -> bool:
    cls = type(value)
    # Only NumPy's and Python's own callables are asked for their module: others could run code.
    known = cls.__module__.partition(".")[0] in ("builtins", "numpy") or "cython" in cls.__name__
    return known and _module_of(value).partition(".")[0] == "numpy" and _is_published(value)


def is_index_trick(value: object) -> bool:
    return any(value is trick for trick in _INDEX_TRICKS)


def is_fixture(value: object) -> bool:
    """Whether `value` is long-lived and known by its identity."""
    cls = type(value)
    if cls is BuiltinFunctionType:
        owner = value.__self__  # type: ignore[attr-defined]
        return owner is None or isinstance(owner, ModuleType | type)
    return (
        cls in (ModuleType, np.ufunc, MethodDescriptorType, WrapperDescriptorType)
        or issubclass(cls, type)
        or is_numpy_function(value)
        or is_index_trick(value)
        or value is np.errstate.__enter__
        or value is np.errstate.__exit__
    )


def is_pure(value: Any) -> bool:
    if id(value) in PURE_IDS:
        return True
    if type(value) is np.ufunc:
        return not all("O" in loop for loop in value.types)  # frompyfunc calls Python
    if isinstance(value, type):
        return value is np.dtype or (issubclass(value, np.generic) and _is_published(value))
    return (
        is_numpy_function(value)
        and value.__module__ in _PURE_MODULES
        and (value.__name__ not in _IMPURE_NAMES or value is np.resize)
    )


def is_pure_method(name: str) -> bool:
    return name not in _IMPURE_NAMES and not name.startswith("_")


def is_random(value: Any) -> bool:
    return _module_of(value) == "numpy.random"
