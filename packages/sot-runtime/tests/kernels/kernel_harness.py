"""Traces a NumPy function into one fusion group, and launches its kernel as host code would."""

import collections
import ctypes
import sys
import warnings
from types import SimpleNamespace

import numpy as np

from sot_infermeta import DataLayout, MetaTensor, ValueKind, get_op
from sot_runtime._lower.kernels import FloatPolicy, Kernel, build_nest
from sot_runtime._native import _machine
from sot_sir import ApiStatement, SourceFrame, StatementIRBuilder, Symbol

DEFAULT_POLICY = FloatPolicy(watched=1 | 2 | 8, interrupts=False)
DTYPES = [np.dtype(code) for code in "?bBhHiIlLfd"]
RECENT_KERNELS = collections.deque(maxlen=200)  # their code is shared, which spares compiling
WORD, POINTER = ctypes.c_int64, ctypes.c_void_p


def native(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)(_machine.SYMBOLS[name])


launch = native("sot_launch", WORD, POINTER, POINTER, POINTER, POINTER)
box = native("sot_array_box", ctypes.py_object, POINTER)
release = native("sot_array_release", None, POINTER)


def words(values):
    return (WORD * max(len(values), 1))(*values)


class RefusedError(Exception):
    pass


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """A symbol, with an example from which NumPy derives types."""

    def __init__(self, group, symbol, example):
        self.group, self.symbol, self.example = group, symbol, example

    def __array_ufunc__(self, ufunc, method, *operands, out=None, **options):
        group = self.group
        if method == "reduce":
            axis, keepdims = options.get("axis", 0), options.get("keepdims", False)
            axes = tuple(np.atleast_1d(range(self.example.ndim) if axis is None else axis).tolist())
            ones = np.ones(np.maximum(self.example.shape, 1), self.example.dtype)
            example = ufunc.reduce(ones, axes, ones.dtype.type, keepdims=keepdims)
            attrs = (("ufunc", ufunc.__name__), ("axes", axes), ("keepdims", keepdims))
            return group.emit("reduce", [self], example, attrs)
        kinds = [x.example.dtype if isinstance(x, Traced) else type(x) for x in operands]
        *dtypes, result_dtype = ufunc.resolve_dtypes((*kinds, None))
        operands = [group.convert(x, dtype) for x, dtype in zip(operands, dtypes, strict=True)]
        result = group.elementwise(ufunc.__name__, operands, result_dtype)
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function, types, args, kwargs):
        group = self.group
        if function is np.where:
            return group.elementwise("where", args, args[1].example.dtype)
        assert function is np.roll
        shifts = [0] * self.example.ndim
        for shift, axis in np.broadcast(args[1], args[2]):
            shifts[axis] += shift
        shifts = [group.take(np.int64(shift)) for shift in shifts]
        return group.elementwise("roll", [self, *shifts], self.example.dtype)

    def astype(self, dtype):
        return self.group.elementwise("cast", [self], dtype, (("dtype", np.dtype(dtype)),))

    def __setitem__(self, key, value):
        self.group.emit("assign", [self, self.group.convert(value, self.example.dtype)], None)


