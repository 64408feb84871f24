"""Runs a function plainly and compiled, and compares all that a caller can see."""

import copy
import re
import warnings
from collections import namedtuple
from contextlib import contextmanager

import numpy as np

import sot_runtime as sot
from sot_runtime._execute import compiler
from sot_sir import MethodStatement

DTYPES = ["?", "u1", "i2", "i4", "i8", "f4", "f8"]
Raised = namedtuple("Raised", "cls message")


def sample(*shape, dtype="f8", seed=0):
    values = np.random.default_rng([seed, *shape]).normal(0, 20, shape)
    return (
        values > 0 if dtype == "?" else (abs(values) if dtype[0] == "u" else values).astype(dtype)
    )


def function_of(source, parameters="a=None, b=None, c=None, d=None"):
    """A function of a, b, c... from an expression, or from statements that end in a return."""
    body = source if "return" in source or " = " in source else f"return {source}"
    namespace = {"np": np, "windows": np.lib.stride_tricks.sliding_window_view}
    exec(f"def f({parameters}):\n " + body.replace("\n", "\n "), namespace)
    return namespace["f"]


def _clone(value):
    """A copy with the same strides."""
    if not isinstance(value, np.ndarray):
        return copy.deepcopy(value)
    owner = value if value.base is None else value.base
    offset = value.ctypes.data - owner.ctypes.data
    clone = np.ndarray(value.shape, value.dtype, owner.ravel("K").copy(), offset, value.strides)
    clone.flags.writeable = value.flags.writeable
    return clone


def bits(array):
    """The elements' bytes, with every NaN alike, since which NaN results is not specified."""
    if array.dtype.kind not in "fc":
        return array.tobytes()
    parts = np.ascontiguousarray(array).view(array.real.dtype)
    return np.where(parts != parts, np.nan, parts).tobytes()


def _seen(value, args):
    if isinstance(value, list | tuple):
        return type(value), [_seen(item, args) for item in value]
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if not isinstance(value, np.ndarray):
        return type(value), np.asarray(value).tobytes() if value is not None else None
    arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
    strides = [stride for stride, n in zip(value.strides, value.shape, strict=True) if n > 1]
    return {
        "type": (value.dtype.char, value.shape, value.flags.writeable),
        "strides": strides if value.size else None,
        "sharing": [(value is arg, np.shares_memory(value, arg)) for arg in arrays],
        "bytes": bits(value),
    }


def observe(function, args):
    args = [_clone(arg) for arg in args]
    with warnings.catch_warnings(record=True) as caught:
        warnings.resetwarnings()
        warnings.simplefilter("always")
        try:
            result = _seen(function(*args), args)
        except Exception as error:
            result = Raised(type(error), str(error))
    return result, _seen(args, []), [(each.category, str(each.message)) for each in caught]


@contextmanager
def python_calls():
    """Collects the statements that call a Python object, in whatever is compiled meanwhile."""
    calls, compile_program = [], compiler.compile_program

    def spy(ir, *rest):
        for each in ir.statements:
            if isinstance(each, MethodStatement) or (
                getattr(each, "op", each).name == "call" and each.attr("traced")
            ):
                calls.append(each)
        return compile_program(ir, *rest)

    compiler.compile_program = spy
    try:
        yield calls
    finally:
        compiler.compile_program = compile_program


def agree(source, *args, native=True):
    """Assert NumPy's behaviour. If `native`, also that neither NumPy nor CPython stood in."""
    function = function_of(source)
    compiled = sot.jit(function)
    with python_calls() as calls:
        actual = observe(compiled, args)
    assert actual == observe(function, args)
    stats = sot.stats(compiled)
    assert stats.compiles and not stats.breaks and not stats.fallbacks
    if native:
        assert not calls and not stats.side_exits
        assert not isinstance(actual[0], Raised)
    return compiled


def agree_on_each(cases, operands):
    """Compile expressions and assignments over named operands as one function, with no call."""
    lines = []
    for number, case in enumerate(cases):
        is_statement = re.search(r" [-+*]?= ", case)
        lines.append(f"{case}; _{number} = None" if is_statement else f"_{number} = {case}")
    used = [name for name in operands if re.search(rf"\b{name}\b", " ".join(cases))]
    results = ", ".join(f"_{number}" for number in range(len(cases)))
    function = function_of("\n".join([*lines, f"return {results},"]), ", ".join(used))
    compiled, args = sot.jit(function, fullgraph=True), [operands[name] for name in used]
    with python_calls() as calls:
        actual = observe(compiled, args)
    expected = observe(function, args)
    assert not isinstance(expected[0], Raised), expected[0]
    assert not isinstance(actual[0], Raised), actual[0]
    called = [cases[each.stack[0].line - 2] for each in calls]
    assert not called, f"NumPy is called for {called}"
    pairs = zip(cases, actual[0][1], expected[0][1], strict=True)
    wrong = [case for case, found, wanted in pairs if found != wanted]
    assert not wrong, f"NumPy gives something else for {wrong}"
    assert actual == expected
    assert sot.stats(compiled).compiles == 1 and not sot.stats(compiled).side_exits
