"""Scalar ops follow Python, and object ops keep identity."""

import itertools
import math
import operator

import numpy as np
import pytest

from sot_infermeta import DataLayout, Effect, MetaTensor, Refused, ValueKind, all_ops, get_op
from sot_symbolic import DimExpr

VALUES = {
    bool: [False, True],
    int: [0, 1, -1, 2, 3, -7, 62, 63, 64, 2**53 + 1, 2**63 - 1, -(2**63)],
    float: [0.0, -0.0, 0.5, -2.0, 1e308, 5e-324, math.inf, math.nan],
}
UNARY = {"neg": operator.neg, "abs": abs, "invert": lambda a: ~(a + 0), "not": operator.not_}
BINARY = {"min": min, "max": max} | {
    name: getattr(operator, f"__{name}__")
    for names in (
        ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift"),
        ("and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge"),
    )
    for name in names
}
OBJECT = MetaTensor(object, kind=ValueKind.OBJECT)
INT = MetaTensor("i8", kind=ValueKind.PYTHON_SCALAR)


def run(op_name, *inputs, **attrs):
    (result,) = get_op(op_name).run(inputs, attrs)
    return result


def infer(op_name, *inputs, **attrs):
    types = [x if isinstance(x, MetaTensor) else MetaTensor.of(x) for x in inputs]
    (result,) = get_op(op_name).infer(types, attrs)
    return result


def named(name):
    return INT.replace(value=DimExpr.symbol(name))


def python_result(name, function, operands):
    """What Python gives, or None where the op must exit."""
    if name in ("pow", "lshift") and type(operands[0]) is int and operands[1] > 1000:
        operands = (operands[0], 1000 + operands[1] % 2)
    try:
        result = function(*operands)
    except (ArithmeticError, ValueError):
        return None
    if name == "pow" and type(result) is not type(operands[0] + 0):
        return None
    return None if type(result) is int and not -(2**63) <= result < 2**63 else result


def test_every_python_operator_is_compared():
    declared = {op.name for op in all_ops() if op.name.startswith("py_")}
    assert declared == {f"py_{name}" for name in (*UNARY, *BINARY, "math", "cast")}


@pytest.mark.parametrize("cls", VALUES)
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_python_operator(name, cls):
    op, function = get_op(f"py_{name}"), (UNARY | BINARY)[name]
    for operands in itertools.product(VALUES[cls], repeat=1 if name in UNARY else 2):
        types = [MetaTensor.of(value) for value in operands]
        try:
            expected = python_result(name, function, operands)
        except TypeError:
            with pytest.raises(TypeError):
                op.infer(types)
            continue
        (inferred,) = op.infer(types)
        if expected is None:
            assert Effect.EXITS in op.effects_for(types)
            assert inferred.value is None
            with pytest.raises(Refused):
                op.run(operands)
            continue
        assert repr(op.run(operands)) == repr((expected,))
        assert inferred.describes(expected)
        if cls is int and type(expected) is int:
            assert inferred.value == expected
            bindings = dict(zip("ab", operands, strict=False))
            for general in (list(map(named, bindings)), [named("a"), *types[1:]]):
                value = op.infer(general)[0].value
                assert value is None or value.evaluate(bindings) == expected


def test_int_values_are_symbolic():
    n = DimExpr.symbol("n")
    assert infer("py_add", named("n"), 2).value == n + 2
    assert infer("py_lshift", named("n"), 3).value == 8 * n
    assert infer("py_pow", named("n"), 2).value == n * n
    assert infer("py_add", named("n"), INT).value is None
    assert infer("py_cast", named("n"), dtype="i8").value == n
    assert infer("choose", True, named("n"), named("n")).value == n
    assert infer("choose", True, named("n"), 1).value is None


def test_a_value_too_large_to_track_is_forgotten():
    value = named("n")
    for step in range(200):
        value = infer("py_floordiv", infer("py_mul", value, named(f"a{step}")), named("d"))
    assert value == INT


def test_index_wraps_once():
    for i, size in itertools.product(range(-5, 6), range(4)):
        if not -size <= i < size:
            assert infer("index", i, size).value is None
            with pytest.raises(Refused):
                run("index", i, size)
            continue
        assert run("index", i, size) == range(size)[i]
        for types in itertools.product((i, named("i")), (size, named("size"))):
            assert infer("index", *types).value.evaluate({"i": i, "size": size}) == range(size)[i]


def test_math():
    assert run("py_math", 3.0, 4.0, name="hypot") == 5.0
    assert infer("py_math", 3.0, name="acosh").describes(1.0)
    for name, x in [("sqrt", -1.0), ("exp", 1e4), ("log", 0.0)]:
        with pytest.raises(Refused):
            run("py_math", x, name=name)
    for name, error in [("floor", TypeError), ("atan2", TypeError), ("pi", ValueError)]:
        with pytest.raises(error, match=name):
            infer("py_math", 1.0, name=name)


@pytest.mark.parametrize("cls", VALUES)
def test_python_cast(cls):
    numpy_scalars = [np.uint64(2**64 - 1), np.float32(2.5), np.True_, np.int8(-3)]
    for x in itertools.chain(*VALUES.values(), numpy_scalars):
        expected = python_result("cast", cls, (x,))
        if expected is None:
            assert Effect.EXITS in get_op("py_cast").effects_for([MetaTensor.of(x)])
            with pytest.raises(Refused):
                run("py_cast", x, dtype=cls)
        else:
            assert repr(run("py_cast", x, dtype=cls)) == repr(expected)
            assert infer("py_cast", x, dtype=cls).describes(expected)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs"),
    [
        ("add", (np.int8(127), np.int8(1)), {}),
        ("subtract", (np.uint8(0), 1), {}),
        ("add", (np.int8(1), 300), {}),
        ("multiply", (2**62, 2), {}),
        ("negative", (np.int64(-(2**63)),), {}),
        ("divide", (np.float64(1), 0.0), {}),
        ("power", (np.int64(2), -1), {}),
        ("cast", (300,), {"dtype": "u1"}),
        ("check", (False,), {}),
    ],
)
def test_scalars_exit_where_numpy_complains(name, inputs, attrs):
    with pytest.raises(Refused):
        get_op(name).run(inputs, attrs)


