"""Compares a function under `jit` with itself in NumPy: values, layouts, warnings and errors."""

import warnings
import zlib
from unittest import mock

import numpy as np

from sot_runtime import jit, stats
from sot_runtime._execute import compiler
from sot_sir import ApiStatement, MethodStatement

EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e308, -1e308, 5e-324, 0.5, 1.5, 2.5, -1.0]


def sample(shape, dtype="f8", layout="C", seed=0):
    """Numbers of many magnitudes, so that sums in another order differ."""
    rng = np.random.default_rng([zlib.crc32(repr((shape, dtype)).encode()), seed])
    shape, dtype = np.atleast_1d(shape), np.dtype(dtype)
    padded = shape * 2 + 1 if layout == "strided" else shape + 2 * (layout == "inner")
    if dtype.kind in "fc":
        values = rng.standard_normal(padded) * 4.0 ** rng.integers(-2, 3, padded)
        values = values + 1j * rng.standard_normal(padded) if dtype.kind == "c" else values
    else:
        values = rng.integers(-(2**60), 2**60, padded) >> rng.integers(0, 60, padded)
    array = (values % 2 if dtype.kind == "b" else values).astype(dtype)
    cut = {"strided": slice(1, None, 2), "inner": slice(1, -1), "reversed": slice(None, None, -1)}
    if layout in cut:
        return array[(cut[layout],) * len(shape)]
    return np.asfortranarray(array) if layout == "F" else array


def edges(size, dtype="f8", seed=0):
    with np.errstate(all="ignore"):
        return np.random.default_rng(seed).choice(EDGES, size).astype(dtype)


def described(value):
    if isinstance(value, tuple | list):
        return [described(item) for item in value]
    if not isinstance(value, np.ndarray | np.generic):
        return type(value), repr(value)
    array = np.array(value, order="C")
    parts = array.reshape(-1).view(array.real.dtype)
    parts[parts != parts] = np.nan if parts.dtype.kind == "f" else 0  # which NaN is unspecified
    flags = value.flags
    memory = flags.c_contiguous, flags.f_contiguous, flags.owndata, flags.writeable
    return type(value), value.dtype, value.shape, memory, array.tobytes()


def _copied(value):
    if not isinstance(value, np.ndarray):
        return value
    if value.base is None:
        return value.copy("K")
    base = value.base.copy("K")
    offset = value.ctypes.data - value.base.ctypes.data
    return np.ndarray(value.shape, value.dtype, base.ravel("K"), offset, value.strides)


def observed(function, args):
    args = list(map(_copied, args))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outcome = described(function(*args))
        except Exception as error:
            outcome = type(error), str(error)
    said = [(w.category, str(w.message), w.filename, w.lineno) for w in caught]
    return outcome, described(args), said, np.geterr()


def _calls_python(statement):
    if isinstance(statement, ApiStatement):
        return statement.op.name == "call" and statement.attr("traced")
    return isinstance(statement, MethodStatement)


def agree(function, *calls, generated=True, may_exit=False):
    """Check each call, and that generated code made it with no call of a NumPy function."""
    compiled = jit(function, fullgraph=True)
    with mock.patch.object(compiler, "compile_program", wraps=compiler.compile_program) as spy:
        for args in calls:
            actual, expected = observed(compiled, args), observed(function, args)
            assert actual == expected, _first_difference(actual, expected)
    counts = stats(compiled)
    assert counts.compiles and not counts.fallbacks
    assert may_exit or not counts.side_exits
    statements = [each for call in spy.call_args_list for each in call.args[0].statements]
    assert not (generated and any(map(_calls_python, statements)))


def formula(text, names="a"):
    return eval(f"lambda {names}: ({text})", {"np": np})


def _first_difference(actual, expected):
    if isinstance(actual, list | tuple) and type(actual) is type(expected):
        for index, pair in enumerate(zip(actual, expected, strict=False)):
            if pair[0] != pair[1]:
                return f"[{index}]{_first_difference(*pair)}"
    return f": {actual!r:.200} != {expected!r:.200}"
