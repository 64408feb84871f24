"""Each array op's rule agrees with real NumPy on dtype, shape, layout and error."""

import itertools
import math
import random
import warnings

import numpy as np
import pytest

from sot_infermeta import DataLayout, Effect, MetaTensor, Refused, ValueKind, all_ops, get_op
from sot_symbolic import DimExpr

DTYPES = [np.dtype(char) for char in "?bBhiIlqLefdFD"]
PYTHON_NUMBERS = [True, 0, 3, -2, 300, -70_000, 2**40, 2.5, -1e300]
UFUNC_OPS = [op for op in all_ops() if op.ufunc is not None and op.ufunc.signature is None]
# It crashes when it compares a strided array with a Python int that the dtype cannot hold.
OLD_NUMPY = np.lib.NumpyVersion(np.__version__) < "2.2.0"
ERROR_KINDS = (np.exceptions.AxisError, TypeError, OverflowError, IndexError, ValueError)


@pytest.fixture
def rng(request):
    return random.Random(request.node.name)


def random_shape(rng, max_rank=4):
    return tuple(
        rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 5]) for _ in range(rng.randint(0, max_rank))
    )


def random_array(rng, shape, dtype="f8"):
    """An array of any layout: contiguous, permuted, strided, reversed or broadcast."""
    if not shape:
        return np.array(2, dtype)
    axes = list(range(len(shape)))
    order = rng.choice([axes, axes, axes[::-1], rng.sample(axes, len(axes))])
    steps = [rng.choice([1, 2, -1, -2]) if rng.random() < 0.2 else 1 for _ in axes]
    stored = [shape[axis] * abs(steps[axis]) for axis in order]
    base = (np.arange(math.prod(stored)) % 5 + 1).astype(dtype).reshape(stored)
    array = base.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    if rng.random() < 0.05:
        axis = rng.choice(axes)
        array = np.broadcast_to(array[(slice(None),) * axis + (slice(0, 1),)], shape)
    return array


def random_operand(rng, shape, dtype=None):
    """Something that usually broadcasts against `shape`."""
    kind = rng.random()
    if dtype is None:
        if kind < 0.2:
            return rng.choice(PYTHON_NUMBERS)
        dtype = rng.choice(DTYPES)
    if kind < 0.3:
        return dtype.type(2)
    own = shape[rng.choice([0, 0, rng.randint(0, len(shape))]) :]
    own = tuple(rng.choice([size] * 12 + [1, 1, size + 1]) for size in own)
    return random_array(rng, own, dtype)


def outcome(function):
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            return function(), None
    except ERROR_KINDS as error:
        return None, next(kind for kind in ERROR_KINDS if isinstance(error, kind))


def weakened(rng, value, bindings):
    """A true but vaguer type of `value`, with sizes and ints as symbols."""

    def hide(number):
        if number == 1 or rng.random() < 0.5:
            return number
        name = f"s{len(bindings)}"
        bindings[name] = number
        return DimExpr.symbol(name)

    exact = MetaTensor.of(value)
    if exact.kind is ValueKind.ARRAY:
        layout = rng.choice([layout for layout in DataLayout if layout.holds_for(value)])
        return exact.replace(shape=[hide(size) for size in value.shape], layout=layout)
    return exact if exact.value is None else exact.replace(value=hide(value))