def test_arrays_warn_instead():
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert run("divide", np.ones(1), 0.0)[0] == np.inf


@pytest.mark.parametrize("value", [True, -5, 0.5, np.float32(1), np.uint8(3), np.True_])
def test_constant(value):
    assert run("constant", value=value) is value
    assert infer("constant", value=value) == MetaTensor.of(value)


def test_constant_takes_numbers_only():
    with pytest.raises(OverflowError):
        infer("constant", value=2**63)
    with pytest.raises(TypeError, match="ndarray"):
        infer("constant", value=np.ones(2))


def test_objects_keep_their_identity():
    thing = [1]
    assert run("object", value=thing) is run("box", thing) is thing
    assert run("object", value=None) is run("box", None) is None
    assert infer("object", value=thing) == infer("box", 1.0) == OBJECT
    assert run("pack", thing, container="tuple") == (thing,)
    assert run("pack", container="list") is not run("pack", container="list")
    assert run("same", thing, thing)
    assert not run("same", thing, [1])
    assert infer("same", OBJECT, OBJECT).describes(True)


def test_box_either():
    assert type(run("box_either", np.float64(1), True)) is np.float64
    assert type(run("box_either", np.float64(1), False)) is float
    assert infer("box_either", np.int64(1), True) == OBJECT


def test_unbox_is_exact():
    like = MetaTensor("l", (DimExpr.symbol("n"), 2), DataLayout.C)
    good = np.ones((3, 2), "l")
    assert run("unbox", good, like=like) is good
    assert infer("unbox", OBJECT, like=like) == infer("undefined", like=like) == like
    unaligned = np.zeros(49, "u1")[1:].view("l").reshape(3, 2)
    wrong_arrays = [good.astype("q"), good.astype(">i8"), good[0], good.T, good[::2], unaligned]
    for bad in [*wrong_arrays, np.ma.array(good), None]:
        with pytest.raises(Refused):
            run("unbox", bad, like=like)
    for bad in [True, np.int64(1), 2**63]:
        with pytest.raises(Refused):
            run("unbox", bad, like=INT)


def test_call():
    assert run("call", sorted, [1, 2], None, True, keywords=("key", "reverse")) == [2, 1]
    assert infer("call", OBJECT, OBJECT, keywords=("x",), traced=True) == OBJECT
    with pytest.raises(ZeroDivisionError):
        run("call", divmod, 1, 0)


def test_checks_and_questions():
    x = np.ones(4)
    assert get_op("check").run([True]) == get_op("poll").run([], {"revalidate": True}) == ()
    assert get_op("check_disjoint").run([x[:2], x[2:]]) == ()
    with pytest.raises(Refused):
        get_op("check_disjoint").run([x[:3], x[2:]])
    assert run("writeable", x) is True
    assert run("writeable", np.broadcast_to(x, (2, 4))) is False
    assert run("choose", False, 1.0, 2.0) == 2.0


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "error", "message"),
    [
        ("add", (OBJECT, 1), {}, TypeError, "array or a scalar"),
        ("py_add", (1, 1.0), {}, TypeError, "one type"),
        ("py_math", (1,), {"name": "sin"}, TypeError, "Python float"),
        ("py_cast", (1,), {"dtype": "f4"}, TypeError, "float32"),
        ("choose", (True, 1, 1.0), {}, TypeError, "one type"),
        ("check", (1,), {}, TypeError, "bool"),
        ("assign", (np.ones(2), np.ones(2, "f4")), {}, TypeError, "one dtype"),
        ("assign", (np.ones(2), np.ones((1, 2))), {}, ValueError, "broadcast"),
        ("roll", (np.ones(2),), {}, ValueError, "one shift"),
        ("load", (np.ones((2, 2)), 0), {}, IndexError, "2 axes"),
        ("load", (np.ones(2), -1), {}, IndexError, "out of range"),
        ("load", (np.ones(2), 0.0), {}, TypeError, "Python int"),
        ("slice", (np.ones(4), 0, 2, 0), {"axis": 0}, ValueError, "zero"),
        ("slice", (np.ones(4), 2, 3, 1), {"axis": 0}, IndexError, "out of range"),
        ("reshape", (np.ones((2, 2)).T, 4), {}, ValueError, "layout C"),
        ("reduce", (np.ones(2),), {"ufunc": "sum", "axes": ()}, ValueError, "'sum'"),
        ("dim", (1.0,), {"axis": 0}, TypeError, "an array"),
        ("pack", (), {"container": "set"}, ValueError, "'set'"),
        ("same", (OBJECT, np.ones(2)), {}, TypeError, "two arrays"),
        ("box_either", (1.0, True), {}, TypeError, "NumPy"),
        ("call", (OBJECT,), {"keywords": ("x",)}, ValueError, "keywords"),
    ],
)
def test_misuse_names_its_cause(name, inputs, attrs, error, message):
    with pytest.raises(error, match=message):
        infer(name, *inputs, **attrs)