class Group:
    """A kernel for `function`, which may be run again on arguments of the same types."""

    def __init__(self, function, *args, policy=DEFAULT_POLICY, make_site=None):
        self.builder, self.values, self.count = StatementIRBuilder("group"), {}, 0
        self.make_site = make_site
        traced = [self.take(arg) for arg in args]
        self.parameters = [each.symbol for each in traced]
        self.outputs = [each.symbol for each in as_tuple(function(*traced))]
        for symbol in self.outputs:
            self.builder.add_output(symbol)
        group = self.builder.build()
        self.nest = build_nest(group)
        self.kernel = Kernel(group, self.nest, policy)
        RECENT_KERNELS.append(self.kernel)

    def symbol(self, example):
        self.count += 1
        kind = ValueKind.ARRAY if isinstance(example, np.ndarray) else ValueKind.NUMPY_SCALAR
        layout = DataLayout.ANY if example.ndim > 1 else DataLayout.ORDERED
        return Symbol(f"v{self.count}", MetaTensor(example.dtype, example.shape, layout, kind=kind))

    def take(self, value):
        symbol = self.builder.add_input(self.symbol(value))
        self.values[symbol] = value
        return Traced(self, symbol, value)

    def convert(self, value, dtype):
        if not isinstance(value, Traced):
            return self.take(dtype.type(value))
        return value if value.example.dtype == dtype else value.astype(dtype)

    def elementwise(self, name, operands, dtype, attrs=()):
        shape = np.broadcast_shapes(*(each.example.shape for each in operands))
        return self.emit(name, operands, np.broadcast_to(np.zeros((), dtype), shape), attrs)

    def emit(self, name, operands, example, attrs=()):
        outputs = () if example is None else (self.symbol(example),)
        frame = sys._getframe()
        while frame.f_globals["__name__"].startswith((__name__, "numpy")):
            frame = frame.f_back
        site = self.make_site and self.make_site(frame.f_code, frame.f_globals, frame.f_lasti)
        stack = (SourceFrame(frame.f_code.co_filename, frame.f_lineno, "traced", site),)
        inputs = tuple(each.symbol for each in operands)
        self.builder.add_statement(ApiStatement(get_op(name), inputs, outputs, attrs, stack))
        return Traced(self, outputs[0], example) if outputs else None

    def __call__(self, *args):
        nest, values = self.nest, self.values | dict(zip(self.parameters, args, strict=True))
        stores = [SimpleNamespace(array=symbol, shifts=None) for symbol, _ in nest.stores]
        operands = [*nest.loads, *stores]
        shape = np.broadcast_shapes(*(values[each.array].shape for each in operands))
        assert len(shape) == len(nest.shape), "a group has one iteration shape"
        arguments = list(shape)
        for each in operands:
            array = values[each.array]
            arguments += [array.ctypes.data, *np.broadcast_to(array, shape).strides]
            arguments += [int(values[shift]) for shift in each.shifts or ()]
        for symbol in nest.scalars:  # only the low bytes count
            word = values[symbol].tobytes().ljust(8, b"\xa5")
            arguments.append(int.from_bytes(word, "little", signed=True))

        made = [symbol for symbol, _ in nest.results]
        arrays, total = (POINTER * (len(made) + 1))(), WORD()
        if launch(self.kernel.plan_address, words(arguments), arrays, ctypes.byref(total)):
            raise RefusedError
        if nest.reduction and nest.reduction.symbol.type.kind is ValueKind.ARRAY:
            made.append(nest.reduction.symbol)
        elif nest.reduction:
            symbol = nest.reduction.symbol
            values[symbol] = np.frombuffer(bytes(total), symbol.type.dtype)[0]
        for symbol, array in zip(made, arrays, strict=False):
            values[symbol] = box(array)
            release(array)
        return tuple(values[symbol] for symbol in self.outputs)


def as_tuple(value):
    return () if value is None else value if isinstance(value, tuple) else (value,)


def recording(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = as_tuple(function(*args))
    return results, [str(each.message) for each in caught]


def assert_same(actual, expected):
    """The same bits and layout. NaNs may differ, since processors pick among them by position."""
    assert type(actual) is type(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    spanned = [axis for axis, size in enumerate(expected.shape) if size > 1]
    assert [actual.strides[i] for i in spanned] == [expected.strides[i] for i in spanned]
    if actual.tobytes() == expected.tobytes():
        return
    if actual.dtype.kind == "f":
        actual, expected = (np.where(np.isnan(x), np.nan, x) for x in (actual, expected))
    bits = f"u{actual.dtype.itemsize}"
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits))


def check(function, *args, group=None):
    """Compare results and warnings with NumPy's, and return the warnings."""
    expected, expected_warnings = recording(function, *args)
    actual, actual_warnings = recording(group or Group(function, *args), *args)
    for pair in zip(actual, expected, strict=True):
        assert_same(*pair)
    assert actual_warnings == expected_warnings
    return actual_warnings


def check_writes(function, memory, views):
    """Like `check`, for a function that writes to `views(memory)`."""
    theirs, ours = memory.copy(), memory.copy()
    expected, expected_warnings = recording(function, *views(theirs))
    actual, actual_warnings = recording(Group(function, *views(ours)), *views(ours))
    for pair in zip((*actual, ours), (*expected, theirs), strict=True):
        assert_same(*pair)
    assert actual_warnings == expected_warnings


def random_array(rng, shape, dtype=np.float64):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(np.sinh(rng.uniform(-6, 6, shape)), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.5, 1, 1.5, 2, 2.5, 200.7, 7e4, 2**31, 2**32, 2**63, 2**64, np.inf, np.nan]
        values = np.array([*sizes, info.max, info.tiny, info.smallest_subnormal], dtype)
        return np.concatenate([values, -values])
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 100, 2**32 - 1, 2**32, 2**53 + 1, info.max]
    values += [-value for value in values] + [info.min, info.max // 2 + 1]
    return np.array(sorted({value for value in values if info.min <= value <= info.max}), dtype)
