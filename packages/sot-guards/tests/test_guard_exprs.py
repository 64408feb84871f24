import collections
import itertools
import math
import sys
import types

import numpy as np
import pytest

import sot_guards as sg

A, B = sg.LocalVarExprNode("a"), sg.LocalVarExprNode("b")
BINARY = ["<", "<=", "==", "!=", ">", ">=", "+", "-", "*", "/", "//", "%", "**", "<<", ">>"]
BINARY += ["&", "|", "^", "is", "is not"]


class Reflected:
    def __radd__(self, other):
        return "radd"

    def __rpow__(self, other):
        return "rpow"

    def __gt__(self, other):
        return "gt"


OPERANDS = [0, 3, -2, 2.5, True, "ab", (1,), {1}, None, Reflected()]


def outcome(function, *args):
    try:
        return repr(function(*args))
    except Exception as error:
        return type(error)


def on(expr, a):
    return expr.eval(sg.FrameProxy({"a": a}))


@pytest.mark.parametrize("op", BINARY)
def test_binary_operators_are_pythons(op):
    expr = sg.BinaryExprNode(A, B, op)
    for a, b in itertools.product(OPERANDS, repeat=2):
        variables = {"a": a, "b": b}
        expected = outcome(eval, f"a {op} b", {}, variables)
        assert outcome(expr.eval, sg.FrameProxy(variables)) == expected


@pytest.mark.parametrize("op", ["+", "-", "~", "not", "!", "bool"])
def test_unary_operators_are_pythons(op):
    for a in [*(a for a in OPERANDS if a is not True), np.ones(2)]:
        expected = outcome(eval, f"{op.replace('!', 'not')}(a)", {"a": a})
        assert outcome(on, sg.UnaryExprNode(A, op), a) == expected


def test_a_live_frame_is_read_afresh():
    a = 1
    frame = sg.FrameProxy(sys._getframe())
    assert A.eval(frame) == a
    a = 2
    assert A.eval(frame) == a
    assert sg.GlobalVarExprNode("BINARY").eval(frame) is BINARY
    assert sg.GlobalVarExprNode("len").eval(frame) is len


def test_mappings():
    frame = sg.FrameProxy(collections.ChainMap({"a": 1}), {"len": 2})
    assert A.eval(frame) == 1
    assert sg.GlobalVarExprNode("len").eval(frame) == 2
    assert sg.GlobalVarExprNode("abs").eval(frame) is abs
    for unbound in (B, sg.GlobalVarExprNode("b")):
        with pytest.raises(NameError, match="'b'"):
            unbound.eval(frame)


def test_slots():
    frame = sg.FrameProxy.from_slots([10, 20])
    assert sg.LocalVarExprNode("a", 1).eval(frame) == 20
    assert on(sg.LocalVarExprNode("a", 1), 30) == 30
    for unbound in (A, sg.LocalVarExprNode("a", 2)):
        with pytest.raises(NameError, match="'a'"):
            unbound.eval(frame)


def test_attributes_items_and_constants():
    size = sg.ItemExprNode(sg.AttributeExprNode(A, "shape"), sg.ConstantExprNode(-1))
    expr = sg.UnaryExprNode(sg.BinaryExprNode(size, sg.ExternVarExprNode("k", 2), "%"), "not")
    assert expr.stringify() == "(not (a.shape[-1] % k))"
    assert [on(expr, np.zeros((1, n))) for n in (4, 5)] == [True, False]


def hostile(base, *args):
    """An instance of a subclass whose overrides all raise."""

    def refuse(*_):
        raise AssertionError("user code ran")

    names = ["__getattribute__", "__getitem__", "__len__", "__iter__", "__missing__", "keys"]
    return type("Hostile", (base,), dict.fromkeys(names, refuse))(*args)


def test_raw_reads_of_containers_pass_by_overrides():
    mapping = hostile(dict, {"k": 1, 2: 3})
    assert on(sg.DictLookupExprNode(A, "k"), mapping) == 1
    assert on(sg.DictLookupExprNode(A, 2), mapping) == 3
    assert on(sg.DictLookupExprNode(A, "absent"), mapping) is sg.MISSING
    assert on(sg.DictKeysExprNode(A), mapping) == ("k", 2)
    assert on(sg.LengthExprNode(A), mapping) == 2
    for base in (tuple, list):
        assert on(sg.TupleItemExprNode(A, -1), hostile(base, [1, 2])) == 2
        with pytest.raises(IndexError):
            on(sg.TupleItemExprNode(A, 2), hostile(base, [1, 2]))
    for base in (tuple, list, set, frozenset, bytes, bytearray):
        assert on(sg.LengthExprNode(A), hostile(base, [1, 2, 3])) == 3
    assert on(sg.LengthExprNode(A), hostile(str, "ab")) == 2
    assert on(sg.LengthExprNode(A), range(1000)) == 1000


def test_the_keys_of_an_ordered_dict_follow_its_order():
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    assert on(sg.DictKeysExprNode(A), ordered) == ("b", "a")


def test_raw_reads_of_objects_pass_by_descriptors():
    class Base:
        __slots__ = ("slot",)
        computed = property(lambda self: 1 / 0)

    thing = hostile(Base)
    slot = sg.SlotExprNode(A, Base.slot)
    assert on(slot, thing) is sg.MISSING
    thing.slot, thing.field = 1, 2
    assert on(slot, thing) == 1
    assert on(sg.InstanceDictExprNode(A), thing) == {"field": 2}
    assert on(sg.InstanceDictExprNode(A), Base()) is sg.MISSING
    assert on(sg.InstanceDictExprNode(A), math) is vars(math)
    assert on(sg.TypeLookupExprNode(sg.TypeExprNode(A), "computed"), thing) is Base.computed
    assert on(sg.TypeLookupExprNode(A, "mro"), Base) is sg.MISSING
    assert on(sg.SlotExprNode(A, vars(types.FunctionType)["__globals__"]), on) is globals()


def test_cells_and_sizes():
    assert on(sg.CellExprNode(A), types.CellType(5)) == 5
    assert on(sg.CellExprNode(A), types.CellType()) is sg.MISSING
    last = sg.ArrayDimExprNode(A, -1)
    assert [on(last, np.empty((2, n))) for n in (0, 300, 300, 301)] == [0, 300, 300, 301]
    with pytest.raises(IndexError, match="rank 0"):
        on(last, np.array(1))


@pytest.mark.parametrize(
    "expr",
    [
        sg.ArrayDimExprNode(A, 0),
        sg.LengthExprNode(A),
        sg.DictLookupExprNode(A, "k"),
        sg.DictKeysExprNode(A),
        sg.TypeLookupExprNode(A, "k"),
        sg.InstanceDictExprNode(sg.TypeExprNode(A)),
        sg.CellExprNode(A),
        sg.SlotExprNode(A, slice.start),
        sg.TupleItemExprNode(A, 0),
    ],
    ids=repr,
)
def test_a_raw_read_of_the_wrong_kind_of_object(expr):
    with pytest.raises(TypeError, match="expected"):
        on(expr, 1.5)


def test_shared_operands_do_not_cost_exponential_time():
    expr = A
    for _ in range(200):
        expr = sg.BinaryExprNode(expr, expr, "+")
    assert on(expr, 1) == 2**200
    assert expr.stringify().endswith("...")
