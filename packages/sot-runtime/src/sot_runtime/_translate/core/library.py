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
# The public callables of NumPy that CPython must call, unless a rule takes them, by the reason.
_IMPURE_FUNCTIONS = {
    "does I/O": """fromfile fromregex genfromtxt info load loadtxt memmap save savetxt savez
        savez_compressed show_config show_runtime test""",
    "reads or changes a setting": """errstate get_printoptions geterr geterrcall printoptions
        set_printoptions setbufsize seterr seterrcall""",
    "may call a function of the user's": """apply_along_axis apply_over_axes array2string array_repr
        array_str fromfunction frompyfunc piecewise vectorize""",
    "takes or makes an iterator": """broadcast flatiter fromiter ndenumerate ndindex nditer
        nested_iters""",
    "makes an object of a class that is not followed": """BitGenerator Generator LinAlgError MT19937
        PCG64 PCG64DXSM Philox RandomState SFC64 SeedSequence busdaycalendar default_rng finfo iinfo
        matrix ndarray poly1d recarray ufunc""",
    "may read its caller's variables": "bmat",
    "may edit a list": "shuffle",
}
_IMPURE_METHODS = {
    "does I/O": "dump tofile",
    "changes the array's shape or flags": "resize setflags",
    "makes an object of a class that is not followed": "spawn",
    "may edit a list": "shuffle",
}
FUNCTION_REASONS = {name: why for why, names in _IMPURE_FUNCTIONS.items() for name in names.split()}
METHOD_REASONS = {name: why for why, names in _IMPURE_METHODS.items() for name in names.split()}
# They are methods of one hidden generator, and some versions give them no module.
_RANDOM_NAMES = {
    id(value): name
    for name in np.random.__all__
    if isinstance(
        getattr(value := getattr(np.random, name), "__self__", None), np.random.RandomState
    )
    or "cython" in type(value).__name__
}
_INDEX_TRICKS = (np.r_, np.c_, np.s_, np.mgrid, np.ogrid, np.index_exp)


def _module_of(value: object) -> str:
    name = getattr(value, "__module__", None) if callable(value) else None
    return name if isinstance(name, str) else ""


def _is_published(value: Any) -> bool:
    """Whether `value` is what its module calls by its name, unlike a wrapper that copied both."""
    module = sys.modules.get(_module_of(value))
    return module is not None and vars(module).get(getattr(value, "__name__", "")) is value


def is_numpy_function(value: object) -> bool:
    if id(value) in _RANDOM_NAMES:
        return True
    cls = type(value)
    # Only NumPy's and Python's own callables are asked for their module: others could run code.
    known = cls.__module__.partition(".")[0] in ("builtins", "numpy") or "cython" in cls.__name__
    return known and _module_of(value).partition(".")[0] == "numpy" and _is_published(value)


def is_index_trick(value: object) -> bool:
    return any(value is trick for trick in _INDEX_TRICKS)


def is_fixture(value: object) -> bool:
    """Whether `value` is long-lived and known by its identity."""
    cls = type(value)
    if cls is BuiltinFunctionType and id(value) not in _RANDOM_NAMES:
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
        # What `frompyfunc` makes calls Python. The ufuncs on strings list no loops.
        return not value.types or not all("O" in loop for loop in value.types)
    if id(value) in _RANDOM_NAMES:
        return _RANDOM_NAMES[id(value)] not in FUNCTION_REASONS
    if isinstance(value, type):
        return value is np.dtype or (issubclass(value, np.generic) and _is_published(value))
    return (
        is_numpy_function(value)
        and value.__module__ in _PURE_MODULES
        and value.__name__ not in FUNCTION_REASONS
    )


def is_pure_method(name: str) -> bool:
    return name not in METHOD_REASONS and not name.startswith("_")


def is_random(value: Any) -> bool:
    return id(value) in _RANDOM_NAMES or _module_of(value).startswith("numpy.random")