def assert_agrees(rng, name, inputs, attrs, numpy_way):
    """Compare the rule, on exact and on symbolic types, and the kernel with `numpy_way`."""
    op = get_op(name)
    types = [MetaTensor.of(value) for value in inputs]
    case = f"{name}{types} {attrs}"
    expected, numpy_error = outcome(numpy_way)
    inferred, rule_error = outcome(lambda: op.infer(types, attrs))
    if rule_error is None and Effect.EXITS in op.effects_for(types):
        try:
            outcome(lambda: op.run(inputs, attrs))
        except Refused:
            assert numpy_error or inferred[0].describes(expected), case
            return
    assert rule_error is numpy_error, case
    computed, kernel_error = outcome(lambda: op.run(inputs, attrs))
    assert kernel_error is numpy_error, case
    if numpy_error is not None:
        return
    if name in ("reduce", "matmul") and np.ndim(expected) and not all(x.size for x in inputs):
        expected = expected.copy("C")  # the documented exception for empty operands
    assert inferred[0].describes(expected), f"{case}: {inferred} for {MetaTensor.of(expected)}"
    assert inferred[0].shape == np.shape(expected), case
    assert inferred[0].describes(computed[0]), case
    if name != "empty":
        np.testing.assert_array_equal(computed[0], expected, err_msg=case)

    bindings = {}
    (general,) = op.infer([weakened(rng, value, bindings) for value in inputs], attrs)
    assert general.describes(expected), f"{case}: {general}"
    assert tuple(size.evaluate(bindings) for size in general.shape) == np.shape(expected), case


def test_every_elementwise_ufunc_with_one_output_is_an_op():
    ufuncs = {value for value in vars(np).values() if isinstance(value, np.ufunc)}
    wanted = {ufunc for ufunc in ufuncs if ufunc.nout == 1 and ufunc.signature is None}
    assert {op.ufunc for op in UFUNC_OPS} == wanted
    assert all(op.name == op.ufunc.__name__ for op in UFUNC_OPS)


@pytest.mark.parametrize("op", UFUNC_OPS, ids=lambda op: op.name)
def test_ufunc(rng, op):
    for _ in range(60):
        shape = random_shape(rng)
        inputs = [random_operand(rng, shape) for _ in range(op.ufunc.nin)]
        if OLD_NUMPY and any(type(x) is int for x in inputs):
            inputs = [x.copy() if isinstance(x, np.ndarray) else x for x in inputs]
        # NumPy reports whichever of two faults it meets first, which is not part of the rule.
        if outcome(lambda inputs=inputs: np.broadcast(*inputs))[1] is None:
            assert_agrees(rng, op.name, inputs, {}, lambda inputs=inputs: op.ufunc(*inputs))


@pytest.mark.parametrize("name", ["add", "divide", "less", "power", "ldexp", "logical_and"])
def test_promotion_of_every_pair(rng, name):
    operands = [
        *(np.ones(2, dtype) for dtype in DTYPES),
        np.float32(2),
        np.uint8(2),
        True,
        300,
        2.5,
    ]
    for pair in itertools.product(operands, repeat=2):
        assert_agrees(rng, name, pair, {}, lambda pair=pair: getattr(np, name)(*pair))


def test_datetimes_and_objects(rng):
    days, objects = np.array(["2020-01-01"], "M8[D]"), np.array([1, 2], object)
    assert_agrees(rng, "subtract", [days, days], {}, lambda: days - days)
    assert_agrees(rng, "add", [days, days], {}, lambda: days + days)
    assert_agrees(rng, "isnat", [days], {}, lambda: np.isnat(days))
    assert_agrees(rng, "add", [objects, 1], {}, lambda: objects + 1)


def test_broadcasting_and_result_layout(rng):
    for _ in range(1500):
        shape = random_shape(rng)
        a, b = (random_operand(rng, shape, np.dtype("f8")) for _ in range(2))
        assert_agrees(rng, "multiply", [a, b], {}, lambda a=a, b=b: np.multiply(a, b))


def test_where(rng):
    for _ in range(600):
        shape = random_shape(rng)
        inputs = [random_operand(rng, shape) for _ in range(3)]
        inputs = [3 if type(value) is int else value for value in inputs]
        assert_agrees(rng, "where", inputs, {}, lambda inputs=inputs: np.where(*inputs))


def test_cast(rng):
    for _ in range(400):
        x, dtype = random_operand(rng, random_shape(rng)), rng.choice([*DTYPES, np.dtype("U")])
        if dtype.kind == "U" and not isinstance(x, np.ndarray):
            continue

        def convert(x=x, dtype=dtype):
            return x.astype(dtype) if hasattr(x, "astype") else dtype.type(x)

        assert_agrees(rng, "cast", [x], {"dtype": dtype}, convert)


def test_roll(rng):
    for _ in range(200):
        x = random_array(rng, (*random_shape(rng, 3), 3))
        shifts = [rng.randint(-9, 9) for _ in x.shape]
        axes = tuple(range(x.ndim))
        assert_agrees(rng, "roll", [x, *shifts], {}, lambda x=x, s=shifts, a=axes: np.roll(x, s, a))


def test_reduce(rng):
    names = [
        "add",
        "multiply",
        "maximum",
        "minimum",
        "logical_and",
        "subtract",
        "bitwise_or",
        "exp",
    ]
    for _ in range(1000):
        x = random_array(rng, random_shape(rng), rng.choice(DTYPES))
        axes = tuple(sorted(rng.sample(range(x.ndim), rng.randint(0, x.ndim))))
        name, keepdims = rng.choice(names), rng.random() < 0.3
        if name != "exp" and rng.random() < 0.05:
            axes += (x.ndim + 1,)

        def reduce(x=x, name=name, axes=axes, keepdims=keepdims):
            return getattr(np, name).reduce(x, axes, dtype=x.dtype, keepdims=keepdims)

        attrs = {"ufunc": name, "axes": axes, "keepdims": keepdims}
        assert_agrees(rng, "reduce", [x], attrs, reduce)


def test_matmul(rng):
    for _ in range(800):
        dtype, left = rng.choice(DTYPES), random_shape(rng)
        inner = left[-1] if left and rng.random() < 0.9 else 3
        batch = tuple(rng.choice([size, size, 1, 2]) for size in left[:-2])
        right = rng.choice([(inner,), (inner, 2), (*batch, inner, 3), (2, 2, inner, 2)])
        a, b = random_array(rng, left, dtype), random_array(rng, right, dtype)
        assert_agrees(rng, "matmul", [a, b], {}, lambda a=a, b=b: a @ b)


@pytest.mark.parametrize("name", ["empty", "zeros"])
def test_creation(rng, name):
    for _ in range(60):
        sizes = [size - (rng.random() < 0.1) for size in random_shape(rng)]
        dtype = rng.choice([*DTYPES, np.dtype("S")])
        create = getattr(np, name)
        assert_agrees(
            rng, name, sizes, {"dtype": dtype}, lambda s=sizes, d=dtype, f=create: f(s, d)
        )


def test_slice(rng):
    for _ in range(1500):
        x = random_array(rng, (*random_shape(rng, 3), 4))
        axis = rng.randrange(x.ndim)
        start, stop = (rng.choice([None, None, rng.randint(-5, 5)]) for _ in range(2))
        chosen = slice(start, stop, rng.choice([1, 1, 2, 3, -1, -2]))
        rows = range(x.shape[axis])[chosen]
        key = (slice(None),) * axis + (chosen,)
        inputs = [x, rows.start, len(rows), rows.step]
        assert_agrees(rng, "slice", inputs, {"axis": axis}, lambda x=x, key=key: x[key])


def test_select(rng):
    for _ in range(600):
        x = random_array(rng, (3, *random_shape(rng, 3)))
        axis, index = rng.randrange(x.ndim), rng.randrange(3)
        key = (slice(None),) * axis + (index, ...)
        assert_agrees(rng, "select", [x, index], {"axis": axis}, lambda x=x, key=key: x[key])


def test_expand_alias_and_dim(rng):
    for _ in range(300):
        x, axis = random_array(rng, random_shape(rng)), rng.randint(-4, 4)
        assert_agrees(rng, "expand", [x], {"axis": axis}, lambda x=x, a=axis: np.expand_dims(x, a))
        assert_agrees(rng, "alias", [x], {}, x.view)
        if -x.ndim <= axis < x.ndim:
            (size,) = get_op("dim").infer([MetaTensor.of(x)], {"axis": axis})
            assert (size.value,) == get_op("dim").run([x], {"axis": axis}) == (x.shape[axis],)


def test_transpose(rng):
    for _ in range(600):
        x = random_array(rng, random_shape(rng))
        axes = rng.sample(range(x.ndim), x.ndim)
        if axes and rng.random() < 0.2:
            axes[0:1] = rng.choice([[], [axes[-1]], [-1], [x.ndim]])
        assert_agrees(rng, "transpose", [x], {"axes": axes}, lambda x=x, a=axes: x.transpose(a))


def test_reshape(rng):
    for _ in range(500):
        x = np.ones(random_shape(rng))
        sizes = rng.choice([list(x.shape[::-1]), [x.size], [-1, 2], [-1, -1], [0, -1], [2, 3]])
        expected, error = outcome(lambda x=x, sizes=sizes: x.reshape(sizes))
        types = [MetaTensor.of(value) for value in (x, *sizes)]
        inferred, rule_error = outcome(lambda types=types: get_op("reshape").infer(types))
        assert rule_error is error
        if error is None:
            (view,) = get_op("reshape").run([x, *sizes])
            assert inferred == (MetaTensor.of(expected),) == (MetaTensor.of(view),)


def test_views_share_memory_under_a_new_identity():
    x = np.arange(6.0).reshape(2, 3)
    for name, extra, attrs in [
        ("slice", [2, 3, -1], {"axis": 1}),
        ("select", [1], {"axis": 0}),
        ("expand", [], {"axis": 0}),
        ("transpose", [], {"axes": (0, 1)}),
        ("reshape", [2, 3], {}),
        ("alias", [], {}),
    ]:
        (view,) = get_op(name).run([x, *extra], attrs)
        assert view is not x
        assert np.shares_memory(view, x)


def test_load_and_store(rng):
    for _ in range(300):
        x = random_array(rng, random_shape(rng), rng.choice(DTYPES)).copy("K")
        key = tuple(rng.randrange(2) for _ in x.shape)
        assert_agrees(rng, "load", [x, *key], {}, lambda x=x, key=key: x[key])

        expected, inputs = x.copy(), [x, x.dtype.type(0), *key]
        error = outcome(lambda e=expected, key=key: e.__setitem__(key, 0))[1]
        types = [MetaTensor.of(value) for value in inputs]
        assert outcome(lambda types=types: get_op("store").infer(types))[1] is error
        assert outcome(lambda inputs=inputs: get_op("store").run(inputs))[1] is error
        np.testing.assert_array_equal(x, expected)


def test_assign(rng):
    for _ in range(400):
        dst = np.zeros(random_shape(rng))
        src, expected = random_operand(rng, dst.shape, dst.dtype), dst.copy()
        error = outcome(lambda e=expected, src=src: e.__setitem__(..., src))[1]
        types = [MetaTensor.of(dst), MetaTensor.of(src)]
        assert outcome(lambda types=types: get_op("assign").infer(types))[1] is error
        assert outcome(lambda dst=dst, src=src: get_op("assign").run([dst, src]))[1] is error
        np.testing.assert_array_equal(dst, expected)


def extreme_values(dtype):
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        return np.array([0, -1, limits.max, limits.smallest_subnormal, np.inf, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    return np.array([0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)


@pytest.mark.parametrize("op", UFUNC_OPS, ids=lambda op: op.name)
def test_a_use_flags_or_exits_only_if_its_effects_say_so(op):
    arrays = [extreme_values(np.dtype(char))[:, None] for char in "?bLlfd"]
    scalars = [*(value for array in arrays for value in array.flat), 1e300, -(2**63)]
    partners = [[array.T, *array.flat, 1e300] for array in arrays]
    cases = [(x,) for x in arrays + scalars]
    if op.ufunc.nin == 2:
        cases = [
            (x, y)
            for array, others in zip(arrays, partners, strict=True)
            for x, y in itertools.product([array, *array.flat], others)
        ]
    for inputs in cases:
        types = [MetaTensor.of(value) for value in inputs]
        if outcome(lambda types=types: op.infer(types))[1] is not None:
            continue
        effects = op.effects_for(types)
        try:
            with np.errstate(all="raise"):
                op.run(inputs)
        except FloatingPointError:
            assert Effect.WARNS in effects, inputs
        except Refused:
            assert Effect.EXITS in effects, inputs
        except ValueError:
            assert op.name == "power"
